//! Copies between the host and one GPU.
//!
//! Pinned memory may be copied as it is. Other memory passes through a bounded pool of staging buffers,
//! in pieces, so that copying some on the host overlaps with sending others over the link.

use std::collections::VecDeque;
use std::sync::Arc;

use affinity::CpuSet;
use rustc_hash::FxHashMap;

use crate::copiers::{Copiers, HostCopy};
use crate::driver::{Direction, Driver, HostEnd, Staging};
use crate::fault::Fault;
use crate::location::Holder;
use crate::staging::{Staged, StagingPool};
use crate::streams::{Mark, Streams};

/// Large enough to hide a driver call, and small enough to stay in a cache between its two copies.
const PIECE: usize = 2 << 20;
/// Up to this size, the feeder copies a piece itself sooner than it could wake a copier.
const SMALL: usize = 128 << 10;

#[derive(Clone, Copy)]
pub struct Route {
    pub direction: Direction,
    pub stream: usize,
    pub host: *mut u8,
    pub host_is_pinned: bool,
    /// Where it begins in the block.
    pub offset: usize,
    pub bytes: usize,
}

/// What has become of a transfer, with the purpose that it was started with.
pub enum Outcome<'a, P> {
    /// All of an upload is queued, and ends at this mark.
    Queued(&'a P, Mark),
    /// It has let go of the host's memory and the device's.
    Ended(P),
    /// So has this one, with any part of it done.
    Abandoned(P),
}

struct Transfer<D: Driver, P> {
    route: Route,
    /// Until all its pieces are queued.
    block: Option<Arc<D::Block>>,
    purpose: P,
    /// Bytes that are in pieces, that have been queued on the stream, and that have arrived.
    cut: usize,
    queued: usize,
    arrived: usize,
}

struct Piece<D: Driver> {
    transfer: u64,
    offset: usize,
    bytes: usize,
    staging: Option<Staged<D::Staging>>,
}

pub struct Transfers<D: Driver, P> {
    active: FxHashMap<u64, Transfer<D, P>>,
    /// By direction: those that are not all cut into pieces, oldest first.
    uncut: [VecDeque<u64>; 2],
    /// By direction.
    pools: [StagingPool<D>; 2],
    /// The pieces that copiers have, by their numbers.
    with_copiers: FxHashMap<u64, Piece<D>>,
    on_streams: Vec<(Mark, Piece<D>)>,
    /// The uploads whose last piece has been queued since [`advance`](Self::advance) last said so.
    newly_queued: Vec<(u64, Mark)>,
    ended: Vec<u64>,
    next_number: u64,
    copiers: Copiers,
}

