//! Compiles `preload/` into the shared library that the crate carries inside itself.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

const FLAGS: &[&str] = &[
    "--edition=2024",
    "--crate-type=cdylib",
    "--crate-name=read_tracer_preload",
    // Each page costs every traced process a little.
    "-Copt-level=s",
    "-Clto",
    "-Ccodegen-units=1",
    "-Cpanic=abort",
    "-Cstrip=symbols",
    // A cancelled thread unwinds through the hook that it was blocked in.
    "-Cforce-unwind-tables=yes",
    "-Ctarget-feature=-crt-static",
    // With no C library named, the few symbols that it uses have no version, and any C library serves.
    "-Clink-arg=-nostdlib",
    // One hook calls another directly, not whichever library has that name first.
    "-Clink-arg=-Wl,-Bsymbolic",
    // Each segment costs every traced process a system call.
    "-Crelro-level=off",
];

fn main() {
    for source in ["preload", "src/append.rs", "src/layout.rs", "src/program.rs"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let library = PathBuf::from(variable("OUT_DIR")).join("preload.so");
    fs::write(&library, "").expect("OUT_DIR is writable");
    let has_hooks = ["x86_64", "aarch64"].contains(&&*variable("CARGO_CFG_TARGET_ARCH"))
        && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64"
        && variable("CARGO_CFG_TARGET_ENDIAN") == "little";
    if variable("CARGO_CFG_TARGET_OS") != "linux" || !has_hooks {
        return;
    }

    // One segment less, with a linker that knows how.
    let mut output = compile(&library, &["-Clink-arg=-Wl,--no-rosegment"]);
    if !output.status.success() {
        output = compile(&library, &["-Clink-arg=-Wl,-z,noseparate-code"]);
    }
    let messages = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        messages.lines().for_each(|line| println!("cargo::warning={line}"));
        return;
    }
    // `cargo check` for another machine needs no linker for it.
    let lacks_linker = variable("TARGET") != variable("HOST") && messages.contains("error: link");
    assert!(lacks_linker, "cannot build the preloaded library:\n{messages}");
    println!("cargo::warning=there is no linker for {}, so tracing is left out", variable("TARGET"));
    fs::write(&library, "").expect("OUT_DIR is writable");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn compile(library: &Path, more_flags: &[&str]) -> Output {
    // The wrapper is how `cargo clippy` gets to see this code.
    let programs = [variable("RUSTC_WORKSPACE_WRAPPER"), variable("RUSTC")];
    let mut programs = programs.iter().filter(|program| !program.is_empty());
    let mut rustc = Command::new(programs.next().expect("cargo sets RUSTC"));
    rustc.args(programs).args(FLAGS).args(more_flags).args(["--target", &variable("TARGET")]);
    rustc.arg("preload/lib.rs").arg("-o").arg(library);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.output().expect("cargo has named a compiler that runs")
}
