//! One pipeline of real programs on this machine.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use bench_support::peers::which;
use bench_support::{Row, Sample, missing, seconds};
use fastrand::Rng;
use tempfile::TempDir;

use crate::{TARGET_TO_BEST, TARGET_TO_ONE_EACH, combinations};

pub const CASES: [&str; 3] = ["real/first-run", "real/second-run", "real/third-run"];
const STEPS: [&str; 4] = ["sleep", "bwa", "gzip", "xz"];
const MOST_COMBINATIONS: usize = 32;
const GENOME_BASES: usize = 200_000;
const READ_BASES: usize = 150;
/// In all samples, for each core of the machine.
const READS_PER_CORE: f64 = 12_000.0;
const DOWNLOAD_SECONDS: f64 = 0.3;

/// The inputs, and how to run a pipeline on them.
struct Study<'a> {
    hetsched: &'a Path,
    folder: TempDir,
    cores: u32,
    samples: u32,
    scale: f64,
}

pub fn measure(hetsched: &Path, scale: f64, rounds: usize) -> Result<()> {
    if let Some(program) = STEPS.into_iter().find(|program| which(program).is_none()) {
        missing("the real programs", format!("{program} is not on PATH"));
        return Ok(());
    }
    let study = Study::new(hetsched, scale)?;
    let mut finalists = Vec::new();
    for choice in study.best_fixed(2)? {
        let project = study.project(Some(&choice))?;
        study.run(&project)?;
        finalists.push((choice, project, Vec::new()));
    }
    let mut ours = [(); 3].map(|()| Vec::new());
    let mut one_each = Vec::new();
    for _ in 0..rounds {
        one_each.push(study.run(&study.project(Some(&[1; 4]))?)?);
        let project = study.project(None)?;
        for times in &mut ours {
            times.push(study.run(&project)?);
        }
        for (_, project, times) in &mut finalists {
            times.push(study.run(project)?);
        }
    }
    let finalists = finalists.into_iter().map(|(choice, _, times)| (choice, Sample::of(times)));
    let (choice, best) = finalists.min_by(|a, b| a.1.median.total_cmp(&b.1.median)).expect("there are some");
    let named = Vec::from_iter(STEPS.iter().zip(choice).map(|(step, cores)| format!("{step} {cores}")));
    let note = format!("on {} cores: {}", study.cores, named.join(", "));
    let [first, second, third] = ours.map(Sample::of);
    Row::new(CASES[0], "one core each", first, Sample::of(one_each), "s").target(TARGET_TO_ONE_EACH).print();
    for (case, sample) in [(CASES[1], second), (CASES[2], third)] {
        Row::new(case, "best fixed choice", sample, best, "s").target(TARGET_TO_BEST).note(&note).print();
    }
    Ok(())
}

impl<'a> Study<'a> {
    fn new(hetsched: &'a Path, scale: f64) -> Result<Self> {
        let cores = std::thread::available_parallelism()?.get() as u32;
        let study = Self { hetsched, folder: TempDir::new()?, cores, samples: 3 + cores / 5, scale };
        let folder = study.folder.path();
        let mut random = Rng::with_seed(1);
        let base = |random: &mut Rng| b"ACGT"[random.usize(..4)] as char;
        let genome = String::from_iter((0..GENOME_BASES).map(|_| base(&mut random)));
        fs::write(folder.join("genome.fa"), format!(">chr1\n{genome}\n"))?;
        for sample in 0..study.samples {
            // Samples differ in size by up to a fifth either way.
            let share = (0.8 + 0.4 * random.f64()) / f64::from(study.samples);
            let mut reads = String::new();
            for read in 0..(READS_PER_CORE * f64::from(cores) * scale * share).ceil() as usize {
                let start = random.usize(..GENOME_BASES - READ_BASES);
                let misread = |true_base| if random.u8(..20) == 0 { base(&mut random) } else { true_base };
                writeln!(
                    reads,
                    ">{read}\n{}",
                    String::from_iter(genome[start..][..READ_BASES].chars().map(misread))
                )?;
            }
            fs::write(folder.join(format!("{sample}.fa")), reads)?;
        }
        succeed(Command::new("bwa").args(["index", "genome.fa"]).current_dir(folder))?;
        Ok(study)
    }

