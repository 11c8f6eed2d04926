//! `cargo xtask gpu-bundle`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{cargo, output, root, run, target};
use serde_json::Value;

const LIMIT: u64 = 60 << 20;

/// A program's kind of target, its name to Cargo, its package's folder, and its place in the bundle.
type Program = (&'static str, &'static str, &'static str, &'static str);

/// Cargo's arguments for some programs. wgpu would add megabytes to each, so those that need it are built apart.
const BUILDS: [(&str, &[Program]); 2] = [
    (
        "--features hetsched-executor/cuda -p hetsched-test-driver -p hetsched-stream-pool -p hetsched-executor \
         -p bench-gpu -p bench-executor -p bench-collectives",
        &[
            ("test", "documented", "crates/test-driver", "tests/driver"),
            ("test", "nvml", "crates/test-driver", "tests/nvml"),
            ("test", "pool", "crates/stream-pool", "tests/stream-pool"),
            ("test", "gpu", "crates/executor", "tests/executor"),
            ("example", "saxpy", "crates/executor", "saxpy"),
            ("example", "cholesky_gpu", "crates/executor", "cholesky"),
            ("example", "jacobi_gpu", "crates/executor", "jacobi"),
            ("bin", "bench-gpu", "benches/gpu", "bench-gpu"),
            ("bin", "bench-executor", "benches/executor", "bench-executor"),
            ("bin", "bench-collectives", "benches/collectives", "bench-collectives"),
        ],
    ),
    (
        "--features hetsched-executor/cuda,hetsched-executor/wgpu -p hetsched-executor -p bench-wgpu",
        &[
            ("test", "wgpu", "crates/executor", "tests/wgpu"),
            ("bin", "bench-wgpu", "benches/wgpu", "bench-wgpu"),
        ],
    ),
];
const COMMAND: Program = ("bin", "hetsched", "crates/cli", "hetsched");

/// Build the GPU tests and benchmarks into a folder that needs a driver and no Rust
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to fill [default: target/gpu-bundle]
    #[arg(long, short, conflicts_with = "check")]
    output: Option<PathBuf>,
    /// Only try its quick mode, on the stand-in driver and with the debug build of `cargo test --workspace`
    #[arg(long)]
    check: bool,
}

pub fn main(args: Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the GPU tests run only on Linux");
    if args.check {
        return check();
    }
    let folder = args.output.unwrap_or_else(|| target().join("gpu-bundle"));
    add_script(&folder)?;
    let mut binaries = Vec::new();
    // Built alone, the command has the features that users get.
    for (arguments, programs) in BUILDS.into_iter().chain([("-p hetsched-cli", &[COMMAND][..])]) {
        for (program, place) in build(&format!("--release {arguments}"), programs)? {
            let copy = folder.join(place);
            fs::copy(&program, &copy)
                .with_context(|| format!("cannot copy {program} to {}", copy.display()))?;
            binaries.push(copy);
        }
    }
    run(Command::new(target().join("release/bench-executor")).arg("--bundle").arg(&folder))?;
    for peer in fs::read_dir(folder.join("executor-peers"))? {
        binaries.push(peer?.path());
    }
    run(Command::new("strip").args(&binaries))?;
    // The tests would take the folder past its limit, so `run` unpacks them.
    for test in binaries.iter_mut().filter(|binary| binary.starts_with(folder.join("tests"))) {
        run(Command::new("gzip").arg("--force").arg(&test))?;
        test.set_extension("gz");
    }

    let mut bytes = 0;
    for binary in &binaries {
        bytes += binary.metadata()?.len();
    }
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < LIMIT, "the bundle takes {size}, and must stay under {}", LIMIT >> 20);
    println!("{} ({size}): copy it to a machine with a GPU, and start `run` in it", folder.display());
    Ok(())
}

fn check() -> Result<()> {
    let folder = tempfile::tempdir()?;
    add_script(folder.path())?;
    let programs =
        Vec::from_iter(BUILDS.iter().flat_map(|(_, programs)| *programs).copied().chain([COMMAND]));
    #[cfg(target_os = "linux")]
    {
        for (program, place) in build("--workspace", &programs)? {
            std::os::unix::fs::symlink(program, folder.path().join(place))?;
        }
        let mut quick = Command::new(folder.path().join("run"));
        let cards = test_driver::Nvml::new(1, 64);
        cards.install(quick.arg("--check"));
        run(quick.env_remove("WGPU_BACKEND"))?;
    }
    println!("gpu-bundle: its quick mode passes on the stand-in driver, with {} programs", programs.len());
    Ok(())
}

fn add_script(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("tests"))
        .with_context(|| format!("cannot create {}", folder.display()))?;
    fs::copy(root().join("xtask/gpu-bundle.sh"), folder.join("run"))?;
    Ok(())
}

/// Builds programs, and gives the path of each with its place in the bundle.
fn build(arguments: &str, programs: &[Program]) -> Result<Vec<(String, &'static str)>> {
    let mut build = cargo();
    build.args(["build", "--message-format=json-render-diagnostics"]).args(arguments.split_whitespace());
    build.args(programs.iter().map(|(kind, name, ..)| format!("--{kind}={name}")));
    let messages: Vec<Value> =
        output(&mut build)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let find = |&(kind, name, package, place): &Program| {
        let manifest = format!("{package}/Cargo.toml");
        let is_it = |message: &&Value| {
            message["target"]["name"] == name
                && message["target"]["kind"][0] == kind
                && message["manifest_path"].as_str().is_some_and(|path| path.ends_with(&manifest))
        };
        let program =
            messages.iter().filter(is_it).filter_map(|message| message["executable"].as_str()).next_back();
        Ok((program.with_context(|| format!("cargo built no {kind} `{name}`"))?.to_owned(), place))
    };
    programs.iter().map(find).collect()
}
