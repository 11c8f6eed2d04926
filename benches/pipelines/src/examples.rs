//! Copies of the pipelines in `examples/`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::{peers, workspace};

use crate::Suite;

/// The folder of a `python3` that can run the sweep.
pub fn sweep_programs() -> Result<PathBuf> {
    Ok(peers::pip("scikit-learn", &["scikit-learn"])?.join("bin"))
}

impl Suite {
    pub fn sweep(&self, name: &str) -> Result<PathBuf> {
        self.example("sweep", name, &["pipeline.toml", "make_data.py", "model.py"])
    }

    /// With its reads made.
    pub fn variants(&self, name: &str) -> Result<PathBuf> {
        for program in ["bwa", "samtools", "bcftools"] {
            peers::which(program).with_context(|| format!("{program} is not on PATH"))?;
        }
        let files =
            ["pipeline.toml", "config.yaml", "samples.csv", "lanes.csv", "make-data.sh", "tabulate.sh"];
        let folder = self.example("variants", name, &files)?;
        workspace::output(Command::new("bash").arg("make-data.sh").current_dir(&folder))?;
        Ok(folder)
    }

    fn example(&self, example: &str, name: &str, files: &[&str]) -> Result<PathBuf> {
        let folder = self.empty(name)?;
        for file in files {
            fs::copy(workspace::root().join("examples").join(example).join(file), folder.join(file))?;
        }
        Ok(folder)
    }
}
