//! Copying into the outbox: through the cache, or past it.
//!
//! When a reader shares our last-level cache, an ordinary copy is best. When it does not, each
//! line must first be taken back from the reader's cache, and streaming stores to memory are
//! several times faster. A virtual machine's topology does not say which case holds, and it can
//! change at any moment, so a few copies of each kind are timed. Readers see the same bytes.

use std::cell::Cell;
use std::time::Instant;

use super::cpu;
use super::layout::BLOCK;

/// Shorter copies never repay the wait for memory.
const SHORTEST: usize = 4 << 10;
/// One size class for each power of two.
const CLASSES: usize = if BLOCK < SHORTEST { 1 } else { (BLOCK / SHORTEST).ilog2() as usize + 1 };
/// One copy in this many is timed.
const TIMED: u32 = 16;
/// One in this many goes the way that seems worse, in case that has changed.
const PROBED: u32 = 128;
/// Streaming also slows the reader, which is not timed, so it must win by a factor: for the first
/// class a smaller one, since its time is mostly one trip to memory, which the reader overlaps.
const MARGINS: [f32; 2] = [2.5, 3.25];

/// `copy_from_slice`, without a call for the shortest messages.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[tail..].copy_from_slice(&from[tail..]);
    }

    assert_eq!(to.len(), from.len());
    match from.len() {
        4..8 => both_ends::<4>(to, from),
        8..16 => both_ends::<8>(to, from),
        16..=32 => both_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

#[derive(Debug, Default)]
pub(super) struct Copier {
    classes: [Class; CLASSES],
}

#[derive(Debug, Default)]
struct Class {
    copies: Cell<u32>,
    streaming: Cell<bool>,
    /// The last two costs per byte of cached and of streamed copies. An interrupt spoils only one.
    costs: [Cell<[f32; 2]>; 2],
}

impl Copier {
    #[inline(always)]
    pub(super) fn copy(&self, to: &mut [u8], from: &[u8]) {
        if from.len() < SHORTEST || !cpu::CAN_STREAM {
            return copy(to, from);
        }
        let class = (from.len() / SHORTEST).ilog2() as usize;
        self.classes[class].copy(to, from, MARGINS[class.min(MARGINS.len() - 1)]);
    }
}

impl Class {
    fn copy(&self, to: &mut [u8], from: &[u8], margin: f32) {
        let count = self.copies.replace(self.copies.get().wrapping_add(1));
        let streaming = self.streaming.get() != (count % PROBED == TIMED);
        let start = count.is_multiple_of(TIMED).then(Instant::now);
        if streaming {
            cpu::stream(to, from);
        } else {
            to.copy_from_slice(from);
        }
        if let Some(start) = start {
            // Stores that are still buffered have not been paid for.
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
            self.record(streaming, start.elapsed().as_nanos() as f32 / from.len() as f32, margin);
        }
    }

    fn record(&self, streaming: bool, cost: f32, margin: f32) {
        let costs = &self.costs[usize::from(streaming)];
        costs.set([cost, costs.get()[0]]);
        let [cached, streamed] = self.costs.each_ref().map(Cell::get);
        // Zeros are costs that have not been measured yet.
        let least_streamed = if streamed[1] > 0.0 { streamed[0].min(streamed[1]) } else { streamed[0] };
        self.streaming.set(least_streamed > 0.0 && cached[0].min(cached[1]) > margin * least_streamed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn streaming_needs_two_slow_cached_copies_and_ends_with_one_fast_one() {
        let class = Class::default();
        let after = |streaming, cost| {
            class.record(streaming, cost, 3.0);
            class.streaming.get()
        };
        assert!(!after(false, 1.0) && !after(true, 1.0));
        assert!(!after(false, 9.0), "one slow copy may be an interrupt");
        assert!(after(false, 9.0));
        assert!(after(true, 50.0), "and so may one slow stream");
        assert!(!after(false, 1.0));
    }

    #[test]
    fn a_streamed_copy_is_exact_at_any_alignment() {
        let from: Vec<u8> = (1..=255).collect();
        for start in 0..70 {
            for len in [0, 1, 15, 16, 64, 65, 180] {
                let mut to = vec![0; 256];
                cpu::stream(&mut to[start..][..len], &from[3..][..len]);
                assert_eq!(to, [&vec![0; start], &from[3..][..len], &vec![0; 256 - start - len]].concat());
            }
        }
    }
}
