//! The route through Kafka: from the spool to `hopwire.clicks`, and from both topics to the fold.

mod consumer;
mod deliveries;
mod offsets;
mod probe;

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use hopwire_core::clicks::Batch;
use rdkafka::producer::{FutureProducer, FutureRecord};
use tokio::runtime::Handle;

pub use consumer::FromKafka;
use deliveries::{Deliveries, Delivery};
pub use offsets::Offsets;

use super::Counters;
use super::spool::Spool;
use super::tables::Tables;
use super::thread::{Stop, Thread};
use crate::kafka::{DEADLINE, Logs, client_config, ensure_topic};
use crate::node::Base;

const TOPIC: &str = "hopwire.clicks";
const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);

/// Each is under 1 MB.
const BATCHES_AT_ONCE: usize = 8;

pub fn start_sender(
    base: &'static Base,
    spool: &'static Spool,
    tables: Tables,
    counters: &'static Counters,
) -> Thread {
    let runtime = Handle::current();
    Thread::start(&base.tasks, "click sender", move |stop| {
        let mut deliveries = Deliveries::new(base, tables, counters);
        while let Err(error) = send(base, spool, &mut deliveries, counters, &runtime, stop)
            && !stop.is_asked()
        {
            tracing::warn!("clicks are waiting for Kafka: {error:#}");
            stop.sleep_until(Instant::now() + RETRY);
        }
    })
}

/// Returns when it is asked to stop and the spool is empty. After an error, a new producer sends
/// the same batches again.
fn send(
    base: &Base,
    spool: &Spool,
    deliveries: &mut Deliveries,
    counters: &Counters,
    runtime: &Handle,
    stop: &Stop,
) -> anyhow::Result<()> {
    let mut config = client_config(base.settings());
    config
        .set("enable.idempotence", "true")
        .set("message.timeout.ms", DEADLINE.as_millis().to_string())
        // The brokers' limit applies after compression, and this one before.
        .set("message.max.bytes", "4000000")
        .set("compression.type", "lz4");
    let mut producer: Option<FutureProducer<Logs>> = None;
    loop {
        let (is_stopping, mut taken) = (stop.is_asked(), 0);
        let batches = std::iter::from_fn(|| spool.next(&mut taken, counters));
        let batches = Vec::from_iter(batches.take(BATCHES_AT_ONCE));
        // A stream keeps to one partition, and so to its order.
        let message = |batch: &Batch| {
            (
                format!("{}/{:016x}", base.store.name, batch.id.stream),
                batch.to_json_lines(),
            )
        };
        let messages = Vec::from_iter(batches.iter().map(message));
        if !messages.is_empty() {
            let producer = match &mut producer {
                Some(producer) => producer,
                none => {
                    runtime.block_on(ensure_topic(base.settings(), TOPIC))?;
                    none.insert(config.create_with_context(Logs)?)
                }
            };
            let sent = messages.iter().map(|(key, lines)| {
                producer.send(FutureRecord::to(TOPIC).key(key).payload(lines), DEADLINE)
            });
            let places = runtime
                .block_on(try_join_all(sent))
                .map_err(|(error, _)| error)?;
            for (batch, place) in batches.iter().zip(places) {
                deliveries.note(Delivery {
                    batch: batch.id,
                    clicks: batch.clicks.list.len(),
                    partition: place.partition,
                    offset: place.offset,
                });
            }
        }
        spool.remove(taken);
        deliveries.keep_account(is_stopping);
        if messages.len() < BATCHES_AT_ONCE {
            if is_stopping {
                return Ok(());
            }
            stop.sleep_until(Instant::now() + LOOK_EVERY);
        }
    }
}
