//! Which names a command could be after when it lists a folder to match patterns.
//!
//! Shells and Python match patterns where no trace can see them, so the patterns are taken from the text of the
//! command and its scripts. Whatever is unclear fits every name.

use std::path::Path;

use rustc_hash::FxHashSet;

/// Python's calls that give all of a folder.
const TAKERS_OF_ALL: [&str; 5] = ["scandir", "walk", "iterdir", "copytree", "make_archive"];
const MAKEFILES: [&str; 3] = ["gnumakefile", "makefile", "mk"];
const SCRIPT_ENDINGS: [&str; 11] =
    ["sh", "bash", "py", "mk", "cfg", "conf", "env", "ini", "toml", "yaml", "yml"];

/// The patterns and names in one command or script. Case does not count.
#[derive(Debug, Default)]
pub struct Patterns {
    pieces: Vec<Piece>,
    words: FxHashSet<String>,
    takes_all: bool,
    is_makefile: bool,
}

/// One step of a path, with wildcards. Quotes and variables may hide its ends, so anything may come around it.
#[derive(Debug)]
struct Piece {
    /// The texts between the wildcards.
    literals: Vec<String>,
    /// The step before it, if that is a plain name.
    after: Option<String>,
    is_for_folders: bool,
}

/// A name in a folder.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    /// The folder's own name.
    pub folder: &'a str,
    /// The name.
    pub text: &'a str,
    /// Whether it is, or may have been, a folder.
    pub may_be_folder: bool,
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "._-".contains(c)
}

fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

impl Patterns {
    /// Those of a shell line, or of any text that may end up in one.
    pub fn of_line(text: &str) -> Self {
        let text = text.to_lowercase();
        let mut patterns = Self::with_words(&text);
        patterns.takes_all |= text.contains("!(");
        for line in text.lines().map(str::trim_start).filter(|line| !line.starts_with('#')) {
            // The last branch of a `case`.
            patterns.add_pieces(line.strip_prefix("*)").unwrap_or(line));
        }
        patterns
    }

    fn of_python(text: &str) -> Self {
        let text = text.to_lowercase();
        let mut patterns = Self::with_words(&text);
        let globs = text.lines().filter(|line| line.contains("glob("));
        patterns.takes_all |= globs.clone().any(|line| !line.contains(['*', '?']));
        if globs.count() > 0 {
            for quote in ['"', '\''] {
                let strings = text.lines().flat_map(|line| line.split(quote).skip(1).step_by(2));
                strings.for_each(|string| patterns.add_pieces(string));
            }
        }
        patterns
    }

    /// Whether a file may be a script, or settings that give one its patterns.
    pub fn may_be_in(name: &str) -> bool {
        let ending = Path::new(name).extension().and_then(|ending| ending.to_str());
        ending.is_none_or(|ending| SCRIPT_ENDINGS.contains(&ending))
    }

    /// Those of such a file.
    pub fn of_file(name: &str, text: &str) -> Self {
        let first_line = text.lines().next().unwrap_or_default();
        if name.ends_with(".py") || (first_line.starts_with("#!") && first_line.contains("python")) {
            return Self::of_python(text);
        }
        let last = name.rsplit(['/', '.']).next().unwrap_or(name).to_lowercase();
        Self { is_makefile: MAKEFILES.contains(&&*last), ..Self::of_line(text) }
    }

    fn with_words(text: &str) -> Self {
        let words = text.split(|c| !is_plain(c));
        let words = FxHashSet::from_iter(words.flat_map(|word| [word, stem(word)]).map(String::from));
        let takes_all = TAKERS_OF_ALL.iter().any(|call| text.contains(&format!("{call}(")));
        let mut patterns = Self { words, takes_all, ..Self::default() };
        if text.contains("rglob(") {
            patterns.add_pieces("*/");
        }
        patterns
    }

    fn add_pieces(&mut self, line: &str) {
        let is_inside = |c: char| is_plain(c) || "*?[]!^".contains(c);
        let mut start = 0;
        for part in line.split_inclusive(|c| !is_inside(c)) {
            let step = part.trim_end_matches(|c| !is_inside(c));
            let (before, after) = (&line[..start], &line[start + step.len()..]);
            start += part.len();
            // `$?`, `$*`, `${name%.*}` and make's `?=`.
            let step = if before.ends_with('$') { step.trim_start_matches(['*', '?']) } else { step };
            let is_in_braces = before.rfind("${") > before.rfind('}');
            if (is_in_braces && before.ends_with(['%', '#'])) || (step == "?" && after.starts_with('=')) {
                continue;
            }
            // It begins with the name of a variable, or with an escape.
            let is_unsure = is_in_braces || before.ends_with(['$', '%', '\\']);
            let step = if is_unsure { step.trim_start_matches(is_plain) } else { step };
            let outside_brackets = step.split(['[', ']']).step_by(2);
            let literals = outside_brackets.flat_map(|text| text.split(['*', '?']));
            let literals = Vec::from_iter(literals.filter(|text| !text.is_empty()).map(String::from));
            if step.contains(['*', '?']) || (step.contains('[') && !literals.is_empty()) {
                self.pieces.push(Piece {
                    literals,
                    after: plain_last_step(before),
                    is_for_folders: after.starts_with('/'),
                });
            }
        }
    }

