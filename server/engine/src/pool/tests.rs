use std::collections::HashSet;

use hopwire_core::{Code, ErrorKind};

use super::*;
use crate::testing::{on_ground, until};

const SMALL: &str = "[pool]\nlocal_size = 100\nshared_size = 500\nbatch_size = 50\n";

async fn acquire(pool: &'static Pool, slot: Slot, count: usize) -> Result<Vec<Code>> {
    let mut codes = Vec::new();
    pool.acquire(slot, count, &mut codes).await.map(|()| codes)
}

#[test]
fn no_code_comes_twice_from_any_tier_or_after_a_restart() {
    on_ground(SMALL, async |ground| {
        let mut seen = HashSet::new();
        for _start in 0..2 {
            let pools = ground.start_pools().await;
            let pool = pools.get(None).unwrap();
            until(|| pool.status().local.size >= 200).await;
            for slot in [Slot::Worker(0), Slot::Background] {
                // More than a local pool can have, so that the rest are made on the spot.
                let codes = acquire(pool, slot, 1_000).await.unwrap();
                assert!(codes.into_iter().all(|code| seen.insert(code)));
            }
            let status = pool.status();
            assert!(status.local.codes_served >= 200 && status.codes_made_on_the_spot > 0);
            pools.stop().await.unwrap();
        }
        assert_eq!(seen.len(), 4_000);
    });
}

#[test]
fn a_code_that_a_link_has_is_passed_over() {
    on_ground(
        "[pool]\nenabled = false\nstrategy = 'sequential'",
        async |ground| {
            let pool = ground.start_pools().await.get(None).unwrap();
            let first = pool.encoder.encode(0..3);
            let first = Vec::from_iter(first.codes().map(Code::trusted));
            ground.commit_elsewhere(first[1].as_str(), "taken").await;
            assert_eq!(
                acquire(pool, Slot::Background, 2).await.unwrap(),
                [first[0].clone(), first[2].clone()]
            );
        },
    );
}

#[test]
fn an_acquire_that_cannot_be_met_takes_nothing() {
    on_ground("[pool]\nenabled = false\nlength = 4", async |ground| {
        let space = ground.pools[DEFAULT_POOL].encoder(&ground.store.secret);
        ground
            .store
            .reserve(&space.to_string(), space.capacity() - 3)
            .await
            .unwrap();
        let pool = ground.start_pools().await.get(None).unwrap();
        let refusal = acquire(pool, Slot::Background, 4).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::CodesSpent);
        assert_eq!(acquire(pool, Slot::Background, 3).await.unwrap().len(), 3);
    });
}
