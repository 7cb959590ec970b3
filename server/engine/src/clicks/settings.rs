//! What is counted, and how long it is kept.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use hopwire_base::values;

#[derive(Args, Clone)]
#[group(skip)]
pub struct ClickSettings {
    /// Whether this node counts clicks. What was counted before stays readable
    #[arg(long, help_heading = "Statistics", default_value = "true", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub statistics: bool,
    /// Older clicks count only in their link's total [default: they are kept]
    #[arg(long, help_heading = "Statistics", value_name = "DURATION", value_parser = values::duration)]
    pub click_retention: Option<Duration>,
    /// After this, a busy link's breakdowns and visitors are kept only by the day
    #[arg(long, help_heading = "Statistics", default_value = "400d", value_name = "DURATION", value_parser = values::duration)]
    pub click_detail: Duration,
    /// The most disk for clicks that wait for the store or Kafka, at about 12 bytes each
    #[arg(long, help_heading = "Statistics", default_value = "2GiB", value_name = "SIZE", value_parser = values::size(4 << 10, 1 << 40))]
    pub click_spool_size: usize,
    /// A MaxMind-format file (.mmdb) that gives each address a country
    #[arg(long, help_heading = "Statistics", value_name = "FILE")]
    pub country_file: Option<PathBuf>,
    /// With Kafka: whether this node folds clicks. If none does, run `hopwire analytics`
    #[arg(long, help_heading = "Statistics", default_value = "true", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub fold_clicks: bool,
}
