//! From the input to jobs: numbered, named, and looked up in the record.

use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::command::{Claims, Clashes, Filling, Template};
use crate::error::Result;
use crate::input::{Input, Portion};
use crate::state::{Record, Seen};

/// A longer name is cut. It is only for people, and a variable.
const LONGEST_NAME: usize = 1000;

/// The work of one command.
#[derive(Debug)]
pub(super) struct Job {
    /// From 1, in the order of the input.
    pub number: u64,
    pub name: String,
    pub portion: Portion,
    /// What the record knows it by.
    pub key: u64,
    /// A hash of its command and values.
    pub command: u64,
    /// Whether an earlier map has done it.
    pub is_done: bool,
    pub claims: Claims,
}

impl Job {
    pub fn filling(&self, slot: usize, cores: u32) -> Filling<'_> {
        Filling { values: &self.portion.values, number: self.number, slot, cores }
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        const EACH_VALUE: usize = 56;
        let values: usize = self.portion.values.iter().map(|value| EACH_VALUE + value.len()).sum();
        let block = self.portion.block.as_ref().map_or(0, |block| block.bytes.len() as usize);
        2 * size_of::<Self>() + self.name.len() + values + block
    }
}

pub(super) struct JobReader {
    pub input: Input,
    pub template: Arc<Template>,
    pub record: Arc<Record>,
    /// Whether jobs that are done are to be skipped.
    pub resumes: bool,
    /// Unless the user allows them.
    pub clashes: Option<Clashes>,
    /// How often each name has come, unless no job's key will be used.
    pub repeats: Option<Seen>,
    /// How many have been read.
    pub count: u64,
}

impl JobReader {
    pub fn next_job(&mut self) -> Result<Option<Job>> {
        let Some(portion) = self.input.next_portion()? else { return Ok(None) };
        self.count += 1;
        let mut name = match &portion.block {
            Some(block) => block.hash.to_le_bytes().into(),
            None => portion.values.join(&b','),
        };
        // An item that comes twice is done twice.
        if let Some(repeats) = &mut self.repeats {
            let repeat = repeats.update(xxh3_64(&name), |count| count.unwrap_or(0) + 1)?;
            if repeat > 1 {
                name.extend(format!(" ({repeat})").bytes());
            }
        }
        let key = self.record.key(&name);
        let name = if portion.block.is_some() {
            format!("block {}", self.count)
        } else {
            String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]).into()
        };
        let values = &portion.values;
        let line = self.template.fill_plainly(Filling { values, number: self.count, ..Filling::default() });
        let add_length = |hash, value: &Vec<u8>| xxh3_64_with_seed(&(value.len() as u64).to_le_bytes(), hash);
        let command = values.iter().fold(xxh3_64(&line), add_length);
        let claims = match &mut self.clashes {
            Some(clashes) => clashes.claim(values)?,
            None => Claims::default(),
        };
        let is_done = self.resumes && self.record.is_done(key, command, values)?;
        Ok(Some(Job { number: self.count, name, portion, key, command, is_done, claims }))
    }
}
