//! Parallel loops that split on demand.
//!
//! A worker halves its items down to one batch, which it runs as a plain loop, and leaves the other
//! halves on offer. Whoever steals one does the same. Batches begin as single items and grow while
//! they are quick, so long items are all shared, short ones are hardly split, and no grain size is needed.
//!
//! A reduction must not show where the batches happened to end. So it always halves down to *leaves*
//! of a size that depends only on the number of items, and folds each leaf from left to right. A batch
//! is then a subtree, or a stretch of one leaf.

use std::collections::LinkedList;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::cancellable;
use super::items::{Splittable, numbered};
use super::join::{join, on_worker, worker_of};
use crate::cancel::Stop;
use crate::workers::Here;
use crate::{BoxError, Cause, Error, Failure, Pool};

/// A batch that takes less than this is followed by a longer one, and one that takes more by a shorter.
const BATCH_TIME: Range<Duration> = Duration::from_micros(10)..Duration::from_micros(100);
const BATCH_GROWTH: usize = 8;
/// There are at least this many batches for each worker, in case later items take longer.
const BATCHES_A_WORKER: usize = 8;
/// A reduction has about this many leaves, or more if they would be longer than [`LONGEST_LEAF`].
/// Changing either changes the last bits of users' sums.
const LEAVES: usize = 512;
const LONGEST_LEAF: usize = 4096;

struct Fold<'a, Identity, Add, Combine> {
    identity: &'a Identity,
    /// Adds consecutive items to a total.
    add: &'a Add,
    combine: &'a Combine,
    stop: &'a Stop<'a>,
    longest_batch: usize,
    /// `None` if it does not matter how the items are grouped.
    leaf: Option<usize>,
}

