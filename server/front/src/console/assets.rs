//! The files that pages load. They are in the binary.

use std::sync::LazyLock;

use hopwire_core::ErrorKind;
use http::header::CACHE_CONTROL;
use http::{HeaderValue, StatusCode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Answer;
use crate::api::extract::Segment;
use crate::http::Reply;

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The text of these files, one after another.
macro_rules! joined {
    ($($path:literal),+) => { concat!($(include_str!(concat!("../../assets/", $path))),+) };
}

static FILES: [(&str, &str, &str); 8] = [
    (
        "console.css",
        CSS,
        joined!(
            "theme.css",
            "controls.css",
            "layout.css",
            "pages.css",
            "uplot/uPlot.min.css"
        ),
    ),
    ("console.js", SCRIPT, joined!("console.js")),
    ("charts.js", SCRIPT, joined!("charts.js")),
    ("export.js", SCRIPT, joined!("export.js")),
    ("import.js", SCRIPT, joined!("import.js")),
    ("uplot.js", SCRIPT, joined!("uplot/uPlot.iife.min.js")),
    ("uplot-licence.txt", "text/plain", joined!("uplot/LICENSE")),
    ("logo.svg", "image/svg+xml", joined!("logo.svg")),
];

/// It changes with the files, so browsers may keep them for ever.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        FILES.iter().fold(0, |hash, (.., text)| {
            xxh3_64_with_seed(text.as_bytes(), hash)
        })
    });
    format!("/admin/assets/{name}?{:x}", *VERSION)
}

pub async fn serve(Segment(name): Segment, uri: http::Uri) -> Answer {
    let file = FILES.iter().find(|(known, ..)| *known == name);
    let (_, content_type, text) =
        file.ok_or_else(|| ErrorKind::NotFound.because("there is no such file"))?;
    // During an upgrade, a page from one node may ask another for its files.
    let is_this_version = uri
        .path_and_query()
        .is_some_and(|asked| *asked == url(&name));
    Ok(kept(
        content_type,
        text,
        if is_this_version {
            "public, max-age=31536000, immutable"
        } else {
            "no-store"
        },
    ))
}

pub async fn visitor_style() -> Reply {
    kept(
        CSS,
        joined!("theme.css", "visitor.css"),
        "public, max-age=86400",
    )
}

fn kept(content_type: &'static str, text: &'static str, how_long: &'static str) -> Reply {
    Reply::new(StatusCode::OK, content_type, text.as_bytes())
        .with_header(CACHE_CONTROL, HeaderValue::from_static(how_long))
}
