//! Reading a set's sources from the disk, and the tasks that must end before that can be done.

use std::sync::Arc;

use ledger::files::{FileId, compile, normal};
use pipeline::{Items, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use tables::Table;
use taskgraph::TaskIndex;

use super::build::{self, Start};
use super::matching::Match;
use super::sources::{OnDisk, named, on_disk, used_fields};
use super::{ItemSet, Kind};
use crate::disk::fixed_folder;
use crate::fill::{Place, read};
use crate::outline::Outline;
use crate::{Disk, InputFiles, Warnings};

/// A sheet with a row for each of the most tasks there can be is smaller than this.
const LARGEST_SHEET: u64 = 4 << 30;

/// What has been loaded.
#[derive(Debug, Default)]
pub(crate) struct Sets {
    /// The sets of `[items]`, by position.
    pub named: FxHashMap<usize, Arc<ItemSet>>,
    sheets: FxHashMap<FileId, Table>,
    /// Files that a pattern found, each with the position of the entry further down that makes it.
    pub products: FxHashMap<FileId, usize>,
}

impl Sets {
    /// Drops what was read from files that a task may yet write.
    pub fn forget(&mut self) {
        self.named.clear();
        self.sheets.clear();
    }
}

pub(crate) struct Loader<'a> {
    pub disk: Disk<'a>,
    pub sets: &'a mut Sets,
    pub sheets: &'a mut FxHashSet<FileId>,
    pub warnings: &'a mut Warnings,
}

