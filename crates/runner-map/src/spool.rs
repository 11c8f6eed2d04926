//! Bytes that wait: in memory up to a budget, and beyond that in temporary files.
//!
//! The files have no name, so no other user can open them, and they are gone however this process ends.

use std::borrow::Cow;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use crate::locked;

/// Smaller writes are gathered into a piece of this size.
const PIECE: usize = 64 << 10;
/// A file takes no more once it is this long, and goes with the last piece in it.
const FILE_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub(crate) struct Spool {
    free_memory: AtomicUsize,
    /// The file that is being filled, and its length.
    file: Mutex<(Weak<File>, u64)>,
}

impl Spool {
    pub fn new(memory: usize) -> Arc<Self> {
        Arc::new(Self { free_memory: AtomicUsize::new(memory), file: Mutex::default() })
    }

    fn keep(self: &Arc<Self>, mut bytes: Vec<u8>) -> io::Result<Piece> {
        if self.free_memory.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes.len())).is_ok() {
            bytes.shrink_to_fit();
            return Ok(Piece::Memory(bytes, self.clone()));
        }
        let mut current = locked(&self.file);
        let (file, at) = match current.0.upgrade() {
            Some(file) if current.1 < FILE_BYTES => (file, current.1),
            _ => (Arc::new(private_file()?), 0),
        };
        file.write_all_at(&bytes, at)?;
        *current = (Arc::downgrade(&file), at + bytes.len() as u64);
        Ok(Piece::Disk { file, at, length: bytes.len() })
    }
}

fn private_file() -> io::Result<File> {
    let file = tempfile::tempfile()?;
    // Not every file system has modes, and the lack of a name is enough.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(file)
}

#[derive(Debug)]
enum Piece {
    Memory(Vec<u8>, Arc<Spool>),
    Disk { file: Arc<File>, at: u64, length: usize },
}

impl Drop for Piece {
    fn drop(&mut self) {
        if let Self::Memory(bytes, spool) = self {
            spool.free_memory.fetch_add(bytes.len(), Relaxed);
        }
    }
}

/// A run of bytes in a spool.
#[derive(Debug, Default)]
pub(crate) struct Spooled {
    pieces: Vec<Piece>,
    length: u64,
}

impl Spooled {
    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, bytes: Vec<u8>, spool: &Arc<Spool>) -> io::Result<()> {
        if !bytes.is_empty() {
            self.length += bytes.len() as u64;
            // Most hold one piece, and very many may wait.
            self.pieces.reserve_exact(usize::from(self.pieces.is_empty()));
            self.pieces.push(spool.keep(bytes)?);
        }
        Ok(())
    }

    /// One of its pieces, without the first bytes of that. `None` after the last.
    pub fn piece(&self, index: usize, skipped: usize) -> Option<io::Result<Cow<'_, [u8]>>> {
        Some(match self.pieces.get(index)? {
            Piece::Memory(bytes, _) => Ok(bytes[skipped..].into()),
            Piece::Disk { file, at, length } => {
                let mut bytes = vec![0; length - skipped];
                file.read_exact_at(&mut bytes, at + skipped as u64).map(|()| bytes.into())
            }
        })
    }

    pub fn pieces(&self) -> impl Iterator<Item = io::Result<Cow<'_, [u8]>>> {
        (0..).map_while(|index| self.piece(index, 0))
    }
}

/// Gathers writes of any size.
#[derive(Debug)]
pub(crate) struct Spooler {
    spool: Arc<Spool>,
    kept: Spooled,
    recent: Vec<u8>,
}

impl Spooler {
    pub fn new(spool: &Arc<Spool>) -> Self {
        Self { spool: spool.clone(), kept: Spooled::default(), recent: Vec::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.recent.extend_from_slice(bytes);
        if self.recent.len() >= PIECE { self.keep_recent() } else { Ok(()) }
    }

    /// Moves all of `other` to the end of this.
    pub fn append(&mut self, other: &mut Self) -> io::Result<()> {
        if other.kept.length > 0 {
            self.keep_recent()?;
            self.kept.length += std::mem::take(&mut other.kept.length);
            self.kept.pieces.append(&mut other.kept.pieces);
        }
        self.write(&std::mem::take(&mut other.recent))
    }

    /// All that has been written since the last call.
    pub fn take(&mut self) -> io::Result<Spooled> {
        self.keep_recent()?;
        Ok(std::mem::take(&mut self.kept))
    }

    fn keep_recent(&mut self) -> io::Result<()> {
        self.kept.push(std::mem::take(&mut self.recent), &self.spool)
    }
}

#[cfg(test)]
impl Spooled {
    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces().flat_map(|piece| piece.unwrap().into_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_writers_get_their_bytes_back_and_stay_within_the_budget() {
        const BUDGET: usize = 5 * PIECE;
        let mut random = fastrand::Rng::with_seed(1);
        let spool = Spool::new(BUDGET);
        let mut writers = [(); 3].map(|()| (Spooler::new(&spool), Vec::new()));
        for _ in 0..60 {
            let (spooler, written) = &mut writers[random.usize(..3)];
            let mut bytes = vec![0; random.usize(..PIECE)];
            random.fill(&mut bytes);
            spooler.write(&bytes).unwrap();
            written.extend(bytes);
        }
        let mut all = Spooler::new(&spool);
        writers.iter_mut().for_each(|(spooler, _)| all.append(spooler).unwrap());
        let all = all.take().unwrap();
        assert!(all.to_vec() == writers.map(|(_, written)| written).concat());
        let in_memory =
            all.pieces.iter().map(|piece| if let Piece::Memory(bytes, _) = piece { bytes.len() } else { 0 });
        assert!((1..=BUDGET).contains(&in_memory.sum::<usize>()));
        drop(all);
        assert_eq!(spool.free_memory.load(Relaxed), BUDGET);
        assert!(locked(&spool.file).0.upgrade().is_none());
    }
}
