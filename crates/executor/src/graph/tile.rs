//! A rectangle of a row-major buffer, as tasks see it.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::ptr::NonNull;

/// A rectangle of a row-major buffer, from [`Graph::tile`](crate::Graph::tile). `tile[row][column]` is an element.
// It is unsized, so that a task cannot swap the tiles behind two handles.
#[repr(transparent)]
pub struct Tile<T>([Rectangle<T>]);

/// Where a tile lies. Whoever has a reference to the tile has the same kind of access to its elements.
pub(super) struct Rectangle<T> {
    pub first: NonNull<T>,
    pub height: usize,
    pub width: usize,
    /// At least the width.
    pub stride: usize,
}

// SAFETY: by itself it gives no access, and `Tile` has its own bounds.
unsafe impl<T> Send for Rectangle<T> {}
// SAFETY: it stands for its elements, as a slice does.
unsafe impl<T: Send> Send for Tile<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Tile<T> {}

impl<T> Tile<T> {
    pub(super) fn at(rectangle: NonNull<Rectangle<T>>) -> NonNull<Self> {
        let slice = NonNull::slice_from_raw_parts(rectangle, 1);
        NonNull::new(slice.as_ptr() as *mut Self).expect("a cast keeps the address")
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.0[0].height
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.0[0].width
    }

    /// How many elements lie between the starts of two rows: the leading dimension, as BLAS calls it.
    pub fn stride(&self) -> usize {
        self.0[0].stride
    }

    /// The first element. The elements between the rows belong to other tiles.
    pub fn as_ptr(&self) -> *const T {
        self.0[0].first.as_ptr()
    }

    /// As [`as_ptr`](Self::as_ptr), for writing.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0[0].first.as_ptr()
    }

    /// The rows, from the top.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator {
        (0..self.height()).map(|row| &self[row])
    }

    /// The rows, from the top, to change.
    pub fn rows_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut [T]> + ExactSizeIterator {
        let tile = &*self;
        // SAFETY: the tile stays exclusively borrowed, and each row is lent once and shares nothing with another.
        (0..tile.height()).map(|row| unsafe { tile.row(row).as_mut() })
    }

    #[track_caller]
    fn row(&self, row: usize) -> NonNull<[T]> {
        let Rectangle { first, height, width, stride } = self.0[0];
        assert!(row < height, "a tile of {height} rows has no row {row}");
        // SAFETY: `Graph::tile` has checked that every row lies within the buffer.
        NonNull::slice_from_raw_parts(unsafe { first.add(row * stride) }, width)
    }
}

impl<T> Index<usize> for Tile<T> {
    type Output = [T];

    #[track_caller]
    fn index(&self, row: usize) -> &[T] {
        // SAFETY: a shared reference to the tile stands for shared access to its rows.
        unsafe { self.row(row).as_ref() }
    }
}

impl<T> IndexMut<usize> for Tile<T> {
    #[track_caller]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        // SAFETY: an exclusive reference to the tile stands for exclusive access to its rows.
        unsafe { self.row(row).as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for Tile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows()).finish()
    }
}
