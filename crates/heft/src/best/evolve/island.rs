//! A part of the population, which one thread breeds for a while.

use critical_path::Direction::{Backward, Forward};

use super::demands::Amounts;
use super::profile::Profile;
use super::{Evolution, Model};
use crate::best::meets;
use crate::random::Random;

/// A plan's starts are compared in this many steps of its makespan.
const STEPS: f64 = 4096.0;
/// The share of children that have one task moved at random.
const SHIFTED: f64 = 0.8;

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub makespan: f64,
    /// The tasks by start, in a plan that has each as late as it goes.
    pub order: Vec<u16>,
    /// Each task's end in that plan, in [`STEPS`] of the model's scale before the makespan.
    times: Vec<u16>,
}

impl Member {
    fn distance(&self, other: &Self) -> u32 {
        self.times.iter().zip(&other.times).map(|(a, b)| u32::from(a.abs_diff(*b))).sum()
    }
}

#[derive(Debug)]
pub(super) struct Island {
    pub members: Vec<Member>,
    /// How many there should be.
    pub size: usize,
    /// Two plans are alike if their tasks start within this share of the makespan of each other, on average.
    pub likeness: f64,
    pub random: Random,
}

impl Island {
    /// Adds random members until there are enough, and breeds for the rest of the work.
    pub fn breed<A: Amounts>(&mut self, evolution: &Evolution<'_>, work: u64) {
        let model = &evolution.model;
        let mut profile = Profile::<A>::new(model);
        let mut from_mother = vec![false; model.costs.len()];
        while profile.work < work && !evolution.options.should_stop() {
            let is_full = self.members.len() >= self.size;
            let mut order =
                if is_full { self.cross(&mut from_mother) } else { evolution.some_order(&mut self.random) };
            if self.random.unit() < SHIFTED {
                self.shift(model, &mut order);
            }
            // Pushing every task late closes gaps, and leaves an order that says what is urgent.
            profile.pass(Forward, &mut order);
            let makespan = profile.pass(Backward, &mut order);
            if is_full && self.members.iter().all(|member| member.makespan < makespan) {
                continue;
            }
            let times = (0..order.len()).map(|task| (profile.end(task) * (STEPS / model.scale)) as u16);
            let child = Member { makespan, times: times.collect(), order };
            profile.work += (self.members.len() * child.order.len()) as u64 / 4;
            if is_full {
                self.admit(child)
            } else {
                self.members.push(child)
            }
            if meets(makespan, evolution.bound) {
                break;
            }
        }
    }

    /// The better of two members.
    fn parent(&mut self) -> usize {
        let [a, b] = [(); 2].map(|()| self.random.below(self.members.len()));
        if self.members[b].makespan < self.members[a].makespan { b } else { a }
    }

    /// One parent's order, with a quarter to three quarters of it in the order that the other has those tasks.
    fn cross(&mut self, from_mother: &mut [bool]) -> Vec<u16> {
        let (father, mother) = (self.parent(), self.parent());
        let mut order = self.members[father].order.clone();
        let length = order.len() / 4 + self.random.below(order.len() / 2 + 1);
        let first = self.random.below(order.len() - length + 1);
        let part = &mut order[first..first + length];
        from_mother.fill(false);
        part.iter().for_each(|&task| from_mother[usize::from(task)] = true);
        let mut filled = 0;
        for &task in &self.members[mother].order {
            let Some(slot) = part.get_mut(filled) else { break };
            *slot = task;
            filled += usize::from(from_mother[usize::from(task)]);
        }
        order
    }

    /// Moves one task to any place between its predecessors and its successors.
    fn shift(&mut self, model: &Model, order: &mut [u16]) {
        let from = self.random.below(order.len());
        let [before, after] = model.inputs.each_ref().map(|inputs| inputs.of(order[from].into()));
        let first =
            order[..from].iter().rposition(|&other| before.iter().any(|input| input.task == other.into()));
        let ahead =
            order[from..].iter().position(|&other| after.iter().any(|input| input.task == other.into()));
        let (first, past) = (first.map_or(0, |at| at + 1), ahead.map_or(order.len(), |ahead| from + ahead));
        let to = first + self.random.below(past - first);
        if to > from { order[from..=to].rotate_left(1) } else { order[to..=from].rotate_right(1) }
    }

    /// A child takes the place of a member that is like it, unless one such is better, or else of a worst one.
    /// So one good plan and its variants cannot crowd out the rest.
    fn admit(&mut self, child: Member) {
        let alike = (self.likeness * STEPS * child.order.len() as f64) as u32;
        let mut replaced = None;
        for (at, member) in self.members.iter().enumerate() {
            if member.distance(&child) <= alike {
                if member.makespan < child.makespan {
                    return;
                }
                replaced = Some(at);
            }
        }
        let count = self.members.len();
        let offset = self.random.below(count);
        let worst = (offset..count)
            .chain(0..offset)
            .max_by(|&a, &b| self.members[a].makespan.total_cmp(&self.members[b].makespan));
        self.members[replaced.or(worst).expect("an island has members")] = child;
    }
}
