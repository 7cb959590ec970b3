//! The Redis connection, behind a deadline and a circuit breaker. Nothing depends on Redis for
//! being right, so a failure is only ever "no answer".

mod blocks;
mod debts;
mod links;
mod servers;
mod shards;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
pub use blocks::BlockList;
use futures_util::future::BoxFuture;
use hopwire_base::Breaker;
use hopwire_core::Version;
pub use links::{Claim, RedisLinks};
use redis::{FromRedisValue, Pipeline};
use servers::{Connection, Misdirected, Servers};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::ServiceUrl;

/// Finding a cluster's shards takes several round trips, and may wait one deadline for a frozen
/// member. A caller cannot afford that, but the probe can.
const DEADLINES_TO_CONNECT: u32 = 4;
const LONGEST_WAIT_AT_START: Duration = Duration::from_secs(5);
/// The chance that these miss a given shard of ten is one in 700,000.
const CLUSTER_PROBE_KEYS: usize = 128;

pub struct Redis {
    client: Arc<Client>,
    breaker: Breaker,
    /// Starts every key, so that two installations cannot mix.
    prefix: String,
}

/// What the calls share with the breaker's probe.
struct Client {
    servers: Servers,
    /// Dropped at any failure: the library would keep one that timed out or became a replica.
    connection: Mutex<Option<Connection>>,
    deadline: Duration,
    /// Writes, so that a full server or a cluster that lacks a shard does not pass for working.
    trial: Pipeline,
}

impl Redis {
    /// Succeeds while Redis is down, but not if it answers and the URL is of the wrong form.
    pub async fn open(
        url: &ServiceUrl,
        deadline: Duration,
        installation: &str,
    ) -> anyhow::Result<Self> {
        const UNUSABLE: &str = "--redis-url is not usable";
        let servers = Servers::new(url).context(UNUSABLE)?;
        let (prefix, mut trial) = (format!("hopwire:{installation}"), redis::pipe());
        let keys = if servers.is_cluster() {
            CLUSTER_PROBE_KEYS
        } else {
            1
        };
        for key in 0..keys {
            trial.set_ex(format!("{prefix}:probe:{key}"), 1, 1).ignore();
        }
        let client = Arc::new(Client {
            servers,
            connection: Mutex::default(),
            deadline,
            trial,
        });
        match timeout(LONGEST_WAIT_AT_START, client.reconnect()).await {
            Ok(Err(error)) if error.is::<Misdirected>() => Err(error.context(UNUSABLE)),
            _ => Ok(Self {
                client,
                breaker: Breaker::new("redis"),
                prefix,
            }),
        }
    }

    /// On a cluster, a script's keys must share the part of their names that is in braces, and
    /// commands on different keys may run in any order.
    fn is_cluster(&self) -> bool {
        self.client.servers.is_cluster()
    }

    /// None if Redis did not answer in time. The commands may have run all the same.
    async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<T> {
        self.breaker.admit(|| self.probe()).ok()?;
        match within(self.client.deadline, self.client.send(commands)).await {
            Ok(answer) => {
                self.breaker.succeeded();
                Some(answer)
            }
            Err(error) => {
                self.breaker.failed(&error);
                // If it is locked, someone is connecting anew already.
                if let Ok(mut connection) = self.client.connection.try_lock() {
                    *connection = None;
                }
                None
            }
        }
    }

    pub async fn ping(&self) -> bool {
        self.run::<(String,)>(redis::pipe().cmd("PING"))
            .await
            .is_some()
    }

    pub fn is_up(&self) -> bool {
        self.breaker.is_closed()
    }

    /// Adds the command that records `version` as one that the database has given.
    fn note_version(&self, commands: &mut Pipeline, version: Version) {
        commands
            .cmd("ZADD")
            .arg(&self.prefix)
            .arg("GT")
            .arg(version.0)
            .arg("version")
            .ignore();
    }

    /// The highest version that any node has noted.
    pub async fn highest_version(&self) -> Option<Version> {
        let (score,): (Option<f64>,) = self
            .run(redis::pipe().zscore(&self.prefix, "version"))
            .await?;
        score.map(|score| Version(score as u64))
    }

    fn probe(&self) -> impl Future<Output = bool> + use<> {
        let client = self.client.clone();
        async move { client.reconnect().await.is_ok() }
    }
}

impl Client {
    async fn send<T: FromRedisValue>(&self, commands: &Pipeline) -> anyhow::Result<T> {
        let mut connection = match &mut *self.connection.lock().await {
            Some(connection) => connection.clone(),
            place => place.insert(self.connect().await?).clone(),
        };
        Ok(connection.run(commands).await?)
    }

    async fn reconnect(&self) -> anyhow::Result<()> {
        let connection = within(self.deadline * DEADLINES_TO_CONNECT, self.connect()).await?;
        *self.connection.lock().await = Some(connection);
        Ok(())
    }

    /// Boxed, or every call would carry the room for it.
    fn connect(&self) -> BoxFuture<'_, anyhow::Result<Connection>> {
        Box::pin(async {
            let mut connection = self.servers.connect(self.deadline).await?;
            connection.run::<()>(&self.trial).await?;
            Ok(connection)
        })
    }
}

async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let late = |_| Err(anyhow!("no answer in {deadline:?}"));
    timeout(deadline, call).await.unwrap_or_else(late)
}
