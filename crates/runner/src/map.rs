//! `map`: one command for each item, with no pipeline file. It is the same run, fed as it goes.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use pipeline::{Command, Each, Pipeline, Source, TaskSpec};
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::run::work::Work;
use crate::run::{Event, Options, Outcome, carry_out};
use crate::signals::Signals;
use crate::state::layout::Layout;
use crate::state::record::key;
use crate::state::{Access, Stored};
use crate::workflow::{Origin, Scope, Slot, Table, TaskIndex};

/// After the first item, the first plan waits this long for the rest, so that it can put long ones first.
const FIRST_BATCH: Duration = Duration::from_millis(20);

/// The items of a [`Map`].
pub enum MapItems {
    /// One item for each combination of these lists.
    Lists(Vec<Vec<String>>),
    /// One for each part of a stream that ends in this byte. Empty parts are passed over.
    Stream(Box<dyn BufRead + Send>, u8),
}

impl std::fmt::Debug for MapItems {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Lists(lists) => lists.fmt(f),
            Self::Stream(..) => f.write_str("Stream"),
        }
    }
}

/// A command to run for each item, in the current folder.
#[derive(Debug)]
pub struct Map {
    /// The command, with what it holds and its other keys. Its name and `each` are ignored.
    pub task: TaskSpec,
    /// The items.
    pub items: MapItems,
    /// Print items in the order that they came, and not as they end.
    pub keep_order: bool,
    /// The folder that holds what is learned of each command.
    pub state: PathBuf,
}

/// Runs a command for each item. Unless `options` force it, an item that has succeeded in this folder is skipped.
///
/// # Errors
/// As for [`crate::run`], and if an item is not UTF-8.
pub fn map(
    map: Map,
    options: &Options<'_>,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Outcome> {
    let Map { mut task, items, keep_order, state } = map;
    let fields = match &items {
        MapItems::Lists(lists) if lists.len() > 1 => lists.len(),
        _ => 0,
    };
    let scope = Scope { map: true, fields: fields > 0, ..Scope::default() };
    let (mut uses_stem, mut lines) = (false, Vec::new());
    for (_, command) in &mut task.run {
        if let Command::Shell(line) = command {
            uses_stem |= scope.uses(line, |slot| slot == Slot::Stem);
            if !scope.uses(line, Slot::needs_item) {
                *line = format!("{} {{}}", line.trim_end());
            }
            lines.push(line.clone());
        }
    }
    let line = lines.join("\n");
    task.name = scope.escape(&line);
    task.task_type = Some(line.clone());
    task.extras_mut().items = Some(Source::Plain(Each::List(Vec::new())).into());
    let mut pipeline = Pipeline::default();
    pipeline.tasks = vec![task];
    let folder = std::env::current_dir().map_err(Error::io("find the current folder"))?;
    let origin = Origin { salt: key(&folder.to_string_lossy()), map: Some(fields > 0), ..Origin::default() };
    let stored = Stored::without_file(Layout::new(state.join(format!("{:016x}", key(&line))), "map"));
    let access = if options.dry_run { Access::Read } else { Access::Shared };
    let work = Work::open(pipeline, stored, &options.overrides, access, Some(origin))?;
    let mut mapping = Mapping::new(items, keep_order, uses_stem, options.dry_run)?;
    carry_out(work, options, Some(&mut mapping), signals, observer)
}

/// What the engine does for `map` alone: take in items, and hand on what their commands print.
#[derive(Debug)]
pub(crate) struct Mapping {
    /// Items that were there from the start.
    listed: Option<Table>,
    /// Until it has ended.
    stream: Option<Receiver<Result<String>>>,
    /// Whether the first plan is to have every item.
    reads_all: bool,
    last_item: Instant,
    /// The item that has each stem, if the command uses them.
    stems: Option<FxHashMap<String, String>>,
    folder: tempfile::TempDir,
    /// The pair of files that each task prints into, by number. Pairs are used again, which is quicker than new ones.
    pairs: FxHashMap<TaskIndex, usize>,
    free_pairs: Vec<usize>,
    /// With `--keep-order`, the position of the next task to print.
    turn: Option<usize>,
}

impl Mapping {
    fn new(items: MapItems, keep_order: bool, uses_stem: bool, reads_all: bool) -> Result<Self> {
        let (listed, stream) = match items {
            MapItems::Lists(lists) => (Some(Table::of_lists(lists).map_err(Error::Invalid)?), None),
            MapItems::Stream(stream, end) => (None, Some(read_items(stream, end)?)),
        };
        Ok(Self {
            listed,
            stream,
            reads_all,
            last_item: Instant::now(),
            stems: uses_stem.then(FxHashMap::default),
            folder: tempfile::Builder::new()
                .prefix("hetsched-map-")
                .tempdir()
                .map_err(Error::io("make a temporary folder"))?,
            pairs: FxHashMap::default(),
            free_pairs: Vec::new(),
            turn: keep_order.then_some(0),
        })
    }

    /// Whether more items may come.
    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// Whether more may come any moment, as they have lately.
    pub fn is_awaiting_items(&self) -> bool {
        self.is_open() && self.last_item.elapsed() < Duration::from_secs(1)
    }

