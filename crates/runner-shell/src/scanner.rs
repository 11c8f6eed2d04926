//! Following the quoting of a shell script.

use std::collections::VecDeque;

#[derive(Debug, PartialEq)]
pub(crate) enum Context {
    Single,
    /// Bash's `$'...'`.
    Escaping,
    Double,
    /// From `case` to `esac`, where a `)` ends a pattern.
    Case,
    Parenthesis,
    Arithmetic,
    Backtick,
    Comment,
    Document {
        end: String,
        quoted: bool,
    },
}

/// Follows the quoting of a POSIX shell script as it is read.
#[derive(Default)]
pub(crate) struct Scanner {
    open: Vec<Context>,
    /// Here-documents that begin after this line.
    announced: VecDeque<Context>,
    line: String,
    escaped: bool,
    is_bash: bool,
    /// Whether anything but words, operators and plain quotes has been read.
    is_intricate: bool,
}

impl Scanner {
    pub fn new(is_bash: bool) -> Self {
        Self { is_bash, ..Self::default() }
    }

    /// The innermost construct that is open.
    pub fn context(&self) -> Option<&Context> {
        self.open.last()
    }

    /// Whether no quote is open, and nothing has been read that this could be wrong about.
    pub fn is_surely_unquoted(&self) -> bool {
        self.open.is_empty() && !self.is_intricate
    }

    /// Whether the last character is a backslash that would act on the next. It then counts as used.
    pub fn take_escape(&mut self) -> bool {
        std::mem::take(&mut self.escaped)
    }

    /// Notes that a value has been put in.
    pub fn pass_value(&mut self) {
        self.line.push('_');
    }

    pub fn read(&mut self, text: &str) {
        for (at, c) in text.char_indices() {
            if !std::mem::take(&mut self.escaped) {
                self.step(c, &text[at + c.len_utf8()..]);
            }
            if c == '\n' { self.line.clear() } else { self.line.push(c) }
        }
    }

    fn step(&mut self, c: char, rest: &str) {
        use Context::*;
        let is_intricate = "`$#([\\".contains(c) || (c == '<' && rest.starts_with('<'));
        let is_quoted = self.open.last() == Some(&Single);
        self.is_intricate |= is_intricate && !is_quoted;
        let after_dollar = self.line.ends_with('$');
        let starts_word = self.line.chars().next_back().is_none_or(|last| " \t;&|(".contains(last));
        let is_keyword = |word: &str| {
            let ends =
                |after: &str| !after.starts_with(|next: char| next.is_alphanumeric() || "_=".contains(next));
            starts_word && rest.strip_prefix(&word[1..]).is_some_and(ends) && self.starts_command()
        };
        match (self.open.last(), c) {
            (Some(Document { end, .. }), '\n') if self.line.trim_start_matches('\t') == end => {
                self.open.pop();
                self.open.extend(self.announced.pop_front());
            }
            (Some(Comment), '\n') => {
                self.open.pop();
                self.open.extend(self.announced.pop_front());
            }
            (Some(Single | Escaping), '\'') | (Some(Double), '"') | (Some(Backtick), '`') => {
                drop(self.open.pop())
            }
            (Some(Parenthesis | Arithmetic), ')') => drop(self.open.pop()),
            (Some(Single | Comment | Document { quoted: true, .. }), _) => {}
            (_, '\\') => self.escaped = true,
            (Some(Escaping), _) => {}
            (_, '`') => self.open.push(Backtick),
            (Some(Arithmetic), '(') => self.open.push(Arithmetic),
            (_, '(') if after_dollar => {
                self.open.push(if rest.starts_with('(') { Arithmetic } else { Parenthesis });
            }
            (Some(Double | Arithmetic | Document { .. }), _) => {}
            (_, '(') if rest.starts_with('(') && self.is_bash => self.open.push(Arithmetic),
            (_, '(') => self.open.push(Parenthesis),
            (_, 'c') if is_keyword("case") => self.open.push(Case),
            (Some(Case), 'e') if is_keyword("esac") => drop(self.open.pop()),
            (_, '\'') if after_dollar && self.is_bash => self.open.push(Escaping),
            (_, '\'') => self.open.push(Single),
            (_, '"') => self.open.push(Double),
            (_, '#') if starts_word => self.open.push(Comment),
            (_, '\n') => self.open.extend(self.announced.pop_front()),
            (_, '<') if !self.line.ends_with('<') => self.announced.extend(document(rest)),
            _ => {}
        }
    }

    /// Whether the next word is the first of a command, where alone a keyword counts.
    fn starts_command(&self) -> bool {
        let before = self.line.trim_end();
        let word = before.rsplit([' ', '\t', ';']).next().unwrap_or_default();
        before.is_empty()
            || before.ends_with([';', '&', '|', '(', ')', '{', '`'])
            || ["if", "then", "elif", "else", "while", "until", "do", "!"].contains(&word)
    }
}

/// The here-document, if any, that a `<` followed by `rest` announces.
fn document(rest: &str) -> Option<Context> {
    let rest = rest.strip_prefix('<')?.trim_start_matches('-').trim_start_matches([' ', '\t']);
    let word = rest.split(|c: char| c.is_whitespace() || ";&|<>()".contains(c)).next()?;
    let end = word.replace(['\'', '"', '\\'], "");
    (!end.is_empty()).then(|| Context::Document { quoted: end != word, end })
}
