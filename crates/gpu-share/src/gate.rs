//! What a task must pass to start on a card, or with `--share` anywhere: the policy, fed with
//! readings, and the queue of runs.
//!
//! A run goes in rounds. Each offers its ready tasks to [`Gate::admit`] and ends with
//! [`Gate::end_round`], which alone tells other runs. So a card that passes from one of a run's
//! tasks to the next is never seen to be free.

use std::collections::BTreeMap;
use std::io;

use taskgraph::{DeviceId, Machine};

use super::enclosing::{BOOKING_VARIABLE, EnclosingTask, shared_capacity};
use super::meter::{self, Meter, Process};
use super::monitor::Monitor;
use super::policy::{Candidate, Card, Links, Outcome, Packer, Profiles, Reading, Want};
use super::queue::{Booking, CardBooking, FOLDER_VARIABLE, Folder, QueuedRun, Waiting, wall_clock};
use super::turns::Turns;
use super::waits::Notices;
use host::Host;

/// Who holds a card is told once it has been so for this many seconds. A killed run's commands take a moment to go.
const HOLDER_PATIENCE: f64 = 0.25;
/// The same on workers, where a reading may be a few seconds old.
const REMOTE_HOLDER_PATIENCE: f64 = 5.0;

/// Where a run's commands start.
#[derive(Debug)]
pub enum Setting {
    /// On this machine.
    Here {
        /// Its CPUs and cards.
        host: Box<Host>,
        /// Whether its cores and RAM are booked in the queue too.
        shares: bool,
    },
    /// On workers, of whose cards only the free memory is known.
    Workers,
}

/// A task that the plan would start now.
#[derive(Clone, Copy, Debug)]
pub struct Ask<'a> {
    /// Any number that no other task has.
    pub task: usize,
    /// What other runs show for it.
    pub name: &'a str,
    /// Tasks of one type share what is learned.
    pub task_type: u64,
    /// `None` on a CPU.
    pub want: Option<Want>,
    /// Its CPU cores.
    pub cores: u32,
    /// Its bytes of RAM.
    pub memory: u64,
}

/// What is known of a run's tasks before any starts.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// Whether any can run on a GPU. If none can, cards are left alone.
    pub uses_gpus: bool,
    /// Whether any wants several cards.
    pub has_wide_tasks: bool,
    /// What earlier runs have learned.
    pub profiles: Profiles,
}

/// What is known of a card beyond what the policy needs.
#[derive(Debug)]
struct CardInfo {
    device: DeviceId,
    name: String,
    /// What the queue knows it by.
    identity: String,
    /// The bytes in use by others than this run's tasks, of how many, and by which processes.
    foreign: (u64, u64),
    holders: Vec<Process>,
    /// Since when other programs have kept a task off it.
    blocked_since: Option<f64>,
}

/// Admits a run's tasks to cards, and to the cores and RAM that it shares with other runs.
#[derive(Debug)]
pub struct Gate {
    host: Option<Box<Host>>,
    cards: Vec<CardInfo>,
    groups: Vec<Vec<usize>>,
    packer: Packer,
    monitor: Option<Monitor>,
    /// Why cards cannot be read. The user hears it when a task first asks for one.
    unmeasured: Option<String>,
    has_news: bool,
    turns: Option<Turns>,
    /// This run's entry, with what it has waited for in this round.
    entry: QueuedRun,
    /// The cores and bytes of RAM that runs with `--share` divide among them.
    capacity: (u32, u64),
    running: BTreeMap<usize, Booking>,
    notices: Notices,
}

