//! The Chrome trace format, which Perfetto and `chrome://tracing` open.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::json;
use taskgraph::{Plan, Problem, Span, Status, Trace};

/// Writes a plan as a Chrome trace: a process per device, a slice per task, an arrow per transfer.
///
/// # Errors
///
/// If `out` fails.
///
/// # Panics
///
/// If the plan is for another problem.
pub fn plan_trace(out: impl Write, problem: &Problem, plan: &Plan) -> io::Result<()> {
    let spans = problem.tasks().zip(plan.placements());
    write(out, problem, spans.map(|(task, at)| super::span_of(task, *at)).collect(), false)
}

/// Writes the tasks that ran as [`plan_trace`] does, with how each ended and its peak memory.
///
/// # Errors
///
/// If `out` fails.
///
/// # Panics
///
/// If the trace is for another problem.
pub fn run_trace(out: impl Write, problem: &Problem, trace: &Trace) -> io::Result<()> {
    write(out, problem, trace.spans().iter().copied().filter(Span::ran).collect(), true)
}

/// A span on a track, in nanoseconds, which is as fine as Perfetto counts.
#[derive(Clone, Copy)]
struct Slice {
    pid: usize,
    tid: usize,
    start: f64,
    end: f64,
}

#[derive(Serialize)]
struct Event<'a, A> {
    name: &'a str,
    cat: &'a str,
    ph: char,
    pid: usize,
    tid: usize,
    /// Microseconds.
    ts: f64,
    #[serde(flatten)]
    more: A,
}

#[derive(Serialize)]
struct Complete<'a> {
    dur: f64,
    args: TaskArgs<'a>,
}

#[derive(Serialize)]
struct TaskArgs<'a> {
    r#type: &'a str,
    cores: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_memory: Option<f64>,
}

#[derive(Serialize)]
struct Flow {
    id: usize,
    /// Binds to the slice around its time, not the next one.
    bp: char,
    args: FlowArgs,
}

#[derive(Serialize)]
struct FlowArgs {
    bytes: f64,
}

fn write(out: impl Write, problem: &Problem, mut spans: Vec<Span>, measured: bool) -> io::Result<()> {
    let mut events =
        Events { out: BufWriter::new(out), before: "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n" };
    for (pid, device) in (1..).zip(problem.machine().devices()) {
        events.metadata("process_name", pid, 0, json!({ "name": device.name() }))?;
        events.metadata("process_sort_index", pid, 0, json!({ "sort_index": pid }))?;
    }

    spans.sort_by(|a, b| a.start.total_cmp(&b.start).then(a.end.total_cmp(&b.end)));
    let mut tracks: Vec<_> = problem.devices().map(|_| Tracks::default()).collect();
    let mut slices = vec![None; problem.task_count()];
    // Viewers take a thread's number to be unique among all processes, and to differ from theirs.
    let mut last_tid = problem.device_count();
    for span in spans {
        let (start, end) = ((span.start * 1e9).round(), (span.end * 1e9).round());
        let (pid, tracks) = (span.device.index() + 1, &mut tracks[span.device.index()]);
        let tid = match tracks.take_free(start as u64) {
            Some(tid) => tid,
            None => {
                last_tid += 1;
                let name = format!("lane {}", tracks.busy.len());
                events.metadata("thread_name", pid, last_tid, json!({ "name": name }))?;
                last_tid
            }
        };
        tracks.busy.push(Reverse((end as u64, tid)));
        slices[span.task.index()] = Some(Slice { pid, tid, start, end });

        let args = TaskArgs {
            r#type: problem.task_type(span.task),
            cores: super::needs_of(problem, &span).cores,
            status: measured.then_some(span.status),
            peak_memory: span.peak_memory,
        };
        let (name, more) = (problem.task_name(span.task), Complete { dur: (end - start) / 1e3, args });
        events.push(&Event { name, cat: "task", ph: 'X', pid, tid, ts: start / 1e3, more })?;
    }

    for (id, (from, to, bytes)) in (1..).zip(problem.edges()) {
        let Some((from, to)) = slices[from.index()].zip(slices[to.index()]) else { continue };
        if from.pid != to.pid {
            // A moment at a slice's very end would belong to the next slice.
            let leaves = (from.end - ((from.end - from.start) / 100.0).ceil()).min(to.start);
            for (ph, Slice { pid, tid, .. }, time) in [('s', from, leaves), ('f', to, to.start)] {
                let more = Flow { id, bp: 'e', args: FlowArgs { bytes } };
                events.push(&Event {
                    name: "transfer",
                    cat: "transfer",
                    ph,
                    pid,
                    tid,
                    ts: time / 1e3,
                    more,
                })?;
            }
        }
    }
    events.out.write_all(b"\n]}\n")?;
    events.out.flush()
}

/// A device's tracks. Viewers drop slices that overlap on one track.
#[derive(Default)]
struct Tracks {
    busy: BinaryHeap<Reverse<(u64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Tracks {
    /// The lowest track that is free at `now`, which never goes back.
    fn take_free(&mut self, now: u64) -> Option<usize> {
        while let Some(&Reverse((_, tid))) = self.busy.peek().filter(|Reverse((end, _))| *end <= now) {
            self.busy.pop();
            self.free.push(Reverse(tid));
        }
        self.free.pop().map(|Reverse(tid)| tid)
    }
}

struct Events<W: Write> {
    out: BufWriter<W>,
    before: &'static str,
}

impl<W: Write> Events<W> {
    fn push(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.out.write_all(std::mem::replace(&mut self.before, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }

    fn metadata(&mut self, name: &str, pid: usize, tid: usize, args: serde_json::Value) -> io::Result<()> {
        self.push(&json!({ "name": name, "ph": "M", "pid": pid, "tid": tid, "args": args }))
    }
}
