//! The file that a group shares: a header, the common words, each rank's control words, the lanes
//! between ranks, and each rank's outbox. A second such segment follows, for allreduces in the background,
//! and then any shared buffers. What is not used has no memory behind it.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Error;
use crate::protocol::Fault;
use crate::protocol::layout::{BLOCK, BLOCKS, Common, Control, FEWEST_BLOCKS, Lane, Memory, Outbox};
use crate::sys::{self, Mapping};

/// A multiple of the page size on every Linux system in use.
pub(crate) const PAGE: usize = 64 << 10;
const COMMON: usize = 256;
const CONTROLS: usize = COMMON + size_of::<Common>();
const OUTBOX: usize = size_of::<Outbox>().next_multiple_of(PAGE);

const _: () = {
    assert!(COMMON.is_multiple_of(align_of::<Common>()) && CONTROLS.is_multiple_of(align_of::<Control>()));
    assert!(size_of::<Control>().is_multiple_of(align_of::<Lane>()));
    assert!(Segment::bytes(1) <= 2 << 20 && Segment::bytes(128) <= 256 << 20);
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
    blocks: usize,
    outboxes: usize,
    pub(crate) backing: Arc<Backing>,
    /// Holds this rank's lock.
    pub(crate) membership: Option<Mapping>,
}

impl Segment {
    const fn lanes_start(size: usize) -> usize {
        CONTROLS + size * size_of::<Control>()
    }

    /// The length of the part before the outboxes, which the file's creator reserves.
    pub(crate) const fn head_bytes(size: usize) -> usize {
        (Self::lanes_start(size) + size * size * size_of::<Lane>()).next_multiple_of(PAGE)
    }

    pub(crate) const fn bytes(size: usize) -> usize {
        Self::head_bytes(size) + size * OUTBOX
    }

    /// The memory behind a segment whose rings have so many blocks.
    pub(crate) const fn reserved_bytes(size: usize, blocks: usize) -> usize {
        Self::head_bytes(size) + size * Self::outbox_bytes(blocks)
    }

    const fn outbox_bytes(blocks: usize) -> usize {
        offset_of!(Outbox, ring) + blocks * BLOCK
    }

    /// Maps a file that was laid out for `size` ranks, with rings of so many blocks.
    pub(crate) fn map(backing: Arc<Backing>, size: usize, blocks: usize) -> io::Result<Self> {
        Self::map_at(backing, 0, size, blocks)
    }

    fn map_at(backing: Arc<Backing>, start: usize, size: usize, blocks: usize) -> io::Result<Self> {
        assert!((FEWEST_BLOCKS..=BLOCKS).contains(&blocks));
        let mapping = Mapping::new(&backing.file, start as u64, Self::bytes(size))?;
        Ok(Self { mapping, size, blocks, outboxes: Self::head_bytes(size), backing, membership: None })
    }

    /// Maps the second segment, which has no mail. All of it is reserved, since `rank` may look at the
    /// outbox of a rank that has not come yet.
    pub(crate) fn second(&self, rank: usize) -> Result<Self, Error> {
        let start = Self::bytes(self.size);
        let used = offset_of!(Outbox, slots)..Self::outbox_bytes(FEWEST_BLOCKS);
        let reserve =
            |range: Range<usize>| sys::reserve(&self.backing.file, (start + range.start) as u64, range.len());
        let map = || {
            reserve(0..Self::lanes_start(self.size))?;
            for owner in (rank..self.size).chain(0..rank) {
                let outbox = self.outbox_start(owner);
                reserve(outbox + used.start..outbox + used.end)?;
            }
            Self::map_at(self.backing.clone(), start, self.size, FEWEST_BLOCKS)
        };
        map().map_err(|cause| self.backing.explain(cause, (self.size * used.len()) as u64))
    }

    #[inline]
    fn outbox_start(&self, rank: usize) -> usize {
        self.outboxes + rank * OUTBOX
    }

    /// Each rank reserves its own outbox, which puts it in that rank's NUMA node.
    pub(crate) fn reserve_outbox(&self, rank: usize) -> io::Result<()> {
        sys::reserve(&self.backing.file, self.outbox_start(rank) as u64, Self::outbox_bytes(self.blocks))
    }

    /// Spares a rank's first few hundred messages a page fault each.
    pub(crate) fn populate_outbox(&self, rank: usize) {
        let start = self.outbox_start(rank);
        self.mapping.populate(start..start + Self::outbox_bytes(self.blocks));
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
            Fault::Deadlock { ranks: [a, b], calls: [first, _] } if a == b => {
                mismatch(format!("rank {a} waits in {first}, which only it could end"))
            }
            Fault::Deadlock { ranks: [a, b], calls: [first, second] } => mismatch(format!(
                "rank {a} waits in {first}, and rank {b} in {second}, and neither can go on"
            )),
            Fault::OtherCounts { ranks: [a, b] } => {
                mismatch(format!("ranks {a} and {b} passed different counts"))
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

    #[inline]
    fn lane(&self, from: usize, to: usize) -> &Lane {
        assert!(from < self.size && to < self.size);
        // SAFETY: there is one for each pair of ranks, from this offset.
        unsafe { self.at(Self::lanes_start(self.size) + (from * self.size + to) * size_of::<Lane>()) }
    }

    #[inline]
    fn blocks(&self) -> usize {
        self.blocks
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
