//! What a task holds while it runs, and for how long.

use formats::syntax::{Bytes, Count, Timeout, Varied};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::TaskSpec;

/// A value that is written once, or as a table.
#[derive(Clone, Debug, PartialEq)]
pub enum PerKind<T> {
    /// A single value.
    Plain(T),
    /// Values under distinct keys.
    Table(Vec<(String, T)>),
}

impl<T> PerKind<T> {
    /// The table's value under this key. A plain value has no keys.
    pub fn entry(&self, key: &str) -> Option<&T> {
        match self {
            Self::Plain(_) => None,
            Self::Table(entries) => entries.iter().find(|(known, _)| known == key).map(|(_, value)| value),
        }
    }
}

impl<T, U: From<T>> From<Varied<'_, T>> for PerKind<U> {
    fn from(value: Varied<'_, T>) -> Self {
        match value {
            Varied::Plain(value) => Self::Plain(value.into()),
            table => Self::Table(table.into_table().unwrap_or_default()),
        }
    }
}

/// A key whose value may be a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// `cores`.
    Cores,
    /// `memory`.
    Memory,
    /// `timeout`.
    Timeout,
}

impl Need {
    /// Its name in a file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Timeout => "timeout",
        }
    }
}

/// A need that a placeholder gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenNeed {
    /// Which one.
    pub need: Need,
    /// Its key, if the need is a table.
    pub kind: Option<String>,
    /// The text with the placeholder.
    pub template: String,
}

impl TaskSpec {
    /// Gives a need the value that its template came to.
    ///
    /// # Errors
    /// If the text is no amount of that need.
    pub fn fill_need(&mut self, open: &OpenNeed, text: &str) -> Result<(), String> {
        let input = StrDeserializer::<Error>::new(text);
        let kind = open.kind.as_deref();
        let filled = match open.need {
            Need::Cores => Count::deserialize(input).map(|cores| set(&mut self.cores, kind, cores.0)),
            Need::Memory => Bytes::deserialize(input).map(|bytes| set(&mut self.memory, kind, bytes.0)),
            Need::Timeout => Timeout::deserialize(input).map(|seconds| self.timeout = Some(seconds.0)),
        };
        filled.map_err(|error| format!("`{}` is {}: {error}", open.need.key(), open.template))
    }

    /// Whether it says that it holds no core on some kind of device.
    pub fn holds_no_cores(&self) -> bool {
        match &self.cores {
            Some(PerKind::Table(cores)) => cores.iter().any(|(kind, cores)| *cores == 0 && kind != "host"),
            plain => *plain == Some(PerKind::Plain(0)),
        }
    }
}

fn set<T>(need: &mut Option<PerKind<T>>, kind: Option<&str>, value: T) {
    let Some(PerKind::Table(entries)) = need else {
        *need = Some(PerKind::Plain(value));
        return;
    };
    if let Some(entry) = entries.iter_mut().find(|entry| Some(entry.0.as_str()) == kind) {
        entry.1 = value;
    }
}
