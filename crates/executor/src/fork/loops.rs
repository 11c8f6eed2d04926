//! Parallel loops that split on demand.
//!
//! A worker halves its items down to one batch, which it runs as a plain loop, and leaves the other
//! halves on offer. Whoever steals one does the same. Batches begin as single items and grow while
//! they are quick, so long items are all shared, short ones are hardly split, and no grain size is needed.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::join::{join, worker_of};
use super::{cancellable, stopping_on_panic};
use crate::Error;
use crate::pool::Here;
use crate::stop::Stop;

/// A batch that takes less than this is followed by a longer one, and one that takes more by a shorter.
const BATCH_TIME: Range<Duration> = Duration::from_micros(10)..Duration::from_micros(100);
const BATCH_GROWTH: usize = 8;
/// There are at least this many batches for each worker, in case later items take longer.
const BATCHES_A_WORKER: usize = 8;

/// What [`for_each`](crate::Executor::for_each) and [`reduce`](crate::Executor::reduce) can go over: a
/// range of integers, or a shared or mutable reference to a slice, a `Vec` or an array.
pub trait Items: IntoIterator + IntoSplittable<Self::Item> {}

impl<I: IntoIterator + IntoSplittable<I::Item>> Items for I {}

/// The sealed workings of [`Items`].
pub trait IntoSplittable<Item> {
    type Splittable: Splittable<Item = Item>;

    fn into_splittable(self) -> Self::Splittable;
}

pub trait Splittable: IntoIterator + Send + Sized {
    fn length(&self) -> usize;

    /// The first `count` items, of which there are at least that many, and the rest.
    fn split(self, count: usize) -> (Self, Self);
}

macro_rules! ranges {
    ($($integer:ty)*) => {$(
        impl Splittable for Range<$integer> {
            fn length(&self) -> usize {
                self.size_hint().0
            }

            fn split(self, count: usize) -> (Self, Self) {
                let middle = self.start.wrapping_add(count as $integer);
                (self.start..middle, middle..self.end)
            }
        }
    )*};
}
ranges!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

impl<T> IntoSplittable<T> for Range<T>
where
    Self: Splittable<Item = T>,
{
    type Splittable = Self;

    fn into_splittable(self) -> Self {
        self
    }
}

macro_rules! slices {
    ($bound:ident, $split:ident $(, $mutable:tt)?) => {
        impl<T: $bound> Splittable for &$($mutable)? [T] {
            fn length(&self) -> usize {
                self.len()
            }

            fn split(self, count: usize) -> (Self, Self) {
                self.$split(count)
            }
        }
        slices!(@owner [] [T], $bound $(, $mutable)?);
        slices!(@owner [] Vec<T>, $bound $(, $mutable)?);
        slices!(@owner [const N: usize] [T; N], $bound $(, $mutable)?);
    };
    (@owner [$($generics:tt)*] $owner:ty, $bound:ident $(, $mutable:tt)?) => {
        impl<'a, T: $bound, $($generics)*> IntoSplittable<&'a $($mutable)? T> for &'a $($mutable)? $owner {
            type Splittable = &'a $($mutable)? [T];

            fn into_splittable(self) -> Self::Splittable {
                self
            }
        }
    };
}
slices!(Sync, split_at);
slices!(Send, split_at_mut, mut);

struct Fold<'a, Identity, Map, Combine> {
    identity: &'a Identity,
    map: &'a Map,
    combine: &'a Combine,
    stop: &'a Stop<'a>,
    longest_batch: usize,
}

impl<T: Send, Identity, Map, Combine> Fold<'_, Identity, Map, Combine>
where
    Identity: Fn() -> T + Sync,
    Combine: Fn(T, T) -> T + Sync,
{
    /// `batch` is the present length of this worker's batches. No other worker uses it.
    fn fold<P: Splittable>(&self, here: &Here<'_>, part: P, batch: &AtomicUsize) -> T
    where
        Map: Fn(P::Item) -> T + Sync,
    {
        let (worker, length) = (worker_of(here), part.length());
        if self.stop.is_requested() {
            return (self.identity)();
        }
        if length <= batch.load(Relaxed) {
            let start = Instant::now();
            let total =
                stopping_on_panic(self.stop, || fold_batch(part, (self.identity)(), self.map, self.combine));
            let next = match start.elapsed() {
                took if took < BATCH_TIME.start => length.saturating_mul(BATCH_GROWTH),
                took if took > BATCH_TIME.end => length.div_ceil(BATCH_GROWTH),
                _ => batch.load(Relaxed),
            };
            batch.store(next.clamp(1, self.longest_batch.max(1)), Relaxed);
            return total;
        }
        let ((left, right), owner) = (part.split(length / 2), worker.index);
        let (left, right) = join(
            here,
            worker,
            || self.fold(here, left, batch),
            |here| match here.worker_index() == Some(owner) {
                true => self.fold(here, right, batch),
                false => self.fold(here, right, &AtomicUsize::new(1)),
            },
        );
        (self.combine)(left, right)
    }
}

/// A function of its own, so that the compiler knows that nothing else reaches its arguments.
#[inline(never)]
fn fold_batch<I: IntoIterator, T>(
    items: I,
    total: T,
    map: &impl Fn(I::Item) -> T,
    combine: &impl Fn(T, T) -> T,
) -> T {
    items.into_iter().map(map).fold(total, combine)
}

pub(crate) fn reduce<P: Splittable, T: Send>(
    here: &Here<'_>,
    items: P,
    identity: &(impl Fn() -> T + Sync),
    map: &(impl Fn(P::Item) -> T + Sync),
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Result<T, Error> {
    let longest_batch = items.length().div_ceil(BATCHES_A_WORKER * here.pool.layout.workers());
    cancellable(here, |here, stop| {
        Fold { identity, map, combine, stop, longest_batch }.fold(here, items, &AtomicUsize::new(1))
    })
}
