//! One run of a graph.

mod caller;
mod failures;
mod history;
mod inline;
mod on_gpus;
mod placed;
mod records;
mod uniform;

use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use affinity::CpuSet;
use handles::HandleId;
use pool::raw::Position;
use taskgraph::{Status, TaskId};

use self::failures::Failures;
use self::history::{Compiled, RunHistory};
pub(crate) use self::history::{FinishedRun, problem};
use self::inline::{Inline, worth_sharing};
use self::on_gpus::ProgramCache;
use self::records::{Records, Sampling};
use crate::context::{Origin, thread_key};
use crate::graph::{SharedLocks, Tasks};
use crate::layout::Layout;
use crate::plan::COARSE;
use crate::runtime::Runtime;
use crate::{CancelToken, Cause, Context, Error, Executor, Graph, Summary};
use pool::raw::sync::atomic::AtomicBool;
use pool::raw::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use pool::raw::sync::{Mutex, lock};
use pool::raw::{EligibleWorkers, Grantee, Here, Hold, Listing, TaskSource, VisitOptions, Waiter, attempt};

/// After a longer wait, a sleeping thread's late start is lost in the total.
const LONGEST_POLL: Duration = Duration::from_millis(5);

/// Who asks for a run, and how.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub runtime: &'a Runtime,
    pub owner: &'a Executor,
    pub token: Option<&'a CancelToken>,
    pub mode: RunMode,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunMode {
    Alone,
    /// Nobody waits for it.
    Submitted,
    /// One of a loop, which tests this handle afterwards.
    InLoop {
        tested: HandleId,
        is_first: bool,
    },
}

/// Made only from a graph that is checked and exclusively borrowed, and used for one pass over it.
pub(crate) struct Run<'a, 'env> {
    request: Request<'a>,
    pub tasks: &'a Tasks<'env>,
    pub layout: &'a Layout,
    compiled: &'a OnceLock<Compiled>,
    pub records: &'a Records,
    pub sampling: Sampling,
    /// How the caller begins, if it runs tasks itself.
    inline: Option<Inline>,
    planned: bool,
    began: Instant,
    listing: Listing<'a>,
    /// Those of the tasks above this run that hold cores or memory.
    grantees: Vec<&'a Grantee<'a>>,
    gpus: Option<offload::Session>,
    failures: Failures,
    /// The hold with which the run was listed, until its caller takes it.
    first_hold: Mutex<Option<Hold>>,
    is_listed: AtomicBool,
    caller_ran_tasks: AtomicBool,
    _shared: SharedLocks<'a>,
}

