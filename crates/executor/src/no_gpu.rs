//! What the executor needs from a GPU back end, in a build that has none.
//!
//! The plan fixes which tasks go to a GPU. Workers never run those: they pass them to the
//! [`Session`] once their predecessors on CPUs have finished. The back end orders them among
//! themselves, and starts their successors on CPUs.

#![allow(dead_code, reason = "with no GPUs, no session begins")]

use std::marker::PhantomData;

use affinity::Topology;
use taskgraph::{Device, Link, TaskId};

use crate::graph::Tasks;
use crate::index::HandleId;
use crate::layout::Layout;
use crate::plan::Plan;
use crate::run::{Run, RunMode};
use crate::{BoxError, Error};
use pool::raw::Hold;

/// All that a graph has only for GPUs.
#[derive(Default)]
pub(crate) struct GraphSide<'env>(PhantomData<&'env ()>);

impl GraphSide<'_> {
    pub fn has(&self, _task: TaskId) -> bool {
        false
    }

    pub fn is_empty(&self) -> bool {
        true
    }

    pub fn keeps_plan(&self) -> bool {
        false
    }

    pub fn add_shared(&mut self, _: HandleId, _: &SharedSide) {}
}

/// All that a shared buffer has only for GPUs.
#[derive(Default)]
pub(crate) struct SharedSide {}

impl SharedSide {
    /// Makes the host's memory hold the newest values.
    pub fn fetch(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Notes that the host may change the values, which are at home.
    pub fn note_host_write(&self) {}
}

impl Tasks<'_> {
    /// Decides how buffers lie on GPUs. It comes before planning, whenever the graph has changed.
    pub fn cut_into_pieces(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// The room that the handles of these tasks take on a GPU.
    pub fn bytes_on_gpu(&self, _: impl Iterator<Item = TaskId>) -> usize {
        0
    }

    /// Makes a handle's region hold its newest value.
    pub fn fetch(&self, _: HandleId) -> Result<(), Error> {
        Ok(())
    }

    /// Brings home all that is neither resident nor scratch.
    pub fn fetch_ordinary(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Notes that the user may change a handle that is at home.
    pub fn note_host_write(&self, _: HandleId) {}

    /// Brings all of a handle's buffer home, and takes it off the GPUs. Says whether any plan had put it there.
    pub fn leave_gpus(&self, _: HandleId) -> Result<bool, Error> {
        Ok(false)
    }

    /// Whether the host has a handle's newest value, and which of the GPUs have it.
    pub fn whereabouts(&self, _: HandleId, _: &Gpus) -> (bool, Vec<bool>) {
        (true, Vec::new())
    }
}

/// The builder's GPU settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {}

/// An executor's GPUs.
#[derive(Debug)]
pub(crate) struct Gpus {}

impl Gpus {
    pub fn open(_: &Options, _: &Topology, _pinned: bool) -> Result<Self, BoxError> {
        Ok(Self {})
    }

    /// Each GPU for the planner, with its link to the host.
    pub fn devices(&self) -> Vec<(Device, Link)> {
        Vec::new()
    }

    pub fn link_between(&self, _low: usize, _high: usize) -> Link {
        unreachable!("there are no GPUs")
    }

    /// The GPUs that a fault has put out of use for good.
    pub fn lost(&self) -> impl Iterator<Item = usize> {
        std::iter::empty()
    }
}

/// Whatever the back end derives from a plan. It is reset when the plan changes.
#[derive(Default)]
pub(crate) struct Cache {}

/// The GPU side of one run whose plan uses a GPU.
pub(crate) enum Session {}

impl Session {
    /// Puts the graph's data where its tasks expect it. There is a session if the plan uses a GPU.
    pub fn prepare(
        _: &Gpus,
        _: &Tasks<'_>,
        _: &Layout,
        _: Option<&Plan>,
        _: RunMode,
        _: &mut Cache,
    ) -> Result<Option<Self>, Error> {
        Ok(None)
    }

    /// Comes before any `ready`, and starts the tasks that wait for no CPU.
    ///
    /// # Safety
    ///
    /// The run stays valid until `finish` returns.
    pub unsafe fn start(&self, _: &Run<'_, '_>) {}

    /// The task's predecessors on CPUs have finished. Any thread calls this.
    pub fn ready(&self, _task: TaskId, _: Hold) {}

    /// Has the back end notice that the run is stopping. May be called often.
    pub fn stop(&self) {}

    /// Waits until the back end has let go of a run that has ended.
    pub fn finish(&self, _was_stopped: bool) {}
}