impl Gate {
    /// Joins the queue of runs, if the cards are this machine's.
    pub fn open(setting: Setting, machine: &Machine, workload: Workload) -> Self {
        let (host, shares) = match setting {
            Setting::Here { host, shares } => (Some(host), shares),
            Setting::Workers => (None, false),
        };
        let gpus = match &host {
            Some(host) if workload.uses_gpus => host.gpus(),
            _ => &[],
        };
        let mut meter = None;
        let mut unmeasured = None;
        if !gpus.is_empty() {
            match Meter::open() {
                Ok(opened) => meter = Some(opened),
                Err(why) => unmeasured = Some(why),
            }
        }
        let links =
            if workload.has_wide_tasks { meter::links(meter.as_ref(), gpus) } else { Links::default() };
        let mut packer = Packer::new(Vec::new(), links, workload.profiles);
        let enclosing = host.as_ref().and_then(|_| EnclosingTask::find());
        if let Some(bytes) = enclosing.as_ref().and_then(|task| task.gpu_memory) {
            packer.confine(bytes);
        }
        let mut gate = Self {
            host,
            cards: Vec::new(),
            groups: Vec::new(),
            packer,
            unmeasured,
            monitor: meter.map(Monitor::new),
            has_news: false,
            turns: None,
            entry: QueuedRun::of_this_process(shares),
            capacity: if shares { shared_capacity(enclosing.as_ref()) } else { (0, 0) },
            running: BTreeMap::new(),
            notices: Notices::default(),
        };
        gate.follow(machine);
        if gate.host.is_some() {
            let joined = Turns::join(Folder::from_env(), gate.entry.clone());
            gate.turns = gate.heed(joined);
        }
        gate
    }

    /// Takes in the cards that have joined a machine.
    pub fn follow(&mut self, machine: &Machine) {
        for (card, device) in crate::cards(machine).into_iter().enumerate().skip(self.cards.len()) {
            let gpu = self.host.as_ref().and_then(|host| host.gpus().get(card));
            let model = gpu.map_or(0, |gpu| xxhash_rust::xxh3::xxh3_64(gpu.name.as_bytes()));
            self.packer.add_card(Card::new(model, machine[device].memory() as u64));
            self.cards.push(CardInfo {
                device,
                name: machine[device].name().into(),
                identity: gpu.map(|gpu| gpu.identity()).unwrap_or_default(),
                foreign: (0, 0),
                holders: Vec::new(),
                blocked_since: None,
            });
        }
        self.groups = crate::cards_by_host(machine, self.host.is_some());
    }

    /// A queue that cannot be used is no reason not to run.
    fn heed<T>(&mut self, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result {
            self.turns = None;
            self.notices.unheard.push(format!(
                "this run does not take turns with others: cannot use {} ({error}); {FOLDER_VARIABLE} names another folder",
                Folder::from_env().path().display()
            ));
        }
        result.ok()
    }

    /// Whether tasks on CPUs must pass too.
    pub fn shares(&self) -> bool {
        self.entry.shares
    }

    /// All that has been learned.
    pub fn profiles(&self) -> &Profiles {
        self.packer.profiles()
    }

    /// Reads this machine's cards if that is due. `first_process` gives that of a running task.
    pub fn read(&mut self, now: f64, first_process: impl Fn(usize) -> Option<u32>) {
        let (Some(monitor), Some(host)) = (&mut self.monitor, &self.host) else { return };
        if !monitor.is_due(now) {
            return;
        }
        let tasks = self.running.keys().filter_map(|&task| Some((first_process(task)?, task))).collect();
        let observations = monitor.read(&host.gpus()[..self.cards.len()], &tasks, now);
        for (card, observation) in observations.into_iter().enumerate() {
            match observation {
                Ok((reading, holders)) => self.observe(card, &reading, holders, now),
                Err(why) => {
                    self.unmeasured = Some(why);
                    self.packer.observe(card, None, now);
                }
            }
        }
    }

    /// Takes in a worker's reading of one of its cards.
    pub fn hear(&mut self, device: DeviceId, reading: &Reading, now: f64) {
        if let Some(card) = self.card_of(device) {
            self.observe(card, reading, Vec::new(), now);
        }
    }

    fn observe(&mut self, card: usize, reading: &Reading, holders: Vec<Process>, now: f64) {
        self.packer.observe(card, Some(reading), now);
        let info = &mut self.cards[card];
        info.foreign = (self.packer.foreign(card), reading.memory);
        info.holders = holders;
    }

    fn card_of(&self, device: DeviceId) -> Option<usize> {
        self.cards.binary_search_by_key(&device, |info| info.device).ok()
    }

