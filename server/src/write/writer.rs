//! Group commit: while one batch is on its way to the disk, the next one gathers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hopwire_core::feed::Change;
use hopwire_core::{LinkId, Version};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};

use super::facts::Facts;
use super::plan::Plan;
use super::{Create, Outcome, Reuse, Source, Write};
use crate::budget;
use crate::feed::{Feed, events};
use crate::node::Base;
use crate::pool::{Sequence, Slot};
use crate::problem::Problem;
use crate::redirect::RedisLinks;
use crate::store::WriteError;

/// Writes that wait. Beyond this, a request gets a 503 at once.
const MOST_QUEUED_BYTES: usize = 96 << 20;
/// A batch takes no further request once it is this heavy.
const BATCH_BYTES: usize = 2 << 20;
/// Each lost race means that another node committed, so this many in a row are all but impossible.
const MOST_ATTEMPTS: usize = 32;

pub struct Writer {
    base: &'static Base,
    feed: &'static Feed,
    reuse: &'static Reuse,
    redis: Option<&'static RedisLinks>,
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
    reply: oneshot::Sender<Result<Vec<Outcome>, Problem>>,
    room: SemaphorePermit<'static>,
}

impl Writer {
    pub fn start(
        base: &'static Base,
        feed: &'static Feed,
        reuse: &'static Reuse,
        redis: Option<&'static RedisLinks>,
    ) -> &'static Self {
        let (queue, jobs) = mpsc::unbounded_channel();
        let writer = crate::forever(Self {
            base,
            feed,
            reuse,
            redis,
            alias_ids: Sequence::new(base, "aliases".into(), LinkId::CODED),
            queue,
            room: Semaphore::new(budget::scaled(MOST_QUEUED_BYTES)),
            commits: 0.into(),
            conflicts: 0.into(),
            links_written: 0.into(),
        });
        base.tasks.spawn_thread("writer", writer.run(jobs));
        writer
    }

    /// Edits and deletes are not held to this, so that a bad link can always be stopped.
    pub(super) fn check_backlog(&self) -> Result<(), Problem> {
        match self.feed.state().backlog {
            Some(backlog) if backlog.bytes > self.base.settings().outbox_limit as u64 => {
                Err(Problem::unavailable(
                    "Kafka is further behind than --outbox-limit; creates resume as it catches up",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Answers once the writes are durable, or have failed.
    pub(super) async fn submit(&'static self, writes: Vec<Write>) -> Result<Vec<Outcome>, Problem> {
        let weight = writes
            .iter()
            .map(Write::weight)
            .sum::<usize>()
            .min(budget::scaled(MOST_QUEUED_BYTES));
        let Ok(room) = self.room.try_acquire_many(weight as u32) else {
            writes.iter().for_each(Write::give_back_code);
            return Err(Problem::overloaded());
        };
        let (reply, outcomes) = oneshot::channel();
        self.queue
            .send(Job {
                writes,
                reply,
                room,
            })
            .map_err(|_| Problem::internal())?;
        outcomes.await.map_err(|_| Problem::internal())?
    }

    async fn run(&self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        if let Err(error) = self.reuse.recall().await {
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
                    .map_err(|problem| problem.clone());
                // Its client may have left.
                let _ = reply.send(own);
            }
            writes.clear();
        }
    }

    async fn write(
        &self,
        writes: &mut [Write],
        clock: &mut Timestamp,
    ) -> Result<Vec<Outcome>, Problem> {
        let mut failure = Problem::overloaded();
        for attempt in 0..MOST_ATTEMPTS {
            let plan = match self.plan(writes, attempt > 0, time_after(*clock)).await {
                Ok(plan) if plan.need_codes.is_empty() => plan,
                Ok(_) => continue,
                Err(problem) => {
                    failure = problem;
                    break;
                }
            };
            match self.commit(&plan).await {
                Ok(()) => {
                    plan.spare_codes
                        .iter()
                        .for_each(|&write| writes[write].give_back_code());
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
                    return Err(Problem::unavailable(detail));
                }
            }
        }
        writes.iter().for_each(Write::give_back_code);
        Err(failure)
    }

    /// Decides the batch, and draws new codes for the writes that it finds in need of one.
    async fn plan(
        &self,
        writes: &mut [Write],
        is_wary: bool,
        clock: Timestamp,
    ) -> Result<Plan, Problem> {
        let facts = Facts::read(self.base, self.reuse, writes, is_wary).await?;
        let plan = Plan::new(
            writes,
            &self.ids_of(writes).await?,
            facts,
            self.reuse.window,
            clock,
        );
        for &write in &plan.need_codes {
            if let Write::Create(Create {
                draft,
                key,
                source,
                failed_redraw,
                ..
            }) = &mut writes[write]
            {
                let code = match draft.pool.redraw(key.domain).await {
                    Ok(code) => code,
                    Err(problem) => {
                        *failed_redraw = Some(problem.into());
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
    async fn ids_of(&self, writes: &[Write]) -> Result<Vec<LinkId>, Problem> {
        let keys = writes.iter().filter_map(|write| match write {
            Write::Create(create) => Some(&create.key),
            Write::Edit(..) => None,
        });
        let keys = Vec::from_iter(keys);
        let numbers = self
            .base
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
        let (Base { store, memory, .. }, batch) = (self.base, &plan.batch);
        if batch.links.is_empty() && batch.receipts.is_empty() {
            return store.db.confirm_reads().await;
        }
        let changes = Vec::from_iter(batch.links.iter().map(|link| Change::of(link)));
        let mut events = Vec::new();
        // In a cluster, another node may attach Kafka at any moment.
        if self.base.is_shared || self.feed.state().backlog.is_some() {
            let tables = self.base.registry.now();
            for (link, &is_new) in batch.links.iter().zip(&plan.is_new) {
                events::write(&mut events, link, is_new, plan.clock, &tables);
            }
        }
        let before = memory.stamp();
        let version = store
            .commit(batch, &Change::encode_all(&changes), &events, plan.clock)
            .await?;
        self.feed.apply_own(before, version, &changes);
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
        self.base.memory.keep_links(links.iter().copied(), version);
        if let Some(redis) = self.redis {
            redis.fill(&links, version);
        }
    }
}

/// Now, or just after the last batch if that is later. After a longer step back, the clock was
/// wrong, and what it said then must not date every link from here on.
fn time_after(last: Timestamp) -> Timestamp {
    let now = crate::store::now();
    match last.duration_since(now) {
        lead if lead < SignedDuration::from_secs(1) => now.max(last),
        _ => now,
    }
}
