//! The adapters of wgpu, which reaches the GPUs of any maker.

use std::sync::LazyLock;

use wgpu::{Adapter, AdapterInfo, DeviceType, DownlevelFlags, Instance, InstanceDescriptor};

use crate::{Backend, Capability, Device, cuda};

const NVIDIA: u32 = 0x10de;

/// Lists the adapters that can run compute shaders: discrete cards first, and software ones last.
///
/// A card that several of wgpu's APIs reach is listed once. An NVIDIA card that `CUDA_VISIBLE_DEVICES` hides is left
/// out, since that is how schedulers hand out cards. `WGPU_BACKEND` and wgpu's other variables apply.
pub fn adapters() -> Vec<WgpuAdapter> {
    // Unloading a driver while another thread uses it is not safe everywhere, so the instance stays.
    static ADAPTERS: LazyLock<Vec<WgpuAdapter>> = LazyLock::new(|| {
        let descriptor = InstanceDescriptor::new_without_display_handle_from_env();
        // wgpu panics if it was built with no API for this system.
        if !Instance::enabled_backend_features().intersects(descriptor.backends) {
            return Vec::new();
        }
        let backends = descriptor.backends;
        let found = pollster::block_on(Instance::new(descriptor).enumerate_adapters(backends));
        let computes = |adapter: &Adapter| {
            adapter.get_downlevel_capabilities().flags.contains(DownlevelFlags::COMPUTE_SHADERS)
        };
        let mut adapters: Vec<WgpuAdapter> = Vec::new();
        for new in found.into_iter().filter(computes).map(WgpuAdapter::new) {
            if !adapters.iter().any(|known| is_same_card(&known.info, &new.info)) && !is_hidden(&new.info) {
                adapters.push(new);
            }
        }
        adapters.sort_by_key(|adapter| {
            (adapter.is_software(), adapter.info.device_type != DeviceType::DiscreteGpu)
        });
        adapters
    });
    ADAPTERS.clone()
}

fn is_same_card(first: &AdapterInfo, second: &AdapterInfo) -> bool {
    if first.device_pci_bus_id.is_empty() || second.device_pci_bus_id.is_empty() {
        first.backend != second.backend && (first.vendor, first.device) == (second.vendor, second.device)
    } else {
        first.device_pci_bus_id == second.device_pci_bus_id
    }
}

fn is_hidden(adapter: &AdapterInfo) -> bool {
    if adapter.vendor != NVIDIA || std::env::var_os(cuda::VISIBLE_DEVICES).is_none() {
        return false;
    }
    let visible = cuda::devices().unwrap_or_default();
    !visible.iter().any(|device| device.pci().eq_ignore_ascii_case(&adapter.device_pci_bus_id))
}

/// A GPU, or an imitation of one, as wgpu describes it.
#[derive(Clone, Debug)]
pub struct WgpuAdapter {
    adapter: Adapter,
    info: AdapterInfo,
}

impl WgpuAdapter {
    fn new(adapter: Adapter) -> Self {
        Self { info: adapter.get_info(), adapter }
    }

    /// What a device is requested from.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// Its name, maker and driver.
    pub fn info(&self) -> &AdapterInfo {
        &self.info
    }
}

impl Device for AdapterInfo {
    fn name(&self) -> &str {
        &self.name
    }

    fn backend(&self) -> &str {
        Backend::WGPU.name()
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn has(&self, capability: Capability) -> bool {
        Capability::USUAL.contains(&capability)
    }

    fn address(&self) -> Option<&str> {
        (!self.device_pci_bus_id.is_empty()).then_some(&self.device_pci_bus_id)
    }

    fn is_software(&self) -> bool {
        self.device_type == DeviceType::Cpu
    }
}

impl Device for WgpuAdapter {
    fn name(&self) -> &str {
        self.info.name()
    }

    fn backend(&self) -> &str {
        Device::backend(&self.info)
    }

    fn is_gpu(&self) -> bool {
        self.info.is_gpu()
    }

    fn has(&self, capability: Capability) -> bool {
        self.info.has(capability)
    }

    fn address(&self) -> Option<&str> {
        self.info.address()
    }

    fn is_software(&self) -> bool {
        self.info.is_software()
    }
}
