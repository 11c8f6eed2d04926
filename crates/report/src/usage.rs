//! Cores, memory and named limits in use over time.

use formats::write::chart::Chart;
use serde::Serialize;
use taskgraph::{DeviceId, Needs, Problem, Span};

/// A step function, which takes each value at its time and is 0 before the first.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Steps {
    times: Vec<f64>,
    values: Vec<f32>,
}

impl Steps {
    /// Sums `(time, change)` pairs. Changes within `moment` of each other count as one.
    fn new(mut changes: Vec<(f64, f64)>, moment: f64) -> Self {
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut steps, mut sum) = (Self::default(), 0.0);
        for together in changes.chunk_by(|a, b| b.0 - a.0 <= moment) {
            sum += together.iter().map(|&(_, change)| change).sum::<f64>();
            let value = (sum as f32).clamp(0.0, f32::MAX);
            if value != steps.values.last().copied().unwrap_or(0.0) {
                steps.times.push(together[0].0);
                steps.values.push(value);
            }
        }
        steps
    }

    pub fn at(&self, time: f64) -> f64 {
        let passed = self.times.partition_point(|&step| step <= time);
        self.values[..passed].last().map_or(0.0, |&value| value.into())
    }

    pub fn peak(&self) -> f64 {
        self.values.iter().copied().fold(0.0, f32::max).into()
    }

    /// The integral up to the last step.
    pub fn area(&self) -> f64 {
        let areas = self.times.windows(2).zip(&self.values);
        areas.fold(0.0, |sum, (times, &value)| sum + (times[1] - times[0]) * f64::from(value))
    }
}

/// What a task holds, with the cores that it was given.
pub fn needs(problem: &Problem, span: &Span) -> Needs {
    match span.cores {
        Some(cores) => problem.needs_with(span.task, span.device, cores),
        None => problem.needs(span.task, span.device),
    }
}

pub struct Usage {
    pub cores: Steps,
    pub memory: Steps,
}

/// The usage of each group of devices, given each device's group.
///
/// A task counts with the memory it states. A measured peak replaces that in RAM: on the host,
/// if its device has one.
pub fn by_group(problem: &Problem, chart: &Chart, group_of: &[usize]) -> Vec<Usage> {
    let mut changes = vec![[Vec::new(), Vec::new()]; group_of.iter().max().map_or(0, |last| last + 1)];
    let mut hold = |device: DeviceId, amounts: [f64; 2], start: f64, end: f64| {
        for (changes, amount) in changes[group_of[device.index()]].iter_mut().zip(amounts) {
            if amount > 0.0 {
                changes.extend([(start, amount), (end, -amount)]);
            }
        }
    };
    for span in chart.spans.iter().flatten() {
        let needs = needs(problem, span);
        let memory = match problem.host(span.device) {
            Some(host) => {
                let amounts = [needs.host_cores.into(), span.peak_memory.unwrap_or(needs.host_memory)];
                hold(host, amounts, span.start, span.end);
                needs.memory
            }
            None => span.peak_memory.unwrap_or(needs.memory),
        };
        hold(span.device, [needs.cores.into(), memory], span.start, span.end);
        hold(span.device, [0.0, needs.resident], 0.0, chart.makespan);
    }
    let steps = |changes| Steps::new(changes, chart.makespan * 1e-9);
    changes.into_iter().map(|[cores, memory]| Usage { cores: steps(cores), memory: steps(memory) }).collect()
}

/// The usage of each device.
pub fn by_device(problem: &Problem, chart: &Chart) -> Vec<Usage> {
    by_group(problem, chart, &(0..problem.device_count()).collect::<Vec<_>>())
}

/// The units in use of each named limit.
pub fn by_limit(problem: &Problem, chart: &Chart) -> Vec<Steps> {
    let mut changes = vec![Vec::new(); problem.resources().len()];
    for span in chart.spans.iter().flatten() {
        for &(limit, units) in problem.holdings(span.task) {
            changes[limit.index()].extend([(span.start, f64::from(units)), (span.end, -f64::from(units))]);
        }
    }
    changes.into_iter().map(|changes| Steps::new(changes, chart.makespan * 1e-9)).collect()
}
