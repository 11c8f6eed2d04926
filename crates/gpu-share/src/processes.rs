//! What `/proc` says of processes. Off Linux there are none.

/// No chain of parents is followed further than this.
const MOST_GENERATIONS: usize = 256;

struct Process {
    id: u32,
    parent: u32,
    group: u32,
    name: String,
}

/// A process, its parent, and so on.
fn ancestry(pid: u32) -> impl Iterator<Item = Process> {
    std::iter::successors(read(pid), |process| read(process.parent)).take(MOST_GENERATIONS)
}

/// A process, its ancestors, and the group of each. A command's first process leads a group, so it
/// is among these even for a descendant whose parent has ended.
pub(super) fn lineage(pid: u32) -> Vec<u32> {
    ancestry(pid).flat_map(|process| [process.id, process.group]).collect()
}

/// The value that a variable had at the start of the nearest ancestor that was given it.
pub(super) fn variable_of_ancestor(name: &str) -> Option<String> {
    ancestry(std::process::id()).skip(1).find_map(|process| variable(process.id, name))
}

/// The name of a process's program.
pub(super) fn name(pid: u32) -> Option<String> {
    Some(read(pid)?.name.replace(char::is_control, "?"))
}

#[cfg(target_os = "linux")]
fn read(id: u32) -> Option<Process> {
    let stat = procfs::process::Process::new(id as i32).ok()?.stat().ok()?;
    Some(Process { id, parent: stat.ppid as u32, group: stat.pgrp as u32, name: stat.comm })
}

#[cfg(target_os = "linux")]
fn variable(id: u32, name: &str) -> Option<String> {
    let mut environment = procfs::process::Process::new(id as i32).ok()?.environ().ok()?;
    environment.remove(std::ffi::OsStr::new(name))?.into_string().ok()
}

#[cfg(not(target_os = "linux"))]
fn read(_: u32) -> Option<Process> {
    None
}

#[cfg(not(target_os = "linux"))]
fn variable(_: u32, _: &str) -> Option<String> {
    None
}
