//! Getting a device from an adapter, and finding out how much memory it has.

use pool::BoxError;
use wgpu::{Adapter, Device, DeviceType, Features, Queue};

/// Where the API does not tell. Running out of memory makes the executor evict, as reaching its budget does.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// A device with all of the adapter's limits, its clock, and the types that it has for shaders.
pub fn request_device(adapter: &Adapter) -> Result<(Device, Queue), BoxError> {
    let wanted = Features::TIMESTAMP_QUERY
        | Features::SHADER_F16
        | Features::SHADER_F64
        | Features::SHADER_INT64
        | Features::SUBGROUP;
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("hetsched"),
        required_features: adapter.features() & wanted,
        required_limits: adapter.limits(),
        ..Default::default()
    };
    Ok(pollster::block_on(adapter.request_device(&descriptor))?)
}

/// The bytes that handles may take.
pub(crate) fn budget(device: &Device) -> usize {
    let memory = largest_heap(device).unwrap_or(ASSUMED_MEMORY);
    // Any other kind shares its memory with the host.
    let is_discrete = device.adapter_info().device_type == DeviceType::DiscreteGpu;
    usize::try_from(if is_discrete { memory / 10 * 9 } else { memory / 2 }).unwrap_or(usize::MAX)
}

#[cfg(any(target_os = "linux", windows))]
fn largest_heap(device: &Device) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: nothing is changed or destroyed, and the device keeps its instance alive.
    let memory = unsafe {
        let vulkan = device.as_hal::<wgpu::hal::api::Vulkan>()?;
        vulkan
            .shared_instance()
            .raw_instance()
            .get_physical_device_memory_properties(vulkan.raw_physical_device())
    };
    let local = memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0);
    local.map(|heap| heap.size).max()
}

#[cfg(not(any(target_os = "linux", windows)))]
fn largest_heap(_: &Device) -> Option<u64> {
    None
}
