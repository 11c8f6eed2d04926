//! Making room in a plan for tasks that hold several cards. A planner gives each task one device.

use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Placement, Plan, Problem, TaskId};

use crate::limits::shares;
use gpu_share::policy::Links;

/// Shares that add up to a whole may pass it by this much.
const ROUNDING: f64 = 1e-12;

/// The tasks that hold several cards, and the cards that they can have.
#[derive(Clone, Debug, Default)]
pub struct WideTasks {
    /// How many cards each holds.
    pub counts: FxHashMap<TaskId, u32>,
    /// The cards of each host.
    pub groups: Vec<Vec<usize>>,
    /// How well each two cards are linked.
    pub links: Links,
}

/// A device or a limit, on which tasks are placed in the order of their starts.
#[derive(Clone, Default)]
struct Timeline {
    last_start: f64,
    /// When each holder ends, latest first, and its shares of the cores and of the memory.
    holders: Vec<(f64, [f64; 2])>,
}

impl Timeline {
    fn free_at(&self, mut shares: [f64; 2]) -> f64 {
        let last_in_the_way = self.holders.iter().find(|(_, held)| {
            shares = [shares[0] + held[0], shares[1] + held[1]];
            shares.iter().any(|&share| share > 1.0 + ROUNDING)
        });
        last_in_the_way.map_or(self.last_start, |&(end, _)| end.max(self.last_start))
    }

    fn hold(&mut self, start: f64, end: f64, shares: [f64; 2]) {
        self.last_start = self.last_start.max(start);
        self.holders.retain(|&(end, _)| end > start);
        self.holders.insert(self.holders.partition_point(|&(other, _)| other > end), (end, shares));
    }
}

impl WideTasks {
    /// Places the plan's tasks again in its own order, each of these with all its cards, which are returned too.
    pub fn make_room(
        &self,
        problem: &Problem,
        plan: Plan,
        running: &[(TaskId, DeviceId)],
    ) -> (Plan, FxHashMap<TaskId, Vec<DeviceId>>) {
        let mut held = FxHashMap::default();
        if self.counts.is_empty() {
            return (plan, held);
        }
        let machine = problem.machine();
        let cards = gpu_share::cards(problem.machine());
        let device_count = machine.devices().len();
        let mut timelines = vec![Timeline::default(); device_count + problem.resources().len()];
        let mut placements = plan.placements().to_vec();
        let is_running = |task: TaskId| running.iter().any(|&(other, _)| other == task);
        let mut order = plan.order(problem);
        order.sort_by_cached_key(|&task| !is_running(task));
        for task in order {
            // Only a task on a card moves, and its cores are not chosen.
            let on = |device: DeviceId| {
                if device == plan[task].device { plan[task] } else { Placement::new(device, 0.0, 0.0) }
            };
            let claims = |device: DeviceId| {
                let share = |on: DeviceId, cores: u32, bytes: f64| {
                    let memory = if bytes > 0.0 { bytes / machine[on].memory() } else { 0.0 };
                    (on.index(), [f64::from(cores) / f64::from(machine[on].cores()), memory])
                };
                let needs = on(device).needs(problem, task);
                let host = problem.host(device).map(|host| share(host, needs.host_cores, needs.host_memory));
                let limited =
                    shares(problem, task).map(|(limit, share)| (device_count + limit, [share, 0.0]));
                Vec::from_iter(
                    [share(device, needs.cores, needs.memory)].into_iter().chain(host).chain(limited),
                )
            };
            let start_on = |device: DeviceId| {
                let arrival = |(before, bytes): (TaskId, f64)| {
                    let from = placements[before.index()];
                    from.end + problem.link(from.device, device).time(bytes)
                };
                let room = claims(device).into_iter().map(|(at, shares)| timelines[at].free_at(shares));
                problem.predecessors(task).map(arrival).chain(room).fold(0.0, f64::max)
            };
            let mut device = plan[task].device;
            let mut extra = Vec::new();
            let may_move =
                cards.contains(&device) && !is_running(task) && problem.needs(task, device).resident == 0.0;
            let empty_at = |card: usize| timelines[cards[card].index()].free_at([1.0; 2]);
            let count = self.counts.get(&task).filter(|_| cards.contains(&device));
            if let Some(chosen) = count.and_then(|&count| self.soonest(count as usize, empty_at)) {
                extra = Vec::from_iter(chosen.into_iter().map(|card| cards[card]));
                device = extra
                    .iter()
                    .copied()
                    .find(|&card| may_move && problem.cost(task, card).is_some())
                    .unwrap_or(device);
                // The card that it is tied to takes the place of one of them.
                extra.remove(extra.iter().position(|&card| card == device).unwrap_or(0));
                held.insert(task, Vec::from_iter([device].into_iter().chain(extra.iter().copied())));
            } else if may_move {
                let ends =
                    cards.iter().filter_map(|&card| Some((problem.cost(task, card)? + start_on(card), card)));
                device = ends.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(device, |(_, card)| card);
            }
            let waits = extra.iter().map(|card| timelines[card.index()].free_at([1.0; 2]));
            let start =
                if is_running(task) { plan[task].start } else { waits.fold(start_on(device), f64::max) };
            let mut placed = on(device);
            let end = start + placed.cost(problem, task).unwrap_or(0.0);
            let all = claims(device).into_iter().chain(extra.iter().map(|card| (card.index(), [1.0; 2])));
            all.for_each(|(at, shares)| timelines[at].hold(start, end, shares));
            (placed.start, placed.end) = (start, end);
            placements[task.index()] = placed;
        }
        (Plan::new(plan.algorithm(), placements).with_lower_bound(plan.lower_bound()), held)
    }

    /// The best linked of the cards that are empty when some host first has `count` of them.
    fn soonest(&self, count: usize, empty_at: impl Fn(usize) -> f64) -> Option<Vec<usize>> {
        let options = self.groups.iter().filter_map(|group| {
            let mut times = Vec::from_iter(group.iter().map(|&card| empty_at(card)));
            times.sort_by(f64::total_cmp);
            Some((*times.get(count - 1)?, group))
        });
        let (time, group) = options.min_by(|a, b| a.0.total_cmp(&b.0))?;
        self.links.best(&Vec::from_iter(group.iter().copied().filter(|&card| empty_at(card) <= time)), count)
    }
}
