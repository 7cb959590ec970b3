use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use hopwire_core::feed::Change;

use super::Loader;
use crate::testing::{Ground, key, on_ground};

fn loader(ground: Ground) -> &'static Loader {
    Loader::start(ground.tasks, ground.store, ground.memory, None, 1)
}

async fn load(loader: &'static Loader, code: &str) -> Option<String> {
    let loaded = loader.load(&key(code)).await.unwrap();
    loaded
        .record()
        .map(|record| String::from_utf8_lossy(record.target()).into())
}

#[test]
fn each_code_is_read_once_however_many_ask_and_is_then_cached() {
    on_ground("", async |ground| {
        let (loader, codes) = (loader(ground), ["a", "b", "c"]);
        for code in codes {
            ground.commit_elsewhere(code, &format!("to-{code}")).await;
        }
        let asked = Vec::from_iter(codes.into_iter().cycle().take(300));
        let targets = join_all(asked.iter().map(|code| load(loader, code))).await;
        assert!(
            targets
                .into_iter()
                .eq(asked.iter().map(|code| Some(format!("to-{code}"))))
        );
        assert_eq!(ground.store.lookups.load(Relaxed), 3);
        assert_eq!(ground.cached("b").unwrap(), "to-b");
    });
}

#[test]
fn an_unknown_code_is_remembered_until_the_feed_says_that_it_exists() {
    on_ground("", async |ground| {
        let loader = loader(ground);
        assert_eq!(
            [load(loader, "a").await, load(loader, "a").await],
            [None, None]
        );
        assert_eq!(ground.store.lookups.load(Relaxed), 1);

        let version = ground.commit_elsewhere("a", "made").await;
        ground.memory.apply(
            version,
            &[Change::Created {
                key: key("a"),
                reusable: None,
            }],
        );
        assert_eq!(load(loader, "a").await.unwrap(), "made");
    });
}
