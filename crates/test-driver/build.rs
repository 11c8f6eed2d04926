//! Compiles the stand-in libraries. Cargo cannot yet make a test depend on a `cdylib`.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=libcuda");
    println!("cargo::rerun-if-changed=libnvml");
    if var("CARGO_CFG_TARGET_OS").unwrap() == "linux" {
        compile("libcuda/lib.rs", "driver.so");
        compile("libcuda/empty.rs", "empty.so");
        compile("libcuda/stub.rs", "stub.so");
        compile("libnvml/lib.rs", "nvml.so");
    }
}

fn compile(source: &str, library: &str) {
    let mut rustc = Command::new(var("RUSTC").unwrap());
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Copt-level=1", "-Cstrip=debuginfo", source]);
    rustc.args(["--target", &var("TARGET").unwrap()]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg("-o").arg(Path::new(&var("OUT_DIR").unwrap()).join(library));
    assert!(rustc.status().unwrap().success(), "cannot compile {source}");
}
