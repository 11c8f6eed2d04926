//! Bringing segments to the GPU, from the host or another GPU, and sending them home.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Replica, Store, version};
use crate::driver::{Direction, Driver};
use crate::fault::Fault;
use crate::location::{BufferId, Opaque, SegmentRef, ValueSource};
use crate::program::{LaunchId, SegmentUse};
use crate::run::RunId;
use crate::transfers::{Outcome, Route};

/// What a transfer is for.
pub struct Purpose {
    segment: SegmentRef,
    /// The run that keeps the segment's region alive for it, and the launch that waits for it.
    run: Option<RunId>,
    launch: Option<LaunchId>,
    kind: Kind,
}

enum Kind {
    /// It holds any spill that it reads.
    Upload { version: u64, _spill: Option<Arc<Vec<u8>>> },
    Download {
        spill: Option<Vec<u8>>,
        /// Whether the spill only passes a tile's rows on to their places.
        is_unpacked: bool,
    },
}

/// Where a download goes, and who vouches for that.
#[derive(Clone, Copy)]
pub enum Destination {
    /// The segment's region, while this run of its graph is in progress.
    Run(RunId, Option<LaunchId>),
    /// The segment's region, while the graph's owner waits for it.
    Fetch,
    Spill,
}

impl<D: Driver> Store<D> {
    /// Starts to bring in the version that a need reads, which exists. Its buffer has a block.
    pub fn request(&mut self, run: RunId, need: &SegmentUse) -> Result<(), Fault> {
        let Some(wanted) = need.reads.map(|offset| version(need, offset)) else { return Ok(()) };
        let segment = &need.segment;
        let copy = *self.copy(&need.segment);
        if copy.version == Some(wanted) || copy.is_filling {
            return Ok(());
        }
        let location = segment.location();
        let source = location.source.clone().filter(|source| source.version == wanted);
        let spill = location.spill.clone();
        drop(location);
        copy.uses.marks().try_for_each(|mark| self.streams.wait(D::QUEUES.up, mark))?;
        self.copy(segment).version = None;
        if let Some(source) = source {
            return self.copy_from_peer(segment, source);
        }
        self.copy(segment).is_filling = true;
        let spill = match spill {
            // SAFETY: as for the transfer below, which would otherwise read the same bytes.
            None if segment.buffer.shape.is_tile => Some(Arc::new(unsafe { segment.pack() })),
            spill => spill,
        };
        let host = spill.as_ref().map_or(segment.address(), |spill| spill.as_ptr().cast_mut());
        let host_is_pinned = D::COPIES_PINNED && segment.buffer.is_pinned && spill.is_none();
        let route = Route {
            direction: Direction::Up,
            stream: D::QUEUES.up,
            host,
            host_is_pinned,
            offset: segment.bytes.start,
            bytes: segment.bytes.len(),
        };
        let kind = Kind::Upload { version: wanted, _spill: spill };
        // SAFETY: the run waits for its transfers, and whoever writes the next version follows the
        // launch that needs this one. The stream waits for earlier users of the block.
        unsafe {
            self.start(route, Purpose { segment: segment.clone(), run: Some(run), launch: None, kind })
        };
        Ok(())
    }

    /// Requests all that these needs read, and says whether it is all queued.
    pub fn gather(&mut self, run: RunId, needs: &[SegmentUse]) -> Result<bool, Fault> {
        let is_queued = |store: &mut Self| {
            needs.iter().all(|need| {
                need.reads
                    .is_none_or(|offset| store.copy(&need.segment).version == Some(version(need, offset)))
            })
        };
        if is_queued(self) {
            return Ok(true);
        }
        needs.iter().try_for_each(|need| self.request(run, need))?;
        self.advance()?;
        Ok(is_queued(self))
    }

    /// Makes a stream wait for the event of a peer.
    pub fn wait_for_peer(&mut self, stream: usize, event: &Opaque) -> Result<(), Fault> {
        self.streams.driver.wait(stream, event.downcast_ref().expect("peers have the same driver"))
    }

    /// What a GPU that is no peer has written is at home before anything here asks for it.
    fn copy_from_peer(&mut self, segment: &SegmentRef, source: ValueSource) -> Result<(), Fault> {
        source.written.iter().try_for_each(|event| self.wait_for_peer(D::QUEUES.up, event))?;
        let version = source.version;
        let from = source.block.downcast_ref().expect("peers have the same driver");
        let to = &self.replicas[&segment.buffer.id].block;
        // SAFETY: both blocks have the segment's bytes, and the peer's is kept until the mark is done.
        let queued =
            unsafe { self.streams.driver.copy_from_peer(D::QUEUES.up, from, to, segment.bytes.clone()) };
        let mark = self.streams.advance(D::QUEUES.up);
        self.peer_copies.push_back((mark, source));
        queued?;
        let copy = self.copy(segment);
        copy.version = Some(version);
        copy.written = mark;
        copy.uses.add(mark);
        self.streams.event_for(mark).map(drop)
    }

