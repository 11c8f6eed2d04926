//! What ranks are told about GPUs. The stand-in driver's card k has a UUID of bytes `0xa0 + k`.
#![cfg(target_os = "linux")]

use test_driver::Setup;

use super::{ending, hetsched};

/// Each rank's `CUDA_VISIBLE_DEVICES`, and the warnings.
fn shown(driver: Setup, arguments: &str) -> (Vec<String>, String) {
    let mut command = hetsched(&format!("launch {arguments} -- sh -c"));
    let _library =
        driver.install(command.arg(
            "echo $HETSCHED_RANK=${CUDA_VISIBLE_DEVICES-unset}${CUDA_DEVICE_ORDER+ by $CUDA_DEVICE_ORDER}",
        ));
    let (stdout, stderr) = ending(0, &mut command);
    let mut lines = Vec::from_iter(stdout.lines().map(String::from));
    lines.sort();
    (lines, stderr)
}

fn showing(visible: &str) -> Setup {
    Setup::new().devices(4).env("CUDA_VISIBLE_DEVICES", visible)
}

#[test]
fn ranks_get_only_the_parents_cards_in_its_order_by_its_numbers() {
    assert_eq!(shown(showing("3,2"), "-n 2").0, ["0=3", "1=2"]);
    let by_bus = showing("3,2").env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    assert_eq!(shown(by_bus, "-n 2").0, ["0=3 by PCI_BUS_ID", "1=2 by PCI_BUS_ID"]);
}

#[test]
fn under_mps_and_in_a_mixed_list_cards_go_by_uuid() {
    let uuid = "GPU-a3a3a3a3-a3a3-a3a3-a3a3-a3a3a3a3a3a3";
    let mps = showing("3").env("CUDA_MPS_PIPE_DIRECTORY", "/var/run/mps");
    assert_eq!(shown(mps, "-n 1").0, [format!("0={uuid}")]);
    assert_eq!(shown(showing("3,GPU-a1"), "-n 1").0, [format!("0={uuid},GPU-a1")]);
}

#[test]
fn identifiers_reach_the_ranks_unchanged() {
    assert_eq!(shown(showing("GPU-a1,GPU-a3a3,GPU-a0"), "-n 2").0, ["0=GPU-a1,GPU-a3a3", "1=GPU-a0"]);
}

#[test]
fn local_rank_3_keeps_its_only_gpu() {
    let driver = showing("GPU-a2").env("LOCAL_RANK", "3").env("LOCAL_WORLD_SIZE", "4");
    assert_eq!(shown(driver, "--gpus all").0, ["3=GPU-a2"]);
}

#[test]
fn a_card_is_picked_by_its_address_though_the_driver_numbers_against_the_bus() {
    assert_eq!(shown(Setup::new().devices(4), "-n 1 --gpus 0000:e0:00.0").0, ["0=2 by PCI_BUS_ID"]);
}

#[test]
fn asking_for_no_gpus_hides_them() {
    assert_eq!(shown(showing("0,1"), "-n 1 --gpus none").0, ["0="]);
}

#[test]
fn a_broken_driver_is_explained_and_cpu_work_goes_on() {
    let (ranks, warnings) = shown(Setup::new().without_symbols(), "-n 1");
    assert_eq!(ranks, ["0=unset"]);
    assert!(
        warnings.starts_with("warning: no GPUs are used, because the CUDA driver does not work"),
        "{warnings}"
    );
    assert_eq!(warnings.lines().count(), 1);
}

fn with(driver: Setup, variables: &str) -> Setup {
    let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.fold(driver, |driver, (name, value)| driver.env(name, value))
}

#[test]
fn under_torchrun_the_local_rank_is_a_valid_device() {
    // What `torchrun --nproc-per-node 2` gives its second process.
    let torchrun = "LOCAL_RANK=1 RANK=1 GROUP_RANK=0 ROLE_RANK=1 ROLE_NAME=default LOCAL_WORLD_SIZE=2 WORLD_SIZE=2
        GROUP_WORLD_SIZE=1 ROLE_WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 TORCHELASTIC_RESTART_COUNT=0
        TORCHELASTIC_MAX_RESTARTS=0 TORCHELASTIC_RUN_ID=none TORCHELASTIC_USE_AGENT_STORE=True OMP_NUM_THREADS=1";
    assert_eq!(
        shown(with(showing("GPU-a3,GPU-a1,GPU-a0"), torchrun), "--gpus all").0,
        ["1=GPU-a3,GPU-a1,GPU-a0"]
    );
}

#[test]
fn under_srun_gpus_are_divided_once() {
    let srun = |more| {
        let variables = format!("SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=2 {more}");
        shown(with(showing("GPU-a2,GPU-a3"), &variables), "--gpus all").0
    };
    assert_eq!(srun("SLURM_GPUS_ON_NODE=4"), ["1=GPU-a2,GPU-a3"]);
    assert_eq!(srun("SLURM_GPUS_ON_NODE=2"), ["1=GPU-a3"]);
}
