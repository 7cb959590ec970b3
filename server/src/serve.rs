//! Start and stop, in order.

use anyhow::Context;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, Settings};
use crate::data_dir::DataDir;
use crate::node::Node;
use crate::store::Store;
use crate::worker::{Listeners, Workers};

/// The runtime for all that is not a redirect or a single create.
pub fn runtime(settings: &Settings) -> std::io::Result<Runtime> {
    // Two at least, so that one large batch cannot hold up loads.
    let threads = (settings.worker_count() / 4).max(2);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("background")
        .enable_all()
        .build()
}

pub fn run(config: Config) -> anyhow::Result<()> {
    let settings = &config.settings;
    // Checked before anything is bound or written.
    config.base_url(settings.listen)?;
    let data_dir = DataDir::lock(&settings.data_dir)?;
    let listeners = Listeners::bind(settings.listen, settings.worker_count())?;
    let (address, admin_key) = (listeners.address, data_dir.admin_key()?);
    let base_url = config.base_url(address)?;

    let runtime = runtime(settings)?;
    let result = runtime.block_on(async {
        let store = Store::open(&config).await?;
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let node = Node::start(config, store, base_url, admin_key)
            .await
            .context("cannot start")?;
        let mut workers = Workers::start(node, listeners)?;
        tracing::info!(
            store = node.store.db.dialect().name,
            workers = node.settings().worker_count(),
            driver = workers.driver,
            "listening on http://{address}"
        );

        let result = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            () = workers.failure() => Err(anyhow::anyhow!("a worker failed")),
            task = node.tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
        };
        tracing::info!("stopping");
        node.tasks.begin_stop();
        workers.stop().await;
        node.stop().await;
        tracing::info!("stopped");
        result
    });
    // What still runs is only reading or tidying, and a commit is whole or absent.
    std::mem::forget(runtime);
    result
}
