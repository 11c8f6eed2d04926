//! One run on one GPU: hearing that launches are ready, and reporting that they have ended.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use handles::Table;
use pool::Cause;
use pool::raw::Hold;
use taskgraph::TaskId;

use super::CardState;
use crate::COMPUTE;
use crate::driver::Driver;
use crate::fault::Fault;
use crate::location::Opaque;
use crate::mail::{LentRun, RunMessage};
use crate::program::{Launch, LaunchId, Program};
use crate::store::Store;
use crate::streams::Mark;
use crate::timer::{Measurement, Timing, shares};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum LaunchState {
    #[default]
    WaitingForCpus,
    /// The CPU side now waits for it to be completed.
    Ready,
    /// It has its blocks, and waits for its data.
    Reserved,
    Issued,
    Completed,
}

/// A launch in the present run.
#[derive(Default)]
pub struct Progress {
    pub state: LaunchState,
    /// Its tasks that wait for CPUs.
    cpu_waits: u32,
    /// What it waits for: the CPU side, and each GPU predecessor's issue.
    pub unissued: u32,
    /// Its kernels, its downloads, and each GPU predecessor that is not settled.
    pub unsettled: u32,
    pub mark: Mark,
    /// The ends of predecessors on peers.
    pub foreign: Vec<Opaque>,
}

/// A launch's kernels.
pub struct IssuedLaunch<D: Driver> {
    pub launch: LaunchId,
    pub mark: Mark,
    pub cost: f32,
    pub timing: Option<Timing<D>>,
}

pub struct RunOnGpu<D: Driver> {
    pub lent: LentRun,
    pub gpu: usize,
    /// Kept while any launch is ready and not completed.
    hold: Option<Hold>,
    /// How many launches are ready and not completed, and how many are completed.
    owed: usize,
    completed: usize,
    pub progress: Table<LaunchId, Progress>,
    pub issuable: BinaryHeap<Reverse<LaunchId>>,
    pub reserved: Vec<LaunchId>,
    pub in_flight: [VecDeque<IssuedLaunch<D>>; COMPUTE],
    /// The launches for which one more thing has happened that their settling waits for.
    pub settled_parts: Vec<LaunchId>,
    spans: Vec<(LaunchId, Measurement)>,
    /// Every launch before this one is issued or completed.
    pub first_unissued: LaunchId,
    /// The launch that was last worked on, which takes the blame if nothing is in flight.
    pub latest: LaunchId,
    /// The expected seconds of the kernels in flight.
    pub backlog: f32,
    /// Whether its last turn ended at a full window, or only because others should have theirs.
    pub has_more_to_issue: bool,
    has_failed: bool,
    /// Other GPUs start first, so all that this one has to do can be done before its `Start` comes.
    /// It must be there for that, which brings a hold.
    has_started: bool,
    is_finishing: bool,
}

impl<D: Driver> RunOnGpu<D> {
    pub fn begin(lent: LentRun, gpu: usize, card: &mut CardState<D>) -> Self {
        let launches = &lent.program.launches[gpu];
        card.store.begin_run(lent.id, launches);
        card.runs = card.runs.wrapping_add(1);
        let progress = launches.iter().map(|launch| {
            let waits = launch.predecessors + 1;
            Progress { cpu_waits: launch.cpu_waits, unissued: waits, unsettled: waits, ..Progress::default() }
        });
        Self {
            progress: progress.collect(),
            lent,
            gpu,
            hold: None,
            owed: 0,
            completed: 0,
            issuable: BinaryHeap::new(),
            reserved: Vec::new(),
            in_flight: Default::default(),
            settled_parts: Vec::new(),
            spans: Vec::new(),
            first_unissued: LaunchId(0),
            latest: LaunchId(0),
            backlog: 0.0,
            has_more_to_issue: false,
            has_failed: false,
            has_started: false,
            is_finishing: false,
        }
    }

