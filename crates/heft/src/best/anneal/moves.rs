//! The changes that the annealing tries.

use taskgraph::{DeviceId, Problem, TaskId};

use super::candidate::Candidate;
use crate::random::Random;

#[derive(Clone, Copy, Debug)]
enum Move {
    /// Gives a task some device, and any place in the order between its predecessors and successors.
    Reinsert,
    /// Moves a task earlier or later, with those of its ancestors or descendants that are in the way.
    Reorder,
    /// Gives two tasks each other's devices, or places in the order, or both.
    Trade,
    /// Sends a task to another device with a group of its neighbours, so that no transfer comes between them.
    SendGroup,
    /// Gives two such groups each other's devices.
    TradeGroups,
    /// Exchanges all that two devices do over some stretch of the order.
    Cross,
    /// Gives a task more cores or fewer, and often another place in the order.
    Resize,
    /// Passes cores from one task to another.
    PassCores,
}

/// How many of every hundred moves are of each kind.
const MIX: [(Move, usize); 6] = [
    (Move::Reinsert, 25),
    (Move::Reorder, 3),
    (Move::Trade, 28),
    (Move::SendGroup, 10),
    (Move::TradeGroups, 30),
    (Move::Cross, 4),
];
/// The moves that are added to those where tasks have ranges of cores.
const CORES_MIX: [(Move, usize); 2] = [(Move::Resize, 70), (Move::PassCores, 40)];
/// How many of every hundred moves start from the chain that sets the makespan. Only those can shorten the
/// plan at once; the others make room for them.
const CRITICAL_MOVES: usize = 80;
/// One move in this many to another device goes to a neighbour's, which saves a transfer.
const TO_A_NEIGHBOUR: usize = 3;
/// A group draws one of these, and does not spread across a task with more neighbours on one side. Low values
/// give chains, and high ones whole branches, which seldom fit elsewhere.
const GROUP_FAN: [usize; 3] = [1, 3, 8];
/// One neighbour in this many stays behind, so that groups vary.
const LEFT_BEHIND: usize = 8;
/// Larger groups are slower to gather, and seldom fit elsewhere.
const LARGEST_GROUP: usize = 24;
/// The least distance in the order within which a partner is drawn.
const LEAST_RADIUS: usize = 8;

#[derive(Debug)]
pub(super) struct Mover<'a> {
    problem: &'a Problem,
    mix: Vec<Move>,
    ours: Vec<TaskId>,
    theirs: Vec<TaskId>,
    pub work: u64,
}

