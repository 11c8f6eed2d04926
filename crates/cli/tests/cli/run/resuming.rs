use nix::sys::signal::Signal;

use super::*;

const CHAIN: &str = "{name='a', inputs=['src'], outputs=['a'], run='cp src a'},
                     {name='b', inputs=['a'], outputs=['b'], run='cp a b'},
                     {name='c', after=['b'], outputs=['c'], run='touch c'},
                     {name='apart', outputs=['apart'], run='touch apart'}";

fn finished_chain() -> Folder {
    let folder = Folder::new(CHAIN);
    folder.write("src", "one");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "a b c apart");
    folder
}

#[track_caller]
fn assert_reruns(folder: &Folder, tasks: &str, reason: &str) {
    let first = tasks.split(' ').next().unwrap();
    let stated = folder.run(&["--dry-run"]).exits(0).task(first)["reason"].to_string();
    assert!(stated.contains(reason), "{stated}");
    assert_eq!(folder.run(&["--why"]).exits(0).says(reason).with("succeeded"), tasks);
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "");
}

#[test]
fn a_rerun_does_what_changed_and_what_follows_it_and_says_why() {
    let folder = finished_chain();
    folder.write("src", "other");
    assert_reruns(&folder, "a b c", "`src` changed");
    folder.remove("b");
    assert_reruns(&folder, "b c", "its output `b` is missing");
    folder.write("b", "");
    assert_reruns(&folder, "b c", "its output `b` has changed");
    folder.describe(&CHAIN.replace("cp a b", "cat a > b"));
    assert_reruns(&folder, "b c", "its command changed");
    assert_eq!(folder.run(&["--force", "b"]).exits(0).with("succeeded"), "a b");
    assert_reruns(&folder, "c", "`b` has run since it did");
}

#[test]
fn a_file_that_joins_or_leaves_an_input_folder_or_pattern_is_a_change() {
    for input in ["in", "in/*"] {
        let folder =
            Folder::new(&format!("{{name='t', inputs=['{input}'], outputs=['in/o'], run='touch in/o'}}"));
        folder.write("in/1", "");
        assert_reruns(&folder, "t", "it has not run before");
        folder.write("in/2", "");
        assert_reruns(&folder, "t", "`in/2` is new");
        folder.remove("in/1");
        assert_reruns(&folder, "t", "`in/1` is gone");
    }
}

#[test]
fn the_item_of_a_pattern_counts_as_read_without_being_listed() {
    let folder = Folder::new(
        "{name='a{stem}', each='in/*', outputs=['mid/{stem}'], run='cp {item} {outputs}'},
         {name='b{stem}', each='mid/*', outputs=['out/{stem}'], run='cp {item} {outputs}'}",
    );
    folder.write("in/1", "one");
    assert_reruns(&folder, "a1 b1", "it has not run before");
    folder.write("in/1", "other");
    assert_reruns(&folder, "a1 b1", "`in/1` changed");
    assert_eq!(folder.read("out/1"), "other");
}

#[test]
fn an_item_that_is_edited_in_place_survives_failed_attempts() {
    let folder = Folder::new("{name='edit', each='*.txt', outputs=['{item}'], retries=1, run='false'}");
    folder.write("a.txt", "precious");
    folder.run(&[]).exits(1);
    folder.run(&[]).exits(1);
    assert_eq!(folder.read("a.txt"), "precious");
}

#[test]
fn a_file_that_is_edited_inside_an_input_folder_survives_failed_attempts() {
    let folder = Folder::new("{name='edit', inputs=['data'], outputs=['data/a'], retries=1, run='false'}");
    folder.write("data/a", "precious");
    folder.run(&[]).exits(1);
    assert_eq!(folder.read("data/a"), "precious");
}

#[test]
fn a_dry_run_writes_nothing_and_targets_narrow_a_run() {
    let folder = Folder::new(CHAIN);
    folder.write("src", "");
    assert_eq!(folder.run(&["--dry-run"]).exits(0).with("not_run"), "a b c apart");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
    folder.run(&["aprt"]).exits(2).says("did you mean `apart`?");
    assert_eq!(folder.run(&["./b"]).exits(0).with("succeeded"), "a b");
}

#[test]
fn a_task_without_outputs_always_runs_except_in_a_resumed_run() {
    let folder =
        Folder::new("{name='first', run='true'}, {name='second', after=['first'], run='test -e go'}");
    assert_eq!(folder.run(&[]).exits(1).with("succeeded"), "first");
    folder.write("go", "");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "second");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "first second");
}

const HALVES: &str = "{name='before', outputs=['before'], run='touch before'},
    {name='halves', after=['before'], outputs=['o'], run='echo half >> o; [ -e go ] || . ./trouble; echo rest >> o'},
    {name='after', inputs=['o'], outputs=['copy'], run='cp o copy'}";

#[test]
fn half_an_output_is_not_trusted_after_a_failure_or_a_kill() {
    for (trouble, once_finished) in [("exit 1", false), ("sleep 100", false), ("sleep 100", true)] {
        let folder = Folder::new(HALVES);
        if once_finished {
            folder.write("go", "");
            folder.run(&[]).exits(0);
            ["go", "o"].into_iter().for_each(|file| folder.remove(file));
        }
        folder.write("trouble", trouble);
        let started = folder.start(&[]);
        if trouble != "exit 1" {
            folder.await_line("o");
            started.signal(Signal::SIGKILL);
        }
        started.wait();
        folder.write("go", "");
        let tasks = if once_finished { "halves" } else { "halves after" };
        assert_reruns(&folder, tasks, "its last attempt did not succeed");
        assert_eq!(folder.read("copy"), "half\nrest\n");
    }
}

#[test]
fn a_forced_run_that_fails_is_resumed_as_forced() {
    let folder = Folder::new(
        "{name='t{item}', each=[1, 2], outputs=['{item}'], run='test ! -e stop && touch {item}'}",
    );
    folder.run(&[]).exits(0);
    folder.write("stop", "");
    folder.run(&["--force", "--jobs", "1"]).exits(1);
    folder.remove("stop");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "t1 t2");
}

#[test]
fn a_torn_last_record_concerns_only_its_task() {
    let folder = finished_chain();
    folder.remove("c");
    folder.run(&[]).exits(0);
    let journal = fs::File::options().write(true).open(folder.path(".hetsched/p.toml.journal")).unwrap();
    journal.set_len(journal.metadata().unwrap().len() - 5).unwrap();
    let ran = folder.run(&["--why"]).exits(0).says("its last attempt did not succeed");
    assert_eq!([ran.with("restored"), ran.with("up_to_date")], ["c", "a b apart"]);
}

#[test]
fn a_full_disk_ends_the_run_and_the_next_one_does_the_rest() {
    let folder = Folder::new(
        "{name='t{item}', each={from=1, to=20}, outputs=['o/{item}'], run='echo x >> {outputs}'}",
    );
    // The limit on the size of files is met by the journal alone.
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 2; exec \"$0\" run --quiet p.toml", env!("CARGO_BIN_EXE_hetsched")]);
    Started::new(limited.current_dir(folder.path(""))).wait().exits(1).says("cannot write");
    let resumed = folder.run(&[]).exits(0);
    assert!(!resumed.with("up_to_date").is_empty() && !resumed.with("succeeded").is_empty());
    (1..=20).for_each(|item| assert_eq!(folder.read(&format!("o/{item}")), "x\n"));
}
