//! From what one set of nodes was measured to do, to what a given traffic needs.

use serde::{Deserialize, Serialize};

use self::Source::{Calculated, Extrapolated, Measured};
use crate::figure::{self, number};
use crate::options;

/// The server's default, and the most that it allows.
const POOL_SIZES: (f64, f64) = (2_000.0, 10_000_000.0);
const DEFAULT_SHARED_SIZE: f64 = 100_000.0;
/// A worker's pool covers a slow refill; the shared one covers a change of generator.
const LOCAL_SECONDS: f64 = 2.0;
const SHARED_SECONDS: f64 = 60.0;
/// The busiest second against the day's mean, where the scenario does not say.
const PEAK_TO_MEAN: f64 = 10.0;

#[derive(Clone, clap::Args, Serialize)]
#[command(next_help_heading = "The traffic to plan for")]
pub struct Needs {
    /// Requests a second at the busiest time
    #[arg(long, value_name = "N", value_parser = options::amount)]
    pub peak_rate: Option<f64>,
    /// Links to be stored
    #[arg(long, value_name = "N", value_parser = options::amount)]
    pub total_links: Option<f64>,
    /// New links a day
    #[arg(long, value_name = "N", value_parser = options::amount)]
    pub links_per_day: Option<f64>,
    /// What to add to the peak rate and to the sizes
    #[arg(long, default_value = "30%", value_name = "PERCENT", value_parser = options::percent)]
    pub headroom: f64,
    /// The share of links that each node should hold in memory
    #[arg(long, default_value = "100%", value_name = "PERCENT", value_parser = options::percent)]
    pub cached: f64,
    /// Characters in a code
    #[arg(long, default_value = "7", value_name = "N", value_parser = clap::value_parser!(i32).range(4..=10))]
    pub code_length: i32,
    /// The characters that codes are made of
    #[arg(long, default_value = "base62")]
    pub alphabet: Alphabet,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Alphabet {
    Base62 = 62,
    Base58 = 58,
    Base36 = 36,
}

/// What was measured. A part is missing where the server's metrics could not be read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Basis {
    /// The highest rate that held, over all the nodes.
    pub rate: f64,
    pub nodes: f64,
    pub cores_per_node: Option<f64>,
    pub links: Option<f64>,
    pub cache_bytes_per_link: Option<f64>,
    pub disk_bytes_per_link: Option<f64>,
    pub codes_per_request: f64,
    pub generator_limited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Measured,
    /// Scaled in a straight line from a smaller measurement.
    Extrapolated,
    /// Arithmetic on what the user gave.
    Calculated,
}

#[derive(Serialize)]
pub struct Line {
    name: &'static str,
    value: f64,
    #[serde(skip)]
    shown: String,
    source: Source,
    how: String,
}

impl Source {
    /// For a figure that rests on `needed` of something, of which `measured` were there.
    fn of(needed: f64, measured: f64) -> Self {
        match needed <= measured {
            true => Measured,
            false => Extrapolated,
        }
    }

    fn line(self, name: &'static str, value: f64, how: impl Into<String>) -> Line {
        Line {
            name,
            value,
            shown: number(value),
            source: self,
            how: how.into(),
        }
    }
}

impl Needs {
    pub fn plan(&self, basis: &Basis) -> Vec<Line> {
        let per_node = basis.rate / basis.nodes;
        let how = match basis.generator_limited {
            true => "at least: the generator was a limit",
            false => "the highest that held",
        };
        let mut lines = vec![Measured.line("rate_per_node", per_node.round(), how)];
        let mut nodes = basis.nodes;
        if let Some(peak) = self.peak_rate {
            nodes = (self.with_headroom(peak) / per_node).ceil();
            let source = Source::of(nodes, basis.nodes);
            let how = format!("for {}/s and {}% headroom", number(peak), self.headroom);
            lines.push(source.line("nodes", nodes, how));
            let how = "so that one may fail at the peak";
            lines.push(Extrapolated.line("nodes_with_spare", nodes + 1.0, how));
            if let Some(cores) = basis.cores_per_node {
                let how = format!("{cores} a node, as measured");
                lines.push(source.line("cores", cores * nodes, how));
            }
        }
        let (cache, disk) = (basis.cache_bytes_per_link, basis.disk_bytes_per_link);
        lines.extend(self.size(basis, "cache_bytes_per_node", cache, self.cached / 100.0));
        lines.extend(self.size(basis, "disk_bytes", disk, 1.0));
        let workers = basis.cores_per_node.map(|cores| cores * nodes);
        lines.extend(self.pools(basis, workers.unwrap_or(basis.nodes)));
        lines.extend(self.code_space());
        lines
    }

    fn with_headroom(&self, amount: f64) -> f64 {
        amount * (100.0 + self.headroom) / 100.0
    }

    /// The bytes that a `share` of the links takes, at `each` a link.
    fn size(
        &self,
        basis: &Basis,
        name: &'static str,
        each: Option<f64>,
        share: f64,
    ) -> Option<Line> {
        let (each, links) = (each?, self.total_links? * share);
        let measured = basis.links.unwrap_or_default();
        let how = format!(
            "{} links and headroom, at the {each:.0} bytes that each of {} took",
            number(links),
            number(measured)
        );
        let bytes = self.with_headroom(links) * each;
        let mut line = Source::of(links, measured).line(name, bytes.round(), how);
        line.shown = indicatif::BinaryBytes(bytes as u64).to_string();
        Some(line)
    }

