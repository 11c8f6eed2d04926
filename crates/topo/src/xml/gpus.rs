//! The PCI functions that are GPUs.

use super::document::{Document, Element, Fault};
use super::infos;
use crate::{Gpu, RocmDevice, Vendor};

pub(super) fn read(document: &Document, root: &Element) -> Result<Vec<Gpu>, Fault> {
    let mut gpus = Vec::new();
    for device in document.inside(root, "object").filter(|object| object.get("type") == Some("PCIDev")) {
        let identity =
            device.read("pci_type", "a class and ids such as `0302 [10de:1db8]`", class_and_vendor)?;
        let Some(vendor) = identity.and_then(|(class, vendor)| Vendor::of_gpu(class, vendor)) else {
            continue;
        };
        let pci = device
            .needs("pci_busid", |device, key| device.read(key, "a PCI address", |text| text.parse().ok()))?;

        // Only the objects that are not I/O have CPUs, and the innermost may have lost them all.
        let masks = document.around(device).filter_map(|outer| outer.mask("cpuset").transpose());
        let masks = masks.collect::<Result<Vec<_>, _>>()?;
        let mut gpu = Gpu::new(pci, vendor, masks.first().cloned().unwrap_or_default());
        gpu.nearest_cpus = masks.into_iter().find(|cpus| !cpus.is_empty()).unwrap_or_default();
        infos(document, device).for_each(|(key, value)| describe(&mut gpu, key, value));
        gpu.rocm_devices =
            document.inside(device, "object").filter_map(|inner| rocm_device(document, inner)).collect();
        gpus.push(gpu);
    }
    Ok(gpus)
}

fn class_and_vendor(pci_type: &str) -> Option<(u16, u16)> {
    let (class, ids) = pci_type.split_once(" [")?;
    u16::from_str_radix(class, 16).ok().zip(u16::from_str_radix(ids.split_once(':')?.0, 16).ok())
}

/// hwloc names the objects for ROCm's devices `rsmi0`, `rsmi1` and so on.
fn rocm_device(document: &Document, object: &Element) -> Option<RocmDevice> {
    let info = |name| infos(document, object).find(|(key, _)| *key == name).map(|(_, value)| value);
    Some(RocmDevice {
        number: object.get("name")?.strip_prefix("rsmi")?.parse().ok()?,
        uuid: info("AMDUUID").and_then(amd_uuid),
        memory: info("RSMIVRAMSize").and_then(kibibytes),
    })
}

/// A card that has no identifier reports zero.
fn amd_uuid(digits: &str) -> Option<String> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16)
        .ok()
        .filter(|&id| id != 0)
        .map(RocmDevice::uuid_of)
}

fn kibibytes(text: &str) -> Option<u64> {
    text.trim_end_matches("KiB").parse::<u64>().ok()?.checked_mul(1024)
}

fn describe(gpu: &mut Gpu, key: &str, value: &str) {
    let bytes = || kibibytes(value);
    match key {
        "GPUModel" | "LevelZeroModel" => gpu.name = Some(value.into()),
        "PCIDevice" if gpu.name.is_none() => gpu.name = Some(value.into()),
        "NVIDIAUUID" => gpu.uuid = Some(value.into()),
        "AMDUUID" => gpu.uuid = amd_uuid(value),
        "CUDAGlobalMemorySize" | "RSMIVRAMSize" | "LevelZeroHBMSize" => gpu.memory = bytes(),
        "OpenCLGlobalMemorySize" => gpu.memory = gpu.memory.or_else(bytes),
        _ => {}
    }
}
