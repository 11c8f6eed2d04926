//! A gathered field in a command: one value for each file, in the order of the files.

use rustc_hash::FxHashMap;
use tables::{Found, Gather, are_alike};
use taskgraph::TaskIndex;

use super::{Gathers, Plan};
use crate::fill::{Place, command_texts, gathering, is_optional};
use crate::items::{Item, explain};
use crate::tasks::Tasks;

/// Where the values of one field may come from.
#[derive(Debug)]
pub(crate) struct FieldPlan {
    pub field: String,
    /// Templates that are equally fit, by position. Each has a gather of its open fields, and then this one.
    candidates: Vec<(usize, Gather)>,
}

/// The values of a field for one task.
pub(crate) struct FieldValues<'a> {
    /// The position of the template whose files they go with.
    pub template: usize,
    pub rows: Vec<Found<'a>>,
}

impl<'a> FieldValues<'a> {
    pub fn values(&self) -> impl Iterator<Item = &'a str> {
        self.rows.iter().filter_map(|found| found.cells().last())
    }
}

impl FieldPlan {
    /// What each template gives a task, or two rows that go with one of its files and differ.
    fn each<'a>(
        &'a self,
        own: Option<Item<'_>>,
    ) -> impl Iterator<Item = Result<FieldValues<'a>, [Found<'a>; 2]>> {
        let own_rows = own.map(Item::rows).unwrap_or_default();
        self.candidates.iter().map(move |(template, gather)| {
            let rows = gather.of(&own_rows);
            let mut by_file = FxHashMap::default();
            for &found in &rows {
                let mut file = Vec::from_iter(found.cells());
                file.pop();
                if let Some(earlier) = by_file.insert(file, found) {
                    return Err([earlier, found]);
                }
            }
            Ok(FieldValues { template: *template, rows })
        })
    }

    /// The values for a task that has been checked.
    pub fn values(&self, own: Option<Item<'_>>) -> Option<FieldValues<'_>> {
        self.each(own).find_map(Result::ok)
    }
}

/// Works out which fields of an entry's commands are gathered, once all its templates are planned.
pub(crate) fn plan_fields(tasks: &Tasks, gathers: &mut Gathers, position: usize) -> Result<(), String> {
    if !tasks.entries[position].reads_fields || gathers.fields.contains_key(&position) {
        return Ok(());
    }
    let scope = tasks.scope(position, Place::Command);
    let mut plans = Vec::<FieldPlan>::new();
    for field in command_texts(&tasks.pipeline.tasks[position]).flat_map(|text| scope.fields(text)) {
        if !plans.iter().any(|plan| plan.field == field) {
            plans.extend(plan_field(tasks, gathers, position, field)?);
        }
    }
    gathers.fields.insert(position, plans);
    Ok(())
}

/// Gives none for a field that has one value in each task.
fn plan_field(
    tasks: &Tasks,
    gathers: &Gathers,
    position: usize,
    field: &str,
) -> Result<Option<FieldPlan>, String> {
    let spec = &tasks.pipeline.tasks[position];
    let own = tasks.entries[position].items.as_deref();
    let mut templates = Vec::new();
    let mut is_skipped = false;
    let mut is_named = false;
    let is_own_field = own.is_some_and(|own| own.items.column(field).is_some());
    for (at, (template, _)) in gathering(spec).enumerate() {
        match gathers.plan(position, at) {
            Some(Plan::Rows(rows)) => {
                let names_field = rows.open.iter().any(|open| are_alike(open, field));
                is_named |= names_field;
                // The group's own value follows only the files that it names.
                let fitness =
                    (is_own_field && names_field, at < spec.inputs.len(), !is_optional(spec, template));
                templates.push((fitness, at, rows));
            }
            Some(Plan::Skipped) => is_skipped = true,
            _ => {}
        }
    }
    if is_own_field && !is_named {
        return Ok(None);
    }
    templates.sort_by_key(|&(fitness, at, _)| (std::cmp::Reverse(fitness), at));
    let mut candidates = Vec::new();
    let mut best = None;
    let mut first_error = None;
    for (fitness, at, rows) in templates {
        if best.is_some_and(|best| fitness < best) {
            break;
        }
        let columns = Vec::from_iter(rows.open.iter().map(String::as_str).chain([field]));
        match Gather::new(own.map(|own| &own.rows), &rows.sources, &columns) {
            Ok(gather) => {
                candidates.push((at, gather));
                best = Some(fitness);
            }
            Err(error) => _ = first_error.get_or_insert(explain(error)),
        }
    }
    if candidates.is_empty() && (!is_skipped || first_error.is_some()) {
        let cause = first_error.or_else(|| own?.check_field(field).err());
        return Err(
            cause.unwrap_or_else(|| format!("nothing that it gathers has a value for {{item.{field}}}"))
        );
    }
    Ok(Some(FieldPlan { field: field.into(), candidates }))
}

/// Checks that each gathered field of a task has one value for each file, whichever template is asked.
pub(crate) fn check_fields(tasks: &Tasks, gathers: &Gathers, task: TaskIndex) -> Result<(), String> {
    let template = |at: usize| gathering(tasks.spec(task)).nth(at).map_or("", |(text, _)| text);
    for plan in gathers.fields(tasks.position(task)) {
        let field = &plan.field;
        let results = Vec::from_iter(plan.each(tasks.item(task)));
        let mut lists = results.iter().flatten();
        if let Some(first) = lists.next() {
            if let Some(other) = lists.find(|other| !other.values().eq(first.values())) {
                return Err(format!(
                    "{{item.{field}}} could follow the files of `{}` or of `{}`, which differ; move one to `deps`",
                    template(first.template),
                    template(other.template)
                ));
            }
        } else if let Some(Err(rows)) = results.first() {
            let place = |found: Found<'_>| found.row_with(field).map(|(row, column)| row.place_of(column));
            let [a, b] = rows.map(|found| place(found).unwrap_or_default());
            let template = template(plan.candidates[0].0);
            return Err(format!(
                "{{item.{field}}} has no one value for a file of `{template}`: {a} and {b} differ"
            ));
        }
    }
    Ok(())
}
