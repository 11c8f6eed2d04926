use std::fs::{self, File};
use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUresult;
use tempfile::TempDir;

use crate::control::{Driver, override_command};

const DRIVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/driver.so"));
const EMPTY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty.so"));
const STUB: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stub.so"));

/// Set in a child to the file that it creates once the test's body has returned.
const RECEIPT: &str = "HETSCHED_TEST_RECEIPT";
const DEADLINE: Duration = Duration::from_secs(120);

/// The machine that a test sees: by default, one device with 64 MiB.
#[derive(Clone, Debug)]
pub struct Setup {
    library: &'static [u8],
    /// The other libraries that it stands in for.
    aliases: Vec<&'static str>,
    has_stub: bool,
    commands: Vec<String>,
    env: Vec<(String, String)>,
    orders: u64,
}

/// Keeps the library on disk for a command.
#[derive(Debug)]
#[must_use = "the library is deleted when this is dropped"]
pub struct Installed(#[expect(dead_code, reason = "held for its drop")] TempDir);

impl Default for Setup {
    fn default() -> Self {
        let setup = Self {
            library: DRIVER,
            aliases: Vec::new(),
            has_stub: false,
            commands: Vec::new(),
            env: Vec::new(),
            orders: 1,
        };
        setup.devices(1).memory(64 << 20)
    }
}

impl Setup {
    /// The default machine.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of devices, from 0 to 15.
    pub fn devices(self, count: usize) -> Self {
        self.command(format!("devices {count}"))
    }

    /// Sets the bytes of memory on each device.
    pub fn memory(self, bytes: usize) -> Self {
        self.command(format!("memory {bytes}"))
    }

    /// Makes every device report the compute mode that forbids contexts.
    pub fn prohibited(self) -> Self {
        self.command("prohibited".into())
    }

    /// Makes every call of `function` return `error`.
    pub fn failing(self, function: &str, error: CUresult) -> Self {
        self.failing_with_code(function, error as u32)
    }

    /// Like [`failing`](Self::failing), with a code that cudarc need not know.
    pub fn failing_with_code(self, function: &str, code: u32) -> Self {
        const ALL: Range<u64> = 0..u64::MAX;
        self.command(override_command(function, ALL, code))
    }

    /// Makes devices unable to reach each other's memory.
    pub fn without_peer_access(self) -> Self {
        self.command("no-peer-access".into())
    }

    /// Makes a kernel's fault ruin its own device alone, where the documentation lets it ruin all.
    pub fn with_local_faults(self) -> Self {
        self.command("local-faults".into())
    }

    /// Makes `libcuda.so` a toolkit's stub, so that only `libcuda.so.1` is the driver.
    pub fn behind_a_stub(self) -> Self {
        Self { has_stub: true, ..self }
    }

    /// Swaps the driver for a library that loads and has no symbols.
    pub fn without_symbols(self) -> Self {
        Self { library: EMPTY, ..self }
    }

    /// Also stands in for cuBLAS and cuSOLVER, under the only names that CUDA 13's runtime has for them.
    pub fn with_cublas(mut self) -> Self {
        self.aliases.extend(["libcublas.so.13", "libcusolver.so.12"]);
        self
    }

    /// Also stands in for CUDA 13's `libnvrtc.so.13`. A program's PTX is the text after `/*PTX` in its source.
    pub fn with_nvrtc(mut self) -> Self {
        self.aliases.push("libnvrtc.so.13");
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Repeats the test with this many orders of the queued work. The first runs only the work
    /// that the host waits for, and the others are seeded shuffles.
    pub fn orders(self, orders: u64) -> Self {
        Self { orders, ..self }
    }

    /// Runs `body` against the test driver. Call it once, from a `#[test]` function: that test
    /// is started again in a process of its own, with a deadline.
    pub fn run(self, body: impl FnOnce(Driver)) {
        self.isolate(false, || body(Driver(())));
    }

    /// Like [`run`](Self::run), but on the machine's own driver if `HETSCHED_TEST_GPU` is `real`.
    pub fn run_on_any_driver(self, body: impl FnOnce()) {
        self.isolate(std::env::var("HETSCHED_TEST_GPU").is_ok_and(|gpu| gpu == "real"), body);
    }

    /// Like [`run`](Self::run), but always on the machine's own drivers.
    pub fn run_alone(self, body: impl FnOnce()) {
        self.isolate(true, body);
    }

    /// Makes any program load the test driver and find no other GPU, and gives it an empty cache folder.
    pub fn install(&self, command: &mut Command) -> Installed {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("libcuda.so.1"), self.library).unwrap();
        if self.has_stub {
            fs::write(folder.path().join("libcuda.so"), STUB).unwrap();
        }
        for alias in self.aliases.iter().copied().chain((!self.has_stub).then_some("libcuda.so")) {
            std::os::unix::fs::symlink("libcuda.so.1", folder.path().join(alias)).unwrap();
        }
        let inherited = std::env::var_os("LD_LIBRARY_PATH");
        let path = [folder.path().into()].into_iter().chain(inherited.iter().flat_map(std::env::split_paths));
        command.env("LD_LIBRARY_PATH", std::env::join_paths(path).unwrap());
        command.env("HETSCHED_TEST_DRIVER", self.commands.join(";")).env("XDG_CACHE_HOME", folder.path());
        command.env("HETSCHED_QUEUE", folder.path().join("queue")).env("HETSCHED_BOOKING", "");
        command
            .env("WGPU_BACKEND", "none")
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env_remove("CUDA_DEVICE_ORDER")
            .envs(self.env.iter().cloned());
        Installed(folder)
    }

    fn command(mut self, command: String) -> Self {
        self.commands.push(command);
        self
    }

    fn isolate(self, real: bool, body: impl FnOnce()) {
        if let Some(receipt) = std::env::var_os(RECEIPT) {
            body();
            return fs::write(receipt, "").unwrap();
        }
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        for seed in 0..if real { 1 } else { self.orders } {
            let folder = tempfile::tempdir().unwrap();
            let (receipt, log) = (folder.path().join("receipt"), folder.path().join("log"));
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.args([&test, "--exact", "--include-ignored", "--nocapture"]).env(RECEIPT, &receipt);
            child.env("XDG_CACHE_HOME", folder.path()).envs(self.env.iter().cloned());
            let _installed =
                (!real).then(|| self.clone().command(format!("seed {seed}")).install(&mut child));
            let output = File::create(&log).unwrap();
            let verdict = finish(child.stdout(output.try_clone().unwrap()).stderr(output));
            let log = fs::read_to_string(log).unwrap();
            assert!(verdict.is_ok() && receipt.exists(), "with order {seed}: {verdict:?}\n{log}");
        }
    }
}

fn finish(command: &mut Command) -> Result<(), String> {
    let (mut child, start) = (command.spawn().unwrap(), Instant::now());
    while start.elapsed() < DEADLINE {
        match child.try_wait().unwrap() {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(status.to_string()),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    Err(format!("still running after {DEADLINE:?}"))
}
