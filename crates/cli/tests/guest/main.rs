//! Pipelines on a real kernel's cgroups, NUMA nodes and file systems. `cargo xtask guest` runs these.
#![cfg(target_os = "linux")]

mod file_systems;
mod kills;
mod machine;
mod power_cut;
mod steering;

use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder in which shell lines run with `hetsched` on their path.
struct Place(PathBuf);

impl Place {
    fn at(folder: &str) -> Self {
        // These tests take CPUs offline and cut the power.
        let options = std::fs::read_to_string("/proc/cmdline").unwrap();
        assert!(options.contains("hetsched-guest"), "this is not the machine of `cargo xtask guest`");
        std::fs::create_dir_all(folder).unwrap();
        Self(folder.into())
    }

    fn with_pipeline(folder: &str, tasks: &str) -> Self {
        let place = Self::at(folder);
        std::fs::write(place.0.join("pipeline.toml"), format!("tasks = [{tasks}]")).unwrap();
        place
    }

    /// What the lines print. Each must succeed.
    #[track_caller]
    fn sh(&self, lines: &str) -> String {
        let programs = Path::new(env!("CARGO_BIN_EXE_hetsched")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let ran = Command::new("bash")
            .args(["-ec", lines])
            .current_dir(&self.0)
            .env("PATH", path)
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&ran.stdout).trim_end().to_owned();
        assert!(ran.status.success(), "{lines}\n{printed}\n{}", String::from_utf8_lossy(&ran.stderr));
        printed
    }
}

/// A line that puts the shell into a new cgroup, whose files have these contents.
fn cgroup(name: &str, settings: &[(&str, &str)]) -> String {
    let folder = format!("/sys/fs/cgroup/{name}");
    let mut line =
        format!("echo +cpu +cpuset +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p {folder}");
    for (file, value) in settings {
        line += &format!("; echo {value} >{folder}/{file}");
    }
    format!("{line}; echo $BASHPID >{folder}/cgroup.procs")
}
