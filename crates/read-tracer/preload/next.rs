//! The functions that the hooks stand in front of.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::loaded::{self, Name};

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
}

pub const ENOENT: c_int = 2;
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
    mkdir mkdirat rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat rmdir remove
    chmod fchmodat chown lchown fchownat utime utimes utimensat
    readlink readlinkat realpath __realpath_chk canonicalize_file_name
    stat stat64 __xstat __xstat64 statx access eaccess euidaccess faccessat
    opendir fdopendir scandir scandir64 chdir fchdir getdents64 dlopen _exit
    execve execvpe fexecve execveat posix_spawn posix_spawnp system popen

    daemon dlclose scandirat scandirat64 glob globfree wordexp ftw ftw64 nftw nftw64
    fts_read fts64_read fts_close fts64_close gnu_get_libc_version
    posix_spawn_file_actions_addchdir posix_spawn_file_actions_addchdir_np
    posix_spawn_file_actions_addfchdir posix_spawn_file_actions_addfchdir_np
}

/// Those from here on are rare, and allocate or lock by themselves. So they are looked up when one is called.
const COMMON: usize = Function::daemon as usize;

// Not among the zeroes, which would then need a mapping of their own.
#[unsafe(link_section = ".data")]
static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];
static IS_PYTHON: AtomicBool = AtomicBool::new(false);

/// Looks most up at once, as the library is loaded: that takes the loader's lock, which their hooks may not.
pub fn find_common() {
    find_first(COMMON);
}

fn find_first(count: usize) {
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
        for (name, address) in NAMES.iter().zip(&ADDRESSES).take(count) {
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
        find_first(NAMES.len());
    }
    address.load(Relaxed)
}

/// The same for a function that changed in a `version` of glibc. A `caller` from before that gets the old one.
pub fn address_for(caller: usize, function: Function, version: &[u8]) -> usize {
    let newest = address(function);
    let mut old = None;
    let mut is_old_caller = false;
    loaded::for_each(&mut |object| {
        let Some(symbols) = object.symbols() else { return };
        if object.contains(caller) {
            is_old_caller = !symbols.needs(version);
        }
        if object.contains(newest) {
            old = symbols.find_old(&NAMES[function as usize]);
        }
    });
    old.filter(|_| is_old_caller).unwrap_or(newest)
}

/// Whether the C library is glibc. It is known once a rare function has been called.
pub fn is_glibc() -> bool {
    ADDRESSES[Function::gnu_get_libc_version as usize].load(Relaxed) != 0
}

pub fn is_python() -> bool {
    IS_PYTHON.load(Relaxed)
}

pub fn errno() -> c_int {
    // SAFETY: it points to this thread's `errno`.
    unsafe { __errno_location().read() }
}

pub fn set_errno(errno: c_int) {
    // SAFETY: it points to this thread's `errno`.
    unsafe { __errno_location().write(errno) };
}

/// What a C function returns.
pub trait Outcome: Copy + PartialEq {
    const FAILURE: Self;

    fn fail(errno: c_int) -> Self {
        set_errno(errno);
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

/// Defines a hook for each name, which calls the real function and, if that succeeds, evaluates the expression.
macro_rules! hooks {
    ($([$($name:ident)+] $args:tt -> $result:ty => $note:expr;)*) => {
        $($(hooks!(@one $name $args -> $result => $note);)+)*
    };
    (@one $name:ident($($arg:ident: $type:ty),*) -> $result:ty => $note:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            // SAFETY: the caller has kept the real function's contract, and its success shows that paths are strings.
            unsafe {
                let result = next!($name($($arg => $type),*) -> $result);
                if result != $crate::next::Outcome::FAILURE {
                    $note;
                }
                result
            }
        }
    };
}
