//! What the user should hear, without a line for each of 100,000 items.

use rustc_hash::{FxHashMap, FxHashSet};

/// How many warnings of one kind are spelt out.
const SPELT_OUT: usize = 10;

#[derive(Debug, Default)]
pub struct Warnings {
    unheard: Vec<String>,
    given: FxHashSet<String>,
    counts: FxHashMap<&'static str, usize>,
}

impl Warnings {
    /// `kind` completes "and 5 more ...". A text that has been given is not given again.
    pub fn add(&mut self, kind: &'static str, text: String) {
        if self.given.contains(&text) {
            return;
        }
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        if *count <= SPELT_OUT {
            self.given.insert(text.clone());
            self.unheard.push(text);
        }
    }

    /// Puts warnings that were given earlier before these.
    pub fn take_over(&mut self, mut earlier: Self) {
        earlier.sum_up();
        self.unheard.splice(..0, earlier.unheard);
    }

    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unheard)
    }

    /// Adds a line for each kind of which some were held back.
    pub fn sum_up(&mut self) {
        let mut counts: Vec<_> = self.counts.drain().filter(|&(_, count)| count > SPELT_OUT).collect();
        counts.sort_unstable();
        self.unheard
            .extend(counts.iter().map(|(kind, count)| format!("and {} more {kind}", count - SPELT_OUT)));
    }
}
