//! What the thread that asked for a run does until it has ended.

use std::time::Duration;

use super::{Request, Run};
use crate::{Error, Graph, Summary};
use pool::raw::sync::atomic::Ordering::Relaxed;
use pool::raw::sync::{MODELLED, current_thread, park_timeout};
use pool::raw::{Here, TaskSource, VisitOptions, Waiter};

/// A caller outside the pool looks in on its run after the first of these, and then less and less often.
const PATIENCE: std::ops::Range<Duration> = Duration::from_millis(1)..Duration::from_millis(100);

/// Ends a run however its caller leaves it, so that no worker or feeder is left with a dangling reference.
struct EndOnDrop<'a, 'env> {
    run: &'a Run<'a, 'env>,
    here: &'a Here<'a>,
}

impl Drop for EndOnDrop<'_, '_> {
    fn drop(&mut self) {
        let Self { run, here } = *self;
        if run.is_listed.load(Relaxed) {
            if !run.listing.ended.is_set() {
                run.listing.stop.request();
                run.wind_down();
                run.release_first_hold(here);
                here.wait_for(&run.listing.ended);
            }
            run.end();
        }
    }
}

impl Request<'_> {
    /// Runs every task of a graph once.
    pub fn run(self, graph: &mut Graph<'_>) -> Result<Summary, Error> {
        let finished = self.owner.pool.enter(|here| {
            here.give_way();
            let thread = current_thread();
            let run = Run::new(
                graph,
                self,
                here,
                here.worker.map_or(Waiter::Thread(&thread), |worker| worker.waiter()),
            )?;
            let guard = EndOnDrop { run: &run, here };
            // SAFETY: the guard waits for the listing to end and then calls `end`, before the run moves.
            unsafe {
                match run.inline {
                    Some(inline) => run.run_inline(here, inline),
                    None => run.start(here.worker_index()),
                }
            }
            if run.is_listed.load(Relaxed) {
                if here.worker.is_some() { run.help(here) } else { run.wait_outside(here) }
            }
            drop(guard);
            Ok(run.into_outcome())
        });
        finished?.conclude(graph, self.runtime)
    }
}

impl Run<'_, '_> {
    fn release_first_hold(&self, here: &Here<'_>) {
        self.take_first_hold().into_iter().for_each(|hold| here.pool.release(hold));
    }

    fn help(&self, here: &Here<'_>) {
        here.visit(self, VisitOptions { awaited: Some(&self.listing.ended), admitted: None });
        here.pool.wake_for(self);
        self.release_first_hold(here);
        here.wait_for(&self.listing.ended);
    }

    fn wait_outside(&self, here: &Here<'_>) {
        self.look_in(here);
        self.release_first_hold(here);
        while !self.listing.ended.is_set() && self.may_poll_gpus(self.began.elapsed()) {
            std::hint::spin_loop();
        }
        let mut patience = PATIENCE.start;
        while !self.listing.ended.is_set() {
            park_timeout(patience);
            patience = PATIENCE.end.min(4 * patience);
            if !MODELLED
                && !self.listing.ended.is_set()
                && let Some(hold) = here.pool.hold_if_listed(self)
            {
                self.look_in(here);
                here.pool.release(hold);
            }
        }
    }

    /// Runs tasks while every worker is busy, since this thread's CPU would be idle.
    fn look_in(&self, here: &Here<'_>) {
        let pool = here.pool;
        if self.is_stopping() {
            return self.wind_down();
        }
        let is_stranded = self.compiled().plan.eligibility.uniform
            && self.listing.visitors() == 0
            && (pool.roster.all_engaged() || pool.admission.is_draining(0))
            && self.has_ready_tasks();
        if is_stranded && self.request.runtime.may_run_tasks(here) {
            here.visit(self, VisitOptions::default());
            pool.wake_for(self);
        }
    }
}
