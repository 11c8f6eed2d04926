//! What has been measured of each type of task.

use ledger::state::record::key;
use rerun::PipelineRun;
use rustc_hash::FxHashMap;
use serde::Serialize;
use taskgraph::GPU;
use workflow::type_of;

use crate::gpu::{GpuHistory, SHARED_GPU};
use crate::model::kind_key;
use crate::run;

/// What has been measured of one type of task on one kind of device.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct TypeHistory {
    /// The type.
    #[serde(rename = "type")]
    pub task_type: String,
    /// The kind of device; `gpu shared` for a card that held other tasks too.
    pub kind: String,
    /// How many successes are remembered.
    pub runs: usize,
    /// Their median time.
    pub median_seconds: f64,
    /// Their longest time.
    pub max_seconds: f64,
    /// The most bytes of RAM that any held, if any held enough to measure.
    pub peak_memory: Option<f64>,
    /// What was measured on the card.
    #[serde(flatten)]
    pub gpu: Option<GpuHistory>,
}

pub(super) fn types(work: &PipelineRun) -> Vec<TypeHistory> {
    let mut measured = FxHashMap::<_, Vec<_>>::default();
    for measurement in &work.stored().history.measurements {
        measured.entry((measurement.task_type, measurement.kind)).or_default().push(measurement);
    }
    let commands =
        work.workflow().pipeline.tasks.iter().flat_map(|spec| spec.run.iter().map(move |run| (spec, &run.0)));
    let commands = commands.flat_map(|(spec, kind)| {
        [kind.as_str()].into_iter().chain((kind == GPU).then_some(SHARED_GPU)).map(move |kind| (spec, kind))
    });
    let learned = run::stored_profiles(work);
    let history = commands.filter_map(|(spec, kind)| {
        let mut all = measured.remove(&(key(type_of(spec)), kind_key(kind)))?;
        all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Some(TypeHistory {
            task_type: type_of(spec).into(),
            kind: kind.into(),
            gpu: learned
                .history(key(type_of(spec)), kind == SHARED_GPU)
                .filter(|_| [GPU, SHARED_GPU].contains(&kind)),
            runs: all.len(),
            median_seconds: all[(all.len() - 1) / 2].seconds.into(),
            max_seconds: all.last()?.seconds.into(),
            peak_memory: all
                .iter()
                .map(|it| f64::from(it.peak_memory))
                .filter(|&it| it > 0.0)
                .reduce(f64::max),
        })
    });
    history.collect()
}
