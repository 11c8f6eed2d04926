use std::time::Instant;

use anyhow::Result;

/// Repeated measurements of one thing.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The middle value.
    pub median: f64,
    /// How the runs differ. A single run has none.
    pub variation: Option<Variation>,
}

/// How far repeated measurements lie from their median. Each figure is a multiple of the median.
#[derive(Clone, Copy, Debug)]
pub struct Variation {
    /// The interquartile range.
    pub spread: f64,
    /// The lowest value.
    pub lowest: f64,
    /// The highest value.
    pub highest: f64,
}

impl Sample {
    /// Summarises at least one measurement.
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let quantile = |q: f64| {
            let at = q * (values.len() - 1) as f64;
            let (low, high) = (values[at.floor() as usize], values[at.ceil() as usize]);
            low + (high - low) * at.fract()
        };
        let median = quantile(0.5);
        let variation = (values.len() > 1 && median > 0.0).then(|| Variation {
            spread: (quantile(0.75) - quantile(0.25)) / median,
            lowest: quantile(0.0) / median,
            highest: quantile(1.0) / median,
        });
        Self { median, variation }
    }

    /// The lowest and the highest value, if there were several.
    pub fn range(&self) -> Option<[f64; 2]> {
        self.variation.map(|variation| [variation.lowest * self.median, variation.highest * self.median])
    }
}

impl From<f64> for Sample {
    fn from(median: f64) -> Self {
        Self { median, variation: None }
    }
}

/// Runs once and returns its measurement.
pub type Contender<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// Measures each contender `rounds` times, taking turns, so that drift hits all alike.
pub fn interleave(rounds: usize, contenders: &mut [Contender<'_>]) -> Result<Vec<Sample>> {
    let count = contenders.len();
    let mut values = vec![Vec::new(); count];
    for round in 0..rounds {
        for turn in 0..count {
            let who = (round + turn) % count;
            values[who].push(contenders[who]()?);
        }
    }
    Ok(values.into_iter().map(Sample::of).collect())
}

/// The wall time of `work`, without dropping its result.
pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    let _result = std::hint::black_box(work()?);
    Ok(start.elapsed().as_secs_f64())
}
