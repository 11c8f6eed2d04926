//! Typed indices, and tables that take only their own.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use pool::raw::Position;
use taskgraph::TaskId;

pub trait Index: Copy {
    fn from_index(index: usize) -> Self;
    fn to_index(self) -> usize;
}

impl Index for TaskId {
    #[inline]
    fn from_index(index: usize) -> Self {
        Self::new(index)
    }

    #[inline]
    fn to_index(self) -> usize {
        self.index()
    }
}

/// Declares an index of 32 bits, or with `impl` makes one of such a type.
#[macro_export]
macro_rules! index {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        $crate::index!(impl $name);
    };
    (impl $name:ident) => {
        impl $crate::Index for $name {
            #[inline]
            fn from_index(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn to_index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index! {
    /// A data handle's place in its graph.
    HandleId
}

index!(impl Position);

/// The first `count` indices.
pub fn indices<I: Index>(
    count: usize,
) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone + use<I> {
    (0..count).map(I::from_index)
}

/// A vector with a `T` for each `I`.
#[derive(Clone, Debug)]
pub struct Table<I, T>(Vec<T>, PhantomData<fn(I)>);

impl<I: Index, T> Table<I, T> {
    pub fn filled(count: usize, value: T) -> Self
    where
        T: Clone,
    {
        Self(vec![value; count], PhantomData)
    }

    pub fn indices(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone + use<I, T> {
        indices(self.0.len())
    }

    #[inline]
    pub fn get(&self, index: I) -> Option<&T> {
        self.0.get(index.to_index())
    }

    /// The entry at `index`. A table that is too short first grows by copies of `filler`.
    pub fn reach(&mut self, index: I, filler: T) -> &mut T
    where
        T: Clone,
    {
        if self.0.len() <= index.to_index() {
            self.0.resize(index.to_index() + 1, filler);
        }
        &mut self[index]
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Self(items.into_iter().collect(), PhantomData)
    }
}

impl<I, T> Deref for Table<I, T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<I, T> DerefMut for Table<I, T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<I: Index, T> std::ops::Index<I> for Table<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, index: I) -> &T {
        &self.0[index.to_index()]
    }
}

impl<I: Index, T> std::ops::IndexMut<I> for Table<I, T> {
    #[inline]
    fn index_mut(&mut self, index: I) -> &mut T {
        &mut self.0[index.to_index()]
    }
}
