//! The thread that feeds one GPU, for any number of runs.

mod issue;
mod run_on_gpu;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use self::run_on_gpu::RunOnGpu;
use crate::driver::Driver;
use crate::fault::Fault;
use crate::location::{Holder, SegmentRef};
use crate::mail::{Mailbox, Message};
use crate::run::RunId;
use crate::store::{Destination, Store};
use crate::streams::Mark;
use crate::timer::Timer;

/// The feeder polls without rest for this long after any progress, or longer if no worker wants its CPU...
const EAGER: Duration = Duration::from_micros(100);
/// ...and then this often while it has work, leaving its CPU to the workers.
const NAP: Duration = Duration::from_micros(50);
const UNTIL_WOKEN: Duration = Duration::from_secs(3600);

/// What all runs on one GPU share.
struct CardState<D: Driver> {
    timer: Timer<D>,
    store: Store<D>,
    /// The task types that have had a slow first call.
    slow_starters: FxHashSet<String>,
    /// The run for which room is being made. Others wait, or they would take it.
    making_room: Option<RunId>,
    /// The end of the last stretch, which may use any stream's per-stream values.
    last_stretch: Mark,
    /// How many runs have begun.
    runs: u32,
}

pub struct Feeder<D: Driver> {
    mailbox: Arc<Mailbox>,
    card: CardState<D>,
    active: Vec<RunOnGpu<D>>,
    fetches: Vec<(Vec<SegmentRef>, mpsc::Sender<Fault>)>,
    is_exiting: bool,
}

impl<D: Driver> Feeder<D> {
    pub fn new(mailbox: Arc<Mailbox>, store: Store<D>) -> Self {
        let card = CardState {
            store,
            timer: Timer::new(),
            slow_starters: FxHashSet::default(),
            making_room: None,
            last_stretch: Mark::default(),
            runs: 0,
        };
        Self { mailbox, card, active: Vec::new(), fetches: Vec::new(), is_exiting: false }
    }

    pub fn serve(mut self) {
        let mailbox = self.mailbox.clone();
        let mut inbox = Vec::new();
        let mut patience = UNTIL_WOKEN;
        let mut last_progress = Instant::now();
        loop {
            mailbox.collect(&mut inbox, patience);
            let mut moved = !inbox.is_empty();
            inbox.drain(..).for_each(|message| self.read(message));
            moved |= self.step().unwrap_or_else(|fault| {
                self.give_up(fault);
                true
            });
            self.active
                .extract_if(.., |on_gpu| on_gpu.is_over(&self.card.store))
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|over| over.end(&mut self.card));

            let is_idle = self.card.store.is_idle() && self.fetches.is_empty();
            if self.is_exiting && is_idle && !moved {
                return mailbox.close();
            }
            let waited = last_progress.elapsed();
            let has_spare_cpu = || self.active.iter().any(|other| other.lent.run.may_poll(waited));
            patience = if moved {
                last_progress = Instant::now();
                Duration::ZERO
            } else if self.card.store.streams.driver.doze() {
                Duration::ZERO
            } else if waited < EAGER || (!is_idle && has_spare_cpu()) {
                // Yielding would hand a busy worker a whole time slice.
                std::hint::spin_loop();
                Duration::ZERO
            } else if is_idle && self.active.iter().all(RunOnGpu::waits_only_for_messages) {
                UNTIL_WOKEN
            } else {
                NAP
            };
        }
    }

    fn read(&mut self, message: Message) {
        match message {
            Message::Begin(lent, gpu) => {
                let on_gpu = RunOnGpu::begin(lent, gpu, &mut self.card);
                if self.active.is_empty() && on_gpu.may_time_tasks() {
                    self.card.timer.set_origin(&mut self.card.store.streams.driver);
                }
                self.active.push(on_gpu);
            }
            // A message about a run that is over here comes from a GPU that has yet to notice that it stopped.
            Message::About(run, message) => {
                if let Some(on_gpu) = self.active.iter_mut().find(|on_gpu| on_gpu.lent.id == run) {
                    on_gpu.hear(message);
                }
            }
            Message::Fetch(segments, reply) => self.fetches.push((segments, reply)),
            Message::Release(buffer) => self.card.store.release(buffer),
            Message::Look => {}
            Message::Exit => self.is_exiting = true,
        }
    }

    /// Does all that can be done without waiting, and says whether there was anything.
    fn step(&mut self) -> Result<bool, Fault> {
        let mut moved = false;
        // Runs take turns to go first.
        let turn = self.active.len().min(1);
        self.active.rotate_left(turn);
        for on_gpu in &mut self.active {
            moved |= on_gpu.issue_some(&mut self.card)?;
        }
        let store = &mut self.card.store;
        for segment in self.fetches.iter().flat_map(|(segments, _)| segments) {
            // SAFETY: the graph's owner waits until the sender is dropped, which is after the download.
            moved |= unsafe { store.send_home(segment, Destination::Fetch, D::QUEUES.down) }?;
        }
        if self.is_exiting && self.fetches.is_empty() && store.is_idle() {
            moved |= store.spill_all()?;
        }
        moved |= store.advance()?;
        // While more is to come, the events that are recorded anyway are enough.
        let more_is_coming =
            !self.active.is_empty() && self.active.iter().all(|on_gpu| on_gpu.has_more_to_issue);
        if !more_is_coming {
            store.streams.record_ends()?;
        }
        store.streams.driver.flush(more_is_coming)?;
        if store.streams.poll()? {
            moved = true;
            store.advance()?;
        }
        store.trim();
        self.settle();
        if !self.fetches.is_empty() {
            let here: Arc<dyn Holder> = self.mailbox.clone();
            self.fetches
                .retain(|(segments, _)| segments.iter().any(|segment| segment.location().is_on(&here)));
        }
        Ok(moved)
    }

    fn settle(&mut self) {
        for (run, launch) in self.card.store.downloaded.drain(..) {
            let waiting = self.active.iter_mut().filter(|on_gpu| on_gpu.lent.id == run);
            waiting.for_each(|on_gpu| on_gpu.settled_parts.push(launch));
        }
        self.active.iter_mut().for_each(|on_gpu| on_gpu.settle(&mut self.card));
    }

    /// After a failed call, nothing in flight can be trusted to have happened.
    fn give_up(&mut self, fault: Fault) {
        self.card.store.abandon();
        self.active.iter_mut().for_each(|on_gpu| on_gpu.fail_all(&fault));
        self.fetches.drain(..).for_each(|(_, reply)| _ = reply.send(fault.clone()));
        if self.is_exiting {
            self.card.store.keep_only(|_| false);
        }
        self.settle();
    }
}
