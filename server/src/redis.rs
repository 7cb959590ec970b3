//! The Redis connection, behind a deadline and a circuit breaker. Nothing depends on Redis for
//! being right, so a failure is only ever "no answer".

use std::time::Duration;

use anyhow::Context;
use hopwire_core::Version;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, Pipeline, RedisResult};
use tokio::sync::Mutex;

use crate::breaker::Breaker;

pub struct Redis {
    client: redis::Client,
    /// Dropped at any failure: the library's manager keeps one that timed out or became a replica.
    connection: Mutex<Option<MultiplexedConnection>>,
    deadline: Duration,
    breaker: Breaker,
    /// Starts every key, so that two installations cannot mix.
    pub prefix: String,
}

impl Redis {
    pub fn new(url: &url::Url, deadline: Duration, installation: &str) -> anyhow::Result<Self> {
        Ok(Self {
            client: redis::Client::open(url.as_str()).context("--redis-url is not usable")?,
            connection: Mutex::default(),
            deadline,
            breaker: Breaker::new("redis"),
            prefix: format!("hopwire:{installation}"),
        })
    }

    /// None if Redis did not answer in time. The commands may have run all the same.
    pub async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<T> {
        self.breaker.admit(|| self.probe()).ok()?;
        let late = |_| Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into());
        match tokio::time::timeout(self.deadline, self.send(commands))
            .await
            .unwrap_or_else(late)
        {
            Ok(answer) => {
                self.breaker.succeeded();
                Some(answer)
            }
            Err(error) => {
                self.breaker.failed(&error);
                // If it is locked, someone is connecting anew already.
                if let Ok(mut connection) = self.connection.try_lock() {
                    *connection = None;
                }
                None
            }
        }
    }

    pub fn is_up(&self) -> bool {
        self.breaker.is_closed()
    }

    /// Adds the command that records `version` as one that the database has given.
    pub fn note_version(&self, commands: &mut Pipeline, version: Version) {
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

    /// A write, so that a replica or a full server does not pass for a working one.
    fn probe(&self) -> impl Future<Output = bool> + use<> {
        let (client, deadline) = (self.client.clone(), self.deadline);
        let command = redis::Cmd::set_ex(format!("{}:probe", self.prefix), 1, 1);
        let call = async move { command.exec_async(&mut connect(&client).await?).await };
        async move { matches!(tokio::time::timeout(deadline, call).await, Ok(Ok(()))) }
    }

    async fn send<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let mut connection = match &mut *self.connection.lock().await {
            Some(connection) => connection.clone(),
            place => place.insert(connect(&self.client).await?).clone(),
        };
        commands.query_async(&mut connection).await
    }
}

/// Without the library's own deadlines, since each call has ours.
async fn connect(client: &redis::Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    client
        .get_multiplexed_async_connection_with_config(&config)
        .await
}
