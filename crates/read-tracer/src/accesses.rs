//! The result of a trace.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a command did under the roots. Paths are absolute, begin with a root as it was given, and are sorted by
/// their bytes. Links under a root are not resolved. What a path names may since have gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accesses {
    /// Opened for reading, run, loaded, linked to or moved away, before the command itself had made it.
    /// A file whose time `make` or `ninja` has taken counts too.
    /// A Python module that is cached under `PYTHONPYCACHEPREFIX` is given as its source.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<PathBuf>,
    /// Files, folders and links that the command made: it created or emptied them, or moved its own there.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<PathBuf>,
    /// Opened for writing with whatever was there kept, as by `>>`, `touch` or a database; or moved there
    /// from a file that the command did not make.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub updated: Vec<PathBuf>,
    /// Given another mode, owner or time by its path, or linked to, and not made by the command.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub retouched: Vec<PathBuf>,
    /// Removed or moved away, before the command itself had made it.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<PathBuf>,
    /// Not found when it was opened for reading or listing, or when it was last tested for, and not made by the
    /// command afterwards.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<PathBuf>,
    /// Files and folders that were there when it last tested for them, and that it has not read, written or listed.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub present: Vec<PathBuf>,
    /// Folders that it listed, and had not made.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<PathBuf>,
    /// Folders that were listed only as Python's import system does it: by `listdir`, just after `stat`.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub searched: Vec<PathBuf>,
    /// Programs that could not be traced, named as they were started, wherever they lie; or a call
    /// of the C library's that could not be followed.
    #[serde(with = "any_bytes", skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<PathBuf>,
}

impl Accesses {
    /// Whether every process was seen.
    pub fn is_complete(&self) -> bool {
        self.unseen.is_empty()
    }
}

/// Serde refuses a path that is not Unicode. Here it is written as its bytes, in formats such as JSON.
mod any_bytes {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Spelling<Text, Bytes> {
        Text(Text),
        Bytes(Bytes),
    }

    pub fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(|path| match path.to_str() {
            Some(text) => Spelling::Text(text),
            None => Spelling::Bytes(path.as_os_str()),
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
        let spellings = Vec::<Spelling<String, OsString>>::deserialize(deserializer)?;
        let path = |spelling| match spelling {
            Spelling::Text(text) => PathBuf::from(text),
            Spelling::Bytes(bytes) => PathBuf::from(bytes),
        };
        Ok(spellings.into_iter().map(path).collect())
    }
}
