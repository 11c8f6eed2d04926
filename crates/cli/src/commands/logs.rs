//! `hetsched logs`.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use runner::Log;

use crate::exit::Outcome;
use crate::{pipeline, terminal};

const POLL: Duration = Duration::from_millis(100);
/// Asking whether the task still runs reads the journal, and takes at most one part in this many of the time.
const RESTRAINT: u32 = 10;

/// Print what a task's command printed
#[derive(Debug, clap::Args)]
#[command(override_usage = "hetsched logs [OPTIONS] [FILE] <TASK>")]
pub struct Args {
    #[command(flatten)]
    pipeline: pipeline::Args,
    /// The task, by name or by output
    task: Option<String>,
    /// Go on printing until the attempt ends
    #[arg(short, long)]
    follow: bool,
    /// This attempt and not the last. Those that failed are kept over all runs, and count from 1
    #[arg(long, value_name = "N")]
    attempt: Option<usize>,
}

pub fn main(mut args: Args, json: bool) -> Outcome {
    // A single word is the task, in the default file.
    let only_word = || std::mem::replace(&mut args.pipeline.file, pipeline::DEFAULT_FILE.into());
    let task = args.task.map_or_else(only_word, Into::into).to_string_lossy().into_owned();
    anyhow::ensure!(!task.ends_with(".toml") || args.pipeline.file.exists(), "name a task after {task}");
    let log = args.pipeline.inspect()?.log(&task, args.attempt).with_context(|| args.pipeline.name())?;
    if json {
        let mut bytes = Vec::new();
        copy(&log, args.follow, &mut bytes)?;
        let (Log { attempt, attempts, .. }, path) = (&log, log.path.to_string_lossy());
        let text = String::from_utf8_lossy(&bytes);
        terminal::print_json(
            &serde_json::json!({ "attempt": attempt, "attempts": attempts, "log": path, "text": text }),
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    if log.attempts > 1 {
        eprintln!("attempt {} of {}", log.attempt, log.attempts);
    }
    copy(&log, args.follow, &mut io::stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}

fn copy(log: &Log, follow: bool, out: &mut impl Write) -> Result<()> {
    let mut offset = log.offset;
    loop {
        let start = Instant::now();
        // Asked first, so that nothing is written between the last reading and the end.
        let is_growing = follow && log.is_growing();
        let pause = POLL.max(start.elapsed() * RESTRAINT);
        match File::open(&log.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => {
                let mut file = file.with_context(|| format!("cannot read {}", log.path.display()))?;
                file.seek(SeekFrom::Start(offset))?;
                offset += io::copy(&mut file, out)?;
                out.flush()?;
            }
        }
        if !is_growing {
            return Ok(());
        }
        std::thread::sleep(pause);
    }
}
