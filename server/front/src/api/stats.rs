//! Click statistics, as JSON and CSV.

use hopwire_core::clicks::{Breakdown, Report, Window};
use hopwire_core::link::LinkView;
use hopwire_core::{Caller, Error, Result};
use hopwire_service::Service;
use hopwire_service::checks::text_of;
use hopwire_service::links::ShownLink;
use hopwire_service::statistics::About;
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{CodePath, Query};
use super::{Answer, By, State};
use crate::http::Reply;
use hopwire_files::as_text;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StatsQuery {
    /// Moved back to a whole quarter of an hour. By default, the first click.
    #[param(format = DateTime)]
    pub from: Option<String>,
    /// Left out of the range, and moved on to a whole quarter of an hour. By default, now.
    #[param(format = DateTime)]
    pub to: Option<String>,
    /// The time zone that the series is cut in, such as `Europe/Paris`.
    #[param(default = "UTC")]
    pub tz: Option<String>,
    /// `hour`, `day` or `month`.
    #[param(default = "day")]
    pub interval: Option<String>,
    /// `json` or `csv`.
    #[param(default = "json")]
    pub format: Option<String>,
    /// For a link: its domain, if that is not the default one.
    pub domain: Option<String>,
    /// For the instance: only the links that have this tag.
    pub tag: Option<String>,
}

impl StatsQuery {
    pub fn window(&self) -> Result<Window> {
        let (from, to) = (text_of("from", &self.from)?, text_of("to", &self.to)?);
        let zone = text_of("tz", &self.tz)?;
        let interval = text_of("interval", &self.interval)?;
        Ok(Window::parse(from, to, zone, interval, Timestamp::now())?)
    }
}

/// Each breakdown adds up to `clicks`, and starts with its largest name.
#[derive(Serialize, ToSchema)]
struct Statistics<'a> {
    from: Timestamp,
    to: Timestamp,
    /// By people.
    clicks: u64,
    /// Crawlers, link previews and scripts. They are in no other figure.
    bots: u64,
    /// Distinct pairs of address and user agent: exact up to 4,000, then within 2%.
    visitors: u64,
    /// For the whole instance only.
    #[serde(skip_serializing_if = "Option::is_none")]
    links_made: Option<u64>,
    /// Every interval, with or without clicks.
    series: Vec<Interval>,
    referrers: Vec<Share<'a>>,
    browsers: Vec<Share<'a>>,
    systems: Vec<Share<'a>>,
    devices: Vec<Share<'a>>,
    languages: Vec<Share<'a>>,
    countries: Vec<Share<'a>>,
    /// For a link whose visitors were split among several targets.
    #[serde(skip_serializing_if = "Option::is_none")]
    variants: Option<Vec<Share<'a>>>,
    /// For a tag and the instance. Here a link's `clicks` are those in the range.
    #[serde(skip_serializing_if = "Option::is_none")]
    top_links: Option<Vec<LinkView<'a>>>,
}

#[derive(Serialize, ToSchema)]
struct Interval {
    start: Timestamp,
    clicks: u64,
    bots: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    links_made: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Share<'a> {
    name: &'a str,
    clicks: u64,
}

/// A link's clicks
#[utoipa::path(
    get, path = "/api/v1/links/{code}/stats", tag = "statistics", params(CodePath, StatsQuery),
    responses((status = 200, description = "The statistics", content((Statistics = "application/json"), (String = "text/csv")))),
)]
pub(super) async fn link_stats(
    service: State,
    caller: By,
    path: CodePath,
    Query(query): Query<StatsQuery>,
) -> Answer {
    if query.tag.is_some() {
        return Err(Error::invalid("tag", "belongs to /api/v1/stats, not to one link").into());
    }
    answer(
        &service,
        &caller,
        About::Link(path.on(&query.domain)),
        &query,
    )
    .await
}

/// The clicks of the instance, or of a tag
#[utoipa::path(
    get, path = "/api/v1/stats", tag = "statistics", params(StatsQuery),
    responses((status = 200, description = "The statistics", content((Statistics = "application/json"), (String = "text/csv")))),
)]
pub(super) async fn instance_stats(
    service: State,
    caller: By,
    Query(query): Query<StatsQuery>,
) -> Answer {
    if query.domain.is_some() {
        return Err(Error::invalid("domain", "belongs to one link's statistics").into());
    }
    answer(
        &service,
        &caller,
        text_of("tag", &query.tag)?.map_or(About::Instance, About::Tag),
        &query,
    )
    .await
}

