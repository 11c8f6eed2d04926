//! What a task declares that it uses, and the references it gets in return.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use handles::{HandleId, Mode};

use crate::Context;

/// A handle to a value that a [`Graph`](crate::Graph) lends to its tasks.
pub struct Data<T: ?Sized> {
    pub(crate) key: Key,
    /// Valid only while the graph named by `key` lives.
    pub(crate) value: NonNull<T>,
    pub(crate) invariant: PhantomData<*mut T>,
}

/// Which value of which graph a handle names.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub(crate) graph: u64,
    pub(crate) index: HandleId,
}

// SAFETY: a handle gives no access by itself, and graphs issue them only for `T: Send + Sync`.
unsafe impl<T: ?Sized> Send for Data<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized> Sync for Data<T> {}

impl<T: ?Sized> Data<T> {
    /// Asks for `&T`. The task runs after the last writer added before it.
    pub fn read(self) -> Read<T> {
        Read(self)
    }

    /// Asks for `&mut T`. The task runs after every reader and writer added before it.
    pub fn write(self) -> Write<T> {
        Write(self)
    }

    /// Like [`write`](Self::write), for a task that replaces the whole value without reading it.
    ///
    /// The old value is then not copied to wherever the task runs. What the task finds is a valid
    /// `T`, but not necessarily the last one written.
    pub fn overwrite(self) -> Overwrite<T> {
        Overwrite(self)
    }
}

/// A request for shared access, from [`Data::read`].
pub struct Read<T: ?Sized>(pub(crate) Data<T>);

/// A request for exclusive access, from [`Data::write`].
pub struct Write<T: ?Sized>(pub(crate) Data<T>);

/// A request for exclusive access without the old value, from [`Data::overwrite`].
pub struct Overwrite<T: ?Sized>(pub(crate) Data<T>);

// Deriving these would demand the same of `T`.
macro_rules! handle {
    ($name:ident, $($key:tt).+) => {
        impl<T: ?Sized> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: ?Sized> Copy for $name<T> {}

        impl<T: ?Sized> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.$($key).+.index.0).finish()
            }
        }
    };
}
handle!(Data, key);
handle!(Read, 0.key);
handle!(Write, 0.key);
handle!(Overwrite, 0.key);

/// A request for the task's [`Context`], to be listed among its accesses.
#[derive(Clone, Copy, Debug)]
pub struct WithContext;

/// What a task may ask for. Its closure receives the matching [`View`].
///
/// | access | view |
/// |---|---|
/// | [`data.read()`](Data::read) | `&T` |
/// | [`data.write()`](Data::write), [`data.overwrite()`](Data::overwrite) | `&mut T` |
/// | a [`PerWorker<T>`](crate::PerWorker) | `&mut T` |
/// | [`WithContext`] | [`&Context`](Context) |
/// | a tuple of up to 8 accesses, or an array | a tuple or an array of their views |
/// | a `Vec` of accesses | [`Views`], an iterator over their views |
pub trait Access: for<'a> Lend<'a> + Clone + Send {}

impl<A: for<'a> Lend<'a> + Clone + Send> Access for A {}

/// What a closure receives for the access `A`, for the length of one call.
pub type View<'a, A> = <A as Lend<'a>>::View;

/// The sealed workings of [`Access`]. The second parameter implies `Self: 'a`, so that a bound
/// over every `'a` does not force the data to be `'static`.
pub trait Lend<'a, Outlives = &'a Self> {
    type View;

    /// Reports each handle, and how it is used.
    fn declare(&self, found: &mut impl FnMut(Key, Mode));

    /// # Safety
    ///
    /// For `'a`, the handles' graph lives, nothing else writes what is read here, and nothing
    /// else uses what is written.
    unsafe fn lend(&'a self, context: &'a Context<'a>) -> Self::View;
}

impl<'a, T: ?Sized> Lend<'a> for Read<T> {
    type View = &'a T;

    fn declare(&self, found: &mut impl FnMut(Key, Mode)) {
        found(self.0.key, Mode::Read);
    }

    unsafe fn lend(&'a self, _: &'a Context<'a>) -> &'a T {
        // SAFETY: the caller promises that the value lives and has no writer.
        unsafe { self.0.value.as_ref() }
    }
}

macro_rules! writers {
    ($($name:ident)*) => {$(
        impl<'a, T: ?Sized> Lend<'a> for $name<T> {
            type View = &'a mut T;

            fn declare(&self, found: &mut impl FnMut(Key, Mode)) {
                found(self.0.key, Mode::$name);
            }

            unsafe fn lend(&'a self, _: &'a Context<'a>) -> &'a mut T {
                // SAFETY: the caller promises that the value lives and has no other user.
                unsafe { &mut *self.0.value.as_ptr() }
            }
        }
    )*};
}
writers!(Write Overwrite);

impl<'a> Lend<'a> for WithContext {
    type View = &'a Context<'a>;

    fn declare(&self, _: &mut impl FnMut(Key, Mode)) {}

    unsafe fn lend(&'a self, context: &'a Context<'a>) -> Self::View {
        context
    }
}

impl<'a, A: Lend<'a>, const N: usize> Lend<'a> for [A; N] {
    type View = [A::View; N];

    fn declare(&self, found: &mut impl FnMut(Key, Mode)) {
        self.iter().for_each(|access| access.declare(found));
    }

    unsafe fn lend(&'a self, context: &'a Context<'a>) -> Self::View {
        // SAFETY: the caller's promise covers every element.
        self.each_ref().map(|access| unsafe { access.lend(context) })
    }
}

/// The views of a `Vec` of accesses, in order.
#[derive(Debug)]
pub struct Views<'a, A> {
    accesses: std::slice::Iter<'a, A>,
    context: &'a Context<'a>,
}

impl<'a, A: Lend<'a>> Iterator for Views<'a, A> {
    type Item = A::View;

    fn next(&mut self) -> Option<A::View> {
        // SAFETY: the promise made to `Vec::lend` covers every element, and each is lent once.
        self.accesses.next().map(|access| unsafe { access.lend(self.context) })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.accesses.size_hint()
    }
}

impl<'a, A: Lend<'a>> ExactSizeIterator for Views<'a, A> {}

impl<'a, A: Lend<'a>> Lend<'a> for Vec<A> {
    type View = Views<'a, A>;

    fn declare(&self, found: &mut impl FnMut(Key, Mode)) {
        self.iter().for_each(|access| access.declare(found));
    }

    unsafe fn lend(&'a self, context: &'a Context<'a>) -> Self::View {
        Views { accesses: self.iter(), context }
    }
}

macro_rules! tuples {
    ($(($($name:ident $field:tt)*))*) => {$(
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        impl<'a, $($name: Lend<'a>),*> Lend<'a> for ($($name,)*) {
            type View = ($($name::View,)*);

            fn declare(&self, found: &mut impl FnMut(Key, Mode)) {
                $(self.$field.declare(found);)*
            }

            unsafe fn lend(&'a self, context: &'a Context<'a>) -> Self::View {
                // SAFETY: the caller's promise covers every field.
                unsafe { ($(self.$field.lend(context),)*) }
            }
        }
    )*};
}
tuples! {
    () (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6) (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}
