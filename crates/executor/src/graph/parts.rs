//! Handles to parts of a buffer, and which of them overlap.

use std::ops::Range;
use std::ptr::NonNull;

use rustc_hash::FxHashMap;

use super::Graph;
use super::access::Data;
use super::data::Value;
use crate::index::{HandleId, Index};

/// One call of `split`. Elements are counted from the start of the whole buffer.
struct Split {
    elements: Range<usize>,
    part_length: usize,
    /// The parts have consecutive handles.
    first: HandleId,
}

impl Split {
    fn parts_within(&self, elements: &Range<usize>) -> impl Iterator<Item = HandleId> + use<> {
        let (start, end) = (elements.start.max(self.elements.start), elements.end.min(self.elements.end));
        let parts = match start < end {
            true => {
                (start - self.elements.start) / self.part_length
                    ..(end - self.elements.start).div_ceil(self.part_length)
            }
            false => 0..0,
        };
        let first = self.first.to_index();
        parts.map(move |part| HandleId::from_index(first + part))
    }
}

#[derive(Default)]
pub(crate) struct Parts {
    /// By part: the whole buffer, and the part's elements in it.
    places: FxHashMap<HandleId, (HandleId, Range<usize>)>,
    /// By the buffer or part that was split.
    splits: FxHashMap<HandleId, Vec<Split>>,
}

impl Parts {
    #[inline]
    fn place(&self, handle: HandleId) -> (HandleId, Range<usize>) {
        self.places.get(&handle).cloned().unwrap_or((handle, 0..usize::MAX))
    }

    /// The buffer that a handle is part of, or else the handle itself.
    #[inline]
    pub fn whole_of(&self, handle: HandleId) -> HandleId {
        self.place(handle).0
    }

    /// The other handles that share elements with this one.
    pub fn overlapping(&self, handle: HandleId) -> Vec<HandleId> {
        let (whole, elements) = self.place(handle);
        if !self.splits.contains_key(&whole) {
            return Vec::new();
        }
        // A part lies within what it was split from, so the search need enter only those that overlap.
        let (mut found, mut searched) = (vec![whole], 0);
        while let Some(outer) = found.get(searched) {
            let splits = self.splits.get(outer).into_iter().flatten();
            found.extend(splits.flat_map(|split| split.parts_within(&elements)));
            searched += 1;
        }
        found.retain(|&other| other != handle);
        found
    }

    /// A handle, and those that overlap it.
    pub fn family(&self, handle: HandleId) -> impl Iterator<Item = HandleId> + use<> {
        self.overlapping(handle).into_iter().chain([handle])
    }
}

impl Graph<'_> {
    /// Handles to consecutive parts of a buffer, each of `length` elements but for a shorter last one.
    ///
    /// Nothing is copied. Tasks on different parts run at once, and the whole, other splits and
    /// parts of parts all stay usable: a task waits for earlier ones whose elements it shares.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let numbers = graph.buffer(vec![0; 10]);
    /// for (index, part) in graph.split(numbers, 4).into_iter().enumerate() {
    ///     graph.add_with(part.overwrite(), move |part| part.fill(index));
    /// }
    /// graph.add_with(numbers.write(), |numbers| numbers.reverse());
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(graph.get(numbers), [2, 2, 1, 1, 1, 1, 0, 0, 0, 0]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `length` is 0, and as for [`get`](Self::get).
    #[track_caller]
    pub fn split<T>(&mut self, buffer: Data<[T]>, length: usize) -> Vec<Data<[T]>> {
        self.leave_gpus(buffer);
        assert!(length > 0, "{buffer:?} cannot be split into parts of 0 elements");
        self.note_change();
        let (whole, Range { start: offset, .. }) = self.tasks.parts.place(buffer.key.index);
        let (total, next) = (buffer.value.len(), HandleId::from_index(self.users.len()));
        let splits = self.tasks.parts.splits.entry(buffer.key.index).or_default();
        // A loop that splits in each round gets the same handles, and so no more overlaps.
        let same = splits.iter().find(|split| split.part_length == length);
        let first = same.map_or(next, |split| split.first);
        if same.is_none() {
            splits.push(Split { elements: offset..offset + total, part_length: length, first });
        }
        let part = |(index, start): (usize, usize)| {
            let length = length.min(total - start);
            // SAFETY: `start` lies within the buffer.
            let value = NonNull::slice_from_raw_parts(unsafe { buffer.value.cast::<T>().add(start) }, length);
            let index = HandleId::from_index(first.to_index() + index);
            if index.to_index() == self.users.len() {
                self.register(value, length * size_of::<T>(), Value::Foreign);
                self.tasks.parts.places.insert(index, (whole, offset + start..offset + start + length));
            }
            Data { key: super::access::Key { index, ..buffer.key }, value, ..buffer }
        };
        (0..total).step_by(length).enumerate().map(part).collect()
    }
}
