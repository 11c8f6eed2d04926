//! The GPUs of NVIDIA's driver, which is loaded at run time.

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod alias;
mod driver;
mod library;

pub use self::library::find_library;
use crate::{Backend, Capability, Device, Error};

/// The variable that tells the driver which GPUs to show a process, and in which order.
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// Lists the GPUs that this process may use, by ordinal. It creates no context on any of them.
///
/// # Errors
///
/// If there is no driver, or it lacks a function or fails. Either way the process has no GPUs, so
/// `unwrap_or_default` suits a caller that does not need the reason.
pub fn devices() -> Result<Vec<CudaDevice>, Error> {
    let mut devices = driver::devices()?;
    let visible = std::env::var(VISIBLE_DEVICES).unwrap_or_default();
    for device in &mut devices {
        if let Some(id) = given_id(&visible, device.ordinal, &device.uuid) {
            device.visible_id = id.into();
        }
    }
    Ok(devices)
}

/// The `GPU-...` or `MIG-...` entry of `visible` that stands for a device. It may be abbreviated, or
/// in the old form `MIG-GPU-.../1/0`, which only its position ties to the device.
fn given_id<'a>(visible: &'a str, ordinal: usize, uuid: &str) -> Option<&'a str> {
    let entries = || visible.split(',').map(str::trim);
    let is_id = |entry: &&str| entry.starts_with("GPU-") || entry.starts_with("MIG-");
    entries().filter(is_id).find(|id| uuid.starts_with(id)).or_else(|| entries().nth(ordinal).filter(is_id))
}

/// A GPU, or a MIG instance of one, as the driver describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaDevice {
    ordinal: usize,
    name: String,
    memory: u64,
    uuid: String,
    visible_id: String,
    pci: String,
    compute_capability: (u32, u32),
    is_prohibited: bool,
}

impl CudaDevice {
    /// The driver's number for it in this process. Other processes may number it otherwise.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Its model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its memory in bytes.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// Its identifier, as `nvidia-smi -L` prints it.
    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// What to put in a child's [`VISIBLE_DEVICES`] to give it this device: the identifier that
    /// this process was given, unchanged, or else the UUID.
    pub fn visible_id(&self) -> &str {
        &self.visible_id
    }

    /// Its PCI address, such as `0000:34:00.0`.
    pub fn pci(&self) -> &str {
        &self.pci
    }

    /// Its major and minor compute capability.
    pub fn compute_capability(&self) -> (u32, u32) {
        self.compute_capability
    }
}

impl Device for CudaDevice {
    fn name(&self) -> &str {
        &self.name
    }

    fn backend(&self) -> &str {
        Backend::CUDA.name()
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn has(&self, capability: Capability) -> bool {
        match capability {
            // Both need a context, which the compute mode can forbid.
            Capability::DeviceMemory | Capability::PinnedHostMemory => !self.is_prohibited,
            Capability::Other(_) => false,
        }
    }

    fn address(&self) -> Option<&str> {
        Some(&self.pci)
    }
}

#[cfg(test)]
mod tests {
    use super::given_id;

    #[test]
    fn identifiers_are_handed_on_unchanged_and_numbers_are_not() {
        assert_eq!(given_id("GPU-b1, GPU-a0", 1, "GPU-a0a0"), Some("GPU-a0"));
        assert_eq!(given_id("MIG-c2c2", 0, "MIG-c2c2"), Some("MIG-c2c2"));
        assert_eq!(given_id("MIG-GPU-a0a0/1/0", 0, "MIG-c2c2"), Some("MIG-GPU-a0a0/1/0"));
        assert_eq!(given_id("3,2", 0, "GPU-a3a3"), None);
    }

    #[test]
    fn an_entry_that_the_driver_skips_does_not_shift_the_others() {
        assert_eq!(given_id("MIG-c2,MIG-c3,MIG-d4", 1, "MIG-d4d4"), Some("MIG-d4"));
    }
}
