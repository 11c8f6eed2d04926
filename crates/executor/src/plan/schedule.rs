//! A graph laid out in the order of its plan.

use handles::{Index, Table};
use pool::raw::Position;
use taskgraph::TaskId;

use crate::Error;
use crate::graph::Tasks;

#[derive(Clone, Copy)]
struct Node {
    task: TaskId,
    first_successor: u32,
}

/// Where a plan puts a task.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub device: u32,
    /// Whether the workers of another device may take it.
    pub is_movable: bool,
    /// In a strict plan, the task that starts next on these workers' device. Otherwise `Position::NONE`.
    pub next_in_turn: Position,
}

/// Its buffers are reused, so ordering a graph again allocates nothing.
#[derive(Default)]
pub(crate) struct Schedule {
    /// With one more that ends the last task's successors.
    nodes: Table<Position, Node>,
    successors: Vec<Position>,
    /// How many edges, and turns, must be released before a task is ready.
    pub waits: Table<Position, u32>,
    positions: Table<TaskId, Position>,
    /// Empty if any worker may run any task.
    pub placements: Table<Position, Placement>,
    /// Devices from this index on are GPUs.
    hosts: usize,
    keys: Vec<u64>,
}

impl Schedule {
    /// Lays the tasks out in some valid order, or describes a cycle.
    pub fn new(tasks: &Tasks<'_>) -> Result<Self, Error> {
        let count = tasks.len();
        let mut schedule = Self {
            nodes: Table::filled(count + 1, Node { task: TaskId::new(0), first_successor: 0 }),
            successors: vec![Position(0); tasks.edges.len()],
            waits: Table::filled(count, 0),
            positions: Table::filled(count, Position(0)),
            keys: Vec::with_capacity(count),
            ..Self::default()
        };
        schedule.arrange(tasks, tasks.ids());
        if !tasks.forward {
            let order = schedule.topological_order(tasks)?;
            schedule.arrange(tasks, order.into_iter().map(|position| TaskId::new(position.to_index())));
        }
        Ok(schedule)
    }

