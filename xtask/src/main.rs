//! Chores for maintainers: `cargo xtask --help`.

mod api;
mod bench;
mod conformance;
#[cfg(test)]
mod crate_graph;
mod golden;
mod gpu_bundle;
mod guest;
mod install;
mod licences;
mod packages;
mod targets;

use anyhow::Result;
use clap::Parser;

#[derive(Debug, Parser)]
#[command(name = "cargo xtask")]
enum Chore {
    Api(api::Args),
    Bench(bench::Args),
    Conformance(conformance::Args),
    Golden(golden::Args),
    GpuBundle(gpu_bundle::Args),
    Guest(guest::Args),
    /// Use the packaged crates, the facade and the installed binary from outside the checkout
    Install,
    /// Check the licence of everything that the published crates depend on
    Licences,
    /// Check that the published crates compile for other platforms
    Targets,
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Api(args) => api::main(args),
        Chore::Bench(args) => bench::main(args),
        Chore::Conformance(args) => conformance::main(args),
        Chore::Golden(args) => golden::main(args),
        Chore::GpuBundle(args) => gpu_bundle::main(args),
        Chore::Guest(args) => guest::main(args),
        Chore::Install => install::main(),
        Chore::Licences => licences::main(),
        Chore::Targets => targets::main(),
    }
}
