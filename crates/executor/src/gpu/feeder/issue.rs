//! Putting launches on streams.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::CudaEvent;

use super::CardState;
use super::run_on_gpu::{IssuedLaunch, LaunchState, RunOnGpu};
use crate::gpu::mail::{Message, RunMessage};
use crate::gpu::program::{Available, Launch, LaunchId, Program};
use crate::gpu::replay::{ORIGIN, Stopped, Stretch};
use crate::gpu::store::Destination;
use crate::gpu::streams::{COMPUTE, DOWN, Mark};
use crate::gpu::{Fault, lock};
use crate::index::Index;

/// Seconds below which a task takes about as long as an event between two streams.
const TINY: f32 = 10e-6;
/// Seconds from which a task is worth events of its own, to time it and to see its end at once.
const LONG: f32 = 100e-6;
/// Shorter tasks are timed one in this many.
const SAMPLED: u32 = 64;
/// How many short launches are issued between two polls.
const BATCH: usize = 64;
/// A launch that becomes ready cannot overtake issued ones, so only this many seconds are queued...
const BACKLOG: f32 = 2e-3;
/// ...within these numbers of launches.
const IN_FLIGHT: std::ops::Range<usize> = 8..512;
/// How many upcoming launches have their data copied ahead, and how many may wait for theirs.
const LOOK_AHEAD: usize = 16;

impl RunOnGpu {
    /// Issues launches in planned order, or else prepares for those to come. Says whether it issued any.
    pub(super) fn issue_some(&mut self, card: &mut CardState) -> Result<bool, Fault> {
        let program = self.lent.program.clone();
        for issued in 0..BATCH {
            let Some(id) = self.next_launch(card, &program)? else {
                self.has_more_to_issue = self.in_flight() >= IN_FLIGHT.end;
                self.prefetch(card, &program)?;
                return Ok(issued > 0);
            };
            let cost = self.issue(card, &program, id)?;
            let is_unissued = |state| {
                matches!(state, LaunchState::WaitingForCpus | LaunchState::Ready | LaunchState::Reserved)
            };
            while self.progress.get(self.first_unissued).is_some_and(|launch| !is_unissued(launch.state)) {
                self.first_unissued.0 += 1;
            }
            if cost >= LONG {
                break;
            }
        }
        self.has_more_to_issue = true;
        Ok(true)
    }

    fn in_flight(&self) -> usize {
        self.in_flight.iter().map(VecDeque::len).sum()
    }

    /// A launch whose data is all queued, and which has begun its writes.
    fn next_launch(&mut self, card: &mut CardState, program: &Program) -> Result<Option<LaunchId>, Fault> {
        let is_enough = self.in_flight() >= IN_FLIGHT.end
            || (self.backlog >= BACKLOG && self.in_flight() >= IN_FLIGHT.start);
        if is_enough || self.lent.run.is_stopping() {
            return Ok(None);
        }
        let mut place = 0;
        while place < self.reserved.len() || self.reserve_next(card, program)? {
            self.latest = self.reserved[place];
            let launch = self.launch(program, self.latest);
            if card.store.gather(self.lent.id, &launch.needs)? && card.store.begin_writes(launch) {
                return Ok(Some(self.reserved.remove(place)));
            }
            place += 1;
        }
        Ok(None)
    }

    fn reserve_next(&mut self, card: &mut CardState, program: &Program) -> Result<bool, Fault> {
        let Some(&Reverse(id)) = self.issuable.peek() else { return Ok(false) };
        let out_of_turn = self.lent.run.layout.strict && id != self.first_unissued;
        if out_of_turn
            || self.reserved.len() >= LOOK_AHEAD
            || card.making_room.is_some_and(|run| run != self.lent.id)
        {
            return Ok(false);
        }
        self.latest = id;
        let launch = self.launch(program, id);
        let has_room = match card.store.reserve(self.lent.id, id, launch) {
            // The others can go on.
            Err(fault) if fault.is_no_room() => {
                self.fail(launch.tasks[0], fault.into());
                false
            }
            outcome => outcome?,
        };
        card.making_room = (!has_room).then_some(self.lent.id);
        if has_room {
            self.issuable.pop();
            self.progress[id].state = LaunchState::Reserved;
            self.reserved.push(id);
        }
        Ok(has_room)
    }

