//! Which devices can run which tasks.

use taskgraph::TaskId;

use crate::Error;
use crate::graph::Tasks;
use crate::layout::{CPU, Layout, Route};

pub(crate) struct Eligibility {
    devices: usize,
    /// A row for tasks with no place, then one for each place; a column for each device.
    allowed: Vec<bool>,
    /// For each row, the first allowed device that has workers.
    first_host: Vec<Option<usize>>,
    /// By GPU, counted from the first.
    pub routes: Vec<Route>,
    /// Whether every worker can run every task at any time, and nothing else can.
    pub uniform: bool,
}

impl Eligibility {
    /// Fails if some task can run nowhere.
    pub fn new(tasks: &Tasks<'_>, layout: &Layout, routes: Vec<Route>) -> Result<Self, Error> {
        let devices = layout.devices();
        let by_default = |index: usize| index >= layout.hosts() || devices[index].kind() == CPU;
        let mut allowed: Vec<bool> = (0..devices.len()).map(by_default).collect();
        for place in (0..tasks.places.len() as u32).map(|place| tasks.places.name(place)) {
            allowed.extend(devices.iter().map(|device| device.kind() == place || device.name() == place));
        }
        let first_host = |row: &[bool]| row[..layout.hosts()].iter().position(|&allowed| allowed);
        let first_host = allowed.chunks(devices.len()).map(first_host).collect();
        let mut table = Self { devices: devices.len(), allowed, first_host, routes, uniform: false };

        let plain = is_plain(tasks, layout);
        if !(plain && tasks.gpu.bodies.is_empty()) {
            let nowhere = |&task: &TaskId| table.devices_for(tasks, layout, task).next().is_none();
            if let Some(task) = tasks.ids().find(nowhere) {
                return Err(Error::about(&tasks.name(task), table.why_nowhere(tasks, layout, task)));
            }
        }
        table.uniform = plain && !layout.strict && (tasks.gpu.bodies.is_empty() || !layout.has_gpus());
        Ok(table)
    }

    pub fn can_run(&self, tasks: &Tasks<'_>, layout: &Layout, task: TaskId, device: usize) -> bool {
        let settings = tasks.settings(task);
        let offer = &layout.devices()[device];
        if !self.allowed[row(tasks, task) * self.devices + device] {
            false
        } else if device < layout.hosts() {
            tasks.has_cpu_body(task)
                && settings.cores <= offer.cores()
                && settings.memory as f64 <= offer.memory()
        } else {
            let Route { backend, offer, is_ruined, .. } = &self.routes[device - layout.hosts()];
            !is_ruined
                && tasks.gpu.bodies.has(task, backend)
                && tasks.bytes_on_gpu(task) <= offer.budget as f64
                && tasks.gpu.buffers.broken_limit(&tasks.handles, task, offer.limits).is_none()
        }
    }

    pub fn devices_for(
        &self,
        tasks: &Tasks<'_>,
        layout: &Layout,
        task: TaskId,
    ) -> impl Iterator<Item = usize> {
        (0..self.devices).filter(move |&device| self.can_run(tasks, layout, task, device))
    }

    /// A device of the kind on which the task's closure runs.
    #[inline]
    pub fn host_for(&self, tasks: &Tasks<'_>, task: TaskId) -> Option<usize> {
        if tasks.has_cpu_body(task) { self.first_host[row(tasks, task)] } else { None }
    }

    fn why_nowhere(&self, tasks: &Tasks<'_>, layout: &Layout, task: TaskId) -> String {
        let settings = tasks.settings(task);
        let allowed = &self.allowed[row(tasks, task) * self.devices..][..self.devices];
        let offers = |keep: &dyn Fn(usize) -> bool| {
            let described =
                layout.devices().iter().enumerate().filter(|&(index, _)| keep(index)).map(|(_, d)| {
                    let memory = if d.memory().is_finite() {
                        format!(", {} bytes", d.memory())
                    } else {
                        String::new()
                    };
                    format!("`{}` (kind {}, {} cores{memory})", d.name(), d.kind(), d.cores())
                });
            described.collect::<Vec<_>>().join(", ")
        };
        let route = |device: usize| self.routes.get(device.checked_sub(layout.hosts())?);
        let has_body = |device| {
            route(device).map_or(tasks.has_cpu_body(task), |route| tasks.gpu.bodies.has(task, route.backend))
        };
        let place = settings.place.map_or(CPU, |place| tasks.places.name(place));
        let gpus = || {
            (0..self.devices)
                .filter(|&device| allowed[device])
                .filter_map(|device| Some((device, route(device)?)))
        };
        let usable = || gpus().filter(|&(device, _)| has_body(device));
        let broken_limit = |(device, route): (usize, &Route)| {
            Some((device, tasks.gpu.buffers.broken_limit(&tasks.handles, task, route.offer.limits)?))
        };
        if !tasks.has_cpu_body(task) && !layout.has_gpus() {
            "runs only on a GPU, and there is none; give it a CPU body".into()
        } else if let Some((device, _)) = usable().find(|(_, route)| route.is_ruined) {
            let name = layout.devices()[device].name();
            format!("needs `{name}`, which an earlier fault has put out of use until the process ends")
        } else if let Some((device, problem)) = usable().find_map(broken_limit) {
            format!("{problem} on `{}`", layout.devices()[device].name())
        } else if let (Some((device, route)), Some(written), None) =
            (gpus().next(), tasks.gpu.bodies.of(task).next(), usable().next())
        {
            let name = layout.devices()[device].name();
            format!(
                "has a GPU body only for {written}, and `{name}` is driven by {} for this graph",
                route.backend
            )
        } else if !(0..self.devices).any(|device| allowed[device] && has_body(device)) {
            format!(
                "runs only on `{place}`, and no such device can run its body; there are {}",
                offers(&|_| true)
            )
        } else {
            let bytes =
                if tasks.has_cpu_body(task) { settings.memory as f64 } else { tasks.bytes_on_gpu(task) };
            let offers = offers(&|device| allowed[device] && has_body(device));
            format!("needs {} cores and {bytes} bytes, which is too much for {offers}", settings.cores)
        }
    }
}

/// Whether there is one device with workers, and no task asks for anything.
pub(crate) fn is_plain(tasks: &Tasks<'_>, layout: &Layout) -> bool {
    layout.hosts() == 1 && layout.devices()[0].kind() == CPU && !tasks.has_demands()
}

#[inline]
fn row(tasks: &Tasks<'_>, task: TaskId) -> usize {
    tasks.settings(task).place.map_or(0, |place| place as usize + 1)
}
