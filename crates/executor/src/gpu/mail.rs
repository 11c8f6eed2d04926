//! How other threads reach a feeder.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::thread::ThreadId;
use std::time::Duration;

use cudarc::driver::CudaEvent;

use super::location::{BufferId, SegmentRef};
use super::program::LaunchId;
use super::session::{LentRun, RunId};
use super::{Fault, lock};
use pool::raw::Hold;

/// By GPU.
pub type Mailboxes = Arc<[Arc<Mailbox>]>;

pub enum Message {
    /// It comes before all messages about the run, also those from other feeders.
    Begin(LentRun),
    About(RunId, RunMessage),
    /// Download those of the segments that are here. The sender is dropped afterwards.
    Fetch(Vec<SegmentRef>, mpsc::Sender<Fault>),
    /// The buffer's value is no longer wanted.
    Release(BufferId),
    /// A run is stopping, or a copier has finished.
    Look,
    Exit,
}

/// Launches are those of the receiving GPU.
pub enum RunMessage {
    /// Every feeder has had `Begin`, and the launches with no predecessor on a CPU are ready.
    Start(Hold),
    /// One of the launch's tasks no longer waits for CPUs.
    Ready(LaunchId, Hold),
    /// A predecessor on another GPU was issued, and ends at this event.
    Issued(LaunchId, Arc<CudaEvent>),
    /// A predecessor on another GPU was settled.
    Settled(LaunchId),
    /// The CPU side has ended.
    Finish,
}

#[derive(Default)]
struct Inbox {
    messages: Vec<Message>,
    /// Whether the feeder sleeps. Waking it is a system call, which most messages can do without.
    asleep: bool,
    is_closed: bool,
}

#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Inbox>,
    arrived: Condvar,
    thread: OnceLock<ThreadId>,
    /// Whether the GPU can do no more work. It publishes nothing else.
    is_ruined: AtomicBool,
}

impl Mailbox {
    /// Once the feeder has ended, the message is dropped.
    pub fn post(&self, message: Message) {
        let mut contents = lock(&self.contents);
        if !contents.is_closed {
            contents.messages.push(message);
        }
        if std::mem::take(&mut contents.asleep) {
            drop(contents);
            self.arrived.notify_one();
        }
    }

    /// Moves all messages to `inbox`, waiting up to `patience` for the first.
    pub fn collect(&self, inbox: &mut Vec<Message>, patience: Duration) {
        let mut contents = lock(&self.contents);
        if contents.messages.is_empty() && !patience.is_zero() {
            contents.asleep = true;
            contents =
                self.arrived.wait_timeout(contents, patience).unwrap_or_else(PoisonError::into_inner).0;
            contents.asleep = false;
        }
        inbox.append(&mut contents.messages);
    }

    pub fn close(&self) {
        let unread =
            std::mem::replace(&mut *lock(&self.contents), Inbox { is_closed: true, ..Inbox::default() });
        drop(unread);
    }

    /// Makes the calling thread the feeder.
    pub fn adopt_thread(&self) {
        self.thread.get_or_init(|| std::thread::current().id());
    }

    pub fn is_this_thread(&self) -> bool {
        self.thread.get() == Some(&std::thread::current().id())
    }

    /// Asks for no more runs. One that was already planned still comes, and fails.
    pub fn set_ruined(&self) {
        self.is_ruined.store(true, Relaxed);
    }

    pub fn is_ruined(&self) -> bool {
        self.is_ruined.load(Relaxed)
    }
}
