//! wgpu's errors as values. Left alone, it would panic on them.

use std::sync::Arc;
use std::time::Duration;

use offload::Fault;
use wgpu::{ErrorFilter, wgc, wgt};

pub const OUT_OF_MEMORY: &str = "out of memory";
const LOST: &str = "the device is lost";

/// A device, which may be the user's. So its handlers for errors and for its loss are left as they are.
#[derive(Clone)]
pub struct Device {
    pub wgpu: wgpu::Device,
    pub queue: wgpu::Queue,
    core: Arc<wgc::device::Device>,
}

impl Device {
    /// `None` unless it is one of wgpu's native devices.
    pub fn new((wgpu, queue): (wgpu::Device, wgpu::Queue)) -> Option<Self> {
        Some(Self { core: wgpu.as_core()?, wgpu, queue })
    }

    pub fn is_lost(&self) -> bool {
        !self.core.is_valid()
    }

    /// Calls `work`, and fails if that caused an error or the device is lost.
    pub fn checked<T>(&self, action: &'static str, work: impl FnOnce() -> T) -> Result<T, Fault> {
        // Guards must go in reverse order even if `work` panics, as variables do.
        let internal = self.wgpu.push_error_scope(ErrorFilter::Internal);
        let validation = self.wgpu.push_error_scope(ErrorFilter::Validation);
        let memory = self.wgpu.push_error_scope(ErrorFilter::OutOfMemory);
        let value = work();
        // A lack of memory comes first, since it makes later calls invalid.
        let [first, second, third] =
            [memory, validation, internal].map(|scope| pollster::block_on(scope.pop()));
        match first.or(second).or(third) {
            _ if self.is_lost() => Err(Fault::new(action, LOST)),
            None => Ok(value),
            Some(error) => Err(fault(action, error)),
        }
    }

    /// Waits for all work, but no longer than this. An error is left for the next [`poll`](Self::poll).
    pub fn wait_at_most(&self, timeout: Duration) {
        _ = self.core.poll(wgt::PollType::Wait { submission_index: None, timeout: Some(timeout) });
    }

    /// Calls the callbacks of the work that has ended, after waiting for all of it if asked to.
    pub fn poll(&self, waits: bool) -> Result<(), Fault> {
        const ACTION: &str = "finish the work queued on its GPU";
        // `wgpu::Device::poll` would panic on a lost device.
        let polled =
            self.core.poll(if waits { wgt::PollType::wait_indefinitely() } else { wgt::PollType::Poll });
        match polled {
            _ if self.is_lost() => Err(Fault::new(ACTION, LOST)),
            Ok(_) => Ok(()),
            Err(error) => Err(Fault::new(ACTION, error)),
        }
    }
}

fn fault(action: &'static str, error: wgpu::Error) -> Fault {
    let is_out_of_memory = matches!(error, wgpu::Error::OutOfMemory { .. });
    let reason = if is_out_of_memory {
        OUT_OF_MEMORY.to_owned()
    } else {
        let text = error.to_string();
        let causes = text.split_once("Caused by:").map_or(&*text, |(_, causes)| causes);
        causes.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(": ")
    };
    Fault::with_source(action, reason, Some(error.into()), is_out_of_memory)
}
