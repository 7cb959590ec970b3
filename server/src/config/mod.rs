//! Settings come from a flag, else the environment, else the TOML file, else their default.

mod settings;

use anyhow::{Context, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use hopwire_base::values::HIDDEN;
use hopwire_engine::pool::{AllPoolSettings, DEFAULT_POOL};
use hopwire_store::{ServiceUrl, Store};
pub use settings::Settings;
use url::Url;

pub struct Config {
    pub settings: Settings,
    pub pools: AllPoolSettings,
    /// Each setting as it was spelled.
    given: ArgMatches,
}

impl Config {
    /// Adds every setting to a command, as a flag and as a `HOPWIRE_` variable.
    pub fn add_flags(command: Command) -> Command {
        command.args(flags().get_arguments().map(|flag| {
            let variable = format!("HOPWIRE_{}", flag.get_id().as_str().to_uppercase());
            flag.clone().env(variable).hide_env_values(true)
        }))
    }

    /// Completes what a command from [`Config::add_flags`] was given.
    pub fn load(matches: &ArgMatches) -> anyhow::Result<Self> {
        let Some(path) = Settings::from_arg_matches(matches)?.config else {
            return Self::merge(matches, toml::Table::new());
        };
        let read = || {
            let text = std::fs::read_to_string(&path)?;
            // The parser's own message would quote the line, which may hold a password.
            let file = text.parse().map_err(|error: toml::de::Error| {
                let line = text[..error.span().map_or(0, |span| span.start)]
                    .matches('\n')
                    .count()
                    + 1;
                anyhow!("line {line}: {}", error.message())
            })?;
            Self::merge(matches, file)
        };
        read().with_context(|| format!("cannot use the settings in {}", path.display()))
    }

    /// Settings from flags alone, for tests and benchmarks.
    pub fn from_flags<'a>(given: impl IntoIterator<Item = &'a str>) -> anyhow::Result<Self> {
        Self::load(&flags().try_get_matches_from(given)?)
    }

    /// Spells everything as flags, so that one parser checks every source.
    fn merge(matches: &ArgMatches, mut file: toml::Table) -> anyhow::Result<Self> {
        let pools = hopwire_engine::pool::take_settings(&mut file)?;
        let mut arguments = Vec::new();
        for flag in flags()
            .get_arguments()
            .filter(|flag| flag.get_id() != "config")
        {
            let (key, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            let in_file = file.remove(key).or_else(|| file.remove(long));
            let values = match (matches.value_source(key), in_file) {
                (Some(ValueSource::CommandLine | ValueSource::EnvVariable), _) => {
                    spelling(matches, flag)
                }
                (_, Some(toml::Value::Array(items))) => items.into_iter().map(as_text).collect(),
                (_, value) => value.into_iter().map(as_text).collect(),
            };
            arguments.extend(values.iter().map(|value| format!("--{long}={value}")));
        }
        if let Some(key) = file.keys().next() {
            bail!("unknown key `{key}`; `hopwire config` lists the settings");
        }
        let given = flags().try_get_matches_from(arguments).map_err(|error| {
            let text = error.to_string();
            anyhow!(
                "{}",
                text.trim_start_matches("error: ")
                    .split("\n\n")
                    .next()
                    .unwrap_or_default()
                    .trim()
            )
        })?;
        let settings = Settings::from_arg_matches(&given)?;
        settings.check().map_err(anyhow::Error::msg)?;
        Ok(Self {
            settings,
            pools,
            given,
        })
    }

    /// Opens the database, and migrates it.
    pub async fn open_store(&self) -> anyhow::Result<Store> {
        let (settings, pool) = (&self.settings, &self.pools[DEFAULT_POOL]);
        Store::open(
            &settings.data_dir,
            &settings.postgres,
            (pool.strategy, pool.shape()),
        )
        .await
    }

    /// `public` is the URL of the port that visitors use.
    pub fn base_url(&self, public: &str) -> anyhow::Result<Url> {
        let settings = &self.settings;
        let address = settings.front.tls_listen.unwrap_or(settings.front.listen);
        match &settings.base_url {
            Some(url) => Ok(url.clone()),
            None if address.ip().is_unspecified() => bail!(
                "{address} does not say what short URLs start with; add --base-url, such as \
                 https://s.example"
            ),
            None => Ok(public.parse()?),
        }
    }

    /// The settings in force, as a settings file with its secrets hidden.
    pub fn to_toml(&self) -> anyhow::Result<String> {
        let mut text = String::new();
        for flag in flags()
            .get_arguments()
            .filter(|flag| flag.get_id() != "config")
        {
            let key = flag.get_id().as_str();
            let mut values: Vec<_> = spelling(&self.given, flag)
                .iter()
                .map(|value| shown(key, value))
                .collect();
            text += &match values.pop() {
                None => format!("# {key} is not set\n"),
                Some(last) if matches!(flag.get_action(), ArgAction::Append) => {
                    values.push(last);
                    format!("{key} = {}\n", toml::Value::Array(values))
                }
                Some(value) => format!("{key} = {value}\n"),
            };
        }
        for (name, pool) in &self.pools {
            let table = if name == DEFAULT_POOL {
                "pool".into()
            } else {
                format!("pools.{name}")
            };
            text += &format!("\n[{table}]\n{}", toml::to_string(pool)?);
        }
        Ok(text)
    }
}

fn flags() -> Command {
    Settings::augment_args(
        Command::new("hopwire")
            .no_binary_name(true)
            .disable_help_flag(true),
    )
}

fn spelling(matches: &ArgMatches, flag: &Arg) -> Vec<String> {
    let values = matches
        .get_raw(flag.get_id().as_str())
        .into_iter()
        .flatten();
    values
        .map(|value| value.to_string_lossy().into_owned())
        .filter(|value| !value.is_empty())
        .collect()
}

fn as_text(value: toml::Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

fn shown(key: &str, value: &str) -> toml::Value {
    if key.ends_with("password") {
        return HIDDEN.into();
    }
    match ServiceUrl::parse(value) {
        Some(url) if key.ends_with("_url") => url.to_string().into(),
        _ => value
            .parse()
            .ok()
            .filter(|v: &toml::Value| v.is_integer() || v.is_bool())
            .unwrap_or(value.into()),
    }
}
