//! Start and stop, in order.

use anyhow::Context;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, Settings};
use crate::data_dir::DataDir;
use crate::node::Node;
use crate::signals::Signals;
use crate::store::Store;
use crate::worker::{Listeners, Workers};

/// The runtime for all that is not a redirect or a single create.
pub fn runtime(settings: &Settings) -> std::io::Result<Runtime> {
    // Two at least, so that one large batch cannot hold up loads.
    let threads = (settings.worker_count() / 4).max(2);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("background")
        .on_thread_start(crate::pace::give_way)
        .enable_all()
        .build()
}

pub fn run(config: Config) -> anyhow::Result<()> {
    let settings = &config.settings;
    let listeners = Listeners::bind(settings)?;
    let base_url = config.base_url(&listeners.ports[0].url())?;
    let data_dir = DataDir::lock(&settings.data_dir)?;
    let (ports, admin_key) = (listeners.ports.clone(), data_dir.admin_key()?);

    let runtime = runtime(settings)?;
    let result = runtime.block_on(async {
        let mut hangups = signal(SignalKind::hangup())?;
        let store = Store::open(&config).await?;
        let mut signals = Signals::listen()?;
        let node = Node::start(config, store, base_url, admin_key)
            .await
            .context("cannot start")?;
        node.tasks.spawn("reload at SIGHUP", async move {
            while hangups.recv().await.is_some() {
                if let Some(tls) = node.tls {
                    tls.reload().await;
                }
                tracing::info!(
                    "SIGHUP: any certificates were read again; other settings need a restart"
                );
            }
        });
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
            "started"
        );
        for port in ports {
            let role = if port.is_admin { "admin" } else { "listening" };
            tracing::info!("{role} on {}", port.url());
        }

        let result = tokio::select! {
            () = wait_for_stop(node, &mut signals) => Ok(()),
            () = workers.failure() => Err(anyhow::anyhow!("a worker failed")),
            task = node.tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
        };
        tracing::info!("stopping");
        node.readiness.withdraw();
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

/// After SIGTERM, load balancers get time to see readiness fail. A second signal cuts that short.
async fn wait_for_stop(node: &Node, signals: &mut Signals) {
    let (kind, time) = (signals.next().await, node.settings().drain_time);
    if kind == SignalKind::terminate() && node.readiness.is_watched() && !time.is_zero() {
        node.readiness.withdraw();
        tracing::info!(
            "no longer ready; serving on for {}",
            humantime::format_duration(time)
        );
        let _ = tokio::time::timeout(time, signals.next()).await;
    }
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
        // Listening is enough to keep it from ending the process.
        let _hangups = signal(SignalKind::hangup())?;
        let store = crate::forever(Store::open(config).await?);
        let (mut signals, tasks) = (
            Signals::listen()?,
            crate::forever(crate::tasks::Tasks::on_this_runtime()),
        );
        let until = async {
            tracing::info!("folding clicks");
            tokio::select! {
                _ = signals.next() => Ok(()),
                task = tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
            }
        };
        crate::clicks::fold_alone(settings, store, tasks, until).await?
    })
}
