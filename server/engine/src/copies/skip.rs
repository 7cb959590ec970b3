//! Moves a restored store's counters past the numbers that it gave out after the copy was taken.
//!
//! Nothing may be left that knows those numbers, so the clock decides. Each skip grows with time,
//! which puts a second restore of one backup past the first as well.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{bail, ensure};
use hopwire_core::Version;
use hopwire_core::code::{Alphabet, Encoder, Shape, Strategy};
use hopwire_store::{Counters, Store};
use jiff::{SignedDuration, Timestamp};

use crate::pool::AllPoolSettings;

const FEWEST_CODES: u64 = 100_000_000;
/// Times the root of the backup's age in seconds. A steady rate would be either too low for a
/// burst or, after a month, far past the 13 billion ids whose creates are fastest.
const CODES_A_ROOT_SECOND: f64 = 4_000_000.0;

/// The start of 2026, when no store existed.
const FEED_EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);
/// Twice what Postgres commits. A version has 44 bits in the statistics, which lasts 55 years.
const VERSIONS_A_MILLISECOND: u64 = 10;
/// Far above the ids that starting nodes reserve, and inside their 61 bits for centuries.
const BLOCKS_A_MICROSECOND: u64 = 100;
/// Clocks of two machines may differ by this much.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(1);

/// What is known of the time since the backup.
#[derive(Default)]
pub struct Known {
    /// The operator's bound on the codes that any one space has issued.
    pub skip: Option<u64>,
    /// How far the installation had come, if its later data can still be read.
    pub later: Option<Counters>,
    /// Perhaps nothing was lost, as after a failover, and nodes may keep their caches and sessions.
    pub may_be_whole: bool,
}

impl Known {
    pub fn after_restore(skip: Option<u64>, later: Option<Counters>) -> Self {
        Self {
            skip,
            later,
            may_be_whole: false,
        }
    }
}

/// What became of a code space that a pool uses.
pub struct Skipped {
    pub space: String,
    pub codes: u64,
    pub left: u64,
}

pub async fn skip_codes(
    store: &Store,
    pools: &AllPoolSettings,
    made_at: Timestamp,
    known: &Known,
) -> anyhow::Result<Vec<Skipped>> {
    let now = Timestamp::now();
    ensure!(
        now + CLOCK_SLACK > made_at.max(FEED_EPOCH),
        "it is from {made_at:.0}, and this machine's clock says {now:.0}; set the clock, which \
         decides how many codes are skipped"
    );
    let since = |time| Duration::try_from(now.duration_since(time)).unwrap_or_default();
    let (feed, stored) = (store.feed_state().await?, store.counters().await?.sequences);
    let usual = usual_skip(since(made_at), feed.links).max(known.skip.unwrap_or(0));
    let in_backup = |name: &str| stored.get(name).copied().unwrap_or(0);
    let later = |name: &str| {
        let later = known.later.as_ref()?;
        Some(later.sequences.get(name).copied().unwrap_or(0))
    };

    let (capacities, in_use) = spaces(store, pools).await?;
    let (mut sequences, mut skipped, mut too_small) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (space, capacity) in capacities {
        let (from, reached) = (in_backup(&space), later(&space));
        let (left, is_used) = (capacity.saturating_sub(from), in_use.contains(&space));
        let codes = match known.skip {
            _ if usual <= left / 2 => usual,
            Some(skip) if is_used => skip,
            None if is_used && left > 0 && reached.is_none() => {
                too_small.push(format!("{space} has {left} codes left"));
                continue;
            }
            _ => 0,
        };
        let to = (from.saturating_add(codes).max(reached.unwrap_or(0))).min(capacity);
        if is_used {
            skipped.push(Skipped {
                space: space.clone(),
                codes: to.saturating_sub(from),
                left: capacity - to,
            });
        }
        sequences.extend((to > from).then_some((space, to)));
    }
    if !too_small.is_empty() {
        bail!(
            "{}, too few to skip {usual} as usual. Add --skip COUNT, well above the codes that \
             were issued since the backup, with those that an earlier restore of it skipped",
            too_small.join(" and ")
        );
    }

    // Clicks on a lost link may still wait in a spool or in Kafka, under its id.
    let aliases = in_backup("aliases") + usual_skip(since(made_at), feed.links);
    // Redis may still list lost blocks, which must not pass for new ones.
    let blocks = now.as_microsecond() as u64 * BLOCKS_A_MICROSECOND;
    for (name, to) in [("aliases", aliases), ("blocks", blocks)] {
        sequences.insert(name.into(), to.max(later(name).unwrap_or(0)));
    }
    // Stamps in Redis and the ids of events carry versions.
    let by_clock = Version(since(FEED_EPOCH).as_millis() as u64 * VERSIONS_A_MILLISECOND);
    let head = known
        .later
        .as_ref()
        .map_or(feed.head, |later| Version(later.head).max(feed.head));
    let version = by_clock.max(head.next());
    store
        .skip_to((!known.may_be_whole).then_some(version), &sequences)
        .await?;
    Ok(skipped)
}

/// A store with many links may well have made as many again.
fn usual_skip(age: Duration, links: u64) -> u64 {
    FEWEST_CODES + links + (CODES_A_ROOT_SECOND * age.as_secs_f64().sqrt()) as u64
}

/// The capacity of each code space, and the spaces that pools use. A pool may have been added
/// after the backup, and may be added again after the restore, so the first has all that it can.
async fn spaces(
    store: &Store,
    pools: &AllPoolSettings,
) -> anyhow::Result<(BTreeMap<String, u64>, BTreeSet<String>)> {
    let mut capacities = BTreeMap::new();
    for alphabet in [Alphabet::Base62, Alphabet::Base58, Alphabet::Base36] {
        for shape in Shape::LENGTHS.filter_map(|length| Shape::new(alphabet, length)) {
            for strategy in [Strategy::Scrambled, Strategy::Sequential, Strategy::Hashids] {
                let encoder = Encoder::new(strategy, shape, &store.secret, None);
                capacities.insert(encoder.to_string(), encoder.capacity());
            }
        }
    }
    let configured = pools.values().map(|pool| pool.encoder(&store.secret));
    let mut in_use = BTreeSet::from_iter(configured.map(|encoder| encoder.to_string()));
    in_use.extend(store.pool_spaces().await?);
    // The name of a Hashids space ends in its salt, on which its capacity does not depend.
    let unsalted = |space: &str| space.rsplit_once('-').map(|(start, _)| start.to_owned());
    for space in &in_use {
        let alike = (capacities.iter()).find(|(other, _)| unsalted(other) == unsalted(space));
        if let Some((_, &capacity)) = alike {
            capacities.entry(space.clone()).or_insert(capacity);
        }
    }
    Ok((capacities, in_use))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// docs/backup.md has these figures.
    #[test]
    fn the_skip_grows_with_age_and_a_months_stays_among_the_fast_ids() {
        let millions = |seconds| usual_skip(Duration::from_secs(seconds), 0) / 1_000_000;
        let ages = [60, 3_600, 86_400, 30 * 86_400];
        assert_eq!(ages.map(millions), [130, 340, 1_275, 6_539]);
    }
}
