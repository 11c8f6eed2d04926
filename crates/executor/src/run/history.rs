//! What lasts from one run of a graph to the next, and the cycle of measuring and planning again.

use std::any::Any;
use std::sync::OnceLock;
use std::time::Duration;

use handles::{HandleId, Table};
use pool::raw::Position;
use taskgraph::{Problem, Trace};

use super::inline::worth_sharing;
use super::on_gpus::ProgramCache;
use super::records::{Records, Sampling};
use crate::graph::Tasks;
use crate::plan::{COARSE, Measured, Plan};
use crate::runtime::Runtime;
use crate::{Error, Graph, Summary};
use pool::raw::Queues;
use pool::raw::sync::atomic::AtomicU32;

/// Graphs of short tasks are timed in full this often, and when their run time jumps.
const SURVEY_EVERY: u32 = 64;
/// About what two surveys cost for each task, in seconds. A smaller jump is not worth explaining.
const SURVEY_COST: f64 = 200e-9;

/// A plan, and the memory in which a run keeps its place in it.
pub(crate) struct Compiled {
    pub plan: Plan,
    /// How many of `Schedule::waits` are left.
    pub pending: Table<Position, AtomicU32>,
    pub queues: Queues,
    /// Whether the plan should be revised before the next run.
    pub(super) is_stale: bool,
}

impl Compiled {
    pub(super) fn new(tasks: &Tasks<'_>, runtime: &Runtime) -> Result<Self, Error> {
        let mut plan = Plan::new(tasks, runtime.layout(), runtime.gpus.routes(Some(tasks)))?;
        plan.update_costs(tasks, runtime.layout(), &runtime.model());
        let pending = tasks.ids().map(|_| AtomicU32::new(0)).collect();
        Ok(Self {
            plan,
            pending,
            queues: Queues::new(tasks.len(), runtime.layout().workers()),
            is_stale: true,
        })
    }

    pub(super) fn revise(&mut self, tasks: &Tasks<'_>, runtime: &Runtime) -> Result<(), Error> {
        let is_on_gpu = self.is_on_gpu(tasks, runtime);
        self.plan.revise(tasks, runtime.layout(), &is_on_gpu)?;
        self.is_stale = false;
        Ok(())
    }

    fn is_on_gpu<'a, 'env>(
        &self,
        tasks: &'a Tasks<'env>,
        runtime: &'a Runtime,
    ) -> impl Fn(HandleId, usize) -> bool + use<'a, 'env> {
        let gpus = runtime.gpus.along(&self.plan.eligibility.routes);
        move |handle, gpu| gpus[gpu].has(&tasks.handles, &tasks.gpu.buffers, handle)
    }
}

/// One graph's history on one executor.
pub(super) struct RunHistory {
    executor: u64,
    /// How many GPUs were out of use when this was made.
    ruined_gpus: usize,
    /// Made when first needed, which may be in the middle of a run, or never.
    pub compiled: OnceLock<Compiled>,
    pub records: Records,
    pub gpu: ProgramCache,
    pub has_run: bool,
    /// How many runs have succeeded.
    pub runs: u32,
    /// How many of the next runs time every task.
    pub surveys: u32,
    /// The time of the last survey.
    usual: Option<Duration>,
}

/// A run that got as far as starting tasks.
pub(crate) struct FinishedRun {
    pub(super) outcome: Result<Summary, Error>,
    pub(super) sampling: Sampling,
}

impl RunHistory {
    /// Checks a graph, and finds or begins its history.
    pub fn of<'a, 'env>(
        graph: &'a mut Graph<'env>,
        runtime: &Runtime,
    ) -> Result<(&'a Tasks<'env>, &'a mut Self), Error> {
        graph.check()?;
        let suits =
            |history: &Self| history.executor == runtime.id && runtime.gpus.ruined() == history.ruined_gpus;
        if !graph.history.as_ref().and_then(|history| history.downcast_ref()).is_some_and(suits) {
            graph.history = Some(Box::new(Self {
                executor: runtime.id,
                ruined_gpus: runtime.gpus.ruined(),
                compiled: OnceLock::new(),
                records: Records::new(graph.len(), runtime.layout().workers()),
                gpu: ProgramCache::default(),
                has_run: false,
                runs: 0,
                // The first run pays for cold caches and page faults, so it is not believed alone.
                surveys: 2,
                usual: None,
            }));
        }
        Ok((&graph.tasks, Self::within(&mut graph.history)))
    }

