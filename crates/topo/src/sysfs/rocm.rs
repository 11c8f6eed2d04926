//! The devices that ROCm would list, from its kernel driver's description of the machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use super::{entries, number_after, text};
use crate::{Gpu, PciAddress, RocmDevice};

/// Gives each card its devices. ROCm numbers them in the driver's order, which need not be the
/// bus's, and passes over those that this process may not open.
pub(crate) fn fill(root: &Path, gpus: &mut [Gpu]) {
    gpus.iter_mut().for_each(|gpu| gpu.rocm_devices.clear());
    let can_open = |path: &str| File::options().read(true).write(true).open(root.join(path)).is_ok();
    let folders: BTreeMap<_, _> = entries(root.join("sys/class/kfd/kfd/topology/nodes"))
        .filter_map(|folder| Some((number_after("", &folder)?, folder)))
        .collect();
    // Opening a card may wake it, so its permissions are tried only if the driver can be used.
    if folders.is_empty() || !can_open("dev/kfd") {
        return;
    }
    let mut numbers = 0..;
    for folder in folders.values() {
        let properties = text(folder.join("properties")).unwrap_or_default();
        let get = |key| property(&properties, key).filter(|&value| value > 0);
        let Some(minor) = get("simd_count").and(get("drm_render_minor")) else { continue };
        if !can_open(&format!("dev/dri/renderD{minor}")) {
            continue;
        }
        let bank = text(folder.join("mem_banks/0/properties")).unwrap_or_default();
        let device = RocmDevice {
            number: numbers.next().unwrap_or_default(),
            uuid: get("unique_id").map(RocmDevice::uuid_of),
            memory: property(&bank, "size_in_bytes"),
        };
        let (domain, location) = (get("domain").unwrap_or(0), get("location_id").unwrap_or(0));
        let card_at = |function: u64| {
            let address =
                format!("{domain:04x}:{:02x}:{:02x}.{function}", location >> 8, location >> 3 & 0x1f);
            let address: PciAddress = address.parse().ok()?;
            gpus.iter().position(|gpu| gpu.pci == address)
        };
        // A partition has its number in place of the function.
        if let Some(card) = card_at(location & 7).or_else(|| card_at(0)) {
            gpus[card].rocm_devices.push(device);
        }
    }
}

/// The number on the line `key 123`.
fn property(properties: &str, key: &str) -> Option<u64> {
    properties.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}
