//! System calls. They go straight to the kernel, past other hooks and `errno`.

use core::arch::asm;
use core::ffi::{c_char, c_int};

pub const CURRENT_FOLDER: c_int = -100;
pub const PATH_BYTES: usize = 4096;

pub const O_ACCESS: c_int = 3;
pub const O_RDONLY: c_int = 0;
pub const O_WRONLY: c_int = 1;
pub const O_RDWR: c_int = 2;
pub const O_CREAT: c_int = 0o100;
pub const O_EXCL: c_int = 0o200;
pub const O_TRUNC: c_int = 0o1000;
const O_NONBLOCK: c_int = 0o4000;
const O_CLOEXEC: c_int = 0o2000000;
pub const O_PATH: c_int = 0o10000000;
const AT_EMPTY_PATH: usize = 0x1000;
const READ_AND_WRITE: usize = 3;

pub use machine::O_DIRECTORY;

#[cfg(target_arch = "x86_64")]
mod machine {
    pub const O_DIRECTORY: i32 = 0o200000;
    pub const MODE_WORD: usize = 3;
    pub const CLOSE: usize = 3;
    pub const MMAP: usize = 9;
    pub const MUNMAP: usize = 11;
    pub const PREAD: usize = 17;
    pub const MREMAP: usize = 25;
    pub const GETPID: usize = 39;
    pub const GETCWD: usize = 79;
    pub const OPENAT: usize = 257;
    pub const FSTATAT: usize = 262;
    pub const READLINKAT: usize = 267;
}

#[cfg(target_arch = "aarch64")]
mod machine {
    pub const O_DIRECTORY: i32 = 0o40000;
    pub const MODE_WORD: usize = 2;
    pub const GETCWD: usize = 17;
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const PREAD: usize = 67;
    pub const READLINKAT: usize = 78;
    pub const FSTATAT: usize = 79;
    pub const GETPID: usize = 172;
    pub const MUNMAP: usize = 215;
    pub const MREMAP: usize = 216;
    pub const MMAP: usize = 222;
}

/// The result, or the number of the error.
///
/// # Safety
/// Memory that the call writes or unmaps must be the caller's to give.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Result<usize, c_int> {
    let arg = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: these are the registers that the kernel reads and changes. The caller answers for the memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") arg(0), in("rsi") arg(1), in("rdx") arg(2),
            in("r10") arg(3), in("r8") arg(4), in("r9") arg(5), out("rcx") _, out("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") arg(0) => result, in("x1") arg(1), in("x2") arg(2),
            in("x3") arg(3), in("x4") arg(4), in("x5") arg(5), options(nostack));
    }
    if (-4095..0).contains(&result) { Err(-result as c_int) } else { Ok(result as usize) }
}

pub fn abort() -> ! {
    // SAFETY: the instruction only raises a signal.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ud2", options(noreturn));
        #[cfg(target_arch = "aarch64")]
        asm!("brk 1", options(noreturn));
    }
}

pub fn process_id() -> usize {
    // SAFETY: it touches no memory.
    unsafe { call(machine::GETPID, []) }.unwrap_or(0)
}

/// The kernel's `struct stat`, which on these machines is the C library's too.
#[repr(C)]
pub struct Status([u64; if cfg!(target_arch = "x86_64") { 18 } else { 16 }]);

impl Status {
    /// An empty path stands for `folder` itself. The kernel checks the pointer.
    pub fn of(folder: c_int, path: *const c_char) -> Result<Self, c_int> {
        let mut status = Self([0; _]);
        let args = [folder as usize, path as usize, &raw mut status as usize, AT_EMPTY_PATH];
        // SAFETY: the kernel writes one `struct stat`.
        unsafe { call(machine::FSTATAT, args) }.map(|_| status)
    }

    /// Its device and inode.
    pub fn identity(&self) -> [u64; 2] {
        [self.0[0], self.0[1]]
    }

    pub fn mode(&self) -> u32 {
        self.0[machine::MODE_WORD] as u32
    }

    pub fn is_folder(&self) -> bool {
        self.mode() & 0o170000 == 0o040000
    }

    pub fn is_file(&self) -> bool {
        self.mode() & 0o170000 == 0o100000
    }

    pub fn is_executable_file(&self) -> bool {
        self.is_file() && self.mode() & 0o111 != 0
    }

    pub fn size(&self) -> usize {
        self.0[6] as usize
    }

    /// The seconds and nanoseconds of its last change.
    pub fn changed(&self) -> [u64; 2] {
        [self.0[13], self.0[14]]
    }
}

/// An open file.
pub struct File(c_int);

impl File {
    /// The kernel checks the pointer.
    pub fn open(folder: c_int, path: *const c_char, flags: c_int) -> Option<Self> {
        let args = [folder as usize, path as usize, (flags | O_CLOEXEC | O_NONBLOCK) as usize];
        // SAFETY: it writes no memory.
        unsafe { call(machine::OPENAT, args) }.ok().map(|number| Self(number as c_int))
    }

    pub fn read_start<'a>(&self, buffer: &'a mut [u8]) -> &'a [u8] {
        // SAFETY: the length is the buffer's.
        let len =
            unsafe { call(machine::PREAD, [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len()]) };
        &buffer[..len.unwrap_or(0)]
    }

    /// The address of a shared mapping of its first `len` bytes.
    pub fn map(&self, len: usize) -> Option<usize> {
        const SHARED: usize = 1;
        // SAFETY: the kernel chooses addresses that are not in use.
        unsafe { call(machine::MMAP, [0, len, READ_AND_WRITE, SHARED, self.0 as usize]) }.ok()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: it touches no memory, and the descriptor is this value's.
        let _ = unsafe { call(machine::CLOSE, [self.0 as usize]) };
    }
}

/// Maps `len` bytes of the file that is mapped at `address`, which stays. This needs no descriptor.
pub fn map_again(address: usize, len: usize) -> Option<usize> {
    const MAY_MOVE: usize = 1;
    // SAFETY: with an old length of 0 nothing is unmapped.
    unsafe { call(machine::MREMAP, [address, 0, len, MAY_MOVE]) }.ok()
}

/// Lends `len` bytes from a mapping of their own.
pub fn with_mapping<T>(len: usize, work: impl FnOnce(&mut [u8]) -> T) -> Option<T> {
    const PRIVATE_AND_ANONYMOUS: usize = 0x22;
    // SAFETY: the mapping is new, zeroed and `len` bytes long, and the loan ends before it is unmapped.
    unsafe {
        let address =
            call(machine::MMAP, [0, len, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, usize::MAX]).ok()?;
        let result = work(core::slice::from_raw_parts_mut(address as *mut u8, len));
        let _ = call(machine::MUNMAP, [address, len]);
        Some(result)
    }
}

/// Writes the path of the current folder, and returns its length.
pub fn current_folder(buffer: &mut [u8]) -> Result<usize, c_int> {
    // SAFETY: the length is the buffer's.
    unsafe { call(machine::GETCWD, [buffer.as_mut_ptr() as usize, buffer.len()]) }.map(|len| len - 1)
}

/// Writes the text of a link, and returns its length.
pub fn read_link(path: *const c_char, buffer: &mut [u8]) -> Result<usize, c_int> {
    let args = [CURRENT_FOLDER as usize, path as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the length is the buffer's.
    unsafe { call(machine::READLINKAT, args) }
}
