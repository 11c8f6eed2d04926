//! Capturing, inspecting and launching graphs.

use std::sync::Arc;

use super::{Out, put};
use crate::graphs::{Graph, NodeKind};
use crate::memory::Memory;
use crate::queues::Step;
use crate::state::Handle;
use crate::status::*;

const RELAXED: u32 = 2;

/// `CUDA_MEMCPY3D`, as far as its two memory types.
#[repr(C)]
struct CopyParameters {
    source_place: [usize; 4],
    source_type: u32,
    between: [usize; 10],
    destination_type: u32,
}

/// Of the nodes that can run, the newest goes first, so that a missing dependency shows.
fn run(graph: &Graph, memory: &mut Memory) -> Result {
    let mut waits: Vec<_> = graph.nodes.iter().map(|node| node.after.len()).collect();
    let mut followers = vec![Vec::new(); waits.len()];
    graph
        .nodes
        .iter()
        .enumerate()
        .for_each(|(place, node)| node.after.iter().for_each(|&earlier| followers[earlier].push(place)));
    let mut ready: std::collections::BinaryHeap<_> =
        (0..waits.len()).filter(|&place| waits[place] == 0).collect();
    while let Some(place) = ready.pop() {
        (graph.nodes[place].work)(memory)?;
        for &next in &followers[place] {
            waits[next] -= 1;
            ready.extend((waits[next] == 0).then_some(next));
        }
    }
    Ok(())
}

export! {
    fn cuStreamBeginCapture_v2(state, stream: Handle, mode: u32) {
        require(stream != 0, STREAM_CAPTURE_UNSUPPORTED)?;
        let (stream, handle) = (state.stream(stream)?, state.new_handle());
        state.graphs.begin(handle, stream, state.queues.device_of(stream)?, mode == RELAXED)
    }

    fn cuStreamEndCapture(state, stream: Handle, graph: Out<Handle>) {
        put(&mut graph, state.graphs.end(stream)?)
    }

    fn cuGraphDestroy(state, graph: Handle) {
        state.graphs.graphs.remove(&graph).map(drop).ok_or(INVALID_VALUE)
    }

    fn cuGraphGetNodes(state, graph: Handle, nodes: *mut Handle, count: &mut usize) {
        let all = &state.graphs.graphs.get(&graph).ok_or(INVALID_VALUE)?.nodes;
        *count = if nodes.is_null() { all.len() } else { all.len().min(*count) };
        for (place, node) in all.iter().enumerate().take(if nodes.is_null() { 0 } else { *count }) {
            // SAFETY: the caller's array has room for `count`.
            unsafe { nodes.add(place).write(node.handle) };
        }
        Ok(())
    }

    fn cuGraphNodeGetType(state, node: Handle, node_type: Out<u32>) {
        put(&mut node_type, match state.graphs.node(node)?.kind {
            NodeKind::Kernel => 0,
            NodeKind::Copy { .. } => 1,
            NodeKind::Fill => 2,
            NodeKind::Allocate => 10,
            NodeKind::Free => 11,
        })
    }

    fn cuGraphMemcpyNodeGetParams(state, node: Handle, parameters: Out<CopyParameters>) {
        let NodeKind::Copy { from_host, to_host } = state.graphs.node(node)?.kind else { return Err(INVALID_VALUE) };
        let [source_type, destination_type] = [from_host, to_host].map(|is_host| if is_host { 1 } else { 2 });
        put(&mut parameters, CopyParameters { source_place: [0; 4], source_type, between: [0; 10], destination_type })
    }

    fn cuGraphInstantiateWithFlags(state, executable: Out<Handle>, graph: Handle, flags: u64) {
        require(flags == 0, NOT_SUPPORTED)?;
        let (graph, handle) = (state.graphs.graphs.get(&graph).ok_or(INVALID_VALUE)?.clone(), state.new_handle());
        state.graphs.last_width = graph.width();
        state.graphs.executables.insert(handle, graph);
        put(&mut executable, handle)
    }

    fn cuGraphExecDestroy(state, executable: Handle) {
        state.graphs.executables.remove(&executable).map(drop).ok_or(INVALID_VALUE)
    }

    fn cuGraphLaunch(state, executable: Handle, stream: Handle) {
        let (stream, graph) = (state.stream(stream)?, state.graphs.executables.get(&executable).ok_or(INVALID_VALUE)?.clone());
        state.graphs.forbid(stream, STREAM_CAPTURE_UNSUPPORTED)?;
        require(state.queues.device_of(stream)? == graph.device, INVALID_VALUE)?;
        state.queues.push(stream, Step::Run(Arc::new(move |memory| run(&graph, memory))));
        Ok(())
    }
}
