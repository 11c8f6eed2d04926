//! The functions that the hooks stand in front of.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::loaded::{self, Name};

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
}

pub const ENOSYS: c_int = 38;

macro_rules! functions {
    ($($name:ident)*) => {
        #[allow(non_camel_case_types, reason = "they are the C library's names")]
        #[derive(Clone, Copy)]
        pub enum Function { $($name),* }
        const NAMES: &[Name] = &[$(Name::new(stringify!($name))),*];
    };
}

functions! {
    open open64 openat openat64 __open_2 __open64_2 __openat_2 __openat64_2 creat creat64
    fopen fopen64 freopen freopen64 truncate truncate64 posix_spawn_file_actions_addopen
    mkstemp mkstemp64 mkostemp mkostemp64 mkstemps mkstemps64 mkostemps mkostemps64 mkdtemp
    mkdir mkdirat rename renameat renameat2 link linkat symlink symlinkat
    chmod fchmodat chown lchown fchownat utime utimes utimensat
    readlink readlinkat realpath __realpath_chk canonicalize_file_name
    opendir fdopendir scandir scandir64 chdir fchdir stat stat64 __xstat64 dlopen
    execve execvpe fexecve execveat posix_spawn posix_spawnp system popen
}

// Not among the zeroes, which would then need a mapping of their own.
#[unsafe(link_section = ".data")]
static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];
static IS_PYTHON: AtomicBool = AtomicBool::new(false);

/// Looks all up at once, as the library is loaded: that takes the loader's lock, which a hook may not.
pub fn find_all() {
    let mut is_after_ours = false;
    loaded::for_each(&mut |object| {
        let Some(symbols) = object.symbols() else { return };
        if symbols.find(&const { Name::new("Py_IsInitialized") }).is_some() {
            IS_PYTHON.store(true, Relaxed);
        }
        if !is_after_ours {
            is_after_ours = object.contains(&raw const ADDRESSES as usize);
            return;
        }
        for (name, address) in NAMES.iter().zip(&ADDRESSES) {
            if address.load(Relaxed) == 0 {
                address.store(symbols.find(name).unwrap_or(0), Relaxed);
            }
        }
    });
}

/// 0 if this C library lacks the function.
pub fn address(function: Function) -> usize {
    let address = &ADDRESSES[function as usize];
    // Another library's constructor may run before ours.
    if address.load(Relaxed) == 0 {
        find_all();
    }
    address.load(Relaxed)
}

pub fn is_python() -> bool {
    IS_PYTHON.load(Relaxed)
}

pub fn errno() -> c_int {
    // SAFETY: it points to this thread's `errno`.
    unsafe { __errno_location().read() }
}

/// What a C function returns.
pub trait Outcome: Copy + PartialEq {
    const FAILURE: Self;

    fn fail(errno: c_int) -> Self {
        // SAFETY: it points to this thread's `errno`.
        unsafe { __errno_location().write(errno) };
        Self::FAILURE
    }
}

impl Outcome for c_int {
    const FAILURE: Self = -1;
}

impl Outcome for isize {
    const FAILURE: Self = -1;
}

impl<T> Outcome for *mut T {
    const FAILURE: Self = core::ptr::null_mut();
}

/// Calls the function that a hook stands in front of. This is unsafe as that function is.
macro_rules! next {
    ($name:ident($($arg:expr => $type:ty),*) -> $result:ty) => {
        match $crate::next::address($crate::next::Function::$name) {
            0 => <$result as $crate::next::Outcome>::fail($crate::next::ENOSYS),
            address => core::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address)($($arg),*),
        }
    };
}
