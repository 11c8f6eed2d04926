//! What a better machine would save.

use heft::{Chain, Wait};
use runner::{waiting_limit, waiting_slots};
use serde::Serialize;
use taskgraph::{DeviceId, Link, Machine, Plan, Problem, ResourceId};

use crate::planning::{self, Interrupt};

/// The most devices that are tried twice over.
const COPIED_DEVICES: usize = 4;
/// The most devices that are given more cores, the most given more memory, and the most limits that are raised.
const ENLARGED_DEVICES: usize = 2;
/// Each try costs a whole plan, so there are fewer past this many tasks.
const MANY_TASKS: usize = 50_000;

#[derive(Serialize)]
pub struct WhatIf {
    pub change: String,
    pub makespan: f64,
    pub saving: f64,
}

/// One way to improve the machine.
#[derive(Clone, Copy)]
enum Change {
    Copy(DeviceId),
    FasterLinks,
    MoreCores(DeviceId),
    MoreMemory(DeviceId),
    MoreUnits(ResourceId),
}

impl Change {
    fn describe(self, problem: &Problem) -> String {
        let name = |device| problem.machine()[device].name();
        match self {
            Self::Copy(device) => format!("one more device like {}", name(device)),
            Self::FasterLinks => "links twice as fast".into(),
            Self::MoreCores(device) => format!("twice the cores on {}", name(device)),
            Self::MoreMemory(device) => format!("twice the memory on {}", name(device)),
            Self::MoreUnits(limit) => format!("twice the units of {}", problem.resource_name(limit)),
        }
    }

    fn apply(self, problem: &Problem) -> Option<Problem> {
        let old = problem.machine();
        let mut devices = old.devices().to_vec();
        let mut graph = problem.to_graph();
        let mut link: fn(Link) -> Link = |link| link;
        match self {
            Self::Copy(device) => return with_copy(problem, device),
            Self::MoreUnits(limit) => {
                graph.resource(problem.resource_name(limit), problem.resource_units(limit).checked_mul(2)?);
                return Problem::new(graph, old.clone()).ok();
            }
            Self::FasterLinks => {
                link = |link| Link::new(link.bandwidth() * 2.0).with_latency(link.latency() / 2.0)
            }
            Self::MoreCores(at) => {
                let cores = old[at].cores().checked_mul(2)?;
                devices[at.index()] = old[at].clone().with_cores(cores);
                if let Some(limit) = places_to_wait(problem, at) {
                    graph.resource(problem.resource_name(limit), waiting_slots(cores));
                }
            }
            Self::MoreMemory(at) => devices[at.index()] = old[at].clone().with_memory(old[at].memory() * 2.0),
        }
        let machine = devices.into_iter().collect::<Machine>().with_network(link(old.network()));
        let machine =
            old.links().fold(machine, |machine, (from, to, old)| machine.with_link(from, to, link(old)));
        Problem::new(graph, machine).ok()
    }
}

/// The limit on a device's tasks that mostly wait. It follows from the device's cores, and nobody can set it.
fn places_to_wait(problem: &Problem, device: DeviceId) -> Option<ResourceId> {
    let name = waiting_limit(problem.machine()[device].name());
    problem.resources().find(|&limit| problem.resource_name(limit) == name)
}

fn lacks_places_to_wait(problem: &Problem, device: DeviceId) -> bool {
    let Some(limit) = places_to_wait(problem, device) else { return false };
    let holdings = problem.tasks().flat_map(|task| problem.holdings(task));
    holdings.filter(|&&(held, _)| held == limit).count() > problem.resource_units(limit) as usize
}

/// Plans again on each changed machine.
pub fn all(
    problem: &Problem,
    plan: &Plan,
    chain: &Chain,
    planning: &planning::Args,
    interrupt: &Interrupt,
) -> Vec<WhatIf> {
    let has_transfers = problem.edge_count() > 0 && problem.mean_link() != Link::default();
    let copies = worth_copying(problem, plan).into_iter().map(Change::Copy);
    let changes = raised_limits(problem, plan, chain)
        .chain(copies)
        .chain(has_transfers.then_some(Change::FasterLinks))
        .chain(enlargements(problem, plan, chain));
    let answers = changes.filter_map(|change| {
        // The present plan also fits the better machine, whatever the planner makes of that.
        let makespan =
            planning.search(&change.apply(problem)?, interrupt).ok()?.makespan().min(plan.makespan());
        Some(WhatIf { change: change.describe(problem), makespan, saving: plan.makespan() - makespan })
    });
    answers.take_while(|_| !interrupt.came()).collect()
}

