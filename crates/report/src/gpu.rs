//! What a run measured on its GPUs.

use std::collections::BTreeMap;

use serde::Serialize;
use taskgraph::{Problem, TaskId};

use crate::tables::{Row, Table};
use crate::units::bytes;

const LISTED_TYPES: usize = 32;

/// What a task's last attempt did on its cards.
#[derive(Clone, Debug, Serialize)]
pub struct GpuUse {
    task: usize,
    /// The most bytes that it held on one.
    peak: Option<u64>,
    /// The share of its time in which that card was busy.
    busy: Option<f64>,
    /// How many tasks the card held meanwhile, on average.
    level: f64,
    /// The positions of its devices.
    cards: Vec<usize>,
}

/// For each task that ran on a GPU, in order.
pub fn gpu_use(outcome: &runner::Outcome) -> Vec<GpuUse> {
    let last_attempts = outcome.detailed().enumerate().filter_map(|(task, (_, details))| {
        let attempt = details.attempts.last()?;
        let (usage, cards) = (attempt.gpu?, attempt.cards.iter().map(|card| card.index()).collect());
        Some(GpuUse { task, peak: usage.peak, busy: usage.busy, level: usage.level, cards })
    });
    last_attempts.collect()
}

/// A row for each type, if anything was measured of it.
pub fn table(problem: &Problem, uses: &[GpuUse]) -> Table {
    let mut types = BTreeMap::<_, Vec<_>>::new();
    for used in uses.iter().filter(|used| used.peak.is_some() || used.busy.is_some()) {
        types.entry(problem.task_type(TaskId::new(used.task))).or_default().push(used);
    }
    let peak = |uses: &[&GpuUse]| uses.iter().filter_map(|used| used.peak).max();
    let mut types = Vec::from_iter(types);
    types.sort_by_cached_key(|(_, uses)| std::cmp::Reverse(peak(uses)));
    let title = match types.len() {
        ..=LISTED_TYPES => "GPU use".into(),
        all => format!("GPU use of the {LISTED_TYPES} largest of {all} types"),
    };
    let rows = types.into_iter().take(LISTED_TYPES).map(|(name, uses)| {
        let mean = |value: fn(&GpuUse) -> Option<f64>| {
            let values = Vec::from_iter(uses.iter().filter_map(|used| value(used)));
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let cells = [
            Some(uses.len().to_string()),
            peak(&uses).map(|peak| bytes(peak as f64)),
            mean(|used| used.busy).map(|busy| format!("{:.0}%", busy * 100.0)),
            mean(|used| Some(used.level)).map(|level| format!("{level:.1}")),
        ];
        let cells = cells.map(|cell| cell.unwrap_or("–".into())).into();
        Row { name: name.into(), shown: name.into(), cells, ..Row::default() }
    });
    Table { title, columns: &["type", "tasks", "peak memory", "card busy", "per card"], rows: rows.collect() }
}
