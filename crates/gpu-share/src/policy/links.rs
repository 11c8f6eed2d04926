//! Choosing the cards that are best linked to each other.

/// Every group among the first so many candidates is tried. The largest servers have 16 cards.
const MOST_COMPARED: usize = 16;

/// How well each two cards are linked: more is better. By default all are linked alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Links(Vec<Vec<u32>>);

impl Links {
    /// The links among so many cards.
    pub fn new(cards: usize, between: impl Fn(usize, usize) -> u32) -> Self {
        let row = |a| (0..cards).map(|b| if a == b { 0 } else { between(a, b) }).collect();
        Self((0..cards).map(row).collect())
    }

    fn between(&self, a: usize, b: usize) -> u32 {
        self.0.get(a).and_then(|row| row.get(b)).copied().unwrap_or(0)
    }

    /// `count` of the `candidates`, sorted: those whose links add up to most, and then the first listed.
    pub fn best(&self, candidates: &[usize], count: usize) -> Option<Vec<usize>> {
        let mut group = candidates.get(..count)?.to_vec();
        let compared = &candidates[..candidates.len().min(MOST_COMPARED)];
        if (2..compared.len()).contains(&count) {
            let members =
                |set: u32| (0..compared.len()).filter(move |at| set >> at & 1 == 1).map(|at| compared[at]);
            let total = |&set: &u32| -> u32 {
                members(set).flat_map(|a| members(set).map(move |b| self.between(a, b))).sum()
            };
            let sets = (0..1u32 << compared.len()).rev().filter(|set| set.count_ones() as usize == count);
            group = members(sets.max_by_key(total)?).collect();
        }
        group.sort_unstable();
        Some(group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_linked_of_the_free_cards_are_chosen() {
        let pairs = Links::new(6, |a, b| if a % 3 == b % 3 { 10 } else { 1 });
        assert_eq!(pairs.best(&[0, 1, 2, 4], 2), Some(vec![1, 4]));
        assert_eq!(pairs.best(&[0, 1, 2, 4, 5], 4), Some(vec![1, 2, 4, 5]));
        assert_eq!(pairs.best(&[0], 2), None);
        assert_eq!(Links::default().best(&[3, 1, 2], 2), Some(vec![1, 3]));
    }
}
