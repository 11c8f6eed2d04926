//! When to plan again.

use taskgraph::TaskId;

use super::replan::repays_care;
use crate::dispatcher::{Dispatcher, NOISE};

/// A run has drifted when it is off by this share of its plan's length.
const DRIFT: f64 = 0.1;
/// The same where planning costs next to nothing. Less changes plans more often, and gains no more.
const CAREFUL_DRIFT: f64 = 0.01;
/// Replanning takes at most one part in this many of a run's time.
const RESTRAINT: f64 = 50.0;

/// Decides when the plan is no longer worth following.
#[derive(Debug)]
pub struct Drift {
    outdated: bool,
    not_before: f64,
}

impl Drift {
    /// For a plan that is ready at `now` and took `effort` seconds to make.
    pub fn new(now: f64, effort: f64) -> Self {
        Self { outdated: false, not_before: now + (RESTRAINT * effort).max(NOISE) }
    }

    /// Notes that something is known that the plan had to guess.
    pub fn learned(&mut self) {
        self.outdated = true;
    }

    /// Notes that the plan books the wrong amounts. A new one is due at once, unless tasks are tied to this one.
    pub fn hurry(&mut self) {
        self.outdated = true;
        if self.not_before.is_finite() {
            self.not_before = 0.0;
        }
    }

    /// Notes a task that has just ended.
    pub fn ended(&mut self, dispatcher: &Dispatcher, task: TaskId, now: f64) {
        self.outdated |= (now - dispatcher.origin - dispatcher.plan[task].end).abs() > tolerance(dispatcher);
    }

    /// Whether enough time has passed since the last plan to afford another.
    pub fn allows_a_plan(&self, now: f64) -> bool {
        now >= self.not_before
    }

    /// Whether the run is far enough from its plan to make another.
    pub fn calls_for_a_plan(&self, dispatcher: &Dispatcher, now: f64) -> bool {
        let overdue = || dispatcher.running().any(|holder| now - holder.due > tolerance(dispatcher));
        self.allows_a_plan(now) && dispatcher.has_unstarted() && (self.outdated || overdue())
    }
}

fn tolerance(dispatcher: &Dispatcher) -> f64 {
    let Dispatcher { problem, plan, informed, .. } = dispatcher;
    let share = if repays_care(problem, plan, *informed) { CAREFUL_DRIFT } else { DRIFT };
    share * plan.makespan() + NOISE
}
