//! Collecting the work of many tasks into one submission, and seeing when that has ended.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use offload::{Damage, Fault};
use wgpu::{BindGroup, Buffer, CommandBuffer, CommandEncoder, ComputePass, ComputePipeline, MapMode};

use crate::checked::Device;
use crate::clock::Clock;

/// While the GPU has work and more is coming, a submission waits until it has this many commands.
const WORTH_SUBMITTING: usize = 256;

/// One submission, from its first command on.
#[derive(Debug, Default)]
pub struct Submission {
    /// The callbacks that wgpu has yet to call, on whichever thread polls.
    callbacks: AtomicUsize,
    end: OnceLock<End>,
}

#[derive(Debug)]
struct End {
    seen: Instant,
    ticks: Vec<u64>,
}

impl Submission {
    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }
}

/// A reading of a submission's clock or, on a device that has none, the moment when it was seen to end.
#[derive(Debug)]
pub struct Stamp(Arc<Submission>, Option<usize>);

/// The submission that is being recorded.
#[derive(Default)]
struct Open {
    submission: Arc<Submission>,
    commands: usize,
    finished: Vec<CommandBuffer>,
    /// The pass that consecutive dispatches share, which belongs to `encoder`, with what is set in it.
    pass: Option<(ComputePass<'static>, ComputePipeline, BindGroup)>,
    encoder: Option<CommandEncoder>,
    /// To be mapped when it has ended.
    maps: Vec<(Buffer, MapMode)>,
    clock: Option<Clock>,
}

pub struct Batches {
    pub device: Device,
    open: Open,
    in_flight: VecDeque<(Arc<Submission>, Option<Clock>)>,
    has_clock: bool,
    spare_clocks: Vec<Clock>,
    /// Why some work was dropped. Nothing is submitted from then on, until [`halt`](Self::halt).
    fault: Option<Fault>,
}

impl Batches {
    pub fn new(device: Device) -> Self {
        Self {
            has_clock: device.wgpu.features().contains(wgpu::Features::TIMESTAMP_QUERY),
            device,
            open: Open::default(),
            in_flight: VecDeque::new(),
            spare_clocks: Vec::new(),
            fault: None,
        }
    }

    /// The encoder that tasks share, for one command that is known to be valid.
    pub fn encoder(&mut self) -> &mut CommandEncoder {
        self.open.pass = None;
        self.open.commands += 1;
        self.open.encoder.get_or_insert_with(|| self.device.wgpu.create_command_encoder(&Default::default()))
    }

    /// Adds a dispatch that is known to be valid.
    pub fn dispatch(&mut self, pipeline: &ComputePipeline, group: &BindGroup, [x, y, z]: [u32; 3]) {
        let Some((pass, last_pipeline, last_group)) = &mut self.open.pass else {
            let mut pass = self.encoder().begin_compute_pass(&Default::default()).forget_lifetime();
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(x, y, z);
            self.open.pass = Some((pass, pipeline.clone(), group.clone()));
            return;
        };
        if last_pipeline != pipeline {
            pass.set_pipeline(pipeline);
            *last_pipeline = pipeline.clone();
        }
        if last_group != group {
            pass.set_bind_group(0, group, &[]);
            *last_group = group.clone();
        }
        pass.dispatch_workgroups(x, y, z);
        self.open.commands += 1;
    }

    /// Adds commands that were recorded elsewhere.
    pub fn push(&mut self, commands: CommandBuffer) {
        self.finish_encoder();
        self.open.finished.push(commands);
        self.open.commands += 1;
    }

    pub fn map_afterwards(&mut self, buffer: &Buffer, mode: MapMode) {
        self.open.maps.push((buffer.clone(), mode));
    }

    /// The submission that ends all work so far.
    pub fn latest(&mut self) -> Arc<Submission> {
        match self.in_flight.back() {
            Some((last, _)) if self.open.commands == 0 => last.clone(),
            _ => {
                self.open.commands = self.open.commands.max(1);
                self.open.submission.clone()
            }
        }
    }

