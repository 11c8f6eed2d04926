use crate::fake::Root;
use crate::set;

fn version_2(cgroup: &str, mounted: &str) -> Root {
    let root = Root::with_online("0-63");
    root.write("proc/self/cgroup", format!("0::{cgroup}"));
    root.write(
        "proc/self/mountinfo",
        format!("30 23 0:26 {mounted} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"),
    );
    root
}

fn version_1() -> Root {
    let root = Root::with_online("0-63");
    root.write("proc/self/cgroup", "5:cpuset:/job\n4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/");
    let mount = |name| format!("31 23 0:27 / /sys/fs/cgroup/{name} rw - cgroup cgroup rw,{name}\n");
    root.write("proc/self/mountinfo", ["cpuset", "cpu,cpuacct", "memory"].map(mount).concat());
    for folder in ["", "job", "job/step"] {
        root.write(&format!("sys/fs/cgroup/cpu,cpuacct/{folder}/cpu.cfs_quota_us"), -1);
        root.write(&format!("sys/fs/cgroup/cpu,cpuacct/{folder}/cpu.cfs_period_us"), 100_000);
        root.write(
            &format!("sys/fs/cgroup/memory/{folder}/memory.limit_in_bytes"),
            9_223_372_036_854_771_712u64,
        );
    }
    root
}

#[test]
fn a_quota_of_two_and_a_half_cpus_here_or_above_allows_three_workers() {
    for holder in ["job/step", "job"] {
        let new = version_2("/job/step", "/");
        new.write("sys/fs/cgroup/job/cpu.max", "800000 100000");
        new.write("sys/fs/cgroup/job/step/cpu.max", "max 100000");
        new.write(&format!("sys/fs/cgroup/{holder}/cpu.max"), "250000 100000");
        let old = version_1();
        old.write(&format!("sys/fs/cgroup/cpu,cpuacct/{holder}/cpu.cfs_quota_us"), 250_000);
        for machine in [new.read(), old.read()] {
            assert_eq!(
                (machine.cpus().len(), machine.cpu_quota(), machine.parallelism()),
                (64, Some(2.5), 3)
            );
        }
    }
}

#[test]
fn no_limit_means_no_cap() {
    let new = version_2("/job", "/");
    new.write("sys/fs/cgroup/job/cpu.max", "max 100000");
    new.write("sys/fs/cgroup/job/memory.max", "max");
    for machine in [new.read(), version_1().read()] {
        assert_eq!((machine.parallelism(), machine.cpu_quota(), machine.memory_limit()), (64, None, None));
    }
}

#[test]
fn the_cpu_set_and_the_tightest_memory_limit_hold() {
    let new = version_2("/job/step", "/");
    new.write("sys/fs/cgroup/job/cpuset.cpus.effective", "2-9");
    new.write("sys/fs/cgroup/job/step/cpuset.cpus", "");
    new.write("sys/fs/cgroup/job/memory.max", 4096);
    new.write("sys/fs/cgroup/job/step/memory.max", 8192);
    let old = version_1();
    old.write("sys/fs/cgroup/cpuset/job/cpuset.cpus", "2-9");
    old.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", 4096);
    for root in [new, old] {
        root.write("proc/self/status", "Cpus_allowed_list:\t0-5");
        root.write("proc/meminfo", "MemTotal: 64 kB");
        assert_eq!((root.read().cpus(), root.read().memory()), (&set("2-5"), Some(4096)));
    }
}

#[test]
fn a_container_finds_its_limits_at_the_top_of_its_mount() {
    for (cgroup, mounted) in
        [("/", "/"), ("/docker/abc", "/docker/abc"), ("/../other", "/"), ("/", "/docker/abc")]
    {
        let root = version_2(cgroup, mounted);
        root.write("sys/fs/cgroup/cpu.max", "50000 100000");
        root.write("sys/fs/other/cpu.max", "1000 100000");
        assert_eq!((root.read().cpu_quota(), root.read().parallelism()), (Some(0.5), 1), "{cgroup}");
    }
}

#[test]
fn a_throttling_limit_counts_and_so_does_one_above_what_is_mounted() {
    let new = version_2("/job", "/");
    new.write("sys/fs/cgroup/job/memory.max", 9000);
    new.write("sys/fs/cgroup/job/memory.high", 4096);
    let old = version_1();
    old.write(
        "sys/fs/cgroup/memory/memory.stat",
        "cache 7\nhierarchical_memory_limit 4096\nhierarchical_memsw_limit 1",
    );
    assert_eq!([new, old].map(|root| root.read().memory_limit()), [Some(4096); 2]);
}

#[test]
fn a_policy_that_binds_memory_limits_it_to_those_nodes() {
    let limit = |policy: &str| {
        let root = Root::with_online("0-2");
        for node in 0..3 {
            let folder = format!("sys/devices/system/node/node{node}");
            root.write(&format!("{folder}/cpulist"), node);
            root.write(&format!("{folder}/meminfo"), format!("Node {node} MemTotal: {} kB", 1 << node));
        }
        root.write("proc/self/numa_maps", format!("55d0c0a00000 {policy} file=/bin/a mapped=2 N0=2"));
        root.read().memory_limit()
    };
    assert_eq!(
        ["bind:1", "bind=static:0,2", "default", "prefer:1"].map(limit),
        [Some(2048), Some(5120), None, None]
    );
}
