//! Ranks as threads, and ranks as copies of this test program.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use shm_trees::{Builder, Group, Level, Location};
use tempfile::TempDir;

/// Long enough for a loaded machine; only a test that fails waits for it.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub fn builder_in(directory: &Path) -> Builder {
    Group::builder().directory(directory).timeout(DEADLINE).join_timeout(DEADLINE)
}

pub fn on_package(builder: Builder, package: usize) -> Builder {
    builder.location(Location::unbound().with(Level::Package, package as u32))
}

/// Runs `body` on a thread for each rank, with a builder for a directory that they share.
pub fn threads<R: Send>(size: usize, body: impl Fn(usize, Builder) -> R + Sync) -> Vec<R> {
    let directory = TempDir::new().unwrap();
    let results = std::thread::scope(|scope| {
        let (body, path) = (&body, directory.path());
        let ranks: Vec<_> = (0..size).map(|rank| scope.spawn(move || body(rank, builder_in(path)))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    });
    assert_eq!(files(directory.path()), [] as [PathBuf; 0]);
    results
}

pub fn group<R: Send>(size: usize, body: impl Fn(&mut Group) -> R + Sync) -> Vec<R> {
    threads(size, |rank, builder| body(&mut builder.join("test", rank, size).unwrap()))
}

pub fn files(directory: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "waited in vain");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether `rank` has joined the group that is forming in `directory`, going by its lock.
pub fn has_arrived(directory: &Path, rank: usize) -> bool {
    let is_locked = |path: &PathBuf, byte: usize| {
        // SAFETY: `flock` is a struct of integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, byte as _, 1);
        let Ok(file) = std::fs::File::open(path) else { return false };
        nix::fcntl::fcntl(file, nix::fcntl::FcntlArg::F_OFD_GETLK(&mut lock)).unwrap();
        i32::from(lock.l_type) != libc::F_UNLCK
    };
    files(directory).iter().any(|path| is_locked(path, 1 + rank) && !is_locked(path, 0))
}

/// Runs the test `name` in copies of this program, in which [`Copies::new`] runs `role` instead.
pub struct Copies {
    name: &'static str,
    pub directory: TempDir,
}

const DIRECTORY: &str = "SHM_TEST_DIRECTORY";
const RANK: &str = "SHM_TEST_RANK";
const SAID: &str = "rank says: ";

impl Copies {
    pub fn new(name: &'static str, role: impl FnOnce(usize, Builder)) -> Self {
        if let Some(directory) = std::env::var_os(DIRECTORY) {
            role(std::env::var(RANK).unwrap().parse().unwrap(), builder_in(directory.as_ref()));
            std::process::exit(0);
        }
        Self { name, directory: TempDir::new_in("/dev/shm").unwrap() }
    }

    pub fn builder(&self) -> Builder {
        builder_in(self.directory.path())
    }

    /// The command for `rank`, after the words of `wrapper`.
    pub fn command(&self, wrapper: &[&str], rank: usize) -> Command {
        let mut command = Command::new("env");
        command.args(wrapper).arg(std::env::current_exe().unwrap());
        command.args(["--exact", &format!("linux::{}", self.name), "--nocapture", "--include-ignored"]);
        // A launcher that started the tests must not count as the ranks' own.
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command.env(DIRECTORY, self.directory.path()).env(RANK, rank.to_string());
        command
    }

    pub fn start(&self, rank: usize) -> Process {
        Process::start(&mut self.command(&[], rank))
    }
}

/// Sends a line from a rank's process to the test.
pub fn say(text: impl std::fmt::Display) {
    println!("{SAID}{text}");
}

/// Blocks until the test drops this rank's [`Process`].
pub fn linger() {
    let _ = std::io::stdin().read_line(&mut String::new());
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let said = |line: String| Some(line.split_once(SAID)?.1.to_owned());
            output.lines().map_while(Result::ok).filter_map(said).try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// The next thing that the rank [says](say).
    pub fn hear(&self) -> String {
        self.lines.recv_timeout(DEADLINE).expect("the rank says nothing more")
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        // Not `wait`, which closes the pipe that a lingering descendant reads.
        let input = self.child.stdin.take();
        self.child.wait().unwrap();
        self.child.stdin = input;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
