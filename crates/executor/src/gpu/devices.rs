//! Choosing an executor's GPUs, and starting a feeder near each.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use affinity::{CpuSet, Topology};
use cudarc::driver::{CudaContext, DriverError};
use device_select::Selector;
use device_select::cuda::CudaDevice;
use taskgraph::{Device, Link};
use topo::LocalRank;

use super::feeder::Feeder;
use super::lanes::{Lanes, UP};
use super::link;
use super::mail::{Mailbox, Message};
use super::store::Store;
use crate::{BoxError, Builder};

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

pub(crate) struct Gpus {
    pub(super) mailboxes: Arc<[Mailbox]>,
    devices: Vec<(Device, Link)>,
    feeders: Vec<JoinHandle<()>>,
}

/// A feeder that has opened its GPU, and waits to be told its number and its peers.
struct Candidate {
    thread: JoinHandle<()>,
    opened: mpsc::Receiver<Result<(usize, Link), BoxError>>,
    hire: mpsc::Sender<(usize, Arc<[Mailbox]>)>,
}

impl Gpus {
    pub fn open(options: &Options, topology: &Topology) -> Result<Self, BoxError> {
        // Creating a context takes a good part of a second, so all GPUs do it at once.
        let start = |device: CudaDevice| Ok((device.ordinal(), Candidate::start(device, options, topology)?));
        let candidates: Vec<_> = select(options)?.into_iter().map(start).collect::<Result<_, BoxError>>()?;
        let mut working = Vec::new();
        for (ordinal, candidate) in candidates {
            match candidate.opened.recv().unwrap_or_else(|_| Err("its driver lacks a function".into())) {
                Ok(opened) => working.push((candidate, opened)),
                Err(why) if options.ordinals.is_some() => Err(format!("cannot use GPU {ordinal}: {why}"))?,
                Err(why) => tracing::warn!("leaving out GPU {ordinal}: {why}"),
            }
        }
        let mailboxes = working.iter().map(|_| Mailbox::default()).collect();
        let mut gpus = Self { mailboxes, devices: Vec::new(), feeders: Vec::new() };
        for (index, (candidate, (budget, link))) in working.into_iter().enumerate() {
            candidate.hire.send((index, gpus.mailboxes.clone())).expect("the feeder waits for this");
            gpus.devices.push((Device::gpu(format!("gpu{index}")).with_memory(budget as f64), link));
            gpus.feeders.push(candidate.thread);
        }
        Ok(gpus)
    }

    /// Each GPU for the planner, with its link to the host.
    pub fn devices(&self) -> Vec<(Device, Link)> {
        self.devices.clone()
    }

    /// The GPUs that a fault has put out of use for good.
    pub fn lost(&self) -> impl Iterator<Item = usize> {
        (0..self.mailboxes.len()).filter(|&gpu| self.mailboxes[gpu].is_closed())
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
    fn start(device: CudaDevice, options: &Options, topology: &Topology) -> std::io::Result<Self> {
        let (near, limit) = (cpus_near(device.pci(), topology), options.memory);
        let ((report, opened), (hire, hired)) = (mpsc::channel(), mpsc::channel::<(usize, Arc<[Mailbox]>)>());
        let thread =
            thread::Builder::new().name(format!("hetsched-gpu{}", device.ordinal())).spawn(move || {
                // Bound first, so that pinned memory comes from the GPU's own NUMA node.
                if let Err(error) = affinity::bind(&near) {
                    tracing::debug!("the thread of GPU {} is not bound: {error}", device.ordinal());
                }
                let (store, offer) = match open(&device, limit) {
                    Ok((store, budget, link)) => (Some(store), Ok((budget, link))),
                    Err(error) => (None, Err(error)),
                };
                if let (Some(store), Ok(()), Ok((index, mailboxes))) =
                    (store, report.send(offer), hired.recv())
                {
                    let mut feeder = Feeder::new(index, store);
                    // Bodies' panics are caught earlier. After one of ours, a run could only hang.
                    if catch_unwind(AssertUnwindSafe(|| feeder.serve(&mailboxes))).is_err() {
                        std::process::abort();
                    }
                }
            })?;
        Ok(Self { thread, opened, hire })
    }
}

fn cpus_near(pci: &str, topology: &Topology) -> CpuSet {
    let gpu = pci.parse().ok().and_then(|pci| topology.gpu(pci));
    gpu.map_or(topology.cpus(), |gpu| &gpu.nearest_cpus).clone()
}

fn open(device: &CudaDevice, limit: Option<u64>) -> Result<(Store, usize, Link), BoxError> {
    let context = context(device.ordinal())?;
    let lanes = Lanes::new(&context)?;
    // The rest is left to bodies and their libraries.
    let budget = (context.mem_get_info()?.0 as u64 / 10 * 9).min(limit.unwrap_or(u64::MAX)) as usize;
    let link = link::of(device, lanes.stream(UP), budget)?;
    Ok((Store::new(lanes, budget)?, budget, link))
}

/// One context for each device, so that a new executor's feeders adopt the streams of an old one's.
fn context(ordinal: usize) -> Result<Arc<CudaContext>, DriverError> {
    static CONTEXTS: Mutex<BTreeMap<usize, Arc<CudaContext>>> = Mutex::new(BTreeMap::new());
    let contexts = || CONTEXTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(context) = contexts().get(&ordinal) {
        return Ok(context.clone());
    }
    let context = CudaContext::new(ordinal)?;
    // SAFETY: feeders order every use of the memory that they allocate.
    unsafe { context.disable_event_tracking() };
    Ok(contexts().entry(ordinal).or_insert(context).clone())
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
