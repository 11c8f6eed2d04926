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
    match spec.cores.as_ref()? {
        PerKind::Plain(cores) => (key == CPU).then_some(*cores),
        table => table.entry(key).copied(),
    }
}

/// The RAM that a task says it holds when it runs on a kind of device.
pub(crate) fn stated_memory(spec: &TaskSpec, kind: &str) -> Option<f64> {
    memory_under(spec, if kind == CPU { CPU } else { HOST })
}

pub(crate) fn holds_no_cores(spec: &TaskSpec) -> bool {
    match &spec.cores {
        Some(PerKind::Table(cores)) => cores.iter().any(|(kind, cores)| *cores == 0 && kind != HOST),
        plain => *plain == Some(PerKind::Plain(0)),
    }
}