    /// Returns the launch's expected seconds.
    fn issue(&mut self, card: &mut CardState, program: &Program, id: LaunchId) -> Result<f32, Fault> {
        let launch = self.launch(program, id);
        let run = self.lent.run;
        let cost = match launch.stretch {
            Some(_) => LONG,
            None => {
                run.compiled().plan.costs.on(run.layout, launch.tasks[0], run.layout.hosts() + card.index)
            }
        };
        let leaders = || launch.leaders.iter().map(|&leader| self.progress[leader].mark);
        let stream =
            if launch.stretch.is_some() { ORIGIN } else { card.store.streams.choose(leaders(), cost < TINY) };
        if let Err(fault) = self.order(card, launch, id, stream) {
            card.store.cancel_writes(launch);
            card.store.unreserve(launch);
            return Err(fault);
        }

        let is_sampled = launch.is_typical || id.0.wrapping_add(card.runs).is_multiple_of(SAMPLED);
        let is_wanted = launch.stretch.is_none()
            && run.sampling.includes(launch.tasks[0])
            && (cost >= LONG || is_sampled);
        let mut timing = (is_wanted || run.records.is_tracing())
            .then(|| card.timer.start(card.store.streams.get(stream)))
            .flatten();
        let tasks = run.tasks;
        let store = &card.store;
        let bodies = &mut card.bodies;
        let outcome = match &launch.stretch {
            None => bodies
                .call(launch.tasks[0], stream, tasks, program, store)
                .map_err(|cause| Stopped::Body(launch.tasks[0], cause)),
            Some((members, recording)) => {
                Stretch { launch, members, tasks, program, store, bodies }.issue(&mut lock(recording))
            }
        };
        timing.iter_mut().for_each(|timing| card.timer.stop(timing, card.store.streams.get(stream)));

        // A body that failed may have queued work too.
        let mark = card.store.streams.advance(stream);
        if launch.stretch.is_some() {
            card.last_stretch = mark;
        }
        let needs_event = launch.hands_over
            || (cost >= LONG && launch.stretch.is_none())
            || card.store.streams.is_overdue(mark);
        let end = needs_event
            .then(|| card.store.streams.event_for(mark).map(|(_, event)| event.clone()))
            .transpose();
        card.store.commit(launch, mark, end.as_ref().ok().and_then(Option::as_ref));
        card.store.unreserve(launch);
        self.progress[id].state = LaunchState::Issued;
        self.progress[id].mark = mark;
        self.backlog += cost;
        self.in_flight[stream].push_back(IssuedLaunch {
            launch: id,
            mark,
            cost,
            timing: timing.filter(|_| outcome.is_ok()),
        });
        match outcome {
            Ok(()) => self.pass_on(card, launch, id, mark, end?)?,
            Err(Stopped::Body(task, cause)) => self.fail(task, cause),
            Err(Stopped::Driver(fault)) => return Err(fault),
        }
        Ok(cost)
    }

    /// Makes a stream wait for all that a launch must follow.
    fn order(
        &mut self,
        card: &mut CardState,
        launch: &Launch,
        id: LaunchId,
        stream: usize,
    ) -> Result<(), Fault> {
        card.store.wait_for_data(launch, stream)?;
        let with_user_memory = card.bodies.streams_with_user_memory(&card.store);
        let streams = &mut card.store.streams;
        launch.leaders.iter().try_for_each(|&leader| streams.wait(stream, self.progress[leader].mark))?;
        std::mem::take(&mut self.progress[id].foreign)
            .iter()
            .try_for_each(|event| streams.wait_for_event(stream, event))?;
        streams.wait(stream, card.last_stretch)?;
        // cudarc frees a slice on the stream that allocated it, and waits only for its latest reader.
        // The body may drop one, so that stream must have waited for all the others by then.
        (0..COMPUTE)
            .filter(|&owner| with_user_memory[owner])
            .try_for_each(|owner| streams.wait_for_kernels(owner))?;
        if launch.stretch.is_some() {
            streams.wait_for_kernels(stream)?;
            streams.bind()?;
        }
        Ok(())
    }

    /// Sends an issued launch's results where they are wanted, and lets its followers be issued.
    fn pass_on(
        &mut self,
        card: &mut CardState,
        launch: &Launch,
        id: LaunchId,
        mark: Mark,
        end: Option<Arc<CudaEvent>>,
    ) -> Result<(), Fault> {
        // Nothing runs beside a stretch, so its results need no event to reach another stream.
        let stream = if launch.stretch.is_some() { mark.stream } else { DOWN };
        for need in &launch.needs {
            if need.writes.is_some() && self.lent.downloads.include(need) {
                // SAFETY: the run waits for its transfers, and CPU users wait for the launch to be settled.
                let is_sent = unsafe {
                    card.store.send_home(&need.segment, Destination::Run(self.lent.id, Some(id)), stream)
                }?;
                self.progress[id].unsettled += u32::from(is_sent);
            } else if need.ends_scratch && self.first_unissued == id {
                // No earlier reader can still be waiting.
                card.store.discard(&need.segment);
            }
        }
        if launch.needs.iter().any(|need| self.lent.downloads.include(need)) {
            card.store.advance()?;
        }
        for follower in &launch.followers {
            match end.as_ref().filter(|_| follower.gpu as usize != card.index) {
                Some(end) => card.mailboxes[follower.gpu as usize]
                    .post(Message::About(self.lent.id, RunMessage::Issued(follower.launch, end.clone()))),
                None => self.unblock(follower.launch),
            }
        }
        Ok(())
    }

    fn prefetch(&mut self, card: &mut CardState, program: &Program) -> Result<(), Fault> {
        if self.lent.run.is_stopping() || card.making_room.is_some() {
            return Ok(());
        }
        for id in self.progress.indices().skip(self.first_unissued.to_index()).take(LOOK_AHEAD) {
            let launch = self.launch(program, id);
            let progress = &self.progress[id];
            let reached = match progress.state {
                LaunchState::WaitingForCpus => Available::FromTheStart,
                LaunchState::Ready if progress.unissued > 0 => Available::AfterCpuPredecessors,
                LaunchState::Ready => Available::AfterAllPredecessors,
                _ => continue,
            };
            for need in launch.needs.iter().filter(|need| need.reads.is_some() && need.available <= reached) {
                if card.store.place(self.lent.id, id, &launch.buffers[need.buffer], false)? {
                    card.store.request(self.lent.id, need)?;
                }
            }
        }
        Ok(())
    }
}
