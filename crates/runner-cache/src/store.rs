//! One cache folder: where things lie in it, how files enter it, and how large it may be.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::entry::Digest;
use crate::os::{self, Space};
use crate::readers::Readers;

/// Its name holds the version of the format.
const FOLDER: &str = "hetsched-v1";
/// Backup programs and traced reads leave out a folder with this text in `CACHEDIR.TAG`.
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";
const LARGEST_DEFAULT_SIZE: u64 = 20 << 30;
const LARGEST_RESERVE: u64 = 1 << 30;
/// No file of entries is read beyond this.
const LARGEST_READ: u64 = 1 << 30;
const BLOCK: u64 = 4096;

/// The local cache of a folder, or a shared one.
#[derive(Clone, Debug)]
pub struct Store {
    /// The folder that the user knows.
    home: PathBuf,
    top: PathBuf,
    is_shared: bool,
}

/// About what a file of this size takes of a disk.
pub(crate) fn footprint(size: u64) -> u64 {
    size.max(1).div_ceil(BLOCK).saturating_mul(BLOCK)
}

pub(crate) fn hex(digest: &Digest) -> String {
    blake3::Hash::from_bytes(*digest).to_hex().as_str().into()
}

pub(crate) fn open(path: &Path) -> io::Result<File> {
    fresh::find(path, |path| os::open(path, File::options().read(true)))
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    let size = file.metadata()?.len().min(LARGEST_READ);
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(LARGEST_READ).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn hash_of(mut file: &File) -> io::Result<Digest> {
    file.rewind()?;
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().into())
}

impl Space {
    /// What the cache leaves free.
    pub fn reserve(self) -> u64 {
        LARGEST_RESERVE.min(self.total / 20)
    }
}

impl Store {
    /// The cache of one checkout. The folder need not exist.
    pub fn local(folder: &Path) -> Self {
        Self { home: folder.into(), top: folder.join(FOLDER), is_shared: false }
    }

    /// A cache that checkouts, users and hosts share. The folder need not exist.
    pub fn shared(folder: &Path) -> Self {
        Self { is_shared: true, ..Self::local(folder) }
    }

    /// The folder that it was given.
    pub fn folder(&self) -> &Path {
        &self.home
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// A link in its place does not count: it could lead an eviction to someone's own files.
    pub(crate) fn exists(&self) -> bool {
        fresh::metadata(&self.top).is_ok_and(|metadata| metadata.is_dir())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    /// `PART/ab/abcd...`.
    pub(crate) fn path_in(&self, part: &str, name: &Digest) -> PathBuf {
        let name = hex(name);
        self.top.join(format!("{part}/{}/{name}", &name[..2]))
    }

    /// The name of a file's object. A local one goes back by rename, so two paths cannot share it.
    pub(crate) fn id(&self, path: &str, hash: &Digest) -> Digest {
        if self.is_shared {
            return *hash;
        }
        blake3::Hasher::new().update(hash).update(path.as_bytes()).finalize().into()
    }

    pub(crate) fn object(&self, path: &str, hash: &Digest) -> PathBuf {
        self.path_in("objects", &self.id(path, hash))
    }

    /// Does something at a path in the store, and again after making its folders if they are missing.
    pub(crate) fn in_place<T>(&self, path: &Path, mut act: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match act() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.make_folder(path.parent().unwrap_or(&self.top))?;
                act()
            }
            other => other,
        }
    }

