//! How commands are named, stopped and reported.

use std::fmt;
use std::time::Duration;

use read_tracer::Accesses;

/// A command that was started. A supervisor never gives one id twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) u64);

/// How firmly to stop a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Ask its processes to end, and kill them after its [grace](crate::Command::grace).
    Ask,
    /// End them now.
    Kill,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// It was killed by this signal.
    Signal(i32),
    /// It failed, and the kernel had killed one of its processes for lack of memory.
    OutOfMemory,
    /// It was stopped for its timeout, whatever status it then gave.
    TimedOut,
    /// Its status cannot be trusted, for this reason.
    Failed(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::Signal(number) => match signal_name(*number) {
                Some(name) => write!(f, "killed by signal {number} ({name})"),
                None => write!(f, "killed by signal {number}"),
            },
            Self::OutOfMemory => f.write_str("killed by the kernel for lack of memory"),
            Self::TimedOut => f.write_str("it timed out"),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}

#[cfg(unix)]
fn signal_name(number: i32) -> Option<&'static str> {
    nix::sys::signal::Signal::try_from(number).ok().map(|signal| signal.as_str())
}

#[cfg(not(unix))]
fn signal_name(_number: i32) -> Option<&'static str> {
    None
}

/// A command that is over, with every process it started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ended {
    /// The command.
    pub id: Id,
    /// How it ended.
    pub exit: Exit,
    /// How long it ran, less the time for which the supervisor was suspended.
    pub elapsed: Duration,
    /// The time that its processes spent on CPUs, in all. Work that it had a daemon do is not seen.
    pub cpu_time: Duration,
    /// How often one of them had to give up a CPU that it still wanted.
    pub preemptions: u64,
    /// The most bytes of RAM that it held. That of a short, small command cannot be measured.
    pub peak_memory: Option<u64>,
    /// What it read and wrote, if it was traced.
    pub accesses: Option<Accesses>,
}

impl Ended {
    /// Its CPU time, unless that is low because other programs had the CPUs: it would seem to be waiting.
    pub fn cpu_seconds(&self) -> Option<f64> {
        let (cpu, wall) = (self.cpu_time.as_secs_f64(), self.elapsed.as_secs_f64());
        // A turn on a CPU lasts some milliseconds, so even a fiftieth of one is several turns a second.
        let was_held_off = self.preemptions >= 20 && self.preemptions as f64 >= 3.0 * wall;
        (!was_held_off || cpu >= 0.25 * wall).then_some(cpu)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn little_cpu_time_counts_only_if_the_command_wanted_no_more() {
        let cpu_seconds = |cpu, preemptions| {
            let (elapsed, cpu_time) = (Duration::from_secs(10), Duration::from_secs(cpu));
            let exit = Exit::Code(0);
            Ended { id: Id(0), exit, elapsed, cpu_time, preemptions, peak_memory: None, accesses: None }
                .cpu_seconds()
        };
        assert_eq!(
            [cpu_seconds(1, 5), cpu_seconds(1, 300), cpu_seconds(9, 300)],
            [Some(1.0), None, Some(9.0)]
        );
    }
}
