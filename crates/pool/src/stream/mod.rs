//! A graph of stages that each item of an input passes through.

mod flow;
mod gate;
mod section;
mod stages;
mod values;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;

pub(crate) use self::flow::run;
use self::stages::{Action, Stages};
use self::values::{Fetch, Fetched};
pub use self::values::{Inputs, Stage};
use crate::BoxError;

const MAX_IN_FLIGHT: usize = 65_536;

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

/// Stages that every item of an input passes through, with several items in flight.
/// A pool's or an executor's [`stream`](crate::Pool::stream) runs it.
///
/// A stage names the earlier ones whose results it needs: `&stage` gives it a `&T`, `stage` gives it
/// the `T`, and a tuple gives it several. Stages of one item that do not need each other run at once.
/// Results that no stage takes are dropped when the item has passed its last stage.
///
/// ```
/// use pool::{Pool, Stream};
///
/// let mut lengths = Vec::new();
/// let (mut stream, line) = Stream::new("one\nthree\nfive".lines(), 8);
/// let length = stream.parallel(&line, |line| Ok(line.len()));
/// stream.serial((line, length), |(line, length)| Ok(lengths.push(format!("{line} {length}"))));
/// Pool::new()?.stream(stream)?;
/// assert_eq!(lengths, ["one 3", "three 5", "five 4"]);
/// # Ok::<(), pool::Error>(())
/// ```
pub struct Stream<'env> {
    id: u64,
    in_flight: usize,
    stages: Stages<'env>,
}

impl<'env> Stream<'env> {
    /// A stream over `items`, and the stage whose result is the item.
    ///
    /// The input is read one item at a time, and only while fewer than `in_flight` items are unfinished.
    #[track_caller]
    pub fn new<I>(items: I, mut in_flight: usize) -> (Self, Stage<I::Item>)
    where
        I: IntoIterator<IntoIter: Send + 'env, Item: Send + 'env>,
    {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut stages = Stages::default();
        if !(1..=MAX_IN_FLIGHT).contains(&in_flight) {
            stages.reject(format!("a stream has 1 to {MAX_IN_FLIGHT} items in flight, not {in_flight}"));
            in_flight = 1;
        }
        let mut stream = Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), in_flight, stages };
        let input = stream.next_stage();
        let items = OneAtATime::new(items.into_iter());
        let results = input.results.clone();
        let read = Action::Read(Box::new(move |_, into| {
            // SAFETY: a reader is given a slot that no item is using.
            let result = unsafe { results.get_mut(into) };
            *result = items.get().next();
            result.is_some()
        }));
        stream.stages.add(&input, read, &[]);
        (stream, input)
    }

    /// Adds a stage that may work on many items at once, in any order.
    #[track_caller]
    pub fn parallel<I, T, F>(&mut self, inputs: I, body: F) -> Stage<T>
    where
        I: Inputs<Connection: 'env>,
        T: Send + 'env,
        F: for<'a> Fn(Fetched<'a, I::Connection>) -> Result<T, BoxError> + Send + Sync + 'env,
    {
        self.add(inputs, false, move |inputs| body(inputs).map(Some))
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
        self.add(inputs, true, move |inputs| body.get()(inputs).map(Some))
    }

    /// Adds a parallel stage that may return `None`. The stages that need its result then leave that item out.
    #[track_caller]
    pub fn filter_map<I, T, F>(&mut self, inputs: I, body: F) -> Stage<T>
    where
        I: Inputs<Connection: 'env>,
        T: Send + 'env,
        F: for<'a> Fn(Fetched<'a, I::Connection>) -> Result<Option<T>, BoxError> + Send + Sync + 'env,
    {
        self.add(inputs, false, body)
    }

    /// Adds a parallel stage that returns any number of new items, which later stages get one by one.
    ///
    /// The new items keep their order, and are read as the input is: only while fewer than `in_flight` of
    /// them are unfinished. A stage that takes them cannot also take a result from before this one.
    ///
    /// ```
    /// use pool::{Pool, Stream};
    ///
    /// let mut long_words = Vec::new();
    /// let (mut stream, line) = Stream::new(["one three", "", "five six"], 4);
    /// let word = stream.flat_map(line, |line| Ok(line.split_whitespace()));
    /// let long = stream.filter_map(word, |word| Ok((word.len() > 3).then_some(word)));
    /// stream.serial(long, |word| Ok(long_words.push(word)));
    /// Pool::new()?.stream(stream)?;
    /// assert_eq!(long_words, ["three", "five"]);
    /// # Ok::<(), pool::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<I, T, F>(&mut self, inputs: I, body: F) -> Stage<T::Item>
    where
        I: Inputs<Connection: 'env>,
        T: IntoIterator<IntoIter: Send + 'env, Item: Send + 'env>,
        F: for<'a> Fn(Fetched<'a, I::Connection>) -> Result<T, BoxError> + Send + Sync + 'env,
    {
        let iterators = self.add(inputs, false, move |inputs| Ok(Some(body(inputs)?.into_iter())));
        let source = self.stages.len() - 1;
        let mut items = self.next_stage();
        items.name = iterators.name;
        let iterators = iterators.results;
        let results = items.results.clone();
        let read = Action::Read(Box::new(move |from, into| {
            // SAFETY: no stage can name the iterators, and one read runs at a time, after the stage that
            // made its iterator. It is given a slot that no item is using.
            let (iterator, result) = unsafe { (iterators.get_mut(from), results.get_mut(into)) };
            *result = iterator.as_mut().and_then(Iterator::next);
            result.is_some()
        }));
        self.stages.add(&items, read, &[(source, false)]);
        items
    }

    fn next_stage<T>(&self) -> Stage<T> {
        Stage::new(self.id, self.stages.len(), self.in_flight)
    }

    #[track_caller]
    fn add<I: Inputs<Connection: 'env>, T: Send + 'env>(
        &mut self,
        inputs: I,
        is_serial: bool,
        body: impl for<'a> Fn(Fetched<'a, I::Connection>) -> Result<Option<T>, BoxError> + Send + Sync + 'env,
    ) -> Stage<T> {
        let mut sources = Vec::new();
        let mut is_foreign = false;
        let connection = inputs.connect(&mut |stream, source, takes| {
            if stream == self.id {
                sources.push((source, takes));
            } else {
                is_foreign = true;
            }
        });
        let stage = self.next_stage();
        let results = stage.results.clone();
        // SAFETY: a body runs once for each item, in a stream with no mistake. `Stages::add` puts it
        // after the stages that it names, and a stage that takes a result after all who borrow it.
        let body = Box::new(move |slot| unsafe {
            *results.get_mut(slot) = match Fetch::fetch(&connection, slot) {
                Some(inputs) => body(inputs)?,
                None => None,
            };
            Ok(())
        });
        self.stages.add(&stage, Action::Call { body, is_serial }, &sources);
        if is_foreign {
            self.stages.reject_last("names a stage of another stream");
        }
        stage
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
