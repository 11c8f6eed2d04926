//! Which handles are parts of which, and which of them overlap.

use rustc_hash::FxHashMap;

use crate::index::HandleId;
use crate::shape::{Shape, ShapeMap};

#[derive(Debug, Default)]
pub struct Parts {
    /// By part: the whole buffer, and the part's place in it.
    places: FxHashMap<HandleId, (HandleId, Shape)>,
    /// By whole buffer.
    of_whole: FxHashMap<HandleId, ShapeMap<HandleId>>,
}

impl Parts {
    pub fn add(&mut self, whole: HandleId, shape: Shape, part: HandleId) {
        self.places.insert(part, (whole, shape));
        self.of_whole.entry(whole).or_default().insert(shape, part);
    }

    pub fn find(&self, whole: HandleId, shape: Shape) -> Option<HandleId> {
        self.of_whole.get(&whole)?.get(shape).copied()
    }

    /// The buffer that a handle is part of, or else the handle itself.
    #[inline]
    pub fn whole_of(&self, handle: HandleId) -> HandleId {
        self.places.get(&handle).map_or(handle, |&(whole, _)| whole)
    }

    /// `None` unless the handle is a part.
    pub fn shape(&self, handle: HandleId) -> Option<Shape> {
        self.places.get(&handle).map(|&(_, shape)| shape)
    }

    /// The other handles that share elements with this one.
    pub fn overlapping(&self, handle: HandleId) -> Vec<HandleId> {
        let Some(&(whole, shape)) = self.places.get(&handle) else {
            return self.of_whole.get(&handle).into_iter().flat_map(ShapeMap::values).copied().collect();
        };
        let others = self.of_whole[&whole].overlapping(shape).copied().filter(|&other| other != handle);
        others.chain([whole]).collect()
    }

    /// The parts of a whole buffer that overlap a shape.
    pub fn shapes_within(&self, whole: HandleId, shape: Shape) -> impl Iterator<Item = Shape> {
        let parts = self.of_whole.get(&whole).into_iter().flat_map(move |parts| parts.overlapping(shape));
        parts.map(|part| self.places[part].1)
    }

    pub fn has_parts(&self, whole: HandleId) -> bool {
        self.of_whole.contains_key(&whole)
    }

    /// A handle, and those that overlap it.
    pub fn family(&self, handle: HandleId) -> impl Iterator<Item = HandleId> + use<> {
        self.overlapping(handle).into_iter().chain([handle])
    }
}
