//! A map from its first item to its outcome.
//!
//! Four threads share the work, and what passes between them is bounded:
//!
//! | Thread | Does |
//! |---|---|
//! | input | reads jobs ahead, and looks them up in the record |
//! | the caller's | runs the engine |
//! | pipes | moves blocks into commands, and their output into the spool |
//! | output | prints each item in its turn, and then notes it as done |

mod description;
mod feed;
mod intake;
mod job;
mod launcher;
mod results;
mod source;
mod tasks;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use runner::{Ending, Engine, Event, Model, Planner, Policy, Signals, Summary};
use taskgraph::Status;

use self::description::{Description, hardware, slots};
use self::feed::Feed;
use self::intake::Intake;
use self::job::JobReader;
use self::launcher::Launcher;
use self::results::Results;
use self::source::Items;
use crate::command::{Clashes, Template};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::output::{Joblog, JsonDocument, JsonItem, Printer, Writer};
use crate::sources::Source;
use crate::state::{Folder, Mark, Record, Seen};
use crate::{Counts, Map, Outcome, Running, Share, Sinks};

/// After the first item of a stream, the first plan waits this long for more, so that it can put long ones first.
const FIRST_BATCH: Duration = Duration::from_millis(20);

/// A map whose sources and record are open.
struct Opened {
    reader: JobReader,
    tag: Option<Template>,
    folder: Folder,
    /// Where the command's record lies.
    home: PathBuf,
}

fn open(map: &Map, is_dry: bool, warn: &mut dyn FnMut(&str)) -> Result<Opened> {
    let (input, template) = Input::open(map.line.clone(), &map.reading, slots(&map.running))?;
    let tag = map.printing.tag.as_ref().map(|tag| Template::plain(tag, input.columns())).transpose()?;
    let folder = Folder::current()?;
    let home = Record::home(&map.state, template.line());
    // Users of GNU parallel delete the log to start afresh.
    let resumes = map.resume && map.printing.joblog.as_deref().is_none_or(Joblog::exists);
    let mut record = match Record::open(&home, &folder, !is_dry) {
        Ok(record) => record,
        Err(error) if map.resume => return Err(error),
        Err(error) => {
            warn(&format!("{error}; --resume will not know of this run"));
            Record::temporary(&folder)?
        }
    };
    let is_read_plainly =
        map.reading.share == Share::One && map.reading.column_separator.is_none() && !map.reading.has_header;
    record.trusts_journal = is_read_plainly && template.has_only_first_placeholders();
    let record = Arc::new(record);
    let reader = JobReader {
        input,
        clashes: (!map.shared_names).then(|| Clashes::new(&template, record.clone(), resumes)),
        template: template.into(),
        record,
        resumes,
        repeats: (resumes || !is_dry).then(Seen::default),
        count: 0,
    };
    Ok(Opened { reader, tag, folder, home })
}

