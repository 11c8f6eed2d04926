//! The words of a command line: the command, and where its items come from.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::error::{Error, Result};

/// Where values come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    List(Vec<Vec<u8>>),
    File(PathBuf),
    StandardInput,
}

/// A command, and the sources of its items.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    pub(crate) command: String,
    /// Every combination of these is an item. The sources within one are read side by side.
    pub(crate) axes: Vec<Vec<Source>>,
}

impl CommandLine {
    /// Splits words at `:::`, `:::+`, `::::` and `::::+`. `files` are sources ahead of those.
    /// With `keeps_words`, each word of a command of several reaches its program as it is.
    ///
    /// # Errors
    /// If there is no command, or the sources make no sense.
    pub fn parse(words: Vec<OsString>, files: Vec<PathBuf>, keeps_words: bool) -> Result<Self> {
        let mut words = words.into_iter().peekable();
        let command = join(until_separator(&mut words), keeps_words)?;
        let mut axes = Vec::from_iter(files.into_iter().map(|path| vec![file(path)]));
        while let Some(separator) = words.next() {
            let separator = separator.to_string_lossy();
            let given = until_separator(&mut words).into_iter();
            let sources = if separator.starts_with("::::") {
                given.map(|path| file(path.into())).collect()
            } else {
                vec![Source::List(given.map(OsString::into_encoded_bytes).collect())]
            };
            if sources.is_empty() {
                return Err(Error::Usage(format!("give a file after {separator}")));
            }
            if separator.ends_with('+') {
                let unlinked =
                    || Error::Usage(format!("{separator} pairs its items with a source before it"));
                axes.last_mut().ok_or_else(unlinked)?.extend(sources);
            } else {
                axes.extend(sources.into_iter().map(|source| vec![source]));
            }
        }
        if axes.is_empty() {
            axes.push(vec![Source::StandardInput]);
        }
        if axes.iter().flatten().filter(|source| **source == Source::StandardInput).count() > 1 {
            return Err(Error::Usage("standard input can be only one of the sources".into()));
        }
        Ok(Self { command, axes })
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.axes.iter().flatten()
    }
}

fn until_separator(words: &mut std::iter::Peekable<impl Iterator<Item = OsString>>) -> Vec<OsString> {
    let is_separator = |word: &OsString| [":::", ":::+", "::::", "::::+"].iter().any(|known| word == known);
    std::iter::from_fn(|| words.next_if(|word| !is_separator(word))).collect()
}

fn file(path: PathBuf) -> Source {
    if path.as_os_str() == "-" { Source::StandardInput } else { Source::File(path) }
}

fn join(words: Vec<OsString>, keeps_words: bool) -> Result<String> {
    let not_text =
        |word| Error::Usage(format!("{word:?} in the command is not UTF-8; write such bytes as $'\\xe9'"));
    let mut words: Vec<_> =
        words.into_iter().map(OsString::into_string).collect::<Result<_, _>>().map_err(not_text)?;
    if keeps_words && words.len() > 1 {
        words = words.iter().map(|word| shell::quote(word)).collect();
    }
    let command = words.join(" ");
    if command.trim().is_empty() {
        return Err(Error::Usage("give a command; to run each item as one, give `eval`".into()));
    }
    if command.starts_with('-') {
        return Err(Error::Usage(format!("`{}` is neither a command nor an option of `map`", words[0])));
    }
    Ok(command)
}
