//! The values that went into each recipe, so that a rerun can say which has changed.
//!
//! They may be secrets, so they lie apart from the journal, in a file that only its owner can read. They only
//! explain: a run does without them if that file cannot be read or written.

use std::io::Write;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{frames, log_file};
use crate::files::Digest;

/// Names, each with its value.
pub type Values = Vec<(String, String)>;

/// Variants are stored by position, so that of a later version goes last, and is passed over here.
#[derive(Serialize, Deserialize)]
enum Record {
    Version1(Digest, Values),
}

#[derive(Debug)]
pub(super) struct ValuesFile {
    path: PathBuf,
    /// Read when it is first needed.
    known: Option<FxHashMap<Digest, Values>>,
    unwritten: Vec<u8>,
}

impl ValuesFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, known: None, unwritten: Vec::new() }
    }

    pub fn get(&mut self, recipe: &Digest) -> Option<&Values> {
        let known = self.known.get_or_insert_with(|| {
            let bytes = log_file::read(&self.path).unwrap_or_default();
            let records = frames::decode(&bytes).map(|frame| frame.record);
            records.map(|Record::Version1(recipe, values)| (recipe, values)).collect()
        });
        known.get(recipe)
    }

    pub fn add(&mut self, recipe: Digest, values: Values) {
        frames::encode(&Record::Version1(recipe, values), &mut self.unwritten);
    }

    pub fn write(&mut self) {
        let bytes = std::mem::take(&mut self.unwritten);
        if !bytes.is_empty() {
            let _ = log_file::open_private(&self.path).and_then(|mut file| file.write_all(&bytes));
        }
    }

    /// Keeps only the values of these recipes.
    pub fn retain(&mut self, recipes: &FxHashSet<Digest>) {
        let Ok(bytes) = log_file::read(&self.path) else { return };
        let mut kept = Vec::new();
        for frame in frames::decode(&bytes) {
            let Record::Version1(recipe, _) = frame.record;
            if recipes.contains(&recipe) {
                kept.extend_from_slice(&bytes[frame.start..frame.end]);
            }
        }
        if kept.len() < bytes.len()
            && log_file::open_private(&self.path).is_ok_and(|file| file.set_len(0).is_ok())
        {
            self.unwritten.splice(..0, kept);
        }
    }
}
