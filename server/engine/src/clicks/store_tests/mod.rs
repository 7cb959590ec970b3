//! The fold and the reads, on both databases, against a plain list of the clicks.

mod faults;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use hopwire_base::{leak, values};
use hopwire_core::LinkId;
use hopwire_core::clicks::{
    Batch, BatchId, Click, Clicks, Counts, Grain, Node, Quarter, Report, Subject, Window,
};
use hopwire_rigs::Postgres;
use hopwire_store::Store;
use hopwire_store::clicks::{ClickTables, Kind, open_file};

use super::fold::{Fold, Limits};
use super::pending::Pending;
use super::read;
use super::retention::Retention;
use crate::pool::PoolSettings;

/// So that a few thousand clicks reach every depth of the tree, and rollups.
const TINY: Limits = Limits {
    node_bytes: 700,
    node_runs: 3,
    busy_clicks: 30,
};
const DAY: u32 = Grain::Day.quarters();
const START: u32 = 22_003 * DAY;
const DAYS: u32 = 40;
const ALL: Range<Quarter> = Quarter(START)..Quarter(START + DAYS * DAY);

fn on_both_stores(test: impl Fn(ClickTables)) {
    let (folder, postgres) = (tempfile::tempdir().unwrap(), Postgres::start());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for database in [None, Some(format!("--database-url={}", postgres.url()))] {
        let settings = values::from_flags(
            database
                .as_deref()
                .into_iter()
                .chain(["--database-timeout=1m"]),
        );
        let pool = PoolSettings::default();
        test(runtime.block_on(async {
            let store = leak(
                Store::open(folder.path(), &settings, (pool.strategy, pool.shape()))
                    .await
                    .unwrap(),
            );
            match store.is_shared() {
                true => ClickTables::new(&*store.db),
                false => ClickTables::new(leak(open_file(folder.path()).unwrap())),
            }
        }));
    }
}

fn link(number: u64) -> Subject {
    Subject::first(LinkId(number))
}

/// Batches move through the days. Link 0 is the busiest, and link 1 has been taken anew.
fn batches(stream: u64, count: u32) -> Vec<Batch> {
    let mut random = fastrand::Rng::with_seed(stream);
    let batch = |number: u32| {
        let mut clicks = Clicks::default();
        for _ in 0..random.usize(1..120) {
            let link = [
                0,
                0,
                1,
                random.u64(..8),
                random.u64(..60),
                random.u64(..4) << 48 | 77,
            ][random.usize(..6)];
            let mut name =
                |prefix: &str| clicks.names.place(&format!("{prefix}{}", random.u8(..5)));
            let names = [
                "browser\tsystem\tdevice",
                "referrer",
                "language",
                "country",
                "variant",
            ]
            .map(&mut name);
            clicks.list.push(Click {
                link: LinkId(link),
                generation: (link == 1 && number > count / 2).into(),
                is_bot: random.u8(..10) == 0,
                quarter: Quarter(START + number * (DAYS - 1) * DAY / count + random.u32(..4) * 23),
                visitor: random.u32(..700) * 700_001,
                names,
            });
        }
        Batch {
            id: BatchId {
                stream,
                number: number.into(),
            },
            clicks,
        }
    };
    (0..count).map(batch).collect()
}

fn fold_all<'a>(fold: &mut Fold, batches: impl IntoIterator<Item = &'a Batch>) {
    let mut pending = Pending::default();
    for batch in batches {
        pending.add(batch);
        fold.append(&mut pending).unwrap();
        while fold.tidy().unwrap() {}
    }
}

/// Of one link or more, or with none of the instance.
fn report(
    tables: &ClickTables,
    subjects: &[Subject],
    range: Range<Quarter>,
) -> (Report, Vec<(Subject, u64)>) {
    let [from, to] = [range.start, range.end].map(|end| end.start().to_string());
    let window = Window::parse(
        Some(&from),
        Some(&to),
        Some("Asia/Kathmandu"),
        None,
        range.end.start(),
    )
    .unwrap();
    let figures = match subjects {
        [] => read::instance(tables, range.clone()).unwrap(),
        _ => read::links(tables, subjects.to_vec(), range.clone()).unwrap(),
    };
    (
        Report::new(
            &window,
            range,
            &figures.series,
            &figures.links_made,
            figures.rollup,
        )
        .unwrap(),
        figures.top,
    )
}

fn chosen(batches: &[Batch], subjects: &[Subject], range: &Range<Quarter>) -> Clicks {
    let mut clicks = Clicks::default();
    batches
        .iter()
        .for_each(|batch| clicks.append(&batch.clicks));
    clicks.list.retain(|click| {
        range.contains(&click.quarter)
            && (subjects.is_empty() || subjects.contains(&click.subject()))
    });
    clicks
}

