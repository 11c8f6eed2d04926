//! The stand-in's card k has a UUID of bytes `0xa0 + k`, and sits on bus `0xf0 - 0x10 * k`.
#![cfg(all(feature = "cuda", target_os = "linux"))]

use cudarc::driver::sys::CUresult;
use device_select::{Selector, cuda};
use test_driver::Setup;

fn showing(visible: &str) -> Setup {
    Setup::new().devices(4).env(cuda::VISIBLE_DEVICES, visible)
}

#[test]
fn visible_cards_are_listed_in_the_order_given() {
    showing("3,2").run(|driver| {
        let [first, second] = &cuda::devices().unwrap()[..] else { panic!() };
        assert_eq!((first.ordinal(), first.pci(), second.pci()), (0, "0000:c0:00.0", "0000:d0:00.0"));
        assert_eq!(first.uuid(), "GPU-a3a3a3a3-a3a3-a3a3-a3a3-a3a3a3a3a3a3");
        assert_eq!(first.visible_id(), first.uuid());
        assert_eq!(
            (first.name(), first.memory(), first.compute_capability()),
            ("hetsched test driver", 64 << 20, (8, 0))
        );
        assert_eq!(driver.calls("cuDevicePrimaryCtxRetain"), 0);
    });
}

#[test]
fn local_rank_3_with_one_visible_gpu_uses_it_as_device_0() {
    showing("GPU-a3").run(|_| {
        let devices = cuda::devices().unwrap();
        assert_eq!(Selector::automatic().among(3, 4).select(&devices).unwrap().chosen(), [0]);
        assert_eq!((devices[0].ordinal(), devices[0].visible_id()), (0, "GPU-a3"));
    });
}

#[test]
fn hiding_every_gpu_is_no_error() {
    showing("").run(|_| assert_eq!(cuda::devices(), Ok(vec![])));
}

#[test]
fn a_library_without_symbols_gives_the_reason() {
    Setup::new().without_symbols().run(|_| {
        let reason = cuda::devices().unwrap_err().to_string();
        assert_eq!(reason, "the CUDA driver does not work: its library lacks cuInit, so it may be a stub");
    });
}

#[test]
fn a_driver_that_fails_to_start_gives_the_reason() {
    Setup::new().failing("cuInit", CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH).run(|_| {
        let reason = cuda::devices().unwrap_err().to_string();
        assert!(reason.ends_with("cuInit failed with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"), "{reason}");
    });
}

#[test]
fn a_code_that_is_newer_than_any_list_is_given_as_a_number() {
    Setup::new().failing_with_code("cuDeviceGet", 226).run(|_| {
        assert!(cuda::devices().unwrap_err().to_string().ends_with("cuDeviceGet failed with CUDA error 226"));
    });
}

#[test]
fn a_toolkits_stub_hides_the_driver_neither_from_us_nor_from_cudarc() {
    Setup::new().devices(2).behind_a_stub().run(|_| {
        assert_eq!(cuda::devices().unwrap().len(), 2);
        assert_eq!(cudarc::driver::CudaContext::device_count(), Ok(2));
    });
}
