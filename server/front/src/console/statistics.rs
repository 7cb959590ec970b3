//! Clicks, for a link's page and the overview.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use askama::Template;
use hopwire_core::clicks::{Counts, Report};
use hopwire_core::{Link, Result};
use hopwire_service::Service;
use hopwire_service::checks::text_of;
use hopwire_service::links::ShownLink;
use hopwire_service::statistics::About;

use super::chart::Chart;
use super::form::Form;
use super::link::Shown;
use super::user::User;
use super::{Answer, State, address, assets, download, range, render, text};
use crate::api::stats;

/// The CSV has them all.
const MOST_NAMES: usize = 50;

#[derive(Template)]
#[template(path = "statistics.html")]
pub struct Statistics<'a> {
    user: &'a User,
    pub query: Form,
    report: Report,
    is_instance: bool,
    interval: String,
    breakdowns: Vec<Breakdown>,
}

impl askama::filters::HtmlSafe for Statistics<'_> {}

struct Breakdown {
    title: &'static str,
    /// For the stylesheet and the script.
    kind: &'static str,
    shares: Vec<Share>,
}

#[derive(Default)]
struct Share {
    name: String,
    note: String,
    page: Option<String>,
    clicks: u64,
    share: f64,
}

impl Breakdown {
    fn new(
        title: &'static str,
        kind: &'static str,
        total: u64,
        shares: impl Iterator<Item = Share>,
    ) -> Self {
        let with_share = |share: Share| Share {
            share: share.clicks as f64 / total.max(1) as f64,
            ..share
        };
        Self {
            title,
            kind,
            shares: shares.map(with_share).collect(),
        }
    }

    /// What a full bar stands for.
    fn most(&self) -> u64 {
        self.shares
            .iter()
            .map(|share| share.clicks)
            .fold(1, u64::max)
    }
}

impl<'a> Statistics<'a> {
    /// `link` is the one that it is about, if any.
    pub async fn read(
        service: &Service,
        user: &'a User,
        about: About<'_>,
        link: Option<&Link>,
        mut query: Form,
    ) -> Result<Self> {
        let asked = range::parameters(user, &query).and_then(|asked| asked.window().map(|_| asked));
        let mut asked = asked.or_else(|problem| {
            query.problem = Some(problem.into());
            range::parameters(user, &Form::default())
        })?;
        let read = async |asked: &stats::StatsQuery| {
            service
                .statistics
                .report(&user.caller, about, asked.window()?)
                .await
        };
        let mut found = read(&asked).await?;
        // Only now is it known when the first click was.
        if asked.from.is_none() && found.report.series.len() > range::MOST_BARS {
            asked.interval = Some("month".into());
            found = read(&asked).await?;
        }
        let (report, top) = (found.report, found.top);

        let total = report.counts.clicks;
        let by = &report.breakdowns;
        let mut breakdowns = vec![match link {
            Some(link) => split_results(link, &report),
            None => Breakdown::new("Top links", "links", total, top.iter().map(top_link)),
        }];
        for (title, kind, names) in [
            ("Referrers", "referrer", &by.referrers),
            ("Countries", "region", &by.countries),
            ("Devices", "device", &by.devices),
            ("Browsers", "browser", &by.browsers),
            ("Systems", "system", &by.systems),
            ("Languages", "language", &by.languages),
        ] {
            let shares = names.iter().take(MOST_NAMES).map(|(name, clicks)| {
                let name = match (kind, name.as_str()) {
                    ("device", "tv") => "TV".into(),
                    ("device", name) | (_, name @ ("direct" | "unknown" | "other")) => {
                        text::capitalised(name)
                    }
                    (_, name) => name.into(),
                };
                Share {
                    name,
                    clicks: *clicks,
                    ..Share::default()
                }
            });
            breakdowns.push(Breakdown::new(title, kind, total, shares));
        }
        breakdowns.retain(|breakdown| !breakdown.shares.is_empty());
        let is_instance = matches!(about, About::Instance);
        let interval = asked.interval.unwrap_or_default();
        Ok(Self {
            user,
            query,
            report,
            is_instance,
            interval,
            breakdowns,
        })
    }

