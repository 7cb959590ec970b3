//! One running Hopwire: its parts, and how they are wired together.

use std::time::Duration;

use hopwire_base::{Tasks, leak, memory, random};
use hopwire_core::link::TargetPolicy;
use hopwire_core::memory::{KeyHasher, Memory};
use hopwire_engine::clicks::Clicks;
use hopwire_engine::copies::CopyWatch;
use hopwire_engine::feed::{Feed, janitor};
use hopwire_engine::lookup::warm::WarmUp;
use hopwire_engine::lookup::{Finder, Loader};
use hopwire_engine::pool::Pools;
use hopwire_engine::write::{Reuse, Writer, WriterParts};
use hopwire_engine::{ClickLimits, RateLimits, Registry};
use hopwire_front::Front;
use hopwire_service::{Parts, Service};
use hopwire_store::Store;
#[cfg(feature = "kafka")]
use hopwire_store::kafka::Kafka;
use hopwire_store::redis::{Redis, RedisLinks};
use url::Url;

use crate::config::Config;

/// No part is given this, only the other parts that it uses.
pub struct Node {
    pub front: &'static Front,
    pub service: &'static Service,
    pub parts: Parts,
    copy_watch: &'static CopyWatch,
}

impl Node {
    /// Starts everything but the workers. It can answer at once, and warms up meanwhile.
    pub async fn start(
        config: &'static Config,
        store: Store,
        base_url: Url,
        admin_key: &str,
    ) -> anyhow::Result<Self> {
        let settings = &config.settings;
        let store = leak(store);
        let tasks = leak(Tasks::on_this_runtime());
        let (folder, workers) = (&settings.data_dir, settings.front.worker_count());
        let copy_watch = CopyWatch::start(tasks, store, &config.pools, folder).await?;
        let redis = match &settings.redis.redis_url {
            Some(url) => Some(leak(
                Redis::open(url, settings.redis.redis_timeout, &store.name).await?,
            )),
            None => None,
        };
        #[cfg(feature = "kafka")]
        let kafka = Kafka::new(&settings.kafka, store)?;
        if !settings.kafka.kafka_brokers.is_empty() {
            store.attach_kafka().await?;
        }

        let state = store.feed_state().await?;
        let hasher = KeyHasher(u64::from_le_bytes(random()));
        let memory = leak(Memory::new(settings.cache_size, hasher, state.head));
        if redis.is_some() {
            let (floor, edits) = store.recent_edits().await?;
            memory.recall_edits(floor, &edits);
        }
        let host = base_url.host_str().unwrap_or_default().to_owned();
        let policy = TargetPolicy {
            max_bytes: settings.max_url_size,
            schemes: settings.allowed_schemes.clone(),
            base_url,
        };
        let registry = Registry::load(store, policy, admin_key).await?;
        anyhow::ensure!(
            !registry.now().domains.hides_default(),
            "{host} is a registered domain, whose codes would hide the default domain's; give \
             --base-url another host, or remove that domain first"
        );
        let reuse = Reuse::start(store, settings.reuse_window, settings.reuse_links).await?;
        let feed = Feed::new(store, memory, registry, reuse, copy_watch, state);
        feed.start(tasks, redis);
        janitor::start(tasks, store, feed, settings.postgres.feed_retention);

        let redis_links = redis.map(|redis| RedisLinks::start(tasks, redis, memory));
        let loader = Loader::start(tasks, store, memory, redis_links, workers);
        let pools = Pools::start(tasks, store, memory, redis, &config.pools, workers).await?;
        let clicks = Clicks::start(
            tasks,
            store,
            feed,
            #[cfg(feature = "kafka")]
            kafka,
            &settings.clicks,
            folder,
            workers,
        )
        .await?;
        let (cache_bytes, outbox_limit) = (settings.cache_size, settings.kafka.outbox_limit);
        WarmUp {
            store,
            memory,
            cache_bytes,
            reuse,
            redis: redis_links,
            reports: &clicks.reports,
        }
        .start(tasks);
        tasks.every(
            "release of memory",
            Duration::from_millis(500),
            async || memory::release_freed(),
        );

        let parts = Parts {
            settings: &settings.service,
            tasks,
            store,
            redis,
            finder: Finder {
                memory,
                registry,
                feed,
                loader,
                is_shared: store.is_shared(),
            },
            writer: Writer::start(
                tasks,
                WriterParts {
                    store,
                    memory,
                    registry,
                    feed,
                    reuse,
                    pools,
                    redis: redis_links,
                    outbox_limit,
                },
            ),
            pools,
            clicks,
            click_limits: ClickLimits::start(tasks, store),
            rate_limits: RateLimits::start(tasks, redis, &store.secret),
            #[cfg(feature = "kafka")]
            flusher: kafka
                .map(|kafka| hopwire_engine::Flusher::start(tasks, store, memory, feed, kafka)),
        };
        let service = leak(Service::new(parts));
        Ok(Self {
            front: Front::start(tasks, service, &settings.front)?,
            service,
            parts,
            copy_watch,
        })
    }

    /// Puts away what is worth keeping, once the workers have stopped. Only the clicks' spool is
    /// needed for a promise, so a dependency that is down is not waited for.
    pub async fn stop(&self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        let Parts {
            store,
            pools,
            clicks,
            ..
        } = self.parts;
        clicks.save().await;
        let finish = async {
            if let Err(error) = pools.stop().await {
                tracing::warn!("unused codes were not put back: {error}");
            }
            self.copy_watch.finish().await;
            #[cfg(feature = "kafka")]
            if let Some(flusher) = self.parts.flusher {
                flusher.stop().await;
            }
        };
        if tokio::time::timeout(PATIENCE, async { tokio::join!(finish, clicks.stop()) })
            .await
            .is_err()
        {
            tracing::warn!("stopped without waiting longer for the database or Kafka");
        }
        for database in [&*store.db].into_iter().chain(clicks.file) {
            if let Err(error) = database.checkpoint().await {
                tracing::warn!("a database still needs its -wal file: {error}");
            }
        }
    }
}
