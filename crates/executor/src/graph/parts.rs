//! Handles to parts of a buffer.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

use handles::{HandleId, Shape};

use super::access::{Data, Key};
use super::data::{ErasedVec, Value};
use super::tile::Rectangle;
use super::{Graph, Tile};

/// What an element counts for in a [`Shape`].
fn unit<T>() -> usize {
    size_of::<T>().max(1)
}

impl Graph<'_> {
    /// A handle to a range of a buffer's elements.
    ///
    /// Nothing is copied. Tasks on different elements run at once, and the whole, other parts and
    /// parts of parts all stay usable: a task waits for earlier ones whose elements it shares.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let numbers = graph.buffer(vec![1, 2, 3, 4, 5]);
    /// let (head, middle) = (graph.part(numbers, 0..2), graph.part(numbers, 1..4));
    /// graph.add_with(head.overwrite(), |head| head.fill(0));
    /// graph.add_with(middle.write(), |middle| middle.reverse());
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.get(numbers), [0, 4, 3, 0, 5]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the range is not within the buffer, or another graph issued the handle, or its value was taken.
    #[track_caller]
    pub fn part<T>(&mut self, buffer: Data<[T]>, range: Range<usize>) -> Data<[T]> {
        self.assert_present(buffer);
        let total = buffer.value.len();
        assert!(
            range.start <= range.end && range.end <= total,
            "{buffer:?} of {total} elements has no part {range:?}"
        );
        // SAFETY: the range lies within the buffer.
        let first = unsafe { buffer.value.cast::<T>().add(range.start) };
        let shape = Shape::of_range(range.start * unit::<T>()..range.end * unit::<T>());
        let index = self.add_part(buffer.key.index, shape, first, || Value::Foreign);
        let value = NonNull::slice_from_raw_parts(first, range.len());
        Data { key: Key { index, ..buffer.key }, value, invariant: PhantomData }
    }

    /// Handles to consecutive [parts](Self::part) of a buffer, each of `length` elements but for a shorter last one.
    ///
    /// # Panics
    ///
    /// If `length` is 0, and as for `part`.
    #[track_caller]
    pub fn split<T>(&mut self, buffer: Data<[T]>, length: usize) -> Vec<Data<[T]>> {
        self.assert_present(buffer);
        assert!(length > 0, "{buffer:?} cannot be split into parts of 0 elements");
        let total = buffer.value.len();
        let starts = (0..total).step_by(length);
        starts.map(|start| self.part(buffer, start..total.min(start.saturating_add(length)))).collect()
    }

    /// A handle to some rows and columns of a row-major matrix, whose rows have `width` elements.
    /// It is ordered against other handles as a [part](Self::part) is.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let matrix = graph.buffer(vec![0; 9]);
    /// let corner = graph.tile(matrix, 3, 1..3, 1..3);
    /// graph.add_with(corner.write(), |corner| corner.rows_mut().for_each(|row| row.fill(1)));
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.get(matrix), [0, 0, 0, 0, 1, 1, 0, 1, 1]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the buffer is not a whole number of rows, if the tile is empty or not within it, and as for `part`.
    #[track_caller]
    pub fn tile<T>(
        &mut self,
        matrix: Data<[T]>,
        width: usize,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Data<Tile<T>> {
        self.assert_present(matrix);
        let total = matrix.value.len();
        assert!(
            width > 0 && total.is_multiple_of(width),
            "{matrix:?} of {total} elements cannot have rows of {width}"
        );
        let height = total / width;
        assert!(
            !rows.is_empty() && !columns.is_empty() && rows.end <= height && columns.end <= width,
            "{matrix:?} of {height} rows and {width} columns has no tile of rows {rows:?} and columns {columns:?}"
        );
        let offset = rows.start * width + columns.start;
        // SAFETY: the tile lies within the buffer.
        let first = unsafe { matrix.value.cast::<T>().add(offset) };
        let shape = Shape {
            start: offset * unit::<T>(),
            width: columns.len() * unit::<T>(),
            rows: rows.len(),
            stride: width * unit::<T>(),
            is_tile: true,
        };
        let rectangle = Rectangle { first, height: rows.len(), width: columns.len(), stride: width };
        let index =
            self.add_part(matrix.key.index, shape, first, || Value::Tile(ErasedVec::new(vec![rectangle])));
        let Value::Tile(rectangle) = &self.values[index] else {
            unreachable!("a tile's shape is no other part's")
        };
        Data {
            key: Key { index, ..matrix.key },
            value: Tile::at(rectangle.elements()),
            invariant: PhantomData,
        }
    }

    /// The shape counts from the start of `outer`. A loop that asks again gets the same handle, and so no more overlaps.
    fn add_part<T>(
        &mut self,
        outer: HandleId,
        mut shape: Shape,
        first: NonNull<T>,
        value: impl FnOnce() -> Value,
    ) -> HandleId {
        let whole = self.tasks.handles.parts.whole_of(outer);
        shape.start += self.tasks.handles.parts.shape(outer).map_or(0, |outer| outer.start);
        if let Some(part) = self.tasks.handles.parts.find(whole, shape) {
            return part;
        }
        self.note_change();
        let bytes = if size_of::<T>() == 0 { 0 } else { shape.bytes() };
        let part = self.register(first, bytes, value()).key.index;
        self.tasks.handles.parts.add(whole, shape, part);
        part
    }
}
