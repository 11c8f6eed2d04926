//! Where a set's items come from, and which tasks must end before they can be known.

use std::borrow::Cow;
use std::sync::Arc;

use pipeline::{Each, Items, Pipeline, Source};
use rustc_hash::FxHashSet;

use super::check::{read, templates};
use super::items::{ItemSet, Table, check_size, size, values};
use super::matching::Match;
use super::outline::Outline;
use super::{InputFiles, Place, Scope, Slot, TaskIndex, Workflow, sheet, suggestion, type_of};
use ledger::files::{FileId, Origin, Stat, compile, normal, split};
use ledger::state::record::key;

/// A sheet with a row for each of the most tasks there can be is smaller than this.
const LARGEST_SHEET: u64 = 4 << 30;

/// The set of `[items]` that a name stands for, with its position.
fn named<'a>(pipeline: &'a Pipeline, name: &str) -> Result<(usize, &'a Items), String> {
    let position = pipeline.items.iter().position(|(known, _)| known == name).ok_or_else(|| {
        let known = pipeline.items.iter().map(|(known, _)| known.as_str());
        format!("[items] has no set `{name}`{}", suggestion(name, known))
    })?;
    Ok((position, &pipeline.items[position].1))
}

/// The source at the end of a chain of names.
pub fn root<'a>(pipeline: &'a Pipeline, mut items: &'a Items) -> Result<&'a Source, String> {
    for _ in 0..=pipeline.items.len() {
        let Source::Named(name) = &items.source else { return Ok(&items.source) };
        items = named(pipeline, name)?.1;
    }
    Err("the sets of [items] name each other in a circle".into())
}

pub fn has_fields(pipeline: &Pipeline, items: &Items) -> bool {
    root(pipeline, items).is_ok_and(|source| !matches!(source, Source::Plain(_)))
}

/// The `each` of the entry at a position, in one form.
pub fn each_of(pipeline: &Pipeline, position: usize) -> Option<Cow<'_, Items>> {
    let spec = &pipeline.tasks[position];
    spec.each().map(Cow::Borrowed)
}

/// What a source reads from the disk.
pub enum OnDisk {
    Pattern(String),
    Sheet(String),
}

impl Workflow {
    pub fn on_disk(&self, items: &Items) -> Result<Option<OnDisk>, String> {
        let source = root(&self.pipeline, items)?;
        if let Source::Plain(Each::Glob(text)) | Source::Match(text) | Source::Sheet(text) = source {
            let scope = Scope { params: !self.pipeline.params.is_empty(), ..Scope::default() };
            for (slot, _) in scope.slots(text) {
                if let Slot::Param(name) = slot {
                    self.check_param(name)?;
                }
            }
        }
        let normal = |text: Cow<'_, str>| normal(text, self.folder()).into_owned();
        Ok(match source {
            Source::Plain(Each::Glob(pattern)) => Some(OnDisk::Pattern(normal(self.fill_params(pattern)))),
            Source::Match(template) => Some(OnDisk::Pattern(self.matcher(template).pattern())),
            Source::Sheet(path) => Some(OnDisk::Sheet(normal(self.fill_params(path)))),
            _ => None,
        })
    }

    fn matcher(&self, template: &str) -> Match {
        Match::new(&normal(self.fill_params(template), self.folder()))
    }

    /// A set with no items but their fields, if a `match` tells those before any file is there.
    pub fn fields_of_match(&self, items: &Items) -> Result<Option<ItemSet>, String> {
        let set = match (&items.source, root(&self.pipeline, items)?) {
            (Source::Named(name), _) => self.fields_of_match(named(&self.pipeline, name)?.1)?,
            (_, Source::Match(template)) => {
                Some(ItemSet::whole(Arc::new(self.matcher(template).table(Vec::new()))))
            }
            _ => None,
        };
        set.map(|set| set.narrowed(items, |value| self.fill_params(value))).transpose()
    }

