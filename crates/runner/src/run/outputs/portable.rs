//! A preparation in a form that another run can read, for an attempt that outlives this one.

use serde::{Deserialize, Serialize};

use super::{Moved, Preparation};
use crate::files::{FileId, Files, Observed};

/// A [`Preparation`] with names in place of ids.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PortablePreparation {
    looked_at: Vec<String>,
    stayed: Vec<(String, Observed)>,
    edited: Vec<String>,
    moved: Vec<Moved>,
    since: u64,
}

impl PortablePreparation {
    pub fn of(preparation: &Preparation, files: &Files) -> Self {
        let name = |file: &FileId| files.name(*file).to_owned();
        Self {
            looked_at: preparation.looked_at.iter().map(name).collect(),
            stayed: preparation.stayed.iter().map(|(file, seen)| (name(file), *seen)).collect(),
            edited: preparation.edited.iter().map(name).collect(),
            moved: preparation.moved.clone(),
            since: preparation.since,
        }
    }

    pub fn restore(self, files: &mut Files) -> Preparation {
        Preparation {
            has_taken_input: false,
            looked_at: self.looked_at.iter().map(|name| files.find(name)).collect(),
            stayed: self.stayed.iter().map(|(name, seen)| (files.find(name), *seen)).collect(),
            edited: self.edited.iter().map(|name| files.find(name)).collect(),
            moved: self.moved,
            since: self.since,
        }
    }
}
