use pipeline::{Command, Each, Pipeline};
use taskgraph::Scheduler;

use super::*;

#[test]
fn one_wild_measurement_leaves_twin_gpus_with_equal_shares() {
    let (mut pipeline, mut spec) = (Pipeline::default(), TaskSpec::new("t{item}"));
    spec.extras_mut().items = Some(pipeline::Source::Plain(Each::Range { from: 0, to: 39, step: 1 }).into());
    spec.run.push(("gpu".into(), Command::Shell("true".into())));
    pipeline.tasks.push(spec);
    let mut workflow =
        Workflow::new(pipeline, crate::files::Files::new("/".into()), Default::default()).unwrap();
    let machine: Machine = (0..4).map(|k| Device::gpu(format!("gpu{k}")).with_cores(8)).collect();
    let measured = |(task, seconds)| Measurement {
        task: key(task),
        task_type: key("t{item}"),
        kind: kind_key("gpu"),
        seconds,
        ..Measurement::default()
    };
    let mut model = Model::new(machine.into(), &History::default());
    [("t0", 2.0), ("t1", 2.0), ("t0", 1000.0)].map(measured).into_iter().for_each(|it| _ = model.record(it));
    let tasks: Vec<_> = workflow.tasks().collect();
    let plan = heft::Heft
        .plan(&model.describe(&mut workflow, &tasks, &FxHashMap::default()).unwrap().problem)
        .unwrap();
    let shares =
        [0, 1, 2, 3].map(|gpu| plan.placements().iter().filter(|at| at.device.index() == gpu).count());
    assert_eq!((shares, plan.makespan()), ([10; 4], 20.0));
}
