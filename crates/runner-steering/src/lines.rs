//! A file of JSON lines that one process adds to while others read it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.extend(serde_json::to_vec(value)?);
    bytes.push(b'\n');
    Ok(())
}

/// The file must exist: one that its reader has removed is not made again.
pub(crate) fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    File::options().append(true).open(path)?.write_all(bytes)
}

#[derive(Debug)]
pub(crate) struct Reader {
    pub path: PathBuf,
    offset: u64,
}

impl Reader {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// The whole lines that have come since the last call. One that a later release has written is passed over.
    pub fn read<T: DeserializeOwned>(&mut self) -> Vec<T> {
        let bytes = self.rest().unwrap_or_default();
        // NFS may show a file's new length before its bytes, which then read as zeroes.
        let arrived = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let whole = &arrived[..arrived.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1)];
        self.offset += whole.len() as u64;
        whole.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    fn rest(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
