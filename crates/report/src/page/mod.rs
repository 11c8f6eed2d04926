//! The self-contained HTML page. Its headline and tables need no script; its charts do.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use askama::Template;
use critical_path::CriticalPath;
use formats::write::chart::Legend;
use taskgraph::Problem;

use crate::attempts::Attempts;
use crate::data::Data;
use crate::outcome::Outcome;
use crate::reasons::Reasons;
use crate::schedule::Schedule;
use crate::tables::{self, Table};
use crate::text::seconds;
use crate::{Subject, bottleneck, cores, gpu, headline, unlimited, usage};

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
    has_limits: bool,
    facts: Vec<String>,
    makespan: String,
    comparisons: Vec<String>,
    /// `None` for a plan.
    outcome: Option<Outcome<'a>>,
    bottleneck: Option<String>,
    legend: &'a Legend<'a>,
    estimates: Option<Table>,
    tables: Vec<Table>,
    results: Option<&'a results::Table>,
    reasons: &'a Reasons<'a>,
    data: Data<'a>,
}

/// `planned` is the subject's problem with the cores that its plan chose. `run` takes the place of its trace.
pub fn write(
    out: impl Write,
    file: &Path,
    subject: Subject<'_>,
    planned: &Problem,
    run: Option<&Attempts<'_>>,
) -> io::Result<()> {
    let problem = run.map_or(planned, Attempts::problem);
    let schedules: Vec<_> =
        run.map(Schedule::measured).into_iter().chain([Schedule::planned(planned, subject.plan)]).collect();
    let (legend, chart) = (&Legend::new(problem), &schedules[0].chart);
    let usage = usage::by_device(problem, chart);
    let reasons = &Reasons::new(subject, legend);
    let data = Data::new(subject, problem, run, legend, &schedules, reasons);
    let has_rows = |table: &Table| !table.rows.is_empty();
    let limits = tables::limits(planned, problem, chart);
    let has_limits = has_rows(&limits);
    let tables = [
        tables::devices(planned, chart, &usage),
        limits,
        tables::types(planned, chart, legend),
        cores::table(problem, chart, legend, &data.allowed),
        gpu::table(planned, &data.gpu_use),
    ];
    let is_empty = problem.task_count() == 0;
    let outcome = run.zip(subject.ended).map(|(run, ended)| Outcome::new(run, ended, legend));
    // What slowed a part of the work says little about the whole.
    let has_advice = outcome.as_ref().is_none_or(|outcome| outcome.is_finished && !is_empty);
    let bottleneck = has_advice.then(|| {
        let path = match run {
            Some(_) => unlimited::of_run(problem, chart),
            None => CriticalPath::new(subject.problem).length(),
        };
        bottleneck::sentence(problem, run, &schedules[0], path, &usage, legend)
    });
    let page = Page {
        file: file.file_name().unwrap_or_default().to_string_lossy().into(),
        is_empty,
        has_limits,
        facts: headline::facts(subject),
        makespan: seconds(chart.makespan),
        comparisons: headline::comparisons(subject, run.map(|_| chart.makespan)),
        outcome,
        bottleneck,
        legend,
        estimates: run.map(|_| tables::worst_estimates(problem, chart, legend)).filter(has_rows),
        tables: tables.into_iter().filter(has_rows).collect(),
        results: subject.results,
        reasons,
        data,
    };
    let mut out = BufWriter::new(out);
    page.write_into(&mut out)?;
    out.flush()
}
