//! Putting launches on streams.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use handles::Index;

use super::CardState;
use super::run_on_gpu::{IssuedLaunch, LaunchState, RunOnGpu};
use crate::calls::Tasks;
use crate::driver::{Called, Driver, Stopped};
use crate::fault::Fault;
use crate::location::Opaque;
use crate::mail::RunMessage;
use crate::program::{Available, Launch, LaunchId, Program};
use crate::store::{Destination, Store};
use crate::streams::Mark;

/// Seconds below which a task takes about as long as an event between two streams.
const TINY: f32 = 10e-6;
/// Seconds from which a task is worth events of its own, to time it and to see its end at once.
const LONG: f32 = 100e-6;
/// How many short launches are issued between two polls.
const BATCH: usize = 64;
/// The fewest and the most launches that are queued, whatever [`Driver::BACKLOG`] would allow.
const IN_FLIGHT: std::ops::Range<usize> = 8..512;
/// How many upcoming launches have their data copied ahead, and how many may wait for theirs.
const LOOK_AHEAD: usize = 16;
/// A body that keeps the thread this long, for the first time in its type, is taken to have loaded a library's kernels.
const SLOW_CALL: Duration = Duration::from_millis(2);

impl<D: Driver> RunOnGpu<D> {
    /// Issues launches in planned order, or else prepares for those to come. Says whether it issued any.
    pub(super) fn issue_some(&mut self, card: &mut CardState<D>) -> Result<bool, Fault> {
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
    fn next_launch(&mut self, card: &mut CardState<D>, program: &Program) -> Result<Option<LaunchId>, Fault> {
        let is_enough = self.in_flight() >= IN_FLIGHT.end
            || (self.backlog >= D::BACKLOG && self.in_flight() >= IN_FLIGHT.start);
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

    fn reserve_next(&mut self, card: &mut CardState<D>, program: &Program) -> Result<bool, Fault> {
        let Some(&Reverse(id)) = self.issuable.peek() else { return Ok(false) };
        let out_of_turn = self.lent.run.is_strict() && id != self.first_unissued;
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
    fn issue(&mut self, card: &mut CardState<D>, program: &Program, id: LaunchId) -> Result<f32, Fault> {
        let launch = self.launch(program, id);
        let run = self.lent.run;
        let cost = match launch.stretch {
            Some(_) => LONG,
            None => run.expected_seconds(launch.tasks[0], self.gpu),
        };
        let leaders = || launch.leaders.iter().map(|&leader| self.progress[leader].mark);
        let stream =
            if launch.stretch.is_some() { 0 } else { card.store.streams.choose(leaders(), cost < TINY) };
        if let Err(fault) = self.order(card, launch, id, stream) {
            card.store.cancel_writes(launch);
            card.store.unreserve(launch);
            return Err(fault);
        }

        let is_sampled = launch.is_typical || id.0.wrapping_add(card.runs).is_multiple_of(D::SAMPLED);
        let is_wanted =
            launch.stretch.is_none() && run.wants_time_of(launch.tasks[0]) && (cost >= LONG || is_sampled);
        let mut timing = None;
        if is_wanted || run.is_tracing() {
            timing = card.timer.start(&mut card.store.streams.driver, stream);
        }
        let called = timing.is_some().then(Instant::now);
        let (outcome, mut set_up_until) = self.call(&mut card.store, launch, stream);
        if let Some(timing) = &mut timing {
            let is_slow = called.is_some_and(|called| called.elapsed() > SLOW_CALL);
            if is_slow && card.slow_starters.insert(run.type_name(launch.tasks[0]).to_owned()) {
                set_up_until.get_or_insert_with(Instant::now);
            }
            card.timer.stop(timing, &mut card.store.streams.driver, stream, set_up_until);
        }

        // A body that failed may have queued work too.
        let mark = card.store.streams.advance(stream);
        if launch.stretch.is_some() {
            card.last_stretch = mark;
        }
        let needs_event = launch.hands_over
            || (cost >= LONG && launch.stretch.is_none())
            || card.store.streams.is_overdue(mark);
        let end = needs_event
            .then(|| card.store.streams.event_for(mark).map(|(_, event)| event.clone() as Opaque))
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

    /// Has the driver queue a launch's work. Also returns until when its body was setting things up.
    fn call(
        &self,
        store: &mut Store<D>,
        launch: &Launch,
        stream: usize,
    ) -> (Result<(), Stopped>, Option<Instant>) {
        let lent = &self.lent;
        let (driver, block_of) = store.driver_and_blocks();
        let tasks = Tasks {
            gpu: self.gpu,
            bodies: lent.bodies,
            handles: lent.run.handles(),
            place: &|handle| {
                lent.program.place_of(handle).map(|(buffer, bytes)| (block_of(*buffer), bytes.clone()))
            },
            name: &|task| lent.run.name(task),
        };
        if let Some(stretch) = &launch.stretch {
            let is_captured = driver.replay(&tasks, stretch);
            if matches!(is_captured, Ok(true)) {
                lent.run.note_replay();
            }
            return (is_captured.map(drop), None);
        }
        let task = launch.tasks[0];
        let Called { outcome, set_up_until } = driver.call(&tasks, task, stream);
        (outcome.map_err(|cause| Stopped::Body(task, cause)), set_up_until)
    }

    /// Makes a stream wait for all that a launch must follow.
    fn order(
        &mut self,
        card: &mut CardState<D>,
        launch: &Launch,
        id: LaunchId,
        stream: usize,
    ) -> Result<(), Fault> {
        card.store.wait_for_data(launch, stream)?;
        launch
            .leaders
            .iter()
            .try_for_each(|&leader| card.store.streams.wait(stream, self.progress[leader].mark))?;
        for event in std::mem::take(&mut self.progress[id].foreign) {
            card.store.wait_for_peer(stream, &event)?;
        }
        let streams = &mut card.store.streams;
        streams.wait(stream, card.last_stretch)?;
        for other in 0..D::QUEUES.compute {
            if streams.driver.follows_all_kernels(other) {
                streams.wait_for_kernels(other)?;
            }
        }
        if launch.stretch.is_some() {
            streams.wait_for_kernels(stream)?;
        }
        Ok(())
    }

    /// Sends an issued launch's results where they are wanted, and lets its followers be issued.
    fn pass_on(
        &mut self,
        card: &mut CardState<D>,
        launch: &Launch,
        id: LaunchId,
        mark: Mark,
        end: Option<Opaque>,
    ) -> Result<(), Fault> {
        // Nothing runs beside a stretch, so its results need no event to reach another stream.
        let stream = if launch.stretch.is_some() { mark.stream } else { D::QUEUES.down };
        for need in &launch.needs {
            if need.writes.is_some() && self.lent.downloads(need) {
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
        if launch.needs.iter().any(|need| self.lent.downloads(need)) {
            card.store.advance()?;
        }
        for follower in &launch.followers {
            if follower.gpu as usize == self.gpu {
                self.unblock(follower.launch);
            } else {
                self.lent.tell(follower.gpu, RunMessage::Issued(follower.launch, end.clone()));
            }
        }
        Ok(())
    }

    fn prefetch(&mut self, card: &mut CardState<D>, program: &Program) -> Result<(), Fault> {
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
