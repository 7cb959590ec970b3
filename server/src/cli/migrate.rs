//! `hopwire migrate`: changes to the store that are made with no server.

use std::time::Duration;

use anyhow::ensure;
use clap::ArgMatches;
use hopwire_store::data_dir::{DataDir, LINKS_FILE};
use hopwire_store::{FLUSHER_JOB, Store};

use crate::config::Config;

const NOT_ATTACHED: &str =
    "this store keeps no events for Kafka; give the nodes' --database-url, --data-dir or --config";

pub fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let (config, detaches) = (Config::load(matches)?, matches.get_flag("detach-kafka"));
    let is_alone = config.settings.postgres.database_url.is_none();
    let folder = &config.settings.data_dir;
    ensure!(
        !(detaches && is_alone) || folder.join(LINKS_FILE).exists(),
        NOT_ATTACHED
    );
    let _lock = is_alone.then(|| DataDir::lock(folder)).transpose()?;
    crate::serve::runtime(&config.settings)?.block_on(async {
        let store = config.open_store().await?;
        if detaches {
            detach_kafka(&store).await?;
            println!("The store no longer keeps events for Kafka.");
        }
        println!("The store is up to date.");
        Ok(())
    })
}

async fn detach_kafka(store: &Store) -> anyhow::Result<()> {
    ensure!(store.feed_state().await?.backlog.is_some(), NOT_ATTACHED);
    // A node that cannot reach the brokers gives its lease up for half a second between tries.
    for _ in (0..10).filter(|_| store.is_shared()) {
        ensure!(
            !store.is_leased(FLUSHER_JOB).await?,
            "a node still sends to Kafka; restart every node without --kafka-brokers first"
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(store.detach_kafka().await?)
}
