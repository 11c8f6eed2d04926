//! Running tasks on the calling thread, one by one, for as long as that is the better way.
//!
//! Before each task the caller stores how many it has taken, fences, and reads whether the rest is
//! wanted. The watcher says that it is, fences, and reads that count. So the caller stops, or the
//! watcher sees that the task is taken, or both. The watcher then lists the run with the other tasks,
//! and the caller learns which those are once it has left the watcher's slot. Each store releases what
//! the tasks before it wrote. The last task taken may still be running, so its successors are left for
//! the caller to release.

use std::ops::Range;
use std::time::{Duration, Instant};

use handles::Index;
use pool::raw::Position;
use taskgraph::TaskId;

use super::Run;
use super::records::Sampling;
use crate::Context;
use crate::graph::Tasks;
use crate::plan::{Schedule, is_plain};
use crate::runtime::Runtime;
use pool::raw::Here;
use pool::raw::attempt;
use pool::raw::sync::MODELLED;
use pool::raw::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use pool::raw::sync::atomic::{AtomicBool, AtomicUsize};

/// About what it takes to wake a worker and be woken by it, in seconds.
const HAND_OVER: f64 = 30e-6;
/// About what it takes for a task's inputs and counters to reach another core.
const SHARING: f64 = 100e-9;
/// The most tasks between two of the caller's looks at the clock.
const CLOCK_EVERY: usize = 64;
/// From this many tasks on, planning takes long enough to find out first whether it is needed.
const LARGE: usize = 4096;

/// Whether workers would be done with this much work sooner than the caller alone.
pub(super) fn worth_sharing(seconds: f64, tasks: usize) -> bool {
    seconds > HAND_OVER + SHARING * tasks as f64
}

#[derive(Clone, Copy)]
pub(super) struct Inline {
    pub sampling: Sampling,
}

impl Inline {
    /// For a new graph that can begin with no plan: its tasks are known to be tiny, or are many and may be.
    pub fn unplanned(tasks: &Tasks<'_>, runtime: &Runtime) -> Option<Self> {
        let layout = runtime.layout();
        if !(tasks.forward
            && is_plain(tasks, layout)
            && tasks.gpu.bodies.is_empty()
            && tasks.costs.is_empty()
            && !layout.strict)
        {
            return None;
        }
        let model = runtime.model();
        let device = &layout.devices()[0];
        let estimates: Vec<_> = (0..tasks.types.len() as u32)
            .map(|label| model.estimate(tasks.types.name(label), device.kind()))
            .collect();
        drop(model);
        let seconds;
        let sampling;
        if tasks.len() < LARGE {
            seconds = tasks.type_of.iter().map(|&label| estimates[label as usize]).sum::<Option<f64>>()?;
            sampling = Sampling::ALL;
        } else {
            seconds = estimates.into_iter().flatten().fold(0.0, f64::max) * tasks.len() as f64;
            sampling = Sampling::sparse(tasks.len(), 0);
        }
        (!worth_sharing(seconds / device.speed(), tasks.len())).then_some(Self { sampling })
    }
}

impl Run<'_, '_> {
    /// How many tasks [`run_inline`](Self::run_inline) runs before the one at this position.
    pub(super) fn inline_step(&self, schedule: &Schedule, position: Position) -> usize {
        if self.tasks.forward { schedule.task(position).index() } else { position.to_index() }
    }

    /// The order of adding is also the closures' order in memory, and needs no plan.
    #[inline]
    fn inline_task(&self, step: usize) -> TaskId {
        if self.tasks.forward {
            TaskId::new(step)
        } else {
            self.compiled().plan.schedule.task(Position::from_index(step))
        }
    }

