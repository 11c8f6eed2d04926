#![doc = include_str!("../README.md")]

mod bridge;
mod devices;
mod protocol;
mod serve;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use backend::{Assignment, Backend, Ended, Error, Exit, News, Order, Stop};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::{DeviceId, Machine, TaskIndex};

use self::bridge::Bridge;
use self::devices::Devices;
use self::protocol::{AssignmentId, BridgeRequest, CardMemory, How, Outcome, Reply, Report, Worker};
pub use self::serve::serve;

/// The hidden subcommand that calls [`serve()`].
pub const SUBCOMMAND: &str = "dask-worker";

/// The bridge gives up on a scheduler much sooner. This is for a Python that never gets that far.
const STARTUP: Duration = Duration::from_secs(60);
/// How long a scheduler may be without workers when the run begins.
const FIRST_WORKER: Duration = Duration::from_secs(5);
/// The time between two readings of the workers' cards.
const READING_INTERVAL: Duration = Duration::from_secs(2);

/// What a cluster needs of a run that will start commands on it.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// If the runner is killed, this is kept open until its commands are too.
    pub lock: &'a File,
    /// The absolute path of a folder that workers can see, for a copy of this program if they lack it.
    pub state_folder: &'a Path,
}

/// A connection to a Dask scheduler.
#[derive(Debug)]
pub struct Cluster {
    bridge: Bridge,
    devices: Devices,
    next_id: AssignmentId,
    assignments: FxHashMap<AssignmentId, (TaskIndex, DeviceId)>,
    id_of: FxHashMap<TaskIndex, AssignmentId>,
    /// By worker: one of our instants, and what its clock read then.
    clocks: FxHashMap<String, (Instant, f64)>,
    ended: Vec<Ended>,
    news: Vec<News>,
    /// The readings that the run has yet to take, and when more were last asked for.
    card_memory: Vec<CardMemory>,
    cards_asked_for: Instant,
}

impl Cluster {
    /// Connects through `python` to an address or scheduler file, and passes on what the user should
    /// hear about its workers. Without `run`, it serves only for planning.
    ///
    /// # Errors
    /// Python or its `distributed` package is missing, the scheduler does not answer, or it has no workers.
    pub fn connect(
        python: &Path,
        address: &str,
        run: Option<Run<'_>>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Self, Error> {
        // Given no address, Dask would start a cluster of its own.
        if address.trim().is_empty() {
            return Err(Error::Cluster("the Dask scheduler's address is empty".into()));
        }
        let mut bridge = Bridge::start(python, address, run)?;
        let mut devices = Devices::default();
        let mut patience = STARTUP;
        let mut card_memory = Vec::new();
        while devices.all.is_empty() {
            match bridge.receive(patience)? {
                Some((_, Reply::Workers(workers))) => {
                    devices.update(workers).iter().for_each(|text| warn(text))
                }
                Some((_, Reply::CardMemory(cards))) => card_memory = cards,
                Some(_) => {}
                None if patience == STARTUP => {
                    let python = python.display();
                    let seconds = STARTUP.as_secs();
                    return Err(Error::Cluster(format!(
                        "`{python}` has not reached {address} in {seconds} s"
                    )));
                }
                None => {
                    let cure = format!("start one with `dask worker {address}`");
                    return Err(Error::Cluster(format!("the Dask scheduler has no workers to use; {cure}")));
                }
            }
            patience = FIRST_WORKER;
        }
        Ok(Self {
            bridge,
            devices,
            next_id: 0,
            assignments: FxHashMap::default(),
            id_of: FxHashMap::default(),
            clocks: FxHashMap::default(),
            ended: Vec::new(),
            news: Vec::new(),
            card_memory,
            cards_asked_for: Instant::now(),
        })
    }

    /// A device for each worker, and for each of its GPUs.
    pub fn machine(&self) -> Machine {
        self.devices.machine()
    }

    fn request_stop(&mut self, task: TaskIndex, how: How) {
        if let Some(&id) = self.id_of.get(&task) {
            self.bridge.send(&BridgeRequest::Stop { id, how }).expect("it holds no path");
        }
    }

    fn hear(&mut self, at: Instant, reply: Reply) {
        match reply {
            Reply::Workers(workers) => self.hear_of_workers(workers),
            Reply::Began { id, age } => {
                let began = |&(task, _): &_| News::Began { task, at: before(at, age) };
                self.news.extend(self.assignments.get(&id).map(began));
            }
            Reply::Ended(report) => self.hear_of_end(at, *report),
            Reply::Warning(text) => self.news.push(News::Warning(text)),
            Reply::CardMemory(cards) => self.card_memory = cards,
            Reply::Failed(_) => unreachable!("the bridge makes it an error"),
        }
    }

