//! Holds the test driver to the driver API's documentation. The tests that run on any driver
//! hold a real one to the same statements.
#![cfg(target_os = "linux")]

use std::sync::Arc;

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, result, sys};
use test_driver::{Kernels, Setup};

struct Rig {
    context: Arc<CudaContext>,
    kernels: Kernels,
    first: Arc<CudaStream>,
    second: Arc<CudaStream>,
    value: CudaSlice<u32>,
    zero: CudaSlice<u32>,
}

impl Rig {
    fn new() -> Self {
        let context = CudaContext::new(0).unwrap();
        // SAFETY: the tests order their own work.
        unsafe { context.disable_event_tracking() };
        let [first, second] = [(); 2].map(|()| context.new_stream().unwrap());
        let [value, zero] = [(); 2].map(|()| first.alloc_zeros(1).unwrap());
        context.synchronize().unwrap();
        Self { kernels: Kernels::load(&context).unwrap(), context, first, second, value, zero }
    }

    fn append(&self, stream: &CudaStream, digit: u32) {
        self.kernels.mix(stream, &self.value, &self.zero, digit).unwrap();
    }

    fn read(&self, stream: &Arc<CudaStream>) -> u32 {
        stream.clone_dtoh(&self.value).unwrap()[0]
    }
}

#[test]
fn calls_need_initialisation_and_a_current_context() {
    Setup::new().run_on_any_driver(|| {
        assert_eq!(result::device::get_count(), Err(DriverError(CUDA_ERROR_NOT_INITIALIZED)));
        result::init().unwrap();
        assert_eq!(result::device::get(999), Err(DriverError(CUDA_ERROR_INVALID_DEVICE)));
        assert_eq!(result::mem_get_info(), Err(DriverError(CUDA_ERROR_INVALID_CONTEXT)));
    });
}

#[test]
fn a_wait_orders_two_streams_and_outlives_its_event() {
    Setup::new().orders(6).run_on_any_driver(|| {
        let rig = Rig::new();
        rig.append(&rig.first, 1);
        rig.second.wait(&rig.first.record_event(None).unwrap()).unwrap();
        rig.append(&rig.second, 2);
        assert_eq!(rig.read(&rig.second), 31 + 2);
    });
}

#[test]
fn without_the_wait_the_result_is_wrong() {
    Setup::new().run(|_| {
        let rig = Rig::new();
        rig.append(&rig.first, 1);
        rig.append(&rig.second, 2);
        rig.context.synchronize().unwrap();
        assert_eq!(rig.read(&rig.second), 2 * 31 + 1);
    });
}

#[test]
fn a_wait_keeps_what_its_event_held_at_the_time() {
    Setup::new().run(|_| {
        let rig = Rig::new();
        rig.append(&rig.first, 1);
        let event = rig.first.record_event(None).unwrap();
        rig.second.wait(&event).unwrap();
        rig.append(&rig.first, 2);
        event.record(&rig.first).unwrap();
        assert_eq!(rig.read(&rig.second), 1);
    });
}

#[test]
fn an_event_never_recorded_is_complete_and_has_no_time() {
    Setup::new().run_on_any_driver(|| {
        let rig = Rig::new();
        let fresh = rig.context.new_event(Some(CU_EVENT_DEFAULT)).unwrap();
        assert_eq!(fresh.try_is_complete(), Ok(true));
        let timed = rig.first.record_event(Some(CU_EVENT_DEFAULT)).unwrap();
        let untimed = rig.first.record_event(None).unwrap();
        for other in [fresh, untimed] {
            assert_eq!(timed.elapsed_ms(&other), Err(DriverError(CUDA_ERROR_INVALID_HANDLE)));
        }
    });
}

