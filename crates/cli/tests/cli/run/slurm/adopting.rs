//! Jobs that outlive the run that submitted them.

use nix::sys::signal::Signal;

use super::cluster::Cluster;
use super::pipeline;
use crate::run::{Folder, Ran, Started};

/// `slow` writes half its output, and the rest when `go` exists.
const TASKS: &str = r#"
    { name = "slow", inputs = ["in"], outputs = ["slow"], run = """
        cat in >> slow; echo waiting; echo x >> starts
        until test -e go; do sleep 0.1; done
        echo whole >> slow""" },
    { name = "last", run = "cp slow last", inputs = ["slow"], outputs = ["last"] },"#;

/// Starts a run, and ends it with `signal` once `slow` has begun.
fn abandon(cluster: &Cluster, folder: &Folder, signal: Signal) {
    folder.write("starts", "");
    let _ = std::fs::remove_file(folder.path("go"));
    let run = cluster.run(folder, &[]);
    folder.await_line("starts");
    run.signal(signal);
    run.wait();
}

fn ask(cluster: &Cluster, folder: &Folder, subcommand: &str, args: &[&str]) -> Ran {
    Started::new(&mut cluster.command(folder, subcommand, args)).wait()
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_next_run_adopts_a_running_job_and_others_are_refused_meanwhile() {
    let cluster = Cluster::start();
    for signal in [Signal::SIGKILL, Signal::SIGHUP] {
        let folder = Folder::new(TASKS);
        folder.write("in", "half\n");
        abandon(&cluster, &folder, signal);
        ask(&cluster, &folder, "run", &[]).exits(2).says("still has Slurm jobs").says("--slurm");
        ask(&cluster, &folder, "clean", &[]).exits(2).says("still has Slurm jobs");
        assert_eq!(ask(&cluster, &folder, "status", &[]).exits(0).with("running"), "slow");
        let mut logs = std::process::Command::new(env!("CARGO_BIN_EXE_hetsched"));
        assert_eq!(
            logs.arg("logs").arg(folder.path("p.toml")).arg("slow").output().unwrap().stdout,
            b"waiting\n"
        );

        let run = cluster.run(&folder, &[]);
        std::thread::sleep(std::time::Duration::from_millis(500));
        folder.write("go", "");
        assert_eq!(run.wait().exits(0).with("succeeded"), "slow last");
        assert_eq!([folder.read("starts"), folder.read("last")], ["x\n", "half\nwhole\n"]);
        assert_eq!(ask(&cluster, &folder, "run", &[]).exits(0).with("succeeded"), "");
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_result_that_came_with_no_run_watching_replaces_the_old_output() {
    let (cluster, folder) = (Cluster::start(), Folder::new(TASKS));
    folder.write("in", "old\n");
    folder.write("go", "");
    folder.run(&[]).exits(0);
    folder.write("in", "half\n");
    abandon(&cluster, &folder, Signal::SIGTERM);
    folder.write("go", "");
    cluster.await_empty_queue();
    let ran = cluster.run(&folder, &[]).wait().exits(0);
    assert!(!ran.stderr.contains("set-aside"), "{}", ran.stderr);
    assert_eq!([folder.read("starts"), folder.read("last")], ["x\n", "half\nwhole\n"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_whose_input_has_changed_is_stopped_and_not_trusted() {
    let (cluster, folder) = (Cluster::start(), Folder::new(TASKS));
    folder.write("in", "old\n");
    abandon(&cluster, &folder, Signal::SIGKILL);
    folder.write("in", "newer\n");
    folder.write("starts", "");
    let run = cluster.run(&folder, &[]);
    folder.await_line("starts");
    folder.write("go", "");
    run.wait().exits(0);
    assert_eq!(folder.read("last"), "newer\nwhole\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_local_run_after_the_jobs_have_ended_does_the_work_itself() {
    let (cluster, folder) = (Cluster::start(), Folder::new(TASKS));
    folder.write("in", "half\n");
    abandon(&cluster, &folder, Signal::SIGKILL);
    cluster.ask("scancel --me");
    cluster.await_empty_queue();
    folder.write("go", "");
    assert_eq!(ask(&cluster, &folder, "run", &[]).exits(0).with("succeeded"), "slow last");
    assert_eq!(folder.read("last"), "half\nwhole\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn however_often_the_run_is_killed_each_task_runs_once() {
    let tasks = r#"
        { name = "a", each = { from = 1, to = 40 }, outputs = ["a/{item}"], run = "echo a{item} >> ran; sleep 0.1; echo {item} >> {outputs}" },
        { name = "b", each = { from = 1, to = 40 }, inputs = ["a/{item}"], outputs = ["b/{item}"], run = "echo b{item} >> ran; cat {inputs} >> {outputs}" },"#;
    // Content would be hashed after an end is taken, and a kill meanwhile costs the attempt.
    let (cluster, folder) = (Cluster::start(), pipeline("check = 'time'", tasks));
    for step in 1..=12 {
        let _killed_when_dropped = cluster.run(&folder, &[]);
        std::thread::sleep(std::time::Duration::from_millis(step * 53));
    }
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("ran").lines().count(), 80);
    (1..=40).for_each(|item| assert_eq!(folder.read(&format!("b/{item}")), format!("{item}\n")));
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_job_of_a_renamed_task_is_stopped_before_the_new_one_writes_its_output() {
    let task = |name: &str, run: &str| format!(r#"{{ name = "{name}", outputs = ["out"], run = "{run}" }}"#);
    let cluster = Cluster::start();
    let folder = Folder::new(&task("old", "echo x >> starts; while :; do echo old >> out; sleep 0.1; done"));
    abandon(&cluster, &folder, Signal::SIGHUP);
    folder.write("p.toml", &format!("tasks = [{}]", task("new", "sleep 1; echo new >> out")));
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("out"), "new\n");
    cluster.await_empty_queue();
}

#[test]
#[ignore = "needs root and Slurm"]
fn what_the_job_of_a_dropped_item_wrote_is_not_gathered() {
    let tasks = |items: &str| {
        format!(
            r#"{{ name = "part", each = [{items}], cost = "1h", outputs = ["parts/{{item}}"], run = """
                test {{item}} = 1 || echo x >> starts
                until test -e go; do sleep 0.1; done; echo {{item}} > {{outputs}}""" }},
            {{ name = "all", inputs = ["parts/*"], outputs = ["all"], run = "cat {{inputs}} > all" }}"#
        )
    };
    let cluster = Cluster::start();
    let folder = Folder::new(&tasks("1, 2"));
    abandon(&cluster, &folder, Signal::SIGHUP);
    folder.write("go", "");
    cluster.await_empty_queue();
    folder.write("p.toml", &format!("tasks = [{}]", tasks("1")));
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("all"), "1\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_file_that_the_user_saves_after_a_job_has_ended_is_not_the_tasks() {
    let task = r#"{ name = "t", outputs = ["d/"], run = "echo x >> starts; until test -e go; do sleep 0.1; done; echo made > d/made" }"#;
    let cluster = Cluster::start();
    let folder = Folder::new(task);
    abandon(&cluster, &folder, Signal::SIGHUP);
    folder.write("go", "");
    cluster.await_empty_queue();
    folder.write("d/notes", "mine");
    cluster.run(&folder, &[]).wait().exits(0);
    ask(&cluster, &folder, "clean", &[]).exits(0);
    let mut search = std::process::Command::new("grep");
    assert!(search.args(["-rqx", "mine"]).arg(folder.path("")).status().unwrap().success());
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_adopted_result_has_the_time_that_its_command_took() {
    let task =
        r#"{ name = "t", metrics = ["m.json"], run = "echo x >> starts; sleep 2; echo '{}' > m.json" }"#;
    let (cluster, folder) = (Cluster::start(), Folder::new(task));
    abandon(&cluster, &folder, Signal::SIGKILL);
    cluster.await_empty_queue();
    cluster.run(&folder, &["--why"]).wait().exits(0).says("start t on slurm: an earlier run submitted it");
    let results = ask(&cluster, &folder, "results", &[]).exits(0);
    assert!(results.json["rows"][0]["time"].as_f64().unwrap() > 1.5, "{}", results.json);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_was_cancelled_between_runs_goes_again() {
    let (cluster, folder) = (Cluster::start(), Folder::new(TASKS));
    folder.write("in", "half\n");
    abandon(&cluster, &folder, Signal::SIGKILL);
    cluster.ask("scancel --me");
    cluster.await_empty_queue();
    folder.write("go", "");
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("last"), "half\nwhole\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_command_that_failed_between_runs_is_shown_as_failed() {
    let task = r#"{ name = "t", run = "echo x >> starts; until test -e go; do sleep 0.1; done; false" }"#;
    let (cluster, folder) = (Cluster::start(), Folder::new(task));
    abandon(&cluster, &folder, Signal::SIGKILL);
    folder.write("go", "");
    cluster.await_empty_queue();
    assert_eq!(ask(&cluster, &folder, "status", &[]).exits(0).with("failed"), "t");
}

#[test]
#[ignore = "needs root and Slurm"]
fn cancelling_a_job_that_has_outlived_its_run_brings_the_old_output_back() {
    let (cluster, folder) = (Cluster::start(), Folder::new(TASKS));
    folder.write("in", "old\n");
    folder.write("go", "");
    folder.run(&[]).exits(0);
    folder.write("in", "half\n");
    abandon(&cluster, &folder, Signal::SIGKILL);
    ask(&cluster, &folder, "cancel", &[]).exits(0).says("set aside `slow`");
    assert_eq!(folder.read("slow"), "old\nwhole\n");
}
