//! A run as it goes, on standard error: a live view on a terminal, and plain lines elsewhere.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use runner::{Event, Failure};
use taskgraph::Status;

use crate::terminal::{count, label, padded, seconds, warning};

const REFRESH: Duration = Duration::from_millis(40);
const LISTED_TASKS: usize = 10;
const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 8 << 10;
const LINE_WIDTH: usize = 400;

/// How much is shown. Failures and warnings always are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Quiet,
    /// The live view on a terminal, and nothing elsewhere.
    LiveOnly,
    /// The live view on a terminal, and a line for each start and end elsewhere.
    Usual,
    /// Also says why each task starts.
    WithReasons,
}

pub struct Progress {
    /// The live view.
    bar: Option<ProgressBar>,
    plain: bool,
    why: bool,
    total: usize,
    done: usize,
    failed: usize,
    /// Each with its device, oldest first.
    running: Vec<(String, String, Instant)>,
    /// Those that wait in a batch system's queue.
    queued: std::collections::HashSet<String>,
    time_left: Option<f64>,
    /// Lines to print at the next refresh. A write per task would slow a run of short ones.
    lines: String,
    refreshed: Instant,
}

impl Progress {
    pub fn new(style: Style) -> Self {
        let template = "{elapsed_precise} {bar:24.cyan/dim} {pos}/{len}{msg}";
        let bar = ProgressBar::new(0).with_style(
            ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─"),
        );
        let bar = Some(bar).filter(|bar| style != Style::Quiet && !bar.is_hidden());
        Self {
            plain: bar.is_none() && matches!(style, Style::Usual | Style::WithReasons),
            bar,
            why: style == Style::WithReasons,
            total: 0,
            done: 0,
            failed: 0,
            running: Vec::new(),
            queued: Default::default(),
            time_left: None,
            lines: String::new(),
            refreshed: Instant::now(),
        }
    }

    pub fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Queued { task } => {
                if self.plain {
                    self.line(format!("queue {task}"));
                }
                self.queued.insert(task.into());
            }
            Event::Started { task, device, reason } => {
                self.queued.remove(task);
                if self.bar.is_some() {
                    self.running.push((task.into(), device.into(), Instant::now()));
                }
                match reason.filter(|_| self.why) {
                    Some(reason) => self.line(format!("start {task} on {device}: {reason}")),
                    None if self.plain => self.line(format!("start {task} on {device}")),
                    None => {}
                }
            }
            Event::Ended { task, device, attempt } => {
                self.queued.remove(task);
                self.running.retain(|(name, ..)| name != task);
                let took = seconds(attempt.end - attempt.start);
                if let Some(failure) = &attempt.failure {
                    return self.show_failure(&format!("{task} on {device} after {took}"), failure);
                }
                self.done += usize::from(attempt.status == Status::Succeeded);
                if self.plain && attempt.status == Status::Succeeded {
                    let left = self.time_left.filter(|&left| left >= 1.0 && self.done < self.total);
                    let left =
                        left.map(|left| format!(", {} left", seconds(left.round()))).unwrap_or_default();
                    self.line(format!("[{}/{}] {task} took {took}{left}", self.done, self.total));
                }
            }
            Event::Restored { task, reason } => match reason {
                Some(reason) if self.why => self.line(format!("restored {task}: {reason}")),
                _ if self.plain => self.line(format!("restored {task}")),
                _ => {}
            },
            Event::Warning(text) => {
                self.lines += &warning(text);
                // Planning or a command's output may come next, and take a while.
                self.print_lines();
            }
            Event::Stopping => {
                self.line("stopping the running commands; press Ctrl-C again to kill them".into())
            }
            Event::Waiting { time_left, total } => {
                (self.time_left, self.total) = (time_left, total);
                if self.refreshed.elapsed() >= REFRESH {
                    self.refresh();
                }
            }
            _ => {}
        }
    }

    /// Lets `print` write to the terminal without the live view in its way.
    pub fn around<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) if self.total > 0 => bar.suspend(print),
            _ => print(),
        }
    }

    fn print_lines(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        if !lines.is_empty() {
            // A closed standard error is no reason to abandon running commands.
            self.around(|| _ = std::io::stderr().write_all(lines.as_bytes()));
        }
    }

    fn line(&mut self, text: String) {
        let is_safe = text.len() <= LINE_WIDTH && !text.contains(char::is_control);
        self.lines += &if is_safe { text } else { label(&text, LINE_WIDTH) };
        self.lines.push('\n');
    }

    fn show_failure(&mut self, what: &str, failure: &Failure) {
        let verdict = if failure.retried { style("retrying").yellow() } else { style("failed").red().bold() };
        let _ = write!(self.lines, "{}: ", verdict.for_stderr());
        let alone = if failure.had_shared && failure.retried {
            "; it shared its GPU, and gets one to itself"
        } else {
            ""
        };
        self.line(format!("{what}: {}{alone}", failure.cause));
        self.failed += usize::from(!failure.retried);
        if let Some(command) = failure.command.as_ref().filter(|_| !failure.retried) {
            for (number, line) in command.lines().take(TAIL_LINES).enumerate() {
                self.line(format!(
                    "  {} {}",
                    if number == 0 { '$' } else { '>' },
                    line.replace('\t', "    ")
                ));
            }
        }
        if let Some((log, offset)) = failure.log.as_ref().filter(|_| !failure.retried) {
            last_lines(log, *offset)
                .unwrap_or_default()
                .into_iter()
                .for_each(|line| self.line(format!("  | {line}")));
            self.line(format!("  log: {}", log.display()));
        }
    }

    fn refresh(&mut self) {
        self.refreshed = Instant::now();
        self.print_lines();
        let Some(bar) = &self.bar else { return };
        let mut text = String::new();
        if self.failed > 0 {
            let _ = write!(text, ", {}", style(format!("{} failed", self.failed)).red().for_stderr());
        }
        if !self.queued.is_empty() {
            let _ = write!(text, ", {} queued", self.queued.len());
        }
        if let Some(left) = self.time_left {
            let _ = write!(text, ", {} left", seconds(left.ceil()));
        }
        let (rows, columns) = console::Term::stderr().size();
        let listed = LISTED_TASKS.min(usize::from(rows).saturating_sub(4));
        for (task, device, since) in self.running.iter().take(listed) {
            let name = label(task, usize::from(columns).saturating_sub(20));
            let _ = write!(text, "\n{} {} {name}", clock(since.elapsed()), padded(device, 6));
        }
        if self.running.len() > listed {
            let _ = write!(text, "\n         and {}", count(self.running.len() - listed, "other"));
        }
        if (bar.position(), bar.length(), &bar.message())
            != (self.done as u64, Some(self.total as u64), &text)
        {
            bar.set_length(self.total as u64);
            bar.set_message(text);
            bar.set_position(self.done as u64);
            // The bar's own rate limit may have dropped that, and the next change can be a second away.
            bar.force_draw();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
        self.refresh();
    }
}

fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// The end of a log, as a terminal would have left it, without colours.
fn last_lines(log: &Path, offset: u64) -> std::io::Result<Vec<String>> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES).max(offset)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = console::strip_ansi_codes(&text);
    let lines: Vec<_> = text.trim_end().lines().collect();
    let shown =
        |line: &&str| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or("").replace('\t', "    ");
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(shown).collect())
}
