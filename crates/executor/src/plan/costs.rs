//! What one graph's tasks are expected to cost.
//!
//! A task's own measurements come first, because closures of one type often differ in size. Then
//! come its type's, from the executor's model, then what it declared.

use handles::Table;
use taskgraph::{CostModel, TaskId};

use super::Eligibility;
use crate::graph::Tasks;
use crate::layout::{Layout, Route};
use crate::learned::LearnedCosts;

/// Assumed for a task of which nothing is known.
const UNKNOWN: f32 = 10e-6;
/// How much faster a GPU is assumed to be until it is measured: enough to get it tried.
const GPU_GUESS: f32 = 8.0;
/// Differences this small are noise, and ordering by them would only scatter memory accesses.
const NOISE: f32 = 2e-6;
/// How many of a run's measurements of one type reach the model.
const SAMPLES_PER_TYPE: u32 = 8;

/// A task's last three measurements, newest first, or NaN.
#[derive(Clone, Copy)]
struct History([f32; 3]);

impl History {
    /// The lower median, which one slow measurement does not move.
    fn typical(self) -> f32 {
        let [a, b, c] = self.0;
        if c.is_nan() { a.min(b) } else { a.min(b).max(a.max(b).min(c)) }
    }
}

/// A task on the workers, or on one kind of GPU, in seconds on a device of speed 1.
#[derive(Clone, Copy)]
struct Entry {
    history: History,
    /// NaN if it cannot run there.
    expected: f32,
    planned: f32,
}

#[derive(Clone, Default)]
struct TypeStats {
    tasks: u32,
    /// Measurements to pass over before the next reaches the model.
    skip: u32,
    /// The mean of its tasks' declared costs, on a CPU and on a GPU.
    declared: [f32; 2],
}

/// The GPUs whose times are learned together.
struct GpuKind {
    name: String,
    backend: &'static str,
    entries: Table<TaskId, Entry>,
}

pub(crate) struct Costs {
    /// A task has one kind of workers.
    on_hosts: Table<TaskId, Entry>,
    /// Empty if the graph has no GPU body.
    gpu_kinds: Vec<GpuKind>,
    /// By GPU: an index into `gpu_kinds`.
    kind_of_gpu: Vec<usize>,
    types: Vec<TypeStats>,
    /// The model's estimate by type and then kind, the layout's before those of the GPUs, or NaN.
    learned: Vec<f32>,
    /// The expected seconds of all tasks, each on a CPU if it can be.
    pub work: f64,
}

impl Costs {
    pub fn new(tasks: &Tasks<'_>, layout: &Layout, routes: &[Route]) -> Self {
        let mut types = vec![TypeStats::default(); tasks.types.len()];
        let mut declaring = vec![[0u32; 2]; types.len()];
        for task in tasks.ids() {
            let task_type = tasks.type_of[task] as usize;
            let stats = &mut types[task_type];
            stats.tasks += 1;
            for (side, cost) in
                declared(tasks, task).into_iter().enumerate().filter(|(_, cost)| !cost.is_nan())
            {
                let count = &mut declaring[task_type][side];
                *count += 1;
                stats.declared[side] += (cost - stats.declared[side]) / *count as f32;
            }
        }
        let blank = Entry { history: History([f32::NAN; 3]), expected: f32::NAN, planned: f32::NAN };
        let mut gpu_kinds: Vec<GpuKind> = Vec::new();
        let mut kind_of_gpu = Vec::new();
        for Route { offer, backend, .. } in routes.iter().filter(|_| !tasks.gpu.bodies.is_empty()) {
            let index = gpu_kinds.iter().position(|kind| kind.name == offer.kind).unwrap_or(gpu_kinds.len());
            if index == gpu_kinds.len() {
                gpu_kinds.push(GpuKind {
                    name: offer.kind.clone(),
                    backend,
                    entries: Table::filled(tasks.len(), blank),
                });
            }
            kind_of_gpu.push(index);
        }
        let learned = vec![f32::NAN; types.len() * (layout.kinds.len() + gpu_kinds.len())];
        Self {
            on_hosts: Table::filled(tasks.len(), blank),
            gpu_kinds,
            kind_of_gpu,
            types,
            learned,
            work: 0.0,
        }
    }

    /// The expected seconds on a device that can run the task.
    pub fn on(&self, layout: &Layout, task: TaskId, device: usize) -> f32 {
        let entries = match device.checked_sub(layout.hosts()) {
            None => &self.on_hosts,
            Some(gpu) => &self.gpu_kinds[self.kind_of_gpu[gpu]].entries,
        };
        entries[task].expected / layout.devices()[device].speed() as f32
    }

    /// What the task adds to a path. No task is free, so that depth counts among tiny ones.
    pub fn weight(&self, task: TaskId) -> f32 {
        self.on_hosts[task].expected.max(NOISE)
    }

    pub fn mean(&self) -> f64 {
        self.work / self.on_hosts.len().max(1) as f64
    }

    /// Takes in one measurement. In a `survey`, every task has one.
    #[inline]
    pub fn record(&mut self, on: Measured<'_, '_>, model: &mut LearnedCosts, survey: bool) {
        let Measured { tasks, layout, task, device, seconds } = on;
        let seconds = seconds * layout.devices()[device].speed() as f32;
        let (kind, entries) = match device.checked_sub(layout.hosts()) {
            None => (layout.devices()[device].kind(), &mut self.on_hosts),
            Some(gpu) => {
                let GpuKind { name, entries, .. } = &mut self.gpu_kinds[self.kind_of_gpu[gpu]];
                (name.as_str(), entries)
            }
        };
        let History(history) = &mut entries[task].history;
        *history = [seconds, history[0], history[1]];

        let stats = &mut self.types[tasks.type_of[task] as usize];
        if survey && stats.skip > 0 {
            stats.skip -= 1;
        } else {
            stats.skip = stats.tasks / SAMPLES_PER_TYPE;
            model.record(tasks.type_name(task), kind, seconds.into());
        }
    }

