//! What a run leaves behind: measurements, the trace, and who took part.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use handles::indices;
use taskgraph::{DeviceId, Span, Status, TaskId, Trace};

use crate::spare::{LARGE, Spare, emptied};

static SPARE_SAMPLES: Spare<Vec<AtomicU64>> = Spare::new();

/// What the clock shows for no work at all.
static CLOCK_COST: LazyLock<Duration> =
    LazyLock::new(|| (0..32).map(|_| Instant::now().elapsed()).min().unwrap_or_default());

/// Which tasks a run times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sampling {
    mask: u32,
    phase: u32,
}

impl Sampling {
    pub const ALL: Self = Self { mask: 0, phase: 0 };

    /// At most 64 tasks and one in 16, and others in the next run.
    pub fn sparse(tasks: usize, run: u32) -> Self {
        let mask = tasks.div_ceil(64).next_power_of_two().max(16) as u32 - 1;
        Self { mask, phase: run & mask }
    }

    #[inline]
    pub fn includes(self, task: TaskId) -> bool {
        task.index() as u32 & self.mask == self.phase
    }
}

pub(crate) struct Records {
    /// By task: the device plus one, over the bits of the seconds; or 0.
    samples: Vec<AtomicU64>,
    /// By task, if the run is traced.
    spans: Option<Vec<Mutex<Span>>>,
    /// By worker.
    took_part: Vec<AtomicBool>,
    clock_cost: Duration,
}

impl Records {
    pub fn new(tasks: usize, workers: usize) -> Self {
        let spare = (tasks > LARGE).then(|| SPARE_SAMPLES.take()).flatten();
        let samples = match spare.filter(|spare| spare.capacity() >= tasks) {
            Some(mut samples) => {
                samples.resize_with(tasks, AtomicU64::default);
                samples
            }
            // Pages that no measurement touches cost nothing.
            None => bytemuck::zeroed_vec(tasks),
        };
        Self {
            samples,
            spans: None,
            took_part: (0..workers).map(|_| AtomicBool::new(false)).collect(),
            clock_cost: *CLOCK_COST,
        }
    }

    /// Makes ready for a run, in which each task is planned on `device_of` it.
    pub fn reset(&mut self, tracing: bool, device_of: impl Fn(TaskId) -> usize) {
        self.took_part.iter_mut().for_each(|flag| *flag.get_mut() = false);
        self.spans = tracing.then(|| {
            let mut spans = self.spans.take().unwrap_or_default();
            spans.clear();
            spans.extend(indices(self.samples.len()).map(|task| {
                let mut span = Span::new(task, DeviceId::new(device_of(task)), 0.0, 0.0);
                span.status = Status::NotRun;
                Mutex::new(span)
            }));
            spans
        });
    }

    /// Returns how long the task took.
    pub fn note(
        &self,
        began: Instant,
        task: TaskId,
        device: usize,
        worker: Option<usize>,
        time: Range<Instant>,
        status: Status,
    ) -> Duration {
        let took = (time.end - time.start).saturating_sub(self.clock_cost);
        if status == Status::Succeeded {
            self.sample(task, device, took.as_secs_f32());
        }
        if let Some(spans) = &self.spans {
            let [start, end] = [time.start, time.end].map(|instant| (instant - began).as_secs_f64());
            let mut span = Span::new(task, DeviceId::new(device), start, end);
            span.status = status;
            span.worker = worker.map(|worker| worker as u32);
            *spans[task.index()].lock().unwrap_or_else(PoisonError::into_inner) = span;
        }
        took
    }

    /// Sets what the cost model learns of a task.
    pub fn sample(&self, task: TaskId, device: usize, seconds: f32) {
        self.samples[task.index()].store((device as u64 + 1) << 32 | u64::from(seconds.to_bits()), Relaxed);
    }

    /// Keeps the cost model from learning of a task in this run.
    pub fn drop_sample(&self, task: TaskId) {
        self.samples[task.index()].store(0, Relaxed);
    }

    pub fn is_tracing(&self) -> bool {
        self.spans.is_some()
    }

    pub fn note_worker(&self, worker: usize) {
        if !self.took_part[worker].load(Relaxed) {
            self.took_part[worker].store(true, Relaxed);
        }
    }

    pub fn workers(&self) -> usize {
        self.took_part.iter().filter(|flag| flag.load(Relaxed)).count()
    }

    /// Removes the run's measurements, each as task, device and seconds.
    pub fn drain(&mut self, sampling: Sampling) -> impl Iterator<Item = (TaskId, usize, f32)> {
        let samples = self.samples.iter_mut().enumerate();
        samples.skip(sampling.phase as usize).step_by(sampling.mask as usize + 1).filter_map(
            |(task, sample)| {
                let sample = std::mem::take(sample.get_mut());
                Some((
                    TaskId::new(task),
                    ((sample >> 32) as usize).checked_sub(1)?,
                    f32::from_bits(sample as u32),
                ))
            },
        )
    }

    pub fn trace(&self) -> Option<Trace> {
        let spans = self.spans.as_ref()?.iter();
        Some(spans.map(|span| *span.lock().unwrap_or_else(PoisonError::into_inner)).collect())
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        if self.samples.len() > LARGE {
            let bytes = &mut 0;
            SPARE_SAMPLES.offer(emptied(&mut self.samples, bytes), *bytes);
        }
    }
}
