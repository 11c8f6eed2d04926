//! Each task's share of the machine, from the graph alone.
//!
//! On an unlimited machine a task may run anywhere between its head and its tail. Spread its work evenly over
//! that window, and divide the cores at each moment in proportion to the work. A task with much slack, or many
//! beside it, gets less than a core, and one that runs alone gets all. Times change with the cores, so this is
//! repeated.

use critical_path::Direction::{Backward, Forward};
use taskgraph::{CPU, Problem, TaskId};

use super::density::Timespans;
use crate::ranks::ranks;

/// More rounds even out the paths further, and each sorts the tasks.
const ROUNDS: usize = 6;
/// Shares that change by less than this part of themselves have settled.
const SETTLED: f64 = 0.02;

/// A task on the device where it is quickest with its fewest cores.
struct Sketch {
    seconds: f64,
    /// The cores that it takes of CPUs, if it has no choice of them.
    fixed_cores: Option<f64>,
    /// The cores that are of use to it on the largest CPU.
    fewest: f64,
    most: f64,
    serial: f64,
}

impl Sketch {
    fn new(problem: &Problem, task: TaskId) -> Self {
        let quickest = problem.costs(task).min_by(|a, b| a.1.total_cmp(&b.1));
        let (device, seconds) = quickest.expect("every task runs somewhere");
        let is_cpu = |device| problem.machine()[device].kind() == CPU;
        let needs = problem.needs(task, device);
        let held = f64::from(if is_cpu(device) { needs.cores } else { needs.host_cores });
        let Some(scaling) = problem.scaling(task).filter(|scaling| scaling.serial < 1.0) else {
            return Self { seconds, fixed_cores: Some(held), fewest: 1.0, most: 1.0, serial: 1.0 };
        };
        let cpus = problem.costs(task).filter(|&(device, _)| is_cpu(device));
        let most =
            cpus.map(|(device, _)| *problem.core_range(task, device).end()).fold(scaling.min, u32::max);
        let (fewest, most) = (scaling.min.into(), most.into());
        if is_cpu(device) {
            let seconds = seconds / scaling.factor(scaling.min);
            Self { seconds, fixed_cores: None, fewest, most, serial: scaling.serial }
        } else {
            Self { seconds, fixed_cores: Some(held), fewest, most, serial: 1.0 }
        }
    }

    fn time(&self, cores: f64) -> f64 {
        self.seconds * (self.serial + (1.0 - self.serial) / cores)
    }
}

/// Each task's cores, not yet whole, if the CPUs had `fill` times their cores. Empty if no task has a choice.
pub(crate) fn shares(problem: &Problem, fill: f64) -> Vec<f64> {
    if !problem.chooses_cores() {
        return Vec::new();
    }
    let cpus = problem.machine().devices().iter().filter(|device| device.kind() == CPU);
    let all_cores = fill * cpus.map(|device| f64::from(device.cores())).sum::<f64>();
    let sketches: Vec<_> = problem.tasks().map(|task| Sketch::new(problem, task)).collect();
    let mut shares: Vec<_> = sketches.iter().map(|sketch| sketch.fewest).collect();
    for _ in 0..ROUNDS {
        let times: Vec<_> = sketches.iter().zip(&shares).map(|(sketch, &cores)| sketch.time(cores)).collect();
        let [ahead, behind] = [Forward, Backward].map(|direction| ranks(problem, direction, &times, 0.0));
        let length = ahead.iter().copied().fold(0.0, f64::max);
        let window = |task: usize| {
            let head = behind[task] - times[task];
            (head, (length - ahead[task] + times[task]).max(head))
        };
        // The part of its window during which each task runs.
        let busy = (0..times.len()).map(|task| {
            let (start, end) = window(task);
            if end > start { (times[task] / (end - start)).min(1.0) } else { 0.0 }
        });
        let busy: Vec<_> = busy.collect();
        let demands = Timespans::new((0..times.len()).map(window))
            .means(|task| busy[task] * sketches[task].fixed_cores.unwrap_or(shares[task]));

        let mut has_settled = true;
        for (task, (share, sketch)) in shares.iter_mut().zip(&sketches).enumerate() {
            let own = busy[task] * *share;
            if own > 0.0 {
                let next = (own * all_cores / demands[task].max(own)).clamp(sketch.fewest, sketch.most);
                has_settled &= (next - *share).abs() <= SETTLED * *share;
                *share = next;
            }
        }
        if has_settled {
            break;
        }
    }
    shares
}
