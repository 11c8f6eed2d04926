//! What is printed, when, and what waits.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::*;

#[test]
fn each_items_output_is_whole_and_in_order_only_if_that_is_asked() {
    let line = "echo {}1; [ {} = b ] || wait_for go; echo {}2";
    let folder = Folder::new();
    let started = Started::new(&mut folder.map("-j2", line, "::: a b"));
    started.await_output("b1\nb2\n");
    folder.write("go", "");
    started.wait().gives("b1\nb2\na1\na2\n");
    Folder::new().run("-j2 -k", &format!("{line}; touch go"), "::: a b").gives("a1\na2\nb1\nb2\n");
}

#[test]
fn lines_are_printed_as_they_come_with_their_tags_but_never_in_part() {
    let folder = Folder::new();
    let line = "printf '1\\n2'; touch {}; wait_for go; printf '3\\n4'";
    let started = Started::new(&mut folder.map("-j2 -k --line-buffer --tag", line, "::: a b"));
    folder.await_file("b");
    started.await_output("a\t1\n");
    folder.write("go", "");
    started.wait().gives("a\t1\na\t23\na\t4b\t1\nb\t23\nb\t4");
}

#[test]
fn opening_dev_stdout_erases_nothing() {
    let ran =
        Folder::new().run("", "echo 1; echo 2 >/dev/stdout; echo 3 >&2; echo 4 >/dev/stderr #", "::: a");
    assert_eq!(ran.exits(0).prints("1\n2\n").errors, "3\n4\n");
}

#[test]
fn the_output_of_an_attempt_that_is_retried_is_no_result() {
    let line = "echo row1; [ -e {} ] || { sleep 0.05; echo trouble >&2; touch {}; exit 1; }; echo row2";
    for options in ["--retries 1", "--retries 1 --line-buffer"] {
        Folder::new().run(options, line, "::: a").exits(0).prints("row1\nrow2\n").says("trouble");
    }
}

#[test]
fn output_that_waits_for_its_turn_is_private_and_takes_little_memory() {
    const MEBIBYTES: usize = 120;
    let folder = Folder::new();
    let line = format!("case {{}} in a) wait_for go;; b) head -c {MEBIBYTES}M /dev/zero;; c) touch c;; esac");
    let mut started = Started::piped(&mut folder.map("-j2 -k", line, "::: a b c"));
    folder.await_file("c");
    assert!(started.peak_memory() < 100);
    assert_eq!(fs::read_dir(folder.path("../tmp")).unwrap().count(), 0);
    let open =
        fs::read_dir(format!("/proc/{}/fd", started.child.id())).unwrap().map(|entry| entry.unwrap().path());
    let large =
        Vec::from_iter(open.filter_map(|path| path.metadata().ok()).filter(|found| found.len() > 1 << 20));
    assert_eq!(Vec::from_iter(large.iter().map(|found| found.permissions().mode() & 0o077)), [0]);
    folder.write("go", "");
    let length = std::io::copy(started.child.stdout.as_mut().unwrap(), &mut std::io::sink()).unwrap();
    assert_eq!(length, (MEBIBYTES << 20) as u64);
    started.wait().exits(0);
}

#[test]
fn output_that_cannot_be_held_or_written_is_a_failure_and_its_item_is_not_done() {
    let folder = Folder::new();
    let mut started = Started::piped(&mut folder.map("-j1", "wait_for go; echo", "::: a b"));
    drop(started.child.stdout.take());
    folder.write("go", "");
    started.wait().exits(1).says("cannot write the output");
    folder.script("map 'wait_for go; echo' ::: a b >/dev/full").exits(1).says("No space left");
    folder.run("-k --resume", "wait_for go; echo", "::: a b").gives("a\nb\n");
    folder
        .script("TMPDIR=absent map 'head -c {} /dev/zero || true' ::: 30M")
        .exits(1)
        .prints("")
        .says("in absent");
}

#[test]
fn a_reader_that_does_not_read_holds_up_commands_but_not_a_signal() {
    let folder = Folder::new();
    let mut command = folder.map("-j1 --grace 0.1", "echo {} >> began; head -c 5M /dev/zero", "");
    let mut started = Started::piped(command.stdin(folder.input(numbers(100))));
    started.child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    eventually("three commands", || folder.read("began").lines().count() >= 3);
    std::thread::sleep(Duration::from_millis(200));
    kill(Pid::from_raw(started.child.id() as i32), Signal::SIGTERM).unwrap();
    started.wait().exits(130);
    assert!(folder.read("began").lines().count() < 6);
}

#[test]
fn the_job_log_and_the_json_have_each_command() {
    let folder = Folder::new();
    let ran =
        folder.run("--json --joblog log --retries 1", "echo {}; exit {}", "::: 3 0").exits(1).says("3\n");
    let document: Value = serde_json::from_slice(&ran.output).unwrap();
    let fields =
        |at: usize| ["name", "status", "attempts", "exit_code"].map(|key| &document["tasks"][at][key]);
    assert_eq!(json!([fields(0), fields(1)]), json!([["3", "failed", 2, 3], ["0", "succeeded", 1, null]]));
    folder.run("--joblog log --resume", "echo {}; exit {}", "::: 3 0").exits(1);
    let log = folder.read("log");
    let rows =
        log.lines().map(|line| Vec::from_iter(line.split('\t'))).map(|cells| [cells[0], cells[6], cells[8]]);
    let failed = ["1", "3", "echo 3; exit 3"];
    assert_eq!(
        Vec::from_iter(rows),
        [["Seq", "Exitval", "Command"], failed, ["2", "0", "echo 0; exit 0"], failed]
    );
    folder.feed("--json", "true", "").gives("{\"version\":1,\"tasks\":[],\"makespan\":0.0}\n");
}
