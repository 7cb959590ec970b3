//! Adds up what the nodes' rate limiters have counted.

use std::time::Duration;

use super::Redis;

/// Enough to spread the counts over a Redis Cluster's shards, and few enough to batch them.
const SHARD_GROUPS: u64 = 256;

/// Adds microseconds to each key's debt, by Redis's clock, and returns the debts.
const ADD_DEBTS: &str = "
    local time = redis.call('TIME')
    local now, debts = time[1] * 1000000 + time[2], {}
    for i, key in ipairs(KEYS) do
        debts[i] = math.max(0, (redis.call('GET', key) or 0) - now) + ARGV[i]
        redis.call('SET', key, string.format('%.0f', now + debts[i]), 'PX', math.floor(debts[i] / 1000) + 1)
    end
    return debts";

impl Redis {
    /// Adds the time that each subject has spent, and tells `learn` its place in `spent` and its debt
    /// in the whole cluster. It stops if Redis does not answer.
    pub async fn add_debts(
        &self,
        kind: &str,
        spent: &[(u64, Duration)],
        learn: impl Fn(usize, Duration),
    ) {
        // A script's keys must be on one shard, so on a cluster each group gets a script of its own.
        let groups = if self.is_cluster() { SHARD_GROUPS } else { 1 };
        let group_of = |&place: &usize| spent[place].0 % groups;
        let mut places = Vec::from_iter(0..spent.len());
        places.sort_unstable_by_key(group_of);
        for chunk in places.chunks(1_000) {
            let mut scripts = redis::pipe();
            for members in chunk.chunk_by(|one, next| group_of(one) == group_of(next)) {
                let (prefix, group) = (&self.prefix, group_of(&members[0]));
                scripts.cmd("EVAL").arg(ADD_DEBTS).arg(members.len());
                for (subject, _) in members.iter().map(|&place| spent[place]) {
                    scripts.arg(format!("{prefix}:limit:{kind}:{{{group}}}:{subject:x}"));
                }
                for (_, time) in members.iter().map(|&place| spent[place]) {
                    scripts.arg(time.as_micros() as u64);
                }
            }
            let Some(debts) = self.run::<Vec<Vec<u64>>>(&scripts).await else {
                return;
            };
            for (&place, debt) in chunk.iter().zip(debts.into_iter().flatten()) {
                learn(place, Duration::from_micros(debt));
            }
        }
    }
}
