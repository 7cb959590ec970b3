use super::*;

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
