//! Latency plots, as SVG.

use anyhow::Result;
use plotters::element::DashedPathElement;
use plotters::prelude::*;

use crate::figure::{number, time};
use crate::results::Curve;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const FONT: &str = "sans-serif";

#[derive(Clone, Copy)]
pub enum Axis {
    Percentile,
    Rate,
}

impl Axis {
    pub fn title(self) -> &'static str {
        match self {
            Self::Percentile => "latency by percentile",
            Self::Rate => "latency against rate",
        }
    }

    /// Percentiles are spaced by their nines, so that the tail is as wide as the body.
    fn place(self, x: f64) -> f64 {
        match self {
            Self::Percentile => -(1.0 - x / 100.0).log10(),
            Self::Rate => x,
        }
    }

    fn label(self, place: f64) -> String {
        match self {
            Self::Percentile if place.fract() != 0.0 => String::new(),
            Self::Percentile => {
                let decimals = (place as usize).saturating_sub(2);
                format!("{:.decimals$}%", 100.0 - 100.0 / 10f64.powf(place))
            }
            Self::Rate => format!("{}/s", number(place)),
        }
    }
}

/// An earlier curve is dashed, in the colour of the later one of its name.
pub fn draw(title: &str, axis: Axis, curves: &[Curve], earlier: &[&Curve]) -> Result<String> {
    let placed = |curve: &Curve| -> Vec<(f64, f64)> {
        let place = |&(x, micros): &(f64, f64)| (axis.place(x), micros.max(1.0));
        let points = curve.points.iter().map(place);
        points.filter(|(x, _)| x.is_finite()).collect()
    };
    let all = curves.iter().chain(earlier.iter().copied());
    let points: Vec<_> = all.flat_map(placed).collect();
    let right = points.iter().map(|point| point.0).fold(1.0, f64::max);
    let decades = points.iter().map(|point| point.1.log10());
    let top = decades.clone().fold(1.0, f64::max).ceil();
    let bottom = decades.fold(top - 1.0, f64::min).floor();
    let latencies = (10f64.powf(bottom)..10f64.powf(top)).log_scale();

    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, (820, 400)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption(title, (FONT, 20))
        .margin(12)
        .margin_right(40)
        .x_label_area_size(28)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..right * 1.02, latencies)?;
    chart
        .configure_mesh()
        .x_labels(8)
        .y_labels(8)
        .x_max_light_lines(0)
        .x_label_formatter(&|&place| axis.label(place))
        .y_label_formatter(&|&micros| time(micros.round()))
        .label_style((FONT, 15))
        .bold_line_style(BLACK.mix(0.15))
        .light_line_style(BLACK.mix(0.05))
        .draw()?;
    for (curve, colour) in curves.iter().zip(COLOURS.iter().cycle()) {
        let (solid, thin) = (colour.stroke_width(2), colour.stroke_width(1));
        if let Some(before) = earlier.iter().find(|before| before.name == curve.name) {
            chart
                .draw_series(DashedLineSeries::new(placed(before), 6, 4, thin))?
                .label(format!("{}, before", curve.name))
                .legend(move |(x, y)| DashedPathElement::new([(x, y), (x + 20, y)], 6, 4, thin));
        }
        chart
            .draw_series(LineSeries::new(placed(curve), solid))?
            .label(&curve.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], solid));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font((FONT, 15))
        .background_style(WHITE.mix(0.85))
        .draw()?;
    canvas.present()?;
    drop((chart, canvas));
    Ok(svg)
}
