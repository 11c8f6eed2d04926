//! `hetsched launch`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use affinity::Policy;
use anyhow::{Context, Result, ensure};
use host::Host;
use launch::{Ending, Launch, Placement, Rank};
use serde_json::json;
use topo::{LocalRank, Split};

use super::topo::Hardware;
use crate::exit::{self, Outcome};
use crate::terminal::{label, print_json};

/// Start processes, each bound to its share of the cores, memory and GPUs
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many to start. Leave it out under mpirun, srun or torchrun, to bind just that rank
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<usize>,
    #[command(flatten)]
    hardware: Hardware,
    /// compact, spread, cores (no second threads), fastest, fastest-only, or gpu:PCI_ADDRESS (all near that GPU)
    #[arg(long, default_value = "compact")]
    policy: Policy,
    /// How long ranks have to stop before they are killed
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    grace: Duration,
    /// Show each rank's share, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true, required_unless_present = "dry_run")]
    command: Vec<OsString>,
}

fn duration(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(formats::units::seconds(text)?)?)
}

pub fn main(args: Args, json: bool) -> Outcome {
    let host = args.hardware.host(Split::None)?;
    let placement = place(&args, &host)?;
    let ranks = || Vec::from_iter(placement.ranks().iter().map(|rank| describe(&host, rank)));
    let Some((program, arguments)) = args.command.split_first().filter(|_| !args.dry_run) else {
        if json {
            print_json(&json!({ "version": 1, "ranks": ranks() }))?;
        } else {
            print_table(&host, &placement)?;
        }
        return Ok(ExitCode::SUCCESS);
    };

    let launch = Launch { host: &host, placement: &placement, program, arguments, keep_stdout: json };
    if args.ranks.is_none() {
        ensure!(!json, "--json needs -n or --dry-run, since without them hetsched becomes the program");
        return Err(launch.exec().into());
    }
    let (status, code, failed_rank) = match launch.run(args.grace)? {
        Ending::Done => ("done", 0, None),
        Ending::Interrupted => ("interrupted", exit::INTERRUPTED, None),
        Ending::Failed { rank, exit: how } => {
            eprintln!("error: rank {rank} failed ({how}), so the launch was ended");
            ("failed", exit::FAILED, Some(rank))
        }
    };
    if json {
        print_json(&json!({ "version": 1, "status": status, "failed_rank": failed_rank, "ranks": ranks() }))?;
    }
    Ok(ExitCode::from(code))
}

fn place(args: &Args, host: &Host) -> Result<Placement> {
    let mut placement = match args.ranks {
        Some(size) => Placement::new(host, size, args.policy)?,
        None => {
            let alone = "give the number of ranks with -n, or start this under mpirun, srun or torchrun";
            let local = LocalRank::from_env()?.context(alone)?;
            Placement::of_local_rank(host, local, local.divided(host.visible_gpus()), args.policy)?
        }
    };
    if args.hardware.gpus.is_none() {
        placement.hide_gpus();
    }
    // Under another launcher every rank gets here, and one voice is enough.
    if placement.ranks()[0].rank == 0 {
        placement.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        placement.notes().iter().for_each(|note| eprintln!("note: {note}"));
    }
    Ok(placement)
}

fn gpu_names(host: &Host, rank: &Rank) -> Vec<String> {
    let gpus = rank.gpus.iter().map(|&at| &host.gpus()[at]);
    gpus.map(|gpu| gpu.pci.map_or(gpu.id.clone(), String::from)).collect()
}

fn describe(host: &Host, rank: &Rank) -> serde_json::Value {
    json!({
        "rank": rank.rank,
        "cpus": rank.cpus,
        "gpus": gpu_names(host, rank),
        "gpu_ids": Vec::from_iter(rank.gpus.iter().map(|&at| &host.gpus()[at].id)),
        "numa_nodes": host.topology().numa_nodes_of(&rank.cpus),
        "threads": rank.threads,
    })
}

fn print_table(host: &Host, placement: &Placement) -> std::io::Result<()> {
    let row = |rank: &Rank| {
        let nodes = topo::CpuSet::from_iter(host.topology().numa_nodes_of(&rank.cpus));
        let gpus = label(&gpu_names(host, rank).join(" "), usize::MAX);
        [rank.rank.to_string(), rank.threads.to_string(), nodes.to_string(), rank.cpus.to_string(), gpus]
    };
    let header = ["rank", "threads", "NUMA", "CPUs", "GPUs"].map(String::from);
    let rows: Vec<_> = std::iter::once(header).chain(placement.ranks().iter().map(row)).collect();
    let widths = [0, 1, 2, 3, 4].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let mut out = std::io::stdout().lock();
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}
