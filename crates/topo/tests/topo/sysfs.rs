#![cfg(unix)]

use topo::{Topology, Vendor};

use crate::fake::Root;
use crate::{lists, set};

/// Two packages with gaps in every sort of id, CPU 5 offline, and a node of memory alone.
fn server() -> Root {
    let root = Root::with_online("0-1,4,8-9,12-13");
    for (package, cpus) in [(0, "0,4"), (0, "1"), (3, "8,12"), (3, "9,13")] {
        root.core(package, cpus);
        root.cache(0, 1, "Data", "48K", cpus);
        root.cache(1, 1, "Instruction", "32K", cpus);
    }
    root.cache(3, 3, "Unified", "32768K", "0-1,4");
    root.cache(3, 3, "Unified", "32768K", "8-9,12-13");
    root.node(0, "0-1,4-5", 1024, "10 21 40");
    root.node(8, "8-9,12-13", 2048, "21 10 17");
    root.node(10, "", 512, "40 17 10");
    root.pci("0000:b1:00.0", "0x030200", "0x10de", "8-9,12-13");
    root.pci("0000:b1:00.1", "0x040300", "0x10de", "8-9,12-13");
    root.pci("0000:03:00.0", "0x030000", "0x1a03", "0-1,4-5");
    root.pci("0000:21:00.0", "0x120000", "0x1002", "0-1,4-5");
    root.write(
        "proc/driver/nvidia/gpus/0000:b1:00.0/information",
        "Model: \t\t Tesla T4\nGPU UUID: \t GPU-12ab",
    );
    root
}

#[test]
fn a_server_with_sparse_ids_is_read_in_full() {
    let server = server().read();
    assert_eq!(Vec::from_iter(server.packages().iter().map(|package| package.id)), [0, 3]);
    assert_eq!(lists(server.cores(), |core| &core.cpus), "0,4 1 8,12 9,13");
    assert_eq!(lists(server.cache_groups(), |cache| &cache.cpus), "0-1,4 8-9,12-13");
    let sizes = server.caches().iter().map(|cache| cache.bytes.unwrap() >> 10);
    assert_eq!(Vec::from_iter(sizes), [48, 48, 48, 48, 32768, 32768]);
    assert_eq!(lists(server.numa_nodes(), |node| &node.cpus), "0-1,4 8-9,12-13 ");
    assert_eq!(server.numa_nodes()[1].distances, [(0, 21), (8, 10), (10, 17)].into());
    assert_eq!(server.memory(), Some(3584 << 10));
    assert!(server.core_kinds().is_empty());
}

#[test]
fn gpus_are_told_from_console_chips_and_sound_functions() {
    let server = server().read();
    let [amd, nvidia] = server.gpus() else { panic!("{:?}", server.gpus()) };
    assert_eq!((amd.vendor, &amd.cpus), (Vendor::Amd, &set("0-1,4")));
    assert_eq!(nvidia.pci.to_string(), "0000:b1:00.0");
    assert_eq!((nvidia.name.as_deref(), nvidia.uuid.as_deref()), (Some("Tesla T4"), Some("GPU-12ab")));
}

#[test]
fn a_gpu_on_a_node_without_cpus_gets_those_of_the_closest_node() {
    let root = server();
    root.pci("0000:21:00.0", "0x030200", "0x10de", "");
    root.write("sys/bus/pci/devices/0000:21:00.0/numa_node", 10);
    assert_eq!(root.read().gpus()[0].nearest_cpus, set("8-9,12-13"));
}

#[test]
fn the_mask_and_the_allowed_nodes_narrow_everything() {
    let root = server();
    root.write(
        "proc/self/status",
        "Name:\tx\nCpus_allowed:\t12\nCpus_allowed_list:\t1,4\nMems_allowed_list:\t0",
    );
    let narrowed = root.read();
    assert_eq!(lists(narrowed.cores(), |core| &core.cpus), "1 4");
    assert_eq!((narrowed.packages().len(), narrowed.memory()), (1, Some(1 << 20)));
    assert_eq!((&narrowed.gpus()[1].cpus, &narrowed.gpus()[1].nearest_cpus), (&set(""), &set("1,4")));
}

