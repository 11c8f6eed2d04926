//! How other threads reach a feeder.

use std::any::TypeId;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::thread::ThreadId;
use std::time::Duration;

use pool::raw::Hold;

use crate::calls::Bodies;
use crate::fault::Fault;
use crate::location::{BufferId, Holder, Opaque, SegmentRef};
use crate::lock;
use crate::program::{LaunchId, Program, SegmentUse};
use crate::run::{Run, RunId};

/// By GPU.
pub type Mailboxes = Arc<[Arc<Mailbox>]>;

/// A run, lent to a feeder until it drops this.
#[derive(Clone)]
pub struct LentRun {
    pub id: RunId,
    pub run: &'static dyn Run,
    pub bodies: &'static Bodies<'static>,
    pub program: Arc<Program>,
    pub mailboxes: Mailboxes,
    /// In a loop, the segments that it tests.
    pub tested: Option<Vec<SegmentRef>>,
    /// Nothing is sent. The session waits for all of these to go.
    pub _loan: mpsc::Sender<()>,
}

impl LentRun {
    /// Whether what a launch writes goes home behind it.
    pub fn downloads(&self, need: &SegmentUse) -> bool {
        let is_tested = |tested: &SegmentRef| {
            tested.buffer.id == need.segment.buffer.id && tested.index == need.segment.index
        };
        need.wanted.by_host
            || match &self.tested {
                None => need.wanted.at_end,
                Some(tested) => {
                    need.wanted.by_next_run || (need.wanted.is_last && tested.iter().any(is_tested))
                }
            }
    }

    pub fn tell(&self, gpu: u32, message: RunMessage) {
        self.mailboxes[gpu as usize].post(Message::About(self.id, message));
    }
}

pub enum Message {
    /// It comes before all messages about the run, also those from other feeders. It gives the GPU its number in the run.
    Begin(LentRun, usize),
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
    /// A predecessor on another GPU was issued, and ends at this event, or else has ended.
    Issued(LaunchId, Option<Opaque>),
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

pub struct Mailbox {
    contents: Mutex<Inbox>,
    arrived: Condvar,
    thread: OnceLock<ThreadId>,
    family: Option<TypeId>,
}

impl Mailbox {
    pub fn new(family: Option<TypeId>) -> Self {
        Self { contents: Mutex::default(), arrived: Condvar::new(), thread: OnceLock::new(), family }
    }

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
}

impl Holder for Mailbox {
    fn fetch(&self, segments: Vec<SegmentRef>, reply: mpsc::Sender<Fault>) {
        self.post(Message::Fetch(segments, reply));
    }

    fn release(&self, buffer: BufferId) {
        self.post(Message::Release(buffer));
    }

    fn wake(&self) {
        self.post(Message::Look);
    }

    fn is_this_thread(&self) -> bool {
        self.thread.get() == Some(&std::thread::current().id())
    }

    fn family(&self) -> Option<TypeId> {
        self.family
    }
}
