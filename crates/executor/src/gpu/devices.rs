//! Choosing an executor's GPUs, and starting a feeder near each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use affinity::{CpuSet, Topology};
use cudarc::driver::CudaContext;
use device_select::Selector;
use device_select::cuda::CudaDevice;
use taskgraph::{Device, Link};
use topo::LocalRank;

use super::context::{self, SharedContext};
use super::feeder::Feeder;
use super::link;
use super::mail::{Mailbox, Mailboxes, Message};
use super::store::Store;
use super::streams::{Streams, UP};
use crate::{BoxError, Builder, Executor};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    ordinals: Option<Vec<usize>>,
    memory: Option<u64>,
}

impl Builder {
    /// Uses exactly these GPUs, by the driver's numbers, as the devices `gpu0`, `gpu1` and so on.
    /// It is an error if one does not work. An empty list leaves the driver alone.
    ///
    /// The default is every visible GPU that works, and none if there is no driver. Processes of
    /// one launcher divide the GPUs among them, unless each sees only its own share already.
    pub fn gpus(mut self, ordinals: impl IntoIterator<Item = usize>) -> Self {
        self.gpu.ordinals = Some(ordinals.into_iter().collect());
        self
    }

    /// Lowers the bytes that data handles may take on each GPU, from nine tenths of what is free.
    pub fn gpu_memory(mut self, bytes: u64) -> Self {
        self.gpu.memory = Some(bytes);
        self
    }
}

impl Executor {
    /// The context of the device `gpu0`, `gpu1` and so on: the one that its bodies' streams belong to.
    pub fn gpu_context(&self, index: usize) -> Option<&Arc<CudaContext>> {
        self.runtime().gpus.contexts.get(index).map(|context| &context.cuda)
    }
}

pub(crate) struct Gpus {
    pub(super) mailboxes: Mailboxes,
    pub(super) contexts: Vec<&'static SharedContext>,
    pub(super) devices: Vec<(Device, Link)>,
    /// The pairs, the lower number first, that copy to each other directly.
    direct: Vec<(usize, usize)>,
    feeders: Vec<JoinHandle<()>>,
}

struct Opened {
    context: &'static SharedContext,
    budget: usize,
    link: Link,
}

/// A feeder that is opening its GPU, and then waits to be told its number and its peers.
struct Candidate {
    thread: JoinHandle<()>,
    mailbox: Arc<Mailbox>,
    opened: mpsc::Receiver<Result<Opened, BoxError>>,
    start: mpsc::Sender<(usize, Mailboxes)>,
}

impl Gpus {
    /// If the workers are `pinned`, so are the feeders, each to the CPUs near its GPU.
    pub fn open(options: &Options, topology: &Topology, pinned: bool) -> Result<Self, BoxError> {
        // Creating a context takes a good part of a second, so all GPUs do it at once.
        let start =
            |device: CudaDevice| Ok((device.ordinal(), Candidate::start(device, options, topology, pinned)?));
        let candidates: Vec<_> = select(options)?.into_iter().map(start).collect::<Result<_, BoxError>>()?;
        let mut working = Vec::new();
        for (ordinal, candidate) in candidates {
            match candidate.opened.recv().unwrap_or_else(|_| Err("its driver lacks a function".into())) {
                Ok(opened) => working.push((candidate, opened)),
                Err(why) if options.ordinals.is_some() => Err(format!("cannot use GPU {ordinal}: {why}"))?,
                Err(why) => tracing::warn!("leaving out GPU {ordinal}: {why}"),
            }
        }
        let mailboxes = working.iter().map(|(candidate, _)| candidate.mailbox.clone()).collect();
        let contexts: Vec<_> = working.iter().map(|(_, opened)| opened.context).collect();
        let pairs = (0..contexts.len()).flat_map(|high| (0..high).map(move |low| (low, high)));
        let direct = pairs
            .filter(|&(low, high)| context::connect(&contexts[low].cuda, &contexts[high].cuda))
            .collect();
        let mut gpus = Self { mailboxes, contexts, devices: Vec::new(), direct, feeders: Vec::new() };
        for (index, (candidate, Opened { budget, link, .. })) in working.into_iter().enumerate() {
            candidate.start.send((index, gpus.mailboxes.clone())).expect("the feeder waits for this");
            gpus.devices.push((Device::gpu(format!("gpu{index}")).with_memory(budget as f64), link));
            gpus.feeders.push(candidate.thread);
        }
        Ok(gpus)
    }

