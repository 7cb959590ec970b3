//! The search for the highest rate that holds.

use anyhow::Result;

/// Shares of the ceiling that are tried on the way up. They also make the plot. Those above it
/// are for a ceiling that was measured in a slow moment.
const LADDER: [f64; 9] = [0.1, 0.25, 0.5, 0.75, 0.9, 1.0, 1.125, 1.25, 1.5];
/// The answer is found to within this share of itself.
const PRECISION: f64 = 0.03;
/// Below this share of the ceiling it is not the load that breaks the limits.
const HOPELESS: f64 = 0.01;

/// `ceiling` is what a closed loop reached. A rate is tried again if it fails, and must then
/// hold twice, so that one hiccup neither ends the search nor hides.
pub fn highest(ceiling: f64, mut trial: impl FnMut(f64) -> Result<bool>) -> Result<Option<f64>> {
    let mut holds = |rate| anyhow::Ok(trial(rate)? || (trial(rate)? && trial(rate)?));
    let (mut held, mut failed) = (0.0, None);
    for rate in LADDER.map(|share| share * ceiling) {
        if !holds(rate)? {
            failed = Some(rate);
            break;
        }
        held = rate;
    }
    while let Some(above) = failed.filter(|above| above - held > PRECISION * above)
        && above > HOPELESS * ceiling
    {
        let rate = (held + above) / 2.0;
        match holds(rate)? {
            true => held = rate,
            false => failed = Some(rate),
        }
    }
    Ok((held > 0.0).then_some(held))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_just_below_the_true_limit() {
        for limit in [25.0, 99.0, 333.0, 612.0, 950.0, 1200.0] {
            let found = highest(1000.0, |rate| Ok(rate <= limit)).unwrap().unwrap();
            assert!(
                found <= limit && found >= limit * (1.0 - PRECISION),
                "{limit}: {found}"
            );
        }
        assert_eq!(highest(1000.0, |_| Ok(true)).unwrap(), Some(1500.0));
        assert_eq!(highest(1000.0, |_| Ok(false)).unwrap(), None);
    }

    #[test]
    fn one_hiccup_anywhere_does_not_change_the_answer() {
        let calm = highest(1000.0, |rate| Ok(rate <= 612.0)).unwrap();
        for unlucky in 1..20 {
            let mut trials = 0;
            let found = highest(1000.0, |rate| {
                trials += 1;
                Ok(rate <= 612.0 && trials != unlucky)
            });
            assert_eq!(found.unwrap(), calm);
        }
    }
}
