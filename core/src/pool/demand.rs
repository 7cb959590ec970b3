use std::time::Duration;

/// Over a shorter span, one large request would pass for a rate.
const SHORTEST_SPAN: Duration = Duration::from_millis(250);
const HALF_LIFE: Duration = Duration::from_secs(10);

/// The recent rate of a running total. It rises at once and falls slowly, so that a tier sized by
/// it is ready for the next burst.
#[derive(Debug, Default)]
pub struct Demand {
    last: Option<(u64, Duration)>,
    per_second: f64,
}

impl Demand {
    /// `now` is measured from any fixed start.
    pub fn observe(&mut self, total: u64, now: Duration) {
        let (last_total, then) = *self.last.get_or_insert((total, now));
        let span = now.saturating_sub(then);
        if span >= SHORTEST_SPAN {
            let rate = total.saturating_sub(last_total) as f64 / span.as_secs_f64();
            let faded = self.per_second * 0.5f64.powf(span.div_duration_f64(HALF_LIFE));
            *self = Self {
                last: Some((total, now)),
                per_second: rate.max(faded),
            };
        }
    }

    /// How much will be wanted within `span`.
    pub fn over(&self, span: Duration) -> u64 {
        (self.per_second * span.as_secs_f64()) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rises_at_once_and_falls_slowly() {
        let (mut demand, second) = (Demand::default(), Duration::from_secs(1));
        demand.observe(500, second);
        demand.observe(1_500, 2 * second);
        assert_eq!(demand.over(2 * second), 2_000);
        demand.observe(1_500, 12 * second);
        assert_eq!(demand.over(2 * second), 1_000);
    }
}
