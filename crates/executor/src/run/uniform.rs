//! Running a graph on workers when any of them can run any task.

use handles::Index;
use pool::raw::Position;

use super::Run;
use super::history::Compiled;
use crate::Context;
use pool::raw::sync::atomic::Ordering::Relaxed;
use pool::raw::{Here, VisitOptions, current_cpu};
use pool::raw::{Next, Released, TaskRunner, Visit};

impl Run<'_, '_> {
    /// Lists the run with all but the first `taken` tasks of [`Run::run_inline`]. Of those, the
    /// last has yet to release its successors.
    ///
    /// # Safety
    ///
    /// As for [`Run::start`].
    pub(super) unsafe fn start_uniform(&self, worker: Option<usize>, taken: usize) {
        let compiled = self.compiled();
        let pool = &self.request.runtime.pool;
        let schedule = &compiled.plan.schedule;
        let queues = &compiled.queues;
        let first = worker.unwrap_or_else(|| {
            let nearest = self.nearest_worker();
            let mut idle = pool.sleepers.free_from(nearest);
            idle.find(|&worker| !queues[worker].is_crowded()).unwrap_or(nearest)
        });
        compiled.reset();
        queues[first].change(|ready| {
            // Predecessors come first, so each count is final when it is reached.
            for position in schedule.all() {
                let step = if taken == 0 { 0 } else { self.inline_step(schedule, position) };
                if step + 1 < taken {
                    schedule
                        .successors(position)
                        .iter()
                        .for_each(|&next| _ = compiled.pending[next].fetch_sub(1, Relaxed));
                } else if step >= taken && compiled.pending[position].load(Relaxed) == 0 {
                    ready.insert(position);
                }
            }
        });
        // SAFETY: passed on to the caller.
        unsafe { self.list() };
        // A worker goes on to run tasks itself. Whoever takes the first wakes others for the rest.
        if worker.is_none() && !queues.are_empty() && pool.sleepers.anyone_idle() {
            pool.wake_among(&self.listing, first, |_| true);
        }
    }

    /// The worker on the caller's CPU, which is awake and about to be free.
    fn nearest_worker(&self) -> usize {
        let here = self.layout.pinned.then(current_cpu).flatten();
        here.and_then(|cpu| self.layout.cpus.iter().position(|cpus| cpus.contains(cpu.into()))).unwrap_or(0)
    }

    pub(super) fn work_uniform(&self, here: &Here<'_>, options: VisitOptions<'_>) {
        let compiled = self.compiled();
        let queues = &compiled.queues;
        let mean = compiled.mean_nanoseconds();
        let mut work = Uniform { run: self, compiled, context: self.context(here), ran_any: false };
        Visit { here, listing: &self.listing, queues, peers: queues.all(), mean, awaited: options.awaited }
            .run(&mut work, None);
        match here.worker_index() {
            Some(worker) if work.ran_any => self.records.note_worker(worker),
            None if work.ran_any => self.caller_ran_tasks.store(true, Relaxed),
            _ => {}
        }
    }
}

struct Uniform<'a, 'env> {
    run: &'a Run<'a, 'env>,
    compiled: &'a Compiled,
    context: Context<'a>,
    ran_any: bool,
}

impl TaskRunner for Uniform<'_, '_> {
    #[inline(always)]
    fn run(&mut self, position: Position, released: &mut Released<'_>) -> Next {
        let run = self.run;
        let schedule = &self.compiled.plan.schedule;
        self.ran_any = true;
        if position.to_index() + 4 < schedule.len() {
            // The next positions are likely to run here too, and may lie anywhere in memory.
            run.tasks
                .prefetch(schedule.task(Position(position.0 + 2)), schedule.task(Position(position.0 + 4)));
        }
        // SAFETY: a position is queued once, at the start or when `release` says that its
        // predecessors have finished, and one thread removes it under the queue's lock.
        let Ok(took) = (unsafe { run.execute(schedule.task(position), &self.context, run.sampling) }) else {
            return Next::Leave;
        };
        for &next in schedule.successors(position) {
            if self.compiled.release(next) {
                released.add(next);
            }
        }
        Next::Continue(took)
    }
}
