//! Choosing an executor's GPUs, and starting a feeder near each.

use affinity::{CpuSet, Topology};
use device_select::{Device, Selector};
use topo::LocalRank;

use super::listing::{Listing, Options, list};
use super::{Card, Gpus, Lane};
use crate::{BoxError, Builder};

impl Builder {
    /// Uses exactly these GPUs, as the devices `gpu0`, `gpu1` and so on.
    /// The numbers are CUDA's, and the cards that only wgpu reaches follow those.
    /// It is an error if one does not work. An empty list leaves the drivers alone.
    ///
    /// The default is every visible GPU that works, and none if there is no driver. Processes of
    /// one launcher divide the GPUs among them, unless each sees only its own share already.
    pub fn gpus(mut self, numbers: impl IntoIterator<Item = usize>) -> Self {
        self.gpu.numbers = Some(numbers.into_iter().collect());
        self
    }

    /// Lowers the bytes that data handles may take on each GPU, from nine tenths of what is free.
    pub fn gpu_memory(mut self, bytes: u64) -> Self {
        self.gpu.memory = Some(bytes);
        self
    }
}

impl Gpus {
    /// If the workers are `pinned`, so are the feeders, each to the CPUs near its GPU.
    pub fn open(options: &Options, topology: &Topology, pinned: bool) -> Result<Self, BoxError> {
        let selected = select(options)?;
        let mut openings = Vec::new();
        for (number, card) in &selected {
            let near = cpus_near(card.address().unwrap_or_default(), topology);
            let cpus = if pinned { &near } else { topo::process_cpus() };
            let start = |listing: &Listing| {
                (listing.start)(format!("hetsched-gpu{number}"), cpus.clone(), near.clone())
            };
            openings.push(card.listings().iter().map(start).collect::<Result<Vec<_>, _>>()?);
        }
        let mut gpus = Self::default();
        for ((number, card), openings) in selected.iter().zip(openings) {
            let mut lanes = Vec::new();
            let mut trouble = None;
            for (Listing { backend, cuda_ordinal, .. }, opening) in card.listings().iter().zip(openings) {
                match opening.finish() {
                    Ok(gpu) => lanes.push(Lane { backend: *backend, cuda_ordinal: *cuda_ordinal, gpu }),
                    Err(why) => {
                        tracing::warn!("{} cannot drive GPU {number}: {why}", backend.name());
                        trouble.get_or_insert(why);
                    }
                }
            }
            match trouble {
                Some(why) if lanes.is_empty() && options.numbers.is_some() => {
                    Err(format!("cannot use GPU {number}: {why}"))?
                }
                _ if lanes.is_empty() => {}
                _ => gpus.cards.push(Card { name: card.name().into(), lanes, direct: Vec::new() }),
            }
        }
        #[cfg(feature = "cuda-unpinned")]
        for high in 0..gpus.cards.len() {
            let context = |card| offload_cuda::context_of(gpus.cuda_ordinal(card)?);
            let connects = |&low: &usize| {
                context(low).zip(context(high)).is_some_and(|(low, high)| offload_cuda::connect(low, high))
            };
            gpus.cards[high].direct = (0..high).filter(connects).collect();
        }
        Ok(gpus)
    }
}

/// The process's cards, each with its number.
fn select(options: &Options) -> Result<Vec<(usize, device_select::Card<Listing>)>, BoxError> {
    if options.numbers.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Vec::new());
    }
    let (listings, trouble) = list(options);
    let cards = device_select::cards(listings);
    trouble.iter().for_each(|why| tracing::info!("no CUDA GPUs: {why}"));
    let selector = match (&options.numbers, trouble) {
        (Some(_), Some(why)) if cards.is_empty() => return Err(why.into()),
        (Some(numbers), _) => Selector::explicit(numbers.iter().copied()),
        (None, _) if cards.is_empty() => return Ok(Vec::new()),
        (None, _) => {
            let local =
                LocalRank::from_env().inspect_err(|why| tracing::warn!("not dividing the GPUs: {why}"));
            match local.ok().flatten().filter(|local| !local.divided(cards.len()).gpus) {
                Some(local) => Selector::automatic().among(local.rank(), local.size()),
                None => Selector::automatic(),
            }
        }
    };
    let selection = match selector.any_backend().select(&cards) {
        Ok(selection) => selection,
        Err(why) if options.numbers.is_some() => return Err(why.into()),
        Err(why) => {
            tracing::warn!("leaving out every GPU: {why}");
            return Ok(Vec::new());
        }
    };
    let mut cards = Vec::from_iter(cards.into_iter().map(Some));
    Ok(selection.chosen().iter().filter_map(|&number| Some((number, cards[number].take()?))).collect())
}

fn cpus_near(pci: &str, topology: &Topology) -> CpuSet {
    let gpu = pci.parse().ok().and_then(|pci| topology.gpu(pci));
    gpu.map_or(topology.cpus(), |gpu| &gpu.nearest_cpus).clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feeder_gets_the_cpus_of_its_gpus_socket() {
        let topology = Topology::builder().packages(2).cores(4, 1).gpu(1).build().unwrap();
        let pci = topology.gpus()[0].pci.to_string();
        assert_eq!(cpus_near(&pci, &topology), topology.packages()[1].cpus);
        assert_eq!(&cpus_near("0000:ee:00.0", &topology), topology.cpus());
    }
}
