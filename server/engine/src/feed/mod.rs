//! The feed: every committed batch, in order. Each node follows it to keep its memory true.

pub mod janitor;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hopwire_base::{Tasks, leak};
use hopwire_core::feed::{Change, Table};
use hopwire_core::memory::Memory;
use hopwire_core::{Error, Result, Version};
use hopwire_store::redis::Redis;
use hopwire_store::{FeedState, Store, StoreError, WriteError};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use crate::Registry;
use crate::copies::CopyWatch;
use crate::write::Reuse;

/// How soon an edit shows on other nodes.
const SHARED_POLL: Duration = Duration::from_millis(25);
/// Alone, a node hears of its own writes at once; it polls for a commit that seemed to fail.
const ALONE_POLL: Duration = Duration::from_millis(500);
/// Timers round up to a millisecond, so a flood of unknown codes costs about 330 polls a second.
const SHORTEST_GAP: Duration = Duration::from_millis(2);
/// More versions than any other node can have seen beyond this one.
const SKIP_AFTER_LOSS: u64 = 1_000_000;
const ASK_REDIS_EVERY: Duration = Duration::from_secs(1);

pub struct Feed {
    store: &'static Store,
    memory: &'static Memory,
    registry: &'static Registry,
    reuse: &'static Reuse,
    copy_watch: &'static CopyWatch,
    progress: Mutex<Progress>,
    /// Under a lock of its own: each create reads it, and must not wait while a batch is taken in.
    state: Mutex<FeedState>,
    /// Requests whose answer is final only after the next poll.
    waiting: Mutex<Vec<oneshot::Sender<Result<(), StoreError>>>>,
    wants_poll: Notify,
    /// The highest version that Redis has had. It outlasts nodes, and so tells one that starts on
    /// a restored database that commits were lost.
    seen_by_redis: AtomicU64,
    pub polls: AtomicU64,
    pub resets: AtomicU64,
}

struct Progress {
    /// Everything up to here is in memory.
    position: Version,
    /// This node's own commits beyond the position.
    ahead: BTreeSet<Version>,
    /// The highest version seen before the database lost commits, until the feed has skipped it.
    lost: Option<Version>,
    /// Set while keys, domains and blocked hosts may have changed unheard.
    needs_tables: bool,
    caught_up_at: Instant,
}