impl<'a, 'env> Run<'a, 'env> {
    /// Checks the graph, and plans if need be.
    pub fn new(
        graph: &'a mut Graph<'env>,
        request: Request<'a>,
        here: &Here<'a>,
        waiter: Waiter<'a>,
    ) -> Result<Self, Error> {
        let runtime = request.runtime;
        let tracing = graph.tracing;
        let (tasks, history) = RunHistory::of(graph, runtime)?;
        let layout = runtime.layout();
        let shared = SharedLocks::take(&tasks.shared)?;
        let may_inline = request.mode != RunMode::Submitted && runtime.may_run_tasks(here);

        let mut planned = !std::mem::replace(&mut history.has_run, true);
        let may_skip_plan = may_inline && planned && !tracing && request.mode == RunMode::Alone;
        let mut inline = (may_skip_plan && history.compiled.get().is_none())
            .then(|| Inline::unplanned(tasks, runtime))
            .flatten();
        let mut sampling = Sampling::ALL;
        if inline.is_none() {
            let had_plan = history.compiled.get().is_some();
            let compiled = history.compile(tasks, runtime)?;
            let is_later_in_loop = matches!(request.mode, RunMode::InLoop { is_first: false, .. });
            let keeps_plan = !planned && compiled.plan.by_heft && tasks.gpu.replays || is_later_in_loop;
            if compiled.is_stale && !keeps_plan {
                compiled.revise(tasks, runtime)?;
                history.gpu = ProgramCache::default();
                planned |= had_plan;
            }
        }
        let plan = history.compiled.get().map(|compiled| &compiled.plan);
        if let Some(plan) = plan {
            if history.surveys == 0 && !tracing && plan.costs.mean() < COARSE {
                sampling = Sampling::sparse(tasks.len(), history.runs);
            }
            let is_tiny =
                history.runs > 0 && plan.eligibility.uniform && !worth_sharing(plan.costs.work, tasks.len());
            inline = (may_inline && is_tiny).then_some(Inline { sampling });
        }

        let grantees: Vec<_> = here.frame.ancestor_grantees().collect();
        plan.map_or(Ok(()), |plan| placed::check_room(tasks, plan, layout, &grantees))?;
        let placement =
            |task| plan.and_then(|plan| plan.schedule.placements.get(plan.schedule.position(task)));
        history
            .records
            .reset(tracing, |task| placement(task).map_or(0, |placement| placement.device as usize));
        let gpus = match plan.filter(|plan| plan.uses_gpus) {
            Some(plan) => Some(on_gpus::prepare(request, tasks, plan, &mut history.gpu)?),
            None => tasks.keep_to_host().map(|()| None)?,
        };
        let eligible = if plan.is_none_or(|plan| plan.eligibility.uniform) {
            EligibleWorkers::Everyone
        } else {
            EligibleWorkers::ByTask
        };
        Ok(Self {
            request,
            tasks,
            layout,
            compiled: &history.compiled,
            records: &history.records,
            sampling,
            inline,
            planned,
            began: Instant::now(),
            listing: Listing::new(here, eligible, request.token, waiter),
            grantees,
            gpus,
            failures: Failures::default(),
            first_hold: Mutex::new(None),
            is_listed: AtomicBool::new(false),
            caller_ran_tasks: AtomicBool::new(false),
            _shared: shared,
        })
    }

