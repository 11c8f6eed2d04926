use topo::{Launcher, LocalRank};

/// Reads an environment written as `A=1 B=2`.
fn read(environment: &str) -> Result<Option<(Launcher, usize, usize)>, String> {
    let get = |name: &str| {
        environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
    };
    let local = LocalRank::from_variables(get).map_err(|error| error.to_string())?;
    Ok(local.map(|local| (local.launcher(), local.rank(), local.size())))
}

#[test]
fn each_launcher_is_read_and_the_inner_one_wins() {
    let mut environment = String::new();
    for (launcher, variables) in [
        (Launcher::Slurm, "SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4"),
        (Launcher::Pals, "PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=4"),
        (Launcher::Flux, "FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=12 FLUX_JOB_NNODES=3"),
        (Launcher::Mvapich, "MV2_COMM_WORLD_LOCAL_RANK=1 MV2_COMM_WORLD_LOCAL_SIZE=4"),
        (Launcher::Mpich, "MPI_LOCALRANKID=1 MPI_LOCALNRANKS=4"),
        (Launcher::OpenMpi, "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=4"),
        (Launcher::Torchrun, "LOCAL_RANK=1 LOCAL_WORLD_SIZE=4"),
        (Launcher::Hetsched, "HETSCHED_RANK=1 HETSCHED_SIZE=4"),
    ] {
        environment += &format!(" {variables}");
        assert_eq!(read(&environment), Ok(Some((launcher, 1, 4))));
    }
}

#[test]
fn slurm_gives_each_node_its_own_count() {
    let size =
        |node| read(&format!("SLURM_LOCALID=0 SLURM_NODEID={node} SLURM_STEP_TASKS_PER_NODE=4(x2),3,1(x2)"));
    assert_eq!([0, 1, 2, 3, 4].map(|node| size(node).unwrap().unwrap().2), [4, 4, 3, 1, 1]);
    assert!(size(5).unwrap_err().ends_with("that reaches node 5"));
}

#[test]
fn a_batch_script_or_a_stray_variable_is_no_rank() {
    assert_eq!(read("SLURM_JOB_ID=7 SLURM_LOCALID=0 SLURM_TASKS_PER_NODE=8"), Ok(None));
    assert_eq!(read("LOCAL_RANK=-1"), Ok(None));
}

#[test]
fn nonsense_is_an_error_that_names_the_variable() {
    assert_eq!(
        read("LOCAL_RANK=4 LOCAL_WORLD_SIZE=4").unwrap_err(),
        "LOCAL_RANK is `4`, but it must be below 4, the number of processes on this host"
    );
    assert_eq!(
        read("MPI_LOCALRANKID=0 MPI_LOCALNRANKS=two").unwrap_err(),
        "MPI_LOCALNRANKS is `two`, but it must be a whole number"
    );
}

#[test]
fn one_of_an_unknown_number_is_not_taken_to_be_alone() {
    for environment in [
        "PMI_RANK=0 PMI_SIZE=2",
        "PALS_LOCAL_RANKID=0",
        "FLUX_TASK_LOCAL_ID=0 FLUX_JOB_SIZE=5 FLUX_JOB_NNODES=2",
    ] {
        assert!(read(environment).unwrap_err().contains("set HETSCHED_RANK"), "{environment}");
    }
}
