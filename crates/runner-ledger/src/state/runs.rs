//! The list of a pipeline's earlier runs: one line of JSON for each.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::log_file;
use crate::error::{Error, Result};

/// That of the lines that are written.
pub const VERSION: u32 = 1;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Every wanted task is done, or would be.
    Succeeded,
    /// A task failed, or the run could not go on.
    Failed,
    /// A signal ended it early.
    Interrupted,
}

/// A run that started or restored at least one task, and was not killed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    /// The version of this line.
    pub version: u32,
    /// When it began, in seconds since 1970.
    pub began: u64,
    /// How long it took.
    pub seconds: f64,
    /// How it ended.
    pub ending: Ending,
    /// How many tasks succeeded.
    pub succeeded: usize,
    /// How many failed.
    pub failed: usize,
    /// How many were up to date.
    pub up_to_date: usize,
    /// How many were restored from the cache.
    #[serde(default)]
    pub restored: usize,
    /// The targets that it was given.
    pub targets: Vec<String>,
    /// The values that its parameters had.
    pub params: std::collections::BTreeMap<String, String>,
}

/// Adds a run. Its parameters may be secrets, so only the owner can read the file.
///
/// # Errors
/// The file cannot be written.
pub fn append(path: &Path, run: &PastRun) -> Result<()> {
    let line = serde_json::to_string(run).expect("every field can be encoded");
    // The line break comes first, so that a torn line does not spoil the next.
    let written =
        log_file::open_private(path).and_then(|mut file| file.write_all(format!("\n{line}").as_bytes()));
    written.map_err(Error::state(path))
}

/// Oldest first. A damaged line is passed over.
pub fn read(path: &Path) -> Vec<PastRun> {
    let bytes = std::fs::read(path).unwrap_or_default();
    bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}
