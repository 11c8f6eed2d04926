//! Kills the commands if the supervisor dies.
//!
//! The watchdog is a shell blocked on a pipe that only the supervisor can write to. The kernel closes
//! that pipe however the supervisor ends. The shell then reads a list of process groups and logs from a
//! file in memory, and kills their processes. It costs nothing meanwhile, no signal meant for the supervisor or
//! its group reaches it, and it holds the caller's lock until it is done.
//! Having killed, or if the supervisor was, it touches the lock, and waits out a tick of the clock by which files get their times.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::errno::Errno;

/// Its argument is the supervisor's process id.
const SCRIPT: &str = r#"
trap '' HUP INT TERM PIPE USR1 USR2
look_at() {
    read -r stat < /proc/"$1"/stat && set -- ${stat##*) } && parent=$2 session=$4
}
# Descendants may have moved to other groups, so the tree is frozen and walked too.
end() {
    kill -s STOP "$1"
    for list in /proc/"$1"/task/*/children; do
        children=; read -r children < "$list"
        for child in $children; do end "$child"; done
    done
    kill -s KILL -- "-$1" "$1"
}
# A process in a new group may have lost its parent. It is known by a command's log, unless it is a daemon.
end_strays() {
    look_at $$ && own_session=$session
    ls -l /proc/[0-9]*/fd/[12] | grep -F "$(printf 'pipe:[%s]\n' "$@")" | while read -r line; do
        pid=${line#*/proc/}; pid=${pid%%/*}
        if look_at "$pid" && [ "$session" = "$own_session" ]; then end "$pid"; fi
    done
}
read -r farewell
read -r entries <&2
exec 2> /dev/null
# The pipe closes before the supervisor has quite gone. A group that is frozen by then gets SIGHUP
# as it is orphaned, and its leader would die before its children are known.
tries=0
while [ -z "$farewell" ] && [ $((tries += 1)) -le 1000 ] && look_at $$ && [ "$parent" = "$1" ]; do sleep 0.001; done
logs=
for entry in $entries; do
    case $entry in
        L*) logs="$logs ${entry#L}" ;;
        *) end "$entry" ;;
    esac
done
if [ -n "$logs" ]; then end_strays $logs; fi
if [ -n "$entries" -o -z "$farewell" ] && [ -f /proc/$$/fd/1 ]; then touch /proc/$$/fd/1; sleep 0.012; fi
"#;

/// The characters per entry: a space, a letter, and the ten digits that a pipe's inode can have.
const WIDTH: usize = 12;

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
    /// Names a process group. This allocates nothing.
    pub fn set(self, group: libc::pid_t) -> Result<(), Errno> {
        self.write(format_args!(" {group}"))
    }

    fn write(self, word: fmt::Arguments<'_>) -> Result<(), Errno> {
        let mut text = [b' '; WIDTH];
        text.as_mut_slice().write_fmt(word).map_err(|_| Errno::EOVERFLOW)?;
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
        shell.args(["-c", SCRIPT, "watchdog"]).arg(std::process::id().to_string());
        shell.env_clear().current_dir("/").process_group(0);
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

    /// Lists the pipe of a command's log by its inode, and gives its place.
    pub fn list_log(&mut self, pipe: u64) -> usize {
        let index = self.claim();
        let _ = self.entry(index).write(format_args!(" L{pipe}"));
        index
    }

    pub fn entry(&self, index: usize) -> Entry<'_> {
        Entry { list: &self.list, index }
    }

    /// Forgets a log, or a group that has ended, before its number can be given to another.
    pub fn release(&mut self, index: usize) {
        let _ = self.entry(index).write(format_args!(""));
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
