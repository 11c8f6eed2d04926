//! Placeholders in names, paths and commands.
//!
//! Only known words count, and not after `$`, so `${item}` and `{print $1}` stay as they are.
//! Doubled braces give the text itself: `{{item}}` is `{item}`.

use std::borrow::Cow;

use pipeline::Pipeline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot<'a> {
    Item,
    Stem,
    Field(&'a str),
    Param(&'a str),
    Cores,
    /// All of them, or those with a name.
    Inputs(Option<&'a str>),
    Outputs(Option<&'a str>),
    InputsFile,
    /// A word in braces that looks like a placeholder and is none.
    Unknown(&'a str),
}

impl Slot<'_> {
    /// Whether it stands for the item as a whole.
    pub fn is_whole_item(self) -> bool {
        matches!(self, Self::Item | Self::Stem)
    }

    pub fn needs_item(self) -> bool {
        self.is_whole_item() || matches!(self, Self::Field(_))
    }

    /// Whether its value is known only when the command starts.
    pub fn is_late(self) -> bool {
        matches!(self, Self::Cores | Self::Inputs(_) | Self::Outputs(_) | Self::InputsFile)
    }
}

/// Which words are placeholders, besides `{item}`, `{stem}`, `{cores}`, `{inputs}`, `{inputs_file}` and `{outputs}`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope {
    pub fields: bool,
    pub params: bool,
    pub named_inputs: bool,
    pub named_outputs: bool,
    /// Any other word is [`Slot::Unknown`].
    pub unknown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// With its text, braces included.
    Slot(Slot<'a>, &'a str),
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || "_-. ".contains(c)
}

/// A field may be spelt as its column is. What code has in braces, such as `{item.x:.2f}`, is none.
fn is_in_field(c: char) -> bool {
    !"{}[]:!$\"'\n".contains(c)
}

impl Scope {
    /// That of a text which may use parameters, and no field.
    pub fn of_params(pipeline: &Pipeline) -> Self {
        Self { params: !pipeline.params.is_empty() || !pipeline.params_files.is_empty(), ..Self::default() }
    }

    /// The placeholder that is all of a template.
    pub fn lone_slot(self, template: &str) -> Option<Slot<'_>> {
        self.slots(template).next().filter(|(_, text)| *text == template).map(|(slot, _)| slot)
    }

    /// The names of the fields that a template uses.
    pub fn fields(self, template: &str) -> impl Iterator<Item = &str> {
        self.slots(template)
            .filter_map(|(slot, _)| if let Slot::Field(name) = slot { Some(name) } else { None })
    }

    fn slot(self, word: &str) -> Option<Slot<'_>> {
        let dotted = word.split_once('.').filter(|(_, name)| !name.is_empty());
        Some(match (word, dotted) {
            ("item", _) => Slot::Item,
            ("stem", _) => Slot::Stem,
            ("cores", _) => Slot::Cores,
            ("inputs", _) => Slot::Inputs(None),
            ("outputs", _) => Slot::Outputs(None),
            ("inputs_file", _) => Slot::InputsFile,
            (_, Some(("item", name))) if self.fields => Slot::Field(name),
            (_, Some(("params", name))) if self.params => Slot::Param(name),
            (_, Some(("inputs", name))) if self.named_inputs => Slot::Inputs(Some(name)),
            (_, Some(("outputs", name))) if self.named_outputs => Slot::Outputs(Some(name)),
            _ if self.unknown && word.starts_with(char::is_alphabetic) && !word.contains(' ') => {
                Slot::Unknown(word)
            }
            _ => return None,
        })
    }

    /// The first placeholder of a text, with its start and end.
    fn find(self, text: &str) -> Option<(usize, Slot<'_>, usize)> {
        text.match_indices('{').find_map(|(at, _)| {
            let rest = &text[at + 1..];
            let is_inside = if self.fields && rest.starts_with("item.") { is_in_field } else { is_in_word };
            let length = rest.find(|c| !is_inside(c)).filter(|&end| rest[end..].starts_with('}'))?;
            if text[..at].ends_with('$') {
                return None;
            }
            Some((at, self.slot(&rest[..length])?, at + length + 2))
        })
    }

    /// Splits a template into text and placeholders.
    pub fn pieces(self, template: &str) -> impl Iterator<Item = Piece<'_>> {
        let mut rest = template;
        let mut queued = None;
        std::iter::from_fn(move || {
            if queued.is_some() || rest.is_empty() {
                return queued.take();
            }
            let Some((start, slot, end)) = self.find(rest) else {
                return Some(Piece::Text(std::mem::take(&mut rest)));
            };
            let before = &rest[..start];
            let text = &rest[start..end];
            let after = &rest[end..];
            let (before, piece, after) = match (before.strip_suffix('{'), after.strip_prefix('}')) {
                (Some(before), Some(after)) => (before, Piece::Text(text), after),
                _ => (before, Piece::Slot(slot, text), after),
            };
            rest = after;
            queued = Some(piece);
            Some(Piece::Text(before))
        })
    }

    /// Each placeholder, with its text.
    pub fn slots(self, template: &str) -> impl Iterator<Item = (Slot<'_>, &str)> {
        self.pieces(template).filter_map(|piece| match piece {
            Piece::Slot(slot, text) => Some((slot, text)),
            Piece::Text(_) => None,
        })
    }

    pub fn uses<'a>(self, template: &'a str, wanted: impl Fn(Slot<'a>) -> bool) -> bool {
        template.contains('{') && self.slots(template).any(|(slot, _)| wanted(slot))
    }

    /// Replaces each placeholder for which `value` gives one, and leaves the others.
    pub fn fill<'a, 'v>(
        self,
        template: &'a str,
        mut value: impl FnMut(Slot<'a>) -> Option<Cow<'v, str>>,
    ) -> Cow<'a, str> {
        if !template.contains('{') {
            return template.into();
        }
        let mut filled = String::with_capacity(template.len() + 8);
        for piece in self.pieces(template) {
            match piece {
                Piece::Text(text) => filled.push_str(text),
                Piece::Slot(slot, text) => filled.push_str(value(slot).as_deref().unwrap_or(text)),
            }
        }
        filled.into()
    }

    /// A template that gives this very text.
    pub fn escape(self, mut text: &str) -> String {
        let mut template = String::with_capacity(text.len());
        while let Some((start, _, end)) = self.find(text) {
            template.extend([&text[..start], "{", &text[start..end], "}"]);
            text = &text[end..];
        }
        template + text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(scope: Scope, template: &str) -> String {
        scope.fill(template, |slot| Some(format!("<{slot:?}>").into())).into()
    }

    #[test]
    fn other_braces_are_left_alone() {
        let texts = ["${item} ${HOME}", "awk '{print $1}'", "find -exec x {} +", "{a,b} {{ }} {", "{Item}"];
        for text in texts.into_iter().chain(["f'{item.name} {params.x} {inputs.a}'", "{dir} {1}"]) {
            assert_eq!(fill(Scope::default(), text), text);
        }
    }

    #[test]
    fn dotted_words_count_only_where_they_can_mean_something() {
        let scope = Scope { fields: true, ..Scope::default() };
        assert_eq!(
            fill(scope, "é{item.a b}{params.x}{item.x:.2f}"),
            "é<Field(\"a b\")>{params.x}{item.x:.2f}"
        );
    }

    #[test]
    fn doubled_braces_give_the_placeholder_itself() {
        assert_eq!(
            fill(Scope::default(), "{{item}} {{item} {a:{item}} {{x}}"),
            "{item} {<Item> {a:<Item>} {{x}}"
        );
        assert_eq!(fill(Scope { unknown: true, ..Scope::default() }, "{{x}}"), "{x}");
    }

    #[test]
    fn an_escaped_text_comes_back_unchanged() {
        let scope = Scope { unknown: true, ..Scope::default() };
        for text in ["{item}", "{{item}}", "${item}{stem}{x}", "{{cores}", "{item}}{"] {
            assert_eq!(fill(scope, &scope.escape(text)), text);
        }
    }
}
