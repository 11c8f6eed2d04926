//! The library that is preloaded into traced processes. `build.rs` compiles it.
//!
//! Its hooks run wherever a program may call the C library: in signal handlers, between `vfork` and `exec`,
//! inside an allocator, before constructors. So they take no lock, allocate nothing, use little stack, leave
//! `errno` alone, and call the kernel themselves.
//!
//! Each hook has the contract of the C function whose name it has, and passes its arguments on unchanged.

#![no_std]
#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

#[path = "../src/layout.rs"]
mod layout;
#[path = "../src/program.rs"]
mod program;

#[macro_use]
mod next;

mod bytes;
mod environment;
mod exec_hooks;
mod file_hooks;
mod inspect;
mod loaded;
mod log;
mod note;
mod settings;
mod sys;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

static LOADED_BY: AtomicUsize = AtomicUsize::new(0);
static LIBRARIES_NOTED: AtomicUsize = AtomicUsize::new(0);

extern "C" fn on_load() {
    next::find_all();
    let Some(settings) = settings::get() else { return };
    environment::hide(settings);
    // Now, since a program may later forbid itself the system call.
    note::current_folder();
    LOADED_BY.store(sys::process_id(), Relaxed);
    note_libraries();
}

extern "C" fn on_exit() {
    // In a forked child, the loader's lock may belong to a thread that is not there.
    if LOADED_BY.load(Relaxed) == sys::process_id() {
        note_libraries();
    }
}

/// The loader opens libraries by itself, unseen by the hooks.
fn note_libraries() {
    let noted = LIBRARIES_NOTED.load(Relaxed);
    let mut count = 0;
    loaded::for_each(&mut |object| {
        count += 1;
        if count > noted && object.path().contains(&b'/') {
            note::path(layout::kind::READ, sys::CURRENT_FOLDER, object.path());
        }
    });
    LIBRARIES_NOTED.store(count, Relaxed);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::abort()
}