    /// Books a task on one of `devices`, which it returns, or notes what it waits for.
    pub fn admit(&mut self, ask: &Ask<'_>, devices: &[DeviceId], now: f64) -> Option<DeviceId> {
        let looked = self.turns.as_mut().map(Turns::look);
        if looked.and_then(|looked| self.heed(looked)) == Some(false) {
            self.notices.once("lock", Vec::new(), || {
                "waiting for a suspended run, which has the queue locked".into()
            });
            self.waiting(ask);
            return None;
        }
        if !self.has_host_room(ask) {
            self.waiting(ask).for_host = true;
            return None;
        }
        let device = match ask.want {
            Some(want) => self.take_cards(ask, want, devices, now)?,
            None => *devices.first()?,
        };
        let booking = Booking {
            task: ask.name.into(),
            since: wall_clock(),
            cores: ask.cores,
            memory: ask.memory,
            cards: Vec::new(),
        };
        self.running.insert(ask.task, booking);
        Some(device)
    }

    fn waiting(&mut self, ask: &Ask<'_>) -> &mut Waiting {
        self.entry.waiting.get_or_insert_with(|| Waiting { task: ask.name.into(), ..Waiting::default() })
    }

    fn has_host_room(&mut self, ask: &Ask<'_>) -> bool {
        let others = match &self.turns {
            Some(turns) if self.entry.shares => &turns.others,
            _ => return true,
        };
        let booked = others.all().flat_map(|run| &run.tasks).chain(self.running.values());
        let cores: u64 = booked.clone().map(|task| u64::from(task.cores)).sum();
        let memory = booked.clone().fold(ask.memory, |sum, task| sum.saturating_add(task.memory));
        // A task that is larger than what there is to share runs alone, not never.
        let fits = booked.count() == 0
            || (cores + u64::from(ask.cores) <= self.capacity.0.into() && memory <= self.capacity.1);
        if let Some(ahead) = others.host_claimant() {
            self.notices.waits_for_run("cores or RAM", ahead);
            return false;
        }
        if !fits && let Some(holder) = others.all().find(|run| !run.tasks.is_empty()) {
            self.notices.waits_for_run("cores or RAM", holder);
        }
        fits
    }

    fn take_cards(&mut self, ask: &Ask<'_>, want: Want, devices: &[DeviceId], now: f64) -> Option<DeviceId> {
        if let Some(why) = &self.unmeasured {
            self.notices.cannot_measure(why);
        }
        let want = if want == Want::Auto && self.host.is_none() { Want::Whole(1) } else { want };
        let candidate = Candidate { task: ask.task, task_type: ask.task_type, want };
        let cards = Vec::from_iter(devices.iter().filter_map(|&device| self.card_of(device)));
        let others = self.turns.as_ref().map(|turns| &turns.others);
        let claimant = |card: usize| others?.claimant(&self.cards[card].identity);
        let open = Vec::from_iter(cards.iter().copied().filter(|&card| claimant(card).is_none()));
        let of_group =
            |group: &Vec<usize>| open.iter().copied().filter(|card| group.contains(card)).collect();
        let choices: Vec<Vec<usize>> = match want {
            Want::Whole(2..) => self.groups.iter().map(of_group).collect(),
            // The plan may have fitted stated sizes together, so its card comes first.
            Want::Part { .. } if open.first() == cards.first() => {
                vec![open.iter().copied().take(1).collect(), open.clone()]
            }
            _ => vec![open.clone()],
        };
        if let Some(given) = choices.iter().find_map(|open| self.packer.place(&candidate, open)) {
            self.packer.start(&candidate, &given, now);
            return Some(self.cards[given[0]].device);
        }
        self.note_wait(ask, &candidate, &cards, now);
        None
    }