impl<'a> Mover<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let for_cores = CORES_MIX.into_iter().filter(|_| problem.chooses_cores());
        let mix = MIX
            .into_iter()
            .chain(for_cores)
            .flat_map(|(kind, count)| std::iter::repeat_n(kind, count))
            .collect();
        Self { problem, mix, ours: Vec::new(), theirs: Vec::new(), work: 0 }
    }

    /// Changes the candidate, unless the move that is drawn is plainly no good.
    pub fn propose(&mut self, candidate: &mut Candidate, critical: &[TaskId], random: &mut Random) {
        self.work += 40;
        let tasks = if random.below(100) < CRITICAL_MOVES { critical } else { &candidate.order };
        let task = random.pick(tasks);
        match random.pick(&self.mix) {
            Move::Reinsert => {
                let device = self.some_device(candidate, task, random);
                let (first, last) = candidate.window(self.problem, task);
                let position = first + random.below(last - first + 1);
                let stays = (position, device) == (candidate.position_of(task), candidate.device_of(task));
                if !stays && self.runs_all(&[task], device) {
                    candidate.reorder(self.problem, task, position);
                    candidate.assign(task, device);
                }
            }
            Move::Reorder => {
                let position = nearby(candidate, task, random);
                candidate.reorder(self.problem, task, position);
            }
            Move::Trade => self.trade(candidate, task, 0, random),
            Move::SendGroup => {
                let (device, fan) = (self.some_device(candidate, task, random), random.pick(&GROUP_FAN));
                self.work += group(self.problem, candidate, task, fan, random, &mut self.ours);
                if device != candidate.device_of(task) && self.runs_all(&self.ours, device) {
                    self.ours.iter().for_each(|&task| candidate.assign(task, device));
                }
            }
            Move::TradeGroups => self.trade(candidate, task, random.pick(&GROUP_FAN), random),
            Move::Cross => self.cross(candidate, task, random),
            Move::Resize => {
                let (fewest, most) = self.problem.core_range(task, candidate.device_of(task)).into_inner();
                let cores = match random.below(4) {
                    0 => most,
                    1 => fewest + random.below((most - fewest) as usize + 1) as u32,
                    2 => {
                        self.cores(candidate, task).saturating_add(step(self.cores(candidate, task), random))
                    }
                    _ => {
                        self.cores(candidate, task).saturating_sub(step(self.cores(candidate, task), random))
                    }
                };
                self.resize(candidate, task, cores);
                if random.below(3) == 0 {
                    let position = nearby(candidate, task, random);
                    candidate.reorder(self.problem, task, position);
                }
            }
            Move::PassCores => {
                let other = candidate.order[nearby(candidate, task, random)];
                let passed = step(self.cores(candidate, other), random);
                self.resize(candidate, other, self.cores(candidate, other).saturating_sub(passed));
                self.resize(candidate, task, self.cores(candidate, task).saturating_add(passed));
            }
        }
    }

    fn cores(&self, candidate: &Candidate, task: TaskId) -> u32 {
        candidate.wishes.on(self.problem, task, candidate.device_of(task))
    }

    fn resize(&self, candidate: &mut Candidate, task: TaskId, cores: u32) {
        let (fewest, most) = self.problem.core_range(task, candidate.device_of(task)).into_inner();
        if cores.clamp(fewest, most) != self.cores(candidate, task) {
            candidate.resize(task, cores.clamp(fewest, most));
        }
    }

    fn runs_all(&self, tasks: &[TaskId], device: DeviceId) -> bool {
        tasks.iter().all(|&task| self.problem.cost(task, device).is_some())
    }

    fn some_device(&self, candidate: &Candidate, task: TaskId, random: &mut Random) -> DeviceId {
        let (inputs, outputs) = (self.problem.predecessors(task), self.problem.successors(task));
        let count = inputs.len() + outputs.len();
        match (random.below(TO_A_NEIGHBOUR) == 0).then(|| inputs.chain(outputs).nth(random.below(count))) {
            Some(Some((neighbour, _))) => candidate.device_of(neighbour),
            _ => DeviceId::new(random.below(self.problem.device_count())),
        }
    }

    /// With a `fan` of 0, the two tasks go alone.
    fn trade(&mut self, candidate: &mut Candidate, task: TaskId, fan: usize, random: &mut Random) {
        let other = candidate.order[nearby(candidate, task, random)];
        let (ours, theirs) = (candidate.device_of(task), candidate.device_of(other));
        if ours == theirs {
            if fan == 0 && task != other {
                candidate.exchange(self.problem, task, other);
            }
            return;
        }
        self.work += group(self.problem, candidate, task, fan, random, &mut self.ours);
        self.work += group(self.problem, candidate, other, fan, random, &mut self.theirs);
        if self.runs_all(&self.ours, theirs) && self.runs_all(&self.theirs, ours) {
            if fan == 0 && random.below(2) == 0 {
                candidate.exchange(self.problem, task, other);
            }
            self.ours.iter().for_each(|&task| candidate.assign(task, theirs));
            self.theirs.iter().for_each(|&task| candidate.assign(task, ours));
        }
    }

    fn cross(&mut self, candidate: &mut Candidate, task: TaskId, random: &mut Random) {
        let (ours, theirs) =
            (candidate.device_of(task), DeviceId::new(random.below(self.problem.device_count())));
        if ours == theirs {
            return;
        }
        let (from, ends) =
            (candidate.position_of(task), [0, candidate.order.len() - 1, nearby(candidate, task, random)]);
        let to = random.pick(&ends);
        self.work += 2 * from.abs_diff(to) as u64;
        for position in from.min(to)..=from.max(to) {
            let task = candidate.order[position];
            let other = match candidate.device_of(task) {
                device if device == ours => theirs,
                device if device == theirs => ours,
                _ => continue,
            };
            if self.runs_all(&[task], other) {
                candidate.assign(task, other);
            }
        }
    }
}

/// A change of up to half of so many cores, and of at least one.
fn step(cores: u32, random: &mut Random) -> u32 {
    1 + random.below((cores as usize).div_ceil(2)) as u32
}

/// A position whose distance from the task's is about as likely to be small as large.
fn nearby(candidate: &Candidate, task: TaskId, random: &mut Random) -> usize {
    let (count, from) = (candidate.order.len(), candidate.position_of(task));
    let radius = LEAST_RADIUS << random.below((count / LEAST_RADIUS).max(1).ilog2() as usize + 1);
    let (first, last) = (from.saturating_sub(radius), (from + radius).min(count - 1));
    first + random.below(last - first + 1)
}

/// The task, and neighbours on its device that may be better off staying with it. Returns the work done.
fn group(
    problem: &Problem,
    candidate: &Candidate,
    task: TaskId,
    fan: usize,
    random: &mut Random,
    group: &mut Vec<TaskId>,
) -> u64 {
    group.clear();
    group.push(task);
    let (device, mut next, mut work) = (candidate.device_of(task), 0, 0);
    while next < group.len() && group.len() < LARGEST_GROUP && fan > 0 {
        let member = group[next];
        next += 1;
        for later in [false, true] {
            let neighbours = problem.neighbours(member, later);
            work += 8;
            if neighbours.len() > fan && (next > 1 || neighbours.len() > LARGEST_GROUP) {
                continue;
            }
            for (neighbour, _) in neighbours {
                work += 4;
                if candidate.device_of(neighbour) == device
                    && problem.neighbours(neighbour, !later).len() <= fan
                    && !group.contains(&neighbour)
                    && random.below(LEFT_BEHIND) > 0
                {
                    group.push(neighbour);
                }
            }
        }
    }
    work
}
