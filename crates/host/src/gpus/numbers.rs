//! Naming NVIDIA's cards to commands by number, since DeepSpeed, vLLM and others take nothing else.

use super::Gpu;

/// Tells the driver how to number cards.
pub(super) const ORDER: &str = "CUDA_DEVICE_ORDER";
pub(super) const BY_BUS: &str = "PCI_BUS_ID";

/// What a command calls a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Number {
    /// Its place on the bus, by which NVML counts too.
    OnBus(usize),
    /// The user's own number, which holds while the order stays as it is.
    AsGiven(usize),
}

/// Whether NVIDIA's multi-process service may be in use. It numbers cards anew for its clients.
pub(super) fn is_under_mps() -> bool {
    std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").is_some()
        || std::path::Path::new("/tmp/nvidia-mps/control").exists()
}

/// Numbers the driver's cards, which `mask` has left, unless a number could mean another card.
pub(super) fn assign(gpus: &mut [Gpu], mask: Option<&str>) {
    if gpus.iter().any(|gpu| gpu.id.starts_with("MIG-") || gpu.pci.is_none()) {
        return;
    }
    let numbers = match mask {
        None => {
            let place = |gpu: &Gpu| gpus.iter().filter(|other| other.pci < gpu.pci).count();
            gpus.iter().map(|gpu| Number::OnBus(place(gpu))).collect()
        }
        Some(mask) => {
            let given =
                mask.split(',').take(gpus.len()).map(|entry| entry.trim().parse().map(Number::AsGiven));
            given.collect::<Result<Vec<_>, _>>().unwrap_or_default()
        }
    };
    if numbers.len() == gpus.len() {
        for (gpu, number) in gpus.iter_mut().zip(numbers) {
            gpu.number = Some(number);
        }
    }
}
