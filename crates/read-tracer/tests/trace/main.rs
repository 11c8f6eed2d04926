//! Real programs under the tracer.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod calls;
mod containers;
mod paths;
mod programs;
mod walks;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use read_tracer::{Accesses, Tracer};
use tempfile::TempDir;

/// A folder with the root `project`, and room beside it.
struct Scene {
    folder: TempDir,
    root: PathBuf,
}

struct Ran {
    seen: Accesses,
    root: PathBuf,
    output: String,
}

impl Scene {
    /// Runs `setup` untraced in the root.
    fn new(setup: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let scene = Self { root: folder.path().join("project"), folder };
        fs::create_dir(&scene.root).unwrap();
        output_of(&mut scene.command(setup));
        scene
    }

    fn write(&self, name: &str, text: &str) -> &Self {
        fs::write(self.root.join(name), text).unwrap();
        self
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-ec", line]).current_dir(&self.root).env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    fn run(&self, line: &str) -> Ran {
        self.trace(self.command(line))
    }

    fn trace(&self, mut command: Command) -> Ran {
        let mut trace = Tracer::new([&self.root]).unwrap().trace().unwrap();
        trace.attach(&mut command);
        let output = output_of(&mut command);
        Ran { seen: trace.finish(), root: self.root.clone(), output }
    }
}

/// It must succeed, and no loader may complain.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{}: {errors}", output.status);
    String::from_utf8_lossy(&output.stdout).into()
}

impl Ran {
    /// A list's paths, relative to the root.
    fn list(&self, list: impl Fn(&Accesses) -> &Vec<PathBuf>) -> String {
        let relative = |path: &PathBuf| Path::new(".").join(path.strip_prefix(&self.root).unwrap());
        let names = list(&self.seen).iter().map(|path| relative(path).display().to_string());
        Vec::from_iter(
            names.map(|name| {
                name.strip_prefix("./").filter(|rest| !rest.is_empty()).unwrap_or(".").to_owned()
            }),
        )
        .join(" ")
    }

    fn read(&self) -> String {
        self.list(|seen| &seen.read)
    }

    fn written(&self) -> String {
        self.list(|seen| &seen.written)
    }
}

/// Compiles C, as Rust's own linker can.
fn compile(scene: &Scene, name: &str, flags: &str, source: &str) {
    let headers = [
        "dlfcn.h",
        "dirent.h",
        "fcntl.h",
        "fts.h",
        "ftw.h",
        "glob.h",
        "pthread.h",
        "signal.h",
        "spawn.h",
        "stdio.h",
        "stdlib.h",
        "string.h",
        "sys/time.h",
        "sys/wait.h",
        "unistd.h",
        "wordexp.h",
    ];
    let headers = String::from_iter(headers.map(|header| format!("#include <{header}>\n")));
    scene.write("../source.c", &format!("#define _GNU_SOURCE\n{headers}{source}"));
    output_of(&mut scene.command(&format!("cc -w ../source.c -o {name} {flags}")));
}
