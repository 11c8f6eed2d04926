//! Holds the stand-in NVML to NVML's reference manual, through bindings made from NVIDIA's header.
//! With `HETSCHED_TEST_GPU=real`, the first test holds the machine's own library to the same statements.
#![cfg(target_os = "linux")]

use std::process::Command;
use std::ptr::null_mut;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::{NvmlError, nvml_try};

/// Runs the calling test again in a process that sees `cards`, unless this is that process.
fn seeing(cards: test_driver::Nvml, body: impl FnOnce()) {
    if std::env::var_os("HETSCHED_TEST_NVML").is_some() {
        return body();
    }
    cards.hold(std::process::id(), 1, 30);
    let mut child = Command::new(std::env::current_exe().unwrap());
    cards.install(child.args([std::thread::current().name().unwrap(), "--exact"]));
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
}

#[test]
fn any_nvml_answers_as_documented() {
    let body = || {
        let nvml = Nvml::init().unwrap();
        // Starting and shutting down are counted.
        Nvml::init().unwrap().shutdown().unwrap();
        let past_the_end = nvml.device_by_index(nvml.device_count().unwrap());
        assert!(matches!(past_the_end, Err(NvmlError::InvalidArg)));
        let unknown = nvml.device_by_uuid("GPU-00000000-0000-0000-0000-000000000000");
        assert!(matches!(unknown, Err(NvmlError::NotFound)));
        let device = nvml.device_by_uuid(nvml.device_by_index(0).unwrap().uuid().unwrap()).unwrap();
        let memory = device.memory_info().unwrap();
        assert!(memory.free > 0 && memory.reserved + memory.free <= memory.total);
        assert!(device.utilization_rates().unwrap().gpu <= 100);
        let (library, mut count) = (nvml.lib(), 0);
        // SAFETY: the handle is live, a count of 0 allows a null list, and a null result is an error.
        let (counting, with_null) = unsafe {
            let handle = device.handle();
            let counting = library.nvmlDeviceGetComputeRunningProcesses_v3(handle, &mut count, null_mut());
            (nvml_try(counting), nvml_try(library.nvmlDeviceGetUtilizationRates(handle, null_mut())))
        };
        assert!(matches!((count, counting), (0, Ok(())) | (1.., Err(NvmlError::InsufficientSize(_)))));
        assert!(matches!(with_null, Err(NvmlError::InvalidArg)));
    };
    match std::env::var("HETSCHED_TEST_GPU").is_ok_and(|gpu| gpu == "real") {
        true => body(),
        false => seeing(test_driver::Nvml::new(2, 100), body),
    }
}

#[test]
fn the_stand_in_shows_the_processes_modes_and_links_that_it_was_given() {
    seeing(test_driver::Nvml::new(3, 100).exclusive().with_nvlink(1, 2), || {
        let nvml = Nvml::init().unwrap();
        let [first, second, _] =
            [0, 1, 2].map(|card| nvml.device_by_uuid(test_driver::Nvml::uuid(card)).unwrap());
        let processes = second.running_compute_processes().unwrap();
        let listed =
            Vec::from_iter(processes.into_iter().map(|process| (process.pid, process.used_gpu_memory)));
        assert_eq!(listed, [(std::os::unix::process::parent_id(), UsedGpuMemory::Used(30 << 20))]);
        assert_eq!([&first, &second].map(|card| card.memory_info().unwrap().free >> 20), [100, 70]);
        assert_eq!(second.compute_mode().unwrap(), ComputeMode::ExclusiveProcess);
        let far = second.link_wrapper_for(0).remote_pci_info().unwrap().bus_id;
        assert_eq!(nvml.device_by_pci_bus_id(far).unwrap().uuid().unwrap(), test_driver::Nvml::uuid(2));
        assert!(!second.link_wrapper_for(1).is_active().unwrap());
        assert!(matches!(first.link_wrapper_for(0).is_active(), Err(NvmlError::NotSupported)));
    });
}
