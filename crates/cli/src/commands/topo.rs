//! `hetsched topo`.

mod tree;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use host::{GpuChoice, Host, Wanted};
use serde_json::json;
use taskgraph::Machine;
use topo::{CpuSet, Split};

use crate::exit::Outcome;
use crate::terminal::print_json;

/// Show the machine's CPUs, memory and GPUs
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    hardware: Hardware,
    /// Give the planner a CPU device per NUMA node (numa) or per kind of core (kind)
    #[arg(long, value_name = "BY", default_value = "none")]
    split: Split,
    /// Save the planner's machine as a .toml or .json file, for --machine
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Which machine, and which parts of it.
#[derive(Debug, clap::Args)]
pub struct Hardware {
    /// Read this hwloc XML file in place of this machine and this process's limits
    #[arg(long, value_name = "F.xml")]
    topology: Option<PathBuf>,
    /// Use only these CPUs, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuSet>,
    /// all, none, a count, or a list of positions, UUIDs or PCI addresses (2 is two GPUs; `2,` is the third)
    #[arg(long, value_name = "WHICH", default_value = "all")]
    pub gpus: GpuChoice,
}

impl Hardware {
    /// Finds the machine, and prints any warnings about it.
    pub fn host(&self, split: Split) -> Result<Host> {
        let (topology, cpus, gpus) = (self.topology.clone(), self.cpus.clone(), self.gpus.clone());
        let host = Host::discover(&Wanted { topology, cpus, gpus, split, ..Wanted::default() })?;
        for warning in host.warnings() {
            eprintln!("warning: {warning}");
        }
        Ok(host)
    }
}

pub fn main(args: Args, json: bool) -> Outcome {
    let host = args.hardware.host(args.split)?;
    if let Some(path) = &args.output {
        save(&host.machine(), path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if json {
        print_json(&json!({
            "version": 1,
            "summary": host.topology().summary(),
            "topology": host.topology(),
            "selected_gpus": host.gpus(),
            "machine": host.machine(),
        }))?;
    } else {
        std::io::stdout().write_all(tree::draw(&host).as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn save(machine: &Machine, path: &Path) -> Result<()> {
    let text = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("toml") => toml::to_string(machine)?,
        Some("json") => serde_json::to_string_pretty(machine)? + "\n",
        _ => bail!("a machine file's name ends in .toml or .json"),
    };
    Ok(std::fs::write(path, text)?)
}