    /// A fresh folder whose pipeline has these cores for its steps, or else `"auto"`.
    fn project(&self, choice: Option<&[u32]>) -> Result<PathBuf> {
        let project = TempDir::new_in(&self.folder)?.keep();
        let [sleep, bwa, gzip, xz] = [0, 1, 2, 3].map(|step| match choice.map(|cores| cores[step]) {
            None => "cores = 'auto'".into(),
            Some(0) => "cores = 0, resources = { net = 1 }".into(),
            Some(cores) => format!("cores = {cores}"),
        });
        let samples = Vec::from_iter(0..self.samples);
        let wait = DOWNLOAD_SECONDS * self.scale;
        let slots = cores::waiting_slots(self.cores);
        let text = format!(
            r#"resources = {{ net = {slots} }}
tasks = [
  {{ name = "sleep-{{item.sample}}-{{item.lane}}", {sleep}, each = {{ grid = {{ sample = {samples:?}, lane = [1, 2] }} }}, outputs = ["{{item.sample}}-{{item.lane}}"], run = "sleep {wait} > {{outputs}}" }},
  {{ name = "bwa-{{item.sample}}", {bwa}, each = {{ grid = {{ sample = {samples:?} }} }}, deps = ["{{item.sample}}-{{item.lane}}"], inputs = ["../genome.fa", "../{{item.sample}}.fa"], outputs = ["{{item.sample}}.sam"], run = "bwa mem -t {{cores}} {{inputs}} > {{outputs}}" }},
  {{ name = "gzip-{{item.sample}}", {gzip}, each = {{ grid = {{ sample = {samples:?} }} }}, inputs = ["{{item.sample}}.sam"], outputs = ["{{item.sample}}.gz"], run = "gzip -4 < {{inputs}} > {{outputs}}" }},
  {{ name = "xz", {xz}, inputs = ["{{item.sample}}.sam"], outputs = ["all.xz"], run = "cat {{inputs}} | xz -6 --block-size=256KiB -T {{cores}} > {{outputs}}" }},
]
"#
        );
        fs::write(project.join("pipeline.toml"), text)?;
        Ok(project)
    }

    fn run(&self, project: &Path) -> Result<f64> {
        seconds(|| {
            succeed(Command::new(self.hetsched).args(["run", "--force", "--quiet"]).current_dir(project))
        })
    }

    /// So many of the fixed choices that were the quickest in one run each.
    fn best_fixed(&self, count: usize) -> Result<Vec<Vec<u32>>> {
        let mut widths =
            Vec::from_iter((0..).map(|power| 1 << power).take_while(|&cores| cores < self.cores));
        widths.push(self.cores);
        let all = [[&[0], &widths[..]].concat(), widths.clone(), widths.clone(), widths];
        let mut timed = Vec::new();
        if combinations(&all).len() <= MOST_COMBINATIONS {
            self.try_each(&all, &mut timed)?;
        } else {
            self.try_each(&[vec![0], all[1].clone(), vec![1], all[3].clone()], &mut timed)?;
            for step in [0, 2] {
                let mut lists = Vec::from_iter(timed[0].0.iter().map(|&cores| vec![cores]));
                lists[step].clone_from(&all[step]);
                self.try_each(&lists, &mut timed)?;
            }
        }
        Ok(timed.into_iter().take(count).map(|(choice, _)| choice).collect())
    }

    /// Adds the combinations that `timed` lacks, and sorts it.
    fn try_each(&self, lists: &[Vec<u32>], timed: &mut Vec<(Vec<u32>, f64)>) -> Result<()> {
        for choice in combinations(lists) {
            if timed.iter().all(|(known, _)| *known != choice) {
                let project = self.project(Some(&choice))?;
                let time = self.run(&project)?;
                eprintln!("  {STEPS:?} on {choice:?} cores: {time:.2} s");
                timed.push((choice, time));
                fs::remove_dir_all(project)?;
            }
        }
        timed.sort_by(|a, b| a.1.total_cmp(&b.1));
        Ok(())
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let done = command.output()?;
    ensure!(done.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(())
}
