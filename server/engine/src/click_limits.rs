//! Click limits. The store decides each click, many to a transaction.

use ahash::{HashMap, HashSet};
use hopwire_base::{Tasks, leak};
use hopwire_core::clicks::Subject;
use hopwire_core::visit::Spending;
use hopwire_core::{Error, Result};
use hopwire_store::{Store, StoreError, Submission};
use tokio::sync::{mpsc, oneshot};

const MOST_QUEUED: usize = 16_384;
const BATCH_CLICKS: usize = 512;

struct Click {
    subject: Subject,
    limit: u64,
    token: Option<u64>,
    reply: oneshot::Sender<Result<Spending>>,
}

pub struct ClickLimits {
    tasks: &'static Tasks,
    store: &'static Store,
    queue: mpsc::Sender<Click>,
}

impl ClickLimits {
    pub fn start(tasks: &'static Tasks, store: &'static Store) -> &'static Self {
        let (queue, mut queued) = mpsc::channel(MOST_QUEUED);
        tasks.spawn("click limiter", async move {
            let mut clicks = Vec::new();
            while queued.recv_many(&mut clicks, BATCH_CLICKS).await > 0 {
                // Nodes that lock rows in the same order do not deadlock. A link's clicks keep their order.
                clicks.sort_by_key(|click: &Click| click.subject);
                let (forms, visits): (Vec<_>, Vec<_>) =
                    clicks.drain(..).partition(|click| click.token.is_some());
                answer(decide_visits(store, &visits).await, visits);
                answer(decide_forms(store, &forms).await, forms);
            }
        });
        leak(Self {
            tasks,
            store,
            queue,
        })
    }

    /// If its commit is in doubt, the click may be spent although the visitor gets an error: a limit is
    /// never exceeded.
    pub async fn spend(
        &self,
        subject: Subject,
        limit: u64,
        token: Option<u64>,
    ) -> Result<Spending> {
        let (reply, answer) = oneshot::channel();
        self.queue
            .try_send(Click {
                subject,
                limit,
                token,
                reply,
            })
            .map_err(|_| Error::overloaded())?;
        answer.await.map_err(|_| Error::internal())?
    }

    pub async fn has_left(&self, subject: Subject, limit: u64) -> Result<bool> {
        let store = self.store;
        let spent = self
            .tasks
            .run(async move { Ok(store.spent_clicks(&[subject]).await?) })
            .await?;
        Ok(spent.get(&subject).is_none_or(|&spent| spent < limit))
    }
}

async fn decide_visits(store: &Store, clicks: &[Click]) -> Result<Vec<Spending>, StoreError> {
    if clicks.is_empty() {
        return Ok(Vec::new());
    }
    let mut granted = HashMap::<_, usize>::default();
    for subject in store
        .spend_clicks(clicks.iter().map(|click| (click.subject, click.limit)))
        .await?
    {
        *granted.entry(subject).or_default() += 1;
    }
    let decide = |click: &Click| match granted.get_mut(&click.subject) {
        Some(left @ 1..) => {
            *left -= 1;
            Spending::Spent
        }
        _ => Spending::UsedUp,
    };
    Ok(clicks.iter().map(decide).collect())
}

async fn decide_forms(store: &Store, clicks: &[Click]) -> Result<Vec<Spending>, StoreError> {
    if clicks.is_empty() {
        return Ok(Vec::new());
    }
    let form = |click: &Click| {
        Some((
            Submission {
                subject: click.subject,
                token: click.token?,
            },
            click.limit,
        ))
    };
    let forms = Vec::from_iter(clicks.iter().filter_map(form));
    let mut spent = HashSet::from_iter(store.spend_submissions(&forms).await?);
    let known = HashSet::from_iter(
        store
            .known_submissions(forms.iter().map(|&(form, _)| form))
            .await?,
    );
    let decide = |(form, _): &(Submission, u64)| match form {
        _ if spent.remove(form) => Spending::Spent,
        _ if known.contains(form) => Spending::Repeated,
        _ => Spending::UsedUp,
    };
    Ok(forms.iter().map(decide).collect())
}

fn answer(decided: Result<Vec<Spending>, StoreError>, clicks: Vec<Click>) {
    let decided = decided.map_err(Error::from);
    for (index, click) in clicks.into_iter().enumerate() {
        // Its client may have left.
        let _ = click
            .reply
            .send(decided.as_ref().map(|all| all[index]).map_err(Error::clone));
    }
}
