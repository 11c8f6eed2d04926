//! Which rows a template gathers from, and the checks that none of them is lost.

use std::sync::{Arc, LazyLock};

use ledger::files::normal;
use pipeline::{Source, TaskSpec};
use rustc_hash::FxHashSet;
use tables::{
    Gather, Table, check_contradictions, check_partners, check_spellings, field_name, merged_order,
};
use taskgraph::TaskIndex;

use super::{Plan, Rows};
use crate::fill::{Filler, Place, is_optional, written};
use crate::items::{ItemSet, Kind, column, explain, has_fields};
use crate::template::Slot;
use crate::{Progress, Workflow, suggestion};

/// Sets to gather from, or the tasks to wait for.
enum Sources {
    Known(Vec<Arc<ItemSet>>),
    Later(Vec<TaskIndex>),
}

/// Plans one template of one entry.
pub(crate) struct Planner<'a> {
    pub workflow: &'a mut Workflow,
    pub progress: &'a dyn Progress,
    pub position: usize,
    pub template: &'a str,
    pub place: Place,
}

impl Planner<'_> {
    /// `at` is the template's position among those that may gather. The entry's items must be known.
    pub fn plan(mut self, at: usize) -> Result<Arc<Plan>, String> {
        static FIXED: LazyLock<Arc<Plan>> = LazyLock::new(|| Plan::Fixed.into());
        if !self.template.contains('{') && self.workflow.pipeline.skipped.is_empty() {
            return Ok(FIXED.clone());
        }
        if let Some(known) = self.workflow.gathers.plans.get(&(self.position, at)) {
            return Ok(known.clone());
        }
        let plan = Arc::new(self.work_out()?);
        if !matches!(*plan, Plan::Later(_)) {
            self.workflow.gathers.plans.insert((self.position, at), plan.clone());
        }
        Ok(plan)
    }

    fn work_out(&mut self) -> Result<Plan, String> {
        let template = self.template;
        if self.is_skipped()? {
            return Ok(Plan::Skipped);
        }
        let scope = self.workflow.scope(self.position, self.place);
        let own = self.workflow.entries[self.position].items.clone();
        if self.place == Place::Read && own.is_none() && scope.uses(template, Slot::is_whole_item) {
            return self.plan_items();
        }
        let fields = Vec::from_iter(scope.fields(template));
        let is_open = |field: &&str| own.as_ref().is_none_or(|own| !own.fixes(field));
        let open = Vec::from_iter(fields.iter().copied().filter(is_open));
        if open.is_empty() {
            return Ok(Plan::Fixed);
        }
        let sets = match self.sources(own.as_ref(), &open)? {
            Sources::Known(sets) => sets,
            Sources::Later(tasks) => return Ok(Plan::Later(tasks)),
        };
        let wrong = |error| format!("`{template}` cannot be gathered: {}", explain(error));
        let sources = Vec::from_iter(sets.iter().map(|set| set.rows.clone()));
        let gather = Gather::new(own.as_ref().map(|own| &own.rows), &sources, &open).map_err(wrong)?;
        if let Some(own) = &own
            && !sets.iter().all(|set| Arc::ptr_eq(set, own))
            && !self.workflow.has_old_items
        {
            for set in &sets {
                self.check_sheets(own, set, &open)?;
            }
            for rows in &sources {
                let check = check_contradictions(own.side(), rows, &fields);
                check.map_err(|error| wrong(error) + "; mend that, or give the columns different names")?;
            }
            if !is_optional(self.spec(), template) {
                let check = check_partners(&own.rows, &Vec::from_iter(sets.iter().map(|set| set.side())));
                check.map_err(|error| wrong(error) + "; add one, or leave the row out with `where`")?;
            }
        }
        Ok(Plan::Rows(Rows { gather, sources, open: open.into_iter().map(String::from).collect() }))
    }

    /// Refuses two sheets that miss each other by a spelling. They may be meant to fit together badly in other ways.
    fn check_sheets(&mut self, own: &ItemSet, writer: &ItemSet, open: &[&str]) -> Result<(), String> {
        if !matches!((own.kind, writer.kind), (Kind::Sheet(a), Kind::Sheet(b)) if a != b) {
            return Ok(());
        }
        let template = self.template;
        let doubt = if own.rows.shares_a_column_with(&writer.rows) {
            let Err(lonely) = check_partners(&writer.rows, &[own.side()]) else { return Ok(()) };
            if let Err(error) = check_spellings(own.side(), &writer.rows) {
                return Err(format!("`{template}` would leave rows out: {error}; spell them alike"));
            }
            format!("`{template}` leaves rows out: {lonely}")
        } else {
            let Some((ours, theirs)) = like_columns(&own.rows, &writer.rows, open) else { return Ok(()) };
            let sheets = format!("{} and {}", own.rows.name(), writer.rows.name());
            let doubt = format!(
                "`{template}` gives each task every file, as {sheets} share no column; if `{theirs}` is `{ours}`, `rename` it"
            );
            if is_word_of_the_other(ours, theirs) {
                return Err(doubt + ", and if not, `rename` it to something unlike that");
            }
            doubt
        };
        self.workflow.warnings.add("doubtful gathers", format!("task `{}`: {doubt}", self.spec().name));
        Ok(())
    }

    fn spec(&self) -> &TaskSpec {
        &self.workflow.pipeline.tasks[self.position]
    }

    /// Whether an entry has this very template as its name or an output, or writes a folder above it.
    fn is_written_by(&self, spec: &TaskSpec) -> bool {
        if self.place == Place::After {
            return spec.name == self.template;
        }
        let filler = Filler::of_params(&self.workflow.pipeline);
        let spelt = |text| normal(filler.fill(text), self.workflow.folder());
        let wanted = spelt(self.template);
        written(spec).any(|output| match wanted.strip_prefix(&*spelt(output)) {
            Some(rest) => rest.is_empty() || (rest.starts_with('/') && !rest.contains('{')),
            None => false,
        })
    }

    /// What an entry left behind before `when` took it out must not be read as if it were the user's.
    fn is_skipped(&self) -> Result<bool, String> {
        let pipeline = &self.workflow.pipeline;
        let Some(skipped) = pipeline.skipped.iter().find(|spec| self.is_written_by(spec)) else {
            return Ok(false);
        };
        if pipeline.tasks.iter().any(|spec| self.is_written_by(spec)) {
            return Ok(false);
        }
        if self.place == Place::After || is_optional(self.spec(), self.template) {
            return Ok(true);
        }
        Err(format!(
            "only `{}` writes its input `{}`, and that entry's `when` does not hold; \
             give this one a `when` too, or make the input `optional`",
            skipped.name, self.template
        ))
    }

    /// The sets of the entries that fan out and write the template.
    fn writers(&self) -> Sources {
        let mut sets = Vec::new();
        let mut later = Vec::new();
        for (spec, entry) in self.workflow.pipeline.tasks.iter().zip(&self.workflow.entries) {
            if spec.each().is_some() && self.is_written_by(spec) {
                match &entry.items {
                    Some(set) => sets.push(set.clone()),
                    None => later.extend(entry.stand_in),
                }
            }
        }
        if later.is_empty() { Sources::Known(sets) } else { Sources::Later(later) }
    }

    fn plan_items(&self) -> Result<Plan, String> {
        match self.writers() {
            Sources::Later(tasks) => Ok(Plan::Later(tasks)),
            Sources::Known(sets) if sets.is_empty() => Err(format!(
                "no task has the output `{}`; add `each`, or use `*` for any item",
                self.template
            )),
            Sources::Known(sets) => {
                let order = merged_order(&Vec::from_iter(sets.iter().map(|set| set.items.clone())));
                Ok(Plan::Items(sets, order))
            }
        }
    }

    /// Values come from the entries that write the path, else the task's own set, else the only set that has them.
    fn sources(&mut self, own: Option<&Arc<ItemSet>>, open: &[&str]) -> Result<Sources, String> {
        let has_all = |set: &Arc<ItemSet>| open.iter().all(|field| set.rows.column(field).is_some());
        match self.writers() {
            Sources::Known(sets) if sets.is_empty() || !sets.iter().all(has_all) => {}
            writers => return Ok(writers),
        }
        if let Some(own) = own.filter(|own| has_all(own)) {
            return Ok(Sources::Known(vec![own.clone()]));
        }
        let mut later = Vec::new();
        let sets = self.known_sets(&mut later)?;
        let mut fitting = sets.iter().filter(|(_, set)| has_all(set));
        let Some((name, first)) = fitting.next() else {
            return if later.is_empty() {
                Err(self.why_none_fits(own, &sets, open))
            } else {
                Ok(Sources::Later(later))
            };
        };
        let own_rows = own.map(|own| &own.rows);
        let gather =
            |set: &ItemSet| Gather::new(own_rows, std::slice::from_ref(&set.rows), open).map_err(explain);
        let rows_of_tasks = own.map_or(vec![Vec::new()], |own| own.iter().map(|item| item.rows()).collect());
        for (other_name, other) in fitting {
            let [a, b] = [gather(first)?, gather(other)?];
            if rows_of_tasks.iter().any(|rows| a.of(rows) != b.of(rows)) {
                return Err(format!(
                    "`{}` could take its values from {name} or from {other_name}; \
                     spell it as the task that writes it does, or give this task an `each`",
                    self.template
                ));
            }
        }
        Ok(Sources::Known(vec![first.clone()]))
    }

    fn why_none_fits(
        &self,
        own: Option<&Arc<ItemSet>>,
        sets: &[(String, Arc<ItemSet>)],
        open: &[&str],
    ) -> String {
        let template = self.template;
        let tables =
            Vec::from_iter(own.into_iter().chain(sets.iter().map(|(_, set)| set)).map(|set| &set.rows));
        let Some(field) = open.iter().find(|field| tables.iter().all(|table| table.column(field).is_none()))
        else {
            return format!("no one set of items has all the fields of `{template}`; `join` makes one");
        };
        if (own.is_some() || tables.len() == 1)
            && let Err(cause) = column(tables[0], field)
        {
            return cause;
        }
        let hint = suggestion(field, tables.iter().flat_map(|table| table.columns()));
        format!("no set of items has the field `{field}` of `{template}`{hint}")
    }

    /// Each set with fields that is known, as a message names it. Adds the tasks that the others wait for to `later`.
    fn known_sets(&mut self, later: &mut Vec<TaskIndex>) -> Result<Vec<(String, Arc<ItemSet>)>, String> {
        let pipeline = self.workflow.pipeline.clone();
        let mut sets = Vec::new();
        let mut loader = self.workflow.loader();
        for (at, (name, items)) in
            pipeline.items.iter().enumerate().filter(|it| has_fields(&pipeline, &it.1.1))
        {
            let mut writers = loader.writers(items, self.position)?;
            writers.retain(|&writer| !self.progress.is_done(writer) && !loader.sets.named.contains_key(&at));
            if writers.is_empty() {
                sets.push((format!("the set `{name}`"), loader.load_named(name, self.position)?));
            }
            later.extend(writers);
        }
        for (spec, entry) in pipeline.tasks.iter().zip(&self.workflow.entries) {
            let adds_nothing = spec.each().is_none_or(|items| {
                matches!(items.source, Source::Named(_))
                    && items.joins.is_empty()
                    && items.grid.is_empty()
                    && items.rename.is_empty()
            });
            match &entry.items {
                _ if !entry.has_fields || adds_nothing => {}
                Some(set) => sets.push((format!("the items of `{}`", spec.name), set.clone())),
                None => later.extend(entry.stand_in),
            }
        }
        Ok(sets)
    }
}

/// A column of `own` whose values are all among those of one of the writer's `open` fields.
fn like_columns<'a>(own: &'a Table, writer: &Table, open: &[&'a str]) -> Option<(&'a str, &'a str)> {
    open.iter().find_map(|&field| {
        let column = writer.column(field)?;
        let values = FxHashSet::from_iter(writer.rows().map(|row| row.cell(column)));
        let is_like =
            |&(at, _): &(usize, &str)| own.len() > 1 && own.rows().all(|row| values.contains(row.cell(at)));
        own.columns().enumerate().find(is_like).map(|(_, name)| (name, field))
    })
}

/// Whether one column's name is a word of the other's, as `sample` is of `Sample ID`.
fn is_word_of_the_other(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(field_name);
    first.split('_').any(|word| word == second) || second.split('_').any(|word| word == first)
}
