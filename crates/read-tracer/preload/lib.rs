//! The library that is preloaded into traced processes. `build.rs` compiles it.
//!
//! Its hooks run wherever a program may call the C library: in signal handlers, between `vfork` and `exec`,
//! inside an allocator, before constructors. So they take no lock, allocate nothing, use little stack, leave
//! `errno` alone, and call the kernel themselves.
//!
//! Each hook has the contract of the C function whose name it has, and passes its arguments on unchanged.

#![no_std]
#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

#[path = "../src/append.rs"]
mod append;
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
mod library_hooks;
mod loaded;
mod log;
mod note;
mod role;
mod settings;
mod status_hooks;
mod sys;
mod walk_hooks;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = library_hooks::note_opened;

extern "C" fn on_load() {
    next::find_common();
    let Some(settings) = settings::get() else { return };
    if !role::starts_steps_here() {
        environment::hide(settings);
    }
    // Now, since a program may later forbid itself the system call.
    note::current_folder();
    library_hooks::note_loaded();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::abort()
}
