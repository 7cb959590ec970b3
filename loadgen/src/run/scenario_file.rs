//! A scenario file is a command's flags written as TOML, so each option is declared only once.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use toml::Value;

use crate::files;

/// Parses the command line. If it names a scenario file, the file's settings fill in whatever
/// no flag or environment variable gave.
pub fn parse(command: Command) -> Result<ArgMatches> {
    let given = command.clone().get_matches();
    let Some((name, options)) = given.subcommand() else {
        return Ok(given);
    };
    let scenario = options.try_get_one::<String>("scenario").ok().flatten();
    let Some(path) = scenario.filter(|scenario| scenario.ends_with(".toml")) else {
        return Ok(given);
    };
    let text = files::read_text(Path::new(path))?;
    let mut file: toml::Table = text.parse().with_context(|| path.clone())?;
    let usual = if file.contains_key("mix") {
        "mixed"
    } else {
        "redirect"
    };
    let scenario = file
        .remove("scenario")
        .map_or(usual.into(), |name| words(&name));
    if scenario.ends_with(".toml") {
        bail!("{path}: `scenario` must name a scenario, not another file");
    }
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let place = arguments
        .iter()
        .position(|argument| argument == path.as_str());
    arguments[place.expect("it came from there")] = scenario.into();
    for (key, value) in &file {
        let flag = key.replace('_', "-");
        let takes = |command: &Command| {
            let mut options = command.get_arguments();
            options
                .find(|option| option.get_long() == Some(&flag))
                .cloned()
        };
        let Some(option) = command.find_subcommand(name).and_then(takes) else {
            // One file may serve both `run` and `capacity`.
            if ["run", "capacity"]
                .iter()
                .any(|name| command.find_subcommand(name).and_then(takes).is_some())
            {
                continue;
            }
            bail!("{path}: `{key}` is not a setting; see `hopwire-loadgen {name} --help`");
        };
        let source = options.value_source(option.get_id().as_str());
        if source.is_some_and(|source| source != ValueSource::DefaultValue) {
            continue;
        }
        match (value, option.get_action().takes_values()) {
            (Value::Boolean(false), false) => {}
            (Value::Boolean(true), false) => arguments.push(format!("--{flag}").into()),
            _ => arguments.push(format!("--{flag}={}", words(value)).into()),
        }
    }
    command.try_get_matches_from(arguments).map_err(|error| {
        let message = error.render().to_string();
        let first = message.lines().next().unwrap_or_default();
        anyhow!("{path}: {}", first.trim_start_matches("error: "))
    })
}

/// A value as a flag takes it: `a,b` for a list, and `a=1,b=2` for a table.
fn words(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(values) => values.iter().map(words).collect(),
        Value::Table(table) => table
            .iter()
            .map(|(key, value)| format!("{key}={}", words(value)))
            .collect(),
        other => vec![other.to_string()],
    };
    parts.join(",")
}
