//! Whether a rank's CPUs and GPUs are its own share already, or those of all ranks on its host.

use std::collections::BTreeSet;
use std::path::Path;

use super::variables::Environment;
use super::{Launcher, LocalRank, process};
use crate::limits::Limits;
use crate::{CpuSet, Topology, cpus_of_process, process_cpus};

/// The user's word on what is divided, for where nothing else tells: `cpus`, `gpus`, both or `none`.
pub(super) const OVERRIDE: &str = "HETSCHED_DIVIDED";

const GPU_MASKS: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"];

/// What a launcher, or a script under it, has shared out among its ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Divided {
    /// The rank is bound to its own CPUs.
    pub cpus: bool,
    /// The rank sees only its own GPUs.
    pub gpus: bool,
}

/// What the decision rests on.
struct Evidence<'a> {
    environment: Environment<'a>,
    cpus: &'a CpuSet,
    visible_gpus: usize,
    /// The variables of the process that started the ranks.
    launcher_environment: Environment<'a>,
    /// The CPUs that this process would have if nothing had bound it.
    unbound_cpus: Option<CpuSet>,
    installed_gpus: &'a dyn Fn() -> usize,
}

pub(super) fn of_this_process(local: LocalRank, visible_gpus: usize) -> Divided {
    let environment = Environment::OWN;
    let launcher = process::launcher_of(environment.origin(local), environment);
    // A launcher's daemon often lives outside the job's cgroup, whose limits are no binding.
    let launcher_cpus = launcher.as_ref().and_then(|launcher| cpus_of_process(launcher.id));
    Evidence {
        environment,
        cpus: process_cpus(),
        visible_gpus,
        launcher_environment: Environment(&|name| launcher.as_ref()?.variable(name)),
        unbound_cpus: launcher_cpus.and_then(|mask| Limits::read(Path::new("/"), Some(mask)).cpus),
        installed_gpus: &|| Topology::discover_installed().map_or(0, |machine| machine.gpus().len()),
    }
    .decide(local)
}

