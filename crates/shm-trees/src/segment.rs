//! The file that a group shares: a header, the common words, each rank's control words, each
//! rank's outbox, and then any shared buffers.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Error;
use crate::protocol::Fault;
use crate::protocol::layout::{Common, Control, Memory, Outbox};
use crate::sys::{self, Mapping};

/// A multiple of the page size on every Linux system in use.
pub(crate) const PAGE: usize = 64 << 10;
const COMMON: usize = 256;
const CONTROLS: usize = COMMON + size_of::<Common>();
const OUTBOX: usize = size_of::<Outbox>().next_multiple_of(PAGE);

const _: () = {
    assert!(COMMON.is_multiple_of(align_of::<Common>()) && CONTROLS.is_multiple_of(align_of::<Control>()));
    assert!(Segment::bytes(1) <= 2 << 20);
};

/// The byte of the file that `rank` keeps locked while it is attached. Byte 0 is the join lock's.
pub(crate) const fn lock_of(rank: usize) -> usize {
    1 + rank
}

/// The open file, which shared buffers keep after their group is gone.
#[derive(Debug)]
pub(crate) struct Backing {
    pub(crate) file: File,
    pub(crate) path: PathBuf,
    process: u32,
}

impl Backing {
    pub(crate) fn new(file: File, path: &Path) -> Arc<Self> {
        Arc::new(Self { file, path: path.into(), process: std::process::id() })
    }

    /// Whether this is a forked copy, which must not clean up after the rank.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Describes a failure to set up `bytes` of shared memory.
    pub(crate) fn explain(&self, cause: io::Error, bytes: u64) -> Error {
        match cause.kind() {
            io::ErrorKind::StorageFull => self.no_space(bytes),
            _ => Error::Io { path: self.path.clone(), cause },
        }
    }

    fn no_space(&self, bytes: u64) -> Error {
        Error::NoSpace { directory: self.path.parent().unwrap_or(&self.path).into(), bytes }
    }
}

#[derive(Debug)]
pub(crate) struct Segment {
    mapping: Mapping,
    size: usize,
    outboxes: usize,
    pub(crate) backing: Arc<Backing>,
    /// Holds this rank's lock.
    pub(crate) membership: Option<Mapping>,
}

impl Segment {
    /// The length of the part before the outboxes, which the file's creator reserves.
    pub(crate) const fn head_bytes(size: usize) -> usize {
        (CONTROLS + size * size_of::<Control>()).next_multiple_of(PAGE)
    }

    pub(crate) const fn bytes(size: usize) -> usize {
        Self::head_bytes(size) + size * OUTBOX
    }

    /// Maps a file that was laid out for `size` ranks.
    pub(crate) fn map(backing: Arc<Backing>, size: usize) -> io::Result<Self> {
        let mapping = Mapping::new(&backing.file, 0, Self::bytes(size))?;
        Ok(Self { mapping, size, outboxes: Self::head_bytes(size), backing, membership: None })
    }

    #[inline]
    fn outbox_start(&self, rank: usize) -> usize {
        self.outboxes + rank * OUTBOX
    }

    /// Each rank reserves its own outbox, which puts it in that rank's NUMA node.
    pub(crate) fn reserve_outbox(&self, rank: usize) -> io::Result<()> {
        sys::reserve(&self.backing.file, self.outbox_start(rank) as u64, OUTBOX)
    }

    /// Spares a rank's first few hundred messages a page fault each.
    pub(crate) fn populate_outbox(&self, rank: usize) {
        let start = self.outbox_start(rank);
        self.mapping.populate(start..start + OUTBOX);
    }

    /// The group's fault, for the user.
    #[cold]
    pub(crate) fn error(&self) -> Error {
        let mismatch = |details| Error::Mismatch { details };
        match Fault::of(self).expect("a broken group has a fault") {
            Fault::Died { rank } => Error::Died { rank },
            Fault::Left { rank } => Error::Left { rank },
            Fault::Aborted { rank } => Error::Aborted { rank },
            Fault::Duplicate { rank } => Error::Duplicate { rank },
            Fault::NoSpace { bytes } => self.backing.no_space(bytes),
            Fault::Timeout { rank, millis } => Error::Timeout { rank, after: Duration::from_millis(millis) },
            Fault::Absent { rank, millis } => Error::Absent {
                ranks: [rank].into_iter().chain(self.absent().filter(|&other| other > rank)).collect(),
                after: Duration::from_millis(millis),
            },
            Fault::Mismatch { ranks: [a, b], calls: [first, second] } => {
                mismatch(format!("rank {a} called {first}, but rank {b} called {second}"))
            }
            Fault::OtherBuffer { ranks: [a, b] } => {
                mismatch(format!("ranks {a} and {b} passed buffers from different calls of shared_buffer"))
            }
            Fault::OtherSize { rank, size } => {
                mismatch(format!("rank {rank} joined a group of {size}, but others a group of {}", self.size))
            }
        }
    }

    /// # Safety
    /// The layout has a `T` at `offset`.
    #[inline]
    unsafe fn at<T>(&self, offset: usize) -> &T {
        // SAFETY: the layout fits the mapping, which `self` keeps, and aligns its parts. They
        // consist of atomics and `UnsafeCell`s of bytes, so any contents are valid and may change.
        unsafe { &*self.mapping.start().add(offset).cast() }
    }
}

impl Memory for Segment {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn common(&self) -> &Common {
        // SAFETY: this is its offset.
        unsafe { self.at(COMMON) }
    }

    #[inline]
    fn control(&self, rank: usize) -> &Control {
        assert!(rank < self.size);
        // SAFETY: there is one for each rank, from this offset.
        unsafe { self.at(CONTROLS + rank * size_of::<Control>()) }
    }

    #[inline]
    fn outbox(&self, rank: usize) -> &Outbox {
        assert!(rank < self.size);
        // SAFETY: there is one for each rank, from this offset.
        unsafe { self.at(self.outbox_start(rank)) }
    }

    fn is_alive(&self, rank: usize) -> bool {
        // If the kernel cannot tell, the deadline still ends the wait.
        sys::is_locked(&self.backing.file, lock_of(rank)..lock_of(rank) + 1).unwrap_or(true)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if self.backing.is_inherited() {
            // A forked child does not have this mapping, and may have reused its address.
            let _ = std::mem::ManuallyDrop::new(self.membership.take());
        }
    }
}
