//! Requests to cancel tasks.

use ledger::state::record::key;
use steering::{Answer, Caller};
use taskgraph::TaskIndex;

use crate::tasks::Tasks;

/// How many names a notice lists.
const NAMED: usize = 5;

pub(crate) struct Cancels {
    /// Those whose commands have yet to end, each with the names of its tasks.
    unanswered: Vec<(Caller, Vec<String>)>,
    /// Targets that may name tasks whose items are not known yet.
    standing: Vec<String>,
    /// How many tasks there were when those were last looked up.
    known: usize,
}

impl Cancels {
    /// These targets are cancelled before any task begins.
    pub fn new(standing: Vec<String>) -> Self {
        Self { unanswered: Vec::new(), standing, known: 0 }
    }

    pub fn begin(&mut self, tasks: &mut Tasks<'_>, targets: Vec<String>, mut caller: Caller) {
        let chosen =
            if targets.is_empty() { Ok(tasks.work().open_tasks()) } else { self.choose(tasks, &targets) };
        match chosen {
            Ok(chosen) => {
                let mut names = cancel(tasks, &chosen);
                names.extend(targets.into_iter().filter(|target| self.standing.contains(target)));
                self.unanswered.push((caller, names));
            }
            Err(cause) => caller.answer(&Answer::Wrong(cause)),
        }
    }

    /// The same for the targets that name any task.
    pub fn begin_known(&mut self, tasks: &mut Tasks<'_>, mut targets: Vec<String>, mut caller: Caller) {
        targets.retain(|target| tasks.work().workflow_mut().target(target).is_ok());
        if targets.is_empty() {
            caller.answer(&Answer::Cancelled(Vec::new()));
        } else {
            self.begin(tasks, targets, caller);
        }
    }

    /// The open tasks that targets name. A stand-in is not among them, since it stands for others too.
    fn choose(&mut self, tasks: &mut Tasks<'_>, targets: &[String]) -> Result<Vec<TaskIndex>, String> {
        let workflow = tasks.work().workflow_mut();
        let named = targets.iter().map(|target| workflow.target(target)).collect::<Result<Vec<_>, _>>()?;
        self.known = workflow.len();
        let mut chosen = Vec::new();
        for (target, named) in targets.iter().zip(named) {
            if named.iter().any(|&task| workflow.is_stand_in(task)) {
                self.standing.push(target.clone());
            }
            chosen.extend(named.into_iter().filter(|&task| !workflow.is_stand_in(task)));
        }
        chosen.retain(|&task| tasks.state(task).is_open());
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen)
    }

    /// Cancels the tasks that were named before they were known. None of them has begun.
    pub fn reach_new_tasks(&mut self, tasks: &mut Tasks<'_>) {
        if self.standing.is_empty() || tasks.workflow().len() == self.known {
            return;
        }
        for target in std::mem::take(&mut self.standing) {
            let chosen = self.choose(tasks, &[target]).unwrap_or_default();
            cancel(tasks, &chosen);
        }
    }

    /// Answers those whose commands have ended.
    pub fn answer(&mut self, tasks: &Tasks<'_>) {
        let is_stopping = |name: &String| tasks.source.cancelled.contains(&key(name));
        for (mut caller, names) in self.unanswered.extract_if(.., |(_, names)| !names.iter().any(is_stopping))
        {
            caller.answer(&Answer::Cancelled(names));
        }
    }
}

/// Gives their names.
pub(crate) fn cancel(tasks: &mut Tasks<'_>, chosen: &[TaskIndex]) -> Vec<String> {
    let names = Vec::from_iter(chosen.iter().map(|&task| tasks.name(task).to_owned()));
    tasks.cancel(chosen);
    if names.len() > NAMED {
        tasks.notices.push(format!(
            "cancelled {} and {} more",
            names[..NAMED].join(", "),
            names.len() - NAMED
        ));
    } else if !names.is_empty() {
        tasks.notices.push(format!("cancelled {}", names.join(", ")));
    }
    names
}
