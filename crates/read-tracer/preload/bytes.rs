//! Strings and scratch space, with no help from the C library.
//!
//! A sanitizer replaces `memcpy` and its like, and would report races and unset bytes in memory that it has
//! never seen written. So the compiler's own calls to those are bound to the functions here. Their accesses
//! are volatile, or the compiler would turn each loop back into such a call.

use core::ffi::{c_char, c_int};

use crate::sys;

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

macro_rules! define_hidden {
    ($($name:literal => $function:ident),*) => {$(
        core::arch::global_asm!(
            ".text",
            ".balign 4",
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!($name, ":"),
            jump!(),
            sym $function,
        );
    )*};
}

define_hidden!("memcpy" => copy, "memset" => fill, "memcmp" => compare, "bcmp" => compare, "strlen" => length);

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    for index in 0..len {
        // SAFETY: the caller gives `len` bytes at each.
        unsafe { to.add(index).write_volatile(from.add(index).read()) };
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, byte: c_int, len: usize) -> *mut u8 {
    for index in 0..len {
        // SAFETY: the caller gives `len` bytes.
        unsafe { to.add(index).write_volatile(byte as u8) };
    }
    to
}

unsafe extern "C" fn compare(left: *const u8, right: *const u8, len: usize) -> c_int {
    for index in 0..len {
        // SAFETY: the caller gives `len` bytes at each.
        let difference =
            unsafe { left.add(index).read_volatile() as c_int - right.add(index).read() as c_int };
        if difference != 0 {
            return difference;
        }
    }
    0
}

unsafe extern "C" fn length(string: *const c_char) -> usize {
    let mut len = 0;
    // SAFETY: the string ends in NUL.
    while unsafe { string.add(len).read_volatile() } != 0 {
        len += 1;
    }
    len
}

/// The bytes of a C string, or none for null.
///
/// # Safety
/// It must be null or end in NUL, and last as long as the result is used.
pub unsafe fn of<'a>(string: *const c_char) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // SAFETY: as the caller has promised.
    unsafe { core::slice::from_raw_parts(string.cast(), length(string)) }
}

/// FNV-1a over all the parts. It is never 0.
pub fn hash(parts: &[&[u8]]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for part in parts {
        for &byte in part.iter().chain(&[0]) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
    hash.max(1)
}

/// Writes the parts and a NUL at the start of `space`, and leaves the rest in it. `None` if they do not fit.
pub fn join<'a>(space: &mut &'a mut [u8], parts: &[&[u8]]) -> Option<&'a [u8]> {
    let len = parts.iter().map(|part| part.len()).sum();
    let (string, rest) = core::mem::take(space).split_at_mut_checked(len + 1)?;
    *space = rest;
    let bytes = parts.iter().copied().flatten().chain(&[0]);
    string.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    Some(&string[..len])
}

/// The path under `/proc` of an open file. It ends in NUL.
pub fn path_of_descriptor(descriptor: c_int, space: &mut [u8; 32]) -> *const c_char {
    let mut digits = [0; 10];
    let mut start = digits.len();
    let mut rest = descriptor.unsigned_abs();
    while rest > 0 || start == digits.len() {
        start -= 1;
        digits[start] = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    join(&mut &mut space[..], &[b"/proc/self/fd/", &digits[start..]]);
    space.as_ptr().cast()
}

/// Lends at least `len` bytes that are aligned for pointers. They are on the stack where that is safe, since
/// what a child maps between `vfork` and `exec` stays in its parent for ever.
pub fn with_space<T>(len: usize, work: impl FnOnce(&mut [u8]) -> T) -> Option<T> {
    #[repr(align(8))]
    struct Aligned<const N: usize>([u8; N]);

    #[inline(never)]
    fn on_stack<const N: usize, T>(work: impl FnOnce(&mut [u8]) -> T) -> T {
        work(&mut Aligned([0; N]).0)
    }

    match len {
        ..=2048 => Some(on_stack::<2048, T>(work)),
        2049..=8192 => Some(on_stack::<8192, T>(work)),
        8193..=32768 => Some(on_stack::<32768, T>(work)),
        _ => sys::with_mapping(len, work),
    }
}
