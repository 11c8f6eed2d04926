//! What a task is, in a form that two workflows with one table of files can compare.

use std::rc::Rc;

use ledger::files::PathId;
use ledger::state::record::key;
use pipeline::TaskSpec;
use rustc_hash::FxHashMap;
use taskgraph::TaskIndex;
use workflow::{Role, Workflow};

#[derive(Debug, PartialEq)]
pub(crate) struct Shape {
    /// Its entry, without what more items would change.
    pub entry: Rc<TaskSpec>,
    outputs: Vec<PathId>,
    fingerprint: u64,
    /// The same, without what it gathers.
    own_fingerprint: u64,
    /// The hashes of its inputs' paths and names and of the values that it gathers, and the keys of the tasks that
    /// it needs; sorted.
    needs: Vec<u64>,
    /// Whether it will have more of those once some items are known.
    pub is_incomplete: bool,
}

impl Shape {
    /// Whether it is the earlier task, though it may gather more.
    pub fn extends(&self, earlier: &Self) -> bool {
        if self.entry != earlier.entry
            || self.outputs != earlier.outputs
            || self.own_fingerprint != earlier.own_fingerprint
        {
            return false;
        }
        let has_more = self.needs.len() > earlier.needs.len()
            && earlier.needs.iter().all(|need| self.needs.binary_search(need).is_ok());
        self == earlier || has_more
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
        let (own_fingerprint, mut needs) = workflow.fingerprint_parts(task);
        let disk = workflow.disk();
        for input in disk.tasks.inputs_of(task) {
            let mut names = disk.tasks.spec(task).extras().input_names.iter();
            let named =
                names.find(|(_, at)| matches!(input.role, Role::Listed(it) if at.contains(&(it as usize))));
            needs
                .push(key(disk.spelling(input.files).0).wrapping_add(named.map_or(0, |(name, _)| key(name))));
        }
        let before = disk.tasks[task].before.iter().filter(|edge| edge.is_firm());
        needs.extend(before.map(|edge| !disk.tasks[edge.from].key));
        needs.sort_unstable();
        needs.dedup();
        let spec = workflow.spec(task);
        Shape {
            entry: self.entries.entry(spec).or_insert_with(|| without_items(spec)).clone(),
            outputs: workflow.outputs(task).iter().map(|output| output.path).collect(),
            fingerprint: workflow.fingerprint(task),
            own_fingerprint,
            needs,
            is_incomplete: workflow[task].is_incomplete && !workflow.is_stand_in(task),
        }
    }
}

/// A list among the parameters has been spread over the templates of what a task reads, so those go too.
fn without_items(spec: &TaskSpec) -> Rc<TaskSpec> {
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
