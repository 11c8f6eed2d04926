//! Which devices each task can still get, and how soon it can start and must end on each.

use taskgraph::{DeviceId, Link, Problem, TaskId};

use crate::lengths::{Direction, Lengths, outlets};

/// Ruling out devices lengthens paths, which rules out more. Further passes seldom find any.
const MOST_PASSES: usize = 3;

/// A task on one device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    /// Infinite once it is ruled out.
    pub cost: f64,
    /// The least time before its start there, and after its end.
    pub head: f64,
    pub tail: f64,
}

impl Choice {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.cost < f64::INFINITY
    }

    #[inline]
    pub fn path(&self) -> f64 {
        self.head + self.cost + self.tail
    }
}

/// Each task's choices, by device.
#[derive(Clone, Debug)]
pub(super) struct Choices<'a> {
    problem: &'a Problem,
    table: Vec<Choice>,
    /// For each device, a link no slower than any to it, then the same for those from it.
    fastest: [Vec<Link>; 2],
}

impl<'a> Choices<'a> {
    pub fn new(problem: &'a Problem, ahead: &Lengths, behind: &Lengths) -> Self {
        let choice = |task, device| match problem.cost(task, device) {
            Some(cost) => {
                Choice { cost, head: behind.get(task, device) - cost, tail: ahead.get(task, device) - cost }
            }
            None => Choice { cost: f64::INFINITY, head: 0.0, tail: 0.0 },
        };
        let table =
            problem.tasks().flat_map(|task| problem.devices().map(move |device| choice(task, device)));
        let fastest = [Direction::Backward, Direction::Forward]
            .map(|direction| outlets(problem, direction).iter().map(|outlets| outlets.fastest).collect());
        Self { problem, table: table.collect(), fastest }
    }

    #[inline]
    pub fn of(&self, task: TaskId) -> &[Choice] {
        &self.table[task.index() * self.problem.device_count()..][..self.problem.device_count()]
    }

    #[inline]
    fn of_mut(&mut self, task: TaskId) -> &mut [Choice] {
        &mut self.table[task.index() * self.problem.device_count()..][..self.problem.device_count()]
    }

    /// The devices that the task can still get.
    #[inline]
    pub fn open(&self, task: TaskId) -> impl Iterator<Item = (DeviceId, &Choice)> {
        self.problem.devices().zip(self.of(task)).filter(|(_, choice)| choice.is_open())
    }

    /// The least of some measure over the task's open choices.
    #[inline]
    pub fn least(&self, task: TaskId, measure: impl Fn(DeviceId, &Choice) -> f64) -> f64 {
        let values = self.open(task).map(|(device, choice)| measure(device, choice));
        values.fold(f64::INFINITY, |least, value| if value < least { value } else { least })
    }

    pub fn assign(&mut self, task: TaskId, device: DeviceId) {
        let others = self.of_mut(task).iter_mut().enumerate().filter(|&(other, _)| other != device.index());
        others.for_each(|(_, choice)| choice.cost = f64::INFINITY);
    }

    /// Rules out what no plan shorter than `limit` has, and returns the longest path, which is infinite
    /// if that leaves a task no device.
    pub fn narrow(&mut self, limit: f64) -> f64 {
        for _ in 0..MOST_PASSES {
            self.lengthen(Direction::Forward, |choice| &mut choice.tail);
            self.lengthen(Direction::Backward, |choice| &mut choice.head);
            let too_long = self.table.iter_mut().filter(|choice| choice.is_open() && choice.path() >= limit);
            if too_long.map(|choice| choice.cost = f64::INFINITY).count() == 0 {
                break;
            }
        }
        self.problem.tasks().map(|task| self.least(task, |_, choice| choice.path())).fold(0.0, f64::max)
    }

    /// Raises each `margin` to what the next task needs, on the same device or after a transfer.
    fn lengthen(&mut self, direction: Direction, margin: impl Fn(&mut Choice) -> &mut f64) {
        let (problem, mut lengths) = (self.problem, Vec::new());
        let fastest = self.fastest[usize::from(direction == Direction::Forward)].clone();
        for task in direction.last_first(problem) {
            lengths.clear();
            lengths.extend(self.of_mut(task).iter_mut().map(|choice| choice.cost + *margin(choice)));
            let best = lengths.iter().copied().fold(f64::INFINITY, f64::min);
            for (earlier, bytes) in direction.before(problem, task) {
                for ((choice, &here), link) in self.of_mut(earlier).iter_mut().zip(&lengths).zip(&fastest) {
                    let margin = margin(choice);
                    *margin = margin.max(here.min(link.time(bytes) + best));
                }
            }
        }
    }
}
