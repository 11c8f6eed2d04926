//! A folder's log of who wrote each file, and of the outputs that attempts are working on.
//!
//! All the folder's pipeline files share it. A record is a marker, its length in four bytes, its
//! fields in postcard's encoding, and their XXH3 hash. A damaged record is passed over, which is
//! safe: a file without one counts as the user's, and its task as due.

use std::io::Read;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::log_file::open_to_read;
use crate::error::{Error, Result};
use crate::files::{Files, Made, Maker, PathId, Stamp, Stat};

const VERSION: u64 = 1;
/// No UTF-8 text holds these bytes.
const MARKER: [u8; 2] = [0xF8, 0xFE];
const LONGEST_RECORD: usize = 1 << 16;
/// A shorter ledger is not worth compacting.
const FEW_RECORDS: usize = 1024;

/// An output that an attempt is about to write. It is recorded before anything is moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub path: String,
    /// What was there.
    pub before: Option<Stat>,
    /// Where that goes, if it is moved.
    pub aside: Option<String>,
    /// When the run began, by the file system's clock.
    pub since: u64,
}

/// Variants are stored by position, so new ones go last.
#[derive(Debug, Serialize, Deserialize)]
enum Record<'a> {
    Version(u64),
    /// All that is known of one file; this replaces earlier records of it.
    File {
        path: &'a str,
        made: Option<Made>,
        hashed: Option<Stamp>,
    },
    Claimed(Maker, Claim),
    /// The task's claims are over.
    Released(Maker),
}

/// What a ledger holds besides its files' records, and what is yet to be added to it.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub claims: FxHashMap<Maker, Vec<Claim>>,
    records: usize,
    /// Claims and releases that have not been written.
    unwritten: Vec<u8>,
}

impl Ledger {
    /// Reads a ledger into the table. A missing one is empty.
    pub fn read(path: &Path, files: &mut Files) -> Result<Self> {
        let (mut ledger, mut bytes) = (Self::default(), Vec::new());
        if let Some(mut file) = open_to_read(path)? {
            file.read_to_end(&mut bytes).map_err(Error::file("read", path))?;
        }
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let Some((record, after)) = decode(rest) else {
                rest = &rest[1..];
                continue;
            };
            (rest, ledger.records) = (after, ledger.records + 1);
            match record {
                Record::Version(VERSION) => {}
                Record::Version(version) => return Err(Error::newer(path, version, VERSION)),
                Record::File { path, made, hashed } => {
                    let path = files.path(path);
                    let file = files.file(path);
                    files.set_made(path, made);
                    files.set_stamp(file, hashed);
                }
                Record::Claimed(maker, claim) => ledger.claims.entry(maker).or_default().push(claim),
                Record::Released(maker) => _ = ledger.claims.remove(&maker),
            }
        }
        files.take_unsaved();
        Ok(ledger)
    }

    pub fn claim(&mut self, maker: Maker, claim: Claim) {
        encode(&Record::Claimed(maker, claim.clone()), &mut self.unwritten);
        self.claims.entry(maker).or_default().push(claim);
        self.records += 1;
    }

    pub fn release(&mut self, maker: Maker) {
        if self.claims.remove(&maker).is_some() {
            encode(&Record::Released(maker), &mut self.unwritten);
            self.records += 1;
        }
    }

    /// The bytes to append. Files come first, so that a release is never stored without them.
    pub fn take_unwritten(&mut self, files: &mut Files) -> Vec<u8> {
        let (mut bytes, mut paths) = (Vec::new(), files.take_unsaved());
        paths.dedup();
        for &path in &paths {
            encode_file(files, path, &mut bytes);
        }
        self.records += paths.len();
        bytes.append(&mut self.unwritten);
        bytes
    }

    pub fn header() -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(&Record::Version(VERSION), &mut bytes);
        bytes
    }

    /// The fewest records that say the same, if they are far fewer than there are.
    pub fn compacted(&self, files: &mut Files) -> Option<Vec<u8>> {
        let is_known = |&file: &_| files.made(file).is_some() || files.stored_stamp(file).is_some();
        let known: Vec<_> = files.all().filter(is_known).collect();
        if self.records <= FEW_RECORDS + 2 * known.len() {
            return None;
        }
        let mut bytes = Self::header();
        for file in known {
            let path = files.made_as(file).unwrap_or(file.shortest_path());
            encode_file(files, path, &mut bytes);
        }
        for (&maker, claims) in &self.claims {
            claims.iter().for_each(|claim| encode(&Record::Claimed(maker, claim.clone()), &mut bytes));
        }
        Some(bytes)
    }
}

