//! `hetsched map`.

use super::run::{DEFAULT_GRACE, hardware};
use crate::exit::Outcome;

/// Run a command for each item, or each line of standard input, with no pipeline file
#[derive(Debug, clap::Args)]
#[command(
    after_help = "In COMMAND, {item} or {} is the item, {stem} its file name without the extension, and {dir} its
folder. With several lists, {1}, {2} and so on are their values. With no placeholder, the item is
added at the end. Values are quoted for you.

Examples:
  ls *.mp4 | hetsched map 'ffmpeg -i {item} {stem}.webm'
  find . -name '*.log' -print0 | hetsched map -0 gzip
  hetsched map --gpu 'python train.py --lr {1} --seed {2}' ::: 0.1 0.01 ::: 1 2 3"
)]
pub struct Args {
    /// The command, and then ::: before each list of items. Options go before it
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    words: Vec<String>,
    /// Run each command on a GPU, with as many on each card as are measured to fit and to pay
    #[arg(long)]
    gpu: bool,
    /// Print the items in the order that they were given, and not as they end
    #[arg(short, long)]
    keep_order: bool,
    /// Items on standard input end in NUL, as from find -print0
    #[arg(short = '0', long)]
    null: bool,
    /// Skip the items that this command has succeeded on in this folder
    #[arg(long)]
    resume: bool,
    /// The CPU cores that each command holds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    /// How many more attempts follow a failure
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Stop an attempt after this long
    #[arg(long, value_name = "TIME", value_parser = formats::units::seconds)]
    timeout: Option<f64>,
    /// List the commands that would run, and run nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Show no progress on a terminal
    #[arg(short, long)]
    quiet: bool,
    /// The time between asking a command to end and killing it
    #[arg(long, value_name = "TIME", default_value = DEFAULT_GRACE, value_parser = formats::units::seconds)]
    grace: f64,
    #[command(flatten)]
    hardware: hardware::Args,
}

pub fn main(_: Args, _: bool) -> Outcome {
    anyhow::bail!("`map` is not in this build")
}
