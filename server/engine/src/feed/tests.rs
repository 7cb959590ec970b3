use jiff::Timestamp;

use super::*;
use crate::testing::{Ground, key, on_ground};

async fn cache(ground: Ground, code: &str) {
    let stamp = ground.memory.stamp();
    ground.memory.keep_links(
        &ground.store.links_by_key(&[&key(code)]).await.unwrap(),
        stamp,
    );
    assert!(ground.cached(code).is_some());
}

#[test]
fn catching_up_drops_what_another_node_has_edited_and_nothing_else() {
    on_ground("", async |ground| {
        let (feed, ..) = ground.feed().await;
        for code in ["edited", "kept"] {
            ground.commit_elsewhere(code, "old").await;
            feed.catch_up().await.unwrap();
            cache(ground, code).await;
        }
        let version = ground.commit_elsewhere("edited", "new").await;
        feed.catch_up().await.unwrap();
        assert_eq!(feed.position(), version);
        assert_eq!(
            ["edited", "kept"].map(|code| ground.cached(code)),
            [None, Some("old".into())]
        );
        assert_eq!(feed.resets.load(Relaxed), 0);
    });
}

#[test]
fn a_changed_table_is_read_again() {
    on_ground("", async |ground| {
        let (feed, registry, _) = ground.feed().await;
        let blocked = ground
            .store
            .block_hosts(&["bad.example".into()], None, Timestamp::now())
            .await;
        assert_eq!(feed.after_change(blocked).await, Ok(true));
        assert!(registry.now().blocked.lists("bad.example"));
        assert_eq!(
            feed.after_change(Err(WriteError::Conflict)).await,
            Ok(false)
        );
    });
}

#[test]
fn a_gap_in_the_feed_drops_the_whole_cache() {
    on_ground("", async |ground| {
        let (feed, ..) = ground.feed().await;
        ground.commit_elsewhere("a", "old").await;
        feed.catch_up().await.unwrap();
        cache(ground, "a").await;
        ground.store.skip_feed_to(Version(100)).await.unwrap();
        feed.catch_up().await.unwrap();
        assert_eq!((feed.position(), ground.cached("a")), (Version(100), None));
    });
}

#[test]
fn a_version_that_is_given_twice_makes_the_feed_skip_past_all_that_were_seen() {
    on_ground("", async |ground| {
        let (feed, ..) = ground.feed().await;
        let seen = ground.commit_elsewhere("a", "old").await;
        feed.catch_up().await.unwrap();
        cache(ground, "a").await;
        feed.apply_own(seen, seen, &[]);
        assert_eq!(ground.cached("a"), None);
        feed.catch_up().await.unwrap();
        assert!(ground.store.feed_state().await.unwrap().head.0 >= seen.0 + SKIP_AFTER_LOSS);
    });
}
