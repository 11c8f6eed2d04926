//! The cache, on real files.

#![cfg(target_os = "linux")]

mod accidents;
mod restoring;
mod sharing;
mod size;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cache::{Cache, Content, Digest, Entry, Output, Settings, Store};

/// A project folder with its cache.
struct Checkout {
    folder: tempfile::TempDir,
    cache: Cache,
}

fn hash(text: &str) -> Digest {
    blake3::hash(text.as_bytes()).into()
}

fn file(path: &str, text: &str) -> Output {
    Output {
        path: path.into(),
        content: Content::File { hash: hash(text), size: text.len() as u64, mode: 0o644 },
    }
}

fn link(path: &str, target: &str) -> Output {
    Output { path: path.into(), content: Content::Link { target: target.into() } }
}

fn list(text: &str) -> (Digest, std::sync::Arc<[u8]>) {
    (hash(text), text.as_bytes().into())
}

fn entry(key: &str, files: Vec<Output>) -> Entry {
    Entry { key: hash(key), seconds: 1.0, files, ..Entry::default() }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// The files in one part of a store, such as `objects`.
fn stored(cache: &Path, part: &str) -> Vec<PathBuf> {
    let found = walkdir::WalkDir::new(cache.join("hetsched-v1").join(part)).sort_by_file_name();
    found.into_iter().flatten().filter(|it| !it.file_type().is_dir()).map(|it| it.into_path()).collect()
}

impl Checkout {
    fn new() -> Self {
        Self::with(Settings::default())
    }

    fn sharing(shared: &Path) -> Self {
        Self::with(Settings { shared: Some(shared.into()), size: None })
    }

    fn with(settings: Settings) -> Self {
        Self::inside(&std::env::temp_dir(), settings)
    }

    fn inside(parent: &Path, settings: Settings) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let cache = Cache::new(folder.path(), &folder.path().join("cache"), &settings);
        Self { folder, cache }
    }

    /// As the next run would.
    fn reopen(&mut self, settings: Settings) {
        self.cache = Cache::new(self.folder.path(), &self.path("cache"), &settings);
    }

    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn write(&self, path: &str, text: &str) -> Output {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
        set_mode(&self.path(path), 0o644);
        file(path, text)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// A task with this key writes `out`.
    fn succeed(&self, key: &str, text: &str, seconds: f32) {
        let lists = vec![list("what all have read")];
        self.cache.record(Entry { seconds, lists, ..entry(key, vec![self.write("out", text)]) });
        self.cache.flush();
    }

    fn displace(&self, path: &str) {
        self.cache.keep(&self.path(path), path, Some(hash(&self.read(path)))).unwrap();
    }

    fn restore(&self, key: &str, outputs: &[&str]) -> bool {
        let mut candidates = self.cache.look_up(hash(key), outputs);
        let fetched = candidates.find_map(|candidate| self.cache.fetch(candidate, &|_| Vec::new()));
        fetched.is_some_and(|fetched| self.cache.place(fetched).is_ok())
    }

    /// What the task with this key wrote to `out`, if that can be restored. It goes back to the cache.
    fn recall(&self, key: &str) -> Option<String> {
        if !self.restore(key, &["out"]) {
            return None;
        }
        self.cache.flush();
        let text = self.read("out");
        self.displace("out");
        Some(text)
    }

    fn holdings(&self) -> cache::Holdings {
        cache::holdings(&Store::local(&self.path("cache")))
    }
}
