//! A plan or a run, and the three files that show it.

use std::io::{self, Write};
use std::path::Path;

use formats::write;
use pipeline::TaskSpec;
use taskgraph::{Plan, Problem, Span, Trace};

use crate::attempts::Attempts;
use crate::page;
use crate::schedule::Schedule;

/// What a report is about.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// The tasks and the machine.
    pub problem: &'a Problem,
    /// What was planned for them.
    pub plan: &'a Plan,
    /// A pipeline's tasks, for the files that they name; may be empty.
    pub commands: &'a [TaskSpec],
    /// Each task's last attempt; `None` if there is only a plan.
    pub trace: Option<&'a Trace>,
    /// What a run, dry or not, knows of its tasks. The problem has those with details.
    pub ended: Option<&'a runner::Outcome>,
    /// The pipeline's results, if it has any.
    pub results: Option<&'a results::Table>,
    /// In an emulation, the trace's seconds per second of the plan.
    pub time_scale: Option<f64>,
}

impl<'a> Subject<'a> {
    /// For a plan alone.
    pub fn new(problem: &'a Problem, plan: &'a Plan) -> Self {
        Self { problem, plan, commands: &[], trace: None, ended: None, results: None, time_scale: None }
    }

    /// Writes the interactive page, which is called after `file`.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_page(self, out: impl Write, file: &Path) -> io::Result<()> {
        let problem = self.problem.as_planned(self.plan);
        let run = self.attempts(&problem, self.unscaled().as_ref().or(self.trace))?;
        page::write(out, file, self, &problem, run.as_ref())
    }

    /// Writes the Gantt chart alone.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_svg(self, out: impl Write) -> io::Result<()> {
        let problem = self.problem.as_planned(self.plan);
        match self.attempts(&problem, self.unscaled().as_ref().or(self.trace))? {
            Some(run) => write::run_svg(out, run.problem(), &run.trace, &Schedule::measured(&run).critical()),
            None => {
                write::plan_svg(out, &problem, self.plan, &Schedule::planned(&problem, self.plan).critical())
            }
        }
    }

    /// Writes a Chrome trace, which keeps the clock's times.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_trace(self, out: impl Write) -> io::Result<()> {
        let problem = self.problem.as_planned(self.plan);
        match self.attempts(&problem, self.trace)? {
            Some(run) => write::run_trace(out, run.problem(), &run.trace),
            None => write::plan_trace(out, &problem, self.plan),
        }
    }

    fn attempts<'p>(&self, problem: &'p Problem, trace: Option<&Trace>) -> io::Result<Option<Attempts<'p>>> {
        let Some((trace, ended)) = trace.zip(self.ended) else { return Ok(None) };
        Attempts::new(problem, trace, ended).map(Some).map_err(io::Error::other)
    }

    /// The length of the first plan, if others followed it. `plan` then has each task as it was last planned.
    pub(crate) fn first_of_several_plans(&self) -> Option<f64> {
        self.ended.filter(|ended| ended.replans > 0).map(|ended| ended.predicted_makespan)
    }

    /// An emulation's trace in the plan's seconds, which is what its transfers and costs are in.
    fn unscaled(&self) -> Option<Trace> {
        let (trace, scale) = self.trace.zip(self.time_scale.filter(|&scale| scale > 1e-100))?;
        let unscale = |mut span: Span| {
            (span.start, span.end) = (span.start / scale, span.end / scale);
            span
        };
        Some(trace.spans().iter().copied().map(unscale).collect())
    }
}