    fn pools(&self, basis: &Basis, workers: f64) -> Vec<Line> {
        let by_mix = self.peak_rate.unwrap_or_default() * basis.codes_per_request;
        let by_day = self.links_per_day.unwrap_or_default() / 86_400.0 * PEAK_TO_MEAN;
        let (codes, origin) = match by_mix >= by_day {
            true => (by_mix, "the scenario's share of the peak".into()),
            false => (by_day, format!("{PEAK_TO_MEAN} times the day's mean")),
        };
        if codes == 0.0 {
            return Vec::new();
        }
        let size = |codes: f64, least: f64| {
            ((self.with_headroom(codes) / 1e3).ceil() * 1e3).clamp(least, POOL_SIZES.1)
        };
        let local = size(LOCAL_SECONDS * codes / workers, POOL_SIZES.0);
        let shared = size(SHARED_SECONDS * codes, DEFAULT_SHARED_SIZE);
        let codes = number(codes);
        let local_how =
            format!("{LOCAL_SECONDS} s of a worker's part of {codes} codes/s, {origin}");
        let shared_how = format!("{SHARED_SECONDS} s of the same; neither is below its default");
        vec![
            Calculated.line("pool.local_size", local, local_how),
            Calculated.line("pool.shared_size", shared, shared_how),
        ]
    }

    fn code_space(&self) -> Option<Line> {
        let codes = f64::from(self.alphabet as u8).powi(self.code_length);
        let left = (codes - self.total_links.unwrap_or_default()).max(0.0);
        let per_day = self.links_per_day?;
        let how = format!("{} codes left, at {} a day", number(left), number(per_day));
        Some(Calculated.line("years_of_codes", left / per_day / 365.25, how))
    }

    /// The plan as a table, and what would make it complete.
    pub fn describe(&self, basis: &Basis) -> String {
        let rows = self.plan(basis).into_iter().map(|line| {
            let name = match line.name.contains('.') {
                true => line.name.into(),
                false => line.name.replace('_', " "),
            };
            let source = format!("{:?}", line.source).to_lowercase();
            vec![name, line.shown, source, line.how]
        });
        let header = ["Plan", "", "Source", "How"];
        let mut text = figure::table(&header, 1..2, &Vec::from_iter(rows)) + "\n";
        let mut hint = |hint: &str| text += &format!("\n {hint}");
        if self.peak_rate.is_none() {
            hint("Give --peak-rate for nodes and cores.");
        }
        if self.total_links.is_none() {
            hint("Give --total-links for cache and disk sizes.");
        }
        if self.links_per_day.is_none() {
            hint("Give --links-per-day for the years of codes.");
        }
        let (cache, disk) = (basis.cache_bytes_per_link, basis.disk_bytes_per_link);
        if [basis.cores_per_node, cache, disk].contains(&None) {
            hint("Cores and sizes need a server with links, and a key that may read /metrics.");
        }
        if self.total_links.is_some() && basis.links.is_some_and(|links| links < 100_000.0) {
            hint(
                "With so few links, fixed costs inflate both sizes: measure with --links 100k or more.",
            );
        }
        if self.total_links.is_some() && disk.is_some() {
            hint(
                "Disk is an upper bound for the links: a young store is mostly their recent events.",
            );
        }
        if self.peak_rate.is_some() && basis.codes_per_request > 0.0 {
            hint("All nodes write to one database, so creates do not grow with their number.");
        }
        text.trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(peak_rate: f64, total_links: f64) -> Vec<(&'static str, f64, Source)> {
        let needs = Needs {
            peak_rate: Some(peak_rate),
            total_links: Some(total_links),
            links_per_day: Some(1e6),
            headroom: 25.0,
            cached: 50.0,
            code_length: 6,
            alphabet: Alphabet::Base36,
        };
        let basis = Basis {
            rate: 200_000.0,
            nodes: 2.0,
            cores_per_node: Some(4.0),
            links: Some(1e6),
            cache_bytes_per_link: Some(100.0),
            disk_bytes_per_link: Some(200.0),
            codes_per_request: 0.1,
            generator_limited: false,
        };
        let lines = needs.plan(&basis).into_iter();
        lines
            .map(|line| (line.name, (line.value * 100.0).round() / 100.0, line.source))
            .collect()
    }

    #[test]
    fn a_large_plan_is_worked_out_and_labelled_as_extrapolated() {
        let expected = [
            ("rate_per_node", 100_000.0, Measured),
            ("nodes", 13.0, Extrapolated),
            ("nodes_with_spare", 14.0, Extrapolated),
            ("cores", 52.0, Extrapolated),
            ("cache_bytes_per_node", 62.5e9, Extrapolated),
            ("disk_bytes", 250e9, Extrapolated),
            ("pool.local_size", 5_000.0, Calculated),
            ("pool.shared_size", 7_500_000.0, Calculated),
            ("years_of_codes", 3.22, Calculated),
        ];
        assert_eq!(plan(1e6, 1e9), expected);
    }

    #[test]
    fn a_plan_within_what_was_measured_says_so() {
        let plan = plan(160_000.0, 1e6);
        assert_eq!(plan[1], ("nodes", 2.0, Source::Measured));
        assert_eq!(plan[5], ("disk_bytes", 250e6, Source::Measured));
    }

    #[test]
    fn a_full_code_space_has_no_years_left() {
        assert_eq!(plan(1.0, 3e9).pop().unwrap().1, 0.0);
    }
}