    fn chart(&self) -> Chart {
        let (tick, label) = match self.interval.as_str() {
            "hour" => ("%H:%M", "%a %-d %b, %H:%M"),
            "day" => ("%-d %b", "%a %-d %b %Y"),
            _ => ("%b %Y", "%B %Y"),
        };
        let points = self.report.series.iter();
        let times = |pattern| {
            points
                .clone()
                .map(|point| self.user.format(&point.start, pattern))
                .collect()
        };
        let values = |of: fn(Counts) -> u64| {
            points
                .clone()
                .map(|point| Some(of(point.counts) as f64))
                .collect()
        };
        Chart {
            kind: "bars",
            unit: "count",
            ticks: times(tick),
            labels: times(label),
            series: vec![
                ("Clicks", values(|counts| counts.clicks)),
                ("Bots", values(|counts| counts.bots)),
            ],
        }
    }

    /// This page, with only its subject and these parameters.
    fn with(&self, parameters: &[(&str, &str)]) -> String {
        let subject = ["link", "tag"].map(|name| (name, self.query.get(name)));
        address(self.user.uri.path(), &[&subject[..], parameters].concat())
    }

    /// Addresses, labels and which is chosen.
    fn ranges(&self) -> [(String, &'static str, bool); 6] {
        range::CHOICES.map(|(choice, label)| {
            (
                self.with(&[("range", choice)]),
                label,
                choice == range::choice(&self.query),
            )
        })
    }

    fn csv_address(&self) -> String {
        let range = ["range", "from", "to"].map(|name| (name, self.query.get(name)));
        self.with(&[&range[..], &[("csv", "1")]].concat())
    }
}

fn top_link(link: &ShownLink) -> Share {
    let link = link.view();
    let note = link
        .title
        .as_deref()
        .unwrap_or(text::without_scheme(link.url))
        .into();
    Share {
        name: link.label(),
        note,
        page: Some(link.page("")),
        clicks: link.clicks.unwrap_or(0),
        share: 0.0,
    }
}

/// Clicks are counted by the id of their variant, which the link may no longer have.
fn split_results(link: &Link, report: &Report) -> Breakdown {
    let counted = report.breakdowns.variants.iter();
    let mut clicks: BTreeMap<NonZeroU16, u64> = counted
        .filter_map(|(id, clicks)| Some((id.parse().ok()?, *clicks)))
        .collect();
    let variants = link.details.rules.iter().flat_map(|rule| {
        let weights: f64 = rule
            .split
            .iter()
            .map(|variant| f64::from(variant.weight))
            .sum();
        rule.split
            .iter()
            .map(move |variant| (variant, f64::from(variant.weight) / weights))
    });
    let mut shares = Vec::from_iter(variants.map(|(variant, weight)| Share {
        name: text::without_scheme(&variant.url).into(),
        note: format!("set to {}", text::percent(&weight)),
        clicks: variant.id.and_then(|id| clicks.remove(&id)).unwrap_or(0),
        ..Share::default()
    }));
    shares.extend(clicks.into_iter().map(|(id, clicks)| Share {
        name: format!("Variant {id}"),
        note: "removed; the history has its URL".into(),
        clicks,
        ..Share::default()
    }));
    Breakdown::new(
        "A/B results",
        "variants",
        shares.iter().map(|share| share.clicks).sum(),
        shares.into_iter(),
    )
}

pub async fn csv(service: &Service, user: &User, about: About<'_>, query: &Form) -> Answer {
    let asked = stats::StatsQuery {
        format: Some("csv".into()),
        ..range::parameters(user, query)?
    };
    download(
        stats::answer(service, &user.caller, about, &asked).await?,
        "clicks.csv",
    )
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    user: &'a User,
    statistics: Statistics<'a>,
}

pub async fn overview(service: State, user: User, query: Form) -> Answer {
    let tag = query.text("tag");
    let about = text_of("tag", &tag)?.map_or(About::Instance, About::Tag);
    if query.has("csv") {
        return csv(&service, &user, about, &query).await;
    }
    let statistics = Statistics::read(&service, &user, about, None, query).await?;
    render(
        statistics.query.status(),
        &Overview {
            user: &user,
            statistics,
        },
    )
}
