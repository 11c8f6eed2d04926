use serde::{Deserialize, Serialize};

use crate::error::{amount, positive};
use crate::network::Network;
use crate::version::Version1;
use crate::{DeviceId, Error};

/// The kind of a [`Device::cpu`].
pub const CPU: &str = "cpu";
/// The kind of a [`Device::gpu`].
pub const GPU: &str = "gpu";

/// Something that runs tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    name: String,
    #[serde(default = "cpu")]
    kind: String,
    #[serde(default = "one")]
    cores: u32,
    #[serde(default = "unlimited", skip_serializing_if = "is_unlimited")]
    memory: f64,
    #[serde(default = "one")]
    speed: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    host: Option<String>,
}

fn cpu() -> String {
    CPU.into()
}

fn one<T: From<u8>>() -> T {
    1.into()
}

fn unlimited() -> f64 {
    f64::INFINITY
}

fn is_unlimited(value: &f64) -> bool {
    *value == f64::INFINITY
}

impl Device {
    /// A device with one core, unlimited memory and speed 1.
    pub fn new(name: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { name: name.into(), kind: kind.into(), cores: 1, memory: unlimited(), speed: 1.0, host: None }
    }

    /// A device of kind `cpu`.
    pub fn cpu(name: impl Into<String>) -> Self {
        Self::new(name, CPU)
    }

    /// A device of kind `gpu`.
    pub fn gpu(name: impl Into<String>) -> Self {
        Self::new(name, GPU)
    }

    /// Renames it.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets its cores; on a GPU, how many tasks may share it.
    #[must_use]
    pub fn with_cores(self, cores: u32) -> Self {
        Self { cores, ..self }
    }

    /// Sets its memory in bytes; infinity means unlimited.
    #[must_use]
    pub fn with_memory(self, memory: f64) -> Self {
        Self { memory, ..self }
    }

    /// Sets the number that divides every cost not given under this device's own name.
    #[must_use]
    pub fn with_speed(self, speed: f64) -> Self {
        Self { speed, ..self }
    }

    /// Names the device whose cores and memory feed this one.
    #[must_use]
    pub fn with_host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Its name, which is unique in a machine.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its kind: `cpu`, `gpu` or any other word.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its cores; on a GPU, how many tasks may share it.
    pub fn cores(&self) -> u32 {
        self.cores
    }

    /// Its memory in bytes; infinite when unlimited.
    pub fn memory(&self) -> f64 {
        self.memory
    }

    /// The number that divides every cost not given under this device's own name.
    pub fn speed(&self) -> f64 {
        self.speed
    }

    /// The name of the device that feeds this one.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let place = |key| format!("the {key} of device `{}`", self.name);
        positive(self.cores.into(), || place("core count"))?;
        positive(self.speed, || place("speed"))?;
        if is_unlimited(&self.memory) { Ok(()) } else { amount(self.memory, || place("memory")) }
    }
}

/// How long data takes between two devices: `latency + bytes / bandwidth`. The default is free.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    #[serde(skip_serializing_if = "is_unlimited")]
    bandwidth: f64,
    latency: f64,
}

impl Default for Link {
    fn default() -> Self {
        Self::new(unlimited())
    }
}

impl Link {
    /// A link of so many bytes per second, which may be infinite, with no latency.
    pub const fn new(bandwidth: f64) -> Self {
        Self { bandwidth, latency: 0.0 }
    }

    /// Sets the seconds that every transfer takes, even an empty one.
    #[must_use]
    pub const fn with_latency(self, latency: f64) -> Self {
        Self { latency, ..self }
    }

    /// Bytes per second.
    pub const fn bandwidth(self) -> f64 {
        self.bandwidth
    }

    /// Seconds that every transfer takes.
    pub const fn latency(self) -> f64 {
        self.latency
    }

    /// Seconds to carry `bytes`.
    #[inline]
    pub fn time(self, bytes: f64) -> f64 {
        self.latency + bytes / self.bandwidth
    }

    pub(crate) fn validate(self, name: impl Fn() -> String) -> Result<(), Error> {
        amount(self.latency, || format!("the latency of {}", name()))?;
        if is_unlimited(&self.bandwidth) {
            return Ok(());
        }
        positive(self.bandwidth, || format!("the bandwidth of {}", name()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ListedLink {
    from: String,
    to: String,
    #[serde(flatten)]
    link: Link,
}

/// Devices and the links between them. It serialises as a machine file with plain numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    version: Version1,
    devices: Vec<Device>,
    #[serde(skip_serializing_if = "is_free")]
    network: Link,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    links: Vec<ListedLink>,
}

fn is_free(link: &Link) -> bool {
    *link == Link::default()
}

impl Machine {
    /// A machine with no devices yet, and free transfers.
    pub fn new() -> Self {
        Self::default()
    }

    /// `count` one-core CPUs called `d0`, `d1` and so on.
    pub fn identical(count: usize) -> Self {
        (0..count).map(|index| Device::cpu(format!("d{index}"))).collect()
    }

    /// Adds a device.
    #[must_use]
    pub fn with_device(mut self, device: Device) -> Self {
        self.devices.push(device);
        self
    }

    /// Sets the link of every pair that has none of its own.
    #[must_use]
    pub fn with_network(self, network: Link) -> Self {
        Self { network, ..self }
    }

    /// Adds a link, which serves both ways unless its reverse is added too.
    #[must_use]
    pub fn with_link(mut self, from: impl Into<String>, to: impl Into<String>, link: Link) -> Self {
        self.links.push(ListedLink { from: from.into(), to: to.into(), link });
        self
    }

    /// The devices, in the order of their ids.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The link of every pair that has none of its own.
    pub fn network(&self) -> Link {
        self.network
    }

    /// The links that were added, each with the names at its ends.
    pub fn links(&self) -> impl ExactSizeIterator<Item = (&str, &str, Link)> {
        self.links.iter().map(|listed| (listed.from.as_str(), listed.to.as_str(), listed.link))
    }

    /// Checks the machine alone, as [`Problem::new`](crate::Problem::new) does.
    ///
    /// # Errors
    /// If it has no devices, a bad number, or a name that is repeated or unknown.
    pub fn validate(&self) -> Result<(), Error> {
        Network::new(self).map(drop)
    }
}

impl FromIterator<Device> for Machine {
    fn from_iter<I: IntoIterator<Item = Device>>(devices: I) -> Self {
        Self { devices: devices.into_iter().collect(), ..Self::default() }
    }
}

impl std::ops::Index<DeviceId> for Machine {
    type Output = Device;

    #[inline]
    fn index(&self, device: DeviceId) -> &Device {
        &self.devices[device.index()]
    }
}
