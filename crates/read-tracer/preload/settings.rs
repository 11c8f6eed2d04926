//! What the tracer has told this process, through [`VARIABLE`].

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{SYSTEM_FOLDERS, VARIABLE};
use crate::sys::{self, File, Status};
use crate::{bytes, environment, log};

pub struct Settings {
    /// The variable's whole entry in the environment, followed by a NUL.
    pub entry: &'static [u8],
    pub library: &'static [u8],
    skipped: u64,
    log_identity: [u64; 2],
    /// It is the end of `entry`.
    log_path: &'static [u8],
}

const UNREAD: u8 = 0;
const READING: u8 = 1;
const READ: u8 = 2;

/// Only the thread that has moved `state` from `UNREAD` to `READING` writes the cells. Others read them only
/// after they have seen its release of `READ`, and until then go untraced: a signal handler cannot wait.
struct Once {
    state: AtomicU8,
    /// A copy, since programs write their title over the environment.
    text: UnsafeCell<[u8; 160]>,
    settings: UnsafeCell<Option<Settings>>,
}

// SAFETY: as the type's comment says.
unsafe impl Sync for Once {}

static ONCE: Once =
    Once { state: AtomicU8::new(UNREAD), text: UnsafeCell::new([0; _]), settings: UnsafeCell::new(None) };

/// `None` in a process that is not traced. The first call opens the log.
pub fn get() -> Option<&'static Settings> {
    if ONCE.state.load(Acquire) != READ {
        read_once()?;
    }
    // SAFETY: the state is `READ`, so the cell is written no more.
    unsafe { (*ONCE.settings.get()).as_ref() }
}

#[cold]
fn read_once() -> Option<()> {
    let value = environment::current().get(VARIABLE)?;
    ONCE.state.compare_exchange(UNREAD, READING, Relaxed, Relaxed).ok()?;
    // SAFETY: this thread has just taken the cells.
    let (mut text, cell) = unsafe { (&mut (&mut *ONCE.text.get())[..], &mut *ONCE.settings.get()) };
    *cell = bytes::join(&mut text, &[VARIABLE.as_bytes(), b"=", value]).and_then(Settings::parse);
    if let Some(settings) = cell {
        settings.open_log();
    }
    ONCE.state.store(READ, Release);
    Some(())
}

impl Settings {
    fn parse(entry: &'static [u8]) -> Option<Self> {
        let mut fields = entry[VARIABLE.len() + 1..].split(|&byte| byte == b',');
        let library = fields.next()?;
        let mut number = || str::from_utf8(fields.next()?).ok()?.parse().ok();
        let skipped = number()?;
        let log_identity = [number()?, number()?];
        Some(Self { entry, library, skipped, log_identity, log_path: fields.next_back()? })
    }

    pub fn value(&self) -> &[u8] {
        &self.entry[VARIABLE.len() + 1..]
    }

    fn open_log(&self) {
        if let Some(status) = self.log_status()
            && let Some(file) = File::open(sys::CURRENT_FOLDER, self.log_path.as_ptr().cast(), sys::O_RDWR)
        {
            log::map(&file, status.size());
        }
    }

    /// `None` in a container that cannot see the tracer, and once the trace is over.
    fn log_status(&self) -> Option<Status> {
        let status = Status::of(sys::CURRENT_FOLDER, self.log_path.as_ptr().cast()).ok()?;
        (status.identity() == self.log_identity).then_some(status)
    }

    /// Whether a program that starts now would find the log, and so the library too.
    pub fn is_reachable(&self) -> bool {
        self.log_status().is_some()
    }

    pub fn skips(&self, path: &[u8]) -> bool {
        let mut folders = SYSTEM_FOLDERS.iter().enumerate();
        folders.any(|(bit, folder)| self.skipped >> bit & 1 == 1 && path.starts_with(folder.as_bytes()))
    }
}
