//! This process's mapping of the log, which all of a command's processes share.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::append::{self, Memory};
use crate::layout::{Head, WORD};
use crate::sys::{self, File};

/// Little is mapped at first, since mappings count against `ulimit -v`.
const FIRST_WINDOW: usize = 64 << 10;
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

struct Mapping;

impl Memory for Mapping {
    fn capacity(&self) -> usize {
        CAPACITY.load(Relaxed)
    }

    fn words(&self, offset: usize, len: usize) -> Option<&[AtomicU64]> {
        let start = window(offset + len)? + offset;
        // SAFETY: callers give aligned offsets inside the file, of words that all processes write atomically.
        Some(unsafe { core::slice::from_raw_parts(start as *const AtomicU64, len / WORD) })
    }
}

pub fn note_loss() {
    append::note_loss(&Mapping);
}

pub fn add(kind: u8, folder: u32, bytes: &[u8]) -> Option<u32> {
    append::add(&Mapping, kind, folder, bytes)
}

pub fn add_once(kind: u8, folder: u32, bytes: &[u8], hash: impl FnOnce() -> u64) {
    append::add_once(&Mapping, kind, folder, bytes, hash);
}

/// The bytes of a record that this process has added.
pub fn bytes_of(offset: u32) -> Option<&'static [u8]> {
    let head = Head::decode(Mapping.words(offset as usize, WORD)?.first()?.load(Relaxed));
    let words = Mapping.words(offset as usize + WORD, head.record_bytes() - WORD)?;
    // SAFETY: the record is finished, so nothing writes to it, and its words stay mapped.
    Some(unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), head.len.into()) })
}
