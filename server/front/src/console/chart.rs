//! What `charts.js` draws. Labels are made here, so they are in the zone that the series was cut in.

use std::fmt;

use hopwire_base::json;
use serde::Serialize;

#[derive(Serialize)]
pub struct Chart {
    /// `bars` or `lines`.
    pub kind: &'static str,
    /// `count` or `micros`.
    pub unit: &'static str,
    /// For the axis.
    pub ticks: Vec<String>,
    /// For the point under the pointer.
    pub labels: Vec<String>,
    /// Names and values.
    pub series: Vec<(&'static str, Vec<Option<f64>>)>,
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&json::to_string(self))
    }
}
