//! What one graph's tasks are expected to cost.
//!
//! A task's own measurements come first, because closures of one type often differ in size. Then
//! come its type's, from the executor's model, then what it declared.

use taskgraph::{CostModel, TaskId};

use super::Eligibility;
use crate::graph::Tasks;
use crate::index::Table;
use crate::layout::Layout;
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

/// A task on one side, CPU or GPU, in seconds on a device of speed 1.
#[derive(Clone, Copy)]
struct Entry {
    history: History,
    /// NaN if it cannot run on this side.
    expected: f32,
    planned: f32,
}

#[derive(Clone, Default)]
struct TypeStats {
    tasks: u32,
    /// Measurements to pass over before the next reaches the model.
    skip: u32,
    /// The mean of its tasks' declared costs on each side.
    declared: [f32; 2],
}

pub(crate) struct Costs {
    /// By task, for the CPU side and then, if the graph can use it, the GPU side.
    sides: [Table<TaskId, Entry>; 2],
    types: Vec<TypeStats>,
    /// The model's estimate by type and then kind, or NaN.
    learned: Vec<f32>,
    /// The expected seconds of all tasks, each on a CPU if it can be.
    pub work: f64,
}

impl Costs {
    pub fn new(tasks: &Tasks<'_>, layout: &Layout) -> Self {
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
        let on_gpus = if layout.has_gpus() && !tasks.gpu.is_empty() { tasks.len() } else { 0 };
        let learned = vec![f32::NAN; types.len() * layout.kinds.len()];
        Self {
            sides: [tasks.len(), on_gpus].map(|count| Table::filled(count, blank)),
            types,
            learned,
            work: 0.0,
        }
    }

    /// The expected seconds on a device that can run the task.
    pub fn on(&self, layout: &Layout, task: TaskId, device: usize) -> f32 {
        let side = usize::from(device >= layout.hosts());
        self.sides[side][task].expected / layout.devices()[device].speed() as f32
    }

    /// What the task adds to a path. No task is free, so that depth counts among tiny ones.
    pub fn weight(&self, task: TaskId) -> f32 {
        self.sides[0][task].expected.max(NOISE)
    }

    pub fn mean(&self) -> f64 {
        self.work / self.sides[0].len().max(1) as f64
    }

    /// Takes in one measurement. In a `survey`, every task has one.
    #[inline]
    pub fn record(&mut self, on: Measured<'_, '_>, model: &mut LearnedCosts, survey: bool) {
        let Measured { tasks, layout, task, device, seconds } = on;
        let seconds = seconds * layout.devices()[device].speed() as f32;
        let History(history) = &mut self.sides[usize::from(device >= layout.hosts())][task].history;
        *history = [seconds, history[0], history[1]];

        let stats = &mut self.types[tasks.type_of[task] as usize];
        if survey && stats.skip > 0 {
            stats.skip -= 1;
        } else {
            stats.skip = stats.tasks / SAMPLES_PER_TYPE;
            model.record(tasks.type_name(task), layout.devices()[device].kind(), seconds.into());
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
        for (task_type, row) in (0..).zip(self.learned.chunks_mut(layout.kinds.len())) {
            for (learned, kind) in row.iter_mut().zip(&layout.kinds) {
                let estimate = model.estimate(tasks.types.name(task_type), kind);
                // A stored model may hold any finite number, and sums of ours must stay finite.
                *learned = estimate.map_or(f32::NAN, |seconds| seconds.min(1e20) as f32);
            }
        }
        let mut work = 0.0;
        for task in tasks.ids() {
            let host = eligibility.host_for(tasks, task);
            let mut cpu = host.map_or(f32::NAN, |device| self.evidence(tasks, layout, task, device));
            if !self.sides[1].is_empty() && tasks.gpu.has(task) {
                let gpu = self.evidence(tasks, layout, task, layout.hosts());
                cpu = or(cpu, or(gpu * GPU_GUESS, UNKNOWN));
                self.sides[1][task].expected = or(gpu, cpu / GPU_GUESS);
            }
            self.sides[0][task].expected = or(cpu, UNKNOWN);
            work += f64::from(or(cpu, UNKNOWN));
        }
        self.work = work;
    }

    /// The best figure that there is for a task on a device's kind, or NaN.
    #[inline]
    fn evidence(&self, tasks: &Tasks<'_>, layout: &Layout, task: TaskId, device: usize) -> f32 {
        let side = usize::from(device >= layout.hosts());
        let task_type = tasks.type_of[task] as usize;
        let learned = self.learned[task_type * layout.kinds.len() + layout.kind_of[device]];
        let own = self.sides[side][task].history.typical();
        if !own.is_nan() {
            return if (own - learned).abs() <= NOISE.min(learned) + 0.05 * learned { learned } else { own };
        }
        // Declared costs keep their proportions within a type, at the measured scale.
        let declared = declared(tasks, task)[side];
        let mean = self.types[task_type].declared[side];
        or(learned * (declared / mean), or(learned, declared))
    }

    /// Notes that a plan was made from the present expectations.
    pub fn mark_planned(&mut self) {
        self.sides
            .iter_mut()
            .flat_map(|side| side.iter_mut())
            .for_each(|entry| entry.planned = entry.expected);
    }

    /// Whether expectations have moved enough, in all or for one task, to call for a new plan.
    pub fn have_moved(&self, workers: usize) -> bool {
        let pairs = || {
            let entries =
                self.sides.iter().flat_map(|side| side.iter()).filter(|entry| !entry.planned.is_nan());
            entries.map(|entry| (f64::from(entry.expected.max(NOISE)), f64::from(entry.planned.max(NOISE))))
        };
        let (now, then) = pairs().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
        // Without transfers to weigh against, only the proportions matter.
        let scale = if self.sides[1].is_empty() { now / then } else { 1.0 };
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
