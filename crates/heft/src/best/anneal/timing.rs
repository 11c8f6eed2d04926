//! Times for a candidate: each task in turn takes the earliest gap on its device.

use critical_path::{Direction, Lengths};
use taskgraph::{DeviceId, Placement, Problem, TaskId};

use super::candidate::Candidate;
use crate::board::Board;
use crate::cores::Wishes;
use crate::random::Random;
use crate::timeline::GapSearch;

/// Holds the times of the candidate that was last kept.
#[derive(Debug)]
pub(super) struct Timing<'a> {
    problem: &'a Problem,
    lengths: &'a Lengths,
    board: Board<'a>,
    kept: Vec<Placement>,
    starts: Vec<f64>,
    /// One chain of tasks that sets the makespan.
    pub critical: Vec<TaskId>,
    pub work: u64,
    /// The work of reserving room for one task.
    step_work: u64,
}

impl<'a> Timing<'a> {
    pub fn new(problem: &'a Problem, lengths: &'a Lengths) -> Self {
        let board = Board::new(problem, Direction::Forward, GapSearch::Bounded, &Wishes::default());
        let (kept, starts) = (board.placements().to_vec(), vec![0.0; problem.task_count()]);
        // Timelines are slower to search when they are long, and when tasks overlap on them.
        let overlaps = problem.machine().devices().iter().any(|device| device.cores() > 1);
        let step_work = (1 + u64::from(problem.task_count().ilog2())) * if overlaps { 8 } else { 5 };
        // A task with a range looks for a gap for each of several counts of cores.
        let step_work =
            if problem.chooses_cores() && problem.task_count() > 20 { 2 * step_work } else { step_work };
        Self { step_work, problem, lengths, board, kept, starts, critical: Vec::new(), work: 0 }
    }

    /// A task that ends just in time for this one, on one of its devices or limits, or with its input.
    fn cause(&self, candidate: &Candidate, task: TaskId) -> Option<TaskId> {
        let (problem, at) = (self.problem, self.kept[task.index()]);
        let input = problem.predecessors(task).find(|&(input, bytes)| {
            let input = self.kept[input.index()];
            input.end + problem.link(input.device, at.device).time(bytes) == at.start
        });
        let holders = |device| [device, problem.host(device).unwrap_or(device)];
        let shares_a_limit = |other| {
            problem
                .holdings(other)
                .iter()
                .any(|theirs| problem.holdings(task).iter().any(|ours| ours.0 == theirs.0))
        };
        let held_up = |&other: &TaskId| {
            let there = self.kept[other.index()];
            there.end == at.start
                && (holders(there.device).iter().any(|holder| holders(at.device).contains(holder))
                    || shares_a_limit(other))
        };
        let mut earlier = candidate.order[..candidate.position_of(task)].iter().copied();
        input.map(|(input, _)| input).or_else(|| earlier.rfind(held_up))
    }

    /// The changed candidate's makespan, if that is at most `limit`. Must be followed by `keep` if it is.
    pub fn attempt(&mut self, candidate: &Candidate, limit: f64) -> Option<f64> {
        // Resident memory that moves changes what fits from the very start.
        let is_resident =
            |&(task, _): &(TaskId, DeviceId)| self.problem.needs(task, DeviceId::new(0)).resident > 0.0;
        let first = if candidate.moved.iter().any(is_resident) { 0 } else { candidate.first_change };
        let (unchanged, rest) = candidate.order.split_at(first);
        let step = self.step_work;
        self.work += step * unchanged.len() as u64 + (40 + 8 * self.problem.device_count()) as u64;
        self.board.restart(candidate.devices.iter().copied());
        self.board.set_wishes(&candidate.wishes);
        let mut makespan = 0.0_f64;
        for &task in unchanged {
            self.board.commit(task, self.kept[task.index()]);
            makespan = makespan.max(self.kept[task.index()].end);
        }
        for &task in rest {
            self.work += 2 * step + 3 * self.problem.predecessors(task).len() as u64;
            let at = self.board.place_on(task, candidate.device_of(task), 0.0)?;
            if at.start + self.lengths.get(task, at.device) > limit || at.end > limit {
                return None;
            }
            makespan = makespan.max(at.end);
        }
        Some(makespan)
    }

    /// Adopts the last attempt, and sorts the candidate by time.
    pub fn keep(&mut self, candidate: &mut Candidate, random: &mut Random) {
        candidate.keep();
        self.kept.copy_from_slice(self.board.placements());
        // Tasks may have got fewer cores than they asked for.
        candidate.wishes = Wishes::of(self.problem, &self.kept);
        self.starts.iter_mut().zip(&self.kept).for_each(|(start, at)| *start = at.start);
        self.work += (2 * candidate.sort_by_time(&self.starts) + 8 * self.kept.len()) as u64;
        let offset = random.below(self.kept.len());
        let tasks = self.problem.tasks().skip(offset).chain(self.problem.tasks().take(offset));
        let mut next = tasks.max_by(|a, b| self.kept[a.index()].end.total_cmp(&self.kept[b.index()].end));
        self.critical.clear();
        while let Some(task) = next {
            self.critical.push(task);
            next = self.cause(candidate, task);
        }
    }
}
