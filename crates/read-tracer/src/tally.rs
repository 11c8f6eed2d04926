//! From events, in their order, to what each path was to the command.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::Accesses;
use crate::layout::kind;
use crate::records::Event;
use crate::roots::{Roots, Speller, below};

#[derive(Clone, Copy, Default)]
struct Uses {
    read: bool,
    written: bool,
    updated: bool,
    retouched: bool,
    removed: bool,
    missed: bool,
    listed: bool,
    dated: bool,
    searched: bool,
    resolved: bool,
    /// What the last test for it has found.
    is_present: Option<bool>,
}

impl Uses {
    fn is_missed(self) -> bool {
        (self.missed || self.is_present == Some(false)) && !self.written && !self.updated
    }

    fn is_only_present(self) -> bool {
        let is_read = self.read || self.dated || self.listed || self.searched;
        self.is_present == Some(true) && !is_read && !self.written && !self.updated
    }
}

pub(crate) struct Tally<'a> {
    roots: &'a Roots,
    speller: Speller<'a>,
    /// Paths outside the roots too, since what was made there can be moved in.
    paths: BTreeMap<Vec<u8>, Uses>,
    unseen: BTreeSet<Vec<u8>>,
}

impl<'a> Tally<'a> {
    pub fn new(roots: &'a Roots) -> Self {
        Self { roots, speller: Speller::new(roots), paths: BTreeMap::new(), unseen: BTreeSet::new() }
    }

    pub fn read(&mut self, path: &[u8]) {
        if !self.roots.skip(path) {
            self.add(Event::Used(kind::READ, path));
        }
    }

    pub fn unseen(&mut self, program: &[u8]) {
        self.unseen.insert(program.to_vec());
    }

    pub fn add(&mut self, event: Event<'_>) {
        match event {
            Event::Unseen(program) => self.unseen(program),
            Event::Moved { from, to } => self.add_move(from, to),
            Event::Used(kind @ (kind::PRESENT | kind::ABSENT), path) => {
                if let Some(path) = self.speller.spell_inside(path) {
                    self.paths.entry(path).or_default().is_present = Some(kind == kind::PRESENT);
                }
            }
            Event::Used(kind, path) => {
                if kind == kind::READ
                    && let Some(source) = self.roots.source_of_mirrored_module(path)
                {
                    return self.read(&source);
                }
                let uses = self.paths.entry(self.speller.spell(path)).or_default();
                match kind {
                    _ if uses.written => {}
                    kind::READ => uses.read = true,
                    kind::WRITTEN => uses.written = true,
                    kind::UPDATED => uses.updated = true,
                    kind::RETOUCHED => uses.retouched = true,
                    kind::REMOVED => uses.removed = true,
                    kind::MISSED => uses.missed = true,
                    kind::RESOLVED => uses.resolved = true,
                    kind::LISTED => uses.listed = true,
                    kind::DATED => uses.dated = true,
                    kind::SEARCHED => uses.searched = true,
                    _ => {}
                }
            }
        }
    }

    fn add_move(&mut self, from: &[u8], to: &[u8]) {
        let from = self.speller.spell(from);
        let to = self.speller.spell(to);
        let source = self.paths.entry(from.clone()).or_default();
        source.read |= !source.written && !source.updated;
        source.removed |= !source.written;
        let mut moved = vec![(to.clone(), source.written)];
        for (path, uses) in self.paths.range([&from[..], b"/"].concat()..) {
            let Some(rest) = below(&from, path) else { break };
            if uses.written || uses.updated {
                moved.push(([&to, rest].concat(), uses.written));
            }
        }
        for (path, is_own) in moved {
            let uses = self.paths.entry(path).or_default();
            uses.written = is_own;
            uses.updated = !is_own;
        }
    }

    /// A command that resolves `data/x` and then opens `/scratch/x` has read `data/x`, and depends on the link.
    fn add_reads_behind_links(&mut self) {
        let mut behind = Vec::new();
        for (link, uses) in &self.paths {
            if !uses.resolved || !self.roots.contain(link) {
                continue;
            }
            let Some(target) = self.speller.target(link).filter(|target| target != link) else { continue };
            let inside = self.paths.range([&target[..], b"/"].concat()..);
            for (path, uses) in self.paths.get_key_value(&target).into_iter().chain(inside) {
                let Some(rest) = below(&target, path) else { break };
                if uses.read || uses.dated || uses.listed || uses.searched {
                    behind.push(([link, rest].concat(), *uses));
                }
            }
        }
        for (path, found) in behind {
            let uses = self.paths.entry(path).or_default();
            uses.read |= found.read;
            uses.written |= found.written;
            uses.updated |= found.updated;
            uses.listed |= found.listed;
            uses.dated |= found.dated;
            uses.searched |= found.searched;
        }
    }

    pub fn finish(mut self) -> Accesses {
        self.add_reads_behind_links();
        let path_of = |bytes: Vec<u8>| PathBuf::from(OsString::from_vec(bytes));
        let mut accesses =
            Accesses { unseen: self.unseen.into_iter().map(path_of).collect(), ..Accesses::default() };
        for (path, uses) in self.paths {
            if !self.roots.contain(&path) {
                continue;
            }
            let path = if path.is_empty() { "/".into() } else { path_of(path) };
            let others = [
                (uses.written, &mut accesses.written),
                (uses.updated && !uses.written, &mut accesses.updated),
                (uses.retouched, &mut accesses.retouched),
                (uses.removed, &mut accesses.removed),
                (uses.is_missed(), &mut accesses.missed),
                (uses.is_only_present(), &mut accesses.present),
                (uses.listed, &mut accesses.listed),
                (uses.searched && !uses.listed, &mut accesses.searched),
            ];
            for (applies, list) in others {
                if applies {
                    list.push(path.clone());
                }
            }
            // A file that a build has only dated and then removed has gone into nothing.
            if uses.read || (uses.dated && !uses.written && path.exists()) {
                accesses.read.push(path);
            }
        }
        accesses
    }
}
