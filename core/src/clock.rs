//! A clock for what cannot be undone, such as deleting old statistics. It follows the machine's
//! clock, but believes a jump only once that has lasted.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// A smaller jump is believed at once. It covers a restart, whose last reading is minutes old.
const TOLERANCE: SignedDuration = SignedDuration::from_mins(15);
/// Long enough for a wrong clock to be noticed and set.
const SETTLES_AFTER: Duration = Duration::from_hours(6);

pub struct SteadyClock {
    /// What the time was when the process started, as far as this clock believes.
    start: Timestamp,
    /// What the machine's clock makes of that instead, and the uptime since which it has.
    doubted: Option<(Timestamp, Duration)>,
}

impl SteadyClock {
    /// `last` is the last reading of an earlier process, if there was one, or else the present.
    pub fn after(last: Timestamp) -> Self {
        Self {
            start: last,
            doubted: None,
        }
    }

    /// `machine` is what the machine's clock says, and `uptime` comes from one that never jumps.
    pub fn read(&mut self, machine: Timestamp, uptime: Duration) -> Timestamp {
        let claimed = machine - uptime;
        let agrees = |start: Timestamp| claimed.duration_since(start).abs() <= TOLERANCE;
        let doubted = self.doubted.filter(|&(start, _)| agrees(start));
        let (start, since) = doubted.unwrap_or((claimed, uptime));
        self.doubted = Some((start, since));
        if agrees(self.start) || uptime - since >= SETTLES_AFTER {
            (self.start, self.doubted) = (claimed, None);
        }
        self.start + uptime
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 365 * 24 * 60;

    /// Each step is the uptime, the machine's time and the reading, in minutes.
    fn assert_readings(steps: &[(u64, i64, i64)]) {
        let at = |minutes: i64| Timestamp::from_second(60 * (60 * YEAR + minutes)).unwrap();
        let mut clock = SteadyClock::after(at(0));
        for &(uptime, machine, reading) in steps {
            assert_eq!(
                clock.read(at(machine), Duration::from_mins(uptime)),
                at(reading),
                "{uptime}"
            );
        }
    }

    #[test]
    fn a_brief_jump_is_not_believed() {
        assert_readings(&[
            (0, YEAR, 0),
            (1, 11, 11),
            (2, -60 * YEAR, 12),
            (3, YEAR, 13),
            (4, 14, 14),
        ]);
    }

    #[test]
    fn a_jump_that_comes_back_starts_its_wait_anew() {
        assert_readings(&[
            (0, YEAR, 0),
            (1, 1, 1),
            (400, YEAR + 400, 400),
            (401, 401, 401),
        ]);
    }

    #[test]
    fn a_long_stop_is_believed_after_six_hours() {
        assert_readings(&[
            (0, YEAR, 0),
            (359, YEAR + 359, 359),
            (360, YEAR + 360, YEAR + 360),
        ]);
    }
}
