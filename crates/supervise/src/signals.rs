//! The signals that end or suspend a run of commands.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::Error;

/// The status of a process that a signal has ended.
#[cfg(unix)]
const INTERRUPTED: i32 = 130;

static INTERRUPTS: AtomicUsize = AtomicUsize::new(0);
static SUSPENSION: AtomicBool = AtomicBool::new(false);
/// Whether a run is there to act on signals.
static IS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Whether commands go on without this process, which so need not stop them unless the user says.
static IS_OUTLIVED: AtomicBool = AtomicBool::new(false);

/// A process's signals, as a run hears them. The default hears none, and leaves them to the caller.
#[derive(Debug, Default)]
pub struct Signals {
    is_caught: bool,
}

impl Signals {
    /// Installs handlers for good. Call it once.
    ///
    /// SIGINT, SIGTERM and SIGHUP end the process with status 130 until [`defer`](Self::defer) is called,
    /// and from then on end the run. SIGTSTP suspends the commands too. SIGUSR1 and SIGUSR2, with
    /// which batch systems give notice, do nothing, and a write past the file size limit is an error.
    ///
    /// # Errors
    /// If a handler cannot be installed.
    pub fn catch() -> Result<Self, Error> {
        #[cfg(unix)]
        install().map_err(Error::io("catch signals"))?;
        Ok(Self { is_caught: true })
    }

    /// Whether this process ignores the signal, as it does SIGHUP under `nohup`.
    #[cfg(unix)]
    pub fn is_ignored(signal: i32) -> bool {
        // SAFETY: a null new action only reads the old one, for which all zeroes is a valid value.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    }

    /// Ends the run as SIGTERM would.
    pub fn interrupt(&self) {
        INTERRUPTS.fetch_max(usize::from(self.is_caught), SeqCst);
    }

    /// Leaves signals to the run from here on.
    pub fn defer(&self) {
        IS_DEFERRED.fetch_or(self.is_caught, SeqCst);
    }

    /// Has SIGHUP and SIGTERM go on ending the process at once. Only Ctrl-C stops the commands.
    pub fn leave_commands_running(&self) {
        IS_OUTLIVED.fetch_or(self.is_caught, SeqCst);
    }

    /// How often it has been interrupted. The first asks the commands to end, and the second kills them.
    pub fn interrupts(&self) -> usize {
        if self.is_caught { INTERRUPTS.load(SeqCst) } else { 0 }
    }

    /// Whether Ctrl-Z has been pressed since the last call.
    pub fn take_suspension(&self) -> bool {
        self.is_caught && SUSPENSION.swap(false, SeqCst)
    }

    /// Stops this process, and returns when it is continued.
    pub fn suspend_self(&self) {
        #[cfg(unix)]
        let _ = signal_hook::low_level::raise(libc::SIGSTOP);
    }
}

#[cfg(unix)]
fn install() -> std::io::Result<()> {
    use signal_hook::low_level::{exit, raise, register};

    let interrupt = |count: fn(usize) -> usize| {
        move || {
            if !IS_DEFERRED.load(SeqCst) {
                exit(INTERRUPTED);
            }
            let _ = INTERRUPTS.fetch_update(SeqCst, SeqCst, |old| Some(count(old)));
        }
    };
    let end = move || {
        if IS_OUTLIVED.load(SeqCst) {
            exit(INTERRUPTED);
        }
        interrupt(|old| old.max(1))();
    };
    let suspend = || {
        if IS_DEFERRED.load(SeqCst) {
            SUSPENSION.store(true, SeqCst);
        } else {
            let _ = raise(libc::SIGSTOP);
        }
    };
    // SAFETY: the handlers use atomics, `_exit` and `raise` and nothing else, all of which are async-signal-safe.
    unsafe {
        let is_ignored = Signals::is_ignored;
        // `nohup` has asked for a run that outlives its terminal.
        if !is_ignored(libc::SIGHUP) {
            register(libc::SIGHUP, end)?;
        }
        if !is_ignored(libc::SIGTSTP) {
            register(libc::SIGTSTP, suspend)?;
        }
        register(libc::SIGINT, interrupt(|old| old + 1))?;
        // Supervisors send this to the process and to its group, and mean it once.
        register(libc::SIGTERM, end)?;
        for signal in [libc::SIGUSR1, libc::SIGUSR2, libc::SIGXFSZ].into_iter().filter(|&it| !is_ignored(it))
        {
            register(signal, || ())?;
        }
    }
    Ok(())
}
