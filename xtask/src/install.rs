//! The three ways in, as a stranger takes them: one small crate, the facade, and the binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use bench_support::workspace::{cargo, output, root, run, target};

use crate::packages::{self, Package};

/// Parts of crate names that `heft` must not depend on.
const NOT_FOR_HEFT: [&str; 8] = ["cuda", "hwloc", "clap", "formats", "json", "toml", "xml", "csv"];

pub fn main() -> Result<()> {
    let outside = Outside::new()?;
    for package in outside.packages.iter().filter(|package| package.is_library()) {
        outside.use_alone(package)?;
        println!("{}: its README runs in a project with no other dependency", package.name);
    }
    outside.run_tour()?;
    println!("hetsched: the tour runs and writes its report");

    let source = outside.unpacked("hetsched-cli");
    outside.install("packages", |cargo| cargo.arg("--path").arg(&source))?;
    outside.install("git", |cargo| {
        cargo.arg(format!("--git=file://{}", root().display())).args(["--locked", "hetsched-cli"])
    })?;
    println!("hetsched-cli: installs from the packages and from git, and runs the README's pipeline");
    Ok(())
}

/// A folder outside the checkout, in which the packages stand in for a registry.
struct Outside {
    folder: tempfile::TempDir,
    packages: Vec<Package>,
}

impl Outside {
    fn new() -> Result<Self> {
        let outside = Self { folder: tempfile::tempdir()?, packages: packages::published()? };
        run(cargo()
            .args(["package", "--quiet", "--no-verify", "--allow-dirty"])
            .args(packages::selecting(&outside.packages)))?;
        let mut patch = String::from("[patch.crates-io]\n");
        for Package { name, version, .. } in &outside.packages {
            let (archive, folder) =
                (target().join(format!("package/{name}-{version}.crate")), outside.unpacked(name));
            fs::create_dir_all(&folder)?;
            run(Command::new("tar")
                .args(["--strip-components=1", "-xmzf"])
                .arg(archive)
                .current_dir(&folder))?;
            patch += &format!("{name} = {{ path = {folder:?} }}\n");
        }
        fs::create_dir(outside.path("packaged/.cargo"))?;
        fs::write(outside.path("packaged/.cargo/config.toml"), patch)?;
        Ok(outside)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn unpacked(&self, package: &str) -> PathBuf {
        self.path("packaged").join(package)
    }

    fn cargo(&self, folder: &Path) -> Command {
        let mut cargo = cargo();
        cargo
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", target().join("outside"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    }

    /// A new project with one dependency.
    fn project(&self, name: &str, dependency: &str, source: (&str, &str)) -> Result<PathBuf> {
        let folder = self.unpacked(name);
        fs::create_dir_all(folder.join("src"))?;
        let manifest =
            format!("[package]\nname = {name:?}\nedition = \"2024\"\n\n[dependencies]\n{dependency}\n");
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::write(folder.join("src").join(source.0), source.1)?;
        Ok(folder)
    }

    fn use_alone(&self, Package { name, version, .. }: &Package) -> Result<()> {
        let docs = format!("#![doc = include_str!({:?})]\n", self.unpacked(name).join("README.md"));
        let project =
            self.project(&format!("user-of-{name}"), &format!("{name} = {version:?}"), ("lib.rs", &docs))?;
        let tested = output(self.cargo(&project).args(["test", "--quiet", "--doc"]));
        ensure!(
            tested?.lines().any(|line| line.contains("test result: ok") && !line.contains(" 0 passed")),
            "{name}'s README has no example"
        );
        if name == "hetsched-heft" {
            let tree = output(self.cargo(&project).args(["tree", "--quiet", "--prefix", "none"]))?;
            let mut names = tree.lines().filter_map(|line| line.split(' ').next());
            let heavy = names.find(|name| NOT_FOR_HEFT.iter().any(|part| name.contains(part)));
            ensure!(heavy.is_none(), "heft depends on {heavy:?}");
        }
        Ok(())
    }

    fn run_tour(&self) -> Result<()> {
        let tour = fs::read_to_string(self.unpacked("hetsched").join("examples/tour.rs"))?;
        let dependency =
            format!("hetsched = {{ version = {:?}, features = [\"cuda\"] }}", self.packages[0].version);
        let project = self.project("tour", &dependency, ("main.rs", &tour))?;
        run(self.cargo(&project).args(["run", "--quiet", "--", "tour.svg"]))?;
        ensure!(fs::read_to_string(project.join("tour.svg"))?.contains("<svg"), "the tour wrote no chart");
        Ok(())
    }

    fn install(&self, from: &str, source: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
        let prefix = self.path(from);
        let mut install = self.cargo(self.folder.path());
        run(source(install.args(["install", "--quiet", "--debug", "--root"]).arg(&prefix)))?;
        fs::copy(self.unpacked("hetsched-cli").join("examples/primes.toml"), prefix.join("primes.toml"))?;
        let hetsched =
            |args: &[&str]| output(Command::new(prefix.join("bin/hetsched")).args(args).current_dir(&prefix));
        hetsched(&["run", "primes.toml"])?;
        ensure!(
            fs::read_to_string(prefix.join("out/count.txt"))?.trim() == "539777",
            "the pipeline counted wrongly"
        );
        ensure!(hetsched(&["completions", "bash"])?.contains("--emulate"), "the completions lack an option");
        ensure!(hetsched(&["--help"])?.contains("Examples:"), "the help has no examples");
        Ok(())
    }
}
