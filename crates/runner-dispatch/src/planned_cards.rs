//! Tasks that hold several cards, in a run that starts no command.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use taskgraph::{DeviceId, Plan, Problem, TaskId};

use crate::dispatcher::{Dispatcher, Gatekeeper};
use taskgraph::GPU;

/// The positions in the plan of one card's tasks that have not ended.
#[derive(Debug, Default)]
struct Unfinished {
    all: BTreeSet<usize>,
    wide: BTreeSet<usize>,
}

/// Keeps tasks to their planned cards, and lets none pass one that holds several, or be passed by it.
#[derive(Debug, Default)]
pub struct PlannedCards {
    /// Each task's position in the plan, and its cards.
    tasks: FxHashMap<TaskId, (usize, Vec<DeviceId>)>,
    cards: FxHashMap<DeviceId, Unfinished>,
}

impl PlannedCards {
    /// `wide` are the tasks that hold several cards. With none, every task is let through.
    pub fn new(problem: &Problem, plan: &Plan, wide: &FxHashMap<TaskId, Vec<DeviceId>>) -> Self {
        let mut planned = Self::default();
        if wide.is_empty() {
            return planned;
        }
        let cards = problem.devices().filter(|&device| problem.machine()[device].kind() == GPU);
        planned.cards = cards.map(|card| (card, Unfinished::default())).collect();
        for (position, task) in plan.order(problem).into_iter().enumerate() {
            let devices = wide.get(&task).cloned().unwrap_or_else(|| vec![plan[task].device]);
            for device in &devices {
                let Some(unfinished) = planned.cards.get_mut(device) else { continue };
                unfinished.all.insert(position);
                if devices.len() > 1 {
                    unfinished.wide.insert(position);
                }
            }
            planned.tasks.insert(task, (position, devices));
        }
        planned
    }
}

impl Gatekeeper for PlannedCards {
    fn admit(&mut self, _: &Dispatcher, task: TaskId, devices: &[DeviceId]) -> Option<DeviceId> {
        let device = *devices.first()?;
        let Some(unfinished) = self.cards.get(&device) else { return Some(device) };
        let (position, planned) = &self.tasks[&task];
        let is_its_turn = match planned.len() {
            1 => unfinished.wide.first().is_none_or(|wide| wide > position),
            _ => planned.iter().all(|card| self.cards[card].all.first() == Some(position)),
        };
        (is_its_turn && planned.contains(&device)).then_some(device)
    }

    fn release(&mut self, task: TaskId) {
        let Some((position, devices)) = self.tasks.get(&task) else { return };
        for device in devices {
            if let Some(unfinished) = self.cards.get_mut(device) {
                unfinished.all.remove(position);
                unfinished.wide.remove(position);
            }
        }
    }
}