impl Evidence<'_> {
    fn decide(&self, local: LocalRank) -> Divided {
        if let Some(said) = self.environment.get(OVERRIDE) {
            let names = |what| said.split(',').any(|word| word.trim().eq_ignore_ascii_case(what));
            return Divided { cpus: names("cpus"), gpus: names("gpus") };
        }
        let origin = self.environment.origin(local).launcher;
        if local.launcher == Launcher::Hetsched {
            // Under torchrun it leaves every GPU visible.
            return Divided {
                cpus: true,
                gpus: self.masks().next().is_some() && origin != Launcher::Torchrun,
            };
        }
        if local.size == 1 {
            return Divided::default();
        }
        let is_narrowed = self.unbound_cpus.as_ref().is_some_and(|unbound| !unbound.is_subset(self.cpus));
        match origin {
            Launcher::Slurm => Divided {
                cpus: self.slurm_bound_cpus().unwrap_or(is_narrowed),
                gpus: self.slurm_bound_gpus(),
            },
            // Flux itself sets one mask for all of a host's tasks.
            Launcher::Flux => Divided { cpus: is_narrowed, gpus: false },
            _ => Divided { cpus: is_narrowed, gpus: self.has_own_mask(local.size) },
        }
    }

    fn masks(&self) -> impl Iterator<Item = (&'static str, String)> {
        GPU_MASKS.into_iter().filter_map(|name| Some((name, self.environment.0(name)?)))
    }

    /// A mask is a rank's own if it was set below the launcher, and each rank can have one as large.
    fn has_own_mask(&self, ranks: usize) -> bool {
        self.masks().any(|(name, mask)| match self.launcher_environment.get(name) {
            Some(outer) => outer != mask && self.visible_gpus * ranks <= outer.split(',').count(),
            None => self.visible_gpus * ranks <= (self.installed_gpus)(),
        })
    }

    fn count(&self, name: &str) -> Option<usize> {
        self.environment.get(name)?.parse().ok()
    }

    /// Slurm lists the mask of each task, as in `quiet,mask_cpu:0x3,0xC`. Where it cannot divide
    /// the step's CPUs evenly, it gives every task all of them.
    fn slurm_bound_cpus(&self) -> Option<bool> {
        let get = |name| self.environment.get(name);
        let binding = get("SLURM_CPU_BIND").or_else(|| get("SLURM_CPU_BIND_TYPE")).unwrap_or_default();
        let list = get("SLURM_CPU_BIND_LIST").or_else(|| Some(binding.split_once(':')?.1.into()));
        if let Some(list) = list.filter(|list| !list.is_empty()) {
            return Some(BTreeSet::from_iter(list.split(',')).len() > 1);
        }
        let has_fewer = self.count("SLURM_CPUS_ON_NODE").map(|of_step| self.cpus.len() < of_step);
        has_fewer.or(binding.split(',').any(|word| word == "none" || word == "no").then_some(false))
    }

    /// Slurm sets a mask in every job that has GPUs, so the mask tells nothing. Which variables
    /// name a binding depends on its version, and on whether `sbatch` or `srun` got the option.
    fn slurm_bound_gpus(&self) -> bool {
        if self.count("SLURM_GPUS_ON_NODE").is_some_and(|of_step| self.visible_gpus < of_step) {
            return true;
        }
        let get = |name| self.environment.get(name);
        let binding = ["SLURMD_TRES_BIND", "SLURM_TRES_BIND", "SLURM_GPU_BIND"].into_iter().find_map(get);
        match binding {
            Some(binding) => {
                ["per_task", "single", "map_gpu", "mask_gpu"].iter().any(|by| binding.contains(by))
            }
            None => {
                get("SLURM_GPUS_PER_TASK").is_some()
                    || get("SLURM_TRES_PER_TASK").is_some_and(|resources| resources.contains("gpu"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(variables: &str) -> impl Fn(&str) -> Option<String> {
        move |name| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        }
    }

    /// For a rank on a host with CPUs 0-7 and four GPUs.
    fn decide(variables: &str, of_launcher: &str, cpus: &str, visible_gpus: usize) -> (bool, bool) {
        let environment = Environment(&lookup(variables));
        let evidence = Evidence {
            environment,
            cpus: &cpus.parse().unwrap(),
            visible_gpus,
            launcher_environment: Environment(&lookup(of_launcher)),
            unbound_cpus: "0-7".parse().ok(),
            installed_gpus: &|| 4,
        };
        let divided = evidence.decide(environment.innermost().unwrap().unwrap());
        (divided.cpus, divided.gpus)
    }

    const SRUN: &str = "SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=2 CUDA_VISIBLE_DEVICES=0,1";

    #[test]
    fn slurms_gpus_are_divided_by_its_binding_in_every_version_and_not_by_its_mask() {
        for (variables, expected) in [
            ("SLURM_GPUS_ON_NODE=2", false),
            ("SLURM_GPUS_ON_NODE=4", true),
            ("SLURMD_TRES_BIND=gpu:per_task:2", true),
            ("SLURM_GPUS_ON_NODE=2 SLURM_TRES_BIND=gres/gpu:per_task:2", true),
            ("SLURM_TRES_PER_TASK=cpu=4,gres/gpu=2", true),
            ("SLURM_TRES_PER_TASK=cpu=4", false),
            ("SLURM_GPUS_PER_TASK=2", true),
            ("SLURM_GPUS_PER_TASK=1 SLURM_GPUS_ON_NODE=2 SLURM_GPU_BIND=none", false),
            ("SLURM_GPUS_ON_NODE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", true),
            ("SLURM_GPUS_PER_TASK=2 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none", false),
        ] {
            let divided = decide(&format!("{SRUN} {variables}"), "CUDA_VISIBLE_DEVICES=0,1", "0-7", 2);
            assert_eq!(divided.1, expected, "{variables}");
        }
    }

    #[test]
    fn part_of_a_node_is_no_binding() {
        for (variables, expected) in [
            ("SLURM_CPU_BIND=quiet,none SLURM_CPUS_ON_NODE=4", false),
            ("SLURM_CPU_BIND_TYPE=none", false),
            ("SLURM_CPUS_ON_NODE=4", false),
            ("SLURM_CPU_BIND=quiet,mask_cpu:0xF0,0xF0", false),
            ("SLURM_CPU_BIND=quiet,mask_cpu:0x0F,0xF0", true),
            ("SLURM_CPU_BIND=quiet,none SLURM_CPUS_ON_NODE=8", true),
        ] {
            assert_eq!(decide(&format!("{SRUN} {variables}"), "", "4-7", 2).0, expected, "{variables}");
        }
    }

    #[test]
    fn a_mask_that_all_ranks_inherit_is_not_a_share() {
        let rank = "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2";
        let masked = |mask| format!("{rank} CUDA_VISIBLE_DEVICES={mask}");
        assert_eq!(decide(&masked("2,3"), "CUDA_VISIBLE_DEVICES=2,3", "0-7", 2), (false, false));
        assert_eq!(decide(&masked("2,3"), "CUDA_VISIBLE_DEVICES=0,1,2,3", "4-7", 2), (true, true));
        assert_eq!(decide(&masked("2,3"), "", "0-7", 2), (false, true));
        assert_eq!(decide(&masked("0,1,2"), "", "0-7", 3), (false, false));
        assert_eq!(decide(&(masked("2,3") + " HETSCHED_DIVIDED=cpus"), "", "0-7", 2), (true, false));
    }

    #[test]
    fn hetsched_has_divided_all_but_the_gpus_of_torchruns_ranks() {
        let ours = "HETSCHED_RANK=1 HETSCHED_SIZE=2 CUDA_VISIBLE_DEVICES=a,b";
        assert_eq!(decide(ours, "", "4-7", 2), (true, true));
        assert_eq!(decide(&format!("{ours} LOCAL_RANK=1 LOCAL_WORLD_SIZE=2"), "", "4-7", 2), (true, false));
    }
}
