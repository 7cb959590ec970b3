//! The links in the store, and the variables of the table.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::api::Api;
use crate::traffic::{Link, Links, list};

const CODE_LENGTH: usize = 7;
const TAGS: usize = 850;
const MOST_VISITED: usize = 100_000;

/// A name, a count, a separator, and an item in which `#` counts from 1.
#[rustfmt::skip]
const SERIES: [(&str, usize, &str, &str); 8] = [
    ("$long_path", 3400, "/", "#"),
    ("$tags", 50, ",", r#""label-#""#),
    ("$rules", 300, ",", r##"{"query":{"n":"#"},"url":"https://example.com/rule"}"##),
    ("$batch", 1000, ",", r#"{"url":"https://example.com/batch$round/#"}"#),
    ("$import", 1000, ",", r#"{"url":"https://example.com/import$round/#","code":"import$round-#"}"#),
    ("$hosts", 1000, ",", r#""host#.round$round.example""#),
    ("$ticked", 50, "&", "link=127.0.0.1/import$round-#"),
    ("$lines", 1000, "\n", "https://example.com/lines$round/#"),
];

fn series(count: usize, separator: &str, item: &str) -> String {
    Vec::from_iter((1..=count).map(|n| item.replace('#', &n.to_string()))).join(separator)
}

/// One in 100 is Cyrillic.
fn code(row: usize) -> String {
    const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    // A step with no factor in common with 62 scatters the codes, and repeats none.
    let number = (row as u128 + 1) * 2_176_477_521_739;
    let digit = |place| DIGITS[(number / 62u128.pow(place) % 62) as usize] as char;
    let prefix = if row % 100 == 1 { "ссылка-" } else { "" };
    let digits = (0..CODE_LENGTH as u32).map(digit);
    prefix.chars().chain(digits).collect()
}

/// Oldest first. One in 1,000 has a target of 8 KB and 50 tags.
pub fn write_csv(path: &Path, links: usize) -> Result<()> {
    let large = [series(901, "", "&part=#"), series(49, "", "|label-#")];
    let large = large.each_ref().map(String::as_str);
    let mut csv = BufWriter::new(File::create(path)?);
    writeln!(csv, "code,url,title,tags,created_at,clicks")?;
    for row in 0..links {
        let [query, tags] = if row % 1000 == 2 { large } else { [""; 2] };
        let (code, shop, tag) = (code(row), row % 977, row % TAGS);
        let url = format_args!("https://shop{shop}.example/items/{row}?from=letter{query}");
        let (date, clicks) = (1_600_000_000 + row, row % 13);
        writeln!(
            csv,
            "{code},{url},Item {row},tag-{tag}{tags},{date},{clicks}"
        )?;
    }
    Ok(csv.flush()?)
}

/// From all over the store.
pub fn visited(links: usize) -> Links {
    let rows = (0..links).step_by(links / MOST_VISITED + 1);
    rows.map(|row| Link::new(&list::escape(&code(row)), None))
        .collect()
}

pub fn variables(api: &Api, links: usize, visited: &Links) -> Result<Vec<(&'static str, String)>> {
    // Half way down the list, or after 250,000 links.
    let (mut path, mut cursor) = ("/api/v1/links?limit=500".to_owned(), String::new());
    for _ in 0..(links / 1000).min(500) {
        let page = api.get(&path)?;
        let next = page["next_cursor"].as_str();
        cursor = next.context("the list of links ends early")?.into();
        path = format!("/api/v1/links?limit=500&cursor={cursor}");
    }
    // The table's gRPC message states the length of this code.
    let busy = visited.all().iter().find(|it| it.code.len() == CODE_LENGTH);
    let busy = busy.context("no link was visited")?;
    let urls = series(1000, "\n", "https://example.com/console$round/#");
    let mut all = vec![
        ("$busy", busy.code.to_string()),
        // Near the middle, with a tag that no write touches.
        ("$quiet", code(links / 2 / TAGS * TAGS + 3)),
        ("$cyrillic", list::escape(&code(1))),
        ("$large", code(2)),
        ("$plain", code(777)),
        ("$cursor", cursor),
        ("$csv", format!("url\n{urls}")),
    ];
    all.extend(SERIES.map(|(name, count, between, item)| (name, series(count, between, item))));
    Ok(all)
}
