//! What a task says that it holds.

use pipeline::{PerKind, TaskSpec};
use taskgraph::CPU;

/// The key of what a task on an accelerator holds of that device's host.
pub(super) const HOST: &str = "host";
/// Measured memory below this is not worth booking.
pub(super) const NOTABLE_BYTES: f64 = (32 << 20) as f64;
/// A task that used this many times the memory it states is warned of.
const OVERUSE: f64 = 1.25;

/// Whether a task has used much more memory than it states.
pub(crate) fn is_far_above(used: f64, stated: f64) -> bool {
    used > OVERUSE * stated + NOTABLE_BYTES
}

pub(super) fn memory_under(spec: &TaskSpec, key: &str) -> Option<f64> {
    match spec.memory.as_ref()? {
        PerKind::Plain(bytes) => (key != HOST).then_some(*bytes),
        table => table.entry(key).copied(),
    }
}

pub(super) fn cores_under(spec: &TaskSpec, key: &str) -> Option<u32> {
    // A range is for CPUs, so a task that has no command for them holds its fewest on its GPU's host.
    let is_for_host = key == HOST && spec.run.iter().all(|(kind, _)| kind != CPU);
    let of_range = spec.extras().core_range.filter(|_| is_for_host).and_then(|range| range.min);
    let stated = spec.cores.as_ref().and_then(|cores| match cores {
        PerKind::Plain(cores) => (key == CPU).then_some(*cores),
        table => table.entry(key).copied(),
    });
    stated.or(of_range)
}

/// The RAM that a task says it holds when it runs on a kind of device, with so many cores if that is a CPU.
pub(crate) fn stated_memory(spec: &TaskSpec, kind: &str, cores: u32) -> Option<f64> {
    let per_core = spec.extras().memory_per_core;
    if kind != CPU {
        memory_under(spec, HOST)
    } else if per_core > 0.0 {
        Some(memory_under(spec, CPU).unwrap_or(0.0) + per_core * f64::from(cores))
    } else {
        memory_under(spec, CPU)
    }
}
