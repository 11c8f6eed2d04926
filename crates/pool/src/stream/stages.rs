//! The stages of a stream and the order among them, without their types.
//!
//! The input begins a *section*, and so does each `flat_map`. A section has items and slots of its
//! own, and its first stage is its *reader*. A reader waits, like a serial stage, for an item of the
//! section before, and has finished with that item when its iterator has ended.

use std::panic::Location;
use std::sync::{Arc, OnceLock};

use super::Stage;
use super::values::{AnyResults, Slot};
use crate::BoxError;

const MAX_STAGES: usize = 1024;

type Body<'env> = Box<dyn Fn(Slot) -> Result<(), BoxError> + Send + Sync + 'env>;
/// Reads the next item, from the iterator in the first slot into the second. Says whether there was one.
type Reader<'env> = Box<dyn Fn(Slot, Slot) -> bool + Send + Sync + 'env>;

pub(super) enum Action<'env> {
    Call { body: Body<'env>, is_serial: bool },
    Read(Reader<'env>),
}

pub(super) struct Definition<'env> {
    pub action: Action<'env>,
    /// The section whose items it has results for.
    pub section: usize,
    /// The stages that wait for this one, for the same item. They may repeat.
    pub successors: Vec<usize>,
    pub waits: u32,
    /// `None` if its results have no destructor.
    pub results: Option<Arc<dyn AnyResults + 'env>>,
    /// Whether a later stage takes its result.
    pub is_taken: bool,
    /// Its number as users count, for whom a `flat_map` is one stage.
    pub number: usize,
    /// Those that borrow its result.
    borrowers: Vec<usize>,
    name: Arc<OnceLock<String>>,
    added: &'static Location<'static>,
}

impl Definition<'_> {
    /// Whether items must come to it in their order.
    pub fn is_serial(&self) -> bool {
        match self.action {
            Action::Call { is_serial, .. } => is_serial,
            Action::Read(_) => self.section > 0,
        }
    }

    pub fn name(&self) -> String {
        self.name.get().cloned().unwrap_or_else(|| format!("stage {} at {}", self.number, self.added))
    }
}

#[derive(Default)]
pub(super) struct Stages<'env> {
    all: Vec<Definition<'env>>,
    /// By section: the one that its reader reads from.
    pub upstream: Vec<Option<usize>>,
    /// The first mistake in building, and the stage that it concerns.
    mistake: Option<(Option<usize>, String)>,
}

impl<'env> Stages<'env> {
    /// Adds a stage after its sources. With each comes whether its result is taken.
    #[track_caller]
    pub fn add<T: Send + 'env>(&mut self, stage: &Stage<T>, action: Action<'env>, sources: &[(usize, bool)]) {
        let index = self.all.len();
        let source_section = sources.first().map(|&(source, _)| self.all[source].section);
        let mut section = source_section.unwrap_or(0);
        if matches!(action, Action::Read(_)) {
            section = self.upstream.len();
            self.upstream.push(source_section);
        }
        let number = index + 1 - self.upstream.len();
        self.all.push(Definition {
            action,
            section,
            successors: Vec::new(),
            waits: 0,
            results: std::mem::needs_drop::<T>().then(|| stage.results.clone() as _),
            is_taken: false,
            number,
            borrowers: Vec::new(),
            name: stage.name.clone(),
            added: Location::caller(),
        });
        if number > MAX_STAGES {
            self.reject(format!("a stream has at most {MAX_STAGES} stages"));
        }
        for &(source, takes) in sources {
            if Some(self.all[source].section) != source_section {
                self.reject_last("names stages on both sides of a `flat_map`, whose items are not the same");
            }
            let mut before = vec![source];
            if takes {
                self.all[source].is_taken = true;
                before.append(&mut self.all[source].borrowers);
            } else {
                self.all[source].borrowers.push(index);
            }
            for earlier in before {
                self.all[earlier].successors.push(index);
                self.all[index].waits += 1;
            }
        }
    }

    pub fn reject(&mut self, problem: String) {
        self.mistake.get_or_insert((None, problem));
    }

    /// The stage's name is looked up later, because it has none yet.
    pub fn reject_last(&mut self, problem: &str) {
        self.mistake.get_or_insert((Some(self.all.len() - 1), problem.to_owned()));
    }

    pub fn mistake(&self) -> Option<String> {
        match self.mistake.as_ref()? {
            (Some(stage), problem) => Some(format!("{} {problem}", self.all[*stage].name())),
            (None, problem) => Some(problem.clone()),
        }
    }
}

impl<'env> std::ops::Deref for Stages<'env> {
    type Target = [Definition<'env>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}
