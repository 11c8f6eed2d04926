//! A hash of what a task does. Stored state has it, so its value must stay the same for each pipeline that a release ran.

use std::ops::Range;

use ledger::files::Files;
use pipeline::Command;
use taskgraph::TaskIndex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Tasks;
use crate::fill::{Gathered, Place, command_texts, gathering};
use crate::gather::Gathers;
use crate::template::Slot;

fn add(hash: u64, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), hash)
}

/// Its cores, cost and device are left out: they change how long it takes, not what it makes. So are
/// fields and parameters that it does not use.
pub(crate) fn of(tasks: &Tasks, files: &Files, gathers: &Gathers, task: TaskIndex) -> u64 {
    let named = tasks.spec(task).extras().input_names.iter().map(name_of_paths);
    let gathered =
        gathers.fields(tasks.position(task)).iter().filter_map(|plan| plan.values(tasks.item(task)));
    let gathered = gathered.map(|found| found.values().fold(8, add));
    with_parts(tasks, files, task, named.chain(gathered))
}

/// Leaves out what changes when the task gathers more.
pub(crate) fn without_gathered(tasks: &Tasks, files: &Files, task: TaskIndex) -> u64 {
    with_parts(tasks, files, task, std::iter::empty())
}

/// A hash for each value that its command gathers, with the field and the path or task that it belongs to.
pub(crate) fn of_gathered(tasks: &Tasks, gathers: &Gathers, task: TaskIndex) -> Vec<u64> {
    let mut hashes = Vec::new();
    for plan in gathers.fields(tasks.position(task)) {
        let Some(found) = plan.values(tasks.item(task)) else { continue };
        let template = gathering(tasks.spec(task)).nth(found.template);
        for (&row, value) in found.rows.iter().zip(found.values()) {
            let owner = template.map(|(text, place)| {
                tasks.filler(task, place).with(Gathered::Row(row)).fill(text).into_owned()
            });
            hashes.push(add(add(add(8, &plan.field), &owner.unwrap_or_default()), value));
        }
    }
    hashes
}

fn name_of_paths((name, positions): &(String, Range<usize>)) -> u64 {
    add(add(5, name), &format!("{positions:?}"))
}

fn with_parts(tasks: &Tasks, files: &Files, task: TaskIndex, gathered: impl Iterator<Item = u64>) -> u64 {
    let spec = tasks.spec(task);
    let extras = spec.extras();
    let filler = tasks.filler(task, Place::Command);
    let is_plain = !tasks.entry(task).has_fields;
    let commands = spec.run.iter().map(|(kind, command)| match command {
        Command::Shell(line) => add(add(1, kind), line),
        Command::Args(args) => args.iter().fold(add(2, kind), |hash, arg| add(hash, arg)),
    });
    let env = spec.env.iter().map(|(name, value)| add(add(3, name), value));
    let slots = command_texts(spec).chain(&spec.cwd).flat_map(|text| filler.scope.slots(text));
    let values = slots.filter_map(|(slot, text)| match slot {
        Slot::Item | Slot::Stem if is_plain => None,
        Slot::Param(name) => Some(add(add(4, text), &tasks.pipeline.params.get(name)?.to_string())),
        _ => Some(add(add(4, text), filler.value(slot)?)),
    });
    let named = extras.output_names.iter().map(name_of_paths);
    let words = [(6, &extras.shell), (7, &extras.prefix)].into_iter().filter(|(_, words)| !words.is_empty());
    let words = words.map(|(seed, words)| words.iter().fold(seed, |hash, word| add(hash, word)));
    let keys = tasks.keys_read(task).into_iter().map(|(name, value)| add(add(9, &name), &value));
    // Summed, because the order of a table's keys means nothing.
    let parts = commands.chain(env).chain(values).chain(named).chain(words).chain(gathered).chain(keys);
    let hash = parts.fold(0, u64::wrapping_add);
    let label = if is_plain { filler.own.map(|item| item.label()) } else { None };
    let outputs =
        tasks.outputs(task).iter().filter(|output| output.is_listed).map(|output| files.text(output.path));
    [label, spec.cwd.as_deref()].map(Option::unwrap_or_default).into_iter().chain(outputs).fold(hash, add)
}
