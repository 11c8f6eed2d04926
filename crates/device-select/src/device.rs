//! What selection needs to know about a device.

use std::fmt;

use crate::Backend;

/// Something a device can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// Allocating memory on the device.
    DeviceMemory,
    /// Allocating page-locked host memory that the device can reach.
    PinnedHostMemory,
    /// Anything else, by a name that devices and their user agree on.
    Other(&'static str),
}

impl Capability {
    pub(crate) const USUAL: [Self; 2] = [Self::DeviceMemory, Self::PinnedHostMemory];

    pub(crate) fn list(capabilities: &[Self]) -> String {
        capabilities.iter().map(Self::to_string).collect::<Vec<_>>().join(" and ")
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::DeviceMemory => "device memory",
            Self::PinnedHostMemory => "pinned host memory",
            Self::Other(name) => name,
        })
    }
}

/// Anything that can be selected.
pub trait Device {
    /// What to call it in messages.
    fn name(&self) -> &str;

    /// The name of the backend that lists it, such as `cuda`.
    fn backend(&self) -> &str;

    /// Whether it is a GPU.
    fn is_gpu(&self) -> bool;

    /// Whether it can do this.
    fn has(&self, capability: Capability) -> bool;

    /// Whether this backend can drive it. By default, only the one that lists it can.
    fn supports(&self, backend: &str) -> bool {
        backend == self.backend()
    }

    /// Its PCI address, such as `0000:34:00.0`, by which [`cards`](crate::cards) knows it under another backend.
    fn address(&self) -> Option<&str> {
        None
    }

    /// Whether it only imitates a GPU, on the CPUs. Automatic selection never takes such a device.
    fn is_software(&self) -> bool {
        false
    }
}

impl<D: Device + ?Sized> Device for &D {
    fn name(&self) -> &str {
        D::name(self)
    }

    fn backend(&self) -> &str {
        D::backend(self)
    }

    fn is_gpu(&self) -> bool {
        D::is_gpu(self)
    }

    fn has(&self, capability: Capability) -> bool {
        D::has(self, capability)
    }

    fn supports(&self, backend: &str) -> bool {
        D::supports(self, backend)
    }

    fn address(&self) -> Option<&str> {
        D::address(self)
    }

    fn is_software(&self) -> bool {
        D::is_software(self)
    }
}

/// A device as plain data. It starts with device memory and pinned host memory.
///
/// To choose among devices of several types, put them in a slice of `&dyn Device`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    name: String,
    /// The one that lists it comes first.
    backends: Vec<String>,
    address: Option<String>,
    is_gpu: bool,
    is_software: bool,
    capabilities: Vec<Capability>,
}

impl Description {
    /// A device that is not a GPU.
    pub fn new(name: impl Into<String>, backend: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            backends: vec![backend.into()],
            address: None,
            is_gpu: false,
            is_software: false,
            capabilities: Capability::USUAL.into(),
        }
    }

    /// A GPU.
    pub fn gpu(name: impl Into<String>, backend: impl Into<String>) -> Self {
        Self { is_gpu: true, ..Self::new(name, backend) }
    }

    /// A driver that imitates a GPU on the CPUs.
    pub fn software(name: impl Into<String>, backend: impl Into<String>) -> Self {
        Self { is_software: true, ..Self::gpu(name, backend) }
    }

    /// The host's CPUs, for which ordinary memory serves as both kinds.
    pub fn host() -> Self {
        Self::new("host CPU", Backend::HOST.name())
    }

    /// Replaces its capabilities.
    #[must_use]
    pub fn with_capabilities(self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        Self { capabilities: capabilities.into_iter().collect(), ..self }
    }

    /// Gives it a PCI address.
    #[must_use]
    pub fn with_address(self, address: impl Into<String>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// Adds a backend that can drive it.
    #[must_use]
    pub fn with_support_for(mut self, backend: impl Into<String>) -> Self {
        self.backends.push(backend.into());
        self
    }
}

impl Device for Description {
    fn name(&self) -> &str {
        &self.name
    }

    fn backend(&self) -> &str {
        &self.backends[0]
    }

    fn is_gpu(&self) -> bool {
        self.is_gpu
    }

    fn has(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }

    fn supports(&self, backend: &str) -> bool {
        self.backends.iter().any(|name| name == backend)
    }

    fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    fn is_software(&self) -> bool {
        self.is_software
    }
}