    /// Brings every expectation up to date.
    pub fn update(
        &mut self,
        tasks: &Tasks<'_>,
        layout: &Layout,
        eligibility: &Eligibility,
        model: &CostModel,
    ) {
        let columns = layout.kinds.len() + self.gpu_kinds.len();
        for (task_type, row) in (0..).zip(self.learned.chunks_mut(columns)) {
            let kinds = layout.kinds.iter().chain(self.gpu_kinds.iter().map(|kind| &kind.name));
            for (learned, kind) in row.iter_mut().zip(kinds) {
                let estimate = model.estimate(tasks.types.name(task_type), kind);
                // A stored model may hold any finite number, and sums of ours must stay finite.
                *learned = estimate.map_or(f32::NAN, |seconds| seconds.min(1e20) as f32);
            }
        }
        let mut work = 0.0;
        for task in tasks.ids() {
            let task_type = tasks.type_of[task] as usize;
            let learned = &self.learned[task_type * columns..][..columns];
            let [on_cpu, on_gpu] = declared(tasks, task);
            let [mean_on_cpu, mean_on_gpu] = self.types[task_type].declared;
            let mut cpu = eligibility.host_for(tasks, task).map_or(f32::NAN, |device| {
                evidence(self.on_hosts[task].history, learned[layout.kind_of[device]], on_cpu, mean_on_cpu)
            });
            let mut best_gpu = f32::NAN;
            let has_body = |kind: &GpuKind| tasks.gpu.bodies.has(task, kind.backend);
            for (kind, &learned) in self.gpu_kinds.iter_mut().zip(&learned[layout.kinds.len()..]) {
                if has_body(kind) {
                    let entry = &mut kind.entries[task];
                    entry.expected = evidence(entry.history, learned, on_gpu, mean_on_gpu);
                    best_gpu = best_gpu.min(entry.expected);
                }
            }
            cpu = or(cpu, or(best_gpu * GPU_GUESS, UNKNOWN));
            for kind in self.gpu_kinds.iter_mut().filter(|kind| has_body(kind)) {
                kind.entries[task].expected = or(kind.entries[task].expected, cpu / GPU_GUESS);
            }
            self.on_hosts[task].expected = cpu;
            work += f64::from(cpu);
        }
        self.work = work;
    }

    /// Notes that a plan was made from the present expectations.
    pub fn mark_planned(&mut self) {
        let on_gpus = self.gpu_kinds.iter_mut().flat_map(|kind| kind.entries.iter_mut());
        self.on_hosts.iter_mut().chain(on_gpus).for_each(|entry| entry.planned = entry.expected);
    }

    /// Whether expectations have moved enough, in all or for one task, to call for a new plan.
    pub fn have_moved(&self, workers: usize) -> bool {
        let pairs = || {
            let on_gpus = self.gpu_kinds.iter().flat_map(|kind| kind.entries.iter());
            let entries = self.on_hosts.iter().chain(on_gpus).filter(|entry| !entry.planned.is_nan());
            entries.map(|entry| (f64::from(entry.expected.max(NOISE)), f64::from(entry.planned.max(NOISE))))
        };
        let (now, then) = pairs().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
        // Without transfers to weigh against, only the proportions matter.
        let scale = if self.gpu_kinds.is_empty() { now / then } else { 1.0 };
        let changes = pairs().map(|(now, then)| (now - then * scale).abs());
        let (total, largest) = changes.fold((0.0, 0.0), |(total, largest), c| (total + c, c.max(largest)));
        total > 10.0 * f64::from(NOISE) && (total > 0.2 * now || largest > 0.1 * now / workers as f64)
    }
}

/// One task's time on one device.
pub(crate) struct Measured<'a, 'env> {
    pub tasks: &'a Tasks<'env>,
    pub layout: &'a Layout,
    pub task: TaskId,
    pub device: usize,
    pub seconds: f32,
}

/// The best figure that there is for a task on one kind of device, or NaN. `learned` and `mean_declared` are its type's.
#[inline]
fn evidence(history: History, learned: f32, declared: f32, mean_declared: f32) -> f32 {
    let own = history.typical();
    if !own.is_nan() {
        return if (own - learned).abs() <= NOISE.min(learned) + 0.05 * learned { learned } else { own };
    }
    // Declared costs keep their proportions within a type, at the measured scale.
    or(learned * (declared / mean_declared), or(learned, declared))
}

#[inline]
fn declared(tasks: &Tasks<'_>, task: TaskId) -> [f32; 2] {
    [tasks.cost(task), tasks.settings(task).gpu_cost]
}

#[inline]
fn or(value: f32, otherwise: f32) -> f32 {
    if value.is_nan() { otherwise } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_measurement_moves_no_history_of_two_or_more() {
        let nan = f32::NAN;
        for history in [[500.0, 1.0, nan], [1.0, 500.0, nan], [500.0, 1.0, 1.0], [1.0, 1.0, 500.0]] {
            assert_eq!(History(history).typical(), 1.0);
        }
        assert_eq!(History([5.0, 5.0, 1.0]).typical(), 5.0);
        assert_eq!(History([5.0, nan, nan]).typical(), 5.0);
        assert!(History([nan; 3]).typical().is_nan());
    }
}
