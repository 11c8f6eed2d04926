//! What one map has met so far.

use std::io;

use rustc_hash::FxHashMap;

use super::table::Table;
use crate::error::{Error, Result};

/// These take about 2 MiB.
const IN_MEMORY: usize = 100_000;

/// A number for each hash. The first are in memory, and the rest in a temporary file.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    first: FxHashMap<u64, u64>,
    rest: Option<Table>,
}

impl Seen {
    /// Replaces the number of a hash, and gives the new one.
    pub fn update(&mut self, hash: u64, new: impl FnOnce(Option<u64>) -> u64) -> Result<u64> {
        let old = self.first.get(&hash).copied();
        if old.is_none() && self.first.len() >= IN_MEMORY {
            return self.update_in_file(hash, new).map_err(Error::temporary);
        }
        let number = new(old);
        self.first.insert(hash, number);
        Ok(number)
    }

    fn update_in_file(&mut self, hash: u64, new: impl FnOnce(Option<u64>) -> u64) -> io::Result<u64> {
        let table = match &mut self.rest {
            Some(table) => table,
            none => none.insert(Table::create(tempfile::tempfile()?)?),
        };
        let (place, old) = table.find(hash)?;
        let number = new(old.map(|[number, ..]| number));
        table.put(place, [number, 0, 0])?;
        Ok(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_goes_on_beyond_what_memory_holds() {
        let mut seen = Seen::default();
        for round in 1..=2 {
            let mut random = fastrand::Rng::with_seed(4);
            for _ in 0..IN_MEMORY + 100 {
                assert_eq!(seen.update(random.u64(..), |count| count.unwrap_or(0) + 1).unwrap(), round);
            }
        }
        assert_eq!(seen.first.len(), IN_MEMORY);
    }
}