    pub fn launch<'a>(&self, program: &'a Program, id: LaunchId) -> &'a Launch {
        &program.launches[self.gpu][id]
    }

    pub fn may_time_tasks(&self) -> bool {
        self.lent.run.is_tracing()
            || self.lent.program.launches[self.gpu].iter().any(|launch| launch.stretch.is_none())
    }

    pub fn hear(&mut self, message: RunMessage) {
        match message {
            RunMessage::Start(hold) => {
                self.has_started = true;
                self.keep(hold);
                let program = self.lent.program.clone();
                self.progress
                    .indices()
                    .filter(|&id| program.launches[self.gpu][id].cpu_waits == 0)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|id| self.make_ready(id));
            }
            RunMessage::Ready(id, hold) => {
                self.keep(hold);
                self.progress[id].cpu_waits -= 1;
                if self.progress[id].cpu_waits == 0 {
                    self.make_ready(id);
                }
            }
            RunMessage::Issued(id, event) => {
                self.progress[id].foreign.extend(event);
                self.unblock(id);
            }
            RunMessage::Settled(id) => self.settled_parts.push(id),
            RunMessage::Finish => self.is_finishing = true,
        }
    }

    /// One hold is enough.
    fn keep(&mut self, hold: Hold) {
        self.hold.replace(hold).into_iter().for_each(|other| self.lent.run.release(other));
    }

    fn make_ready(&mut self, id: LaunchId) {
        self.progress[id].state = LaunchState::Ready;
        self.owed += 1;
        self.unblock(id);
    }

    pub fn unblock(&mut self, id: LaunchId) {
        self.progress[id].unissued -= 1;
        if self.progress[id].unissued == 0 {
            self.issuable.push(Reverse(id));
        }
    }

    /// Completes all that can be, and releases the hold if the CPU side waits for nothing more.
    pub fn settle(&mut self, card: &mut CardState<D>) {
        let program = self.lent.program.clone();
        for in_flight in &mut self.in_flight {
            while in_flight.front().is_some_and(|next| card.store.streams.is_done(next.mark))
                && let Some(issued) = in_flight.pop_front()
            {
                self.backlog -= issued.cost;
                self.spans.extend(
                    issued
                        .timing
                        .and_then(|timing| card.timer.read(timing, &card.store.streams.driver))
                        .map(|span| (issued.launch, span)),
                );
                self.settled_parts.push(issued.launch);
            }
        }
        while let Some(id) = self.settled_parts.pop() {
            self.progress[id].unsettled -= 1;
            if self.progress[id].unsettled > 0 || self.progress[id].state != LaunchState::Issued {
                continue;
            }
            self.complete(id);
            let launch = self.launch(&program, id);
            launch.awaited_by_cpus.iter().for_each(|&task| self.lent.run.start_cpu_successors(task));
            for follower in &launch.followers {
                match follower.gpu as usize == self.gpu {
                    true => self.settled_parts.push(follower.launch),
                    false => self.lent.tell(follower.gpu, RunMessage::Settled(follower.launch)),
                }
            }
            // After a failure, what they need may not have come home.
            for follower in launch.distant_followers.iter().filter(|_| !self.lent.run.is_stopping()) {
                self.lent.tell(follower.gpu, RunMessage::Issued(follower.launch, None));
                self.lent.tell(follower.gpu, RunMessage::Settled(follower.launch));
            }
        }
        if self.owed > 0 && self.lent.run.is_stopping() {
            self.give_up_launches(card, &program);
        }
        if self.owed == 0 && !self.is_over(&card.store) {
            self.release_hold();
        }
    }

    /// What is in flight is still waited for, before the run is over.
    fn give_up_launches(&mut self, card: &mut CardState<D>, program: &Program) {
        card.making_room.take_if(|run| *run == self.lent.id);
        self.reserved.drain(..).for_each(|id| card.store.unreserve(&program.launches[self.gpu][id]));
        self.issuable.clear();
        for id in self.progress.indices() {
            if !matches!(self.progress[id].state, LaunchState::WaitingForCpus | LaunchState::Completed) {
                self.complete(id);
            }
        }
        self.lent.run.wind_down();
    }

    fn complete(&mut self, id: LaunchId) {
        self.progress[id].state = LaunchState::Completed;
        self.owed -= 1;
        self.completed += 1;
    }

    fn release_hold(&mut self) {
        self.hold.take().into_iter().for_each(|hold| self.lent.run.release(hold));
    }

    pub fn fail(&mut self, task: TaskId, cause: Cause) {
        self.has_failed = true;
        self.lent.run.failed(task, self.gpu, cause);
    }

    /// The driver does not say whose kernel faulted, so every launch in flight fails, under the name
    /// of its first task. If there are none, copies may have been lost, and the latest takes the blame.
    pub fn fail_all(&mut self, fault: &Fault) {
        self.in_flight.iter_mut().flatten().for_each(|issued| issued.timing = None);
        let mut suspects: Vec<_> = self.in_flight.iter().flatten().map(|issued| issued.launch).collect();
        if suspects.is_empty() && !self.has_failed {
            suspects.push(self.latest);
        }
        for id in suspects {
            self.fail(self.lent.program.launches[self.gpu][id].tasks[0], fault.clone().into());
        }
        self.lent.run.wind_down();
    }

    /// Whether nothing can happen to it without a message. A cancellation posts one when the CPU side notices it.
    pub fn waits_only_for_messages(&self) -> bool {
        self.reserved.is_empty()
            && self.issuable.is_empty()
            && (self.owed == 0 || !self.lent.run.is_stopping())
    }

    pub fn is_over(&self, store: &Store<D>) -> bool {
        (self.is_finishing || (self.has_started && self.completed == self.progress.len()))
            && self.in_flight.iter().all(VecDeque::is_empty)
            && !store.has_transfers_of(self.lent.id)
    }

    /// Reports the measurements, and lets go of the run.
    pub fn end(mut self, card: &mut CardState<D>) {
        card.store.end_run(self.lent.id);
        let run = self.lent.run;
        let shares = shares(self.spans.iter().map(|(_, measured)| &measured.span));
        for ((id, measured), share) in self.spans.iter().zip(shares) {
            let tasks = &self.lent.program.launches[self.gpu][*id].tasks;
            let seconds = measured.is_typical.then_some(share / tasks.len() as f64);
            tasks.iter().for_each(|&task| run.measured(task, self.gpu, measured.span.clone(), seconds));
        }
        self.release_hold();
    }
}