#[test]
fn an_event_is_recorded_in_its_own_context_and_awaited_in_any() {
    Setup::new().devices(2).run(|driver| {
        let rig = Rig::new();
        rig.append(&rig.first, 1);
        let event = rig.first.record_event(None).unwrap();
        let other = CudaContext::new(1).unwrap().new_stream().unwrap();
        // SAFETY: both handles are live.
        let recorded = unsafe { result::event::record(event.cu_event(), other.cu_stream()) };
        assert_eq!(recorded, Err(DriverError(CUDA_ERROR_INVALID_HANDLE)));
        other.wait(&event).and_then(|()| other.synchronize()).unwrap();
        assert_eq!(driver.queued(&rig.first), 0);
    });
}

#[test]
fn a_destroyed_stream_finishes_its_work() {
    Setup::new().run_on_any_driver(|| {
        let rig = Rig::new();
        rig.append(&rig.context.new_stream().unwrap(), 7);
        rig.context.synchronize().unwrap();
        assert_eq!(rig.read(&rig.first), 7);
    });
}

#[test]
fn pageable_memory_is_read_at_once_and_pinned_memory_late() {
    Setup::new().run(|_| {
        let mut rig = Rig::new();
        let mut pageable = [1];
        rig.first.memcpy_htod(&pageable, &mut rig.value).unwrap();
        std::hint::black_box(&mut pageable)[0] = 2;
        assert_eq!(rig.read(&rig.first), 1);

        // SAFETY: it is written before it is read.
        let mut pinned = unsafe { rig.context.alloc_pinned_with_flags::<u32>(1, 0) }.unwrap();
        let word = pinned.as_mut_ptr().unwrap();
        rig.first.memcpy_htod(&pinned, &mut rig.value).unwrap();
        // SAFETY: the test driver runs nothing until this thread waits.
        unsafe { word.write(4) };
        assert_eq!(rig.read(&rig.first), 4);
    });
}

#[test]
fn impossible_allocations_fail_and_leave_the_context_usable() {
    Setup::new().run_on_any_driver(|| {
        let rig = Rig::new();
        for (size, error) in [(0, CUDA_ERROR_INVALID_VALUE), (1 << 42, CUDA_ERROR_OUT_OF_MEMORY)] {
            // SAFETY: nothing is allocated.
            assert_eq!(unsafe { result::malloc_sync(size) }, Err(DriverError(error)));
        }
        assert_eq!(rig.read(&rig.first), 0);
    });
}

#[test]
fn a_fault_is_reported_late_and_for_good() {
    Setup::new().run_on_any_driver(|| {
        let rig = Rig::new();
        rig.kernels.crash(&rig.first).unwrap();
        let fault = rig.first.synchronize().unwrap_err();
        assert_eq!(rig.second.synchronize(), Err(fault));
    });
}

#[test]
fn the_visible_list_reorders_cards_and_ends_at_a_bad_entry() {
    Setup::new().devices(4).env("CUDA_VISIBLE_DEVICES", "3,GPU-a1a1,9,0").run(|_| {
        assert_eq!(CudaContext::device_count(), Ok(2));
        let card = |ordinal| CudaContext::new(ordinal).unwrap().uuid().unwrap().bytes[0] as u8 - 0xa0;
        assert_eq!([card(0), card(1)], [3, 1]);
    });
}

#[test]
fn only_the_chosen_calls_fail() {
    Setup::new().run(|driver| {
        let context = CudaContext::new(0).unwrap();
        driver.fail("cuEventCreate", 1..2, CUDA_ERROR_OUT_OF_MEMORY);
        assert_eq!([(); 3].map(|()| context.new_event(None).is_ok()), [true, false, true]);
    });
}

impl Rig {
    /// Captures what `queue` gives to the first stream, and to any that it draws in.
    fn capture(&self, queue: impl FnOnce()) -> Result<sys::CUgraph, DriverError> {
        self.first.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        queue();
        // SAFETY: this thread began the capture.
        unsafe { result::stream::end_capture(self.first.cu_stream()) }
    }
}