pub(crate) fn run(
    map: &Map,
    sinks: Sinks,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Outcome> {
    let Opened { reader, tag, folder, home } = open(map, false, &mut |text| observer(Event::Warning(text)))?;
    let Map { running, printing, .. } = map;
    let record = reader.record.clone();
    let has_json = sinks.json.is_some();
    let joblog = printing.joblog.as_ref().map(|path| Joblog::open(path, map.resume)).transpose()?;
    let unstarted = || Error::io("start a thread");
    let printer = Printer::start(Writer::new(sinks, joblog, record.clone(), printing.keep_order, map.resume));
    let launcher = Launcher::new(reader.template.clone(), folder.path, printing.by_line, running.retries);
    let mut items = Items {
        description: Description::new(reader.template.line(), running),
        launcher: launcher.map_err(unstarted())?,
        results: Results::new(printer.map_err(unstarted())?, printing, tag, has_json, map.resume),
        intake: Intake::new(Feed::start(reader, has_json).map_err(unstarted())?, running.delay),
        tasks: Default::default(),
        keeps_order: slots(running) == 1 || !running.halt.is_never() || map.reading.share.is_piped(),
        halt: running.halt,
        is_halted: false,
        notices: Default::default(),
        positions: 0,
        error: None,
    };
    let is_listed = map.line.sources().all(|source| matches!(source, Source::List(_)));
    items.await_first(if is_listed { Duration::MAX } else { FIRST_BATCH });
    items.intake.feed.check()?;
    let mut summary = None;
    if items.tasks.has_due() {
        summary = Some(carry_out(&mut items, running, &record, &home, signals, observer)?);
    }
    Ok(conclude(items, summary, &record, signals, running.grace))
}

fn carry_out(
    items: &mut Items,
    running: &Running,
    record: &Record,
    home: &Path,
    signals: &Signals,
    observer: &mut dyn FnMut(Event<'_>),
) -> Result<Summary> {
    let warn = &mut |text: &str| observer(Event::Warning(text));
    let mark = Mark::take(home);
    let too_many = mark.as_ref().and_then(Mark::too_many);
    // Which items took too much is not known. The first to succeed may be a small one, so fewer run after it too.
    let at_a_time = too_many.map_or(usize::MAX, |count| (count / 2).max(1)).min(slots(running));
    if too_many.is_some() {
        warn(&format!(
            "the kernel killed the last map for lack of memory; items run alone until one has been measured, \
             and then at most {at_a_time} at a time"
        ));
    }
    if let Some(mark) = &mark {
        let waiting = if items.intake.has_more() { usize::MAX } else { items.tasks.open().len() };
        // A map goes on without it.
        let _ = mark.set(at_a_time.min(waiting));
    }
    let site = hardware(running, at_a_time, warn).open(None, mark.as_ref().map(|mark| &mark.file), warn)?;
    let target = site.target();
    items.results.machine = target.machine.clone();
    let gpu_use = items.description.gpu_use(home);
    let typical = items.description.lesson(record.typical()?);
    let shortage = too_many.map(|_| items.description.shortage());
    let model = Model::new(target, typical.into_iter().chain(shortage), &gpu_use);
    let policy = Policy { keep_going: true, grace: running.grace };
    Ok(Engine::plan(items, site, model, Planner::default())?
        .run(items, gpu_use, policy, signals, observer)?)
}

/// Prints what is left to print.
fn conclude(
    mut items: Items,
    summary: Option<Summary>,
    record: &Record,
    signals: &Signals,
    grace: Duration,
) -> Outcome {
    let has_met_goal = items.halt.is_goal() && items.is_halt_met();
    items.give_up();
    let typical = items.results.typical();
    let counts = Counts { skipped: items.intake.feed.skipped(), ..items.results.counts };
    // After a signal, a reader that does not read is not waited for.
    let mut interrupted = None;
    let printed = items.results.printer.finish(|| {
        signals.interrupts() > 1
            || (signals.interrupts() > 0 && interrupted.get_or_insert_with(Instant::now).elapsed() >= grace)
    });
    let stored = typical.map_or(Ok(()), |usage| record.set_typical(usage));
    let errors = [
        printed.err(),
        items.error,
        summary.and_then(|summary| summary.error).map(Error::from),
        items.intake.feed.check().err(),
        stored.err(),
    ];
    let error = errors.into_iter().flatten().next();
    let ending = if signals.interrupts() > 0 {
        Ending::Interrupted
    } else if error.is_some() || (counts.failed > 0 && !has_met_goal) {
        Ending::Failed
    } else {
        Ending::Succeeded
    };
    Outcome { ending, counts, error }
}

pub(crate) fn list(map: &Map, sinks: Sinks, warn: &mut dyn FnMut(&str)) -> Result<()> {
    let Opened { mut reader, tag, .. } = open(map, true, warn)?;
    let slots = slots(&map.running) as u64;
    let cores = map.running.cores.map_or(1, u32::from);
    let unwritten = || Error::io("write the output");
    let mut output = BufWriter::new(sinks.output);
    let mut json = sinks.json.map(JsonDocument::new);
    while let Some(job) = reader.next_job()? {
        if let Some(json) = &mut json {
            let status = if job.is_done { Status::UpToDate } else { Status::NotRun };
            json.add(&JsonItem::unstarted(&job.name, status).written()).map_err(unwritten())?;
        }
        if job.is_done {
            continue;
        }
        let filling = job.filling(((job.number - 1) % slots) as usize + 1, cores);
        let line = reader.template.fill(filling).map_err(|error| error.to_string());
        match job.claims.clash.clone().map_or(line, Err) {
            Ok(line) => {
                let tag = tag.as_ref().map(|tag| [tag.fill_plainly(filling), b"\t".into()].concat());
                output.write_all(&tag.unwrap_or_default()).map_err(unwritten())?;
                writeln!(output, "{line}").map_err(unwritten())?;
            }
            Err(cause) => warn(&format!("`{}` would fail: {cause}", job.name)),
        }
    }
    output.flush().map_err(unwritten())?;
    json.map_or(Ok(()), JsonDocument::finish).map_err(unwritten())
}
