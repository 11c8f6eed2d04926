//! Buffers inside the segment, which the other ranks read where they lie.
//!
//! A rank only ever writes its own buffer. It *lends* it for one call, between two barriers: the
//! first says that the contents are ready, and the last that nobody is reading any more.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use bytemuck::cast_slice_mut;

use crate::algorithms::{barrier, share};
use crate::op::{Fold, Kernel};
use crate::protocol::{Broken, Endpoint, Kind, Signature};
use crate::routes::Routes;
use crate::segment::{Backing, PAGE, Segment};
use crate::sys::{self, Mapping};
use crate::{Element, Error, Group, Op};

/// A buffer up to this size stays in its readers' caches, and its owner's next write must then take
/// back every line. That costs more than a copy through the ring.
const MAX_COPIED: usize = 1 << 20;
/// Beyond this many ranks, a tree beats a root that folds every input itself.
const MAX_FOLDED_BY_ROOT: usize = 3;

/// A slice in a group's shared memory, from [`Group::shared_buffer`].
///
/// The `_shared` collectives move more than 1 MiB with one copy in place of two. It is an ordinary
/// slice to everything else, and may outlive its group.
pub struct SharedBuffer<T: Element> {
    parts: Parts,
    element: PhantomData<T>,
}

/// Every rank's buffer from one call of [`Group::shared_buffer`].
struct Parts {
    mapping: Mapping,
    backing: Arc<Backing>,
    /// Where they start in the file, which also identifies them.
    offset: u64,
    stride: usize,
    bytes: usize,
    rank: usize,
    /// A call failed, so a straggler may still be reading.
    on_loan: bool,
}

impl Parts {
    /// # Safety
    /// `rank` is in the group, and does not write to `range` while the result lives.
    unsafe fn read(&self, rank: usize, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.bytes);
        // SAFETY: the range is inside that rank's part of the mapping; the caller rules out writers.
        unsafe {
            std::slice::from_raw_parts(
                self.mapping.start().add(rank * self.stride + range.start),
                range.len(),
            )
        }
    }

    /// # Safety
    /// Nothing else uses `range` of this rank's buffer while the result lives.
    #[expect(clippy::mut_from_ref)]
    unsafe fn write(&self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.bytes);
        let start = self.rank * self.stride + range.start;
        // SAFETY: the range is inside this rank's part of the mapping; the caller rules out other users.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.start().add(start), range.len()) }
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        if !self.on_loan && !self.backing.is_inherited() {
            let _ =
                sys::discard(&self.backing.file, self.offset + (self.rank * self.stride) as u64, self.stride);
        }
    }
}

impl<T: Element> Deref for SharedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: only this rank writes to its buffer, and only through `&mut self`.
        bytemuck::cast_slice(unsafe { self.parts.read(self.parts.rank, 0..self.parts.bytes) })
    }
}

impl<T: Element> DerefMut for SharedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: other ranks read it only during a loan, which holds `&mut self`. After a failed
        // loan a straggler may go on, through its own mapping, but then reports an error.
        cast_slice_mut(unsafe { self.parts.write(0..self.parts.bytes) })
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for SharedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Collectives on buffers in shared memory. All ranks pass buffers from the same call of
/// [`shared_buffer`](Self::shared_buffer).
impl Group {
    /// Gives every rank a buffer of `len` zeros in shared memory. This is itself a collective.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors), and [`Error::NoSpace`] or [`Error::Io`].
    pub fn shared_buffer<T: Element>(&mut self, len: usize) -> Result<SharedBuffer<T>, Error> {
        let call = self.signature::<T>(Kind::SharedBuffer, len)?;
        self.call(call, |at, routes| barrier(at, routes, 0))?;
        let parts = self.allocate(len as u64 * size_of::<T>() as u64).map_err(|error| self.abort(error))?;
        self.call(call, |at, routes| barrier(at, routes, 0))?;
        Ok(SharedBuffer { parts, element: PhantomData })
    }

    fn allocate(&mut self, bytes: u64) -> Result<Parts, Error> {
        let (backing, offset, rank) = (self.endpoint.memory.backing.clone(), self.file_end, self.rank());
        let stride = bytes.max(1).next_multiple_of(PAGE as u64);
        let total = stride * self.size() as u64;
        let map = || {
            let total = usize::try_from(total).map_err(|_| std::io::ErrorKind::OutOfMemory)?;
            if !sys::has_room(&backing.file, stride)? {
                return Err(std::io::ErrorKind::StorageFull.into());
            }
            sys::reserve(&backing.file, offset + rank as u64 * stride, stride as usize)?;
            Mapping::new(&backing.file, offset, total)
        };
        let mapping = map().map_err(|cause| backing.explain(cause, total))?;
        self.file_end += total;
        Ok(Parts {
            mapping,
            backing,
            offset,
            stride: stride as usize,
            bytes: bytes as usize,
            rank,
            on_loan: false,
        })
    }

