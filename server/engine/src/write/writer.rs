//! Group commit: while one batch is on its way to the disk, the next one queues up.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hopwire_base::{Tasks, leak, memory, priority};
use hopwire_core::feed::Change;
use hopwire_core::memory::Memory;
use hopwire_core::pool::Slot;
use hopwire_core::write::{Create, Outcome, Plan, Source, Write};
use hopwire_core::{Error, ErrorKind, LinkId, Result, Version};
use hopwire_store::redis::RedisLinks;
use hopwire_store::{Store, WriteError, events};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};

use super::{Reuse, existing};
use crate::Registry;
use crate::feed::Feed;
use crate::pool::{Pools, Sequence};

/// Writes that wait. Beyond this, a request is refused at once.
const MOST_QUEUED_BYTES: usize = 96 << 20;
/// A batch takes no further request once it is this heavy.
const BATCH_BYTES: usize = 2 << 20;
/// Each lost race means that another node committed, so this many in a row are all but impossible.
const MOST_ATTEMPTS: usize = 32;

pub struct WriterParts {
    pub store: &'static Store,
    pub memory: &'static Memory,
    pub registry: &'static Registry,
    pub feed: &'static Feed,
    pub reuse: &'static Reuse,
    pub pools: &'static Pools,
    pub redis: Option<&'static RedisLinks>,
    /// Creates are refused while Kafka is more bytes behind.
    pub outbox_limit: usize,
}

pub struct Writer {
    pub(super) parts: WriterParts,
    /// Numbers for links whose code decodes to none.
    alias_ids: &'static Sequence,
    queue: mpsc::UnboundedSender<Job>,
    room: Semaphore,
    pub commits: AtomicU64,
    pub conflicts: AtomicU64,
    pub links_written: AtomicU64,
}

struct Job {
    writes: Vec<Write>,
    reply: oneshot::Sender<Result<Vec<Outcome>>>,
    room: SemaphorePermit<'static>,
}

