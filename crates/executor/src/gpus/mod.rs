//! An executor's GPUs, and which backend drives each for a graph.

mod listing;
mod open;

use std::fmt;

use device_select::{Backend, Bodies, Driving};
use offload::Gpu;
use taskgraph::GPU;

pub(crate) use self::listing::Options;
use crate::graph::Tasks;
use crate::layout::Route;

#[derive(Default)]
pub(crate) struct Gpus {
    cards: Vec<Card>,
}

struct Card {
    name: String,
    /// At least one, and the best first.
    lanes: Vec<Lane>,
    /// The cards with lower numbers that CUDA copies to directly.
    direct: Vec<usize>,
}

/// A card under one backend.
struct Lane {
    backend: Backend,
    cuda_ordinal: Option<usize>,
    gpu: Gpu,
}

impl Gpus {
    /// How many lanes faults have put out of use. It only grows.
    #[inline]
    pub fn ruined(&self) -> usize {
        self.all().filter(|gpu| gpu.is_ruined()).count()
    }

    pub fn all(&self) -> impl Iterator<Item = &Gpu> {
        self.cards.iter().flat_map(|card| &card.lanes).map(|lane| &lane.gpu)
    }

    #[cfg(feature = "cuda-unpinned")]
    pub fn cuda_ordinal(&self, card: usize) -> Option<usize> {
        self.cards.get(card)?.lanes[0].cuda_ordinal
    }

    /// How a graph's tasks reach each card. With no graph, that is by its best backend.
    pub fn routes(&self, tasks: Option<&Tasks<'_>>) -> Vec<Route> {
        let route = |card: &Card| {
            let chosen = tasks.filter(|_| card.lanes.len() > 1).and_then(|tasks| card.choose(tasks).backend);
            let lane = card.lanes.iter().position(|lane| Some(lane.backend) == chosen).unwrap_or(0);
            let Lane { gpu, cuda_ordinal, .. } = &card.lanes[lane];
            let direct = if cuda_ordinal.is_some() { card.direct.clone() } else { Vec::new() };
            Route { lane, backend: gpu.driver, offer: gpu.offer.clone(), is_ruined: gpu.is_ruined(), direct }
        };
        self.cards.iter().map(route).collect()
    }

    /// By card: the feeder that a route leads to.
    pub fn along(&self, routes: &[Route]) -> Vec<&Gpu> {
        self.cards.iter().zip(routes).map(|(card, route)| &card.lanes[route.lane].gpu).collect()
    }

    pub fn choices(&self, tasks: &Tasks<'_>) -> Vec<GpuChoice> {
        let choice = |(index, card): (usize, &Card)| {
            let Driving { backend, why, .. } = card.choose(tasks);
            GpuChoice {
                device: format!("{GPU}{index}"),
                card: card.name.clone(),
                backend: backend.map(Backend::name),
                why,
            }
        };
        self.cards.iter().enumerate().map(choice).collect()
    }
}

impl Card {
    fn choose(&self, tasks: &Tasks<'_>) -> Driving {
        let count = |backend: Backend| {
            let mut bodies = Bodies::default();
            for task in tasks.ids().filter(|&task| tasks.gpu.bodies.has(task, backend.name())) {
                let is_confined =
                    tasks.settings(task).place.is_some_and(|place| tasks.places.name(place).starts_with(GPU));
                bodies.all += 1;
                bodies.gpu_only += usize::from(is_confined || !tasks.has_cpu_body(task));
            }
            (backend, bodies)
        };
        let working = self.lanes.iter().filter(|lane| !lane.gpu.is_ruined());
        Driving::choose(&Vec::from_iter(working.map(|lane| count(lane.backend))))
    }
}

/// Which backend drives one GPU for one graph, and why, from [`Executor::gpu_choices`](crate::Executor::gpu_choices).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuChoice {
    /// `gpu0`, `gpu1` and so on.
    pub device: String,
    /// The card's model.
    pub card: String,
    /// `cuda` or `wgpu`, or `None` if the graph cannot use the card.
    pub backend: Option<&'static str>,
    /// The reason, in words.
    pub why: String,
}

impl fmt::Display for GpuChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, card, backend, why } = self;
        match backend {
            Some(backend) => write!(f, "{device} ({card}) is driven by {backend}: {why}"),
            None => write!(f, "{device} ({card}) is not used: {why}"),
        }
    }
}
