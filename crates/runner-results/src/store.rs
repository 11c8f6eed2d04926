//! The file of results: a line of JSON for each record. It holds parameters, so only its owner can read it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) const VERSION: u32 = 1;

/// A result as it was recorded. A later record with its `id` takes its place.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stored {
    /// The hash of its manifest and its metrics.
    pub id: String,
    /// The hash of the success and the files of metrics, by which a run knows that it has been recorded.
    pub mark: u64,
    /// The hash of what it says about its values and sources. These can change while its result stays the same.
    #[serde(default)]
    pub labels: u64,
    /// Those of the success.
    pub serial: u64,
    pub execution: u64,
    pub task: String,
    /// The name of its entry, and its type.
    pub groups: Vec<String>,
    pub params: Map<String, Value>,
    pub item: Map<String, Value>,
    pub metrics: Map<String, Value>,
    pub error: Option<String>,
    /// The ids of the [`Sources`] of it and of all tasks before it.
    pub sources: Vec<u64>,
    pub seconds: Option<f64>,
    pub commit: Option<String>,
    /// In hexadecimal, if it uses the cache.
    pub cache_key: Option<String>,
    /// Its outputs as it spells them, and which of those are temporary.
    pub outputs: Vec<String>,
    pub temps: Vec<String>,
    /// Where those lead that must be there.
    pub lasting: Vec<String>,
}

/// Files that no task made, each with the start of its hash. Rows share these lists.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub id: u64,
    pub files: BTreeMap<String, String>,
}

/// That a file changed while a result's command ran. This may be found out after its row was stored.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Disturbance {
    /// That of the row.
    pub mark: u64,
    pub file: String,
}

/// It has one of the three. A reader that needs less names types with fewer fields.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Line<R = Stored, S = Sources> {
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<S>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disturbance: Option<Disturbance>,
}

impl Line {
    pub const EMPTY: Self = Self { version: VERSION, row: None, sources: None, disturbance: None };

    /// The line break comes first, so that a torn line does not spoil the next.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.push(b'\n');
        serde_json::to_writer(bytes, self).expect("every key is text");
    }
}

pub(crate) fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    ledger::state::open_private(path)?.write_all(bytes)
}

/// Oldest first. A damaged line is passed over.
pub(crate) fn read<R: DeserializeOwned, S: DeserializeOwned>(path: &Path) -> io::Result<Vec<Line<R, S>>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let bytes = match fresh::find(path, std::fs::read) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    let mut lines = Vec::new();
    for text in bytes.split(|&byte| byte == b'\n') {
        match serde_json::from_slice::<Line<R, S>>(text) {
            Ok(line) if line.version == VERSION => lines.push(line),
            _ if serde_json::from_slice(text).is_ok_and(|line: Versioned| line.version > VERSION) => {
                return Err(io::Error::other("a later hetsched has written it; upgrade this one"));
            }
            _ => {}
        }
    }
    Ok(lines)
}
