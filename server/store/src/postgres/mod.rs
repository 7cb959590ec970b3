//! Postgres: a pool of connections behind a deadline and a circuit breaker.

mod copy;
mod index;
mod migrate;
mod primary;
mod settings;
mod statement;
mod tls;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
pub use copy::{Copied, Step};
use deadpool::managed::{Object, Pool, PoolError, Timeouts};
use deadpool_postgres::ClientWrapper;
use futures_util::future::{join3, try_join_all};
use hopwire_base::{Breaker, priority};
pub use migrate::Partitions;
use primary::Primary;
use settings::Begin;
use statement::{Prepared, Rows, in_order};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Error, SimpleQueryMessage};

use super::database::{Database, Dialect, EachRow, Sql, StoreError, WriteError};
use crate::ServiceUrl;

/// Changes nothing, but takes a lock and has to be committed.
const TOUCH: &str = "UPDATE installation SET name = name";

pub struct Postgres {
    pool: Pool<Primary>,
    deadline: Duration,
    begin: Begin,
    /// As of the last write.
    has_standby: AtomicBool,
    /// A write went unanswered, and none has committed since.
    is_stalled: AtomicBool,
    breaker: Breaker,
}

impl Postgres {
    /// Connects, and runs the migrations that the database lacks.
    pub async fn open(
        url: &ServiceUrl,
        connections: usize,
        deadline: Duration,
        migrations: &[String],
    ) -> anyhow::Result<Self> {
        let primary = Primary::new(url, deadline).context("the database's URL is not usable")?;
        let pool: Pool<Primary> = Pool::builder(primary).max_size(connections).build()?;
        let place = format!("{}{}", url.hosts(), url.first().path());
        let mut client = timeout(deadline, pool.get())
            .await
            .map_err(anyhow::Error::from)
            .and_then(|connected| connected.map_err(describe))
            .with_context(|| {
                format!("cannot reach Postgres at {place}; check the database's URL")
            })?;
        migrate::run(&mut client, migrations)
            .await
            .with_context(|| format!("cannot open the database at {place}"))?;
        Ok(Self {
            pool,
            deadline,
            begin: Begin::new(deadline),
            has_standby: true.into(),
            is_stalled: false.into(),
            breaker: Breaker::new("postgres"),
        })
    }

