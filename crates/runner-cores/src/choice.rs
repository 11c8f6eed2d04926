//! The cores that a plan may choose from, and the number that is worth a trial.

use crate::profile::WAITING;
use crate::{Profile, SpeedUp};

/// What a plan assumes until a speed-up is stated or measured. It only has to make idle cores look useful.
const ASSUMED_SERIAL: f64 = 0.25;
/// A measured speed-up is believed up to this many times the most cores that it has put to use.
const REACH: f64 = 6.0;
/// A batch job's cores grow by at most this factor from those that were tried.
const BATCH_STEP: u32 = 4;
/// A batch system always has more cores, and charges for them. They must be busy for this share of the time.
const BATCH_EFFICIENCY: f64 = 0.7;
/// More commands than this wait on a machine only if it has a core for each. They may all ask one server.
const MOST_WAITING: u32 = 32;

/// What a task says of its cores.
#[derive(Clone, Copy, Debug)]
pub struct Wish {
    /// At least 1.
    pub least: u32,
    /// At least `least`, and no more than a device has.
    pub most: u32,
    /// Whether it may go without a core of its own.
    pub may_share: bool,
    /// Whether its command is given the number, and so is likely to use it.
    pub is_told: bool,
    /// The stated share of its time that more cores do not shorten.
    pub serial: Option<f64>,
}

/// Where a task is to run.
#[derive(Clone, Copy)]
pub enum Room<'a> {
    /// On machines whose cores are the run's, busy or not.
    Machine {
        /// The RAM that there is for each core.
        bytes_per_core: f64,
        /// Gives the task's [fair share](crate::fair_shares), which takes a while.
        fair_share: &'a dyn Fn() -> u32,
    },
    /// In a batch job.
    Batch,
}

impl std::fmt::Debug for Room<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if matches!(self, Self::Batch) { "Batch" } else { "Machine" })
    }
}

/// What a plan may give a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// One of its machine's [`waiting_slots`], and no core.
    Waiting,
    /// At least the first number of cores, and at most the second.
    Between(u32, u32),
}

/// How many tasks that mostly wait may run at once on a device with so many cores.
pub fn waiting_slots(cores: u32) -> u32 {
    ((f64::from(cores) / WAITING) as u32).min(MOST_WAITING).max(cores)
}

impl Profile {
    /// The speed-up that plans count on: the measured, the stated or an assumed one.
    pub fn expected(&self, wish: &Wish) -> SpeedUp {
        self.speed_up.unwrap_or(SpeedUp::amdahl(wish.serial.unwrap_or(ASSUMED_SERIAL)))
    }

    /// What a plan may give a task of this type. Beyond what is known, that is only cores that would idle.
    pub fn choose(&self, wish: &Wish, room: Room<'_>) -> Choice {
        let Room::Machine { bytes_per_core, fair_share } = room else {
            let cores = self.for_batch(wish);
            return Choice::Between(cores, cores);
        };
        let (believed, mut most) = match (self.speed_up, wish.serial) {
            (Some(measured), _) => {
                let reach = (REACH / measured.time_on(self.tried[1])).round() as u32;
                (reach.max(self.tried[1]), measured.useful().min(wish.most))
            }
            (None, Some(_)) => (wish.most, wish.most),
            (None, None) => (wish.least, wish.most),
        };
        // If its memory is in proportion to its cores, more of them may not fit.
        if self.bytes_per_core.is_none() && self.peak_bytes > bytes_per_core * f64::from(self.tried[1]) {
            most = most.min(self.tried[1]);
        }
        if most > believed {
            most = most.min(believed.max(fair_share()));
        }
        let may_gain = most > 1 && (wish.is_told || wish.serial.is_some());
        if wish.may_share && self.mostly_waits && !self.is_crowded && !may_gain {
            return Choice::Waiting;
        }
        let least = (self.compared_from / 2).clamp(wish.least, wish.most);
        Choice::Between(least, most.max(least))
    }

    /// A power of two where the wish allows, so that like tasks can share a job.
    fn for_batch(&self, wish: &Wish) -> u32 {
        let cores = match (self.speed_up, wish.serial) {
            (Some(measured), _) => {
                measured.most_at(BATCH_EFFICIENCY).min(self.tried[1].saturating_mul(BATCH_STEP))
            }
            (None, Some(serial)) => SpeedUp::amdahl(serial).most_at(BATCH_EFFICIENCY),
            (None, None) if wish.is_told && !self.mostly_waits => BATCH_STEP,
            (None, None) if self.tried[1] == 1 && !self.mostly_waits => 2,
            (None, None) => 1,
        };
        (1u32 << cores.ilog2()).clamp(wish.least, wish.most)
    }

    /// A number of cores that would show something new, if a plan has cheap room for one such run.
    pub fn trial(&self, wish: &Wish) -> Option<u32> {
        let [fewest, most] = self.tried;
        if wish.least == wish.most {
            None
        } else if most <= wish.least {
            Some(wish.least.saturating_mul(2).min(wish.most))
        } else if fewest == most {
            // Only the clock shows whether busy cores did any good.
            Some((most / 2).clamp(wish.least, wish.most))
        } else {
            None
        }
    }
}
