//! Click limits. The store decides each click, many to a transaction.

use ahash::HashMap;
use hopwire_core::clicks::Subject;
use tokio::sync::{mpsc, oneshot};

use crate::node::Base;
use crate::problem::Problem;
use crate::store::StoreError;

const MOST_QUEUED: usize = 16_384;
const BATCH_CLICKS: usize = 512;

struct Click {
    subject: Subject,
    limit: u64,
    reply: oneshot::Sender<Result<bool, Problem>>,
}

pub struct Allowance {
    base: &'static Base,
    queue: mpsc::Sender<Click>,
}

impl Allowance {
    pub fn start(base: &'static Base) -> Self {
        let (queue, mut queued) = mpsc::channel(MOST_QUEUED);
        base.tasks.spawn("click limiter", async move {
            let mut clicks = Vec::new();
            while queued.recv_many(&mut clicks, BATCH_CLICKS).await > 0 {
                decide(base, &mut clicks).await;
            }
        });
        Self { base, queue }
    }

    /// Whether there was a click left. If its commit is in doubt, the click may be spent although
    /// the visitor gets a 503: a limit is never exceeded.
    pub async fn spend(&self, subject: Subject, limit: u64) -> Result<bool, Problem> {
        let (reply, answer) = oneshot::channel();
        self.queue
            .try_send(Click {
                subject,
                limit,
                reply,
            })
            .map_err(|_| Problem::overloaded())?;
        answer.await.map_err(|_| Problem::internal())?
    }

    pub async fn has_left(&self, subject: Subject, limit: u64) -> Result<bool, Problem> {
        let store = &self.base.store;
        let spent = self
            .base
            .tasks
            .run(async move { Ok(store.spent_clicks(&[subject]).await?) })
            .await?;
        Ok(spent.get(&subject).is_none_or(|&spent| spent < limit))
    }
}

async fn decide(base: &Base, clicks: &mut Vec<Click>) {
    // Nodes that lock rows in the same order do not deadlock. A link's clicks keep their order.
    clicks.sort_by_key(|click| click.subject);
    let spent = base
        .store
        .spend_clicks(clicks.iter().map(|click| (click.subject, click.limit)))
        .await;
    let mut granted = spent
        .map_err(|error| Problem::from(StoreError::from(error)))
        .map(|spent| {
            let mut counts = HashMap::<_, usize>::default();
            spent
                .into_iter()
                .for_each(|subject| *counts.entry(subject).or_default() += 1);
            counts
        });
    for click in clicks.drain(..) {
        let take = |counts: &mut HashMap<_, usize>| {
            counts
                .get_mut(&click.subject)
                .filter(|left| **left > 0)
                .map(|left| *left -= 1)
                .is_some()
        };
        // Its client may have left.
        let _ = click.reply.send(
            granted
                .as_mut()
                .map(take)
                .map_err(|problem| problem.clone()),
        );
    }
}
