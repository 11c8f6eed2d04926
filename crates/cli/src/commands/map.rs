//! `hetsched map`.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use pipeline::{Command, PerKind, TaskSpec};
use runner::{Event, Map, MapItems, Options, PictureOptions, Selection, Signals, Site};

use super::run::progress::{Progress, Style};
use super::run::{DEFAULT_GRACE, grace, hardware, outcome};
use crate::exit::{self, Outcome};

/// Stands before each list of items.
const LIST: &str = ":::";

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

pub fn main(args: Args, json: bool) -> Outcome {
    let signals = Signals::catch()?;
    let mut parts = args.words.split(|word| word == LIST);
    let line = parts.next().unwrap_or_default().join(" ");
    ensure!(!line.trim().is_empty(), "give a command before {LIST}");
    let items = match Vec::from_iter(parts.map(<[_]>::to_vec)) {
        lists if lists.is_empty() => {
            MapItems::Stream(Box::new(BufReader::new(io::stdin())), if args.null { 0 } else { b'\n' })
        }
        lists => MapItems::Lists(lists),
    };
    let (mut task, kind, feeder) =
        (TaskSpec::default(), if args.gpu { "gpu" } else { "cpu" }, if args.gpu { "host" } else { "cpu" });
    task.run.push((kind.into(), Command::Shell(line)));
    if args.gpu {
        task.extras.get_or_insert_default().auto_gpu_memory = true;
    }
    task.cores = args.cores.map(|cores| PerKind::Table(vec![(feeder.into(), cores)]));
    (task.retries, task.timeout) = (args.retries, args.timeout.filter(|&seconds| seconds > 0.0));
    let options = Options {
        selection: Selection { force: !args.resume, ..Selection::default() },
        keep_going: true,
        dry_run: args.dry_run,
        grace: grace(args.grace),
        site: Site::Here(args.hardware.hardware(topo::Split::default())),
        picture: args.dry_run.then(|| PictureOptions { with_commands: true, ..PictureOptions::default() }),
        ..Options::default()
    };
    let (mut progress, mut printed) =
        (Progress::new(if args.quiet { Style::Quiet } else { Style::LiveOnly }), Ok(()));
    let map = Map { task, items, keep_order: args.keep_order, state: state_folder() };
    let ended = runner::map(map, &options, &signals, &mut |event| match event {
        Event::Printed { output, errors } if printed.is_ok() => {
            printed = progress.around(|| print(output, errors, json));
            // A reader such as `head` has seen all it wants.
            if printed.is_err() {
                signals.interrupt();
            }
        }
        event => progress.show(event),
    });
    drop(progress);
    let ended = ended?;
    printed?;
    match (args.dry_run, json) {
        (true, true) => outcome::print_intentions(&ended, json)?,
        (true, false) => print_commands(&ended)?,
        (false, true) => outcome::print(&ended, json)?,
        (false, false) => outcome::print_trouble(&ended),
    }
    Ok(exit::of_run(&ended))
}

fn print_commands(ended: &runner::Outcome) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    for (_, command) in ended.picture.iter().flat_map(|picture| &picture.commands).flat_map(|task| &task.run)
    {
        if let Command::Shell(line) = command {
            writeln!(out, "{line}")?;
        }
    }
    out.flush()
}

/// With `--json`, standard output is kept for that.
fn print(output: &Path, errors: &Path, json: bool) -> io::Result<()> {
    let copy = |path: &Path, to: &mut dyn Write| match path.metadata().is_ok_and(|found| found.len() > 0) {
        true => io::copy(&mut File::open(path)?, to).and_then(|_| to.flush()),
        false => Ok(()),
    };
    let printed = if json { copy(output, &mut io::stderr()) } else { copy(output, &mut io::stdout().lock()) };
    // A closed standard error is no reason to stop.
    let _ = copy(errors, &mut io::stderr());
    printed
}

fn state_folder() -> PathBuf {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".local/state");
    stated.unwrap_or_else(usual).join("hetsched/map")
}
