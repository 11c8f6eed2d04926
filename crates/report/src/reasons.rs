//! Why each task was due, and which were restored instead of run.

use std::cmp::Reverse;
use std::collections::HashMap;

use formats::write::chart::Legend;
use taskgraph::{Status, TaskId};

use crate::Subject;
use crate::list::{Listed, TaskLink};

const LISTED: usize = 200;

/// The tasks that ran for one reason.
pub struct Group<'a> {
    pub reason: String,
    pub first: TaskLink<'a>,
    pub others: usize,
}

pub struct Reasons<'a> {
    /// Each distinct reason, and for each of the problem's tasks its position there.
    pub texts: Vec<String>,
    pub text_of: Vec<Option<usize>>,
    /// The largest first.
    pub groups: Listed<Group<'a>>,
    /// Each restored task's name and reason.
    pub restored: Listed<(&'a str, String)>,
}

impl<'a> Reasons<'a> {
    pub fn new(Subject { problem, trace, ended, .. }: Subject<'a>, legend: &Legend<'_>) -> Self {
        let (mut texts, mut text_of, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
        let mut groups = HashMap::new();
        for (task, (_, details)) in ended.iter().flat_map(|ended| ended.detailed()).enumerate() {
            let position = details.reason.as_ref().map(|reason| {
                *positions.entry(reason.to_string()).or_insert_with_key(|text| {
                    texts.push(text.clone());
                    texts.len() - 1
                })
            });
            text_of.push(position);
            if let Some(position) = position
                && (trace.is_none() || !details.attempts.is_empty())
            {
                groups.entry(position).or_insert((task, 0)).1 += 1;
            }
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|&(_, (first, tasks))| (Reverse(tasks), first));
        let groups = groups.into_iter().map(|(position, (first, tasks))| Group {
            reason: texts[position].clone(),
            first: TaskLink::new(problem, legend, TaskId::new(first)),
            others: tasks - 1,
        });
        let groups = Listed::new(groups, LISTED);

        let tasks = ended.into_iter().flat_map(|ended| &ended.tasks);
        let restored = tasks.filter(|task| task.status == Status::Restored);
        let restored =
            restored.map(|task| (&*task.name, task.reason().map(ToString::to_string).unwrap_or_default()));
        Self { texts, text_of, groups, restored: Listed::new(restored, LISTED) }
    }
}
