//! The results of stages, and how later stages get them.

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::{Arc, OnceLock};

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
    /// `None` says that the item was filtered out.
    ///
    /// # Safety
    ///
    /// Nothing else uses the slot's result while this one is in use.
    #[allow(clippy::mut_from_ref, reason = "the stream orders the uses of a slot")]
    pub(super) unsafe fn get_mut(&self, Slot(slot): Slot) -> &mut Option<T> {
        // SAFETY: passed on to the caller.
        unsafe { &mut *self.0[slot].get() }
    }
}

/// A stage's results, without their type.
pub(super) trait AnyResults: Send + Sync {
    /// # Safety
    ///
    /// Nothing else uses the slot's result.
    unsafe fn clear(&self, slot: Slot);
}

impl<T: Send> AnyResults for StageResults<T> {
    unsafe fn clear(&self, slot: Slot) {
        // SAFETY: passed on to the caller.
        drop(unsafe { self.get_mut(slot) }.take());
    }
}

/// A stage of a [`Stream`](crate::Stream), whose result for each item is a `T`.
pub struct Stage<T> {
    stream: u64,
    index: usize,
    pub(super) name: Arc<OnceLock<String>>,
    pub(super) results: Arc<StageResults<T>>,
}

impl<T> Stage<T> {
    pub(super) fn new(stream: u64, index: usize, slots: usize) -> Self {
        let results = Arc::new(StageResults((0..slots).map(|_| CachePadded::default()).collect()));
        Self { stream, index, name: Arc::default(), results }
    }

    /// Names the stage in errors, unless it has a name. By default it is known by where it was added.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.name.get_or_init(|| name.into());
        self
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

/// The second parameter implies `Self: 'a`, so that a bound over every `'a` does not force the data to be `'static`.
pub trait Fetch<'a, Outlives = &'a Self> {
    type Value;

    /// `None` if one of the stages has filtered the item out.
    ///
    /// # Safety
    ///
    /// For `'a`, nothing else changes the slot's results that are borrowed here, or uses those that are taken.
    unsafe fn fetch(&'a self, slot: Slot) -> Option<Self::Value>;
}

#[derive(Debug)]
pub struct Borrowed<T>(Arc<StageResults<T>>);
#[derive(Debug)]
pub struct Taken<T>(Arc<StageResults<T>>);

impl<T: Send + Sync> Connect for &Stage<T> {
    type Connection = Borrowed<T>;

    fn connect(self, found: &mut impl FnMut(u64, usize, bool)) -> Borrowed<T> {
        found(self.stream, self.index, false);
        Borrowed(self.results.clone())
    }
}

impl<'a, T> Fetch<'a> for Borrowed<T> {
    type Value = &'a T;

    unsafe fn fetch(&'a self, Slot(slot): Slot) -> Option<&'a T> {
        // SAFETY: passed on to the caller.
        unsafe { &*self.0.0[slot].get() }.as_ref()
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

    unsafe fn fetch(&'a self, Slot(slot): Slot) -> Option<T> {
        // SAFETY: passed on to the caller.
        unsafe { &mut *self.0.0[slot].get() }.take()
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

            unsafe fn fetch(&'a self, slot: Slot) -> Option<Self::Value> {
                // SAFETY: the caller's promise covers every field.
                let values = unsafe { ($(self.$field.fetch(slot),)*) };
                Some(($(values.$field?,)*))
            }
        }
    )*};
}
tuples! { (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) }
