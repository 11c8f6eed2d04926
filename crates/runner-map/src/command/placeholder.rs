//! What a word in braces means.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The placeholders that GNU parallel has only with `--plus`, and that mean nothing to a shell.
const OF_PLUS: [&str; 11] = ["..", "...", "/..", "/...", "+/", "+.", "+..", "+...", "##", "0#", "0%"];
/// Longest first.
const SUFFIXES: [(&str, Form); 5] = [
    ("//", Form::Folder),
    ("/.", Form::NameWithoutExtension),
    ("/", Form::Name),
    (".", Form::WithoutExtension),
    ("", Form::Whole),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Placeholder {
    /// Each of the values.
    All(Form),
    /// One value, counted from 1, or from the end if this is negative.
    One(isize, Form),
    /// `{#}`
    Number,
    /// `{%}`
    Slot,
    Cores,
}

/// The part of a path that a placeholder gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Whole,
    WithoutExtension,
    Name,
    NameWithoutExtension,
    /// As in pipelines. Unlike `{/.}`, it keeps all of `.profile` and looks past a final slash.
    Stem,
    Folder,
}

/// What a word in braces turns out to be.
#[derive(Debug, PartialEq)]
pub(super) enum Meaning {
    Placeholder(Placeholder),
    /// One of GNU parallel's that there is no match for.
    Foreign,
    /// It looks like the name of a column, and is none.
    UnknownColumn,
    Text,
}

impl Meaning {
    /// `columns` are the names from a header.
    pub fn of(word: &str, columns: &[String]) -> Self {
        let own = match word {
            "#" => Some(Placeholder::Number),
            "%" => Some(Placeholder::Slot),
            "cores" => Some(Placeholder::Cores),
            "item" => Some(Placeholder::All(Form::Whole)),
            "stem" => Some(Placeholder::All(Form::Stem)),
            "dir" => Some(Placeholder::All(Form::Folder)),
            _ => None,
        };
        if let Some(placeholder) = numbered(word).or_else(|| named(word, columns)).or(own) {
            return Self::Placeholder(placeholder);
        }
        let unnumbered = word.trim_start_matches(|c: char| c.is_ascii_digit());
        if OF_PLUS.contains(&word) || OF_PLUS.contains(&unnumbered) || ["#", "%"].contains(&unnumbered) {
            return Self::Foreign;
        }
        let name = word.trim_end_matches(['/', '.']);
        let is_name = name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        if is_name && !columns.is_empty() { Self::UnknownColumn } else { Self::Text }
    }
}

fn numbered(word: &str) -> Option<Placeholder> {
    SUFFIXES.into_iter().find_map(|(suffix, form)| match word.strip_suffix(suffix)? {
        "" => Some(Placeholder::All(form)),
        number if number.starts_with('+') => None,
        number => Some(Placeholder::One(number.trim_end().parse().ok()?, form)),
    })
}

fn named(word: &str, columns: &[String]) -> Option<Placeholder> {
    let find = |is_same: fn(&str, &str) -> bool| {
        SUFFIXES.into_iter().rev().find_map(|(suffix, form)| {
            let name = word.strip_suffix(suffix).filter(|name| !name.is_empty())?;
            let at = columns.iter().position(|column| is_same(column, name))?;
            Some(Placeholder::One(at as isize + 1, form))
        })
    };
    find(|column, name| column == name).or_else(|| find(str::eq_ignore_ascii_case))
}

impl Placeholder {
    /// `None` unless it stands for values.
    pub fn form(self) -> Option<Form> {
        match self {
            Self::All(form) | Self::One(_, form) => Some(form),
            Self::Number | Self::Slot | Self::Cores => None,
        }
    }

    /// The values that it stands for. With `turn`, that one of them takes the place of all.
    pub fn select(self, values: &[Vec<u8>], turn: Option<usize>) -> &[Vec<u8>] {
        let at = match (self, turn) {
            (Self::All(_), None) => return values,
            (Self::All(_), Some(turn)) => Some(turn),
            (Self::One(number @ 1.., _), _) => Some(number as usize - 1),
            (Self::One(number, _), _) => values.len().checked_add_signed(number),
            (Self::Number | Self::Slot | Self::Cores, _) => None,
        };
        at.and_then(|at| values.get(at..=at)).unwrap_or_default()
    }
}

impl Form {
    pub fn of(self, path: &[u8]) -> &[u8] {
        match self {
            Self::Whole => path,
            Self::WithoutExtension => without_extension(path),
            Self::Name => name(path),
            Self::NameWithoutExtension => without_extension(name(path)),
            Self::Stem => Path::new(OsStr::from_bytes(path)).file_stem().map_or(path, OsStr::as_bytes),
            Self::Folder => folder(path),
        }
    }

    /// Whether it makes a file's name, and can make the same one from two different files.
    pub fn shortens_name(self) -> bool {
        !matches!(self, Self::Whole | Self::Folder)
    }
}

fn name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

fn without_extension(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|byte| b"./".contains(byte)) {
        Some(at) if path[at] == b'.' => &path[..at],
        _ => path,
    }
}

/// As `dirname` gives it.
fn folder(path: &[u8]) -> &[u8] {
    let trimmed = without_final_slashes(path);
    match without_final_slashes(&trimmed[..trimmed.len() - name(trimmed).len()]) {
        [] if path.starts_with(b"/") => b"/",
        [] => b".",
        folder => folder,
    }
}

fn without_final_slashes(mut path: &[u8]) -> &[u8] {
    while let Some(shorter) = path.strip_suffix(b"/") {
        path = shorter;
    }
    path
}