    /// SQL for what tells this database from a copy: the server, the database and a table, each of
    /// which a restore makes anew, and after a slash the timeline, which a recovery raises.
    pub async fn identity(&self) -> anyhow::Result<String> {
        let client = self.pool.get().await.map_err(describe)?;
        let server = "SELECT system_identifier FROM pg_control_system()";
        // Some hosted variants withhold these two.
        let mut parts = [server, primary::TIMELINE];
        for part in &mut parts {
            match client.simple_query(part).await {
                Err(error) if error.as_db_error().is_some() => *part = "''",
                answer => drop(answer?),
            }
        }
        let [server, timeline] = parts;
        Ok(format!(
            "concat(({server}), '-', (SELECT oid FROM pg_database WHERE datname = current_database()),
                '-', 'installation'::regclass::oid, '/', ({timeline}))"
        ))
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
            let connection = Connection::take(&self.pool).await?;
            let prepare = |sql| Prepared::new(connection.client(), sql, connection.is_pooled);
            let steps = steps.iter().filter(|sql| !sql.is_empty());
            let prepared = try_join_all(steps.map(prepare)).await?;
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
        result.inspect_err(|error| self.failed(error))
    }

    fn failed(&self, error: &StoreError) {
        self.breaker.failed(error);
        // After a failover the idle ones may be dead too, and would each take a deadline to tell.
        self.pool.retain(|_, _| false);
        self.pool.manager().doubt();
    }

    fn probe(&self) -> impl Future<Output = bool> + use<> {
        let (pool, deadline) = (self.pool.clone(), self.deadline);
        async move {
            let call = async {
                // After a wait for its turn, it would have too little time left to find a new primary.
                let object = pool.timeout_get(&Timeouts::wait_millis(0)).await.ok()?;
                let connection = Connection::of(&pool, object);
                connection.client().batch_execute("SELECT 1").await.ok()?;
                connection.release();
                Some(())
            };
            let is_back = timeout(deadline, call).await == Ok(Some(()));
            if !is_back {
                pool.manager().doubt();
            }
            is_back
        }
    }

    /// Postgres does not notice a closed connection until the query has something to send. Never
    /// for a write: a commit that waits for the standby would become visible without it.
    fn cancel(&self, connection: &Connection) {
        let token = connection.client().cancel_token();
        let tls = self.pool.manager().tls.clone();
        tokio::spawn(timeout(self.deadline, async move {
            token.cancel_query(tls).await
        }));
    }

    /// One round trip: requests go out in the order in which they are first polled, and after an
    /// error the COMMIT rolls back. That is the inner error; after the outer, anything may be so.
    async fn transact(
        &self,
        client: &ClientWrapper,
        begin: &str,
        steps: &[Prepared<'_>],
    ) -> anyhow::Result<Result<Vec<Rows>, Error>> {
        let (begun, steps, committed) = join3(
            client.simple_query(begin),
            in_order(Vec::from_iter(steps.iter().map(|step| step.run(client)))),
            client.batch_execute("COMMIT"),
        )
        .await;
        if let Some(has_standby) = begun.as_deref().ok().and_then(first_value) {
            self.has_standby.store(has_standby == "t", Relaxed);
        }
        match begun.and(steps.into_iter().collect::<Result<Vec<_>, _>>()) {
            Ok(rows) => Ok(committed.map(|()| Ok(rows))?),
            Err(error) if error.as_db_error().is_some() && committed.is_ok() => Ok(Err(error)),
            Err(error) => Err(error.into()),
        }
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
            now: "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)",
            size: "SELECT pg_database_size(current_database())",
        }
    }

    async fn read(&self, sql: Sql<'_>, each: &mut EachRow<'_>) -> Result<(), StoreError> {
        if sql.is_empty() {
            return Ok(());
        }
        let (deadline, steps) = (Instant::now() + self.deadline, [sql]);
        let (connection, prepared) = self.prepare(&steps, deadline).await?;
        let client = connection.client();
        let rows = if connection.is_pooled {
            // Its own time limit ends it. A cancel could reach the session's next client.
            let query = self.transact(client, &self.begin.pooled_read, &prepared);
            let query = async { Ok(Box::pin(query).await??.remove(0)) };
            self.guard(deadline, query).await?
        } else {
            let query = async { Ok(prepared[0].run(client).await?) };
            let rows = self.guard(deadline, query).await;
            rows.inspect_err(|_| self.cancel(&connection))?
        };
        self.breaker.succeeded();
        connection.release();
        let mut rows = rows.iter().inspect(|_| priority::count_step());
        rows.try_for_each(|row| each(row))
    }

    async fn write(&self, steps: &[Sql<'_>], each: &mut EachRow<'_>) -> Result<(), WriteError> {
        let deadline = Instant::now() + self.deadline;
        let (connection, prepared) = self
            .prepare(steps, deadline)
            .await
            .map_err(WriteError::NotCommitted)?;
        let begin = match connection.is_pooled {
            true => &self.begin.pooled_write,
            false => &self.begin.write,
        };
        // A commit waits for a missing standby for ever, even after we hang up. In line behind one
        // row, only one write gets that far, and the rest leave Postgres its connections.
        let in_line = (self.is_stalled.load(Relaxed)).then(|| format!("{begin}; {TOUCH}"));
        let begin = in_line.as_ref().unwrap_or(begin);
        let transaction = self.transact(connection.client(), begin, &prepared);
        let outcome = self.guard(deadline, transaction).await;
        match outcome {
            Err(_) => self.is_stalled.store(true, Relaxed),
            Ok(Ok(_)) if in_line.is_some() => self.is_stalled.store(false, Relaxed),
            Ok(_) => {}
        }
        let outcome = outcome.map_err(WriteError::OutcomeUnknown)?;
        let rows = match outcome {
            // It was made read-only under us, as in a planned switch to another host.
            Err(error) if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => {
                let error = StoreError::new(anyhow::Error::from(error));
                self.failed(&error);
                return Err(WriteError::NotCommitted(error));
            }
            outcome => {
                self.breaker.succeeded();
                connection.release();
                outcome.map_err(rolled_back)?
            }
        };
        rows.iter()
            .flatten()
            .try_for_each(|row| each(row))
            .map_err(WriteError::OutcomeUnknown)
    }

    /// A commit whose wait was cancelled, or cut by a restart, is visible though the standby lacks
    /// it. Commits reach the standby in order, so a later one vouches for it.
    async fn confirm_reads(&self) -> Result<(), WriteError> {
        if !self.has_standby.load(Relaxed) {
            return Ok(());
        }
        self.write(&[Sql::new(TOUCH, [])], &mut |_| Ok(())).await
    }

    async fn index_fingerprints(&self) -> Result<(), StoreError> {
        index::build(&self.pool).await.map_err(StoreError::new)
    }

    fn is_up(&self) -> bool {
        self.breaker.is_closed()
    }
}

/// The first column of the first row of a simple query's answer.
fn first_value(answer: &[SimpleQueryMessage]) -> Option<&str> {
    answer.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    })
}

fn rolled_back(error: Error) -> WriteError {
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
fn describe(error: PoolError<anyhow::Error>) -> anyhow::Error {
    match error {
        PoolError::Backend(cause) => cause,
        other => anyhow::anyhow!("{other}"),
    }
}

/// Closes on drop unless released, since a call that was cut short may still be running on it.
struct Connection {
    object: Option<Object<Primary>>,
    is_pooled: bool,
}

impl Connection {
    async fn take(pool: &Pool<Primary>) -> anyhow::Result<Self> {
        Ok(Self::of(pool, pool.get().await.map_err(describe)?))
    }

    fn of(pool: &Pool<Primary>, object: Object<Primary>) -> Self {
        Self {
            object: Some(object),
            is_pooled: pool.manager().is_pooled(),
        }
    }

    fn client(&self) -> &ClientWrapper {
        self.object.as_ref().expect("it is there until released")
    }

    fn release(mut self) {
        self.object = None;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.object.take().map(Object::take));
    }
}