    /// Takes in the items for the first plan.
    pub fn await_items(&mut self, work: &mut Work) -> Result<()> {
        if let Some(table) = self.listed.take() {
            return self.add(work, table);
        }
        let (mut items, mut deadline) = (Vec::new(), None::<Instant>);
        while let Some(stream) = &self.stream {
            match deadline
                .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
            {
                Duration::ZERO => break,
                patience => match stream.recv_timeout(patience) {
                    Ok(item) => items.push(item?),
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => self.stream = None,
                },
            }
            deadline = deadline.or((!self.reads_all).then(|| Instant::now() + FIRST_BATCH));
        }
        self.add(work, Table::plain(items))
    }

    /// Takes in the items that have come.
    pub fn feed(&mut self, work: &mut Work) -> Result<()> {
        let mut items = Vec::new();
        while let Some(stream) = self.stream.as_ref().filter(|_| items.len() < work.workflow.len().max(1024))
        {
            match stream.try_recv() {
                Ok(item) => items.push(item?),
                Err(std::sync::mpsc::TryRecvError::Empty) => break,
                Err(std::sync::mpsc::TryRecvError::Disconnected) => self.stream = None,
            }
        }
        if items.is_empty() { Ok(()) } else { self.add(work, Table::plain(items)) }
    }

    fn add(&mut self, work: &mut Work, table: Table) -> Result<()> {
        for (label, stem) in table.items().filter_map(|item| Some((item.label(), item.value(Slot::Stem)?))) {
            let other = self.stems.as_mut().and_then(|stems| stems.insert(stem.into(), label.into()));
            if let Some(other) = other.filter(|other| other != label) {
                work.workflow.warnings.add(
                    "items that share a stem",
                    format!("`{other}` and `{label}` share the {{stem}} `{stem}`"),
                );
            }
        }
        let first = work.workflow.len();
        let linked = work.workflow.feed(table)?;
        self.last_item = Instant::now();
        work.take_in(first, linked)
    }

    /// The files for a task's standard output and error.
    pub fn files_for(&mut self, task: TaskIndex) -> (PathBuf, Option<PathBuf>) {
        let unused = self.pairs.len() + self.free_pairs.len();
        let pair = *self.pairs.entry(task).or_insert_with(|| self.free_pairs.pop().unwrap_or(unused));
        let [output, errors] = paths(self.folder.path(), pair);
        (output, Some(errors))
    }

    /// Drops what a task has printed so far, since its attempt is not to count.
    pub fn discard(&mut self, task: TaskIndex) {
        for path in self.pairs.get(&task).into_iter().flat_map(|&pair| paths(self.folder.path(), pair)) {
            // At worst it is printed after all.
            let _ = std::fs::write(path, "");
        }
    }

    /// Prints what a task that has ended for good printed, if its turn has come.
    pub fn ended(&mut self, task: TaskIndex, work: &Work, observer: &mut dyn FnMut(Event<'_>)) {
        if self.turn.is_none() && !work.workflow[task].state.is_open() {
            self.print(task, observer);
        }
        let is_over = |turn: &usize| {
            *turn < work.workflow.len() && !work.workflow[TaskIndex::new(*turn)].state.is_open()
        };
        while let Some(turn) = self.turn.filter(is_over) {
            self.print(TaskIndex::new(turn), observer);
            self.turn = Some(turn + 1);
        }
    }

    /// Prints what was held back for tasks that will not run now.
    pub fn print_rest(&mut self, observer: &mut dyn FnMut(Event<'_>)) {
        let mut tasks: Vec<_> = self.pairs.keys().copied().collect();
        tasks.sort_unstable();
        tasks.into_iter().for_each(|task| self.print(task, observer));
    }

    fn print(&mut self, task: TaskIndex, observer: &mut dyn FnMut(Event<'_>)) {
        if let Some(pair) = self.pairs.remove(&task) {
            let [output, errors] = paths(self.folder.path(), pair);
            observer(Event::Printed { output: &output, errors: &errors });
            self.free_pairs.push(pair);
        }
    }
}

fn paths(folder: &Path, pair: usize) -> [PathBuf; 2] {
    ["out", "err"].map(|extension| folder.join(format!("{pair}.{extension}")))
}

/// Reads a stream on a thread, so that commands start before it ends.
fn read_items(stream: Box<dyn BufRead + Send>, end: u8) -> Result<Receiver<Result<String>>> {
    let (sender, receiver) = channel();
    let item = move |(number, part): (usize, std::io::Result<Vec<u8>>)| {
        let mut part = part.map_err(Error::io("read the items"))?;
        part.pop_if(|last| *last == b'\r' && end == b'\n');
        let text = String::from_utf8(part)
            .map_err(|_| Error::Invalid(format!("item {number} is not UTF-8 text")))?;
        Ok(if number == 1 { text.trim_start_matches('\u{feff}').into() } else { text })
    };
    let read = move || {
        let items = (1..)
            .zip(stream.split(end))
            .map(item)
            .filter(|item: &Result<String>| !item.as_ref().is_ok_and(String::is_empty));
        // One more than the limit is enough to be refused.
        items.take(taskgraph::limits::TASKS + 1).try_for_each(|item| sender.send(item))
    };
    std::thread::Builder::new().spawn(read).map_err(Error::io("read the items"))?;
    Ok(receiver)
}
