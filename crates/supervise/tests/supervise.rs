//! Real commands under a supervisor.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use supervise::{Command, Ended, Exit, Stop, Stream, Supervisor};
use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(120);

struct Scene {
    supervisor: Supervisor,
    folder: TempDir,
}

impl Scene {
    fn new() -> Self {
        Self { supervisor: Supervisor::new().unwrap(), folder: TempDir::new().unwrap() }
    }

    /// A line for bash, with the log `log` and the output `out`.
    fn bash(&self, line: &str) -> Command<'static> {
        let log = File::create(self.folder.path().join("log")).unwrap();
        let command = Command::new("bash").args(["-c", line]).current_dir(self.folder.path());
        command.log(log).outputs([self.folder.path().join("out")])
    }

    fn run(&mut self, command: Command<'_>) -> Ended {
        self.supervisor.start(command).unwrap();
        self.await_end()
    }

    fn run_line(&mut self, line: &str) -> Ended {
        self.run(self.bash(line))
    }

    fn await_end(&mut self) -> Ended {
        let start = Instant::now();
        loop {
            if let Some(ended) = self.supervisor.wait(DEADLINE).unwrap().pop() {
                return ended;
            }
            assert!(start.elapsed() < DEADLINE);
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    fn await_line(&self, name: &str) -> String {
        eventually(|| self.read(name).ends_with('\n'));
        self.read(name).trim().into()
    }
}

fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE);
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn arguments_are_bytes_and_each_stream_has_its_own_file() {
    let mut scene = Scene::new();
    let path = |name: &str| scene.folder.path().join(name);
    fs::write(path("in"), "given ").unwrap();
    let input = File::open(path("in")).unwrap();
    let [output, errors] = ["out", "err"].map(|name| File::create(path(name)).unwrap());
    let out = path("out");
    let command = Command::new("sh").args(["-c", r#"cat; printf %s "$0$V"; echo sorry >&2; exit 4"#]);
    let command = command.args([std::ffi::OsStr::from_bytes(b"\xff")]).env("V", "old").env("V", "!");
    let command =
        command.stdin(Stream::File(&input)).stdout(Stream::File(&output)).stderr(Stream::File(&errors));
    assert_eq!(scene.run(command).exit, Exit::Code(4));
    assert_eq!(fs::read(out).unwrap(), b"given \xff!");
    assert_eq!(scene.read("err"), "sorry\n");
}

#[test]
fn what_cannot_be_started_says_why() {
    let mut supervisor = Supervisor::new().unwrap();
    let mut error = |command| supervisor.start(command).unwrap_err().to_string();
    assert_eq!(
        error(Command::new("no-such-program")),
        "cannot run `no-such-program`: No such file or directory"
    );
    assert_eq!(
        error(Command::new("true").current_dir("/no/where")),
        "cannot enter /no/where: No such file or directory"
    );
    assert!(error(Command::new("true").args(["\0"])).contains("NUL"));
    assert!(supervisor.is_idle());
}

#[test]
fn a_log_keeps_all_that_is_printed_in_order_even_through_dev_stderr() {
    let mut scene = Scene::new();
    let command = scene.bash("echo first; echo second > /dev/stderr; seq 100000 > /dev/stdout; echo > out");
    scene.supervisor.start(command).unwrap();
    // That is more than a pipe holds, and nobody is waiting.
    scene.await_line("out");
    assert_eq!(scene.await_end().exit, Exit::Code(0));
    let numbers = String::from_iter((1..=100_000).map(|number| format!("{number}\n")));
    assert!(scene.read("log") == format!("first\nsecond\n{numbers}"));
}

#[test]
fn a_log_that_cannot_be_written_fails_the_command() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let ended = Scene::new().run(Command::shell("seq 100000").log(full));
    assert_eq!(ended.exit, Exit::Failed("cannot write its log: No space left on device".into()));
}

#[test]
fn a_daemon_goes_on_logging_after_the_supervisor_has_gone() {
    let mut scene = Scene::new();
    let daemon = "echo > out; for _ in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo late";
    scene.run_line(&format!("setsid -f sh -c '{daemon}'; until [ -s out ]; do sleep 0.01; done"));
    scene.supervisor = Supervisor::new().unwrap();
    fs::write(scene.folder.path().join("go"), "").unwrap();
    assert_eq!(scene.await_line("log"), "late");
}

#[test]
fn what_is_still_at_work_on_an_output_is_waited_for() {
    let lines = [
        "seq 3 | tee >( (sleep 2; sort -r) > out) > /dev/null",
        "echo > out; seq 3 | tee >(sleep 2; sort -r > out) > /dev/null",
        "(sleep 2; seq 3 -1 1 > out) &",
        "timeout 100 sh -c 'echo > begun; sleep 2; seq 3 -1 1' > out & until [ -e begun ]; do :; done",
        "setsid -f sh -c 'echo > begun; sleep 2; seq 3 -1 1' > out; until [ -e begun ]; do :; done",
        "exec 3> out; (echo 3; sleep 2; echo 2; echo 1) >&3 &",
    ];
    std::thread::scope(|scope| {
        for line in lines {
            scope.spawn(move || {
                let mut scene = Scene::new();
                assert_eq!(scene.run_line(line).exit, Exit::Code(0), "{line}");
                assert_eq!(scene.read("out"), "3\n2\n1\n", "{line}");
            });
        }
    });
}

#[test]
fn a_helper_that_writes_no_output_is_stopped() {
    let lines = [
        "echo > out; sleep 500 & echo $! > pid",
        "echo > out; (trap '' TERM; while :; do sleep 0.01; echo x > other; done) & echo $! > pid",
        "echo > out; sleep 500 | cat & echo $! > pid",
        "echo > out; set -m; sleep 500 & echo $! > pid",
    ];
    std::thread::scope(|scope| {
        for line in lines {
            scope.spawn(move || {
                let mut scene = Scene::new();
                assert_eq!(scene.run_line(line).exit, Exit::Code(0), "{line}");
                assert!(!is_alive(&scene.await_line("pid")), "{line}");
            });
        }
    });
}

#[test]
fn a_command_whose_writer_had_to_be_stopped_is_no_success() {
    let mut scene = Scene::new();
    let command = scene.bash("exec 3> out; sleep 500 &").timeout(Duration::from_secs(2));
    assert_eq!(scene.run(command).exit, Exit::TimedOut);

    let id = scene.supervisor.start(scene.bash("exec 3> out; sleep 500 &")).unwrap();
    while scene.supervisor.first_exit(id).is_none() {
        assert!(scene.supervisor.wait(DEADLINE).unwrap().is_empty());
    }
    scene.supervisor.stop(id, Stop::Ask);
    assert!(matches!(scene.await_end().exit, Exit::Failed(_)));
}

#[test]
fn what_ignores_the_request_to_end_is_killed_after_the_grace() {
    let mut scene = Scene::new();
    let command = scene.bash(
        "trap '' TERM; timeout 500 sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 500' & wait; sleep 500",
    );
    let id = scene.supervisor.start(command.grace(Duration::from_millis(100))).unwrap();
    let pid = scene.await_line("pid");
    scene.supervisor.stop(id, Stop::Ask);
    assert_eq!(scene.await_end().exit, Exit::Signal(9));
    eventually(|| !is_alive(&pid));
}

#[test]
fn dropping_the_supervisor_kills_its_commands_and_touches_the_lock() {
    let mut scene = Scene::new();
    let lock = File::create(scene.folder.path().join("lock")).unwrap();
    lock.set_modified(std::time::UNIX_EPOCH).unwrap();
    scene.supervisor = Supervisor::holding(Some(&lock)).unwrap();
    scene.supervisor.start(scene.bash("sleep 500 & echo $! > pid; wait")).unwrap();
    let pid = scene.await_line("pid");
    scene.supervisor = Supervisor::new().unwrap();
    eventually(|| !is_alive(&pid));
    assert!(lock.metadata().unwrap().modified().unwrap() > std::time::UNIX_EPOCH);
}

#[test]
fn time_spent_suspended_does_not_count() {
    let mut scene = Scene::new();
    scene.supervisor.start(scene.bash("until [ -e out ]; do sleep 0.01; done")).unwrap();
    let start = Instant::now();
    scene.supervisor.suspend(true);
    std::thread::sleep(Duration::from_secs(1));
    fs::write(scene.folder.path().join("out"), "").unwrap();
    scene.supervisor.suspend(false);
    let elapsed = scene.await_end().elapsed;
    assert!(elapsed + Duration::from_millis(500) < start.elapsed(), "{elapsed:?}");
}

#[test]
fn a_command_is_bound_unless_its_cpus_are_gone() {
    let allowed = |cpus: Option<usize>| {
        let mut scene = Scene::new();
        let command = scene.bash("grep Cpus_allowed_list /proc/self/status | cut -f 2");
        scene.run(match cpus {
            Some(cpu) => command.cpus([cpu]),
            None => command,
        });
        scene.await_line("log")
    };
    let all = allowed(None);
    let first = all.split([',', '-']).next().unwrap();
    assert_eq!(allowed(Some(first.parse().unwrap())), first);
    assert_eq!(allowed(Some(60_000)), all);
}

#[test]
fn cpu_time_counts_the_work_of_children_and_no_waiting() {
    let mut scene = Scene::new();
    // The kernel ends each loop after about one second of CPU time.
    let work = "(ulimit -t 1; while :; do :; done)";
    let busy = scene.run_line(&format!("{work} & {work}; wait")).cpu_time.as_secs_f64();
    assert!((1.2..3.0).contains(&busy), "{busy}");
    assert!(scene.run_line("sleep 0.3").cpu_time < Duration::from_millis(100));
}

/// The peak, in MiB, of this test binary running [`hold_memory`] in this way.
fn peak_of_holding(how: &str) -> u64 {
    let mut scene = Scene::new();
    let command = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "pages_count_as_the_kernel_charges_them"]);
    let id = scene.supervisor.start(command.env("HOLD", how).current_dir(scene.folder.path())).unwrap();
    eventually(|| scene.read("ready").len() == WORKERS);
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(200) {
        scene.supervisor.wait(Duration::from_millis(50)).unwrap();
    }
    scene.supervisor.stop(id, Stop::Kill);
    scene.await_end().peak_memory.unwrap() >> 20
}

