//! The machine as a compact tree, followed by the planner's devices.

use std::collections::BTreeMap;

use host::Host;
use topo::{CpuId, CpuSet, Gpu, LayoutDevice, NumaNode, Topology};

use crate::terminal::{count, label};

/// GPU models come from a file or a driver, and can be any text.
const NAME_WIDTH: usize = 48;

struct Node {
    text: String,
    cpus: CpuSet,
    children: Vec<Node>,
}

pub(super) fn draw(host: &Host) -> String {
    let topology = host.topology();
    let packages = topology.packages().iter().map(|package| {
        let children = numa_nodes(topology, &package.cpus);
        Node { text: format!("package {}", package.id), cpus: package.cpus.clone(), children }
    });
    let mut root =
        Node { text: headline(topology), cpus: topology.cpus().clone(), children: packages.collect() };
    for gpu in topology.gpus() {
        root.attach(gpu_line(gpu), &gpu.nearest_cpus);
    }
    let shown = topology.numa_nodes_of(topology.cpus());
    for node in topology.numa_nodes().iter().filter(|node| !shown.contains(&node.id)) {
        let what = if node.is_gpu_memory { "a GPU's memory" } else { "memory only" };
        root.attach(format!("{}, {what}", numa_line(node)), &node.cpus);
    }
    root.fold();

    let mut lines = vec![root.text.clone()];
    root.write_children("", &mut lines);
    lines.extend([String::new(), "Devices for planning".into()]);
    lines.extend(host.devices().iter().map(|device| device_line(host, device)));
    lines.join("\n") + "\n"
}

fn headline(topology: &Topology) -> String {
    let mut facts = vec![
        count(topology.packages().len(), "package"),
        count(topology.numa_nodes().len(), "NUMA node"),
        count(topology.cores().len(), "core"),
        count(topology.cpus().len(), "CPU"),
        count(topology.gpus().len(), "GPU"),
    ];
    facts.extend(topology.cpu_quota().map(|cpus| format!("CPU quota {}", (cpus * 100.0).round() / 100.0)));
    facts.extend(topology.memory_limit().map(|bytes| format!("memory limit {}", size(bytes))));
    facts.join(", ")
}

/// `cpus` in groups that have the same key.
fn divide<K: Ord>(cpus: &CpuSet, key: impl Fn(CpuId) -> K) -> impl Iterator<Item = (CpuId, CpuSet)> {
    let mut groups = BTreeMap::<K, (CpuId, CpuSet)>::new();
    for cpu in cpus {
        groups.entry(key(cpu)).or_insert((cpu, CpuSet::new())).1.insert(cpu);
    }
    groups.into_values()
}

fn numa_nodes(topology: &Topology, cpus: &CpuSet) -> Vec<Node> {
    let node = |(first, part): (CpuId, CpuSet)| {
        let text = match topology.numa_node_of(first) {
            Some(node) if node.cpus.is_subset(cpus) => numa_line(node),
            Some(node) => format!("{}, shared with other packages", numa_line(node)),
            None => "no local memory".into(),
        };
        Node { text, children: cache_groups(topology, &part), cpus: part }
    };
    divide(cpus, |cpu| topology.numa_node_of(cpu).map(|node| node.id)).map(node).collect()
}

fn numa_line(node: &NumaNode) -> String {
    format!(
        "NUMA node {}{}",
        node.id,
        node.memory.map(|bytes| format!(", {}", size(bytes))).unwrap_or_default()
    )
}

fn cache_groups(topology: &Topology, cpus: &CpuSet) -> Vec<Node> {
    let group = |(first, cpus): (CpuId, CpuSet)| {
        let kinds =
            divide(&cpus, |cpu| (topology.kind_of(cpu), topology.core_of(cpu).map(|core| core.cpus.len())));
        let kinds: Vec<_> =
            kinds.map(|(first, cpus)| Node::leaf(cores_line(topology, first, &cpus), cpus)).collect();
        let Some(cache) = topology.cache_group_of(first) else { return kinds };
        let cache = format!("L{} {}", cache.level, cache.bytes.map_or("cache".into(), size));
        match &kinds[..] {
            [only] => vec![Node::leaf(format!("{cache}, {}", only.text), cpus)],
            _ => vec![Node { text: cache, cpus, children: kinds }],
        }
    };
    divide(cpus, |cpu| topology.cache_group_of(cpu).map(|cache| cache.cpus.first())).flat_map(group).collect()
}

