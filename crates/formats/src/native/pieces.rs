//! Cuts a TOML file of many megabytes into its tasks, its edges and the rest, to be parsed one at a time.
//!
//! The parser builds a tree some 30 times the size of its text. Only the cutting is done here, mostly with
//! the parser's own lexer; what is not laid out in the two usual ways stays in the rest.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::error::Fault;

const LISTS: [&str; 2] = ["tasks", "edges"];
const MAX_DEPTH: usize = 80;
/// Sections that follow each other make one piece up to this size, since starting the parser has its cost.
const JOINED_BYTES: usize = if cfg!(test) { 30 } else { 1024 };

#[derive(Debug, Default)]
pub(super) struct Pieces {
    pub lists: Vec<List>,
    /// The statements that are in no list, each on a line of its own.
    pub rest: String,
    /// Where each of those starts, in `rest` and in the file.
    origins: Vec<(usize, usize)>,
}

#[derive(Debug)]
pub(super) struct List {
    pub key: &'static str,
    /// Whether rows are `{ ... }` values in an array, and not `[[key]]` sections.
    pub inline: bool,
    pub rows: Vec<Range<usize>>,
}

impl Pieces {
    pub(super) fn of(text: &str) -> Result<Self, Fault> {
        let (mut pieces, mut position) = (Self::default(), 0);
        let has_long_strings = text.contains("'''") || text.contains("\"\"\"");
        // The list whose section is open.
        let (mut section, mut at_root) = (None::<usize>, true);
        while let Some(Statement { span, tables }) = Statement::next(text, &mut position)? {
            let statement = &text[span.clone()];
            if let Some(header) = statement.strip_prefix('[') {
                at_root = false;
                let name = header.strip_prefix('[').and_then(|name| name.strip_suffix("]]"));
                let parent = header.split_once('.').map(|(parent, _)| parent);
                section = match name.and_then(list_key) {
                    Some(key) => Some(pieces.start_section(key, span.clone(), section)),
                    None => section.filter(|&list| parent.and_then(list_key) == Some(pieces.lists[list].key)),
                };
            }
            let key = at_root.then(|| list_key(statement.split_once('=')?.0)).flatten();
            if let Some(row) = section.and_then(|list| pieces.lists[list].rows.last_mut()) {
                // No key of a task or edge takes a list of lists, so a line that begins with `[` is a header.
                position = if has_long_strings { position } else { next_header(text, position) };
                row.end = position;
            } else if let Some((key, rows)) = key.zip(tables) {
                pieces.lists.push(List { key, inline: true, rows });
            } else {
                pieces.origins.push((pieces.rest.len(), span.start));
                pieces.rest.extend([statement, "\n"]);
            }
        }
        Ok(pieces)
    }

    /// `open` is the list whose section ends here.
    fn start_section(&mut self, key: &'static str, span: Range<usize>, open: Option<usize>) -> usize {
        let list = self.lists.iter().position(|list| list.key == key && !list.inline).unwrap_or_else(|| {
            self.lists.push(List { key, inline: false, rows: Vec::new() });
            self.lists.len() - 1
        });
        let rows = &mut self.lists[list].rows;
        if open != Some(list) || rows.last().is_none_or(|last| last.len() > JOINED_BYTES) {
            rows.push(span);
        }
        list
    }

    /// Whether each list is here alone. If not, only the whole file can tell what is meant.
    pub(super) fn are_apart(&self, in_rest: impl Fn(&str) -> bool) -> bool {
        let count = |key| self.lists.iter().filter(|list| list.key == key).count();
        self.lists.iter().all(|list| count(list.key) == 1 && !in_rest(list.key))
    }

    /// The offset in the file of an offset in `rest`.
    pub(super) fn origin(&self, offset: usize) -> usize {
        let statement = self.origins.iter().rfind(|&&(start, _)| start <= offset);
        statement.map_or(0, |(start, origin)| origin + offset - start)
    }
}

/// The start of the first line from `from` on that begins with `[`, or else the end.
fn next_header(text: &str, from: usize) -> usize {
    let lines =
        text[from..].split_inclusive('\n').take_while(|line| !line.trim_ascii_start().starts_with('['));
    from + lines.map(str::len).sum::<usize>()
}

fn list_key(text: &str) -> Option<&'static str> {
    LISTS.into_iter().find(|&key| key == text.trim_matches([' ', '\t']))
}

