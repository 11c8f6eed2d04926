//! Real processes on this machine.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{ending, hetsched, json};

const REPORT: &str =
    "echo $HETSCHED_RANK $HETSCHED_SIZE $OMP_NUM_THREADS $(grep Cpus_allowed_list /proc/$$/status | cut -f2)";

fn shell(options: &str, script: &str) -> Command {
    let mut command = hetsched(&format!("launch --gpus none {options} -- sh -c"));
    command.arg(script);
    command
}

/// What `REPORT` should print for each of `size` ranks.
fn planned(size: usize) -> Vec<String> {
    let plan = json(&mut hetsched(&format!("launch --gpus none --dry-run --json -n {size}")));
    let line = |rank: &serde_json::Value| {
        format!("{} {size} {} {}", rank["rank"], rank["threads"], rank["cpus"].as_str().unwrap())
    };
    plan["ranks"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn state(pid: &str) -> Option<char> {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

fn has_ended(pid: &str) -> bool {
    matches!(state(pid), None | Some('Z'))
}

/// A launcher in the background. Every script ends by itself within a minute.
struct Running(Child, Lines<BufReader<ChildStdout>>);

impl Running {
    fn start(options: &str, script: &str) -> Self {
        let mut child = shell(options, script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn two_lines(&mut self) -> [String; 2] {
        [(); 2].map(|()| self.1.next().unwrap().unwrap())
    }

    fn send(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    fn status(mut self) -> Option<i32> {
        eventually(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

#[test]
fn ranks_start_bound_as_the_dry_run_says() {
    for size in [1, 2, 3] {
        let stdout = ending(0, &mut shell(&format!("-n {size}"), REPORT)).0;
        let mut lines: Vec<_> = stdout.lines().collect();
        lines.sort();
        assert_eq!(lines, planned(size));
    }
}

#[test]
fn under_another_launcher_the_process_becomes_that_one_rank() {
    let mut command = shell("--policy compact", &format!("{REPORT}; echo $PPID; exit 7"));
    command.env("OMPI_COMM_WORLD_LOCAL_RANK", "1").env("OMPI_COMM_WORLD_LOCAL_SIZE", "2");
    assert_eq!(ending(7, &mut command).0, format!("{}\n{}\n", planned(2)[1], std::process::id()));
}

#[test]
fn a_narrower_mask_is_honoured() {
    let cpu = topo::process_cpus().iter().next_back().unwrap();
    let mut command = shell("-n 1", REPORT);
    affinity::bind_command(&mut command, &cpu.into()).unwrap();
    assert_eq!(ending(0, &mut command).0, format!("0 1 1 {cpu}\n"));
    let mut command = shell("-n 1 --cpus 65535", REPORT);
    affinity::bind_command(&mut command, &cpu.into()).unwrap();
    assert!(ending(2, &mut command).1.ends_with(&format!("the allowed CPUs are {cpu}\n")));
}

#[test]
fn one_failure_ends_the_others_and_their_children_even_if_they_ignore_it() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        "if [ $HETSCHED_RANK = 0 ]; then trap '' TERM; sleep 60 >&- 2>&- & echo $! >new; mv new pid; wait; fi
        for _ in $(seq 3000); do [ -e pid ] && exit 3; sleep 0.02; done";
    let (stdout, stderr) = ending(1, shell("-n 2 --grace 0.2s --json", script).current_dir(&folder));
    assert!(stderr.contains("rank 1 failed (exit status 3)"), "{stderr}");
    assert_eq!(stdout.parse::<serde_json::Value>().unwrap()["failed_rank"], 1);
    let sleeper = std::fs::read_to_string(folder.path().join("pid")).unwrap();
    eventually(|| has_ended(sleeper.trim()));
}

#[test]
fn signals_reach_every_rank_and_a_request_to_stop_gives_130() {
    let script = "trap 'echo usr1' USR1; trap 'echo term; exit' TERM; echo ready; i=0
        while [ $((i += 1)) -lt 1200 ]; do sleep 0.05; done";
    let mut launcher = Running::start("-n 2", script);
    assert_eq!(launcher.two_lines(), ["ready"; 2]);
    for (signal, answer) in [(Signal::SIGUSR1, "usr1"), (Signal::SIGTERM, "term")] {
        launcher.send(signal);
        assert_eq!(launcher.two_lines(), [answer; 2]);
    }
    assert_eq!(launcher.status(), Some(130));
}

#[test]
fn ranks_stop_continue_and_die_with_the_launcher() {
    let mut launcher = Running::start("-n 2", "echo $$; exec sleep 60");
    let (ranks, own) = (launcher.two_lines(), launcher.0.id().to_string());
    launcher.send(Signal::SIGTSTP);
    eventually(|| ranks.iter().chain([&own]).all(|pid| state(pid) == Some('T')));
    launcher.send(Signal::SIGCONT);
    eventually(|| ranks.iter().all(|pid| state(pid) == Some('S')));
    launcher.send(Signal::SIGKILL);
    assert_eq!(launcher.status(), None);
    eventually(|| ranks.iter().all(|pid| has_ended(pid)));
}

#[test]
fn only_the_first_rank_reads_standard_input() {
    let input = std::fs::File::open(super::SERVER).unwrap();
    let script = "if read -r line; then echo $HETSCHED_RANK; fi";
    assert_eq!(ending(0, shell("-n 3", script).stdin(input)).0, "0\n");
}

#[test]
fn a_missing_program_is_bad_usage() {
    let stderr = ending(2, &mut hetsched("launch -n 1 -- ./absent")).1;
    assert!(stderr.contains("cannot start `./absent`: No such file"), "{stderr}");
}

#[test]
fn the_inner_launcher_counts_whichever_it_is() {
    let hetsched = env!("CARGO_BIN_EXE_hetsched");
    let mpirun = "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2";
    let report = format!(
        "'{hetsched}' launch --gpus none -- sh -c 'echo $HETSCHED_RANK/$HETSCHED_SIZE ${{HETSCHED_JOB+job}}'"
    );
    assert_eq!(ending(0, &mut shell("-n 1", &format!("{mpirun} {report}"))).0, "1/2\n");
    let mut inside = shell("-n 1", &report);
    inside.envs(mpirun.split(' ').filter_map(|pair| pair.split_once('=')));
    assert_eq!(ending(0, &mut inside).0, "0/1 job\n");
}

#[test]
fn a_wrapper_script_does_not_hide_the_launchers_binding() {
    let cpu = topo::process_cpus().first().unwrap();
    let mut wrapper = Command::new("sh");
    wrapper.args(["-c", r#""$0" launch --gpus none -- true; exit"#, env!("CARGO_BIN_EXE_hetsched")]);
    wrapper.env("OMPI_COMM_WORLD_LOCAL_RANK", "0").env("OMPI_COMM_WORLD_LOCAL_SIZE", "2");
    assert!(!ending(0, &mut wrapper).1.contains("bound the ranks already"));
    affinity::bind_command(&mut wrapper, &cpu.into()).unwrap();
    assert_eq!(ending(0, &mut wrapper).1.contains("bound the ranks already"), topo::process_cpus().len() > 1);
}
