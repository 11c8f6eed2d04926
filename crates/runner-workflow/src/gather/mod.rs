//! A placeholder that a task's own item does not fix, in `inputs`, `deps` or `after`, stands for many values.
//!
//! They come from a join: the rows of the entries that write the path, which agree with the task's own rows.

mod fields;
mod plan;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tables::{Gather, Table};
use taskgraph::TaskIndex;

pub(crate) use self::fields::{FieldPlan, check_fields, plan_fields};
pub(crate) use self::plan::Planner;
use crate::fill::Gathered;
use crate::items::{Item, ItemSet};

/// How each template gathers. The tasks of an entry share it.
#[derive(Debug, Default)]
pub(crate) struct Gathers {
    /// By the positions of the entry, and of the template among those that may gather.
    plans: FxHashMap<(usize, usize), Arc<Plan>>,
    /// For each entry whose commands use gathered fields, where the values of each come from.
    fields: FxHashMap<usize, Vec<FieldPlan>>,
}

/// What one template stands for.
#[derive(Debug)]
pub(crate) enum Plan {
    /// The task's own item fixes everything.
    Fixed,
    /// Only an entry that `when` has taken out writes it.
    Skipped,
    /// Whole items: sets, and each item as the positions of its set and of itself.
    Items(Vec<Arc<ItemSet>>, Vec<(usize, usize)>),
    Rows(Rows),
    /// The values are known once these tasks are done.
    Later(Vec<TaskIndex>),
}

#[derive(Debug)]
pub(crate) struct Rows {
    gather: Gather,
    sources: Vec<Table>,
    /// The template's fields that the task does not fix.
    open: Vec<String>,
}

impl Plan {
    /// How many a task with this item gathers.
    pub fn count(&self, own: Option<Item<'_>>) -> usize {
        match self {
            Self::Items(_, order) => order.len(),
            Self::Rows(rows) => rows.gather.count(&own.map(Item::rows).unwrap_or_default()),
            Self::Fixed | Self::Skipped | Self::Later(_) => 0,
        }
    }

    /// What a task with this item gathers, in order.
    pub fn gathered(&self, own: Option<Item<'_>>) -> Vec<Gathered<'_>> {
        match self {
            Self::Items(sets, order) => {
                order.iter().map(|&(set, index)| Gathered::Item(Item { set: &sets[set], index })).collect()
            }
            Self::Rows(rows) => rows
                .gather
                .of(&own.map(Item::rows).unwrap_or_default())
                .into_iter()
                .map(Gathered::Row)
                .collect(),
            Self::Fixed | Self::Skipped | Self::Later(_) => Vec::new(),
        }
    }
}

impl Gathers {
    /// The plan of a template that has been linked, unless it is fixed.
    pub fn plan(&self, position: usize, template: usize) -> Option<&Plan> {
        self.plans.get(&(position, template)).map(|plan| &**plan).filter(|plan| !matches!(plan, Plan::Fixed))
    }

    /// The gathered fields that an entry's commands use.
    pub fn fields(&self, position: usize) -> &[FieldPlan] {
        self.fields.get(&position).map_or(&[], Vec::as_slice)
    }
}
