//! The contenders that are C++ programs, and the process that takes a core.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use bench_support::{peers, workspace};

use crate::shapes::Workload;
use crate::{Contender, Mode, Timed};

pub const NAMES: [&str; 3] = ["taskflow", "onetbb", "starpu"];

const DYNAMIC: [&str; 2] = ["taskflow-dynamic", "onetbb-dynamic"];

/// Unlike the others, this peer is a shared library.
pub const OPENMP_LU: &str = "openmp-lu";

/// Where a copy of this program looks for its peers first.
const BUNDLED: &str = "executor-peers";

/// Copies the peers that can be built here into `folder`, for a copy of this program there.
///
/// StarPU and OpenMP are left out, since they need their system packages.
pub fn bundle(folder: &Path) -> Result<()> {
    let folder = folder.join(BUNDLED);
    std::fs::create_dir_all(&folder)?;
    for name in ["taskflow", "onetbb"].into_iter().chain(DYNAMIC) {
        match compile(name) {
            Ok(program) => _ = std::fs::copy(program, folder.join(name))?,
            Err(why) => eprintln!("leaving out {name}: {why:#}"),
        }
    }
    for library in ["libtbb.so.12", "libstdc++.so.6", "libgcc_s.so.1"] {
        let file = peers::folder().join("onetbb/lib").join(library);
        if file.exists() {
            std::fs::copy(file, folder.join(library))?;
        }
    }
    Ok(())
}

/// Compiles a peer's driver, unless it came with this program or was compiled since its sources changed.
pub fn compile(name: &str) -> Result<PathBuf> {
    let bundled = std::env::current_exe()?.with_file_name(BUNDLED);
    if bundled.exists() {
        return Some(bundled.join(name))
            .filter(|program| program.exists())
            .context("it is not in the bundle");
    }
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    let (source, program) =
        (sources.join(format!("{name}.cpp")), peers::folder().join(format!("executor-{name}")));
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let header = sources.join(if DYNAMIC.contains(&name) { "dynamic.hpp" } else { "driver.hpp" });
    if changed(&program) > changed(&source).max(changed(&header)) {
        return Ok(program);
    }
    let name = name.trim_end_matches("-dynamic");
    let flags: Vec<String> = match name {
        "taskflow" => vec![format!("-I{}/include", peers::conda(name, &["taskflow=4"])?.display())],
        OPENMP_LU => ["-fopenmp", "-shared", "-fPIC"].map(String::from).into(),
        "onetbb" => {
            let prefix = peers::conda(name, &["tbb-devel"])?.display().to_string();
            let paths = [("-I", "include"), ("-L", "lib"), ("-Wl,-rpath,", "lib")];
            let paths = paths.map(|(flag, folder)| format!("{flag}{prefix}/{folder}"));
            paths.into_iter().chain(["-Wl,-rpath,$ORIGIN".into(), "-ltbb".into()]).collect()
        }
        _ => {
            let ask = |name| workspace::output(Command::new("pkg-config").args(["--cflags", "--libs", name]));
            let flags = ask("starpu-1.4").or_else(|_| ask("starpu-1.3"));
            let flags =
                flags.ok().context("pkg-config does not find it; Debian's package is libstarpu-dev")?;
            flags.split_whitespace().map(String::from).collect()
        }
    };
    std::fs::create_dir_all(peers::folder())?;
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compiler
        .args(["-std=c++20", "-O3", "-DNDEBUG", "-pthread", "-s", "-o"])
        .arg(&program)
        .arg(source)
        .args(flags);
    workspace::run(&mut compiler)?;
    Ok(program)
}

/// A child that ends when its input does.
pub struct Helper(Child);

impl Helper {
    fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {command:?}"))?))
    }

    /// Starts a copy of this program that spins on the first allowed CPU.
    pub fn hog() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let cpu = affinity::current()?.first().context("no CPU is allowed")?;
        affinity::bind_command(command.arg("--hog"), &cpu.into())?;
        Self::start(&mut command)
    }
}

/// The life of [`Helper::hog`].
pub fn spin_until_input_ends() -> Result<()> {
    std::thread::spawn(|| {
        loop {
            std::hint::black_box(());
        }
    });
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

impl Drop for Helper {
    fn drop(&mut self) {
        // Waiting closes the child's input first.
        let _ = self.0.wait();
    }
}

/// A peer's driver, which answers each command with its seconds and one more number.
pub struct Conversation {
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
    _process: Helper,
}

impl Conversation {
    pub fn start(program: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        let mut process =
            Helper::start(command.env("STARPU_SILENT", "1").env("STARPU_HOME", peers::folder()))?;
        let input = BufWriter::new(process.0.stdin.take().context("no pipe")?);
        let output = BufReader::new(process.0.stdout.take().context("no pipe")?);
        Ok(Self { input, output, _process: process })
    }

    pub fn with_graph(program: &Path, load: &Workload, workers: usize) -> Result<Self> {
        let mut peer = Self::start(program)?;
        peer.tell(format_args!("{workers} {} {}", load.steps.len(), load.edges.len()))?;
        load.steps.iter().try_for_each(|steps| peer.tell(steps))?;
        load.edges.iter().try_for_each(|(from, to)| peer.tell(format_args!("{from} {to}")))?;
        Ok(peer)
    }

    pub fn tell(&mut self, line: impl std::fmt::Display) -> Result<()> {
        Ok(writeln!(self.input, "{line}")?)
    }

    pub fn ask(&mut self, command: &str) -> Result<(f64, u64)> {
        self.tell(command)?;
        self.input.flush()?;
        let mut answer = String::new();
        self.output.read_line(&mut answer)?;
        let (seconds, number) = answer.trim().split_once(' ').context("a peer's driver ended early")?;
        Ok((seconds.parse()?, number.parse()?))
    }
}

impl Contender for Conversation {
    fn measure(&mut self, mode: Mode) -> Result<Timed> {
        let (seconds, threads) = self.ask(if mode == Mode::Once { "once" } else { "run" })?;
        Ok(Timed { seconds, threads: threads as usize })
    }
}