impl<T: Send, Identity, Add, Combine> Fold<'_, Identity, Add, Combine>
where
    Identity: Fn() -> T + Sync,
    Combine: Fn(T, T) -> T + Sync,
{
    /// `batch` is the present length of this thread's batches. No other thread uses it.
    fn fold<P: Splittable>(&self, here: &Here<'_>, part: P, batch: &AtomicUsize) -> T
    where
        Add: Fn(T, P, &Stop<'_>) -> T + Sync,
    {
        let length = part.length();
        if self.stop.is_requested() {
            return (self.identity)();
        }
        if length <= batch.load(Relaxed) {
            return self.run_batch(here, length, batch, || self.fold_alone(part));
        }
        if self.leaf.is_some_and(|leaf| length <= leaf) {
            return self.fold_slow_leaf(here, part, batch);
        }
        let (left, right) = part.split(length / 2);
        let worker = worker_of(here);
        let owner = std::ptr::from_ref(worker).addr();
        let (left, right) = join(
            here,
            worker,
            || self.fold(here, left, batch),
            |here| {
                let is_stolen = std::ptr::from_ref(worker_of(here)).addr() != owner;
                let new_batch = AtomicUsize::new(1);
                self.fold(here, right, if is_stolen { &new_batch } else { batch })
            },
        );
        (self.combine)(left, right)
    }

    fn fold_alone<P: Splittable>(&self, part: P) -> T
    where
        Add: Fn(T, P, &Stop<'_>) -> T,
    {
        let length = part.length();
        if self.leaf.is_none_or(|leaf| length <= leaf) {
            return (self.add)((self.identity)(), part, self.stop);
        }
        let (left, right) = part.split(length / 2);
        (self.combine)(self.fold_alone(left), self.fold_alone(right))
    }

    fn fold_slow_leaf<P: Splittable>(&self, here: &Here<'_>, mut rest: P, batch: &AtomicUsize) -> T
    where
        Add: Fn(T, P, &Stop<'_>) -> T,
    {
        let mut total = (self.identity)();
        while rest.length() > 0 && !self.stop.is_requested() {
            let length = rest.length().min(batch.load(Relaxed));
            let part;
            (part, rest) = rest.split(length);
            total = self.run_batch(here, length, batch, || (self.add)(total, part, self.stop));
        }
        total
    }

    /// Runs `length` items, and sets the length of the next batch. A panic stops the others on its way up.
    fn run_batch(&self, here: &Here<'_>, length: usize, batch: &AtomicUsize, body: impl FnOnce() -> T) -> T {
        here.give_way();
        let start = Instant::now();
        let total = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
            self.stop.request();
            resume_unwind(payload)
        });
        let next = match start.elapsed() {
            took if took < BATCH_TIME.start => length.saturating_mul(BATCH_GROWTH),
            took if took > BATCH_TIME.end => length.div_ceil(BATCH_GROWTH),
            _ => batch.load(Relaxed),
        };
        batch.store(next.clamp(1, self.longest_batch.max(1)), Relaxed);
        total
    }
}

fn fold<P: Splittable, T: Send>(
    pool: &Pool,
    items: P,
    leaf: Option<usize>,
    identity: &(impl Fn() -> T + Sync),
    add: &(impl Fn(T, P, &Stop<'_>) -> T + Sync),
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Result<T, Error> {
    let longest_batch = items.length().div_ceil(BATCHES_A_WORKER * pool.workers());
    on_worker(pool, move |here, _| {
        cancellable(here, pool.token(), None, |here, stop| {
            Fold { identity, add, combine, stop, longest_batch, leaf }.fold(here, items, &AtomicUsize::new(1))
        })
    })
}

pub(crate) fn reduce<P: Splittable, T: Send>(
    pool: &Pool,
    items: P,
    identity: &(impl Fn() -> T + Sync),
    map: &(impl Fn(P::Item) -> T + Sync),
    combine: &(impl Fn(T, T) -> T + Sync),
) -> Result<T, Error> {
    /// A function of its own, so that the compiler knows that nothing else reaches its arguments.
    #[inline(never)]
    fn add<I: IntoIterator, T>(
        total: T,
        items: I,
        map: &impl Fn(I::Item) -> T,
        combine: &impl Fn(T, T) -> T,
    ) -> T {
        items.into_iter().map(map).fold(total, combine)
    }

    // A result with no bits is the same however it is grouped.
    let leaf = (size_of::<T>() > 0).then(|| items.length().div_ceil(LEAVES).min(LONGEST_LEAF));
    fold(pool, items, leaf, identity, &|total, items, _| add(total, items, map, combine), combine)
}

pub(crate) fn collect<P: Splittable, T: Send>(
    pool: &Pool,
    items: P,
    map: &(impl Fn(P::Item) -> T + Sync),
) -> Result<Vec<T>, Error> {
    let length = items.length();
    let add = |mut batches: LinkedList<Vec<T>>, items: P, _: &Stop<'_>| {
        batches.push_back(items.into_iter().map(map).collect());
        batches
    };
    let combine = |mut left: LinkedList<_>, mut right| {
        left.append(&mut right);
        left
    };
    let batches = fold(pool, items, None, &LinkedList::new, &add, &combine)?;
    let mut results = Vec::with_capacity(length);
    batches.into_iter().for_each(|batch| results.extend(batch));
    Ok(results)
}

pub(crate) fn try_for_each<P: Splittable>(
    pool: &Pool,
    items: P,
    body: &(impl Fn(P::Item) -> Result<(), BoxError> + Sync),
) -> Result<(), Error> {
    let first_failure = OnceLock::new();
    let outcome = fold(
        pool,
        numbered(items),
        None,
        &|| (),
        &|(), items, stop| {
            let failure = items.into_iter().find_map(|(number, item)| Some((number, body(item).err()?)));
            // An item that fails after that has most likely only noticed it.
            if let Some(failure) = failure
                && !stop.is_requested()
            {
                first_failure.get_or_init(|| failure);
                stop.request();
            }
        },
        &|(), ()| (),
    );
    let Some((number, error)) = first_failure.into_inner() else { return outcome };
    Err(Error::Failed(Failure { stage: 0, name: format!("item {number}"), cause: Cause::Error(error) }))
}
