//! A hash of what a task does. Stored state has it, so its value must stay the same for each pipeline that a release ran.

use ledger::files::Files;
use pipeline::Command;
use taskgraph::TaskIndex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Tasks;
use crate::fill::{Place, command_texts};
use crate::gather::Gathers;
use crate::template::Slot;

fn add(hash: u64, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), hash)
}

/// Its cores, cost and device are left out: they change how long it takes, not what it makes. So are
/// fields and parameters that it does not use.
pub(crate) fn of(tasks: &Tasks, files: &Files, gathers: &Gathers, task: TaskIndex) -> u64 {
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
    let named = extras.input_names.iter().chain(&extras.output_names);
    let named = named.map(|(name, positions)| add(add(5, name), &format!("{positions:?}")));
    let words = [(6, &extras.shell), (7, &extras.prefix)].into_iter().filter(|(_, words)| !words.is_empty());
    let words = words.map(|(seed, words)| words.iter().fold(seed, |hash, word| add(hash, word)));
    let gathered = gathers.fields(tasks.position(task)).iter().filter_map(|plan| plan.values(filler.own));
    let gathered = gathered.map(|found| found.values().fold(8, add));
    let keys = tasks.keys_read(task).into_iter().map(|(name, value)| add(add(9, &name), &value));
    // Summed, because the order of a table's keys means nothing.
    let parts = commands.chain(env).chain(values).chain(named).chain(words).chain(gathered).chain(keys);
    let hash = parts.fold(0, u64::wrapping_add);
    let label = if is_plain { filler.own.map(|item| item.label()) } else { None };
    let outputs =
        tasks.outputs(task).iter().filter(|output| output.is_listed).map(|output| files.text(output.path));
    [label, spec.cwd.as_deref()].map(Option::unwrap_or_default).into_iter().chain(outputs).fold(hash, add)
}