    /// Like [`broadcast`](Self::broadcast). The root may wait until the others have the data.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The buffer must be from this group.
    pub fn broadcast_shared<T: Element>(
        &mut self,
        data: &mut SharedBuffer<T>,
        root: usize,
    ) -> Result<(), Error> {
        if data.parts.bytes <= MAX_COPIED {
            return self.check_owner(data).and_then(|()| self.broadcast(data, root));
        }
        let call = self.rooted::<T>(Kind::BroadcastShared, data.len(), root)?;
        self.lend(call, data, |_, _, parts| {
            if parts.rank != root {
                // SAFETY: during this loan the root does not write, and only its buffer is read.
                unsafe { parts.write(0..parts.bytes).copy_from_slice(parts.read(root, 0..parts.bytes)) };
            }
            Ok(())
        })
    }

    /// Like [`reduce_in_place`](Self::reduce_in_place). The others may wait until the root has the result.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The buffer must be from this group.
    pub fn reduce_shared<T: Element, O: Op<T>>(
        &mut self,
        data: &mut SharedBuffer<T>,
        op: O,
        root: usize,
    ) -> Result<(), Error> {
        if data.parts.bytes <= MAX_COPIED || self.size() > MAX_FOLDED_BY_ROOT {
            return self.check_owner(data).and_then(|()| self.reduce_in_place(data, op, root));
        }
        let call = self.rooted::<T>(Kind::ReduceShared, data.len(), root)?.op::<T, O>();
        self.lend(call, data, |at, _, parts| {
            if parts.rank == root {
                // SAFETY: during this loan only the root writes, and nobody reads its buffer.
                unsafe { fold_peers(at, parts, 0..parts.bytes, &Kernel::new(op)) };
            }
            Ok(())
        })
    }

    /// Like [`allreduce_in_place`](Self::allreduce_in_place).
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The buffer must be from this group.
    pub fn allreduce_shared<T: Element, O: Op<T>>(
        &mut self,
        data: &mut SharedBuffer<T>,
        op: O,
    ) -> Result<(), Error> {
        if data.parts.bytes <= MAX_COPIED {
            return self.check_owner(data).and_then(|()| self.allreduce_in_place(data, op));
        }
        let call = self.signature::<T>(Kind::AllreduceShared, data.len())?.op::<T, O>();
        self.lend(call, data, |at, routes, parts| {
            let (rank, size) = (at.rank, at.size());
            // SAFETY: until the barrier, rank r alone uses share r of the buffers.
            unsafe { fold_peers(at, parts, share(parts.bytes, rank, size), &Kernel::new(op)) };
            barrier(at, routes, parts.offset)?;
            for peer in at.peers() {
                let theirs = share(parts.bytes, peer, size);
                // SAFETY: after it, all read share r of rank r, which writes only its other shares.
                unsafe { parts.write(theirs.clone()).copy_from_slice(parts.read(peer, theirs)) };
            }
            Ok(())
        })
    }

    /// Like [`allgather`](Self::allgather). `input` is lent to the others, and does not change.
    ///
    /// # Errors
    /// Those of [`allgather`](Self::allgather). The buffer must be from this group.
    pub fn allgather_shared<T: Element>(
        &mut self,
        input: &mut SharedBuffer<T>,
        output: &mut [T],
    ) -> Result<(), Error> {
        if input.parts.bytes <= MAX_COPIED {
            return self.check_owner(input).and_then(|()| self.allgather(input, output));
        }
        self.check_output(output.len(), input.len() * self.size())?;
        let call = self.signature::<T>(Kind::AllgatherShared, input.len())?;
        self.lend(call, input, |_, _, parts| {
            for (rank, part) in cast_slice_mut(output).chunks_exact_mut(parts.bytes).enumerate() {
                // SAFETY: `output` has one part for each rank, and during this loan nobody writes.
                part.copy_from_slice(unsafe { parts.read(rank, 0..parts.bytes) });
            }
            Ok(())
        })
    }

    fn lend<T: Element>(
        &mut self,
        call: Signature,
        buffer: &mut SharedBuffer<T>,
        work: impl FnOnce(&mut Endpoint<Segment>, &Routes, &Parts) -> Result<(), Broken>,
    ) -> Result<(), Error> {
        self.check_owner(buffer)?;
        let parts = &mut buffer.parts;
        self.call(call, |at, routes| {
            parts.on_loan = true;
            barrier(at, routes, parts.offset)?;
            work(at, routes, parts)?;
            barrier(at, routes, parts.offset)?;
            // A rank that gave up on us has its buffer back, and may have changed what we read.
            at.check()?;
            parts.on_loan = false;
            Ok(())
        })
    }

    fn check_owner<T: Element>(&self, buffer: &SharedBuffer<T>) -> Result<(), Error> {
        if Arc::ptr_eq(&buffer.parts.backing, &self.endpoint.memory.backing) {
            return Ok(());
        }
        Err(self.abort(Error::invalid("the shared buffer is from another group, or another rank")))
    }
}

/// Folds `range` of every other rank's buffer into this rank's, a cache-sized piece at a time.
///
/// # Safety
/// Meanwhile, no other rank writes that range of its buffer or reads that range of this one.
unsafe fn fold_peers(at: &Endpoint<Segment>, parts: &Parts, range: Range<usize>, op: &dyn Fold) {
    const PIECE: usize = 64 << 10;
    for start in range.clone().step_by(PIECE) {
        let piece = start..range.end.min(start + PIECE);
        for peer in at.peers() {
            // SAFETY: as the caller promises.
            unsafe { op.fold(parts.write(piece.clone()), None, Some(parts.read(peer, piece.clone()))) };
        }
    }
}
