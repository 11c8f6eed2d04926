//! The files and variables that a task's command names.

use ledger::files::{Digest, FileId, Kind, PathId, join};
use ledger::state::manifest::{Content, Fact, List};
use pipeline::Command;
use reads::Mentions;
use rustc_hash::FxHashSet;
use taskgraph::TaskIndex;
use workflow::{Member, Recipe};

use super::Inputs;
use super::content::{self, Hashes};
use crate::workspace::Workspace;

/// Linux takes no longer path.
const LONGEST_PATH: usize = 4096;
/// Comparing each word with more takes longer than looking it up.
const FEW_INPUTS: usize = 8;

/// Words that name no file are never stored, since one may be a secret.
#[derive(Debug, Default)]
pub struct Named {
    /// The words that are regular files, but for its stated inputs and outputs.
    pub files: Vec<Member>,
    /// The words that name nothing.
    pub absent: Vec<PathId>,
    /// What the shell would write.
    pub written: Vec<FileId>,
    /// The variables that count, with the hashes of their values.
    pub variables: Vec<Fact>,
}

impl Named {
    pub(crate) fn take(space: &mut Workspace, task: TaskIndex, recipe: &Recipe, inputs: &Inputs) -> Self {
        let mentions = mentions(recipe);
        let mut named = Self::default();
        let path_of = |space: &mut Workspace, word: &str| match &recipe.cwd {
            Some(cwd) if !word.starts_with('/') => space.workflow.path(&join(cwd, word)),
            _ => space.workflow.path(word),
        };
        for word in &mentions.written {
            let path = path_of(space, word);
            named.written.push(space.workflow.files.follow(path, &mut Vec::new()));
        }
        let mut is_input = None;
        for word in mentions.words.iter().filter(|word| !word.is_empty() && word.len() < LONGEST_PATH) {
            let path = path_of(space, word);
            let files = &mut space.workflow.files;
            let spelt = files.file(path);
            if files.covering(spelt).is_some_and(|(_, declared)| declared.writer == task) {
                continue;
            }
            let file = files.follow(path, &mut Vec::new());
            match files.stat_or_temp(file) {
                _ if named.written.contains(&file) => {}
                None => named.absent.push(path),
                Some(stat) if stat.kind == Kind::File => {
                    if !is_input.get_or_insert_with(|| inputs.index())(file) {
                        named.files.push(Member { path, file: Some(file), stat });
                    }
                }
                Some(_) => {}
            }
        }
        for name in mentions.variables {
            if !space.ignore(task).is_some_and(|ignore| ignore.has_variable(&name)) {
                named.variables.push(variable(&name));
            }
        }
        named
    }

    /// The outputs of other tasks that the command names, or names a file in.
    pub fn outputs(&self, space: &mut Workspace, task: TaskIndex) -> Vec<FileId> {
        let mut outputs = Vec::new();
        for path in self.files.iter().map(|member| member.path).chain(self.absent.iter().copied()) {
            let files = &mut space.workflow.files;
            let file = files.follow(path, &mut Vec::new());
            if let Some((output, declared)) = files.covering(file)
                && declared.writer != task
                && !(output == file && declared.is_folder)
                && !space.ignores_path(task, space.workflow.files.text(path))
            {
                outputs.push(output);
            }
        }
        outputs
    }

    /// The files that join the manifest of a task which has `written` these.
    pub fn read(&self, space: &mut Workspace, task: TaskIndex, written: &FxHashSet<FileId>) -> Vec<Member> {
        let counts = |member: &Member| {
            member
                .file
                .is_some_and(|file| !written.contains(&file) && space.counts_as_read(task, member.path, file))
        };
        self.files.iter().copied().filter(counts).collect()
    }

    pub(crate) fn list(
        &self,
        space: &mut Workspace,
        task: TaskIndex,
        written: &FxHashSet<FileId>,
        hashes: Hashes,
    ) -> Option<Digest> {
        let read = self.read(space, task, written);
        let mut facts = content::facts(&mut space.workflow.files, &read, hashes);
        facts.extend_from_slice(&self.variables);
        if facts.is_empty() { None } else { Some(space.lists.add(List::new(facts))) }
    }
}

fn mentions(recipe: &Recipe) -> Mentions {
    let mut mentions = Mentions::default();
    for (_, command) in &recipe.commands {
        match command {
            Command::Shell(line) => mentions.add_line(line),
            Command::Args(args) => mentions.add_args(args),
        }
    }
    if !recipe.prefix.is_empty() {
        mentions.add_args(&recipe.prefix);
    }
    mentions.variables.retain(|name| !recipe.env.iter().any(|(set, _)| set == name));
    mentions
}

/// Whether a command is bare words, each of them an input, an output or no file at all. Most commands of a very
/// large pipeline are, and this spares reading them as a shell would.
pub(crate) fn plainly_names_nothing(
    space: &mut Workspace,
    task: TaskIndex,
    recipe: &Recipe,
    inputs: &Inputs,
) -> bool {
    let [(_, Command::Shell(line))] = &recipe.commands[..] else { return false };
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || b" ./_-".contains(&byte);
    if recipe.cwd.is_some()
        || !recipe.prefix.is_empty()
        || inputs.parts.len() > FEW_INPUTS
        || !line.bytes().all(is_bare)
    {
        return false;
    }
    let workflow = &mut space.workflow;
    line.split_ascii_whitespace().all(|word| {
        let outputs = workflow.outputs(task).iter().map(|output| output.path);
        if outputs
            .chain(inputs.files().map(|member| member.path))
            .any(|path| workflow.files.text(path) == word)
        {
            return true;
        }
        let path = workflow.path(word);
        let file = workflow.files.file(path);
        workflow.files.stat(file).is_none() && workflow.files.covering(file).is_none()
    })
}

fn variable(name: &str) -> Fact {
    let hash = std::env::var_os(name)
        .map(|value| blake3::hash(&[name.as_bytes(), b"=", value.as_encoded_bytes()].concat()).into());
    Fact { name: name.into(), content: Content::Variable(hash) }
}
