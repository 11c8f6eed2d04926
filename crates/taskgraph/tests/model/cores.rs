//! Ranges of cores, tasks of no cores, and named limits.

use serde_json::{Value, json};
use taskgraph::{DeviceId, Graph, NamedPlan, Problem, TaskId};

use crate::build;

const CPU: DeviceId = DeviceId::new(0);
const GPU: DeviceId = DeviceId::new(1);
const WIDE: TaskId = TaskId::new(0);

fn problem() -> Problem {
    let describe = |graph: &mut Graph| {
        graph.resource("db", 2);
        graph.task("wide").cost(16.0).cores_between(2, 8).serial(0.25).memory(5.0).memory_per_core(30.0);
        graph.task("query").cost(2.0).cores(0).holds("db", 2).holds("db", 1);
        graph.task("backup").cost(2.0).cores(0).holds("db", 2);
    };
    build(describe).unwrap()
}

fn fault(change: impl FnOnce(&mut Value)) -> String {
    let mut file = json!({"tasks": [
        {"name": "wide", "device": "cpu0", "start": 0, "end": 4, "cores": 3},
        {"name": "query", "device": "cpu0", "start": 0, "end": 1, "cores": 0},
        {"name": "backup", "device": "cpu0", "start": 1, "end": 2},
    ]});
    change(&mut file["tasks"]);
    let plan = serde_json::from_value::<NamedPlan<'_>>(file).unwrap().resolve(&problem());
    plan.and_then(|plan| plan.validate(&problem())).map_or_else(|fault| fault.to_string(), |()| "none".into())
}

#[test]
fn a_range_is_cut_to_the_device_and_holds_only_on_cpus() {
    let problem = problem();
    assert_eq!(problem.core_range(WIDE, CPU), 2..=3);
    assert_eq!((problem.cost(WIDE, CPU), problem.needs(WIDE, CPU).memory), (Some(5.0), 65.0));
    assert_eq!((problem.cost_with(WIDE, CPU, 3), problem.needs_with(WIDE, CPU, 3).memory), (Some(4.0), 95.0));
    assert_eq!(problem.core_range(WIDE, GPU), 1..=1);
    assert_eq!((problem.cost_with(WIDE, GPU, 3), problem.needs_with(WIDE, GPU, 3).memory), (Some(4.0), 5.0));
}

#[test]
fn the_checker_knows_ranges_and_limits() {
    assert_eq!(fault(|_| ()), "none");
    assert_eq!(
        fault(|tasks| tasks[0]["cores"] = 2.into()),
        "task `wide` takes 5, but is planned from 0 to 4"
    );
    assert_eq!(
        fault(|tasks| tasks[0]["cores"] = 4.into()),
        "task `wide` is given 4 cores, and can have 2 to 3"
    );
    assert_eq!(fault(|tasks| tasks[1]["cores"] = 1.into()), "task `query` is given 1 core, and can have 0");
    assert_eq!(
        fault(|tasks| (tasks[2]["start"], tasks[2]["end"]) = (0.5.into(), 1.5.into())),
        "`db` has 2 units, but the plan uses 3 at 0.5"
    );
}

#[test]
fn a_problem_as_planned_has_no_choice_left() {
    let problem = problem();
    let at = |start, end| taskgraph::Placement::new(CPU, start, end);
    let plan = taskgraph::Plan::new("", vec![at(0.0, 4.0).with_cores(3), at(0.0, 1.0), at(1.0, 2.0)]);
    let pinned = problem.as_planned(&plan);
    assert!(problem.chooses_cores() && !pinned.chooses_cores());
    assert_eq!((pinned.cost(WIDE, CPU), pinned.needs(WIDE, CPU)), (Some(4.0), plan.needs(&problem, WIDE)));
    plan.validate(&pinned).unwrap();
    let stored = serde_json::to_string(&plan.named(&problem)).unwrap();
    assert_eq!(serde_json::from_str::<NamedPlan<'_>>(&stored).unwrap().resolve(&problem).unwrap(), plan);
}

#[test]
fn ranges_and_limits_are_stored() {
    let file = serde_json::to_value(problem()).unwrap();
    assert_eq!(file["resources"], json!({"db": 2}));
    assert_eq!(
        file["tasks"][0],
        json!({"name": "wide", "cost": 16.0, "cores": {"min": 2, "max": 8}, "serial": 0.25, "memory": 5.0,
            "memory_per_core": 30.0})
    );
    assert_eq!(file["tasks"][1], json!({"name": "query", "cost": 2.0, "cores": 0, "resources": {"db": 1}}));
    assert_eq!(serde_json::to_value(serde_json::from_value::<Problem>(file.clone()).unwrap()).unwrap(), file);
}

#[test]
fn what_cannot_be_met_is_refused() {
    let error = |describe: fn(&mut Graph)| build(describe).unwrap_err().to_string();
    assert_eq!(
        error(|graph| _ = graph.task("a").holds("db", 1)),
        "task `a` holds `db`, and no resource is called that"
    );
    assert_eq!(
        error(|graph| _ = graph.resource("db", 1).task("a").holds("db", 2)),
        "task `a` holds 2 units of `db`, which has 1"
    );
    assert_eq!(
        error(|graph| _ = graph.task("a").cores_between(3, 2)),
        "task `a` asks for 3 to 2 cores; a range starts at 1 or more, and cannot fall"
    );
    assert_eq!(
        error(|graph| _ = graph.task("a").serial(1.5)),
        "the serial share of task `a` is 1.5, and cannot be above 1"
    );
}
