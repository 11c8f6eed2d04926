//! How many bytes tasks read and pass on, measured where files exist and estimated where not.

use rustc_hash::FxHashMap;

use super::learn::Subject;
use crate::files::FileId;
use crate::state::record::key;
use crate::workflow::{State, TaskIndex, Workflow, post_order};

pub(super) struct Sizes {
    read: Vec<Option<f64>>,
    passed: FxHashMap<(TaskIndex, TaskIndex), f64>,
}

impl Sizes {
    /// `is_listed` tells the members of `tasks`, and `written` estimates a task's outputs from its inputs.
    pub fn new(
        workflow: &mut Workflow,
        tasks: &[TaskIndex],
        is_listed: impl Fn(TaskIndex) -> bool,
        written: impl Fn(Subject) -> Option<f64>,
    ) -> Self {
        let mut sizes = Self { read: vec![None; workflow.len()], passed: FxHashMap::default() };
        let mut folders = FxHashMap::default();
        let before = |task| workflow.predecessors(task).filter(|&before| is_listed(before));
        for task in post_order(tasks.iter().copied(), before) {
            let mut total = Some(0.0);
            workflow.input_sizes(task, |workflow, file, size| {
                let output =
                    file.and_then(|file| workflow.files.covering(file)).filter(|it| is_listed(it.1.writer));
                let whole =
                    size.filter(|_| output.is_none_or(|it| workflow[it.1.writer].state != State::Running));
                let bytes = whole.map(|bytes| bytes as f64).or_else(|| {
                    let writer = output?.1.writer;
                    Some(written(sizes.subject(workflow, writer))? / workflow.outputs(writer).len() as f64)
                });
                total = total.zip(bytes).map(|(total, bytes)| total + bytes);
                if let Some((output, declared)) = output {
                    let of_folder = || *folders.entry(output).or_insert_with(|| made_bytes(workflow, output));
                    let passed =
                        bytes.filter(|&bytes| bytes > 0.0 || file != Some(output)).unwrap_or_else(of_folder);
                    if passed > 0.0 {
                        *sizes.passed.entry((declared.writer, task)).or_default() += passed;
                    }
                }
            });
            sizes.read[task.index()] = total;
        }
        sizes
    }

    pub fn subject(&self, workflow: &Workflow, task: TaskIndex) -> Subject {
        Subject {
            task: workflow[task].key,
            task_type: key(workflow.task_type(task)),
            input_bytes: self.read[task.index()],
        }
    }

    pub fn passed(&self, from: TaskIndex, to: TaskIndex) -> f64 {
        self.passed.get(&(from, to)).copied().unwrap_or(0.0)
    }
}

/// The bytes that an output held when it was last made.
fn made_bytes(workflow: &Workflow, output: FileId) -> f64 {
    let made = workflow.files.downwards(output).into_iter().filter_map(|file| workflow.files.made(file));
    made.map(|made| made.stamp.stat.size as f64).sum()
}