    /// Says who is in the way, and asks later runs to keep off the cards that would do.
    fn note_wait(&mut self, ask: &Ask<'_>, candidate: &Candidate, cards: &[usize], now: f64) {
        let mut wanted = Vec::new();
        let patience = if self.host.is_some() { HOLDER_PATIENCE } else { REMOTE_HOLDER_PATIENCE };
        for &card in cards {
            let info = &mut self.cards[card];
            let claimant = self.turns.as_ref().and_then(|turns| turns.others.claimant(&info.identity));
            if let Some(run) = claimant {
                self.notices.waits_for_run(&info.name, run);
            }
            if claimant.is_some() || !self.packer.is_kept_off(candidate, card) {
                info.blocked_since = None;
                wanted.push(info.identity.clone());
            } else if now >= *info.blocked_since.get_or_insert(now) + patience {
                self.notices.waits_for_programs(&info.name, info.foreign, &info.holders);
            }
        }
        // While other programs leave too few cards, later runs may as well use those.
        let is_enough = !matches!(candidate.want, Want::Whole(count) if wanted.len() < count as usize);
        let waiting = self.waiting(ask);
        waiting.for_gpu = true;
        if is_enough {
            wanted.retain(|card| !waiting.cards.contains(card));
            waiting.cards.extend(wanted);
        }
    }

    /// Whether a task has been refused in this round.
    pub fn is_waiting(&self) -> bool {
        self.entry.waiting.is_some()
    }

    /// Tells other runs what has changed, and gives what the user should hear.
    pub fn end_round(&mut self) -> Vec<String> {
        self.packer.end_round();
        let waiting = self.entry.waiting.take();
        if waiting.is_none() {
            self.cards.iter_mut().for_each(|info| info.blocked_since = None);
        }
        let booking = |(&task, booking): (&usize, &Booking)| {
            let card = |(card, booked, used): (usize, u64, u64)| CardBooking {
                card: self.cards[card].identity.clone(),
                booked,
                used,
            };
            Booking { cards: self.packer.bookings(task).map(card).collect(), ..booking.clone() }
        };
        let entry =
            QueuedRun { tasks: self.running.iter().map(booking).collect(), waiting, ..self.entry.clone() };
        if let Some(published) = self.turns.as_mut().map(|turns| turns.publish(entry)) {
            self.heed(published);
        }
        std::mem::take(&mut self.notices.unheard)
    }

    /// All that has been learned, if a task has been measured since the last call.
    pub fn take_learned(&mut self) -> Option<&Profiles> {
        let has_news = std::mem::take(&mut self.has_news) && self.monitor.is_some();
        has_news.then(|| self.packer.profiles())
    }

    /// The devices that a task has been given, if it is on cards.
    pub fn cards_of(&self, task: usize) -> Vec<DeviceId> {
        self.packer.bookings(task).map(|(card, ..)| self.cards[card].device).collect()
    }

    /// The variables that show a command all its cards, and a run inside it what it may share out.
    pub fn environment(&self, task: usize) -> Vec<(&'static str, String)> {
        let Some((host, booking)) = self.host.as_ref().zip(self.running.get(&task)) else {
            return Vec::new();
        };
        let (cards, booked): (Vec<_>, Vec<_>) =
            self.packer.bookings(task).map(|(card, booked, _)| (card, booked)).unzip();
        let mut variables = if cards.len() > 1 { host.gpu_env(&cards) } else { Vec::new() };
        if let Some(queue) = self.turns.as_ref().and_then(|turns| turns.folder_inside(task)) {
            let cards = cards.iter().map(|&card| self.cards[card].identity.clone()).collect();
            let gpu_memory = booked.into_iter().min();
            let task =
                EnclosingTask { queue, cores: booking.cores, memory: booking.memory, cards, gpu_memory };
            if let Ok(text) = serde_json::to_string(&task) {
                variables.push((BOOKING_VARIABLE, text));
            }
        }
        variables
    }

    /// Frees what a task held. If it was on a card, this tells what it did there.
    pub fn end(&mut self, task: usize, succeeded: bool, now: f64) -> Option<Outcome> {
        self.running.remove(&task)?;
        let mut outcome = self.packer.end(task, succeeded, now)?;
        // A worker's readings are too few to show a peak.
        if self.host.is_none() {
            outcome.usage.peak = None;
        }
        // The last reading still has its memory.
        if let Some(monitor) = &mut self.monitor {
            monitor.expire();
        }
        self.has_news = true;
        Some(outcome)
    }
}
