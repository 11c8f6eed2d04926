//! One GPU's replicas of buffers, which last from run to run.

mod eviction;
mod movement;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use affinity::CpuSet;
use handles::Residence;
use rustc_hash::FxHashMap;

pub use self::movement::Destination;
use self::movement::Purpose;
use crate::blocks::{Blocks, LastUses};
use crate::driver::Driver;
use crate::fault::Fault;
use crate::location::{Buffer, BufferId, Holder, Opaque, SegmentRef, ValueSource};
use crate::lock;
use crate::program::{BufferUse, Launch, LaunchId, NEVER, SegmentUse};
use crate::run::RunId;
use crate::streams::{Mark, Streams};
use crate::transfers::Transfers;

/// A buffer's block on this GPU.
struct Replica<B> {
    buffer: Arc<Buffer>,
    block: Arc<B>,
    segments: Vec<SegmentCopy>,
    /// The run that last asked for it, while that is in progress.
    user: Option<RunId>,
    next_use: LaunchId,
    last_run: u64,
    is_resident: bool,
    /// Whether its graph has no more use for it.
    is_released: bool,
    /// How many launches have it and wait for their data.
    reservations: u32,
    /// How many transfers have yet to queue all their work on it.
    transfers: u32,
}

#[derive(Clone, Copy, Default)]
struct SegmentCopy {
    version: Option<u64>,
    /// Whether an upload has yet to queue all its pieces.
    is_filling: bool,
    /// The copy or kernel that makes this version.
    written: Mark,
    uses: LastUses,
}

pub struct Store<D: Driver> {
    mailbox: Arc<dyn Holder>,
    blocks: Blocks<D>,
    transfers: Transfers<D, Purpose>,
    replicas: FxHashMap<BufferId, Replica<D::Block>>,
    /// Other GPUs' blocks that copies are reading, oldest first.
    peer_copies: VecDeque<(Mark, ValueSource)>,
    /// Candidates for eviction with their ranks, the best last.
    victims: Vec<(eviction::Rank, BufferId)>,
    released: Vec<BufferId>,
    /// The launches one of whose downloads has ended, since the feeder last looked.
    pub downloaded: Vec<(RunId, LaunchId)>,
    /// How many transfers use host memory on behalf of each run.
    transfers_of: Vec<(RunId, u32)>,
    /// How many launches have reserved their buffers, and are not issued yet.
    waiting_launches: u32,
    /// How many runs have ended.
    runs: u64,
    /// Whether one has, since memory was last trimmed.
    is_trim_due: bool,
    /// Last, so that the driver outlives its memory.
    pub streams: Streams<D>,
}

impl<D: Driver> Store<D> {
    pub fn new(driver: D, budget: usize, near: CpuSet, mailbox: Arc<dyn Holder>) -> std::io::Result<Self> {
        Ok(Self {
            streams: Streams::new(driver),
            blocks: Blocks::new(budget),
            transfers: Transfers::new(near, &mailbox)?,
            mailbox,
            replicas: FxHashMap::default(),
            peer_copies: VecDeque::new(),
            victims: Vec::new(),
            released: Vec::new(),
            downloaded: Vec::new(),
            transfers_of: Vec::new(),
            waiting_launches: 0,
            runs: 0,
            is_trim_due: false,
        })
    }

