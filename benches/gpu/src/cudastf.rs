//! NVIDIA's CUDASTF as a peer. Its driver is compiled on the machine that has the GPU.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::{Sample, peers, workspace};
use tempfile::TempDir;

use crate::Scale;

pub struct CudaStf(TempDir);

impl CudaStf {
    pub fn build() -> Result<Self> {
        let mut nvcc = Command::new(peers::which("nvcc").context("nvcc is not on PATH")?);
        let peer = Self(tempfile::tempdir()?);
        let source = peer.program().with_extension("cu");
        std::fs::write(&source, include_str!("../peers/cudastf.cu"))?;
        for folder in std::env::var_os("CUDASTF_INCLUDE").iter().flat_map(std::env::split_paths) {
            nvcc.arg("-I").arg(folder);
        }
        nvcc.args([
            "-std=c++17",
            "-O3",
            "-DNDEBUG",
            "-arch=native",
            "--expt-relaxed-constexpr",
            "--extended-lambda",
        ]);
        nvcc.arg(source).arg("-o").arg(peer.program()).args(["-lcuda", "-lcublas", "-lcusolver"]);
        workspace::run(&mut nvcc).context("set CUDASTF_INCLUDE to the folders of its headers")?;
        Ok(peer)
    }

    fn program(&self) -> PathBuf {
        self.0.path().join("cudastf")
    }

    /// Its runs after the warm-up, in seconds times `factor`.
    pub fn measure(&self, case: [&str; 3], scale: &Scale, factor: f64) -> Result<Sample> {
        let lines = workspace::output(
            Command::new(self.program()).args(case).arg((scale.warm_up + scale.rounds).to_string()),
        )?;
        let times = lines.lines().skip(scale.warm_up).map(|line| Ok(line.parse::<f64>()? * factor));
        Ok(Sample::of(times.collect::<Result<_>>()?))
    }
}
