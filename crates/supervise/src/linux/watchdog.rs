//! Kills the commands if the supervisor dies.
//!
//! The watchdog is a shell blocked on a pipe that only the supervisor can write to. The kernel closes
//! that pipe however the supervisor ends. The shell then reads a list of process groups from a file in
//! memory, and kills them. It costs nothing meanwhile, no signal meant for the supervisor or its group
//! reaches it, and it holds the caller's lock until it is done.
//! Having killed, or if the supervisor was, it touches the lock, and waits out a tick of the clock by which files get their times.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::errno::Errno;

/// Descendants may have moved to other groups, so each leader's tree is frozen and walked too.
const SCRIPT: &str = r#"
trap '' HUP INT TERM PIPE USR1 USR2
end() {
    kill -s STOP "$1"
    for list in /proc/"$1"/task/*/children; do
        children=; read -r children < "$list"
        for child in $children; do end "$child"; done
    done
    kill -s KILL -- "-$1" "$1"
}
read -r farewell
read -r groups <&2
for group in $groups; do end "$group" 2> /dev/null; done
if [ -n "$groups" -o -z "$farewell" ] && [ -f /proc/$$/fd/1 ]; then touch /proc/$$/fd/1; sleep 0.012; fi 2> /dev/null
"#;

/// The characters per entry. A process id has at most seven digits.
const WIDTH: usize = 8;

pub(super) struct Watchdog {
    shell: Child,
    list: File,
    free: Vec<usize>,
    len: usize,
}

/// A place in the list.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    list: &'a File,
    index: usize,
}

impl Entry<'_> {
    /// Names a process group, or none for 0. This allocates nothing.
    pub fn set(self, mut group: libc::pid_t) -> Result<(), Errno> {
        let mut text = [b' '; WIDTH];
        for digit in text.iter_mut().skip(1).rev() {
            if group > 0 {
                *digit = b'0' + (group % 10) as u8;
                group /= 10;
            }
        }
        nix::sys::uio::pwrite(self.list, &text, (self.index * WIDTH) as libc::off_t).map(drop)
    }

    /// A call with which a forked child lists its own group. It allocates nothing.
    pub fn for_child(self) -> io::Result<impl Fn() -> Result<(), Errno> + Send + Sync + use<>> {
        let list = self.list.try_clone()?;
        let index = self.index;
        Ok(move || Entry { list: &list, index }.set(nix::unistd::getpid().as_raw()))
    }
}

/// By the system call itself, which glibc wraps only from 2.27 on.
fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name ends in NUL, and a descriptor that the call returns has no other owner.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_memfd_create, c"process groups".as_ptr(), libc::MFD_CLOEXEC);
        Ok(File::from_raw_fd(Errno::result(descriptor)? as RawFd))
    }
}

impl Watchdog {
    pub fn start(lock: Option<&File>) -> io::Result<Self> {
        let list = file_in_memory()?;
        let lock = lock.map(File::try_clone).transpose()?.map_or(Stdio::null(), Stdio::from);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "watchdog"]).env_clear().current_dir("/").process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(lock).stderr(list.try_clone()?).spawn()?;
        Ok(Self { shell, list, free: Vec::new(), len: 0 })
    }

    /// Finds a place that is not in use.
    pub fn claim(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            self.len += 1;
            self.len - 1
        })
    }

    pub fn entry(&self, index: usize) -> Entry<'_> {
        Entry { list: &self.list, index }
    }

    /// Forgets a group that has ended, before its number can be given to another.
    pub fn release(&mut self, index: usize) {
        let _ = self.entry(index).set(0);
        self.free.push(index);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.shell.stdin.as_ref().map(|mut pipe| pipe.write_all(b"done\n"));
        // Waiting closes the pipe, so whatever is still listed is killed.
        let _ = self.shell.wait();
    }
}
