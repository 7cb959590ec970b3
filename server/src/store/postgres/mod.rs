//! Postgres: a pool of connections behind a deadline and a circuit breaker.

mod migrate;
mod statement;
mod tls;

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use deadpool_postgres::{Hook, HookError, Manager, Object, Pool};
use futures_util::future::{join3, try_join_all};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::error::SqlState;
use tokio_postgres_rustls::MakeRustlsConnect;

pub use migrate::Partitions;
use statement::{Prepared, in_order};

use super::database::{Database, Dialect, EachRow, Sql, StoreError, WriteError};
use crate::breaker::Breaker;

/// A prepared statement keeps the plan that suited its table when that was nearly empty, as the
/// outbox is at any quiet time, and would scan all of it in a burst. Every query of ours has an
/// index, and none is worth compiling.
const PLANNING: &str = "SET enable_seqscan = off; SET jit = off";

pub struct Postgres {
    pool: Pool,
    tls: MakeRustlsConnect,
    deadline: Duration,
    begin: String,
    breaker: Breaker,
}

impl Postgres {
    /// Connects, and runs the migrations that the database lacks.
    pub async fn open(
        url: &url::Url,
        connections: usize,
        deadline: Duration,
        migrations: &[String],
    ) -> anyhow::Result<Self> {
        let (mut config, tls) = tls::configure(url).context("--database-url is not usable")?;
        config
            .connect_timeout(deadline)
            // A replica may lag, and its answers would pass for the last word.
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .keepalives_idle(Duration::from_secs(30));
        if config.get_application_name().is_none() {
            config.application_name("hopwire");
        }
        let pool = Pool::builder(Manager::new(config, tls.clone()))
            .max_size(connections)
            .post_create(Hook::async_fn(|client, _| {
                Box::pin(async {
                    client
                        .batch_execute(PLANNING)
                        .await
                        .map_err(HookError::Backend)
                })
            }))
            .build()?;
        let place = format!("{}{}", url.host_str().unwrap_or_default(), url.path());
        let mut client = timeout(deadline, pool.get())
            .await
            .map_err(anyhow::Error::from)
            .and_then(|connected| connected.map_err(describe))
            .with_context(|| format!("cannot reach Postgres at {place}; check --database-url"))?;
        migrate::run(&mut client, migrations)
            .await
            .with_context(|| format!("cannot open the database at {place}"))?;

        // A node that stalls inside a transaction must not keep the feed's lock from the others.
        // The settings are local to it, so that they pass through PgBouncer.
        let (whole, half) = (deadline.as_millis(), deadline.as_millis().div_ceil(2));
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL statement_timeout = {whole};
             SET LOCAL lock_timeout = {whole};
             SET LOCAL idle_in_transaction_session_timeout = {half};
             SELECT set_config('synchronous_commit', 'on', true)
             WHERE current_setting('synchronous_commit') = 'off'"
        );
        Ok(Self {
            pool,
            tls,
            deadline,
            begin,
            breaker: Breaker::new("postgres"),
        })
    }

    /// Takes a connection and prepares `steps` on it. Nothing has run when this fails.
    async fn prepare<'a>(
        &self,
        steps: &'a [Sql<'a>],
        deadline: Instant,
    ) -> Result<(Connection, Vec<Prepared<'a>>), StoreError> {
        self.breaker
            .admit(|| self.probe())
            .map_err(StoreError::new)?;
        self.guard(deadline, async {
            let connection = Connection(Some(self.pool.get().await.map_err(describe)?));
            let steps = steps.iter().filter(|sql| !sql.is_empty());
            let prepared =
                try_join_all(steps.map(|sql| Prepared::new(connection.client(), sql))).await?;
            Ok((connection, prepared))
        })
        .await
    }

    /// Holds `call` to the deadline, and counts its failure against the breaker.
    async fn guard<T>(
        &self,
        deadline: Instant,
        call: impl Future<Output = anyhow::Result<T>>,
    ) -> Result<T, StoreError> {
        let late = |_| {
            Err(anyhow::anyhow!(
                "no answer from Postgres in {:?}",
                self.deadline
            ))
        };
        let result = timeout_at(deadline, call)
            .await
            .unwrap_or_else(late)
            .map_err(StoreError::new);
        result.inspect_err(|error| {
            self.breaker.failed(error);
            // After a failover the idle ones may be dead too, and would each take a deadline to tell.
            self.pool.retain(|_, _| false);
        })
    }

    fn probe(&self) -> impl Future<Output = bool> + use<> {
        let (pool, deadline) = (self.pool.clone(), self.deadline);
        let call = async move {
            let connection = Connection(Some(pool.get().await.ok()?));
            connection.client().batch_execute("SELECT 1").await.ok()?;
            connection.release();
            Some(())
        };
        async move { timeout(deadline, call).await == Ok(Some(())) }
    }

    /// Postgres does not notice a closed connection until the query has something to send.
    fn cancel(&self, connection: &Connection) {
        let (token, tls) = (connection.client().cancel_token(), self.tls.clone());
        tokio::spawn(timeout(self.deadline, async move {
            token.cancel_query(tls).await
        }));
    }
}

