//! How ranks that share only a name come to share a segment.
//!
//! The name is a file's, and only the holder of that file's *join lock*, a lock on its first byte, may
//! lay it out, join it or unlink it. Each member also locks a byte of its own, which the kernel
//! unlocks when the member dies. So a file without such locks was abandoned, and is replaced. The
//! last rank to arrive unlinks the file, and so does any rank that gives up.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use crate::Error;
use crate::protocol::layout::{BLOCKS, FEWEST_BLOCKS, MAX_RANKS, Memory, presence};
use crate::protocol::{Broken, Endpoint, Fault};
use crate::segment::{Backing, Segment, lock_of};
use crate::sys::{self, Mapping};

/// The header: this, whose number changes with the layout or the algorithms, the group's size, and the blocks
/// of each ring.
const MAGIC: [u8; 12] = *b"shm-trees 2\n";
/// Rings have their full length only where there is room for this many such groups, so that a small file
/// system also holds the group's parts.
const SPARE_ROOM: u64 = 4;
const JOIN_LOCK_BYTE: usize = 0;
/// The join lock is held for a moment only, so even a caller who will not wait for ranks waits this long.
const JOIN_LOCK_PATIENCE: Duration = Duration::from_secs(1);
const MAX_NAME: usize = 200;

fn prefix() -> String {
    format!("shm-trees.{}.", sys::user())
}

/// Distinct names give distinct files, all inside `directory`.
pub(super) fn path_of(directory: &Path, name: &str) -> Result<PathBuf, Error> {
    let escaped = name.replace('%', "%25").replace('/', "%2F").replace('\0', "%00");
    if !(1..=MAX_NAME).contains(&escaped.len()) {
        let limit = format!("1 to {MAX_NAME} bytes, with `/`, `%` and NUL counting as 3");
        return Err(Error::invalid(format!("the group's name has {} bytes; use {limit}", escaped.len())));
    }
    Ok(directory.join(prefix() + &escaped))
}

/// Which rank of which group a caller is to be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub rank: usize,
    pub size: usize,
    /// The most blocks that a ring is to have.
    pub blocks: usize,
}

/// Returns once all ranks have called this. `entered` is called once this rank is in, before it waits.
pub(super) fn meet(
    path: &Path,
    seat: Seat,
    timeout: Duration,
    entered: impl FnOnce() -> Result<(), Error>,
) -> Result<Endpoint<Segment>, Error> {
    let rank = seat.rank;
    let segment = loop {
        let lock = JoinLock::open(path, timeout).map_err(|cause| Error::Io { path: path.into(), cause })?;
        if let Some(segment) = enter(&lock, seat)? {
            break segment;
        }
    };
    segment.populate_outbox(rank);
    // SAFETY: `enter` found this rank absent and marked it present, while holding the join lock.
    let endpoint = unsafe { Endpoint::new(segment, rank, timeout) };
    match entered().and_then(|()| endpoint.wait_for_arrivals().map_err(|Broken| endpoint.memory.error())) {
        Ok(()) => Ok(endpoint),
        Err(error) => {
            if let Ok(Some(lock)) = JoinLock::take(endpoint.memory.backing.clone(), JOIN_LOCK_PATIENCE) {
                let _ = lock.unlink();
            }
            Err(error)
        }
    }
}

/// `None` if the caller replaces a rank that died while joining: that group ends, and a new one starts.
fn enter(lock: &JoinLock, seat: Seat) -> Result<Option<Segment>, Error> {
    let Seat { rank, size, .. } = seat;
    let backing = &lock.0;
    let explain = |cause| backing.explain(cause, Segment::reserved_bytes(size, FEWEST_BLOCKS) as u64);
    let (laid_out_for, blocks) = match read_header(&backing.file).map_err(explain)? {
        Some(header) => header,
        None => {
            sweep(&backing.path);
            (size, lay_out(&backing.file, seat).inspect_err(|_| drop(lock.unlink())).map_err(explain)?)
        }
    };
    let mut segment = Segment::map(backing.clone(), laid_out_for, blocks).map_err(explain)?;
    let fail = |segment: &Segment, fault: Fault| {
        fault.raise(segment, rank);
        let _ = lock.unlink();
        segment.error()
    };
    // A newcomer that does not fit may be from another job. Then so may the next one, which
    // would fit, so the whole group fails.
    if laid_out_for != size {
        return Err(fail(&segment, Fault::OtherSize { rank, size }));
    }
    match segment.control(rank).status.presence.load(Acquire) {
        presence::ABSENT => {}
        _ if segment.is_alive(rank) => return Err(fail(&segment, Fault::Duplicate { rank })),
        _ => {
            Fault::Died { rank }.raise(&segment, rank);
            return lock.unlink().map(|()| None).map_err(explain);
        }
    }
    match admit(lock, &mut segment, rank) {
        Ok(()) => Ok(Some(segment)),
        Err(cause) => {
            let error = explain(cause);
            fail(&segment, Fault::caused_by(&error, rank));
            Err(error)
        }
    }
}

