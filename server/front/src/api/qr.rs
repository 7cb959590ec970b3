//! QR codes of short URLs.

use hopwire_core::{Error, ErrorKind};
use hopwire_service::checks::within;
use http::StatusCode;
use qrcode::render::svg;
use qrcode::{Color, QrCode};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::extract::{CodePath, Query};
use super::{Answer, By, State};
use crate::http::Reply;

/// The light border that scanners need, in modules.
const QUIET_ZONE: usize = 4;
const USUAL_SIZE: u32 = 512;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct QrQuery {
    #[param(inline)]
    format: Option<Format>,
    /// The least width in pixels. It is rounded up, so that every square is sharp.
    #[param(minimum = 64, maximum = 4_096, default = 512)]
    size: Option<u32>,
    /// The link's domain, if it is not the default one.
    domain: Option<String>,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Svg,
    Png,
}

/// A link's QR code
#[utoipa::path(
    get, path = "/api/v1/links/{code}/qr", tag = "links", params(CodePath, QrQuery),
    responses((status = 200, description = "The image; by default SVG", content(("image/svg+xml"), ("image/png")))),
)]
pub(super) async fn link_qr(
    service: State,
    caller: By,
    path: CodePath,
    Query(query): Query<QrQuery>,
) -> Answer {
    let size = within("size", query.size.unwrap_or(USUAL_SIZE), 64..=4_096)?;
    let link = service
        .links
        .get_uncounted(&caller, path.on(&query.domain))
        .await?;
    image(
        &link.view().short_url,
        query.format.unwrap_or(Format::Svg),
        size,
    )
}

pub fn image(url: &str, format: Format, size: u32) -> Answer {
    let code = QrCode::new(url)
        .map_err(|_| ErrorKind::Invalid.because("this short URL is too long for a QR code"))?;
    Ok(match format {
        Format::Svg => {
            let svg = code
                .render::<svg::Color<'_>>()
                .min_dimensions(size, size)
                .build();
            Reply::new(StatusCode::OK, "image/svg+xml", svg.into_bytes())
        }
        Format::Png => Reply::new(
            StatusCode::OK,
            "image/png",
            png(&code, size as usize).map_err(|_| Error::internal())?,
        ),
    })
}

/// One bit a pixel. The library would need a whole imaging crate for this.
fn png(code: &QrCode, size: usize) -> Result<Vec<u8>, png::EncodingError> {
    let modules = code.width() + 2 * QUIET_ZONE;
    let scale = size.div_ceil(modules);
    let (side, mut pixels) = (modules * scale, Vec::new());
    let inside = |place: usize| {
        place
            .checked_sub(QUIET_ZONE)
            .filter(|&place| place < code.width())
    };
    for y in 0..modules {
        let is_light = |x| {
            inside(x / scale)
                .zip(inside(y))
                .is_none_or(|place| code[place] == Color::Light)
        };
        let byte = |start| (start..start + 8).fold(0, |byte, x| byte << 1 | u8::from(is_light(x)));
        pixels.extend(Vec::from_iter((0..side).step_by(8).map(byte)).repeat(scale));
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, side as u32, side as u32);
    encoder.set_depth(png::BitDepth::One);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(file)
}
