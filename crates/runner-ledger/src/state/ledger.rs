//! A folder's log of who wrote each file, of hashes, and of the outputs that attempts are working on.
//!
//! All the folder's pipeline files share it. Its records are frames (see `frames.rs`). A damaged one is passed
//! over, which is safe: a file without a record counts as the user's, and its task as due.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::old::{OldClaim, OldFile};
use super::{frames, log_file};
use crate::error::{Error, Result};
use crate::files::{FileId, Files, Kind, Made, Maker, PathId, Stamp, Stat, Trust};

const VERSION: u64 = 2;
/// A shorter ledger is not worth compacting.
const FEW_RECORDS: usize = 1024;
/// About what a file's record takes.
const RECORD_BYTES: usize = 128;

/// An output that an attempt is about to write. It is recorded before anything is moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Its path.
    pub path: String,
    /// What was there.
    pub before: Option<Stat>,
    /// Where that goes, if it is moved or copied.
    pub aside: Option<String>,
    /// Whether the attempt edits it in place. Then `aside` is a copy, if one was made.
    pub is_copy: bool,
    /// When the run began, by the file system's clock.
    pub since: u64,
}

/// Variants are stored by position, so new ones go last. Version 1 has the first four.
#[derive(Debug, Serialize, Deserialize)]
enum Record<'a> {
    Version(u64),
    OldFile(&'a str, OldFile),
    OldClaimed(Maker, OldClaim),
    /// The task's claims are over.
    Released(Maker),
    /// All that is known of one file; this replaces earlier records of it.
    File {
        path: &'a str,
        made: Option<Made>,
        hashed: Option<Stamp>,
        /// What it says, if it is a link that a task made.
        link: Option<&'a str>,
    },
    Claimed(Maker, Claim),
}

/// What a ledger holds besides its files' records, and what is yet to be added to it.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub claims: FxHashMap<Maker, Vec<Claim>>,
    /// What version 1 knew. The successes of that time are judged by it.
    pub old_files: FxHashMap<FileId, (PathId, OldFile)>,
    records: usize,
    /// Claims and releases that have not been written.
    unwritten: Vec<u8>,
}

impl Ledger {
    /// Reads a ledger into the table. A missing one is empty.
    pub fn read(path: &Path, files: &mut Files) -> Result<Self> {
        let bytes = log_file::read(path)?;
        let mut ledger = Self::default();
        files.reserve(bytes.len() / RECORD_BYTES);
        for frame in frames::decode(&bytes) {
            ledger.records += 1;
            match frame.record {
                Record::Version(version) if version > VERSION => {
                    return Err(Error::newer(path, version, VERSION));
                }
                Record::Version(_) => {}
                Record::OldFile(path, old) => {
                    let path = files.path(path);
                    files.set_made(path, old.made.map(Made::from));
                    ledger.old_files.insert(files.file(path), (path, old));
                }
                Record::File { path, mut made, hashed, link } => {
                    let path = files.path(path);
                    let file = files.file(path);
                    if let Some(made) = &mut made
                        && made.stamp.trust == Trust::ThisRun
                    {
                        made.stamp.trust = Trust::Never;
                    }
                    files.set_made(path, made);
                    files.set_stamp(file, hashed);
                    if let Some(text) = link {
                        files.set_link_text(file, text);
                    }
                }
                Record::OldClaimed(maker, claim) => {
                    ledger.claims.entry(maker).or_default().push(claim.into())
                }
                Record::Claimed(maker, claim) => ledger.claims.entry(maker).or_default().push(claim),
                Record::Released(maker) => _ = ledger.claims.remove(&maker),
            }
        }
        files.take_unsaved();
        Ok(ledger)
    }

    pub fn claim(&mut self, maker: Maker, claim: Claim) {
        frames::encode(&Record::Claimed(maker, claim.clone()), &mut self.unwritten);
        self.claims.entry(maker).or_default().push(claim);
        self.records += 1;
    }

