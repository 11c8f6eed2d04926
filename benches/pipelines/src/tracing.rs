//! What it costs to see what commands read.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bench_support::{Row, Sample, missing};

use crate::examples::sweep_programs;
use crate::tool::{Tool, printed};
use crate::{Suite, compare};

const PEER: &str = "trace = false";
const TARGET: f64 = 1.03;
const FILES: usize = 100_000;
const READERS: usize = 1000;
const MODULES: usize = 500;

const READ_IN_PYTHON: &str = "import os
for folder, _, names in os.walk('data'):
    for name in names:
        with open(os.path.join(folder, name), 'rb') as file:
            file.read()
";

type Measure = fn(&Suite, &str) -> Result<()>;

pub const CASES: [(&str, Measure); 5] = [
    ("tracing/sweep", Suite::traced_sweep),
    ("tracing/variants", Suite::traced_variants),
    ("tracing/opens/python", |suite, case| suite.traced_opens(case, "python3 read.py > out")),
    ("tracing/opens/cat", |suite, case| {
        suite.traced_opens(case, "find data -type f -exec cat {} + | wc -c > out")
    }),
    ("tracing/modules", Suite::traced_modules),
];

/// Two projects that `make` makes alike, of which the second is not traced. `tool` has run in each.
fn twins(tool: &Tool, make: impl Fn(&str) -> Result<PathBuf>) -> Result<[PathBuf; 2]> {
    let folders = [make("traced")?, make("untraced")?];
    let file = folders[1].join("pipeline.toml");
    fs::write(&file, format!("defaults = {{ {PEER} }}\n{}", fs::read_to_string(&file)?))?;
    for folder in &folders {
        // Or else the project would be all of the checkout that holds it.
        fs::create_dir(folder.join(".git"))?;
        tool.run(folder)?;
    }
    Ok(folders)
}

fn times(rounds: usize, tool: &Tool, folders: &[PathBuf; 2]) -> Result<Vec<Sample>> {
    compare(rounds, 2, |who| Ok(tool.run(&folders[who])?.seconds))
}

fn write_files(folder: &Path, count: usize) -> Result<()> {
    for number in 0..count {
        let part = folder.join((number / 1000).to_string());
        fs::create_dir_all(&part)?;
        fs::write(part.join(number.to_string()), format!("{number}\n"))?;
    }
    Ok(())
}

impl Suite {
    fn forced(&self) -> Tool {
        Tool::hetsched(&self.binary, "run --force")
    }

    fn traced_sweep(&self, case: &str) -> Result<()> {
        let Ok(programs) = sweep_programs().map_err(|why| missing("scikit-learn", why)) else {
            return Ok(());
        };
        let tool = self.forced().with_programs(&programs);
        let times = times(5, &tool, &twins(&tool, |name| self.sweep(name))?)?;
        Row::new(case, PEER, times[0], times[1], "s").target(TARGET).print();
        Ok(())
    }

    fn traced_variants(&self, case: &str) -> Result<()> {
        if let Err(why) = self.variants("traced") {
            missing("The variant-calling example", why);
            return Ok(());
        }
        let times = times(11, &self.forced(), &twins(&self.forced(), |name| self.variants(name))?)?;
        Row::new(case, PEER, times[0], times[1], "s").target(TARGET).print();
        Ok(())
    }

    fn traced_opens(&self, case: &str, command: &str) -> Result<()> {
        let folders = twins(&self.forced(), |name| {
            let folder = self.empty(name)?;
            write_files(&folder.join("data"), FILES)?;
            fs::write(folder.join("read.py"), READ_IN_PYTHON)?;
            let task = format!("[[tasks]]\nname = 'read'\noutputs = ['out']\nrun = '{command}'\n");
            fs::write(folder.join("pipeline.toml"), task)?;
            Ok(folder)
        })?;
        let times = times(7, &self.forced(), &folders)?;
        self.check_traced(&folders[0], "data/0/0")?;
        Row::new(case, PEER, times[0], times[1], "s").target(TARGET).print();
        Ok(())
    }

    fn traced_modules(&self, case: &str) -> Result<()> {
        let tool = Tool::hetsched(&self.binary, "run");
        let folders = twins(&tool, |name| {
            let folder = self.empty(name)?;
            write_files(&folder.join("lib"), MODULES)?;
            let task = format!(
                "[[tasks]]\nname = 't'\neach = {{ from = 1, to = {READERS} }}\noutputs = ['out/{{item}}']\n\
                 run = 'cat lib/0/* > {{outputs}}'\n"
            );
            fs::write(folder.join("pipeline.toml"), task)?;
            Ok(folder)
        })?;
        let [ours, theirs] = folders.each_ref().map(|folder| state_kibibytes(folder));
        Row::new(format!("{case}/state"), PEER, ours, theirs, "KiB").print();
        let times = times(21, &tool, &folders)?;
        self.check_traced(&folders[0], "lib/0/0")?;
        Row::new(format!("{case}/idle"), PEER, times[0], times[1], "s").print();
        Ok(())
    }

    /// A tracer that saw nothing would cost nothing.
    fn check_traced(&self, folder: &Path, file: &str) -> Result<()> {
        fs::write(folder.join(file), "edited")?;
        Tool::hetsched(&self.binary, "status").run(folder)?;
        ensure!(printed(folder)?.contains(file), "no task was seen to read {file}");
        Ok(())
    }
}

fn state_kibibytes(folder: &Path) -> f64 {
    let files = walkdir::WalkDir::new(folder.join(".hetsched")).into_iter().flatten();
    let files = files.filter_map(|entry| entry.metadata().ok()).filter(|metadata| metadata.is_file());
    files.map(|metadata| metadata.len() as f64).sum::<f64>() / 1024.0
}
