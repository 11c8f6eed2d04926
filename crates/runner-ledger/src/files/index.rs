//! Finding the names that fit a pattern without trying them all.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Stands before and after each name, so that a pattern's two ends are text like any other.
const EDGE: char = '\0';
/// Suffixes are sorted by this many bytes.
const COMPARED: usize = 32;
/// Sorting the suffixes costs about as much as this many searches without them.
const PLAIN_SEARCHES: usize = 16;

/// A list of names. Once it has been searched often, a suffix array finds the few that hold a
/// pattern's rarest piece of text, wherever in the pattern that stands.
#[derive(Debug)]
pub struct NameIndex {
    text: String,
    /// The position of the edge before each name, and of the last one.
    edges: Vec<usize>,
    searches: AtomicUsize,
    suffixes: OnceLock<Vec<usize>>,
}

impl Default for NameIndex {
    fn default() -> Self {
        Self { text: EDGE.into(), edges: vec![0], searches: AtomicUsize::new(0), suffixes: OnceLock::new() }
    }
}

impl NameIndex {
    /// Adds a name.
    pub fn push(&mut self, name: &str) {
        self.text.push_str(name);
        self.edges.push(self.text.len());
        self.text.push(EDGE);
        self.suffixes.take();
    }

    /// The name at a position.
    pub fn name(&self, position: usize) -> &str {
        &self.text[self.edges[position] + 1..self.edges[position + 1]]
    }

    /// Rising positions that include every name that fits a pattern with `*`, `?` and `[...]`.
    pub fn candidates(&self, pattern: &str) -> Vec<usize> {
        let count = self.edges.len() - 1;
        if self.searches.fetch_add(1, Ordering::Relaxed) < PLAIN_SEARCHES {
            return (0..count).collect();
        }
        let text = self.text.as_bytes();
        let start = |at: usize, length: usize| &text[at..text.len().min(at + length)];
        let suffixes = self.suffixes.get_or_init(|| {
            let mut suffixes: Vec<_> = (0..text.len() - 1).collect();
            suffixes.sort_unstable_by_key(|&at| start(at, COMPARED));
            suffixes
        });
        let holding = |piece: &[u8]| {
            let rest = &suffixes[suffixes.partition_point(|&at| start(at, piece.len()) < piece)..];
            &rest[..rest.partition_point(|&at| start(at, piece.len()) == piece)]
        };
        let literals = literals(pattern);
        let pieces = literals.iter().flat_map(|literal| literal.as_bytes().chunks(COMPARED));
        let rarest = pieces.map(holding).min_by_key(|found| found.len()).unwrap_or(suffixes);
        let position = |&at: &usize| self.edges.partition_point(|&edge| edge <= at) - 1;
        let mut positions: Vec<_> = rarest.iter().map(position).collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

/// The stretches of plain text in a pattern, with an edge at each of its ends that has one.
fn literals(pattern: &str) -> Vec<String> {
    let (mut literals, mut literal, mut chars) = (Vec::new(), String::from(EDGE), pattern.chars());
    while let Some(c) = chars.next() {
        if c == '[' {
            // A `]` that comes first, or after the `!`, is a member of the set.
            if chars.next() == Some('!') {
                chars.next();
            }
            chars.find(|&c| c == ']');
        }
        match c {
            '*' | '?' | '[' => literals.push(std::mem::take(&mut literal)),
            _ => literal.push(c),
        }
    }
    if !literal.is_empty() {
        literals.push(literal + EDGE.encode_utf8(&mut [0]));
    }
    literals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_hold_every_match() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = |parts: &[&str]| -> String {
            (0..random.usize(1..6)).map(|_| parts[random.usize(..parts.len())]).collect()
        };
        let (mut index, long) = (NameIndex::default(), "x".repeat(40));
        let names: Vec<_> = (0..300).map(|_| word(&["a", "b", "é", "]", &long])).collect();
        names.iter().for_each(|name| index.push(name));
        for _ in 0..500 {
            let text = word(&["a", "b", "é", "*", "?", "[ab]", "[]]", "[!]]", &long]);
            let Ok(pattern) = glob::Pattern::new(&text) else { continue };
            let fits = |&at: &usize| pattern.matches(&names[at]);
            let found: Vec<_> = index.candidates(&text).into_iter().filter(fits).collect();
            assert_eq!(found, Vec::from_iter((0..names.len()).filter(fits)), "{text}");
        }
    }

    #[test]
    fn a_pattern_for_one_item_meets_only_that_item_wherever_its_wildcards_are() {
        let mut index = NameIndex::default();
        (0..1000).for_each(|n| index.push(&format!("run_s{n}_R1.fq")));
        (0..PLAIN_SEARCHES).for_each(|_| _ = index.candidates("*"));
        for pattern in ["run_s7_*", "*s7_R1.fq", "*_s7_*.fq"] {
            assert_eq!(index.candidates(pattern), [7], "{pattern}");
        }
    }
}
