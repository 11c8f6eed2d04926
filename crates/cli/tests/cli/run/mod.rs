//! `hetsched run`, on real commands in temporary folders.

mod caching;
mod checkpoints;
mod cores;
mod dask;
mod day_two;
mod describing;
mod everywhere;
mod examples;
mod freshness;
mod gpu;
mod growing;
mod histories;
mod keeping;
mod learning;
mod obsolete;
mod placing;
mod reading;
mod results;
mod resuming;
mod rewriting;
mod safety;
mod slurm;
mod steering;
mod stopping;
mod tables;
mod upgrading;

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(60);

/// A folder with a pipeline called `p.toml`.
struct Folder(tempfile::TempDir);

struct Ran {
    code: Option<i32>,
    json: Value,
    stderr: String,
}

impl Folder {
    /// `tasks` is the inside of a TOML array.
    fn new(tasks: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.describe(tasks);
        folder
    }

    fn describe(&self, tasks: &str) {
        self.write("p.toml", &format!("tasks = [{tasks}]"));
    }

    /// `top` has the file's other keys.
    fn with(top: &str, tasks: &str) -> Self {
        let folder = Self::new("");
        folder.describe_with(top, tasks);
        folder
    }

    fn describe_with(&self, top: &str, tasks: &str) {
        self.write("p.toml", &format!("{top}\ntasks = [{tasks}]"));
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    fn remove(&self, file: &str) {
        fs::remove_file(self.path(file)).unwrap();
    }

    /// `hetsched SUBCOMMAND p.toml --json ARGS`, from another folder and with no GPU.
    fn command(&self, subcommand: &str, args: &[&str]) -> Command {
        self.command_for("p.toml", subcommand, args)
    }

    fn command_for(&self, file: &str, subcommand: &str, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
        command.arg(subcommand).arg(self.path(file)).arg("--json").args(args);
        command.current_dir("/").env("CUDA_VISIBLE_DEVICES", "").env_remove("HETSCHED_CACHE");
        command
    }

    fn start(&self, args: &[&str]) -> Started {
        Started::new(&mut self.command("run", args))
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.start(args).wait()
    }

    /// Runs another pipeline of the folder.
    fn run_file(&self, file: &str) -> Ran {
        Started::new(&mut self.command_for(file, "run", &[])).wait()
    }

    fn call(&self, subcommand: &str, args: &[&str]) -> Ran {
        Started::new(&mut self.command(subcommand, args)).wait()
    }

    /// Waits until a command has written a whole line to `file`.
    fn await_line(&self, file: &str) -> String {
        eventually(file, || self.read(file).ends_with('\n'));
        self.read(file)
    }

    /// Waits until the commands of a run that was killed have been killed too.
    fn await_watchdog(&self) {
        let lock = fs::File::open(self.path(".hetsched/lock")).unwrap();
        eventually("the watchdog to end", || lock.try_lock().is_ok());
    }
}

/// A running `hetsched`, killed if the test ends first.
struct Started {
    child: Child,
    printed: [tempfile::NamedTempFile; 2],
}

impl Started {
    fn new(command: &mut Command) -> Self {
        let printed = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(printed[0].reopen().unwrap())
            .stderr(printed[1].reopen().unwrap());
        Self { child: command.spawn().unwrap(), printed }
    }

    fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        eventually(text, || fs::read_to_string(&self.printed[1]).unwrap().contains(text));
    }

    fn wait(mut self) -> Ran {
        eventually("hetsched to end", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.printed.each_ref().map(|file| fs::read_to_string(file).unwrap());
        Ran {
            code: self.child.wait().unwrap().code(),
            json: serde_json::from_str(&stdout).unwrap_or_default(),
            stderr,
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Ran {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in: {}", self.stderr);
        self
    }

    fn tasks(&self) -> &[Value] {
        self.json["tasks"].as_array().unwrap_or_else(|| panic!("{}", self.stderr))
    }

    fn task(&self, name: &str) -> &Value {
        self.tasks().iter().find(|task| task["name"] == name).unwrap()
    }

    /// The names of the tasks with this status, in the file's order.
    fn with(&self, status: &str) -> String {
        let tasks = self.tasks().iter().filter(|task| task["status"] == status);
        tasks.map(|task| task["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// The most tasks that ran at once, of those whose device's name starts like this.
    fn most_at_once(&self, device: &str) -> usize {
        let there =
            self.tasks().iter().filter(|task| task["device"].as_str().is_some_and(|d| d.starts_with(device)));
        let spans: Vec<_> = there.map(|task| number(task, "start")..number(task, "end")).collect();
        spans.iter().map(|a| spans.iter().filter(|b| b.contains(&a.start)).count()).max().unwrap_or(0)
    }
}

fn number(value: &Value, key: &str) -> f64 {
    value[key].as_f64().unwrap()
}

#[track_caller]
fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn cpus() -> usize {
    topo::Topology::discover().unwrap().parallelism()
}
