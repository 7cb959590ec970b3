//! The questions that can be asked of the statistics.

use ahash::AHashMap;
use hopwire_core::clicks::{Report, Subject, Window};
use hopwire_core::{Error, ErrorKind, Link, LinkId, Result};
use hopwire_store::clicks::ClickTables;
use hopwire_store::data_dir::CLICKS_FILE;
use hopwire_store::{Store, StoreError};
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::read;
use super::retention::Retention;

/// These must leave connections for redirects and writes. Totals are quick, and have turns of
/// their own so that a list of links does not wait behind reports.
const READS_AT_ONCE: usize = 2;
const TOP_LINKS: usize = 20;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Link(&'a Link),
    /// The links that have it now.
    Tag(&'a str),
    Instance,
}

pub struct Reports {
    tables: ClickTables,
    retention: Retention,
    report_turns: Semaphore,
    total_turns: Semaphore,
}

impl Reports {
    pub(super) fn new(tables: ClickTables, retention: Retention) -> Self {
        let turns = || Semaphore::new(READS_AT_ONCE);
        Self {
            tables,
            retention,
            report_turns: turns(),
            total_turns: turns(),
        }
    }

    /// With it come the most clicked links of a tag or the instance, and their clicks in the window.
    pub async fn report(
        &self,
        store: &Store,
        scope: Scope<'_>,
        window: Window,
    ) -> Result<(Report, Vec<(Link, u64)>)> {
        let _turn = self.report_turns.acquire().await;
        let subjects = match scope {
            Scope::Link(link) => Some(vec![link.subject()]),
            Scope::Tag(tag) => Some(store.tagged(tag).await?),
            Scope::Instance => None,
        };
        let mut range = window.range();
        range.start = range
            .start
            .max(self.retention.horizon(Timestamp::now()))
            .min(range.end);
        let (report, top) = self
            .off_the_runtime(move |tables| {
                let figures = match subjects {
                    Some(subjects) => read::links(tables, subjects, range.clone())?,
                    None => read::instance(tables, range.clone())?,
                };
                Ok((
                    Report::new(
                        &window,
                        range,
                        &figures.series,
                        &figures.links_made,
                        figures.rollup,
                    ),
                    figures.top,
                ))
            })
            .await?;
        let mut top = if matches!(scope, Scope::Link(_)) {
            Vec::new()
        } else {
            still_there(store, &top).await?
        };
        top.truncate(TOP_LINKS);
        Ok((report?, top))
    }

    /// All the clicks by people that each link has had, whatever the retention. If they cannot be
    /// read there are none, since the link itself is still worth showing.
    pub async fn totals(&self, links: &[&Link]) -> Vec<Option<u64>> {
        let (subjects, earlier): (Vec<_>, Vec<_>) = links
            .iter()
            .map(|link| (link.subject(), link.details.earlier_clicks))
            .unzip();
        let count = subjects.len();
        if count == 0 {
            return Vec::new();
        }
        let _turn = self.total_turns.acquire().await;
        match self
            .off_the_runtime(move |tables| read::totals(tables, &subjects))
            .await
        {
            Ok(totals) => std::iter::zip(totals, earlier)
                .map(|(here, earlier)| Some(here + earlier))
                .collect(),
            Err(_) => vec![None; count],
        }
    }

    /// For warm-up, which can do without: the links with the largest totals, in that order.
    pub async fn most_clicked(&self, most: usize) -> Vec<LinkId> {
        let top = self
            .off_the_runtime(move |tables| read::most_clicked(tables, most))
            .await;
        top.into_iter()
            .flatten()
            .map(|(subject, _)| subject.link)
            .collect()
    }

    async fn off_the_runtime<T: Send + 'static>(
        &self,
        read: impl FnOnce(&ClickTables) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T> {
        let tables = self.tables.clone();
        let figures = self
            .tables
            .runtime
            .spawn_blocking(move || read(&tables))
            .await
            .map_err(|_| Error::internal())?;
        let db = self.tables.db;
        figures.map_err(|error| match db.is_up() || db.dialect().is_shared {
            true => error.into(),
            false => ErrorKind::Unavailable.because(format!(
                "{CLICKS_FILE} cannot be used, and may be damaged; the server's log has the cause"
            )),
        })
    }
}

async fn still_there(
    store: &Store,
    top: &[(Subject, u64)],
) -> Result<Vec<(Link, u64)>, StoreError> {
    let links = store
        .links_by_id(&Vec::from_iter(top.iter().map(|(subject, _)| subject.link)))
        .await?;
    let live = links.into_iter().filter(|link| !link.is_deleted);
    let mut links: AHashMap<_, _> = live.map(|link| (link.subject(), link)).collect();
    Ok(top
        .iter()
        .filter_map(|(subject, clicks)| Some((links.remove(subject)?, *clicks)))
        .collect())
}
