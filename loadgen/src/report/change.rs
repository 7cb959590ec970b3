//! Whether a figure changed by more than its noise.

use crate::figure::{Better, Figure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Regression,
    Improvement,
    WithinNoise,
    /// A peer's figure, which shows how much the machine itself changed.
    Unjudged,
}

pub struct Change {
    /// Both are percentages of the earlier figure.
    pub percent: f64,
    pub noise: f64,
    pub verdict: Verdict,
}

impl Change {
    /// Rounds of one run agree better than two runs do, so noise is at least `least_noise`.
    pub fn between(before: &Figure, after: &Figure, least_noise: f64) -> Self {
        let difference = after.value - before.value;
        let [a, b] = [before, after].map(|figure| figure.noise().unwrap_or_default());
        let noise = a.hypot(b).max(before.value.abs() * least_noise / 100.0);
        let verdict = match after.better {
            Better::Neither => Verdict::Unjudged,
            _ if difference.abs() <= noise => Verdict::WithinNoise,
            better if (better == Better::Higher) == (difference > 0.0) => Verdict::Improvement,
            _ => Verdict::Regression,
        };
        let percent = |amount| match amount {
            0.0 => 0.0,
            _ => 100.0 * amount / before.value,
        };
        Self {
            percent: percent(difference),
            noise: percent(noise),
            verdict,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn only_a_change_for_the_worse_beyond_the_noise_is_a_regression() {
        let (calm, noisy) = ([99.0, 100.0, 101.0], [90.0, 100.0, 110.0]);
        for (better, samples, factor, verdict) in [
            (Better::Higher, calm, 0.9, Regression),
            (Better::Higher, calm, 0.96, WithinNoise),
            (Better::Higher, calm, 1.1, Improvement),
            (Better::Higher, noisy, 0.9, WithinNoise),
            (Better::Higher, noisy, 0.3, Regression),
            (Better::Lower, calm, 1.1, Regression),
            (Better::Lower, calm, 0.9, Improvement),
            (Better::Neither, calm, 0.5, Unjudged),
        ] {
            let figure =
                |factor: f64| Figure::new("", "", samples.map(|n| n * factor)).better(better);
            let change = Change::between(&figure(1.0), &figure(factor), 5.0);
            assert_eq!(change.verdict, verdict, "{better:?} {samples:?} {factor}");
        }
    }

    #[test]
    fn a_hiccup_in_one_part_of_a_run_is_noise_and_a_long_stall_is_not() {
        let p99 = |whole| {
            Figure::new("", "µs", [300.0, 310.0, 290.0, 305.0, whole])
                .of(whole)
                .better(Better::Lower)
        };
        assert_eq!(
            Change::between(&p99(300.0), &p99(3_000.0), 5.0).verdict,
            WithinNoise
        );
        assert_eq!(
            Change::between(&p99(300.0), &p99(50_000.0), 5.0).verdict,
            Regression
        );
    }

    #[test]
    fn errors_where_there_were_none_are_a_regression() {
        let errors = |share| Figure::new("", "%", [share]).better(Better::Lower);
        assert_eq!(
            Change::between(&errors(0.0), &errors(0.01), 5.0).verdict,
            Regression
        );
        assert_eq!(
            Change::between(&errors(0.0), &errors(0.0), 5.0).verdict,
            WithinNoise
        );
    }
}
