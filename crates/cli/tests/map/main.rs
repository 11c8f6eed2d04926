//! `hetsched map`, on real commands in temporary folders.
#![cfg(target_os = "linux")]

mod items;
mod output;
mod parallel;
mod resuming;
mod running;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

const DEADLINE: Duration = Duration::from_secs(60);
/// Commands wait for files, so that no test depends on how fast the machine is.
const FUNCTIONS: &str = r#"wait_for() { until [ -e "$1" ]; do sleep 0.01; done; }"#;

/// A folder to run in, with folders for state and temporary files beside it.
struct Folder(TempDir);

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    output: Vec<u8>,
    errors: String,
}

/// A running program, killed if the test ends first.
struct Started {
    child: Child,
    output: NamedTempFile,
    errors: NamedTempFile,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for name in ["work", "tmp"] {
            fs::create_dir(folder.0.path().join(name)).unwrap();
        }
        folder.write("../functions", FUNCTIONS);
        folder
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join("work").join(file)
    }

    fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), bytes).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    fn await_file(&self, file: &str) {
        eventually(file, || self.path(file).exists());
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).stdin(Stdio::null());
        for (name, path) in
            [("XDG_STATE_HOME", "../state"), ("TMPDIR", "../tmp"), ("BASH_ENV", "../functions")]
        {
            command.env(name, self.path(path));
        }
        command.env("CUDA_VISIBLE_DEVICES", "").env("HETSCHED", env!("CARGO_BIN_EXE_hetsched"));
        command
    }

    /// `options` and `sources` are split at spaces.
    fn map(&self, options: &str, line: impl AsRef<OsStr>, sources: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_hetsched"));
        command.arg("map").args(options.split_whitespace()).arg(line).args(sources.split_whitespace());
        command
    }

    fn run(&self, options: &str, line: &str, sources: &str) -> Ran {
        Started::new(&mut self.map(options, line, sources)).wait()
    }

    fn feed(&self, options: &str, line: &str, input: impl AsRef<[u8]>) -> Ran {
        Started::new(self.map(options, line, "").stdin(self.input(input))).wait()
    }

    fn input(&self, bytes: impl AsRef<[u8]>) -> File {
        self.write("../input", bytes);
        File::open(self.path("../input")).unwrap()
    }

    /// Runs a script, in which `map` is ours.
    fn script(&self, script: &str) -> Ran {
        let script = format!("map() {{ \"$HETSCHED\" map \"$@\"; }}; {script}");
        Started::new(self.command("bash").args(["-c", &script])).wait()
    }
}

impl Started {
    fn new(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        Self::printing_to(command.stdout(output.reopen().unwrap()), output)
    }

    /// Its output is in `child.stdout`.
    fn piped(command: &mut Command) -> Self {
        Self::printing_to(command.stdout(Stdio::piped()), NamedTempFile::new().unwrap())
    }

    fn printing_to(command: &mut Command, output: NamedTempFile) -> Self {
        let errors = NamedTempFile::new().unwrap();
        Self { child: command.stderr(errors.reopen().unwrap()).spawn().unwrap(), output, errors }
    }

    fn await_output(&self, text: &str) {
        eventually(text, || fs::read_to_string(&self.output).unwrap() == text);
    }

    /// The most MiB that it has held so far.
    fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    fn wait(mut self) -> Ran {
        eventually("the end", || self.child.try_wait().unwrap().is_some());
        Ran {
            code: self.child.wait().unwrap().code(),
            output: fs::read(&self.output).unwrap(),
            errors: String::from_utf8_lossy(&fs::read(&self.errors).unwrap()).into(),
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
        assert_eq!(self.code, Some(code), "{}", self.errors);
        self
    }

    #[track_caller]
    fn prints(self, text: &str) -> Self {
        assert_eq!(String::from_utf8_lossy(&self.output), text, "{}", self.errors);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.errors.contains(text), "no `{text}` in: {}", self.errors);
        self
    }

    /// It has succeeded with this output, and nothing on standard error.
    #[track_caller]
    fn gives(self, text: &str) {
        assert_eq!(self.exits(0).prints(text).errors, "");
    }
}

#[track_caller]
fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}
