//! What a task does, as against what it reads.

use ledger::files::Digest;
use ledger::state::Values;
use pipeline::Command;
use taskgraph::TaskIndex;
use workflow::{Recipe, Workflow};

/// Changes with anything in this file that would give an unchanged task another digest.
const VERSION: &str = "recipe 1";

/// Texts, encoded so that no two lists of them have the same bytes.
struct Texts(Vec<u8>);

impl Texts {
    fn add(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
        // No UTF-8 text holds this byte, or the next.
        self.0.push(0xFF);
    }

    fn add_list(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for text in texts {
            self.add(text.as_ref());
        }
        self.0.push(0xFE);
    }
}

/// A task's recipe, and its digest.
pub(crate) fn of(workflow: &mut Workflow, task: TaskIndex) -> Result<(Recipe, Digest), String> {
    let mut recipe = workflow.commands().recipe(task)?;
    let mut texts = Texts(Vec::with_capacity(256));
    texts.add(VERSION);
    // The order of a table's keys means nothing.
    recipe.commands.sort_by(|a, b| a.0.cmp(&b.0));
    recipe.env.sort();
    for (kind, command) in &recipe.commands {
        match command {
            Command::Shell(line) => {
                texts.add_list([kind, "line", line]);
            }
            Command::Args(args) => {
                texts.add_list([kind.as_str(), "args"].into_iter().chain(args.iter().map(String::as_str)));
            }
        }
    }
    texts.add_list([""; 0]);
    texts.add_list(recipe.env.iter().flat_map(|(name, value)| [name, value]));
    texts.add_list(&recipe.cwd);
    texts.add_list(&workflow.spec(task).extras().shell);
    texts.add_list(&recipe.prefix);
    texts.add_list(workflow.listed_outputs(task));
    texts.add_list(workflow.keys_read(task).iter().flat_map(|(name, value)| [name, value]));
    Ok((recipe, blake3::hash(&texts.0).into()))
}

/// The values in a task's recipe that have names: parameters, fields, settings, and its own variables.
pub fn values(workflow: &mut Workflow, task: TaskIndex) -> Values {
    let mut values = workflow.commands().values_used(task);
    values.extend(workflow.keys_read(task));
    if !workflow.spec(task).env.is_empty()
        && let Ok(recipe) = workflow.commands().recipe(task)
    {
        values.extend(recipe.env.into_iter().map(|(name, value)| (format!("${name}"), value)));
    }
    values
}
