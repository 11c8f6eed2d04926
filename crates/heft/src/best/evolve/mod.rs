//! A genetic search over orders of tasks, for problems where each task has one device and tasks differ in what
//! they hold.
//!
//! An order is timed forwards and then backwards, which closes gaps. The crossover and the rule that keeps
//! members apart follow Debels and Vanhoucke (2007).

mod demands;
mod island;
mod profile;

use critical_path::Direction::Forward;
use taskgraph::{DeviceId, Options, Plan, Problem, TaskId};

use self::demands::{Amounts, Demands};
use self::island::{Island, Member};
use super::lists::{self, Input, Lists};
use super::seeds::justified;
use super::{meets, parallel};
use crate::cores::Wishes;
use crate::order::highest_ready_first;
use crate::random::Random;
use crate::ranks::ranks;

/// A search for a gap takes time in proportion to the tasks. With more than this, annealing gets further.
const MOST_TASKS: usize = 1000;
/// About the work of a child, for each task.
const CHILD_WORK: u64 = 160;
/// The population is this times the square root of the children. A larger one has not agreed when the work is
/// spent, and a smaller one agrees too soon.
const MEMBERS_PER_ROOT: f64 = 0.33;
/// See [`Island::likeness`]. Members are kept far apart at first, and may then close in on the best.
const FIRST_LIKENESS: f64 = 0.02;
const LAST_LIKENESS: f64 = 0.003;
/// The least members of an island, unless there are only two. More islands use more threads.
const ISLAND_MEMBERS: usize = 24;
const MOST_ISLANDS: usize = 8;
/// Members are dealt out to the islands anew after about this many children each.
const CHILDREN_BETWEEN_DEALS: u64 = 20;

/// The problem in the form that is quickest to time.
#[derive(Debug)]
struct Model {
    costs: Vec<f64>,
    demands: Demands,
    inputs: [Lists<Input>; 2],
    /// About the makespan.
    scale: f64,
}

#[derive(Debug)]
pub(super) struct Evolution<'a> {
    problem: &'a Problem,
    options: &'a Options<'a>,
    devices: Vec<DeviceId>,
    model: Model,
    bound: f64,
}

impl<'a> Evolution<'a> {
    /// `None` if some task has a choice of devices or cores, or the problem is too large.
    pub fn new(problem: &'a Problem, options: &'a Options<'a>, known: &Plan, bound: f64) -> Option<Self> {
        let has_choice = |task| problem.costs(task).nth(1).is_some();
        if problem.task_count() > MOST_TASKS || problem.chooses_cores() || problem.tasks().any(has_choice) {
            return None;
        }
        let (devices, costs): (Vec<_>, _) = problem.tasks().flat_map(|task| problem.costs(task)).unzip();
        let (demands, inputs) = (Demands::new(problem, &devices)?, lists::inputs(problem, &devices));
        let model = Model { costs, demands, inputs, scale: known.makespan() };
        Some(Self { problem, options, devices, model, bound })
    }

    /// The best plan of a new population, which is as large as the work can bring to agree.
    pub fn search(&self, work: u64, random: &mut Random) -> Option<Plan> {
        let child_work = CHILD_WORK * self.devices.len() as u64;
        let size = ((work / child_work) as f64).sqrt() * MEMBERS_PER_ROOT;
        let islands = (size as usize / ISLAND_MEMBERS / 2 * 2).clamp(2, MOST_ISLANDS);
        let size = (size as usize / islands).max(3);
        let deals = (work / (CHILDREN_BETWEEN_DEALS * child_work * (size * islands) as u64)).max(1);
        let mut members: Vec<Member> = Vec::new();
        for deal in 0..deals {
            if self.options.should_stop() || members.iter().any(|member| meets(member.makespan, self.bound)) {
                break;
            }
            let likeness = FIRST_LIKENESS + (LAST_LIKENESS - FIRST_LIKENESS) * deal as f64 / deals as f64;
            random.shuffle(&mut members);
            let dealt = (0..islands).map(|_| Island {
                members: members.split_off(members.len().saturating_sub(size)),
                size,
                likeness,
                random: Random::new(random.bits()),
            });
            let bred = parallel::map(self.options.threads(), dealt, |mut island| {
                let work = work / (deals * islands as u64);
                if self.model.demands.resources <= u64::RESOURCES {
                    island.breed::<u64>(self, work);
                } else {
                    island.breed::<u128>(self, work);
                }
                island.members
            });
            members = bred.into_iter().flatten().collect();
        }
        let best = members.iter().min_by(|a, b| a.makespan.total_cmp(&b.makespan))?;
        let order: Vec<_> = best.order.iter().map(|&task| TaskId::new(task.into())).collect();
        justified(self.problem, &order, &self.devices, &Wishes::default())
    }

    /// The order of ranks from widely scattered costs.
    fn some_order(&self, random: &mut Random) -> Vec<u16> {
        let costs: Vec<_> = self.model.costs.iter().map(|cost| cost * 4.0 * random.unit().powi(2)).collect();
        let order = highest_ready_first(self.problem, Forward, &ranks(self.problem, Forward, &costs, 1.0));
        order.into_iter().map(|task| task.index() as u16).collect()
    }
}
