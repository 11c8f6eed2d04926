//! What becomes of each job: it is counted, and all that is to be written of it goes to the printer.

use runner::Attempt;
use taskgraph::{Machine, Status};

use super::job::Job;
use super::launcher::{Printed, Underway};
use super::tasks::Task;
use crate::command::Template;
use crate::output::{Finished, JsonItem, Live, Message, Printer, joblog};
use crate::state::Usage;
use crate::{Counts, Printing};

pub(super) struct Results {
    pub printer: Printer,
    pub counts: Counts,
    /// For the names of devices.
    pub machine: Machine,
    tag: Option<Template>,
    by_line: bool,
    has_joblog: bool,
    has_json: bool,
    /// Whether a later map is expected to run the items that fail.
    resumes: bool,
    /// Over the successes.
    total_seconds: f64,
    most_bytes: f32,
}

impl Results {
    pub fn new(
        printer: Printer,
        printing: &Printing,
        tag: Option<Template>,
        has_json: bool,
        resumes: bool,
    ) -> Self {
        Self {
            printer,
            counts: Counts::default(),
            machine: Machine::identical(1),
            tag,
            by_line: printing.by_line,
            has_joblog: printing.joblog.is_some(),
            has_json,
            resumes,
            total_seconds: 0.0,
            most_bytes: 0.0,
        }
    }

    /// What to expect of a new item next time.
    pub fn typical(&self) -> Option<Usage> {
        let seconds = (self.total_seconds / self.counts.succeeded as f64) as f32;
        (self.counts.succeeded > 0).then_some(Usage { seconds, bytes: self.most_bytes })
    }

    /// A job that is done, or that the map ended before.
    pub fn pass_over(&mut self, position: u64, job: &Job) {
        self.counts.not_run += u64::from(!job.is_done);
        let status = if job.is_done { Status::UpToDate } else { Status::NotRun };
        let json = self.has_json.then(|| JsonItem::unstarted(&job.name, status).written());
        self.printer.send(Message::Finished(
            position,
            Box::new(Finished { json, is_left: !job.is_done, ..Finished::default() }),
        ));
    }

    pub fn begin(&mut self, task: &Task, underway: &Underway) {
        if self.by_line {
            let tag = self.tag(task, underway);
            let live = Live { tag, output: underway.output.clone(), errors: underway.errors.clone() };
            self.printer.send(Message::Began(task.position, live));
        }
    }

    /// An attempt that another follows. What it printed as a result is dropped.
    pub fn retry(&mut self, task: &Task, underway: &Underway, attempt: &Attempt, printed: Printed) {
        let is_at_fault = attempt.failure.as_ref().is_some_and(|failure| !failure.had_shared);
        let errors = if is_at_fault { printed.errors } else { Default::default() };
        self.printer.send(Message::Retried {
            position: task.position,
            tag: self.tag(task, underway),
            errors,
        });
    }

    /// A job's last attempt.
    pub fn finish(&mut self, task: &Task, underway: &Underway, attempt: &Attempt, printed: Printed) {
        let job = &task.job;
        let mut ticket = task.ticket;
        let mut finished =
            Finished { tag: self.tag(task, underway), errors: printed.errors, ..Finished::default() };
        match attempt.status {
            Status::Succeeded => {
                let seconds = attempt.end - attempt.start;
                ticket.usage =
                    Usage { seconds: seconds as f32, bytes: attempt.peak_memory.unwrap_or(0.0) as f32 };
                self.counts.succeeded += 1;
                self.total_seconds += seconds;
                self.most_bytes = self.most_bytes.max(ticket.usage.bytes);
                finished.output = printed.output;
                finished.note = Some(ticket.success(&job.portion.values));
            }
            Status::Failed => {
                self.counts.failed += 1;
                finished.output = printed.output;
                finished.is_discredited = self.resumes;
                finished.note = Some(ticket.failure());
            }
            _ => {
                self.counts.stopped += 1;
                finished.is_left = true;
            }
        }
        if self.has_joblog && finished.note.is_some() {
            let sent = job.portion.block.as_ref().map_or(0, |block| block.bytes.len());
            finished.log_line =
                Some(joblog::line(job.number, attempt, [sent, printed.output_bytes], &underway.line));
        }
        if self.has_json {
            let device = self.machine[attempt.device].name();
            finished.json = Some(JsonItem::ended(&job.name, device, attempt, task.attempts).written());
        }
        self.printer.send(Message::Finished(task.position, Box::new(finished)));
    }

    fn tag(&self, task: &Task, underway: &Underway) -> Option<Vec<u8>> {
        Some(self.tag.as_ref()?.fill_plainly(task.job.filling(underway.slot, underway.cores)))
    }
}
