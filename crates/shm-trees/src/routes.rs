//! One rank's place in each of its group's trees.

use std::cell::OnceCell;

use crate::{Level, Location, Shape, Tree};

/// The longest reduction, in bytes, for which fewer hops beat less work at each.
const SHORT_REDUCE: usize = 2048;

#[derive(Clone, Debug)]
pub(crate) struct TreeSettings {
    pub(crate) levels: Vec<Level>,
    pub(crate) broadcast: Shape,
    pub(crate) short_reduce: Shape,
    pub(crate) long_reduce: Shape,
}

impl Default for TreeSettings {
    fn default() -> Self {
        Self {
            levels: vec![Level::Package],
            broadcast: Shape::KAry(64),
            short_reduce: Shape::KAry(4),
            long_reduce: Shape::KAry(2),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) parent: Option<usize>,
    /// In reduce order. In a broadcast they all read the same message, so no order is needed.
    pub(crate) children: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Routes {
    settings: TreeSettings,
    pub(crate) locations: Vec<Location>,
    rank: usize,
    /// The trees have a single group, so any rank is as near as any other.
    pub(crate) flat: bool,
    /// By root, built on first use: for broadcast, short reduce and long reduce.
    nodes: Vec<[OnceCell<Node>; 3]>,
}

impl Routes {
    pub(crate) fn new(settings: TreeSettings, locations: Vec<Location>, rank: usize) -> Self {
        let flat = settings.levels.iter().all(|&level| {
            let mut ids = locations.iter().map(|location| location.id(level));
            ids.clone().any(|id| id.is_none()) || ids.all(|id| id == locations[0].id(level))
        });
        let nodes = locations.iter().map(|_| Default::default()).collect();
        Self { settings, locations, rank, flat, nodes }
    }

    #[inline]
    pub(crate) fn broadcast(&self, root: usize) -> &Node {
        self.nodes[root][0].get_or_init(|| self.node(self.settings.broadcast, root))
    }

    #[inline]
    pub(crate) fn reduce(&self, root: usize, bytes: usize) -> &Node {
        if bytes <= SHORT_REDUCE {
            self.nodes[root][1].get_or_init(|| self.node(self.settings.short_reduce, root))
        } else {
            self.nodes[root][2].get_or_init(|| self.node(self.settings.long_reduce, root))
        }
    }

    fn node(&self, shape: Shape, root: usize) -> Node {
        let tree = Tree::new(&self.locations, &self.settings.levels, shape, root);
        let tree = tree.expect("the shape and the root were checked");
        Node { parent: tree.parent(self.rank), children: tree.reduce_children(self.rank).collect() }
    }
}
