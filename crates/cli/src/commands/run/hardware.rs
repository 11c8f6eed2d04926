//! The options that narrow this machine.

use std::num::NonZeroUsize;

use host::GpuChoice;
use runner::Bind;
use runner::Hardware;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Binding {
    /// `core` if the work can fill the allowed CPUs; otherwise only keep commands near their GPU
    Auto,
    /// Give each command CPUs of its own
    Core,
    /// Let commands run on any allowed CPU
    None,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Use at most N CPUs at a time; a task that asks for more gets N
    #[arg(short, long, value_name = "N", group = "hardware")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    parts: Parts,
}

// All but `--jobs`, which counts commands in `map`.
#[derive(Debug, clap::Args)]
#[group(id = "hardware")]
pub struct Parts {
    /// The GPUs to use: all, none, a count, or a list such as 0,2
    #[arg(long, value_name = "GPUS")]
    gpus: Option<GpuChoice>,
    /// Book at most this much RAM at a time, such as 32GiB
    #[arg(long, value_name = "SIZE", value_parser = formats::units::bytes)]
    memory: Option<f64>,
    /// Take turns with your other runs for cores and RAM too, as for GPUs; see `hetsched queue`
    #[arg(long)]
    share: bool,
    /// How commands are bound to CPUs
    #[arg(long, value_enum, default_value_t = Binding::Auto)]
    bind: Binding,
}

impl Args {
    pub fn hardware(&self, split: topo::Split) -> Hardware {
        Hardware { jobs: self.jobs, split, ..self.parts.hardware() }
    }
}

impl Parts {
    pub fn hardware(&self) -> Hardware {
        Hardware {
            share: self.share,
            gpus: self.gpus.clone().unwrap_or_default(),
            memory: self.memory.map(|bytes| bytes as u64),
            bind: match self.bind {
                Binding::Auto => None,
                Binding::Core => Some(Bind::Core),
                Binding::None => Some(Bind::None),
            },
            ..Hardware::default()
        }
    }
}
