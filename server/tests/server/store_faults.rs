//! The server's parts in this process, over a store whose calls the test can hold and fail.

mod each_call;
mod queues;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use hopwire::config::Config;
use hopwire::node::Node;
use hopwire_core::Caller;
use hopwire_core::link::Edit;
use hopwire_core::pool::Slot;
use hopwire_core::visit::Found;
use hopwire_core::{Code, Domain, LinkKey, Target};
use hopwire_engine::lookup::Scratch;
use hopwire_front::Problem;
use hopwire_store::{Database, Dialect, EachRow, Sql, StoreError, WriteError};
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock};

use crate::support::{Store, json, on_both_stores, page};

on_both_stores!(
    a_thousand_misses_on_one_code_cost_one_read,
    an_edit_outlasts_a_slow_load,
    a_failed_load_is_a_503_for_all_who_wait,
    a_code_comes_back_only_from_a_write_that_surely_failed,
);

#[derive(Default)]
struct Faults {
    /// Write-locked to hold the next look-up of a link after it has read the store.
    gate: RwLock<()>,
    holds_next_load: Mutex<bool>,
    is_holding: Notify,
    fails_loads: Mutex<bool>,
    next_commit: Mutex<Option<WriteError>>,
    /// Statements with these words wait for the gate before they run.
    held: Mutex<Option<&'static str>>,
    calls: each_call::Calls,
}

impl Faults {
    async fn pass_gate(&self, sql: &Sql<'_>) {
        let is_held = (self.held.lock()).is_some_and(|words| sql.text.contains(words));
        if is_held && !sql.is_empty() {
            drop(self.gate.read().await);
        }
    }
}

struct Faulty(Box<dyn Database>, Arc<Faults>);

#[async_trait]
impl Database for Faulty {
    fn dialect(&self) -> &'static Dialect {
        self.0.dialect()
    }

    async fn read(&self, sql: Sql<'_>, each: &mut EachRow<'_>) -> Result<(), StoreError> {
        let is_load = !sql.is_empty() && sql.text.contains("FROM aliases");
        self.1.pass_gate(&sql).await;
        if self
            .1
            .calls
            .fault_of(std::slice::from_ref(&sql), false)
            .is_some()
        {
            return Err(StoreError::new("planted"));
        }
        self.0.read(sql, each).await?;
        if is_load && std::mem::take(&mut *self.1.holds_next_load.lock()) {
            self.1.is_holding.notify_one();
            drop(self.1.gate.read().await);
        }
        if is_load && *self.1.fails_loads.lock() {
            Err(StoreError::new("planted"))
        } else {
            Ok(())
        }
    }

    async fn write(&self, steps: &[Sql<'_>], each: &mut EachRow<'_>) -> Result<(), WriteError> {
        self.1.pass_gate(&steps[0]).await;
        if let Some(fault) = self.1.calls.fault_of(steps, true) {
            return fault.befall(self.0.write(steps, each)).await;
        }
        let is_commit = steps[0].text.starts_with("INSERT INTO links");
        let fault = self.1.next_commit.lock().take_if(|_| is_commit);
        if !matches!(fault, Some(WriteError::NotCommitted(_))) {
            self.0.write(steps, each).await?;
        }
        fault.map_or(Ok(()), Err)
    }

    async fn index_fingerprints(&self) -> Result<(), StoreError> {
        self.0.index_fingerprints().await
    }

    fn is_up(&self) -> bool {
        self.0.is_up()
    }
}

/// Runs `test` on a warm node that has the link `a`, though not in its cache.
fn with_node(store: Store, test: impl AsyncFnOnce(&'static Node, &Faults)) {
    let folder = tempfile::tempdir().unwrap();
    let mut flags = store.flags();
    let settings = folder.path().join("settings.toml");
    std::fs::write(
        &settings,
        "[pool]\nlocal_size = 100\nshared_size = 500\nbatch_size = 100",
    )
    .unwrap();
    flags.extend([
        format!("--config={}", settings.display()),
        format!("--data-dir={}", folder.path().display()),
        "--database-connections=4".into(),
        "--database-timeout=30s".into(),
    ]);
    let config = hopwire_base::leak(Config::from_flags(flags.iter().map(String::as_str)).unwrap());
    let runtime = hopwire::serve::runtime(&config.settings).unwrap();
    runtime.block_on(async {
        let (mut store, faults) = (config.open_store().await.unwrap(), Arc::<Faults>::default());
        store.db = Box::new(Faulty(store.db, faults.clone()));
        let node = Node::start(config, store, "https://s.example".parse().unwrap(), KEY)
            .await
            .unwrap();
        let node = hopwire_base::leak(node);
        until(async || node.parts.finder.memory.filter.is_complete()).await;
        create(node, json!({"url": page("old"), "code": "a"}))
            .await
            .unwrap();
        node.parts.finder.memory.cache.clear();
        test(node, &faults).await;
    });
    // Its threads run for good, and need their runtime.
    std::mem::forget(runtime);
}

const KEY: &str = "a-key-for-the-tests";

async fn until(condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait)
        .await
        .unwrap();
}

