//! What `/proc` says of processes.

use std::fs;

/// No chain of parents is followed further than this.
const MOST_GENERATIONS: usize = 256;

/// A process's parent and its group.
fn parent_and_group(pid: u32) -> Option<(u32, u32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes before these fields, and may hold any byte.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut numbers = fields.split_whitespace().skip(1).map(|field| field.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// A process, its ancestors, and the group of each. A command's first process leads a group, so it
/// is among these even for a descendant whose parent has ended.
pub(super) fn lineage(pid: u32) -> Vec<u32> {
    let mut lineage = Vec::new();
    let mut next = pid;
    while let Some((parent, group)) = parent_and_group(next).filter(|_| lineage.len() < 2 * MOST_GENERATIONS)
    {
        lineage.extend([next, group]);
        next = parent;
    }
    lineage
}

/// The value that a variable had at the start of the nearest ancestor that was given it.
pub(super) fn variable_of_ancestor(name: &str) -> Option<String> {
    let parent = |&pid: &u32| Some(parent_and_group(pid)?.0);
    std::iter::successors(parent(&std::process::id()), parent).take(MOST_GENERATIONS).find_map(|pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let mut entries = environment.split(|&byte| byte == 0).flat_map(str::from_utf8);
        entries.find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    })
}

/// The name of a process's program.
pub(super) fn name(pid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(&name).trim_end().replace(char::is_control, "?"))
}