/// A header, or a key with its value.
struct Statement {
    span: Range<usize>,
    /// The tables, if it has exactly the form `key = [{...}, {...}]`.
    tables: Option<Vec<Range<usize>>>,
}

impl Statement {
    /// Reads on from `position`, and moves that to the next line.
    fn next(text: &str, position: &mut usize) -> Result<Option<Self>, Fault> {
        use TokenKind::*;
        let (mut span, mut depth) = (None::<Range<usize>>, 0);
        let (mut tables, mut well_formed, mut before) = (Vec::<Range<usize>>::new(), true, Eof);
        let from = *position;
        for token in Source::new(&text[from..]).lex() {
            let (kind, start, end) = (token.kind(), from + token.span().start(), from + token.span().end());
            *position = end;
            match kind {
                Newline if depth == 0 && span.is_some() => break,
                Whitespace | Comment | Newline | Eof => continue,
                RightSquareBracket | RightCurlyBracket => depth = usize::saturating_sub(depth, 1),
                _ => {}
            }
            span.get_or_insert(start..end).end = end;
            match (depth, before, kind) {
                (2.., ..) | (0, Eof, Atom) | (0, Atom, Equals) | (0, Equals, LeftSquareBracket) => {}
                (1, LeftSquareBracket | Comma, LeftCurlyBracket) if well_formed => tables.push(start..end),
                (1, LeftCurlyBracket, RightCurlyBracket) => {
                    tables.last_mut().into_iter().for_each(|row| row.end = end)
                }
                (1, RightCurlyBracket, Comma) | (0, RightCurlyBracket | Comma, RightSquareBracket) => {}
                _ => well_formed = false,
            }
            if depth < 2 {
                before = kind;
            }
            depth += usize::from(matches!(kind, LeftSquareBracket | LeftCurlyBracket));
            if depth > MAX_DEPTH {
                return Err(Fault::at_offset(start, "values are nested too deeply"));
            }
        }
        let closed = well_formed && before == RightSquareBracket;
        Ok(span.map(|span| Self { span, tables: closed.then_some(tables) }))
    }
}

#[cfg(test)]
mod tests {
    use taskgraph::Machine;

    use crate::error::Fault;
    use crate::native::{toml, toml_in_pieces};
    use crate::{Document, Work};

    const SAMPLES: [&str; 6] = [
        include_str!("../../tests/samples/version-1.toml"),
        "[[tasks]]\nname = 'a'\nrun = ['ls', ']']\n[tasks.env]\nA = 1\n[[edges]]\nfrom = 'a'\nto = 'a'",
        "tasks = [\n{ name = 'a', cost = { cpu = 1 } }, # ]\n{ name = \"}\", after = ['a'] },\n]\nedges = []",
        "[[ tasks ]]\nname = 'a'\n[tasks.cost]\ncpu = 2\n[network]\nlatency = 1\n[[tasks]]\nname = '''\n[[tasks]]'''",
        "[[tasks]]\nname = 'a'\n[network]\n[tasks.cost]\ncpu = 2\n[[\"tasks\"]]\nname = 'b'",
        "tasks = [{ name = 'a' }]\n[[tasks]]\nname = 'b'",
    ];

    fn meaning(document: Result<Document, Fault>) -> Option<String> {
        match document.ok()? {
            Document { work: Work::Pipeline(()), .. } => Some("a pipeline".into()),
            document => serde_json::to_string(&document.into_problem(|| Machine::identical(2)).ok()?).ok(),
        }
    }

    #[test]
    fn a_damaged_file_means_in_pieces_what_it_means_whole() {
        let insertions = ["", "", "[", "]", "{", "}", ",", "\n", "#", "\"", "'", "=", ".", "\n[[tasks]]\n"];
        let mut random = fastrand::Rng::with_seed(9);
        for sample in SAMPLES {
            assert_eq!(meaning(toml_in_pieces(sample)), meaning(toml(sample)), "{sample}");
            for _ in 0..300 {
                let mut chars: Vec<_> = sample.chars().filter(|&c| c != '\r').collect();
                let start = random.usize(..chars.len());
                let end = chars.len().min(start + random.usize(..4));
                chars.splice(start..end, insertions[random.usize(..insertions.len())].chars());
                let text = String::from_iter(chars);
                assert_eq!(meaning(toml_in_pieces(&text)), meaning(toml(&text)), "{text}");
            }
        }
    }
}
