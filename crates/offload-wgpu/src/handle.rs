//! A wgpu body's way to its device.

use std::cell::RefCell;
use std::fmt;

use handles::HandleId;
use pool::BoxError;

use crate::batch::Batches;
use crate::binding::Binding;
use crate::checked::Device;
use crate::kernels::Kernels;

/// How many invocations a dispatch has, along up to three axes: a `usize`, or an array of them.
///
/// It is rounded up to whole workgroups, so a shader checks its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size([usize; 3]);

impl From<usize> for Size {
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Size {
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Size {
    fn from(size: [usize; 3]) -> Self {
        Self(size)
    }
}

/// The GPU on which a wgpu body runs. What the body records runs in order, after the task's predecessors and inputs.
pub struct Gpu<'a> {
    pub(crate) index: usize,
    pub(crate) device: &'a Device,
    pub(crate) batches: &'a RefCell<Batches>,
    pub(crate) kernels: &'a RefCell<Kernels>,
    /// The task's handles.
    pub(crate) bindings: &'a [(HandleId, Binding<'a>)],
}

impl<'a> Gpu<'a> {
    /// Its number among the executor's GPUs: 1 for the device `gpu1`.
    pub fn index(&self) -> usize {
        self.index
    }

    /// For creating what the body needs. An error in any call fails the task.
    ///
    /// Work on handles must not go to its queue, where it would overtake that of earlier tasks.
    pub fn device(&self) -> &wgpu::Device {
        &self.device.wgpu
    }

    /// Runs an entry point of WGSL source, which is compiled once. `@group(0) @binding(i)` is `bindings[i]`.
    ///
    /// # Errors
    ///
    /// If the shader does not compile, does not fit the bindings, or writes one that the task only reads.
    pub fn dispatch(
        &self,
        source: &str,
        entry: &str,
        size: impl Into<Size>,
        bindings: &[Binding<'_>],
    ) -> Result<(), BoxError> {
        let Size(size) = size.into();
        self.kernels.borrow_mut().dispatch(&mut self.batches.borrow_mut(), source, entry, size, bindings)
    }

    /// The pipeline of an entry point, for a pass of your own. It is compiled once.
    ///
    /// # Errors
    ///
    /// If the shader does not compile, or has no such entry point.
    pub fn pipeline(&self, source: &str, entry: &str) -> Result<wgpu::ComputePipeline, BoxError> {
        self.kernels.borrow_mut().pipeline(source, entry)
    }

    /// Lets `record` fill a command encoder, which is submitted along with the work of other tasks.
    ///
    /// # Errors
    ///
    /// If wgpu refuses any of it. None of it then runs.
    pub fn record(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<(), BoxError> {
        let commands = self.device.checked("record its commands", || {
            let mut encoder = self.device().create_command_encoder(&Default::default());
            record(&mut encoder);
            encoder.finish()
        })?;
        self.batches.borrow_mut().push(commands);
        Ok(())
    }

    pub(crate) fn binding(&self, handle: HandleId) -> Binding<'a> {
        let place = self.bindings.binary_search_by_key(&handle, |&(handle, _)| handle);
        self.bindings[place.expect("the task declared the handle")].1
    }
}

impl fmt::Debug for Gpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("index", &self.index).finish_non_exhaustive()
    }
}