    pub fn release(&mut self, maker: Maker) {
        if self.claims.remove(&maker).is_some() {
            frames::encode(&Record::Released(maker), &mut self.unwritten);
            self.records += 1;
        }
    }

    /// The bytes to append. Files come first, so that a release is never stored without them.
    pub fn take_unwritten(&mut self, files: &mut Files) -> Vec<u8> {
        let mut paths = files.take_unsaved();
        paths.dedup();
        let mut bytes = Vec::new();
        for &path in &paths {
            encode_file(files, path, &mut bytes);
        }
        self.records += paths.len();
        bytes.append(&mut self.unwritten);
        bytes
    }

    pub fn header() -> Vec<u8> {
        let mut bytes = Vec::new();
        frames::encode(&Record::Version(VERSION), &mut bytes);
        bytes
    }

    /// The fewest records that say the same, if they are far fewer than there are.
    pub fn compacted(&self, files: &mut Files) -> Option<Vec<u8>> {
        let is_known = |&file: &_| files.made(file).is_some() || files.stored_stamp(file).is_some();
        let known: Vec<_> = files.all().filter(is_known).collect();
        if self.records <= FEW_RECORDS + (known.len() + self.old_files.len()) * 3 / 2 {
            return None;
        }
        let mut bytes = Self::header();
        for (&file, &(path, old)) in &self.old_files {
            let success = files.made(file).map(|made| made.success);
            if old.made.map(|made| made.success) == success {
                frames::encode(&Record::OldFile(files.text(path), old), &mut bytes);
            }
        }
        for file in known {
            let path = files.made_as(file).unwrap_or(file.shortest_path());
            encode_file(files, path, &mut bytes);
        }
        for (&maker, claims) in &self.claims {
            for claim in claims {
                frames::encode(&Record::Claimed(maker, claim.clone()), &mut bytes);
            }
        }
        Some(bytes)
    }
}

fn encode_file(files: &mut Files, path: PathId, bytes: &mut Vec<u8>) {
    let file = files.file(path);
    let made = files.made(file).copied();
    let is_link = made.is_some_and(|made| made.stamp.stat.kind == Kind::Link);
    let record = Record::File {
        path: files.text(files.made_as(file).unwrap_or(path)),
        made,
        hashed: files.stored_stamp(file),
        link: if is_link { files.link_text(file) } else { None },
    };
    frames::encode(&record, bytes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Origin;

    const MAKER: Maker = Maker { pipeline: 1, task: 2, task_type: 3 };
    const STAT: Stat = Stat { size: 4, time: 5, ..Stat::bare(Kind::File) };
    const STAMP: Stamp = Stamp { stat: STAT, hash: Some([6; 32]), trust: Trust::Boot(9) };
    const MADE: Made =
        Made { maker: MAKER, success: 7, origin: Origin::Adopted, stamp: STAMP, is_left_over: false };

    fn claim() -> Claim {
        Claim { path: "c".into(), before: Some(STAT), aside: Some("d".into()), is_copy: false, since: 8 }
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
        frames::encode(&Record::Claimed(MAKER, claim()), &mut bytes);
        frames::encode(&Record::Released(MAKER), &mut bytes);
        for path in ["a", "b"] {
            frames::encode(&Record::File { path, made: Some(MADE), hashed: None, link: None }, &mut bytes);
        }
        frames::encode(&Record::Claimed(MAKER, claim()), &mut bytes);
        bytes
    }

    #[test]
    fn ledgers_of_both_versions_open() {
        let unread = Made { stamp: Stamp::unread(STAT), ..MADE };
        assert_eq!(
            read(include_bytes!("../../tests/v1.ledger")).unwrap(),
            ([Some(unread); 2], vec![claim()])
        );
        assert_eq!(read(include_bytes!("../../tests/v2.ledger")).unwrap(), ([Some(MADE); 2], vec![claim()]));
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
        frames::encode(&Record::Version(3), &mut bytes);
        assert!(read(&bytes).unwrap_err().to_string().contains("has version 3"));
    }
}