    /// Starts to download a segment, if its newest value is here and nothing else is being done with that. Says whether it did.
    ///
    /// # Safety
    ///
    /// The destination is as it says. In a run, no CPU task uses the segment before the download has ended.
    pub unsafe fn send_home(
        &mut self,
        segment: &SegmentRef,
        to: Destination,
        stream: usize,
    ) -> Result<bool, Fault> {
        let mut location = segment.location();
        if !location.is_on(&self.mailbox) || location.is_busy {
            return Ok(false);
        }
        let written = self.copy(segment).written;
        self.streams.wait(stream, written)?;
        location.is_busy = true;
        drop(location);
        let bytes = segment.bytes.len();
        let (mut spill, run, launch) = match to {
            Destination::Run(run, launch) => (None, Some(run), launch),
            Destination::Fetch => (None, None, None),
            Destination::Spill => (Some(vec![0; bytes]), None, None),
        };
        let is_unpacked = spill.is_none() && segment.buffer.shape.is_tile;
        if is_unpacked {
            spill = Some(vec![0; bytes]);
        }
        let (host, host_is_pinned) = spill
            .as_mut()
            .map_or((segment.address(), D::COPIES_PINNED && segment.buffer.is_pinned), |spill| {
                (spill.as_mut_ptr(), false)
            });
        let route = Route {
            direction: Direction::Down,
            stream,
            host,
            host_is_pinned,
            offset: segment.bytes.start,
            bytes,
        };
        // SAFETY: the caller vouches for the host's end. While the location is busy, no GPU writes the segment.
        unsafe {
            self.start(
                route,
                Purpose {
                    segment: segment.clone(),
                    run,
                    launch,
                    kind: Kind::Download { spill, is_unpacked },
                },
            )
        };
        Ok(true)
    }

    /// # Safety
    ///
    /// As for `Transfers::start`, but that the replica is kept here.
    unsafe fn start(&mut self, route: Route, purpose: Purpose) {
        let replica = self.replica(purpose.segment.buffer.id);
        replica.transfers += 1;
        let block = replica.block.clone();
        self.transfers_of
            .iter_mut()
            .filter(|(run, _)| Some(*run) == purpose.run)
            .for_each(|(_, count)| *count += 1);
        // SAFETY: passed on to the caller.
        unsafe { self.transfers.start(route, block, purpose) };
    }

    /// Moves all transfers on, and says whether any did.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        while self.peer_copies.front().is_some_and(|&(mark, _)| self.streams.is_done(mark)) {
            self.peer_copies.pop_front();
        }
        let Self { transfers, streams, replicas, downloaded, transfers_of, .. } = self;
        transfers.advance(streams, |outcome| note(outcome, replicas, downloaded, transfers_of))
    }

    pub(super) fn abandon_transfers(&mut self) {
        self.peer_copies.clear();
        let Self { transfers, replicas, downloaded, transfers_of, .. } = self;
        transfers.abandon(|outcome| note(outcome, replicas, downloaded, transfers_of));
    }
}

fn note<B>(
    outcome: Outcome<'_, Purpose>,
    replicas: &mut FxHashMap<BufferId, Replica<B>>,
    downloaded: &mut Vec<(RunId, LaunchId)>,
    transfers_of: &mut [(RunId, u32)],
) {
    let (purpose, has_arrived) = match outcome {
        Outcome::Queued(Purpose { segment, kind, .. }, mark) => {
            if let (Some(replica), &Kind::Upload { version, .. }) =
                (replicas.get_mut(&segment.buffer.id), kind)
            {
                let copy = &mut replica.segments[segment.index];
                copy.version = Some(version);
                copy.is_filling = false;
                copy.written = mark;
                copy.uses.add(mark);
                replica.transfers -= 1;
            }
            return;
        }
        Outcome::Ended(purpose) => (purpose, true),
        Outcome::Abandoned(purpose) => (purpose, false),
    };
    let Purpose { segment, run, launch, kind } = purpose;
    transfers_of.iter_mut().filter(|(other, _)| Some(*other) == run).for_each(|(_, count)| *count -= 1);
    downloaded.extend(run.zip(launch));
    let Some(replica) = replicas.get_mut(&segment.buffer.id) else { return };
    match kind {
        // One that was all queued has run, or else `abandon` forgets its copy.
        Kind::Upload { .. } if has_arrived => {}
        Kind::Upload { .. } => {
            replica.transfers -= u32::from(std::mem::take(&mut replica.segments[segment.index].is_filling))
        }
        Kind::Download { mut spill, is_unpacked } => {
            replica.transfers -= 1;
            if has_arrived
                && is_unpacked
                && let Some(packed) = spill.take()
            {
                // SAFETY: the promise made to `send_home`, since nobody has learned yet that the download has ended.
                unsafe { segment.unpack(&packed) };
            }
            let mut location = segment.location();
            location.is_busy = false;
            if has_arrived {
                location.source = None;
                location.spill = spill.map(Arc::new);
            }
        }
    }
}