pub async fn answer(
    service: &Service,
    caller: &Caller,
    about: About<'_>,
    query: &StatsQuery,
) -> Answer {
    let is_csv = match text_of("format", &query.format)? {
        Some("csv") => true,
        Some("json") | None => false,
        Some(_) => return Err(Error::invalid("format", "must be json or csv").into()),
    };
    let found = service
        .statistics
        .report(caller, about, query.window()?)
        .await?;
    let statistics = Statistics::new(about, &found.report, &found.top);
    Ok(match is_csv {
        true => Reply::new(
            StatusCode::OK,
            "text/csv; charset=utf-8",
            statistics.to_csv(),
        ),
        false => Reply::ok(&statistics),
    })
}

/// A figure that does not apply to a row is empty.
#[derive(Default, Serialize)]
struct CsvRow {
    kind: &'static str,
    name: String,
    clicks: u64,
    bots: Option<u64>,
    visitors: Option<u64>,
    links_made: Option<u64>,
}

impl<'a> Statistics<'a> {
    fn new(about: About<'_>, report: &'a Report, top: &'a [ShownLink]) -> Self {
        let is_link = matches!(about, About::Link(_));
        let made = |links| matches!(about, About::Instance).then_some(links);
        let shares = |names: &'a Breakdown| {
            Vec::from_iter(names.iter().map(|(name, clicks)| Share {
                name,
                clicks: *clicks,
            }))
        };
        let breakdowns = &report.breakdowns;
        let variants = shares(&breakdowns.variants);
        let is_split = is_link
            && variants
                .iter()
                .any(|variant| variant.name.parse::<u16>().is_ok());
        let series = report.series.iter().map(|point| Interval {
            start: point.start,
            clicks: point.counts.clicks,
            bots: point.counts.bots,
            links_made: made(point.links_made),
        });
        let top = top.iter().map(ShownLink::view);
        Self {
            from: report.from,
            to: report.to,
            clicks: report.counts.clicks,
            bots: report.counts.bots,
            visitors: report.visitors,
            links_made: made(report.links_made),
            series: series.collect(),
            referrers: shares(&breakdowns.referrers),
            browsers: shares(&breakdowns.browsers),
            systems: shares(&breakdowns.systems),
            devices: shares(&breakdowns.devices),
            languages: shares(&breakdowns.languages),
            countries: shares(&breakdowns.countries),
            variants: is_split.then_some(variants),
            top_links: (!is_link).then(|| top.collect()),
        }
    }

    fn to_csv(&self) -> Vec<u8> {
        let row = |kind, name: &str, clicks| CsvRow {
            kind,
            name: as_text(name).into(),
            clicks,
            ..CsvRow::default()
        };
        let (bots, visitors) = (Some(self.bots), Some(self.visitors));
        let total = row("total", &format!("{}/{}", self.from, self.to), self.clicks);
        let mut rows = vec![CsvRow {
            bots,
            visitors,
            links_made: self.links_made,
            ..total
        }];
        rows.extend(self.series.iter().map(|point| CsvRow {
            bots: Some(point.bots),
            links_made: point.links_made,
            ..row("series", &point.start.to_string(), point.clicks)
        }));
        for (kind, shares) in [
            ("referrer", &self.referrers[..]),
            ("browser", &self.browsers),
            ("system", &self.systems),
            ("device", &self.devices),
            ("language", &self.languages),
            ("country", &self.countries),
            ("variant", self.variants.as_deref().unwrap_or_default()),
        ] {
            rows.extend(
                shares
                    .iter()
                    .map(|share| row(kind, share.name, share.clicks)),
            );
        }
        let top = self.top_links.iter().flatten();
        rows.extend(top.map(|link| row("link", &link.short_url, link.clicks.unwrap_or(0))));

        let mut csv = csv::Writer::from_writer(Vec::new());
        rows.iter()
            .try_for_each(|row| csv.serialize(row))
            .expect("it is a vector");
        csv.into_inner().expect("it is a vector")
    }
}
