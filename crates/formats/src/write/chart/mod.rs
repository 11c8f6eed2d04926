//! Where each task goes in a Gantt chart. The SVG writer and the command's HTML page both draw from this.

mod lanes;
mod legend;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Plan, Problem, Span, TaskId, Trace};

use self::lanes::Lanes;
pub use self::legend::Legend;
use super::{needs_of, span_of};

/// Pixels: the height that lanes shrink to fit, and the most that one bar needs.
const USUAL_HEIGHT: f64 = 400.0;
const ROW_HEIGHT: f64 = 26.0;

/// A plan or a run, laid out as a band for each device and a lane for each core.
#[derive(Debug)]
pub struct Chart {
    /// By task; `None` if it did not run.
    pub spans: Vec<Option<Span>>,
    /// By device.
    pub bands: Vec<Band>,
    /// In order of start. A task has several if its cores are scattered, or some are its host's.
    pub bars: Vec<Bar>,
    /// The chain to mark, less any task that did not run.
    pub critical: Vec<TaskId>,
    /// When the last task ends.
    pub makespan: f64,
    /// Of all bands, in pixels.
    pub height: f64,
}

/// A device's part of the chart.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    /// As many as it needs, and at least one.
    pub lanes: u64,
    /// Whether a task of no cores takes one of them, so that they do not count the cores in use.
    pub has_coreless: bool,
    /// Pixels.
    pub top: f64,
    /// Pixels.
    pub height: f64,
}

/// Adjacent lanes that a task holds.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    /// The task.
    pub task: TaskId,
    /// The task's device, or that device's host.
    pub device: DeviceId,
    /// The first lane.
    pub lane: u64,
    /// How many.
    pub lanes: u64,
}

impl Chart {
    /// Lays out a plan.
    pub fn of_plan(problem: &Problem, plan: &Plan, critical: &[TaskId]) -> Self {
        let span = |task| Some(span_of(task, plan[task]));
        Self::new(problem, problem.tasks().map(span).collect(), critical)
    }

    /// Lays out the tasks that ran.
    pub fn of_run(problem: &Problem, trace: &Trace, critical: &[TaskId]) -> Self {
        let mut spans = vec![None; problem.task_count()];
        trace
            .spans()
            .iter()
            .filter(|span| span.ran())
            .for_each(|span| spans[span.task.index()] = Some(*span));
        Self::new(problem, spans, critical)
    }

    fn new(problem: &Problem, spans: Vec<Option<Span>>, critical: &[TaskId]) -> Self {
        let makespan = spans.iter().flatten().map(|span| span.end).fold(0.0, f64::max);
        let critical: Vec<_> =
            critical.iter().copied().filter(|task| spans[task.index()].is_some()).collect();
        let bars = bars(problem, &spans, &critical, makespan);
        let mut bands = bands(problem, &bars);
        for span in spans.iter().flatten().filter(|span| needs_of(problem, span).cores == 0) {
            bands[span.device.index()].has_coreless = true;
        }
        let height = bands.last().map_or(0.0, |band| band.top + band.height);
        Self { spans, bands, bars, critical, makespan, height }
    }

    /// The span of a task that has a bar.
    pub fn span(&self, task: TaskId) -> &Span {
        self.spans[task.index()].as_ref().expect("only tasks that ran have bars")
    }

    /// A bar's top and height, in pixels.
    pub fn rows(&self, bar: &Bar) -> (f64, f64) {
        let band = self.bands[bar.device.index()];
        let lane = band.height / band.lanes as f64;
        (band.top + bar.lane as f64 * lane, bar.lanes as f64 * lane)
    }
}

fn bars(problem: &Problem, spans: &[Option<Span>], critical: &[TaskId], makespan: f64) -> Vec<Bar> {
    let mut is_critical = vec![false; spans.len()];
    critical.iter().for_each(|task| is_critical[task.index()] = true);
    let mut order: Vec<_> = spans.iter().flatten().collect();
    let precedence = |span: &Span| (!is_critical[span.task.index()], Reverse(needs_of(problem, span).cores));
    order.sort_by(|a, b| a.start.total_cmp(&b.start).then_with(|| precedence(a).cmp(&precedence(b))));

    let mut lanes: Vec<_> =
        problem.machine().devices().iter().map(|device| Lanes::new(device.cores())).collect();
    // Each worker keeps to its lane. So does the chain, which is then easy to follow.
    let mut last_lane = FxHashMap::default();
    let mut workers = vec![0; problem.device_count()];
    let mut bars = Vec::with_capacity(order.len());
    for span in order {
        let (task, needs) = (span.task, needs_of(problem, span));
        let on_host =
            problem.host(span.device).map(|host| (host, needs.host_cores)).filter(|held| held.1 > 0);
        for (device, cores) in [(span.device, needs.cores.max(1))].into_iter().chain(on_host) {
            let worker = span.worker.filter(|_| device == span.device);
            let mut kept = (worker.is_some() || is_critical[task.index()]).then(|| {
                last_lane.entry((device, worker)).or_insert_with(|| {
                    workers[device.index()] += u64::from(worker.is_some());
                    workers[device.index()].saturating_sub(1)
                })
            });
            let (preferred, lanes) = (kept.as_deref().copied(), &mut lanes[device.index()]);
            if span.end <= span.start {
                bars.push(Bar { task, device, lane: preferred.unwrap_or(0), lanes: 1 });
                continue;
            }
            // A valid plan may start a task a rounding error early.
            lanes.release(span.start + makespan * 1e-9);
            lanes.take(cores.into(), preferred, span.end, |taken| {
                if let Some(lane) = kept.take().filter(|_| worker.is_none()) {
                    *lane = taken.start;
                }
                bars.push(Bar { task, device, lane: taken.start, lanes: taken.end - taken.start });
            });
        }
    }
    bars
}

fn bands(problem: &Problem, bars: &[Bar]) -> Vec<Band> {
    // The lanes in use and the thinnest bar: 64 cores taken 16 at a time need only four rows.
    let mut used = vec![(1, u64::MAX); problem.device_count()];
    for bar in bars {
        let (lanes, thinnest) = &mut used[bar.device.index()];
        (*lanes, *thinnest) = ((*lanes).max(bar.lane + bar.lanes), (*thinnest).min(bar.lanes));
    }
    let rows = |&(lanes, thinnest): &(u64, u64)| (lanes as f64 / thinnest as f64).max(1.0);
    let row = (USUAL_HEIGHT / used.iter().map(rows).sum::<f64>()).min(ROW_HEIGHT);
    let least = (USUAL_HEIGHT / used.len() as f64).min(ROW_HEIGHT);
    let gap = if least < 8.0 { 0.0 } else { least / 3.25 };
    let mut top = 0.0;
    let band = |used: &(u64, u64)| {
        let band = Band { lanes: used.0, has_coreless: false, top, height: (rows(used) * row).max(least) };
        top += band.height + gap;
        band
    };
    used.iter().map(band).collect()
}
