mod agents;
mod bots;
mod crowd;
mod formats;
mod windows;

use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;

use super::sketch::{Sketch, VISITOR_BITS};
use super::*;
use crate::LinkId;
use crate::code::Secret;

const CHROME: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36";
const VISIT: Visit<'static> = Visit {
    subject: Subject::first(LinkId(1)),
    variant: 0,
    unix_second: 1_900_000_000,
    address: IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)),
    user_agent: CHROME.as_bytes(),
    referrer: b"",
    accept_language: b"",
    country: b"",
};

/// As a worker and the collector would.
fn classify<'a>(visits: impl IntoIterator<Item = Visit<'a>>) -> Clicks {
    let mut classifier = Classifier::new(&Secret([7; 16]));
    let (mut buffer, mut clicks) = (Buffer::default(), Clicks::default());
    let mut visits = visits.into_iter().peekable();
    while let Some(visit) = visits.next() {
        buffer.record(&visit);
        if buffer.is_full() || visits.peek().is_none() {
            classifier.classify(&buffer, |_| None, &mut clicks);
            buffer.clear();
        }
    }
    clicks
}

fn report(clicks: &Clicks, [from, to, zone, interval]: [&str; 4]) -> Result<Report, WindowError> {
    let [from, to, zone, interval] =
        [from, to, zone, interval].map(|text| Some(text).filter(|text| !text.is_empty()));
    let now = Timestamp::from_second(VISIT.unix_second).unwrap();
    let window = Window::parse(from, to, zone, interval, now)?;
    let (mut series, mut rollup) = (Series::default(), Rollup::default());
    series.add(&clicks.list);
    rollup.add(&clicks.list, &clicks.names);
    Report::new(&window, window.range(), &series, &Series::default(), rollup)
}

/// Browser, system, device, referrer, language, country and variant.
fn names(visit: Visit<'_>) -> Vec<String> {
    let breakdowns = report(&classify([visit]), [""; 4]).unwrap().breakdowns;
    breakdowns
        .all()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.to_string())
        .collect()
}

#[test]
fn user_agents_give_browser_system_and_device() {
    for (user_agent, expected) in [
        (CHROME, ["Chrome", "Windows", "desktop"]),
        (
            "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
            ["Firefox", "Linux", "desktop"],
        ),
        (
            "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Mobile/15E148 Safari/604.1",
            ["Mobile Safari", "iOS", "mobile"],
        ),
        (
            "Mozilla/5.0 (iPad; CPU OS 17_2 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.2 Mobile/15E148 Safari/604.1",
            ["Mobile Safari", "iOS", "tablet"],
        ),
        (
            "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
            ["Chrome", "Android", "tablet"],
        ),
        // A phone whose name ends like a bot's.
        (
            "Mozilla/5.0 (Linux; Android 11; CUBOT X50) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Mobile Safari/537.36",
            ["Chrome Mobile", "Android", "mobile"],
        ),
        ("Mozilla/5.0 (Toaster) Gecko/1", ["unknown"; 3]),
    ] {
        let names = names(Visit {
            user_agent: user_agent.as_bytes(),
            ..VISIT
        });
        assert_eq!(names[..3], expected, "{user_agent}");
    }
}

#[test]
fn referrers_give_their_host() {
    let long = format!("https://example.com/{}", "a".repeat(4_000));
    let long_host = format!("https://{}.com/", "a".repeat(4_000));
    for (referrer, host) in [
        (&b""[..], "direct"),
        (b"https://WWW.Example.com:8443/a/b?c=d", "example.com"),
        (b"http://t.co/x", "t.co"),
        (b"https://user:secret@example.com?q", "example.com"),
        (b"android-app://com.slack/", "com.slack"),
        (b"https://example.com/\xff\xfe", "example.com"),
        (long.as_bytes(), "example.com"),
        (long_host.as_bytes(), "unknown"),
        (b"https://\xff\xfe/", "unknown"),
        (b"https://=1+1/", "unknown"),
        (b"not a url", "unknown"),
    ] {
        assert_eq!(names(Visit { referrer, ..VISIT })[3], host);
    }
}

#[test]
fn languages_and_countries_are_codes_or_unknown() {
    for (accept_language, country, expected) in [
        ("de-CH,de;q=0.9,en;q=0.8", "ch", ["de", "CH"]),
        ("FIL", "PH", ["fil", "PH"]),
        ("*", "XX", ["unknown"; 2]),
        ("english", "T1", ["unknown"; 2]),
        ("", "USA", ["unknown"; 2]),
    ] {
        let (accept_language, country) = (accept_language.as_bytes(), country.as_bytes());
        assert_eq!(
            names(Visit {
                accept_language,
                country,
                ..VISIT
            })[4..6],
            expected
        );
    }
}

