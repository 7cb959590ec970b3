//! One measured number, with its samples and its target.

use std::ops::Range;

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
    /// It describes a peer or the set-up, so no change in it is a regression.
    Neither,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: String,
    pub better: Better,
    /// The rounds of a benchmark, or the parts of a run.
    pub samples: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<f64>,
    /// Beyond the target: it is shown, and not judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aim: Option<f64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

impl Figure {
    /// The median of the samples.
    pub fn new(name: &str, unit: &str, samples: impl IntoIterator<Item = f64>) -> Self {
        let samples: Vec<_> = samples.into_iter().map(round).collect();
        Self {
            name: name.into(),
            value: round(median(samples.iter().copied())),
            unit: unit.into(),
            better: Better::Neither,
            samples,
            target: None,
            aim: None,
            note: String::new(),
        }
    }

    /// The median of the ratios, sample by sample.
    pub fn ratio(name: &str, over: &[f64], under: &[f64]) -> Self {
        Self::new(name, "×", over.iter().zip(under).map(|(a, b)| a / b))
    }

    /// For a figure of a whole run, whose samples only give its noise.
    pub fn of(self, value: f64) -> Self {
        let value = round(value);
        Self { value, ..self }
    }

    pub fn better(self, better: Better) -> Self {
        Self { better, ..self }
    }

    pub fn at_least(self, target: f64) -> Self {
        let target = Some(target);
        Self { target, ..self }.better(Better::Higher)
    }

    pub fn at_most(self, target: f64) -> Self {
        let target = Some(target);
        Self { target, ..self }.better(Better::Lower)
    }

    pub fn aim(self, aim: f64) -> Self {
        let aim = Some(aim);
        Self { aim, ..self }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        let note = note.into();
        Self { note, ..self }
    }

    pub fn met(&self) -> Option<bool> {
        self.target.map(|target| match self.better {
            Better::Higher => self.value >= target,
            _ => self.value <= target,
        })
    }

    /// Half of the median's 95% confidence interval, in the figure's unit. The spread is taken
    /// from the median absolute deviation, so that one disturbed round does not hide a real change.
    pub fn noise(&self) -> Option<f64> {
        const DEVIATION_TO_SIGMA: f64 = 1.4826;
        const MEDIAN_ERROR: f64 = 1.2533;
        const HICCUP_MICROS: f64 = 10_000.0;
        let middle = median(self.samples.iter().copied());
        let deviation = median(self.samples.iter().map(|sample| (sample - middle).abs()));
        let count = self.samples.len() as f64;
        // Student's t, to within 10% from three samples up.
        let t = 1.96 + 2.4 / (count - 1.0) + 3.0 / (count - 1.0).powi(2);
        // A whole run's tail can lie far from that of its usual part. Up to a few of the
        // scheduler's time slices, that is the machine's doing; a longer stall is the server's.
        let hiccup = (self.value - middle).abs().min(HICCUP_MICROS);
        (count > 1.0)
            .then(|| hiccup + t * MEDIAN_ERROR * DEVIATION_TO_SIGMA * deviation / count.sqrt())
    }

    pub fn show(&self, value: f64) -> String {
        if self.unit == "µs" {
            return time(value);
        }
        let space = match self.unit.as_str() {
            "" | "%" | "×" | "/s" => "",
            _ => " ",
        };
        format!("{}{space}{}", number(value), self.unit)
    }

    /// The cells under [`COLUMNS`].
    pub fn cells(&self) -> Vec<String> {
        let noise = self.noise().filter(|_| self.value != 0.0);
        let noise = noise.map(|noise| format!("±{:.1}%", 100.0 * noise / self.value));
        let is_least = self.better == Better::Higher;
        let sign = if is_least { "≥" } else { "≤" };
        let aim = self.aim.map(|aim| format!(", aim {}", self.show(aim)));
        let aim = aim.unwrap_or_default();
        let target = self.target.map(|t| format!("{sign} {}{aim}", self.show(t)));
        let verdict = self.met().map(|met| if met { "met" } else { "MISSED" });
        vec![
            self.name.clone(),
            self.show(self.value),
            noise.unwrap_or_default(),
            target.unwrap_or_default(),
            verdict.unwrap_or_default().into(),
            self.note.clone(),
        ]
    }
}

/// Puts `prefix` before the name of each.
pub fn prefixed(prefix: &str, figures: impl IntoIterator<Item = Figure>) -> Vec<Figure> {
    let mut figures = Vec::from_iter(figures);
    for figure in &mut figures {
        figure.name = format!("{prefix}: {}", figure.name);
    }
    figures
}

pub const COLUMNS: [&str; 6] = ["Figure", "Measured", "Noise", "Target", "Result", "Note"];

/// A table for the terminal, whose columns in `numeric` are set to the right.
pub fn table(header: &[&str], numeric: Range<usize>, rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows);
    for column in table.column_iter_mut().get(numeric) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

/// Zero if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => 0.0,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}

/// Keeps eight significant digits, which is more than any measurement here deserves.
pub fn round(value: f64) -> f64 {
    format!("{value:.7e}").parse().unwrap_or(value)
}

/// Three significant digits at least, with thousands set apart.
pub fn number(value: f64) -> String {
    if value < 0.0 {
        return format!("-{}", number(-value));
    }
    if value >= 99.95 || value == value.round() {
        return indicatif::HumanCount(value.round() as u64).to_string();
    }
    let decimals = (2.0 - value.log10().floor()).min(6.0) as usize;
    format!("{value:.decimals$}")
}

/// A latency, in the unit that suits it.
pub fn time(micros: f64) -> String {
    match micros {
        ..999.5 => format!("{} µs", number(micros)),
        ..999_500.0 => format!("{} ms", number(micros / 1e3)),
        _ => format!("{} s", number(micros / 1e6)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        let shown = [0.0, 0.01234, 1.3, 5.678, 92.0, 92.46, 1234567.8].map(number);
        let expected = ["0", "0.0123", "1.30", "5.68", "92", "92.5", "1,234,568"];
        assert_eq!(shown, expected);
    }

    #[test]
    fn one_wild_round_moves_neither_the_figure_nor_its_noise() {
        let calm = Figure::new("rate", "/s", [99.0, 100.0, 101.0, 102.0, 98.0]);
        let wild = Figure::new("rate", "/s", [99.0, 100.0, 101.0, 102.0, 8.0]);
        assert_eq!((calm.value, calm.noise()), (wild.value, wild.noise()));
        assert_eq!(calm.clone().at_least(100.0).met(), Some(true));
        assert_eq!(calm.at_most(99.0).met(), Some(false));
    }

    #[test]
    fn an_aim_is_shown_and_only_the_target_is_judged() {
        let ratio = Figure::new("ratio", "×", [1.3]).at_least(1.2).aim(1.4);
        assert_eq!(ratio.cells()[3..5], ["≥ 1.20×, aim 1.40×", "met"]);
    }
}