    /// The tasks that may write what a set is read from, for the entry at `position`.
    pub fn writers_of_items(&mut self, items: &Items, position: usize) -> Result<Vec<TaskIndex>, String> {
        let (mut outputs, outline, is_sheet) = match self.on_disk(items)? {
            None => return Ok(Vec::new()),
            Some(OnDisk::Sheet(path)) => {
                let (path, mut outputs) = (self.files.path(&path), Vec::new());
                let file = self.reach(path, &mut outputs);
                (outputs, Outline::exact(self.files.name(file)), true)
            }
            Some(OnDisk::Pattern(pattern)) => {
                compile(&pattern)?;
                let mut outputs = self.files.matches(&pattern, self.files.now())?.passed;
                // A wildcard that merely reaches into what a task below makes leaves that out.
                outputs.retain(|&output| self.is_above(output, position) && self.may_be_folder(output));
                let folder = self.files.path(fixed_folder(&pattern));
                self.reach(folder, &mut outputs);
                (outputs, self.outline(&pattern), false)
            }
        };
        outputs.sort_unstable();
        outputs.dedup();
        let writers = outputs.iter().filter_map(|&output| Some(self.files.declared(output)?.writer));
        let unknown = self.unknown.iter().filter(|unknown| {
            (is_sheet || self.position(unknown.stand_in) < position)
                && unknown.writes.iter().any(|written| written.may_touch(&outline))
        });
        let writers = writers.chain(unknown.map(|unknown| unknown.stand_in));
        Ok(writers.filter(|&task| self.position(task) != position).collect())
    }

    pub fn is_above(&self, output: FileId, position: usize) -> bool {
        self.files.declared(output).is_some_and(|output| self.position(output.writer) < position)
    }

    /// Whether an output is a folder, or is not there yet and is named like one.
    pub fn may_be_folder(&mut self, output: FileId) -> bool {
        let target = self.files.follow(output.shortest_path(), &mut Vec::new());
        self.files.declared(output).is_some_and(|output| output.is_folder)
            || (self.files.stat_or_temp(target))
                .map_or_else(|| !split(self.files.name(output)).1.contains('.'), Stat::is_folder)
    }

    /// The outline of a pattern, with its fixed folder under that folder's shortest path.
    pub fn outline(&mut self, pattern: &str) -> Outline {
        let spelt = fixed_folder(pattern);
        let rest = if spelt == "." { pattern } else { pattern[spelt.len()..].trim_start_matches('/') };
        let path = self.files.path(spelt);
        let folder = self.files.follow(path, &mut Vec::new());
        Outline::of_pattern(&ledger::files::join(self.files.name(folder), rest))
    }

    /// Works out a set from the disk as it is, for the entry at `position`.
    pub fn load(&mut self, items: &Items, position: usize) -> Result<ItemSet, String> {
        check_size(size(&items.source).unwrap_or(0), 0)?;
        let pipeline = self.pipeline.clone();
        let fill = |values: Vec<String>| {
            Vec::from_iter(values.iter().map(|value| self.fill_params(value).into_owned()))
        };
        let table = match (&items.source, self.on_disk(items)?) {
            (Source::Named(name), _) => {
                let set = self.load_named(named(&pipeline, name)?.0, position)?;
                return set.narrowed(items, |value| self.fill_params(value));
            }
            (Source::Grid(axes), _) => {
                Table::grid(axes.iter().map(|(field, each)| (field.clone(), fill(values(each)))).collect())
            }
            (Source::Tables(tables), _) => Table::of_tables(tables, |value| self.fill_params(value))?,
            (_, Some(OnDisk::Sheet(path))) => self.read_sheet(&path)?,
            (source, Some(OnDisk::Pattern(pattern))) => {
                let mut paths = self.files.matches(&pattern, self.files.now())?.paths;
                paths.retain(|path| !self.is_no_item(path, position, &pattern));
                match source {
                    Source::Match(template) => self.matcher(template).table(paths),
                    _ => Table { are_paths: true, ..Table::plain(paths) },
                }
            }
            (Source::Plain(each), None) => Table::plain(fill(values(each))),
            _ => return Err("this release does not know its kind of `each`".into()),
        };
        ItemSet::whole(Arc::new(table)).narrowed(items, |value| self.fill_params(value))
    }

    pub fn load_named(&mut self, set: usize, position: usize) -> Result<Arc<ItemSet>, String> {
        if let Some(known) = self.sets.get(&set) {
            return Ok(known.clone());
        }
        let pipeline = self.pipeline.clone();
        let loaded = Arc::new(self.load(&pipeline.items[set].1, position)?);
        self.sets.insert(set, loaded.clone());
        Ok(loaded)
    }

