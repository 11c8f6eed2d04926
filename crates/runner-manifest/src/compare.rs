//! How a recorded manifest differs from today's, by name.

use std::sync::Arc;

use ledger::files::{Digest, Files, Moment, PathId};
use ledger::state::manifest::{Content, Fact, Manifest};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskIndex;
use workflow::Member;

use super::content::{self, Hashes};
use super::lists::{Lists, is_written_later, side_files, written_by};
use super::obsolete::{is_outdated_index, is_untouched_leftover};
use super::rewritten::rewritten_difference;
use super::traced::{Listed, counts_in_listing, entries};
use super::{Group, Look, Part, location, recipe};
use crate::Reason;
use crate::workspace::Workspace;

/// A list with this many of the user's files is compared with the disk once in a run.
pub const MANY_FILES: usize = 64;
/// A longer value is not shown.
const LONGEST_VALUE: usize = 60;
const SECRET_NAMES: [&str; 7] = ["token", "secret", "passw", "credential", "apikey", "_key", "auth"];

/// Which differences count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leniency {
    /// All of them.
    None,
    /// All but where the project lies.
    Location,
    /// All but that, and a flag coming or going: a file that is not stated, and that was empty or only tested for. An attempt that
    /// did not finish may have waited for it.
    Flags,
}

fn is_empty(files: &Files, member: Member) -> bool {
    if !member.stat.is_folder() {
        return member.stat.size == 0;
    }
    files.location(files.text(member.path)).read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

fn was_flag(recorded: Content) -> bool {
    matches!(recorded, Content::Name | Content::Bytes { size: 0, .. })
}

/// How the disk differs from a list of traced reads, whichever task has it.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// When that was so; `None` if it holds for the run.
    at: Option<Moment>,
    /// Each with whether the file was a flag.
    changes: Vec<(PathId, bool, Reason)>,
    /// What is in its folders and not in the list.
    new: Vec<PathId>,
}

/// The first difference between a recorded manifest and today's.
pub fn difference(
    space: &mut Workspace,
    task: TaskIndex,
    look: &Look,
    recorded: &Manifest,
    leniency: Leniency,
) -> Option<Reason> {
    if look.recipe != recorded.recipe {
        return Some(recipe_difference(space, task, look, recorded));
    }
    let hashes = Hashes::of(space.workflow.spec(task).checks_content());
    inputs_difference(space, task, look, recorded, Some(hashes))
        .or_else(|| reads_difference(space, task, look, recorded, leniency))
}

/// What has made a recipe another.
pub fn recipe_difference(space: &mut Workspace, task: TaskIndex, look: &Look, recorded: &Manifest) -> Reason {
    let today = recipe::values(&mut space.workflow, task);
    let earlier = if today.is_empty() { None } else { space.stored.values(&recorded.recipe) };
    for (name, was) in earlier.into_iter().flatten() {
        if let Some((_, is)) = today.iter().find(|(known, is)| known == name && is != was) {
            let lower = name.to_lowercase();
            let is_hidden = name.starts_with('$')
                || SECRET_NAMES.iter().any(|part| lower.contains(part))
                || [was, is]
                    .iter()
                    .any(|value| value.len() > LONGEST_VALUE || value.contains(char::is_control));
            let values = (!is_hidden).then(|| (was.clone(), is.clone()));
            return Reason::ValueChanged { name: name.clone(), values };
        }
    }
    // The paths of inputs are part of many commands.
    let has_same_template =
        space.entry(task).is_some_and(|entry| entry.command == space.workflow.fingerprint(task));
    let inputs = if has_same_template { inputs_difference(space, task, look, recorded, None) } else { None };
    inputs.unwrap_or(Reason::CommandChanged)
}

fn name_of<'a>(files: &'a Files, part: &'a Part) -> &'a str {
    match part {
        Part::Name(path) | Part::Absent(path) | Part::File(Member { path, .. }) => files.text(*path),
        Part::Group(group) => &group.name,
    }
}

