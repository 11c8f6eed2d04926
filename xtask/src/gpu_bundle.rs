//! `cargo xtask gpu-bundle`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{cargo, output, run, target};
use serde_json::Value;

const LIMIT: u64 = 60 << 20;

const BUILD: &str = "build --release --message-format=json-render-diagnostics --features hetsched-executor/cuda \
    -p hetsched-cli -p hetsched-test-driver -p hetsched-stream-pool -p hetsched-executor -p bench-gpu -p bench-executor -p bench-collectives";

/// Each program's kind of target, its name to Cargo, and its place in the bundle.
const PROGRAMS: [(&str, &str, &str); 11] = [
    ("test", "documented", "tests/driver"),
    ("test", "nvml", "tests/nvml"),
    ("test", "pool", "tests/stream-pool"),
    ("test", "gpu", "tests/executor"),
    ("example", "saxpy", "saxpy"),
    ("example", "cholesky_gpu", "cholesky"),
    ("example", "jacobi_gpu", "jacobi"),
    ("bin", "hetsched", "hetsched"),
    ("bin", "bench-gpu", "bench-gpu"),
    ("bin", "bench-executor", "bench-executor"),
    ("bin", "bench-collectives", "bench-collectives"),
];

/// Build the GPU tests and benchmarks into a folder that needs a driver and no Rust
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to fill [default: target/gpu-bundle]
    #[arg(long, short)]
    output: Option<PathBuf>,
}

pub fn main(args: Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the GPU tests run only on Linux");
    let mut build = cargo();
    build.args(BUILD.split_whitespace());
    for (kind, name, _) in PROGRAMS {
        build.arg(format!("--{kind}={name}"));
    }
    let messages: Vec<Value> =
        output(&mut build)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;

    let folder = args.output.unwrap_or_else(|| target().join("gpu-bundle"));
    fs::create_dir_all(folder.join("tests"))
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let copy = |from: &Path, to: &str| {
        fs::copy(from, folder.join(to)).with_context(|| format!("cannot copy {} to {to}", from.display()))
    };
    let mut bytes = copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("gpu-bundle.sh"), "run")?;
    for (kind, name, place) in PROGRAMS {
        let built = messages.iter().filter(|m| m["target"]["name"] == name && m["target"]["kind"][0] == kind);
        let program = built.filter_map(|message| message["executable"].as_str()).next_back();
        bytes += copy(Path::new(program.with_context(|| format!("cargo built no {kind} `{name}`"))?), place)?;
    }
    run(Command::new(target().join("release/bench-executor")).arg("--bundle").arg(&folder))?;
    for peer in fs::read_dir(folder.join("executor-peers"))? {
        bytes += peer?.metadata()?.len();
    }
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < LIMIT, "the bundle takes {size}, and must stay under 60");
    println!("{} ({size}): copy it to a machine with a GPU, and start `run` in it", folder.display());
    Ok(())
}
