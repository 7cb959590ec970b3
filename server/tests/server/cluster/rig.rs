//! Services that a test may harm, and ways to catch a node at a chosen moment.

use hopwire_rigs::{Postgres, Redis, wait_until};

use crate::support::*;

/// For tests that make a service hang. No shorter, since a node fails to start if one call is late.
pub const IMPATIENT: &str = "database_timeout = '4s'\n";
/// For tests that count on every call to Redis and Postgres, however busy the machine is.
pub const PATIENT: &str = "redis_timeout = '30s'\ndatabase_timeout = '30s'\n";

pub struct Services {
    pub postgres: Postgres,
    pub redis: Redis,
}

impl Services {
    pub fn start() -> Self {
        Self {
            postgres: Postgres::start(),
            redis: Redis::start(),
        }
    }

    pub fn node(&self, settings: &str) -> Server {
        let flags = vec![
            format!("--database-url={}", self.postgres.url()),
            format!("--redis-url={}", self.redis.url()),
        ];
        Server::with_flags(flags, settings)
    }

    pub fn nodes<const N: usize>(&self, settings: &str) -> [Server; N] {
        std::array::from_fn(|_| self.node(settings))
    }

    /// The name in Redis of one of this installation's keys.
    pub fn key(&self, rest: &str) -> String {
        format!("hopwire:{}:{rest}", installation(&self.postgres))
    }

    /// Waits until Redis has an entry for `code`, and returns the seconds that it has left.
    pub fn wait_cached(&self, code: &str) -> i64 {
        let (key, mut seconds) = (self.key(&format!("link:0:{code}")), 0);
        wait_until(&format!("Redis has {code}"), || {
            seconds = self.redis.command(&["TTL", &key]).parse().unwrap();
            seconds != -2
        });
        seconds
    }
}

pub fn installation(postgres: &Postgres) -> String {
    postgres.sql("SELECT name FROM installation")
}

pub fn number(postgres: &Postgres, query: &str) -> u64 {
    postgres.sql(query).parse().unwrap()
}

/// Holds up every statement of one kind, inside its transaction.
pub struct Stall<'a>(&'a Postgres);

impl<'a> Stall<'a> {
    /// `statement` is as a trigger names it, such as `INSERT ON blocks`.
    pub fn at(postgres: &'a Postgres, statement: &str) -> Self {
        postgres.sql(&format!(
            "CREATE TABLE stall AS SELECT 1 AS is_on;
             CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 WHILE EXISTS (SELECT FROM stall) LOOP PERFORM pg_sleep(0.05); END LOOP;
                 RETURN NULL;
             END $$;
             CREATE TRIGGER stall AFTER {statement} EXECUTE FUNCTION stall()"
        ));
        Self(postgres)
    }

    pub fn wait_caught(&self) {
        let caught = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        wait_until("a statement is caught", || number(self.0, caught) > 0);
    }

    /// Ends the stall, and rolls back the transactions that it caught.
    #[cfg(feature = "kafka")]
    pub fn abort(self) {
        wait_until("a caught transaction is ended", || {
            let end = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                       WHERE wait_event = 'PgSleep'";
            number(self.0, end) > 0
        });
        self.release();
    }

    pub fn release(self) {
        self.0.sql("DELETE FROM stall");
    }
}

/// Waits until each node has taken in all that is committed now.
pub fn wait_followed<'a>(postgres: &Postgres, nodes: impl IntoIterator<Item = &'a Server>) {
    let head = number(postgres, "SELECT head FROM feed") as f64;
    for node in nodes {
        wait_until("a node has followed the feed", || {
            node.metric("feed_position") >= head
        });
    }
}

impl Server {
    #[track_caller]
    pub fn wait_dependency(&self, name: &str, is_up: bool) {
        wait_until(&format!("{name} counts as up: {is_up}"), || {
            self.visit("/readyz").json(200)["dependencies"][name] == is_up
        });
    }

    /// Like `follow`, but asks again after a 503.
    pub fn follow_when_known(&self, code: &str) -> Result<String, u16> {
        let mut answer = Err(503);
        wait_until("an answer other than 503", || {
            answer = self.follow(code);
            answer != Err(503)
        });
        answer
    }

    /// Makes a link under an alias, leading to `page(alias)`.
    #[track_caller]
    pub fn create_alias(&self, alias: &str) {
        self.create(json!({"url": page(alias), "code": alias}));
    }

    #[track_caller]
    pub fn retarget(&self, code: &str, name: &str) {
        self.edit(code, json!({"url": page(name)})).json(200);
    }

    pub fn create_once(&self, idempotency_key: &str, link: &Value) -> Response {
        let headers = [
            ("X-Api-Key", self.admin_key()),
            ("Idempotency-Key", idempotency_key),
        ];
        self.request("POST", LINKS, &headers, link.to_string())
    }

    #[track_caller]
    pub fn pool(&self, method: &str, route: &str) -> Value {
        self.api(method, &format!("{POOL}/{route}"), Value::Null)
            .json(200)
    }

    /// A figure of the default pool's status.
    pub fn tier(&self, tier: &str, figure: &str) -> u64 {
        self.pool("GET", "status")[tier][figure].as_u64().unwrap()
    }
}
