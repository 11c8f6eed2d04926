//! What a plan must know of a pipeline's files: how many bytes tasks read and pass on, measured where
//! files exist and estimated where not.

use ledger::files::FileId;
use rerun::{PipelineRun, State};
use rustc_hash::FxHashMap;
use taskgraph::{TaskId, TaskIndex, post_order};
use workflow::Workflow;

use crate::model::{Model, Outline};

/// For `tasks`, in that order. Their other predecessors count as done.
pub(super) fn outline(work: &mut PipelineRun, tasks: &[TaskIndex], model: &Model) -> Outline {
    let mut ids = vec![None; work.workflow().len()];
    for (id, task) in (0..).map(TaskId::new).zip(tasks) {
        ids[task.index()] = Some(id);
    }
    let sizes = Sizes::new(work, tasks, &ids, model);
    let workflow = work.workflow();
    let mut outline = Outline { resources: workflow.pipeline.resources.clone(), ..Outline::default() };
    for (id, &task) in (0..).map(TaskId::new).zip(tasks) {
        for before in workflow.predecessors(task) {
            if let Some(from) = ids[before.index()] {
                let passed = sizes.passed.get(&(before, task)).copied().unwrap_or(0.0);
                outline.edges.push((from, id, workflow.stated_bytes(before, task) + passed));
            }
        }
        if let Some(temps) = workflow.temp_inputs.get(&task) {
            let outputs = temps.iter().filter_map(|&file| workflow.files.declared(file));
            let writers = outputs.map(|output| work.state(output.writer));
            let made = writers.filter(|&state| state.is_done() || state == State::Running).count();
            outline.temp_readers.insert(id, made);
        }
    }
    outline.stand_ins = workflow.stand_ins().into_iter().filter_map(|task| ids[task.index()]).collect();
    outline.input_bytes = sizes.read;
    outline
}

struct Sizes {
    /// By id.
    read: Vec<Option<f64>>,
    passed: FxHashMap<(TaskIndex, TaskIndex), f64>,
}

impl Sizes {
    /// `ids` has an id for each of `tasks`, and for no other.
    fn new(work: &mut PipelineRun, tasks: &[TaskIndex], ids: &[Option<TaskId>], model: &Model) -> Self {
        let mut sizes = Self { read: vec![None; tasks.len()], passed: FxHashMap::default() };
        let mut folders = FxHashMap::default();
        let position = |task: TaskIndex| ids[task.index()].map(TaskId::index);
        let before = |task| work.workflow().predecessors(task).filter(|&before| position(before).is_some());
        for task in post_order(tasks.iter().copied(), before) {
            let mut total = Some(0.0);
            let is_waiting = work.state(task) == State::Waiting;
            for (file, size) in work.workflow_mut().disk().inputs(task).input_sizes(is_waiting) {
                let workflow = work.workflow();
                let output = file.and_then(|file| workflow.files.covering(file));
                let output = output.filter(|(_, declared)| position(declared.writer).is_some());
                let writer = output.map(|(_, declared)| declared.writer);
                let is_being_written = writer.is_some_and(|writer| work.state(writer) == State::Running);
                let estimate = |writer: TaskIndex| {
                    let read = sizes.read[position(writer)?];
                    let written =
                        model.output_bytes(workflow[writer].key, workflow.task_type(writer), read)?;
                    Some(written / workflow.outputs(writer).len() as f64)
                };
                let bytes = match size {
                    Some(bytes) if !is_being_written => Some(bytes as f64),
                    _ => writer.and_then(estimate),
                };
                total = total.zip(bytes).map(|(total, bytes)| total + bytes);
                if let Some((output, declared)) = output {
                    let of_folder = || *folders.entry(output).or_insert_with(|| made_bytes(workflow, output));
                    let passed =
                        bytes.filter(|&bytes| bytes > 0.0 || file != Some(output)).unwrap_or_else(of_folder);
                    if passed > 0.0 {
                        *sizes.passed.entry((declared.writer, task)).or_default() += passed;
                    }
                }
            }
            sizes.read[position(task).expect("only listed tasks are walked")] = total;
        }
        sizes
    }
}

/// The bytes that an output held when it was last made.
fn made_bytes(workflow: &Workflow, output: FileId) -> f64 {
    let made = workflow.files.downwards(output).into_iter().filter_map(|file| workflow.files.made(file));
    made.map(|made| made.stamp.stat.size as f64).sum()
}
