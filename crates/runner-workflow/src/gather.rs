//! A placeholder that a task's own item does not fix, in `inputs`, `deps` or `after`, stands for many values.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{check_cells, written};
use super::items::{Item, Table};
use super::sources::{each_of, has_fields};
use super::{Place, Slot, TaskIndex, Workflow, suggestion};
use ledger::files::normal;

/// The rows of one table that give a template distinct values, grouped by the fields that a reader fixes.
#[derive(Debug)]
pub struct Gather {
    table: Arc<Table>,
    fixed: Vec<String>,
    groups: FxHashMap<Vec<Arc<str>>, Vec<usize>>,
}

impl Gather {
    /// `open` has the fields that the template needs, or is empty if it needs whole items.
    fn new(table: Arc<Table>, own: &[String], open: &[&str], path: Option<&str>) -> Result<Self, String> {
        let open: Vec<_> = open.iter().map(|field| table.known_column(field)).collect::<Result<_, _>>()?;
        if let Some(path) = path {
            open.iter().try_for_each(|&column| check_cells(&table, column, path))?;
        }
        let (fixed, columns): (Vec<_>, Vec<_>) =
            own.iter().filter_map(|field| Some((field.clone(), table.column(field)?))).unzip();
        let (mut groups, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        for item in table.items() {
            let cells =
                |columns: &[usize]| Vec::from_iter(columns.iter().map(|&at| item.cells()[at].clone()));
            if open.is_empty() || seen.insert((cells(&columns), cells(&open))) {
                groups.entry(cells(&columns)).or_default().push(item.row);
            }
        }
        Ok(Self { table, fixed, groups })
    }

    /// The items that agree with a reader's own.
    pub fn items(&self, own: Option<Item<'_>>) -> impl ExactSizeIterator<Item = Item<'_>> + use<'_> {
        let key: Vec<_> = self.fixed.iter().filter_map(|field| own?.field(field).cloned()).collect();
        self.groups
            .get(&key)
            .map_or(&[][..], Vec::as_slice)
            .iter()
            .map(|&row| Item { table: &self.table, row })
    }
}

pub enum Gathered {
    /// The task's own item fixes everything.
    Nothing,
    From(Arc<[Gather]>),
    /// The values are known once these tasks are done.
    Later(Vec<TaskIndex>),
}

/// Tables to gather from, or the tasks to wait for.
type Tables = Result<Vec<Arc<Table>>, Vec<TaskIndex>>;

impl Workflow {
    pub fn gather(&mut self, task: TaskIndex, template: &str, place: Place) -> Result<Gathered, String> {
        if !template.contains('{') {
            return Ok(Gathered::Nothing);
        }
        let (scope, own) = (self.scope(self.family(task), place), self.item(task));
        let open = scope.slots(template).filter_map(|(slot, _)| match slot {
            Slot::Field(name) if own.is_none_or(|own| own.field(name).is_none()) => Some(name),
            _ => None,
        });
        let open: Vec<_> = open.collect();
        let needs_items = place == Place::Read && own.is_none() && scope.uses(template, Slot::is_whole_item);
        if open.is_empty() && !needs_items {
            return Ok(Gathered::Nothing);
        }
        let key = (self.position(task), template.to_owned());
        if let Some(known) = self.gathers.get(&key) {
            return Ok(Gathered::From(known.clone()));
        }
        let fields = own.map_or(Vec::new(), |own| own.table.fields.clone());
        let tables = match needs_items {
            true => self.tables_of_writers(template, place, true),
            false => self.tables_with(task, template, place, &open, &fields)?,
        };
        let tables = match tables {
            Ok(tables) if tables.is_empty() => {
                return Err(format!(
                    "no task has the output `{template}`; add `each`, or use `*` for any item"
                ));
            }
            Ok(tables) => tables,
            Err(tasks) => return Ok(Gathered::Later(tasks)),
        };
        let (open, path) =
            (if needs_items { &[] } else { &open[..] }, (place == Place::Read).then_some(template));
        let gathers: Result<Arc<[_]>, _> =
            tables.into_iter().map(|it| Gather::new(it, &fields, open, path)).collect();
        Ok(Gathered::From(self.gathers.entry(key).or_insert(gathers?).clone()))
    }

