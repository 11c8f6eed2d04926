//! Running a graph whose tasks need certain devices, several cores or memory, or a strict order.
//!
//! It works as a uniform run does, among the workers of each device. A task that becomes ready for
//! another device goes to the queue of one of that device's workers, or to its GPU.

use std::time::Duration;

use affinity::CpuSet;
use pool::raw::Position;
use taskgraph::TaskId;

use super::Run;
use super::history::Compiled;
use crate::graph::Tasks;
use crate::layout::Layout;
use crate::plan::Plan;
use crate::{Cause, Context, Error};
use pool::raw::{Demand, Grant, Grantee, Here, Hold, VisitOptions};
use pool::raw::{Next, ReadySet, Released, TaskRunner, Visit};

/// How far into a queue of another device a thief looks.
const LOOK_AHEAD: usize = 512;

#[inline]
fn demand(tasks: &Tasks<'_>, task: TaskId) -> Demand {
    let settings = tasks.settings(task);
    Demand { extra_cores: settings.cores - 1, memory: settings.memory }
}

/// Fails if some task could run only with what the tasks above the run are holding.
pub(super) fn check_room(
    tasks: &Tasks<'_>,
    plan: &Plan,
    layout: &Layout,
    grantees: &[&Grantee<'_>],
) -> Result<(), Error> {
    if grantees.is_empty() || plan.eligibility.uniform {
        return Ok(());
    }
    for position in plan.schedule.all().filter(|&position| plan.schedule.gpu_at(position).is_none()) {
        let task = plan.schedule.task(position);
        let demand = demand(tasks, task);
        let mut hosts =
            plan.eligibility.devices_for(tasks, layout, task).filter(|&device| device < layout.hosts());
        if !hosts.any(|device| demand.fits_beside(grantees, layout, device)) {
            let device = plan.schedule.placements[position].device as usize;
            return Err(Error::about(&tasks.name(task), demand.explain(grantees, layout, device)));
        }
    }
    Ok(())
}

impl Run<'_, '_> {
    /// # Safety
    ///
    /// As for [`Run::start`].
    pub(super) unsafe fn start_placed(&self, worker: Option<usize>) {
        let compiled = self.compiled();
        compiled.reset();
        // SAFETY: passed on to the caller, whose `end` finishes the session.
        unsafe {
            self.list();
            self.gpus.iter().for_each(|gpus| gpus.start(self, &self.tasks.gpu.bodies));
        }
        let schedule = &compiled.plan.schedule;
        for position in schedule
            .all()
            .filter(|&position| schedule.waits[position] == 0 && schedule.gpu_at(position).is_none())
        {
            self.send(position, self.destination(compiled, position, None), worker.unwrap_or(0));
        }
        self.request.runtime.pool.wake_for(self);
    }

    fn can_run(&self, plan: &Plan, position: Position, device: usize) -> bool {
        let task = plan.schedule.task(position);
        plan.eligibility.can_run(self.tasks, self.layout, task, device)
            && (self.grantees.is_empty()
                || demand(self.tasks, task).fits_beside(&self.grantees, self.layout, device))
    }

    /// The device for a task that a worker of the device `from` has made ready.
    #[inline]
    fn destination(
        &self,
        Compiled { plan, .. }: &Compiled,
        position: Position,
        from: Option<usize>,
    ) -> usize {
        let placement = plan.schedule.placements[position];
        let planned = placement.device as usize;
        let hosts = self.layout.hosts();
        if planned < hosts && !self.grantees.is_empty() && !self.can_run(plan, position, planned) {
            return (0..hosts)
                .find(|&device| self.can_run(plan, position, device))
                .expect("`check_room` found one");
        }
        let may_move = placement.is_movable && !plan.by_heft;
        match from {
            Some(from) if may_move && from != planned && self.can_run(plan, position, from) => from,
            _ => planned,
        }
    }

    /// Queues a ready task on a device, and wakes no worker. Different senders use different queues.
    /// The caller has a hold on the run.
    fn send(&self, position: Position, device: usize, sender: usize) {
        let compiled = self.compiled();
        match (self.layout.workers_of.get(device), &self.gpus) {
            (Some(workers), _) => {
                compiled.queues[workers.start + sender % workers.len()].change(|ready| ready.insert(position))
            }
            (None, Some(gpus)) => {
                // SAFETY: the caller's hold.
                let hold = unsafe { Hold::another(self) };
                gpus.ready(compiled.plan.schedule.task(position), hold);
            }
            (None, None) => unreachable!("a plan that uses a GPU has a session"),
        }
    }

    /// Releases the edges from a GPU task that has ended to tasks on CPUs. The caller has a hold on the run.
    pub(super) fn start_cpu_successors(&self, task: TaskId) {
        let compiled = self.compiled();
        let schedule = &compiled.plan.schedule;
        let on_cpus = schedule
            .successors(schedule.position(task))
            .iter()
            .filter(|&&next| schedule.gpu_at(next).is_none());
        for &next in on_cpus.filter(|&&next| !self.is_stopping() && compiled.release(next)) {
            self.send(next, self.destination(compiled, next, None), task.index());
        }
        self.request.runtime.pool.wake_for(self);
    }

    /// Tells those who keep a stopping run's tasks waiting to give them up. Stopping itself wakes nobody.
    pub fn wind_down(&self) {
        self.request.runtime.pool.drop_stopped_claims();
        self.gpus.iter().for_each(|gpus| gpus.stop());
    }

    pub(super) fn has_placed_work(&self, worker: usize) -> bool {
        let device = self.layout.device_of[worker];
        self.compiled().queues.have_work(self.layout.workers_of[device].clone(), worker)
            || self.find_on_other_devices(device, |_, _| ()).is_some()
    }

    /// A task that must wait on another device, and would end about as soon on the thief's.
    fn find_on_other_devices(
        &self,
        thief: usize,
        take: impl Fn(&mut ReadySet, Position),
    ) -> Option<Position> {
        let Compiled { plan, queues, .. } = self.compiled();
        let layout = self.layout;
        let is_busy = |&victim: &usize| {
            victim != thief
                && !layout.workers_of[victim]
                    .clone()
                    .any(|worker| self.request.runtime.pool.sleepers.is_idle(worker))
        };
        if !plan.has_movable_tasks {
            return None;
        }
        let victims = (0..layout.hosts()).filter(is_busy);
        let queues = victims.flat_map(|victim| {
            layout.workers_of[victim].clone().map(move |worker| (victim, &queues[worker]))
        });
        queues.filter(|(_, queue)| queue.first() != Position::NONE).find_map(|(victim, queue)| {
            queue.change(|ready| {
                let mut backlog = 0.0;
                let found = ready.iter().take(LOOK_AHEAD).find(|&position| {
                    let cost = |device| plan.costs.on(layout, plan.schedule.task(position), device);
                    // What the victim is running is taken to last as long again as this task.
                    let ends_there = backlog + 2.0 * cost(victim);
                    backlog += cost(victim) / layout.workers_of[victim].len() as f32;
                    plan.schedule.placements[position].is_movable
                        && self.can_run(plan, position, thief)
                        && cost(thief) <= ends_there
                });
                found.inspect(|&position| take(ready, position))
            })
        })
    }

    pub(super) fn work_placed(&self, here: &Here<'_>, options: VisitOptions<'_>) {
        let compiled = self.compiled();
        let worker = here.worker_index().expect("only workers run placed tasks");
        let device = self.layout.device_of[worker];
        let (first, grant) = options.admitted.unzip();
        let context = self.context(here);
        let may_interest_thieves = compiled.plan.has_movable_tasks;
        let mut work =
            Placed { run: self, compiled, here, worker, device, context, grant, may_interest_thieves };
        let peers = self.layout.workers_of[device].clone();
        let mean = compiled.mean_nanoseconds();
        Visit {
            here,
            listing: &self.listing,
            queues: &compiled.queues,
            peers,
            mean,
            awaited: options.awaited,
        }
        .run(&mut work, first);
        if let Some(unused) = work.grant {
            here.pool.give_back(worker, unused);
        }
        if self.is_stopping() {
            self.wind_down();
        }
    }
}

struct Placed<'a, 'env> {
    run: &'a Run<'a, 'env>,
    compiled: &'a Compiled,
    here: &'a Here<'a>,
    worker: usize,
    device: usize,
    context: Context<'a>,
    /// That of the visit's first task, if it had to wait.
    grant: Option<Grant>,
    /// Whether a movable task may have been queued since other devices were last told.
    may_interest_thieves: bool,
}

impl Placed<'_, '_> {
    fn send_and_wake(&self, position: Position, device: usize) {
        let run = self.run;
        let pool = self.here.pool;
        run.send(position, device, self.worker);
        if let Some(workers) = run.layout.workers_of.get(device)
            && pool.sleepers.anyone_idle()
            && !pool.wake_among(&run.listing, workers.start, |worker| workers.contains(&worker))
            && self.compiled.plan.schedule.placements[position].is_movable
        {
            pool.wake_for(run);
        }
    }

    /// Runs a task on all the CPUs of its grant, so that the threads it starts may use them.
    ///
    /// # Safety
    ///
    /// As for [`Run::execute`].
    unsafe fn execute_holding(&self, task: TaskId, grant: &Grant) -> Result<Option<Duration>, ()> {
        let run = self.run;
        let cores = grant.lenders().count() + 1;
        let wide: Option<CpuSet> = (cores > 1)
            .then(|| grant.lenders().chain([self.worker]).flat_map(|held| &run.layout.cpus[held]).collect());
        let widened = match &wide {
            Some(cpus) if run.layout.pinned => affinity::bind_scoped(cpus).map(Some),
            _ => Ok(None),
        };
        let _widened = widened.map_err(|error| run.fail(task, Cause::Error(error.into())))?;
        let cpus = wide.as_ref().unwrap_or(self.context.cpus);
        let grantee = Grantee { grant, name: &|| run.tasks.name(task) };
        self.here.holding(&grantee, |here| {
            let context = Context { cores, cpus, ..run.context(here) };
            // SAFETY: passed on to the caller.
            unsafe { run.execute(task, &context, run.sampling) }
        })
    }
}

impl TaskRunner for Placed<'_, '_> {
    fn run(&mut self, position: Position, released: &mut Released<'_>) -> Next {
        let run = self.run;
        let compiled = self.compiled;
        let pool = self.here.pool;
        let schedule = &compiled.plan.schedule;
        let task = schedule.task(position);
        let demand = demand(run.tasks, task);
        let mut grant = self.grant.take();
        if grant.is_none() && demand != Demand::default() {
            // SAFETY: a visitor has a hold.
            grant = unsafe { pool.request(self.worker, run, position, demand) };
            if grant.is_none() {
                return Next::Continue(Some(Duration::ZERO));
            }
        }
        if let Some(next) =
            schedule.placements[position].next_in_turn.some().filter(|&next| compiled.release(next))
        {
            self.send_and_wake(next, run.destination(compiled, next, None));
        }
        run.records.note_worker(self.worker);
        // SAFETY: a position is queued once, at the start or when `release` says that its predecessors
        // have finished. One thread removes it from a queue, or from the claim that it then went to.
        let outcome = unsafe {
            match &grant {
                Some(grant) => self.execute_holding(task, grant),
                None => run.execute(task, &self.context, run.sampling),
            }
        };
        let others_wait = grant.is_some_and(|grant| pool.give_back(self.worker, grant));
        let Ok(took) = outcome else { return Next::Leave };
        for &next in schedule.successors(position).iter().filter(|&&next| compiled.release(next)) {
            match run.destination(compiled, next, Some(self.device)) {
                device if device == self.device => {
                    self.may_interest_thieves |= schedule.placements[next].is_movable;
                    released.add(next);
                }
                device => self.send_and_wake(next, device),
            }
        }
        if others_wait { Next::Leave } else { Next::Continue(took) }
    }

    fn find_further(&mut self) -> Option<Position> {
        let found = self.run.find_on_other_devices(self.device, ReadySet::remove)?;
        // There may be more than this worker was woken for.
        self.here.pool.wake_for(self.run);
        Some(found)
    }

    fn no_peer_is_idle(&mut self) {
        if std::mem::take(&mut self.may_interest_thieves) {
            self.here.pool.wake_for(self.run);
        }
    }
}