async fn create(node: &'static Node, link: serde_json::Value) -> Result<(), Problem> {
    hopwire_front::api::create::one(
        node.service,
        &Caller::ADMIN,
        Slot::Background,
        None,
        link.to_string().as_bytes(),
    )
    .await
    .map(drop)
}

async fn follow(node: &Node, code: &str) -> Result<String, u16> {
    let mut scratch = Scratch::default();
    match node.parts.finder.in_full(b"", code, &mut scratch).await {
        Ok(Found::NotFound) => Err(404),
        Ok(Found::Gone) => Err(410),
        Ok(_) => Ok(String::from_utf8(scratch.record().target().into()).unwrap()),
        Err(error) => Err(Problem::from(error).status().as_u16()),
    }
}

fn a_thousand_misses_on_one_code_cost_one_read(store: Store) {
    with_node(store, async |node, faults| {
        let gate = faults.gate.write().await;
        *faults.holds_next_load.lock() = true;
        let mut visits = Vec::from_iter((0..1_000).map(|_| Box::pin(follow(node, "a"))));
        for visit in &mut visits {
            assert!(futures_util::poll!(visit).is_pending());
        }
        drop(gate);
        assert!(
            join_all(visits)
                .await
                .into_iter()
                .all(|target| target == Ok(page("old")))
        );
        assert_eq!(node.parts.store.lookups.load(Relaxed), 1);
    });
}

fn an_edit_outlasts_a_slow_load(store: Store) {
    with_node(store, async |node, faults| {
        let gate = faults.gate.write().await;
        *faults.holds_next_load.lock() = true;
        let early = tokio::spawn(follow(node, "a"));
        faults.is_holding.notified().await;

        let key = LinkKey {
            domain: Domain::DEFAULT,
            code: Code::trusted("a"),
        };
        node.parts
            .writer
            .edit(
                Caller::ADMIN,
                [key],
                Edit {
                    target: Some(Target::trusted(page("new"))),
                    ..Edit::default()
                },
            )
            .await
            .unwrap()
            .remove(0)
            .unwrap();
        // Evicted, so that the slow load finds room and a later visit joins it.
        node.parts.finder.memory.cache.clear();
        let mut late = Box::pin(follow(node, "a"));
        assert!(futures_util::poll!(&mut late).is_pending());
        drop(gate);
        for target in [late.await, early.await.unwrap(), follow(node, "a").await] {
            assert_eq!(target, Ok(page("new")));
        }
    });
}

fn a_failed_load_is_a_503_for_all_who_wait(store: Store) {
    with_node(store, async |node, faults| {
        *faults.fails_loads.lock() = true;
        assert_eq!(
            join_all((0..10).map(|_| follow(node, "a"))).await,
            vec![Err(503); 10]
        );
        *faults.fails_loads.lock() = false;
        assert_eq!(follow(node, "a").await, Ok(page("old")));
    });
}

fn a_code_comes_back_only_from_a_write_that_surely_failed(store: Store) {
    with_node(store, async |node, faults| {
        let (pool, planted) = (
            node.parts.pools.get(None).unwrap(),
            StoreError::new("planted"),
        );
        let next_code = async || {
            let mut codes = Vec::new();
            pool.acquire(Slot::Background, 1, &mut codes).await.unwrap();
            pool.give_back(Slot::Background, codes[0].clone());
            codes.remove(0)
        };
        let code = next_code().await;
        *faults.next_commit.lock() = Some(WriteError::NotCommitted(planted.clone()));
        assert_eq!(
            create(node, json!({"url": page(1)}))
                .await
                .unwrap_err()
                .status(),
            503
        );
        assert_eq!(
            (follow(node, code.as_str()).await, next_code().await),
            (Err(404), code.clone())
        );

        *faults.next_commit.lock() = Some(WriteError::OutcomeUnknown(planted));
        assert!(
            create(node, json!({"url": page(2)}))
                .await
                .unwrap_err()
                .detail()
                .contains("may have been stored")
        );
        assert_ne!(next_code().await, code);
        // It was stored, and the feed says so in the end.
        until(async || follow(node, code.as_str()).await == Ok(page(2))).await;
    });
}
