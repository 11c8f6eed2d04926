//! A task's `ignore`.

use glob::{MatchOptions, Pattern};

const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Paths, written as in `.gitignore`, and variables, written as `$NAME`. The default leaves nothing out.
#[derive(Clone, Debug, Default)]
pub struct Ignore {
    paths: Vec<Rule>,
    variables: Vec<Pattern>,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    /// Whether it is for a whole path, and not for a name in any folder.
    is_anchored: bool,
    /// Whether it began with `!`, and so takes back what earlier rules have left out.
    is_exception: bool,
}

impl Ignore {
    /// # Errors
    /// The cause, if an entry is no pattern.
    pub fn new(entries: &[String]) -> Result<Self, String> {
        let mut ignore = Self::default();
        for entry in entries {
            let pattern = |text: &str| match Pattern::new(text) {
                Ok(_) if text.is_empty() => Err(format!("`ignore` has {entry:?}, which names nothing")),
                Ok(pattern) => Ok(pattern),
                Err(error) => Err(format!("`ignore` has {entry:?}, which is no pattern: {}", error.msg)),
            };
            if let Some(name) = entry.strip_prefix('$') {
                ignore.variables.push(pattern(name.trim_matches(['{', '}']))?);
                continue;
            }
            let path = entry.strip_prefix('!').unwrap_or(entry).trim_end_matches('/');
            ignore.paths.push(Rule {
                pattern: pattern(path.trim_start_matches("./").trim_start_matches('/'))?,
                is_anchored: path.contains('/'),
                is_exception: entry.starts_with('!'),
            });
        }
        Ok(ignore)
    }

    /// Whether it leaves out this path, or a folder above it. The path is relative to the pipeline's folder, or absolute.
    pub fn has_path(&self, path: &str) -> bool {
        let path = path.trim_matches('/');
        let matches = |rule: &&Rule| {
            let is_match = |text| rule.pattern.matches_with(text, OPTIONS);
            if rule.is_anchored {
                is_match(path) || path.match_indices('/').any(|(end, _)| is_match(&path[..end]))
            } else {
                path.split('/').any(|name| name != ".." && is_match(name))
            }
        };
        self.paths.iter().rfind(matches).is_some_and(|rule| !rule.is_exception)
    }

    /// Whether it leaves out the variable with this name.
    pub fn has_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ignore(entries: &str) -> Result<Ignore, String> {
        Ignore::new(&Vec::from_iter(entries.split(' ').map(String::from)))
    }

    #[test]
    fn paths_are_matched_as_git_does() {
        let ignore =
            ignore("*.log !keep.log cache/ ./top.txt data/*.tmp docs/**/draft /opt/site .*").unwrap();
        for path in [
            "a.log",
            "x/y/a.log",
            "cache",
            "x/cache/y",
            "top.txt",
            "data/a.tmp",
            "docs/a/b/draft/c",
            "/opt/site/a",
            ".env",
        ] {
            assert!(ignore.has_path(path), "{path}");
        }
        for path in
            ["a.logs", "x/keep.log", "caches/y", "x/top.txt", "data/x/a.tmp", "x/data/a.tmp", "../lib.py"]
        {
            assert!(!ignore.has_path(path), "{path}");
        }
    }

    #[test]
    fn variables_have_a_dollar_sign() {
        let ignore = ignore("$TOKEN ${KEY} $AWS_* SEED").unwrap();
        let names = ["TOKEN", "KEY", "AWS_SECRET", "TOKENS", "SEED"];
        assert_eq!(names.map(|name| ignore.has_variable(name)), [true, true, true, false, false]);
        assert!(!ignore.has_path("TOKEN"));
    }

    #[test]
    fn what_is_no_pattern_is_named() {
        assert!(ignore("a[").unwrap_err().contains(r#""a[", which is no pattern"#));
        assert!(ignore("$").unwrap_err().contains("names nothing"));
    }
}
