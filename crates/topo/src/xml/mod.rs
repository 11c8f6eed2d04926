//! hwloc's XML, formats 1.x to 3.0.

mod distances;
mod document;
mod gpus;

use std::cmp::Reverse;
use std::io::Read;
use std::path::Path;

use document::{Document, Element, Fault};

use crate::topology::Parts;
use crate::{Cache, Core, CoreKind, CpuId, CpuSet, Error, NumaNode, Package, Topology, Vendor};

/// A machine with thousands of CPUs takes a few megabytes.
const MAX_BYTES: u64 = 64 << 20;

impl Topology {
    /// Reads what `lstopo --of xml` wrote, in any format from 1.x to 3.0. The CPUs and nodes that
    /// the document calls allowed are kept; this process's own limits play no part.
    ///
    /// # Errors
    ///
    /// If the text is not such a document. The error gives the line.
    pub fn from_xml(text: &str) -> Result<Self, Error> {
        read(text, "hwloc XML")
    }

    /// Like [`from_xml`](Self::from_xml), from a file.
    ///
    /// # Errors
    ///
    /// Also if the file cannot be read, or is over 64 MiB.
    pub fn from_xml_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let failed = |source| Error::Io { path: path.into(), source };
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(failed)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(failed(std::io::Error::other("it is over 64 MiB, the limit for a topology")));
        }
        read(&String::from_utf8_lossy(&bytes), &path.display().to_string())
    }
}

fn read(text: &str, origin: &str) -> Result<Topology, Error> {
    interpret(text, origin, |parts, root| {
        let limits = [root.mask("allowed_cpuset")?, root.mask("online_cpuset")?];
        let cpus = limits.into_iter().flatten().reduce(|a, b| a.intersection(&b));
        let nodes = root.mask("allowed_nodeset")?;
        parts.finish(cpus.as_ref(), nodes.as_ref()).map_err(|error| root.fault(error.to_string()))
    })
}

/// Everything in a document, allowed or not.
#[cfg(feature = "hwloc")]
pub(crate) fn unrestricted(text: &str, origin: &str) -> Result<Parts, Error> {
    interpret(text, origin, |parts, _| Ok(parts))
}

/// Hands `finish` the machine and its root object, and gives any fault its line.
fn interpret<T>(
    text: &str,
    origin: &str,
    finish: impl Fn(Parts, &Element) -> Result<T, Fault>,
) -> Result<T, Error> {
    let outcome = Document::parse(text).and_then(|document| {
        let (parts, root) = machine(&document)?;
        finish(parts, root)
    });
    outcome.map_err(|Fault { offset, reason }| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error::Xml { origin: origin.into(), line, reason }
    })
}

fn machine(document: &Document) -> Result<(Parts, &Element), Fault> {
    let Some(top) = document.elements.first().filter(|top| top.tag == "topology") else {
        let reason = "expected <topology>, in UTF-8, as `lstopo --of xml` writes it".into();
        return Err(Fault { offset: 0, reason });
    };
    if let Some(version) =
        top.get("version").filter(|text| !matches!(text.split('.').next(), Some("1" | "2" | "3")))
    {
        return Err(top.fault(format!("format {version} is unknown; formats 1.x to 3.0 can be read")));
    }
    let root =
        document.inside(top, "object").next().ok_or_else(|| top.fault("the topology has no objects"))?;

    let mut parts = Parts::new(CpuSet::new());
    for object in document.inside(root, "object") {
        add_object(&mut parts, object)?;
    }
    if parts.numa_nodes.is_empty() {
        // Format 1 lists no node for a machine that has only one.
        let memory = root.number("local_memory")?;
        parts.numa_nodes.push(NumaNode { cpus: parts.cpus.clone(), memory, ..NumaNode::default() });
    }
    distances::fill(document, top, &mut parts.numa_nodes)?;
    parts.core_kinds = core_kinds(document, top)?;
    parts.gpus = gpus::read(document, root)?;
    if top.get("version").is_none_or(|version| version.starts_with('1')) {
        mark_gpu_memory(&mut parts, infos(document, root).any(|info| info == ("Architecture", "ppc64le")));
    }
    Ok((parts, root))
}

/// Format 1 does not say which nodes are GPUs' memory. In its day, they were those that POWER9
/// machines with NVIDIA cards had beside their CPUs' own.
fn mark_gpu_memory(parts: &mut Parts, is_power: bool) {
    if is_power && parts.gpus.iter().any(|gpu| gpu.vendor == Vendor::Nvidia) {
        parts.numa_nodes.iter_mut().for_each(|node| node.is_gpu_memory = node.cpus.is_empty());
    }
}

fn add_object(parts: &mut Parts, object: &Element) -> Result<(), Fault> {
    let cpus = || object.needs("cpuset", Element::mask);
    match object.get("type").unwrap_or_default() {
        "PU" => drop(parts.cpus.insert(CpuId(object.needs::<u16>("os_index", Element::number)?.into()))),
        "Core" => parts.cores.push(Core { cpus: cpus()?, max_mhz: None }),
        "Package" | "Socket" => {
            let id = object.number("os_index")?.unwrap_or(parts.packages.len() as u32);
            parts.packages.push(Package { id, cpus: cpus()? });
        }
        "NUMANode" => parts.numa_nodes.push(NumaNode {
            id: object.needs::<u16>("os_index", Element::number)?.into(),
            cpus: cpus()?,
            memory: object.number("local_memory")?,
            is_gpu_memory: object.get("subtype") == Some("GPUMemory"),
            ..NumaNode::default()
        }),
        "Cache" | "L1Cache" | "L2Cache" | "L3Cache" | "L4Cache" | "L5Cache" => {
            const INSTRUCTION: &str = "2";
            let level = object.number("depth")?.filter(|_| object.get("cache_type") != Some(INSTRUCTION));
            if let Some(level) = level {
                let bytes = object.number("cache_size")?.filter(|&bytes| bytes > 0);
                parts.caches.push(Cache { level, bytes, cpus: cpus()? });
            }
        }
        _ => {}
    }
    Ok(())
}

/// The named values attached to `element` or to anything inside it.
fn infos<'a>(document: &'a Document, element: &Element) -> impl Iterator<Item = (&'a str, &'a str)> {
    document.inside(element, "info").filter_map(|info| info.get("name").zip(info.get("value")))
}

fn core_kinds(document: &Document, top: &Element) -> Result<Vec<CoreKind>, Fault> {
    let mut kinds = Vec::new();
    for element in document.inside(top, "cpukind") {
        let mut kind = CoreKind { cpus: element.needs("cpuset", Element::mask)?, ..CoreKind::default() };
        for (key, value) in infos(document, element) {
            match key {
                "FrequencyMaxMHz" => kind.max_mhz = value.parse().ok(),
                "LinuxCapacity" => kind.capacity = value.parse().ok(),
                "CoreType" => kind.name = Some(value.into()),
                _ => {}
            }
        }
        kinds.push((element.number::<i32>("forced_efficiency")?, kind));
    }
    // hwloc lists the slowest first, if it could rank them.
    kinds.reverse();
    kinds.sort_by_key(|(efficiency, kind)| {
        Reverse((*efficiency, kind.capacity, kind.name.as_deref() == Some("IntelCore"), kind.max_mhz))
    });
    Ok(kinds.into_iter().map(|(_, kind)| kind).collect())
}
