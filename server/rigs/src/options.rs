//! What a caller may change about how a service runs.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

/// Extra arguments, environment and cores for a service.
#[derive(Clone, Debug, Default)]
pub struct Options {
    args: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    cores: Vec<usize>,
    wrapper: Vec<OsString>,
}

impl Options {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds arguments after the kit's own: `-c name=value` for Postgres, `--name value` for Redis
    /// and a node, `--override name=value` for Kafka.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env
            .push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    /// Unsets a variable, even one that the kit sets.
    pub fn without_env(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), None));
        self
    }

    /// Pins the service, with all its threads and children, to these cores.
    pub fn cores(mut self, cores: &[usize]) -> Self {
        self.cores = cores.to_vec();
        self
    }

    /// Puts these words before the service's command. What they run must `exec` the rest.
    pub fn through(mut self, wrapper: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.wrapper = wrapper.into_iter().map(Into::into).collect();
        self
    }

    /// These options, followed and overridden by `later`.
    pub(crate) fn then(&self, later: &Self) -> Self {
        Self {
            args: [&self.args[..], &later.args].concat(),
            env: [&self.env[..], &later.env].concat(),
            cores: later.cores.clone(),
            wrapper: later.wrapper.clone(),
        }
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut words = self.wrapper.clone();
        if !self.cores.is_empty() {
            // taskset becomes the program, so the process id is still the service's.
            let cores: Vec<_> = self.cores.iter().map(usize::to_string).collect();
            words.extend(["taskset", "--cpu-list", &cores.join(",")].map(OsString::from));
        }
        words.push(program.into());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(&self.args);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