    /// Only a run that began with no plan makes it here.
    pub fn compiled(&self) -> &'a Compiled {
        self.compiled.get_or_init(|| {
            let runtime = self.request.runtime;
            let compiled = Compiled::new(self.tasks, runtime);
            let compiled =
                compiled.and_then(|mut compiled| compiled.revise(self.tasks, runtime).map(|()| compiled));
            compiled.expect("a graph with no demands and no backward edge can be planned")
        })
    }

    /// Hands the whole graph to the pool. `worker` is the calling thread.
    ///
    /// # Safety
    ///
    /// As for [`list`](pool::raw::Shared::list), and [`end`](Self::end) is called before the run is freed.
    pub unsafe fn start(&self, worker: Option<usize>) {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.compiled().plan.eligibility.uniform {
                self.start_uniform(worker, 0)
            } else {
                self.start_placed(worker)
            }
        }
    }

    /// # Safety
    ///
    /// As for [`start`](Self::start).
    unsafe fn list(&self) {
        // SAFETY: passed on to the caller.
        *lock(&self.first_hold) = Some(unsafe { self.request.runtime.pool.list(self) });
        self.is_listed.store(true, Relaxed);
    }

    /// The run cannot end before this is released.
    pub fn take_first_hold(&self) -> Option<Hold> {
        lock(&self.first_hold).take()
    }

    /// Waits until the GPUs have let go of a run whose listing has ended.
    pub fn end(&self) {
        self.gpus.iter().for_each(|gpus| gpus.finish(self.is_stopping()));
    }

    pub fn into_outcome(self) -> FinishedRun {
        let summary = Summary {
            elapsed: self.began.elapsed(),
            workers: self.records.workers(),
            inline: self.caller_ran_tasks.load(Relaxed),
            planned: self.planned,
        };
        let sampling = match self.inline {
            Some(inline) if !self.is_listed.load(Relaxed) => inline.sampling,
            _ => self.sampling,
        };
        FinishedRun { outcome: self.failures.outcome(&self.listing.stop).map(|()| summary), sampling }
    }

    /// The context of a task that holds one core.
    fn context<'c>(&'c self, here: &Here<'c>) -> Context<'c> {
        static NO_CPUS: CpuSet = CpuSet::new();
        let worker = here.worker_index();
        Context {
            worker,
            cores: 1,
            cpus: worker.map_or(&NO_CPUS, |worker| &self.layout.cpus[worker]),
            origin: AssertUnwindSafe(Origin::new(self.request.owner, here.frame)),
            thread: thread_key(),
        }
    }

    /// Runs a task. If it succeeds, returns how long it took, where that was measured.
    ///
    /// # Safety
    ///
    /// As for [`Tasks::call`].
    #[inline(always)]
    unsafe fn execute(
        &self,
        task: TaskId,
        context: &Context<'_>,
        sampling: Sampling,
    ) -> Result<Option<Duration>, ()> {
        let start = sampling.includes(task).then(Instant::now);
        // SAFETY: passed on to the caller.
        let outcome =
            attempt(|| unsafe { self.tasks.call(task, context) }).map_err(|cause| self.fail(task, cause));
        match start {
            None => outcome.map(|()| None),
            Some(start) => self.note(task, context.worker, start, outcome).map(Some),
        }
    }

    #[inline(never)]
    fn note(
        &self,
        task: TaskId,
        worker: Option<usize>,
        start: Instant,
        outcome: Result<(), ()>,
    ) -> Result<Duration, ()> {
        let time = start..Instant::now();
        let status = if outcome.is_ok() { Status::Succeeded } else { Status::Failed };
        let device = worker.map_or(0, |worker| self.layout.device_of[worker]);
        let took = self.records.note(self.began, task, device, worker, time, status);
        outcome.map(|()| took)
    }

    #[cold]
    pub fn fail(&self, task: TaskId, cause: Cause) {
        self.failures.add(&self.listing.stop, task, self.tasks.name(task), cause);
    }

    /// Whether a task has failed or the run was cancelled.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.listing.stop.is_requested()
    }

    /// Whether a thread that has waited this long for a GPU should go on polling, as the driver's own waits do.
    /// It should if the caller and each GPU's thread can have an idle worker's CPU.
    pub fn may_poll_gpus(&self, waited: Duration) -> bool {
        let pool = &self.request.runtime.pool;
        self.gpus.is_some()
            && waited < LONGEST_POLL
            && !pool.spin.is_zero()
            && !self.request.runtime.gpus.all().any(|gpu| gpu.offer.is_software)
            && pool.sleepers.idle_count() > self.layout.devices().len() - self.layout.hosts()
    }
}

impl Compiled {
    /// Releases one edge into `position`. True for exactly one caller, which then has seen all that
    /// the task's predecessors did.
    #[inline]
    fn release(&self, position: Position) -> bool {
        let pending = &self.pending[position];
        // A count of one is the caller's own edge. Nobody else looks again, so it need not be written.
        pending.load(Acquire) == 1 || pending.fetch_sub(1, AcqRel) == 1
    }

    fn reset(&self) {
        self.queues.clear();
        for (pending, &waits) in self.pending.iter().zip(self.plan.schedule.waits.iter()) {
            pending.store(waits, Relaxed);
        }
    }

    /// Stands in for the nanoseconds of a task that was not measured.
    fn mean_nanoseconds(&self) -> u64 {
        ((self.plan.costs.mean().min(1.0) * 1e9) as u64).max(10)
    }
}

impl TaskSource for Run<'_, '_> {
    fn listing(&self) -> &Listing<'_> {
        &self.listing
    }

    fn has_work(&self, worker: usize) -> bool {
        let Compiled { plan, queues, .. } = self.compiled();
        if plan.eligibility.uniform {
            queues.have_work(queues.all(), worker)
        } else {
            self.has_placed_work(worker)
        }
    }

    fn has_ready_tasks(&self) -> bool {
        !self.compiled().queues.are_empty()
    }

    fn work(&self, here: &Here<'_>, options: VisitOptions<'_>) {
        if self.compiled().plan.eligibility.uniform {
            self.work_uniform(here, options)
        } else {
            self.work_placed(here, options)
        }
    }

    fn refuse(&self, position: Position, why: String) {
        self.fail(self.compiled().plan.schedule.task(position), Cause::Error(format!("it {why}").into()));
    }
}
