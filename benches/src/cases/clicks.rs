//! A click's way from a worker's buffer into a run and a rollup.

use std::convert::Infallible;
use std::hint::black_box;
use std::net::Ipv4Addr;
use std::sync::Mutex;

use hopwire_core::LinkId;
use hopwire_core::clicks::{Buffer, Classifier, Clicks, Node, Rollup, Subject, Visit, run};

use super::{BROWSER, Entries, SECRET};
use crate::Case;

const CLICKS: usize = Buffer::MOST_CLICKS;
const NOW: i64 = 1_800_000_000;

pub fn add(entries: &mut Entries) {
    entries.gated("clicks/record", CLICKS, || {
        let buffer = Mutex::new(Buffer::default());
        Case::new(move || record(&mut buffer.lock().expect("nothing panics")))
    });
    entries.gated("clicks/classify", CLICKS, || {
        let (buffer, classifier) = (recorded(), Mutex::new(Classifier::new(&SECRET)));
        Case::new(move || {
            drop(black_box(classify(
                &mut classifier.lock().expect("nothing panics"),
                &buffer,
            )))
        })
    });
    entries.gated("clicks/fold", CLICKS, || {
        let clicks = classify(&mut Classifier::new(&SECRET), &recorded());
        Case::new(move || {
            let mut rollup = Rollup::default();
            rollup.add(&clicks.list, &clicks.names);
            let Ok(()) = Node::ROOT.split(
                &clicks.list,
                || (),
                |_, sorted| {
                    black_box(run::encode(sorted, &clicks.names));
                    Ok::<_, Infallible>(())
                },
            );
            black_box(rollup.encode());
        })
    });
}

fn record(buffer: &mut Buffer) {
    let (mut random, referrers) = (
        fastrand::Rng::with_seed(1),
        ["", "https://news.example/", "https://chat.example/"],
    );
    buffer.clear();
    for _ in 0..CLICKS {
        buffer.record(&Visit {
            subject: Subject::first(LinkId(random.u64(..1_000_000))),
            variant: 0,
            unix_second: NOW,
            address: Ipv4Addr::from_bits(random.u32(..)).into(),
            user_agent: BROWSER.as_bytes(),
            referrer: referrers[random.usize(..3)].as_bytes(),
            accept_language: b"en-GB,en;q=0.9",
            country: b"",
        });
    }
}

fn recorded() -> Buffer {
    let mut buffer = Buffer::default();
    record(&mut buffer);
    buffer
}

fn classify(classifier: &mut Classifier, buffer: &Buffer) -> Clicks {
    let mut clicks = Clicks::default();
    classifier.classify(buffer, |_| None, &mut clicks);
    clicks
}
