//! What devices can do for a set of tasks, in the time that those leave them.
//!
//! A device does nothing for a set before the least head that any of its tasks has there, nor during the
//! least tail. Every set gives a bound, so tasks are sorted in a few ways and each first few are tried.

use taskgraph::{Problem, TaskId};

use super::choices::{Choice, Choices};
use crate::bound::prices::Prices;

/// Whole tasks are counted up to this many in a row on a device. Beyond that, fractions are nearly as good.
const MOST_IN_A_ROW: usize = 24;

/// The least head and tail of a set's tasks on one device.
#[derive(Clone, Copy, Debug)]
struct Margins {
    head: f64,
    tail: f64,
}

impl Margins {
    const UNUSED: Self = Self { head: f64::INFINITY, tail: f64::INFINITY };

    #[inline]
    fn include(&mut self, choice: &Choice) {
        (self.head, self.tail) = (self.head.min(choice.head), self.tail.min(choice.tail));
    }

    #[inline]
    fn idle(self) -> f64 {
        self.head + self.tail
    }
}

/// The tasks by falling least cost, head and tail.
pub(super) fn orders(problem: &Problem, choices: &Choices<'_>) -> [Vec<TaskId>; 3] {
    let measures: [fn(&Choice) -> f64; 3] =
        [|choice| choice.cost, |choice| choice.head, |choice| choice.tail];
    measures.map(|measure| {
        let keyed = problem.tasks().map(|task| (choices.least(task, |_, choice| measure(choice)), task));
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_by(|a, b| b.0.total_cmp(&a.0));
        keyed.into_iter().map(|(_, task)| task).collect()
    })
}

/// Prices, worked out for every task on every device.
#[derive(Debug)]
pub(super) struct PriceTable {
    prices: Vec<f64>,
    rates: Vec<f64>,
}

impl PriceTable {
    pub fn new(problem: &Problem, prices: &Prices<'_>) -> Self {
        let all =
            problem.tasks().flat_map(|task| problem.devices().map(move |device| prices.price(task, device)));
        Self { prices: all.collect(), rates: problem.devices().map(|device| prices.rate(device)).collect() }
    }

    /// The most that any first few tasks cost, with the idle time of each device charged as well.
    /// No plan with these choices may be shorter than `known`.
    pub fn bound(&self, problem: &Problem, choices: &Choices<'_>, order: &[TaskId], known: f64) -> f64 {
        let mut margins = vec![Margins::UNUSED; self.rates.len()];
        let (mut work, mut bound) = (0.0, 0.0_f64);
        for &task in order {
            let prices = &self.prices[task.index() * self.rates.len()..];
            work += choices.least(task, |device, _| prices[device.index()]);
            for (device, choice) in choices.open(task) {
                margins[device.index()].include(choice);
                problem.host(device).into_iter().for_each(|host| margins[host.index()].include(choice));
            }
            // A device cannot be idle for longer than the plan lasts.
            let idle =
                margins.iter().zip(&self.rates).map(|(margins, rate)| rate * margins.idle().min(known));
            bound = bound.max(work + idle.sum::<f64>());
        }
        bound
    }
}

/// A device's room for whole tasks of a set.
#[derive(Clone, Debug)]
struct Room {
    margins: Margins,
    /// The most of them that its cores let run side by side, and the most that its memory does.
    by_cores: usize,
    by_memory: usize,
    /// Their least costs, rising.
    shortest: Vec<f64>,
}

impl Room {
    /// The least makespans that allow one task in a row, two, and so on.
    fn steps(&self) -> impl Iterator<Item = f64> {
        self.shortest.iter().scan(self.margins.idle(), |end, cost| {
            *end += cost;
            Some(*end)
        })
    }

    /// How many tasks fit into a plan of this length, and the next length at which more do.
    fn count(&self, makespan: f64) -> (usize, f64) {
        match self.steps().enumerate().find(|&(_, end)| end > makespan) {
            Some((in_a_row, end)) => (in_a_row.saturating_mul(self.by_cores.min(self.by_memory)), end),
            None if self.shortest.len() < MOST_IN_A_ROW => (self.shortest.len(), f64::INFINITY),
            None => (usize::MAX, f64::INFINITY),
        }
    }
}

/// The least makespan, from `known` on, at which the devices have room for each first few tasks as whole tasks.
/// Nine equal tasks on four GPUs take three turns, not two and a quarter.
pub(super) fn whole_tasks(problem: &Problem, choices: &Choices<'_>, by_cost: &[TaskId], known: f64) -> f64 {
    let mut rooms = vec![
        Room { margins: Margins::UNUSED, by_cores: 0, by_memory: 0, shortest: Vec::new() };
        problem.device_count()
    ];
    let mut bound = known;
    // A task that takes no time needs no room.
    let timed = by_cost.iter().take_while(|&&task| choices.least(task, |_, choice| choice.cost) > 0.0);
    for (count, &task) in (1..).zip(timed) {
        for (device, choice) in choices.open(task) {
            let (room, needs, size) =
                (&mut rooms[device.index()], problem.needs(task, device), &problem.machine()[device]);
            let by_memory =
                if needs.memory > 0.0 { size.memory() * (1.0 + 1e-8) / needs.memory } else { f64::INFINITY };
            room.by_cores = room
                .by_cores
                .max(size.cores().checked_div(needs.cores).map_or(usize::MAX, |count| count as usize));
            room.by_memory = room.by_memory.max(by_memory as usize);
            room.margins.include(choice);
            room.shortest.insert(room.shortest.partition_point(|&cost| cost < choice.cost), choice.cost);
            room.shortest.truncate(MOST_IN_A_ROW);
        }
        loop {
            let counts = rooms.iter().map(|room| room.count(bound));
            let (fitting, next) = counts
                .fold((0_usize, f64::INFINITY), |all, one| (all.0.saturating_add(one.0), all.1.min(one.1)));
            if fitting == usize::MAX {
                // More tasks only add to the room.
                return bound;
            } else if fitting >= count {
                break;
            }
            bound = next;
        }
    }
    bound
}
