use critical_path::Direction::{self, Backward, Forward};
use taskgraph::{DeviceId, Problem, TaskId};

/// Numbered lists in one allocation.
#[derive(Debug)]
pub(super) struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Lists<T> {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn of(&self, number: usize) -> &[T] {
        &self.items[self.starts[number] as usize..self.starts[number + 1] as usize]
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}

impl<T, L: IntoIterator<Item = T>> FromIterator<L> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let (mut starts, mut items) = (vec![0], Vec::new());
        for list in lists {
            items.extend(list);
            starts.push(items.len() as u32);
        }
        Self { starts, items }
    }
}

/// A task that comes directly before another, and the seconds of the transfer between them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Input {
    pub task: u32,
    pub transfer: f64,
}

/// Each task's inputs on these devices, by [`Direction`].
pub(super) fn inputs(problem: &Problem, devices: &[DeviceId]) -> [Lists<Input>; 2] {
    let of = |direction: Direction, task: TaskId| {
        direction.before(problem, task).map(move |(input, bytes)| {
            let link = direction.link(problem, devices[input.index()], devices[task.index()]);
            Input { task: input.index() as u32, transfer: link.time(bytes) }
        })
    };
    [Forward, Backward].map(|direction| problem.tasks().map(|task| of(direction, task)).collect())
}
