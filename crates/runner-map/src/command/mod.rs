//! A command with placeholders, and filling it in.

mod clashes;
mod nested;
mod placeholder;
#[cfg(test)]
mod tests;
mod words;

use std::borrow::Cow;

use shell::Part;

pub(crate) use self::clashes::{Claims, Clashes};
use self::placeholder::{Form, Placeholder};
use self::words::{Piece, Word};
use crate::Share;
use crate::error::{Error, Result};

/// What placeholders stand for in one command.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Filling<'a> {
    pub values: &'a [Vec<u8>],
    pub number: u64,
    pub slot: usize,
    pub cores: u32,
}

#[derive(Debug)]
pub(crate) struct Template {
    line: String,
    words: Vec<Word>,
    repeats_words: bool,
}

impl Template {
    /// A command. One that has no placeholder gets the item at its end.
    pub fn command(line: &str, columns: &[String], share: Share) -> Result<Self> {
        let mut template = Self::plain(line, columns)?;
        if share.is_piped() {
            if template.placeholders().any(|placeholder| placeholder.form().is_some()) {
                let text = "with --pipe, a command reads standard input and has no item; for `{}` itself, write {{}}";
                return Err(Error::Usage(text.into()));
            }
        } else if template.placeholders().all(|placeholder| placeholder == Placeholder::Cores) {
            template = Self::plain(&format!("{} {{}}", line.trim_end()), columns)?;
        }
        template.repeats_words = share.repeats_words();
        Ok(template)
    }

    /// Text that is taken as it is, such as a tag.
    pub fn plain(line: &str, columns: &[String]) -> Result<Self> {
        Ok(Self { line: line.into(), words: words::split(line, columns)?, repeats_words: false })
    }

    /// With the placeholder that was added, if any was.
    pub fn line(&self) -> &str {
        &self.line
    }

    fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.words.iter().flat_map(Word::placeholders)
    }

    /// Refuses a number that no command will have a value for. `width` is the most that one has, if that is known.
    pub fn check_numbers(&self, width: Option<usize>) -> Result<()> {
        for placeholder in self.placeholders() {
            let Placeholder::One(number, _) = placeholder else { continue };
            let cause = match width {
                _ if number == 0 => "values are counted from 1".into(),
                Some(width) if number.unsigned_abs() > width => format!("a command gets only {width}"),
                _ => continue,
            };
            return Err(Error::Usage(format!(
                "there is no value for {{{number}}}, since {cause}. For the text itself, write {{{{{number}}}}}"
            )));
        }
        Ok(())
    }

    /// Whether it meant the same to the release that kept its record in a journal.
    pub fn has_only_first_placeholders(&self) -> bool {
        let is_first = |placeholder| match placeholder {
            Placeholder::All(Form::Whole | Form::Stem) | Placeholder::One(1.., Form::Whole) => true,
            Placeholder::All(Form::Folder) => !self.line.contains("{//}"),
            other => other == Placeholder::Cores,
        };
        self.placeholders().all(is_first)
    }

    /// Whether the line has one pipeline, and nothing can run after it.
    pub fn ends_in_its_only_pipeline(&self) -> bool {
        let mut gaps = self.words.iter().map(|word| word.gap.trim_matches([' ', '\t']));
        let Some(first) = gaps.find(|gap| gap.contains('|')) else { return false };
        let is_within = |gap: &str| ["", "|", "|&", "<", ">", ">>", ">&", "&>"].contains(&gap);
        is_within(first) && gaps.all(is_within)
    }

    /// About how many bytes a value of this length adds to a command that takes many.
    pub fn growth(&self) -> impl Fn(usize) -> usize + use<> {
        const QUOTES_AND_SPACE: usize = 3;
        let mut around = 0;
        let mut uses = 0;
        for piece in self.words.iter().filter(|word| word.has_all_values()).flat_map(|word| &word.pieces) {
            match piece {
                Piece::Text(text) => around += text.len(),
                Piece::Placeholder(..) => uses += 1,
            }
        }
        move |length| around + uses.max(1) * (length + QUOTES_AND_SPACE)
    }

    /// A line for bash.
    pub fn fill(&self, filling: Filling<'_>) -> Result<String, shell::Error> {
        shell::fill(&self.parts(filling), true)
    }

    /// With nothing quoted.
    pub fn fill_plainly(&self, filling: Filling<'_>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for part in self.parts(filling) {
            match part {
                Part::Text(text) => bytes.extend_from_slice(text.as_bytes()),
                Part::Values(values) => bytes.extend(values.join(&b' ')),
            }
        }
        bytes
    }

    fn parts<'a>(&'a self, filling: Filling<'a>) -> Vec<Part<'a, Cow<'a, [u8]>>> {
        let mut parts = Vec::new();
        for word in &self.words {
            parts.push(Part::Text(word.gap.as_str().into()));
            let is_repeated = self.repeats_words && word.has_all_values() && !word.is_unbalanced;
            if !is_repeated || filling.values.is_empty() {
                parts.extend(word.pieces.iter().map(|piece| part(piece, filling, None)));
                continue;
            }
            for turn in 0..filling.values.len() {
                if turn > 0 {
                    parts.push(Part::Text(" ".into()));
                }
                parts.extend(word.pieces.iter().map(|piece| part(piece, filling, Some(turn))));
            }
        }
        joined_texts(parts)
    }
}

fn part<'a>(piece: &'a Piece, filling: Filling<'a>, turn: Option<usize>) -> Part<'a, Cow<'a, [u8]>> {
    let number = |number: String| Part::Values(vec![number.into_bytes().into()]);
    match *piece {
        Piece::Text(ref text) => Part::Text(text.into()),
        Piece::Placeholder(Placeholder::Number, _) => number(filling.number.to_string()),
        Piece::Placeholder(Placeholder::Slot, _) => number(filling.slot.to_string()),
        Piece::Placeholder(Placeholder::Cores, _) => number(filling.cores.to_string()),
        Piece::Placeholder(placeholder @ (Placeholder::All(form) | Placeholder::One(_, form)), nesting) => {
            Part::Values(
                placeholder
                    .select(filling.values, turn)
                    .iter()
                    .map(|value| nesting.quote(form.of(value)))
                    .collect(),
            )
        }
    }
}

/// Quoting is followed with some look-ahead, which must not stop at the end of a word.
fn joined_texts<V>(parts: Vec<Part<'_, V>>) -> Vec<Part<'_, V>> {
    let mut joined = Vec::<Part<'_, V>>::new();
    for part in parts {
        match (joined.last_mut(), part) {
            (Some(Part::Text(last)), Part::Text(text)) => last.to_mut().push_str(&text),
            (_, part) => joined.push(part),
        }
    }
    joined
}