/// With no `hashes`, only names are compared.
fn inputs_difference(
    space: &mut Workspace,
    task: TaskIndex,
    look: &Look,
    recorded: &Manifest,
    hashes: Option<Hashes>,
) -> Option<Reason> {
    let parts = &look.inputs.parts;
    let files = &space.workflow.files;
    let names = parts.iter().map(|part| name_of(files, part));
    let old_names = recorded.inputs.iter().map(|fact| &*fact.name);
    if !names.clone().eq(old_names.clone()) {
        return Some(names_difference(names.collect(), old_names.collect()));
    }
    for (part, Fact { name, content }) in parts.iter().zip(&recorded.inputs) {
        let files = &mut space.workflow.files;
        let is_same = match (part, content) {
            (Part::Group(group), Content::Files(list)) => {
                if let Some(reason) = group_difference(space, task, group, list, hashes) {
                    return Some(reason);
                }
                true
            }
            (Part::Name(_), Content::Name) | (Part::Absent(_), Content::Absent) => true,
            (Part::Absent(_), _) => return Some(Reason::FileGone(name.to_string())),
            (_, Content::Absent) => return Some(Reason::FileAdded(name.to_string())),
            (Part::File(member), _) => {
                hashes.is_none_or(|hashes| content::matches(files, *content, *member, hashes))
            }
            _ => false,
        };
        if !is_same {
            return Some(Reason::FileChanged(name.to_string()));
        }
    }
    None
}

fn names_difference(today: Vec<&str>, earlier: Vec<&str>) -> Reason {
    let first_not_in = |names: &[&str], others: &[&str]| {
        let others = FxHashSet::from_iter(others);
        names.iter().find(|name| !others.contains(name)).map(|name| name.to_string())
    };
    let added = first_not_in(&today, &earlier).map(Reason::FileAdded);
    added.or_else(|| first_not_in(&earlier, &today).map(Reason::FileGone)).unwrap_or(Reason::InputsChanged)
}

fn group_difference(
    space: &mut Workspace,
    task: TaskIndex,
    group: &Group,
    recorded: &Digest,
    hashes: Option<Hashes>,
) -> Option<Reason> {
    if let Some(hashes) = hashes
        && (hashes == Hashes::Spare || group.is_hashed())
        && group.list(&mut space.workflow.files, hashes).digest() == *recorded
    {
        return None;
    }
    let Some(facts) = space.lists.facts(&space.stored, recorded) else { return Some(Reason::InputsChanged) };
    let difference =
        members_difference(space, task, &group.members, &group.folders, &facts, hashes, Leniency::None);
    // The next reader of this group is then judged by one digest.
    let was_read = facts.iter().all(|fact| !matches!(fact.content, Content::Attributes(_)));
    if difference.is_none() && was_read && hashes == Some(Hashes::Await) {
        group.list(&mut space.workflow.files, Hashes::Await);
    }
    difference
}

/// Names and sizes are compared first, since they may spare reading anything.
fn members_difference(
    space: &mut Workspace,
    task: TaskIndex,
    members: &[Member],
    folders: &[Box<str>],
    recorded: &[Fact],
    hashes: Option<Hashes>,
    leniency: Leniency,
) -> Option<Reason> {
    let files = recorded.iter().filter(|fact| !matches!(fact.content, Content::Variable(_)));
    let mut unmet = FxHashMap::from_iter(files.map(|fact| (&*fact.name, fact.content)));
    let mut pairs = Vec::with_capacity(members.len());
    let mut met = FxHashSet::default();
    for &member in members.iter().filter(|member| met.insert(member.path)) {
        let name = space.workflow.files.text(member.path);
        match unmet.remove(name) {
            Some(Content::Bytes { size, .. }) if size != member.stat.size && hashes.is_some() => {
                return Some(Reason::FileChanged(name.into()));
            }
            Some(content) => pairs.push((member, content)),
            None if leniency == Leniency::Flags && is_empty(&space.workflow.files, member) => {}
            None => return Some(Reason::FileAdded(name.into())),
        }
    }
    if let Some(folder) = folders.iter().find(|folder| unmet.remove(&***folder).is_none()) {
        return Some(Reason::FileAdded(folder.to_string()));
    }
    if leniency == Leniency::Flags {
        unmet.retain(|_, content| !was_flag(*content));
    }
    unmet.retain(|name, _| !space.ignores_path(task, name));
    if let Some(name) = unmet.into_keys().min() {
        return Some(Reason::FileGone(name.into()));
    }
    let hashes = hashes?;
    let files = &mut space.workflow.files;
    if hashes == Hashes::Await {
        let read = pairs.iter().filter(|(_, content)| matches!(content, Content::Bytes { .. }));
        content::request_hashes(files, &Vec::from_iter(read.map(|&(member, _)| member)));
    }
    let changed =
        pairs.into_iter().find(|&(member, content)| !content::matches(files, content, member, hashes));
    changed.map(|(member, _)| Reason::FileChanged(files.text(member.path).into()))
}

