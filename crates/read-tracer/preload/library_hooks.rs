//! Libraries that a program loads. The loader opens them by itself, so they are noted once they are there:
//! at the start, and after a `dlopen` before one is unloaded or the program ends.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::kind::{MISSED, READ};
use crate::next::{self, ENOENT, Function, Outcome};
use crate::sys::{self, CURRENT_FOLDER as HERE, Status};
use crate::{bytes, loaded, note};

type Opaque = *mut c_void;

/// The process that last called `dlopen`, or 0.
static OPENED_BY: AtomicUsize = AtomicUsize::new(0);
/// How many of the loader's objects have been noted.
static NOTED: AtomicUsize = AtomicUsize::new(0);

pub fn note_loaded() {
    let noted = NOTED.load(Relaxed);
    let mut count = 0;
    loaded::for_each(&mut |object| {
        count += 1;
        if count > noted && object.path().contains(&b'/') {
            note::path(READ, HERE, object.path());
        }
    });
    NOTED.store(count, Relaxed);
}

pub extern "C" fn note_opened() {
    let opener = OPENED_BY.load(Relaxed);
    // In a forked child, the loader's lock may belong to a thread that is not there.
    if opener != 0 && opener == sys::process_id() {
        note_loaded();
    }
}

/// `dlopen` searches the run path of whoever called it, so this hook jumps to it and leaves no frame.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> Opaque {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rdi", "push rsi", "push rax", "call {}", "pop rcx", "pop rsi", "pop rdi", "jmp rax",
        sym before_dlopen
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, -32]!", "stp x0, x1, [sp, 16]", "bl {}", "mov x16, x0",
        "ldp x0, x1, [sp, 16]", "ldp x29, x30, [sp], 32", "br x16",
        sym before_dlopen
    );
}

/// Returns the address to jump to.
unsafe extern "C" fn before_dlopen(path: *const c_char) -> usize {
    extern "C" fn load_nothing() -> Opaque {
        Outcome::FAILURE
    }
    OPENED_BY.store(sys::process_id(), Relaxed);
    // SAFETY: `dlopen` takes a string or null.
    let name = unsafe { bytes::of(path) };
    if name.contains(&b'/') {
        match Status::of(HERE, path) {
            Ok(_) => note::path(READ, HERE, name),
            Err(ENOENT) => note::path(MISSED, HERE, name),
            Err(_) => {}
        }
    }
    match next::address(Function::dlopen) {
        0 => load_nothing as *const () as usize,
        address => address,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: Opaque) -> c_int {
    note_loaded();
    // SAFETY: the caller has kept the contract.
    let result = unsafe { next!(dlclose(library => Opaque) -> c_int) };
    // Those that stay have moved up in the loader's list.
    NOTED.store(0, Relaxed);
    result
}

/// It runs no destructors, ours among them.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    note_opened();
    // SAFETY: it takes any number.
    unsafe { next!(_exit(status => c_int) -> c_int) };
    sys::abort()
}
