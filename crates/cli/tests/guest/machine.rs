//! CPUs and memory that are divided, limited or taken away.

use super::{Place, cgroup};

#[test]
#[ignore = "needs cargo xtask guest"]
fn ranks_have_whole_cores_or_threads_of_one_and_memory_near_them() {
    let place = Place::at("/tmp/launch");
    let cpus = place
        .sh("hetsched launch -n 10 -- grep Cpus_allowed_list /proc/self/status | cut -f2 | sort -n | xargs");
    assert_eq!(cpus, "0 1 2-3 4-5 6-7 8 9 10-11 12-13 14-15");
    let policies = "hetsched launch -n 2 -- head -n1 /proc/self/numa_maps | cut -d' ' -f2 | sort | xargs";
    assert_eq!(place.sh(policies), "prefer:0 prefer:1");
    assert_eq!(place.sh(&format!("numactl --membind=3 {policies}")), "bind:3 bind:3");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_memory_policy_and_a_throttling_limit_bound_what_is_booked() {
    let place = Place::with_pipeline("/tmp/limits", "{ name = 'large', memory = '1500MiB', run = 'true' }");
    place.sh("hetsched plan pipeline.toml");
    place.sh("! numactl --membind=1 hetsched plan pipeline.toml");
    place.sh(&format!("{}; ! hetsched plan pipeline.toml", cgroup("high", &[("memory.high", "1G")])));
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn tasks_go_on_when_a_cpu_goes_offline_or_the_cpu_set_shrinks() {
    let changes =
        ["echo 0 >/sys/devices/system/cpu/cpu5/online", "echo 0-2 >/sys/fs/cgroup/shrinking/cpuset.cpus"];
    for (index, change) in changes.into_iter().enumerate() {
        let tasks = format!(
            "{{ name = 'change', run = '{change}' }},
             {{ name = 'after-{{item}}', after = ['change'], each = {{ from = 1, to = 20 }}, run = 'sleep 0.5' }}"
        );
        let place = Place::with_pipeline(&format!("/tmp/changing-{index}"), &tasks);
        let restore = "trap 'echo 1 >/sys/devices/system/cpu/cpu5/online' EXIT";
        place.sh(&format!("{}; {restore}; hetsched run --bind core", cgroup("shrinking", &[])));
    }
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_kill_for_memory_is_known_whatever_the_status() {
    let hog = "dd if=/dev/zero of=/dev/null bs=200M count=1";
    let limited = cgroup("limited", &[("memory.max", "120M")]);
    let own = Place::with_pipeline("/tmp/own-kill", &format!("{{ name = 'a', run = '{hog} || exit 1' }}"));
    assert!(own.sh(&format!("{limited}; hetsched run 2>&1 || true")).contains("lack of memory"));
}
