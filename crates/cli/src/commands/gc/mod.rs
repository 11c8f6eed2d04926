//! `hetsched gc`.

pub mod set_aside;

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use cache::{Holdings, Store};
use clap::ArgGroup;
use serde::Serialize;

use self::set_aside::Batch;
use crate::exit::Outcome;
use crate::terminal::{self, count, label, size};

/// Show what the cache and set-aside/ hold, or delete it
#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("deleted").args(["cache", "set_aside", "shared"]).multiple(true))]
#[command(after_help = "Examples:
  hetsched gc
  hetsched gc --cache
  hetsched gc --set-aside --older-than 30d --dry-run")]
pub struct Args {
    /// A pipeline, or its folder
    #[arg(default_value = ".")]
    file: PathBuf,
    /// Delete the results in this folder's cache; they can be made again
    #[arg(long)]
    cache: bool,
    /// Delete the files that were set aside, for good
    #[arg(long)]
    set_aside: bool,
    /// Delete the results in this shared cache
    #[arg(long, value_name = "DIR")]
    shared: Option<OsString>,
    /// Delete only what has been there for this long, such as 30d
    #[arg(long, value_name = "TIME", requires = "deleted", value_parser = formats::units::seconds)]
    older_than: Option<f64>,
    /// Say what would be deleted, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Take no lock on the folder, for file systems that have none; make sure that no run uses it
    #[arg(long)]
    no_lock: bool,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    cache: CacheReport,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_cache: Option<CacheReport>,
    set_aside: SetAsideReport,
}

#[derive(Serialize)]
struct CacheReport {
    path: String,
    /// Before anything was deleted.
    #[serde(flatten)]
    held: Holdings,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<Holdings>,
}

#[derive(Serialize)]
struct SetAsideReport {
    files: usize,
    bytes: u64,
    runs: Vec<Batch>,
}

/// The state folder that lies beside a pipeline file, or in a folder.
pub fn state_folder(file: &Path) -> PathBuf {
    let top = if file.is_dir() { file } else { file.parent().unwrap_or(file) };
    top.strip_prefix(".").unwrap_or(top).join(".hetsched")
}

pub fn main(args: Args, json: bool) -> Outcome {
    args.file.metadata().with_context(|| format!("cannot find {}", args.file.display()))?;
    let state = state_folder(&args.file);
    let shared = crate::cache::shared_folder(args.shared.clone())?;
    let needs_lock = (args.cache || args.set_aside) && !args.dry_run && !args.no_lock;
    let _lock = if needs_lock { lock(&state)? } else { None };

    let mut runs = set_aside::batches(&state);
    let awaited = runner::awaited_files(&state.with_file_name(crate::pipeline::DEFAULT_FILE))?;
    runs.iter_mut().for_each(|batch| batch.note_awaited(&awaited));
    if args.set_aside {
        for batch in runs.iter_mut().filter(|batch| batch.age >= args.age() && !batch.awaited) {
            batch.delete(args.dry_run)?;
        }
    }
    let report = Report {
        version: 1,
        cache: args.collect(&Store::local(&state.join("cache")), args.cache)?,
        shared_cache: shared
            .map(|folder| args.collect(&Store::shared(&folder), args.shared.is_some()))
            .transpose()?,
        set_aside: SetAsideReport {
            files: runs.iter().map(|batch| batch.files).sum(),
            bytes: runs.iter().map(|batch| batch.bytes).sum(),
            runs,
        },
    };
    if json {
        terminal::print_json(&report)?;
    } else {
        args.print(&report)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A run keeps old outputs among the files that are set aside, until it knows that it needs them no more.
fn lock(state: &Path) -> Result<Option<File>> {
    let path = state.join("lock");
    if !path.exists() {
        return Ok(None);
    }
    let file = File::options()
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => {
            bail!("a run is using {}; try again when it has ended", state.display())
        }
        Err(TryLockError::Error(cause)) => {
            bail!("cannot lock {}: {cause}; if no run is using it, add --no-lock", path.display())
        }
    }
}

impl Args {
    fn age(&self) -> Duration {
        Duration::try_from_secs_f64(self.older_than.unwrap_or(0.0)).unwrap_or(Duration::MAX)
    }

    fn collect(&self, store: &Store, deletes: bool) -> Result<CacheReport> {
        let held = cache::holdings(store);
        let deleted = if deletes { Some(cache::clear(store, self.age(), self.dry_run)?) } else { None };
        Ok(CacheReport { path: store.folder().display().to_string(), held, deleted })
    }

    fn print(&self, report: &Report) -> std::io::Result<()> {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let deleted = if self.dry_run { "would delete" } else { "deleted" };
        let files = |files, bytes| format!("{}, {}", count(files, "file"), size(bytes));
        for cache in [&report.cache].into_iter().chain(&report.shared_cache) {
            let Holdings { results, files: held, bytes } = cache.held;
            write!(
                out,
                "cache {}: {} in {}",
                label(&cache.path, 400),
                count(results, "result"),
                files(held, bytes)
            )?;
            match cache.deleted {
                Some(gone) => writeln!(out, "; {deleted} {}", files(gone.files, gone.bytes))?,
                None => writeln!(out)?,
            }
        }
        writeln!(out, "set aside: {}", files(report.set_aside.files, report.set_aside.bytes))?;
        for batch in &report.set_aside.runs {
            let verb = if batch.deleted { format!("{deleted} ") } else { String::new() };
            let more = if batch.files > batch.first.len() { ", ..." } else { "" };
            let line = format!(
                "{verb}{}: {}: {}{more}",
                batch.path,
                files(batch.files, batch.bytes),
                batch.first.join(", ")
            );
            writeln!(out, "  {}", label(&line, 400))?;
            if batch.awaited {
                writeln!(
                    out,
                    "    this stays until a run has dealt with the old outputs of unfinished tasks in it"
                )?;
            }
        }
        if !self.cache && !self.set_aside && self.shared.is_none() {
            writeln!(
                out,
                "nothing was deleted; --cache deletes what can be made again, and --set-aside the rest"
            )?;
        }
        out.flush()
    }
}
