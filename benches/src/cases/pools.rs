//! Each tier of a pool, alone and from two threads.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Duration;

use hopwire_core::pool::Slot;
use hopwire_engine::pool::Pool;
use hopwire_rigs::{Postgres, Redis};

use super::{Entries, RUNTIME, node};
use crate::Case;

/// What one lease brings.
const LEASE_CODES: usize = 4_000;
const LEASES: usize = 5;
const ACQUIRES: usize = LEASES * LEASE_CODES;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);
static REDIS: LazyLock<Redis> = LazyLock::new(Redis::start);

pub fn add(entries: &mut Entries) {
    entries.gated("pool/local", ACQUIRES, local);
    entries.timed_only("pool/local, contended", 2 * ACQUIRES, || {
        local().contended()
    });
    entries.gated("pool/on the spot", ACQUIRES, || acquires(pool(&[])));
    entries.timed_only("pool/on the spot, contended", 2 * ACQUIRES, || {
        acquires(pool(&[])).contended()
    });
    for (tier, has_redis) in [("table", false), ("redis", true)] {
        entries.timed_only(&format!("pool/{tier} lease"), LEASES, move || {
            leases(has_redis)
        });
        entries.timed_only(
            &format!("pool/{tier} lease, contended"),
            2 * LEASES,
            move || leases(has_redis).contended(),
        );
    }
}

fn pool(flags: &[String]) -> &'static Pool {
    node(flags)
        .parts
        .pools
        .get(None)
        .expect("there is a default pool")
}

fn acquires(pool: &'static Pool) -> Case {
    Case::new(move || {
        RUNTIME.block_on(async {
            let mut codes = Vec::new();
            for _ in 0..ACQUIRES {
                pool.acquire(Slot::Background, 1, &mut codes)
                    .await
                    .expect("there are codes");
                black_box(codes.pop());
            }
        });
    })
}

fn local() -> Case {
    let pool = pool(&[]);
    acquires(pool).after(move || {
        generate(pool);
        lease(pool);
    })
}

fn leases(has_redis: bool) -> Case {
    let database = POSTGRES.create_database(&format!("pool_{}", fastrand::u32(..)));
    let redis = has_redis.then(|| format!("--redis-url={}", REDIS.url()));
    let pool = pool(&Vec::from_iter(
        redis
            .into_iter()
            .chain([format!("--database-url={database}")]),
    ));
    Case::new(move || lease(pool)).after(move || {
        pool.clear_locals();
        generate(pool);
    })
}

fn generate(pool: &'static Pool) {
    RUNTIME
        .block_on(pool.generate(ACQUIRES as u64, Duration::MAX))
        .expect("the store is up");
}

fn lease(pool: &Pool) {
    for _ in 0..LEASES {
        assert!(
            RUNTIME.block_on(pool.refill(Slot::Background, LEASE_CODES as u64)),
            "the shared tier ran dry"
        );
    }
}
