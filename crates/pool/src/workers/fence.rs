//! A pair of fences of which one costs nothing, for a thread that is rarely interfered with.
//!
//! Together they order as two sequentially consistent fences do. Where Linux's `membarrier` is to be
//! had, the heavy one has the kernel put a fence into every running thread, and the light one need
//! only restrain the compiler. Elsewhere, and under loom, both are real fences.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use crate::sync::atomic::fence;

const PRIVATE_EXPEDITED: i32 = 1 << 3;
const REGISTER_PRIVATE_EXPEDITED: i32 = 1 << 4;

#[derive(Clone, Copy)]
pub struct FencePair {
    uses_kernel: bool,
}

impl FencePair {
    /// The first call takes some milliseconds if the process has several threads by then.
    pub(super) fn new() -> Self {
        static IS_REGISTERED: OnceLock<bool> = OnceLock::new();
        Self { uses_kernel: *IS_REGISTERED.get_or_init(|| membarrier(REGISTER_PRIVATE_EXPEDITED)) }
    }

    #[inline]
    pub fn light(self) {
        if self.uses_kernel { compiler_fence(SeqCst) } else { fence(SeqCst) }
    }

    /// Says whether it worked.
    #[must_use]
    pub fn heavy(self) -> bool {
        fence(SeqCst);
        let has_worked = !self.uses_kernel || membarrier(PRIVATE_EXPEDITED);
        fence(SeqCst);
        has_worked
    }
}

#[cfg(all(target_os = "linux", not(miri), not(loom)))]
fn membarrier(command: i32) -> bool {
    // SAFETY: the call touches no memory of ours.
    unsafe { nix::libc::syscall(nix::libc::SYS_membarrier, command, 0, 0) == 0 }
}

#[cfg(not(all(target_os = "linux", not(miri), not(loom))))]
fn membarrier(_: i32) -> bool {
    false
}