    fn within(slot: &mut Option<Box<dyn Any + Send>>) -> &mut Self {
        slot.as_mut().and_then(|history| history.downcast_mut()).expect("the graph has been prepared")
    }

    pub fn compile(&mut self, tasks: &Tasks<'_>, runtime: &Runtime) -> Result<&mut Compiled, Error> {
        if self.compiled.get().is_none() {
            self.compiled = Compiled::new(tasks, runtime)?.into();
        }
        Ok(self.compiled.get_mut().expect("it was just made"))
    }

    /// Takes in a run's measurements, and decides whether the next is timed in full or planned anew.
    fn learn(&mut self, tasks: &Tasks<'_>, runtime: &Runtime, sampling: Sampling, took: Duration) {
        let layout = runtime.layout();
        let survey = sampling == Sampling::ALL;
        self.runs = self.runs.checked_add(1).unwrap_or(1);
        let measurements = self.records.drain(sampling);
        let Some(Compiled { plan, is_stale, .. }) = self.compiled.get_mut() else {
            let mut model = runtime.model_if_free();
            for (task, device, seconds) in measurements {
                let device = &layout.devices()[device];
                let seconds = f64::from(seconds) * device.speed();
                model
                    .iter_mut()
                    .for_each(|model| model.record(tasks.type_name(task), device.kind(), seconds));
            }
            self.surveys -= 1;
            return;
        };
        let mut model = if survey { Some(runtime.model()) } else { runtime.model_if_free() };
        for (task, device, seconds) in measurements {
            let measured = || Measured { tasks, layout, task, device, seconds };
            model.iter_mut().for_each(|model| plan.costs.record(measured(), model, survey));
        }

        let usual = self.usual.unwrap_or(took);
        let change = took.abs_diff(usual);
        let jumped =
            change > usual.min(took) / 2 && change.as_secs_f64() > COARSE + SURVEY_COST * tasks.len() as f64;
        if survey && let Some(model) = model {
            plan.update_costs(tasks, layout, &model);
            drop(model);
            let outgrown = !plan.by_heft && plan.wants_heft(tasks, layout);
            // A loop or a replay goes on with a stale plan, and must not be timed in full for ever.
            let was_stale = *is_stale;
            // Tiny tasks are not worth a new plan, unless it could take them off a GPU.
            *is_stale = (plan.uses_gpus || worth_sharing(plan.costs.work, tasks.len()))
                && (outgrown || plan.costs.have_moved(layout.workers()));
            // What moved the costs may have been an accident, which another survey would show.
            self.surveys = self.surveys.saturating_sub(1).max(((*is_stale && !was_stale) || jumped).into());
            self.usual = Some(took);
        } else {
            // Two agreeing measurements are needed to raise an estimate.
            self.surveys = if jumped { 2 } else { self.runs.is_multiple_of(SURVEY_EVERY).into() };
        }
    }
}

impl FinishedRun {
    /// Makes the graph that ran ready for its next run.
    pub fn conclude(self, graph: &mut Graph<'_>, runtime: &Runtime) -> Result<Summary, Error> {
        let history = RunHistory::within(&mut graph.history);
        match &self.outcome {
            Ok(summary) => history.learn(&graph.tasks, runtime, self.sampling, summary.elapsed),
            Err(_) => {
                // Tasks that are told to stop may return early, which says nothing about their cost.
                history.records.drain(self.sampling).for_each(drop);
                graph.discard_partial_results();
                // If a GPU has failed, the run's own error says so.
                _ = graph.tasks.fetch_ordinary();
            }
        }
        self.outcome
    }
}

pub(crate) fn problem(graph: &mut Graph<'_>, runtime: &Runtime) -> Result<Problem, Error> {
    let (tasks, history) = RunHistory::of(graph, runtime)?;
    let compiled = history.compile(tasks, runtime)?;
    compiled.plan.problem(tasks, runtime.layout(), &compiled.is_on_gpu(tasks, runtime))
}

impl Graph<'_> {
    /// When and where each task of the last run ran, if that run was [traced](Self::set_tracing).
    ///
    /// A run that failed or was cancelled has a trace too. Changing the graph discards it.
    pub fn trace(&self) -> Option<Trace> {
        self.history.as_ref()?.downcast_ref::<RunHistory>()?.records.trace()
    }
}
