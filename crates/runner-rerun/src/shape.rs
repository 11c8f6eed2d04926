//! What a task is, in a form that two workflows with one table of files can compare.

use std::rc::Rc;

use ledger::files::PathId;
use ledger::state::record::key;
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::Workflow;

#[derive(Debug, PartialEq)]
pub(crate) struct Shape {
    /// Its entry, without what more items would change.
    pub entry: Rc<TaskSpec>,
    outputs: Vec<PathId>,
    fingerprint: u64,
    /// The hashes of its inputs' paths, and the keys of the tasks that it needs; sorted.
    needs: Vec<u64>,
    /// Whether it will have more of those once some items are known.
    is_incomplete: bool,
}

impl Shape {
    /// Whether it is the earlier task, though it may gather more.
    pub fn extends(&self, earlier: &Self) -> bool {
        if self.entry != earlier.entry || self.outputs != earlier.outputs {
            return false;
        }
        let has_more = self.needs.len() > earlier.needs.len()
            && earlier.needs.iter().all(|need| self.needs.binary_search(need).is_ok());
        self == earlier || has_more || self.is_incomplete || earlier.is_incomplete
    }
}

/// Takes the shapes of one workflow's tasks.
#[derive(Default)]
pub(crate) struct Shapes {
    /// By the address of the entry, which most tasks share.
    entries: FxHashMap<*const TaskSpec, Rc<TaskSpec>>,
}

impl Shapes {
    pub fn of(&mut self, workflow: &mut Workflow, task: TaskIndex) -> Shape {
        let disk = workflow.disk();
        let inputs = disk.tasks.inputs_of(task).iter().map(|input| key(disk.spelling(input.files).0));
        let before = disk.tasks[task].before.iter().filter(|edge| edge.is_firm());
        let mut needs = Vec::from_iter(inputs.chain(before.map(|edge| !disk.tasks[edge.from].key)));
        needs.sort_unstable();
        needs.dedup();
        let spec = workflow.spec(task);
        Shape {
            entry: self.entries.entry(spec).or_insert_with(|| without_items(spec)).clone(),
            outputs: workflow.outputs(task).iter().map(|output| output.path).collect(),
            fingerprint: workflow.fingerprint(task),
            needs,
            is_incomplete: workflow[task].is_incomplete && !workflow.is_stand_in(task),
        }
    }
}

/// A list among the parameters has been spread over the templates of what a task reads, so those go too.
pub(crate) fn without_items(spec: &TaskSpec) -> Rc<TaskSpec> {
    let mut spec = spec.clone();
    spec.inputs.clear();
    spec.after.clear();
    let extras = spec.extras_mut();
    extras.items = None;
    extras.input_names.clear();
    extras.deps.clear();
    extras.optional.clear();
    Rc::new(spec)
}
