//! One running Hopwire: its parts, and how they are wired together.

use std::time::Duration;

use hopwire_core::memory::{KeyHasher, Memory};
use hopwire_core::{Code, Domain, LinkKey};
use url::Url;

use crate::backup::{self, CopyWatch};
use crate::budget::Budget;
use crate::clicks::{CLICKS_FILE, Clicks};
use crate::config::{Config, Settings};
use crate::feed::{self, Feed};
use crate::limits::Limits;
use crate::metrics::Traffic;
use crate::pool::Pools;
use crate::problem::Problem;
use crate::readiness::Readiness;
use crate::redirect::{self, Allowance, Loader, RedisLinks};
use crate::redis::Redis;
use crate::registry::Registry;
use crate::store::Store;
use crate::tasks::Tasks;
use crate::tls::Tls;
use crate::write::{Reuse, Writer};
use crate::{forever, random};

/// What every part stands on.
pub struct Base {
    pub config: Config,
    pub store: Store,
    /// Whether other nodes may be writing too.
    pub is_shared: bool,
    pub redis: Option<Redis>,
    pub memory: Memory,
    pub registry: Registry,
    pub tasks: Tasks,
}

impl Base {
    pub fn settings(&self) -> &Settings {
        &self.config.settings
    }
}

pub struct Node {
    base: &'static Base,
    pub readiness: Readiness,
    pub budget: Budget,
    pub tls: Option<&'static Tls>,
    pub limits: &'static Limits,
    pub feed: &'static Feed,
    pub loader: &'static Loader,
    pub allowance: Allowance,
    pub pools: &'static Pools,
    pub reuse: &'static Reuse,
    pub writer: &'static Writer,
    pub clicks: &'static Clicks,
    copy_watch: &'static CopyWatch,
    /// One for each worker.
    pub traffic: Box<[Traffic]>,
    #[cfg(feature = "kafka")]
    pub flusher: Option<&'static crate::kafka::Flusher>,
}

impl std::ops::Deref for Node {
    type Target = &'static Base;

    fn deref(&self) -> &&'static Base {
        &self.base
    }
}

impl Node {
    /// Starts everything but the workers. It can answer at once, and warms up meanwhile.
    pub async fn start(
        config: Config,
        store: Store,
        base_url: Url,
        admin_key: String,
    ) -> anyhow::Result<&'static Self> {
        let settings = &config.settings;
        let counters = backup::check_at_start(&store, &config).await?;
        let redis = match &settings.redis_url {
            Some(url) => Some(Redis::open(url, settings.redis_timeout, &store.name).await?),
            None => None,
        };
        if !settings.kafka_brokers.is_empty() {
            store.attach_kafka().await?;
        }
        let state = store.feed_state().await?;
        let memory = Memory::new(
            settings.cache_size,
            KeyHasher(u64::from_le_bytes(random())),
            state.head,
        );
        if redis.is_some() {
            let (floor, edits) = store.recent_edits().await?;
            memory.recall_edits(floor, &edits);
        }
        let host = base_url.host_str().unwrap_or_default().to_owned();
        let tls = Tls::load(settings, &host)?.map(forever);
        let registry = Registry::load(&store, settings, base_url, &admin_key).await?;
        anyhow::ensure!(
            !registry.now().domains.hides_default(),
            "{host} is a registered domain, whose codes would hide the default domain's; give \
             --base-url another host, or remove that domain first"
        );
        let base = forever(Base {
            registry,
            is_shared: store.is_shared(),
            redis,
            config,
            store,
            memory,
            tasks: Tasks::on_this_runtime(),
        });

        let settings = base.settings();
        let reuse = Reuse::start(base).await?;
        let copy_watch = CopyWatch::start(base, counters);
        let feed = Feed::start(base, reuse, copy_watch, state);
        let redis_links = RedisLinks::start(base);
        let pools = Pools::start(base).await?;
        let clicks = Clicks::start(base, feed).await?;
        redirect::warm::start(base, reuse, redis_links, clicks);
        feed::janitor::start(base, feed);
        tls.inspect(|tls| tls.keep_fresh(&base.tasks));
        let release = || async { crate::release_freed_memory() };
        base.tasks
            .every("release of memory", Duration::from_millis(500), release);
        Ok(forever(Self {
            base,
            readiness: Readiness::default(),
            budget: Budget::new(settings),
            tls,
            limits: Limits::start(base),
            feed,
            loader: Loader::start(base, redis_links),
            allowance: Allowance::start(base),
            pools,
            reuse,
            clicks,
            copy_watch,
            writer: Writer::start(base, feed, reuse, redis_links),
            traffic: (0..settings.worker_count())
                .map(|_| Traffic::default())
                .collect(),
            #[cfg(feature = "kafka")]
            flusher: crate::kafka::Flusher::start(base, feed)?,
        }))
    }

    /// Takes in what other nodes have committed, if there are any.
    pub async fn catch_up(&self) -> Result<(), Problem> {
        if self.is_shared {
            self.feed.catch_up().await
        } else {
            Ok(())
        }
    }

    /// The domain that a `domain` field names, even if another node has only just added it.
    pub async fn domain_named(&self, name: Option<&str>) -> Result<Domain, Problem> {
        let find = || self.registry.now().domains.named(name);
        match find() {
            Err(_) => self.catch_up().await.and_then(|()| find()),
            found => found,
        }
    }

    /// The link that someone names. A code that no link could have is not found.
    pub async fn key_named(&self, domain: Option<&str>, code: &str) -> Result<LinkKey, Problem> {
        Ok(LinkKey {
            domain: self.domain_named(domain).await?,
            code: Code::wanted(code).ok_or_else(Problem::no_such_link)?,
        })
    }

    /// Each service that this node uses, and whether it is up.
    pub fn dependencies(&self) -> Vec<(&'static str, bool)> {
        let mut all = vec![(self.store.db.dialect().name, self.store.db.is_up())];
        all.extend(self.redis.as_ref().map(|redis| ("redis", redis.is_up())));
        // Named only while it is at fault, since it is no service.
        let damaged = self.clicks.file.filter(|file| !file.is_up());
        all.extend(damaged.map(|_| (CLICKS_FILE, false)));
        #[cfg(feature = "kafka")]
        all.extend(self.flusher.map(|flusher| ("kafka", flusher.is_up())));
        all
    }

    /// Puts away what is worth keeping, once the workers have stopped. Only the clicks' spool is
    /// needed for a promise, so a dependency that is down is not waited for.
    pub async fn stop(&'static self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        self.clicks.save().await;
        let finish = async {
            if let Err(problem) = self.pools.stop().await {
                tracing::warn!("unused codes were not put back: {}", problem.detail);
            }
            self.copy_watch.finish().await;
            #[cfg(feature = "kafka")]
            if let Some(flusher) = self.flusher {
                flusher.stop().await;
            }
        };
        let finish = futures_util::future::join(finish, self.clicks.stop());
        if tokio::time::timeout(PATIENCE, finish).await.is_err() {
            tracing::warn!("stopped without waiting longer for the database or Kafka");
        }
        for database in [&*self.store.db].into_iter().chain(self.clicks.file) {
            if let Err(error) = database.checkpoint().await {
                tracing::warn!("a database still needs its -wal file: {error}");
            }
        }
    }
}