#[async_trait]
impl Database for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            name: "postgres",
            is_shared: true,
            like: "ILIKE",
            skip_locked: "FOR UPDATE SKIP LOCKED",
            size: "SELECT pg_database_size(current_database())",
        }
    }

    async fn read(&self, sql: Sql<'_>, each: &mut EachRow<'_>) -> Result<(), StoreError> {
        if sql.is_empty() {
            return Ok(());
        }
        let (deadline, steps) = (Instant::now() + self.deadline, [sql]);
        let (connection, prepared) = self.prepare(&steps, deadline).await?;
        let query = async { Ok(prepared[0].run(connection.client()).await?) };
        let rows = self.guard(deadline, query).await;
        let rows = rows.inspect_err(|_| self.cancel(&connection))?;
        self.breaker.succeeded();
        connection.release();
        rows.iter().try_for_each(|row| each(row))
    }

    async fn write(&self, steps: &[Sql<'_>], each: &mut EachRow<'_>) -> Result<(), WriteError> {
        let deadline = Instant::now() + self.deadline;
        let (connection, prepared) = self
            .prepare(steps, deadline)
            .await
            .map_err(WriteError::NotCommitted)?;
        let client = connection.client();
        // One round trip: requests go out in the order in which they are first polled, and after
        // an error the COMMIT rolls back.
        let pipeline = async {
            let steps = in_order(prepared.iter().map(|step| step.run(client)));
            let (begun, steps, committed) = join3(
                client.batch_execute(&self.begin),
                steps,
                client.batch_execute("COMMIT"),
            )
            .await;
            match begun.and(steps.into_iter().collect::<Result<Vec<_>, _>>()) {
                Ok(rows) => committed.map(|()| Ok(rows)),
                Err(error) if error.as_db_error().is_some() && committed.is_ok() => Ok(Err(error)),
                Err(error) => Err(error),
            }
            .map_err(anyhow::Error::from)
        };
        let outcome = self
            .guard(deadline, pipeline)
            .await
            .map_err(WriteError::OutcomeUnknown)?;
        self.breaker.succeeded();
        connection.release();
        let rows = outcome.map_err(rolled_back)?;
        rows.iter()
            .flatten()
            .try_for_each(|row| each(row))
            .map_err(WriteError::OutcomeUnknown)
    }

    async fn maintain(&self, script: &str) -> Result<(), StoreError> {
        let run = async {
            let client = self.pool.get().await.map_err(describe)?;
            anyhow::Ok(
                client
                    .batch_execute(&format!("{}; {script}", migrate::LOCK))
                    .await?,
            )
        };
        run.await.map_err(StoreError::new)
    }

    fn is_up(&self) -> bool {
        self.breaker.is_closed()
    }
}

fn rolled_back(error: tokio_postgres::Error) -> WriteError {
    const CONFLICTS: [SqlState; 3] = [
        SqlState::UNIQUE_VIOLATION,
        SqlState::NOT_NULL_VIOLATION,
        SqlState::T_R_DEADLOCK_DETECTED,
    ];
    match error.code() {
        Some(code) if CONFLICTS.contains(code) => WriteError::Conflict,
        _ => WriteError::NotCommitted(StoreError::new(anyhow::Error::from(error))),
    }
}

/// The pool's own message would repeat its cause.
fn describe(error: deadpool_postgres::PoolError) -> anyhow::Error {
    match error {
        deadpool_postgres::PoolError::Backend(cause) => cause.into(),
        other => other.into(),
    }
}

/// Closes on drop unless released, since a call that was cut short may still be running on it.
struct Connection(Option<Object>);

impl Connection {
    fn client(&self) -> &Object {
        self.0.as_ref().expect("it is there until released")
    }

    fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}
