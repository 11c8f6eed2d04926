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

pub(super) fn await_saved_reads(folder: &Folder) {
    folder.await_line("began");
    eventually("the saved trace", || {
        let saved = fs::read_dir(folder.path(".hetsched/logs/p.toml/t.reads")).unwrap().flatten();
        let whole = saved.filter(|file| file.path().extension().is_some_and(|ending| ending == "json"));
        whole.into_iter().any(|file| fs::read_to_string(file.path()).is_ok_and(|text| text.contains("/go\"")))
    });
}

/// Ends a run once its task has read its files, and lets the next attempt finish.
fn interrupt(folder: &Folder, signal: Signal) {
    let run = folder.start(&[]);
    await_saved_reads(folder);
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
fn nor_after_a_failure_and_the_user_hears_why() {
    let folder = Folder::new("{name='t', outputs=['o'], keep=['kept'], run='sh train.sh'}");
    folder.write("train.sh", "cat rate >> kept || echo default >> kept; test -e go && cp kept o");
    folder.run(&[]).exits(1);
    folder.write("rate", "2");
    folder.write("go", "");
    folder.run(&[]).exits(0).says("`t` does not resume: `rate` is new");
    assert_eq!(folder.read("o"), "2");
}

#[test]
fn nor_after_a_kill_if_its_data_was_swapped_or_was_open_for_writing() {
    for (read, change) in [
        ("cat 0<> v1/x", "printf 2 > v1/x"),
        ("cat link/x", "ln -sfn v2 link"),
        ("cat v1/x", "mv v1 old; mv v2 v1"),
    ] {
        let folder = Folder::new("{name='t', outputs=['o'], keep=['kept'], run='sh train.sh'}");
        let first = format!("{read} > kept; echo > began; until [ -e go ]; do sleep 0.02; done");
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
