//! The route through Kafka: from the spool to `hopwire.clicks`, and from both topics to the fold.

mod deliveries;

use std::time::{Duration, Instant};

use hopwire_base::Tasks;
use hopwire_base::thread::{Stop, Thread};
use hopwire_core::clicks::Quarter;
use hopwire_store::clicks::ClickTables;
use hopwire_store::kafka::{ClickProducer, Consumer, Kafka, Received};
use tokio::runtime::Handle;

use self::deliveries::Deliveries;
use super::Counters;
use super::pending::{LinksMade, Pending};
use super::rollup_writer::Source;
use super::spool::Spool;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);
/// Each is under 1 MB.
const BATCHES_AT_ONCE: usize = 8;

pub fn start_sender(
    tasks: &'static Tasks,
    kafka: Kafka,
    spool: &'static Spool,
    tables: ClickTables,
    counters: &'static Counters,
) -> Thread {
    let runtime = Handle::current();
    Thread::start(tasks, "click sender", move |stop| {
        let mut deliveries = Deliveries::new(kafka, tables, counters);
        while let Err(error) = send(kafka, spool, &mut deliveries, counters, &runtime, stop)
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
    kafka: Kafka,
    spool: &Spool,
    deliveries: &mut Deliveries,
    counters: &Counters,
    runtime: &Handle,
    stop: &Stop,
) -> anyhow::Result<()> {
    let mut producer = None;
    loop {
        let (is_stopping, mut taken) = (stop.is_asked(), 0);
        let batches = std::iter::from_fn(|| spool.next(&mut taken, counters));
        let batches = Vec::from_iter(batches.take(BATCHES_AT_ONCE));
        if !batches.is_empty() {
            let producer = match &mut producer {
                Some(producer) => producer,
                none => none.insert(runtime.block_on(ClickProducer::connect(kafka))?),
            };
            let sent = runtime.block_on(producer.send(&batches))?;
            sent.into_iter()
                .for_each(|delivery| deliveries.note(delivery));
        }
        spool.remove(taken);
        deliveries.keep_account(is_stopping);
        if batches.len() < BATCHES_AT_ONCE {
            if is_stopping {
                return Ok(());
            }
            stop.sleep_until(Instant::now() + LOOK_EVERY);
        }
    }
}

pub struct FromKafka {
    consumer: Consumer,
    counters: &'static Counters,
    runtime: Handle,
}

impl FromKafka {
    pub fn new(kafka: Kafka, counters: &'static Counters) -> anyhow::Result<Self> {
        Ok(Self {
            consumer: Consumer::new(kafka)?,
            counters,
            runtime: Handle::current(),
        })
    }
}

impl Source for FromKafka {
    fn fill(&mut self, pending: &mut Pending, deadline: Instant, stop: &Stop) {
        if stop.is_asked() || !self.runtime.block_on(self.consumer.join()) {
            return stop.sleep_until(Instant::now() + RETRY);
        }
        // Past the deadline it still takes what has been fetched, or it could not catch up.
        let end = deadline.max(Instant::now() + LOOK_EVERY);
        while !pending.is_full() && !stop.is_asked() && Instant::now() < end {
            match self.consumer.poll(LOOK_EVERY) {
                Some(Received::Clicks(batch)) => pending.add(&batch),
                Some(Received::LinkMade { at, stream, place }) => pending.add_links(
                    Quarter::at(at.as_second()),
                    LinksMade::Event { stream, place },
                ),
                Some(Received::Malformed { what, cause }) => self.counters.skip(&what, cause),
                None if Instant::now() >= deadline => break,
                Some(Received::Other) | None => {}
            }
        }
        if !stop.is_asked() {
            self.consumer.recover_from_stall(pending.is_full());
        }
    }

    fn acknowledge(&mut self) {
        self.consumer.commit();
    }
}
