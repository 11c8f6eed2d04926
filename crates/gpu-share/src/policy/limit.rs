//! How many tasks of one type should share a card.
//!
//! The judge is throughput: tasks on the card, over the seconds that each took. That is known only
//! once tasks have ended, so until then the level rises for as long as that keeps the card busier.

use super::Profile;

/// The numbers of tasks that are tried. A position in this list is a step.
pub(super) const LEVELS: [u32; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];
const TOP: usize = LEVELS.len() - 1;

/// A card that is busy for this share of the time has few gaps left to fill.
const SATURATED: f64 = 0.8;
/// The level grows at most this many times at once.
const MOST_GROWTH: f64 = 4.0;
/// More tasks must keep the card this many times as busy to be kept.
const BUSIER: f64 = 1.1;
/// A step up must bring this many times the throughput to be worth its memory and its risk.
const GAIN_PER_STEP: f64 = 1.04;
/// Throughput counts as keeping up with the level if it grows by more than this power of it.
const SCALING: f64 = 0.7;
/// How far from proportional to its tasks a card's busy time may be while they do not hinder each other.
const PROPORTIONAL: std::ops::Range<f64> = 0.8..1.1;

/// The step whose level is nearest, by ratio.
pub(super) fn step_of(level: f64) -> usize {
    LEVELS.windows(2).take_while(|pair| level * level > f64::from(pair[0] * pair[1])).count()
}

/// The tasks that ended at one step.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: f64,
    /// The sums of the card's seconds per task, and of their squares.
    sum: f64,
    squares: f64,
    /// The sum of the card's busy share during each, taken as 1 where it is not known.
    busy: f64,
}

impl Tally {
    fn seconds_per_task(self) -> f64 {
        self.sum / self.count
    }
}

pub(super) fn choose(profile: &Profile) -> u32 {
    let mut tallies = [Tally::default(); LEVELS.len()];
    for usage in profile.usages().filter(|usage| usage.seconds > 0.0) {
        let tally = &mut tallies[step_of(usage.level)];
        let seconds = usage.seconds / usage.level;
        tally.count += 1.0;
        tally.sum += seconds;
        tally.squares += seconds * seconds;
        tally.busy += usage.busy.unwrap_or(1.0);
    }
    let is_tried = |step: usize| tallies[step].count >= f64::from(LEVELS[step].div_ceil(2));
    let scatter = scatter(&tallies);
    // A step with few tasks gets the benefit of the doubt, so one slow task does not rule it out.
    let merit = |step: usize| {
        let Tally { count, sum, .. } = tallies[step];
        count / sum * (1.0 + scatter / count.sqrt()) / GAIN_PER_STEP.powi(step as i32)
    };
    let guess = by_busy_time(profile);
    let Some(best) = (0..=TOP).filter(|&step| is_tried(step)).max_by(|&a, &b| merit(a).total_cmp(&merit(b)))
    else {
        return LEVELS[guess];
    };
    let is_highest = !(best + 1..=TOP).any(is_tried);
    // While tasks take hardly longer than at a lower level, the peak is still far off.
    let scales_from = |lower: usize| {
        let gain = tallies[lower].seconds_per_task() / tallies[best].seconds_per_task();
        gain > (f64::from(LEVELS[best]) / f64::from(LEVELS[lower])).powf(SCALING)
    };
    let scales = (0..best).rfind(|&step| is_tried(step)).is_some_and(scales_from);
    let busy = tallies[best].busy / tallies[best].count;
    let leap = if busy < SATURATED { filling(best, busy) } else { best };
    let leap = leap.max(guess).max(if scales { (best + 2).min(TOP) } else { 0 });
    let step = if is_highest && leap > best {
        leap
    } else if best > 0 && !is_tried(best - 1) && !scales && !is_unhindered(profile, best) {
        best - 1
    } else if best < TOP && !is_tried(best + 1) {
        best + 1
    } else {
        best
    };
    LEVELS[step]
}

/// How much the times of one step differ: their pooled standard deviation, relative to their mean.
fn scatter(tallies: &[Tally]) -> f64 {
    let tallies = tallies.iter().filter(|tally| tally.count > 1.0);
    let relative = |tally: &Tally| tally.squares * (tally.count / tally.sum).powi(2) - tally.count;
    let freedom: f64 = tallies.clone().map(|tally| tally.count - 1.0).sum();
    (tallies.map(relative).sum::<f64>().max(0.0) / freedom.max(1.0)).sqrt()
}

/// The higher step that would fill the gaps of a card that is so busy at this one.
fn filling(step: usize, busy: f64) -> usize {
    step_of(f64::from(LEVELS[step]) * (1.0 / busy).min(MOST_GROWTH)).max(step + 1).min(TOP)
}

/// The step that the card's busy time suggests. It is above 0, since a card whose kernels are small
/// can be always busy and still have room.
fn by_busy_time(profile: &Profile) -> usize {
    let (mut step, half_a_task) = (0, profile.busy(0).unwrap_or(0.0) / 2.0);
    while let Some(busy) = profile.busy(step).filter(|&busy| busy + half_a_task < 1.0 && step < TOP) {
        let next = filling(step, busy);
        if profile.busy(next).is_some_and(|then| then < busy * BUSIER) {
            break;
        }
        step = next;
    }
    step.max(1)
}

/// Whether each task at a step keeps the card as busy as it does alone, so that fewer would do less.
fn is_unhindered(profile: &Profile, step: usize) -> bool {
    let both = profile.busy(0).zip(profile.busy(step));
    both.is_some_and(|(alone, together)| {
        together < SATURATED && PROPORTIONAL.contains(&(together / alone / f64::from(LEVELS[step])))
    })
}

#[cfg(test)]
mod tests {
    use super::super::profile::{Success, Usage};
    use super::*;

    /// The limits that are tried in turn, when a task takes `seconds(level)`.
    fn tried(seconds: fn(f64) -> f64) -> Vec<u32> {
        let mut profile = Profile::default();
        let mut limits = Vec::new();
        for _ in 0..100 {
            limits.push(profile.limit());
            let level = f64::from(profile.limit());
            let usage = Usage { seconds: seconds(level), level, ..Usage::default() };
            profile.add(Success { usage, needed: 0 });
        }
        limits.dedup();
        limits
    }

    #[test]
    fn adding_stops_when_the_card_finishes_no_more_tasks_a_minute() {
        assert_eq!(tried(|level| 60.0 * (level / 4.0).max(1.0)), [2, 1, 4, 8, 6, 4]);
    }

    #[test]
    fn it_goes_back_to_one_when_two_finish_fewer() {
        assert_eq!(tried(|level| 60.0 * level.powf(1.3)), [2, 1]);
    }

    #[test]
    fn before_any_task_ends_the_level_rises_only_while_the_card_gets_busier() {
        let mut profile = Profile::default();
        profile.watch(1.0, 0.1, 2.0);
        assert_eq!(profile.limit(), 4);
        let mut waiting_for_a_disk = profile.clone();
        waiting_for_a_disk.watch(4.0, 0.1, 2.0);
        profile.watch(4.0, 0.4, 2.0);
        assert_eq!([profile.limit(), waiting_for_a_disk.limit()], [12, 2]);
    }
}
