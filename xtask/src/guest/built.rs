//! The programs that Cargo has built for the tests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{cargo, output};
use serde_json::Value;

#[derive(Default)]
pub struct Built {
    /// By the name of their target, whichever package has it.
    pub tests: BTreeMap<String, PathBuf>,
    /// `hetsched` itself.
    pub command: Option<PathBuf>,
}

impl Built {
    /// With no packages it asks for what `cargo test --workspace` builds, so after that nothing is compiled.
    pub fn by_cargo(packages: &[String]) -> Result<Self> {
        let mut cargo = cargo();
        cargo.args(["test", "--quiet", "--no-run", "--message-format=json-render-diagnostics"]);
        if packages.is_empty() {
            cargo.arg("--workspace");
        }
        for package in packages {
            cargo.args(["--package", package]);
        }
        let mut built = Self::default();
        for line in output(&mut cargo)?.lines() {
            let message: Value = serde_json::from_str(line)?;
            let target = &message["target"];
            let (Some(program), Some(name)) = (message["executable"].as_str(), target["name"].as_str())
            else {
                continue;
            };
            if target["kind"][0] == "test" {
                built.tests.insert(name.into(), program.into());
            } else if name == "hetsched" && message["profile"]["test"] == false {
                built.command = Some(program.into());
            }
        }
        Ok(built)
    }

    pub fn test(&self, target: &str) -> Result<&Path> {
        Ok(self.tests.get(target).with_context(|| format!("no test target `{target}` was built"))?)
    }

    /// Tests that were renamed or moved would otherwise pass by not running.
    pub fn check_filters(&self, target: &str, filters: &str) -> Result<()> {
        let listed = output(Command::new(self.test(target)?).arg("--list"))?;
        for filter in filters.split_whitespace() {
            ensure!(listed.contains(filter), "`{filter}` picks no test of the target `{target}`");
        }
        Ok(())
    }
}
