//! Amdahl's law with a ceiling, fitted to comparisons of two numbers of cores.

use crate::median;

/// Cores are worth having while twice as many would save this share of the time.
const LEAST_GAIN: f64 = 0.04;
/// A ceiling is believed if it leaves at most this share of the error that there is without one...
const CEILING_ERROR: f64 = 0.5;
/// ...and that error is above this, as a mean share of the time.
const NOISE: f64 = 0.04;

/// How a command's time falls with its cores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpeedUp {
    /// The share of its time on one core that more cores do not shorten.
    pub serial: f64,
    /// The most cores that it can keep busy; `u32::MAX` if it has not been seen to have any left over.
    pub ceiling: u32,
}

/// The same work on two numbers of cores.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison {
    pub fewer: u32,
    pub more: u32,
    /// The time on more, over that on fewer.
    pub ratio: f64,
}

impl SpeedUp {
    /// With no ceiling.
    pub fn amdahl(serial: f64) -> Self {
        Self { serial, ceiling: u32::MAX }
    }

    /// Its time on so many cores, as a share of that on one.
    pub fn time_on(self, cores: u32) -> f64 {
        self.serial + (1.0 - self.serial) / f64::from(cores.clamp(1, self.ceiling))
    }

    /// The most cores that are worth having, even if nothing else wants them.
    pub fn useful(self) -> u32 {
        let cores = (0.5 / LEAST_GAIN - 1.0) * (1.0 - self.serial) / self.serial;
        (cores as u32).clamp(1, self.ceiling)
    }

    /// The most cores that are busy for at least this share of their time.
    pub fn most_at(self, efficiency: f64) -> u32 {
        ((1.0 + (1.0 / efficiency - 1.0) / self.serial) as u32).clamp(1, self.ceiling)
    }

    /// The curve that suits most of the comparisons, so that a stray one does not move it.
    pub(crate) fn fit(comparisons: &[Comparison]) -> Option<Self> {
        let widest = comparisons.iter().map(|it| it.more).max()?;
        let open = Self::fit_under(u32::MAX, comparisons)?;
        let open_error = open.mean_error(comparisons);
        if open_error <= NOISE {
            return Some(open);
        }
        let ceilings = std::iter::successors(Some(2), |cores| Some(cores + 1 + cores / 8));
        let capped = ceilings
            .take_while(|&ceiling| ceiling < widest)
            .filter_map(|ceiling| Self::fit_under(ceiling, comparisons))
            .map(|curve| (curve.mean_error(comparisons), curve));
        match capped.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((error, curve)) if error <= CEILING_ERROR * open_error => Some(curve),
            _ => Some(open),
        }
    }

    /// Each comparison gives a serial share. This takes their median, in which a wider step counts for more.
    fn fit_under(ceiling: u32, comparisons: &[Comparison]) -> Option<Self> {
        let mut shares = Vec::new();
        for comparison in comparisons.iter().filter(|it| it.fewer < ceiling) {
            let fewer = f64::from(comparison.fewer);
            let more = f64::from(comparison.more.min(ceiling));
            let ratio = comparison.ratio.clamp(fewer / more, 1.0);
            let serial = (ratio / fewer - 1.0 / more) / (1.0 - 1.0 / more - ratio * (1.0 - 1.0 / fewer));
            shares.push((serial.clamp(0.0, 1.0), (more / fewer).ln()));
        }
        shares.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut weight_left = shares.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
        for (serial, weight) in shares {
            weight_left -= weight;
            if weight_left <= 0.0 {
                return Some(Self { serial, ceiling });
            }
        }
        None
    }

    /// The logarithm of how many times longer than expected the wider run took.
    fn error(self, comparison: &Comparison) -> f64 {
        (comparison.ratio * self.time_on(comparison.fewer) / self.time_on(comparison.more)).ln()
    }

    fn mean_error(self, comparisons: &[Comparison]) -> f64 {
        comparisons.iter().map(|it| self.error(it).abs()).sum::<f64>() / comparisons.len() as f64
    }

    /// Itself, unless the comparisons differ from it by more than times do from run to run. Then it is the curve
    /// that they give once each is allowed some noise: taken as they are, two stray runs could undo all that is known.
    pub(crate) fn corrected_by(self, comparisons: &[Comparison]) -> Self {
        let tolerance = NOISE + 0.2 / (comparisons.len() as f64).sqrt();
        if median(comparisons.iter().map(|it| self.error(it))).is_none_or(|error| error.abs() <= tolerance) {
            return self;
        }
        let softened = comparisons.iter().map(|it| {
            let noise = self.error(it).clamp(-tolerance / 2.0, tolerance / 2.0);
            Comparison { ratio: it.ratio / noise.exp(), ..*it }
        });
        Self::fit(&Vec::from_iter(softened)).unwrap_or(self)
    }
}
