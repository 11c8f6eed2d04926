//! What the page's script is given, in columns to keep it small. `page/data.js` has the same types.

use std::collections::{BTreeMap, HashMap};

use formats::write::chart::Legend;
use heft::Wait;
use serde::Serialize;
use taskgraph::{Device, DeviceId, Problem, ResourceId, Span, Status};

use crate::attempts::Attempts;
use crate::gpu::{GpuUse, gpu_use};
use crate::reasons::Reasons;
use crate::schedule::Schedule;
use crate::usage::{self, Steps};
use crate::{Subject, cores, headline, tables};

/// With more devices than this, the usage charts sum over each kind.
const CHARTED_DEVICES: usize = 4;
const CHARTED_LIMITS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    /// How many of the names are tasks; the rest are earlier attempts.
    tasks: usize,
    names: Vec<&'a str>,
    prefix: &'a str,
    entries: &'a [(String, &'static str)],
    entry_of: &'a [u8],
    /// The types that differ from their task's name, after an empty one for all that do not.
    types: Vec<&'a str>,
    type_of: Vec<usize>,
    /// Each task's inputs and outputs, in a pipeline.
    files: Vec<[&'a [String]; 2]>,
    edges: Edges,
    devices: Vec<(&'a str, &'a str, u32)>,
    limits: Vec<&'a str>,
    /// For each task that holds limits: which, and how many units.
    holdings: BTreeMap<usize, &'a [(ResourceId, u32)]>,
    /// For each task whose cores the plan chooses: how many it allows.
    pub allowed: BTreeMap<usize, String>,
    reasons: &'a [String],
    reason_of: &'a [Option<usize>],
    is_replanned: bool,
    /// The run, if there was one, and then the plan.
    views: Vec<View>,
    gauges: Vec<Gauge>,
    /// In a run, how each task ended and what it was expected to take.
    status: &'a [Status],
    cancelled_as: &'a str,
    estimates: Vec<Option<f32>>,
    /// For tasks that failed or were tried again: the attempt's number, and the cause and log of its failure.
    attempts: BTreeMap<usize, (u32, Option<&'a str>, Option<String>)>,
    pub gpu_use: Vec<GpuUse>,
}

#[derive(Serialize)]
struct Edges {
    from: Vec<usize>,
    to: Vec<usize>,
    bytes: Vec<f32>,
}

#[derive(Serialize)]
struct View {
    makespan: f64,
    height: f64,
    /// By task, with no device for one that did not run.
    device: Vec<Option<usize>>,
    start: Vec<f64>,
    end: Vec<f64>,
    cores: Vec<u32>,
    memory: Vec<f32>,
    peak: Vec<Option<f32>>,
    slack: Vec<f32>,
    chain: Vec<(usize, Option<WaitedFor>)>,
    /// A time to mark, after its label.
    mark: (String, f64),
    /// Lanes, top, height, and whether some lanes are no cores.
    bands: Vec<(u64, f64, f64, bool)>,
    /// Task, device, first lane and lanes, four numbers to a bar.
    bars: Vec<u64>,
}

/// What a task of the chain waited for, if not for its input.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum WaitedFor {
    Device(DeviceId),
    Limit(ResourceId),
}

/// One chart of usage over time.
#[derive(Serialize)]
struct Gauge {
    name: String,
    unit: &'static str,
    /// Null if unlimited.
    capacity: f64,
    /// By view.
    steps: Vec<Steps>,
}

impl<'a> Data<'a> {
    /// In a run, `problem` is that of [`Attempts`].
    pub fn new(
        subject: Subject<'a>,
        problem: &'a Problem,
        run: Option<&'a Attempts<'a>>,
        legend: &'a Legend<'a>,
        schedules: &[Schedule],
        reasons: &'a Reasons<'_>,
    ) -> Self {
        let (mut estimates, mut attempts) = (Vec::new(), BTreeMap::new());
        if let Some(run) = run {
            estimates.resize(problem.task_count(), None);
            for span in run.trace.spans() {
                estimates[span.task.index()] = tables::estimate(problem, span).map(|seconds| seconds as f32);
                let (number, failure) = (run.number(span.task), run.failure(span.task));
                if number > 1 || failure.is_some() {
                    let log = failure.and_then(|failure| Some(failure.log.as_ref()?.display().to_string()));
                    attempts.insert(span.task.index(), (number, failure.map(|failure| &*failure.cause), log));
                }
            }
        }
        let (types, type_of) = types(problem);
        let holdings = problem.tasks().map(|task| (task.index(), problem.holdings(task)));
        let view = |(position, schedule): (usize, &Schedule)| {
            View::new(problem, schedule, headline::mark(subject, position + 1 < schedules.len()))
        };
        Self {
            tasks: subject.problem.task_count(),
            names: problem.tasks().map(|task| problem.task_name(task)).collect(),
            prefix: legend.prefix,
            entries: &legend.entries,
            entry_of: &legend.entry_of,
            types,
            type_of,
            files: subject.commands.iter().map(|task| [&task.inputs[..], &task.outputs[..]]).collect(),
            edges: Edges {
                from: problem.edges().map(|edge| edge.0.index()).collect(),
                to: problem.edges().map(|edge| edge.1.index()).collect(),
                bytes: problem.edges().map(|edge| edge.2 as f32).collect(),
            },
            devices: problem
                .machine()
                .devices()
                .iter()
                .map(|it| (it.name(), it.kind(), it.cores()))
                .collect(),
            limits: problem.resources().map(|limit| problem.resource_name(limit)).collect(),
            holdings: holdings.filter(|(_, held)| !held.is_empty()).collect(),
            allowed: cores::allowed(subject),
            reasons: &reasons.texts,
            reason_of: &reasons.text_of,
            is_replanned: subject.first_of_several_plans().is_some(),
            views: schedules.iter().enumerate().map(view).collect(),
            gauges: device_gauges(problem, schedules).chain(limit_gauges(problem, schedules)).collect(),
            status: run.map_or(&[][..], |run| &run.statuses),
            cancelled_as: run.map_or("", |run| run.cancelled_as),
            estimates,
            attempts,
            gpu_use: subject.ended.map(gpu_use).unwrap_or_default(),
        }
    }
}

