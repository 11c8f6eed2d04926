//! What only some systems can do.

pub(crate) use system::*;

/// A file system's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    pub free: u64,
    pub total: u64,
}

/// What [`std::fs::Metadata`] tells only on Unix.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Details {
    pub mode: u32,
    pub group: u32,
    pub device: u64,
    /// When it was last written or renamed, in seconds since 1970.
    pub changed: u64,
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;

    use nix::fcntl::OFlag;

    use super::{Details, Space};

    pub fn details(metadata: &Metadata) -> Details {
        Details {
            mode: metadata.mode() & 0o7777,
            group: metadata.gid(),
            device: metadata.dev(),
            changed: metadata.ctime().max(0) as u64,
        }
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields are narrower on some machines")]
    pub fn space(path: &Path) -> io::Result<Space> {
        let found = nix::sys::statvfs::statvfs(path)?;
        let unit = found.fragment_size() as u64;
        Ok(Space {
            free: unit.saturating_mul(found.blocks_available() as u64),
            total: unit.saturating_mul(found.blocks() as u64),
        })
    }

    /// Opens a regular file. It follows no link, and waits for no pipe.
    pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let file = options.custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(file)
    }

    pub fn permissions(mode: u32) -> io::Result<Permissions> {
        Ok(Permissions::from_mode(mode))
    }

    pub fn set_group(file: &File, group: u32) -> io::Result<()> {
        std::os::unix::fs::fchown(file, None, Some(group))
    }

    /// The umask applies.
    pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
        DirBuilder::new().mode(mode).create(path)
    }

    pub fn make_link(target: &str, path: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, path)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::{File, Metadata, OpenOptions, Permissions};
    use std::io::{self, ErrorKind::Unsupported};
    use std::path::Path;

    use super::{Details, Space};

    pub fn details(_: &Metadata) -> Details {
        Details::default()
    }

    pub fn space(_: &Path) -> io::Result<Space> {
        Err(Unsupported.into())
    }

    pub fn open(_: &Path, _: &mut OpenOptions) -> io::Result<File> {
        Err(Unsupported.into())
    }

    pub fn permissions(_: u32) -> io::Result<Permissions> {
        Err(Unsupported.into())
    }

    pub fn set_group(_: &File, _: u32) -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub fn make_folder(_: &Path, _: u32) -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub fn make_link(_: &str, _: &Path) -> io::Result<()> {
        Err(Unsupported.into())
    }
}
