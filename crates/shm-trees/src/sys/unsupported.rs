//! Joining checks [`SUPPORTED`] first, so the rest of this only has to compile.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use topo::CpuSet;

pub(crate) const SUPPORTED: bool = false;

macro_rules! unsupported {
    ($(fn $name:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        pub(crate) fn $name($(_: $argument),*) -> io::Result<$output> {
            Err(io::ErrorKind::Unsupported.into())
        }
    )*};
}

unsupported! {
    fn open_private(&Path, bool) -> File;
    fn is_linked(&File) -> bool;
    fn try_lock(&File, usize) -> bool;
    fn unlock(&File, usize) -> ();
    fn is_locked(&File, Range<usize>) -> bool;
    fn has_room(&File, u64) -> bool;
    fn reserve(&File, u64, usize) -> ();
    fn discard(&File, u64, usize) -> ();
}

pub(crate) fn futex_wait(_: &AtomicU32, _: u32, _: Duration) {}

pub(crate) fn futex_wake(_: &AtomicU32) {}

pub(crate) fn millis() -> u64 {
    0
}

pub(crate) fn thread_cpus() -> CpuSet {
    CpuSet::new()
}

pub(crate) fn read_process(_: u32, _: usize, _: &mut [u8]) -> bool {
    false
}

pub(crate) fn user() -> u32 {
    0
}

#[derive(Debug)]
pub(crate) struct Mapping(());

impl Mapping {
    unsupported! {
        fn new(&File, u64, usize) -> Self;
        fn holding_locks(File) -> Self;
    }

    pub(crate) fn populate(&self, _: Range<usize>) {}

    pub(crate) fn start(&self) -> *mut u8 {
        std::ptr::null_mut()
    }
}
