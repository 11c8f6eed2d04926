//! Choosing how to drive the selected devices.

use std::cmp::Reverse;

use crate::{Device, Error, Notice};

/// A way to drive devices, which this build may or may not include.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backend {
    name: &'static str,
    priority: i32,
    is_generic: bool,
    is_compiled_in: bool,
}

impl Backend {
    /// NVIDIA's driver, with priority 100. It is compiled in with the `cuda` feature.
    pub const CUDA: Self = Self::specialised("cuda", 100).compiled_in(cfg!(feature = "cuda-unpinned"));
    /// wgpu, which drives the GPUs of any maker, with priority 50. It is compiled in with the `wgpu` feature.
    pub const WGPU: Self = Self::generic("wgpu", 50).compiled_in(cfg!(feature = "wgpu"));
    /// Threads on the host's CPUs, with priority 0.
    pub const HOST: Self = Self::specialised("host", 0);

    /// A backend made for one family of devices.
    pub const fn specialised(name: &'static str, priority: i32) -> Self {
        Self { name, priority, is_generic: false, is_compiled_in: true }
    }

    /// A backend that drives many families, none at its best.
    pub const fn generic(name: &'static str, priority: i32) -> Self {
        Self { is_generic: true, ..Self::specialised(name, priority) }
    }

    /// Says whether this build includes it. By default it does.
    #[must_use]
    pub const fn compiled_in(self, is_compiled_in: bool) -> Self {
        Self { is_compiled_in, ..self }
    }

    /// The name by which [`Device::supports`] knows it.
    pub const fn name(self) -> &'static str {
        self.name
    }

    pub(crate) const fn priority(self) -> i32 {
        self.priority
    }
}

/// The backend to use, and warnings about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackendChoice {
    /// The backend.
    pub backend: Backend,
    /// Better backends that were left out of this build, and whether this one is generic.
    pub notices: Vec<Notice>,
}

/// Of the `backends` that every device supports, picks the one of highest priority that is
/// compiled in. A tie goes to the one listed first.
///
/// ```
/// use device_select::{Backend, Description, choose_backend};
///
/// let backends = [Backend::generic("opencl", 10), Backend::specialised("hip", 100).compiled_in(false)];
/// let choice = choose_backend([Description::gpu("MI250X", "hip").with_support_for("opencl")], &backends)?;
/// assert_eq!(choice.backend.name(), "opencl");
/// assert_eq!(choice.notices[0].to_string(), "the hip backend suits these devices, but is not compiled in");
/// # Ok::<(), device_select::Error>(())
/// ```
///
/// # Errors
///
/// If there are no devices, they have no backend in common, or none that they have is compiled in.
pub fn choose_backend(
    devices: impl IntoIterator<Item = impl Device>,
    backends: &[Backend],
) -> Result<BackendChoice, Error> {
    let mut devices = devices.into_iter().peekable();
    devices.peek().ok_or(Error::NoDevices)?;
    let mut common = backends.to_vec();
    for device in devices {
        common.retain(|backend| device.supports(backend.name));
        if common.is_empty() {
            return Err(Error::NoCommonBackend { name: device.name().into() });
        }
    }
    common.sort_by_key(|backend| Reverse(backend.priority));
    let Some(best) = common.iter().position(|backend| backend.is_compiled_in) else {
        return Err(Error::NotCompiledIn { backends: common.iter().map(|backend| backend.name).collect() });
    };
    let backend = common[best];
    let missed = common[..best].iter().filter(|better| !better.is_generic);
    let mut notices: Vec<_> = missed.map(|better| Notice::NotCompiledIn { backend: better.name }).collect();
    if backend.is_generic {
        notices.push(Notice::GenericBackend { backend: backend.name });
    }
    Ok(BackendChoice { backend, notices })
}
