//! What has been measured of each type of task.

use ledger::state::record::key;
use pipeline::TaskSpec;
use rerun::PipelineRun;
use rustc_hash::FxHashMap;
use serde::Serialize;
use taskgraph::{CPU, GPU, Machine};
use workflow::type_of;

use crate::gpu::{GpuHistory, SHARED_GPU};
use crate::model::{Model, kind_key};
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
    /// On a CPU, what was learned of its use of cores.
    #[serde(flatten)]
    pub cores: Option<CoresHistory>,
    /// What was measured on the card.
    #[serde(flatten)]
    pub gpu: Option<GpuHistory>,
}

/// What has been learned of a type's use of cores.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct CoresHistory {
    /// Whether the plan chooses its cores.
    pub chooses_cores: bool,
    /// The fewest and the most that it has lately run on.
    pub cores_tried: [u32; 2],
    /// How many it typically kept busy.
    pub cores_busy: Option<f64>,
    /// The share of its time on one core that more do not shorten, once it has had more.
    pub serial: Option<f64>,
    /// The most that are worth having, if it is known that some number is enough.
    pub useful_cores: Option<u32>,
    /// The bytes of RAM that each core adds, once it has had two numbers of them.
    pub memory_per_core: Option<f64>,
    /// Whether it mostly waits, and does not slow down in company.
    pub mostly_waits: bool,
}

impl CoresHistory {
    fn of(model: &Model, spec: &TaskSpec) -> Option<Self> {
        let profile = model.profile(type_of(spec));
        (profile.tried[1] > 0).then(|| Self {
            chooses_cores: spec.extras().core_range.is_some(),
            cores_tried: profile.tried,
            cores_busy: profile.busy,
            serial: profile.speed_up.map(|speed_up| speed_up.serial),
            useful_cores: profile
                .speed_up
                .map(|speed_up| speed_up.useful())
                .filter(|&cores| cores < u32::MAX),
            memory_per_core: profile.bytes_per_core,
            mostly_waits: profile.mostly_waits && !profile.is_crowded,
        })
    }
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
    let model = run::model(work, Machine::new().into(), &learned);
    let history = commands.filter_map(|(spec, kind)| {
        let mut all = measured.remove(&(key(type_of(spec)), kind_key(kind)))?;
        all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Some(TypeHistory {
            task_type: type_of(spec).into(),
            kind: kind.into(),
            gpu: learned
                .history(key(type_of(spec)), kind == SHARED_GPU)
                .filter(|_| [GPU, SHARED_GPU].contains(&kind)),
            cores: CoresHistory::of(&model, spec).filter(|_| kind == CPU),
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