#[test]
fn each_variant_has_its_clicks() {
    let clicks = classify([2, 0, 2, 255].map(|variant| Visit { variant, ..VISIT }));
    let variants = report(&clicks, [""; 4]).unwrap().breakdowns.variants;
    assert_eq!(
        variants,
        [("2".into(), 2), ("255".into(), 1), ("none".into(), 1)]
    );
}

#[test]
fn a_visitor_is_an_address_with_a_user_agent() {
    let mapped = Visit {
        address: "::ffff:192.0.2.1".parse().unwrap(),
        ..VISIT
    };
    let elsewhere = Visit {
        address: "2001:db8::1".parse().unwrap(),
        ..VISIT
    };
    let clicks = classify([
        VISIT,
        VISIT,
        mapped,
        elsewhere,
        Visit {
            user_agent: b"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/133.0",
            ..VISIT
        },
    ]);
    assert_eq!(report(&clicks, [""; 4]).unwrap().visitors, 3);
}

#[test]
fn a_flood_of_names_is_counted_in_a_bounded_rollup() {
    let texts: Vec<_> = (0..30_000)
        .map(|n| {
            (
                format!("App{n}x/1 CFNetwork/1 Mozilla/5.0 Gecko"),
                format!("https://site{n}.example/"),
            )
        })
        .collect();
    let flood = texts.iter().map(|(agent, referrer)| Visit {
        user_agent: agent.as_bytes(),
        referrer: referrer.as_bytes(),
        ..VISIT
    });
    let usual = [Visit {
        referrer: b"https://t.co/",
        ..VISIT
    }; 2];
    let late = [
        Visit {
            user_agent: b"curl/8.5.0",
            ..VISIT
        },
        Visit {
            user_agent: b"Mozilla/5.0 (iPhone) Mobile/15E148",
            ..VISIT
        },
    ];
    let clicks = classify(usual.into_iter().chain(flood).chain(usual).chain(late));

    let mut rollup = Rollup::default();
    rollup.add(&clicks.list, &clicks.names);
    assert!(rollup.encode().len() < 40_000);
    let report = report(&clicks, [""; 4]).unwrap();
    assert_eq!(
        report.counts,
        Counts {
            clicks: 30_005,
            bots: 1
        }
    );
    for names in report.breakdowns.all() {
        assert_eq!(names.iter().map(|(_, clicks)| clicks).sum::<u64>(), 30_005);
    }
    let Breakdowns {
        browsers,
        devices,
        referrers,
        ..
    } = report.breakdowns;
    assert_eq!(browsers.len(), 500);
    assert!(browsers.contains(&("Chrome".into(), 4)) && devices.contains(&("mobile".into(), 1)));
    assert_eq!((referrers.len(), &referrers[1]), (500, &("t.co".into(), 4)));
}

#[test]
fn a_buffer_that_is_full_of_texts_still_counts_clicks() {
    let (mut buffer, mut clicks) = (Buffer::default(), Clicks::default());
    while buffer.has_room_for_a_click() {
        let referrer = format!("https://{:0200}.example/", buffer.len());
        buffer.record(&Visit {
            referrer: referrer.as_bytes(),
            ..VISIT
        });
    }
    Classifier::new(&Secret([7; 16])).classify(&buffer, |_| None, &mut clicks);
    assert!(clicks.names.texts().len() < 700);
    let Breakdowns {
        browsers,
        referrers,
        ..
    } = report(&clicks, [""; 4]).unwrap().breakdowns;
    assert_eq!(browsers, [("Chrome".into(), Buffer::MOST_CLICKS as u64)]);
    assert_eq!(referrers[0].0, "unknown");
}

#[test]
fn visitors_are_exact_while_few_and_then_within_two_percent() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut whole = Sketch::default();
    let mut count = 0;
    for more in [1, 999, 3_000, 200, 6_000, 70_000, 120_000, 1_000_000] {
        let (mut part, mut stored) = (Sketch::default(), Vec::new());
        (0..more).for_each(|_| part.insert(random.u32(..1 << VISITOR_BITS)));
        part.store(&mut stored);
        whole.absorb(&stored);
        whole.absorb(&stored);
        count += more;
        let allowed = if count <= 4_000 { 0 } else { count / 50 };
        assert!(
            whole.count().abs_diff(count) <= allowed,
            "{} for {count}",
            whole.count()
        );
    }
}
