//! CPUs and memory that are divided, limited, added or taken away.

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

/// Six tasks after `change` that note their CPUs, and how many of them run at that moment.
fn after_a_change(folder: &str, change: &str, meanwhile: &str) -> Place {
    let note = "grep Cpus_allowed_list /proc/self/status | cut -f2 >>cpus; ls running | wc -l >>at_once";
    let line = format!("touch running/{{item}}; {note}; {meanwhile}; rm running/{{item}}");
    let tasks = format!(
        "{{ name = 'change', run = 'mkdir running; {change}' }},
         {{ name = 't', after = ['change'], each = {{ from = 1, to = 6 }}, run = '{line}' }},
         {{ name = 'wide', after = ['t'], cores = 2, run = 'echo {{cores}} >wide' }}"
    );
    Place::with_pipeline(folder, &tasks)
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn no_task_is_given_a_cpu_that_has_gone_offline() {
    let place = after_a_change("/tmp/offline", "echo 0 >/sys/devices/system/cpu/cpu4/online", "sleep 0.3");
    place.sh("trap 'echo 1 >/sys/devices/system/cpu/cpu4/online' EXIT; taskset -c 2,4,6 hetsched run");
    assert_eq!(place.sh("sort -u cpus | xargs"), "2 6");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_run_keeps_within_a_cpu_set_that_shrinks() {
    let place = after_a_change("/tmp/shrinks", "echo 9 >/sys/fs/cgroup/shrinks/cpuset.cpus", "true");
    place.sh(&format!("{}; hetsched run", cgroup("shrinks", &[])));
    assert_eq!(place.sh("sort -u cpus; sort -u at_once; cat wide"), "9\n1\n1");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_run_fills_a_cpu_set_that_grows() {
    let meet = "until test $(wc -l <cpus) = 6; do sleep 0.2; done";
    let place = after_a_change("/tmp/grows", "echo 0-11 >/sys/fs/cgroup/grows/cpuset.cpus", meet);
    place.sh(&format!("{}; timeout 60 hetsched run --bind core", cgroup("grows", &[("cpuset.cpus", "0-1")])));
    assert_eq!(place.sh("sort -n cpus | xargs"), "0 2 4 6 8 10");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_run_keeps_within_a_memory_limit_that_shrinks() {
    // The two that are running hold more than is left, and so does the last by itself.
    let heard = "until grep -q changed said; do sleep 0.2; done";
    let line = "touch running/{item}; sleep 0.3; ls running | wc -l >>at_once; rm running/{item}";
    let tasks = format!(
        "{{ name = 'first', each = [1, 2], memory = '300MiB', ignore = ['said'], run = 'echo 400M >/sys/fs/cgroup/less/memory.max; {heard}' }},
         {{ name = 't', after = ['first'], each = [1, 2, 3], memory = '300MiB', run = '{line}' }},
         {{ name = 'large', after = ['t'], memory = '500MiB', run = 'true' }}"
    );
    let place = Place::with_pipeline("/tmp/less", &tasks);
    let enter = cgroup("less", &[("memory.max", "1G")]);
    place.sh(&format!("mkdir running; {enter}; timeout 60 hetsched run 2>said || ! cat said"));
    assert_eq!(place.sh("sort -u at_once; grep -c 'and 400 MiB' said"), "1\n1");
}
