//! The bytes of a buffer that a part covers, and finding the parts that overlap.

use std::collections::BTreeMap;
use std::ops::Range;

/// Rows of equal width at equal distances, in bytes from the start of the whole buffer.
/// An element of no size counts as one byte, so that its users are ordered too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub start: usize,
    pub width: usize,
    pub rows: usize,
    /// At least the width.
    pub stride: usize,
    /// Whether tasks see a tile. Otherwise there is one row, and they see a slice.
    pub is_tile: bool,
}

impl Shape {
    pub fn of_range(bytes: Range<usize>) -> Self {
        Self { start: bytes.start, width: bytes.len(), rows: 1, stride: bytes.len(), is_tile: false }
    }

    pub fn bytes(self) -> usize {
        self.rows * self.width
    }

    /// From its first byte to its last.
    pub fn span(self) -> Range<usize> {
        if self.bytes() == 0 { self.start..self.start } else { self.start..self.row(self.rows - 1).end }
    }

    pub fn row(self, row: usize) -> Range<usize> {
        let start = self.start + row * self.stride;
        start..start + self.width
    }

    pub fn overlaps(self, other: Self) -> bool {
        if self.bytes() == 0 || other.bytes() == 0 {
            return false;
        }
        if self.stride == other.stride {
            // The rows of both move in step, so the later one's first row decides.
            return self.min(other).overlaps_range(self.max(other).row(0));
        }
        let (short, tall) = if self.rows < other.rows { (self, other) } else { (other, self) };
        (0..short.rows).any(|row| tall.overlaps_range(short.row(row)))
    }

    fn overlaps_range(self, bytes: Range<usize>) -> bool {
        let rows_before = bytes.start.checked_sub(self.row(0).end).map_or(0, |gap| gap / self.stride + 1);
        rows_before < self.rows && self.row(rows_before).start < bytes.end
    }

    /// Its span is shorter than two to this power.
    fn class(self) -> u32 {
        usize::BITS - self.span().len().leading_zeros()
    }
}

/// A value for each of some shapes, which may overlap.
#[derive(Debug)]
pub struct ShapeMap<V> {
    /// Within a class, what overlaps a shape cannot start far before it.
    by_class: BTreeMap<u32, BTreeMap<Shape, V>>,
}

impl<V> Default for ShapeMap<V> {
    fn default() -> Self {
        Self { by_class: BTreeMap::new() }
    }
}

impl<V> ShapeMap<V> {
    pub fn get(&self, shape: Shape) -> Option<&V> {
        self.by_class.get(&shape.class())?.get(&shape)
    }

    pub fn insert(&mut self, shape: Shape, value: V) {
        self.by_class.entry(shape.class()).or_default().insert(shape, value);
    }

    pub fn remove(&mut self, shape: Shape) -> Option<V> {
        self.by_class.get_mut(&shape.class())?.remove(&shape)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.by_class.values().flat_map(BTreeMap::values)
    }

    pub fn overlapping(&self, shape: Shape) -> impl Iterator<Item = &V> {
        let span = shape.span();
        let first_at = |start| Shape { start, ..Shape::default() };
        let candidates = self.by_class.iter().flat_map(move |(&class, shapes)| {
            let longest = 1usize.checked_shl(class).unwrap_or(usize::MAX);
            shapes.range(first_at(span.start.saturating_sub(longest))..first_at(span.end))
        });
        candidates.filter(move |(other, _)| other.overlaps(shape)).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn shapes_overlap_exactly_when_they_share_a_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut shapes = BTreeSet::new();
        while shapes.len() < 300 {
            let stride = rng.choice([4, 4, 7, 30]).unwrap();
            let start = rng.usize(..100);
            shapes.insert(Shape {
                start,
                width: rng.usize(..=stride),
                rows: rng.usize(..5),
                stride,
                is_tile: true,
            });
            shapes.insert(Shape::of_range(start..start + rng.usize(..20)));
        }
        let shapes = Vec::from_iter(shapes);
        let bytes_of = |shape: &Shape| BTreeSet::from_iter((0..shape.rows).flat_map(|row| shape.row(row)));
        let bytes = Vec::from_iter(shapes.iter().map(bytes_of));
        let mut map = ShapeMap::default();
        shapes.iter().enumerate().for_each(|(index, &shape)| map.insert(shape, index));
        for (shape, own) in shapes.iter().zip(&bytes) {
            let expected =
                BTreeSet::from_iter((0..shapes.len()).filter(|&other| !bytes[other].is_disjoint(own)));
            assert_eq!(BTreeSet::from_iter(map.overlapping(*shape).copied()), expected, "{shape:?}");
        }
    }
}