#[track_caller]
fn assert_exact(
    tables: &ClickTables,
    batches: &[Batch],
    subjects: &[Subject],
    range: Range<Quarter>,
) {
    let (clicks, (report, top)) = (
        chosen(batches, subjects, &range),
        report(tables, subjects, range),
    );
    assert_eq!(report.counts, Counts::of(&clicks.list));
    for point in &report.series {
        let day = point.start..point.start + Duration::from_secs(86_400);
        let count = clicks
            .list
            .iter()
            .filter(|click| day.contains(&click.quarter.start()))
            .count();
        assert_eq!(point.counts.clicks + point.counts.bots, count as u64);
    }
    let people = || clicks.list.iter().filter(|click| !click.is_bot);
    assert_eq!(
        report.visitors as usize,
        HashSet::<_>::from_iter(people().map(|click| click.visitor)).len()
    );
    let (mut names, mut links) = (BTreeMap::new(), BTreeMap::new());
    for click in people() {
        let texts = click
            .names
            .iter()
            .flat_map(|&name| clicks.names.texts()[name as usize].split('\t'));
        texts.for_each(|text| *names.entry(text).or_default() += 1);
        *links.entry(click.subject()).or_default() += 1;
    }
    assert_eq!(
        BTreeMap::from_iter(
            report
                .breakdowns
                .all()
                .into_iter()
                .flatten()
                .map(|(name, clicks)| (&**name, *clicks))
        ),
        names
    );
    let mut links = Vec::from_iter(links);
    links.sort_by_key(|&(_, clicks)| std::cmp::Reverse(clicks));
    assert!(top.iter().take(10).eq(links.iter().take(10)));
}

fn assert_totals(tables: &ClickTables, batches: &[Batch]) {
    let subjects = [
        link(0),
        link(1),
        Subject {
            generation: 1,
            ..link(1)
        },
        link(33),
        link(1 << 48 | 77),
        link(999),
    ];
    let expected =
        subjects.map(|subject| Counts::of(&chosen(batches, &[subject], &ALL).list).clicks);
    assert_eq!(read::totals(tables, &subjects).unwrap(), expected);
    // As on a page, where neighbours are read together.
    let page = Vec::from_iter(subjects.into_iter().chain((0..100).map(link)));
    assert!(read::totals(tables, &page).unwrap().starts_with(&expected));
    assert_eq!(
        read::most_clicked(tables, 70).unwrap()[0],
        (link(0), expected[0])
    );
}

#[test]
fn every_report_equals_a_plain_count_though_batches_repeat_and_overtake() {
    on_both_stores(|tables| {
        let batches = batches(1, 60);
        let mut fold = Fold::new(tables.clone(), TINY);
        fold_all(
            &mut fold,
            batches[..30]
                .iter()
                .chain(&batches[40..])
                .chain(&batches[25..45]),
        );
        let mut pending = Pending::default();
        batches.iter().for_each(|batch| pending.add(batch));
        assert_eq!(fold.append(&mut pending).unwrap(), 0);

        let deep = tables
            .sizes(&Vec::from_iter(Node::path(LinkId(33)).skip(3)))
            .unwrap();
        assert!(!deep.is_empty() && !tables.totals(&[link(0)], &[], |_| {}).unwrap().is_empty());
        let (mut random, tag) = (
            fastrand::Rng::with_seed(2),
            Vec::from_iter((0..2_000).step_by(3).map(link)),
        );
        let mut quarter = || Quarter(random.u32(ALL.start.0..ALL.end.0));
        for range in (0..8)
            .map(|_| (quarter(), quarter()))
            .map(|(a, b)| a.min(b)..Quarter(a.max(b).0 + 1))
            .chain([ALL])
        {
            for subjects in [&[][..], &[link(0)], &[link(1)], &[link(33)], &tag] {
                assert_exact(&tables, &batches, subjects, range.clone());
            }
        }
        assert_totals(&tables, &batches);
    });
}

#[test]
fn age_takes_detail_and_then_clicks_but_never_a_total() {
    on_both_stores(|tables| {
        let (batches, mut fold) = (batches(1, 40), Fold::new(tables.clone(), TINY));
        fold_all(&mut fold, &batches);
        let days = |count: u64| Duration::from_secs(count * 86_400);
        let mut age = |clicks| {
            fold.expire(
                Retention {
                    clicks,
                    detail: days(5),
                },
                ALL.end.start(),
            )
            .unwrap();
            while fold.tidy().unwrap() {}
        };
        let rows = |kind, end| {
            let mut rows = 0;
            tables
                .rollups(link(0), kind, Quarter(0)..end, |_, _| {
                    rows += 1;
                    Ok(())
                })
                .unwrap();
            rows
        };
        let day = |number| Quarter(START + number * DAY);
        assert!(rows(Kind::Rollup(Grain::Quarter), day(35)) > 0);
        age(None);
        assert_eq!(rows(Kind::Rollup(Grain::Quarter), day(35)), 0);
        assert_exact(
            &tables,
            &batches,
            &[link(0)],
            day(3)..Quarter(day(37).0 + 40),
        );

        let cut = Quarter(day(3).0 + 40)..day(30);
        let (report, _) = report(&tables, &[link(0)], cut.clone());
        assert_eq!(
            report.counts,
            Counts::of(&chosen(&batches, &[link(0)], &cut).list)
        );
        for names in report.breakdowns.all() {
            assert_eq!(
                names.iter().map(|(_, clicks)| clicks).sum::<u64>(),
                report.counts.clicks
            );
            assert!(names.iter().any(|(name, _)| name == "unknown"));
        }

        assert!(!tables.nodes_with_clicks_before(day(30)).unwrap().is_empty());
        age(Some(days(10)));
        assert_eq!(tables.nodes_with_clicks_before(day(30)).unwrap(), []);
        assert_eq!(
            rows(Kind::Series, day(13)) + rows(Kind::Rollup(Grain::Day), day(30)),
            0
        );
        for subjects in [&[][..], &[link(0)], &[link(33)]] {
            assert_exact(&tables, &batches, subjects, day(30)..ALL.end);
        }
        assert_totals(&tables, &batches);
    });
}
