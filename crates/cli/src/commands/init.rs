//! `hetsched init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::exit::Outcome;
use crate::pipeline::DEFAULT_FILE;
use crate::terminal;

const STARTER: &str = include_str!("starter.toml");
/// The starter's first line points editors to this file.
const SCHEMA: &str = "hetsched.schema.json";

/// Write a commented starter pipeline, and beside it the schema that gives editors completion
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write, or a folder for it; nothing is ever overwritten
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
}

pub fn main(Args { mut file }: Args, json: bool) -> Outcome {
    if file.is_dir() {
        file.push(DEFAULT_FILE);
    }
    let name = file.display();
    ensure!(file.extension().is_some_and(|ext| ext.eq_ignore_ascii_case("toml")), "{name} must end in .toml");
    ensure!(create(&file, STARTER)?, "{name} already exists; name another file");
    let schema = file.with_file_name(SCHEMA);
    create(&schema, ::pipeline::JSON_SCHEMA)?;
    if json {
        terminal::print_json(
            &serde_json::json!({ "file": name.to_string(), "schema": schema.display().to_string() }),
        )?;
    } else {
        writeln!(std::io::stdout(), "wrote {name}; try it with: hetsched run {name}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes a file unless it exists, and tells whether it did.
fn create(path: &Path, text: &str) -> Result<bool> {
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).with_context(|| format!("cannot write {}", path.display())),
    }
}