/// The first difference in what a task reads without saying so.
pub fn reads_difference(
    space: &mut Workspace,
    task: TaskIndex,
    look: &Look,
    recorded: &Manifest,
    leniency: Leniency,
) -> Option<Reason> {
    let hashes = Hashes::of(space.workflow.spec(task).checks_content());
    if let Some(reason) = named_difference(space, task, look, recorded, hashes, leniency) {
        return Some(reason);
    }
    if !space.workflow.spec(task).is_traced() {
        return None;
    }
    for digest in &recorded.reads.traced {
        let Some(findings) = findings(space, digest, hashes) else { return Some(Reason::InputsChanged) };
        for (path, was_flag, reason) in &findings.changes {
            let file = space.workflow.files.follow(*path, &mut Vec::new());
            let is_excused = match reason {
                Reason::FileAdded(_) => {
                    may_come(space, *path, leniency) || is_written_later(space, task, file)
                }
                Reason::FileGone(_) => leniency == Leniency::Flags && *was_flag,
                Reason::VariableChanged(_) => leniency != Leniency::None,
                _ => false,
            };
            if !is_excused && space.counts_as_read(task, *path, file) {
                return Some(reason.clone());
            }
        }
        for &path in &findings.new {
            if counts_in_listing(space, task, path) && !may_come(space, path, leniency) {
                return Some(Reason::FileAdded(space.workflow.files.text(path).into()));
            }
        }
    }
    rewritten_difference(space, task, recorded, hashes)
}

fn may_come(space: &mut Workspace, path: PathId, leniency: Leniency) -> bool {
    if leniency != Leniency::Flags {
        return false;
    }
    let file = space.workflow.files.follow(path, &mut Vec::new());
    // What the trials of a sweep leave beside each other must not cost them their checkpoints.
    if side_files(space).contains(&file) {
        return true;
    }
    let files = &mut space.workflow.files;
    files.stat_or_temp(file).is_none_or(|stat| is_empty(files, Member { path, file: Some(file), stat }))
}

fn named_difference(
    space: &mut Workspace,
    task: TaskIndex,
    look: &Look,
    recorded: &Manifest,
    hashes: Hashes,
    leniency: Leniency,
) -> Option<Reason> {
    let facts = match &recorded.reads.named {
        None if look.named.files.is_empty() && look.named.variables.is_empty() => return None,
        None => Arc::default(),
        Some(digest) => match space.lists.facts(&space.stored, digest) {
            Some(facts) => facts,
            None => return Some(Reason::InputsChanged),
        },
    };
    if let Some(variable) = look.named.variables.iter().find(|variable| !facts.contains(variable)) {
        return Some(Reason::VariableChanged(variable.name.to_string()));
    }
    let written = written_by(space, recorded);
    let read = look.named.read(space, task, &written);
    members_difference(space, task, &read, &[], &facts, Some(hashes), leniency)
}

