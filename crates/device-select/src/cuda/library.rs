//! Finding the driver's library.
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
            #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
            NAMES[index + 1..].iter().for_each(|later| super::alias::add(later, name));
            #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
            let _ = index;
            return Some(library);
        }
        stub
    });
    DRIVER.as_ref()
}

fn is_stub(library: &Library) -> bool {
    // SAFETY: this is the function's type, and it may be called any number of times.
    unsafe {
        library
            .get::<unsafe extern "C" fn(u32) -> u32>("cuInit")
            .map_or(true, |start| start(0) == STUB_LIBRARY)
    }
}
