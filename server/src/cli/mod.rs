//! The command line.

mod backup;
mod client;
mod export;
mod fields;
mod import;
mod key;
mod link;
mod migrate;
mod output;
mod remote;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command, FromArgMatches, Subcommand, value_parser};
use clap_complete::Shell;
use hopwire_base::log;

use self::client::Failure;
use self::remote::Remote;
use crate::config::Config;
use crate::serve;

pub fn run() -> ExitCode {
    let matches = command().get_matches();
    let result = match matches.subcommand() {
        None => serve(&matches),
        Some(("serve", matches)) => serve(matches),
        Some(("migrate", matches)) => migrate::run(matches),
        Some(("backup", matches)) => backup::backup(matches),
        Some(("restore", matches)) => backup::restore(matches),
        #[cfg(feature = "kafka")]
        Some(("analytics", matches)) => analytics(matches),
        Some(("config", matches)) => show_config(matches),
        Some(("completions", matches)) => completions(matches),
        Some(_) => {
            Remote::from_arg_matches(&matches).map_or_else(|error| error.exit(), Remote::run)
        }
    };
    let code = result.map_or_else(fail, |()| ExitCode::SUCCESS);
    let _ = log::Stderr.flush();
    code
}

fn fail(error: anyhow::Error) -> ExitCode {
    // The reader, such as `head`, has had enough. This is what a shell reports for SIGPIPE.
    if (error.downcast_ref::<io::Error>())
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::from(141);
    }
    let line = format!("error: {}\n", output::printable(&format!("{error:#}")));
    let _ = log::Stderr.write_all(line.as_bytes());
    error
        .downcast_ref()
        .map_or(ExitCode::FAILURE, Failure::exit_code)
}

fn command() -> Command {
    let with_settings = |name, about| Config::add_flags(Command::new(name)).about(about);
    let shell = Arg::new("SHELL")
        .required(true)
        .value_parser(value_parser!(Shell));
    let command = with_settings(
        "hopwire",
        "A fast, dependable URL shortener. With no command, it serves.",
    )
    .version(env!("CARGO_PKG_VERSION"))
    .args_conflicts_with_subcommands(true)
    .subcommand(with_settings("serve", "Run the server"));
    Remote::augment_subcommands(command)
        .subcommands(cfg!(feature = "kafka").then(|| {
            with_settings(
                "analytics",
                "Fold the clicks that nodes send to Kafka, and serve nothing",
            )
        }))
        .subcommands(backup::commands().map(Config::add_flags))
        .subcommand(Config::add_flags(migrate::command()))
        .subcommand(with_settings(
            "config",
            "Print the settings in force, with secrets hidden",
        ))
        .subcommand(
            Command::new("completions")
                .about("Print a script that completes these commands in a shell")
                .after_help("Example:\n  source <(hopwire completions bash)")
                .arg(shell),
        )
}

fn serve(matches: &ArgMatches) -> anyhow::Result<()> {
    let config = Config::load(matches)?;
    log::start(&config.settings.log);
    serve::run(config)
}

#[cfg(feature = "kafka")]
fn analytics(matches: &ArgMatches) -> anyhow::Result<()> {
    let config = Config::load(matches)?;
    log::start(&config.settings.log);
    serve::analytics(hopwire_base::leak(config))
}

fn show_config(matches: &ArgMatches) -> anyhow::Result<()> {
    print!("{}", Config::load(matches)?.to_toml()?);
    Ok(())
}

fn completions(matches: &ArgMatches) -> anyhow::Result<()> {
    let (shell, mut script) = (matches.get_one::<Shell>("SHELL"), Vec::new());
    clap_complete::generate(
        *shell.expect("it is required"),
        &mut command(),
        "hopwire",
        &mut script,
    );
    Ok(output::line(String::from_utf8(script)?)?)
}
