//! A scrape of a server's `/metrics`.

use anyhow::{Context, Result};

pub struct Metrics(pub String);

impl Metrics {
    /// The sum of a metric's series. `name{label="value"}` keeps only those with that label.
    pub fn sum(&self, selector: &str) -> Result<f64> {
        let (name, label) = split_series(selector);
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| {
                let (found, labels) = split_series(series);
                found == name && labels.contains(label)
            })
            .filter_map(|(_, value)| value.parse::<f64>().ok())
            .reduce(|sum, value| sum + value)
            .with_context(|| format!("/metrics has no {selector}"))
    }
}

fn split_series(series: &str) -> (&str, &str) {
    let series = series.trim_end_matches('}');
    series.split_once('{').unwrap_or((series, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_summed_over_the_series_that_match() {
        let scrape = "# HELP a_total Up to 9\na_total{tier=\"x\",pool=\"p\"} 2\n\
                      a_total{tier=\"y\",pool=\"p\"} 3.5\na_total_more 100\nb 1\n";
        let metrics = Metrics(scrape.into());
        assert_eq!(metrics.sum("a_total").unwrap(), 5.5);
        assert_eq!(metrics.sum("a_total{tier=\"y\"}").unwrap(), 3.5);
        assert_eq!(metrics.sum("b").unwrap(), 1.0);
        assert!(metrics.sum("a").is_err());
    }
}