    fn hear_of_workers(&mut self, workers: Vec<Worker>) {
        // The bridge has reported the assignments that it had on workers that left. It refuses
        // those that were still on their way, and they must be over before the next plan.
        let present: FxHashSet<_> = workers.iter().map(|worker| &worker.address).collect();
        let all = &self.devices.all;
        let refused =
            self.assignments.extract_if(|_, (_, on)| !present.contains(&all[on.index()].worker.address));
        for (_, (task, _)) in refused {
            self.id_of.remove(&task);
            self.ended.push(Ended::new(task, Exit::Withdrawn));
        }
        // A paused worker would keep what it has not begun for ever.
        let paused: FxHashSet<_> = workers.iter().filter(|w| w.paused).map(|w| &w.address).collect();
        let is_held = |on: DeviceId| paused.contains(&all[on.index()].worker.address);
        let held = self.assignments.values().filter(|&&(_, on)| is_held(on)).map(|&(task, _)| task);
        Vec::from_iter(held).into_iter().for_each(|task| self.withdraw(task));
        self.news.extend(self.devices.update(workers).into_iter().map(News::Warning));
        self.news.retain(|news| !matches!(news, News::Devices { .. }));
        self.news.push(News::Devices { machine: self.devices.machine(), absent: self.devices.absent() });
    }

    fn hear_of_end(&mut self, heard: Instant, report: Report) {
        let Some((task, device)) = self.assignments.remove(&report.id) else { return };
        self.id_of.remove(&task);
        let exit = match report.exit {
            Outcome::Code(code) => Exit::Code(code),
            Outcome::Signal(number) => Exit::Signal(number),
            Outcome::OutOfMemory => Exit::OutOfMemory,
            Outcome::Error(cause) => Exit::Error(cause),
            Outcome::Lost(cause) => Exit::Lost(cause),
            Outcome::Withdrawn => Exit::Withdrawn,
        };
        let ran = report.at.zip(report.seconds).map(|(at, seconds)| {
            let ended = self.on_our_clock(device, at, heard);
            before(ended, seconds)..ended
        });
        let peak_memory = report.peak_memory.map(|bytes| bytes as f64);
        let Report { cpu_seconds, accesses, .. } = report;
        self.ended.push(Ended { peak_memory, cpu_seconds, ran, accesses, ..Ended::new(task, exit) });
    }

    /// Clocks are matched by the message that came quickest, so jitter does not make spans overlap.
    fn on_our_clock(&mut self, device: DeviceId, time: f64, heard: Instant) -> Instant {
        let worker = &self.devices.all[device.index()].worker.address;
        let (ours, theirs) = self.clocks.entry(worker.clone()).or_insert((heard, time));
        let later = Duration::try_from_secs_f64(time - *theirs).ok().and_then(|by| ours.checked_add(by));
        *ours = later.unwrap_or(before(*ours, *theirs - time)).min(heard);
        *theirs = time;
        *ours
    }
}

fn before(instant: Instant, seconds: f64) -> Instant {
    Duration::try_from_secs_f64(seconds).ok().and_then(|by| instant.checked_sub(by)).unwrap_or(instant)
}

impl Backend for Cluster {
    fn start(&mut self, assignment: Assignment<'_>) {
        let known = &self.devices.all[assignment.device.index()];
        let id = self.next_id;
        self.next_id += 1;
        let others = assignment.cards.iter().skip(1).map(|card| self.devices.all[card.index()].card.as_str());
        let cards = Vec::from_iter([known.card.as_str()].into_iter().chain(others)).join(",");
        let mut resources = known.resources(assignment.needs);
        resources.entry("GPU").and_modify(|share| *share *= assignment.cards.len().max(1) as f64);
        let mut order = Order::from(&assignment);
        order.env.insert(0, ("CUDA_VISIBLE_DEVICES".into(), cards));
        let request = BridgeRequest::Start {
            id,
            worker: &known.worker.address,
            resources,
            holds_core: assignment.needs.cores > 0,
            priority: -assignment.planned_start,
            order: Box::new(order),
        };
        match self.bridge.send(&request) {
            Ok(()) => {
                self.assignments.insert(id, (assignment.task, assignment.device));
                self.id_of.insert(assignment.task, id);
            }
            Err(cause) => self
                .ended
                .push(Ended::new(assignment.task, Exit::Error(format!("cannot send it to Dask: {cause}")))),
        }
    }

    fn stop(&mut self, task: TaskIndex, how: Stop) {
        self.request_stop(task, if how == Stop::Kill { How::Kill } else { How::Ask });
    }

    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        let mut timeout = if self.ended.is_empty() { timeout } else { Duration::ZERO };
        while let Some((at, reply)) = self.bridge.receive(std::mem::take(&mut timeout))? {
            self.hear(at, reply);
        }
        Ok(std::mem::take(&mut self.ended))
    }

    fn read_cards(&mut self) -> Vec<backend::CardMemory> {
        if self.cards_asked_for.elapsed() >= READING_INTERVAL {
            self.cards_asked_for = Instant::now();
            self.bridge.send(&BridgeRequest::ReadCards {}).expect("it holds no path");
        }
        if self.card_memory.is_empty() {
            return Vec::new();
        }
        let all = self.devices.all.iter().enumerate();
        let by_card: FxHashMap<_, _> = all.map(|(at, known)| (&known.card, DeviceId::new(at))).collect();
        let reading = |(uuid, used, free): CardMemory| {
            let device = *by_card.get(&uuid)?;
            Some(backend::CardMemory { device, total: (used + free) as u64, used: used as u64 })
        };
        self.card_memory.drain(..).filter_map(reading).collect()
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn withdraw(&mut self, task: TaskIndex) {
        self.request_stop(task, How::Withdraw);
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}
