//! Stream capture, and the graphs that it makes.
//!
//! A capturing stream queues nothing. Its work becomes nodes, which depend on the stream's latest
//! nodes and on those of the captured events that it has waited for.

use std::collections::{BTreeSet, HashMap};

use crate::queues::Work;
use crate::state::Handle;
use crate::status::*;

/// The values of `CUgraphNodeType`, and what a copy's ends are.
#[derive(Clone, Copy, PartialEq)]
pub enum NodeKind {
    Kernel,
    Copy { from_host: bool, to_host: bool },
    Fill,
    Allocate,
    Free,
}

#[derive(Clone)]
pub struct Node {
    pub handle: Handle,
    pub kind: NodeKind,
    pub work: Work,
    /// Earlier nodes, by their places.
    pub after: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct Graph {
    pub device: usize,
    pub nodes: Vec<Node>,
}

impl Graph {
    /// Whether each of these nodes is one of `ends`, or comes before one.
    fn covers(&self, ends: &BTreeSet<usize>, nodes: &BTreeSet<usize>) -> bool {
        let mut reached = ends.clone();
        for (place, node) in self.nodes.iter().enumerate().rev() {
            if reached.contains(&place) {
                reached.extend(&node.after);
            }
        }
        nodes.is_subset(&reached)
    }

    /// The most nodes that are equally far from a root.
    pub fn width(&self) -> usize {
        let mut depths: Vec<usize> = Vec::new();
        for node in &self.nodes {
            depths.push(node.after.iter().map(|&earlier| depths[earlier] + 1).max().unwrap_or(0));
        }
        depths.iter().map(|depth| depths.iter().filter(|&other| other == depth).count()).max().unwrap_or(0)
    }
}

struct Capture {
    graph: Graph,
    thread: std::thread::ThreadId,
    is_relaxed: bool,
    is_invalid: bool,
    /// By stream that takes part: the nodes that its next one follows.
    ends: HashMap<Handle, BTreeSet<usize>>,
}

/// What an event holds that was recorded in a capture.
#[derive(Clone)]
pub struct CapturedPoint {
    capture: Handle,
    nodes: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Graphs {
    /// Each with the stream on which it began.
    captures: HashMap<Handle, (Handle, Capture)>,
    pub graphs: HashMap<Handle, Graph>,
    pub executables: HashMap<Handle, Graph>,
    /// The width of the last graph that was instantiated.
    pub last_width: usize,
}

impl Graphs {
    fn capture_of(&mut self, stream: Handle) -> Option<(Handle, &mut Capture)> {
        let mut captures = self.captures.iter_mut();
        captures
            .find(|(_, (_, capture))| capture.ends.contains_key(&stream))
            .map(|(&handle, (_, capture))| (handle, capture))
    }

    pub fn is_capturing(&mut self, stream: Handle) -> bool {
        self.capture_of(stream).is_some()
    }

    pub fn begin(&mut self, handle: Handle, stream: Handle, device: usize, is_relaxed: bool) -> Result {
        require(!self.is_capturing(stream), ILLEGAL_STATE)?;
        let (graph, thread) = (Graph { device, nodes: Vec::new() }, std::thread::current().id());
        let capture = Capture {
            graph,
            thread,
            is_relaxed,
            is_invalid: false,
            ends: [(stream, BTreeSet::new())].into(),
        };
        self.captures.insert(handle, (stream, capture));
        Ok(())
    }

    /// Even if it fails, no stream of the capture is capturing afterwards.
    pub fn end(&mut self, stream: Handle) -> Result<Handle> {
        let (handle, _) = self.capture_of(stream).ok_or(ILLEGAL_STATE)?;
        require(self.captures[&handle].0 == stream, STREAM_CAPTURE_UNMATCHED)?;
        let (_, capture) = self.captures.remove(&handle).expect("it was just found");
        require(!capture.is_invalid, STREAM_CAPTURE_INVALIDATED)?;
        require(
            capture.ends.values().all(|ends| capture.graph.covers(&capture.ends[&stream], ends)),
            STREAM_CAPTURE_UNJOINED,
        )?;
        self.graphs.insert(handle, capture.graph);
        Ok(handle)
    }

    /// The stream is capturing.
    pub fn add(&mut self, stream: Handle, handle: Handle, kind: NodeKind, work: Work) -> Result {
        let (_, capture) = self.capture_of(stream).expect("the stream is capturing");
        require(!capture.is_invalid, STREAM_CAPTURE_INVALIDATED)?;
        let after = capture.ends.insert(stream, [capture.graph.nodes.len()].into()).unwrap_or_default();
        capture.graph.nodes.push(Node { handle, kind, work, after });
        Ok(())
    }

    /// What an event would hold if it were recorded now, if the stream is capturing.
    pub fn point(&mut self, stream: Handle) -> Result<Option<CapturedPoint>> {
        let Some((handle, capture)) = self.capture_of(stream) else { return Ok(None) };
        require(!capture.is_invalid, STREAM_CAPTURE_INVALIDATED)?;
        Ok(Some(CapturedPoint { capture: handle, nodes: capture.ends[&stream].clone() }))
    }

    /// Waiting for a captured event draws a stream into the capture.
    pub fn wait(&mut self, stream: Handle, point: &CapturedPoint) -> Result {
        if self.capture_of(stream).is_some_and(|(own, _)| own != point.capture) {
            return self.forbid(stream, STREAM_CAPTURE_MERGE);
        }
        let (_, capture) = self.captures.get_mut(&point.capture).ok_or(INVALID_VALUE)?;
        require(!capture.is_invalid, STREAM_CAPTURE_INVALIDATED)?;
        capture.ends.entry(stream).or_default().extend(&point.nodes);
        Ok(())
    }

    /// For a call that a capturing stream does not allow, and that spoils its capture.
    pub fn forbid(&mut self, stream: Handle, status: Status) -> Result {
        self.capture_of(stream).map_or(Ok(()), |(_, capture)| {
            capture.is_invalid = true;
            Err(status)
        })
    }

    /// For a call that a capturing thread may make only in the relaxed mode.
    pub fn forbid_on_thread(&mut self) -> Result {
        let own =
            |capture: &&mut Capture| capture.thread == std::thread::current().id() && !capture.is_relaxed;
        self.captures.values_mut().map(|(_, capture)| capture).find(own).map_or(Ok(()), |capture| {
            capture.is_invalid = true;
            Err(STREAM_CAPTURE_UNSUPPORTED)
        })
    }

    /// For a call that no thread may make while any stream of the device is capturing, in whichever mode.
    pub fn forbid_on_device(&mut self, device: usize) -> Result {
        let mut outcome = Ok(());
        for (_, capture) in self.captures.values_mut().filter(|(_, capture)| capture.graph.device == device) {
            capture.is_invalid = true;
            outcome = Err(STREAM_CAPTURE_UNSUPPORTED);
        }
        outcome
    }

    pub fn node(&self, handle: Handle) -> Result<&Node> {
        self.graphs
            .values()
            .flat_map(|graph| &graph.nodes)
            .find(|node| node.handle == handle)
            .ok_or(INVALID_VALUE)
    }
}
