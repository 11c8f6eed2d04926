//! The licences of all that users get along with our crates.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bench_support::workspace::{cargo, output};
use spdx::{Expression, LicenseReq, ParseMode};

use crate::packages;

/// Permissive licences, which ask for no more than a notice.
const ALLOWED: [&str; 8] =
    ["MIT", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "Zlib", "Unicode-3.0", "BSL-1.0"];

pub fn main() -> Result<()> {
    let mut tree = cargo();
    tree.args(["tree", "--all-features", "--target", "all", "--edges", "normal,build", "--prefix", "none"]);
    tree.args(["--format", "{l}\t{p}"]).args(packages::selecting(&packages::published()?));
    // It is on no registry, but users get it in the wheel.
    tree.args(["--package", "hetsched-python"]);
    let listed = output(&mut tree)?;
    let lines = listed.lines().map(|line| line.trim_end_matches(" (*)"));
    let packages: BTreeSet<_> = lines.filter_map(|line| line.split_once('\t')).collect();
    ensure!(!packages.is_empty(), "cargo tree listed no packages");
    let is_allowed = |term: &LicenseReq| term.license.id().is_some_and(|id| ALLOWED.contains(&id.name));
    for (licence, package) in &packages {
        let terms = Expression::parse_mode(licence, ParseMode::LAX)
            .with_context(|| format!("{package} has no licence that can be read: `{licence}`"))?;
        ensure!(terms.evaluate(is_allowed), "{package} is under {licence}, and only {ALLOWED:?} are allowed");
    }
    println!("licences: all {} packages are permissive", packages.len());
    Ok(())
}
