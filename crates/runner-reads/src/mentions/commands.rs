//! What the words of each command mean.

use rustc_hash::FxHashMap;

use super::Mentions;
use super::lexer::{Context, Lexer, Token, UNKNOWN};
use super::variables::{self, leading_name};

/// Words that come before a command, or stand for none.
const KEYWORDS: [&str; 16] = [
    "!", "{", "}", "[", "[[", "case", "do", "done", "elif", "else", "esac", "fi", "if", "then", "until",
    "while",
];
/// Lines that are given to another shell are followed this deep.
const MOST_SHELLS: usize = 4;
/// No path is longer.
const LONGEST_PATH: usize = 4096;

pub(super) struct Reader<'a> {
    found: &'a mut Mentions,
    assigned: FxHashMap<String, Assigned>,
    /// Where `cd` has led, with a final slash; or empty.
    folder: String,
    /// Whether a command may have been skipped by now.
    has_branched: bool,
    shells: usize,
}

struct Assigned {
    value: Option<String>,
    /// If not, the environment's value may still be the one that is used.
    is_certain: bool,
}

impl Context for Reader<'_> {
    fn expand(&mut self, name: &str, begins_path: bool) -> Option<String> {
        let assigned = self.assigned.get(name);
        let counts = variables::counts(name);
        if counts && !assigned.is_some_and(|assigned| assigned.is_certain) {
            self.found.variables.push(name.into());
        }
        match assigned {
            Some(assigned) => assigned.value.clone(),
            None if name == "PWD" => Some(".".into()),
            // Any other value may be a secret, and is not copied into a word.
            None if begins_path && (counts || name == "HOME") => std::env::var(name).ok(),
            None => None,
        }
    }

    fn read_subshell(&mut self, lexer: &mut Lexer<'_>) {
        let folder = self.folder.clone();
        self.read_commands(lexer);
        self.folder = folder;
    }
}

impl<'a> Reader<'a> {
    pub fn new(found: &'a mut Mentions) -> Self {
        Self { found, assigned: FxHashMap::default(), folder: String::new(), has_branched: false, shells: 0 }
    }

    pub fn read_line(&mut self, line: &str) {
        let mut lexer = Lexer::new(line);
        // The patterns of `case` end with a `)` that nothing has opened.
        while self.read_commands(&mut lexer) {}
    }

    /// Reads up to a `)` or the end, and tells whether it was the first.
    fn read_commands(&mut self, lexer: &mut Lexer<'_>) -> bool {
        let mut words = Vec::new();
        loop {
            let token = lexer.next(self);
            match token {
                Some(Token::Word(word)) => words.push(word),
                Some(Token::Input(path)) => self.add_path(&path, false),
                Some(Token::Output(path)) => self.add_path(&path, true),
                Some(Token::Open) => lexer.subshell(self),
                Some(Token::Separator { is_or }) => {
                    self.read_command(std::mem::take(&mut words));
                    self.has_branched |= is_or;
                }
                Some(Token::Close) | None => {
                    self.read_command(words);
                    return token.is_some();
                }
            }
        }
    }

    pub fn read_command(&mut self, words: Vec<String>) {
        let keywords = words.iter().take_while(|word| KEYWORDS.contains(&word.as_str())).count();
        let (keywords, words) = words.split_at(keywords);
        self.has_branched |= keywords.iter().any(|word| ["[", "[[", "case", "if"].contains(&word.as_str()));
        let Some((program, args)) = words.split_first() else { return };
        match program.as_str() {
            "cd" | "pushd" => return self.enter(args),
            "test" => self.has_branched = true,
            "for" | "select" => {
                self.assign_unknown(&args[..args.len().min(1)]);
                return args.iter().skip(2).for_each(|word| self.add_word(word));
            }
            "read" | "mapfile" | "readarray" => return self.assign_unknown(args),
            "export" | "local" | "declare" | "readonly" | "typeset" => return self.assign(args),
            "tee" => {
                let files = args.iter().filter(|arg| !arg.starts_with('-'));
                return files.for_each(|file| self.add_path(file, true));
            }
            // Before a program, an assignment is for that program alone.
            _ if words.iter().all(|word| assignment(word).is_some()) => return self.assign(words),
            _ => {}
        }
        let mut is_for_shell = false;
        let mut is_line = false;
        for word in words {
            if is_line && !word.starts_with('-') {
                self.read_inner_line(word);
                is_for_shell = false;
                is_line = false;
                continue;
            }
            is_for_shell |= shell::is_like_sh(word);
            is_line |=
                is_for_shell && word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
            is_line |= word == "eval";
            self.add_word(word);
        }
    }

    fn read_inner_line(&mut self, line: &str) {
        if self.shells < MOST_SHELLS {
            let folder = self.folder.clone();
            self.shells += 1;
            self.read_line(line);
            self.shells -= 1;
            self.folder = folder;
        }
    }

    fn enter(&mut self, args: &[String]) {
        let target = args.iter().find(|arg| !arg.starts_with('-') && !arg.contains(UNKNOWN));
        self.folder = match target {
            Some(folder) if folder.starts_with('/') => format!("{folder}/"),
            Some(folder) if self.folder.len() < LONGEST_PATH => format!("{}{folder}/", self.folder),
            _ => String::new(),
        };
    }

    fn assign(&mut self, words: &[String]) {
        for (name, value) in words.iter().filter_map(|word| assignment(word)) {
            self.add_path(value, false);
            let is_known = value.len() < LONGEST_PATH;
            let was_certain = self.assigned.get(name).is_some_and(|earlier| earlier.is_certain);
            let assigned = Assigned {
                value: is_known.then(|| value.into()),
                is_certain: was_certain || !self.has_branched,
            };
            self.assigned.insert(name.into(), assigned);
        }
    }

    fn assign_unknown(&mut self, names: &[String]) {
        for name in names {
            self.assigned.insert(name.clone(), Assigned { value: None, is_certain: true });
        }
    }

    /// Adds the word itself, and what it holds in the forms `--key=PATH`, `@PATH` and `PATH,PATH`.
    fn add_word(&mut self, word: &str) {
        let is_option = word.starts_with('-');
        if !is_option {
            self.add_path(word, false);
        }
        let value = match word.split_once('=') {
            Some((_, value)) => value,
            None if is_option => return,
            None => word,
        };
        let value = value.strip_prefix('@').unwrap_or(value);
        if value.len() < word.len() {
            self.add_path(value, false);
        }
        if value.contains(',') && !value.contains([' ', '\n']) {
            value.split(',').for_each(|part| self.add_path(part, false));
        }
    }

    fn add_path(&mut self, path: &str, is_written: bool) {
        let is_special = ["/dev/", "/proc/", "/sys/"].iter().any(|folder| path.starts_with(folder));
        let is_no_path =
            ["", "]", "]]"].contains(&path) || path.len() > LONGEST_PATH || path.contains(UNKNOWN);
        if is_no_path || (is_special && !path.starts_with("/dev/shm/")) {
            return;
        }
        let list = if is_written { &mut self.found.written } else { &mut self.found.words };
        let is_moved = !self.folder.is_empty() && !path.starts_with('/');
        if is_moved {
            list.push(format!("{}{path}", self.folder));
        }
        // After a branch, it may never have changed its folder.
        if !is_moved || (self.has_branched && !is_written) {
            list.push(path.into());
        }
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let name = leading_name(word);
    let value = word[name.len()..].strip_prefix('=')?;
    (!name.is_empty()).then_some((name, value))
}
