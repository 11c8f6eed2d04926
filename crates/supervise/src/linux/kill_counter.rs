//! Where the kernel counts the processes of this process's cgroup that it has killed for memory.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use procfs::process::Process;
use rustc_hash::FxHashMap;

/// Each file has a line `oom_kill COUNT`.
pub(super) enum Counter {
    /// That of this process's cgroup, or of the nearest above it that accounts for memory.
    Cgroup(File),
    Root(Root),
    /// The whole machine's, where cgroups are hidden or account for no memory.
    Machine(File),
    None,
}

/// The root cgroup of version 2 has no count. Its kills are those of the machine that no cgroup below it has.
pub(super) struct Root {
    folder: PathBuf,
    machine: File,
    count: u64,
    /// At the last reading, the machine's count and that of each cgroup just below the root.
    on_machine: u64,
    below: FxHashMap<PathBuf, u64>,
}

impl Counter {
    pub fn find() -> Self {
        let (folders, name) = own_cgroups().unwrap_or_default();
        let mut files = folders.iter().flat_map(|folder| File::open(folder.join(name)));
        if let Some(file) = files.find(|file| read_count(file).is_some()) {
            return Self::Cgroup(file);
        }
        let Ok(machine) = File::open("/proc/vmstat") else { return Self::None };
        match folders.last() {
            Some(root) if divides_memory(root) => Self::Root(Root::new(root.clone(), machine)),
            _ => Self::Machine(machine),
        }
    }

    /// If not, it counts the kills of strangers too.
    pub fn is_of_own_cgroup(&self) -> bool {
        matches!(self, Self::Cgroup(_) | Self::Root(_))
    }

    /// Only the difference between two readings has a meaning.
    pub fn read(&mut self) -> u64 {
        match self {
            Self::Cgroup(file) | Self::Machine(file) => read_count(file).unwrap_or(0),
            Self::Root(root) => root.read(),
            Self::None => 0,
        }
    }
}

impl Root {
    fn new(folder: PathBuf, machine: File) -> Self {
        Self { folder, machine, count: 0, on_machine: 0, below: FxHashMap::default() }
    }

    fn read(&mut self) -> u64 {
        let on_machine = read_count(&self.machine).unwrap_or(0);
        if on_machine <= self.on_machine {
            return self.count;
        }
        // A cgroup takes its count with it when it is removed, so each is compared with its own last.
        let mut of_others = 0;
        let before = std::mem::take(&mut self.below);
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let path = entry.path().join("memory.events");
            let Some(count) = File::open(&path).ok().as_ref().and_then(read_count) else { continue };
            of_others += count.saturating_sub(before.get(&path).copied().unwrap_or(0));
            self.below.insert(path, count);
        }
        self.count += (on_machine - self.on_machine).saturating_sub(of_others);
        self.on_machine = on_machine;
        self.count
    }
}

fn read_count(counter: &File) -> Option<u64> {
    // One read gives a page, and the line is in the first of even the machine's file.
    let mut text = [0; 4096];
    let len = counter.read_at(&mut text, 0).ok()?;
    let mut lines = str::from_utf8(&text[..len]).ok()?.split_inclusive('\n');
    lines.find_map(|line| line.strip_prefix("oom_kill ")?.strip_suffix('\n')?.parse().ok())
}

/// Whether the cgroups below this one account for their own memory.
fn divides_memory(cgroup: &Path) -> bool {
    let controllers = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
    controllers.split_whitespace().any(|name| name == "memory")
}

/// The folders of this process's cgroup for memory and of those above it, and the name of the file with a count.
fn own_cgroups() -> Option<(Vec<PathBuf>, &'static str)> {
    let process = Process::myself().ok()?;
    let cgroups = process.cgroups().ok()?.0;
    let version_1 = cgroups.iter().find(|cgroup| cgroup.controllers.iter().any(|name| name == "memory"));
    let cgroup = version_1.or_else(|| cgroups.iter().find(|cgroup| cgroup.hierarchy == 0))?;
    let mount = process.mountinfo().ok()?.into_iter().rfind(|mount| match version_1 {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
        None => mount.fs_type == "cgroup2",
    })?;
    // A container may have only its own cgroup mounted, under a name that it cannot relate to its own.
    let inside = Path::new(&cgroup.pathname).strip_prefix(&mount.root).unwrap_or(Path::new(""));
    let name = if version_1.is_some() { "memory.oom_control" } else { "memory.events" };
    Some((inside.ancestors().map(|folder| mount.mount_point.join(folder)).collect(), name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_has_the_kills_that_no_cgroup_below_it_has_even_when_one_is_removed() {
        let top = tempfile::tempdir().unwrap();
        let set = |file: &str, count: u64| {
            let path = top.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("oom 9\noom_kill {count}\n")).unwrap();
        };
        set("vmstat", 5);
        set("old/memory.events", 4);
        let mut root = Root::new(top.path().into(), File::open(top.path().join("vmstat")).unwrap());
        let at_start = root.read();

        fs::remove_dir_all(top.path().join("old")).unwrap();
        set("new/memory.events", 2);
        set("vmstat", 7);
        assert_eq!(root.read(), at_start);
        set("vmstat", 8);
        assert_eq!(root.read(), at_start + 1);
    }
}
