//! Finding the driver's library, and the toolkit's.
//!
//! A toolkit has a stub called `libcuda.so`, for linking, which is often on the search path. The
//! driver itself is `libcuda.so.1`. cudarc takes the first of the two that loads, so once the
//! driver is found, it is made to answer to the other name too.

use std::sync::LazyLock;

use libloading::Library;

const NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
const STUB_LIBRARY: u32 = 34;

/// The first library that is no stub, or else any. It stays loaded.
pub(super) fn driver() -> Option<&'static Library> {
    static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| {
        let mut stub = None;
        for (index, name) in NAMES.iter().enumerate() {
            // SAFETY: loading the driver runs only its own initialisers.
            let Ok(library) = (unsafe { Library::new(*name) }) else { continue };
            if is_stub(&library) {
                stub.get_or_insert(library);
                continue;
            }
            NAMES[index + 1..].iter().for_each(|later| alias(later, name));
            return Some(library);
        }
        stub
    });
    DRIVER.as_ref()
}

/// Loads one of the toolkit's libraries, such as `nvrtc` or `cublas`, so that cudarc finds it. Says whether there is one.
///
/// Built for CUDA 12, cudarc does not look for the names that the libraries have from CUDA 13 on. This knows Linux's names only.
pub fn find_library(name: &str) -> bool {
    let plain = format!("lib{name}.so");
    for version in ["", ".12", ".13", ".14", ".11"] {
        let file = format!("{plain}{version}");
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        if let Ok(library) = unsafe { Library::new(&file) } {
            std::mem::forget(library);
            alias(&plain, &file);
            return true;
        }
    }
    false
}

fn alias(_alias: &str, _target: &str) {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    super::alias::add(_alias, _target);
}

fn is_stub(library: &Library) -> bool {
    // SAFETY: this is the function's type, and it may be called any number of times.
    unsafe {
        library
            .get::<unsafe extern "C" fn(u32) -> u32>("cuInit")
            .map_or(true, |start| start(0) == STUB_LIBRARY)
    }
}
