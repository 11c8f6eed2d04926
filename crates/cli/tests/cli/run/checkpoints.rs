//! `keep` files, and the unlisted files that went into them.

use nix::sys::signal::Signal;

use super::*;

/// The first attempt copies `data` and `extra` to its checkpoint, and waits. A later one does not read them.
pub(super) fn training(others: &str) -> Folder {
    let folder =
        Folder::new(&format!("{others} {{name='t', outputs=['o'], keep=['kept'], run='sh train.sh'}}"));
    let first = "cat data > kept; if [ -e extra ]; then cat extra >> kept; fi; echo ${SLURM_JOB_ID-} > began; until [ -e go ]; do sleep 0.02; done";
    folder.write("train.sh", &format!("if [ ! -e kept ]; then {first}; fi; cp kept o"));
    folder
}

/// Returns once the task's saved trace shows that it has looked for `go`.
pub(super) fn await_wait_of(folder: &Folder, task: &str) {
    let traces = folder.path(&format!(".hetsched/logs/p.toml/{task}.reads"));
    eventually("the saved trace", || {
        let saved = fs::read_dir(&traces).into_iter().flatten().flatten();
        let whole = saved.filter(|file| file.path().extension().is_some_and(|ending| ending == "json"));
        whole.into_iter().any(|file| fs::read_to_string(file.path()).is_ok_and(|text| text.contains("/go\"")))
    });
}

/// Ends a run once its task has read its files, and lets the next attempt finish.
fn interrupt(folder: &Folder, signal: Signal) {
    let run = folder.start(&[]);
    await_wait_of(folder, "t");
    run.signal(signal);
    run.wait();
    folder.await_watchdog();
    folder.write("go", "");
}

#[test]
fn a_checkpoint_is_resumed_only_if_what_went_into_it_is_the_same() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        for (path, text, expected) in [("notes", "x", "1+"), ("data", "2", "2"), ("extra", "3", "13")] {
            let folder = training("");
            folder.write("data", "1");
            interrupt(&folder, signal);
            folder.write("kept", "1+");
            folder.write(path, text);
            folder.run(&[]).exits(0);
            assert_eq!(folder.read("o"), expected, "{path} after {signal}");
        }
    }
}

#[test]
fn trials_that_list_and_fill_one_folder_of_logs_keep_their_checkpoints() {
    let trials = "{name='t-{item}', each=['a', 'b'], cores=0, resources={any=1}, outputs=['o-{item}'], keep=['k/{item}'], run='sh train.sh {item}'}";
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let folder = Folder::with("resources = { any = 2 }", trials);
        let first =
            "ls logs > k/$1; mkdir logs/$1; echo 1 > logs/$1/loss; until [ -e go ]; do sleep 0.02; done";
        folder.write("train.sh", &format!("if [ ! -e k/$1 ]; then {first}; fi; touch o-$1"));
        folder.write("logs/old", "1");
        let run = folder.start(&[]);
        ["t-a", "t-b"].into_iter().for_each(|task| await_wait_of(&folder, task));
        run.signal(signal);
        run.wait();
        folder.await_watchdog();
        folder.write("go", "");
        let ran = folder.run(&[]).exits(0);
        assert!(!ran.stderr.contains("resume"), "{}", ran.stderr);
    }
}

#[test]
fn a_task_that_numbers_its_logs_is_not_kept_due_by_them() {
    let folder = Folder::new("{name='t', outputs=['o'], keep=['kept'], run='sh train.sh'}");
    folder.write("train.sh", "echo 1 > logs/$(ls logs | wc -l); touch kept o");
    folder.write("logs/old", "1");
    for _ in 0..3 {
        folder.run(&["--force"]).exits(0);
        folder.is_settled();
    }
}

#[test]
fn a_checkpoint_serves_in_a_copy_though_an_output_has_its_old_path() {
    let first =
        Folder::new("{name='t', outputs=['o'], keep=['kept'], run='echo x >> kept; realpath kept > o'}");
    first.run(&[]).exits(0);
    let copy = first.copy();
    copy.reruns("`$PWD` changed");
    assert_eq!(copy.read("kept"), "x\nx\n");
}

#[test]
fn a_file_that_comes_after_a_failure_costs_the_checkpoint_and_is_named() {
    let folder = Folder::new("{name='t', outputs=['o'], keep=['kept'], run='sh train.sh'}");
    folder.write("train.sh", "cat rate >> kept || echo default >> kept; test -e go && cp kept o");
    folder.run(&[]).exits(1);
    folder.write("rate", "2");
    folder.write("go", "");
    folder.run(&[]).exits(0).says("`t` does not resume: `rate` is new");
    assert_eq!(folder.read("o"), "2");
}

#[test]
fn after_a_kill_data_counts_that_was_swapped_or_was_open_for_writing() {
    for (read, change) in [
        ("cat 0<> v1/x", "printf 2 > v1/x"),
        ("cat link/x", "ln -sfn v2 link"),
        ("cat v1/x", "mv v1 old; mv v2 v1"),
    ] {
        let folder = Folder::new("{name='t', outputs=['o'], keep=['kept'], run='sh train.sh'}");
        let first = format!("{read} > kept; until [ -e go ]; do sleep 0.02; done");
        folder.write("train.sh", &format!("if [ ! -e kept ]; then {first}; fi; cp kept o"));
        let shell = |line: &str| {
            assert!(
                Command::new("sh")
                    .args(["-ec", line])
                    .current_dir(folder.path(""))
                    .status()
                    .unwrap()
                    .success()
            );
        };
        shell("mkdir v1 v2; printf 1 > v1/x; printf 2 > v2/x; ln -s v1 link; sleep 0.05");
        interrupt(&folder, Signal::SIGKILL);
        shell(change);
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("o"), "2", "{change}");
    }
}

#[test]
fn what_only_an_interrupted_attempt_has_read_stays_an_input() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        for writer in ["", "{name='w', inputs=['source'], outputs=['data'], run='cp source data'},"] {
            let folder = training(writer);
            let source = if writer.is_empty() { "data" } else { "source" };
            folder.write(source, "1");
            if !writer.is_empty() {
                folder.run(&["w"]).exits(0);
            }
            interrupt(&folder, signal);
            folder.write("kept", "1+");
            folder.run(&[]).exits(0);
            assert_eq!(folder.read("o"), "1+");
            assert!(!folder.path(".hetsched/logs/p.toml/t.reads").exists());
            folder.write(source, "2");
            folder.run(&["--why"]).exits(0).says("`data` changed");
            assert_eq!(folder.read("o"), "2", "{signal} {writer}");
        }
    }
}

#[test]
fn a_finished_task_does_not_resume_once_a_file_has_come_that_it_looked_for() {
    let folder = training("");
    ["data", "go"].into_iter().for_each(|path| folder.write(path, "1"));
    folder.run(&[]).exits(0);
    folder.write("extra", "2");
    folder.run(&["--why"]).exits(0).says("`extra` is new");
    assert_eq!(folder.read("o"), "12");
}
