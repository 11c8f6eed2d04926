//! Starting a process that is bound, grouped and watched before its program runs.
//!
//! `posix_spawn` cannot set CPU affinity or tell the watchdog, and `fork` copies the page
//! tables of a runner that may hold a large graph. So this does what `posix_spawn` does, a
//! `clone` that shares memory until `execve`, with the extra steps in between.

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::fs::File;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::{io, ptr};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};

use super::watchdog::Entry;

/// The child makes a few system calls and nothing else.
const STACK_BYTES: usize = 64 << 10;

/// Everything a child needs, prepared beforehand because it may not allocate.
pub(super) struct Request<'a> {
    /// Paths to try in turn.
    pub programs: &'a [CString],
    pub args: &'a [CString],
    /// `NAME=value`, each name once. These replace the runner's own.
    pub env: &'a [CString],
    pub cwd: &'a CStr,
    pub output: &'a File,
    pub errors: &'a File,
    pub cpus: Option<&'a [c_ulong]>,
    pub entry: Entry<'a>,
}

/// What a child was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Create,
    Bind,
    EnterFolder,
    Execute,
}

pub(super) struct Spawner {
    stack: Box<[MaybeUninit<u128>]>,
    inherited: Vec<CString>,
    null: File,
    /// This process's terminal, if it has one.
    terminal: Option<File>,
    /// Signals whose handlers must not run in a child, which shares this process's memory.
    handled: Vec<c_int>,
}

struct Child<'a> {
    request: &'a Request<'a>,
    args: &'a [*const c_char],
    env: &'a [*const c_char],
    null: RawFd,
    terminal: Option<RawFd>,
    handled: &'a [c_int],
    failure: Option<(Step, Errno)>,
}

impl Spawner {
    /// Call this once every signal handler is installed.
    pub fn new() -> io::Result<Self> {
        let inherited = std::env::vars_os().filter_map(|(mut entry, value)| {
            entry.extend(["=".as_ref(), &*value]);
            CString::new(entry.into_vec()).ok()
        });
        let handled = (1..=libc::SIGRTMAX()).filter(|&signal| {
            // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the old.
            let action = unsafe {
                let mut action: libc::sigaction = zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                action.sa_sigaction
            };
            // Rust ignores SIGPIPE, and commands expect its default.
            signal == libc::SIGPIPE || ![libc::SIG_DFL, libc::SIG_IGN].contains(&action)
        });
        Ok(Self {
            stack: Box::new_uninit_slice(STACK_BYTES / size_of::<u128>()),
            inherited: inherited.collect(),
            null: File::open("/dev/null")?,
            terminal: File::open("/dev/tty").ok(),
            handled: handled.collect(),
        })
    }

    /// Returns the id of the new process, which leads a process group of its own.
    pub fn spawn(&mut self, request: &Request<'_>) -> Result<libc::pid_t, (Step, Errno)> {
        let names: Vec<_> = request
            .env
            .iter()
            .filter_map(|own| own.to_bytes().split_inclusive(|&b| b == b'=').next())
            .collect();
        let kept =
            self.inherited.iter().filter(|old| !names.iter().any(|name| old.to_bytes().starts_with(name)));
        let (args, env) = (pointers(request.args), pointers(kept.chain(request.env)));
        let mut child = Child {
            request,
            args: &args,
            env: &env,
            null: self.null.as_raw_fd(),
            terminal: self.terminal.as_ref().map(File::as_raw_fd),
            handled: &self.handled,
            failure: None,
        };
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(|e| (Step::Create, e))?;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack is 16-byte aligned, grows down from its end, and has no other user.
        // CLONE_VFORK suspends this thread until the child has exec'd or exited, so `child` and all
        // it points to outlive that use, and this thread's errno has one user at a time. Signals
        // stay blocked until the child has dropped the handlers, so none runs on its stack.
        let pid = Errno::result(unsafe {
            libc::clone(child_main, self.stack.as_mut_ptr_range().end.cast(), flags, (&raw mut child).cast())
        });
        let _ = mask.thread_set_mask();
        let pid = pid.map_err(|errno| (Step::Create, errno))?;
        let Some(failure) = child.failure else { return Ok(pid) };
        while nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(pid), None) == Err(Errno::EINTR) {}
        Err(failure)
    }
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

extern "C" fn child_main(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed its `Child`, and does not touch it until this process is done with it.
    let child = unsafe { &mut *child.cast::<Child<'_>>() };
    let Err(failure) = child.become_command();
    child.failure = Some(failure);
    127
}

impl Child<'_> {
    /// Runs in the child: it must not allocate, lock or panic.
    fn become_command(&self) -> Result<std::convert::Infallible, (Step, Errno)> {
        let check = |step, result| Errno::result(result).map(|_: c_int| ()).map_err(|errno| (step, errno));
        let request = self.request;
        // SAFETY: each of these is a bare system call. Strings end in NUL, both pointer lists end
        // in null, the mask's size is its own, and the descriptors are open.
        unsafe {
            check(Step::Create, libc::setpgid(0, 0))?;
            // A command outside the terminal's foreground would be stopped for good at its first
            // prompt. With no terminal, opening `/dev/tty` fails at once.
            if let Some(terminal) = self.terminal {
                libc::ioctl(terminal, libc::TIOCNOTTY);
            }
            // This process holds the watchdog's pipe open until `execve`, so the watchdog cannot
            // read its list before the entry is there, whenever the runner dies.
            request.entry.set(libc::getpid()).map_err(|errno| (Step::Create, errno))?;
            if let Some(mask) = request.cpus {
                check(Step::Bind, libc::sched_setaffinity(0, size_of_val(mask), mask.as_ptr().cast()))?;
            }
            check(Step::EnterFolder, libc::chdir(request.cwd.as_ptr()))?;
            for (from, to) in
                [(self.null, 0), (request.output.as_raw_fd(), 1), (request.errors.as_raw_fd(), 2)]
            {
                check(Step::Create, libc::dup2(from, to))?;
            }
            for &signal in self.handled {
                libc::signal(signal, libc::SIG_DFL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, SigSet::empty().as_ref(), ptr::null_mut());
            let mut cause = Errno::ENOENT;
            for program in request.programs {
                libc::execve(program.as_ptr(), self.args.as_ptr(), self.env.as_ptr());
                match Errno::last() {
                    Errno::ENOENT | Errno::ENOTDIR => {}
                    Errno::EACCES => cause = Errno::EACCES,
                    other => return Err((Step::Execute, other)),
                }
            }
            Err((Step::Execute, cause))
        }
    }
}
