//! Running tasks on the calling thread, one by one, for as long as that is the better way.
//!
//! The caller claims each task by adding one to a cursor. The rest of the graph goes to the workers
//! when it or the watcher sets the cursor's `SHARED` bit, which one of them does at most once. Both
//! are read-modify-write steps on one word, so every task is either claimed or shared. A claim
//! releases what the tasks before it wrote. The last task claimed may still be running, so its
//! successors are left for the caller to release.

use std::time::Instant;

use taskgraph::TaskId;

use super::Run;
use super::records::Sampling;
use crate::graph::Tasks;
use crate::index::{Index, Position};
use crate::plan::{Schedule, is_plain};
use crate::pool::Here;
use crate::runtime::Runtime;
use crate::sync::MODELLED;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// About what it takes to wake a worker and be woken by it, in seconds.
const HAND_OVER: f64 = 30e-6;
/// About what it takes for a task's inputs and counters to reach another core.
const SHARING: f64 = 100e-9;
/// The most tasks between two of the caller's looks at the clock.
const STRETCH: usize = 64;
/// From this many tasks on, planning takes long enough to find out first whether it is needed.
const LARGE: usize = 4096;
const SHARED: usize = 1 << 31;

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
            && tasks.gpu.is_empty()
            && tasks.costs.is_empty()
            && !layout.strict)
        {
            return None;
        }
        let (model, device) = (runtime.model(), &layout.devices()[0]);
        let estimates: Vec<_> = (0..tasks.types.len() as u32)
            .map(|label| model.estimate(tasks.types.name(label), device.kind()))
            .collect();
        drop(model);
        let (seconds, sampling) = match tasks.len() < LARGE {
            true => (
                tasks.type_of.iter().map(|&label| estimates[label as usize]).sum::<Option<f64>>()?,
                Sampling::ALL,
            ),
            false => (
                estimates.into_iter().flatten().fold(0.0, f64::max) * tasks.len() as f64,
                Sampling::sparse(tasks.len(), 0),
            ),
        };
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

    /// Runs tasks until they turn out slow, and then lists the run with the rest.
    ///
    /// # Safety
    ///
    /// As for [`Run::start`].
    pub(super) unsafe fn run_inline(&self, here: &Here<'_>, Inline { sampling }: Inline) {
        let (count, cursor) = (self.tasks.len(), AtomicUsize::new(0));
        // The margin of two keeps a graph near the limit from changing sides in every run.
        let is_slow = |done| worth_sharing(self.began.elapsed().as_secs_f64() / 2.0, done);
        let share = |worker| {
            let mark = |claimed| (claimed < count).then_some(claimed | SHARED);
            // SAFETY: passed on to the caller. The bit makes the cursor too large to be marked twice.
            _ = cursor
                .fetch_update(Acquire, Relaxed, mark)
                .inspect(|&claimed| unsafe { self.start_uniform(worker, claimed) });
        };
        let take_over = || {
            if MODELLED || is_slow(cursor.load(Relaxed)) {
                share(None);
            }
        };

        let context = self.context(here.worker_index());
        let (mut done, mut stretch_began) = (0, self.began);
        let is_over = here.pool.watcher.watch(&take_over, || {
            here.serving(&self.listing, |_| {
                let mut look_at = 1;
                while done < count && !self.is_stopping() {
                    if cursor.fetch_add(1, Release) >= SHARED {
                        return false;
                    }
                    // SAFETY: the order holds each task once and after its predecessors, which succeeded.
                    if unsafe { self.execute(self.inline_task(done), &context, sampling) }.is_err() {
                        break;
                    }
                    done += 1;
                    if done == look_at && done < count && !MODELLED {
                        stretch_began = Instant::now();
                        if is_slow(done) {
                            return false;
                        }
                        look_at += done.min(STRETCH);
                    }
                }
                true
            })
        });
        self.caller_ran_tasks.store(done > 0, Relaxed);
        if is_over == Some(true) {
            return;
        }

        let last = done.checked_sub(1).map(|step| self.inline_task(step));
        if let Some(task) = last.filter(|&task| {
            self.is_listed.load(Relaxed) && self.sampling.includes(task) && !sampling.includes(task)
        }) {
            // The watcher found the caller in this task, so it is the one to blame.
            self.records.sample(task, 0, stretch_began.elapsed().as_secs_f32());
        }
        share(here.worker_index());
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