    pub fn stamp(&mut self) -> Option<Stamp> {
        if !self.has_clock {
            let stamp = Stamp(self.latest(), None);
            self.submit();
            return Some(stamp);
        }
        if self.open.clock.as_ref().is_some_and(Clock::is_full) {
            self.submit();
        }
        let mut clock = match self.open.clock.take().or_else(|| self.spare_clocks.pop()) {
            Some(clock) => clock,
            None => self.device.checked("time a task", || Clock::new(&self.device.wgpu)).ok()?,
        };
        let reading = clock.take(self.encoder());
        self.open.clock = Some(clock);
        Some(Stamp(self.open.submission.clone(), Some(reading)))
    }

    pub fn between(&self, Stamp(first, from): &Stamp, Stamp(second, to): &Stamp) -> Option<Duration> {
        let (first, second) = (first.end.get()?, second.end.get()?);
        let Some((from, to)) = from.zip(*to) else { return Some(second.seen - first.seen) };
        let ticks = second.ticks.get(to)?.saturating_sub(*first.ticks.get(from)?);
        Duration::try_from_secs_f64(ticks as f64 * f64::from(self.device.queue.get_timestamp_period()) / 1e9)
            .ok()
    }

    /// Submits what is due, and notes the submissions that have ended.
    pub fn flush(&mut self, more_is_coming: bool) -> Result<(), Fault> {
        if !self.in_flight.is_empty() {
            self.collect(false)?;
        }
        let can_wait = more_is_coming && !self.in_flight.is_empty() && self.open.commands < WORTH_SUBMITTING;
        if !can_wait {
            self.submit();
        }
        self.fault.clone().map_or(Ok(()), Err)
    }

    pub fn has_work_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Submits all, and blocks until it has ended.
    pub fn wait(&mut self) -> Result<(), Fault> {
        self.submit();
        while !self.in_flight.is_empty() {
            self.collect(true)?;
        }
        self.fault.clone().map_or(Ok(()), Err)
    }

    pub fn halt(&mut self) -> Damage {
        let outcome = self.wait();
        self.in_flight.clear();
        self.fault = None;
        match outcome {
            _ if self.device.is_lost() => Damage::Total,
            Ok(()) => Damage::None,
            Err(_) => Damage::Unfinished,
        }
    }

    fn finish_encoder(&mut self) {
        self.open.pass = None;
        let Some(encoder) = self.open.encoder.take() else { return };
        match self.device.checked("record work for the GPU", || encoder.finish()) {
            Ok(commands) => self.open.finished.push(commands),
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
    }

    fn submit(&mut self) {
        if self.open.commands == 0 {
            return;
        }
        if let Some(clock) = self.open.clock.take() {
            let readable = clock.resolve(self.encoder());
            self.open.maps.push((readable, MapMode::Read));
            self.open.clock = Some(clock);
        }
        self.finish_encoder();
        let Open { submission, finished, maps, clock, .. } = std::mem::take(&mut self.open);
        if self.fault.is_some() {
            return;
        }
        submission.callbacks.store(maps.len() + 1, Relaxed);
        let callback = || {
            let submission = submission.clone();
            move || _ = submission.callbacks.fetch_sub(1, Release)
        };
        let submitted = self.device.checked("submit work to the GPU", || {
            self.device.queue.submit(finished);
            for (buffer, mode) in maps {
                // A buffer that was not mapped says so when it is opened.
                let callback = callback();
                buffer.map_async(mode, .., move |_| callback());
            }
            self.device.queue.on_submitted_work_done(callback());
        });
        match submitted {
            Ok(()) => self.in_flight.push_back((submission, clock)),
            Err(fault) => self.fault = Some(fault),
        }
    }

    fn collect(&mut self, waits: bool) -> Result<(), Fault> {
        if let Err(fault) = self.device.poll(waits) {
            return Err(self.fault.get_or_insert(fault).clone());
        }
        while self.in_flight.front().is_some_and(|(first, _)| first.callbacks.load(Acquire) == 0)
            && let Some((submission, clock)) = self.in_flight.pop_front()
        {
            let mut ticks = Vec::new();
            if let Some(mut clock) = clock
                && let Ok(read) = self.device.checked("time a task", || clock.read())
            {
                ticks = read;
                self.spare_clocks.push(clock);
            }
            submission.end.get_or_init(|| End { seen: Instant::now(), ticks });
        }
        Ok(())
    }
}