#[test]
fn a_hybrid_laptop_has_two_kinds_though_its_best_cores_boost_higher() {
    let root = Root::with_online("0-23");
    (0..8).for_each(|core| root.core(0, &format!("{}-{}", 2 * core, 2 * core + 1)));
    (16..24).for_each(|cpu| root.core(0, &cpu.to_string()));
    for (cpus, khz) in [("0-15", 5_100_000), ("4-7", 5_200_000), ("16-23", 3_900_000)] {
        root.each(cpus, "cpufreq/cpuinfo_max_freq", khz);
    }
    let laptop = root.read();
    assert_eq!((laptop.cores().len(), laptop.cpus().len()), (16, 24));
    assert_eq!(lists(laptop.core_kinds(), |kind| &kind.cpus), "0-15 16-23");
    assert_eq!((laptop.core_kinds()[0].max_mhz, laptop.cores()[0].max_mhz), (Some(5200), Some(5100)));
}

#[test]
fn kinds_are_also_found_by_capacity_or_by_design() {
    let phone = Root::with_online("0-7");
    for (cpus, capacity) in [("0-3", 380), ("4-6", 870), ("7", 1024)] {
        phone.each(cpus, "cpu_capacity", capacity);
    }
    assert_eq!(lists(phone.read().core_kinds(), |kind| &kind.cpus), "7 4-6 0-3");

    let intel = Root::with_online("0-3");
    intel.write("sys/devices/cpu_atom/cpus", "0-1");
    intel.write("sys/devices/cpu_core/cpus", "2-3");
    assert_eq!(lists(intel.read().core_kinds(), |kind| &kind.cpus), "2-3 0-1");
}

#[test]
fn a_sandbox_that_lists_only_its_2048_cpus_is_one_flat_package() {
    let root = Root::with_online("0-2047");
    root.core(-1, "0");
    root.write("proc/meminfo", "MemTotal:       64 kB");
    let flat = root.read();
    assert_eq!((flat.packages().len(), flat.numa_nodes().len(), flat.cores().len()), (1, 1, 2048));
    assert_eq!(flat.memory(), Some(64 << 10));
}

#[test]
fn a_root_without_sysfs_names_the_missing_file() {
    let error = Topology::from_sysfs(tempfile::tempdir().unwrap().path()).unwrap_err();
    assert!(error.to_string().ends_with("sys/devices/system/cpu/online"), "{error}");
}

#[test]
fn a_gpus_own_node_is_not_host_memory() {
    let root = Root::with_online("0-1");
    root.node(0, "0-1", 1000, "10 80 30");
    root.node(1, "", 500, "80 10 80");
    root.node(2, "", 200, "30 80 10");
    root.pci("0009:01:00.0", "0x030200", "0x10de", "0-1");
    root.write("proc/driver/nvidia/gpus/0009:01:00.0/numa_status", "Node: 1\nStatus: online");
    assert_eq!(root.read().memory(), Some(1200 * 1024));
}

#[test]
fn rocm_numbers_the_partitions_that_can_be_opened_in_its_drivers_order() {
    let root = Root::with_online("0-1");
    for card in ["0000:03:00.0", "0001:c1:00.0"] {
        root.pci(card, "0x120000", "0x1002", "0-1");
    }
    // A CPU, two partitions of the second card, one that a container hides, and the first card.
    let nodes =
        [(0, 0, 0, 0), (8, 1, 0xc100, 128), (8, 1, 0xc101, 129), (8, 1, 0xc102, 130), (8, 0, 0x300, 131)];
    for (node, (simds, domain, location, minor)) in nodes.into_iter().enumerate() {
        let folder = format!("sys/class/kfd/kfd/topology/nodes/{}", node * 3);
        let text = format!(
            "simd_count {simds}\nlocation_id {location}\ndomain {domain}\ndrm_render_minor {minor}\nunique_id {}",
            10 + domain
        );
        root.write(&format!("{folder}/properties"), text);
        root.write(&format!("{folder}/mem_banks/0/properties"), "heap_type 1\nsize_in_bytes 4096");
    }
    ["dri/renderD128", "dri/renderD129", "dri/renderD131"]
        .iter()
        .for_each(|file| root.write(&format!("dev/{file}"), ""));
    assert!(root.read().gpus().iter().all(|gpu| gpu.rocm_devices.is_empty()));

    root.write("dev/kfd", "");
    let machine = root.read();
    let numbers = |gpu: &topo::Gpu| Vec::from_iter(gpu.rocm_devices.iter().map(|device| device.number));
    assert_eq!(Vec::from_iter(machine.gpus().iter().map(numbers)), [vec![2], vec![0, 1]]);
    let device = &machine.gpus()[0].rocm_devices[0];
    assert_eq!((device.uuid.as_deref(), device.memory), (Some("GPU-000000000000000a"), Some(4096)));
}
