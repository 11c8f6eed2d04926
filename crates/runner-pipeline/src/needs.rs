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

/// `cores = { min, max }`, of which `"auto"` has neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CoreRange {
    /// The fewest cores; above 0.
    pub min: Option<u32>,
    /// The most; above 0, and not below `min`.
    pub max: Option<u32>,
}

impl CoreRange {
    /// Whether a key of `cores` is an end of the range, and not a kind of device.
    pub(crate) fn has_key(key: &str) -> bool {
        key == "min" || key == "max"
    }

    pub(crate) fn set(&mut self, key: &str, cores: u32) -> Result<(), &'static str> {
        if cores == 0 {
            return Err(
                "`min` and `max` must be above 0; leave out `min` to let a task that waits hold no core",
            );
        }
        *(if key == "min" { &mut self.min } else { &mut self.max }) = Some(cores);
        match (self.min, self.max) {
            (Some(min), Some(max)) if min > max => Err("`min` is above `max`"),
            _ => Ok(()),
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
    /// `memory_per_core`.
    MemoryPerCore,
    /// `timeout`.
    Timeout,
}

impl Need {
    /// Its name in a file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::MemoryPerCore => "memory_per_core",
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
            Need::Cores if kind.is_some_and(CoreRange::has_key) => {
                Count::deserialize(input).and_then(|cores| {
                    let range = self.extras_mut().core_range.get_or_insert_default();
                    range.set(kind.unwrap_or_default(), cores.0).map_err(serde::de::Error::custom)
                })
            }
            Need::Cores if kind.is_none_or(|kind| kind == "cpu") && is_auto(text) => {
                self.choose_cores();
                Ok(())
            }
            Need::Cores => Count::deserialize(input).map(|cores| set(&mut self.cores, kind, cores.0)),
            Need::Memory => Bytes::deserialize(input).map(|bytes| set(&mut self.memory, kind, bytes.0)),
            Need::MemoryPerCore => {
                Bytes::deserialize(input).map(|bytes| self.extras_mut().memory_per_core = bytes.0)
            }
            Need::Timeout => Timeout::deserialize(input).map(|seconds| self.timeout = Some(seconds.0)),
        };
        filled.map_err(|error| format!("`{}` is {}: {error}", open.need.key(), open.template))
    }

    /// Leaves its cores on a CPU to the plan.
    fn choose_cores(&mut self) {
        match &mut self.cores {
            Some(PerKind::Table(entries)) => entries.retain(|(kind, _)| kind != "cpu"),
            plain => *plain = None,
        }
        self.extras_mut().core_range.get_or_insert_default();
    }

    /// Whether it says that it holds no core on some kind of device.
    pub fn holds_no_cores(&self) -> bool {
        match &self.cores {
            Some(PerKind::Table(cores)) => cores.iter().any(|(kind, cores)| *cores == 0 && kind != "host"),
            plain => *plain == Some(PerKind::Plain(0)),
        }
    }
}

pub(crate) fn is_auto(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("auto")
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
