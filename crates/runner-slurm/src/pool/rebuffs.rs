//! What a pool does when it gets no jobs: ask again, ask for less time, and in the end give up.

use crate::fault::{Fault, FaultKind};
use crate::request::{JobRequest, LEAST_MINUTES};

/// A refusal is believed when it has been given this often in a row.
const MOST_REFUSALS: u32 = 3;
/// `sbatch` may go unanswered this often in a row, though `squeue` is answered in between.
const MOST_SILENCES: u32 = 10;
/// After jobs have ended without starting this many times in a row, more would too.
const MOST_FALSE_STARTS: u32 = 3;
/// The seconds before the next try double from 1 up to this.
const LONGEST_REST: f64 = 60.0;

#[derive(Debug, Default)]
pub(super) struct Rebuffs {
    failed_submissions: u32,
    false_starts: u32,
    /// When to submit again.
    pub not_before: f64,
    /// The most minutes to ask for, once more have been turned down.
    pub most_minutes: Option<u64>,
}

impl Rebuffs {
    pub fn note_accepted(&mut self) {
        self.failed_submissions = 0;
    }

    pub fn note_start(&mut self) {
        self.false_starts = 0;
    }

    /// Takes the failure of a submission for `minutes`, and tells whether to give up.
    pub fn note_failure(&mut self, fault: &Fault, minutes: u64, request: &JobRequest, now: f64) -> bool {
        if fault.kind == FaultKind::TooLong && self.shorten(minutes, request) {
            return false;
        }
        self.not_before = now + 2_f64.powi(self.failed_submissions as i32).min(LONGEST_REST);
        self.failed_submissions += 1;
        if fault.kind == FaultKind::NoAnswer {
            return self.failed_submissions >= MOST_SILENCES;
        }
        // A site may refuse too much time in words of its own, so the last try adds none for packing.
        if self.failed_submissions + 1 == MOST_REFUSALS && minutes > request.minutes {
            self.most_minutes = Some(request.minutes);
        }
        self.failed_submissions >= MOST_REFUSALS
    }

    /// Notes that `minutes` were too many, and tells whether a job with fewer would be of use.
    pub fn shorten(&mut self, minutes: u64, request: &JobRequest) -> bool {
        let fewer = if minutes > request.minutes {
            request.minutes
        } else if request.is_time_guessed && minutes > LEAST_MINUTES {
            minutes / 2
        } else {
            return false;
        };
        self.most_minutes = Some(fewer.min(self.most_minutes.unwrap_or(u64::MAX)));
        true
    }

    /// Notes that jobs have ended without starting, and tells whether to give up.
    pub fn note_false_start(&mut self) -> bool {
        self.false_starts += 1;
        self.false_starts >= MOST_FALSE_STARTS
    }
}
