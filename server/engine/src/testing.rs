//! Single parts of the engine, on a throwaway SQLite file.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hopwire_base::{Tasks, leak, values};
use hopwire_core::feed::Change;
use hopwire_core::link::TargetPolicy;
use hopwire_core::memory::{Cache, KeyHasher, Memory};
use hopwire_core::write::Batch;
use hopwire_core::{Code, Domain, Link, LinkId, LinkKey, Version};
use hopwire_store::Store;
use jiff::Timestamp;

use crate::Registry;
use crate::copies::CopyWatch;
use crate::feed::Feed;
use crate::pool::{AllPoolSettings, DEFAULT_POOL, Pools, take_settings};
use crate::write::Reuse;

/// What the parts stand on. Nothing runs in the background until a test starts it.
#[derive(Clone, Copy)]
pub struct Ground {
    pub tasks: &'static Tasks,
    pub store: &'static Store,
    pub memory: &'static Memory,
    pub pools: &'static AllPoolSettings,
    folder: &'static Path,
}

/// `pools` is the text of a settings file.
pub fn on_ground(pools: &str, test: impl AsyncFnOnce(Ground)) {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        let folder = leak(folder.path().to_owned());
        let pools = leak(take_settings(&mut pools.parse().unwrap()).unwrap());
        let codes = (pools[DEFAULT_POOL].strategy, pools[DEFAULT_POOL].shape());
        let store = leak(
            Store::open(folder, &values::from_flags([]), codes)
                .await
                .unwrap(),
        );
        let memory = leak(Memory::new(Cache::FEWEST_BYTES, KeyHasher(1), Version(0)));
        test(Ground {
            tasks: leak(Tasks::on_this_runtime()),
            store,
            memory,
            pools,
            folder,
        })
        .await;
    });
    // The writer's thread runs for good, and needs its runtime.
    std::mem::forget(runtime);
}

pub fn key(code: &str) -> LinkKey {
    LinkKey {
        domain: Domain::DEFAULT,
        code: Code::trusted(code),
    }
}

pub async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait)
        .await
        .unwrap();
}

impl Ground {
    /// Commits a link as another node would, so that this one hears of it only from the feed.
    pub async fn commit_elsewhere(self, code: &str, target: &str) -> Version {
        let old = self.store.links_by_key(&[&key(code)]).await.unwrap().pop();
        let number = self.store.mapping.ids_of([code].into_iter())[0];
        let number = number
            .unwrap_or(LinkId::CODED + (1 << 40) + self.store.feed_state().await.unwrap().links);
        let new = Link::example(number, code, target);
        let link = old.as_ref().map_or(new.clone(), |old| Link {
            id: old.id,
            revision: old.revision + 1,
            ..new
        });
        let changes = Change::encode_all(&[Change::of(&link)]);
        let batch = Batch {
            links: vec![link.into()],
            replaced: old.into_iter().map(Arc::new).collect(),
            ..Batch::default()
        };
        self.store
            .commit(&batch, &changes, &[], Timestamp::now())
            .await
            .unwrap()
    }

    /// A follower, with the two parts that it keeps up to date beside memory.
    pub async fn feed(self) -> (&'static Feed, &'static Registry, &'static Reuse) {
        let Self {
            tasks,
            store,
            memory,
            pools,
            folder,
        } = self;
        let policy = TargetPolicy {
            max_bytes: 1_000,
            schemes: Vec::new(),
            base_url: "https://s.example".parse().unwrap(),
        };
        let registry = Registry::load(store, policy, "key").await.unwrap();
        let window = hopwire_core::reuse::Window::For(Duration::from_hours(1));
        let reuse = Reuse::start(store, window, 100).await.unwrap();
        let copy_watch = CopyWatch::start(tasks, store, pools, folder).await.unwrap();
        let feed = Feed::new(
            store,
            memory,
            registry,
            reuse,
            copy_watch,
            store.feed_state().await.unwrap(),
        );
        feed.start(tasks, None);
        (feed, registry, reuse)
    }

    pub async fn start_pools(self) -> &'static Pools {
        Pools::start(self.tasks, self.store, self.memory, None, self.pools, 1)
            .await
            .unwrap()
    }

    /// The target that memory holds for a code.
    pub fn cached(self, code: &str) -> Option<String> {
        let target = |record: hopwire_core::memory::Record<'_>| {
            String::from_utf8_lossy(record.target()).into()
        };
        self.memory
            .cache
            .get(self.memory.hasher.of(Domain::DEFAULT, code), target)
    }
}