    /// Runs steps until `take` refuses one or the run is stopping. Returns the first that has not succeeded.
    ///
    /// # Safety
    ///
    /// All earlier steps have succeeded, and no other thread runs one that `take` accepts.
    #[inline(never)]
    unsafe fn run_steps(
        &self,
        steps: Range<usize>,
        context: &Context<'_>,
        sampling: Sampling,
        take: impl Fn(usize) -> bool,
    ) -> usize {
        let mut step = steps.start;
        // One guard against panics for all the steps, since each costs as much as an empty task.
        let outcome = attempt(|| {
            while step < steps.end && take(step) && !self.is_stopping() {
                let task = self.inline_task(step);
                // SAFETY: the order holds each task once, and after its predecessors.
                unsafe {
                    if !sampling.includes(task) {
                        self.tasks.call(task, context)?;
                    } else if self.execute(task, context, Sampling::ALL).is_err() {
                        break;
                    }
                }
                step += 1;
            }
            Ok(())
        });
        outcome.unwrap_or_else(|cause| self.fail(self.inline_task(step), cause));
        step
    }

    /// Runs tasks until they turn out slow, and then lists the run with the rest.
    ///
    /// # Safety
    ///
    /// As for [`Run::start`].
    pub(super) unsafe fn run_inline(&self, here: &Here<'_>, Inline { sampling }: Inline) {
        let count = self.tasks.len();
        let fences = here.pool.watcher.fences;
        let started = AtomicUsize::new(0);
        let is_wanted = AtomicBool::new(false);
        let started_seen = AtomicUsize::new(0);
        // The margin of two keeps a graph near the limit from changing sides in every run.
        let is_slow = |time: Duration, done| worth_sharing(time.as_secs_f64() / 2.0, done);
        let take_over = || {
            let taken = started.load(Relaxed);
            if taken > 0
                && (MODELLED || is_slow(self.began.elapsed(), taken))
                && !is_wanted.swap(true, Relaxed)
                && fences.heavy()
            {
                let taken = started.load(Acquire);
                started_seen.store(taken, Relaxed);
                if taken < count {
                    // SAFETY: passed on to the caller. The swap lets this happen once.
                    unsafe { self.start_uniform(None, taken) };
                }
            }
        };

        let take = |step: usize| {
            started.store(step + 1, Release);
            fences.light();
            !is_wanted.load(Relaxed)
        };
        let mut done = 0;
        let mut clock_read = self.began;
        here.serving(&self.listing, |here| {
            let context = self.context(here);
            here.pool.watcher.watch(&take_over, || {
                // Waking the watcher is not the tasks' time.
                let began = Instant::now();
                loop {
                    let end = count.min(done + done.clamp(1, CLOCK_EVERY));
                    // SAFETY: the earlier steps have succeeded, and the workers get none that `take` accepts.
                    done = unsafe { self.run_steps(done..end, &context, sampling, take) };
                    if done < end || done == count || is_wanted.load(Relaxed) {
                        break;
                    }
                    clock_read = Instant::now();
                    if !MODELLED && is_slow(clock_read - began, done) {
                        break;
                    }
                }
            });
            // SAFETY: as above. The watcher has left this step, if there is one, to the caller.
            done = unsafe { self.run_steps(done..started_seen.load(Relaxed), &context, sampling, |_| true) };
        });
        self.caller_ran_tasks.store(done > 0, Relaxed);
        if done == count || self.is_stopping() {
            return;
        }

        let last = done.checked_sub(1).map(|step| self.inline_task(step));
        if !self.is_listed.load(Relaxed) {
            // SAFETY: passed on to the caller. The watcher has not listed the run, and no longer can.
            unsafe { self.start_uniform(here.worker_index(), done) };
        } else if let Some(task) =
            last.filter(|&task| self.sampling.includes(task) && !sampling.includes(task))
        {
            // The watcher found the caller in this task, so it is the one to blame.
            self.records.sample(task, 0, clock_read.elapsed().as_secs_f32());
        }
        if let Some(task) = last {
            let compiled = self.compiled();
            let schedule = &compiled.plan.schedule;
            let ready =
                schedule.successors(schedule.position(task)).iter().filter(|&&next| compiled.release(next));
            compiled.queues[compiled.queues.of(here.worker_index())]
                .change(|queue| ready.for_each(|&next| queue.insert(next)));
            here.pool.wake_for(self);
        }
    }
}
