//! Telling a failure for lack of memory from any other.
//!
//! The kernel counts its kills for each cgroup, and does not say whom it killed. Commands are in the
//! supervisor's cgroup, so a kill there is laid on one that died of SIGKILL, or else on the largest.

use std::time::{Duration, Instant};

use super::kill_counter::Counter;
use crate::Exit;

/// Reading the count can cost a tenth of a short command, so one reading serves all that start within this time.
const RECENT: Duration = Duration::from_millis(100);

pub(super) struct Kills {
    counter: Counter,
    last: Option<(u64, Instant)>,
    /// The count up to which kills have been laid on commands, one each.
    laid: u64,
    /// The count when a command last ended that may have lost any number of processes.
    accounted: u64,
}

impl Kills {
    pub fn new(counter: Counter) -> Self {
        Self { counter, last: None, laid: 0, accounted: 0 }
    }

    fn count(&mut self) -> u64 {
        let count = self.counter.read();
        self.last = Some((count, Instant::now()));
        count
    }

    pub fn count_at_start(&mut self) -> u64 {
        match self.last {
            Some((count, at)) if at.elapsed() < RECENT => count,
            _ => self.count(),
        }
    }

    /// Whether a command that has ended by itself has failed for lack of memory.
    pub fn explain(
        &mut self,
        exit: &Exit,
        at_start: u64,
        has_peak: bool,
        is_largest: impl Fn() -> bool,
    ) -> bool {
        let is_success = *exit == Exit::Code(0);
        if is_success && !has_peak {
            return false;
        }
        let count = self.count();
        // A shell gives this status when a child has died of SIGKILL.
        let is_killed = [Exit::Signal(libc::SIGKILL), Exit::Code(128 + libc::SIGKILL)].contains(exit);
        let has_lost_a_process = if is_killed {
            count > self.laid.max(at_start)
        } else {
            self.counter.is_of_own_cgroup() && count > self.accounted.max(at_start) && is_largest()
        };
        if has_lost_a_process {
            self.laid = self.laid.max(at_start) + 1;
            self.accounted = count;
        }
        has_lost_a_process && !is_success
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    const KILLED: Exit = Exit::Signal(libc::SIGKILL);

    /// Each command began at a count of 3.
    fn after_kills(count: u64, is_own_cgroup: bool) -> impl FnMut(Exit, bool) -> bool {
        let counter = tempfile::tempfile().unwrap();
        let set =
            |count: u64| counter.write_all_at(format!("oom 9\noom_kill {count}\n").as_bytes(), 0).unwrap();
        set(3);
        let file = counter.try_clone().unwrap();
        let mut kills =
            Kills::new(if is_own_cgroup { Counter::Cgroup(file) } else { Counter::Machine(file) });
        let at_start = kills.count_at_start();
        set(3 + count);
        move |exit, is_largest| kills.explain(&exit, at_start, true, || is_largest)
    }

    #[test]
    fn each_kill_explains_one_sigkill() {
        assert!(!after_kills(0, true)(KILLED, true));
        let mut explain = after_kills(2, true);
        assert_eq!([KILLED, Exit::Code(137), KILLED].map(|exit| explain(exit, false)), [true, true, false]);
    }

    #[test]
    fn any_failure_of_the_largest_command_is_explained_by_its_own_cgroup_only() {
        let mut explain = after_kills(2, true);
        assert_eq!(
            [false, true, true].map(|is_largest| explain(Exit::Code(1), is_largest)),
            [false, true, false]
        );
        assert!(!after_kills(1, false)(Exit::Code(1), true));
    }

    #[test]
    fn a_kill_that_a_command_has_survived_is_not_laid_on_the_next() {
        let mut explain = after_kills(1, true);
        assert!(!explain(Exit::Code(0), true));
        assert!(!explain(Exit::Code(1), true));
    }
}
