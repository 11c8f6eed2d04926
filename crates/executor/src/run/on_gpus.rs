//! What a run and its GPUs' feeders know of each other.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use handles::Handles;
use offload::{Downloads, Gpu, Program, Session, Step};
use pool::raw::Hold;
use taskgraph::{Status, TaskId};

use super::{Request, Run, RunMode};
use crate::graph::Tasks;
use crate::plan::Plan;
use crate::{Cause, Error};

/// What the GPUs do under a plan. It is reset when the plan changes.
#[derive(Default)]
pub(super) struct ProgramCache(Option<(Arc<Program>, Basis)>);

/// What else a program depends on.
#[derive(PartialEq)]
struct Basis {
    replays: bool,
    changes_to_shared_buffers: u64,
}

impl ProgramCache {
    fn program(&mut self, tasks: &Tasks<'_>, plan: &Plan, gpus: &[&Gpu]) -> Result<Arc<Program>, Error> {
        let replays = tasks.gpu.replays;
        let present = || Basis {
            replays,
            changes_to_shared_buffers: tasks
                .shared
                .iter()
                .map(|shared| shared.buffer.on_gpus.changes())
                .sum(),
        };
        if let Some((program, basis)) = &self.0
            && *basis == present()
        {
            return Ok(program.clone());
        }
        if tasks.gpu.was_captured.swap(false, Relaxed) && replays {
            tracing::warn!(
                "GPU tasks are launched one by one: their graph or its executor has changed, and they will be captured again"
            );
        }
        let schedule = &plan.schedule;
        let steps = schedule.all().map(|position| Step {
            task: schedule.task(position),
            task_type: tasks.type_of[schedule.task(position)],
            gpu: schedule.gpu_at(position),
            waits_for_cpus: schedule.waits[position] > 0,
            successors: schedule.successors(position).to_vec(),
            next_in_turn: schedule.placements[position].next_in_turn.some(),
        });
        let name = &|task| tasks.name(task);
        let plan = offload::Plan {
            handles: &tasks.handles,
            buffers: &tasks.gpu.buffers,
            steps: steps.collect(),
            replays,
            name,
        };
        let program = Arc::new(Program::new(&plan, gpus).map_err(Error::of_fetch)?);
        self.0 = Some((program.clone(), present()));
        Ok(program)
    }
}

/// Puts the graph's data where the tasks of a plan that uses a GPU expect it.
pub(super) fn prepare(
    request: Request<'_>,
    tasks: &Tasks<'_>,
    plan: &Plan,
    cache: &mut ProgramCache,
) -> Result<Session, Error> {
    if request.runtime.gpus.all().any(Gpu::is_this_thread) {
        return Err(Error::Graph(
            "a GPU body cannot run a graph that uses a GPU; do that in a CPU task".into(),
        ));
    }
    let gpus = request.runtime.gpus.along(&plan.eligibility.routes);
    let program = cache.program(tasks, plan, &gpus)?;
    let downloads = match request.mode {
        RunMode::Alone | RunMode::Submitted => Downloads::Ordinary,
        RunMode::InLoop { tested, .. } => Downloads::InLoop(tested),
    };
    Session::prepare(program, &gpus, &tasks.handles, &tasks.gpu.buffers, downloads).map_err(Error::of_fetch)
}

impl offload::Run for Run<'_, '_> {
    fn handles(&self) -> &Handles {
        &self.tasks.handles
    }

    fn name(&self, task: TaskId) -> String {
        self.tasks.name(task)
    }

    fn type_name(&self, task: TaskId) -> &str {
        self.tasks.type_name(task)
    }

    fn expected_seconds(&self, task: TaskId, gpu: usize) -> f32 {
        self.compiled().plan.costs.on(self.layout, task, self.layout.hosts() + gpu)
    }

    fn is_strict(&self) -> bool {
        self.layout.strict
    }

    fn is_tracing(&self) -> bool {
        self.records.is_tracing()
    }

    fn wants_time_of(&self, task: TaskId) -> bool {
        self.sampling.includes(task)
    }

    fn is_stopping(&self) -> bool {
        Run::is_stopping(self)
    }

    fn may_poll(&self, waited: Duration) -> bool {
        self.may_poll_gpus(waited)
    }

    fn measured(&self, task: TaskId, gpu: usize, span: Range<Instant>, seconds: Option<f64>) {
        let device = self.layout.hosts() + gpu;
        self.records.note(self.began, task, device, None, span, Status::Succeeded);
        match seconds {
            Some(seconds) => self.records.sample(task, device, seconds as f32),
            None => self.records.drop_sample(task),
        }
    }

    fn note_replay(&self) {
        self.tasks.gpu.was_captured.store(true, Relaxed);
    }

    fn failed(&self, task: TaskId, gpu: usize, cause: Cause) {
        let now = Instant::now();
        self.records.note(self.began, task, self.layout.hosts() + gpu, None, now..now, Status::Failed);
        self.fail(task, cause);
    }

    fn start_cpu_successors(&self, task: TaskId) {
        Run::start_cpu_successors(self, task);
    }

    fn wind_down(&self) {
        Run::wind_down(self);
    }

    unsafe fn hold(&self) -> Hold {
        // SAFETY: passed on to the caller.
        unsafe { Hold::another(self) }
    }

    fn release(&self, hold: Hold) {
        self.request.runtime.pool.release(hold);
    }
}
