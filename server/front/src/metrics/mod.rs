//! What the workers have served, and `/metrics`, which adds that to the service's figures.

mod recent;
mod traffic;

use std::fmt;
use std::time::UNIX_EPOCH;

use hopwire_core::{Caller, Result};
use hopwire_service::metrics::Reading::{Counter, Gauge};
use hopwire_service::metrics::{Metric, Reading, Sample};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
pub use recent::{Period, RecentTraffic};
pub use traffic::{Timer, Traffic};

use crate::Front;

pub async fn render(front: &Front, caller: &Caller) -> Result<String> {
    let mut metrics = front.service.operations.metrics(caller).await?;
    metrics.extend(of_workers(front));
    let (mut registry, mut text) = (Registry::with_prefix("hopwire"), String::new());
    registry.register_collector(Box::new(Scrape(metrics)));
    text::encode(&mut text, &registry).expect("it is a string");
    Ok(text)
}

fn of_workers(front: &Front) -> impl Iterator<Item = Metric> {
    let total = |of: &dyn Fn(&Traffic) -> u64| front.traffic.iter().map(of).sum::<u64>();
    let responses = (100..600).map(|status| {
        (
            vec![("status", status.to_string())],
            total(&|traffic| traffic.responses(status)),
        )
    });
    let responses = Vec::from_iter(responses.filter(|(_, count)| *count > 0));
    let responses = Metric::of_each(
        ("responses", "Answers, by status", |&count| Counter(count)),
        &responses,
    );
    let expiry = front.tls.and_then(|tls| tls.certificates.expiry());
    let expiry = expiry.map(|time| {
        Gauge(
            time.duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs_f64(),
        )
    });
    #[rustfmt::skip]
    let others = [
        ("workers", "Threads that serve requests", Some(Gauge(front.traffic.len() as f64))),
        ("connections", "Open connections", Some(Gauge(total(&Traffic::connections) as f64))),
        ("visits", "Requests for short URLs", Some(Counter(total(&Traffic::visits)))),
        ("slow_visits", "Visits that memory could not answer at once", Some(Counter(total(&Traffic::slow_visits)))),
        ("tls_certificate_expiry_timestamp_seconds", "When the first of the certificates in use expires", expiry),
    ];
    let others = others
        .into_iter()
        .filter_map(|(name, help, reading)| Some((name, help, reading?).into()));
    others.chain([responses])
}

#[derive(Debug)]
struct Scrape(Vec<Metric>);

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let write = |mut encoder: MetricEncoder<'_>, reading: Reading| match reading {
            Counter(count) => encoder.encode_counter::<NoLabelSet, _, u64>(&count, None),
            Gauge(value) => encoder.encode_gauge(&value),
        };
        for Metric {
            name,
            help,
            samples,
        } in &self.0
        {
            let kind = match samples.first().map(|sample| sample.reading) {
                Some(Gauge(_)) => MetricType::Gauge,
                _ => MetricType::Counter,
            };
            let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
            match &samples[..] {
                [Sample { labels, reading }] if labels.is_empty() => write(metric, *reading)?,
                _ => samples.iter().try_for_each(|sample| {
                    write(metric.encode_family(&sample.labels)?, sample.reading)
                })?,
            }
        }
        Ok(())
    }
}