#[test]
fn captured_work_runs_only_when_launched_and_keeps_the_order_of_its_events() {
    Setup::new().run_on_any_driver(|| {
        let rig = Rig::new();
        let graph = rig.capture(|| {
            rig.append(&rig.first, 1);
            rig.second.join(&rig.first).unwrap();
            rig.append(&rig.second, 2);
            rig.first.join(&rig.second).unwrap();
        });
        assert_eq!(rig.read(&rig.second), 0);
        let mut executable = std::ptr::null_mut();
        // SAFETY: the graph's kernels and memory are alive.
        unsafe {
            sys::cuGraphInstantiateWithFlags(&mut executable, graph.unwrap(), 0).result().unwrap();
            (0..2).for_each(|_| result::graph::launch(executable, rig.second.cu_stream()).unwrap());
        }
        assert_eq!(rig.read(&rig.second), (33 * 31 + 1) * 31 + 2);
    });
}

#[test]
fn a_capture_fails_if_it_waits_depends_on_outside_work_or_leaves_a_stream_unjoined() {
    Setup::new().run_on_any_driver(|| {
        let (rig, code) = (Rig::new(), |outcome: Result<(), DriverError>| outcome.unwrap_err().0);
        let outside = rig.second.record_event(None).unwrap();
        let waits =
            rig.capture(|| assert_eq!(code(rig.first.synchronize()), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
        let depends =
            rig.capture(|| assert_eq!(code(rig.first.wait(&outside)), CUDA_ERROR_STREAM_CAPTURE_ISOLATION));
        assert_eq!(
            [waits, depends].map(|graph| code(graph.map(drop))),
            [CUDA_ERROR_STREAM_CAPTURE_INVALIDATED; 2]
        );
        let unjoined = rig.capture(|| {
            rig.second.join(&rig.first).unwrap();
            rig.append(&rig.second, 1);
        });
        assert_eq!(code(unjoined.map(drop)), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    });
}

#[test]
fn a_peer_copy_works_with_or_without_peer_access_which_is_enabled_once() {
    Setup::new().devices(2).run(|driver| {
        let [near, far] = [0, 1].map(|ordinal| CudaContext::new(ordinal).unwrap().new_stream().unwrap());
        let (from, mut to) = (far.clone_htod(&[7u32]).unwrap(), near.alloc_zeros::<u32>(1).unwrap());
        // SAFETY: both contexts are alive.
        let enable = || unsafe { sys::cuCtxEnablePeerAccess(far.context().cu_ctx(), 0) };
        for (directly, enabled) in [(0, CUDA_SUCCESS), (4, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)] {
            near.memcpy_dtod(&from, &mut to).unwrap();
            assert_eq!(
                (near.clone_dtoh(&to).unwrap(), driver.bytes_moved()[2], enable()),
                (vec![7], directly, enabled)
            );
        }
    });
}

#[test]
fn no_thread_may_wait_for_a_context_while_one_of_its_streams_is_captured() {
    Setup::new().run_on_any_driver(|| {
        let rig = Rig::new();
        let graph = rig.capture(|| {
            let waited = std::thread::scope(|scope| scope.spawn(|| rig.context.synchronize()).join());
            assert_eq!(waited.unwrap(), Err(DriverError(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)));
        });
        assert_eq!(graph, Err(DriverError(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)));
    });
}

#[test]
fn a_fault_may_ruin_every_device() {
    Setup::new().devices(2).run(|_| {
        let rig = Rig::new();
        let other = CudaContext::new(1).unwrap().new_stream().unwrap();
        rig.kernels.crash(&rig.first).unwrap();
        let fault = rig.first.synchronize().unwrap_err();
        assert_eq!(other.synchronize(), Err(fault));
    });
}

#[test]
fn a_free_may_wait_for_all_of_the_devices_work() {
    Setup::new().run(|driver| {
        let rig = Rig::new();
        // SAFETY: the context is current, and nothing uses the memory.
        let address = unsafe { result::malloc_sync(4) }.unwrap();
        rig.append(&rig.first, 1);
        assert_eq!(driver.queued(&rig.first), 1);
        // SAFETY: it is ours.
        unsafe { result::free_sync(address) }.unwrap();
        assert_eq!(driver.queued(&rig.first), 0);
    });
}
