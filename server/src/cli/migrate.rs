//! `hopwire migrate`: changes to the store that are made with no server.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};
use hopwire_base::leak;
use hopwire_engine::{clicks, copies};
use hopwire_store::data_dir::{DataDir, KEY_VARIABLE, LINKS_FILE};
use hopwire_store::{FLUSHER_JOB, ServiceUrl, Step, Store};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::config::Config;

const NOT_ATTACHED: &str =
    "this store keeps no events for Kafka; give the nodes' --database-url, --data-dir or --config";

pub fn command() -> Command {
    let detach = Arg::new("detach-kafka")
        .long("detach-kafka")
        .action(ArgAction::SetTrue)
        .help("Stop keeping events for Kafka, and drop those that it has not had");
    let to = Arg::new("to-database-url")
        .long("to-database-url")
        .value_name("URL")
        .env("HOPWIRE_TO_DATABASE_URL")
        .hide_env_values(true)
        .conflicts_with("detach-kafka")
        .help("Copy the whole installation in --data-dir into this empty Postgres database");
    Command::new("migrate")
        .about("Bring the store's schema up to date, or move from SQLite to Postgres")
        .args([detach, to])
}

pub fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let (config, detaches) = (Config::load(matches)?, matches.get_flag("detach-kafka"));
    if let Some(url) = matches.get_one::<String>("to-database-url") {
        return move_to_postgres(config, url);
    }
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

fn move_to_postgres(mut config: Config, url: &str) -> anyhow::Result<()> {
    let is_postgres = ["postgres://", "postgresql://"]
        .iter()
        .any(|scheme| url.starts_with(scheme));
    let url = ServiceUrl::parse(url).filter(|_| is_postgres);
    let url =
        url.context("--to-database-url must be like postgres://user:password@host/database")?;
    // The settings may already be those of the cluster.
    config.settings.postgres.database_url = None;
    let (settings, folder) = (&config.settings, &config.settings.data_dir);
    ensure!(
        folder.join(LINKS_FILE).exists(),
        "{} has no {LINKS_FILE}; give the server's --data-dir or --config",
        folder.display()
    );
    let _lock = DataDir::lock(folder)?;

    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(
        "{wide_bar} {percent}%  {msg}",
    )?);
    let progress = |step: Step<'_>| match step {
        Step::Start { rows } => bar.set_length(2 * rows),
        Step::Table {
            name,
            is_check: true,
        } => bar.set_message(format!("checking {name}")),
        Step::Table { name, .. } if std::io::stderr().is_terminal() => {
            bar.set_message(format!("copying {name}"))
        }
        Step::Table { name, .. } => eprintln!(
            "{:3}%  copying {name}",
            100 * bar.position() / bar.length().unwrap_or(1)
        ),
        Step::Rows(count) => bar.inc(count),
    };
    let copied = crate::serve::runtime(settings)?.block_on(async {
        let store = leak(config.open_store().await?);
        // On Postgres, nothing would show that these files are an old copy.
        copies::check_at_start(store, &config.pools, folder).await?;
        clicks::fold_spool(store, &settings.clicks, folder).await?;
        store
            .copy_to_postgres(folder, &url, &settings.postgres, &progress)
            .await
    });
    bar.finish_and_clear();
    let copied = copied?;
    let rows = HumanCount(copied.tables.iter().map(|(_, rows)| rows).sum());
    let done = if copied.was_there {
        "An earlier run had copied"
    } else {
        "Copied"
    };
    println!(
        "{done} {rows} rows in {} tables, and each reads back the same.",
        copied.tables.len()
    );
    println!(
        "Now start Hopwire with --database-url, and never again on these SQLite files, which are left in place."
    );
    println!("A node with another data folder needs the same admin key, as {KEY_VARIABLE}.");
    Ok(())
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
