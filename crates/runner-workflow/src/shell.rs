//! Putting values into a shell line so that they stay data.
//!
//! A value with any special character is assigned to a variable ahead of the line, and the line
//! refers to that variable. The shell never parses a variable's value as code, so even where the
//! scanner below misjudges the quoting around a placeholder, a file name cannot become a command.

use std::collections::VecDeque;
use std::fmt::Write;

use super::template::{Piece, Scope, Slot};

/// Linux takes no single argument of 128 KiB or more.
pub const LONGEST_ARGUMENT: usize = (128 << 10) - 1;

/// Whether the shell reads this as one word, with no special meaning in any position.
pub fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./+,:@%".contains(c))
}

/// A word as it would be typed into a shell.
pub fn quote(word: &str) -> String {
    if is_plain(word) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Whether a program reads lines as `sh` does, so that values can be quoted for it.
pub fn is_like_sh(program: &str) -> bool {
    ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"].contains(&ledger::files::split(program).1)
}

/// What goes in a placeholder's place.
pub enum Filling {
    Values(Vec<String>),
    /// Text for the line itself.
    Verbatim(String),
}

/// Fills a shell line. Fails for a value that could end a quoted here-document, or run in arithmetic.
pub fn fill<'a>(
    template: &'a str,
    scope: Scope,
    is_bash: bool,
    mut filling: impl FnMut(Slot<'a>, &'a str) -> Filling,
) -> Result<String, String> {
    let (mut assignments, mut line) = (String::new(), String::new());
    // A line that `convert` wrote has such variables already.
    let mut variables = template.matches("_hs").count();
    let mut scanner = Scanner { is_bash, ..Scanner::default() };
    let mut pieces = scope.pieces(template).peekable();
    while let Some(piece) = pieces.next() {
        let values = match piece {
            Piece::Slot(slot, text) => match filling(slot, text) {
                Filling::Values(values) => values,
                Filling::Verbatim(text) => {
                    scanner.read(&text);
                    line.push_str(&text);
                    continue;
                }
            },
            Piece::Text(text) => {
                scanner.read(text);
                line.push_str(text);
                continue;
            }
        };
        if std::mem::take(&mut scanner.escaped) {
            line.push('\\');
        }
        // `$x{item}` would name another variable, and `{item}>f` could name a file descriptor.
        let glued = line.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').ends_with('$')
            || matches!(pieces.peek(), Some(Piece::Text(next)) if next.starts_with(['<', '>']));
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                line.push(' ');
            }
            let (open, close) = match scanner.open.last() {
                Some(Context::Comment) => continue,
                Some(Context::Document { end, quoted: true }) => {
                    if value.contains('\n') || value.trim_start_matches('\t') == end {
                        return Err(format!("{value:?} cannot go into a quoted here-document; use `env`"));
                    }
                    line.push_str(value);
                    continue;
                }
                Some(Context::Document { .. }) => ("", ""),
                _ if is_plain(value) && !glued => {
                    line.push_str(value);
                    continue;
                }
                Some(Context::Single) => ("'\"", "\"'"),
                Some(Context::Escaping) => ("'\"", "\"$'"),
                // Bash runs the commands in a subscript, even if it comes from a variable.
                Some(Context::Arithmetic) if value.contains('[') => {
                    return Err(format!("{value:?} cannot go into shell arithmetic"));
                }
                Some(Context::Double | Context::Arithmetic) => ("", ""),
                Some(Context::Parenthesis | Context::Backtick | Context::Case) | None => ("\"", "\""),
            };
            variables += 1;
            let _ = write!(assignments, "_hs{variables}={}; ", quote(value));
            let _ = write!(line, "{open}${{_hs{variables}}}{close}");
        }
        scanner.line.push('_');
    }
    Ok(assignments + &line)
}

#[derive(Debug, PartialEq)]
enum Context {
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
struct Scanner {
    open: Vec<Context>,
    /// Here-documents that begin after this line.
    announced: VecDeque<Context>,
    line: String,
    escaped: bool,
    is_bash: bool,
}

impl Scanner {
    fn read(&mut self, text: &str) {
        for (at, c) in text.char_indices() {
            if !std::mem::take(&mut self.escaped) {
                self.step(c, &text[at + c.len_utf8()..]);
            }
            if c == '\n' { self.line.clear() } else { self.line.push(c) }
        }
    }

    fn step(&mut self, c: char, rest: &str) {
        use Context::*;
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn filled(template: &str, shell: &str, value: &str) -> Result<String, String> {
        fill(template, Scope::default(), shell == "bash", |_, _| Filling::Values(vec![value.into()]))
    }

    fn printed(template: &str, shell: &str, value: &str) -> String {
        let line = filled(template, shell, value).unwrap();
        let output = std::process::Command::new(shell).args(["-c", &line]).output().unwrap();
        assert!(output.status.success(), "{line}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn any_value_arrives_as_one_word_whatever_the_quotes_around_it() {
        let templates = [
            "printf '<%s>' {item}",
            "printf '<%s>' \"{item}\"",
            "printf '<%s>' '{item}'",
            "printf %s \"$(printf '<%s>' {item})\"",
            "printf %s \"`printf '<%s>' {item}`\"",
            "# it's {item}\nprintf '<%s>' {item} # don't",
            ": \\' \"'\" '\"' $((1 << 2)); printf '<%s>' {item}",
            "cat <<END >/dev/null\nit's\nEND\nprintf '<%s>' {item}",
            "printf %s \"$(cat <<-END\n\t<{item}>\n\tEND\n)\"",
            "e=; printf '<%s>' $e{item}",
            "printf '<%s>' {item}>&1",
            "printf %s \"$(case 1 in 2) :;; 1) printf '<%s>' {item};; esac)\"",
            "printf %s \"$(case 1 in (1) echo case >/dev/null\nesac)<{item}>\"",
            "case {item} in {item}) printf '<%s>' {item};; esac",
        ];
        let bash_only = [
            "printf %s $'<{item}>'",
            ": $'it\\'s'; printf '<%s>' {item}",
            "((1 << 2)); [[ {item} == {item} ]] && cat <(printf '<%s>' {item})",
            "printf %s \"$(cat <<< '<'{item}'>')\"",
        ];
        let values =
            ["a", "2", "END", "", "a  b", "it's", "\"", "$(echo x)`echo y`", "*", "a\nb", "\\", "é;#"];
        let in_bash = templates.into_iter().chain(bash_only).map(|template| (template, "bash"));
        for (template, shell) in templates.into_iter().map(|template| (template, "sh")).chain(in_bash) {
            for value in values {
                assert_eq!(printed(template, shell, value), format!("<{value}>"), "{template}");
            }
        }
    }

    #[test]
    fn a_plain_value_keeps_the_line_readable() {
        assert_eq!(filled("gzip {item}", "sh", "in/a.txt").unwrap(), "gzip in/a.txt");
        assert_eq!(printed("echo $(({item} * (1 + {item})))", "sh", "3"), "12\n");
        assert!(filled("echo $(({item}))", "bash", "a[$(touch hit)]").is_err());
    }

    #[test]
    fn a_quoted_here_document_takes_a_value_unless_it_could_end_there() {
        let template = "cat <<'END'\n{item}\nEND";
        assert_eq!(printed(template, "sh", "$(x) it's"), "$(x) it's\n");
        for value in ["END", "a\nEND\nb"] {
            assert!(filled(template, "sh", value).is_err());
        }
    }
}
