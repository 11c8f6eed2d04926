use taskgraph::{Placement, Plan, Scheduler, TaskId};

use super::layout::Layout;
use super::moves::Mover;
use super::schedule::Schedule;
use crate::Heft;
use crate::random::Random;

#[path = "../../../tests/planners/generate.rs"]
mod generate;

/// A cycle, a stale head or a stale transfer would each show as an invalid plan or a path of another length.
#[test]
fn after_every_move_the_heads_are_a_valid_plan_and_the_tails_agree() {
    let mut searched = 0;
    for seed in 0..600 {
        let problem = generate::problem(seed, 2 + seed as usize % 40, 5);
        let (Some(layout), Ok(start)) = (Layout::new(&problem), Heft.plan(&problem)) else { continue };
        if start.makespan() == 0.0 {
            continue;
        }
        let mut schedule = Schedule::new(&problem, &layout, &start);
        let mut mover = Mover::new(&problem, &layout, Random::new(seed));
        for step in 0..100 {
            mover.step(&mut schedule, start.makespan());
            let nodes = &schedule.nodes[..problem.task_count()];
            let times = nodes.iter().map(|node| {
                Placement::new(layout.devices[node.lane as usize], (node.end - node.cost).max(0.0), node.end)
            });
            let plan = Plan::new("tabu", times.collect());
            assert_eq!(plan.violations(&problem), [], "seed {seed}, step {step}");
            let longest_tail = nodes.iter().map(|node| node.tail).fold(0.0, f64::max);
            assert!(
                (longest_tail - plan.makespan()).abs() <= start.makespan() * 1e-9,
                "seed {seed}, step {step}"
            );
            let mut seen = vec![false; nodes.len()];
            for task in schedule.order.iter().map(|&task| TaskId::new(task as usize)) {
                let previous = nodes[task.index()].previous as usize;
                assert!(seen.get(previous).is_none_or(|&seen| seen), "seed {seed}, step {step}");
                assert!(
                    problem.predecessors(task).all(|(input, _)| seen[input.index()]),
                    "seed {seed}, step {step}"
                );
                seen[task.index()] = true;
            }
        }
        searched += 1;
    }
    assert!(searched > 150, "only {searched} problems have lanes");
}
