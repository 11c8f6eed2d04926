//! The formats that can be read, and telling them apart.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jiter::serde::JiterDeserializer;
use serde::Deserializer;
use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};

use crate::Error;
use crate::error::Quoted;
use crate::values::Text;

/// A file format that holds a task graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A problem, machine or pipeline in JSON, or whichever other format its top-level keys show.
    Json,
    /// A problem, machine or pipeline in TOML.
    Toml,
    /// Whitespace-separated matrices of costs and bytes.
    Matrix,
    /// WfCommons workflow instances, versions 1.0 to 1.5.
    WfFormat,
    /// Pegasus DAX, with runtimes and file sizes.
    Dax,
    /// Graphviz DOT, with `size` or `Weight` attributes.
    Dot,
    /// The Standard Task Graph Set.
    Stg,
    /// SAGA and DAGBench JSON.
    Saga,
    /// Three CSV matrices: connectivity, execution times and bandwidths.
    Csv,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] = &[
        Self::Json,
        Self::Toml,
        Self::Matrix,
        Self::WfFormat,
        Self::Dax,
        Self::Dot,
        Self::Stg,
        Self::Saga,
        Self::Csv,
    ];

    /// The name that [`str::parse`] accepts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Toml => "toml",
            Self::Matrix => "matrix",
            Self::WfFormat => "wfformat",
            Self::Dax => "dax",
            Self::Dot => "dot",
            Self::Stg => "stg",
            Self::Saga => "saga",
            Self::Csv => "csv",
        }
    }

    /// The format that a file's extension stands for, in any letter case.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "txt" => Some(Self::Matrix),
            "xml" => Some(Self::Dax),
            "gv" => Some(Self::Dot),
            extension => extension.parse().ok(),
        }
    }

    /// The other files that reading `path` in this format opens. Only a CSV graph has any.
    pub fn companions(self, path: impl AsRef<Path>) -> Vec<PathBuf> {
        match self {
            Self::Csv => crate::foreign::csv::siblings(path.as_ref()).map(Vec::from).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// Which JSON format this is. Reads no further than the first key that tells.
    pub(crate) fn of_json(text: &str) -> Self {
        let mut found = None;
        // The reader that is chosen reports syntax errors. SAGA's `network` may hold `Infinity`.
        let mut json = JiterDeserializer::new(text.as_bytes()).with_allow_inf_nan();
        let _ = json.deserialize_map(TellingKey(&mut found));
        found.unwrap_or(Self::Json)
    }

    pub(crate) fn names() -> String {
        Self::ALL.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
    }
}

struct TellingKey<'a>(&'a mut Option<Format>);

impl<'de> Visitor<'de> for TellingKey<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<Text<'_>>()? {
            *self.0 = Some(match &*key {
                "tasks" | "edges" | "devices" | "links" => Format::Json,
                "schemaVersion" | "workflow" => Format::WfFormat,
                "task_graph" => Format::Saga,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            });
            return Err(A::Error::custom("seen enough"));
        }
        Ok(())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            Error::new(format!("unknown format {}; choose from {}", Quoted(name), Self::names()))
        })
    }
}
