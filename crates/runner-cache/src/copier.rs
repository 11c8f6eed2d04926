//! The thread that copies results to a shared cache, beside the commands.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::entry::Entry;
use crate::shared::Shared;

#[derive(Debug)]
pub(crate) struct Copier {
    pub shared: Shared,
    root: PathBuf,
    queue: Mutex<Queue>,
    idle: Condvar,
}

#[derive(Debug, Default)]
struct Queue {
    waiting: VecDeque<Entry>,
    /// How many entries that are not done yet have each file.
    needed: FxHashMap<String, usize>,
    /// A thread runs for as long as there is work.
    has_thread: bool,
    first_failure: Option<io::Error>,
}

impl Copier {
    pub fn new(shared: Shared, root: PathBuf) -> Arc<Self> {
        Arc::new(Self { shared, root, queue: Mutex::default(), idle: Condvar::new() })
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(self: &Arc<Self>, entry: Entry) {
        let mut queue = self.queue();
        if !queue.has_thread {
            let copier = self.clone();
            if let Err(error) = std::thread::Builder::new().spawn(move || copier.work()) {
                queue.first_failure.get_or_insert(error);
                return;
            }
            queue.has_thread = true;
        }
        for file in entry.regular_files() {
            *queue.needed.entry(file.path.into()).or_default() += 1;
        }
        queue.waiting.push_back(entry);
    }

    fn work(&self) {
        let mut queue = self.queue();
        while let Some(entry) = queue.waiting.pop_front() {
            drop(queue);
            let published = self.shared.publish(&self.root, &entry);
            queue = self.queue();
            if let Err(error) = published {
                queue.first_failure.get_or_insert(error);
            }
            for file in entry.regular_files() {
                match queue.needed.get_mut(file.path) {
                    Some(count) if *count > 1 => *count -= 1,
                    _ => _ = queue.needed.remove(file.path),
                }
            }
        }
        queue.has_thread = false;
        self.idle.notify_all();
    }

    pub fn needs(&self, path: &str) -> bool {
        self.queue().needed.contains_key(path)
    }

    pub fn wait(&self) {
        drop(self.idle.wait_while(self.queue(), |queue| queue.has_thread));
    }

    pub fn take_failure(&self) -> Option<io::Error> {
        self.queue().first_failure.take()
    }
}