fn admit(lock: &JoinLock, segment: &mut Segment, rank: usize) -> io::Result<()> {
    segment.reserve_outbox(rank)?;
    let file = sys::open_private(&lock.0.path, false)?;
    if !sys::try_lock(&file, lock_of(rank))? {
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    segment.membership = Some(Mapping::holding_locks(file)?);
    let is_last = segment.absent().eq([rank]);
    if is_last {
        lock.unlink()?;
    }
    segment.arrive(rank);
    if is_last {
        segment.control(0).wakeups.notify();
    }
    Ok(())
}

/// The size and the blocks for which the file is laid out, unless it is new.
fn read_header(mut file: &File) -> io::Result<Option<(usize, usize)>> {
    let len = file.metadata()?.len();
    if len == 0 {
        return Ok(None);
    }
    let mut magic = [0; MAGIC.len()];
    let mut numbers = [0_u32; 2];
    file.read_exact(&mut magic)?;
    file.read_exact(bytemuck::bytes_of_mut(&mut numbers))?;
    let [size, blocks] = numbers.map(|number| number as usize);
    let is_possible = (1..=MAX_RANKS).contains(&size) && (FEWEST_BLOCKS..=BLOCKS).contains(&blocks);
    if magic != MAGIC || !is_possible || len != Segment::bytes(size) as u64 {
        return Err(io::Error::other("ranks built with another version of shm-trees are using it"));
    }
    Ok(Some((size, blocks)))
}

/// Gives the blocks that each ring has.
fn lay_out(mut file: &File, Seat { size, blocks, .. }: Seat) -> io::Result<usize> {
    let is_roomy = sys::has_room(file, SPARE_ROOM * Segment::reserved_bytes(size, blocks) as u64)?;
    let blocks = if is_roomy { blocks } else { FEWEST_BLOCKS };
    if !sys::has_room(file, Segment::reserved_bytes(size, blocks) as u64)? {
        return Err(io::ErrorKind::StorageFull.into());
    }
    file.set_len(Segment::bytes(size) as u64)?;
    sys::reserve(file, 0, Segment::head_bytes(size))?;
    file.write_all(&[&MAGIC[..], bytemuck::bytes_of(&[size as u32, blocks as u32])].concat())?;
    Ok(blocks)
}

/// Removes this user's other abandoned files, since a launched job's name is never used again.
fn sweep(own: &Path) {
    let prefix = prefix();
    for entry in own.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let path = entry.path();
        if path != own
            && entry.file_name().to_string_lossy().starts_with(&prefix)
            && let Ok(file) = sys::open_private(&path, false)
            && let Ok(Some(lock)) = JoinLock::take(Backing::new(file, &path), Duration::ZERO)
            && let Ok(true) = lock.is_abandoned()
        {
            let _ = lock.unlink();
        }
    }
}

/// The right to change a file that still has its name.
struct JoinLock(Arc<Backing>);

impl JoinLock {
    /// The join lock of a file that is new or has living members.
    fn open(path: &Path, timeout: Duration) -> io::Result<Self> {
        loop {
            let backing = Backing::new(sys::open_private(path, true)?, path);
            match Self::take(backing, timeout.max(JOIN_LOCK_PATIENCE))? {
                Some(lock) if lock.is_abandoned()? => lock.unlink()?,
                Some(lock) => return Ok(lock),
                None => {}
            }
        }
    }

    /// `None` if the file was unlinked meanwhile.
    fn take(backing: Arc<Backing>, patience: Duration) -> io::Result<Option<Self>> {
        let start = Instant::now();
        while !sys::try_lock(&backing.file, JOIN_LOCK_BYTE)? {
            if start.elapsed() >= patience {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "a rank stopped in the middle of joining",
                ));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let lock = Self(backing);
        Ok(sys::is_linked(&lock.0.file)?.then_some(lock))
    }

    fn is_abandoned(&self) -> io::Result<bool> {
        let file = &self.0.file;
        Ok(file.metadata()?.len() > 0 && !sys::is_locked(file, lock_of(0)..lock_of(MAX_RANKS))?)
    }

    fn unlink(&self) -> io::Result<()> {
        fs::remove_file(&self.0.path)
    }
}

impl Drop for JoinLock {
    fn drop(&mut self) {
        let _ = sys::unlock(&self.0.file, JOIN_LOCK_BYTE);
    }
}
