//! The devices that each backend of this build lists, and how each is opened.
#![cfg_attr(
    not(any(feature = "cuda-unpinned", feature = "wgpu")),
    allow(unused, reason = "nothing is listed")
)]

use affinity::CpuSet;
use device_select::{Backend, Capability, Device};
use offload::Opening;
#[cfg(feature = "wgpu")]
use offload_wgpu::{Wgpu, request_device, wgpu};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub numbers: Option<Vec<usize>>,
    pub memory: Option<u64>,
    #[cfg(feature = "wgpu")]
    pub wgpu_devices: Vec<(wgpu::Device, wgpu::Queue)>,
    #[cfg(feature = "wgpu")]
    pub software: Option<bool>,
}

/// It takes the feeder's name, its CPUs, and those near the card.
type Start = Box<dyn Fn(String, CpuSet, CpuSet) -> std::io::Result<Opening>>;

pub(super) struct Listing {
    pub backend: Backend,
    pub cuda_ordinal: Option<usize>,
    pub start: Start,
    device: Box<dyn Device>,
}

/// CUDA's come first, so that they keep the driver's numbers. Also returns why CUDA has none, if it says.
#[allow(unused_mut, reason = "it depends on the features")]
pub(super) fn list(options: &Options) -> (Vec<Listing>, Option<device_select::Error>) {
    let limit = options.memory.map_or(usize::MAX, |bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    let mut listings = Vec::new();
    let mut trouble = None;
    #[cfg(feature = "cuda-unpinned")]
    for device in device_select::cuda::devices().map_err(|why| trouble = Some(why)).unwrap_or_default() {
        let listed = device.clone();
        let start: Start = Box::new(move |name, cpus, near| {
            let device = listed.clone();
            Opening::start(name, cpus, near, move || offload_cuda::Cuda::open(&device, limit))
        });
        listings.push(Listing {
            backend: Backend::CUDA,
            cuda_ordinal: Some(device.ordinal()),
            start,
            device: Box::new(device),
        });
    }
    #[cfg(feature = "wgpu")]
    {
        fn listing(
            info: wgpu::AdapterInfo,
            limit: usize,
            device: impl FnOnce() -> Result<(wgpu::Device, wgpu::Queue), crate::BoxError> + Clone + Send + 'static,
        ) -> Listing {
            let start: Start = Box::new(move |name, cpus, near| {
                let device = device.clone();
                Opening::start(name, cpus, near, move || Wgpu::open(device()?, limit))
            });
            Listing { backend: Backend::WGPU, cuda_ordinal: None, start, device: Box::new(info) }
        }
        for device in options.wgpu_devices.iter().cloned() {
            listings.push(listing(device.0.adapter_info(), limit, move || Ok(device)));
        }
        let software = options
            .software
            .unwrap_or_else(|| std::env::var_os("HETSCHED_SOFTWARE_GPU").is_some_and(|on| on == "1"));
        let adapters =
            if options.wgpu_devices.is_empty() { device_select::wgpu::adapters() } else { Vec::new() };
        for adapter in adapters.into_iter().filter(|adapter| software || !adapter.is_software()) {
            listings.push(listing(adapter.info().clone(), limit, move || request_device(adapter.adapter())));
        }
    }
    (listings, trouble)
}

/// It never counts as software, since such an adapter is listed only on request.
impl Device for Listing {
    fn name(&self) -> &str {
        self.device.name()
    }

    fn backend(&self) -> &str {
        self.backend.name()
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn has(&self, capability: Capability) -> bool {
        self.device.has(capability)
    }

    fn address(&self) -> Option<&str> {
        self.device.address()
    }
}
