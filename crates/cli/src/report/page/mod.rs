//! The self-contained HTML page. Its headline and tables need no script; its charts do.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use askama::Template;
use formats::write::chart::Legend;

use super::attempts::Attempts;
use super::data::Data;
use super::outcome::Outcome;
use super::schedule::Schedule;
use super::tables::{self, Table};
use super::{Subject, bottleneck, gpu, usage};
use crate::terminal::{count, seconds};

/// They share one scope, and run in this order.
const SCRIPTS: [&str; 13] = [
    include_str!("data.js"),
    include_str!("units.js"),
    include_str!("names.js"),
    include_str!("state.js"),
    include_str!("search.js"),
    include_str!("surface.js"),
    include_str!("bars.js"),
    include_str!("gantt.js"),
    include_str!("gauges.js"),
    include_str!("scatter.js"),
    include_str!("details.js"),
    include_str!("pointer.js"),
    include_str!("main.js"),
];
/// It stands alone, since a run with nothing to do has results and no charts.
const RESULTS_SCRIPT: &str = include_str!("results.js");
const STYLE: &str = include_str!("page.css");

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    file: String,
    is_empty: bool,
    facts: Vec<String>,
    makespan: String,
    comparisons: Vec<String>,
    /// `None` for a plan.
    outcome: Option<Outcome<'a>>,
    stopped_by: Option<&'a str>,
    bottleneck: String,
    legend: &'a Legend<'a>,
    estimates: Option<Table>,
    tables: Vec<Table>,
    results: Option<&'a results::Table>,
    data: Data<'a>,
}

/// `run` takes the place of the subject's trace.
pub fn write(
    out: impl Write,
    file: &Path,
    subject: Subject<'_>,
    run: Option<&Attempts<'_>>,
) -> io::Result<()> {
    let Subject { problem: planned, plan, .. } = subject;
    let problem = run.map_or(planned, Attempts::problem);
    let schedules: Vec<_> =
        run.map(Schedule::measured).into_iter().chain([Schedule::planned(planned, plan)]).collect();
    let (legend, chart) = (&Legend::new(problem), &schedules[0].chart);
    let usage = usage::by_device(problem, chart);
    let has_rows = |table: &Table| !table.rows.is_empty();
    let tables = [
        tables::devices(planned, chart, &usage),
        tables::types(planned, chart, legend),
        gpu::table(planned, subject.gpu_use),
    ];
    let outcome = run.map(|run| Outcome::new(run, legend));
    let page = Page {
        file: file.file_name().unwrap_or_default().to_string_lossy().into(),
        is_empty: problem.task_count() == 0,
        facts: facts(subject),
        makespan: seconds(chart.makespan),
        comparisons: comparisons(subject, run.map(|_| chart.makespan)),
        outcome,
        stopped_by: subject.stopped_by,
        bottleneck: bottleneck::sentence(problem, run, &schedules[0], &usage, legend),
        legend,
        estimates: run.map(|_| tables::worst_estimates(problem, chart, legend)).filter(has_rows),
        tables: tables.into_iter().filter(has_rows).collect(),
        results: subject.results,
        data: Data::new(subject, run, legend, &schedules),
    };
    let mut out = BufWriter::new(out);
    page.write_into(&mut out)?;
    out.flush()
}

fn facts(subject: Subject<'_>) -> Vec<String> {
    let Subject { problem, plan, time_scale, up_to_date, restored, is_guess, replanned, .. } = subject;
    let (tasks, devices) = (count(problem.task_count(), "task"), count(problem.device_count(), "device"));
    let has_tasks = problem.task_count() > 0;
    let facts = [
        has_tasks.then(|| format!("{tasks} on {devices}")),
        (up_to_date > 0).then(|| format!("{} up to date, and not shown", count(up_to_date, "task"))),
        (restored > 0).then(|| format!("{} restored from the cache, and not shown", count(restored, "task"))),
        has_tasks.then(|| format!("planned by {}", plan.algorithm())),
        replanned.map(|it| format!("planned anew {}", count(it.times, "time"))),
        is_guess.then(|| "some costs were guesses".into()),
        time_scale.map(|scale| match scale {
            0.0 | 1.0 => "emulated".into(),
            _ => format!("emulated at a time scale of {scale}, and shown at full length"),
        }),
    ];
    facts.into_iter().flatten().collect()
}

/// The makespan beside its lower bound or, if it was `measured`, beside the plan.
fn comparisons(Subject { plan, is_guess, replanned, .. }: Subject<'_>, measured: Option<f64>) -> Vec<String> {
    let predicted = replanned.map_or(plan.makespan(), |it| it.first_makespan);
    let makespan = measured.unwrap_or(plan.makespan());
    let against = |what: &str, other: f64| {
        let side = if makespan < other { "below" } else { "above" };
        let distance = match (makespan / other - 1.0).abs() * 100.0 {
            ..0.05 => "within 0.1% of".into(),
            percent @ ..200.0 => format!("{percent:.1}% {side}"),
            _ => format!("{:.1} times", makespan / other),
        };
        (other > 0.0).then(|| format!("{distance} {what} of {}", seconds(other)))
    };
    match measured {
        _ if plan.costs_are_assumed() => vec!["on assumed costs".into()],
        None if is_guess => vec!["partly from guessed costs".into()],
        Some(_) if is_guess => vec![format!("the plan of {} was partly a guess", seconds(predicted))],
        Some(_) if replanned.is_some() => against("the first plan", predicted).into_iter().collect(),
        _ if plan.makespan() == 0.0 => Vec::new(),
        None if plan.is_optimal() => vec!["optimal: it meets the lower bound".into()],
        None => against("the lower bound", plan.lower_bound()).into_iter().collect(),
        Some(_) => {
            let bound = match plan.is_optimal() {
                true => Some("that plan meets its lower bound".into()),
                false => against("its lower bound", plan.lower_bound()),
            };
            against("the plan", plan.makespan()).into_iter().chain(bound).collect()
        }
    }
}
