//! The calls that a feeder makes.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use device_select::Backend;
use handles::HandleId;
use offload::{
    Called, Damage, Direction, Driver, Fault, HostEnd, Lends, Limits, Offer, Opened, Queues, Staging as _,
    Tasks, link,
};
use pool::raw::attempt;
use pool::{BoxError, Cause};
use taskgraph::TaskId;

use crate::batch::{Batches, Stamp, Submission};
use crate::binding::Binding;
use crate::checked::{Device, OUT_OF_MEMORY};
use crate::copies;
use crate::handle::Gpu;
use crate::kernels::Kernels;
use crate::memory::{Block, Staging, WORD};
use crate::stand_ins::StandIns;

/// How long a feeder's messages may go unread while a software adapter works.
const DOZE: Duration = Duration::from_millis(1);

/// One of wgpu's devices.
pub struct Wgpu {
    device: Device,
    batches: RefCell<Batches>,
    kernels: RefCell<Kernels>,
    stand_ins: StandIns,
    is_software: bool,
    is_ruined: Arc<AtomicBool>,
}

impl Wgpu {
    /// Takes a device into use on the calling thread. Handles get at most `limit` bytes.
    pub fn open(
        (device, queue): (wgpu::Device, wgpu::Queue),
        limit: usize,
    ) -> Result<Opened<Self>, BoxError> {
        let info = device.adapter_info();
        let bytes = |limit: u64| usize::try_from(limit).unwrap_or(usize::MAX) / WORD * WORD;
        let limits = Limits {
            largest_block: bytes(device.limits().max_buffer_size),
            largest_handle: bytes(device.limits().max_storage_buffer_binding_size),
            alignment: WORD,
        };
        let budget = crate::open::budget(&device).min(limit);
        let device = Device::new((device, queue)).ok_or("it is not one of wgpu's native devices")?;
        let is_software = info.device_type == wgpu::DeviceType::Cpu;
        let mut driver = Self {
            is_software,
            batches: Batches::new(device.clone()).into(),
            kernels: Kernels::new(device.clone()).into(),
            stand_ins: StandIns::new(limits.largest_block),
            device,
            is_ruined: Arc::default(),
        };
        let identity = format!("wgpu-{}-{}", info.name, info.device_pci_bus_id);
        let room = budget.min(limits.largest_block / 2);
        let link = link::of(&identity, room, |bytes| driver.time_copy(bytes.next_multiple_of(WORD)))?;
        let offer = Offer {
            kind: format!("wgpu {}", info.name),
            budget,
            link,
            limits,
            is_software,
            is_ruined: driver.is_ruined.clone(),
        };
        Ok(Opened { driver, offer })
    }

    /// Times the whole way that a handle takes, the copy into and out of a staging buffer included.
    fn time_copy(&mut self, bytes: usize) -> Result<f64, Fault> {
        let mut host = vec![1u8; bytes];
        let block = self.allocate(bytes)?;
        let mut up = self.allocate_staging(Direction::Up, bytes)?;
        let mut down = self.allocate_staging(Direction::Down, bytes)?;
        let (batches, kernels) = (self.batches.get_mut(), self.kernels.get_mut());
        let mut best = f64::INFINITY;
        for _ in 0..5 {
            let start = Instant::now();
            // SAFETY: the open buffer has room for the bytes.
            unsafe { up.open(0)?.copy_from_nonoverlapping(host.as_ptr(), bytes) };
            up.close();
            for (direction, staging) in [(Direction::Up, &mut up), (Direction::Down, &mut down)] {
                copies::copy(batches, kernels, direction, staging, &block, 0..bytes)?;
                batches.wait()?;
            }
            // SAFETY: as above.
            unsafe {
                down.open(0)?.copy_to_nonoverlapping(std::hint::black_box(&mut host).as_mut_ptr(), bytes)
            };
            down.close();
            best = best.min(start.elapsed().as_secs_f64() / 2.0);
        }
        Ok(best)
    }