    /// A shared store's folders get the mode of the one that the user made, whatever each writer's umask.
    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        if folder == self.home {
            return fs::create_dir_all(folder);
        }
        if folder.is_dir() {
            return Ok(());
        }
        self.make_folder(folder.parent().unwrap_or(&self.home))?;
        let mode = self.mode()?;
        match os::make_folder(folder, mode) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
            made => made?,
        }
        // Some file systems have no modes.
        let _ = fs::set_permissions(folder, os::permissions(mode)?);
        if folder == self.top {
            File::create_new(self.path("CACHEDIR.TAG"))?.write_all(TAG.as_bytes())?;
        }
        Ok(())
    }

    fn mode(&self) -> io::Result<u32> {
        let mode = os::details(&fs::metadata(&self.home)?).mode;
        Ok(if self.is_shared { mode } else { mode & !0o077 })
    }

    /// An empty file that only its owner can read, and that goes when it is dropped.
    pub(crate) fn scratch(&self) -> io::Result<NamedTempFile> {
        let folder = self.path("tmp");
        self.in_place(&folder.join("file"), || NamedTempFile::new_in(&folder))
    }

    /// Puts a finished file at its path in one step.
    pub(crate) fn publish(&self, scratch: NamedTempFile, path: &Path) -> io::Result<()> {
        let mut scratch = scratch.into_temp_path();
        self.in_place(path, || fs::rename(&scratch, path))?;
        scratch.disable_cleanup(true);
        Ok(())
    }

    pub(crate) fn write(&self, path: &Path, bytes: &[u8], readers: Readers) -> io::Result<()> {
        let mut scratch = self.scratch()?;
        scratch.write_all(bytes)?;
        readers.admit(scratch.as_file())?;
        self.publish(scratch, path)
    }

    /// A copy of a file's first bytes, by reflink where the file system can. It counts from before it begins,
    /// so that what a kill leaves of it is found.
    pub(crate) fn copy(&self, source: &File, size: u64) -> io::Result<NamedTempFile> {
        let mut scratch = self.scratch()?;
        self.count(footprint(size).into());
        io::copy(&mut source.take(size), scratch.as_file_mut())?;
        Ok(scratch)
    }

    /// Notes that the store has grown or shrunk.
    pub(crate) fn count(&self, bytes: i128) {
        let path = self.path("tally");
        let line = format!("{bytes}\n");
        // A tally that is off only moves the next survey, which sets it right.
        let _ = match os::open(&path, File::options().append(true)) {
            Ok(mut file) => file.write_all(line.as_bytes()),
            Err(_) => self.write_for_all_writers(&path, &line),
        };
    }

    /// About how many bytes it holds, unless the tally is damaged.
    pub(crate) fn tally(&self) -> Option<u64> {
        let text = match read(&self.path("tally")) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.exists() => return Some(0),
            bytes => String::from_utf8(bytes.ok()?).ok()?,
        };
        let sum = text.lines().try_fold(0i128, |sum, line| sum.checked_add(line.parse().ok()?))?;
        let sum = u64::try_from(sum).ok()?;
        if text.len() as u64 > BLOCK {
            self.set_tally(sum);
        }
        Some(sum)
    }

    pub(crate) fn set_tally(&self, bytes: u64) {
        let _ = self.write_for_all_writers(&self.path("tally"), &format!("{bytes}\n"));
    }

    fn write_for_all_writers(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut scratch = self.scratch()?;
        scratch.write_all(text.as_bytes())?;
        scratch.as_file().set_permissions(os::permissions(self.mode()? & 0o666)?)?;
        self.publish(scratch, path)
    }

    /// Of the file system that it is on, or would be.
    pub(crate) fn space(&self) -> Option<Space> {
        self.home.ancestors().find_map(|folder| os::space(folder).ok())
    }

    /// The most bytes that it may hold, if it holds `held` now.
    pub(crate) fn limit(&self, stated: Option<u64>, held: u64) -> u64 {
        stated.unwrap_or_else(|| {
            let free = self.space().map_or(u64::MAX, |space| space.free);
            let default = LARGEST_DEFAULT_SIZE.min(free.saturating_add(held) / 10);
            default.max(self.remembered_size())
        })
    }

    /// A run that states no size must not shrink a shared cache that others have made large.
    pub(crate) fn remember_size(&self, size: u64) {
        if self.is_shared && size > self.remembered_size() {
            let _ = self.write_for_all_writers(&self.path("size"), &format!("{size}\n"));
        }
    }

    fn remembered_size(&self) -> u64 {
        let text = read(&self.path("size")).unwrap_or_default();
        String::from_utf8_lossy(&text).trim().parse().unwrap_or(0)
    }
}
