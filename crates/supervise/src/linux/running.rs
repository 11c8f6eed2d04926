//! One command, from its start until its last process has ended.

use std::path::PathBuf;
use std::time::Duration;

use read_tracer::Trace;

use super::family::Family;
use super::leftovers::{Leftovers, Verdict, stray_groups};
use super::memory::Peak;
use super::processes::Orphans;
use super::relay::{Log, Relay};
use super::saved_trace::SavedTrace;
use super::watchdog::Watchdog;
use crate::error::describe;
use crate::{Command, Ended, Exit, Id, Stop};

/// Memory is first sampled this long after the start, then at twice the age, and so on...
const FIRST_SAMPLE: Duration = Duration::from_millis(50);
/// ...up to this interval.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// How often what a command has left running is looked at.
const LEFTOVER_INTERVAL: Duration = Duration::from_millis(250);
/// How long that has to end, once it is asked to.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::MAX;

/// Its times are those of the supervisor's clock.
pub(super) struct Running {
    pub family: Family,
    /// The count of kills for memory, at its start.
    pub kills_at_start: u64,
    /// Whether the caller or its timeout has stopped it.
    pub is_stopped: bool,
    started: Duration,
    deadline: Duration,
    grace: Duration,
    next_sample: Duration,
    peak: Peak,
    stage: Stage,
    /// What is reported in place of the first process's status.
    verdict: Option<Exit>,
    log: Option<Log>,
    trace: Option<Trace>,
    saved_trace: Option<SavedTrace>,
}

enum Stage {
    /// Nothing is done about it unless the caller says so.
    Unmanaged,
    /// Its first process runs, and is to write these.
    Working(Vec<PathBuf>),
    /// Its first process has ended, and others have not.
    Lingering { leftovers: Leftovers, next_look: Duration },
    /// It has been asked to end.
    Stopping { kill_at: Duration },
}

impl Running {
    pub fn unmanaged(family: Family, kills_at_start: u64, now: Duration) -> Self {
        Self {
            family,
            kills_at_start,
            is_stopped: false,
            started: now,
            deadline: NEVER,
            grace: NEVER,
            next_sample: NEVER,
            peak: Peak::default(),
            stage: Stage::Unmanaged,
            verdict: None,
            log: None,
            trace: None,
            saved_trace: None,
        }
    }

    pub fn managed(
        family: Family,
        command: Command<'_>,
        log: Option<Log>,
        kills: u64,
        now: Duration,
    ) -> Self {
        Self {
            deadline: now.saturating_add(command.timeout),
            grace: command.grace,
            next_sample: now + FIRST_SAMPLE,
            stage: Stage::Working(command.outputs),
            log,
            saved_trace: command
                .trace
                .as_ref()
                .and(command.trace_file)
                .map(|path| SavedTrace::new(path, now)),
            trace: command.trace,
            ..Self::unmanaged(family, kills, now)
        }
    }

    /// When [`look`](Self::look) or [`save_trace`](Self::save_trace) will next have something to do.
    pub fn next_look(&self) -> Duration {
        let next_save = self.saved_trace.as_ref().map_or(NEVER, |saved| saved.next_look);
        self.next_sample.min(next_save).min(match self.stage {
            Stage::Unmanaged | Stage::Working(_) => self.deadline,
            Stage::Lingering { next_look, .. } => self.deadline.min(next_look),
            Stage::Stopping { kill_at } => kill_at,
        })
    }

    /// Collects the processes that have ended, and tells whether that was all.
    pub fn is_over(&mut self, relay: &Relay, watchdog: &mut Watchdog) -> bool {
        if !self.family.is_over(watchdog) {
            return false;
        }
        let Some(pipe) = self.log.as_mut().and_then(|log| relay.drain(log)) else { return true };
        let strays = match &self.stage {
            Stage::Working(outputs) => stray_groups(pipe, outputs),
            Stage::Lingering { leftovers, .. } => stray_groups(pipe, &leftovers.outputs),
            Stage::Unmanaged | Stage::Stopping { .. } => stray_groups(pipe, &[]),
        };
        for &group in &strays {
            self.family.add_group(group, watchdog);
        }
        if let Stage::Stopping { kill_at } = &mut self.stage {
            *kill_at = Duration::ZERO;
        }
        strays.is_empty()
    }

