//! A real Dask scheduler and workers, on loopback.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::run::{Folder, eventually};

/// `HETSCHED_TEST_PYTHON`, or `python3`.
pub fn python() -> String {
    std::env::var("HETSCHED_TEST_PYTHON").unwrap_or("python3".into())
}

pub struct Cluster {
    folder: Folder,
    processes: HashMap<String, Child>,
    pub address: String,
    python: String,
}

impl Cluster {
    /// Workers `a` and `b`, each with two cores and 1 GB; `b` also has two GPUs, called `X` and `Y`.
    pub fn start() -> Self {
        let mut cluster = Self::without_workers();
        cluster.add_worker("a", "cores=2 memory=1e9");
        cluster.add_worker("b", "cores=2 memory=1e9 GPU=2");
        ["a", "b"].into_iter().for_each(|name| cluster.await_worker(name));
        cluster
    }

    pub fn without_workers() -> Self {
        let (folder, processes) = (Folder::new(""), HashMap::new());
        let mut cluster = Self { folder, processes, address: String::new(), python: python() };
        cluster.spawn("scheduler", &["scheduler", "--port", "0", "--scheduler-file", "scheduler.json"]);
        let file = |cluster: &Self| serde_json::from_str(&cluster.folder.read("scheduler.json")).ok();
        cluster.await_process("scheduler", |cluster| file(cluster).is_some());
        let file: serde_json::Value = file(&cluster).unwrap();
        cluster.address = file["address"].as_str().unwrap().into();
        cluster
    }

    /// It has more threads than cores, so that only its resources hold tasks back.
    pub fn add_worker(&mut self, name: &str, resources: &str) {
        let address = self.address.clone();
        let mut args = vec!["worker", &address, "--name", name, "--nthreads", "4", "--no-nanny"];
        args.extend(["--memory-limit", "2e9", "--resources", resources]);
        self.spawn(name, &args);
    }

    /// A worker as `dask worker` starts it by default.
    pub fn add_worker_with_nanny(&mut self, name: &str) {
        let address = self.address.clone();
        self.spawn(name, &["worker", &address, "--name", name, "--nthreads", "1", "--death-timeout", "10"]);
    }

    /// Pauses or resumes a worker, as its memory monitor would.
    pub fn set_status(&self, name: &str, status: &str) {
        let script = "import distributed, sys
def set_status(dask_worker, name, status):
    if dask_worker.name == name:
        dask_worker.memory_manager.memory_pause_fraction = False
        dask_worker.status = distributed.Status[status]
distributed.Client(sys.argv[1]).run(set_status, name=sys.argv[2], status=sys.argv[3])";
        let ended = Command::new(&self.python).args(["-c", script, &self.address, name, status]).status();
        assert!(ended.unwrap().success());
    }

    /// Has the workers find no program outside `folder`, and lets them run none inside it.
    pub fn mount_only_without_exec(&self, folder: &std::path::Path) {
        let script = "import distributed, os, subprocess, sys
def restrict(folder):
    real = subprocess.Popen
    def start(args, **more):
        if args[0].startswith(folder):
            raise PermissionError(args[0])
        if not args[0].startswith(os.environ['TMPDIR'].rstrip('./')):
            raise FileNotFoundError(args[0])
        return real(args, **more)
    subprocess.Popen = start
distributed.Client(sys.argv[1]).run(restrict, sys.argv[2].rstrip('/'))";
        let ended = Command::new(&self.python).args(["-c", script, &self.address]).arg(folder).status();
        assert!(ended.unwrap().success());
    }

    /// Gives workers an `nvidia-smi` that lists `X`, `Y` and `Z`, each of 1,000 MiB with so many in use.
    pub fn set_gpu_memory(&self, used: [u32; 3]) {
        let list = |sizes: fn(u32) -> String| {
            String::from_iter(
                ["X", "Y", "Z"].iter().zip(used).map(|(card, used)| format!("echo {card}, {};", sizes(used))),
            )
        };
        let (totals, parts) = (list(|_| "1000".into()), list(|used| format!("{used}, {}", 1000 - used)));
        self.folder
            .write("bin/new", &format!("#!/bin/sh\ncase $1 in *total) {totals}; *used,*free) {parts}; esac"));
        std::fs::set_permissions(self.folder.path("bin/new"), PermissionsExt::from_mode(0o755)).unwrap();
        std::fs::rename(self.folder.path("bin/new"), self.folder.path("bin/nvidia-smi")).unwrap();
    }

    pub fn await_worker(&mut self, name: &str) {
        self.await_process(name, |cluster| cluster.folder.read(name).contains("Registered to"));
    }

    fn spawn(&mut self, name: &str, args: &[&str]) {
        let mut command = Command::new(&self.python);
        command.args(["-m", "dask"]).args(args).current_dir(self.folder.path("."));
        command.args(["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]);
        command.env("WORKER", name).env("CUDA_VISIBLE_DEVICES", "X,Y,Z").env("TMPDIR", self.folder.path("."));
        let path = std::env::var("PATH").unwrap_or_default();
        command.env("PATH", format!("{}:{path}", self.folder.path("bin").display()));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(File::create(self.folder.path(name)).unwrap());
        self.processes.insert(name.into(), command.spawn().unwrap());
    }

    fn await_process(&mut self, name: &str, ready: impl Fn(&Self) -> bool) {
        eventually(name, || {
            let ended = self.processes.get_mut(name).unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "{}", self.folder.read(name));
            ready(self)
        });
    }

    /// With SIGKILL.
    pub fn kill(&mut self, name: &str) {
        let mut process = self.processes.remove(name).unwrap();
        let _ = process.kill().and_then(|()| process.wait());
    }

    pub fn scheduler_file(&self) -> String {
        self.folder.path("scheduler.json").display().to_string()
    }

    /// The options that use this cluster, and then `more`.
    pub fn args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["--dask", &self.address, "--python", &self.python], more].concat()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        Vec::from_iter(self.processes.keys().cloned()).iter().for_each(|name| self.kill(name));
    }
}
