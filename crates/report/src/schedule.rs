//! A plan or a run in one shape, with its critical chain.

use formats::write::chart::Chart;
use heft::Chain;
use taskgraph::{DeviceId, Placement, Plan, Problem, TaskId};

use crate::attempts::Attempts;

pub struct Schedule {
    pub chain: Chain,
    pub chart: Chart,
}

impl Schedule {
    pub fn planned(problem: &Problem, plan: &Plan) -> Self {
        let chain = Chain::new(problem, plan);
        Self { chart: Chart::of_plan(problem, plan, &tasks(&chain)), chain }
    }

    pub fn measured(run: &Attempts<'_>) -> Self {
        let (problem, trace) = (run.problem(), &run.trace);
        // A task that did not run is put where it delays nothing.
        let mut placements = vec![Placement::new(DeviceId::new(0), 0.0, 0.0); problem.task_count()];
        for span in trace.spans().iter().filter(|span| span.ran()) {
            let at = Placement::new(span.device, span.start, span.end);
            placements[span.task.index()] = span.cores.map_or(at, |cores| at.with_cores(cores));
        }
        let chain = Chain::new(problem, &Plan::new("measured", placements));
        Self { chart: Chart::of_run(problem, trace, &tasks(&chain)), chain }
    }

    pub fn critical(self) -> Vec<TaskId> {
        self.chart.critical
    }
}

fn tasks(chain: &Chain) -> Vec<TaskId> {
    chain.steps().iter().map(|step| step.task).collect()
}
