//! The workers of a Dask scheduler.

use std::path::Path;

use backend::Backend;
use dask::{Cluster, Run};
use gpu_share::Setting;
use taskgraph::{Machine, Plan, Problem};

use crate::error::Result;
use crate::model::Target;
use crate::site::Site;

#[derive(Debug)]
pub(super) struct DaskSite {
    cluster: Cluster,
    target: Target,
}

impl DaskSite {
    pub fn connect(
        python: &Path,
        address: &str,
        described: Option<&Machine>,
        run: Option<Run<'_>>,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        let cluster = Cluster::connect(python, address, run, warn)?;
        let target = Target::in_place_of(described, cluster.machine());
        Ok(Self { cluster, target })
    }
}

impl Site for DaskSite {
    fn target(&self) -> Target {
        self.target.clone()
    }

    fn gate(&self, uses_gpus: bool) -> Option<Setting> {
        uses_gpus.then_some(Setting::Workers)
    }

    fn into_backend(self: Box<Self>, _: &Problem, _: &Plan) -> Result<Box<dyn Backend>> {
        Ok(Box::new(self.cluster))
    }
}
