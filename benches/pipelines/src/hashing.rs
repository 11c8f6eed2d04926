//! What it costs to judge large files by their content.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use bench_support::Row;

use crate::tool::{Tool, cores, installed};
use crate::{Suite, compare, remove};

const BYTES: usize = 4 << 30;
const FILES_PER_CPU: usize = 8;
const ROUNDS: usize = 3;

impl Suite {
    pub fn hashing(&self) -> Result<()> {
        let Some(zstd) = installed("zstd", "zstd") else { return Ok(()) };
        let folder = self.empty("hashing")?;
        let files = FILES_PER_CPU * cores();
        write_inputs(&folder.join("in"), files)?;
        let checks = ["content", "time"];
        for check in checks {
            let task = format!(
                "[[tasks]]\nname = 'pack'\neach = 'in/*'\ninputs = ['{{item}}']\noutputs = ['out/{{stem}}.zst']\n\
                 check = '{check}'\nrun = {:?}\n",
                [&zstd.to_string_lossy(), "-q", "--single-thread", "{inputs}", "-o", "{outputs}"]
            );
            fs::write(folder.join(format!("{check}.toml")), task)?;
        }
        for (case, jobs, target) in
            [("hashing", cores() - 1, Some(1.1)), ("hashing/no-core-free", cores(), None)]
        {
            if jobs == 0 {
                continue;
            }
            let times = compare(ROUNDS, checks.len(), |who| {
                remove(&folder.join(".hetsched"));
                remove(&folder.join("out"));
                let tool = Tool::hetsched(&self.binary, &format!("run {}.toml --jobs {jobs}", checks[who]));
                let seconds = tool.run(&folder)?.seconds;
                ensure!(fs::read_dir(folder.join("out"))?.count() == files, "not every output was made");
                Ok(seconds)
            })?;
            Row { target, ..Row::new(case, "check = \"time\"", times[0], times[1], "s") }.print();
        }
        remove(&folder);
        Ok(())
    }
}

/// Random words, which shrink about as text does.
fn write_inputs(folder: &Path, files: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut word = || String::from_iter((0..random.usize(2..10)).map(|_| random.lowercase())) + " ";
    let words: Vec<_> = (0..2000).map(|_| word()).collect();
    let mut text = Vec::new();
    while text.len() < BYTES / files {
        text.extend(words[random.usize(..words.len())].as_bytes());
    }
    fs::create_dir(folder)?;
    for number in 0..files {
        let mut file = File::create(folder.join(number.to_string()))?;
        writeln!(file, "{number}")?;
        file.write_all(&text)?;
        file.sync_all()?;
    }
    Ok(())
}
