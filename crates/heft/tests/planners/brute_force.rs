//! Bounds and proofs, against trying every order with every choice of devices.

use critical_path::{CriticalPath, lower_bound, refined_bound};
use heft::Best;
use taskgraph::{DeviceId, Options, Problem, Scheduler, TaskId};

use crate::linear_scan::Schedule;
use crate::{LISTS, generate};

/// Infinite if there is no plan.
pub fn optimum(problem: &Problem) -> f64 {
    let count = problem.device_count();
    (0..count.pow(problem.task_count() as u32)).fold(f64::INFINITY, |best, choice| {
        let device = |task: TaskId| DeviceId::new(choice / count.pow(task.index() as u32) % count);
        let mut schedule = Schedule::new(problem);
        schedule.residents_known = true;
        for task in problem.tasks() {
            schedule.resident[device(task).index()] += problem.needs(task, device(task)).resident;
        }
        let fits = problem.tasks().all(|task| schedule.earliest(task, device(task)).is_some());
        if fits { best_order(problem, &schedule, &device, (0, 0.0), best) } else { best }
    })
}

fn best_order(
    problem: &Problem,
    schedule: &Schedule<'_>,
    device: &dyn Fn(TaskId) -> DeviceId,
    (placed, so_far): (u32, f64),
    best: f64,
) -> f64 {
    let is_placed = |task: TaskId| placed >> task.index() & 1 == 1;
    if problem.tasks().all(is_placed) {
        return so_far;
    }
    let is_ready =
        |&task: &TaskId| !is_placed(task) && problem.predecessors(task).all(|(input, _)| is_placed(input));
    problem.tasks().filter(is_ready).fold(best, |best, task| {
        let at = schedule.earliest(task, device(task)).unwrap();
        if so_far.max(at.end) >= best {
            return best;
        }
        let mut next = schedule.clone();
        next.place(task, at);
        best_order(problem, &next, device, (placed | 1 << task.index(), so_far.max(at.end)), best)
    })
}

#[test]
fn bounds_never_pass_the_optimum_and_the_search_proves_it() {
    let (mut impossible, mut beyond_the_bound, mut raised) = (0, 0, 0);
    for seed in 0..1500 {
        let problem = generate::problem(seed, 1 + seed as usize % 6, 3);
        let optimum = optimum(&problem);
        let (bound, path) = (lower_bound(&problem), CriticalPath::new(&problem).length());
        assert!(
            path <= bound * (1.0 + 1e-9) && bound <= optimum * (1.0 + 1e-9),
            "seed {seed}: {path} {bound} {optimum}"
        );
        // A limit just above the optimum rules out the most that may be ruled out.
        for limit in [optimum * 1.0001, optimum * 1.3].into_iter().filter(|limit| limit.is_finite()) {
            let refined = refined_bound(&problem, bound, limit, &Options::new());
            assert!(
                bound <= refined && refined <= optimum * (1.0 + 1e-9),
                "seed {seed}: {refined} {optimum}"
            );
            raised += u32::from(refined > bound * 1.001);
        }
        for failure in LISTS.iter().filter_map(|scheduler| scheduler.plan(&problem).err()) {
            assert!(!failure.is_impossible() || optimum.is_infinite(), "seed {seed}: {failure}");
        }
        match Best.plan(&problem) {
            Ok(plan) => {
                plan.validate(&problem).unwrap();
                assert!(
                    (plan.makespan() - optimum).abs() <= optimum * 1e-9,
                    "seed {seed}: {plan:?} {optimum}"
                );
                assert!(plan.is_optimal(), "seed {seed}");
                beyond_the_bound += u32::from(optimum > bound * 1.001);
            }
            Err(failure) => {
                assert!(failure.is_impossible() && optimum.is_infinite(), "seed {seed}: {failure}");
                impossible += 1;
            }
        }
    }
    assert!(impossible > 0 && beyond_the_bound > 100, "too easy: {impossible}, {beyond_the_bound}");
    assert!(raised > beyond_the_bound, "only {raised} bounds were raised");
}
