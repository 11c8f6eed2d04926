//! Loom's models of processes that share a log. Here its first tier begins at 64 bytes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use loom::sync::atomic::AtomicU64;
use loom::thread;

use crate::append::{Memory, add, add_once};
use crate::layout::{WORD, kind};
use crate::records::{Event, Log};

#[derive(Clone)]
struct Process {
    log: Arc<Vec<AtomicU64>>,
    /// Whether it is killed once it has reserved a record's words.
    is_killed: bool,
}

impl Memory for Process {
    fn capacity(&self) -> usize {
        self.log.len() * WORD
    }

    fn words(&self, offset: usize, len: usize) -> Option<&[AtomicU64]> {
        let is_record = offset > WORD && !offset.is_power_of_two();
        if self.is_killed && is_record {
            return None;
        }
        self.log.get(offset / WORD..(offset + len) / WORD)
    }
}

impl Process {
    fn with_log_of(bytes: usize) -> Self {
        Self { log: Arc::new((0..bytes / WORD).map(|_| AtomicU64::new(0)).collect()), is_killed: false }
    }

    fn read(&self, path: &str) {
        add_once(self, kind::READ, 0, path.as_bytes(), || path.len() as u64);
    }

    fn beside(&self, path: &'static str) -> thread::JoinHandle<()> {
        let other = self.clone();
        thread::spawn(move || other.read(path))
    }

    /// The paths that the tracer would find, sorted, and whether it would know of a loss.
    fn found(&self) -> (Vec<String>, bool) {
        let log = Log(self.log.iter().flat_map(|word| word.load(Acquire).to_le_bytes()).collect());
        let mut paths = Vec::new();
        log.for_each(|event| {
            if let Event::Used(kind::READ, path) = event {
                paths.push(String::from_utf8(path.to_vec()).unwrap());
            }
        });
        paths.sort();
        (paths, log.has_losses())
    }
}

#[test]
fn writers_that_cross_into_a_tier_lose_no_record() {
    loom::model(|| {
        let process = Process::with_log_of(128);
        let other = process.beside("/two/words");
        process.read("/a");
        process.read("/bc");
        other.join().unwrap();
        assert_eq!(process.found(), (vec!["/a".into(), "/bc".into(), "/two/words".into()], false));
    });
}

#[test]
fn a_record_that_finds_no_room_is_a_known_loss() {
    loom::model(|| {
        let process = Process::with_log_of(40);
        let other = process.beside("/a");
        process.read("/bc");
        other.join().unwrap();
        let (paths, has_losses) = process.found();
        assert!(has_losses && (paths == ["/a"] || paths == ["/bc"]), "{paths:?}");
    });
}

#[test]
fn a_writer_that_is_killed_hides_no_record_of_the_same_path() {
    loom::model(|| {
        let process = Process::with_log_of(128);
        add(&process, kind::NAME, 0, &[b'x'; 32]);
        // This one begins the tier.
        add(&process, kind::NAME, 0, b"");
        let other = process.beside("/");
        let killed = Process { is_killed: true, ..process.clone() };
        killed.read("/");
        other.join().unwrap();
        process.read("/");
        assert_eq!(process.found(), (vec!["/".into()], false));
    });
}
