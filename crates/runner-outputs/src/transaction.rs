//! What was done to a task's outputs before its command started.

use ledger::files::{Digest, FileId, Files, Kind, Observed, Stat};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Found;

/// A task's outputs between [`prepare`](super::prepare) and the end of its attempt.
#[derive(Debug, Default)]
pub struct Transaction {
    /// The outputs that were looked at. Of any other, nothing is known.
    pub(crate) looked_at: FxHashSet<FileId>,
    /// What stayed in place.
    pub(crate) stayed: FxHashMap<FileId, Observed>,
    /// The outputs that the task edits in place.
    pub(crate) edited: FxHashSet<FileId>,
    pub(crate) moved: Vec<Moved>,
    pub(crate) copies: Vec<Copied>,
    /// A file that was born before this is not the attempt's own work.
    pub(crate) since: u64,
    /// Whether the command never began, so that no file is its work.
    pub has_not_begun: bool,
}

/// An old output, or a part of one, that is out of the way for now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Moved {
    pub path: String,
    pub aside: String,
    /// It and all that is in it.
    #[serde(default)]
    pub contents: Vec<OldEntry>,
    pub has_links: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OldEntry {
    /// What follows the part's path in its own; empty, or with a `/` first.
    pub below: String,
    /// A folder's has its mode too.
    pub stat: Stat,
    pub hash: Option<Digest>,
    /// Whether it was as its record says.
    pub was_as_made: bool,
    /// Whether the last success of this task left it so.
    pub is_tasks: bool,
}

/// A copy of a file that the task edits in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Copied {
    pub path: String,
    pub aside: String,
}

impl Transaction {
    /// Whether no output has been looked at.
    pub fn is_empty(&self) -> bool {
        self.looked_at.is_empty()
    }

    /// The size of the old outputs.
    pub fn old_bytes(&self) -> u64 {
        self.moved.iter().flat_map(|moved| &moved.contents).map(|old| old.stat.size).sum()
    }

    pub(crate) fn is_untouched(&self, found: Found) -> bool {
        self.stayed.get(&found.file).is_some_and(|before| {
            before.stat.is_like(found.seen.stat)
                && (found.seen.stat.kind != Kind::File || before.changed == found.seen.changed)
        })
    }

    /// Whether a file came into being during the attempt, and was not just moved here.
    pub(crate) fn is_new(&self, found: Found) -> bool {
        !self.has_not_begun
            && !self.stayed.contains_key(&found.file)
            && (found.seen.born == 0 || found.seen.born >= self.since)
    }
}

/// A [`Transaction`] with names in place of ids, for an attempt that outlives its run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PortableTransaction {
    looked_at: Vec<String>,
    stayed: Vec<(String, Observed)>,
    edited: Vec<String>,
    moved: Vec<Moved>,
    #[serde(default)]
    copies: Vec<Copied>,
    since: u64,
}

impl PortableTransaction {
    /// The transaction with the names of its files.
    pub fn of(transaction: &Transaction, files: &Files) -> Self {
        let name = |file: &FileId| files.name(*file).to_owned();
        Self {
            looked_at: transaction.looked_at.iter().map(name).collect(),
            stayed: transaction.stayed.iter().map(|(file, seen)| (name(file), *seen)).collect(),
            edited: transaction.edited.iter().map(name).collect(),
            moved: transaction.moved.clone(),
            copies: transaction.copies.clone(),
            since: transaction.since,
        }
    }

    /// The transaction again, for another run's table of files.
    pub fn restore(self, files: &mut Files) -> Transaction {
        Transaction {
            looked_at: self.looked_at.iter().map(|name| files.find(name)).collect(),
            stayed: self.stayed.iter().map(|(name, seen)| (files.find(name), *seen)).collect(),
            edited: self.edited.iter().map(|name| files.find(name)).collect(),
            moved: self.moved,
            copies: self.copies,
            since: self.since,
            has_not_begun: false,
        }
    }
}
