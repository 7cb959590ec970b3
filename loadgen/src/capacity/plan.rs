//! From what one set of nodes was measured to do, to what a given traffic needs.

use serde::{Deserialize, Serialize};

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

impl Line {
    fn count(name: &'static str, value: f64, source: Source, how: String) -> Self {
        Self {
            name,
            value,
            shown: number(value),
            source,
            how,
        }
    }

    fn bytes(name: &'static str, value: f64, source: Source, how: String) -> Self {
        let shown = indicatif::BinaryBytes(value as u64).to_string();
        Self {
            shown,
            ..Self::count(name, value.round(), source, how)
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
        let mut lines = vec![Line::count(
            "rate_per_node",
            per_node.round(),
            Source::Measured,
            how.into(),
        )];
        let mut workers = basis.cores_per_node.map(|cores| cores * basis.nodes);
        if let Some(peak) = self.peak_rate {
            let nodes = (self.with_headroom(peak) / per_node).ceil();
            let source = if nodes <= basis.nodes {
                Source::Measured
            } else {
                Source::Extrapolated
            };
            let how = format!("for {}/s and {}% headroom", number(peak), self.headroom);
            lines.push(Line::count("nodes", nodes, source, how));
            let how = "so that one may fail at the peak".into();
            lines.push(Line::count(
                "nodes_with_spare",
                nodes + 1.0,
                Source::Extrapolated,
                how,
            ));
            workers = basis.cores_per_node.map(|cores| cores * nodes);
            lines.extend(basis.cores_per_node.map(|cores| {
                Line::count(
                    "cores",
                    cores * nodes,
                    source,
                    format!("{cores} a node, as measured"),
                )
            }));
        }
        lines.extend(self.sizes(basis));
        lines.extend(self.pools(basis, workers.unwrap_or(basis.nodes)));
        lines.extend(self.code_space());
        lines
    }

    fn with_headroom(&self, amount: f64) -> f64 {
        amount * (100.0 + self.headroom) / 100.0
    }

    fn sizes(&self, basis: &Basis) -> impl Iterator<Item = Line> {
        let sizes = [
            (
                "cache_bytes_per_node",
                basis.cache_bytes_per_link,
                self.cached / 100.0,
            ),
            ("disk_bytes", basis.disk_bytes_per_link, 1.0),
        ];
        sizes.into_iter().filter_map(|(name, bytes, share)| {
            let (bytes, links) = (bytes?, self.total_links? * share);
            let measured = basis.links.unwrap_or_default();
            let source = if links <= measured {
                Source::Measured
            } else {
                Source::Extrapolated
            };
            let how = format!(
                "{} links and headroom, at the {bytes:.0} bytes that each of {} took",
                number(links),
                number(measured)
            );
            Some(Line::bytes(
                name,
                self.with_headroom(links) * bytes,
                source,
                how,
            ))
        })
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
        let local_how = format!(
            "{LOCAL_SECONDS} s of a worker's part of {} codes/s, {origin}",
            number(codes)
        );
        let shared_how = format!("{SHARED_SECONDS} s of the same; neither is below its default");
        vec![
            Line::count("pool.local_size", local, Source::Calculated, local_how),
            Line::count("pool.shared_size", shared, Source::Calculated, shared_how),
        ]
    }

    fn code_space(&self) -> Option<Line> {
        let codes = f64::from(self.alphabet as u8).powi(self.code_length);
        let left = (codes - self.total_links.unwrap_or_default()).max(0.0);
        let per_day = self.links_per_day?;
        let how = format!("{} codes left, at {} a day", number(left), number(per_day));
        Some(Line::count(
            "years_of_codes",
            left / per_day / 365.25,
            Source::Calculated,
            how,
        ))
    }

    /// The plan as a table, and what would make it complete.
    pub fn describe(&self, basis: &Basis) -> String {
        let rows = self.plan(basis).into_iter().map(|line| {
            let name = if line.name.contains('.') {
                line.name.into()
            } else {
                line.name.replace('_', " ")
            };
            vec![
                name,
                line.shown,
                format!("{:?}", line.source).to_lowercase(),
                line.how,
            ]
        });
        let mut text = figure::table(&["Plan", "", "Source", "How"], 1..2, rows) + "\n";
        let unread = [
            basis.cores_per_node,
            basis.cache_bytes_per_link,
            basis.disk_bytes_per_link,
        ];
        for (applies, hint) in [
            (
                self.peak_rate.is_none(),
                "Give --peak-rate for nodes and cores.",
            ),
            (
                self.total_links.is_none(),
                "Give --total-links for cache and disk sizes.",
            ),
            (
                self.links_per_day.is_none(),
                "Give --links-per-day for the years of codes.",
            ),
            (
                unread.contains(&None),
                "Cores and sizes need a server with links, and a key that may read /metrics.",
            ),
            (
                self.total_links
                    .and(basis.links)
                    .is_some_and(|links| links < 100_000.0),
                "With so few links, fixed costs inflate both sizes: measure with --links 100k or more.",
            ),
            (
                self.total_links.and(basis.disk_bytes_per_link).is_some(),
                "Disk is an upper bound for the links: a young store is mostly their recent events.",
            ),
            (
                self.peak_rate.is_some() && basis.codes_per_request > 0.0,
                "All nodes write to one database, so creates do not grow with their number.",
            ),
        ] {
            if applies {
                text = format!("{text}\n {hint}");
            }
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
        use Source::*;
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
