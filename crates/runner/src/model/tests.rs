use ledger::state::record::Measurement;
use pipeline::Command;
use taskgraph::{Device, Scheduler};

use super::*;

fn measured(task: &str, seconds: f32) -> Measurement {
    Measurement {
        task: key(task),
        task_type: key("t"),
        kind: kind_key("gpu"),
        seconds,
        ..Measurement::default()
    }
}

/// Forty tasks of one type on four GPUs. The first comes with its `last` measurement.
fn problem(lessons: &[Measurement], last: Option<Measurement>) -> Problem {
    let mut spec = TaskSpec::new("t");
    spec.run.push(("gpu".into(), Command::Shell("true".into())));
    let names = Vec::from_iter((0..40).map(|item| format!("t{item}")));
    let info = |task: TaskIndex| {
        let name = &names[task.index()];
        TaskInfo {
            name,
            task_type: "t",
            key: key(name),
            spec: &spec,
            last: if name == "t0" { last } else { None },
        }
    };
    let machine: Machine = (0..4).map(|k| Device::gpu(format!("gpu{k}")).with_cores(8)).collect();
    let model =
        Model::new(machine.into(), lessons.iter().copied().map(Lesson::Measured), &StoredProfiles::default());
    let tasks = Vec::from_iter((0..40).map(TaskIndex::new));
    model.describe(&tasks, info, Outline::default(), &FxHashMap::default()).unwrap().problem
}

#[test]
fn one_wild_measurement_leaves_twin_gpus_with_equal_shares() {
    let problem = problem(&[measured("t0", 2.0), measured("t1", 2.0), measured("t0", 1000.0)], None);
    let plan = heft::Heft.plan(&problem).unwrap();
    let shares =
        [0, 1, 2, 3].map(|gpu| plan.placements().iter().filter(|at| at.device.index() == gpu).count());
    assert_eq!((shares, plan.makespan()), ([10; 4], 20.0));
}

#[test]
fn a_measurement_that_comes_with_a_task_counts_for_it_alone() {
    let problem = problem(&[measured("t1", 2.0)], Some(measured("t0", 7.0)));
    let costs = [0, 2].map(|task| problem.cost(TaskId::new(task), DeviceId::new(0)));
    assert_eq!(costs, [Some(7.0), Some(2.0)]);
}
