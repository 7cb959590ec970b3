//! How long clicks are kept, and in how much detail.

use std::time::Duration;

use hopwire_core::clicks::{Grain, Quarter};
use hopwire_store::clicks::Kind;
use jiff::Timestamp;

use crate::clicks::ClickSettings;

#[derive(Clone, Copy)]
pub struct Retention {
    pub clicks: Option<Duration>,
    /// Of rollups by the quarter of an hour.
    pub detail: Duration,
}

impl Retention {
    pub fn of(settings: &ClickSettings) -> Self {
        Self {
            clicks: settings.click_retention,
            detail: settings.click_detail,
        }
    }

    /// No report reaches back past this.
    pub fn horizon(self, now: Timestamp) -> Quarter {
        self.clicks.map_or(Quarter(0), |age| day_before(now, age))
    }

    /// For each kind of row, the time before which it goes.
    pub fn ends(self, now: Timestamp) -> Vec<(Kind, Quarter)> {
        // A series must last as long as the rollups that it accounts for.
        let end = Grain::SixteenDays.floor(self.horizon(now));
        vec![
            (Kind::Series, end),
            (Kind::Rollup(Grain::SixteenDays), end),
            (Kind::Rollup(Grain::Day), self.horizon(now)),
            (
                Kind::Rollup(Grain::Quarter),
                self.horizon(now).max(day_before(now, self.detail)),
            ),
        ]
    }
}

fn day_before(now: Timestamp, age: Duration) -> Quarter {
    Grain::Day.floor(Quarter::at(now.as_second() - age.as_secs() as i64))
}
