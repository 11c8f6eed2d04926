//! A name that all ranks of one launch agree on, and that no other running launch has.

use super::variables::{Environment, JOB};
use super::{Launcher, LocalRank, process};
use crate::Error;

pub(super) fn name(local: LocalRank, environment: Environment) -> Result<String, Error> {
    let local = if local.launcher == Launcher::Hetsched { environment.origin(local) } else { local };
    let launcher = local.launcher;
    let by_process =
        |process: Option<process::Process>, missing| process.map(|process| process.identity()).ok_or(missing);
    let name = match (launcher, named_by_variables(launcher, environment)) {
        // Containers often share /dev/shm and not the network, where alone an address is unique.
        (Launcher::Torchrun, Ok(name)) => {
            Ok(format!("{}.{name}", std::fs::read_link("/proc/self/ns/net").unwrap_or_default().display()))
        }
        // These start all of a host's ranks from one process.
        (Launcher::Mpich, Err(missing)) => {
            by_process(process::ancestors().find(|process| process.name.ends_with("pmi_proxy")), missing)
        }
        (Launcher::Mvapich | Launcher::Pals | Launcher::Flux, Err(missing)) => {
            by_process(process::launcher_of(local, environment), missing)
        }
        (_, name) => name,
    };
    let prefix = match launcher {
        Launcher::Mpich => "hydra".into(),
        _ => format!("{launcher:?}").to_lowercase(),
    };
    name.map(|name| format!("{prefix}.{name}")).map_err(|missing| Error::Job { launcher, missing })
}

/// The job's name by the launcher's variables, or else what is missing.
pub(super) fn named_by_variables(
    launcher: Launcher,
    environment: Environment,
) -> Result<String, &'static str> {
    let (needed, optional): (&[&'static str], &[&str]) = match launcher {
        Launcher::Hetsched => (&[JOB], &[]),
        Launcher::Torchrun => (
            &["MASTER_PORT"],
            &["MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "GROUP_RANK"],
        ),
        Launcher::OpenMpi => (&["PMIX_NAMESPACE"], &[]),
        Launcher::Mpich => return Err("a job id, and no hydra_pmi_proxy is above this process"),
        Launcher::Mvapich => (&["MPIRUN_ID"], &["MPIRUN_HOST"]),
        // A job's id is unique only within its instance of Flux, and instances nest.
        Launcher::Flux => (&["FLUX_JOB_ID"], &["FLUX_URI"]),
        Launcher::Pals => (&["PALS_APID"], &[]),
        Launcher::Slurm => (&["SLURM_JOB_ID", "SLURM_STEP_ID"], &[]),
    };
    let needed = needed.iter().map(|&name| environment.get(name).ok_or(name));
    let optional = optional.iter().map(|name| Ok(environment.get(name).unwrap_or_default()));
    Ok(needed.chain(optional).collect::<Result<Vec<_>, _>>()?.join("."))
}
