//! The thread that writes. A reader that takes its time holds up new commands, but neither signals nor timeouts.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::writer::{Message, Writer};
use crate::error::Result;

/// How often the lines of running commands are looked for.
const LINE_INTERVAL: Duration = Duration::from_millis(10);
/// With this many bytes that the thread has not come to, no command starts.
const MOST_UNREAD: u64 = 8 << 20;
/// With this weight of items that wait for an earlier one, no more are taken in.
const MOST_WAITING: u64 = 20 << 20;

pub(crate) struct Printer {
    sender: Sender<Message>,
    thread: JoinHandle<Result<()>>,
    /// Never sent to: it is disconnected when the thread ends.
    ended: Receiver<()>,
    sent_bytes: u64,
    sent_weight: u64,
    progress: Arc<Progress>,
}

/// Running totals, which only pace the run.
#[derive(Default)]
struct Progress {
    read_bytes: AtomicU64,
    written_weight: AtomicU64,
}

impl Printer {
    pub fn start(writer: Writer) -> io::Result<Self> {
        let (sender, receiver) = channel();
        let (running, ended) = channel();
        let progress = Arc::new(Progress::default());
        let theirs = progress.clone();
        let thread = std::thread::Builder::new().name("output".into()).spawn(move || {
            let _running = running;
            serve(writer, &receiver, &theirs)
        })?;
        Ok(Self { sender, thread, ended, sent_bytes: 0, sent_weight: 0, progress })
    }

    pub fn send(&mut self, message: Message) {
        self.sent_bytes += bytes(&message);
        if let Message::Finished(_, finished) = &message {
            self.sent_weight += finished.weight();
        }
        // `finish` tells why nothing is received any more.
        let _ = self.sender.send(message);
    }

    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    /// Whether the reader of the output is slower than the commands.
    pub fn is_behind(&self) -> bool {
        self.sent_bytes - self.progress.read_bytes.load(Relaxed) > MOST_UNREAD
    }

    /// Whether too many items wait for their turn.
    pub fn is_full(&self) -> bool {
        self.sent_weight - self.progress.written_weight.load(Relaxed) > MOST_WAITING
    }

    /// Waits until all is written, or `gives_up` says so.
    pub fn finish(self, mut gives_up: impl FnMut() -> bool) -> Result<()> {
        drop(self.sender);
        while self.ended.recv_timeout(5 * LINE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if gives_up() {
                return Ok(());
            }
        }
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn bytes(message: &Message) -> u64 {
    match message {
        Message::Began(..) => 0,
        Message::Retried { errors, .. } => errors.len(),
        Message::Finished(_, finished) => finished.weight() + finished.output.len() + finished.errors.len(),
    }
}

fn serve(mut writer: Writer, receiver: &Receiver<Message>, progress: &Progress) -> Result<()> {
    let mut looked = Instant::now();
    loop {
        match receiver.recv_timeout(if writer.has_live() { LINE_INTERVAL } else { Duration::MAX }) {
            Ok(message) => {
                progress.read_bytes.fetch_add(bytes(&message), Relaxed);
                writer.take(message)?;
                progress.written_weight.store(writer.written_weight, Relaxed);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return writer.finish(),
        }
        if writer.has_live() && looked.elapsed() >= LINE_INTERVAL {
            looked = Instant::now();
            writer.write_live()?;
        }
    }
}
