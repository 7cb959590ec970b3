use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;
use proptest::prelude::*;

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

/// As a worker and the collector would, all within one second.
fn classify<'a>(visits: impl IntoIterator<Item = Visit<'a>>) -> Clicks {
    let mut classifier = Classifier::new(&Secret([7; 16]));
    let (mut buffer, mut clicks) = (Buffer::default(), Clicks::default());
    let mut visits = visits.into_iter().peekable();
    while let Some(visit) = visits.next() {
        buffer.record(&visit);
        if buffer.is_full() || visits.peek().is_none() {
            classifier.classify(&buffer, VISIT.unix_second, |_| None, &mut clicks);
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
        .iter()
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
        ("", ["unknown"; 3]),
    ] {
        let names = names(Visit {
            user_agent: user_agent.as_bytes(),
            ..VISIT
        });
        assert_eq!(names[..3], expected, "{user_agent}");
    }
}

#[test]
fn crawlers_previews_and_scripts_are_bots() {
    for bot in [
        "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
        "WhatsApp/2.24.1 A",
        "TelegramBot (like TwitterBot)",
        "facebookexternalhit/1.1",
        "Mozilla/5.0 (compatible; Discordbot/2.0; +https://discordapp.com)",
        "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        "curl/8.5.0",
        "Wget/1.21",
    ] {
        let report = report(
            &classify([Visit {
                user_agent: bot.as_bytes(),
                ..VISIT
            }]),
            [""; 4],
        )
        .unwrap();
        assert_eq!(
            (report.counts, report.visitors),
            (Counts { clicks: 0, bots: 1 }, 0),
            "{bot}"
        );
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
    let [.., variants] = report(&clicks, [""; 4]).unwrap().breakdowns;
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
            user_agent: b"",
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
                format!("App{n}x/1 CFNetwork/1"),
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
            user_agent: b"Mozilla/5.0 (iPhone)",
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
    for names in &report.breakdowns {
        assert_eq!(names.iter().map(|(_, clicks)| clicks).sum::<u64>(), 30_005);
    }
    let [browsers, _, devices, referrers, ..] = report.breakdowns;
    assert_eq!(
        browsers[0].0, "unknown",
        "the effort to name agents is limited"
    );
    assert!(browsers.contains(&("Chrome".into(), 4)) && devices.contains(&("mobile".into(), 1)));
    assert_eq!((referrers.len(), &referrers[1]), (500, &("t.co".into(), 4)));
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

fn series(times: &[&str], window: [&str; 4]) -> Vec<(String, u64)> {
    let at = |time: &&str| Visit {
        unix_second: time.parse::<Timestamp>().unwrap().as_second(),
        ..VISIT
    };
    let points = report(&classify(times.iter().map(at)), window)
        .unwrap()
        .series;
    points
        .iter()
        .map(|point| {
            (
                point.start.strftime("%m-%d %R").to_string(),
                point.counts.clicks,
            )
        })
        .collect()
}

#[test]
fn intervals_follow_the_zone_across_a_clock_change() {
    let times = [
        "2030-03-10T02:30:00Z",
        "2030-03-10T05:00:00Z",
        "2030-03-11T03:59:59Z",
        "2030-03-11T04:00:00Z",
    ];
    let check = |window, expected: &[(&str, u64)]| {
        let expected: Vec<_> = expected
            .iter()
            .map(|&(start, clicks)| (start.to_owned(), clicks))
            .collect();
        assert_eq!(series(&times, window), expected, "{window:?}");
    };
    let end = "2030-03-12T04:00:00Z";
    check(
        ["", end, "America/New_York", "day"],
        &[("03-09 05:00", 1), ("03-10 05:00", 2), ("03-11 04:00", 1)],
    );
    check(
        ["2030-02-28T00:00:00Z", end, "Europe/Paris", "month"],
        &[("01-31 23:00", 0), ("02-28 23:00", 4)],
    );
    check(
        [
            "2030-03-11T03:20:00Z",
            "2030-03-11T04:16:00Z",
            "Asia/Kathmandu",
            "hour",
        ],
        &[("03-11 03:15", 2), ("03-11 04:15", 0)],
    );
    // Havana skips midnight that day.
    check(
        ["", end, "America/Havana", "day"],
        &[("03-09 05:00", 1), ("03-10 05:00", 2), ("03-11 04:00", 1)],
    );
}

#[test]
fn a_year_of_intervals_rises_in_zones_with_odd_clocks() {
    for zone in [
        "Australia/Lord_Howe",
        "Pacific/Apia",
        "America/Sao_Paulo",
        "America/St_Johns",
        "America/Havana",
    ] {
        for (interval, about) in [("hour", 8_784), ("day", 366), ("month", 12)] {
            let window = [
                "2011-03-01T00:00:00Z",
                "2012-03-01T00:00:00Z",
                zone,
                interval,
            ];
            let series = report(&Clicks::default(), window).unwrap().series;
            assert!(series.is_sorted_by(|a, b| a.start < b.start), "{window:?}");
            assert!(series.len().abs_diff(about) <= 2, "{window:?}");
        }
    }
}

#[test]
fn a_bad_window_names_its_cause() {
    for (window, error) in [
        (["2030-01-01", "", "", ""], WindowError::Time("from")),
        (["", "2030-01-01T00:00:00", "", ""], WindowError::Time("to")),
        (
            ["1969-12-31T00:00:00Z", "", "", ""],
            WindowError::Year("from"),
        ),
        (
            ["", "9999-01-01T00:00:00Z", "", ""],
            WindowError::Year("to"),
        ),
        (
            ["2030-01-02T00:00:00Z", "2030-01-02T00:00:00Z", "", ""],
            WindowError::Order,
        ),
        (["", "", "Mars/Olympus", ""], WindowError::Zone),
        (["", "", "", "week"], WindowError::Interval),
        (
            ["2020-01-01T00:00:00Z", "", "", "hour"],
            WindowError::Points,
        ),
    ] {
        assert_eq!(report(&Clicks::default(), window), Err(error));
    }
}

#[test]
fn a_message_with_a_bad_line_is_refused_whole() {
    let heading = r#"{"stream":"ab","batch":3,"clicks":1,"names":["unknown"]}"#;
    let read = |line: &str| Batch::from_json_lines(format!("{heading}\n{line}\n").as_bytes());
    assert_eq!(
        read("[1,0,900,5,[0,0,0,0,0]]").unwrap().id,
        BatchId {
            stream: 0xab,
            number: 3
        }
    );
    for line in [
        "",
        "[1,0,900,5,[0,0,0,0,1]]",
        "[1,0,-1,5,[0,0,0,0,0]]",
        "[1,0,900,4000000000,[0,0,0,0,0]]",
        "[18446744073709551615,0,900,5,[0,0,0,0,0]]",
        "[1,0,900,5,[0,0,0,0,0]] x",
    ] {
        assert!(read(line).is_err(), "{line}");
    }
}

fn any_clicks() -> impl Strategy<Value = Clicks> {
    let link = prop_oneof![0..4_u64, 0..1_u64 << 63];
    let visitor = proptest::option::of(0..1_u32 << VISITOR_BITS);
    let click = (
        link,
        prop_oneof![Just(0), any::<u16>()],
        0..Quarter::END.0,
        visitor,
        any::<[u8; 5]>(),
    );
    proptest::collection::vec(click, 0..100).prop_map(|clicks| {
        let mut names = Names::default();
        let list = clicks
            .into_iter()
            .map(|(link, generation, quarter, visitor, texts)| Click {
                link: LinkId(link),
                generation,
                is_bot: visitor.is_none(),
                quarter: Quarter(quarter),
                visitor: visitor.unwrap_or(0),
                names: texts.map(|text| names.place(&format!("é\"\n{text}"))),
            });
        Clicks {
            list: list.collect(),
            names,
        }
    })
}

fn spelled_out(clicks: &Clicks) -> Vec<(Click, [&str; 5])> {
    let spell = |click: &Click| {
        click
            .names
            .map(|name| clicks.names.texts()[name as usize].as_str())
    };
    clicks
        .list
        .iter()
        .map(|click| {
            (
                Click {
                    names: [0; 5],
                    ..*click
                },
                spell(click),
            )
        })
        .collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_batch_survives_the_spool_and_kafka(clicks in any_clicks(), damage: prop::sample::Index) {
        let batch = Batch { id: BatchId { stream: u64::MAX, number: 9 }, clicks };
        let mut bytes = batch.to_bytes();
        for read in [Batch::from_bytes(batch.id, &bytes)?, Batch::from_json_lines(&batch.to_json_lines())?] {
            prop_assert_eq!(read.id, batch.id);
            prop_assert_eq!(spelled_out(&read.clicks), spelled_out(&batch.clicks));
        }
        *damage.get_mut(&mut bytes) ^= 1;
        prop_assert!(Batch::from_bytes(batch.id, &bytes).is_err());
    }

    #[test]
    fn a_number_is_new_once_in_any_order(numbers in proptest::collection::vec(0..40_u64, 0..100)) {
        let (mut seen, mut model) = (Seen::default(), std::collections::HashSet::new());
        for number in numbers {
            prop_assert_eq!(seen.insert(number), model.insert(number));
        }
    }

    #[test]
    fn a_cover_holds_each_quarter_once(start in 0..5_000_u32, length in 0..5_000_u32) {
        let mut quarters = Vec::new();
        for (grain, part) in Grain::cover(Quarter(start)..Quarter(start + length)) {
            prop_assert_eq!(grain.floor(part.start)..grain.floor(part.end), part.clone());
            quarters.extend(part.start.0..part.end.0);
        }
        quarters.sort_unstable();
        prop_assert!(quarters.into_iter().eq(start..start + length));
    }
}
