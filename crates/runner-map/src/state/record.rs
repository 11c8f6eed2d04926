//! One command's record: an entry for each item in each folder that the command was used in.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::files::Files;
use super::journal;
use super::table::{Place, Table, Words};
use crate::error::{Error, Result};

/// The stamp of an item that is not done.
pub(super) const NOT_DONE: u64 = 0;
/// The stamp of a success from a journal, which says only when that was.
pub(super) const FROM_JOURNAL: u64 = 1;
/// The key of the entry for an item that has none of its own.
pub(super) const TYPICAL: u64 = 0x9e37_79b9_7f4a_7c15;
/// No item has this name. Its entry's time is when a map began that may not have seen all its items.
const UNFINISHED: &[u8] = b"\0unfinished";

/// What an item took. Either is 0 if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub seconds: f32,
    pub bytes: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    /// A hash of the item's command and files as they were when it had succeeded.
    pub stamp: u64,
    /// When that was, in nanoseconds since 1970.
    pub time: u64,
    pub usage: Usage,
}

impl Entry {
    pub fn find(table: &Table, key: u64) -> io::Result<(Place, Option<Self>)> {
        let sane =
            |bits: u64| Some(f32::from_bits(bits as u32)).filter(|it| it.is_finite()).unwrap_or(0.0).max(0.0);
        let entry = |[stamp, time, used]: Words| Self {
            stamp,
            time,
            usage: Usage { seconds: sane(used), bytes: sane(used >> 32) },
        };
        table.find(key).map(|(place, words)| (place, words.map(entry)))
    }

    pub fn put(self, table: &Table, place: Place) -> io::Result<()> {
        let used = u64::from(self.usage.seconds.to_bits()) | u64::from(self.usage.bytes.to_bits()) << 32;
        table.put(place, [self.stamp, self.time, used])
    }
}

/// The folder that commands run in.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub path: PathBuf,
    /// When it was made, which tells it from an earlier one of that name. 0 if the file system does not say.
    pub made: u64,
}

impl Folder {
    pub fn current() -> Result<Self> {
        let path = std::env::current_dir().map_err(Error::io("find the current folder"))?;
        let made = path.metadata().and_then(|found| found.created()).map_or(0, nanoseconds);
        Ok(Self { path, made })
    }
}

/// An item's entry, as it was found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub key: u64,
    pub usage: Usage,
    place: Place,
    /// A hash of its command and folder.
    identity: u64,
}

/// A change to an item's entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Note(Place, Entry);

impl Ticket {
    /// Its files are looked at after the command, since that may have edited or moved them itself.
    pub fn success(&self, values: &[Vec<u8>]) -> Note {
        let stamp = self.stamp(Files::named_by(values));
        Note(self.place, Entry { stamp, time: nanoseconds(SystemTime::now()), usage: self.usage })
    }

    pub fn failure(&self) -> Note {
        Note(self.place, Entry { usage: self.usage, ..Entry::default() })
    }

    fn stamp(&self, files: Files) -> u64 {
        xxh3_64_with_seed(&files.hash.to_le_bytes(), self.identity).max(FROM_JOURNAL + 1)
    }
}

#[derive(Debug)]
pub(crate) struct Record {
    table: Table,
    path: PathBuf,
    may_write: bool,
    /// A hash of the folder's path.
    salt: u64,
    folder_made: u64,
    /// No success from before this counts.
    unfinished_since: u64,
    /// Whether the command means what it did when successes were kept in a journal.
    pub trusts_journal: bool,
}

impl Record {
    /// Where all that is kept of a command lies.
    pub fn home(state: &Path, line: &str) -> PathBuf {
        state.join(format!("{:016x}", xxh3_64(line.as_bytes())))
    }