fn types(problem: &Problem) -> (Vec<&str>, Vec<usize>) {
    let (mut types, mut positions) = (vec![""], HashMap::from([("", 0)]));
    let position = |task| {
        let name = Some(problem.task_type(task)).filter(|&name| name != problem.task_name(task));
        *positions.entry(name.unwrap_or_default()).or_insert_with_key(|name| {
            types.push(name);
            types.len() - 1
        })
    };
    let type_of = problem.tasks().map(position).collect();
    (types, type_of)
}

impl View {
    fn new(problem: &Problem, Schedule { chain, chart }: &Schedule, mark: (String, f64)) -> Self {
        fn column<T: Default>(spans: &[Option<Span>], value: impl Fn(&Span) -> T) -> Vec<T> {
            spans.iter().map(|span| span.as_ref().map(&value).unwrap_or_default()).collect()
        }
        // A plan has no spans for the earlier attempts of its run.
        let mut spans = chart.spans.clone();
        spans.resize(problem.task_count(), None);
        let (spans, needs) = (&spans, |span: &Span| usage::needs(problem, span));
        let steps = chain.steps().iter().filter(|step| spans[step.task.index()].is_some());
        let busy = |wait| match wait {
            Wait::Device(device) => Some(WaitedFor::Device(device)),
            Wait::Resource(limit) => Some(WaitedFor::Limit(limit)),
            _ => None,
        };
        let bars = chart.bars.iter();
        Self {
            makespan: chart.makespan,
            height: chart.height,
            device: column(spans, |span| Some(span.device.index())),
            start: column(spans, |span| span.start),
            end: column(spans, |span| span.end),
            cores: column(spans, |span| needs(span).cores),
            memory: column(spans, |span| (needs(span).memory + needs(span).resident) as f32),
            peak: column(spans, |span| span.peak_memory.map(|bytes| bytes as f32)),
            slack: column(spans, |span| chain.slack(span.task) as f32),
            chain: steps.map(|step| (step.task.index(), busy(step.wait))).collect(),
            mark,
            bands: chart
                .bands
                .iter()
                .map(|band| (band.lanes, band.top, band.height, band.has_coreless))
                .collect(),
            bars: bars
                .flat_map(|bar| [bar.task.index() as u64, bar.device.index() as u64, bar.lane, bar.lanes])
                .collect(),
        }
    }
}

fn device_gauges(problem: &Problem, schedules: &[Schedule]) -> impl Iterator<Item = Gauge> {
    let devices = problem.machine().devices();
    let apart = devices.len() <= CHARTED_DEVICES
        && devices.iter().any(|device| device.cores() > 1 || device.memory().is_finite());
    let mut groups: Vec<Vec<&Device>> = Vec::new();
    let mut group_of = Vec::new();
    for device in devices {
        let known = groups.iter().position(|group| !apart && group[0].kind() == device.kind());
        let group = known.unwrap_or(groups.len());
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].push(device);
        group_of.push(group);
    }

    let gauge = |group: &[&Device], unit, size: fn(&Device) -> f64| Gauge {
        name: match group {
            [only] => only.name().into(),
            _ => format!("{} × {}", group.len(), group[0].kind()),
        },
        unit,
        capacity: group.iter().copied().map(size).sum(),
        steps: Vec::new(),
    };
    let both = |group: &Vec<&Device>| {
        let unit = if group[0].kind() == "cpu" { "cores" } else { "slots" };
        [gauge(group, unit, |device| device.cores().into()), gauge(group, "memory", Device::memory)]
    };
    let mut gauges: Vec<_> = groups.iter().map(both).collect();
    for schedule in schedules {
        for ([cores, memory], usage) in
            gauges.iter_mut().zip(usage::by_group(problem, &schedule.chart, &group_of))
        {
            cores.steps.push(usage.cores);
            memory.steps.push(usage.memory);
        }
    }
    // The Gantt chart already shows when a device that runs one task at a time is busy.
    let is_plain = |gauge: &Gauge| gauge.unit == "slots" && gauge.capacity == 1.0;
    let is_used = move |gauge: &Gauge| !is_plain(gauge) && gauge.steps.iter().any(|steps| steps.peak() > 0.0);
    gauges.into_iter().flatten().filter(is_used).take(4 * CHARTED_DEVICES)
}

/// For the named limits that were busiest.
fn limit_gauges(problem: &Problem, schedules: &[Schedule]) -> impl Iterator<Item = Gauge> {
    let gauge = |limit| Gauge {
        name: problem.resource_name(limit).into(),
        unit: "units",
        capacity: problem.resource_units(limit).into(),
        steps: Vec::new(),
    };
    let mut gauges = Vec::from_iter(problem.resources().map(gauge));
    for schedule in schedules {
        for (gauge, steps) in gauges.iter_mut().zip(usage::by_limit(problem, &schedule.chart)) {
            gauge.steps.push(steps);
        }
    }
    gauges.retain(|gauge| gauge.steps.iter().any(|steps| steps.peak() > 0.0));
    let busy = |gauge: &Gauge| gauge.steps[0].area() / gauge.capacity;
    gauges.sort_by(|a, b| busy(b).total_cmp(&busy(a)));
    gauges.into_iter().take(CHARTED_LIMITS)
}
