//! A pipeline that is being steered, as the engine's source of work.

use std::borrow::Cow;
use std::path::PathBuf;

use backend::Ended;
use rerun::Reason;
use runner::{
    Adopted, Attempt, BatchSource, Event, Finding, Lesson, Model, Outline, Outlook, Prepared, Round, Source,
    Stage, Start, TaskInfo, Workload,
};
use taskgraph::{Placement, TaskIndex};

use crate::Requests;
use crate::Result;
use crate::tasks::Tasks;

/// The engine's indices are the tasks' [numbers](crate::tasks).
pub(crate) struct SteeredSource<'a> {
    pub tasks: Tasks<'a>,
    pub requests: Requests<'a>,
}

impl SteeredSource<'_> {
    fn index(&self, number: TaskIndex) -> TaskIndex {
        self.tasks.index(number).expect("a task that was taken back has left the plan")
    }

    fn with_index<'a>(&self, ended: &'a Ended) -> Cow<'a, Ended> {
        let mut ended = Cow::Borrowed(ended);
        let task = self.index(ended.task);
        if task != ended.task {
            ended.to_mut().task = task;
        }
        ended
    }
}

// A method that was left to its default would never reach the pipeline.
#[deny(clippy::missing_trait_methods)]
impl Source for SteeredSource<'_> {
    fn task(&self, task: TaskIndex) -> TaskInfo<'_> {
        self.tasks.source.task(self.index(task))
    }

    fn reason(&self, task: TaskIndex) -> Option<&Reason> {
        self.tasks.source.reason(self.index(task))
    }

    fn stage(&self, task: TaskIndex) -> Stage {
        self.tasks.index(task).map_or(Stage::Over, |task| self.tasks.source.stage(task))
    }

    fn open_tasks(&self) -> Vec<TaskIndex> {
        self.tasks.source.open_tasks().into_iter().map(|task| self.tasks.number(task)).collect()
    }

    fn take_changed(&mut self) -> Vec<TaskIndex> {
        let mut changed = self.tasks.source.take_changed();
        for task in &mut changed {
            *task = self.tasks.number(*task);
        }
        changed.append(&mut self.tasks.switched);
        changed
    }

    fn outline(&mut self, tasks: &[TaskIndex], model: &Model) -> Outline {
        let tasks = Vec::from_iter(tasks.iter().map(|&task| self.index(task)));
        self.tasks.source.outline(&tasks, model)
    }

    fn steer(&mut self, model: &Model, round: Round) -> Result<Vec<TaskIndex>> {
        self.requests.look(&mut self.tasks, model, round.is_halted)?;
        Ok(std::mem::take(&mut self.tasks.to_stop))
    }

    fn may_fail(&self, task: TaskIndex) -> bool {
        self.requests.guests.has_added(&self.tasks, self.index(task))
    }

    fn advance(&mut self, round: Round) -> Result<()> {
        self.tasks.source.advance(round)?;
        self.requests.cancels.reach_new_tasks(&mut self.tasks);
        Ok(())
    }

    fn outlook(&self) -> Outlook {
        let mut outlook = self.tasks.source.outlook();
        outlook.has_more |= self.requests.guests.may_go_back();
        outlook
    }

    fn begin(&mut self, task: TaskIndex, start: Start<'_>) -> Result<Prepared> {
        self.tasks.source.begin(self.index(task), start)
    }

    fn input_folders(&self, task: TaskIndex) -> Vec<PathBuf> {
        self.tasks.source.input_folders(self.index(task))
    }

    fn examine(&mut self, ended: &Ended) -> Finding {
        self.tasks.source.examine(&self.with_index(ended))
    }

    fn end(&mut self, ended: &Ended, attempt: &Attempt) -> Option<Workload> {
        if attempt.failure.as_ref().is_some_and(|failure| !failure.retried) {
            let task = self.index(ended.task);
            self.requests.guests.note_failure(&self.tasks, task);
        }
        self.tasks.source.end(&self.with_index(ended), attempt)
    }

    fn remember(&mut self, lesson: Lesson) {
        self.tasks.source.remember(lesson);
    }

    fn report(&mut self, observer: &mut dyn FnMut(Event<'_>)) {
        for text in self.tasks.notices.drain(..) {
            observer(Event::Notice(&text));
        }
        self.tasks.source.report(observer);
    }

    fn warn(&mut self, topic: &'static str, text: String) {
        self.tasks.source.warn(topic, text);
    }

    fn flush(&mut self) -> Result<()> {
        self.tasks.source.flush()
    }

    fn note_plan(&mut self, task: TaskIndex, planned: Placement, predicted: f64) {
        self.tasks.source.note_plan(self.index(task), planned, predicted);
    }

    fn as_batch(&mut self) -> Option<&mut dyn BatchSource> {
        Some(self)
    }
}

impl BatchSource for SteeredSource<'_> {
    fn receipt(&mut self, task: TaskIndex, kind: &str) -> String {
        self.tasks.source.receipt(self.index(task), kind)
    }

    fn adopt(&mut self, task: TaskIndex, receipt: &str, start: Start<'_>) -> Adopted {
        self.tasks.source.adopt(self.index(task), receipt, start)
    }
}
