//! Owners, modes and locks.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

#[cfg(unix)]
pub(crate) fn user() -> u32 {
    nix::unistd::geteuid().as_raw()
}

#[cfg(unix)]
pub(crate) fn host() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}

/// This process's umask, in octal. Reading it sets it for a moment, so call this while no command is being started.
#[cfg(unix)]
pub fn umask() -> String {
    use nix::sys::stat::{self, Mode};
    let mask = stat::umask(Mode::S_IRWXG | Mode::S_IRWXO);
    stat::umask(mask);
    format!("{:03o}", mask.bits())
}

/// There is none on this system.
#[cfg(not(unix))]
pub fn umask() -> String {
    String::new()
}

/// Whether it belongs to this user, and is no link.
#[cfg(unix)]
pub(crate) fn is_own(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    fresh::find(path, fs::symlink_metadata).is_ok_and(|found| found.uid() == user() && !found.is_symlink())
}

/// Makes a folder that only this user can enter, or makes it so again after a `chmod -R`.
#[cfg(unix)]
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
    match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && is_own(folder) => {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(io::Error::other("it is not yours"))
        }
        made => made,
    }
}

/// Gives this process a session of its own, so that it hears nothing more of its terminal.
pub fn leave_terminal() {
    // It fails only for the leader of a group, which a process that was just started for this is not.
    #[cfg(unix)]
    let _ = nix::unistd::setsid();
}

#[cfg(not(unix))]
pub(crate) use self::elsewhere::*;

#[cfg(not(unix))]
mod elsewhere {
    use super::{Path, fs, io};

    pub fn user() -> u32 {
        0
    }

    pub fn host() -> String {
        String::new()
    }

    pub fn is_own(path: &Path) -> bool {
        fs::exists(path).unwrap_or(false)
    }

    pub fn make_private(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Opens a file, and keeps it locked until that is closed.
pub(crate) fn hold(path: &Path) -> io::Result<File> {
    let file = ledger::state::open_private(path)?;
    file.lock()?;
    Ok(file)
}

/// Whether a process [holds](hold) the file.
pub(crate) fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
