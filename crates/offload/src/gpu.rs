//! Starting a feeder for a GPU, and ending it.

use std::any::TypeId;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use affinity::CpuSet;
use handles::{HandleId, Handles};
use pool::BoxError;

use crate::buffers::Buffers;
use crate::driver::{Driver, Offer, Opened};
use crate::feeder::Feeder;
use crate::location::Holder;
use crate::mail::{Mailbox, Message};
use crate::program::Traits;
use crate::store::Store;

/// One card as one driver reaches it, with the thread that feeds it.
pub struct Gpu {
    pub driver: &'static str,
    pub offer: Offer,
    pub(crate) traits: Traits,
    pub(crate) mailbox: Arc<Mailbox>,
    _thread: FeederThread,
}

struct FeederThread(Arc<Mailbox>, Option<JoinHandle<()>>);

impl Drop for FeederThread {
    fn drop(&mut self) {
        self.0.post(Message::Exit);
        self.1.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

/// A GPU whose thread is opening it. That takes a good part of a second, so all do it at once.
pub struct Opening {
    driver: &'static str,
    replays: bool,
    offer: mpsc::Receiver<Result<Offer, BoxError>>,
    thread: FeederThread,
}

impl Opening {
    /// The thread is bound to `cpus`, and calls `open`. Copies pass through the memory `near` the card.
    pub fn start<D: Driver>(
        name: String,
        cpus: CpuSet,
        near: CpuSet,
        open: impl FnOnce() -> Result<Opened<D>, BoxError> + Send + 'static,
    ) -> std::io::Result<Self> {
        let (report, offer) = mpsc::channel();
        let mailbox = Arc::new(Mailbox::new(D::HAS_PEERS.then(TypeId::of::<D>)));
        let own = mailbox.clone();
        let thread = thread::Builder::new().name(name.clone()).spawn(move || {
            own.adopt_thread();
            // The threads that a body's libraries start inherit this.
            if let Err(error) = affinity::bind(&cpus) {
                tracing::debug!("the thread {name} is not bound: {error}");
            }
            let opened = open().and_then(|Opened { driver, offer }| {
                Ok((Store::new(driver, offer.budget, near, own.clone())?, offer))
            });
            let store = match opened {
                Ok((store, offer)) => {
                    _ = report.send(Ok(offer));
                    store
                }
                Err(why) => return drop(report.send(Err(why))),
            };
            // Bodies' panics are caught earlier. After one of ours, a run could only hang.
            if catch_unwind(AssertUnwindSafe(|| Feeder::new(own, store).serve())).is_err() {
                std::process::abort();
            }
        })?;
        Ok(Self { driver: D::NAME, replays: D::REPLAYS, offer, thread: FeederThread(mailbox, Some(thread)) })
    }

    pub fn finish(self) -> Result<Gpu, BoxError> {
        let offer = self.offer.recv().unwrap_or_else(|_| Err("its driver lacks a function".into()))?;
        let mailbox = self.thread.0.clone();
        let traits = Traits { budget: offer.budget, family: mailbox.family(), replays: self.replays };
        Ok(Gpu { driver: self.driver, offer, traits, mailbox, _thread: self.thread })
    }
}

impl Gpu {
    /// Whether a fault has put it out of use for good. A run that was planned before still comes, and fails.
    pub fn is_ruined(&self) -> bool {
        self.offer.is_ruined.load(Relaxed)
    }

    /// Whether the calling thread is its feeder.
    pub fn is_this_thread(&self) -> bool {
        self.mailbox.is_this_thread()
    }

    /// Whether it probably has a handle's newest value.
    pub fn has(&self, handles: &Handles, buffers: &Buffers, handle: HandleId) -> bool {
        buffers.is_on(handles, handle, &self.holder())
    }

    pub(crate) fn holder(&self) -> Arc<dyn Holder> {
        self.mailbox.clone()
    }
}
