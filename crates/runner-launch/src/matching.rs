//! Bipartite matching of units to the groups that may hold them, by augmenting paths.

use std::collections::VecDeque;

pub(crate) struct Matching {
    /// The units that each group may hold, best first.
    allowed: Vec<Vec<usize>>,
    holder: Vec<Option<usize>>,
}

impl Matching {
    pub fn new(allowed: Vec<Vec<usize>>, units: usize) -> Self {
        Self { allowed, holder: vec![None; units] }
    }

    /// Lets a group hold these units too, as a last resort.
    pub fn allow(&mut self, group: usize, units: &[usize]) {
        self.allowed[group].extend(units);
    }

    /// Gives `group` one more unit if that can be done without leaving another with fewer.
    pub fn grow(&mut self, group: usize) -> bool {
        // For each group reached: who would take which of its units, if it found another.
        let mut claim = vec![None; self.allowed.len()];
        let mut queue = VecDeque::from([group]);
        while let Some(seeker) = queue.pop_front() {
            for &unit in &self.allowed[seeker] {
                match self.holder[unit] {
                    None => {
                        for (taker, unit) in
                            std::iter::successors(Some((seeker, unit)), |&(giver, _)| claim[giver])
                        {
                            self.holder[unit] = Some(taker);
                        }
                        return true;
                    }
                    Some(holder) if holder != group && claim[holder].is_none() => {
                        claim[holder] = Some((seeker, unit));
                        queue.push_back(holder);
                    }
                    Some(_) => {}
                }
            }
        }
        false
    }

    /// The same counts, dealt a group at a time, so that groups that took turns get unbroken runs.
    pub fn consolidated(self) -> Self {
        let mut holders: Vec<usize> = self.holder.iter().flatten().copied().collect();
        holders.sort_by_key(|&group| (self.allowed[group].len(), group));
        let mut fresh = Self::new(self.allowed, self.holder.len());
        for group in holders {
            let grown = fresh.grow(group);
            debug_assert!(grown, "these counts were reached before");
        }
        fresh
    }

    /// Each group's units, rising.
    pub fn into_units(self) -> Vec<Vec<usize>> {
        let held = |group| (0..self.holder.len()).filter(|&unit| self.holder[unit] == Some(group)).collect();
        (0..self.allowed.len()).map(held).collect()
    }
}
