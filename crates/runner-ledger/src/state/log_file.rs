//! A file that records are only ever added to, until it is replaced as a whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// A file that does not exist is `None`.
pub(super) fn open_to_read(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        file => file.map(Some).map_err(Error::file("read", path)),
    }
}

#[derive(Debug)]
pub(super) struct LogFile {
    file: File,
    path: PathBuf,
    /// Records after a torn one would be out of step, so none are written.
    torn: bool,
}

impl LogFile {
    /// Opens or creates a file, and cuts it to `length` if that is given.
    pub fn open(path: &Path, length: Option<u64>) -> Result<Self> {
        let open = || {
            let file = File::options().create(true).append(true).open(path)?;
            length.map_or(Ok(()), |length| file.set_len(length)).map(|()| file)
        };
        Ok(Self { file: open().map_err(Error::state(path))?, path: path.into(), torn: false })
    }

    /// Replaces a file, so that a crash leaves either the old one or the new one.
    pub fn replace(path: &Path, bytes: &[u8]) -> Result<Self> {
        let replace = || -> io::Result<()> {
            let draft = path.with_extension("draft");
            let mut file = File::create(&draft)?;
            file.write_all(bytes)?;
            file.sync_data()?;
            fs::rename(draft, path)
        };
        replace().map_err(Error::state(path))?;
        Self::open(path, None)
    }

    /// Hands bytes to the kernel, where they outlive this process.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match self.torn {
            true => Err(io::Error::other("an earlier write failed")),
            false => self.file.write_all(bytes),
        };
        self.torn = written.is_err();
        written.map_err(Error::state(&self.path))
    }

    /// Makes what was appended outlive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(Error::state(&self.path))
    }
}
