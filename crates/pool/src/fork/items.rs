//! What loops go over: sequences that can be cut anywhere.

use std::ops::Range;

/// What a loop can go over: a range of integers; a shared or mutable reference to a slice, a `Vec` or
/// an array; or the result of [`zip`], [`enumerate`] or [`chunks`].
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

/// Pairs of items, as many as the shorter side has.
///
/// ```
/// let mut totals = [10, 20, 30];
/// pool::Pool::new()?.for_each(pool::zip(&mut totals, &[1, 2, 3]), |(total, more)| *total += more)?;
/// assert_eq!(totals, [11, 22, 33]);
/// # Ok::<(), pool::Error>(())
/// ```
pub fn zip<A: Items, B: Items>(first: A, second: B) -> impl Items<Item = (A::Item, B::Item)> {
    Zip(first.into_splittable(), second.into_splittable())
}

/// Each item with its number, from 0.
pub fn enumerate<I: Items>(items: I) -> impl Items<Item = (usize, I::Item)> {
    numbered(items.into_splittable())
}

pub(super) fn numbered<P: Splittable>(items: P) -> Zip<Range<usize>, P> {
    Zip(0..items.length(), items)
}

/// Consecutive parts, each of `length` items but for a shorter last one. Those of a slice are slices, and
/// those of a range are ranges.
///
/// ```
/// use pool::{Pool, chunks, enumerate};
///
/// let mut image = vec![0; 6];
/// Pool::new()?.for_each(enumerate(chunks(&mut image, 2)), |(y, row)| row.fill(y))?;
/// assert_eq!(image, [0, 0, 1, 1, 2, 2]);
/// # Ok::<(), pool::Error>(())
/// ```
///
/// # Panics
///
/// If `length` is 0.
#[track_caller]
pub fn chunks<I: Items>(items: I, length: usize) -> impl Items<Item = I::Splittable> {
    assert!(length > 0, "a loop's items cannot be cut into chunks of 0");
    Chunks { rest: Some(items.into_splittable()), length }
}

pub(super) struct Zip<A, B>(A, B);

impl<A: Splittable, B: Splittable> IntoIterator for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type IntoIter = std::iter::Zip<A::IntoIter, B::IntoIter>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::zip(self.0, self.1)
    }
}

impl<A: Splittable, B: Splittable> Splittable for Zip<A, B> {
    fn length(&self) -> usize {
        self.0.length().min(self.1.length())
    }

    fn split(self, count: usize) -> (Self, Self) {
        let first = self.0.split(count);
        let second = self.1.split(count);
        (Self(first.0, second.0), Self(first.1, second.1))
    }
}

impl<A: Splittable, B: Splittable> IntoSplittable<(A::Item, B::Item)> for Zip<A, B> {
    type Splittable = Self;

    fn into_splittable(self) -> Self {
        self
    }
}

struct Chunks<P> {
    /// `None` once it is used up.
    rest: Option<P>,
    length: usize,
}

impl<P: Splittable> Chunks<P> {
    /// Cuts off the items of this many chunks.
    fn cut(&mut self, chunks: usize) -> Option<P> {
        let rest = self.rest.take().filter(|rest| rest.length() > 0)?;
        let count = rest.length().min(chunks.saturating_mul(self.length));
        let (first, rest) = rest.split(count);
        self.rest = Some(rest);
        Some(first)
    }
}

impl<P: Splittable> Iterator for Chunks<P> {
    type Item = P;

    fn next(&mut self) -> Option<P> {
        self.cut(1)
    }
}

impl<P: Splittable> Splittable for Chunks<P> {
    fn length(&self) -> usize {
        self.rest.as_ref().map_or(0, |rest| rest.length().div_ceil(self.length))
    }

    fn split(mut self, count: usize) -> (Self, Self) {
        (Self { rest: self.cut(count), length: self.length }, self)
    }
}

impl<P: Splittable> IntoSplittable<P> for Chunks<P> {
    type Splittable = Self;

    fn into_splittable(self) -> Self {
        self
    }
}
