//! Builds the `hetsched` command for the wheel. maturin builds a module or a program, but not both.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

/// maturin sets this, and a plain Cargo build does not.
const BUILDING_WHEEL: &str = "PYO3_BUILD_EXTENSION_MODULE";
/// The full path of a command that is built already, to pack in place of a new one.
const PREBUILT: &str = "HETSCHED_BINARY";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={BUILDING_WHEEL}");
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    if env::var_os(BUILDING_WHEEL).is_none() {
        return Ok(());
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("no OUT_DIR")?);
    let name = if env::var_os("CARGO_CFG_WINDOWS").is_some() { "hetsched.exe" } else { "hetsched" };
    let binary = match env::var_os(PREBUILT) {
        Some(path) => PathBuf::from(path),
        None => build_command(&out.join("target"))?.join(name),
    };
    println!("cargo::rerun-if-changed={}", binary.display());
    std::fs::create_dir_all(out.join("scripts"))?;
    std::fs::copy(&binary, out.join("scripts").join(name))
        .map_err(|error| format!("cannot copy {}: {error}", binary.display()))?;
    Ok(())
}

/// Gives the folder that holds the command. The outer Cargo has locked its own target folder.
/// The inner one inherits its linker, so the command needs no newer C library than the module.
fn build_command(target_folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for source in ["..", "../../Cargo.toml", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let status = Command::new(env::var_os("CARGO").ok_or("no CARGO")?)
        .args(["build", "--locked", "--package", "hetsched-cli", "--target", &target])
        .args((profile == "release").then_some("--release"))
        .arg("--target-dir")
        .arg(target_folder)
        .status()?;
    if !status.success() {
        return Err(format!("building the hetsched command ended with {status}").into());
    }
    Ok(target_folder.join(target).join(profile))
}
