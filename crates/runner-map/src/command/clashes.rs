//! Finding the item that would write where an earlier one does, because `{stem}`, `{.}`, `{/}` or
//! `{/.}` drops what tells them apart.
//!
//! What a program does with an argument cannot be known. So a word with such a placeholder is taken
//! for the name of a result, unless it is plainly only read, added to or printed.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Template;
use super::placeholder::{Form, Placeholder};
use super::words::{Piece, Word};
use crate::error::Result;
use crate::state::{Record, Seen};

/// Programs that overwrite none of their arguments.
const HARMLESS: [&str; 21] = [
    ":", "[", "[[", "basename", "cat", "cmp", "diff", "dirname", "echo", "grep", "head", "ls", "mkdir",
    "printf", "seq", "sleep", "stat", "tail", "test", "true", "wc",
];
/// Words that a command's name follows.
const KEYWORDS: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];

#[derive(Debug)]
pub(crate) struct Clashes {
    results: Vec<Word>,
    /// Such as the one in `cd {//}`. Items in different folders are then taken to work apart.
    folders: Vec<Placeholder>,
    /// For each name of a result, a hash of the values that first gave it.
    owners: Seen,
    /// Keeps the owners for a later map.
    record: Arc<Record>,
    resumes: bool,
}

/// What one command's names come to.
#[derive(Debug, Default)]
pub(crate) struct Claims {
    /// Those that it has to itself.
    pub places: Vec<u64>,
    /// Why it must not run.
    pub clash: Option<String>,
    /// Where its own file is, if an earlier item is to write there.
    pub endangered: Option<u64>,
}

impl Clashes {
    pub fn new(template: &Template, record: Arc<Record>, resumes: bool) -> Self {
        let mut clashes =
            Self { results: Vec::new(), folders: Vec::new(), owners: Seen::default(), record, resumes };
        // `Some(None)` if its name has a placeholder.
        let mut program = None;
        for word in &template.words {
            let gap = word.gap.trim_end_matches([' ', '\t']);
            if gap.contains([';', '|', '&', '(', '`', '\n']) && !gap.contains(">&") && !gap.contains("&>") {
                program = None;
            }
            if !word.literal().is_some_and(|text| KEYWORDS.contains(&text)) {
                program.get_or_insert(word.literal());
            }
            let is_harmless = if gap.ends_with(">>") || gap.ends_with('<') {
                true
            } else {
                !gap.contains('>') && program.flatten().is_some_and(|name| HARMLESS.contains(&name))
            };
            let is_numbered = word.placeholders().any(|placeholder| placeholder == Placeholder::Number);
            let is_shortened = word.placeholders().filter_map(Placeholder::form).any(Form::shortens_name);
            if is_harmless || is_numbered {
                continue;
            }
            let names_one =
                word.placeholders().any(|placeholder| matches!(placeholder, Placeholder::One(..)));
            if is_shortened || (names_one && is_redirection(word)) {
                clashes.results.push(word.clone());
            } else {
                clashes.folders.extend(word.placeholders().filter(|it| it.form() == Some(Form::Folder)));
            }
        }
        clashes
    }

    /// Notes the names that a command with these values makes.
    pub fn claim(&mut self, values: &[Vec<u8>]) -> Result<Claims> {
        let mut claims = Claims::default();
        for word in &self.results {
            let turns = if word.has_all_values() { values.len() } else { 1 };
            for turn in 0..turns {
                let name = normal(&spelt(word, values, turn));
                let place = self.place(&name, values, turn);
                // An argument may be only read, by several commands for one file. What follows `>` is written.
                let owner = if is_redirection(word) && !word.has_all_values() {
                    hash(values.iter().map(|value| normal(value)))
                } else {
                    hash(
                        word.placeholders()
                            .flat_map(|it| it.select(values, Some(turn)))
                            .map(|value| normal(value)),
                    )
                };
                let is_taken = self.is_taken_earlier(place, owner, &name)?
                    || self.owners.update(place, |first| first.unwrap_or(owner))? != owner;
                if !is_taken {
                    claims.places.push(place);
                    self.record.set_owner(place, owner)?;
                    continue;
                }
                if values.iter().any(|value| normal(value) == name) {
                    claims.endangered = Some(place);
                }
                claims.clash = Some(format!(
                    "it would overwrite `{}`, which another item gives too; put {{#}} in that name, or \
                     give --shared-names if they are meant to share it",
                    String::from_utf8_lossy(&name)
                ));
            }
        }
        Ok(claims)
    }

    /// A hash of where a name leads.
    fn place(&self, name: &[u8], values: &[Vec<u8>], turn: usize) -> u64 {
        let leaves_folder = [&b"/"[..], b"../", b"~", b"$"].iter().any(|start| name.starts_with(start));
        let folders = if leaves_folder { &[][..] } else { &self.folders };
        let folders = folders.iter().flat_map(|folder| folder.select(values, Some(turn)));
        hash(folders.map(|value| Form::Folder.of(value)).chain([name]))
    }

    /// Whether the map that this one resumes has made a file there for another item.
    fn is_taken_earlier(&self, place: u64, owner: u64, name: &[u8]) -> Result<bool> {
        let is_anothers = self.resumes && self.record.owner(place)?.is_some_and(|earlier| earlier != owner);
        Ok(is_anothers && Path::new(OsStr::from_bytes(name)).exists())
    }
}

fn is_redirection(word: &Word) -> bool {
    word.gap.trim_end_matches([' ', '\t']).ends_with('>')
}

fn hash(parts: impl Iterator<Item = impl AsRef<[u8]>>) -> u64 {
    parts.fold(0, |hash, part| xxh3_64_with_seed(part.as_ref(), hash))
}

/// Without `./` and doubled slashes.
fn normal(path: &[u8]) -> Vec<u8> {
    let parts = Path::new(OsStr::from_bytes(path)).components().filter(|part| *part != Component::CurDir);
    PathBuf::from_iter(parts).into_os_string().into_vec()
}

fn spelt(word: &Word, values: &[Vec<u8>], turn: usize) -> Vec<u8> {
    let mut name = Vec::new();
    for piece in &word.pieces {
        match piece {
            Piece::Text(text) => name.extend(text.bytes().filter(|byte| !b"'\"".contains(byte))),
            Piece::Placeholder(placeholder, _) => {
                let value = placeholder.select(values, Some(turn)).first();
                name.extend(placeholder.form().zip(value).map_or(&[][..], |(form, value)| form.of(value)));
            }
        }
    }
    name
}
