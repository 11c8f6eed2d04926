//! The options of `hetsched map`. Those that GNU parallel has go by its names.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use etcetera::BaseStrategy;
use formats::units::seconds;
use map::{CommandLine, Halt, Jobs, Map, Printing, Reading, Running, Share};

use crate::commands::run::{DEFAULT_GRACE, grace, hardware};

const DEFAULT_BLOCK: usize = 1 << 20;

/// Run a command for each item, or each line of standard input, as GNU parallel does
#[derive(Debug, clap::Args)]
#[command(
    args_override_self = true,
    after_help = "In COMMAND, for the item dir/a.txt:
  {} dir/a.txt    {.} dir/a    {/} a.txt    {//} dir    {/.} a
{1}, {2.} and so on are the values of several sources or columns. {#} is the item's number, and {%} its
slot. With no placeholder, the item is added at the end. Values are quoted for you.

After COMMAND, ::: begins a list of items and :::: a list of files that have them. Several sources give
every combination; :::+ and ::::+ pair one with the source before it.

GNU parallel's other options, such as --sshlogin, are refused.

Examples:
  ls *.mp4 | hetsched map 'ffmpeg -i {} {.}.webm'
  find . -name '*.log' -print0 | hetsched map -0 gzip
  zcat big.gz | hetsched map --pipe -k 'grep -c error || true'
  hetsched map --gpu 'python train.py --lr {1} --seed {2}' ::: 0.1 0.01 ::: 1 2 3"
)]
pub struct Args {
    /// The command, and then the sources of items. Options go before it
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
    /// Give each word of the command to its program as it is, and not to the shell
    #[arg(short, long)]
    quote: bool,
    /// Skip the items that this command has done in this folder, unless their files have changed
    #[arg(long, alias = "resume-failed")]
    resume: bool,
    /// Run an item even if {stem}, {.}, {/} or {/.} gives it the same name as an earlier one
    #[arg(long)]
    shared_names: bool,
    /// List the commands that would run, and run nothing
    #[arg(long, alias = "dryrun")]
    pub dry_run: bool,
    /// Show no progress on a terminal
    #[arg(long)]
    pub quiet: bool,
    /// GNU parallel's ways to ask for what is so anyway
    #[arg(short = 'r', long, aliases = ["will-cite", "no-notice", "group"], hide = true, action = clap::ArgAction::Count)]
    no_run_if_empty: u8,
    #[command(flatten, next_help_heading = "Input")]
    input: Input,
    #[command(flatten, next_help_heading = "Output")]
    output: Output,
    #[command(flatten, next_help_heading = "Running")]
    commands: Commands,
}

#[derive(Debug, clap::Args)]
struct Input {
    /// Read items from this file; - is standard input
    #[arg(short, long, value_name = "FILE")]
    arg_file: Vec<PathBuf>,
    /// Items end in NUL, as from find -print0
    #[arg(short = '0', long)]
    null: bool,
    /// Split each item into columns at this regular expression
    #[arg(short = 'C', long, value_name = "REGEX", allow_hyphen_values = true, conflicts_with = "pipe")]
    colsep: Option<String>,
    /// The first item of each source names its columns, for {NAME}; with --pipe, every block gets the first line
    #[arg(long, value_name = ":", value_parser = [":"], hide_possible_values = true)]
    header: Option<String>,
    /// Give each command N items, as {1}, {2} and so on; with --pipe, N lines
    #[arg(short = 'N', long, value_name = "N")]
    max_replace_args: Option<usize>,
    /// As -N, but the text around {} is not repeated for each item
    #[arg(short = 'n', long, value_name = "N", value_parser = max_args, conflicts_with = "max_replace_args")]
    max_args: Option<usize>,
    /// Give each command as many items as fit, repeating the text around {}
    #[arg(short = 'X', conflicts_with = "pipe")]
    fitting: bool,
    /// Cut the input into blocks of lines, and give one to each command on its standard input
    #[arg(long)]
    pipe: bool,
    /// The most bytes in a block: 10M is 10 MiB, and 10m is 10 MB [default: 1M]
    #[arg(long, alias = "block-size", value_name = "SIZE", value_parser = block_size, requires = "pipe")]
    block: Option<usize>,
}

