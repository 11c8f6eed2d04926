//! The hardware, as Linux describes it. Kernels and sandboxes leave out all sorts of files, so
//! only the list of online CPUs is required.

mod kinds;
pub(crate) mod rocm;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::topology::Parts;
use crate::{Cache, Core, CpuId, CpuSet, Error, Gpu, NumaNode, Package, Vendor};

pub(crate) fn read(root: &Path) -> Result<Parts, Error> {
    let path = root.join("sys/devices/system/cpu/online");
    let online = std::fs::read_to_string(&path).map_err(|source| Error::Io { path, source })?;
    let mut parts = Parts::new(online.parse()?);
    (parts.packages, parts.cores) = packages_and_cores(root, &parts.cpus);
    parts.caches = caches(root, &parts.cpus);
    parts.core_kinds = kinds::read(root, &parts.cores);
    parts.numa_nodes = numa_nodes(root, &parts.cpus);
    parts.gpus =
        entries(root.join("sys/bus/pci/devices")).filter_map(|device| gpu(root, &device, &parts)).collect();
    rocm::fill(root, &mut parts.gpus);
    mark_gpu_memory(root, &mut parts);
    Ok(parts)
}

/// NVIDIA's driver names the node that is a card's memory.
fn mark_gpu_memory(root: &Path, parts: &mut Parts) {
    for gpu in &parts.gpus {
        let status = text(root.join(format!("proc/driver/nvidia/gpus/{}/numa_status", gpu.pci)));
        let id = status.and_then(|status| field(&status, "Node")?.parse::<u32>().ok());
        let node = parts.numa_nodes.iter_mut().find(|node| Some(node.id) == id && node.cpus.is_empty());
        node.into_iter().for_each(|node| node.is_gpu_memory = true);
    }
}

pub(crate) fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).trim().to_owned())
}

pub(crate) fn parse<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// A list of ids in `proc/self/status`.
pub(crate) fn status_list(root: &Path, key: &str) -> Option<CpuSet> {
    field(&text(root.join("proc/self/status"))?, key)?.parse().ok()
}

/// The value on the line `... key: value`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.ends_with(key)).map(|(_, value)| value.trim())
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The number at the end of a name such as `node3`.
fn number_after(prefix: &str, path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()
}

fn cpu_folder(root: &Path, cpu: CpuId) -> PathBuf {
    root.join(format!("sys/devices/system/cpu/cpu{cpu}"))
}

fn packages_and_cores(root: &Path, online: &CpuSet) -> (Vec<Package>, Vec<Core>) {
    let (mut packages, mut cores) = (BTreeMap::<u32, CpuSet>::new(), Vec::new());
    let mut unseen = online.clone();
    while let Some(cpu) = unseen.first() {
        let folder = cpu_folder(root, cpu);
        let siblings = ["topology/core_cpus_list", "topology/thread_siblings_list"];
        let siblings: CpuSet = siblings.iter().find_map(|file| parse(folder.join(file))).unwrap_or_default();
        let cpus = siblings.intersection(&unseen).union(&cpu.into());
        for thread in &cpus {
            unseen.remove(thread);
        }
        if let Some(id) = parse(folder.join("topology/physical_package_id")) {
            packages.entry(id).or_default().extend(&cpus);
        }
        let max_khz: Option<u32> = parse(folder.join("cpufreq/cpuinfo_max_freq"));
        cores.push(Core { cpus, max_mhz: max_khz.map(|khz| khz / 1000) });
    }
    (packages.into_iter().map(|(id, cpus)| Package { id, cpus }).collect(), cores)
}

fn caches(root: &Path, online: &CpuSet) -> Vec<Cache> {
    let (mut caches, mut seen) = (Vec::new(), BTreeSet::new());
    for cpu in online {
        for folder in entries(cpu_folder(root, cpu).join("cache")) {
            let Some(index) = number_after("index", &folder).filter(|&index| !seen.contains(&(index, cpu)))
            else {
                continue;
            };
            let cpus: CpuSet = parse(folder.join("shared_cpu_list")).unwrap_or_else(|| cpu.into());
            seen.extend(cpus.iter().map(|sharer| (index, sharer)));
            let holds_data = text(folder.join("type")).as_deref() != Some("Instruction");
            if let Some(level) = parse(folder.join("level")).filter(|_| holds_data) {
                let bytes = text(folder.join("size")).and_then(|size| kibibytes(&size, "K"));
                caches.push(Cache { level, bytes, cpus });
            }
        }
    }
    caches
}

fn kibibytes(size: &str, unit: &str) -> Option<u64> {
    size.strip_suffix(unit)?.trim().parse::<u64>().ok()?.checked_mul(1024)
}

fn numa_nodes(root: &Path, online: &CpuSet) -> Vec<NumaNode> {
    let memory = |meminfo: PathBuf| kibibytes(field(&text(meminfo)?, "MemTotal")?, "kB");
    let folders: BTreeMap<u32, PathBuf> = entries(root.join("sys/devices/system/node"))
        .filter_map(|folder| Some((number_after("node", &folder)?, folder)))
        .collect();
    if folders.is_empty() {
        let memory = memory(root.join("proc/meminfo"));
        return vec![NumaNode { cpus: online.clone(), memory, ..NumaNode::default() }];
    }
    let node = |(&id, folder): (&u32, &PathBuf)| {
        // The row has one entry per node that exists, however the ids skip.
        let row = text(folder.join("distance")).unwrap_or_default();
        let row = row.split_whitespace().map_while(|distance| distance.parse().ok());
        NumaNode {
            id,
            cpus: parse(folder.join("cpulist")).unwrap_or_default(),
            memory: memory(folder.join("meminfo")),
            distances: folders.keys().copied().zip(row).collect(),
            is_gpu_memory: false,
        }
    };
    folders.iter().map(node).collect()
}

fn gpu(root: &Path, device: &Path, parts: &Parts) -> Option<Gpu> {
    let hex = |file| u32::from_str_radix(text(device.join(file))?.strip_prefix("0x")?, 16).ok();
    let vendor = Vendor::of_gpu((hex("class")? >> 8) as u16, hex("vendor")? as u16)?;
    let pci = device.file_name()?.to_str()?.parse().ok()?;
    let cpus = parse(device.join("local_cpulist")).unwrap_or_else(|| parts.cpus.clone());
    let mut gpu = Gpu::new(pci, vendor, cpus);
    if gpu.cpus.is_empty() {
        gpu.nearest_cpus =
            cpus_near_node(parse(device.join("numa_node")), &parts.numa_nodes).unwrap_or_default();
    }
    let nvidia = text(root.join(format!("proc/driver/nvidia/gpus/{pci}/information"))).unwrap_or_default();
    gpu.name = field(&nvidia, "Model").map(Into::into).or_else(|| text(device.join("product_name")));
    // The driver shows question marks until it has initialised the card.
    gpu.uuid = field(&nvidia, "GPU UUID").filter(|uuid| !uuid.contains('?')).map(Into::into);
    gpu.memory = parse(device.join("mem_info_vram_total"));
    Some(gpu)
}

/// The CPUs of the closest node that has any.
fn cpus_near_node(id: Option<u32>, nodes: &[NumaNode]) -> Option<CpuSet> {
    let home = nodes.iter().find(|node| Some(node.id) == id)?;
    let with_cpus = nodes.iter().filter(|node| !node.cpus.is_empty());
    Some(with_cpus.min_by_key(|node| home.distances.get(&node.id).unwrap_or(&u32::MAX))?.cpus.clone())
}