/// More units of the limits that the chain waited for, the longest wait first.
fn raised_limits(problem: &Problem, plan: &Plan, chain: &Chain) -> impl Iterator<Item = Change> {
    let mut waited = vec![0.0; problem.resources().len()];
    for pair in chain.steps().windows(2) {
        if let Wait::Resource(limit) = pair[1].wait {
            waited[limit.index()] += plan[pair[0].task].end - plan[pair[0].task].start;
        }
    }
    for limit in problem.devices().filter_map(|device| places_to_wait(problem, device)) {
        waited[limit.index()] = 0.0;
    }
    let mut limits: Vec<_> = problem.resources().filter(|limit| waited[limit.index()] > 0.0).collect();
    limits.sort_by(|a, b| waited[b.index()].total_cmp(&waited[a.index()]));
    limits.into_iter().take(ENLARGED_DEVICES).map(Change::MoreUnits)
}

/// More cores and more memory, for unlike devices that could run out of them. Those that the chain waited
/// for longest come first.
fn enlargements(problem: &Problem, plan: &Plan, chain: &Chain) -> Vec<Change> {
    let mut waited = vec![0.0; problem.device_count()];
    for pair in chain.steps().windows(2) {
        if let Wait::Device(device) = pair[1].wait {
            waited[problem.twin(device).index()] += plan[pair[0].task].end - plan[pair[0].task].start;
        }
    }
    let mut devices: Vec<_> = problem.devices().filter(|&device| problem.twin(device) == device).collect();
    devices.sort_by(|a, b| waited[b.index()].total_cmp(&waited[a.index()]));

    // What each would hold if every task ran there, or on what it hosts, at once.
    let demand = |holder: DeviceId| {
        let guest = problem.devices().find(|&guest| problem.host(guest) == Some(holder));
        problem.tasks().fold((0.0, 0.0), |(cores, memory), task| {
            let widest = problem.scaling(task).map_or(0, |scaling| scaling.max);
            let (own, hosted) =
                (problem.needs_with(task, holder, widest), guest.map(|guest| problem.needs(task, guest)));
            let (host_cores, host_memory) =
                hosted.map_or((0, 0.0), |needs| (needs.host_cores, needs.host_memory));
            (
                cores + f64::from(own.cores.max(host_cores)),
                memory + host_memory.max(own.memory + own.resident),
            )
        })
    };
    let machine = problem.machine();
    // A GPU's `cores` only says how many tasks may share it, and raising that buys no speed.
    let lacks_cores = |&&at: &&DeviceId| {
        machine[at].kind() == "cpu"
            && (demand(at).0 > machine[at].cores().into() || lacks_places_to_wait(problem, at))
    };
    let lacks_memory =
        |&&at: &&DeviceId| machine[at].memory().is_finite() && demand(at).1 > machine[at].memory();
    let tries = if problem.task_count() > MANY_TASKS { 1 } else { ENLARGED_DEVICES };
    let cores = devices.iter().filter(lacks_cores).take(tries).map(|&device| Change::MoreCores(device));
    cores
        .chain(devices.iter().filter(lacks_memory).take(tries).map(|&device| Change::MoreMemory(device)))
        .collect()
}

/// Devices that differ from each other, busiest first, with every kind before any second of a kind.
fn worth_copying(problem: &Problem, plan: &Plan) -> Vec<DeviceId> {
    let mut busy = vec![0.0; problem.device_count()];
    plan.placements().iter().for_each(|at| busy[problem.twin(at.device).index()] += at.end - at.start);
    let mut devices: Vec<_> = problem.devices().filter(|device| busy[device.index()] > 0.0).collect();
    devices.sort_by(|a, b| busy[b.index()].total_cmp(&busy[a.index()]));
    let mut kinds = std::collections::HashSet::new();
    let (firsts, others): (Vec<_>, Vec<_>) =
        devices.into_iter().partition(|&device| kinds.insert(problem.machine()[device].kind()));
    let tries = if problem.task_count() > MANY_TASKS { firsts.len() } else { COPIED_DEVICES };
    firsts.into_iter().chain(others).take(tries.min(COPIED_DEVICES)).collect()
}

/// The problem with a second such device, which has the first one's costs and links, and the mean link to it.
fn with_copy(problem: &Problem, device: DeviceId) -> Option<Problem> {
    let original = &problem.machine()[device];
    let name =
        (2..).map(|n| format!("{} #{n}", original.name())).find(|name| problem.device_id(name).is_none())?;
    let mut machine = problem.machine().clone().with_device(original.clone().with_name(&name));
    for (from, to, link) in problem.machine().links() {
        if from == original.name() {
            machine = machine.with_link(&name, to, link);
        } else if to == original.name() {
            machine = machine.with_link(from, &name, link);
        }
    }
    if machine.links().len() > 0 {
        machine = machine.with_link(original.name(), &name, problem.mean_link());
    }
    let mut graph = problem.to_graph_with_copy(device, &name);
    if let Some(limit) = places_to_wait(problem, device) {
        graph.resource(problem.resource_name(limit), problem.resource_units(limit).checked_mul(2)?);
    }
    Problem::new(graph, machine).ok()
}