    fn call_body(&mut self, tasks: &Tasks<'_, Block>, task: TaskId) -> Result<(), Cause> {
        let uses = tasks.uses(task);
        let stand_ins =
            self.stand_ins.choose(&self.device, self.kernels.get_mut().alignment(), tasks, uses)?;
        let copy = |from: Binding<'_>, to: Binding<'_>| {
            let mut batches = self.batches.borrow_mut();
            batches.encoder().copy_buffer_to_buffer(
                from.buffer(),
                from.offset(),
                to.buffer(),
                to.offset(),
                to.size(),
            );
        };
        let mut bindings = Vec::with_capacity(uses.len());
        let mut copied_back = Vec::new();
        for used in uses {
            let handle = used.handle();
            let own = tasks.place(handle).map(|(block, bytes)| Binding::of(block, bytes, used.writes()));
            let Some(&(_, index)) = stand_ins.iter().find(|&&(other, _)| other == handle) else {
                bindings.extend(own.map(|own| (handle, own)));
                continue;
            };
            let size = own.map_or(0, |own| own.size() as usize);
            let stand_in = Binding::of(self.stand_ins.get(index), 0..size, used.writes());
            if let Some(own) = own {
                // Also for an overwrite, since a body that fails may have written nothing.
                copy(own, stand_in);
                if used.writes() {
                    copied_back.push((stand_in, own));
                }
            }
            bindings.push((handle, stand_in));
        }
        bindings.sort_unstable_by_key(|&(handle, _)| handle);

        let gpu = Gpu {
            index: tasks.gpu,
            device: &self.device,
            batches: &self.batches,
            kernels: &self.kernels,
            bindings: &bindings,
        };
        // SAFETY: `gpu` has this task's handles.
        let body = || attempt(|| unsafe { tasks.call::<Self>(task, &gpu) });
        let mut outcome = Ok(());
        let checked = self.device.checked("use the GPU", || outcome = body());
        copied_back.into_iter().for_each(|(stand_in, own)| copy(stand_in, own));
        // An error in creating something explains the later errors of using it.
        match checked {
            Err(fault) if outcome.is_ok() || !self.device.is_lost() => Err(fault.into()),
            _ => outcome,
        }
    }
}

impl Driver for Wgpu {
    const NAME: &'static str = Backend::WGPU.name();
    const QUEUES: Queues = Queues { compute: 1, up: 0, down: 0 };
    // A submission costs as much as many dispatches, and so does a timestamp, which ends the pass that tasks share.
    const BACKLOG: f32 = 16e-3;
    const SAMPLED: u32 = 512;
    const OUT_OF_MEMORY: &'static str = OUT_OF_MEMORY;

    type Block = Block;
    type Staging = Staging;
    type Event = Arc<Submission>;
    type Stamp = Stamp;
    type Gpu<'a> = Gpu<'a>;

    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        Block::new(&self.device, bytes)
    }

    fn allocate_staging(&mut self, direction: Direction, bytes: usize) -> Result<Staging, Fault> {
        Staging::new(&self.device, direction, bytes)
    }

    unsafe fn copy(
        &mut self,
        direction: Direction,
        _stream: usize,
        host: HostEnd<'_, Staging>,
        block: &Block,
        bytes: Range<usize>,
    ) -> Result<(), Fault> {
        let HostEnd::Staged(staging) = host else { unreachable!("it does not copy pinned memory") };
        copies::copy(self.batches.get_mut(), self.kernels.get_mut(), direction, staging, block, bytes)
    }

    fn record(&mut self, _stream: usize, _spare: Option<Self::Event>) -> Result<Self::Event, Fault> {
        Ok(self.batches.get_mut().latest())
    }

    fn wait(&mut self, _stream: usize, _event: &Self::Event) -> Result<(), Fault> {
        // The one queue is in order.
        Ok(())
    }

    fn is_complete(&mut self, event: &Self::Event) -> Result<bool, Fault> {
        Ok(event.has_ended())
    }

    fn flush(&mut self, more_is_coming: bool) -> Result<(), Fault> {
        self.batches.get_mut().flush(more_is_coming)
    }

    fn doze(&mut self) -> bool {
        let dozes = self.is_software && self.batches.get_mut().has_work_in_flight();
        if dozes {
            self.device.wait_at_most(DOZE);
        }
        dozes
    }

    fn halt(&mut self) -> Damage {
        let damage = self.batches.get_mut().halt();
        self.is_ruined.store(damage == Damage::Total, Relaxed);
        damage
    }

    fn stamp(&mut self, _stream: usize, _spare: Option<Stamp>) -> Option<Stamp> {
        self.batches.get_mut().stamp()
    }

    fn between(&self, from: &Stamp, to: &Stamp) -> Option<Duration> {
        self.batches.borrow().between(from, to)
    }

    fn call(&mut self, tasks: &Tasks<'_, Block>, task: TaskId, _stream: usize) -> Called {
        self.kernels.get_mut().compiled_at = None;
        let outcome = self.call_body(tasks, task);
        Called { outcome, set_up_until: self.kernels.get_mut().compiled_at }
    }

    fn trim(&mut self, runs: u64) {
        self.stand_ins.trim(runs);
    }
}

impl<'a, T> Lends<'a, T> for Wgpu {
    type View = Binding<'a>;
    type ViewMut = Binding<'a>;

    unsafe fn view(gpu: &'a Gpu<'a>, handle: HandleId) -> Binding<'a> {
        gpu.binding(handle)
    }

    unsafe fn view_mut(gpu: &'a Gpu<'a>, handle: HandleId) -> Binding<'a> {
        gpu.binding(handle)
    }
}

impl fmt::Debug for Wgpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wgpu").field(&self.device.wgpu.adapter_info().name).finish()
    }
}
