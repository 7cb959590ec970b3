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
        .on_thread_start(crate::tasks::give_way)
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
        let asked_to_stop = stop_signal()?;
        let node = Node::start(config, store, base_url, admin_key)
            .await
            .context("cannot start")?;
        let grpc = node
            .settings()
            .grpc_listen
            .map(|address| crate::grpc::listen(node, address).map(tokio::spawn))
            .transpose()?;
        let mut workers = Workers::start(node, listeners)?;
        tracing::info!(
            store = node.store.db.dialect().name,
            workers = node.settings().worker_count(),
            driver = workers.driver,
            "listening on http://{address}"
        );

        let result = tokio::select! {
            () = asked_to_stop => Ok(()),
            () = workers.failure() => Err(anyhow::anyhow!("a worker failed")),
            task = node.tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
        };
        tracing::info!("stopping");
        node.tasks.begin_stop();
        workers.stop().await;
        if let Some(calls) = grpc {
            // Calls that take longer are cut off, as requests are.
            let _ = tokio::time::timeout(crate::worker::GRACE, calls).await;
        }
        node.stop().await;
        tracing::info!("stopped");
        result
    });
    // What still runs is only reading or tidying, and a commit is whole or absent.
    std::mem::forget(runtime);
    result
}

/// Joins the consumer group that folds clicks, and does nothing else.
#[cfg(feature = "kafka")]
pub fn analytics(config: &'static Config) -> anyhow::Result<()> {
    let settings = &config.settings;
    anyhow::ensure!(
        settings.database_url.is_some() && !settings.kafka_brokers.is_empty(),
        "analytics needs --database-url and --kafka-brokers, as the nodes have them"
    );
    crate::forever(runtime(settings)?).block_on(async {
        let store = crate::forever(Store::open(config).await?);
        let (asked_to_stop, tasks) = (
            stop_signal()?,
            crate::forever(crate::tasks::Tasks::on_this_runtime()),
        );
        let until = async {
            tracing::info!("folding clicks");
            tokio::select! {
                () = asked_to_stop => Ok(()),
                task = tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
            }
        };
        crate::clicks::fold_alone(settings, store, tasks, until).await?
    })
}

/// Listens from the call on, so that a signal during the start is not lost.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
