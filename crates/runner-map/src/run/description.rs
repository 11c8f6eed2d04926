//! What the engine is told of a map's command, and of the machine that it gets.

use std::num::NonZeroUsize;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use pipeline::{Command, PerKind, Pipeline, TaskSpec};
use runner::StoredProfiles;
use runner::{Hardware, Lesson, Measurement, TaskInfo, kind_key};
use taskgraph::{CPU, GPU};
use xxhash_rust::xxh3::xxh3_64;

use crate::Running;
use crate::state::{Ticket, Usage};

/// The descriptors that a running command takes of this process, and those that it needs besides.
const FILES_EACH: u64 = 3;
const FILES_BESIDES: u64 = 64;

/// All items are tasks of one type, which the command's line names.
pub(super) struct Description {
    spec: TaskSpec,
    /// A measurement of that type with no figures.
    blank: Measurement,
}

impl Description {
    pub fn new(line: &str, running: &Running) -> Self {
        let kind = if running.on_gpu { GPU } else { CPU };
        let mut spec = TaskSpec::default();
        spec.name = line.into();
        spec.task_type = Some(line.into());
        spec.run.push((kind.into(), Command::Shell(line.into())));
        spec.retries = running.retries;
        spec.timeout = running.timeout;
        if running.on_gpu {
            spec.extras.get_or_insert_default().auto_gpu_memory = true;
        }
        if let Some(cores) = running.cores {
            let holder = if running.on_gpu { "host" } else { CPU };
            spec.cores = Some(PerKind::Table(vec![(holder.into(), cores.get())]));
        }
        let blank = Measurement {
            task_type: xxh3_64(line.as_bytes()),
            kind: kind_key(kind),
            ..Measurement::default()
        };
        Self { spec, blank }
    }

    pub fn of<'a>(&'a self, name: &'a str, ticket: &Ticket) -> TaskInfo<'a> {
        let last = self.measurement(ticket.key, ticket.usage);
        TaskInfo { name, task_type: &self.spec.name, key: ticket.key, spec: &self.spec, last }
    }

    /// What the engine is to expect of an item that has never run.
    pub fn lesson(&self, typical: Usage) -> Option<Lesson> {
        self.measurement(0, typical).map(Lesson::Measured)
    }

    /// What makes items run alone until one has been measured.
    pub fn shortage(&self) -> Lesson {
        Lesson::OutOfMemory { task: self.blank.task_type, bytes: u64::MAX }
    }

    fn measurement(&self, task: u64, usage: Usage) -> Option<Measurement> {
        let measurement =
            Measurement { task, seconds: usage.seconds, peak_memory: usage.bytes, ..self.blank };
        (usage != Usage::default()).then_some(measurement)
    }

    /// What is known of how the command uses a card.
    pub fn gpu_use(&self, home: &Path) -> StoredProfiles {
        let mut pipeline = Pipeline::default();
        pipeline.tasks.push(self.spec.clone());
        StoredProfiles::read(home.join("map.gpu"), &pipeline)
    }
}

/// How many commands run at a time, unless memory or cards allow fewer.
pub(super) fn slots(running: &Running) -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    running.jobs.map_or((cpus / cores(running)).max(1), |jobs| jobs.count(cpus))
}

/// With `--jobs`, or fewer commands `wanted` than there are slots, the machine is taken to have just the CPUs for those.
pub(super) fn hardware(running: &Running, wanted: usize, warn: &mut dyn FnMut(&str)) -> Hardware {
    let possible = room_for_pipes(wanted);
    if possible < wanted && running.jobs != Some(crate::Jobs::Most) {
        warn(&format!("only {possible} commands run at a time, for the limit on open files (ulimit -n)"));
    }
    let mut hardware = Hardware { jobs: None, ..running.hardware.clone() };
    if running.jobs.is_some() || possible < slots(running) {
        hardware.jobs = NonZeroUsize::new(possible.saturating_mul(cores(running)));
        hardware.oversubscribe = true;
    }
    hardware
}

fn cores(running: &Running) -> usize {
    running.cores.map_or(1, |cores| cores.get() as usize)
}

/// How many of these commands can have their pipes. The limit is raised only as far as that needs, since they inherit it.
fn room_for_pipes(commands: usize) -> usize {
    let needed = FILES_BESIDES + FILES_EACH.saturating_mul(commands as u64);
    let Ok((mut soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return commands };
    if soft < needed && setrlimit(Resource::RLIMIT_NOFILE, needed.min(hard), hard).is_ok() {
        soft = needed.min(hard);
    }
    (soft.saturating_sub(FILES_BESIDES) / FILES_EACH).clamp(1, commands as u64) as usize
}