impl Feed {
    /// `state` is from before the others read the store.
    pub fn new(
        store: &'static Store,
        memory: &'static Memory,
        registry: &'static Registry,
        reuse: &'static Reuse,
        copy_watch: &'static CopyWatch,
        state: FeedState,
    ) -> &'static Self {
        let progress = Progress {
            position: state.head,
            ahead: BTreeSet::new(),
            lost: None,
            needs_tables: false,
            caught_up_at: Instant::now(),
        };
        leak(Self {
            store,
            memory,
            registry,
            copy_watch,
            reuse,
            progress: progress.into(),
            state: state.into(),
            waiting: Mutex::default(),
            wants_poll: Notify::new(),
            seen_by_redis: AtomicU64::new(0),
            polls: AtomicU64::new(0),
            resets: AtomicU64::new(0),
        })
    }

    pub fn start(&'static self, tasks: &'static Tasks, redis: Option<&'static Redis>) {
        tasks.spawn("feed follower", self.follow());
        if let Some(redis) = redis {
            tasks.every(
                "check for lost commits",
                ASK_REDIS_EVERY,
                move || async move {
                    if let Some(Version(version)) = redis.highest_version().await {
                        self.seen_by_redis.store(version, Relaxed);
                        self.wants_poll.notify_one();
                    }
                },
            );
        }
    }

    pub fn position(&self) -> Version {
        self.progress.lock().position
    }

    /// As of the last poll.
    pub fn state(&self) -> FeedState {
        *self.state.lock()
    }

    /// How long ago this node last knew that it had every change.
    pub fn lag(&self) -> Duration {
        self.progress.lock().caught_up_at.elapsed()
    }

    /// Waits until memory holds every write that was acknowledged, anywhere, before this call.
    pub async fn catch_up(&self) -> Result<()> {
        if !self.store.db.is_up() {
            return Err(StoreError::new("it is down").into());
        }
        let (sender, receiver) = oneshot::channel();
        let is_first = {
            let mut waiting = self.waiting.lock();
            waiting.push(sender);
            waiting.len() == 1
        };
        if is_first {
            self.wants_poll.notify_one();
        }
        Ok(receiver.await.map_err(|_| Error::internal())??)
    }

    /// The same, if there are other nodes.
    pub async fn catch_up_with_others(&self) -> Result<()> {
        match self.store.is_shared() {
            true => self.catch_up().await,
            false => Ok(()),
        }
    }

    /// Waits until this node has taken in a change to keys, domains or blocked hosts. False if a
    /// constraint refused it.
    pub async fn after_change(&self, changed: Result<(), WriteError>) -> Result<bool> {
        match changed {
            Ok(()) => self.catch_up().await.map(|()| true),
            Err(WriteError::Conflict) => Ok(false),
            Err(error) => Err(StoreError::from(error).into()),
        }
    }

    /// Takes in this node's own commit. `before` is memory's stamp from before it began.
    pub fn apply_own(&self, before: Version, version: Version, changes: &[Change]) {
        if version <= before {
            self.went_backwards(before);
        }
        self.apply(version, changes);
    }

    fn apply(&self, version: Version, changes: &[Change]) {
        // Held throughout, so that whoever finds a version applied finds all of it applied.
        let progress = &mut *self.progress.lock();
        if version <= progress.position || !progress.ahead.insert(version) {
            return;
        }
        self.memory.apply(version, changes);
        self.reuse.apply(changes);
        while progress.ahead.remove(&progress.position.next()) {
            progress.position = progress.position.next();
        }
    }

    async fn follow(&self) {
        let pause = if self.store.is_shared() {
            SHARED_POLL
        } else {
            ALONE_POLL
        };
        loop {
            // Whether someone asked or the pause ran out, it is time to poll.
            let _ = timeout(pause, self.wants_poll.notified()).await;
            let (began, waiting) = (Instant::now(), std::mem::take(&mut *self.waiting.lock()));
            let result = self.poll().await;
            if result.is_ok() {
                self.progress.lock().caught_up_at = began;
            }
            for request in waiting {
                // Its client may have left.
                let _ = request.send(result.clone());
            }
            sleep_until(began + SHORTEST_GAP).await;
        }
    }

    /// Reads the feed as far as its head was when the call began.
    async fn poll(&self) -> Result<(), StoreError> {
        let (store, mut goal) = (self.store, None);
        loop {
            self.reload_tables().await?;
            let lost = self.progress.lock().lost;
            if let Some(seen) = lost {
                store.mark_as_copy().await?;
                store
                    .skip_feed_to(Version(seen.0 + SKIP_AFTER_LOSS))
                    .await?;
                self.copy_watch.check(false).await;
                let head = store.feed_state().await?.head;
                self.progress.lock().lost = None;
                self.start_afresh(head).await?;
            }
            let seen = Version(self.seen_by_redis.load(Relaxed)).max(self.memory.stamp());
            let mut position = self.position();
            self.polls.fetch_add(1, Relaxed);
            let (state, rows) = store.changes_after(position).await?;
            *self.state.lock() = state;
            if state.head < seen {
                self.went_backwards(seen);
                continue;
            }
            let from = position;
            for row in rows {
                let Some(changes) = Change::decode_all(&row.data)
                    .ok()
                    .filter(|_| row.version == position.next())
                else {
                    break;
                };
                for change in &changes {
                    if let Change::Table(table) = change {
                        self.registry.reload(&[*table]).await?;
                    }
                }
                self.apply(row.version, &changes);
                position = row.version;
            }
            // The next row is trimmed, skipped, or written by a newer version than this one.
            if position == from && self.position() < state.head {
                tracing::warn!("this node missed changes; it drops its cache and warms up again");
                self.start_afresh(state.head).await?;
            }
            if self.position() >= *goal.get_or_insert(state.head) {
                return Ok(());
            }
        }
    }

    /// After a restore, or a failover without synchronous replication. Version numbers must not be
    /// given twice, since stamps in Redis and ids of events carry them.
    fn went_backwards(&self, seen: Version) {
        tracing::error!("the database has lost commits; every node drops its cache");
        self.progress.lock().lost = Some(seen);
        // Until the skip: above the stamps of the lost commits, and below those that will count.
        self.reset(Version(seen.0 + SKIP_AFTER_LOSS / 2));
        self.wants_poll.notify_one();
    }

    async fn start_afresh(&self, head: Version) -> Result<(), StoreError> {
        self.reset(head);
        // Noted first, so that a read that fails is tried again at the next poll.
        self.progress.lock().needs_tables = true;
        self.reload_tables().await
    }

    async fn reload_tables(&self) -> Result<(), StoreError> {
        if self.progress.lock().needs_tables {
            self.registry.reload(&Table::ALL).await?;
            self.progress.lock().needs_tables = false;
        }
        Ok(())
    }

    fn reset(&self, head: Version) {
        let progress = &mut *self.progress.lock();
        // Own commits beyond the head were taken in, and are about to be forgotten with the rest.
        let head = progress.ahead.last().map_or(head, |&own| own.max(head));
        self.memory.reset(head);
        self.reuse.reset();
        self.resets.fetch_add(1, Relaxed);
        progress.position = head;
        progress.ahead.clear();
    }
}
