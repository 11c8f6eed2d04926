//! When Slurm ends a job, refuses one, or does not answer.

use super::cluster::Cluster;
use super::pipeline;
use crate::run::{Folder, checkpoints, eventually};

/// The first attempt writes half its output and waits.
const SLOW_AT_FIRST: &str = r#"{ name = "t", outputs = ["out"], run = """
    echo half >> out
    test $HETSCHED_ATTEMPT != 1 || { echo $SLURM_JOB_ID > job; sleep 300; }
    echo whole >> out""" }"#;

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_runs_out_of_memory_goes_again_with_more() {
    let hold = "perl -e '$x = q(x); $x x= 80e6; sleep 4' && echo $SLURM_MEM_PER_NODE > had";
    let folder = Folder::new(&format!(r#"{{ name = "t", memory = "70MiB", run = "{hold}" }}"#));
    Cluster::start().run(&folder, &[]).wait().exits(0).says("ran out of memory; the next gets 140 MiB");
    assert_eq!(folder.read("had"), "140\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_runs_out_of_time_goes_again_with_more() {
    let (cluster, folder) = (Cluster::start(), pipeline("slurm = { time = '10min' }", SLOW_AT_FIRST));
    let run = cluster.run(&folder, &[]);
    // Slurm counts in minutes, and looks every 30 s. A limit that has passed already saves the minute.
    let job = folder.await_line("job");
    std::thread::sleep(std::time::Duration::from_secs(2));
    cluster.ask(&format!("scontrol update JobId={} EndTime=now+1", job.trim()));
    run.wait().exits(0).says("ran out of time; the next gets 40 min");
    assert!(cluster.calls("sbatch").last().unwrap().contains("--time=40 "));
    assert_eq!(folder.read("out"), "half\nwhole\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_loses_its_node_goes_again_as_it_was() {
    let (mut cluster, folder) = (Cluster::start(), Folder::new(SLOW_AT_FIRST));
    let run = cluster.run(&folder, &[]);
    folder.await_line("job");
    cluster.ask("scontrol update NodeName=node State=DOWN Reason=test");
    // It may have come back by itself.
    cluster.inside("scontrol update NodeName=node State=RESUME 2>/dev/null || true");
    run.wait().exits(0).says("lost its node");
    assert!(cluster.calls("sbatch").iter().all(|line| line.contains("--time=70 ")));
    assert_eq!(folder.read("out"), "half\nwhole\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn what_a_killed_job_has_read_stays_an_input_of_the_one_that_resumes() {
    let (cluster, folder) = (Cluster::start(), checkpoints::training(""));
    folder.write("data", "1");
    let run = cluster.run(&folder, &[]);
    checkpoints::await_wait_of(&folder, "t");
    cluster.ask(&format!("scancel --full --signal=KILL {}", folder.read("began").trim()));
    run.wait().exits(1);
    folder.write("kept", "1+");
    folder.write("go", "");
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("o"), "1+");
    folder.write("data", "2");
    folder.run(&["--why"]).exits(0).says("`data` changed");
    assert_eq!(folder.read("o"), "2");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_lives_on_where_slurm_has_lost_its_node_is_killed_before_its_task_starts_elsewhere() {
    let task = r#"{ name = "t", outputs = ["out"], run = """
        test $HETSCHED_ATTEMPT != 1 || { trap '' TERM; echo $SLURMD_NODENAME > first; while :; do echo old >> out; sleep 0.1; done; }
        sleep 1; echo new >> out""" }"#;
    let mut cluster = Cluster::start();
    let folder = pipeline("slurm = { partition = 'pair' }", task);
    let run = cluster.run(&folder, &[]);
    let node = folder.await_line("first");
    let node = node.trim();
    // Unless it is drained too, a late answer from the node puts it back into service.
    let mark =
        format!("for state in DRAIN DOWN; do scontrol update NodeName={node} State=$state Reason=test; done");
    cluster.inside(&format!("kill -9 $(cat \"$folder/{node}.pid\"); {mark}"));
    run.wait().exits(0).says("lost its node");
    assert_eq!(folder.read("out"), "new\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_step_that_ends_in_its_grace_time_was_preempted_whatever_its_status() {
    let task = r#"{ name = "t", outputs = ["out"], run = """
        test $HETSCHED_ATTEMPT != 1 || exec srun sh -c 'trap "exit 0" TERM; echo half > out; echo > began; sleep 300 & wait'
        echo whole > out""" }"#;
    let cluster = Cluster::start();
    let folder = pipeline("slurm = { partition = 'patient' }", task);
    let run = cluster.run(&folder, &[]);
    folder.await_line("began");
    cluster.ask("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
    run.wait().exits(0).says("was preempted");
    assert_eq!(folder.read("out"), "whole\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_preempted_job_goes_again_and_one_that_was_cancelled_does_not() {
    let (cluster, folder) = (Cluster::start(), Folder::new(SLOW_AT_FIRST));
    let run = cluster.run(&folder, &[]);
    folder.await_line("job");
    cluster.ask("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
    run.wait().exits(0).says("was preempted");

    let folder = Folder::new(SLOW_AT_FIRST);
    let run = cluster.run(&folder, &[]);
    cluster.ask(&format!("scancel {}", folder.await_line("job").trim()));
    run.wait().exits(1).says("was cancelled");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_is_refused_or_would_never_start_fails_its_task_with_slurms_reason() {
    let tasks = r#"{ name = "nowhere", run = "true", slurm = { partition = "typo" } },
        { name = "endless", run = "true", slurm = { partition = "other", time = "2h" } },
        { name = "fine", run = "true" }"#;
    let ran = Cluster::start().run(&Folder::new(tasks), &["-k"]).wait().exits(1);
    assert_eq!(
        ran.says("invalid partition specified: typo").says("(PartitionTimeLimit)").with("succeeded"),
        "fine"
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_run_outlasts_a_controller_that_does_not_answer() {
    let tasks = r#"{ name = "first", run = "echo > began; until test -e go; do sleep 0.1; done" },
        { name = "second", after = ["first"], cores = 2, run = "echo x >> second; until test -e end; do sleep 0.1; done" }"#;
    let (mut cluster, folder) = (Cluster::start(), Folder::new(tasks));
    let run = cluster.run(&folder, &[]);
    folder.await_line("began");
    let signal = |name| format!("kill -s {name} $(cat \"$folder/slurmctld.pid\")");
    cluster.inside(&format!("{}; touch '{}'", signal("STOP"), folder.path("go").display()));
    let await_warning =
        |text| eventually(text, || std::fs::read_to_string(&run.printed[1]).unwrap().contains(text));
    await_warning("Slurm does not answer");
    cluster.inside(&signal("CONT"));
    await_warning("Slurm answers again");
    folder.write("end", "");
    run.wait().exits(0);
    assert_eq!(folder.read("second"), "x\n");
}
