//! What the runs of a type say: its speed-up, whether it waits, and how its memory grows.

use crate::evidence::Figure;
use crate::speed_up::Comparison;
use crate::{Evidence, Run, SpeedUp, median};

/// A command that keeps less than this share of a core busy mostly waits.
pub(crate) const WAITING: f64 = 0.25;
/// A shorter command spends its time being started, and shows nothing of waiting.
const LEAST_SECONDS: f64 = 0.1;
/// Commands that take this many times as long without a core of their own are in each other's way.
const CROWDED: f64 = 1.5;

/// What is known of a type. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Profile {
    /// The fewest and the most cores that it has been told to use; 0 if it has not run.
    pub tried: [u32; 2],
    /// Known once it has had more than one core.
    pub speed_up: Option<SpeedUp>,
    /// If that rests on wall times alone, the fewest cores that were compared; otherwise 1. Between two large
    /// numbers the time hardly differs, whatever it would be on a few.
    pub compared_from: u32,
    /// How many cores it typically keeps busy.
    pub busy: Option<f64>,
    /// Whether it takes a while, and little of that on a CPU.
    pub mostly_waits: bool,
    /// Whether it has slowed down when several ran on a core: they wait for one disk or server, or for the CPUs.
    pub is_crowded: bool,
    /// The RAM that each core adds. Known once it has had two numbers of cores.
    pub bytes_per_core: Option<f64>,
    /// The most RAM that it has held.
    pub peak_bytes: f64,
    /// A task that is shorter than this shows nothing of the type, so it is no use as a trial.
    pub least_seconds: f64,
}

impl Profile {
    pub(crate) fn of(evidence: &Evidence) -> Self {
        let widths = evidence.runs().map(|run| run.usage.width());
        let tried = [widths.clone().min().unwrap_or(0), widths.max().unwrap_or(0)];
        let busy = median(evidence.runs().filter_map(cores_busy));
        let is_idle = busy.is_some_and(|busy| busy < WAITING);
        let seconds = median(evidence.runs().map(|run| run.usage.seconds)).unwrap_or(0.0);
        let (speed_up, compared_from) = speed_up(evidence, is_idle);
        Self {
            tried,
            speed_up,
            compared_from,
            busy,
            mostly_waits: is_idle && seconds >= LEAST_SECONDS,
            is_crowded: is_crowded(evidence),
            bytes_per_core: (tried[0] < tried[1]).then(|| bytes_per_core(evidence)),
            peak_bytes: evidence.runs().map(|run| run.usage.bytes).fold(0.0, f64::max),
            least_seconds: evidence.least_seconds(),
        }
    }
}

fn cores_busy(run: &Run) -> Option<f64> {
    Some(run.cpu_seconds? / run.usage.seconds).filter(|busy| busy.is_finite())
}

/// CPU time gives the speed-up from a single run, however large its input. But threads that spin or wait for
/// memory are busy in vain, and a daemon's work is not seen. So the clock has the last word.
fn speed_up(evidence: &Evidence, is_idle: bool) -> (Option<SpeedUp>, u32) {
    let compare =
        |[(fewer, long), (more, short)]: [(u32, f64); 2]| Comparison { fewer, more, ratio: short / long };
    let by_clock = Vec::from_iter(evidence.pairs(Figure::Seconds).into_iter().map(compare));
    let fewest = by_clock.iter().map(|it| it.fewer).min().unwrap_or(1);
    if is_idle {
        return (SpeedUp::fit(&by_clock), fewest);
    }
    let on_one = median(evidence.runs().filter(|run| run.usage.cores == 1).filter_map(cores_busy));
    let compare = |run: &Run| {
        let ratio = on_one.unwrap_or(1.0) / cores_busy(run)?;
        let is_telling = run.usage.cores > 1 && ratio.is_normal();
        is_telling.then_some(Comparison { fewer: 1, more: run.usage.cores, ratio })
    };
    let by_cpu_time = SpeedUp::fit(&Vec::from_iter(evidence.runs().filter_map(compare)));
    let curve = by_cpu_time.map(|curve| curve.corrected_by(&by_clock)).or_else(|| SpeedUp::fit(&by_clock));
    (curve, if curve == by_cpu_time { 1 } else { fewest })
}

fn is_crowded(evidence: &Evidence) -> bool {
    // However brief a run was alone, it is the measure of those in company.
    let with_core = evidence.all_runs().filter(|run| run.usage.cores > 0);
    // The first to end are the short ones, so another task is a fair measure only if it is the longest.
    let longest = with_core.map(|run| run.usage.seconds).reduce(f64::max);
    let slowing = |run: &Run| Some(run.usage.seconds / run.before.map(|before| before.seconds).or(longest)?);
    let without_core = evidence.runs().filter(|run| run.usage.cores == 0);
    median(without_core.filter_map(slowing)).is_some_and(|slowing| slowing > CROWDED)
}

/// With nothing to compare, it is the most that the runs allow: too little memory is the costly mistake.
fn bytes_per_core(evidence: &Evidence) -> f64 {
    let measured = evidence.runs().filter(|run| run.usage.bytes > 0.0);
    let most =
        measured.map(|run| run.usage.bytes / f64::from(run.usage.width())).reduce(f64::min).unwrap_or(0.0);
    let slope = |[(fewer, low), (more, high)]: [(u32, f64); 2]| (high - low) / f64::from(more - fewer);
    let slopes = evidence.pairs(Figure::Bytes).into_iter().map(slope);
    median(slopes).map_or(most, |slope| slope.clamp(0.0, most))
}
