//! Keeping memory near the CPUs that use it.

use std::process::Command;

use topo::{CpuSet, Topology};

use crate::{Error, os};

/// Makes the calling thread's new pages come from the NUMA nodes of `cpus` while those have room.
///
/// Where there is no choice, as on a machine with one node, this does nothing. Nor does it replace a
/// policy that binds or interleaves memory, such as one from `numactl`.
///
/// # Errors
///
/// If the system refuses, as container runtimes often do. Linux then still takes each page from
/// the node of the CPU that first touches it, so a bound worker can carry on.
pub fn prefer_local_memory(topology: &Topology, cpus: &CpuSet) -> Result<(), Error> {
    local_nodes(topology, cpus).map_or(Ok(()), |nodes| os::prefer_nodes(&nodes))
}

/// Like [`prefer_local_memory`], for a process before its program starts. If the system refuses,
/// the program starts all the same.
pub fn prefer_local_memory_for(command: &mut Command, topology: &Topology, cpus: &CpuSet) {
    if let Some(nodes) = local_nodes(topology, cpus) {
        os::prefer_nodes_on_start(command, &nodes);
    }
}

/// Node ids, in the set type that makes kernel masks.
pub(crate) fn local_nodes(topology: &Topology, cpus: &CpuSet) -> Option<CpuSet> {
    let has_memory =
        |id: &u32| topology.numa_nodes().iter().any(|node| node.id == *id && node.memory != Some(0));
    let nodes: CpuSet = topology.numa_nodes_of(cpus).into_iter().filter(has_memory).collect();
    (!nodes.is_empty() && topology.numa_nodes().len() > 1).then_some(nodes)
}
