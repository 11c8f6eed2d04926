//! Tabu search over moves of critical tasks, for machines that divide into [lanes](layout).
//!
//! Each step makes the most promising move that does not undo a recent one, even if the plan gets longer.
//! The moves follow Mastrolilli and Gambardella (2000) for flexible job shops, extended to any graph
//! and to transfers.

mod balance;
mod layout;
mod list;
mod moves;
mod schedule;
#[cfg(test)]
mod tests;

use critical_path::Direction::Backward;
use taskgraph::{Options, Placement, Plan, Problem, TaskId};

use self::balance::Balancer;
use self::layout::Layout;
use self::moves::Mover;
use self::schedule::Schedule;
use super::seeds::justified;
use super::{NAME, POLL_WORK, meets};
use crate::cores::Wishes;
use crate::order::highest_ready_first;
use crate::random::Random;

/// What all tabu searches of one problem share.
#[derive(Debug)]
pub(super) struct Tabu<'a> {
    problem: &'a Problem,
    options: &'a Options<'a>,
    layout: Layout,
    balancer: Option<Balancer>,
    bound: f64,
}

impl<'a> Tabu<'a> {
    /// `None` if the machine does not divide into lanes.
    pub fn new(problem: &'a Problem, options: &'a Options<'a>, bound: f64) -> Option<Self> {
        let layout = Layout::new(problem)?;
        Some(Self { problem, options, balancer: Balancer::new(problem, &layout), layout, bound })
    }

    pub fn has_choices(&self) -> bool {
        self.layout.has_choices
    }

    /// Whether [`Self::balance`] is of use.
    pub fn can_balance(&self) -> bool {
        self.balancer.is_some()
    }

    /// A shorter plan of tasks that do not depend on each other, if so much work finds one.
    pub fn balance(&self, start: &Plan, work: u64, seed: u64) -> Option<Plan> {
        let Self { problem, layout, options, bound, .. } = self;
        let lanes = self.balancer.as_ref()?.search(
            (problem, layout, options),
            start,
            *bound,
            work,
            Random::new(seed),
        )?;
        let mut ends = vec![0.0; layout.devices.len()];
        let placements = problem.tasks().zip(lanes).map(|(task, lane)| {
            let (device, start) = (layout.devices[lane as usize], ends[lane as usize]);
            ends[lane as usize] += problem.cost(task, device)?;
            Some(Placement::new(device, start, ends[lane as usize]))
        });
        Some(Plan::new(NAME, placements.collect::<Option<_>>()?))
    }

    pub fn has_transfers(&self) -> bool {
        self.layout.has_transfers
    }

    /// The best plan met in so much work, starting halfway between two plans.
    pub fn search(&self, parents: [&Plan; 2], work: u64, seed: u64) -> Option<Plan> {
        let Self { problem, layout, .. } = self;
        (!self.options.should_stop()).then_some(())?;
        let mut random = Random::new(seed);
        let start = self.blend(parents, &mut random)?;
        let mut schedule = Schedule::new(problem, layout, &start);
        let mut mover = Mover::new(problem, layout, random);
        let (mut shortest, mut order, mut nodes) =
            (schedule.makespan, schedule.order.clone(), schedule.nodes.clone());
        let (mut spent, mut next_poll) = (0, 0);
        while spent < work && !meets(shortest, self.bound) {
            if spent >= next_poll {
                next_poll = spent + POLL_WORK;
                if self.options.should_stop() {
                    break;
                }
            }
            mover.step(&mut schedule, shortest);
            // Of equal plans the last is kept, so that the population drifts across plateaus.
            if schedule.makespan <= shortest {
                shortest = schedule.makespan;
                order.copy_from_slice(&schedule.order);
                nodes.copy_from_slice(&schedule.nodes);
            }
            spent = schedule.work + mover.work;
        }
        let order: Vec<_> = order.iter().map(|&task| TaskId::new(task as usize)).collect();
        let devices: Vec<_> =
            nodes[..order.len()].iter().map(|node| layout.devices[node.lane as usize]).collect();
        justified(problem, &order, &devices, &Wishes::default())
    }

    /// Orders the tasks by the sum of their times in two plans, which keeps every order that the two agree on.
    /// Tasks before a random point of that order get the first plan's devices, and the rest the second's.
    fn blend(&self, [first, second]: [&Plan; 2], random: &mut Random) -> Option<Plan> {
        if std::ptr::eq(first, second) {
            return Some(first.clone());
        }
        let problem = self.problem;
        let time = |task| first[task].start + first[task].end + second[task].start + second[task].end;
        let mut order =
            highest_ready_first(problem, Backward, &problem.tasks().map(time).collect::<Vec<_>>());
        order.reverse();
        let mut devices: Vec<_> = second.placements().iter().map(|at| at.device).collect();
        for &task in &order[..random.below(order.len())] {
            devices[task.index()] = first[task].device;
        }
        justified(problem, &order, &devices, &Wishes::default())
    }
}
