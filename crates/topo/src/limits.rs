//! What a process is allowed: its affinity mask, its memory policy and its cgroups, version 1 or 2.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use crate::sysfs::{parse, status_list, text};
use crate::topology::Parts;
use crate::{CpuId, CpuSet, Error, Topology};

/// Version 1 writes "no limit" as the largest multiple of the page size.
const UNLIMITED_BYTES: u64 = 1 << 62;

#[derive(Debug)]
pub(crate) struct Limits {
    pub cpus: Option<CpuSet>,
    nodes: Option<CpuSet>,
    amounts: CgroupLimits,
    root: PathBuf,
}

/// What a process's cgroups allow it of CPU time and memory. Each is the tightest limit on the way up.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CgroupLimits {
    /// How many CPUs' worth of time.
    pub cpu_quota: Option<f64>,
    /// How many bytes.
    pub memory: Option<u64>,
}

impl CgroupLimits {
    /// Reads this process's. That is far quicker than discovery, so it serves to watch for changes.
    pub fn read() -> Self {
        Self::of(&Cgroups::read(Path::new("/")))
    }

    fn of(cgroups: &Cgroups<'_>) -> Self {
        Self {
            cpu_quota: cgroups.folders("cpu").iter().filter_map(|folder| quota(folder)).reduce(f64::min),
            memory: cgroups.folders("memory").iter().filter_map(|folder| memory_limit(folder)).min(),
        }
    }
}

impl Limits {
    pub fn read(root: &Path, mask: Option<CpuSet>) -> Self {
        let cgroups = Cgroups::read(root);
        let cpusets = cgroups.folders("cpuset");
        let allowed = |of_process: Option<CpuSet>, files: [&str; 3]| {
            let lists =
                cpusets.iter().flat_map(|folder| files.map(|file| parse::<CpuSet>(folder.join(file))));
            // An empty list inherits from the parent. Only the innermost list counts, since a
            // partition's CPUs are taken out of its parent's.
            let of_cgroup = lists.flatten().find(|list| !list.is_empty());
            of_process.into_iter().chain(of_cgroup).reduce(|a, b| a.intersection(&b))
        };
        Self {
            cpus: allowed(mask, ["cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus"]),
            nodes: allowed(
                status_list(root, "Mems_allowed_list"),
                ["cpuset.mems.effective", "cpuset.effective_mems", "cpuset.mems"],
            ),
            amounts: CgroupLimits::of(&cgroups),
            root: root.into(),
        }
    }

    pub fn apply(mut self, mut parts: Parts) -> Result<Topology, Error> {
        parts.cpu_quota = self.amounts.cpu_quota;
        parts.memory_limit = self.amounts.memory.into_iter().chain(bound_memory(&self.root, &parts)).min();
        // The kernel lists a node without memory as not allowed, but it still groups CPUs.
        if let Some(nodes) = &mut self.nodes {
            nodes.extend(parts.numa_nodes.iter().filter(|node| node.memory == Some(0)).map(|node| node.id));
        }
        parts.finish(self.cpus.as_ref(), self.nodes.as_ref())
    }
}

/// The least of a cgroup's limits. Above `memory.high` tasks crawl, and version 1's `memory.stat` is the only
/// sign of a limit on a cgroup above those that are mounted.
fn memory_limit(folder: &Path) -> Option<u64> {
    let own = ["memory.max", "memory.high", "memory.limit_in_bytes"].map(|file| parse(folder.join(file)));
    let statistics = text(folder.join("memory.stat")).unwrap_or_default();
    let inherited =
        statistics.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit ")?.parse().ok());
    own.into_iter().chain([inherited]).flatten().filter(|&bytes| bytes < UNLIMITED_BYTES).min()
}

/// The bytes of the nodes that a policy such as `numactl --membind` confines the process to.
fn bound_memory(root: &Path, parts: &Parts) -> Option<u64> {
    if parts.numa_nodes.len() < 2 {
        return None;
    }
    // Every line has the policy, and the kernel walks the pages of each line that is read.
    let maps = File::open(root.join("proc/self/numa_maps")).ok()?;
    let line = BufReader::with_capacity(128, maps).lines().next()?.ok()?;
    let (policy, nodes) = line.split(' ').nth(1)?.split_once(':')?;
    if !policy.starts_with("bind") {
        return None;
    }
    let nodes: CpuSet = nodes.parse().ok()?;
    parts.numa_nodes.iter().filter(|node| nodes.contains(CpuId(node.id))).map(|node| node.memory).sum()
}

/// No limit is written `max` in version 2 and `-1` in version 1, and neither parses.
fn quota(folder: &Path) -> Option<f64> {
    let (time, period): (u64, u64) = match text(folder.join("cpu.max")) {
        Some(line) => {
            line.split_once(' ').and_then(|(time, period)| time.parse().ok().zip(period.parse().ok()))?
        }
        None => (parse(folder.join("cpu.cfs_quota_us"))?, parse(folder.join("cpu.cfs_period_us"))?),
    };
    (time > 0 && period > 0).then(|| time as f64 / period as f64)
}

struct Cgroups<'a> {
    root: &'a Path,
    memberships: String,
    mounts: String,
}

impl<'a> Cgroups<'a> {
    fn read(root: &'a Path) -> Self {
        let read = |file| text(root.join("proc/self").join(file)).unwrap_or_default();
        Self { root, memberships: read("cgroup"), mounts: read("mountinfo") }
    }

    /// The folders of the process's cgroup for `controller` and of those above it, innermost first.
    fn folders(&self, controller: &str) -> Vec<PathBuf> {
        let names_it = |list: &str| list.split(',').any(|name| name == controller);
        let memberships =
            || self.memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let version_1 = memberships().find(|(controllers, _)| names_it(controllers));
        let Some((_, cgroup)) =
            version_1.or_else(|| memberships().find(|(controllers, _)| controllers.is_empty()))
        else {
            return Vec::new();
        };
        let mounts = self.mounts.lines().filter_map(Mount::parse).filter(|mount| match version_1 {
            Some(_) => mount.file_system == "cgroup" && names_it(mount.options),
            None => mount.file_system == "cgroup2",
        });
        let mut folders = Vec::new();
        for mount in mounts {
            // A container may have only its own cgroup mounted, under a name that it cannot relate to its own.
            let inside = Path::new(cgroup).strip_prefix(&mount.source).ok();
            let inside = inside.filter(|path| !path.components().any(|part| part == Component::ParentDir));
            let top = self.root.join(mount.target.trim_start_matches('/'));
            folders.extend(inside.unwrap_or(Path::new("")).ancestors().map(|path| top.join(path)));
        }
        folders
    }
}

/// A line of `mountinfo`.
struct Mount<'a> {
    /// The cgroup that is at the top of the mount.
    source: String,
    target: String,
    file_system: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (place, kind) = line.split_once(" - ")?;
        let mut paths =
            place.split(' ').skip(3).map(|path| path.replace(r"\040", " ").replace(r"\134", r"\"));
        let mut kind = kind.split(' ');
        Some(Self {
            source: paths.next()?,
            target: paths.next()?,
            file_system: kind.next()?,
            options: kind.nth(1)?,
        })
    }
}