    /// Saves its trace if that is due. It is one of `count` commands that run.
    pub fn save_trace(&mut self, now: Duration, count: usize) {
        if let (Some(saved), Some(trace)) = (&mut self.saved_trace, &self.trace)
            && now >= saved.next_look
        {
            saved.update(trace, now, now - self.started, count);
        }
    }

    /// Does what is due, and returns what the user should hear.
    pub fn look(&mut self, now: Duration, orphans: &Orphans, watchdog: &mut Watchdog) -> Option<String> {
        if now >= self.next_sample {
            self.sample(now, orphans, watchdog);
        }
        match &mut self.stage {
            Stage::Stopping { kill_at } if now >= *kill_at => {
                *kill_at = now + LEFTOVER_GRACE;
                self.family.stop(Stop::Kill, orphans, watchdog);
            }
            Stage::Stopping { .. } => {}
            _ if now >= self.deadline => {
                self.verdict = Some(Exit::TimedOut);
                self.stop(Stop::Ask, now, orphans, watchdog);
            }
            Stage::Working(outputs) if self.family.exit.is_some() => {
                let has_succeeded = self.family.exit == Some(Exit::Code(0));
                let leftovers = Leftovers::new(std::mem::take(outputs), has_succeeded, now);
                self.stage = Stage::Lingering { leftovers, next_look: now + LEFTOVER_INTERVAL };
            }
            Stage::Lingering { leftovers, next_look } if now >= *next_look => {
                *next_look = now + LEFTOVER_INTERVAL;
                match leftovers.judge(&self.family.members(orphans), now) {
                    Verdict::Wait { notice } => return notice,
                    Verdict::Stop { failure } => {
                        self.verdict = failure.map(Exit::Failed);
                        self.family.stop(Stop::Ask, orphans, watchdog);
                        self.stage = Stage::Stopping { kill_at: now + LEFTOVER_GRACE };
                    }
                }
            }
            _ => {}
        }
        None
    }

    fn sample(&mut self, now: Duration, orphans: &Orphans, watchdog: &mut Watchdog) {
        let members = self.family.members(orphans);
        self.family.track_session(&members, watchdog);
        self.peak.sample(&members);
        self.next_sample = now + (now - self.started).min(SAMPLE_INTERVAL);
    }

    pub fn stop(&mut self, how: Stop, now: Duration, orphans: &Orphans, watchdog: &mut Watchdog) {
        if matches!(self.stage, Stage::Lingering { .. }) && self.family.exit == Some(Exit::Code(0)) {
            self.verdict
                .get_or_insert(Exit::Failed("it was stopped before all its processes had ended".into()));
        }
        self.is_stopped = true;
        self.family.stop(how, orphans, watchdog);
        let kill_at = match (how, &self.stage) {
            // A process that was being born may have been missed.
            (Stop::Kill, _) => now + LEFTOVER_GRACE,
            (Stop::Ask, Stage::Stopping { kill_at }) => *kill_at,
            (Stop::Ask, _) => now.saturating_add(self.grace),
        };
        self.stage = Stage::Stopping { kill_at };
    }

    pub fn peak_memory(&self) -> Option<u64> {
        self.peak.with_largest_process(self.family.largest_process)
    }

    /// Call it once the family is over.
    pub fn finish(self, id: Id, now: Duration) -> Ended {
        let peak_memory = self.peak_memory();
        let status = self.verdict.or(self.family.exit);
        let mut exit = status.unwrap_or_else(|| Exit::Failed("its process was lost".into()));
        if let Some(cause) = self.log.and_then(Log::failure)
            && exit == Exit::Code(0)
        {
            exit = Exit::Failed(format!("cannot write its log: {}", describe(&cause)));
        }
        Ended {
            id,
            exit,
            elapsed: now - self.started,
            cpu_time: self.family.cpu_time,
            preemptions: self.family.preemptions,
            peak_memory,
            accesses: self.trace.map(Trace::finish),
        }
    }
}
