//! Sends the outbox to Kafka, in order and at least once.
//!
//! A lease picks the node that does it, and Kafka's transactions shut out the one before.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use anyhow::Context;
use hopwire_base::{Breaker, Tasks, leak};
use hopwire_core::Version;
use hopwire_core::memory::Memory;
use hopwire_store::kafka::{EventProducer, Kafka, is_fenced};
use hopwire_store::{FLUSHER_JOB, FeedState, Store, StoreError};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::feed::Feed;

/// How long events wait after the flusher's node dies.
const LEASE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);
/// Lets events gather, since a transaction costs the brokers the same for few as for many.
const LINGER: Duration = Duration::from_millis(50);

pub struct Flusher {
    store: &'static Store,
    memory: &'static Memory,
    feed: &'static Feed,
    kafka: Kafka,
    breaker: Breaker,
    wants_stop: AtomicBool,
    stopped: Notify,
    pub is_active: AtomicBool,
    pub events: AtomicU64,
}

impl Flusher {
    pub fn start(
        tasks: &'static Tasks,
        store: &'static Store,
        memory: &'static Memory,
        feed: &'static Feed,
        kafka: Kafka,
    ) -> &'static Self {
        let flusher = leak(Self {
            store,
            memory,
            feed,
            kafka,
            breaker: Breaker::new("kafka"),
            wants_stop: false.into(),
            stopped: Notify::new(),
            is_active: false.into(),
            events: AtomicU64::new(0),
        });
        tasks.spawn_thread("flusher", flusher.run());
        flusher
    }

    pub fn is_up(&self) -> bool {
        self.breaker.is_closed()
    }

    /// Sends one last round, and hands the job on.
    pub async fn stop(&self) {
        self.wants_stop.store(true, Relaxed);
        if self.is_active.load(Relaxed) {
            self.stopped.notified().await;
        }
    }

    async fn run(&'static self) {
        let (store, mut cursor) = (self.store, None);
        while !self.wants_stop.load(Relaxed) {
            if let Ok(true) = store.hold_lease(FLUSHER_JOB, LEASE).await {
                self.is_active.store(true, Relaxed);
                let lease = tokio::spawn(self.keep_lease());
                let result = match EventProducer::new(self.kafka) {
                    Ok(producer) => self
                        .lead(&lease, &producer)
                        .await
                        .map_err(|error| (producer.explain(&error), error)),
                    Err(error) => Err((format!("{error:#}"), error)),
                };
                lease.abort();
                // Another node may have better luck with the brokers.
                let _ = store.release_lease(FLUSHER_JOB).await;
                self.is_active.store(false, Relaxed);
                match result {
                    Ok(()) => {}
                    Err((_, error)) if error.is::<StoreError>() || is_fenced(&error) => {
                        tracing::debug!("the flusher paused: {error}")
                    }
                    Err((cause, _)) => self.breaker.open(&cause),
                }
            } else if self
                .feed
                .state()
                .backlog
                .is_some_and(|backlog| backlog.bytes == 0 || Some(backlog.flushed) > cursor)
            {
                // Whichever node has the job is getting through.
                self.breaker.succeeded();
            }
            cursor = cursor_of(self.feed.state()).ok();
            if !self.wants_stop.load(Relaxed) {
                sleep(RETRY).await;
            }
        }
        self.stopped.notify_one();
    }

    /// Ends once the lease is lost. It runs apart because one call to the brokers may outlast
    /// the lease, and nodes would then take turns to fence each other and never send.
    async fn keep_lease(&self) {
        loop {
            sleep(LEASE / 3).await;
            if !matches!(self.store.hold_lease(FLUSHER_JOB, LEASE).await, Ok(true)) {
                return;
            }
        }
    }

    /// Flushes for as long as this node holds the lease.
    async fn lead(&self, lease: &JoinHandle<()>, producer: &EventProducer) -> anyhow::Result<()> {
        let store = self.store;
        producer.take_over().await?;
        self.breaker.succeeded();

        // Read only now that earlier flushers are fenced, so none can send past this point.
        let mut flushed = cursor_of(store.feed_state().await?)?;
        while !lease.is_finished() {
            let (is_last_round, head) = (self.wants_stop.load(Relaxed), self.memory.stamp());
            let mut has_more = false;
            if head > flushed {
                let (state, rows) = store.events_after(flushed).await?;
                let cursor = cursor_of(state)?;
                if cursor < flushed {
                    // The database has lost commits, and may have given their numbers again.
                    flushed = cursor;
                    continue;
                }
                if let Some(last) = rows.last() {
                    self.events.fetch_add(producer.send(&rows)?, Relaxed);
                    store.mark_flushed(last).await?;
                    (flushed, has_more) = (last.version, last.version < state.head);
                }
            }
            if is_last_round {
                break;
            }
            if !has_more {
                producer.poll();
                sleep(LINGER).await;
            }
        }
        Ok(())
    }
}

fn cursor_of(state: FeedState) -> anyhow::Result<Version> {
    let detached = "it was detached; start this node again, or without --kafka-brokers";
    Ok(state.backlog.context(detached)?.flushed)
}