impl Loader<'_> {
    pub fn on_disk(&self, items: &Items) -> Result<Vec<OnDisk>, String> {
        on_disk(&self.disk.tasks.pipeline, items, self.disk.tasks.folder())
    }

    /// The tasks that may write what a set is read from, for the entry at `position`.
    pub fn writers(&mut self, items: &Items, position: usize) -> Result<Vec<TaskIndex>, String> {
        let tasks = self.disk.tasks;
        let mut writers = Vec::new();
        for source in self.on_disk(items)? {
            let mut outputs = Vec::new();
            let outline = self.reach(&source, position, &mut outputs)?;
            writers
                .extend(outputs.iter().filter_map(|&output| Some(self.disk.files.declared(output)?.writer)));
            let is_sheet = matches!(source, OnDisk::Sheet(_));
            writers.extend(
                tasks.may_write(&outline).filter(|&task| is_sheet || tasks.position(task) < position),
            );
        }
        writers.retain(|&task| tasks.position(task) != position);
        writers.sort_unstable();
        writers.dedup();
        Ok(writers)
    }

    /// Adds the outputs that reading a source would meet, and gives its outline.
    fn reach(
        &mut self,
        source: &OnDisk,
        position: usize,
        outputs: &mut Vec<FileId>,
    ) -> Result<Outline, String> {
        let disk = &mut self.disk;
        match source {
            OnDisk::Sheet(path) => {
                let path = disk.files.path(path);
                let file = disk.reach(path, outputs);
                Ok(Outline::exact(disk.files.name(file)))
            }
            OnDisk::Pattern(pattern) => {
                compile(pattern)?;
                let passed = disk.files.matches(pattern, disk.files.now())?.passed;
                // A wildcard that merely reaches into what a task below makes leaves that out.
                outputs.extend(
                    passed.into_iter().filter(|&it| disk.is_above(it, position) && disk.may_be_folder(it)),
                );
                let folder = disk.files.path(fixed_folder(pattern));
                disk.reach(folder, outputs);
                Ok(disk.outline(pattern))
            }
        }
    }

    /// Works out a set from the disk as it is, for the entry at `position`. [`Self::on_disk`] must have accepted it.
    pub fn load(&mut self, items: &Items, position: usize) -> Result<Arc<ItemSet>, String> {
        let start = match &items.source {
            Source::Named(name) => {
                let set = self.load_named(name, position)?;
                if *items == Items::from(items.source.clone()) {
                    return Ok(set);
                }
                Start::from_set(&set)
            }
            _ => self.start(items, position)?,
        };
        let joined = items.joins.iter().map(|join| self.load_named(&join.items, position));
        let joined = joined.collect::<Result<Vec<_>, _>>()?;
        start.finish(items, &joined).map(Arc::new)
    }

    pub fn load_named(&mut self, name: &str, position: usize) -> Result<Arc<ItemSet>, String> {
        let (at, items) = named(&self.disk.tasks.pipeline, name)?;
        if let Some(known) = self.sets.named.get(&at) {
            return Ok(known.clone());
        }
        let loaded = self.load(items, position)?;
        self.sets.named.insert(at, loaded.clone());
        Ok(loaded)
    }

    fn start(&mut self, items: &Items, position: usize) -> Result<Start, String> {
        Ok(match (&items.source, OnDisk::of(&items.source, self.disk.tasks.folder())) {
            (_, Some(OnDisk::Sheet(path))) => {
                Start::new(self.read_sheet(&path)?, Kind::Sheet(self.disk.files.path(&path)))
            }
            (source, Some(OnDisk::Pattern(pattern))) => {
                let mut paths = self.disk.files.matches(&pattern, self.disk.files.now())?.paths;
                paths.retain(|path| !self.is_no_item(path, position, &pattern));
                let table = match source {
                    Source::Match(template) => self.matcher(template).table(paths),
                    _ => Table::of_labels(paths.iter().collect()),
                };
                Start::new(table, Kind::Paths)
            }
            (Source::Grid(axes), _) => Start::new(build::grid(None, axes)?, Kind::Tables),
            (Source::Tables(tables), _) => Start::new(build::of_tables(tables, &items.fill)?, Kind::Tables),
            (Source::Plain(each), _) => Start::new(Table::of_labels(build::values(each)?), Kind::Values),
            (Source::Named(_) | Source::Sheet(_) | Source::Match(_), None) => {
                unreachable!("these are read above")
            }
        })
    }

    fn matcher(&self, template: &str) -> Match {
        Match::new(&normal(template.into(), self.disk.tasks.folder()))
    }

    /// A set with no items but their fields, if a `match` tells those before any file is there.
    pub fn fields_of_match(&mut self, items: &Items) -> Result<Option<ItemSet>, String> {
        let start = match &items.source {
            _ if !items.joins.is_empty() => None,
            Source::Named(name) => {
                self.fields_of_match(named(&self.disk.tasks.pipeline, name)?.1)?.as_ref().map(Start::from_set)
            }
            Source::Match(template) => {
                Some(Start::new(self.matcher(template).table(Vec::new()), Kind::Paths))
            }
            _ => None,
        };
        start.map(|start| start.finish(items, &[])).transpose()
    }

    fn read_sheet(&mut self, name: &str) -> Result<Table, String> {
        let file = self.disk.files.find(name);
        if let Some(known) = self.sets.sheets.get(&file) {
            return Ok(known.clone());
        }
        let location = self.disk.files.location(name);
        let bytes = match location.metadata() {
            Ok(found) if !found.is_file() => Err(std::io::Error::other("it is not a file")),
            Ok(found) if found.len() > LARGEST_SHEET => Err(std::io::Error::other("it is larger than 4 GiB")),
            _ => std::fs::read(location),
        };
        let bytes = bytes.map_err(|error| format!("cannot read the sheet {name}: {error}"))?;
        self.disk.files.mark_named(file);
        self.sheets.insert(file);
        let sheet = tables::sheet::read(&bytes, name, &used_fields(&self.disk.tasks.pipeline));
        let sheet = sheet.map_err(|error| error.to_string())?;
        let skipped = match sheet.notes[..] {
            [] => None,
            [only] => Some(format!("1 row that begins with # is skipped: row {only}")),
            [first, ..] => {
                Some(format!("{} rows that begin with # are skipped, from row {first} on", sheet.notes.len()))
            }
        };
        if let Some(skipped) = skipped {
            self.warnings.add("sheets with skipped rows", format!("{name}: {skipped}"));
        }
        self.sets.sheets.insert(file, sheet.table.clone());
        Ok(sheet.table)
    }

    /// Whether a file that a pattern finds is a product: of the entry itself, of one below it, or of a task
    /// that is gone. The first run would not have found it, so no run does.
    pub fn is_no_item(&mut self, path: &str, position: usize, pattern: &str) -> bool {
        let disk = &mut self.disk;
        let file = disk.files.find(path);
        let made = disk.files.made(file).copied().filter(|made| disk.leftovers().is_product(made));
        let Some((output, declared)) = disk.files.covering(file) else {
            if made.is_some_and(|made| made.stamp.stat.is_folder()) {
                return disk.leftovers().is_unclaimed(file) && self.holds_only_products(path);
            }
            return made.is_some() || self.sets.products.get(&file).is_some_and(|&maker| maker >= position);
        };
        let folder = disk.files.path(fixed_folder(pattern));
        let folder = disk.files.follow(folder, &mut Vec::new());
        if disk.is_above(output, position) || disk.files.upwards(folder).any(|above| above == output) {
            let is_gone = if disk.is_folder(file) {
                disk.leftovers().is_unclaimed(file)
            } else {
                disk.leftovers().is_leftover(file)
            };
            return is_gone || disk.leftovers().is_stray(file);
        }
        (output == file || made.is_some()) && !self.edits(declared.writer, output)
    }

    fn holds_only_products(&mut self, folder: &str) -> bool {
        let path = self.disk.files.path(folder);
        let now = self.disk.files.now();
        let view = self.disk.viewer().view(InputFiles::Path(path), now);
        view.is_ok_and(|view| {
            view.members.iter().all(|it| it.file.is_some_and(|file| self.disk.leftovers().is_unclaimed(file)))
        })
    }

    /// Whether a task names one of its outputs as its item or an input.
    fn edits(&mut self, task: TaskIndex, output: FileId) -> bool {
        let tasks = self.disk.tasks;
        let inputs = read(tasks.spec(task)).map(|input| tasks.filler(task, Place::Read).fill(input));
        let item = tasks.item(task).and_then(|item| item.path());
        inputs.chain(item.map(Into::into)).any(|text| {
            let path = self.disk.path(&text);
            self.disk.files.file(path) == output
        })
    }
}
