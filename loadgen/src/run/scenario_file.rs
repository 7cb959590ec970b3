//! A scenario file is a command's flags written as TOML, so each option is declared only once.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use itertools::Itertools;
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
    let scenario = match file.remove("scenario") {
        Some(name) => words(&name),
        None if file.contains_key("mix") => "mixed".into(),
        None => "redirect".into(),
    };
    if scenario.ends_with(".toml") {
        bail!("{path}: `scenario` must name a scenario, not another file");
    }
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let place = arguments.iter().position(|word| word == path.as_str());
    arguments[place.expect("it came from there")] = scenario.into();
    for (key, value) in &file {
        let flag = key.replace('_', "-");
        let option_of = |subcommand| {
            let mut options = command.find_subcommand(subcommand)?.get_arguments();
            options.find(|option| option.get_long() == Some(&flag))
        };
        let Some(option) = option_of(name) else {
            // One file may serve both `run` and `capacity`.
            if option_of("run").or(option_of("capacity")).is_some() {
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
    let pair = |(key, value)| format!("{key}={}", words(value));
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(words).join(","),
        Value::Table(table) => table.iter().map(pair).join(","),
        other => other.to_string(),
    }
}
