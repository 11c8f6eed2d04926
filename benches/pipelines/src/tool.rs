//! Running each tool, and measuring it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bench_support::{missing, peers};

/// If a folder has this file, it is a tool's standard input there.
pub const ITEMS: &str = "items.txt";
const PRINTED: &str = "printed.txt";

#[derive(Clone)]
pub struct Tool {
    pub name: &'static str,
    program: PathBuf,
    args: Vec<String>,
    /// What it remembers between runs.
    pub state: &'static str,
    /// A folder that comes first on its commands' `PATH`.
    programs: Option<PathBuf>,
}

pub struct Usage {
    pub seconds: f64,
    pub mebibytes: f64,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A program that is installed, or can be from this conda-forge package.
pub fn installed(name: &str, package: &str) -> Option<PathBuf> {
    let install = || peers::conda(name, &[package]).map(|prefix| prefix.join("bin").join(name));
    peers::which(name).map_or_else(install, Ok).map_err(|why| missing(name, why)).ok()
}

/// What the last tool that ran in a folder printed.
pub fn printed(folder: &Path) -> Result<String> {
    Ok(std::fs::read_to_string(folder.join(PRINTED))?)
}

impl Tool {
    fn new(name: &'static str, program: PathBuf, args: &str, state: &'static str) -> Self {
        let args = args.replace("CORES", &cores().to_string());
        Self { name, program, args: args.split(' ').map(Into::into).collect(), state, programs: None }
    }

    pub fn hetsched(binary: &Path, args: &str) -> Self {
        Self::new("hetsched", binary.into(), args, ".hetsched")
    }

    pub fn dvc(prefix: &Path, args: &str) -> Self {
        Self::new("dvc", prefix.join("bin/dvc"), args, ".dvc")
    }

    pub fn with_args(&self, args: &str) -> Self {
        Self::new(self.name, self.program.clone(), args, self.state)
    }

    pub fn with_programs(self, folder: &Path) -> Self {
        Self { programs: Some(folder.into()), ..self }
    }

    fn find(name: &'static str, package: &str, args: &str, state: &'static str) -> Option<Self> {
        Some(Self::new(name, installed(name, package)?, args, state))
    }

    pub fn build_tools() -> Vec<Self> {
        let ninja = Self::find("ninja", "ninja", "-jCORES", ".ninja_log");
        ninja.into_iter().chain(Self::find("make", "make", "-r -R -jCORES", ".none")).collect()
    }

    pub fn map_tools() -> Vec<Self> {
        let parallel = Self::find("parallel", "parallel", "-jCORES touch", ".none");
        parallel.into_iter().chain(Self::find("xargs", "findutils", "-PCORES -n1 touch", ".none")).collect()
    }

    pub fn snakemake() -> Result<Self> {
        let program = peers::pip("snakemake", &["snakemake"])?.join("bin/snakemake");
        Ok(Self::new("snakemake", program, "--cores CORES --scheduler greedy --quiet all", ".snakemake"))
    }

    pub fn version(&self) -> Result<String> {
        let text = bench_support::workspace::output(Command::new(&self.program).arg("--version"))?;
        Ok(format!(
            "{} {}",
            self.name,
            text.lines().next().and_then(|line| line.rsplit(' ').next()).unwrap_or("?")
        ))
    }

    /// Runs to the end, with its output in a file.
    pub fn run(&self, folder: &Path) -> Result<Usage> {
        let path = folder.join(PRINTED);
        let printed = File::create(&path)?;
        let mut command = Command::new(&self.program);
        // Cargo's library path would lengthen the start of every command.
        command.env_remove("LD_LIBRARY_PATH");
        command.env_remove("HETSCHED_CACHE").env("DVC_NO_ANALYTICS", "1");
        if let Some(programs) = &self.programs {
            command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH")?));
        }
        // `map` keeps its state there.
        command.env("XDG_STATE_HOME", folder.join(".hetsched"));
        command.stdin(File::open(folder.join(ITEMS)).map_or(Stdio::null(), Stdio::from));
        command.args(&self.args).current_dir(folder).stdout(printed.try_clone()?).stderr(printed);
        // A child's peak memory begins at this process's, which an earlier case may have raised.
        std::fs::write("/proc/self/clear_refs", "5")?;
        let start = Instant::now();
        let (succeeded, mebibytes) =
            wait(command.spawn().with_context(|| format!("cannot start {}", self.name))?)?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(succeeded, "{} failed; see {}", self.name, path.display());
        Ok(Usage { seconds, mebibytes })
    }
}

/// Whether it succeeded, and its peak memory.
#[cfg(target_os = "linux")]
fn wait(child: Child) -> Result<(bool, f64)> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to live locals.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    ensure!(pid > 0, std::io::Error::last_os_error());
    Ok((status == 0, usage.ru_maxrss as f64 / 1024.0))
}

#[cfg(not(target_os = "linux"))]
fn wait(_: Child) -> Result<(bool, f64)> {
    anyhow::bail!("this suite needs Linux")
}
