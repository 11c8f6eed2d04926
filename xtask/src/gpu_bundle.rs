//! `cargo xtask gpu-bundle`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{cargo, output, release_binary, run, target};
use serde_json::Value;

const LIMIT: u64 = 60 << 20;

const BUILD: &str = "build --release --message-format=json-render-diagnostics --features hetsched-executor/cuda \
    -p hetsched-test-driver -p hetsched-stream-pool -p hetsched-executor -p bench-gpu -p bench-executor -p bench-collectives";

/// Each program's kind of target, its name to Cargo, and its place in the bundle.
const PROGRAMS: [(&str, &str, &str); 10] = [
    ("test", "documented", "tests/driver"),
    ("test", "nvml", "tests/nvml"),
    ("test", "pool", "tests/stream-pool"),
    ("test", "gpu", "tests/executor"),
    ("example", "saxpy", "saxpy"),
    ("example", "cholesky_gpu", "cholesky"),
    ("example", "jacobi_gpu", "jacobi"),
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
    /// Then try its quick mode against the stand-in driver
    #[arg(long)]
    check: bool,
}

pub fn main(args: Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the GPU tests run only on Linux");
    let folder = args.output.unwrap_or_else(|| target().join("gpu-bundle"));
    fs::create_dir_all(folder.join("tests"))
        .with_context(|| format!("cannot create {}", folder.display()))?;
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("gpu-bundle.sh"), folder.join("run"))?;
    let mut binaries = add_programs(&folder)?;
    run(Command::new(target().join("release/bench-executor")).arg("--bundle").arg(&folder))?;
    for peer in fs::read_dir(folder.join("executor-peers"))? {
        binaries.push(peer?.path());
    }
    run(Command::new("strip").args(&binaries))?;

    let mut bytes = 0;
    for binary in &binaries {
        bytes += binary.metadata()?.len();
    }
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < LIMIT, "the bundle takes {size}, and must stay under {}", LIMIT >> 20);
    #[cfg(target_os = "linux")]
    if args.check {
        let mut quick = Command::new(folder.join("run"));
        let cards = test_driver::Nvml::new(1, 64);
        cards.install(quick.arg("--quick"));
        run(&mut quick)?;
    }
    println!("{} ({size}): copy it to a machine with a GPU, and start `run` in it", folder.display());
    Ok(())
}

/// Builds our own programs, copies them into the folder, and gives their paths there.
fn add_programs(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut build = cargo();
    build.args(BUILD.split_whitespace());
    for (kind, name, _) in PROGRAMS {
        build.arg(format!("--{kind}={name}"));
    }
    let messages: Vec<Value> =
        output(&mut build)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;

    // Built alone, it has the features that users get.
    let mut copies = vec![folder.join("hetsched")];
    fs::copy(release_binary()?, &copies[0])?;
    for (kind, name, place) in PROGRAMS {
        let built = messages.iter().filter(|m| m["target"]["name"] == name && m["target"]["kind"][0] == kind);
        let program = built.filter_map(|message| message["executable"].as_str()).next_back();
        let program = program.with_context(|| format!("cargo built no {kind} `{name}`"))?;
        let copy = folder.join(place);
        fs::copy(program, &copy).with_context(|| format!("cannot copy {program} to {}", copy.display()))?;
        copies.push(copy);
    }
    Ok(copies)
}
