//! `--detach`, `wait` and `status --watch`.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use nix::unistd::{Pid, getsid};

use super::*;

fn process(detached: &Ran) -> Pid {
    Pid::from_raw(detached.json["process"].as_i64().unwrap() as i32)
}

#[test]
fn a_detached_run_has_left_the_session_and_wait_gives_its_outcome_now_and_later() {
    let sweep = Sweep::new("a bad");
    sweep.call("wait", &[]).exits(1).says("no run of p.toml is going on");
    let detached = sweep.run(&["--detach", "-k"]).exits(0);
    assert_eq!(getsid(Some(process(&detached))).unwrap(), process(&detached));
    let desk = PathBuf::from(detached.json["log"].as_str().unwrap()).ancestors().nth(2).unwrap().to_owned();
    assert_eq!(fs::metadata(desk).unwrap().permissions().mode() & 0o077, 0);
    let waiting = Started::new(&mut sweep.command("wait", &[]));
    sweep.open("open");
    assert_eq!(waiting.wait().exits(1).with("failed"), "t-bad");
    assert_eq!(sweep.call("wait", &[]).exits(1).with("succeeded"), "t-a");
    sweep.set_values("a");
    sweep.run(&[]).exits(0);
    sweep.call("wait", &[]).exits(0);
}

#[test]
fn what_is_wrong_is_said_before_a_run_detaches_also_if_it_would_wait() {
    let sweep = Sweep::new("a");
    sweep.run(&["--detach", "t-z"]).exits(2).says("there is no task `t-z`");
    sweep.run(&["--detach"]).exits(0);
    sweep.run(&["--detach", "--force", "t-z"]).exits(2).says("there is no task `t-z`");
    let more = format!("{TRIALS}, {GATHER}, {{ name = 'x', inputs = ['no'], run = 'true' }}");
    sweep.describe_with(&format!("{ROOM}\nparams = {{ tag = '', values = ['a'] }}"), &more);
    sweep.run(&["--detach"]).exits(2).says("its input `no` is not in");
    sweep.open("open");
    sweep.call("wait", &[]).exits(0);
}

#[test]
fn a_run_that_is_killed_is_said_to_be_and_the_next_goes_on() {
    let sweep = Sweep::new("a b");
    sweep.open("open-a");
    let detached = sweep.run(&["--detach"]).exits(0);
    sweep.await_start("b");
    eventually("a to end", || sweep.call("status", &[]).with("up_to_date") == "t-a");
    let waiting = Started::new(&mut sweep.command("wait", &[]));
    nix::sys::signal::kill(process(&detached), Signal::SIGKILL).unwrap();
    waiting.wait().exits(1).says("was killed");
    sweep.call("cancel", &[]).exits(1).says("was killed");
    sweep.call("status", &["--watch"]).exits(0).says("was killed");
    sweep.open("open");
    assert_eq!(sweep.run(&[]).exits(0).with("succeeded"), "t-b all");
}

#[test]
fn a_watcher_sees_what_runs_already_and_its_last_line_and_stops_nothing() {
    let sweep = Sweep::new("a");
    sweep.run(&["--detach"]).exits(0);
    sweep.await_start("a");
    let [first, second] = [(); 2].map(|()| Started::new(&mut sweep.command("status", &["--watch"])));
    first.await_text("t-a | epoch of a");
    first.signal(Signal::SIGTERM);
    first.wait();
    second.await_text("start t-a");
    sweep.open("open");
    assert_eq!(second.wait().exits(0).says("all took").with("up_to_date"), "t-a all");
}

#[test]
fn the_live_view_on_a_terminal_has_each_running_task_s_last_line() {
    let run = r"printf 'old\\n\\033[1m 10%%\\r 20%% done'; until [ -d open ]; do sleep 0.02; done";
    let sweep = Sweep(Folder::new(&format!(r#"{{ name = "train", run = "{run}" }}"#)));
    let size = nix::pty::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    let mut command = sweep.command("run", &[]);
    let mut child =
        command.env("TERM", "xterm").stdout(Stdio::null()).stderr(terminal.slave).spawn().unwrap();
    drop(command);
    let (sender, receiver) = std::sync::mpsc::channel();
    let reader = std::thread::spawn(move || {
        let (mut master, mut bytes) = (fs::File::from(terminal.master), [0; 1024]);
        while let Ok(count @ 1..) = master.read(&mut bytes) {
            let _ = sender.send(String::from_utf8_lossy(&bytes[..count]).into_owned());
        }
    });
    let mut shown = String::new();
    while !console::strip_ansi_codes(&shown).contains("train   20% done") {
        shown += &receiver.recv_timeout(DEADLINE).unwrap_or_else(|_| panic!("{shown}"));
    }
    sweep.open("open");
    assert!(child.wait().unwrap().success());
    drop(reader);
}

#[test]
fn a_task_that_makes_its_temporary_file_again_is_running() {
    let folder = Folder::with(
        "params={v=1}",
        "{name='a', temp=['a'], run='echo a > a; echo >> began; until [ -e go ]; do sleep 0.01; done'},
         {name='b', inputs=['a'], outputs=['b'], run='echo {params.v} > b'}",
    );
    folder.write("go", "");
    folder.run(&[]).exits(0);
    ["go", "began"].into_iter().for_each(|sign| folder.remove(sign));
    let started = folder.start(&["--set", "v=2"]);
    folder.await_line("began");
    assert_eq!(folder.call("status", &[]).exits(0).with("running"), "a");
    folder.write("go", "");
    started.wait().exits(0);
}
