//! A run as it goes, on standard error: a live view on a terminal, and plain lines elsewhere.

use std::fmt::Write as _;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use runner::Event;
use steering::{Counts, Failure, Update};
use taskgraph::Status;

use super::log_tail::{LastLine, last_lines};
use crate::terminal::{count, label, padded, seconds, warning, widest};

const REFRESH: Duration = Duration::from_millis(40);
const LISTED_TASKS: usize = 10;
const TAIL_LINES: usize = 15;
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
    /// As usual, but where there is no live view the running tasks' last lines are printed as they change.
    Watch,
}

/// An attempt in the live view.
struct Running {
    task: String,
    device: String,
    /// When this process heard of it, and how old it was then.
    since: Instant,
    age: Duration,
    last_line: LastLine,
}

pub struct Progress {
    /// The live view.
    bar: Option<ProgressBar>,
    plain: bool,
    echoes: bool,
    why: bool,
    total: usize,
    done: usize,
    failed: usize,
    /// Oldest first.
    running: Vec<Running>,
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
            plain: bar.is_none() && matches!(style, Style::Usual | Style::WithReasons | Style::Watch),
            echoes: bar.is_none() && style == Style::Watch,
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
            Event::Queued { task } => self.queued(task),
            Event::Started { task, device, reason, log } => {
                self.started(task, device, reason.filter(|_| self.why).map(ToString::to_string));
                self.follow(task, device, log, Duration::ZERO);
            }
            Event::Ended { task, device, attempt } => {
                let failure = attempt.failure.as_ref().map(requests::relayed);
                self.ended(task, device, attempt.seconds(), attempt.status, failure);
            }
            Event::Restored { task, reason } => {
                self.restored(task, reason.filter(|_| self.why).map(ToString::to_string));
            }
            Event::Warning(text) => self.say(&warning(text)),
            Event::Notice(text) => self.notice(text),
            Event::Stopping => {
                self.line("stopping the running commands; press Ctrl-C again to kill them".into())
            }
            Event::Waiting { time_left, total } => {
                (self.time_left, self.total) = (time_left, total);
                self.refresh_if_due();
            }
            _ => {}
        }
    }

    /// Shows what has happened in another process.
    pub fn relay(&mut self, updates: Vec<Update>) {
        for update in updates {
            match update {
                Update::Queued(task) => self.queued(&task),
                Update::Started { task, device, reason, log, age } => {
                    self.started(&task, &device, reason.filter(|_| self.why));
                    let log = log.as_ref().map(|(path, offset)| (Path::new(path), *offset));
                    self.follow(&task, &device, log, Duration::try_from_secs_f64(age).unwrap_or_default());
                }
                Update::Ended { task, device, seconds, status, failure } => {
                    self.ended(&task, &device, seconds, status, failure)
                }
                Update::Restored { task, reason } => self.restored(&task, reason.filter(|_| self.why)),
                Update::Warning(text) => self.say(&warning(&text)),
                Update::Notice(text) => self.notice(&text),
                Update::Counts(Counts { done, failed, total, time_left }) => {
                    (self.done, self.failed, self.total, self.time_left) = (done, failed, total, time_left);
                }
            }
        }
        self.refresh_if_due();
    }

    fn queued(&mut self, task: &str) {
        if self.plain {
            self.line(format!("queue {task}"));
        }
        self.queued.insert(task.into());
    }

    fn started(&mut self, task: &str, device: &str, reason: Option<String>) {
        self.queued.remove(task);
        match reason {
            Some(reason) => self.line(format!("start {task} on {device}: {reason}")),
            None if self.plain => self.line(format!("start {task} on {device}")),
            None => {}
        }
    }

    /// Puts an attempt into the live view.
    fn follow(&mut self, task: &str, device: &str, log: Option<(&Path, u64)>, age: Duration) {
        if self.bar.is_some() || self.echoes {
            self.running.push(Running {
                task: task.into(),
                device: device.into(),
                since: Instant::now(),
                age,
                last_line: LastLine::new(log),
            });
        }
    }

    fn ended(&mut self, task: &str, device: &str, took: f64, status: Status, failure: Option<Failure>) {
        self.queued.remove(task);
        self.running.retain(|running| running.task != task);
        let took = seconds(took);
        if let Some(failure) = failure {
            return self.show_failure(&format!("{task} on {device} after {took}"), &failure);
        }
        self.done += usize::from(status == Status::Succeeded);
        if self.plain && status == Status::Succeeded {
            let left = self.time_left.filter(|&left| left >= 1.0 && self.done < self.total);
            let left = left.map(|left| format!(", {} left", seconds(left.round()))).unwrap_or_default();
            self.line(format!("[{}/{}] {task} took {took}{left}", self.done, self.total.max(self.done)));
        }
    }

    fn restored(&mut self, task: &str, reason: Option<String>) {
        match reason {
            Some(reason) => self.line(format!("restored {task}: {reason}")),
            None if self.plain => self.line(format!("restored {task}")),
            None => {}
        }
    }

    fn notice(&mut self, text: &str) {
        self.say(&format!("{}\n", label(text, LINE_WIDTH)));
    }

    /// Prints at once: planning or a command's output may come next, and take a while.
    fn say(&mut self, lines: &str) {
        self.lines += lines;
        self.print_lines();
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
            last_lines(log.as_ref(), *offset, TAIL_LINES)
                .unwrap_or_default()
                .into_iter()
                .for_each(|line| self.line(format!("  | {line}")));
            self.line(format!("  log: {log}"));
        }
    }

    fn refresh_if_due(&mut self) {
        if self.refreshed.elapsed() >= REFRESH {
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        self.refreshed = Instant::now();
        let mut echoed = Vec::new();
        for running in self.running.iter_mut().take(LISTED_TASKS) {
            if running.last_line.update() && self.echoes {
                echoed.push(format!("{} | {}", running.task, running.last_line.text));
            }
        }
        echoed.into_iter().for_each(|line| self.line(line));
        self.print_lines();
        // A run that waits for its turn has nothing to draw.
        let Some(bar) = self.bar.as_ref().filter(|_| self.total > 0) else { return };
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
        let room = usize::from(columns).saturating_sub(20);
        let width = widest(self.running.iter().take(listed).map(|running| &*running.task), room);
        for Running { task, device, since, age, last_line } in self.running.iter().take(listed) {
            let _ = write!(text, "\n{} {} ", clock(since.elapsed() + *age), padded(device, 6));
            if last_line.text.is_empty() {
                text += &label(task, room);
            } else {
                let width = width.min(room / 2);
                let line = label(&last_line.text, room.saturating_sub(width + 2));
                let _ = write!(text, "{}  {}", padded(task, width), style(line).dim().for_stderr());
            }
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
