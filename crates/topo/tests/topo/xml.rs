use topo::Topology;

use crate::{lists, set};

const OLD: &str = include_str!("../data/format-1.xml");
const NEW: &str = include_str!("../data/format-3.xml");

#[test]
fn format_1_is_read_with_its_own_names_and_distances() {
    let machine = Topology::from_xml(OLD).unwrap();
    assert_eq!((machine.packages()[0].id, lists(machine.cores(), |core| &core.cpus)), (2, "0,64".into()));
    assert_eq!(Vec::from_iter(machine.caches().iter().map(|cache| cache.level)), [2]);
    let [bare, home] = machine.numa_nodes() else { panic!() };
    assert_eq!((bare.id, bare.cpus.len(), bare.distances[&8], home.distances[&3]), (3, 0, 31, 21));
}

#[test]
fn format_3_keeps_what_is_allowed() {
    let machine = Topology::from_xml(NEW).unwrap();
    assert_eq!(lists(machine.packages(), |package| &package.cpus), "0-1 2");
    assert_eq!(lists(machine.core_kinds(), |kind| &kind.cpus), "0-1 2");
    assert_eq!(Vec::from_iter(machine.cores().iter().map(|core| core.max_mhz)), [Some(3000), Some(2000)]);
    assert_eq!(machine.numa_nodes()[0].distances, [(0, 10), (1, 26)].into());
    assert_eq!(machine.memory(), Some(6144));
}

#[test]
fn a_gpu_counts_once_and_finds_cpus_through_a_node_that_is_not_allowed() {
    let machine = Topology::from_xml(NEW).unwrap();
    let [gpu] = machine.gpus() else { panic!() };
    assert_eq!((gpu.name.as_deref(), gpu.uuid.as_deref()), (Some("R&D card"), Some("GPU-12ab")));
    assert_eq!((gpu.memory, &gpu.cpus, &gpu.nearest_cpus), (Some(16 << 10), &set(""), &set("2")));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", NEW.replace('\n', "\r\n"));
    assert_eq!(Topology::from_xml(&saved).unwrap(), Topology::from_xml(NEW).unwrap());
}

#[test]
fn faults_are_reported_with_their_line() {
    for (from, to, expected) in [
        ("</topology>", "", "line 38: broken XML: the text ends before <topology> is closed"),
        ("</distances2>", "</distance>", "line 34: broken XML"),
        (r#"version="3.0""#, r#"version="4.0""#, "line 3: format 4.0 is unknown"),
        (
            r#""Core" cpuset="0x00000003""#,
            r#""Core" cpuset="0xg""#,
            "line 7: `cpuset` is `0xg`, which is not a mask",
        ),
        (r#""PU" os_index="2""#, r#""PU""#, "line 15: this PU has no `os_index`"),
        (r#""PU" os_index="2""#, r#""PU" os_index="4000000000""#, "line 15: `os_index` is `4000000000`"),
        ("0001:34:00.0", "34", "line 21: `pci_busid` is `34`"),
        ("10 25 30", "10 25", "line 31: 8 distances do not make a square over 3 nodes"),
        ("0x00000007", "0x0", "line 4: impossible machine: it has no CPU"),
        (
            r#""1" cpuset="0x00000004">"#,
            r#""1" cpuset="0x00000006">"#,
            "line 4: impossible machine: CPU 1 is in two",
        ),
    ] {
        let message = Topology::from_xml(&NEW.replacen(from, to, 1)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for text in ["", "{}", "<html></html>"] {
        assert!(Topology::from_xml(text).unwrap_err().to_string().contains("expected <topology>"));
    }
    assert!(Topology::from_xml(&"<a>".repeat(100_000)).unwrap_err().to_string().contains("200 deep"));
    assert_eq!(Topology::from_xml_file("absent.xml").unwrap_err().to_string(), "cannot read absent.xml");
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_consistent_machine() {
    let mut random = fastrand::Rng::with_seed(3);
    for text in [OLD, NEW].repeat(400) {
        let mut bytes = text.as_bytes().to_vec();
        bytes[random.usize(..text.len())] = random.choice(*b"0189fx,-<>\"/ &").unwrap();
        if let Ok(machine) = Topology::from_xml(&String::from_utf8(bytes).unwrap()) {
            assert_eq!(
                machine.cores().iter().map(|core| core.cpus.len()).sum::<usize>(),
                machine.cpus().len()
            );
            assert!(machine.gpus().iter().all(|gpu| !gpu.nearest_cpus.is_empty()));
        }
    }
}

#[test]
fn a_gpus_own_node_is_not_host_memory() {
    let machine = |version: &str, architecture: &str, node: &str| {
        let text = format!(
            r#"<topology {version}><object type="Machine" cpuset="0x1"><info name="Architecture" value="{architecture}"/>
            <object type="NUMANode" os_index="0" cpuset="0x1" local_memory="1000"/><object type="PU" os_index="0"/>
            <object type="NUMANode" os_index="255" {node} local_memory="16"/>
            <object type="PCIDev" pci_busid="0004:04:00.0" pci_type="0302 [10de:1db1]"/></object></topology>"#
        );
        Topology::from_xml(&text).unwrap().memory().unwrap()
    };
    assert_eq!(machine(r#"version="2.0""#, "aarch64", r#"cpuset="0x1" subtype="GPUMemory""#), 1000);
    assert_eq!(machine("", "ppc64le", r#"cpuset="0x0""#), 1000);
    assert_eq!(machine("", "x86_64", r#"cpuset="0x0""#), 1016);
}
