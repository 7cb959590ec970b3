//! The command line.

use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::config::Config;
use crate::data_dir::DataDir;
use crate::store::Store;
use crate::{log, serve};

pub fn run() -> ExitCode {
    let matches = command().get_matches();
    let result = match matches.subcommand() {
        None => serve(&matches),
        Some(("serve", matches)) => serve(matches),
        Some(("migrate", matches)) => migrate(matches),
        #[cfg(feature = "kafka")]
        Some(("analytics", matches)) => analytics(matches),
        Some(("config", matches)) => show_config(matches),
        Some((other, _)) => unreachable!("clap knows no command {other}"),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn command() -> Command {
    let detach = Arg::new("detach-kafka")
        .long("detach-kafka")
        .action(ArgAction::SetTrue)
        .help("Stop keeping events for Kafka, and drop those that it has not had");
    let with_settings = |name, about| Config::add_flags(Command::new(name)).about(about);
    with_settings(
        "hopwire",
        "A fast, dependable URL shortener. With no command, it serves.",
    )
    .version(env!("CARGO_PKG_VERSION"))
    .args_conflicts_with_subcommands(true)
    .subcommand(with_settings("serve", "Run the server"))
    .subcommands(cfg!(feature = "kafka").then(|| {
        with_settings(
            "analytics",
            "Fold the clicks that nodes send to Kafka, and serve nothing",
        )
    }))
    .subcommand(
        with_settings("migrate", "Bring the store's schema up to date, and exit").arg(detach),
    )
    .subcommand(with_settings(
        "config",
        "Print the settings in force, with secrets hidden",
    ))
}

fn serve(matches: &ArgMatches) -> anyhow::Result<()> {
    let config = Config::load(matches)?;
    log::start(&config.settings);
    serve::run(config)
}

fn migrate(matches: &ArgMatches) -> anyhow::Result<()> {
    let config = Config::load(matches)?;
    let is_alone = config.settings.database_url.is_none();
    let _lock = is_alone
        .then(|| DataDir::lock(&config.settings.data_dir))
        .transpose()?;
    serve::runtime(&config.settings)?.block_on(async {
        let store = Store::open(&config).await?;
        if matches.get_flag("detach-kafka") {
            store.detach_kafka().await?;
        }
        println!("The store is up to date.");
        Ok(())
    })
}

#[cfg(feature = "kafka")]
fn analytics(matches: &ArgMatches) -> anyhow::Result<()> {
    let config = Config::load(matches)?;
    log::start(&config.settings);
    serve::analytics(crate::forever(config))
}

fn show_config(matches: &ArgMatches) -> anyhow::Result<()> {
    print!("{}", Config::load(matches)?.to_toml()?);
    Ok(())
}
