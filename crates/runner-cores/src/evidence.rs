//! The measurements of one type that count, and which of them can be compared.

use std::cell::OnceCell;

use crate::{Profile, median};

/// How many runs count on each number of cores, so that a common number does not push out a rare one.
const PER_WIDTH: usize = 8;
/// How many count in all.
const MOST: usize = 64;
/// A run stops counting when its task has run this often since. What it showed is then tried again.
const LIFE: u32 = 5;
/// Figures of different tasks are alike if the largest is at most this many times the least.
const ALIKE: f64 = 1.25;

/// Two numbers of cores are compared if one is this many times the other. Closer ones differ mostly by noise.
const LEAST_STEP: f64 = 1.5;
/// A run shows little but its command's start if it is shorter than this...
const BRIEF_SECONDS: f64 = 1.0;
/// ...and than this share of its type's longest.
const BRIEF_SHARE: f64 = 0.1;

/// What a command took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The cores that were booked for it. With none, it was told that it had one.
    pub cores: u32,
    /// By the clock.
    pub seconds: f64,
    /// Its peak RAM; 0 if that was too little to measure.
    pub bytes: f64,
}

impl Usage {
    /// The cores that it was told to use.
    pub(crate) fn width(self) -> u32 {
        self.cores.max(1)
    }
}

/// A field of [`Usage`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Figure {
    Seconds,
    Bytes,
}

/// One success of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Run {
    /// Tells tasks apart.
    pub task: u64,
    /// Tells a task's commands apart.
    pub command: u32,
    /// The size of its inputs.
    pub input_bytes: u64,
    /// What it took.
    pub usage: Usage,
    /// The time that its processes spent on CPUs.
    pub cpu_seconds: Option<f64>,
    /// What the same task took for the same work on the most different number of cores.
    pub before: Option<Usage>,
}

impl Run {
    /// Its seconds by the clock, or on CPUs if those are more.
    fn length(&self) -> f64 {
        self.usage.seconds.max(self.cpu_seconds.unwrap_or(0.0))
    }
}

/// The runs of one type of task.
#[derive(Debug, Default)]
pub struct Evidence {
    /// Oldest first, each with how often its task has run since.
    runs: Vec<(Run, u32)>,
    profile: OnceCell<Profile>,
}

impl Evidence {
    /// Adds the latest run, and tells whether it is the first on so many cores.
    pub fn add(&mut self, new: Run) -> bool {
        let is_as_wide = |(run, _): &(Run, u32)| run.usage.cores == new.usage.cores;
        self.runs.retain_mut(|(run, later)| {
            if run.task != new.task {
                return true;
            }
            *later += 1;
            run.command == new.command && *later < LIFE
        });
        let as_wide = self.runs.iter().filter(|run| is_as_wide(run)).count();
        if as_wide >= PER_WIDTH {
            let oldest = self.runs.iter().position(is_as_wide).expect("there are some");
            self.runs.remove(oldest);
        } else if self.runs.len() >= MOST {
            self.runs.remove(0);
        }
        self.runs.reserve_exact(1);
        self.runs.push((new, 0));
        self.profile.take();
        as_wide == 0
    }

    /// What the runs say.
    pub fn profile(&self) -> &Profile {
        self.profile.get_or_init(|| Profile::of(self))
    }

    /// Runs that are shorter than this do not count.
    pub(crate) fn least_seconds(&self) -> f64 {
        let longest = self.all_runs().map(Run::length).fold(0.0, f64::max);
        BRIEF_SECONDS.min(BRIEF_SHARE * longest)
    }

    pub(crate) fn all_runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().map(|(run, _)| run)
    }

    /// Those that are long enough to show something of the type.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> + Clone {
        let least = self.least_seconds();
        self.all_runs().filter(move |run| run.length() >= least)
    }

    /// A figure for like work on two numbers of cores, the fewer first: `[(cores, figure); 2]`.
    ///
    /// Runs of one task are compared if there are any. Different tasks are compared only if those on the
    /// commonest number agree with each other. Times vary more than memory does: for them, more must agree,
    /// and their inputs must be of about one size.
    pub(crate) fn pairs(&self, figure: Figure) -> Vec<[(u32, f64); 2]> {
        let is_time = figure == Figure::Seconds;
        let figure = |usage: Usage| if is_time { usage.seconds } else { usage.bytes };
        let point = |usage: Usage| (usage.width(), figure(usage));
        let pair = |a: (u32, f64), b: (u32, f64)| {
            let is_telling =
                f64::from(a.0.max(b.0)) >= LEAST_STEP * f64::from(a.0.min(b.0)) && a.1 > 0.0 && b.1 > 0.0;
            is_telling.then_some(if a.0 < b.0 { [a, b] } else { [b, a] })
        };
        let own = Vec::from_iter(self.runs().filter_map(|run| pair(point(run.usage), point(run.before?))));
        if !own.is_empty() {
            return own;
        }
        let on = |width: u32| self.runs().filter(move |run| run.usage.width() == width);
        let Some(common) = self.runs().map(|run| run.usage.width()).max_by_key(|&width| on(width).count())
        else {
            return own;
        };
        let figures = on(common).map(|run| figure(run.usage));
        if on(common).count() < if is_time { 4 } else { 2 } || !are_alike(figures.clone()) {
            return own;
        }
        let typical = (common, median(figures).expect("there are some"));
        let sizes = on(common).map(|run| run.input_bytes as f64);
        let is_like = |run: &&Run| !is_time || are_alike(sizes.clone().chain([run.input_bytes as f64]));
        self.runs().filter(is_like).filter_map(|run| pair(typical, point(run.usage))).collect()
    }
}

fn are_alike(figures: impl Iterator<Item = f64> + Clone) -> bool {
    figures.clone().fold(0.0, f64::max) <= ALIKE * figures.fold(f64::INFINITY, f64::min)
}
