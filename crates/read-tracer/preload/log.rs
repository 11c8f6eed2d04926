//! Adding records to the log, which all of a command's processes have mapped.
//!
//! A writer takes its bytes by one compare-and-swap of the log's end, so no two overlap, and then needs nobody.
//! It writes the head as unfinished, then the bytes, and last the kind. Wherever it is killed, it leaves zeroes
//! or a record with a true length, and the reader can step over both.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, fence};

use crate::layout::{FIRST_RECORD, FIRST_TIER, Head, WORD, kind, table_bytes};
use crate::sys::{self, File};

/// Little is mapped at first, since mappings count against `ulimit -v`.
const FIRST_WINDOW: usize = 64 << 10;
const MOST_PROBES: usize = 32;
const SIZE_BITS: usize = 63;

/// The address of a mapping of the log's start, with the logarithm of its size in the low bits. None is ever unmapped.
static WINDOW: AtomicUsize = AtomicUsize::new(0);
static CAPACITY: AtomicUsize = AtomicUsize::new(0);

pub fn map(file: &File, capacity: usize) {
    if let Some(address) = file.map(FIRST_WINDOW) {
        CAPACITY.store(capacity, Relaxed);
        WINDOW.store(address | FIRST_WINDOW.ilog2() as usize, Release);
    }
}

/// The address of the log, in a mapping that has its first `len` bytes.
fn window(len: usize) -> Option<usize> {
    let window = WINDOW.load(Acquire);
    let address = window & !SIZE_BITS;
    if address == 0 {
        return None;
    }
    if len <= 1 << (window & SIZE_BITS) {
        return Some(address);
    }
    let size = 2 * len.next_power_of_two();
    let Some(larger) = sys::map_again(address, size) else {
        note_loss();
        return None;
    };
    WINDOW.store(larger | size.ilog2() as usize, Release);
    Some(larger)
}

fn word(offset: usize) -> Option<&'static AtomicU64> {
    // SAFETY: callers give aligned offsets inside the file, of words that all processes use atomically.
    Some(unsafe { AtomicU64::from_ptr((window(offset + WORD)? + offset) as *mut u64) })
}

/// Tells the tracer that the log is not the whole truth.
pub fn note_loss() {
    if let Some(flag) = word(WORD) {
        flag.store(1, Relaxed);
    }
}

/// Adds a record, and returns its offset.
pub fn add(kind: u8, folder: u32, bytes: &[u8]) -> Option<u32> {
    let head = Head { len: bytes.len().try_into().ok()?, kind: kind::UNFINISHED, unused: 0, folder };
    let offset = reserve(head.record_bytes())?;
    let record = (window(offset + head.record_bytes())? + offset) as *mut Head;
    // SAFETY: these bytes are mapped, aligned, inside the file, and reserved for this call.
    unsafe {
        record.write_volatile(head);
        fence(Release);
        record.add(1).cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        AtomicU8::from_ptr(&raw mut (*record).kind).store(kind, Release);
    }
    Some(offset as u32)
}

fn reserve(len: usize) -> Option<usize> {
    let start_after = |end: u64| {
        let start = FIRST_RECORD.max(end as usize);
        let next_tier = FIRST_TIER.max(start.next_power_of_two());
        if start + len < next_tier { start } else { next_tier + table_bytes(next_tier) }
    };
    let advance = |end| {
        let end = start_after(end) + len;
        (end <= CAPACITY.load(Relaxed)).then_some(end as u64)
    };
    let taken = word(0)?.fetch_update(Relaxed, Relaxed, advance);
    taken.inspect_err(|_| note_loss()).ok().map(start_after)
}

/// The bytes of a record that this process has added.
pub fn bytes_of(offset: u32) -> Option<&'static [u8]> {
    let offset = offset as usize;
    // SAFETY: the record is finished, so nothing writes to it, and each part is mapped before it is read.
    unsafe {
        let head = ((window(offset + WORD)? + offset) as *const Head).read();
        let record = window(offset + head.record_bytes())? + offset;
        Some(core::slice::from_raw_parts((record + WORD) as *const u8, head.len.into()))
    }
}

/// Whether the current tier has seen this hash, which it has from now on. A short log keeps no account.
pub fn is_repeat(hash: impl FnOnce() -> u64) -> bool {
    let end = word(0).map_or(0, |end| end.load(Relaxed)) as usize;
    if end < FIRST_TIER {
        return false;
    }
    let hash = hash();
    let tier = 1 << end.ilog2();
    let slots = table_bytes(tier) / WORD;
    let first = (hash ^ hash >> 32) as usize;
    for probe in 0..MOST_PROBES {
        let Some(slot) = word(tier + first.wrapping_add(probe) % slots * WORD) else { break };
        match slot.compare_exchange(0, hash, Relaxed, Relaxed) {
            Ok(_) => break,
            Err(found) if found == hash => return true,
            Err(_) => {}
        }
    }
    false
}
