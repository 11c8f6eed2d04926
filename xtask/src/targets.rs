//! Other platforms, and the oldest supported Rust.

use std::process::Command;

use anyhow::{Result, ensure};
use bench_support::workspace::{cargo, run};

use crate::packages;

const TARGETS: [&str; 3] = ["aarch64-unknown-linux-gnu", "aarch64-apple-darwin", "x86_64-pc-windows-gnu"];
/// Every feature but `hwloc`, which needs that library built for the target.
const FEATURES: &str = "hetsched/cuda,hetsched/half,hetsched/petgraph,hetsched/wgpu";

pub fn main() -> Result<()> {
    let published = packages::published()?;
    let check = |cargo: &mut Command| {
        run(cargo.args(["--quiet", "--locked", "--features", FEATURES]).args(packages::selecting(&published)))
    };
    let rustup = |args: &[&str]| {
        let mut rustup = Command::new("rustup");
        rustup.args(args).current_dir(bench_support::workspace::root());
        rustup
    };
    let mut checked = Vec::new();
    for target in TARGETS {
        if run(&mut rustup(&["target", "add", target])).is_ok() {
            check(cargo().args(["check", "--target", target]))?;
            checked.push(target.to_owned());
        } else {
            println!("skipped: {target} could not be installed");
        }
    }
    let oldest = env!("CARGO_PKG_RUST_VERSION");
    if run(&mut rustup(&["toolchain", "install", "--no-self-update", "--profile", "minimal", oldest])).is_ok()
    {
        check(&mut rustup(&["run", oldest, "cargo", "check"]))?;
        checked.push(format!("Rust {oldest}"));
    } else {
        println!("skipped: Rust {oldest} could not be installed");
    }
    ensure!(!checked.is_empty(), "nothing could be checked");
    println!("compiles for: {}", checked.join(", "));
    Ok(())
}