const WORKERS: usize = 4;
const HELD: usize = 40 << 20;

/// Forks workers that share one area of private memory, or that each fill an area of shared memory.
fn hold_memory(is_shared: bool) -> ! {
    use std::io::Write;

    let fill = |flags| {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the mapping is new, and as long as what is written.
        unsafe {
            let area = libc::mmap(std::ptr::null_mut(), HELD, protection, flags | libc::MAP_ANONYMOUS, -1, 0);
            assert_ne!(area, libc::MAP_FAILED);
            area.cast::<u8>().write_bytes(1, HELD);
        }
    };
    if !is_shared {
        fill(libc::MAP_PRIVATE);
    }
    let mut ready = File::options().append(true).create(true).open("ready").unwrap();
    for _ in 0..WORKERS {
        // SAFETY: the child only makes system calls, until it is killed.
        if unsafe { libc::fork() } == 0 {
            if is_shared {
                fill(libc::MAP_SHARED);
            }
            ready.write_all(b".").unwrap();
            break;
        }
    }
    std::thread::sleep(DEADLINE);
    std::process::abort()
}

#[test]
fn pages_count_as_the_kernel_charges_them() {
    if let Ok(how) = std::env::var("HOLD") {
        hold_memory(how == "shared");
    }
    let forked = peak_of_holding("forked");
    assert!((40..70).contains(&forked), "{forked} MiB");
    let shared = peak_of_holding("shared");
    assert!((160..190).contains(&shared), "{shared} MiB");
}
