//! The `hetsched` command. Its command line and files are stable; its Rust items are not.

mod cache;
mod cluster;
mod commands;
mod exit;
mod input;
mod pipeline;
mod planning;
mod report;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Plan and run task graphs on a machine's CPUs and GPUs.
#[derive(Debug, Parser)]
#[command(
    name = "hetsched",
    version,
    after_help = "Examples:
  hetsched init                          write a starter pipeline.toml
  hetsched run pipeline.toml             run it on this machine's CPUs and GPUs
  ls *.log | hetsched map gzip           run a command for each line, with no file
  hetsched plan graph.dot --devices 4    plan a task graph, and draw the plan
  hetsched explain pipeline.toml         say why it takes that long
  hetsched launch -n 4 -- ./solver       start 4 processes, each bound to its share"
)]
struct Cli {
    /// Print JSON, and nothing else, on standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Plan(commands::plan::Args),
    Explain(commands::explain::Args),
    Check(commands::check::Args),
    Convert(commands::convert::Args),
    Run(commands::run::Args),
    Map(commands::map::Args),
    Status(commands::status::Args),
    Wait(commands::wait::Args),
    Cancel(commands::cancel::Args),
    Results(commands::results::Args),
    Logs(commands::logs::Args),
    History(commands::history::Args),
    Clean(commands::clean::Args),
    Gc(commands::gc::Args),
    Init(commands::init::Args),
    Schema(commands::schema::Args),
    Queue(commands::queue::Args),
    Topo(commands::topo::Args),
    Launch(commands::launch::Args),
    Completions(commands::completions::Args),
    #[command(name = slurm::SUBCOMMAND, hide = true)]
    SlurmJob(commands::slurm_job::Args),
    /// Run the commands that a Dask worker passes on
    #[command(name = dask::SUBCOMMAND, hide = true)]
    DaskWorker,
}

fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    exit::status(match command {
        Command::Plan(args) => commands::plan::main(args, json),
        Command::Explain(args) => commands::explain::main(args, json),
        Command::Check(args) => commands::check::main(args, json),
        Command::Convert(args) => commands::convert::main(args, json),
        Command::Run(args) => commands::run::main(args, json),
        Command::Map(args) => commands::map::main(args, json),
        Command::Status(args) => commands::status::main(args, json),
        Command::Wait(args) => commands::wait::main(args, json),
        Command::Cancel(args) => commands::cancel::main(args, json),
        Command::Results(args) => commands::results::main(args, json),
        Command::Logs(args) => commands::logs::main(args, json),
        Command::History(args) => commands::history::main(args, json),
        Command::Clean(args) => commands::clean::main(args, json),
        Command::Gc(args) => commands::gc::main(args, json),
        Command::Init(args) => commands::init::main(args, json),
        Command::Schema(args) => commands::schema::main(args, json),
        Command::Queue(args) => commands::queue::main(args, json),
        Command::Topo(args) => commands::topo::main(args, json),
        Command::Launch(args) => commands::launch::main(args, json),
        Command::Completions(args) => commands::completions::main(args, json),
        Command::SlurmJob(args) => commands::slurm_job::main(args),
        Command::DaskWorker => commands::dask_worker::main(),
    })
}