#[derive(Debug, clap::Args)]
struct Output {
    /// Print the items in the order that they were given, and not as they end
    #[arg(short, long)]
    keep_order: bool,
    /// Print each line as it comes, and not each item's output whole
    #[arg(long, aliases = ["lb", "linebuffer", "line-buffered"])]
    line_buffer: bool,
    /// Put the item and a tab before each line
    #[arg(long)]
    tag: bool,
    /// Put this, with its placeholders filled, and a tab before each line
    #[arg(long, alias = "tag-string", value_name = "TEXT", allow_hyphen_values = true)]
    tagstring: Option<String>,
    /// Write a line about each command to this file; +FILE and --resume add to it
    #[arg(long, value_name = "FILE")]
    joblog: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
struct Commands {
    /// Run N commands at a time, whatever the CPUs; 0 is as many as can be, and 50%, +2 and -1 go by the CPUs
    #[arg(
        short,
        long,
        short_alias = 'P',
        alias = "max-procs",
        value_name = "N",
        allow_negative_numbers = true
    )]
    jobs: Option<Jobs>,
    /// The CPU cores that each command holds
    #[arg(long, value_name = "N")]
    cores: Option<NonZeroU32>,
    /// Run each command on a GPU, with as many on each card as are measured to fit and to pay
    #[arg(long)]
    gpu: bool,
    /// Start no more after so many ends, as in soon,fail=3 or now,success=1; `now` also stops those that run
    #[arg(long, alias = "halt-on-error", value_name = "WHEN", allow_negative_numbers = true)]
    halt: Option<Halt>,
    /// The least time between two starts
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    delay: Option<f64>,
    /// How many more attempts follow a failure
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Stop an attempt after this long
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    timeout: Option<f64>,
    /// The time between asking a command to end and killing it
    #[arg(long, value_name = "TIME", default_value = DEFAULT_GRACE, value_parser = seconds)]
    grace: f64,
    #[command(flatten)]
    hardware: hardware::Parts,
}

impl Args {
    pub fn into_map(self) -> Result<Map> {
        let Self { input, output, commands, .. } = self;
        let reading = Reading {
            share: input.share()?,
            null: input.null,
            column_separator: input.colsep,
            has_header: input.header.is_some(),
        };
        let running = Running {
            jobs: commands.jobs,
            cores: commands.cores,
            on_gpu: commands.gpu,
            retries: commands.retries,
            timeout: commands.timeout.filter(|&seconds| seconds > 0.0),
            grace: grace(commands.grace),
            delay: Duration::try_from_secs_f64(commands.delay.unwrap_or(0.0)).unwrap_or(Duration::MAX),
            halt: commands.halt.unwrap_or_default(),
            hardware: commands.hardware.hardware(),
        };
        let tag = output.tagstring.map(|tag| tag.replace("\\t", "\t"));
        let printing = Printing {
            keep_order: output.keep_order,
            by_line: output.line_buffer,
            tag: tag.or(output.tag.then(|| "{}".into())),
            joblog: output.joblog,
        };
        let line = CommandLine::parse(self.words, input.arg_file, self.quote)?;
        let state = etcetera::base_strategy::Xdg::new().ok().and_then(|folders| folders.state_dir());
        let state = state.unwrap_or_else(std::env::temp_dir).join("hetsched/map");
        Ok(Map {
            line,
            reading,
            running,
            printing,
            resume: self.resume,
            shared_names: self.shared_names,
            state,
        })
    }
}

impl Input {
    fn share(&self) -> Result<Share> {
        Ok(match self.max_replace_args.or(self.max_args) {
            Some(count) if self.pipe => {
                ensure!(count > 0, "with --pipe, each command needs at least one line");
                Share::Lines(count)
            }
            Some(count) => Share::Items { count, repeats_words: self.fitting || self.max_args.is_none() },
            None if self.pipe => Share::Block(self.block.unwrap_or(DEFAULT_BLOCK)),
            None if self.fitting => Share::Fitting,
            None => Share::One,
        })
    }
}

fn max_args(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "give a number of items; for a dry run, write --dry-run")
}

/// A capital letter alone is a power of 1,024, and a small one of 1,000.
fn block_size(text: &str) -> Result<usize> {
    let unit = match text.chars().last() {
        Some('K' | 'M' | 'G' | 'T') => "iB",
        Some('k' | 'm' | 'g' | 't' | 'i') => "B",
        _ => "",
    };
    let bytes = formats::units::bytes(&[text, unit].concat())?;
    ensure!(bytes >= 1.0, "a block has at least one byte");
    Ok(bytes as usize)
}
