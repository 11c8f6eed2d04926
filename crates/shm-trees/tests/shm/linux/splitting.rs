//! Groups that are parts of another.

use shm_trees::{Group, Level, Sum};

use super::support::{Copies, Process, group, linger, on_package, say, threads};

/// The ranks in `whole` of the members of `part`.
fn members(whole: &Group, part: &mut Group) -> Vec<usize> {
    let mut members = vec![0; part.size()];
    part.allgather(&[whole.rank()], &mut members).unwrap();
    assert_eq!(members[part.rank()], whole.rank());
    members
}

#[test]
fn rows_and_columns_are_groups_of_their_own_that_split_again_and_outlive_the_whole() {
    group(6, |whole| {
        let rank = whole.rank();
        let mut row = whole.split(rank / 3).unwrap();
        let mut column = whole.split(rank % 3).unwrap();
        let mut corner = row.split(usize::from(rank % 3 == 0)).unwrap();
        assert_eq!(members(whole, &mut row), [[0, 1, 2], [3, 4, 5]][rank / 3]);
        assert_eq!(members(whole, &mut column), [rank % 3, rank % 3 + 3]);
        drop(row);
        assert_eq!(members(whole, &mut corner).len(), if rank % 3 == 0 { 1 } else { 2 });
        whole.barrier().unwrap();
    });
}

#[test]
fn each_package_gets_a_group_and_so_do_the_unbound() {
    let parts = threads(5, |rank, builder| {
        let builder =
            if rank == 4 { builder.location(Default::default()) } else { on_package(builder, rank % 2) };
        let mut whole = builder.join("test", rank, 5).unwrap();
        let mut part = whole.split_by(Level::Package).unwrap();
        members(&whole, &mut part)
    });
    assert_eq!(parts, [&[0, 2][..], &[1, 3], &[0, 2], &[1, 3], &[4]]);
}

#[test]
fn a_death_is_noticed_in_a_part_and_in_the_whole() {
    let copies = Copies::new("splitting::a_death_is_noticed_in_a_part_and_in_the_whole", |rank, builder| {
        let mut whole = builder.join("test", rank, 2).unwrap();
        let _part = whole.split(0).unwrap();
        linger();
    });
    let mut peer = copies.start(1);
    let mut whole = copies.builder().join("test", 0, 2).unwrap();
    let mut part = whole.split(0).unwrap();
    peer.kill();
    assert_eq!(part.barrier().unwrap_err().to_string(), "rank 1 died");
    assert_eq!(whole.split(0).unwrap_err().to_string(), "rank 1 died");
}

#[test]
#[ignore = "needs user namespaces, to mount a small tmpfs"]
fn thirty_two_ranks_with_parts_and_a_started_allreduce_fit_in_64_mib() {
    let name = "splitting::thirty_two_ranks_with_parts_and_a_started_allreduce_fit_in_64_mib";
    let copies = Copies::new(name, |_, builder| {
        let rank = |rank: usize| {
            let mut whole = builder.join("test", rank, 32).unwrap();
            let mut pair = whole.split(rank / 2).unwrap();
            let pending = whole.start_allreduce(vec![1_u32; 100_000], Sum).unwrap();
            let mut data = vec![1_u32; 100_000];
            whole.exchange(&data.clone(), (rank + 1) % 32, &mut data, (rank + 31) % 32).unwrap();
            whole.allreduce_in_place(&mut data, Sum).unwrap();
            pair.allreduce_in_place(&mut data, Sum).unwrap();
            say(data[99_999] + whole.wait(pending).unwrap()[99_999]);
            whole.barrier().unwrap();
        };
        std::thread::scope(|scope| (0..32).for_each(|index| drop(scope.spawn(move || rank(index)))));
    });
    let mount = r#"mount -t tmpfs -o size=64m none "$SHM_TEST_DIRECTORY" && exec "$@""#;
    let process = Process::start(&mut copies.command(&["unshare", "-rm", "sh", "-c", mount, "sh"], 0));
    assert!((0..32).all(|_| process.hear() == "96"));
}

#[test]
fn a_rank_that_dies_at_any_moment_of_a_split_is_named_by_its_number_in_the_whole() {
    let name = "splitting::a_rank_that_dies_at_any_moment_of_a_split_is_named_by_its_number_in_the_whole";
    let copies = Copies::new(name, |rank, builder| {
        let mut whole = builder.join("test", rank, 3).unwrap();
        say("joined");
        say(std::iter::repeat_with(|| whole.split(rank.min(1))).find_map(Result::err).unwrap());
        linger();
    });
    for round in 0..8 {
        let mut ranks = Vec::from([0, 1, 2].map(|rank| copies.start(rank)));
        ranks.iter().for_each(|rank| assert_eq!(rank.hear(), "joined"));
        std::thread::sleep(std::time::Duration::from_millis(3 * round));
        ranks.remove(2).kill();
        ranks.iter().for_each(|rank| assert_eq!(rank.hear(), "rank 2 died"));
    }
}
