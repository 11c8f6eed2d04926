use std::ops::RangeInclusive;

use crate::{Device, Needs};

/// The cores that a task can use on a CPU, and what they do to its time and memory.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scaling {
    /// The fewest cores; at least 1.
    pub min: u32,
    /// The most cores; `u32::MAX` if only the device limits them.
    pub max: u32,
    /// The share of its time on one core that more cores do not shorten.
    pub serial: f64,
    /// Bytes that it holds however many cores it has.
    pub memory: f64,
    /// Bytes that it holds besides, for each core.
    pub memory_per_core: f64,
}

impl Scaling {
    /// Its time on so many cores, as a share of its time on one (Amdahl's law).
    #[inline]
    pub fn factor(&self, cores: u32) -> f64 {
        if cores <= 1 { 1.0 } else { self.serial + (1.0 - self.serial) / f64::from(cores) }
    }

    #[inline]
    pub(crate) fn resize(&self, needs: Needs, cores: u32) -> Needs {
        Needs { cores, memory: self.memory + self.memory_per_core * f64::from(cores), ..needs }
    }

    /// The counts that an idle device has cores and memory for. It always holds `min`.
    pub(crate) fn range_on(&self, device: &Device, resident: f64) -> RangeInclusive<u32> {
        // The top count stands for "not chosen" in a placement.
        let mut most = self.max.min(device.cores()).min(u32::MAX - 1);
        if self.memory_per_core > 0.0 {
            most = most.min(((device.memory() - resident - self.memory) / self.memory_per_core) as u32);
        }
        self.min..=most.max(self.min)
    }
}