/// `None` if the list is lost.
fn findings(space: &mut Workspace, digest: &Digest, hashes: Hashes) -> Option<Arc<Findings>> {
    let key = Lists::key(digest, hashes);
    let now = space.workflow.files.now();
    if let Some(known) = space.lists.findings.get(&key).filter(|known| known.at.is_none_or(|at| at == now)) {
        return Some(known.clone());
    }
    let facts = space.lists.facts(&space.stored, digest)?;
    let files = &mut space.workflow.files;
    let paths = Vec::from_iter(facts.iter().map(|fact| files.path(&fact.name)));
    let spelt = Vec::from_iter(paths.iter().map(|&path| files.file(path)));
    files.stat_all(spelt);
    let named = facts.iter().zip(&paths).filter(|(fact, _)| fact.content != Content::Listed);
    let known = FxHashSet::from_iter(named.map(|(_, &path)| path));
    let listed = Listed::among(&facts);
    let reads_logs =
        facts.iter().any(|fact| matches!(fact.content, Content::Bytes { .. }) && is_top_log(&fact.name));
    let is_idle_log = |name: &str| !reads_logs && is_top_log(name);
    let mut findings = Findings::default();
    let mut targets = Vec::new();
    for (fact, &path) in facts.iter().zip(&paths) {
        if fact.content == Content::Listed {
            findings.new.extend(
                entries(&mut space.workflow.files, path).into_iter().filter(|it| !known.contains(it)),
            );
        }
        targets.push(space.workflow.files.follow(path, &mut Vec::new()));
        let is_listed = listed.hold(&fact.name);
        if fact.content != Content::Name || !is_listed || !is_idle_log(&fact.name) {
            findings.changes.extend(
                change(space, fact, path, is_listed, hashes)
                    .map(|reason| (path, !is_listed && was_flag(fact.content), reason)),
            );
        }
    }
    findings.new.retain(|&path| !is_idle_log(space.workflow.files.text(path)));
    let files = &space.workflow.files;
    if facts.len() < MANY_FILES || targets.iter().any(|&file| files.covering(file).is_some()) {
        findings.at = Some(now);
    } else {
        space.lists.trusted.extend(targets);
    }
    let findings = Arc::new(findings);
    space.lists.findings.insert(key, findings.clone());
    Some(findings)
}

/// Whether a file is named like the logs that runs and batch jobs leave beside the pipeline.
fn is_top_log(path: &str) -> bool {
    !path.contains('/') && [".log", ".out", ".err"].iter().any(|ending| path.ends_with(ending))
}

/// `is_listed` tells whether the task has listed the file's folder.
fn change(
    space: &mut Workspace,
    fact: &Fact,
    path: PathId,
    is_listed: bool,
    hashes: Hashes,
) -> Option<Reason> {
    let name = || fact.name.to_string();
    if matches!(fact.content, Content::Variable(_)) {
        return (*fact != location::fact(space)).then(|| Reason::VariableChanged(name()));
    }
    let spelt = space.workflow.files.file(path);
    let is_leftover = space.workflow.disk().leftovers().is_leftover(spelt);
    let files = &mut space.workflow.files;
    if fact.content == Content::Name && is_listed {
        let is_there = files.stat_or_temp(spelt).is_some() || files.holds_outputs(spelt);
        return (!is_there || is_leftover).then(|| Reason::FileGone(name()));
    }
    if is_leftover && fact.content != Content::Absent && (is_listed || is_untouched_leftover(space, spelt)) {
        return Some(Reason::FileGone(name()));
    }
    if fact.content != Content::Absent && is_outdated_index(space, spelt) {
        return Some(Reason::FileChanged(name()));
    }
    let files = &mut space.workflow.files;
    let file = files.follow(path, &mut Vec::new());
    match (fact.content, files.stat_or_temp(file)) {
        (Content::Absent, None) | (Content::Listed, Some(_)) => None,
        (Content::Absent, Some(_)) => Some(Reason::FileAdded(name())),
        (_, None) => Some(Reason::FileGone(name())),
        (Content::Name, Some(stat)) => stat.is_folder().then(|| Reason::FileChanged(name())),
        (content, Some(stat)) => {
            let member = Member { path, file: Some(file), stat };
            (!content::matches(files, content, member, hashes)).then(|| Reason::FileChanged(name()))
        }
    }
}
