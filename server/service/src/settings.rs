//! The limits that callers are held to.

use std::time::Duration;

use clap::Args;
use hopwire_base::values;
use hopwire_core::limit::Rate;

#[derive(Args, Clone)]
#[group(skip)]
pub struct ServiceSettings {
    /// Whether anyone may make plain links without a key, within --anonymous-rate-limit
    #[arg(long, help_heading = "Links", default_value = "false", default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set, value_name = "BOOL")]
    pub allow_anonymous: bool,
    /// How long a page of a list may search, before it answers with what it has and a cursor
    #[arg(long, help_heading = "Limits", default_value = "1s", value_name = "DURATION", value_parser = values::duration)]
    pub search_time: Duration,
    /// Requests that one key may make, such as 600/1m [default: no limit]
    #[arg(long, help_heading = "Limits", value_name = "RATE", value_parser = values::rate)]
    pub key_rate_limit: Option<Rate>,
    /// Requests that one client address may make, redirects too [default: no limit]
    #[arg(long, help_heading = "Limits", value_name = "RATE", value_parser = values::rate)]
    pub address_rate_limit: Option<Rate>,
    /// Links that one client address may make without a key
    #[arg(long, help_heading = "Limits", default_value = "20/1h", value_name = "RATE", value_parser = values::rate)]
    pub anonymous_rate_limit: Rate,
}
