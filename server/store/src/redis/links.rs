//! Links in Redis: the tier between a node's memory and Postgres.
//!
//! A value is a stamp, a record and the number of the record's format, or the stamp alone for "no
//! such code". It is never trusted to be fresh, so no write to Redis has to succeed and none has to
//! be undone.

use core::fmt::NumBuffer;
use std::time::Duration;

use hopwire_base::{Tasks, leak, memory};
use hopwire_core::memory::{Loaded, MISSING_TTL, Memory, Record};
use hopwire_core::{Domain, Link, LinkKey, Version};
use jiff::Timestamp;
use redis::Pipeline;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use crate::redis::Redis;

const LINK_TTL: Duration = Duration::from_secs(24 * 3_600);
/// Longer than a healthy read, and short enough that a dead holder is hardly missed.
const LOCK_TTL_MS: u64 = 200;
/// Writes that wait for Redis. Beyond this they are dropped.
const MOST_QUEUED_BYTES: usize = 32 << 20;
/// Few enough that reads on the same connection are not held up.
const LINKS_A_WRITE: usize = 1_000;

pub struct RedisLinks {
    /// Tells whether a value is still current.
    memory: &'static Memory,
    redis: &'static Redis,
    writes: mpsc::UnboundedSender<(Pipeline, SemaphorePermit<'static>)>,
    room: &'static Semaphore,
}

/// The outcome of asking to be the one node that reads a link from the store.
pub enum Claim {
    Won,
    Lost,
    /// Another node finished between the first look and the lock.
    Filled(Loaded),
}

impl RedisLinks {
    pub fn start(
        tasks: &'static Tasks,
        redis: &'static Redis,
        memory: &'static Memory,
    ) -> &'static Self {
        let (writes, mut queued) = mpsc::unbounded_channel();
        let links = leak(Self {
            memory,
            redis,
            writes,
            room: leak(Semaphore::new(memory::scaled(MOST_QUEUED_BYTES))),
        });
        tasks.spawn("Redis writer", async move {
            while let Some((commands, _room)) = queued.recv().await {
                redis.run::<()>(&commands).await;
            }
        });
        links
    }

    /// For each key, what Redis holds, if that is still current.
    pub async fn get(&self, keys: &[&LinkKey]) -> Vec<Option<Loaded>> {
        let mut commands = redis::pipe();
        self.add_get(&mut commands, keys);
        let values = if keys.is_empty() {
            None
        } else {
            self.redis.run(&commands).await
        };
        self.decode_all(keys, values.map(|(values,)| values).unwrap_or_default())
    }

    /// Locks each key and then looks again. Without Redis, every claim is won.
    pub async fn claim(&self, keys: &[&LinkKey]) -> Vec<Claim> {
        if keys.is_empty() {
            return Vec::new();
        }
        let mut commands = redis::pipe();
        for key in keys {
            commands
                .cmd("SET")
                .arg(self.name_of("lock", key))
                .arg(1)
                .arg("NX")
                .arg("PX")
                .arg(LOCK_TTL_MS);
        }
        self.add_get(&mut commands, keys);
        let mut replies: Vec<redis::Value> = self.redis.run(&commands).await.unwrap_or_default();
        let values = replies
            .pop()
            .and_then(|values| redis::from_redis_value(values).ok());
        let claim = |(index, filled)| match filled {
            Some(loaded) => Claim::Filled(loaded),
            None if replies.get(index) == Some(&redis::Value::Nil) => Claim::Lost,
            None => Claim::Won,
        };
        self.decode_all(keys, values.unwrap_or_default())
            .into_iter()
            .enumerate()
            .map(claim)
            .collect()
    }

    pub fn fill_and_unlock(&self, loaded: &[Loaded]) {
        let (mut commands, now, mut bytes) = (redis::pipe(), Timestamp::now(), 0);
        if let Some(stamp) = loaded.iter().map(|one| one.stamp).max() {
            self.redis.note_version(&mut commands, stamp);
        }
        for Loaded { key, stamp, record } in loaded {
            bytes += add_set(
                &mut commands,
                &self.name_of("link", key),
                *stamp,
                record,
                now,
            );
        }
        commands
            .cmd("DEL")
            .arg(Vec::from_iter(
                loaded.iter().map(|one| self.name_of("lock", &one.key)),
            ))
            .ignore();
        self.enqueue(commands, bytes);
    }

