//! How a command's processes add records to their log at once. The library compiles this file, and so do its models.
//!
//! A writer takes its words by one compare-and-swap of the log's end, so no two overlap, and then needs nobody.
//! It writes the head as unfinished, then the bytes, and last the head with its kind. Wherever it is killed, it
//! leaves zeroes or a record with a true length, and the reader can step over both. A hash enters a table only
//! after its record is whole, so a record is left out only if the log has its like.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use core::sync::atomic::{AtomicU64, fence};

#[cfg(loom)]
use loom::sync::atomic::{AtomicU64, fence};

use crate::layout::{FIRST_RECORD, FIRST_TIER, Head, WORD, kind, table_bytes};

const MOST_PROBES: usize = 32;

/// A log, as one process reaches it.
pub trait Memory {
    /// Its size in bytes.
    fn capacity(&self) -> usize;

    /// The words in `len` bytes from `offset` on.
    fn words(&self, offset: usize, len: usize) -> Option<&[AtomicU64]>;
}

/// Tells the tracer that the log is not the whole truth.
pub fn note_loss(log: &impl Memory) {
    if let Some([flag]) = log.words(WORD, WORD) {
        flag.store(1, Relaxed);
    }
}

/// Adds a record, and returns its offset.
pub fn add(log: &impl Memory, kind: u8, folder: u32, bytes: &[u8]) -> Option<u32> {
    let head = Head { len: bytes.len().try_into().ok()?, kind, folder };
    let offset = reserve(log, head.record_bytes())?;
    let (first, rest) = log.words(offset, head.record_bytes())?.split_first()?;
    first.store(Head { kind: kind::UNFINISHED, ..head }.encode(), Relaxed);
    fence(Release);
    for (word, part) in rest.iter().zip(bytes.chunks(WORD)) {
        word.store(part.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
    }
    first.store(head.encode(), Release);
    Some(offset as u32)
}

/// Adds a record, unless the current tier has one with its hash. A short log keeps no account.
pub fn add_once(log: &impl Memory, kind: u8, folder: u32, bytes: &[u8], hash: impl FnOnce() -> u64) {
    let Some([end]) = log.words(0, WORD) else { return };
    let end = end.load(Relaxed) as usize;
    if end < FIRST_TIER {
        add(log, kind, folder, bytes);
        return;
    }
    let tier = 1 << end.ilog2();
    let Some(table) = log.words(tier, table_bytes(tier)) else { return };
    let hash = hash();
    let first = (hash ^ hash >> 32) as usize;
    let mut slots = (0..MOST_PROBES).map(|probe| &table[first.wrapping_add(probe) % table.len()]);
    let hashes = slots.clone().map(|slot| slot.load(Acquire));
    if hashes.take_while(|&found| found != 0).any(|found| found == hash) {
        return;
    }
    if add(log, kind, folder, bytes).is_some() {
        slots.find(|slot| slot.compare_exchange(0, hash, Release, Relaxed).is_ok());
    }
}

fn reserve(log: &impl Memory, len: usize) -> Option<usize> {
    let start_after = |end: u64| {
        let start = FIRST_RECORD.max(end as usize);
        let next_tier = FIRST_TIER.max(start.next_power_of_two());
        if start + len < next_tier { start } else { next_tier + table_bytes(next_tier) }
    };
    let advance = |end| {
        let end = start_after(end) + len;
        (end <= log.capacity()).then_some(end as u64)
    };
    let taken = log.words(0, WORD)?.first()?.fetch_update(Relaxed, Relaxed, advance);
    taken.inspect_err(|_| note_loss(log)).ok().map(start_after)
}
