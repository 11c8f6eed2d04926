use std::ffi::{CString, c_char};
use std::ops::Range;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUresult, culib};

/// Steers and inspects the test driver in this process.
///
/// Functions are named without `_v2`. A range of calls counts from the next call, which is 0.
#[derive(Clone, Copy, Debug)]
pub struct Driver(pub(crate) ());

pub(crate) fn override_command(function: &str, calls: Range<u64>, status: u32) -> String {
    format!("override {function} {} {} {}", calls.start, calls.end, status)
}

impl Driver {
    /// Makes these calls of `function` do nothing and return `error`.
    pub fn fail(self, function: &str, calls: Range<u64>, error: CUresult) {
        self.fail_with_code(function, calls, error as u32);
    }

    /// Like [`fail`](Self::fail), with a code that cudarc need not know.
    pub fn fail_with_code(self, function: &str, calls: Range<u64>, code: u32) {
        send(&override_command(function, calls, code));
    }

    /// Makes these calls of `function` do nothing and report success, as if they were left out.
    pub fn ignore(self, function: &str, calls: Range<u64>) {
        self.fail(function, calls, CUresult::CUDA_SUCCESS);
    }

    /// Undoes every [`fail`](Self::fail) and [`ignore`](Self::ignore).
    pub fn restore(self) {
        send("restore");
    }

    /// Makes every card give this name and PCI address, as if it were one that another backend lists.
    pub fn pose_as(self, name: &str, pci: &str) {
        send(&format!("pose {pci} {name}"));
    }

    /// Stops all queued work. Polls find it unfinished, and waits block.
    pub fn pause(self) {
        send("pause");
    }

    /// Lets queued work run again.
    pub fn resume(self) {
        send("resume");
    }

    /// How often `function` has been called.
    pub fn calls(self, function: &str) -> u64 {
        send(&format!("calls {function}"))
    }

    /// How many calls of any function have been made.
    pub fn all_calls(self) -> u64 {
        send("calls")
    }

    /// The bytes that copies have been asked to move to a device, to the host, and directly between devices.
    pub fn bytes_moved(self) -> [u64; 3] {
        [0, 1, 2].map(|way| send(&format!("moved {way}")))
    }

    /// The most nodes side by side in the graph that was last instantiated.
    pub fn graph_width(self) -> u64 {
        send("graph-width")
    }

    /// How many of the operations given to `stream` have not run yet.
    pub fn queued(self, stream: &CudaStream) -> u64 {
        send(&format!("queued {}", stream.cu_stream() as usize))
    }

    /// The bytes allocated on a device.
    pub fn allocated(self, ordinal: usize) -> u64 {
        send(&format!("allocated {ordinal}"))
    }

    /// The bytes of pinned host memory.
    pub fn pinned(self) -> u64 {
        send("pinned")
    }
}

fn send(command: &str) -> u64 {
    type Control = unsafe extern "C" fn(*const c_char) -> u64;
    let command = CString::new(command).expect("commands have no NUL");
    // SAFETY: only the test driver has this symbol, and it has this type and takes a C string.
    unsafe { culib().get::<Control>(b"hetsched_test_driver").expect("the test driver")(command.as_ptr()) }
}