/// Describes cores that are all like that of `first`.
fn cores_line(topology: &Topology, first: CpuId, cpus: &CpuSet) -> String {
    let threads = topology.core_of(first).map_or(1, |core| core.cpus.len());
    let mut text = count(cpus.len().div_ceil(threads), "core");
    if threads > 1 {
        text += &format!(" of {threads} threads");
    }
    let Some(kind) = topology.kind_of(first).map(|kind| &topology.core_kinds()[kind]) else { return text };
    let class = if affinity::little_cpus(topology).contains(first) { "little" } else { "big" };
    let mut facts = vec![text];
    facts.extend((topology.core_kinds().len() > 1).then(|| class.into()));
    facts.extend(kind.name.as_deref().map(|name| label(name, NAME_WIDTH)));
    facts.extend(kind.max_mhz.map(|mhz| format!("{:.1} GHz", f64::from(mhz) / 1000.0)));
    facts.join(", ")
}

fn gpu_line(gpu: &Gpu) -> String {
    let mut facts = vec![format!("GPU {}", gpu.pci)];
    facts.push(gpu.name.as_deref().map_or(gpu.vendor.to_string(), |name| label(name, NAME_WIDTH)));
    facts.extend(gpu.memory.map(size));
    facts.extend(gpu.cpus.is_empty().then(|| "local to no allowed CPU".into()));
    facts.join(", ")
}

fn device_line(host: &Host, device: &LayoutDevice) -> String {
    let gpu = device.gpu.map(|at| &host.gpus()[at]);
    let mut facts = vec![count(device.slots as usize, if gpu.is_some() { "slot" } else { "core" })];
    facts.extend(device.memory.map(size));
    facts.extend((device.speed != 1.0).then(|| format!("speed {:.2}", device.speed)));
    facts.extend(device.host.map(|at| format!("host {}", host.devices()[at].name)));
    facts.push(match gpu {
        Some(gpu) => {
            format!("{} at {}", label(&gpu.name, NAME_WIDTH), gpu.pci.map_or(gpu.id.clone(), String::from))
        }
        None => format!("CPUs {}", device.cpus),
    });
    format!("  {:<6}{}", device.name, facts.join(", "))
}

fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string().replace(".00", "")
}

impl Node {
    fn leaf(text: String, cpus: CpuSet) -> Self {
        Self { text, cpus, children: Vec::new() }
    }

    /// Hangs a line under the outermost of the smallest nodes that hold all of `near`.
    fn attach(&mut self, text: String, near: &CpuSet) {
        let is_exact = self.cpus == *near || near.is_empty();
        match self.children.iter_mut().find(|child| !is_exact && near.is_subset(&child.cpus)) {
            Some(child) => child.attach(text, near),
            None => self.children.push(Self::leaf(text, CpuSet::new())),
        }
    }

    /// Merges each run of like leaves into one line.
    fn fold(&mut self) {
        self.children.iter_mut().for_each(Self::fold);
        let alike = |a: &Self, b: &Self| a.text == b.text && a.children.is_empty() && b.children.is_empty();
        let lengths: Vec<_> = self.children.chunk_by(alike).map(<[Self]>::len).collect();
        let mut rest = std::mem::take(&mut self.children).into_iter();
        for length in lengths {
            let mut run = rest.by_ref().take(length);
            let Some(mut first) = run.next() else { break };
            if length > 1 {
                first.text = format!("{length} × ({})", first.text);
                run.for_each(|other| first.cpus.extend(&other.cpus));
            }
            self.children.push(first);
        }
    }

    fn write_children(&self, indent: &str, lines: &mut Vec<String>) {
        for (at, child) in self.children.iter().enumerate() {
            let (branch, stem) =
                if at + 1 == self.children.len() { ("└─", "  ") } else { ("├─", "│ ") };
            let is_innermost =
                !child.cpus.is_empty() && child.children.iter().all(|inner| inner.cpus.is_empty());
            let cpus = if is_innermost { format!("  [{}]", child.cpus) } else { String::new() };
            lines.push(format!("{indent}{branch} {}{cpus}", child.text));
            child.write_children(&format!("{indent}{stem} "), lines);
        }
    }
}
