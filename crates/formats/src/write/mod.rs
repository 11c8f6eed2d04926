//! Writing problems, plans and traces. Each function buffers and flushes its output itself.

#[doc(hidden)]
pub mod chart;
mod chrome;
mod csv;
mod dot;
mod problem;
mod svg;

pub use self::chrome::{plan_trace, run_trace};
pub use self::csv::plan_csv;
pub use self::dot::dot;
pub use self::problem::{Additions, json, toml, with_additions};
pub use self::svg::{plan_svg, run_svg};

use taskgraph::{Needs, Placement, Problem, Span, TaskId};

fn span_of(task: TaskId, at: Placement) -> Span {
    let mut span = Span::new(task, at.device, at.start, at.end);
    span.cores = at.cores();
    span
}

fn needs_of(problem: &Problem, span: &Span) -> Needs {
    match span.cores {
        Some(cores) => problem.needs_with(span.task, span.device, cores),
        None => problem.needs(span.task, span.device),
    }
}
