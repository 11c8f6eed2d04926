//! A graph of stages that each item of an input passes through.

mod flow;
mod gate;
mod values;

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;

pub(crate) use self::flow::run;
use self::values::{Fetched, Slot};
pub use self::values::{Inputs, Stage};
use crate::BoxError;

const MAX_IN_FLIGHT: usize = 65_536;
const MAX_STAGES: usize = 1024;

/// Reads the next item into a slot, and says whether there was one.
type Reader<'env> = Box<dyn Fn(Slot) -> bool + Send + Sync + 'env>;
type Body<'env> = Box<dyn Fn(Slot) -> Result<(), BoxError> + Send + Sync + 'env>;

/// The state of a serial stage. Nobody ever waits for its lock, and no other stage reads its cache lines.
struct OneAtATime<T>(CachePadded<Mutex<T>>);

impl<T> OneAtATime<T> {
    fn new(state: T) -> Self {
        Self(Mutex::new(state).into())
    }

    fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Definition<'env> {
    /// `None` for the input, which is the first stage.
    body: Option<Body<'env>>,
    is_serial: bool,
    added: &'static Location<'static>,
    /// The stages that wait for this one, for the same item. They may repeat.
    successors: Vec<usize>,
    /// Those that borrow its result.
    readers: Vec<usize>,
    waits: u32,
}

/// Stages that every item of an input passes through, with several items in flight.
/// [`Executor::stream`](crate::Executor::stream) runs it.
///
/// A stage names the earlier ones whose results it needs: `&stage` gives it a `&T`, `stage` gives it
/// the `T`, and a tuple gives it several. Stages of one item that do not need each other run at once.
///
/// ```
/// use executor::{Executor, Stream};
///
/// let mut lengths = Vec::new();
/// let (mut stream, line) = Stream::new("one\nthree\nfive".lines(), 8);
/// let length = stream.parallel(&line, |line| Ok(line.len()));
/// stream.serial((line, length), |(line, length)| Ok(lengths.push(format!("{line} {length}"))));
/// Executor::new()?.stream(stream)?;
/// assert_eq!(lengths, ["one 3", "three 5", "five 4"]);
/// # Ok::<(), executor::Error>(())
/// ```
pub struct Stream<'env> {
    id: u64,
    in_flight: usize,
    reader: Reader<'env>,
    stages: Vec<Definition<'env>>,
    /// The first mistake in building.
    mistake: Option<String>,
}

impl<'env> Stream<'env> {
    /// A stream over `items`, and the stage whose result is the item.
    ///
    /// The input is read one item at a time, and only while fewer than `in_flight` items are unfinished.
    #[track_caller]
    pub fn new<I>(items: I, in_flight: usize) -> (Self, Stage<I::Item>)
    where
        I: IntoIterator<IntoIter: Send + 'env, Item: Send + 'env>,
    {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let is_valid = (1..=MAX_IN_FLIGHT).contains(&in_flight);
        let mistake = (!is_valid)
            .then(|| format!("a stream has 1 to {MAX_IN_FLIGHT} items in flight, not {in_flight}"));
        let (id, in_flight) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), if is_valid { in_flight } else { 1 });
        let input = Stage::new(id, 0, in_flight);
        let (items, results) = (OneAtATime::new(items.into_iter()), input.results());
        // SAFETY: the reader is given a slot that no item is using.
        let reader =
            Box::new(move |slot| items.get().next().map(|item| unsafe { results.put(slot, item) }).is_some());
        let stages = vec![Definition::new(true)];
        (Self { id, in_flight, reader, stages, mistake }, input)
    }

    /// Adds a stage that may work on many items at once, in any order.
    #[track_caller]
    pub fn parallel<I, T, F>(&mut self, inputs: I, body: F) -> Stage<T>
    where
        I: Inputs<Connection: 'env>,
        T: Send + 'env,
        F: for<'a> Fn(Fetched<'a, I::Connection>) -> Result<T, BoxError> + Send + Sync + 'env,
    {
        self.add(inputs, false, body)
    }

    /// Adds a stage that gets the items one at a time, in the order of the input.
    #[track_caller]
    pub fn serial<I, T, F>(&mut self, inputs: I, body: F) -> Stage<T>
    where
        I: Inputs<Connection: 'env>,
        T: Send + 'env,
        F: for<'a> FnMut(Fetched<'a, I::Connection>) -> Result<T, BoxError> + Send + 'env,
    {
        let body = OneAtATime::new(body);
        self.add(inputs, true, move |inputs| body.get()(inputs))
    }

    #[track_caller]
    fn add<I: Inputs<Connection: 'env>, T: Send + 'env>(
        &mut self,
        inputs: I,
        is_serial: bool,
        body: impl for<'a> Fn(Fetched<'a, I::Connection>) -> Result<T, BoxError> + Send + Sync + 'env,
    ) -> Stage<T> {
        let index = self.stages.len();
        let stage = Stage::new(self.id, index, self.in_flight);
        self.stages.push(Definition::new(is_serial));
        if index > MAX_STAGES {
            self.mistake.get_or_insert(format!("a stream has at most {MAX_STAGES} stages"));
        }
        let (connection, results) = (
            inputs.connect(&mut |stream, source, takes| self.connect(stream, source, takes)),
            stage.results(),
        );
        // SAFETY: a body runs once for each item, in a stream with no mistake. `connect` has put it
        // after the stages that it names, and a stage that takes a result after all who borrow it.
        self.stages[index].body = Some(Box::new(move |slot| unsafe {
            results.put(slot, body(values::Fetch::fetch(&connection, slot))?);
            Ok(())
        }));
        stage
    }

    /// Orders the last stage after `source`.
    fn connect(&mut self, stream: u64, source: usize, takes: bool) {
        let stage = self.stages.len() - 1;
        if stream != self.id {
            let problem = format!("{} names a stage of another stream", self.name(stage));
            self.mistake.get_or_insert(problem);
            return;
        }
        let mut before = vec![source];
        match takes {
            true => before.append(&mut self.stages[source].readers),
            false => self.stages[source].readers.push(stage),
        }
        for earlier in before {
            self.stages[earlier].successors.push(stage);
            self.stages[stage].waits += 1;
        }
    }

    fn name(&self, stage: usize) -> String {
        format!("stage {stage} at {}", self.stages[stage].added)
    }
}

impl Definition<'_> {
    #[track_caller]
    fn new(is_serial: bool) -> Self {
        Self {
            body: None,
            is_serial,
            added: Location::caller(),
            successors: Vec::new(),
            readers: Vec::new(),
            waits: 0,
        }
    }
}

impl fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("stages", &self.stages.len())
            .field("in_flight", &self.in_flight)
            .finish_non_exhaustive()
    }
}
