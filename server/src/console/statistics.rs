//! Clicks, for a link's page and the overview.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use askama::Template;
use hopwire_core::Link;
use hopwire_core::clicks::{Counts, Report};

use super::chart::Chart;
use super::form::Form;
use super::link::Shown;
use super::user::User;
use super::{Answer, State, address, assets, download, range, render, text};
use crate::api::extract::text_of;
use crate::api::{LinkView, stats};
use crate::clicks::Scope;
use crate::node::Node;
use crate::problem::Problem;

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
    pub async fn read(
        node: &Node,
        user: &'a User,
        scope: Scope<'_>,
        mut query: Form,
    ) -> Result<Self, Problem> {
        let asked = range::parameters(user, &query).and_then(|asked| asked.window().map(|_| asked));
        let mut asked = asked.or_else(|problem| {
            query.problem = Some(problem);
            range::parameters(user, &Form::default())
        })?;
        let reports = &node.clicks.reports;
        let (mut report, mut top) = reports.report(&node.store, scope, asked.window()?).await?;
        // Only now is it known when the first click was.
        if asked.from.is_none() && report.series.len() > range::MOST_BARS {
            asked.interval = Some("month".into());
            (report, top) = reports.report(&node.store, scope, asked.window()?).await?;
        }

        let total = report.counts.clicks;
        let by = &report.breakdowns;
        let mut breakdowns = vec![match scope {
            Scope::Link(link) => split_results(link, &report),
            _ => Breakdown::new(
                "Top links",
                "links",
                total,
                top.iter()
                    .map(|(link, clicks)| top_link(node, link, *clicks)),
            ),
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
        let (is_instance, interval) = (
            matches!(scope, Scope::Instance),
            asked.interval.unwrap_or_default(),
        );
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

fn top_link(node: &Node, link: &Link, clicks: u64) -> Share {
    let link = LinkView::new(link, &node.registry.now());
    let note = link.title.unwrap_or(text::without_scheme(link.url)).into();
    Share {
        name: link.label(),
        note,
        page: Some(link.page("")),
        clicks,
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

pub async fn csv(node: &Node, user: &User, scope: Scope<'_>, query: &Form) -> Answer {
    let asked = stats::StatsQuery {
        format: Some("csv".into()),
        ..range::parameters(user, query)?
    };
    download(stats::answer(node, scope, &asked).await?, "clicks.csv")
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    user: &'a User,
    statistics: Statistics<'a>,
}

pub async fn overview(node: State, user: User, query: Form) -> Answer {
    let tag = query.text("tag");
    let scope = text_of("tag", &tag)?.map_or(Scope::Instance, Scope::Tag);
    if query.has("csv") {
        return csv(&node, &user, scope, &query).await;
    }
    let statistics = Statistics::read(&node, &user, scope, query).await?;
    render(
        statistics.query.status(),
        &Overview {
            user: &user,
            statistics,
        },
    )
}