    /// The items, or the rows behind them, of the entries that list this very template as an output or name.
    fn tables_of_writers(&self, template: &str, place: Place, as_items: bool) -> Tables {
        let spelt = |text| normal(self.fill_params(text), self.folder());
        let (wanted, mut tables, mut later) = (spelt(template), Vec::new(), Vec::new());
        for (spec, family) in
            self.pipeline.tasks.iter().zip(&self.families).filter(|it| super::fans_out(it.0))
        {
            let writes_it = match place {
                Place::After => spec.name == template,
                _ => written(spec).any(|output| spelt(output) == wanted),
            };
            match &family.items {
                _ if !writes_it => {}
                Some(set) => tables.push(if as_items { set.items.clone() } else { set.rows.clone() }),
                None => later.extend(family.stand_in),
            }
        }
        if later.is_empty() { Ok(tables) } else { Err(later) }
    }

    /// Values come from the entry that writes the path, else the task's own set, else the only set that has them.
    fn tables_with(
        &mut self,
        task: TaskIndex,
        template: &str,
        place: Place,
        open: &[&str],
        fixed: &[String],
    ) -> Result<Tables, String> {
        let has_all = |table: &Arc<Table>| open.iter().all(|field| table.column(field).is_some());
        let own = self.family(task).items.as_ref().map(|set| set.rows.clone());
        let written = match self.tables_of_writers(template, place, false) {
            Ok(tables) => tables,
            later => return Ok(later),
        };
        // A writer that knows none of the task's fields cannot tell which of its items agree with them.
        let can_agree = |table: &Arc<Table>| fixed.iter().any(|field| table.column(field).is_some());
        match own.clone().filter(has_all) {
            Some(own) if !written.iter().any(can_agree) => return Ok(Ok(vec![own])),
            _ if !written.is_empty() => return Ok(Ok(written)),
            _ => {}
        }
        let (sets, later) = self.known_sets(task)?;
        let mut fitting: Vec<_> = sets.iter().filter(|(_, table)| has_all(table)).collect();
        fitting.dedup_by(|a, b| (&a.1.fields, &a.1.cells) == (&b.1.fields, &b.1.cells));
        match &fitting[..] {
            [] if !later.is_empty() => Ok(Err(later)),
            [(_, only)] => Ok(Ok(vec![only.clone()])),
            [] => {
                let tables = || own.iter().chain(sets.iter().map(|(_, table)| table));
                let Some(field) =
                    open.iter().find(|field| tables().all(|table| table.column(field).is_none()))
                else {
                    return Err(format!("no one set of items has all the fields of `{template}`"));
                };
                if let Some(table) = own.as_ref().or(tables().next().filter(|_| sets.len() == 1)) {
                    table.known_column(field)?;
                }
                let known = tables().flat_map(|table| table.fields.iter().map(String::as_str));
                Err(format!(
                    "no set of items has the field `{field}` of `{template}`{}",
                    suggestion(field, known)
                ))
            }
            [(a, _), (b, _), ..] => Err(format!(
                "`{template}` could take its values from {a} or from {b}; \
                 spell it as the task that writes it does, or give this task an `each`"
            )),
        }
    }

    /// Each set with fields that is known, as a message names it, and the tasks that the others wait for.
    #[expect(clippy::type_complexity, reason = "it has one caller")]
    fn known_sets(&mut self, task: TaskIndex) -> Result<(Vec<(String, Arc<Table>)>, Vec<TaskIndex>), String> {
        let (pipeline, mut sets, mut later) = (self.pipeline.clone(), Vec::new(), Vec::new());
        for (set, (name, items)) in
            pipeline.items.iter().enumerate().filter(|it| has_fields(&pipeline, &it.1.1))
        {
            let mut writers = self.writers_of_items(items, self.position(task))?;
            writers.retain(|&writer| !self[writer].state.is_done() && !self.sets.contains_key(&set));
            match writers.is_empty() {
                true => sets.push((
                    format!("the set `{name}`"),
                    self.load_named(set, self.position(task))?.rows.clone(),
                )),
                false => later.append(&mut writers),
            }
        }
        for (position, spec) in pipeline.tasks.iter().enumerate().filter(|it| self.families[it.0].has_fields)
        {
            let is_named = |items: &pipeline::Items| matches!(items.source, pipeline::Source::Named(_));
            match &self.families[position].items {
                _ if each_of(&pipeline, position).as_deref().is_some_and(is_named) => {}
                Some(set) => sets.push((format!("the items of `{}`", spec.name), set.rows.clone())),
                None => later.extend(self.families[position].stand_in),
            }
        }
        Ok((sets, later))
    }
}
