#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod network;

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use self::network::is_on_network;

/// How long the opening of a folder serves, unless [`expire`] is called.
const SERVES_FOR: Duration = Duration::from_secs(1);

/// When each folder was last opened. All threads share this, as they share the kernel's view.
fn opened() -> MutexGuard<'static, BTreeMap<PathBuf, Instant>> {
    static OPENED: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes that another host may have just changed files, so that folders are opened again. It makes no system call.
pub fn expire() {
    opened().clear();
}

/// Makes the names in a folder current, and those that lead to it. A path that is no folder does no harm.
pub fn folder(path: &Path) {
    let path = or_current(path);
    if opened().get(path).is_some_and(|time| time.elapsed() < SERVES_FOR) {
        return;
    }
    if let Some(parent) = parent_of(path) {
        folder(parent);
    }
    let time = Instant::now();
    let _ = fs::read_dir(path);
    opened().insert(path.into(), time);
}

/// What [`fs::symlink_metadata`] would give on the file system's server.
///
/// # Errors
/// As for that function.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    let remembered = find(path, fs::symlink_metadata)?;
    if !is_on_network(path, &remembered) {
        return Ok(remembered);
    }
    // The name, or one that leads to it, may stand for another file by now.
    if let Some(parent) = parent_of(path) {
        folder(parent);
    }
    let named = fs::symlink_metadata(path)?;
    if !named.is_file() && !named.is_dir() {
        return Ok(named);
    }
    match File::open(path).and_then(|file| file.metadata()) {
        Err(error) if error.kind() != ErrorKind::NotFound => Ok(named),
        current => current,
    }
}

/// Opens or reads a path with `look`, and does not believe that it is missing until the server has said so.
///
/// # Errors
/// Those of `look`.
pub fn find<'a, T>(path: &'a Path, mut look: impl FnMut(&'a Path) -> io::Result<T>) -> io::Result<T> {
    match (look(path), parent_of(path)) {
        (Err(error), Some(parent)) if is_missing(&error) && network::has_folder(parent) => {
            folder(parent);
            look(path)
        }
        (found, _) => found,
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::StaleNetworkFileHandle)
}

/// The root has none, and nor has the current folder, which the process holds open.
fn parent_of(path: &Path) -> Option<&Path> {
    if path == Path::new(".") {
        return None;
    }
    path.parent().map(or_current)
}

fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}
