use taskgraph::{Device, Graph, Link, Machine, TaskBuilder, TaskId, limits};

use crate::{build, workstation};

fn task_error(
    describe: impl for<'a, 'b> FnOnce(&'a mut TaskBuilder<'b>) -> &'a mut TaskBuilder<'b>,
) -> String {
    build(|graph| _ = describe(&mut graph.task("a"))).unwrap_err().to_string()
}

#[test]
fn a_cycle_is_named_without_the_tasks_that_merely_wait_for_it() {
    let cyclic = |graph: &mut Graph| {
        for (task, after) in [("waits", "c"), ("a", "c"), ("b", "a"), ("c", "b")] {
            graph.task(task).after(after);
        }
    };
    assert_eq!(
        build(cyclic).unwrap_err().to_string(),
        "these tasks wait for each other: `c` -> `a` -> `b` -> `c`"
    );
    assert_eq!(task_error(|task| task.after("a")), "these tasks wait for each other: `a` -> `a`");
}

#[test]
fn the_largest_core_count_is_a_count_like_any_other() {
    assert!(
        task_error(|task| task.cost_on("cpu", 1.0).cores(u32::MAX)).contains("it needs 4294967295 cores")
    );
}

#[test]
fn names_must_be_distinct_and_known() {
    let twice = build(|graph| _ = [graph.task("a").id(), graph.task("a").id()]);
    assert_eq!(twice.unwrap_err().to_string(), "two tasks are called `a`");
    assert_eq!(
        task_error(|task| task.after("b")),
        "the edge from `b` to `a` names `b`, and no task is called that"
    );
    assert!(task_error(|task| task.after(TaskId::new(u32::MAX as usize))).contains("no task is called that"));
}

#[test]
fn numbers_must_be_finite_and_not_negative() {
    assert_eq!(task_error(|task| task.cost(-1.0)), "the cost of task `a` is -1, and cannot be negative");
    assert_eq!(
        task_error(|task| task.memory_on("gpu", f64::NAN)),
        "the memory of task `a` on `gpu` is NaN, and must be a finite number"
    );
    assert_eq!(
        task_error(|task| task.costs([1, 2, 3])),
        "task `a` lists 3 costs, and the machine has 2 devices"
    );
    assert!(task_error(|task| task.cost(1e308)).contains("add up to more than"));
    let endless = build(|graph| {
        let ends = ["a", "b"].map(|name| graph.task(name).id());
        graph.edge(ends[0], ends[1], f64::INFINITY);
    });
    assert_eq!(
        endless.unwrap_err().to_string(),
        "the size of the edge from `a` to `b` is inf, and must be a finite number"
    );
}

#[test]
fn a_task_that_fits_nowhere_is_told_why() {
    assert_eq!(
        task_error(|task| task.cores(8).memory(6.0).resident(6.0)),
        "task `a` fits on no device: it needs 8 cores on `cpu0`, which has 4; it needs 12 bytes on `gpu0`, which has 10"
    );
    assert!(
        task_error(|task| task.only_on(["gpu"]).host_cores(5)).ends_with("5 cores on `cpu0`, which has 4")
    );
    assert!(
        task_error(|task| task.cost_on("tpu", 1.0))
            .ends_with("only for `tpu`, and the machine has `cpu0` (a cpu), `gpu0` (a gpu)")
    );
}

#[test]
fn machines_are_checked() {
    let link = Link::new(1.0);
    for (machine, message) in [
        (Machine::new(), "the machine has no devices"),
        (workstation().with_device(Device::cpu("cpu0")), "two devices are called `cpu0`"),
        (workstation().with_device(Device::cpu("x").with_speed(0.0)), "the speed of device `x` is 0"),
        (workstation().with_device(Device::gpu("x").with_host("y")), "the host of device `x` names `y`"),
        (workstation().with_device(Device::gpu("x").with_host("x")), "device `x` is hosted by itself"),
        (workstation().with_network(Link::new(0.0)), "the bandwidth of the network is 0"),
        (workstation().with_link("cpu0", "x", link), "the link from `cpu0` to `x` names `x`"),
        (
            workstation().with_link("cpu0", "gpu0", link).with_link("cpu0", "gpu0", link),
            "the link from `cpu0` to `gpu0` is listed twice",
        ),
        (Machine::identical(4097), "4097 devices are more than the limit of 4096"),
    ] {
        let error = machine.validate().unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
    assert!(limits::check(1_000_000, 0, 1000).is_ok() && limits::check(1_000_000, 0, 1001).is_err());
}
