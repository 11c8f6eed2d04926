//! Splitting a shell line into words and operators.

use super::variables::leading_name;

/// Stands in a word for text that is not known until the line runs.
pub(super) const UNKNOWN: char = '\0';

/// Substitutions are followed this deep.
const MOST_NESTING: usize = 32;

/// What the lexer asks of the one that knows what the line has done so far.
pub(super) trait Context {
    /// Notes the use of a variable, and gives its value if that is known. `begins_path` if it is a word's first folder.
    fn expand(&mut self, name: &str, begins_path: bool) -> Option<String>;

    /// Reads the commands of a subshell, up to the `)` or the end of the text.
    fn read_subshell(&mut self, lexer: &mut Lexer<'_>);
}

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    /// With its quotes removed.
    Word(String),
    /// The target of `<`.
    Input(String),
    /// The target of `>` and its like.
    Output(String),
    /// What ends a command. After `||`, the next may not run.
    Separator {
        is_or: bool,
    },
    Open,
    Close,
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    nesting: usize,
    /// The here-documents that begin at the next line: each one's last line, and whether it expands variables.
    documents: Vec<(String, bool)>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, nesting: 0, documents: Vec::new() }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    fn bump(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// Takes the text before `end`, and that too.
    fn until(&mut self, end: &str) -> &'a str {
        let (text, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        text
    }

    pub fn next(&mut self, context: &mut dyn Context) -> Option<Token> {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r']);
            let after_descriptor = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
            if after_descriptor.starts_with(['<', '>']) {
                self.rest = after_descriptor;
            }
            if self.rest.is_empty() {
                return None;
            } else if self.eat("\\\n") {
            } else if self.rest.starts_with('#') {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            } else if self.eat("\n") {
                self.skip_documents(context);
                return Some(Token::Separator { is_or: false });
            } else if self.eat("((") {
                self.arithmetic(context);
            } else if self.eat("<(") || self.eat(">(") {
                self.subshell(context);
            } else if self.eat("<<<") || self.eat("<&") || self.eat(">&") {
                self.target(context);
            } else if self.eat("<<-") || self.eat("<<") {
                let before = self.rest;
                let last_line = self.target(context);
                let is_quoted = before[..before.len() - self.rest.len()].contains(['\'', '"', '\\']);
                self.documents.push((last_line, !is_quoted));
            } else if self.eat("<>") || self.eat("<") {
                return Some(Token::Input(self.target(context)));
            } else if ["&>>", "&>", ">>", ">|", ">"].iter().any(|operator| self.eat(operator)) {
                return Some(Token::Output(self.target(context)));
            } else if self.eat("||") {
                return Some(Token::Separator { is_or: true });
            } else if self.eat(";") || self.eat("&") || self.eat("|") {
                return Some(Token::Separator { is_or: false });
            } else if self.eat("(") {
                return Some(Token::Open);
            } else if self.eat(")") {
                return Some(Token::Close);
            } else {
                return Some(Token::Word(self.word(context)));
            }
        }
    }

    fn target(&mut self, context: &mut dyn Context) -> String {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        self.word(context)
    }

    fn word(&mut self, context: &mut dyn Context) -> String {
        let mut word = String::new();
        if self.rest.starts_with("~/") && self.eat("~") {
            word = context.expand("HOME", true).unwrap_or(UNKNOWN.into());
        }
        while !self.rest.starts_with([' ', '\t', '\r', '\n', ';', '&', '|', '(', ')', '<', '>']) {
            match self.bump() {
                None => break,
                Some('\'') => word.push_str(self.until("'")),
                Some('"') => self.quoted(Some('"'), &mut word, context),
                Some('\\') => word.extend(self.bump().filter(|&c| c != '\n')),
                Some('$') if self.eat("'") => self.escaped(&mut word),
                Some('$') => self.expansion(&mut word, context),
                Some('`') => self.backquoted(&mut word, context),
                Some('*' | '?') => word.push(UNKNOWN),
                Some(c) => word.push(c),
            }
        }
        word
    }

    /// Text in which only expansions are special, up to `end`.
    fn quoted(&mut self, end: Option<char>, word: &mut String, context: &mut dyn Context) {
        while let Some(c) = self.bump().filter(|&c| Some(c) != end) {
            match c {
                '\\' if self.eat("\n") => {}
                '\\' if self.rest.starts_with(['$', '`', '"', '\\']) => word.extend(self.bump()),
                '$' => self.expansion(word, context),
                '`' => self.backquoted(word, context),
                _ => word.push(c),
            }
        }
    }

    /// The rest of `$'...'`.
    fn escaped(&mut self, word: &mut String) {
        while let Some(c) = self.bump().filter(|&c| c != '\'') {
            if c != '\\' {
                word.push(c);
                continue;
            }
            match self.bump() {
                Some('n') => word.push('\n'),
                Some('t') => word.push('\t'),
                Some(c @ ('\\' | '\'' | '"')) => word.push(c),
                _ => word.push(UNKNOWN),
            }
        }
    }

    /// What follows a `$`.
    fn expansion(&mut self, word: &mut String, context: &mut dyn Context) {
        if self.eat("((") {
            self.arithmetic(context);
            return word.push(UNKNOWN);
        }
        if self.eat("(") {
            self.subshell(context);
            return word.push(UNKNOWN);
        }
        let is_braced = self.eat("{");
        let is_indirect = is_braced && (self.eat("#") || self.eat("!"));
        let name = leading_name(self.rest);
        self.rest = &self.rest[name.len()..];
        if name.is_empty() && !is_braced {
            let is_parameter = self.rest.starts_with(|c: char| c.is_ascii_digit() || "@*#?$!-".contains(c));
            return word.push(if is_parameter && self.bump().is_some() { UNKNOWN } else { '$' });
        }
        let is_plain = !is_braced || self.eat("}");
        let begins_path = word.is_empty() && self.rest.trim_start_matches('"').starts_with('/');
        let value = if name.is_empty() { None } else { context.expand(name, begins_path) };
        match value {
            Some(value) if is_plain && !is_indirect => word.push_str(&value),
            _ => word.push(UNKNOWN),
        }
        if !is_plain {
            self.nested(|lexer| lexer.quoted(Some('}'), &mut String::new(), context));
        }
    }

    /// The rest of `((...))`, where a name is a variable without its `$`.
    fn arithmetic(&mut self, context: &mut dyn Context) {
        let mut open = 2;
        while open > 0 {
            let name = leading_name(self.rest);
            if !name.is_empty() {
                self.rest = &self.rest[name.len()..];
                context.expand(name, false);
                continue;
            }
            match self.bump() {
                None => break,
                Some('(') => open += 1,
                Some(')') => open -= 1,
                Some('$') => self.nested(|lexer| lexer.expansion(&mut String::new(), context)),
                Some('0'..='9') => self.rest = self.rest.trim_start_matches(char::is_alphanumeric),
                Some(_) => {}
            }
        }
    }

    fn backquoted(&mut self, word: &mut String, context: &mut dyn Context) {
        Lexer { nesting: self.nesting, ..Lexer::new(self.until("`")) }.subshell(context);
        word.push(UNKNOWN);
    }

    /// Reads what follows a `(`.
    pub fn subshell(&mut self, context: &mut dyn Context) {
        self.nested(|lexer| context.read_subshell(lexer));
    }

    /// Too deep, the text is read on as if it were not nested.
    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.nesting < MOST_NESTING {
            self.nesting += 1;
            read(self);
            self.nesting -= 1;
        }
    }

    fn skip_documents(&mut self, context: &mut dyn Context) {
        for (last_line, expands) in std::mem::take(&mut self.documents) {
            while !self.rest.is_empty() {
                let line = self.until("\n");
                if line.trim() == last_line {
                    break;
                }
                if expands {
                    let mut lexer = Lexer { nesting: self.nesting, ..Lexer::new(line) };
                    lexer.quoted(None, &mut String::new(), context);
                }
            }
        }
    }
}
