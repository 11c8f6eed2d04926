use ledger::state::record::{Measurement, Overrun};
use pipeline::{Command, CoreRange, PerKind};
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

const GIGABYTE: f64 = 1e9;

/// A run of the task `t`, which is a tenth serial, takes 100 s on one core, and 2 GB and 1 GB for each core.
fn on_cores(cores: u32) -> Lesson {
    Lesson::Measured(Measurement {
        kind: kind_key(CPU),
        cores: Some(cores),
        cpu_seconds: Some(100.0),
        peak_memory: (2 + cores) as f32 * 1e9,
        ..measured("t", 10.0 + 90.0 / cores as f32)
    })
}

/// The fewest and most cores of `t` on 16 cores and 12 GB, each with its seconds and gigabytes.
fn range(lessons: &[Lesson], edit: impl Fn(&mut TaskSpec)) -> [(u32, f64, f64); 2] {
    let mut spec = TaskSpec::new("t");
    spec.run.push((CPU.into(), Command::Shell("work -t {cores}".into())));
    spec.extras_mut().core_range = Some(CoreRange::default());
    edit(&mut spec);
    let machine = Machine::new().with_device(Device::cpu("cpu").with_cores(16).with_memory(12.0 * GIGABYTE));
    let model = Model::new(machine.into(), lessons.iter().copied(), &StoredProfiles::default());
    let info = |_| TaskInfo { name: "t", task_type: "t", key: key("t"), spec: &spec, last: None };
    let problem = model
        .describe(&[TaskIndex::new(0)], info, Outline::default(), &FxHashMap::default())
        .unwrap()
        .problem;
    let (task, device) = (TaskId::new(0), DeviceId::new(0));
    let (least, most) = problem.core_range(task, device).into_inner();
    [least, most].map(|cores| {
        let bytes = problem.needs_with(task, device, cores).memory;
        (cores, problem.cost_with(task, device, cores).unwrap().round(), (bytes / GIGABYTE).round())
    })
}

#[test]
fn runs_on_two_numbers_of_cores_give_the_time_and_memory_on_all_that_fit() {
    assert_eq!(range(&[on_cores(4)], |_| {}), [(1, 100.0, 6.0), (4, 33.0, 6.0)]);
    let lessons = [on_cores(4), on_cores(2)];
    assert_eq!(range(&lessons, |_| {}), [(1, 100.0, 3.0), (10, 19.0, 12.0)]);
    let stated = |spec: &mut TaskSpec| spec.memory = Some(PerKind::Plain(11.0 * GIGABYTE));
    assert_eq!(range(&lessons, stated), [(1, 100.0, 11.0), (10, 19.0, 11.0)]);
}

#[test]
fn a_waiting_task_holds_a_core_once_it_has_timed_out_without_one() {
    let on_cpu = |cores| Measurement { kind: kind_key(CPU), cores: Some(cores), ..measured("t", 1.0) };
    let waits = |cores| Lesson::Measured(Measurement { cpu_seconds: Some(0.01), ..on_cpu(cores) });
    let lessons = [waits(2), waits(1), Lesson::TimedOut(key("t"), Overrun { cores: 0, seconds: 3.0 })];
    let fewest = |lessons| range(lessons, |spec| spec.timeout = Some(3.0))[0].0;
    assert_eq!((fewest(&lessons[..2]), fewest(&lessons)), (0, 1));
}

#[test]
fn a_task_gets_enough_cores_for_its_timeout_and_its_fewest_after_running_out_of_memory() {
    let lessons = [on_cores(4), on_cores(2), Lesson::OutOfMemory { task: key("t"), bytes: 7_000_000_000 }];
    assert_eq!(range(&lessons[..2], |spec| spec.timeout = Some(90.0))[0], (3, 40.0, 5.0));
    assert_eq!(range(&lessons, |_| {}), [(1, 100.0, 7.0); 2]);
}
