//! `hopwire backup` and `hopwire restore`, which work on the data folder and not through a server.

use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use hopwire_engine::copies::Skipped;
use hopwire_store::Kept;

use super::output;
use crate::backup::{self, Restored};
use crate::config::Config;
use crate::serve;

/// Write the links, keys and statistics on SQLite to one file. The server may be running
#[derive(Args)]
#[command(after_help = "Examples:
  hopwire backup hopwire.backup
  hopwire backup --config /etc/hopwire/hopwire.toml - | gzip > hopwire.backup.gz")]
struct Backup {
    /// It appears only once it is whole, and holds secrets. - is standard output
    file: PathBuf,
}

/// Put a backup back, and skip the codes that were issued after it. Stop the server first
#[derive(Args)]
#[command(after_help = "Examples:
  hopwire restore --check hopwire.backup
  hopwire restore --replace hopwire.backup
  hopwire restore --in-place --database-url postgres://hopwire@db.example/hopwire")]
struct Restore {
    /// From `hopwire backup`. - is standard input
    #[arg(required_unless_present = "in_place")]
    file: Option<PathBuf>,
    /// Only check that the file is whole, and that this version can open it
    #[arg(long, help_heading = "Restore", conflicts_with_all = ["replace", "skip"])]
    check: bool,
    /// If the data folder has data, move that to a folder inside it
    #[arg(long, help_heading = "Restore")]
    replace: bool,
    /// The store is back already, by pg_restore or another tool; only skip the codes
    #[arg(long, help_heading = "Restore", conflicts_with_all = ["file", "check", "replace"])]
    in_place: bool,
    /// Skip at least so many codes in each code space. Small ones need it
    #[arg(long, help_heading = "Restore", value_name = "COUNT")]
    skip: Option<u64>,
}

pub fn commands() -> [Command; 2] {
    [
        Backup::augment_args(Command::new("backup")),
        Restore::augment_args(Command::new("restore")),
    ]
}

pub fn backup(matches: &ArgMatches) -> anyhow::Result<()> {
    let (Backup { file }, config) = (Backup::from_arg_matches(matches)?, Config::load(matches)?);
    let work = backup::back_up(&config.settings, &file);
    let links = run(serve::runtime(&config.settings)?, work);
    let links = links.with_context(|| format!("cannot back up to {}", file.display()))?;
    eprintln!("Links backed up, deleted ones too: {links}.");
    Ok(())
}

pub fn restore(matches: &ArgMatches) -> anyhow::Result<()> {
    let (options, config) = (Restore::from_arg_matches(matches)?, Config::load(matches)?);
    let (file, skip) = (options.file.as_deref(), options.skip);
    let restored = run(serve::runtime(&config.settings)?, async {
        match file {
            None => backup::restore_in_place(config, skip).await,
            Some(file) if options.check => backup::check(config, file).await,
            Some(file) => backup::restore(config, file, options.replace, skip).await,
        }
    });
    let what = file.map_or("the store".into(), |file| file.to_string_lossy());
    let Restored {
        made_at,
        links,
        skipped,
        replaced,
        kept,
    } = restored.with_context(|| format!("cannot restore {what}"))?;

    let verdict = if options.check { "Whole" } else { "Restored" };
    output::line(format_args!(
        "{verdict}, as of {made_at:.0}. Links, deleted ones too: {links}."
    ))?;
    for Skipped { space, codes, left } in skipped {
        let advice = match left {
            0 => " Give its pool a greater length.",
            _ => "",
        };
        output::line(format_args!(
            "Codes of {space} skipped: {codes}. Left: {left}.{advice}"
        ))?;
    }
    if let Some(folder) = replaced {
        match kept {
            Some(Kept {
                keys,
                blocked_hosts,
            }) => output::line(format_args!(
                "Kept from the old data: revoked or rotated keys, {keys}; blocked hosts, {blocked_hosts}."
            ))?,
            None => output::line(
                "The old data shows no later changes. If keys were revoked or hosts blocked since the backup, repeat that.",
            )?,
        }
        output::line(format_args!("The old data is in {}.", folder.display()))?;
    }
    Ok(())
}

/// After Ctrl-C, the copying is not waited for.
fn run<T>(runtime: tokio::runtime::Runtime, work: impl Future<Output = T>) -> T {
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
