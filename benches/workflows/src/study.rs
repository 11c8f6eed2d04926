//! A folder with the variant-calling example, its Snakefile and simulated reads.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use bench_support::workspace;

const EXAMPLE: &str = "examples/variants";
pub const PIPELINE: &str = "examples/variants/pipeline.toml";
pub const SNAKEFILE: &str = "benches/workflows/Snakefile";
/// The folders of the temporary files.
const SCRATCH: [&str; 3] = ["trimmed", "mapped", "deduped"];
/// The files of the genome's index end in these.
const INDEX: [&str; 6] = ["amb", "ann", "bwt", "pac", "sa", "fai"];

pub struct Study {
    pub folder: PathBuf,
}

impl Study {
    /// The conditions take turns in the sheet, so that its order does not help. Every fourth sample has a second,
    /// single-end lane.
    pub fn create(folder: PathBuf, samples: usize, conditions: usize, trims: bool) -> Result<Self> {
        remove(&folder)?;
        fs::create_dir_all(&folder)?;
        let scripts = ["make-data.sh", "trim.sh", "tabulate.sh", "config.yaml"]
            .map(|name| Path::new(EXAMPLE).join(name));
        for file in scripts.into_iter().chain([PIPELINE, SNAKEFILE].map(PathBuf::from)) {
            fs::copy(workspace::root().join(&file), folder.join(file.file_name().unwrap_or_default()))?;
        }
        let mut sheet = String::from("sample,condition\n");
        let mut lanes = String::from("sample,lane,read1,read2\n");
        for sample in 0..samples {
            writeln!(sheet, "s{sample},c{}", sample % conditions)?;
            writeln!(lanes, "s{sample},1,s{sample}_R1.fq,s{sample}_R2.fq")?;
        }
        for sample in (0..samples).step_by(4) {
            writeln!(lanes, "s{sample},2,s{sample}.fq,")?;
        }
        fs::write(folder.join("samples.csv"), sheet)?;
        fs::write(folder.join("lanes.csv"), lanes)?;
        let config = folder.join("config.yaml");
        fs::write(
            &config,
            fs::read_to_string(&config)?.replace("active: false", &format!("active: {trims}")),
        )?;
        workspace::run(Command::new("bash").arg(folder.join("make-data.sh")))?;
        Ok(Self { folder })
    }

    /// Removes all that either tool has made or stored.
    pub fn reset(&self) -> Result<()> {
        let made = ["calls", "variants.tsv", ".hetsched", ".snakemake"].into_iter().chain(SCRATCH);
        let index = INDEX.map(|ending| format!("data/genome.fa.{ending}"));
        made.map(String::from).chain(index).try_for_each(|path| remove(&self.folder.join(path)))
    }

    /// The bytes of the temporary files now. One that goes while they are listed counts as none.
    pub fn scratch_bytes(&self) -> u64 {
        let files = SCRATCH.iter().filter_map(|name| fs::read_dir(self.folder.join(name)).ok()).flatten();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    }

    /// The text of every file of calls, and of their table.
    pub fn results(&self) -> Result<BTreeMap<PathBuf, String>> {
        let calls = fs::read_dir(self.folder.join("calls"))?.map(|file| Ok(file?.path()));
        let read =
            |path: Result<PathBuf>| path.and_then(|path| Ok((path.clone(), fs::read_to_string(path)?)));
        calls.chain([Ok(self.folder.join("variants.tsv"))]).map(read).collect()
    }
}

fn remove(path: &Path) -> Result<()> {
    if path.is_dir() {
        fs::remove_dir_all(path)?;
    } else if path.exists() {
        fs::remove_file(path)?;
    }
    Ok(())
}
