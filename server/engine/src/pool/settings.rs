//! Each pool's settings: `[pool]` for the default one, and `[pools.NAME]` for others.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use hopwire_base::values;
use hopwire_core::code::{Alphabet, Encoder, Secret, Shape, Strategy};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const DEFAULT_POOL: &str = "default";

/// By name.
pub type AllPoolSettings = BTreeMap<String, PoolSettings>;

#[derive(Clone, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolSettings {
    /// When off, every code is generated on the spot.
    pub enabled: bool,
    pub strategy: Strategy,
    pub alphabet: Alphabet,
    length: usize,
    /// For the Hashids strategy.
    #[serde(serialize_with = "hidden", skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
    /// Codes that each worker holds at least. Demand raises it.
    pub local_size: u64,
    /// Codes that Redis and the store hold at least. Demand raises it.
    pub shared_size: u64,
    /// A local pool refills below this, and every tier below the same share of its size.
    pub min_threshold: u64,
    /// Codes in a block.
    pub batch_size: u64,
    #[serde(deserialize_with = "read_duration", serialize_with = "write_duration")]
    pub generate_interval: Duration,
    #[serde(deserialize_with = "read_duration", serialize_with = "write_duration")]
    pub max_generate_time: Duration,
}

impl Default for PoolSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            strategy: Strategy::Scrambled,
            alphabet: Alphabet::Base62,
            length: 7,
            salt: None,
            local_size: 2_000,
            shared_size: 100_000,
            min_threshold: 0,
            batch_size: 1_000,
            generate_interval: Duration::from_secs(1),
            max_generate_time: Duration::from_secs(1),
        }
    }
}

impl PoolSettings {
    /// 80 MB of default codes.
    pub const MOST_CODES: u64 = 10_000_000;

    pub fn shape(&self) -> Shape {
        Shape::new(self.alphabet, self.length).expect("the length was checked")
    }

    pub fn encoder(&self, secret: &Secret) -> Encoder {
        Encoder::new(self.strategy, self.shape(), secret, self.salt.as_deref())
    }

    /// The level below which a tier of this size refills.
    pub fn threshold_of(&self, size: u64) -> u64 {
        (size * self.min_threshold).div_ceil(self.local_size)
    }

    fn read(table: toml::Value, name: &str) -> anyhow::Result<Self> {
        let has_threshold = table.get("min_threshold").is_some();
        let mut pool: Self = serde_path_to_error::deserialize(table).map_err(|error| {
            anyhow::anyhow!("{name}.{}: {}", error.path(), error.inner().message())
        })?;
        if !has_threshold {
            pool.min_threshold = pool.local_size / 2;
        }
        let Self {
            local_size,
            min_threshold,
            ..
        } = pool;
        ensure!(
            Shape::LENGTHS.contains(&pool.length),
            "{name}.length must be from 4 to 10"
        );
        for (key, value, least, most) in [
            ("local_size", local_size, 2, Self::MOST_CODES),
            ("shared_size", pool.shared_size, 1, Self::MOST_CODES),
            ("min_threshold", min_threshold, 1, Self::MOST_CODES),
            ("batch_size", pool.batch_size, 1, 100_000),
        ] {
            ensure!(
                (least..=most).contains(&value),
                "{name}.{key} must be from {least} to {most}"
            );
        }
        ensure!(
            min_threshold < local_size,
            "{name}.min_threshold ({min_threshold}) must be below {name}.local_size ({local_size})"
        );
        ensure!(
            pool.salt.is_none() || pool.strategy == Strategy::Hashids,
            "{name}.salt is only for the hashids strategy"
        );
        Ok(pool)
    }

    /// Whether the two could make the same code from different ids.
    fn overlaps(&self, other: &Self) -> bool {
        let space = |pool: &Self| {
            let strategy = if pool.strategy == Strategy::Hash {
                Strategy::Scrambled
            } else {
                pool.strategy
            };
            (strategy, pool.alphabet, pool.salt.clone())
        };
        self.length == other.length && space(self) != space(other)
    }
}

/// Takes the pools' tables out of a settings file.
pub fn take_settings(file: &mut toml::Table) -> anyhow::Result<AllPoolSettings> {
    let mut take = |key| {
        file.remove(key)
            .unwrap_or_else(|| toml::Table::new().into())
    };
    let mut pools = BTreeMap::from([(
        DEFAULT_POOL.into(),
        PoolSettings::read(take("pool"), "pool")?,
    )]);
    let named: toml::Table = take("pools")
        .try_into()
        .ok()
        .context("`pools` must hold tables: [pools.NAME]")?;
    for (name, table) in named {
        ensure!(
            name != DEFAULT_POOL,
            "write [pool] for the default pool, not [pools.default]"
        );
        let is_plain = !name.is_empty()
            && name
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        ensure!(
            is_plain,
            "the pool name {name:?} must be made of ASCII letters, digits, - and _"
        );
        let pool = PoolSettings::read(table, &format!("pools.{name}"))?;
        if let Some((other, _)) = pools.iter().find(|(_, other)| pool.overlaps(other)) {
            bail!(
                "the pools `{other}` and `{name}` could hand out the same code. Give them different \
                 lengths, or the same strategy and alphabet"
            );
        }
        pools.insert(name, pool);
    }
    Ok(pools)
}

fn read_duration<'de, D: Deserializer<'de>>(field: D) -> Result<Duration, D::Error> {
    values::duration(&String::deserialize(field)?).map_err(serde::de::Error::custom)
}

fn write_duration<S: Serializer>(duration: &Duration, field: S) -> Result<S::Ok, S::Error> {
    field.collect_str(&humantime::format_duration(*duration))
}

fn hidden<S: Serializer>(_: &Option<String>, field: S) -> Result<S::Ok, S::Error> {
    field.serialize_str(values::HIDDEN)
}
