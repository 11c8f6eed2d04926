//! Finding the item that would write where an earlier one does, because `{stem}`, `{.}`, `{/}` or
//! `{/.}` drops what tells them apart.
//!
//! What a program does with an argument cannot be known. So a word with such a placeholder is taken
//! for the name of a result, unless it is plainly only read, added to or printed.

use std::hash::Hash;

use xxhash_rust::xxh3::Xxh3Default;

use super::Template;
use super::placeholder::{Form, Placeholder};
use super::words::{Piece, Word};
use crate::error::Result;
use crate::state::Seen;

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
}

impl Clashes {
    pub fn new(template: &Template) -> Self {
        let mut clashes = Self { results: Vec::new(), folders: Vec::new(), owners: Seen::default() };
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
            if is_shortened {
                clashes.results.push(word.clone());
            } else {
                clashes.folders.extend(word.placeholders().filter(|it| it.form() == Some(Form::Folder)));
            }
        }
        clashes
    }

    /// Notes the names that a command with these values makes. If other values have made one, this says so.
    pub fn claim(&mut self, values: &[Vec<u8>]) -> Result<Option<String>> {
        let mut clash = None;
        for word in &self.results {
            let turns = if word.has_all_values() { values.len() } else { 1 };
            for turn in 0..turns {
                let name = spelt(word, values, turn);
                let mut place = Xxh3Default::new();
                name.hash(&mut place);
                for value in self.folders.iter().flat_map(|folder| folder.select(values, Some(turn))) {
                    Form::Folder.of(value).hash(&mut place);
                }
                let mut owner = Xxh3Default::new();
                word.placeholders().for_each(|it| it.select(values, Some(turn)).hash(&mut owner));
                let owner = owner.digest();
                if self.owners.update(place.digest(), |first| first.unwrap_or(owner))? != owner {
                    clash = Some(name);
                }
            }
        }
        Ok(clash.map(|name| {
            format!(
                "it would overwrite `{}`, which an earlier item gives too; put {{#}} in that name, or \
                 give --shared-names if nothing is written there",
                String::from_utf8_lossy(&name)
            )
        }))
    }
}

fn spelt(word: &Word, values: &[Vec<u8>], turn: usize) -> Vec<u8> {
    let mut name = Vec::new();
    for piece in &word.pieces {
        match piece {
            Piece::Text(text) => name.extend(text.bytes().filter(|byte| !b"'\"".contains(byte))),
            Piece::Placeholder(placeholder) => {
                let value = placeholder.select(values, Some(turn)).first();
                name.extend(placeholder.form().zip(value).map_or(&[][..], |(form, value)| form.of(value)));
            }
        }
    }
    name
}
