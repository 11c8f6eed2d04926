//! `hetsched map`.

mod args;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use map::{Counts, Sinks};
use runner::{Ending, Signals};

pub use self::args::Args;
use super::run::progress::{Progress, Style};
use crate::exit::{self, Outcome};
use crate::terminal::{count, warn};

pub fn main(args: Args, json: bool) -> Outcome {
    let signals = Signals::catch()?;
    let is_dry = args.dry_run;
    let style = if args.quiet || is_dry { Style::Quiet } else { Style::LiveOnly };
    let is_quiet = args.quiet;
    let map = args.into_map()?;
    if std::env::var("PARALLEL").is_ok_and(|options| !["", "--will-cite"].contains(&options.trim())) {
        warn("the options in $PARALLEL are not used");
    }
    let view = View(Arc::new(Mutex::new(Some(Progress::new(style)))));
    let sinks = Sinks {
        // With `--json`, standard output is kept for that.
        output: if json { view.sharing(io::stderr()) } else { view.sharing(io::stdout()) },
        errors: view.sharing(io::stderr()),
        json: json.then(|| view.sharing(io::stdout())),
    };
    if is_dry {
        return Ok(match map::list(&map, sinks, &mut warn) {
            Ok(()) => ExitCode::SUCCESS,
            // A reader such as `head` has seen all it wants of the list.
            Err(map::Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => {
                ExitCode::SUCCESS
            }
            Err(error) => report(&error),
        });
    }
    let ended = map::run(&map, sinks, &signals, &mut |event| {
        view.with(|progress| progress.iter_mut().for_each(|progress| progress.show(event)));
    });
    view.with(|progress| *progress = None);
    let outcome = match ended {
        Ok(outcome) => outcome,
        Err(error) => return Ok(report(&error)),
    };
    let status = outcome.error.as_ref().map(report);
    if outcome.ending != Ending::Succeeded {
        let _ = writeln!(io::stderr(), "{}; add --resume to run only the rest", summary(outcome.counts));
    } else if !is_quiet && outcome.counts.succeeded == 0 && outcome.counts.skipped > 0 {
        let _ = writeln!(io::stderr(), "{}", summary(outcome.counts));
    }
    Ok(match outcome.ending {
        Ending::Succeeded => ExitCode::SUCCESS,
        Ending::Failed => status.unwrap_or(exit::FAILED.into()),
        Ending::Interrupted => exit::INTERRUPTED.into(),
    })
}

/// Unlike for other commands, a reader that has left is a failure: items have not run, or their results are lost.
fn report(error: &map::Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::from(if error.is_bad_input() { exit::BAD_INPUT } else { exit::FAILED })
}

fn summary(counts: Counts) -> String {
    let counts = [
        (counts.succeeded, "succeeded"),
        (counts.skipped, "done before"),
        (counts.failed, "failed"),
        (counts.stopped, "stopped"),
        (counts.not_run, "not run"),
    ];
    let total: u64 = counts.iter().map(|(number, _)| number).sum();
    let parts =
        counts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}"));
    format!("{}: {}", count(total as usize, "item"), Vec::from_iter(parts).join(", "))
}

/// The live view, which the thread that prints must keep out of the way of.
#[derive(Clone)]
struct View(Arc<Mutex<Option<Progress>>>);

impl View {
    fn with<T>(&self, act: impl FnOnce(&mut Option<Progress>) -> T) -> T {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn sharing(&self, stream: impl Write + IsTerminal + Send + 'static) -> Box<dyn Write + Send> {
        if stream.is_terminal() { Box::new(Beside { view: self.clone(), stream }) } else { Box::new(stream) }
    }
}

/// A terminal that also shows the live view.
struct Beside<W> {
    view: View,
    stream: W,
}

impl<W: Write> Write for Beside<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut write = || self.stream.write_all(bytes).and_then(|()| self.stream.flush());
        self.view.with(|progress| match progress {
            // The view would be drawn over a line that is not ended, so it goes.
            Some(_) if !bytes.ends_with(b"\n") => {
                *progress = Some(Progress::new(Style::Quiet));
                write()
            }
            Some(progress) => progress.around(write),
            None => write(),
        })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
