//! `-N` and `-X`: several items for one command.

use std::collections::VecDeque;

use super::rows::{Row, Rows};
use crate::Share;
use crate::error::Result;

/// What `-X` puts on a line. It is half of the longest argument, which leaves room for quoting.
const LINE_BYTES: usize = 64_000;

pub(super) struct Groups {
    pub rows: Rows,
    pub share: Share,
    /// How much a value of some length adds to a line.
    pub growth: Box<dyn Fn(usize) -> usize + Send>,
    /// How many commands run at a time.
    pub slots: usize,
    /// Rows that have been read and not given out.
    pub unused: VecDeque<Row>,
    /// Once the rows have ended, how many of the rest go into each group.
    pub last_count: Option<usize>,
}

impl Groups {
    /// The values of the next command.
    pub fn next_group(&mut self) -> Result<Option<Row>> {
        let count = match self.share {
            Share::Items { count: 0, .. } => return Ok(self.rows.next_row()?.and(Some(Row::new()))),
            Share::Items { count, .. } => {
                while self.unused.len() < count && self.read_row()? {}
                count
            }
            Share::Fitting => self.count_fitting()?,
            _ => return self.rows.next_row(),
        };
        if self.unused.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.unused.drain(..count.min(self.unused.len())).flatten().collect()))
    }

    /// Reads one row more than fits. The last rows are spread out, so that a short list uses every slot.
    fn count_fitting(&mut self) -> Result<usize> {
        let mut bytes = 0;
        let mut count = 0;
        while count < self.unused.len() || self.read_row()? {
            bytes += self.unused[count].iter().map(|value| (self.growth)(value.len())).sum::<usize>();
            if bytes > LINE_BYTES && count > 0 {
                return Ok(count);
            }
            count += 1;
        }
        Ok(self.last_count.unwrap_or(count))
    }

    /// Tells whether there was one.
    fn read_row(&mut self) -> Result<bool> {
        // A terminal would wait for more after its end.
        if self.last_count.is_some() {
            return Ok(false);
        }
        match self.rows.next_row()? {
            Some(row) => self.unused.push_back(row),
            None => self.last_count = Some(self.unused.len().div_ceil(self.slots)),
        }
        Ok(self.last_count.is_none())
    }
}