fn encode_file(files: &mut Files, path: PathId, bytes: &mut Vec<u8>) {
    let file = files.file(path);
    let (made, hashed) = (files.made(file).copied(), files.stored_stamp(file));
    encode(&Record::File { path: files.text(files.made_as(file).unwrap_or(path)), made, hashed }, bytes);
}

fn encode(record: &Record<'_>, bytes: &mut Vec<u8>) {
    let fields = postcard::to_allocvec(record).expect("every field can be encoded");
    bytes.extend(MARKER.into_iter().chain((fields.len() as u32).to_le_bytes()));
    bytes.extend_from_slice(&fields);
    bytes.extend(xxh3_64(&fields).to_le_bytes());
}

/// The record that `bytes` begin with, and what follows it.
fn decode(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let (length, rest) = bytes.strip_prefix(&MARKER)?.split_first_chunk()?;
    let length = Some(u32::from_le_bytes(*length) as usize).filter(|&length| length <= LONGEST_RECORD)?;
    let (fields, rest) = rest.split_at_checked(length)?;
    let (hash, rest) = rest.split_first_chunk()?;
    (u64::from_le_bytes(*hash) == xxh3_64(fields)).then_some(())?;
    Some((postcard::from_bytes(fields).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::{Kind, Origin};

    const MAKER: Maker = Maker { pipeline: 1, task: 2, task_type: 3 };
    const STAT: Stat = Stat { kind: Kind::File, size: 4, time: 5 };
    const STAMP: Stamp = Stamp { stat: STAT, hash: Some(6) };
    const MADE: Made =
        Made { maker: MAKER, success: 7, origin: Origin::Adopted, stamp: STAMP, stands_for: Some(STAMP) };

    fn claim() -> Claim {
        Claim { path: "c".into(), before: Some(STAT), aside: Some("d".into()), since: 8 }
    }

    /// The records of `a` and `b`, and the open claims.
    fn read(bytes: &[u8]) -> Result<([Option<Made>; 2], Vec<Claim>)> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ledger"), bytes).unwrap();
        let mut files = Files::new(folder.path().into());
        let mut ledger = Ledger::read(&folder.path().join("ledger"), &mut files)?;
        let made = ["a", "b"].map(|path| files.find(path)).map(|file| files.made(file).copied());
        Ok((made, ledger.claims.remove(&MAKER).unwrap_or_default()))
    }

    fn story() -> Vec<u8> {
        let mut bytes = Ledger::header();
        encode(&Record::Claimed(MAKER, claim()), &mut bytes);
        encode(&Record::Released(MAKER), &mut bytes);
        for path in ["a", "b"] {
            encode(&Record::File { path, made: Some(MADE), hashed: None }, &mut bytes);
        }
        encode(&Record::Claimed(MAKER, claim()), &mut bytes);
        bytes
    }

    #[test]
    fn a_version_1_ledger_opens() {
        assert_eq!(read(include_bytes!("../../tests/v1.ledger")).unwrap(), ([Some(MADE); 2], vec![claim()]));
    }

    #[test]
    fn a_damaged_byte_costs_at_most_its_own_record() {
        for at in 0..story().len() {
            let mut bytes = story();
            bytes[at] ^= 0x55;
            let (made, claims) = read(&bytes).unwrap();
            assert!(made.iter().flatten().all(|made| *made == MADE));
            assert!(made.iter().flatten().count() + claims.len() >= 2, "byte {at}");
        }
    }

    #[test]
    fn a_later_version_is_refused() {
        let mut bytes = Vec::new();
        encode(&Record::Version(2), &mut bytes);
        assert!(read(&bytes).unwrap_err().to_string().contains("has version 2"));
    }
}
