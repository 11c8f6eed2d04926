//! What the planner is told of commands on GPUs.

use std::sync::OnceLock;

use dispatch::WideTasks;
use gpu_share::policy::{Links, Profiles, Want};
use host::Gpu;
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::{Device, GPU, Machine, Needs, TaskId};

/// What a task asks of a card that it has these needs on.
pub(crate) fn want(spec: &TaskSpec, needs: Needs, card: &Device) -> Want {
    match spec.extras() {
        extras if extras.gpus > 0 => Want::Whole(extras.gpus),
        extras if extras.auto_gpu_memory => Want::Auto,
        _ if needs.cores >= card.cores() && !spec.run.is_empty() => Want::Whole(1),
        _ => {
            Want::Part { bytes: needs.memory as u64, load: f64::from(needs.cores) / f64::from(card.cores()) }
        }
    }
}

/// A machine's cards, as far as plans need them.
#[derive(Debug, Default)]
pub(crate) struct Cards {
    /// The real ones behind its GPUs, in order, if it is this machine.
    here: Vec<Gpu>,
    links: OnceLock<Links>,
    /// For each type that is expected to share a card, how many of its tasks will.
    levels: FxHashMap<u64, u32>,
}

impl Cards {
    pub fn new(here: Vec<Gpu>) -> Self {
        Self { here, ..Self::default() }
    }

    /// Takes in what has been learned, and tells whether that changes what plans should expect.
    pub fn expect(&mut self, profiles: &Profiles) -> bool {
        let memory = self.here.iter().filter_map(|gpu| gpu.memory).min().unwrap_or(0);
        let levels = profiles.iter().filter_map(|(&(task_type, _), profile)| {
            let level = u64::from(profile.limit()).min(memory / profile.booking()?.max(1));
            (level > 1).then_some((task_type, level as u32))
        });
        let levels = levels.collect();
        std::mem::replace(&mut self.levels, levels) != self.levels
    }

    /// How many tasks like this one are expected on a card at once, if more than one.
    pub fn level(&self, spec: &TaskSpec, task_type: u64, kind: &str) -> Option<u32> {
        let may_share = kind == GPU && spec.extras().auto_gpu_memory;
        if may_share { self.levels.get(&task_type).copied() } else { None }
    }

    /// The most cards that one host has.
    pub fn most_on_a_host(&self, machine: &Machine) -> usize {
        gpu_share::cards_by_host(machine, !self.here.is_empty()).iter().map(Vec::len).max().unwrap_or(0)
    }

    /// `counts` are the tasks that want several cards, with how many.
    pub fn wide_tasks(&self, machine: &Machine, counts: FxHashMap<TaskId, u32>) -> WideTasks {
        if counts.is_empty() {
            return WideTasks::default();
        }
        let links = self.links.get_or_init(|| gpu_share::measure_links(&self.here));
        WideTasks {
            counts,
            groups: gpu_share::cards_by_host(machine, !self.here.is_empty()),
            links: links.clone(),
        }
    }
}
