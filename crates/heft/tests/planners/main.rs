//! The planners, against independent oracles and published values.

mod bounds;
mod brute_force;
mod cores;
mod explain;
mod generate;
mod golden;
mod hazards;
mod linear_scan;
mod lists;
mod memory;
mod replan;
mod search;

use heft::{Best, Cpop, Heft, Peft, Simple};
use taskgraph::{Placement, Plan, Problem, Scheduler};

const LISTS: [&dyn Scheduler; 4] = [&Heft, &Cpop, &Peft, &Simple];
const ALL: [&dyn Scheduler; 5] = [&Heft, &Cpop, &Peft, &Simple, &Best];

/// A plan that the checker has accepted.
fn checked(scheduler: &dyn Scheduler, problem: &Problem) -> Plan {
    let plan = scheduler.plan(problem).unwrap();
    plan.validate(problem).unwrap();
    plan
}

fn at(problem: &Problem, plan: &Plan, task: &str) -> Placement {
    plan[problem.task_id(task).unwrap()]
}
