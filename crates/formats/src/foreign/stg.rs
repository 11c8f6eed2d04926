//! The Standard Task Graph Set, without communication costs.

use super::words::Words;
use crate::Document;
use crate::draft::Draft;
use crate::error::Fault;

/// The entry and the exit, which the standard leaves out of the count that starts a file.
const DUMMIES: usize = 2;
/// A record is at least a task number, a cost and a count of predecessors.
const SHORTEST_RECORD: u64 = 3;

pub(crate) fn read(text: &str) -> Result<Document, Fault> {
    let mut words = Words::new(text);
    let declared = words.count("the number of tasks", taskgraph::limits::TASKS - DUMMIES)?;
    words.has_room_for(SHORTEST_RECORD * declared as u64, format_args!("{declared} tasks"))?;
    let records = declared + DUMMIES;
    let highest_id = records - 1;

    let mut draft = Draft::default();
    let (mut tasks, mut edges, mut warning) = (vec![None; records], Vec::new(), None);
    for record in 1..=records {
        if record == declared + 1 && declared > 0 && words.is_at_end() {
            warning = Some(format!(
                "there are {declared} records where the standard has {records}; unless the first number \
                 counts the entry and the exit, the file is cut short"
            ));
            break;
        }
        let id = words.count(format_args!("the task number of record {record} of {records}"), highest_id)?;
        if tasks[id].is_some() {
            return Err(Fault::at(words.last, format!("task {id} is listed twice")));
        }
        let task = draft.task(&id.to_string(), words.amount(format_args!("the cost of task {id}"))?, None)?;
        tasks[id] = Some(task);
        for _ in 0..words
            .count(format_args!("the number of predecessors of task {id}"), taskgraph::limits::TASKS)?
        {
            let before = words.count(format_args!("a predecessor of task {id}"), highest_id)?;
            edges.push((before, task, words.last));
        }
    }
    words.end(format_args!("the {records} records of {declared} tasks, an entry and an exit"))?;

    for (before, task, place) in edges {
        let unlisted = || Fault::at(place, format!("task {before} is a predecessor, but has no record"));
        draft.edge(tasks[before].ok_or_else(unlisted)?, task, 0.0)?;
    }
    Ok(draft.finish(None, warning))
}
