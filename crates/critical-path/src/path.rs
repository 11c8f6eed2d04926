use taskgraph::{DeviceId, Problem, TaskId};

use crate::lengths::{Direction, Lengths};

/// The chain of tasks that takes longest when cores, memory and named limits never run out.
///
/// A task with a range of cores has the most that its device can give.
///
/// A task's length on a device is its cost there, plus the largest, over its successors, of the
/// least transfer time and length over that successor's devices. The path starts at the task whose
/// best length is largest and follows those choices. Ties go to the lower task and device.
#[derive(Clone, Debug, PartialEq)]
pub struct CriticalPath {
    length: f64,
    steps: Vec<(TaskId, DeviceId)>,
    slack: Vec<f64>,
}

impl CriticalPath {
    /// Finds the path, in time proportional to edges times devices.
    pub fn new(problem: &Problem) -> Self {
        let problem = &*crate::quickest(problem);
        let ahead = Lengths::new(problem, Direction::Forward);
        // The longest of these tasks, each on its best device.
        let longest = |tasks: &mut dyn Iterator<Item = (TaskId, f64)>, from: Option<DeviceId>| {
            let best = tasks.filter_map(|(task, bytes)| {
                let transfer = |to| from.map_or(0.0, |from| problem.link(from, to).time(bytes));
                let choices = problem.devices().map(|to| (transfer(to) + ahead.get(task, to), task, to));
                choices.min_by(|a, b| a.0.total_cmp(&b.0))
            });
            best.min_by(|a, b| b.0.total_cmp(&a.0))
        };
        let entries = problem.tasks().filter(|&task| problem.predecessors(task).len() == 0);
        let first = longest(&mut entries.map(|task| (task, 0.0)), None);
        let steps =
            std::iter::successors(first, |&(_, task, on)| longest(&mut problem.successors(task), Some(on)));
        let steps: Vec<_> = steps.map(|(_, task, device)| (task, device)).collect();
        let length = first.map_or(0.0, |(length, ..)| length);

        let behind = Lengths::new(problem, Direction::Backward);
        let spare = problem.tasks().map(|task| length - ahead.through(&behind, problem, task));
        let mut slack: Vec<_> = spare.map(|spare| if spare > length * 1e-12 { spare } else { 0.0 }).collect();
        // Looking back from one of the path's tasks may find devices that suit only that branch.
        steps.iter().for_each(|(task, _)| slack[task.index()] = 0.0);
        Self { length, steps, slack }
    }

    /// Seconds from the path's start to its end, transfers included. No plan is shorter.
    pub fn length(&self) -> f64 {
        self.length
    }

    /// The tasks along the path, each with its device.
    pub fn steps(&self) -> &[(TaskId, DeviceId)] {
        &self.steps
    }

    /// How much shorter than the path the longest chain through this task is; 0 on the path itself.
    ///
    /// # Panics
    /// If the task is from another problem.
    pub fn slack(&self, task: TaskId) -> f64 {
        self.slack[task.index()]
    }
}
