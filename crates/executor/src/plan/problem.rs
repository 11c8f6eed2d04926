//! A graph of closures as a `taskgraph::Problem`, for the full planner.

use handles::{HandleId, Residence, Table};
use taskgraph::{Plan, Problem, Scheduler};

use super::{Costs, Eligibility};
use crate::Error;
use crate::graph::Tasks;
use crate::layout::{Layout, Route, machine_of};

/// Whether a GPU probably has a handle's newest value.
pub(crate) type IsOnGpu<'a> = &'a dyn Fn(HandleId, usize) -> bool;

pub(crate) fn to_problem(
    tasks: &Tasks<'_>,
    layout: &Layout,
    is_on_gpu: IsOnGpu<'_>,
    eligibility: &Eligibility,
    costs: &Costs,
) -> Result<Problem, Error> {
    let mut graph = taskgraph::Graph::new();
    let routes = &eligibility.routes;
    let end_copies = if layout.has_gpus() {
        copies_at_the_ends(tasks, layout, routes, is_on_gpu)
    } else {
        Table::default()
    };
    for task in tasks.ids() {
        // Our names may repeat, and a problem's may not.
        let mut name = tasks.name(task);
        while graph.task_id(&name).is_some() {
            name = format!("{name} #{}", task.index());
        }
        let settings = tasks.settings(task);
        let mut added = graph.task(name);
        added.task_type(tasks.type_name(task));
        for index in eligibility.devices_for(tasks, layout, task) {
            let device = &layout.devices()[index];
            let copies: f64 = tasks
                .handles
                .uses(task)
                .iter()
                .filter_map(|used| end_copies.get(used.handle())?.get(index))
                .sum();
            added.cost_on(device.name(), f64::from(costs.on(layout, task, index)) + copies);
            if settings.cores > 1 && index < layout.hosts() {
                added.cores_on(device.kind(), settings.cores);
            }
        }
        if settings.memory > 0 {
            added.memory(settings.memory as f64);
        }
        // A device's name may be another's kind, under which a cost would also hold.
        if settings.place.is_some() {
            let devices = eligibility.devices_for(tasks, layout, task);
            added.only_on(devices.map(|index| layout.devices()[index].name()));
        }
    }
    for &(from, to) in &tasks.edges {
        graph.edge(from, to, 0.0);
    }
    add_data_flow(tasks, &mut graph);
    Problem::new(graph, machine_of(&layout.devices()[..layout.hosts()], routes))
        .map_err(|error| Error::Graph(error.to_string()))
}

/// No edge stands for the copies at the start and the end of a run. By handle and then device, this
/// is each user's share of their seconds, given where the handle is now.
fn copies_at_the_ends(
    tasks: &Tasks<'_>,
    layout: &Layout,
    routes: &[Route],
    is_on_gpu: IsOnGpu<'_>,
) -> Table<HandleId, Vec<f64>> {
    #[derive(Clone, Copy, Default)]
    struct Usage {
        users: u32,
        needs_first_value: bool,
        is_written: bool,
    }
    let mut usages = Table::<HandleId, _>::filled(tasks.handles.regions.len(), Usage::default());
    for used in tasks.handles.all_uses() {
        let usage = &mut usages[used.handle()];
        usage.needs_first_value |= usage.users == 0 && used.needs_value();
        usage.users += 1;
        usage.is_written = usage.is_written || used.writes();
    }
    let shares = |handle: HandleId| {
        let Usage { users, needs_first_value, is_written } = usages[handle];
        let residence = tasks.handles.residence_of(handle);
        if users == 0 || residence == Residence::Scratch {
            return Vec::new();
        }
        let is_home = tasks.gpu.buffers.is_home(&tasks.handles, handle);
        let on_gpu = Vec::from_iter((0..routes.len()).map(|gpu| is_on_gpu(handle, gpu)));
        // The first upload of a resident handle is paid once, whichever GPU it goes to.
        let is_unplaced = residence == Residence::Resident && !on_gpu.contains(&true);
        let share = |gpu: usize| {
            tasks.handles.regions[handle].bytes as f64 / routes[gpu].offer.link.bandwidth() / f64::from(users)
        };
        let to_host = on_gpu.iter().position(|&is_there| is_there && !is_home).map_or(0.0, share);
        let on_gpus = on_gpu.iter().enumerate().map(|(gpu, &is_there)| {
            let uploads = needs_first_value && !is_there && !is_unplaced;
            share(gpu) * (f64::from(uploads) + f64::from(is_written && residence == Residence::Host))
        });
        std::iter::repeat_n(to_host, layout.hosts()).chain(on_gpus).collect()
    };
    usages.indices().map(shares).collect()
}

/// A handle's bytes flow from each writer to everyone who uses what it wrote.
fn add_data_flow(tasks: &Tasks<'_>, graph: &mut taskgraph::Graph) {
    let mut writers = Table::<HandleId, _>::filled(tasks.handles.regions.len(), None);
    for task in tasks.ids() {
        for used in tasks.handles.uses(task).iter().filter(|used| used.needs_value()) {
            let own = writers[used.handle()];
            // Of the handles that overlap it, only those written since have anything to add.
            let sources = tasks.handles.parts.family(used.handle()).filter(|&source| writers[source] >= own);
            for (source, writer) in sources.filter_map(|source| Some((source, writers[source]?))) {
                graph.edge(
                    writer,
                    task,
                    tasks.handles.regions[source].bytes.min(tasks.handles.regions[used.handle()].bytes)
                        as f64,
                );
            }
        }
        tasks
            .handles
            .uses(task)
            .iter()
            .filter(|used| used.writes())
            .for_each(|used| writers[used.handle()] = Some(task));
    }
}

pub(crate) fn heft_plan(problem: &Problem) -> Result<Plan, Error> {
    heft::Heft.plan(problem).map_err(|error| Error::Graph(error.to_string()))
}
