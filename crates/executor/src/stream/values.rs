//! The results of stages, and how later stages get them.

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

/// The place of one item in flight.
#[derive(Clone, Copy, Debug)]
pub struct Slot(pub(super) usize);

/// A stage's result for the item in each slot.
#[derive(Debug)]
pub struct StageResults<T>(Box<[CachePadded<UnsafeCell<Option<T>>>]>);

// SAFETY: the stream orders the uses of a slot, and only `Borrowed`, which needs `T: Sync`, shares a value.
unsafe impl<T: Send> Sync for StageResults<T> {}

impl<T> StageResults<T> {
    /// # Safety
    ///
    /// Nothing else uses the slot's result.
    pub(super) unsafe fn put(&self, Slot(slot): Slot, value: T) {
        // SAFETY: passed on to the caller.
        unsafe { *self.0[slot].get() = Some(value) };
    }
}

/// A stage of a [`Stream`](crate::Stream), whose result for each item is a `T`.
pub struct Stage<T> {
    stream: u64,
    index: usize,
    results: Arc<StageResults<T>>,
}

impl<T> Stage<T> {
    pub(super) fn new(stream: u64, index: usize, slots: usize) -> Self {
        Self {
            stream,
            index,
            results: Arc::new(StageResults((0..slots).map(|_| CachePadded::default()).collect())),
        }
    }

    pub(super) fn results(&self) -> Arc<StageResults<T>> {
        self.results.clone()
    }
}

impl<T> fmt::Debug for Stage<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stage").field(&self.index).finish()
    }
}

/// What a stage may ask for: a `&Stage<T>`, for which it gets a `&T`; a [`Stage<T>`], for which it
/// gets the `T`; or a tuple of up to four of these.
pub trait Inputs: Connect {}

impl<I: Connect> Inputs for I {}

/// The sealed workings of [`Inputs`].
pub trait Connect {
    type Connection: for<'a> Fetch<'a> + Send + Sync;

    /// Reports each stage as its stream, its index, and whether its result is taken.
    fn connect(self, found: &mut impl FnMut(u64, usize, bool)) -> Self::Connection;
}

pub type Fetched<'a, H> = <H as Fetch<'a>>::Value;

/// The second parameter implies `Self: 'a`, as for [`Lend`](crate::graph::access::Lend).
pub trait Fetch<'a, Outlives = &'a Self> {
    type Value;

    /// # Safety
    ///
    /// For `'a`, nothing else changes the slot's results that are borrowed here, or uses those that are taken.
    unsafe fn fetch(&'a self, slot: Slot) -> Self::Value;
}

#[derive(Debug)]
pub struct Borrowed<T>(Arc<StageResults<T>>);
#[derive(Debug)]
pub struct Taken<T>(Arc<StageResults<T>>);

const PRODUCED: &str = "a stage follows those that it names";

impl<T: Send + Sync> Connect for &Stage<T> {
    type Connection = Borrowed<T>;

    fn connect(self, found: &mut impl FnMut(u64, usize, bool)) -> Borrowed<T> {
        found(self.stream, self.index, false);
        Borrowed(self.results())
    }
}

impl<'a, T> Fetch<'a> for Borrowed<T> {
    type Value = &'a T;

    unsafe fn fetch(&'a self, Slot(slot): Slot) -> &'a T {
        // SAFETY: passed on to the caller.
        unsafe { &*self.0.0[slot].get() }.as_ref().expect(PRODUCED)
    }
}

impl<T: Send> Connect for Stage<T> {
    type Connection = Taken<T>;

    fn connect(self, found: &mut impl FnMut(u64, usize, bool)) -> Taken<T> {
        found(self.stream, self.index, true);
        Taken(self.results)
    }
}

impl<'a, T> Fetch<'a> for Taken<T> {
    type Value = T;

    unsafe fn fetch(&'a self, Slot(slot): Slot) -> T {
        // SAFETY: passed on to the caller.
        unsafe { &mut *self.0.0[slot].get() }.take().expect(PRODUCED)
    }
}

macro_rules! tuples {
    ($(($($name:ident $field:tt)*))*) => {$(
        impl<$($name: Connect),*> Connect for ($($name,)*) {
            type Connection = ($($name::Connection,)*);

            fn connect(self, found: &mut impl FnMut(u64, usize, bool)) -> Self::Connection {
                ($(self.$field.connect(found),)*)
            }
        }

        impl<'a, $($name: Fetch<'a>),*> Fetch<'a> for ($($name,)*) {
            type Value = ($($name::Value,)*);

            unsafe fn fetch(&'a self, slot: Slot) -> Self::Value {
                // SAFETY: the caller's promise covers every field.
                unsafe { ($(self.$field.fetch(slot),)*) }
            }
        }
    )*};
}
tuples! { (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) }