    pub fn len(&self) -> usize {
        self.waits.len()
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = Position> + Clone + use<> {
        self.waits.indices()
    }

    #[inline]
    pub fn task(&self, position: Position) -> TaskId {
        self.nodes[position].task
    }

    #[inline]
    pub fn position(&self, task: TaskId) -> Position {
        self.positions[task]
    }

    /// The positions of a task's successors, once for each edge.
    #[inline]
    pub fn successors(&self, position: Position) -> &[Position] {
        let ends = &self.nodes.as_slice()[position.to_index()..][..2];
        &self.successors[ends[0].first_successor as usize..ends[1].first_successor as usize]
    }

    /// The index, among the GPUs, of the one that runs the task at this position.
    #[inline]
    pub fn gpu_at(&self, position: Position) -> Option<usize> {
        (self.placements.get(position)?.device as usize).checked_sub(self.hosts)
    }

    /// Puts first the tasks with the most work on a path ahead of them: HEFT's upward rank.
    ///
    /// If no path is longer than `negligible`, they keep the order of adding, which suits the caches.
    pub fn order_by_rank(&mut self, tasks: &Tasks<'_>, cost: impl Fn(TaskId) -> f32, negligible: f32) {
        // A key holds the complement of a rank, whose bits sort like the number, over a position.
        // Ties keep the old order, so the new one is valid too.
        let rank_of = |key: u64| f32::from_bits(!(key >> 32) as u32);
        let mut keys = std::mem::take(&mut self.keys);
        keys.resize(self.len(), 0);
        for position in self.all().rev() {
            let ahead = self.successors(position).iter().map(|next| keys[next.to_index()]).min();
            let rank = cost(self.task(position)) + ahead.map_or(0.0, rank_of);
            keys[position.to_index()] = u64::from(!rank.to_bits()) << 32 | u64::from(position.0);
        }
        if tasks.forward && keys.iter().all(|&key| rank_of(key) < negligible) {
            if !self.positions.is_sorted() {
                self.arrange(tasks, tasks.ids());
            }
        } else if !keys.is_sorted() {
            keys.sort_unstable();
            keys.iter_mut().for_each(|key| *key = self.task(Position(*key as u32)).index() as u64);
            self.arrange(tasks, keys.iter().map(|&task| TaskId::new(task as usize)));
        }
        self.keys = keys;
    }

    /// Lays the tasks out in this order, in which each follows its predecessors.
    pub fn arrange(&mut self, tasks: &Tasks<'_>, order: impl IntoIterator<Item = TaskId>) {
        for (position, task) in self.all().zip(order) {
            self.nodes[position] = Node { task, first_successor: 0 };
            self.positions[task] = position;
        }
        self.nodes[Position::from_index(tasks.len())].first_successor = 0;
        self.waits.fill(0);
        for &(from, to) in &tasks.edges {
            self.nodes[self.positions[from]].first_successor += 1;
            self.waits[self.positions[to]] += 1;
        }
        // Each count becomes the end of its range, which filling moves back to the start.
        let mut end = 0;
        for node in self.nodes.iter_mut() {
            end += node.first_successor;
            node.first_successor = end;
        }
        for &(from, to) in tasks.edges.iter().rev() {
            let slot = &mut self.nodes[self.positions[from]].first_successor;
            *slot -= 1;
            self.successors[*slot as usize] = self.positions[to];
        }
    }

    /// Gives every task a device, of which the first `hosts` have workers, and says whether it is movable.
    pub fn place(&mut self, hosts: usize, strict: bool, placement_of: impl Fn(TaskId) -> (usize, bool)) {
        let placements = self.all().map(|position| {
            let (device, is_movable) = placement_of(self.task(position));
            Placement {
                device: device as u32,
                is_movable: is_movable && !strict,
                next_in_turn: Position::NONE,
            }
        });
        self.placements = placements.collect();
        self.hosts = hosts;

        // The GPU back end orders its own tasks, with events.
        let mut waits = Table::filled(self.len(), 0);
        let mut previous = vec![None; hosts];
        for position in self.all() {
            let on_gpu = self.gpu_at(position).is_some();
            let counted =
                self.successors(position).iter().filter(|&&next| !on_gpu || self.gpu_at(next).is_none());
            counted.for_each(|&next| waits[next] += 1);
            if strict
                && !on_gpu
                && let Some(previous) = previous[self.placements[position].device as usize].replace(position)
            {
                self.placements[previous].next_in_turn = position;
                waits[position] += 1;
            }
        }
        self.waits = waits;
    }

    /// Expects positions to equal tasks.
    fn topological_order(&mut self, tasks: &Tasks<'_>) -> Result<Vec<Position>, Error> {
        let mut order = Vec::with_capacity(tasks.len());
        order.extend(self.all().filter(|&position| self.waits[position] == 0));
        let mut waits = std::mem::take(&mut self.waits);
        let mut visited = 0;
        while let Some(&position) = order.get(visited) {
            visited += 1;
            for &next in self.successors(position) {
                waits[next] -= 1;
                if waits[next] == 0 {
                    order.push(next);
                }
            }
        }
        self.waits = waits;
        if order.len() == tasks.len() {
            Ok(order)
        } else {
            Err(cycle(tasks, |task| self.waits[self.position(task)] > 0))
        }
    }
}

/// Names a cycle among the tasks that still wait.
fn cycle(tasks: &Tasks<'_>, is_waiting: impl Fn(TaskId) -> bool) -> Error {
    const SHOWN: usize = 6;
    let mut task = TaskId::new(0);
    let mut blocker = Table::filled(tasks.len(), task);
    for &(from, to) in tasks.edges.iter().filter(|&&(from, _)| is_waiting(from)) {
        blocker[to] = from;
        task = from;
    }
    // Every waiting task has a waiting blocker, so a long enough walk ends on a cycle.
    (0..tasks.len()).for_each(|_| task = blocker[task]);
    let back = |&member: &TaskId| Some(blocker[member]).filter(|&previous| previous != task);
    let mut members: Vec<TaskId> = std::iter::successors(Some(task), back).collect();
    members.reverse();
    let earliest = (0..members.len()).min_by_key(|&index| members[index]).unwrap_or(0);
    members.rotate_left(earliest);

    let mut steps: Vec<_> =
        members.iter().take(SHOWN).map(|&task| format!("`{}`", tasks.name(task))).collect();
    if members.len() > SHOWN {
        steps.push(format!("({} more)", members.len() - SHOWN));
    }
    Error::Graph(format!("these tasks wait for each other: {} -> {}", steps.join(" -> "), steps[0]))
}
