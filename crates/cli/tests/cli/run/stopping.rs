use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

/// Has a child, a child that ignores SIGTERM, and a child in a group of its own. Lists all in `pids`.
const FAMILY: &str = r#"
    trap 'echo > asked; exit 0' TERM
    sleep 100 & plain=$!
    sh -c 'trap "" TERM; echo > deaf; exec sleep 100' & deaf=$!
    timeout 100 sh -c 'echo $$ > apart; exec sleep 100' &
    until [ -s deaf ] && [ -s apart ]; do sleep 0.01; done
    echo $$ $plain $deaf $! $(cat apart) > pids
    wait
"#;

fn family(keys: &str) -> Folder {
    Folder::new(&format!("{{name='t', run='''{FAMILY}''' {keys}}}, {{name='next', after=['t'], run='true'}}"))
}

/// The processes among these that still run. One that has died but not been collected does not.
fn alive(pids: &str) -> Vec<&str> {
    let runs =
        |pid: &&str| fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    pids.split_whitespace().filter(runs).collect()
}

#[test]
fn a_signal_asks_every_process_to_end_and_then_kills_the_rest() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let folder = family("");
        let started = folder.start(&["--grace", "1s"]);
        let pids = folder.await_line("pids");
        started.signal(signal);
        let ran = started.wait().exits(130);
        assert_eq!(alive(&pids), [""; 0]);
        assert!(folder.path("asked").exists());
        assert_eq!((&*ran.with("cancelled"), &*ran.with("not_run")), ("t", "next"));
    }
}

#[test]
fn a_second_ctrl_c_does_not_wait() {
    let folder = family("");
    let started = folder.start(&["--grace", "1h"]);
    let pids = folder.await_line("pids");
    started.signal(Signal::SIGINT);
    folder.await_line("asked");
    started.signal(Signal::SIGINT);
    started.wait().exits(130);
    assert_eq!(alive(&pids), [""; 0]);
}

#[test]
fn no_command_outlives_a_killed_runner() {
    let folder = family("");
    let started = folder.start(&[]);
    let pids = folder.await_line("pids");
    started.signal(Signal::SIGKILL);
    eventually("the orphans to be killed", || alive(&pids).is_empty());
}

#[test]
fn nor_does_a_process_that_has_left_its_group_and_lost_its_parent_unless_it_is_a_daemon() {
    let run = r#"
        (timeout 100 sh -c 'echo $PPID $$ > stray; exec sleep 100' &)
        (setsid sh -c 'echo $$ > daemon; exec sleep 100' &)
        echo > orphaned
        sleep 100
    "#;
    let folder = Folder::new(&format!("{{name='t', run='''{run}'''}}"));
    let started = folder.start(&[]);
    let stray = folder.await_line("stray");
    let daemon = folder.await_line("daemon");
    folder.await_line("orphaned");
    drop(started);
    folder.await_watchdog();
    eventually("the stray to be killed", || alive(&stray).is_empty());
    assert_eq!(alive(&daemon), [daemon.trim()]);
    kill(Pid::from_raw(daemon.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
}

#[test]
fn what_a_killed_task_half_wrote_is_no_source_once_the_task_is_gone() {
    for reader in ["inputs=['a'], run='cp {inputs} b'", "run='cp a b'"] {
        let folder = Folder::new("{name='make', outputs=['a'], run='echo half > a; sleep 100'}");
        let started = folder.start(&[]);
        folder.await_line("a");
        started.signal(Signal::SIGKILL);
        started.wait();
        folder.describe(&format!("{{name='read', outputs=['b'], {reader}}}"));
        folder.run(&[]).exits(1).says("`a` may be half written");
        folder.write("a", "the user's\n");
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("b"), "the user's\n");
    }
}

#[test]
fn a_timeout_fails_the_task_even_if_it_then_exits_with_0() {
    // On a loaded machine a short timeout may pass before the command has set its trap.
    for seconds in [0.3, 3.0, 30.0] {
        let line = r#"trap "exit 0" TERM; sleep 100 & echo $! > pids; wait"#;
        let folder = Folder::new(&format!("{{name='t', timeout={seconds}, run='{line}'}}"));
        assert_eq!(folder.run(&[]).exits(1).says(&format!("timed out after {seconds}")).with("failed"), "t");
        if folder.read("pids").ends_with('\n') {
            assert_eq!(alive(&folder.read("pids")), [""; 0]);
            return;
        }
    }
    panic!("the command never got as far as its child");
}

#[test]
fn what_a_command_leaves_behind_may_finish_but_not_stay() {
    let folder = Folder::new(
        "{name='t', outputs=['late'], run='(sleep 0.05; echo > late) & sleep 100 & echo $! > pids'}",
    );
    folder.run(&[]).exits(0);
    assert_eq!(alive(&folder.await_line("pids")), [""; 0]);
}
