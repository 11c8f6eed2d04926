#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cancels;
mod feed;
mod guest;
mod guests;
mod joining;
mod source;
mod tasks;
mod values;

use std::cell::RefCell;
use std::time::Instant;

use runner::{Event, Helm, Model, Options, Outcome, PipelineSource, RunEngine, Summary};
use steering::{Answer, Caller, POLL, Phase, Presence, Report, Request};

use self::cancels::Cancels;
use self::feed::Feed;
pub use self::feed::relayed;
use self::guests::Guests;
pub use self::joining::request_to_join;
use self::source::SteeredSource;
use self::tasks::Tasks;
pub use self::values::{overrides_of, values_of};

type Result<T> = std::result::Result<T, runner::Error>;

/// What a run needs to answer other commands.
#[derive(Clone, Copy, Debug)]
pub struct Steering<'a> {
    /// Where their requests arrive.
    pub presence: &'a Presence,
    /// What a run that has joined is to print of its outcome.
    pub report: fn(&Outcome) -> Report,
}

impl Helm for Steering<'_> {
    fn note_checked(&self) {
        self.presence.enter(Phase::Running);
    }

    fn steer(
        &self,
        source: &mut PipelineSource,
        options: &Options<'_>,
        observer: &mut dyn FnMut(Event<'_>),
        run: RunEngine<'_>,
    ) -> Result<Summary> {
        let feed = RefCell::new(Feed::default());
        let requests = Requests {
            steering: *self,
            feed: &feed,
            watchers: Vec::new(),
            cancels: Cancels::new(self.presence.cancelled.take()),
            guests: Guests::new(options, *self),
            next_look: Instant::now(),
        };
        let mut steered = SteeredSource { tasks: Tasks::new(source), requests };
        let summary = run(&mut steered, &mut |event| {
            feed.borrow_mut().hear(event);
            observer(event);
        })?;
        let SteeredSource { mut tasks, mut requests } = steered;
        requests.pass_on_updates();
        requests.cancels.answer(&tasks);
        requests.guests.answer_all(&mut tasks, &summary);
        Ok(summary)
    }
}

/// The requests that are being answered.
struct Requests<'a> {
    steering: Steering<'a>,
    feed: &'a RefCell<Feed>,
    watchers: Vec<Caller>,
    cancels: Cancels,
    guests: Guests<'a>,
    next_look: Instant,
}

impl Requests<'_> {
    fn look(&mut self, tasks: &mut Tasks<'_>, model: &Model, is_halted: bool) -> Result<()> {
        if Instant::now() < self.next_look {
            return Ok(());
        }
        self.pass_on_updates();
        for (request, mut caller) in self.steering.presence.calls() {
            match request {
                Request::Watch => {
                    for update in self.feed.borrow().present() {
                        caller.answer(&Answer::Update(update));
                    }
                    caller.flush();
                    self.watchers.push(caller);
                }
                Request::Cancel(targets) => self.cancels.begin(tasks, targets, caller),
                Request::CancelIfKnown(targets) => self.cancels.begin_known(tasks, targets, caller),
                Request::Join(join) => self.guests.add_applicant(*join, caller),
            }
        }
        let looked = self.guests.look(tasks, model, &self.feed.borrow(), is_halted);
        self.cancels.answer(tasks);
        self.watchers.retain(Caller::is_there);
        self.feed.borrow_mut().is_wanted = !self.watchers.is_empty() || self.guests.is_any();
        self.next_look = Instant::now() + POLL;
        looked
    }

    fn pass_on_updates(&mut self) {
        let updates = self.feed.borrow_mut().take();
        self.guests.pass_on(&updates);
        for watcher in &mut self.watchers {
            for update in &updates {
                watcher.answer(&Answer::Update(update.clone()));
            }
            watcher.flush();
        }
    }
}
