//! `hetsched schema`.

use std::io::Write;
use std::process::ExitCode;

use crate::exit::Outcome;

/// Print the JSON Schema of pipeline and problem files, for editors
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  hetsched schema > hetsched.schema.json
  then begin a TOML file with the line  #:schema ./hetsched.schema.json")]
pub struct Args {}

pub fn main(_args: Args, _json: bool) -> Outcome {
    std::io::stdout().write_all(::pipeline::JSON_SCHEMA.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
