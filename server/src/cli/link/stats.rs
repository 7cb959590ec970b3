//! `hopwire link stats`.

use clap::Args;
use serde_json::Value;

use crate::cli::client::Client;
use crate::cli::fields::WhichLink;
use crate::cli::output;

#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    link: WhichLink,
    /// A time such as 2030-05-01T00:00:00Z [default: the first click]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Likewise [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The time zone that days are cut in
    #[arg(long, default_value = "UTC", value_name = "ZONE")]
    tz: String,
    /// The steps of the series
    #[arg(long, default_value = "day", value_parser = ["hour", "day", "month"])]
    interval: String,
}

impl Stats {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        const MOST_NAMES: usize = 5;
        let query = [
            ("from", self.from.as_deref()),
            ("to", self.to.as_deref()),
            ("tz", Some(&self.tz)),
            ("interval", Some(&self.interval)),
        ];
        let stats: Value = client.get(&self.link.route(client, &["stats"], &query))?;
        if as_json {
            return Ok(output::json(&stats)?);
        }
        let row = |kind: &str, name: String, count: &Value| {
            vec![kind.to_owned(), name, output::text(count)]
        };
        let mut rows = Vec::from(
            ["clicks", "visitors", "bots"].map(|total| row(total, String::new(), &stats[total])),
        );
        let zone = jiff::tz::TimeZone::get(&self.tz)?;
        let spelling = match self.interval.as_str() {
            "hour" => "%F %H:%M",
            "day" => "%F",
            _ => "%Y-%m",
        };
        for step in output::items(&stats["series"])
            .iter()
            .filter(|step| step["clicks"] != 0)
        {
            let start = zone.to_datetime(output::text(&step["start"]).parse()?);
            rows.push(row(
                &self.interval,
                start.strftime(spelling).to_string(),
                &step["clicks"],
            ));
        }
        for kind in [
            "referrers",
            "countries",
            "browsers",
            "systems",
            "devices",
            "languages",
            "variants",
        ] {
            let shares = output::items(&stats[kind]).iter().take(MOST_NAMES);
            rows.extend(
                shares.map(|share| row(kind, output::text(&share["name"]), &share["clicks"])),
            );
        }
        Ok(output::aligned(rows)?)
    }
}