    /// Unless `may_write`, nothing is left in `home`.
    pub fn open(home: &Path, folder: &Folder, may_write: bool) -> Result<Self> {
        let path = home.join("items");
        let table = match File::options().read(true).write(may_write).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && may_write => create(home, &path),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                tempfile::tempfile().and_then(|file| filled(file, home))
            }
            opened => opened.and_then(Table::open),
        };
        Ok(Self { may_write, ..Self::of(table, path, folder)? })
    }

    /// One that is gone when this process ends.
    pub fn temporary(folder: &Folder) -> Result<Self> {
        Self::of(tempfile::tempfile().and_then(Table::create), std::env::temp_dir(), folder)
    }

    fn of(table: io::Result<Table>, path: PathBuf, folder: &Folder) -> Result<Self> {
        let table = table.map_err(|cause| failure(&path, cause))?;
        let salt = xxh3_64(folder.path.to_string_lossy().as_bytes());
        let mut record = Self {
            table,
            path,
            may_write: true,
            salt,
            folder_made: folder.made,
            unfinished_since: 0,
            trusts_journal: false,
        };
        record.unfinished_since = record.find(record.key(UNFINISHED))?.1.unwrap_or_default().time;
        Ok(record)
    }

    pub fn key(&self, name: &[u8]) -> u64 {
        xxh3_64(name) ^ self.salt
    }

    /// Whether an item has succeeded with this command, and its files have not changed since.
    pub fn is_done(&self, key: u64, command: u64, values: &[Vec<u8>]) -> Result<bool> {
        let (place, Some(entry)) = self.find(key)? else { return Ok(false) };
        if entry.stamp == NOT_DONE || entry.time < self.unfinished_since {
            return Ok(false);
        }
        let files = Files::named_by(values);
        if entry.stamp == FROM_JOURNAL {
            return Ok(self.trusts_journal && files.changed.max(self.folder_made) <= entry.time);
        }
        Ok(entry.stamp == self.ticket(key, command, place, entry).stamp(files))
    }

    /// Notes that an item is to run, so that an earlier success no longer counts.
    pub fn take_up(&self, key: u64, command: u64) -> Result<Ticket> {
        let (place, entry) = self.find(key)?;
        let ticket = self.ticket(key, command, place, entry.unwrap_or_default());
        if entry.is_none_or(|entry| entry.stamp != NOT_DONE) {
            self.note(ticket.failure())?;
        }
        Ok(ticket)
    }

    fn ticket(&self, key: u64, command: u64, place: Place, entry: Entry) -> Ticket {
        let identity = xxh3_64_with_seed(&self.folder_made.to_le_bytes(), command);
        Ticket { key, usage: entry.usage, place, identity }
    }

    pub fn note(&self, Note(place, entry): Note) -> Result<()> {
        entry.put(&self.table, place).map_err(|cause| failure(&self.path, cause))
    }

    /// A map that starts afresh may be cut short before it has taken up all its items, and `--resume` must
    /// then run those too. So no earlier success counts until [`Record::finish_taking_up`].
    pub fn begin_taking_up(&self) -> Result<()> {
        self.replace(self.key(UNFINISHED), Entry { time: nanoseconds(SystemTime::now()), ..Entry::default() })
    }

    pub fn finish_taking_up(&self) -> Result<()> {
        self.replace(self.key(UNFINISHED), Entry { time: self.unfinished_since, ..Entry::default() })
    }

    /// A hash of the item that last gave its result this place.
    pub fn owner(&self, place: u64) -> Result<Option<u64>> {
        Ok(self.find(place ^ !self.salt)?.1.map(|entry| entry.stamp))
    }

    pub fn set_owner(&self, place: u64, owner: u64) -> Result<()> {
        if self.may_write {
            self.replace(place ^ !self.salt, Entry { stamp: owner, ..Entry::default() })
        } else {
            Ok(())
        }
    }

    /// What to expect of an item that has never run.
    pub fn typical(&self) -> Result<Usage> {
        Ok(self.find(TYPICAL)?.1.unwrap_or_default().usage)
    }

    pub fn set_typical(&self, usage: Usage) -> Result<()> {
        self.replace(TYPICAL, Entry { usage, ..Entry::default() })
    }

    fn replace(&self, key: u64, entry: Entry) -> Result<()> {
        self.note(Note(self.find(key)?.0, entry))
    }

    fn find(&self, key: u64) -> Result<(Place, Option<Entry>)> {
        Entry::find(&self.table, key).map_err(|cause| failure(&self.path, cause))
    }
}

/// The file appears whole or not at all. Another map may be making it too.
fn create(home: &Path, path: &Path) -> io::Result<Table> {
    fs::create_dir_all(home)?;
    let new = tempfile::NamedTempFile::new_in(home)?;
    let table = filled(new.as_file().try_clone()?, home)?;
    new.as_file().sync_data()?;
    match new.persist_noclobber(path) {
        Ok(_) => Ok(table),
        Err(_) if path.exists() => Table::open(File::options().read(true).write(true).open(path)?),
        Err(refused) => Err(refused.error),
    }
}

/// A new table, with what the journal in `home` has if there is one.
fn filled(file: File, home: &Path) -> io::Result<Table> {
    let table = Table::create(file)?;
    match File::open(home.join("map.journal")) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        opened => journal::import(&opened?, &table)?,
    }
    Ok(table)
}

fn failure(path: &Path, cause: io::Error) -> Error {
    Error::Io { action: format!("keep the record of items in {}", path.display()), cause }
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
