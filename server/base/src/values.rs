//! Parsers for the values of settings. Their errors give an example.

use std::net::IpAddr;
use std::time::Duration;

use bytesize::ByteSize;
use hopwire_core::limit::Rate;
use hopwire_core::{Target, reuse};
use ipnet::IpNet;
use url::Url;

/// What stands for a secret where settings are shown.
pub const HIDDEN: &str = "********";
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3_600);

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| (Duration::from_millis(1)..=LONGEST).contains(duration))
        .ok_or_else(|| "expected a duration with its unit, such as 250ms, 30s or 6h".into())
}

pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => duration(text),
    }
}

pub fn size(least: usize, most: usize) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| {
        let has_unit = text.ends_with(|c: char| c.is_ascii_alphabetic());
        let size = text.parse::<ByteSize>().ok().filter(|_| has_unit);
        let bytes = size
            .ok_or("expected a size with its unit, such as 16KiB or 512MiB")?
            .0 as usize;
        let [least_text, most_text] = [least, most].map(|bound| ByteSize(bound as u64));
        (least..=most)
            .contains(&bytes)
            .then_some(bytes)
            .ok_or(format!("must be from {least_text} to {most_text}"))
    }
}

pub fn window(text: &str) -> Result<reuse::Window, String> {
    match text {
        "off" => Ok(reuse::Window::Off),
        "forever" => Ok(reuse::Window::Forever),
        _ => duration(text)
            .map(reuse::Window::For)
            .map_err(|error| format!("{error}, or off, or forever")),
    }
}

pub fn rate(text: &str) -> Result<Rate, &'static str> {
    let parse = || {
        let (requests, period) = text.split_once('/')?;
        let period = duration(period)
            .or_else(|_| duration(&format!("1{period}")))
            .ok()?;
        Some(Rate {
            requests: requests.trim().parse().ok().filter(|&count| count > 0)?,
            period,
        })
    };
    parse().ok_or("expected requests and a period, such as 100/s or 600/1m")
}

pub fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "expected an address or a network, such as 10.0.0.0/8")
}

pub fn scheme(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(&format!("{}://a", text.trim()))
        .map_err(|_| "expected a scheme, such as mailto")?;
    match url.scheme() {
        scheme if Target::is_unsafe_scheme(scheme) => Err("this scheme is never allowed"),
        scheme => Ok(scheme.into()),
    }
}

pub fn base_url(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .filter(|url| url.as_str() == url.origin().ascii_serialization() + "/")
        .ok_or("expected a scheme and a host with no path, such as https://s.example")
}

pub fn log_filter(text: &str) -> Result<String, String> {
    // A lone word would be read as a module's name, and silence everything else.
    for directive in text.split(',').filter(|directive| !directive.contains('=')) {
        directive
            .parse::<tracing::level_filters::LevelFilter>()
            .map_err(|error| error.to_string())?;
    }
    tracing_subscriber::EnvFilter::try_new(text)
        .map(|_| text.into())
        .map_err(|error| error.to_string())
}

/// One layer's settings from flags alone, for tests.
pub fn from_flags<'a, T: clap::Args>(flags: impl IntoIterator<Item = &'a str>) -> T {
    let command = T::augment_args(clap::Command::new("hopwire").no_binary_name(true));
    T::from_arg_matches(&command.get_matches_from(flags)).expect("they were just parsed")
}
