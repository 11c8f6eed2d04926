//! Doing what other commands ask of a pipeline's run.
//!
//! | Module | Its job |
//! |---|---|
//! | `source` | The source that the engine sees, which looks for requests as each round begins |
//! | `tasks` | The pipeline's tasks, under indices that stay the same when it is fanned out anew |
//! | `cancels` | Requests to cancel |
//! | `guests` | Second runs: following their targets, and taking back what they added |
//! | `joining` | Whether a second run only adds tasks |
//! | `feed` | What a live view elsewhere is told |

mod cancels;
mod feed;
mod guests;
mod joining;
mod source;
mod tasks;

use std::cell::RefCell;
use std::time::Instant;

use steering::{Answer, Caller, POLL, Request};

use self::cancels::Cancels;
use self::feed::Feed;
use self::guests::Guests;
use self::source::SteeredSource;
use self::tasks::Tasks;
use crate::engine::Summary;
use crate::error::Result;
use crate::events::Event;
use crate::model::Model;
use crate::options::{Options, Steering};
use crate::run::PipelineSource;
use crate::source::Source;

/// Has `run` see a source's tasks through, and answers requests meanwhile. Also tells whether the run's own
/// targets are done.
pub(crate) fn during(
    source: &mut PipelineSource,
    options: &Options<'_>,
    observer: &mut dyn FnMut(Event<'_>),
    run: impl FnOnce(&mut dyn Source, &mut dyn FnMut(Event<'_>)) -> Result<Summary>,
) -> Result<(Summary, bool)> {
    let Some(steering) = options.steering else {
        return Ok((run(source, observer)?, source.work.is_complete()));
    };
    let feed = RefCell::new(Feed::default());
    let requests = Requests {
        steering,
        feed: &feed,
        watchers: Vec::new(),
        cancels: Cancels::default(),
        guests: Guests::new(options, steering),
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
    requests.guests.see_off(&mut tasks, &summary);
    let work = &mut source.work;
    let targets = &options.selection.targets;
    let is_complete = work.is_complete()
        || (!targets.is_empty()
            && rerun::steer::needed_by(work, targets)
                .is_ok_and(|own| own.iter().all(|&it| work.state(it).is_done())));
    Ok((summary, is_complete))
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
                Request::Join(join) => self.guests.knock(*join, caller),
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
