//! Installing each MPI, and starting ranks under it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bench_support::{peers, workspace};
use topo::LocalRank;

use crate::case::{Answer, Measurement};

/// A name, and the environment variables that it stands for.
pub type Tuning = (&'static str, &'static [(&'static str, &'static str)]);

#[derive(Debug)]
pub struct Recipe {
    pub name: &'static str,
    flags: &'static [&'static str],
    /// Keeps the network layers, which would only be polled in vain, out of the way.
    local: &'static [(&'static str, &'static str)],
    /// Settings to try with a core for each rank.
    pub tunings: &'static [Tuning],
    /// Settings to try when ranks share cores.
    pub crowded: &'static [Tuning],
}

pub const RECIPES: [Recipe; 2] = [
    Recipe {
        name: "mpich",
        flags: &["-launcher", "fork", "-hosts", "localhost", "-bind-to", "none"],
        local: &[("MPIR_CVAR_CH4_NETMOD", "ucx"), ("UCX_TLS", "self,sm")],
        tunings: &[
            ("defaults", &[]),
            (
                "release_gather",
                &[
                    ("MPIR_CVAR_BCAST_POSIX_INTRA_ALGORITHM", "release_gather"),
                    ("MPIR_CVAR_REDUCE_POSIX_INTRA_ALGORITHM", "release_gather"),
                    ("MPIR_CVAR_ALLREDUCE_POSIX_INTRA_ALGORITHM", "release_gather"),
                ],
            ),
            ("point to point", &[("MPIR_CVAR_DEVICE_COLLECTIVES", "none")]),
        ],
        crowded: &[
            (
                "yield at once",
                &[("MPIR_CVAR_POLLS_BEFORE_YIELD", "1"), ("MPIR_CVAR_DEVICE_COLLECTIVES", "none")],
            ),
            (
                "throttle",
                &[
                    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"),
                    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "16"),
                    ("MPIR_CVAR_DEVICE_COLLECTIVES", "none"),
                ],
            ),
        ],
    },
    Recipe {
        name: "openmpi",
        flags: &["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
        local: &[("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,sm")],
        tunings: &[
            ("defaults", &[]),
            ("coll/sm", &[("OMPI_MCA_coll_sm_priority", "100")]),
            ("no single copy", &[("OMPI_MCA_smsc", "^cma")]),
        ],
        crowded: &[("yield when idle", &[("OMPI_MCA_mpi_yield_when_idle", "1")])],
    },
];

#[derive(Debug)]
pub struct Peer {
    pub recipe: &'static Recipe,
    prefix: PathBuf,
    shim: PathBuf,
}

impl Peer {
    pub fn install(recipe: &'static Recipe) -> Result<Self> {
        let prefix = peers::conda(recipe.name, &[&format!("{}=5", recipe.name)])?;
        let (shim, libraries) = (prefix.join("shim.so"), prefix.join("lib"));
        // The source travels with this program, which may run far from the checkout.
        let source = prefix.join("shim.c");
        std::fs::write(&source, include_str!("shim.c"))?;
        let mut build = Command::new("cc");
        build.args(["-O2", "-shared", "-fPIC"]).arg(source);
        build.arg("-I").arg(prefix.join("include")).arg("-L").arg(&libraries);
        build.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries).args(["-lmpi", "-o"]).arg(&shim);
        workspace::run(&mut build)?;
        Ok(Self { recipe, prefix, shim })
    }

    pub fn measure(&self, measurement: &Measurement, ranks: usize, (_, variables): Tuning) -> Result<Answer> {
        let measurement = Measurement { shim: Some(self.shim.clone()), ..measurement.clone() };
        let mut launch = Command::new(self.prefix.join("bin/mpiexec"));
        launch.args(self.recipe.flags).args(["-n", &ranks.to_string()]).arg(std::env::current_exe()?);
        launch.args([crate::RANK_FLAG, &serde_json::to_string(&measurement)?]).stdin(Stdio::null());
        parse(&workspace::output(launch.envs(self.recipe.local.iter().chain(variables).copied()))?)
    }
}

/// Runs a measurement that needs no MPI.
pub fn measure_alone(measurement: &Measurement, ranks: usize) -> Result<Answer> {
    let rank = |rank: usize| -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([crate::RANK_FLAG, &serde_json::to_string(measurement)?]);
        LocalRank::announce(&mut command, rank, ranks, Some(&format!("bench-{}", std::process::id())));
        Ok(command)
    };
    let others = (1..ranks).map(|other| Ok(rank(other)?.spawn()?)).collect::<Result<Vec<_>>>()?;
    let output = workspace::output(&mut rank(0)?);
    for (rank, mut other) in (1..).zip(others) {
        ensure!(other.wait()?.success(), "rank {rank} failed");
    }
    parse(&output?)
}

fn parse(output: &str) -> Result<Answer> {
    // An MPI may print warnings of its own.
    let line = output.lines().find(|line| line.starts_with('{')).context("rank 0 printed no answer")?;
    Ok(serde_json::from_str(line)?)
}
