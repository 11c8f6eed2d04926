//! The options that choose a cache and its size.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

const VARIABLE: &str = "HETSCHED_CACHE";

#[derive(Debug, clap::Args)]
#[group(id = "cache_options")]
pub struct Args {
    /// Share results through this folder with other checkouts, users and hosts [default: $HETSCHED_CACHE]
    #[arg(long, value_name = "DIR")]
    cache: Option<OsString>,
    /// The most that a cache may hold [default: a tenth of the free space, and at most 20GiB]
    #[arg(long, value_name = "SIZE", value_parser = formats::units::bytes)]
    cache_size: Option<f64>,
}

impl Args {
    pub fn settings(&self) -> Result<cache::Settings> {
        Ok(cache::Settings {
            shared: shared_folder(self.cache.clone())?,
            size: self.cache_size.map(|bytes| bytes as u64),
        })
    }
}

/// The folder that an option names, or else the environment. An empty name stands for none.
pub fn shared_folder(stated: Option<OsString>) -> Result<Option<PathBuf>> {
    let source = if stated.is_some() { "the cache" } else { VARIABLE };
    let name = stated.or_else(|| std::env::var_os(VARIABLE)).unwrap_or_default();
    if name.is_empty() {
        return Ok(None);
    }
    let folder = std::path::absolute(name).context("cannot find the current folder")?;
    if let Some(file) = folder.ancestors().find(|path| path.exists() && !path.is_dir()) {
        bail!("{source} must be a folder, and {} is a file", file.display());
    }
    Ok(Some(folder))
}