    /// The link from a GPU to one with a lower number.
    pub fn link_between(&self, low: usize, high: usize) -> Link {
        let link = self.devices[high].1;
        match self.direct.contains(&(low, high)) {
            true => link,
            // The driver passes the data through the host.
            false => Link::new(link.bandwidth() / 2.0).with_latency(2.0 * link.latency()),
        }
    }

    /// Each GPU for the planner, with its link to the host.
    pub fn devices(&self) -> Vec<(Device, Link)> {
        self.devices.clone()
    }

    /// The GPUs that a fault has put out of use for good.
    pub fn lost(&self) -> impl Iterator<Item = usize> {
        (0..self.mailboxes.len()).filter(|&gpu| self.mailboxes[gpu].is_ruined())
    }
}

impl Drop for Gpus {
    fn drop(&mut self) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(Message::Exit));
        self.feeders.drain(..).for_each(|feeder| drop(feeder.join()));
    }
}

fn select(options: &Options) -> Result<Vec<CudaDevice>, BoxError> {
    let (selector, devices) = match &options.ordinals {
        Some(none) if none.is_empty() => return Ok(Vec::new()),
        Some(ordinals) => (Selector::explicit(ordinals.iter().copied()), device_select::cuda::devices()?),
        None => {
            let found = device_select::cuda::devices().inspect_err(|why| tracing::info!("no GPUs: {why}"));
            let Some(devices) = found.ok().filter(|devices| !devices.is_empty()) else {
                return Ok(Vec::new());
            };
            let local =
                LocalRank::from_env().inspect_err(|why| tracing::warn!("not dividing the GPUs: {why}"));
            match local.ok().flatten().filter(|local| !local.divided(devices.len()).gpus) {
                Some(local) => (Selector::automatic().among(local.rank(), local.size()), devices),
                None => (Selector::automatic(), devices),
            }
        }
    };
    match selector.select(&devices) {
        Ok(selection) => Ok(selection.chosen().iter().map(|&chosen| devices[chosen].clone()).collect()),
        Err(why) if options.ordinals.is_some() => Err(why.into()),
        Err(why) => {
            tracing::warn!("leaving out every GPU: {why}");
            Ok(Vec::new())
        }
    }
}

impl Candidate {
    fn start(
        device: CudaDevice,
        options: &Options,
        topology: &Topology,
        pinned: bool,
    ) -> std::io::Result<Self> {
        let near = cpus_near(device.pci(), topology);
        let limit = options.memory;
        let (report, opened) = mpsc::channel();
        let (start, started) = mpsc::channel();
        let mailbox = Arc::<Mailbox>::default();
        let own = mailbox.clone();
        let thread =
            thread::Builder::new().name(format!("hetsched-gpu{}", device.ordinal())).spawn(move || {
                own.adopt_thread();
                // The threads that a body's libraries start inherit this.
                if let Err(error) = affinity::bind(if pinned { &near } else { topo::process_cpus() }) {
                    tracing::debug!("the thread of GPU {} is not bound: {error}", device.ordinal());
                }
                let (store, offer) = match open(&device, limit, near, own) {
                    Ok((store, opened)) => (Some((store, opened.context)), Ok(opened)),
                    Err(error) => (None, Err(stream_pool::printable(error))),
                };
                if let (Some((store, context)), Ok(()), Ok((index, mailboxes))) =
                    (store, report.send(offer), started.recv())
                {
                    let feeder = Feeder::new(index, mailboxes, context, store);
                    // Bodies' panics are caught earlier. After one of ours, a run could only hang.
                    if catch_unwind(AssertUnwindSafe(|| feeder.serve())).is_err() {
                        std::process::abort();
                    }
                }
            })?;
        Ok(Self { thread, mailbox, opened, start })
    }
}

fn cpus_near(pci: &str, topology: &Topology) -> CpuSet {
    let gpu = pci.parse().ok().and_then(|pci| topology.gpu(pci));
    gpu.map_or(topology.cpus(), |gpu| &gpu.nearest_cpus).clone()
}

fn open(
    device: &CudaDevice,
    limit: Option<u64>,
    near: CpuSet,
    mailbox: Arc<Mailbox>,
) -> Result<(Store, Opened), BoxError> {
    let context = SharedContext::of(device.ordinal())?;
    let streams = Streams::new(&context.cuda)?;
    // The rest is left to bodies and their libraries.
    let budget = (context.cuda.mem_get_info()?.0 as u64 / 10 * 9).min(limit.unwrap_or(u64::MAX)) as usize;
    let link = link::of(device, streams.get(UP), budget)?;
    Ok((Store::new(streams, budget, near, mailbox)?, Opened { context, budget, link }))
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
