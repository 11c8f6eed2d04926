//! Whether tasks whose items are not known yet may touch a path. When in doubt, they may.

/// What is certain about a set of paths or names: how all of them begin and end.
#[derive(Clone, Debug)]
pub struct Outline {
    start: String,
    end: String,
    /// Whether it is one path, which `start` and `end` both spell.
    is_exact: bool,
    /// Whether a `/` follows a part that is not known, so that a folder on the way may have any name.
    is_deep: bool,
}

impl Outline {
    pub fn exact(path: &str) -> Self {
        Self { start: path.into(), end: path.into(), is_exact: true, is_deep: false }
    }

    pub fn of_pattern(pattern: &str) -> Self {
        let (Some(first), Some(last)) = (pattern.find(['*', '?', '[']), pattern.rfind(['*', '?', ']']))
        else {
            return Self::exact(pattern);
        };
        let is_deep = pattern[first..].contains('/');
        Self { start: pattern[..first].into(), end: pattern[last + 1..].into(), is_exact: false, is_deep }
    }

    /// Whether a path of one may be, hold or lie in a path of the other.
    pub fn may_touch(&self, other: &Self) -> bool {
        let holds = |a: &Self, b: &Self| {
            a.is_exact && (a.start == "." || b.start.starts_with(&format!("{}/", a.start)))
        };
        let begins = |a: &Self, b: &Self| !a.is_exact && b.start.starts_with(&a.start);
        let ends = |a: &Self, b: &Self| {
            a.is_deep || b.end.ends_with(&a.end) || b.start.contains(&format!("{}/", a.end))
        };
        let both_ways = |test: &dyn Fn(&Self, &Self) -> bool| test(self, other) || test(other, self);
        self.start == other.start && self.is_exact && other.is_exact
            || both_ways(&holds)
            || (both_ways(&begins) && both_ways(&ends))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_that_cannot_meet_are_told_apart() {
        let touches = |a, b| Outline::of_pattern(a).may_touch(&Outline::of_pattern(b));
        for read in ["out/a.n", "out/*.n", "out/*", "out", ".", "ou*", "*/a.n", "out/a.n/x", "**/*.n"] {
            assert!(touches("out/*.n", read), "{read}");
        }
        for read in ["in.txt", "out/a.txt", "out/*.txt", "other/*.n", "ou"] {
            assert!(!touches("out/*.n", read), "{read}");
        }
        assert!(touches("out/*/r.txt", "out/a"));
    }
}
