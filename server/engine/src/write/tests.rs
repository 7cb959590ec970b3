use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use hopwire_core::link::Details;
use hopwire_core::pool::PoolId;
use hopwire_core::{Code, Domain, ErrorKind, Target};

use super::*;
use crate::testing::{Ground, key, on_ground};

const ON_THE_SPOT: &str = "[pool]\nenabled = false\nstrategy = 'sequential'";

async fn start(ground: Ground, outbox_limit: usize) -> &'static Writer {
    let (
        Ground {
            tasks,
            store,
            memory,
            ..
        },
        (feed, registry, reuse),
    ) = (ground, ground.feed().await);
    // As after a warm-up, so that the writer takes unknown codes for free.
    memory.filter.build(0).finish();
    let pools = ground.start_pools().await;
    Writer::start(
        tasks,
        WriterParts {
            store,
            memory,
            registry,
            feed,
            reuse,
            pools,
            redis: None,
            outbox_limit,
        },
    )
}

fn draft(alias: Option<&str>, target: &str) -> Draft {
    Draft {
        by: Caller::ADMIN,
        domain: Domain::DEFAULT,
        alias: alias.map(Code::trusted),
        target: Target::trusted(target),
        details: Details::default(),
        pool: PoolId(0),
        may_reuse: true,
        idempotency: None,
        imported: None,
    }
}

async fn create(writer: &'static Writer, alias: Option<&str>, target: &str) -> Outcome {
    writer
        .create(Slot::Background, vec![draft(alias, target)])
        .await?
        .remove(0)
}

#[test]
fn writes_that_wait_share_a_commit_and_each_gets_its_own_answer() {
    on_ground(ON_THE_SPOT, async |ground| {
        let writer = start(ground, 1).await;
        let targets = Vec::from_iter((0..200).map(|n| format!("to-{n}")));
        let outcomes = join_all(targets.iter().map(|target| create(writer, None, target))).await;
        for (outcome, target) in outcomes.into_iter().zip(&targets) {
            let link = outcome.unwrap().link;
            assert_eq!(ground.cached(link.code.as_str()).as_ref(), Some(target));
            assert_eq!(
                ground.store.links_by_key(&[&link.key()]).await.unwrap(),
                [(*link).clone()]
            );
        }
        assert!(writer.commits.load(Relaxed) < 200);
    });
}

#[test]
fn a_code_that_another_node_took_is_drawn_again_and_an_alias_is_refused() {
    on_ground(ON_THE_SPOT, async |ground| {
        let writer = start(ground, 1).await;
        let (pool, mut next) = (writer.parts.pools.at(PoolId(0)), Vec::new());
        pool.acquire(Slot::Background, 1, &mut next).await.unwrap();
        pool.give_back(Slot::Background, next[0].clone());
        for code in [next[0].as_str(), "an-alias"] {
            ground.commit_elsewhere(code, "theirs").await;
        }
        let made = create(writer, None, "ours").await.unwrap();
        assert!(made.is_new && made.link.code != next[0]);
        assert_eq!(writer.conflicts.load(Relaxed), 1);
        let refusal = create(writer, Some("an-alias"), "ours")
            .await
            .err()
            .unwrap();
        assert_eq!(
            (refusal.kind, refusal.field()),
            (ErrorKind::Conflict, Some("code"))
        );
    });
}

#[test]
fn a_rehearsal_stores_nothing() {
    on_ground(ON_THE_SPOT, async |ground| {
        let writer = start(ground, 1).await;
        let outcomes = writer
            .rehearse(vec![draft(Some("a"), "x"), draft(Some("a"), "y")])
            .await;
        assert!(
            outcomes
                .unwrap()
                .iter()
                .map(Result::is_ok)
                .eq([true, false])
        );
        assert_eq!(ground.store.feed_state().await.unwrap().links, 0);
    });
}

#[test]
fn while_kafka_is_too_far_behind_only_creates_are_refused() {
    on_ground(ON_THE_SPOT, async |ground| {
        ground.store.attach_kafka().await.unwrap();
        let writer = start(ground, 1).await;
        create(writer, Some("a"), "x").await.unwrap();
        writer.parts.feed.catch_up().await.unwrap();
        assert_eq!(
            create(writer, None, "y").await.err().unwrap().kind,
            ErrorKind::Unavailable
        );
        let mut deleted = writer
            .edit(Caller::ADMIN, [key("a")], Edit::deletion())
            .await
            .unwrap();
        assert!(deleted.remove(0).unwrap().link.is_deleted);
    });
}
