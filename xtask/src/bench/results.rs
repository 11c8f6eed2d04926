//! Everything that a suite measured, as it is kept in `docs/benchmarks/SUITE.json`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::Row;
use bench_support::workspace::{output, root};
use serde::Deserialize;
use serde_json::to_string;

#[derive(Default, Deserialize)]
pub struct Results {
    pub hardware: String,
    pub setup: Vec<String>,
    pub missing: Vec<String>,
    pub rows: Vec<Row>,
}

impl Results {
    /// The stored results, or none if the suite has never been published.
    pub fn load(suite: &str) -> Result<Option<Self>> {
        let file = file(suite);
        if !file.exists() {
            return Ok(None);
        }
        serde_json::from_str(&std::fs::read_to_string(&file)?).with_context(|| file.display().to_string())
    }

    /// Writes one row a line, so that a diff shows which figures moved.
    pub fn save(&self, suite: &str) -> Result<()> {
        let rows = self.rows.iter().map(to_string).collect::<Result<Vec<_>, _>>()?.join(",\n");
        let text = format!(
            "{{\n\"hardware\": {},\n\"setup\": {},\n\"missing\": {},\n\"rows\": [\n{rows}\n]\n}}\n",
            to_string(&self.hardware)?,
            to_string(&self.setup)?,
            to_string(&self.missing)?,
        );
        Ok(std::fs::write(file(suite), text)?)
    }

    /// These results, with the rows of `older` that were not measured again.
    pub fn on_top_of(self, older: Self) -> Self {
        let mut rows = older.rows;
        for new in self.rows {
            match rows.iter_mut().find(|old| (&old.case, &old.peer) == (&new.case, &new.peer)) {
                Some(old) => *old = new,
                None => rows.push(new),
            }
        }
        Self { rows, ..self }
    }
}

fn file(suite: &str) -> PathBuf {
    root().join(format!("docs/benchmarks/{suite}.json"))
}

/// This machine and its compiler, in words.
pub fn hardware() -> Result<String> {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let virtualised = if cpus.contains(" hypervisor") { " in a virtual machine" } else { "" };
    let compiler = output(Command::new("rustc").arg("--version"))?;
    let compiler = compiler.split(' ').take(2).collect::<Vec<_>>().join(" ");
    Ok(format!("{} CPUs ({model}){virtualised}, with {compiler}", std::thread::available_parallelism()?))
}
