//! `--report` and `--trace`: a plan or a run as a picture.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub use ::report::Subject;
use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use runner::PictureOptions;

use crate::input::{self, Loaded};

/// A page holds every task and edge, and a browser must hold the page.
const PAGE_TASKS: usize = 1_000_000;
const PAGE_EDGES: usize = 10_000_000;

#[derive(Debug, clap::Args)]
#[group(id = "pictures")]
pub struct Args {
    /// Write an interactive page (F.html) or the Gantt chart alone (F.svg); may be repeated
    #[arg(long, value_name = "F.html|F.svg", value_parser = PathBufValueParser::new().try_map(Report::new))]
    report: Vec<Report>,
    /// Write a Chrome trace, which ui.perfetto.dev opens
    #[arg(long, value_name = "F.json")]
    trace: Option<PathBuf>,
}

#[derive(Clone, Debug)]
struct Report {
    path: PathBuf,
    is_page: bool,
}

impl Report {
    fn new(path: PathBuf) -> Result<Self, &'static str> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("html" | "htm") => Ok(Self { path, is_page: true }),
            Some("svg") => Ok(Self { path, is_page: false }),
            _ => Err("the name must end in .html or .svg"),
        }
    }
}

impl Args {
    pub fn wants_page(&self) -> bool {
        self.report.iter().any(|report| report.is_page)
    }

    /// Refuses now what could not be written later, when a long run may lie in between.
    pub fn check(&self, input: &input::Args, loaded: &mut Loaded) -> Result<()> {
        let problem = &loaded.problem;
        let fits = problem.task_count() <= PAGE_TASKS && problem.edge_count() <= PAGE_EDGES;
        ensure!(
            fits || !self.wants_page(),
            "an HTML report holds at most {PAGE_TASKS} tasks and {PAGE_EDGES} edges; ask for an .svg"
        );
        self.check_paths(input)?;
        self.paths().try_for_each(|path| loaded.refuse_to_overwrite(path))
    }

    /// Refuses to write over another file that the command reads.
    pub fn check_apart_from(&self, file: &Path) -> Result<()> {
        let real = file.canonicalize().ok();
        let same = self.paths().find(|path| real.is_some() && path.canonicalize().ok() == real);
        same.map_or(Ok(()), |path| {
            bail!("will not overwrite {}, which this command also uses", path.display())
        })
    }

    /// What a run must know to give a picture, if one is asked for.
    pub fn picture_options(&self, input: &input::Args) -> Result<Option<PictureOptions>> {
        self.check_paths(input)?;
        let (files, with_commands) = (Vec::from_iter(self.paths().cloned()), self.wants_page());
        let limit = with_commands.then_some((PAGE_TASKS, PAGE_EDGES));
        Ok((!files.is_empty()).then_some(PictureOptions { files, with_commands, limit }))
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.report.iter().map(|report| &report.path).chain(&self.trace)
    }

    fn check_paths(&self, input: &input::Args) -> Result<()> {
        let mut taken = input.files();
        for path in self.paths() {
            let real = try_writing(path).with_context(|| format!("cannot write {}", path.display()))?;
            ensure!(
                !taken.contains(&real),
                "will not overwrite {}, which this command also uses",
                path.display()
            );
            taken.push(real);
        }
        Ok(())
    }

    /// Writes whatever was asked for.
    pub fn write(&self, input: &input::Args, subject: Subject<'_>) -> Result<()> {
        for Report { path, is_page } in &self.report {
            save(
                path,
                |out| if *is_page { subject.write_page(out, &input.file) } else { subject.write_svg(out) },
            )?;
        }
        self.trace.iter().try_for_each(|path| save(path, |out| subject.write_trace(out)))
    }
}

/// Opens a file for writing and leaves it as it was. Gives its real path.
fn try_writing(path: &Path) -> io::Result<PathBuf> {
    let found = fs::metadata(path).ok();
    // Closing a pipe would end its reader.
    if found.as_ref().is_some_and(|found| !found.is_file() && !found.is_dir()) {
        return Ok(path.into());
    }
    File::options().create(true).append(true).open(path)?;
    let real = path.canonicalize()?;
    if found.is_none() {
        fs::remove_file(&real)?;
    }
    Ok(real)
}

fn save(path: &Path, write: impl FnOnce(File) -> io::Result<()>) -> Result<()> {
    File::create(path).and_then(write).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("wrote {}", path.display());
    Ok(())
}
