//! How many jobs a pool's tasks should have, and for how long.

/// Work that would fit in fewer jobs is still spread over up to this many...
const SPREAD: usize = 8;
/// ...as long as each gets this many seconds of it, which repay its start.
const WORTH_A_JOB: f64 = 10.0;
/// Tasks of unknown length get this many jobs, until the first of them show how long they take.
const FIRST_JOBS: usize = 4;
/// A packed job takes tasks for this many times its share of the work, in case others start late.
const WINDOW_MARGIN: f64 = 2.0;
/// It takes them for at least this many seconds, so that it can go on to the tasks that follow.
const LEAST_WINDOW: f64 = 120.0;

/// The tasks that a pool's jobs have yet to end.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub tasks: usize,
    pub seconds: f64,
    /// Whether some have no expected time.
    pub is_partly_unknown: bool,
}

impl Load {
    pub fn add(&mut self, seconds: Option<f64>) {
        self.tasks += 1;
        self.seconds += seconds.unwrap_or(0.0);
        self.is_partly_unknown |= seconds.is_none();
    }

    /// The packed jobs that it takes, with `pack` seconds in each.
    pub fn jobs(&self, pack: f64) -> usize {
        let spread = ((self.seconds / WORTH_A_JOB).ceil() as usize).min(SPREAD);
        let least = if self.is_partly_unknown { FIRST_JOBS } else { 1 };
        ((self.seconds / pack).ceil() as usize).max(spread).max(least).min(self.tasks)
    }

    /// The seconds after its start during which each of those jobs takes tasks.
    pub fn window(&self, pack: f64) -> f64 {
        let share = self.seconds / self.jobs(pack).max(1) as f64;
        if self.is_partly_unknown { pack } else { (WINDOW_MARGIN * share).max(LEAST_WINDOW).min(pack) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(tasks: usize, seconds: Option<f64>) -> (usize, f64) {
        let mut load = Load::default();
        (0..tasks).for_each(|_| load.add(seconds));
        (load.jobs(600.0), load.window(600.0))
    }

    #[test]
    fn much_work_fills_jobs_of_ten_minutes_and_a_little_is_spread() {
        assert_eq!(packed(10_000, Some(1.0)), (17, 600.0));
        assert_eq!(packed(100, Some(240.0)), (40, 600.0));
        assert_eq!(packed(800, Some(1.0)), (8, 200.0));
        assert_eq!(packed(3, Some(240.0)), (3, 480.0));
        assert_eq!(packed(200, Some(0.01)), (1, 120.0));
    }

    #[test]
    fn tasks_of_unknown_length_begin_with_a_few_jobs() {
        assert_eq!(packed(10_000, None), (4, 600.0));
        assert_eq!(packed(1, None), (1, 600.0));
    }
}