    fn read_sheet(&mut self, name: &str) -> Result<Table, String> {
        let (path, location) = (self.files.path(name), self.files.location(name));
        let bytes = match location.metadata() {
            Ok(found) if found.len() > LARGEST_SHEET => Err(std::io::Error::other("it is larger than 4 GiB")),
            _ => std::fs::read(location),
        };
        let bytes = bytes.map_err(|error| format!("cannot read the sheet {name}: {error}"))?;
        let file = self.files.file(path);
        self.files.mark_named(file);
        self.sheets.insert(file);
        sheet::read(&bytes, path, name, &used_fields(&self.pipeline))
    }

    /// Whether a file that a pattern finds is a product: of the entry itself, of one below it, or in
    /// version 2 of a task that is gone. The first run would not have found it, so no run does.
    pub fn is_no_item(&mut self, path: &str, position: usize, pattern: &str) -> bool {
        let file = self.files.find(path);
        let made = self.files.made(file).copied().filter(|made| {
            made.maker.pipeline == self.origin.pipeline
                && !matches!(made.origin, Origin::Edited | Origin::Beside)
        });
        let Some((output, declared)) = self.files.covering(file) else {
            if self.is_version_2() && made.is_some_and(|made| made.stamp.stat.is_folder()) {
                return self.is_unclaimed(file) && self.holds_only_products(path);
            }
            let mut own_or_below = self.pipeline.tasks[position.min(self.pipeline.tasks.len())..].iter();
            return self.lookups.products.get(&file).is_some_and(|&maker| maker >= position)
                || made.is_some_and(|made| {
                    self.is_version_2()
                        || (made.origin != Origin::Adopted
                            && own_or_below.any(|spec| key(type_of(spec)) == made.maker.task_type))
                });
        };
        let folder = self.files.path(fixed_folder(pattern));
        let folder = self.files.follow(folder, &mut Vec::new());
        if self.position(declared.writer) < position
            || self.files.upwards(folder).any(|above| above == output)
        {
            let is_gone = if self.is_folder(file) { self.is_unclaimed(file) } else { self.is_leftover(file) };
            return self.is_version_2() && (is_gone || self.is_stray(file));
        }
        (output == file || made.is_some()) && !self.edits(declared.writer, output)
    }

    fn holds_only_products(&mut self, folder: &str) -> bool {
        let path = self.files.path(folder);
        let is_product =
            |workflow: &Self, file: Option<FileId>| file.is_some_and(|file| workflow.is_unclaimed(file));
        let view = self.view(InputFiles::Path(path), self.files.now());
        view.is_ok_and(|view| view.members.iter().all(|member| is_product(self, member.file)))
    }

    /// Whether a task names one of its outputs as its item or an input.
    fn edits(&mut self, task: TaskIndex, output: FileId) -> bool {
        let inputs = read(self.spec(task)).map(|input| self.fill(task, input, Place::Read).into_owned());
        let paths: Vec<_> =
            inputs.chain(self.item(task).and_then(|item| item.path()).map(Into::into)).collect();
        paths.iter().any(|text| {
            let path = self.path(text);
            self.files.file(path) == output
        })
    }
}

/// The folder that a pattern names before its first wildcard.
fn fixed_folder(pattern: &str) -> &str {
    split(pattern.split(['*', '?', '[']).next().unwrap_or_default()).0
}

/// Every field that a pipeline asks for.
fn used_fields(pipeline: &Pipeline) -> Vec<&str> {
    let scope = Scope { fields: true, ..Scope::default() };
    let slots = pipeline.tasks.iter().flat_map(templates).flat_map(|(template, _)| scope.slots(template));
    let placed = slots.filter_map(|(slot, _)| if let Slot::Field(name) = slot { Some(name) } else { None });
    let sets = pipeline.tasks.iter().filter_map(|spec| spec.extras().items.as_ref());
    let sets = sets.chain(pipeline.items.iter().map(|(_, items)| items));
    let chosen = sets.flat_map(|items| items.by.iter().chain(items.filter.iter().map(|it| &it.name)));
    Vec::from_iter(FxHashSet::from_iter(placed.chain(chosen.map(String::as_str))))
}