impl<D: Driver, P> Transfers<D, P> {
    pub fn new(near: CpuSet, feeder: &Arc<dyn Holder>) -> std::io::Result<Self> {
        Ok(Self {
            active: FxHashMap::default(),
            uncut: Default::default(),
            with_copiers: FxHashMap::default(),
            on_streams: Vec::new(),
            newly_queued: Vec::new(),
            ended: Vec::new(),
            next_number: 0,
            copiers: Copiers::start(&near, feeder)?,
            pools: [Direction::Up, Direction::Down]
                .map(|direction| StagingPool::new(direction, near.clone())),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    /// Nothing is queued until [`advance`](Self::advance). The stream already waits for whatever must come first.
    ///
    /// # Safety
    ///
    /// Until it has ended or been abandoned, both ends stay alive, nothing else writes its source,
    /// and nothing else uses its destination.
    pub unsafe fn start(&mut self, route: Route, block: Arc<D::Block>, purpose: P) {
        let number = self.new_number();
        self.active
            .insert(number, Transfer { route, block: Some(block), purpose, cut: 0, queued: 0, arrived: 0 });
        self.uncut[route.direction as usize].push_back(number);
    }

    /// Does all that can be done without waiting, and says whether there was anything. After an error, call [`abandon`](Self::abandon).
    pub fn advance(
        &mut self,
        streams: &mut Streams<D>,
        mut report: impl FnMut(Outcome<'_, P>),
    ) -> Result<bool, Fault> {
        let mut moved = false;
        while let Some(piece) = self.copiers.poll().and_then(|number| self.with_copiers.remove(&number)) {
            moved = true;
            self.after_host_copy(piece, streams)?;
        }
        let done: Vec<_> = self.on_streams.extract_if(.., |(mark, _)| streams.is_done(*mark)).collect();
        for (_, piece) in done {
            moved = true;
            match self.route(&piece).direction == Direction::Down && piece.staging.is_some() {
                true => self.copy_on_host(piece, streams)?,
                false => self.arrive(piece),
            }
        }
        for direction in [Direction::Up, Direction::Down] {
            while let Some(piece) = self.cut(direction, streams)? {
                moved = true;
                match direction == Direction::Up && piece.staging.is_some() {
                    true => self.copy_on_host(piece, streams)?,
                    false => self.queue(piece, streams)?,
                }
            }
        }
        self.newly_queued
            .drain(..)
            .for_each(|(number, mark)| report(Outcome::Queued(&self.active[&number].purpose, mark)));
        self.ended
            .drain(..)
            .filter_map(|number| self.active.remove(&number))
            .for_each(|transfer| report(Outcome::Ended(transfer.purpose)));
        Ok(moved)
    }

    /// Gives up every transfer. The streams have halted.
    pub fn abandon(&mut self, mut report: impl FnMut(Outcome<'_, P>)) {
        self.on_streams.clear();
        while !self.with_copiers.is_empty() {
            self.with_copiers.remove(&self.copiers.wait());
        }
        // Nothing is known of the state in which the failure has left the buffers.
        self.pools.iter_mut().for_each(StagingPool::clear);
        self.uncut.iter_mut().for_each(VecDeque::clear);
        self.newly_queued.clear();
        self.ended.clear();
        self.active.drain().for_each(|(_, transfer)| report(Outcome::Abandoned(transfer.purpose)));
    }

    pub fn trim(&mut self, run: u64) {
        self.pools.iter_mut().for_each(|pool| pool.trim(run));
    }

    fn new_number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number
    }

    fn route(&self, piece: &Piece<D>) -> Route {
        self.active[&piece.transfer].route
    }

    fn transfer(&mut self, number: u64) -> &mut Transfer<D, P> {
        self.active.get_mut(&number).expect("a transfer outlives its pieces")
    }

    /// The next piece of the oldest transfer, if there is a buffer for it.
    fn cut(&mut self, direction: Direction, streams: &mut Streams<D>) -> Result<Option<Piece<D>>, Fault> {
        let Some(&number) = self.uncut[direction as usize].front() else { return Ok(None) };
        let Transfer { route, cut: offset, .. } = *self.transfer(number);
        let bytes = if route.host_is_pinned { route.bytes } else { PIECE.min(route.bytes - offset) };
        let staging = match route.host_is_pinned {
            true => None,
            false => match self.pools[direction as usize].take(&mut streams.driver, bytes)? {
                None => return Ok(None),
                buffer => buffer,
            },
        };
        self.transfer(number).cut += bytes;
        if offset + bytes == route.bytes {
            self.uncut[direction as usize].pop_front();
        }
        Ok(Some(Piece { transfer: number, offset, bytes, staging }))
    }

    fn copy_on_host(&mut self, mut piece: Piece<D>, streams: &mut Streams<D>) -> Result<(), Fault> {
        let route = self.route(&piece);
        let host = route.host.wrapping_add(piece.offset);
        let staging =
            piece.staging.as_mut().expect("it is staged").buffer.open(route.offset + piece.offset)?;
        let (from, to) = if route.direction == Direction::Up { (host, staging) } else { (staging, host) };
        let copy = HostCopy { from, to, bytes: piece.bytes };
        if piece.bytes <= SMALL {
            // SAFETY: the promise made to `start`, and the buffer is the piece's alone.
            unsafe { copy.run() };
            return self.after_host_copy(piece, streams);
        }
        let number = self.new_number();
        // SAFETY: as above. The piece, and so its transfer, is kept until the number comes back.
        unsafe { self.copiers.order(number, copy) };
        self.with_copiers.insert(number, piece);
        Ok(())
    }

    fn after_host_copy(&mut self, mut piece: Piece<D>, streams: &mut Streams<D>) -> Result<(), Fault> {
        piece.staging.iter_mut().for_each(|staged| staged.buffer.close());
        if self.route(&piece).direction == Direction::Up {
            return self.queue(piece, streams);
        }
        self.arrive(piece);
        Ok(())
    }

    fn queue(&mut self, mut piece: Piece<D>, streams: &mut Streams<D>) -> Result<(), Fault> {
        let route = self.route(&piece);
        let number = piece.transfer;
        let bytes = piece.bytes;
        let start = route.offset + piece.offset;
        let host = match &mut piece.staging {
            Some(staged) => HostEnd::Staged(&mut staged.buffer),
            None => HostEnd::Pinned(route.host),
        };
        let block = self.active[&number].block.as_ref().expect("this piece is not queued");
        // SAFETY: both ends have `bytes` bytes, and the piece is kept until its mark is done.
        let queued =
            unsafe { streams.driver.copy(route.direction, route.stream, host, block, start..start + bytes) };
        let mark = streams.advance(route.stream);
        self.on_streams.push((mark, piece));
        queued?;
        // An event of its own, so that nobody who waits for it waits for later copies too.
        streams.event_for(mark)?;
        let transfer = self.transfer(number);
        transfer.queued += bytes;
        if transfer.queued == route.bytes {
            transfer.block = None;
            if route.direction == Direction::Up {
                self.newly_queued.push((number, mark));
            }
        }
        Ok(())
    }

    fn arrive(&mut self, piece: Piece<D>) {
        let transfer = self.transfer(piece.transfer);
        transfer.arrived += piece.bytes;
        let direction = transfer.route.direction;
        let is_whole = transfer.arrived == transfer.route.bytes;
        piece.staging.into_iter().for_each(|buffer| self.pools[direction as usize].put(buffer));
        self.ended.extend(is_whole.then_some(piece.transfer));
    }
}
