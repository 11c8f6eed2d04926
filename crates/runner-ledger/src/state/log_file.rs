//! A file that records are only ever added to, until it is replaced as a whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// A file that does not exist is empty.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        bytes => bytes.map_err(Error::file("read", path)),
    }
}

/// Opens a file for appending, and lets only its owner read it.
///
/// # Errors
/// It cannot be opened.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.create(true).append(true).open(path)?;
    // An earlier release may have created it. A file system without modes refuses, and hides nothing anyway.
    #[cfg(unix)]
    let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
    Ok(file)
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
            if let Some(length) = length {
                file.set_len(length)?;
            }
            Ok(file)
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
        let written = if self.torn {
            Err(io::Error::other("an earlier write failed"))
        } else {
            self.file.write_all(bytes)
        };
        self.torn = written.is_err();
        written.map_err(Error::state(&self.path))
    }

    /// Makes what was appended outlive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(Error::state(&self.path))
    }
}