    /// Whether it shows why a folder would be listed.
    pub fn explains_a_listing(&self, folder: &str) -> bool {
        self.is_makefile || self.pieces.iter().any(|piece| piece.may_apply_in(folder))
    }

    /// Whether a name could be one that it is after.
    pub fn fits(&self, name: Name<'_>) -> bool {
        let text = name.text.to_lowercase();
        let applies =
            |piece: &&Piece| piece.may_apply_in(name.folder) && (name.may_be_folder || !piece.is_for_folders);
        self.takes_all
            || self.words.contains(&text)
            || self.pieces.iter().filter(applies).any(|piece| piece.fits(&text))
            // Its rules can make `x.o` from `x.y`.
            || (self.is_makefile && (self.words.contains(stem(&text)) || MAKEFILES.contains(&&*text)))
    }

    /// Whether it shows why a file of this name would be read, as `import util` does for `util.py`.
    pub fn explains_a_read(&self, name: Name<'_>) -> bool {
        self.fits(name) || self.words.contains(stem(&name.text.to_lowercase()))
    }
}

/// `data` of a text that ends in `data/`, unless that may be a variable, a pattern or a way up.
fn plain_last_step(text: &str) -> Option<String> {
    let text = text.strip_suffix('/')?;
    let rest = text.trim_end_matches(is_plain);
    let step = &text[rest.len()..];
    let is_whole = !rest.ends_with(['$', '*', '?', ']', '}', ')']);
    (is_whole && step.contains(char::is_alphanumeric)).then(|| step.into())
}

impl Piece {
    fn may_apply_in(&self, folder: &str) -> bool {
        self.after.as_ref().is_none_or(|step| *step == folder.to_lowercase())
    }

    fn fits(&self, name: &str) -> bool {
        self.literals.iter().try_fold(name, |rest, literal| Some(rest.split_once(&**literal)?.1)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 5] = ["a.csv", "s1_R1.fq", "notes.txt", "main.y", "plots"];
    const ALL: &str = "a.csv s1_R1.fq notes.txt main.y plots";

    fn fitting(file: &str, text: &str) -> String {
        let patterns = Patterns::of_file(file, text);
        let fits =
            |text: &&str| patterns.fits(Name { folder: "work", text, may_be_folder: *text == "plots" });
        Vec::from_iter(NAMES.into_iter().filter(fits)).join(" ")
    }

    #[test]
    fn a_shell_is_after_what_fits_its_patterns_or_stands_in_its_text() {
        for (text, expected) in [
            ("cat *.CSV", "a.csv"),
            (r#"for f in "$here"/s?_R[12].fq; do echo $? ${f%.*} ${f##*/} "$*"; done"#, "s1_R1.fq"),
            ("# all *\ncase $1 in\n *) cat data/* ../work/[ab].csv;; esac", "a.csv"),
            ("cat ${GLOB:-*.fq}; [ -e notes.txt ]", "s1_R1.fq notes.txt"),
            ("cat $sample_*.fq", "s1_R1.fq"),
            ("cat */x", "plots"),
            ("cat *.$ending", "a.csv s1_R1.fq notes.txt main.y"),
            ("cat $folder/*", ALL),
            ("cat !(*.csv)", ALL),
        ] {
            assert_eq!(fitting("run.sh", text), expected, "{text}");
        }
    }

    #[test]
    fn python_is_after_what_fits_the_patterns_in_its_strings() {
        for (text, expected) in [
            ("def f(*args): return 2 * len(glob.glob('*.csv'))", "a.csv"),
            ("Path().rglob(\"*.fq\")", "s1_R1.fq plots"),
            ("glob('*.csv')\nglob(pattern)", ALL),
            ("glob('*.csv')\nos.walk('.')", ALL),
        ] {
            assert_eq!(fitting("run.py", text), expected, "{text}");
        }
        assert!(!Patterns::of_file("run.py", "print('ready?')").explains_a_listing("work"));
    }

    #[test]
    fn make_is_also_after_what_its_own_rules_could_use() {
        let text = "CC ?= cc\napp: main.o $(wildcard *.csv)\n\t$(CC) $? -o $*";
        assert_eq!(fitting("src/Makefile", text), "a.csv main.y");
    }
}
