//! The variables by which launchers tell a process who it is.

use super::{Launcher, LocalRank, job};
use crate::Error;

/// The name that the ranks of one `hetsched launch -n` share.
pub(super) const JOB: &str = "HETSCHED_JOB";
/// What the other launchers' variables said when `hetsched launch` started. One that says
/// something else by now was started inside it.
pub(super) const OUTER: &str = "HETSCHED_OUTER";

/// Launchers nest, and the outer one's variables stay set, so the usual innermost comes first.
const OTHERS: [Launcher; 7] = [
    Launcher::Torchrun,
    Launcher::OpenMpi,
    Launcher::Mpich,
    Launcher::Mvapich,
    Launcher::Flux,
    Launcher::Pals,
    Launcher::Slurm,
];

/// A process's variables.
#[derive(Clone, Copy)]
pub(super) struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Environment<'static> {
    pub const OWN: Self = Self(&|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()));
}

impl Environment<'_> {
    /// A variable that is set and not empty.
    pub fn get(self, name: &str) -> Option<String> {
        self.0(name).filter(|text| !text.is_empty())
    }

    pub fn innermost(self) -> Result<Option<LocalRank>, Error> {
        let Some(ours) = self.read(Launcher::Hetsched)? else {
            return self.first_of(OTHERS)?.map_or_else(|| self.refuse_unknown(), |local| Ok(Some(local)));
        };
        let Some(outer) = self.get(OUTER) else { return Ok(Some(ours)) };
        let is_new = |launcher: &Launcher| {
            self.describe(*launcher).is_some_and(|now| !outer.split(';').any(|before| before == now))
        };
        Ok(self.first_of(OTHERS.into_iter().filter(is_new))?.or(Some(ours)))
    }

    /// The launcher that gave `local` its number: itself, unless `hetsched launch` without `-n` or
    /// a script that imitates torchrun has only repeated another launcher's.
    pub fn origin(self, local: LocalRank) -> LocalRank {
        let may_repeat = match local.launcher {
            Launcher::Hetsched => self.get(JOB).is_none(),
            Launcher::Torchrun => self.get("TORCHELASTIC_RUN_ID").is_none(),
            _ => false,
        };
        let others = OTHERS.into_iter().filter(|&other| may_repeat && other != local.launcher);
        let mut others = others.filter_map(|other| self.read(other).ok().flatten());
        others.find(|other| (other.rank, other.size) == (local.rank, local.size)).unwrap_or(local)
    }

    /// The value for [`OUTER`]. It is never empty, since some launchers drop empty variables.
    pub fn other_launchers(self) -> String {
        let present = Vec::from_iter(OTHERS.into_iter().filter_map(|launcher| self.describe(launcher)));
        if present.is_empty() { "none".into() } else { present.join(";") }
    }

    fn describe(self, launcher: Launcher) -> Option<String> {
        let place = match self.read(launcher).transpose()? {
            Ok(local) => format!("{}/{}", local.rank, local.size),
            Err(_) => "unreadable".into(),
        };
        let job = job::named_by_variables(launcher, self).unwrap_or_default();
        Some(format!("{launcher:?}:{place}:{job}").replace(';', "_"))
    }

    fn first_of(self, launchers: impl IntoIterator<Item = Launcher>) -> Result<Option<LocalRank>, Error> {
        launchers.into_iter().find_map(|launcher| self.read(launcher).transpose()).transpose()
    }

    /// One of several processes must not believe that it is alone.
    fn refuse_unknown(self) -> Result<Option<LocalRank>, Error> {
        match self.variable("PMI_SIZE").filter(|size| size.number().is_ok_and(|size| size > 1)) {
            Some(size) => Err(size.is_not(format!("1, since this launcher is not known; {BY_HAND}"))),
            None => Ok(None),
        }
    }

    fn read(self, launcher: Launcher) -> Result<Option<LocalRank>, Error> {
        let pair = |rank, size| self.variable(rank).zip(self.variable(size));
        let numbered = |pair: Option<(Variable, Variable)>| {
            pair.map(|(rank, size)| Ok::<_, Error>((rank, size.number()?))).transpose()
        };
        let place = match launcher {
            Launcher::Hetsched => numbered(pair(LocalRank::RANK_VARIABLE, LocalRank::SIZE_VARIABLE)),
            Launcher::Torchrun => numbered(pair("LOCAL_RANK", "LOCAL_WORLD_SIZE")),
            Launcher::OpenMpi => numbered(pair("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE")),
            Launcher::Mpich => numbered(pair("MPI_LOCALRANKID", "MPI_LOCALNRANKS")),
            Launcher::Mvapich => numbered(
                pair("MVP_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_SIZE")
                    .or_else(|| pair("MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE")),
            ),
            Launcher::Pals => self.pals(),
            Launcher::Flux => self.flux(),
            Launcher::Slurm => self.slurm(),
        };
        let Some((variable, size)) = place? else { return Ok(None) };
        match variable.number()? {
            rank if rank < size => Ok(Some(LocalRank { rank, size, launcher, variable: variable.name })),
            _ => Err(variable.is_not(format!("below {size}, the number of processes on this host"))),
        }
    }

    fn pals(self) -> Result<Option<(Variable, usize)>, Error> {
        let Some(rank) = self.variable("PALS_LOCAL_RANKID") else { return Ok(None) };
        match self.variable("PALS_LOCAL_SIZE").or_else(|| self.variable("PMI_LOCAL_SIZE")) {
            Some(size) => Ok(Some((rank, size.number()?))),
            None => Err(rank.is_not(format!("set together with PALS_LOCAL_SIZE; {BY_HAND}"))),
        }
    }

    /// Flux gives no count for one host, so its tasks must be spread evenly.
    fn flux(self) -> Result<Option<(Variable, usize)>, Error> {
        let (Some(rank), Some(tasks)) = (self.variable("FLUX_TASK_LOCAL_ID"), self.variable("FLUX_JOB_SIZE"))
        else {
            return Ok(None);
        };
        let hosts = self.variable("FLUX_JOB_NNODES").map_or(Ok(1), |hosts| hosts.number())?.max(1);
        match tasks.number()? {
            count if count % hosts == 0 => Ok(Some((rank, count / hosts))),
            _ => Err(tasks.is_not(format!("a multiple of the {hosts} nodes; {BY_HAND}"))),
        }
    }

    fn slurm(self) -> Result<Option<(Variable, usize)>, Error> {
        let Some(rank) = self.variable("SLURM_LOCALID") else { return Ok(None) };
        let step = self.variable("SLURM_STEP_TASKS_PER_NODE");
        // A batch script gets the variables of task 0, though it runs alone and in no step.
        let is_batch_script = self.get("SLURM_JOB_ID").is_some()
            && self.get("SLURM_STEP_ID").is_none()
            && step.is_none()
            && rank.value == "0";
        if is_batch_script {
            return Ok(None);
        }
        let node = self.variable("SLURM_NODEID").map_or(Ok(0), |node| node.number())?;
        let counts = step.or_else(|| self.variable("SLURM_TASKS_PER_NODE"));
        Ok(match (counts, self.variable("SLURM_NTASKS_PER_NODE")) {
            (Some(counts), _) => Some((rank, counts.tasks_on_node(node)?)),
            (None, Some(count)) => Some((rank, count.number()?)),
            (None, None) => None,
        })
    }

    fn variable(self, name: &'static str) -> Option<Variable> {
        Some(Variable { name, value: self.get(name)? })
    }
}

const BY_HAND: &str = "or else set HETSCHED_RANK, HETSCHED_SIZE and HETSCHED_JOB for each process";

struct Variable {
    name: &'static str,
    value: String,
}

impl Variable {
    fn number(&self) -> Result<usize, Error> {
        self.value.trim().parse().map_err(|_| self.is_not("a whole number".into()))
    }

    /// Slurm writes `2(x3),1` for three nodes with two tasks and then one with one.
    fn tasks_on_node(&self, node: usize) -> Result<usize, Error> {
        let mut skip = node;
        let mut runs = self.value.split(',').map_while(|run| {
            let (tasks, nodes) =
                run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
            tasks.trim().parse::<usize>().ok().zip(nodes.parse::<usize>().ok())
        });
        let found = runs.find(|&(_, nodes)| skip.checked_sub(nodes).map(|rest| skip = rest).is_none());
        let expected = || self.is_not(format!("a list such as `2(x3),1` that reaches node {node}"));
        found.map(|(tasks, _)| tasks).ok_or_else(expected)
    }

    fn is_not(&self, expected: String) -> Error {
        Error::Rank { variable: self.name, value: self.value.clone(), expected }
    }
}
