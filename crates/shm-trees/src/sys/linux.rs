use std::fs::File;
use std::io::{self, IoSliceMut};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, fallocate, fcntl};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use topo::{CpuId, CpuSet};

pub(crate) const SUPPORTED: bool = true;

/// Sleeps if `word` holds `expected`. May return early for any reason.
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32, at_most: Duration) {
    let timeout = nix::sys::time::TimeSpec::from_duration(at_most);
    let timeout: *const libc::timespec = timeout.as_ref();
    // SAFETY: both pointers are valid for the call, and the kernel only reads through them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, expected, timeout) };
}

#[cold]
pub(crate) fn futex_wake(word: &AtomicU32) {
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// A clock that is cheap enough to read in every call, and good to a few milliseconds.
#[inline]
pub(crate) fn millis() -> u64 {
    let mut now = *nix::sys::time::TimeSpec::new(0, 0).as_ref();
    // SAFETY: `now` is a valid `timespec` to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// The CPUs on which the calling thread may run; none if the kernel will not say.
pub(crate) fn thread_cpus() -> CpuSet {
    let mut mask = CpuSet::from(CpuId::MAX).to_mask();
    mask.fill(0);
    // SAFETY: the size is that of `mask`, which nothing else borrows.
    unsafe { libc::sched_getaffinity(0, size_of_val(&*mask), mask.as_mut_ptr().cast()) };
    CpuSet::from_mask(&mask)
}

/// Fills `room` from an address in a process, and tells whether the kernel did so.
pub(crate) fn read_process(process: u32, address: usize, room: &mut [u8]) -> bool {
    /// The kernel moves less than 2 GiB in one call.
    const MOST: usize = 1 << 30;
    room.chunks_mut(MOST).enumerate().all(|(index, room)| {
        let theirs = RemoteIoVec { base: address + index * MOST, len: room.len() };
        process_vm_readv(Pid::from_raw(process as i32), &mut [IoSliceMut::new(room)], &[theirs])
            == Ok(theirs.len)
    })
}

pub(crate) fn user() -> u32 {
    nix::unistd::geteuid().as_raw()
}

/// Opens a file that only this user can reach, and refuses one that someone else has planted.
pub(crate) fn open_private(path: &Path, create: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(create).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let file = options.open(path)?;
    let status = file.metadata()?;
    if !status.is_file() || status.uid() != user() || status.mode() & 0o077 != 0 || status.nlink() > 1 {
        let reason = "it is not this user's private file; remove it or choose another group name";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
    }
    Ok(file)
}

/// Whether the file still has its name.
pub(crate) fn is_linked(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 0)
}

fn lock_request(kind: libc::c_int, bytes: Range<usize>) -> libc::flock {
    // SAFETY: `flock` is a struct of integers, whose padding differs between targets.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    (request.l_type, request.l_whence) = (kind as _, libc::SEEK_SET as _);
    (request.l_start, request.l_len) = (bytes.start as _, bytes.len() as _);
    request
}

/// Locks one byte for this opening of the file, unless another opening has it.
pub(crate) fn try_lock(file: &File, byte: usize) -> io::Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&lock_request(libc::F_WRLCK, byte..byte + 1))) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn unlock(file: &File, byte: usize) -> io::Result<()> {
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock_request(libc::F_UNLCK, byte..byte + 1)))?;
    Ok(())
}

/// Whether another opening of the file has locked any of `bytes`.
pub(crate) fn is_locked(file: &File, bytes: Range<usize>) -> io::Result<bool> {
    let mut request = lock_request(libc::F_WRLCK, bytes);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut request))?;
    Ok(libc::c_int::from(request.l_type) != libc::F_UNLCK)
}

/// Whether the file system could take `bytes` more. One without a limit reports no blocks at all.
pub(crate) fn has_room(file: &File, bytes: u64) -> io::Result<bool> {
    let status = nix::sys::statvfs::fstatvfs(file)?;
    let free = u128::from(status.blocks_available()) * u128::from(status.fragment_size());
    Ok(status.blocks() == 0 || free >= u128::from(bytes))
}

fn offset(bytes: impl TryInto<libc::off_t>) -> io::Result<libc::off_t> {
    bytes.try_into().map_err(|_| io::ErrorKind::StorageFull.into())
}

/// Backs a range with memory now, so that touching it later cannot raise SIGBUS.
pub(crate) fn reserve(file: &File, start: u64, len: usize) -> io::Result<()> {
    loop {
        match fallocate(file, FallocateFlags::empty(), offset(start)?, offset(len)?) {
            Err(Errno::EINTR) => {}
            Err(Errno::ENOMEM | Errno::EDQUOT | Errno::EFBIG) => {
                return Err(io::ErrorKind::StorageFull.into());
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// Gives a range's memory back.
pub(crate) fn discard(file: &File, start: u64, len: usize) -> io::Result<()> {
    let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    Ok(fallocate(file, flags, offset(start)?, offset(len)?)?)
}

/// Part of a file, mapped until this is dropped.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<libc::c_void>,
    len: usize,
}

// SAFETY: a mapping belongs to no thread, and this type gives out only its address.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn new(file: &File, start: u64, len: usize) -> io::Result<Self> {
        let size = NonZeroUsize::new(len).ok_or(io::ErrorKind::InvalidInput)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, file, offset(start)?)? };
        Ok(Self { start, len })
    }

    /// Keeps the locks of `file` for as long as the result and this process both live.
    ///
    /// A forked child inherits descriptors, and through one would keep a dead rank's lock. So the
    /// descriptor is closed, and the file is held open by a mapping that `fork` leaves out.
    pub(crate) fn holding_locks(file: File) -> io::Result<Self> {
        let mapping = Self::new(&file, 0, 1)?;
        // SAFETY: the range is this mapping, whose memory nothing uses.
        unsafe { madvise(mapping.start, mapping.len, MmapAdvise::MADV_DONTFORK)? };
        Ok(mapping)
    }

    /// Takes the page faults of a range now, if the kernel can.
    pub(crate) fn populate(&self, range: Range<usize>) {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in this mapping, and populating changes no contents.
        unsafe {
            libc::madvise(self.start().add(range.start).cast(), range.len(), libc::MADV_POPULATE_WRITE)
        };
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr().cast()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and its users' references borrow from its owner.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}
