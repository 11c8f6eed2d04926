//! The kernel's kills for memory.

use super::{Place, cgroup};

/// A command that takes so many mebibytes.
fn taking(mebibytes: u32) -> String {
    format!("dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1")
}

/// A command that holds 30 MiB for three seconds, as its reader takes only one byte.
const HOLDING: &str = "(dd if=/dev/zero bs=30M count=1 || true) | (head -c 1; sleep 3) >/dev/null";

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_kill_is_known_whatever_the_status() {
    let task = format!("{{ name = 'a', run = '{} || exit 1' }}", taking(100));
    let limited = cgroup("limited", &[("memory.max", "60M")]);
    let said = Place::with_pipeline("/tmp/own", &task).sh(&format!("{limited}; ! hetsched run 2>&1"));
    assert!(said.contains("lack of memory"), "{said}");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_kill_in_another_cgroup_is_laid_on_no_task() {
    let stranger = format!("{}; {}", cgroup("stranger", &[("memory.max", "20M")]), taking(40));
    for (name, enter) in [("root", "true".into()), ("beside", cgroup("beside", &[]))] {
        let task = format!("{{ name = 'a', run = '({stranger}) || kill -9 $$' }}");
        let place = Place::with_pipeline(&format!("/tmp/{name}"), &task);
        let said = place.sh(&format!("({}); {enter}; ! hetsched run 2>&1", cgroup("stranger", &[])));
        assert!(said.contains("killed by signal 9"), "{said}");
    }
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn after_a_run_has_died_with_its_tasks_the_next_gets_through_in_a_new_cgroup() {
    let line = format!("touch {{item}}.began; echo *.began | wc -w >>at_once; {HOLDING}; rm {{item}}.began");
    let place = Place::with_pipeline(
        "/tmp/group",
        &format!("{{ name = 't', each = [1, 2, 3, 4, 5], run = '{line}' }}"),
    );
    let run_in = |name| {
        let enter =
            cgroup(name, &[("memory.max", "110M"), ("memory.oom.group", "1"), ("cpuset.cpus", "0-3")]);
        place.sh(&format!("rm -f *.began at_once; ({enter}; exec hetsched run 2>&1) || echo status $?"))
    };
    let said = run_in("first");
    assert!(said.ends_with("status 137"), "{said}");
    let said = run_in("second");
    assert!(said.contains("killed the last run for lack of memory") && !said.contains("status"), "{said}");
    assert_ne!(
        place.sh("sort at_once | tail -n 1"),
        "1",
        "once one is measured, the others share the machine"
    );
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_run_that_was_killed_for_another_cause_books_no_more() {
    let stranger = format!("{}; {}", cgroup("other", &[("memory.max", "20M")]), taking(40));
    let task =
        format!("{{ name = 'a', run = 'test -e again || (({stranger}) || kill -9 $(cat pid); sleep 60)' }}");
    let place = Place::with_pipeline("/tmp/by-hand", &task);
    place.sh("! (echo $BASHPID >pid; exec hetsched run)");
    let said = place.sh("sleep 1; touch again; hetsched run 2>&1");
    assert!(!said.contains("lack of memory"), "{said}");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn after_a_map_has_died_with_its_commands_the_next_gets_through_in_a_new_cgroup() {
    let place = Place::at("/tmp/map");
    let map_in = |name| {
        let enter = cgroup(name, &[("memory.max", "110M"), ("memory.oom.group", "1")]);
        let map = format!("hetsched map -j4 'true {{}}; {HOLDING}' ::: 1 2 3 4");
        place.sh(&format!("({enter}; exec {map} 2>&1) || echo status $?"))
    };
    let said = map_in("first-map");
    assert!(said.ends_with("status 137"), "{said}");
    let said = map_in("second-map");
    assert!(said.contains("then at most 2 at a time") && !said.contains("status"), "{said}");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_map_that_was_killed_for_another_cause_books_no_more() {
    let stranger = format!("{}; {}", cgroup("another", &[("memory.max", "20M")]), taking(40));
    let line = format!("test -e {{}} || (({stranger}) || kill -9 $(cat pid); sleep 60)");
    let place = Place::at("/tmp/map-by-hand");
    place.sh(&format!("! (echo $BASHPID >pid; exec hetsched map '{line}' ::: again)"));
    let said = place.sh(&format!("sleep 1; touch again; hetsched map '{line}' ::: again 2>&1"));
    assert!(!said.contains("lack of memory"), "{said}");
}
