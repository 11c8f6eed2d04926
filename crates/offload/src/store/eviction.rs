//! Finding room for buffers, and giving back what is no longer used.

use std::cmp::Reverse;
use std::sync::Arc;

use handles::Residence;

use super::movement::Destination;
use super::{Replica, SegmentCopy, Store};
use crate::blocks::LastUses;
use crate::driver::Driver;
use crate::fault::Fault;
use crate::location::{BufferId, SegmentRef};
use crate::program::{BufferUse, LaunchId, NEVER};
use crate::run::RunId;
use crate::{KEEP_FOR_RUNS, lock};

/// The greatest goes first: the furthest next use, then what is not resident, then the longest unused.
pub type Rank = (LaunchId, bool, Reverse<u64>);

impl<B> Replica<B> {
    fn rank(&self) -> Rank {
        (self.next_use, !self.is_resident, Reverse(self.last_run))
    }
}

impl<D: Driver> Store<D> {
    /// Gives a buffer a block for a launch, and says whether it has one. Unless it is `urgent`, this
    /// displaces nothing that a run still needs, and nothing that would have to be downloaded.
    pub fn place(
        &mut self,
        run: RunId,
        launch: LaunchId,
        used: &BufferUse,
        urgent: bool,
    ) -> Result<bool, Fault> {
        let buffer = &used.buffer;
        if !self.replicas.contains_key(&buffer.id) {
            let Some((block, uses)) = self.find_room(buffer.region.bytes, urgent)? else { return Ok(false) };
            lock(&buffer.feeders).push(self.mailbox.clone());
            let replica = Replica {
                buffer: buffer.clone(),
                block: Arc::new(block),
                segments: vec![SegmentCopy { uses, ..SegmentCopy::default() }; buffer.segments.len()],
                user: Some(run),
                next_use: launch,
                last_run: self.runs,
                is_resident: used.residence == Residence::Resident,
                is_released: false,
                reservations: 0,
                transfers: 0,
            };
            self.replicas.insert(buffer.id, replica);
        }
        Ok(true)
    }

    fn find_room(&mut self, size: usize, urgent: bool) -> Result<Option<(D::Block, LastUses)>, Fault> {
        loop {
            if let Some(found) = self.blocks.take_idle(size, &mut self.streams)? {
                return Ok(Some(found));
            }
            if let Some(found) = self.blocks.take_busy(size) {
                return Ok(Some(found));
            }
            if urgent && self.blocks.has_spare() {
                // Freeing could block this thread behind the GPU's work. No more is reserved meanwhile, so that ends.
                if !self.streams.is_idle() {
                    return Ok(None);
                }
                self.blocks.free_one();
                continue;
            }
            let Some(victim) = self.victim() else {
                // What other launches have reserved will come free.
                return if urgent && self.waiting_launches == 0 {
                    Err(Fault::no_room(D::OUT_OF_MEMORY))
                } else {
                    Ok(None)
                };
            };
            let replica = &self.replicas[&victim];
            if !urgent && (replica.next_use != NEVER || replica.buffer.region.bytes != size) {
                return Ok(None);
            }
            if !replica.is_free_to_go() {
                return if urgent { self.send_all_home(victim).map(|()| None) } else { Ok(None) };
            }
            self.remove(victim);
        }
    }

    /// A buffer whose next use is far off. One search yields the best quarter.
    fn victim(&mut self) -> Option<BufferId> {
        let candidate =
            |replica: &Replica<_>| (replica.reservations == 0).then(|| (replica.rank(), replica.buffer.id));
        while let Some(&listed) = self.victims.last() {
            if self.replicas.get(&listed.1).and_then(candidate) == Some(listed) {
                return Some(listed.1);
            }
            self.victims.pop();
        }
        self.victims.extend(self.replicas.values().filter_map(candidate));
        self.victims.sort_unstable();
        self.victims.drain(..self.victims.len() * 3 / 4);
        self.victims.last().map(|&(_, buffer)| buffer)
    }

    /// Starts to download all of a buffer that is only here.
    fn send_all_home(&mut self, buffer: BufferId) -> Result<(), Fault> {
        let replica = &self.replicas[&buffer];
        let to = replica.user.map_or(Destination::Spill, |run| Destination::Run(run, None));
        let is_released = replica.is_released;
        for segment in SegmentRef::all(&replica.buffer) {
            match is_released {
                true => self.discard(&segment),
                // SAFETY: a value that is only here has no user on a CPU, or one that waits for its download.
                // Any later version is written by a GPU first, which waits while the location is busy.
                false => _ = unsafe { self.send_home(&segment, to, D::QUEUES.down) }?,
            }
        }
        Ok(())
    }

    /// Starts to spill all that is only here, and says whether there is any such thing.
    pub fn spill_all(&mut self) -> Result<bool, Fault> {
        let buffers: Vec<_> = self.replicas.keys().copied().collect();
        buffers.into_iter().try_for_each(|buffer| self.send_all_home(buffer))?;
        let is_here = |replica: &Replica<_>| {
            replica.buffer.segments.iter().any(|segment| segment.location().is_on(&self.mailbox))
        };
        Ok(self.replicas.values().any(is_here))
    }

    pub fn release(&mut self, buffer: BufferId) {
        if let Some(replica) = self.replicas.get_mut(&buffer) {
            replica.is_released = true;
            replica.is_resident = false;
            self.released.push(buffer);
        }
        self.remove_released();
    }

    pub(super) fn remove_released(&mut self) {
        for buffer in std::mem::take(&mut self.released) {
            let Some(replica) = self.replicas.get(&buffer) else { continue };
            SegmentRef::all(&replica.buffer).for_each(|segment| self.discard(&segment));
            if replica.is_free_to_go() { self.remove(buffer) } else { self.released.push(buffer) }
        }
    }

    /// After a run, frees the memory that has long gone unused. That is put off until the GPU is idle.
    pub fn trim(&mut self) {
        if !self.is_trim_due || !self.streams.is_idle() {
            return;
        }
        self.is_trim_due = false;
        let is_old = |replica: &&Replica<_>| {
            replica.user.is_none() && !replica.is_resident && replica.last_run + KEEP_FOR_RUNS < self.runs
        };
        let old: Vec<_> = self
            .replicas
            .values()
            .filter(is_old)
            .filter(|replica| replica.is_free_to_go())
            .map(|replica| replica.buffer.id)
            .collect();
        old.into_iter().for_each(|buffer| self.remove(buffer));
        self.blocks.trim(self.runs);
        self.streams.driver.trim(self.runs);
        self.transfers.trim(self.runs);
    }
}
