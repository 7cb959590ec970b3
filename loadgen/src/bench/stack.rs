//! Throwaway Postgres, Redis and Kafka, which share all the cores with the node and the generator.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use hopwire_rigs::{Kafka, Options, Postgres, Redis};

use super::{Bench, Server};
use crate::machine;

pub struct Stack {
    pub postgres: Postgres,
    pub redis: Redis,
    pub kafka: Kafka,
}

/// What the services did.
pub struct Work {
    /// Statements that Postgres ran, `BEGIN` and `COMMIT` among them.
    pub queries: f64,
    pub cpu: Duration,
}

impl Stack {
    pub fn start(bench: &Bench) -> Self {
        eprintln!("starting Postgres, Redis and Kafka");
        let anywhere = || Options::new().cores(&bench.cores);
        let counting = ["-c", "shared_preload_libraries=pg_stat_statements"];
        let postgres = Postgres::start_with(&anywhere().args(counting));
        postgres.sql("CREATE EXTENSION pg_stat_statements");
        Self {
            postgres,
            // Nothing in Redis has to survive, so it keeps no log.
            redis: Redis::start_with(&anywhere().args(["--appendonly", "no"])),
            kafka: Kafka::start_with(&anywhere()),
        }
    }

    /// A warm node on that database and Kafka, and on Redis if asked.
    pub fn node(
        &self,
        bench: &Bench,
        name: &str,
        database: &str,
        redis: bool,
        extra: &[&str],
    ) -> Result<Server> {
        let (redis_url, brokers) = (self.redis.url(), self.kafka.brokers());
        let mut arguments = vec!["--database-url", database, "--kafka-brokers", &brokers];
        if redis {
            arguments.extend(["--redis-url", &redis_url]);
        }
        let node = bench.hopwire(name, &[&arguments, extra].concat())?;
        node.wait_warm()?;
        Ok(node)
    }

    /// Waits, within reason, for work that is no part of a measurement, such as Java's compiler.
    pub fn settle(&self) {
        const LOOK: Duration = Duration::from_millis(500);
        for _ in 0..20 {
            let before = self.cpu();
            thread::sleep(LOOK);
            if self.cpu().saturating_sub(before) <= LOOK / 25 {
                return;
            }
        }
    }

    /// Runs `job`, and tells what the services did meanwhile.
    pub fn during<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<(T, Work)> {
        let (queries, cpu) = (self.queries()?, self.cpu());
        let outcome = job()?;
        let cpu = self.cpu().saturating_sub(cpu);
        let queries = self.queries()? - queries;
        Ok((outcome, Work { queries, cpu }))
    }

    fn queries(&self) -> Result<f64> {
        let sum = "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements \
                   WHERE query NOT LIKE '%pg_stat_statements%'";
        Ok(self.postgres.sql(sum).parse()?)
    }

    fn cpu(&self) -> Duration {
        let pids = [self.postgres.pids(), self.redis.pids(), self.kafka.pids()].concat();
        pids.into_iter()
            .filter_map(machine::process_times)
            .map(|(own, ended)| own + ended)
            .sum()
    }
}
