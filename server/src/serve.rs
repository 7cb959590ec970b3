//! Start and stop, in order.

use std::time::Duration;

use anyhow::Context;
use hopwire_base::{Signals, leak, priority};
use hopwire_front::Front;
use hopwire_front::worker::{Listeners, Workers};
use hopwire_store::data_dir::DataDir;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, Settings};
use crate::node::Node;

/// The runtime for all that is not a redirect or a single create.
pub fn runtime(settings: &Settings) -> std::io::Result<Runtime> {
    // Two at least, so that one large batch cannot hold up loads.
    let threads = (settings.front.worker_count() / 4).max(2);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("background")
        .on_thread_start(priority::lower)
        .enable_all()
        .build()
}

pub fn run(config: Config) -> anyhow::Result<()> {
    let config = leak(config);
    let settings = &config.settings;
    let listeners = Listeners::bind(&settings.front)?;
    let base_url = config.base_url(&listeners.ports[0].url())?;
    let data_dir = DataDir::lock(&settings.data_dir)?;
    let (ports, admin_key) = (listeners.ports.clone(), data_dir.admin_key()?);

    let runtime = runtime(settings)?;
    let result = runtime.block_on(async {
        let mut hangups = signal(SignalKind::hangup())?;
        let store = config.open_store().await?;
        let mut signals = Signals::listen()?;
        let node = Node::start(config, store, base_url, &admin_key)
            .await
            .context("cannot start")?;
        let (front, tasks) = (node.front, node.parts.tasks);
        tasks.spawn("reload at SIGHUP", async move {
            while hangups.recv().await.is_some() {
                if let Some(tls) = front.tls {
                    tls.reload().await;
                }
                tracing::info!(
                    "SIGHUP: any certificates were read again; other settings need a restart"
                );
            }
        });
        let grpc = settings
            .front
            .grpc_listen
            .map(|address| hopwire_front::grpc::listen(front, address).map(tokio::spawn))
            .transpose()?;
        let mut workers = Workers::start(front, listeners)?;
        tracing::info!(
            store = node.parts.store.db.dialect().name,
            workers = settings.front.worker_count(),
            driver = workers.driver,
            "started"
        );
        for port in ports {
            let role = if port.is_admin { "admin" } else { "listening" };
            tracing::info!("{role} on {}", port.url());
        }

        let result = tokio::select! {
            () = wait_for_stop(front, settings.drain_time, &mut signals) => Ok(()),
            () = workers.failure() => Err(anyhow::anyhow!("a worker failed")),
            task = tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
        };
        tracing::info!("stopping");
        front.readiness.withdraw();
        tasks.begin_stop();
        workers.stop().await;
        if let Some(calls) = grpc {
            // Calls that take longer are cut off, as requests are.
            let _ = tokio::time::timeout(hopwire_front::worker::GRACE, calls).await;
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
async fn wait_for_stop(front: &Front, time: Duration, signals: &mut Signals) {
    let kind = signals.next().await;
    if kind == SignalKind::terminate() && front.readiness.is_watched() && !time.is_zero() {
        front.readiness.withdraw();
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
    const NEEDS: &str =
        "analytics needs --database-url and --kafka-brokers, as the nodes have them";
    anyhow::ensure!(
        settings.postgres.database_url.is_some() && !settings.kafka.kafka_brokers.is_empty(),
        NEEDS
    );
    leak(runtime(settings)?).block_on(async {
        // Listening is enough to keep it from ending the process.
        let _hangups = signal(SignalKind::hangup())?;
        let store = leak(config.open_store().await?);
        let kafka = hopwire_store::kafka::Kafka::new(&settings.kafka, store)?.context(NEEDS)?;
        let (mut signals, tasks) = (
            Signals::listen()?,
            leak(hopwire_base::Tasks::on_this_runtime()),
        );
        let until = async {
            tracing::info!("folding clicks");
            tokio::select! {
                _ = signals.next() => Ok(()),
                task = tasks.failure() => Err(anyhow::anyhow!("the {task} failed")),
            }
        };
        hopwire_engine::clicks::fold_alone(tasks, store, kafka, &settings.clicks, until).await?
    })
}
