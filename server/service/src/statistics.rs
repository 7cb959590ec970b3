//! Reports on clicks.

use hopwire_core::clicks::{Report, Window};
use hopwire_core::{Action, Caller, Link, Result};
use hopwire_engine::clicks::Scope;

use crate::links::{LinkName, LinkService, ShownLink};

pub struct StatisticsService(pub(crate) LinkService);

/// Whose clicks a report is about.
#[derive(Clone, Copy)]
pub enum About<'a> {
    Link(LinkName<'a>),
    /// The links that have it now.
    Tag(&'a str),
    Instance,
}

pub struct Statistics {
    pub report: Report,
    /// For a tag and the instance: the most clicked links, with their clicks in the window.
    pub top: Vec<ShownLink>,
}

impl StatisticsService {
    pub async fn report(
        &self,
        caller: &Caller,
        about: About<'_>,
        window: Window,
    ) -> Result<Statistics> {
        let links = &self.0;
        let link;
        let scope = match about {
            About::Link(name) => {
                caller.authorize(Action::ReadLinkStatistics)?;
                link = links.find(caller, name).await?;
                Scope::Link(&link)
            }
            About::Tag(tag) => caller
                .authorize(Action::ReadAllStatistics)
                .map(|()| Scope::Tag(tag))?,
            About::Instance => caller
                .authorize(Action::ReadAllStatistics)
                .map(|()| Scope::Instance)?,
        };
        let (report, top) = links.reports.report(links.store, scope, window).await?;
        let shown = |(link, clicks): (Link, u64)| {
            let mut shown = links.shown(link);
            shown.clicks = Some(clicks);
            shown
        };
        Ok(Statistics {
            report,
            top: top.into_iter().map(shown).collect(),
        })
    }
}
