//! The workspace's packages, as Cargo lists them.

use std::path::PathBuf;

use anyhow::Result;
use bench_support::workspace::{cargo, output, root};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    publish: Option<Vec<String>>,
    #[cfg(test)]
    pub dependencies: Vec<Dependency>,
}

#[cfg(test)]
#[derive(Debug, Deserialize)]
pub struct Dependency {
    pub name: String,
    /// Only a test's or a build script's has one.
    pub kind: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

impl Package {
    /// The name that Rust code knows it by.
    pub fn library(&self) -> String {
        self.name.strip_prefix("hetsched-").unwrap_or(&self.name).replace('-', "_")
    }

    /// Whether it is worth using alone. The others make up the command and the executor.
    pub fn is_library(&self) -> bool {
        let parts =
            ["hetsched-cli", "hetsched-report", "hetsched-runner", "hetsched-handles", "hetsched-offload"];
        !parts.iter().any(|part| self.name.starts_with(part))
    }

    /// The list of its public items. Only a crate whose documented items are promised has one.
    pub fn snapshot(&self) -> PathBuf {
        root().join(format!("xtask/api/{}.txt", self.library()))
    }
}

pub fn all() -> Result<Vec<Package>> {
    let listed = output(cargo().args(["metadata", "--no-deps", "--format-version", "1"]))?;
    let Metadata { packages } = serde_json::from_str(&listed)?;
    Ok(packages)
}

pub fn published() -> Result<Vec<Package>> {
    Ok(all()?.into_iter().filter(|package| package.publish.is_none()).collect())
}

/// Cargo's arguments that select these packages.
pub fn selecting(packages: &[Package]) -> impl Iterator<Item = &str> {
    packages.iter().flat_map(|package| ["--package", &package.name])
}
