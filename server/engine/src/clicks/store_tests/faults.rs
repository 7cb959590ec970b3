use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use async_trait::async_trait;
use hopwire_base::leak;
use hopwire_store::{Database, Dialect, EachRow, Sql, StoreError, WriteError};

use super::*;
use crate::clicks::pending::LinksMade;

#[test]
fn folds_that_race_count_once_and_a_reader_never_sees_clicks_vanish() {
    on_both_stores(|tables| {
        let (batches, is_done) = (batches(1, 40), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut last = 0;
                while !is_done.load(Relaxed) {
                    // With nodes this small, merges can outrun a reader.
                    if let Ok(figures) = read::links(&tables, vec![link(0), link(2), link(64)], ALL)
                    {
                        let clicks = figures.series.sum(ALL).clicks;
                        assert!(clicks >= last && clicks == figures.rollup.clicks());
                        last = clicks;
                    }
                    std::thread::yield_now();
                }
            });
            let fold = |skip| {
                scope.spawn({
                    let (tables, batches) = (&tables, &batches);
                    move || fold_all(&mut Fold::new(tables.clone(), TINY), &batches[skip..])
                })
            };
            let results = [0, 0, 20].map(fold).map(|thread| thread.join());
            is_done.store(true, Relaxed);
            assert!(results.iter().all(Result::is_ok));
        });
        assert_exact(&tables, &batches, &[], ALL);
        assert_exact(&tables, &batches, &[link(0), link(2)], ALL);
        assert_totals(&tables, &batches);
    });
}

/// Fails one call. A write that fails may have committed.
struct Flaky {
    db: &'static dyn Database,
    calls_left: AtomicUsize,
}

impl Flaky {
    fn admit(&self) -> Result<(), StoreError> {
        (self.calls_left.fetch_sub(1, Relaxed) != 0)
            .then_some(())
            .ok_or(StoreError::new("failed on purpose"))
    }
}

#[async_trait]
impl Database for Flaky {
    fn dialect(&self) -> &'static Dialect {
        self.db.dialect()
    }

    async fn read(&self, sql: Sql<'_>, each: &mut EachRow<'_>) -> Result<(), StoreError> {
        self.admit()?;
        self.db.read(sql, each).await
    }

    async fn write(&self, steps: &[Sql<'_>], each: &mut EachRow<'_>) -> Result<(), WriteError> {
        self.admit().map_err(WriteError::NotCommitted)?;
        self.db.write(steps, each).await?;
        self.admit().map_err(WriteError::OutcomeUnknown)
    }

    async fn index_fingerprints(&self) -> Result<(), StoreError> {
        self.db.index_fingerprints().await
    }

    fn is_up(&self) -> bool {
        true
    }
}

#[test]
fn a_store_call_that_fails_at_any_point_loses_and_doubles_nothing() {
    on_both_stores(|tables| {
        let flaky = leak(Flaky {
            db: tables.db,
            calls_left: 0.into(),
        });
        let mut fold = Fold::new(
            ClickTables {
                db: flaky,
                ..tables.clone()
            },
            TINY,
        );
        let (batches, mut pending, mut failures) = (batches(1, 90), Pending::default(), 0);
        for (place, batch) in batches.iter().enumerate() {
            flaky.calls_left.store(place * 7 % 30, Relaxed);
            pending.add(batch);
            pending.add_links(
                ALL.start,
                LinksMade::Event {
                    stream: 9,
                    place: place as u64 / 2,
                },
            );
            // After a failure, the next batch joins those that are still pending.
            let appended = fold.append(&mut pending);
            let tidied = (0..3).try_for_each(|_| fold.tidy().map(drop));
            failures += usize::from(appended.and(tidied).is_err());
        }
        flaky.calls_left.store(usize::MAX, Relaxed);
        fold.append(&mut pending).unwrap();
        assert!(failures > 30);
        assert_exact(&tables, &batches, &[], ALL);
        assert_totals(&tables, &batches);
        // The store's own count takes over where the events end.
        [50, 48]
            .into_iter()
            .for_each(|links| pending.add_links(ALL.start, LinksMade::UpTo(links)));
        assert_eq!(report(&tables, &[], ALL).0.links_made, 45);
        Fold::new(tables.clone(), TINY)
            .append(&mut pending)
            .unwrap();
        assert_eq!(report(&tables, &[], ALL).0.links_made, 50);
    });
}
