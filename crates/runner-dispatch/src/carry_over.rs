//! What a new plan takes over from the former: its choices, and the data that is still on its way.

use taskgraph::{DeviceId, Placement, Plan, Problem, TaskId};

use crate::dispatcher::{Dispatcher, Sender};

/// A task that is due to end now is given this share of its time so far. At 0, a plan counts on its room at once.
const OVERRUN: f64 = 0.05;

/// The seconds that a new plan gives a running task. One that is late gets about as long again as it is late.
pub fn time_left(start: f64, due: f64, now: f64) -> f64 {
    (due - now).hypot(OVERRUN * (now - start).max(0.0))
}

/// What is left of a run.
#[derive(Debug)]
pub struct Rest {
    /// The open tasks, and after them a task of no length for each ended task whose data is on its way.
    /// Without those, a plan would move their readers away from the data as if that were free.
    pub problem: Problem,
    /// The running tasks, and the senders.
    pub running: Vec<(TaskId, DeviceId)>,
    /// The former plan's devices and times, if it had every open task.
    pub former: Option<Plan>,
}

impl Rest {
    /// `former_ids` has, for each of the `open` tasks, its id in the `former` dispatcher.
    pub fn new(
        open: Problem,
        mut running: Vec<(TaskId, DeviceId)>,
        (former, former_ids): (&Dispatcher, &[Option<TaskId>]),
        now: f64,
    ) -> Self {
        let (problem, senders) = with_senders(&open, former, former_ids, now).unwrap_or((open, Vec::new()));
        let of_tasks = former_ids.iter().map(|&id| Some(former.plan[id?]));
        let of_senders = senders.iter().map(|&(_, device)| Some(Placement::new(device, 0.0, 0.0)));
        let placements: Option<_> = of_tasks.chain(of_senders).collect();
        running.extend(senders);
        Self { problem, running, former: placements.map(|all| Plan::new(former.plan.algorithm(), all)) }
    }
}

/// The problem with its senders, which are listed too. `None` if there are none.
fn with_senders(
    open: &Problem,
    former: &Dispatcher,
    former_ids: &[Option<TaskId>],
    now: f64,
) -> Option<(Problem, Vec<(TaskId, DeviceId)>)> {
    if former.senders.is_empty() {
        return None;
    }
    let mut ids = vec![None; former.problem.task_count()];
    for (id, former_id) in open.tasks().zip(former_ids) {
        if let Some(former_id) = former_id {
            ids[former_id.index()] = Some(id);
        }
    }
    let mut graph = open.to_graph();
    let mut senders = Vec::new();
    let link = former.problem.mean_link();
    for &Sender { task, device, end } in &former.senders {
        let name = former.problem.task_name(task);
        // A task that is open again will send anew.
        if open.task_id(name).is_some() {
            continue;
        }
        for (reader, bytes) in former.problem.successors(task) {
            let share_left = 1.0 - (now - end) / link.time(bytes);
            let Some(reader_now) = ids[reader.index()] else { continue };
            let is_on_its_way = share_left > 0.0 && former.is_unstarted(reader);
            if !is_on_its_way {
                continue;
            }
            if graph.task_id(name).is_none() {
                senders.push((graph.task(name).cost_on(open.machine()[device].name(), 0.0).id(), device));
            }
            graph.edge(name, reader_now, bytes * share_left.min(1.0));
        }
    }
    if senders.is_empty() {
        return None;
    }
    Some((Problem::new(graph, open.machine().clone()).ok()?, senders))
}
