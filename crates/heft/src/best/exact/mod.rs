//! Branch and bound for small problems: first each task's device, then the order of starts.
//!
//! Both stages look only for plans that beat a given one, so running out of branches proves the
//! best plan optimal.

mod narrow;
mod queue;
mod sequence;

use taskgraph::{DeviceId, Options, Plan, Problem};

use self::narrow::Narrower;
use self::sequence::Sequencer;

/// Beyond these sizes, branch and bound would only take work from the other searches.
const MOST_TASKS: usize = 40;
const MOST_DEVICES: usize = 16;

/// A part of the search that is still open.
#[derive(Clone, Debug)]
pub(super) struct Branch {
    /// For each task, a bit for each device that it may still get.
    choices: Vec<u16>,
    /// The devices that some task has been sent to. The others' twins need no branch of their own.
    used: u16,
}

impl Branch {
    /// The whole search, if the problem is small enough to try, and leaves no cores to choose.
    pub fn root(problem: &Problem) -> Option<Self> {
        let choices = |task| problem.costs(task).fold(0, |set, (device, _)| set | 1 << device.index());
        (problem.task_count() <= MOST_TASKS
            && problem.device_count() <= MOST_DEVICES
            && !problem.chooses_cores())
        .then(|| Self { choices: problem.tasks().map(choices).collect(), used: 0 })
    }
}

fn members(mut set: u16) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

/// The plan to beat, and the work left to do it in.
#[derive(Debug)]
struct Goal<'a> {
    /// The longest makespan that counts as better.
    limit: f64,
    whole_times: bool,
    found: Option<Plan>,
    work: i64,
    next_poll: i64,
    options: &'a Options<'a>,
}

impl Goal<'_> {
    fn beat(&mut self, makespan: f64) {
        self.limit =
            (makespan * (1.0 - 1e-10)).min(if self.whole_times { makespan - 0.999 } else { makespan });
    }

    /// Whether there was that much work left.
    fn spend(&mut self, work: usize) -> bool {
        self.work -= work as i64;
        if self.work < self.next_poll {
            self.next_poll = self.work - 20_000;
            if self.options.should_stop() {
                self.work = 0;
            }
        }
        self.work > 0
    }
}

/// Works through `open` for a while, leaving there what is still to do. Returns any plan that it
/// found below `makespan`.
pub(super) fn explore(
    problem: &Problem,
    open: &mut Vec<Branch>,
    makespan: f64,
    work: u64,
    options: &Options<'_>,
) -> Option<Plan> {
    let (whole_times, work) = (critical_path::times_are_whole(problem), work as i64);
    let mut goal = Goal { limit: 0.0, whole_times, found: None, work, next_poll: work, options };
    goal.beat(makespan);
    let mut narrower = Narrower::new(problem);
    while let Some(mut branch) = open.pop() {
        if goal.spend(1) && narrower.narrow(&mut branch.choices, &mut goal).is_none() {
            continue;
        }
        if goal.work > 0 {
            if let Some((task, devices)) = narrower.decision(&branch.choices) {
                let unused_twin = |device: usize| {
                    let twin = |device| problem.twin(DeviceId::new(device));
                    members(!branch.used & branch.choices[task]).find(|&first| twin(first) == twin(device))
                };
                let distinct =
                    |&device: &usize| branch.used >> device & 1 == 1 || unused_twin(device) == Some(device);
                open.extend(devices.into_iter().filter(distinct).map(|device| {
                    let mut child = Branch { used: branch.used | 1 << device, ..branch.clone() };
                    child.choices[task] = 1 << device;
                    child
                }));
                continue;
            }
            let devices = branch.choices.iter().map(|set| DeviceId::new(set.trailing_zeros() as usize));
            Sequencer::new(problem, devices.collect()).search(&mut goal);
        }
        if goal.work <= 0 {
            open.push(branch);
            break;
        }
    }
    goal.found
}
