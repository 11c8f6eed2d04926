//! Joining with one call.

use shm_trees::{Builder, Sum};

use super::support::{Copies, Process, say};

/// Says the sum of the group's `WEIGHT` variables, which tells jobs apart.
fn weigh(_: usize, builder: Builder) {
    let mut weight = [std::env::var("WEIGHT").unwrap().parse::<u32>().unwrap()];
    match builder.join_from_env().and_then(|mut group| group.allreduce_in_place(&mut weight, Sum)) {
        Ok(()) => say(weight[0]),
        Err(error) => say(error),
    }
}

#[test]
fn two_jobs_of_one_launcher_stay_apart() {
    let copies = Copies::new("launchers::two_jobs_of_one_launcher_stay_apart", weigh);
    for variables in [
        "HETSCHED_RANK={rank} HETSCHED_SIZE=2 HETSCHED_JOB={job}",
        "LOCAL_RANK={rank} LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none MASTER_PORT=2950{job}",
        "OMPI_COMM_WORLD_LOCAL_RANK={rank} OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=prterun-host-{job}@1",
        "HETSCHED_RANK={rank} HETSCHED_SIZE=2 LOCAL_RANK={rank} LOCAL_WORLD_SIZE=2 MASTER_PORT=2950{job}",
        "SLURM_LOCALID={rank} SLURM_STEP_TASKS_PER_NODE=2 SLURM_JOB_ID=9 SLURM_STEP_ID={job}",
        "FLUX_TASK_LOCAL_ID={rank} FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=1 FLUX_JOB_ID=f2 FLUX_URI=local:///tmp/{job}",
        "PALS_LOCAL_RANKID={rank} PALS_LOCAL_SIZE=2 PALS_APID=6c1d-{job}",
        "MV2_COMM_WORLD_LOCAL_RANK={rank} MV2_COMM_WORLD_LOCAL_SIZE=2 MPIRUN_ID={job}",
        "HETSCHED_RANK=0 HETSCHED_SIZE=1 HETSCHED_JOB=9 HETSCHED_OUTER=none \
         OMPI_COMM_WORLD_LOCAL_RANK={rank} OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE={job}",
    ] {
        let ranks = [("1", "0"), ("5", "1"), ("5", "0"), ("1", "1")].map(|(weight, rank)| {
            let variables = variables.replace("{rank}", rank).replace("{job}", weight);
            Process::start(copies.command(&variables.split(' ').collect::<Vec<_>>(), 0).env("WEIGHT", weight))
        });
        assert_eq!(ranks.each_ref().map(Process::hear), ["2", "10", "10", "2"], "{variables}");
    }
}

#[test]
fn no_launcher_is_a_group_of_one_and_half_a_launcher_is_an_error() {
    let copies =
        Copies::new("launchers::no_launcher_is_a_group_of_one_and_half_a_launcher_is_an_error", weigh);
    let hear = |variables: &[&str]| Process::start(copies.command(variables, 0).env("WEIGHT", "3")).hear();
    assert_eq!(hear(&[]), "3");
    assert!(hear(&["HETSCHED_RANK=0", "HETSCHED_SIZE=2"]).contains("did not set HETSCHED_JOB"));
    assert!(hear(&["HETSCHED_RANK=x", "HETSCHED_SIZE=2"]).contains("HETSCHED_RANK"));
}

#[test]
fn hydras_ranks_find_their_proxy_through_a_wrapper() {
    let copies = Copies::new("launchers::hydras_ranks_find_their_proxy_through_a_wrapper", weigh);
    // A shell under the proxy's name, which starts each rank through another shell.
    let proxy = copies.directory.path().join("hydra_pmi_proxy");
    std::os::unix::fs::symlink("/bin/sh", &proxy).unwrap();
    let script = r#"export MPI_LOCALNRANKS=2
        for rank in 0 1; do MPI_LOCALRANKID=$rank sh -c '"$@"; exit' sh "$@" & done; wait"#;
    let wrapper = [proxy.to_str().unwrap(), "-c", script, "sh"];
    let jobs = ["1", "5"].map(|weight| Process::start(copies.command(&wrapper, 0).env("WEIGHT", weight)));
    assert_eq!(jobs.each_ref().map(|job| [job.hear(), job.hear()]), [["2"; 2], ["10"; 2]]);
}

/// Sets of ranks take several words from 65 on.
#[test]
fn a_launch_of_130_ranks_is_one_group() {
    const SIZE: usize = 130;
    let copies = Copies::new("launchers::a_launch_of_130_ranks_is_one_group", |_, builder| {
        let mut group = builder.join_from_env().unwrap();
        let (own, mut all, mut sum) = ([group.rank() as u32], [0; SIZE], [0]);
        group.allgather(&own, &mut all).unwrap();
        group.allreduce(&own, &mut sum, Sum).unwrap();
        let mut last = own;
        group.broadcast(&mut last, SIZE - 1).unwrap();
        group.barrier().unwrap();
        say(format!("{} {} {}", all.into_iter().eq(0..SIZE as u32), sum[0], last[0]));
    });
    let start = |rank| {
        let rank = format!("HETSCHED_RANK={rank}");
        Process::start(&mut copies.command(&[&rank, "HETSCHED_SIZE=130", "HETSCHED_JOB=many"], 0))
    };
    for rank in Vec::from_iter((0..SIZE).map(start)) {
        assert_eq!(rank.hear(), "true 8385 129");
    }
}
