//! Starting a process that is bound, grouped and watched before its program runs.
//!
//! `posix_spawn` cannot set CPU affinity or tell the watchdog, and `fork` copies the page
//! tables of a supervisor that may be large. So this does what `posix_spawn` does, a
//! `clone` that shares memory until `execve`, with the extra steps in between.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_ulong, c_void};
use std::fs::File;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::sync::OnceLock;
use std::{io, ptr};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow};

use super::watchdog::Entry;
use crate::Stream;

/// The child makes a few system calls and nothing else.
const STACK_BYTES: usize = 64 << 10;

/// Everything a child needs, prepared beforehand because it may not allocate.
pub(super) struct SpawnRequest<'a> {
    /// Paths to try in turn.
    pub programs: &'a [CString],
    pub args: &'a [CString],
    /// `NAME=value`, each name once. These replace the supervisor's own.
    pub env: &'a [CString],
    pub cwd: &'a CStr,
    pub streams: [Stream<'a>; 3],
    pub cpu_mask: Option<&'a [c_ulong]>,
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
    file_limit: Option<FileLimit>,
}

struct Child<'a> {
    request: &'a SpawnRequest<'a>,
    args: &'a [*const c_char],
    env: &'a [*const c_char],
    null: RawFd,
    terminal: Option<RawFd>,
    handled: &'a [c_int],
    file_limit: Option<FileLimit>,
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
            null: File::options().read(true).write(true).open("/dev/null")?,
            terminal: File::open("/dev/tty").ok(),
            handled: handled.collect(),
            file_limit: raise_file_limit(),
        })
    }

    /// The value that commands inherit for a variable.
    pub fn inherited(&self, name: &str) -> Option<OsString> {
        let value = |entry: &CString| {
            let value = entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
            Some(OsStr::from_bytes(value).into())
        };
        self.inherited.iter().find_map(value)
    }

    /// Starts a command of the standard library's in a group of its own, which is listed before its program runs.
    pub fn spawn_standard(
        &self,
        mut command: std::process::Command,
        entry: Entry<'_>,
    ) -> io::Result<std::process::Child> {
        let list_group = entry.for_child()?;
        let file_limit = self.file_limit;
        let prepare = move || {
            restore_file_limit(file_limit);
            Ok(list_group()?)
        };
        // SAFETY: between fork and exec the closure makes only system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(prepare) }.process_group(0).spawn()
    }

    /// Returns the id of the new process, which leads a process group of its own.
    pub fn spawn(&mut self, request: &SpawnRequest<'_>) -> Result<libc::pid_t, (Step, Errno)> {
        let names: Vec<_> = request
            .env
            .iter()
            .filter_map(|own| own.to_bytes().split_inclusive(|&b| b == b'=').next())
            .collect();
        let kept =
            self.inherited.iter().filter(|old| !names.iter().any(|name| old.to_bytes().starts_with(name)));
        let args = pointers(request.args);
        let env = pointers(kept.chain(request.env));
        let mut child = Child {
            request,
            args: &args,
            env: &env,
            null: self.null.as_raw_fd(),
            terminal: self.terminal.as_ref().map(File::as_raw_fd),
            handled: &self.handled,
            file_limit: self.file_limit,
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

/// The soft and the hard limit on open files.
type FileLimit = (libc::rlim_t, libc::rlim_t);

/// Each running command takes a few descriptors here. Returns the limit that the process began with, if it was lower.
fn raise_file_limit() -> Option<FileLimit> {
    static ORIGINAL: OnceLock<Option<FileLimit>> = OnceLock::new();
    *ORIGINAL.get_or_init(|| {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
        let is_raised = soft < hard && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok();
        is_raised.then_some((soft, hard))
    })
}

/// Programs that use `select`, or close every descriptor in turn, rely on the usual limit.
fn restore_file_limit(limit: Option<FileLimit>) {
    if let Some((soft, hard)) = limit {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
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
            // read its list before the entry is there, whenever the supervisor dies.
            request.entry.set(libc::getpid()).map_err(|errno| (Step::Create, errno))?;
            if let Some(mask) = request.cpu_mask {
                match check(Step::Bind, libc::sched_setaffinity(0, size_of_val(mask), mask.as_ptr().cast())) {
                    // Its CPUs have gone offline, or out of the cpuset.
                    Err((_, Errno::EINVAL)) => {}
                    result => result?,
                }
            }
            check(Step::EnterFolder, libc::chdir(request.cwd.as_ptr()))?;
            for (number, stream) in (0..).zip(request.streams) {
                match stream {
                    Stream::Null => check(Step::Create, libc::dup2(self.null, number))?,
                    Stream::Inherit => {}
                    Stream::File(file) => check(Step::Create, libc::dup2(file.as_raw_fd(), number))?,
                }
            }
            restore_file_limit(self.file_limit);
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
