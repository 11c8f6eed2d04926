//! Forming a group, and failing to.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::time::Duration;

use shm_trees::{Builder, Error, Group, Location, Shape, Sum};
use tempfile::TempDir;
use topo::Topology;

use super::support::{Copies, Process, builder_in, files, group, has_arrived, say, threads, wait_until};

fn count_ranks(builder: &Builder, name: &str, rank: usize, size: usize) -> Result<usize, Error> {
    let mut count = [1];
    builder.join(name, rank, size)?.allreduce_in_place(&mut count, Sum)?;
    Ok(count[0])
}

fn pair_forms(builder: &Builder, name: &str) {
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(count_ranks(builder, name, 0, 2).unwrap(), 2));
        assert_eq!(count_ranks(builder, name, 1, 2).unwrap(), 2);
    });
}

#[test]
fn a_name_can_be_used_again_at_once() {
    threads(3, |rank, builder| {
        (0..20).for_each(|_| assert_eq!(count_ranks(&builder, "x", rank, 3).unwrap(), 3))
    });
}

#[test]
fn names_that_look_alike_or_like_paths_stay_apart() {
    let names = ["a/b", "a%2Fb", "../a", "a\0"];
    threads(8, |index, builder| {
        let mut data = [index / 2];
        builder.join(names[index / 2], index % 2, 2).unwrap().allreduce_in_place(&mut data, Sum).unwrap();
        assert_eq!(data, [index / 2 * 2]);
    });
}

#[test]
fn a_rank_is_where_its_thread_is_bound() {
    let (machine, cpus) = (Topology::discover_installed().unwrap(), topo::process_cpus());
    let cpu = |rank: usize| topo::CpuSet::from(cpus.iter().cycle().nth(rank).unwrap());
    threads(2, |rank, builder| {
        affinity::bind(&cpu(rank)).unwrap();
        let group = builder.join("test", rank, 2).unwrap();
        assert_eq!(group.locations(), [0, 1].map(|rank| Location::of(&machine, &cpu(rank))));
        assert_ne!(group.locations()[0], Location::unbound());
    });
}

#[test]
fn ranks_that_never_arrive_are_named() {
    let errors = threads(1, |_, builder| builder.join_timeout(Duration::from_millis(20)).join("test", 1, 4));
    assert_eq!(errors[0].as_ref().unwrap_err().to_string(), "ranks 0, 2, 3 did not join within 20ms");
}

#[test]
fn ranks_that_do_not_fit_together_all_fail() {
    let fail = |join: fn(usize, Builder) -> Result<Group, Error>| {
        let errors = threads(2, |index, builder| join(index, builder).unwrap_err().to_string());
        assert_eq!(errors[0], errors[1]);
        errors[0].clone()
    };
    assert!(fail(|_, builder| builder.join("test", 0, 2)).starts_with("rank 0 joined twice"));
    assert!(fail(|rank, builder| builder.join("test", rank, 2 + rank)).contains("but others a group of"));
    assert_eq!(
        fail(|rank, builder| builder.reduce_shape(Shape::KAry(2 + rank as u32)).join("test", rank, 2)),
        "ranks disagree: ranks 0 and 1 set different levels or shapes"
    );
}

#[test]
fn bad_arguments_are_explained() {
    let error = |name: &str, rank, size| Group::join(name, rank, size).unwrap_err().to_string();
    assert_eq!(error("x", 0, 0), "rank 0 is outside a group of 0; ranks count from 0");
    assert_eq!(error("x", 0, 1025), "a group has at most 1024 ranks, not 1025");
    assert!(error("", 0, 1).starts_with("the group's name has 0 bytes"));
    assert!(error(&"x".repeat(201), 0, 1).starts_with("the group's name has 201 bytes"));
    let nowhere = TempDir::new().unwrap().path().join("missing");
    assert!(builder_in(&nowhere).join("x", 0, 1).unwrap_err().to_string().contains("missing"));
}

#[test]
fn ranks_killed_while_joining_do_not_hinder_the_next_group() {
    let name = "joining::ranks_killed_while_joining_do_not_hinder_the_next_group";
    let copies = Copies::new(name, |rank, builder| say(builder.join("test", rank, 3).unwrap_err()));
    let directory = copies.directory.path();
    let start = |rank| (copies.start(rank), wait_until(|| has_arrived(directory, rank))).0;

    // The next group of that name replaces what is left, and a group of any name removes it.
    for next in ["test", "another"] {
        drop(start(0));
        assert_eq!(files(directory).len(), 1);
        pair_forms(&copies.builder(), next);
        assert!(files(directory).is_empty());
    }

    let (survivor, victim) = (start(0), start(1));
    pair_forms(&copies.builder(), "another");
    drop(victim);
    assert_eq!(survivor.hear(), "rank 1 died");
    assert!(files(directory).is_empty());
}

#[test]
fn the_file_is_private_and_one_that_is_not_is_refused() {
    let directory = TempDir::new().unwrap();
    let builder = builder_in(directory.path());
    let path = std::thread::scope(|scope| {
        scope.spawn(|| count_ranks(&builder, "test", 0, 2).unwrap());
        wait_until(|| has_arrived(directory.path(), 0));
        let path = files(directory.path()).remove(0);
        let status = fs::metadata(&path).unwrap();
        count_ranks(&builder, "test", 1, 2).unwrap();
        assert_eq!(status.mode() & 0o777, 0o600);
        assert!(status.len() <= 2 * (2 << 20), "more than 2 MiB for each rank");
        path
    });

    fs::write(&path, "open to all").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    assert!(builder.join("test", 0, 1).unwrap_err().to_string().contains("not this user's private file"));

    let target = directory.path().join("precious");
    fs::rename(&path, &target).unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o600)).unwrap();
    symlink(&target, &path).unwrap();
    assert!(matches!(builder.join("test", 0, 1), Err(Error::Io { .. })));
    assert_eq!(fs::read_to_string(&target).unwrap(), "open to all");
}

#[test]
fn a_buffer_larger_than_the_file_system_fails_on_every_rank() {
    group(2, |group| {
        let error = group.shared_buffer::<u128>(1 << 42).unwrap_err();
        assert!(matches!(error, Error::NoSpace { bytes: 0x8000_0000_0000, .. }), "{error}");
    });
}

#[test]
#[ignore = "needs user namespaces, to mount a small tmpfs"]
fn a_small_file_system_is_an_error_for_every_rank() {
    let copies = Copies::new("joining::a_small_file_system_is_an_error_for_every_rank", |_, builder| {
        let directory = std::path::PathBuf::from(std::env::var_os("SHM_TEST_DIRECTORY").unwrap());
        let join = |rank, size| say(builder.join("test", rank, size).unwrap_err());
        join(0, 8);
        // There is room when the first rank arrives, and none for the second.
        std::thread::scope(|scope| {
            scope.spawn(|| join(0, 2));
            wait_until(|| has_arrived(&directory, 0));
            fs::write(directory.join("filler"), vec![0; 4 << 20]).unwrap();
            join(1, 2);
        });
        say(files(&directory).len());
    });
    let mount = r#"mount -t tmpfs -o size=5m none "$SHM_TEST_DIRECTORY" && exec "$@""#;
    let process = Process::start(&mut copies.command(&["unshare", "-rm", "sh", "-c", mount, "sh"], 0));
    for needed in [6, 2, 2] {
        let error = process.hear();
        assert!(
            error.contains(&format!("no room for {needed} MiB")) && error.contains("--shm-size"),
            "{error}"
        );
    }
    assert_eq!(process.hear(), "1");
}