impl Writer {
    pub fn start(tasks: &'static Tasks, parts: WriterParts) -> &'static Self {
        let (queue, jobs) = mpsc::unbounded_channel();
        let writer = leak(Self {
            alias_ids: Sequence::new(tasks, parts.store, "aliases".into(), LinkId::CODED),
            parts,
            queue,
            room: Semaphore::new(memory::scaled(MOST_QUEUED_BYTES)),
            commits: 0.into(),
            conflicts: 0.into(),
            links_written: 0.into(),
        });
        tasks.spawn_thread("writer", writer.run(jobs));
        writer
    }

    pub fn outbox_limit(&self) -> usize {
        self.parts.outbox_limit
    }

    /// Edits and deletes are not held to this, so that a bad link can always be stopped.
    pub(super) fn check_backlog(&self) -> Result<()> {
        match self.parts.feed.state().backlog {
            Some(backlog) if backlog.bytes > self.parts.outbox_limit as u64 => {
                Err(ErrorKind::Unavailable.because(
                    "Kafka is further behind than --outbox-limit; creates resume as it catches up",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Answers once the writes are durable, or have failed.
    pub(super) async fn submit(&'static self, writes: Vec<Write>) -> Result<Vec<Outcome>> {
        let weight = writes
            .iter()
            .map(Write::weight)
            .sum::<usize>()
            .min(memory::scaled(MOST_QUEUED_BYTES));
        let Ok(room) = self.room.try_acquire_many(weight as u32) else {
            self.give_back_codes(&*writes);
            return Err(Error::overloaded());
        };
        let (reply, outcomes) = oneshot::channel();
        self.queue
            .send(Job {
                writes,
                reply,
                room,
            })
            .map_err(|_| Error::internal())?;
        outcomes.await.map_err(|_| Error::internal())?
    }

    async fn run(&self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        if let Err(error) = self.parts.reuse.recall().await {
            tracing::warn!("links from before this start will not be reused: {error}");
        }
        let (mut writes, mut replies, mut clock) = (Vec::new(), Vec::new(), Timestamp::MIN);
        while let Some(first) = jobs.recv().await {
            let (mut next, mut bytes) = (Some(first), 0);
            while let Some(mut job) = next {
                bytes += job.room.num_permits();
                replies.push((job.reply, job.writes.len(), job.room));
                writes.append(&mut job.writes);
                next = if bytes < BATCH_BYTES {
                    jobs.try_recv().ok()
                } else {
                    None
                };
            }
            let mut outcomes = self
                .write(&mut writes, &mut clock)
                .await
                .map(Vec::into_iter);
            for (reply, count, _room) in replies.drain(..) {
                let own = outcomes
                    .as_mut()
                    .map(|all| all.take(count).collect())
                    .map_err(|error| error.clone());
                // Its client may have left.
                let _ = reply.send(own);
            }
            writes.clear();
        }
    }

    async fn write(&self, writes: &mut [Write], clock: &mut Timestamp) -> Result<Vec<Outcome>> {
        let mut failure = Error::overloaded();
        for attempt in 0..MOST_ATTEMPTS {
            let plan = match self.plan(writes, attempt > 0, time_after(*clock)).await {
                Ok(plan) if plan.need_codes.is_empty() => plan,
                Ok(_) => continue,
                Err(error) => {
                    failure = error;
                    break;
                }
            };
            match self.commit(&plan).await {
                Ok(()) => {
                    self.give_back_codes(plan.spare_codes.iter().map(|&write| &writes[write]));
                    *clock = plan.clock;
                    return Ok(plan.outcomes);
                }
                Err(WriteError::Conflict) => drop(self.conflicts.fetch_add(1, Relaxed)),
                Err(WriteError::NotCommitted(error)) => {
                    failure = error.into();
                    break;
                }
                Err(WriteError::OutcomeUnknown(error)) => {
                    tracing::error!("a commit was not confirmed: {error}");
                    let detail = "the database did not confirm this write, which may have been stored; \
                                  an Idempotency-Key makes a create safe to repeat";
                    return Err(ErrorKind::Unavailable.because(detail));
                }
            }
        }
        self.give_back_codes(&*writes);
        Err(failure)
    }

    /// `ids` has one for each create.
    pub(super) async fn decide(
        &self,
        writes: &[Write],
        ids: &[LinkId],
        checks_every_code: bool,
        clock: Timestamp,
    ) -> Result<Plan> {
        let existing = existing::read(&self.parts, writes, checks_every_code).await?;
        let window = self.parts.reuse.window;
        Ok(Plan::new(
            writes,
            ids,
            existing,
            window,
            clock,
            priority::count_step,
        ))
    }

    /// Decides the batch, and draws new codes for the writes that it finds in need of one.
    async fn plan(
        &self,
        writes: &mut [Write],
        checks_every_code: bool,
        clock: Timestamp,
    ) -> Result<Plan> {
        let ids = self.ids_of(writes).await?;
        let plan = self.decide(writes, &ids, checks_every_code, clock).await?;
        for &write in &plan.need_codes {
            if let Write::Create(Create {
                draft,
                key,
                source,
                failed_redraw,
                ..
            }) = &mut writes[write]
            {
                let code = match self.parts.pools.at(draft.pool).redraw(key.domain).await {
                    Ok(code) => code,
                    Err(error) => {
                        *failed_redraw = Some(error.into());
                        continue;
                    }
                };
                let slot = Slot::Background;
                let redraws = if let Source::Pool { redraws, .. } = source {
                    *redraws + 1
                } else {
                    0
                };
                (key.code, *source) = (code, Source::Pool { slot, redraws });
            }
        }
        Ok(plan)
    }

    /// For each create, the id that its code decodes to, or else a new one.
    async fn ids_of(&self, writes: &[Write]) -> Result<Vec<LinkId>> {
        let keys = writes.iter().filter_map(|write| match write {
            Write::Create(create) => Some(&create.key),
            Write::Edit { .. } => None,
        });
        let keys = Vec::from_iter(keys);
        let numbers = self
            .parts
            .store
            .mapping
            .ids_of(keys.iter().map(|key| key.code.as_str()));
        let mut ids = Vec::with_capacity(keys.len());
        for (key, number) in keys.iter().zip(numbers) {
            let number = match number {
                Some(number) => number,
                None => LinkId::CODED + self.alias_ids.take(1).await?.start,
            };
            ids.push(LinkId::new(key.domain, number));
        }
        Ok(ids)
    }

    async fn commit(&self, plan: &Plan) -> Result<(), WriteError> {
        let (WriterParts { store, memory, .. }, batch) = (&self.parts, &plan.batch);
        if batch.links.is_empty() && batch.receipts.is_empty() {
            return store.db.confirm_reads().await;
        }
        let changes = Vec::from_iter(batch.links.iter().map(|link| Change::of(link)));
        let mut events = Vec::new();
        // In a cluster, another node may attach Kafka at any moment.
        if store.is_shared() || self.parts.feed.state().backlog.is_some() {
            let tables = self.parts.registry.now();
            for (link, &is_new) in batch.links.iter().zip(&plan.is_new) {
                events::write(&mut events, link, is_new, plan.clock, &tables);
            }
        }
        let before = memory.stamp();
        let version = store
            .commit(batch, &Change::encode_all(&changes), &events, plan.clock)
            .await?;
        self.parts.feed.apply_own(before, version, &changes);
        self.keep(plan, version);
        self.commits.fetch_add(1, Relaxed);
        self.links_written
            .fetch_add(batch.links.len() as u64, Relaxed);
        Ok(())
    }

    /// Caches what was written, so that the first visit is as quick as the rest.
    fn keep(&self, plan: &Plan, version: Version) {
        // A link changed twice in one batch has two states at one version; only the last may be seen.
        let links = Vec::from_iter(
            plan.batch
                .links
                .iter()
                .map(AsRef::as_ref)
                .filter(|link| plan.is_last_of(link)),
        );
        self.parts.memory.keep_links(links.iter().copied(), version);
        if let Some(redis) = self.parts.redis {
            redis.fill(&links, version);
        }
    }
}

/// Now, or just after the last batch if that is later. After a longer step back, the clock was
/// wrong, and what it said then must not date every link from here on.
fn time_after(last: Timestamp) -> Timestamp {
    let now = hopwire_store::now();
    match last.duration_since(now) {
        lead if lead < SignedDuration::from_secs(1) => now.max(last),
        _ => now,
    }
}