    /// The driver, and a way to find the block of any buffer that is on this GPU.
    pub fn driver_and_blocks<'a>(&'a mut self) -> (&'a mut D, impl Fn(BufferId) -> &'a D::Block) {
        let replicas = &self.replicas;
        (&mut self.streams.driver, move |buffer| &*replicas[&buffer].block)
    }

    pub fn is_idle(&self) -> bool {
        self.streams.is_idle() && self.transfers.is_idle()
    }

    pub fn has_transfers_of(&self, run: RunId) -> bool {
        self.transfers_of.iter().any(|&(other, count)| other == run && count > 0)
    }

    /// Notes when a run first needs each buffer that is here already.
    pub fn begin_run(&mut self, run: RunId, launches: &[Launch]) {
        self.transfers_of.push((run, 0));
        for (index, launch) in launches.iter().enumerate().rev() {
            for used in &launch.buffers {
                if let Some(replica) = self.replicas.get_mut(&used.buffer.id) {
                    replica.user = Some(run);
                    replica.next_use = LaunchId(index as u32);
                    replica.last_run = self.runs;
                    replica.is_resident = used.residence == Residence::Resident;
                }
            }
        }
        self.victims.clear();
    }

    /// None of the run's work or transfers is left.
    pub fn end_run(&mut self, run: RunId) {
        self.transfers_of.retain(|&(other, _)| other != run);
        for replica in self.replicas.values_mut().filter(|replica| replica.user == Some(run)) {
            replica.user = None;
            replica.next_use = NEVER;
        }
        self.victims.clear();
        self.runs += 1;
        self.remove_released();
        self.is_trim_due = true;
        self.trim();
    }

    /// Gives each of a launch's buffers a block, which it keeps until [`unreserve`](Self::unreserve).
    /// Returns false if room is still being made.
    pub fn reserve(&mut self, run: RunId, id: LaunchId, launch: &Launch) -> Result<bool, Fault> {
        // Each is counted as soon as it is here, so that none is evicted for another.
        let count = |store: &mut Self, used: &BufferUse| {
            store.replicas.get_mut(&used.buffer.id).map(|replica| replica.reservations += 1).is_some()
        };
        let missing: Vec<_> = launch.buffers.iter().filter(|used| !count(self, used)).collect();
        let mut outcome = Ok(true);
        for used in missing {
            outcome = self.place(run, id, used, true);
            if !matches!(outcome, Ok(true)) {
                let here = launch.buffers.iter().map(|used| used.buffer.id);
                here.for_each(|buffer| {
                    _ = self.replicas.get_mut(&buffer).map(|replica| replica.reservations -= 1)
                });
                return outcome;
            }
            count(self, used);
        }
        self.waiting_launches += 1;
        outcome
    }

    pub fn unreserve(&mut self, launch: &Launch) {
        self.waiting_launches -= 1;
        for used in &launch.buffers {
            let replica = self.replica(used.buffer.id);
            replica.reservations -= 1;
            replica.next_use = used.next_use;
        }
    }

    /// Makes a stream wait for a launch's data, all of which is [queued](Self::gather).
    pub fn wait_for_data(&mut self, launch: &Launch, stream: usize) -> Result<(), Fault> {
        for need in &launch.needs {
            let copy = *self.copy(&need.segment);
            match need.reads {
                // A writer need not wait for a download: it follows the task that the download was for.
                Some(_) => self.streams.wait(stream, copy.written)?,
                // The block may have held something else.
                None => copy.uses.marks().try_for_each(|mark| self.streams.wait(stream, mark))?,
            }
        }
        Ok(())
    }

    /// Keeps the old values of all that a launch writes from being downloaded, unless one is already.
    /// If it returns true, [`commit`](Self::commit) or [`cancel_writes`](Self::cancel_writes) must follow before anything else.
    pub fn begin_writes(&self, launch: &Launch) -> bool {
        let written = || launch.needs.iter().filter(|need| need.writes.is_some());
        let taken = written()
            .take_while(|need| !std::mem::replace(&mut need.segment.location().is_busy, true))
            .count();
        let is_all = taken == written().count();
        if !is_all {
            written().take(taken).for_each(|need| need.segment.location().is_busy = false);
        }
        is_all
    }

    pub fn cancel_writes(&self, launch: &Launch) {
        launch
            .needs
            .iter()
            .filter(|need| need.writes.is_some())
            .for_each(|need| need.segment.location().is_busy = false);
    }

    /// Notes that the work at `mark`, which ends at the event, used a launch's data, and has the newest of what it writes.
    pub fn commit(&mut self, launch: &Launch, mark: Mark, end: Option<&Opaque>) {
        for need in &launch.needs {
            let replica = self.replicas.get_mut(&need.segment.buffer.id).expect("it is reserved");
            let copy = &mut replica.segments[need.segment.index];
            copy.uses.add(mark);
            if let Some(version) = need.writes.map(|offset| version(need, offset)) {
                copy.version = Some(version);
                copy.written = mark;
                let written = end.filter(|_| need.wanted.by_peer).cloned();
                let mut location = need.segment.location();
                location.source = Some(ValueSource {
                    version,
                    feeder: self.mailbox.clone(),
                    block: replica.block.clone(),
                    written,
                });
                location.spill = None;
                location.is_busy = false;
            }
        }
    }

    /// Drops the value of scratch memory that has had its last use.
    pub fn discard(&self, segment: &SegmentRef) {
        let mut location = segment.location();
        if location.is_on(&self.mailbox) && !location.is_busy {
            location.source = None;
        }
    }

    /// After a failed call: waits until nothing runs, and gives up all transfers.
    pub fn abandon(&mut self) {
        let is_intact = self.streams.abandon();
        self.abandon_transfers();
        self.keep_only(is_intact);
    }

    /// Forgets every copy whose writing is not `intact`. A value that was only there is lost.
    pub fn keep_only(&mut self, is_intact: impl Fn(Mark) -> bool) {
        for replica in self.replicas.values_mut() {
            for (copy, segment) in replica.segments.iter_mut().zip(&replica.buffer.segments) {
                if is_intact(copy.written) {
                    continue;
                }
                copy.version = None;
                let mut location = segment.location();
                if location.is_on(&self.mailbox) {
                    location.source = None;
                    location.is_lost = true;
                }
            }
        }
    }

    fn replica(&mut self, buffer: BufferId) -> &mut Replica<D::Block> {
        self.replicas.get_mut(&buffer).expect("the buffer is on this GPU")
    }

    fn copy(&mut self, segment: &SegmentRef) -> &mut SegmentCopy {
        &mut self.replica(segment.buffer.id).segments[segment.index]
    }

    /// Makes the block of a replica that is [free to go](Replica::is_free_to_go) spare.
    fn remove(&mut self, buffer: BufferId) {
        let replica = self.replicas.remove(&buffer).expect("the buffer is on this GPU");
        lock(&replica.buffer.feeders).retain(|feeder| !Arc::ptr_eq(feeder, &self.mailbox));
        let mut uses = LastUses::default();
        replica.segments.iter().flat_map(|copy| copy.uses.marks()).for_each(|mark| uses.add(mark));
        let block = Arc::into_inner(replica.block).expect("only a source can be cloned, and there is none");
        self.blocks.put(block, replica.buffer.region.bytes, uses, replica.last_run);
    }
}

impl<B> Replica<B> {
    /// Whether it has no value that is only here, and nobody is copying to or from it.
    fn is_free_to_go(&self) -> bool {
        self.reservations == 0 && self.transfers == 0 && Arc::strong_count(&self.block) == 1
    }
}

/// The number of a version that a need gives as an offset.
fn version(need: &SegmentUse, offset: u32) -> u64 {
    need.segment.version.load(Relaxed) + u64::from(offset)
}
