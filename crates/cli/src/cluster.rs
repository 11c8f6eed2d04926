//! The options that put a Dask cluster in place of this machine.

use std::path::PathBuf;

use runner::{Hardware, SiteChoice};

#[derive(Debug, clap::Args)]
#[group(id = "cluster")]
pub struct Args {
    /// Use the workers of this Dask scheduler, such as tcp://head:8786, or of a scheduler file
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["machine", "devices", "split"])]
    dask: Option<String>,
    /// The Python that has Dask's `distributed` package [default: python3]
    #[arg(long, value_name = "PROGRAM", requires = "dask")]
    python: Option<PathBuf>,
}

impl Args {
    /// The cluster if one was named, and otherwise this machine.
    pub fn site(&self, here: Hardware) -> SiteChoice {
        match self.dask.clone() {
            Some(address) => {
                SiteChoice::Dask { address, python: self.python.clone().unwrap_or("python3".into()) }
            }
            None => SiteChoice::Here(here),
        }
    }
}