    /// Writes links in the background, as they were at `stamp`.
    pub fn fill(&self, links: &[impl std::borrow::Borrow<Link>], stamp: Version) {
        let (now, mut record) = (Timestamp::now(), Vec::new());
        for chunk in links.chunks(LINKS_A_WRITE) {
            let (mut commands, mut bytes) = (Pipeline::with_capacity(chunk.len() + 1), 0);
            self.redis.note_version(&mut commands, stamp);
            for link in chunk.iter().map(|link| link.borrow()) {
                record.clear();
                Record::write(link, &mut record);
                let name = self.name("link", link.id.domain(), link.code.as_str());
                bytes += add_set(&mut commands, &name, stamp, &record, now);
            }
            self.enqueue(commands, bytes);
        }
    }

    /// Waits until the queue of writes is half empty, so that warm-up leaves room for creates.
    pub async fn make_room(&self) {
        drop(
            self.room
                .acquire_many(memory::scaled(MOST_QUEUED_BYTES) as u32 / 2)
                .await,
        );
    }

    fn enqueue(&self, commands: Pipeline, bytes: usize) {
        // The library's buffers weigh about as much again as what they hold.
        if let Ok(room) = self.room.try_acquire_many(2 * bytes as u32) {
            let _ = self.writes.send((commands, room));
        }
    }

    fn add_get(&self, commands: &mut Pipeline, keys: &[&LinkKey]) {
        commands.cmd("MGET").arg(Vec::from_iter(
            keys.iter().map(|key| self.name_of("link", key)),
        ));
    }

    fn decode_all(
        &self,
        keys: &[&LinkKey],
        mut values: Vec<Option<Vec<u8>>>,
    ) -> Vec<Option<Loaded>> {
        values.resize(keys.len(), None);
        keys.iter()
            .zip(values)
            .map(|(key, value)| self.decode(key, &value?))
            .collect()
    }

    fn decode(&self, key: &LinkKey, value: &[u8]) -> Option<Loaded> {
        let (memory, (stamp, rest)) = (self.memory, value.split_first_chunk()?);
        // The first release has no number, and takes the byte for damage.
        let record = match rest {
            [] => rest,
            [record @ .., Record::FORMAT] if !record.is_empty() => record,
            _ => return None,
        };
        let is_whole = |found: Record<'_>| {
            found.as_bytes() == record
                && found.checked_steering().is_some()
                && memory.hasher.of_key(key).is_of(found)
        };
        let loaded = Loaded {
            key: key.clone(),
            stamp: Version(u64::from_le_bytes(*stamp)),
            record: record.into(),
        };
        ((record.is_empty() || loaded.record().is_some_and(is_whole)) && memory.is_current(&loaded))
            .then_some(loaded)
    }

    fn name_of(&self, kind: &str, key: &LinkKey) -> String {
        self.name(kind, key.domain, key.code.as_str())
    }

    fn name(&self, kind: &str, domain: Domain, code: &str) -> String {
        let mut number = NumBuffer::new();
        let (prefix, domain) = (&self.redis.prefix, domain.0.format_into(&mut number));
        // Only what is in braces picks the shard, so a link stays with its lock and in order with it.
        let (open, close) = if self.redis.is_cluster() {
            (":{", "}")
        } else {
            (":", "")
        };
        [prefix, ":", kind, open, domain, ":", code, close].concat()
    }
}

/// Adds the command that stores one value, and returns its size.
fn add_set(
    commands: &mut Pipeline,
    name: &str,
    stamp: Version,
    record: &[u8],
    now: Timestamp,
) -> usize {
    let ttl_ms = match Record::read(record) {
        None => MISSING_TTL.as_millis() as i64,
        Some(record) => {
            // The jitter keeps links that were filled together from expiring together.
            let ttl = LINK_TTL.as_millis() as i64;
            let left = record
                .expires_at()
                .map_or(i64::MAX, |end| end.as_millisecond() - now.as_millisecond());
            left.min(fastrand::i64(ttl * 9 / 10..=ttl))
        }
    };
    if ttl_ms > 0 {
        let format: &[u8] = if record.is_empty() {
            &[]
        } else {
            &[Record::FORMAT]
        };
        let value = [&stamp.0.to_le_bytes(), record, format].concat();
        commands
            .cmd("SET")
            .arg(name)
            .arg(value)
            .arg("PX")
            .arg(ttl_ms)
            .ignore();
    } else {
        commands.cmd("DEL").arg(name).ignore();
    }
    name.len() + record.len()
}
