//! Whether a name that has come or gone beside the pipeline could matter to a task that only matched patterns there.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use ledger::files::{PathId, split};
use ledger::state::manifest::{Content, Manifest};
use pipeline::Command;
use reads::{Name, Patterns};
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;

use crate::Look;
use crate::workspace::Workspace;

/// If a task has more scripts, or a longer one, every name matters to it.
const MOST_SCRIPTS: usize = 1000;
const LONGEST_SCRIPT: u64 = 1 << 20;

/// The patterns of a task's command and scripts. None is ever stored, since a word may be a secret.
pub(crate) struct Matching {
    patterns: Vec<Arc<Patterns>>,
    /// The files that the task read.
    read: Vec<Box<str>>,
}

impl Matching {
    /// `None` if they cannot be told.
    pub fn of(space: &mut Workspace, task: TaskIndex, look: &Look, recorded: &Manifest) -> Option<Self> {
        let recipe = space.workflow.commands().recipe(task).ok()?;
        let mut texts = recipe.prefix;
        for (_, command) in recipe.commands {
            match command {
                Command::Shell(line) => texts.push(line),
                Command::Args(args) => texts.extend(args),
            }
        }
        texts.extend(recipe.env.into_iter().map(|(_, value)| value));
        texts.extend(look.named.variables.iter().filter_map(|variable| std::env::var(&*variable.name).ok()));

        let mut facts = recorded.inputs.clone();
        for digest in recorded.lists() {
            facts.extend_from_slice(&space.lists.facts(&space.stored, digest)?);
        }
        facts.retain(|fact| matches!(fact.content, Content::Bytes { .. } | Content::Attributes(_)));
        let read = Vec::from_iter(facts.into_iter().map(|fact| fact.name));
        let scripts = read.iter().filter(|name| Patterns::may_be_in(name));
        if scripts.clone().count() > MOST_SCRIPTS {
            return None;
        }
        let mut patterns = vec![Arc::new(Patterns::of_line(&texts.join("\n")))];
        for name in scripts {
            patterns.push(patterns_in(space, name)?);
        }
        Some(Self { patterns, read })
    }

    pub fn could_matter(&self, space: &Workspace, path: PathId) -> bool {
        let files = &space.workflow.files;
        let (folder, text) = split(files.text(path));
        let real = files.location(folder).canonicalize().unwrap_or_default();
        let folder_name = real.file_name().unwrap_or_default().to_string_lossy();
        let is_file = files.location(files.text(path)).is_file();
        let name = Name { folder: &folder_name, text, may_be_folder: !is_file };
        if self.patterns.iter().any(|patterns| patterns.fits(name))
            || !self.patterns.iter().any(|patterns| patterns.explains_a_listing(name.folder))
        {
            return true;
        }
        // A file there that it read for no known reason was found by a pattern that is not known either.
        // But `x.o` goes with `x.c`.
        let read =
            self.read.iter().map(|read| split(read)).filter(|read| read.0 == folder).map(|read| read.1);
        let is_explained = |&text: &&str| {
            let name = Name { text, may_be_folder: false, ..name };
            self.patterns.iter().any(|patterns| patterns.explains_a_read(name))
        };
        let stem = |text| Path::new(text).file_stem();
        let explained = FxHashSet::from_iter(read.clone().filter(is_explained).map(stem));
        !read.map(stem).all(|stem| explained.contains(&stem))
    }
}

fn patterns_in(space: &mut Workspace, name: &str) -> Option<Arc<Patterns>> {
    if let Some(known) = space.lists.patterns.get(name) {
        return known.clone();
    }
    let patterns = read_patterns(name, &space.workflow.files.location(name)).map(Arc::new);
    space.lists.patterns.insert(name.into(), patterns.clone());
    patterns
}

fn read_patterns(name: &str, location: &Path) -> Option<Patterns> {
    let mut bytes = Vec::new();
    std::fs::File::open(location).ok()?.take(LONGEST_SCRIPT).read_to_end(&mut bytes).ok()?;
    // It is a program, or data.
    if bytes.contains(&0) {
        return Some(Patterns::default());
    }
    ((bytes.len() as u64) < LONGEST_SCRIPT).then(|| Patterns::of_file(name, &String::from_utf8_lossy(&bytes)))
}
