//! One call's arguments on one rank, and what it must leave there.

use std::ops::Range;

use crate::case::Collective;

/// Where a stretch of a result comes from.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Rank(usize),
    SumOfAll,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub collective: Collective,
    pub rank: usize,
    pub root: usize,
    /// Elements, in a call whose parts are alike.
    pub len: usize,
    /// Otherwise each rank's part; in `Alltoallv`, what goes to it.
    pub counts: Vec<usize>,
    /// In `Alltoallv`, what comes from each rank.
    pub received: Vec<usize>,
}

impl Call {
    /// `count(a, b)` is the part that goes from rank a to rank b, and `count(0, b)` is rank b's own.
    pub fn new(
        collective: Collective,
        (rank, size): (usize, usize),
        len: usize,
        count: impl Fn(usize, usize) -> usize,
    ) -> Self {
        let sender = if collective == Collective::Alltoallv { rank } else { 0 };
        let counts = (0..size).map(|to| count(sender, to)).collect();
        let received = (0..size).map(|from| count(from, rank)).collect();
        Self { collective, rank, root: 0, len, counts, received }
    }

    pub fn size(&self) -> usize {
        self.counts.len()
    }

    /// The other rank of its pair. The last of an odd number has none.
    pub fn partner(&self) -> Option<usize> {
        Some(self.rank ^ 1).filter(|&partner| partner < self.size())
    }

    /// Whom it sends to in a ring, and whom it hears from.
    pub fn neighbours(&self) -> (usize, usize) {
        ((self.rank + 1) % self.size(), (self.rank + self.size() - 1) % self.size())
    }

    /// Whether the result replaces the input.
    pub fn is_in_place(&self) -> bool {
        matches!(self.collective, Collective::Bcast | Collective::Iallreduce)
    }

    pub fn input_len(&self) -> usize {
        match self.collective {
            Collective::Gatherv | Collective::Allgatherv => self.counts[self.rank],
            Collective::Scatterv if self.rank != self.root => 0,
            Collective::Scatterv | Collective::ReduceScatter | Collective::Alltoallv => {
                self.counts.iter().sum()
            }
            Collective::Alltoall => self.len * self.size(),
            _ => self.len,
        }
    }

    pub fn output_len(&self) -> usize {
        match self.collective {
            Collective::Gatherv if self.rank != self.root => 0,
            Collective::Gatherv | Collective::Allgatherv => self.counts.iter().sum(),
            Collective::Scatterv | Collective::ReduceScatter => self.counts[self.rank],
            Collective::Alltoallv => self.received.iter().sum(),
            Collective::Alltoall => self.len * self.size(),
            _ => self.len,
        }
    }

    /// The stretches of this rank's result.
    pub fn result(&self) -> Vec<(Range<usize>, Origin)> {
        let whole = |origin| vec![(0..self.output_len(), origin)];
        let by_rank = |counts: &[usize]| {
            let mut end = 0;
            let stretch = |(rank, &count): (usize, &usize)| {
                end += count;
                (end - count..end, Origin::Rank(rank))
            };
            counts.iter().enumerate().map(stretch).collect()
        };
        match self.collective {
            Collective::Barrier => Vec::new(),
            Collective::Bcast if self.rank == self.root => Vec::new(),
            Collective::Reduce | Collective::Gatherv if self.rank != self.root => Vec::new(),
            Collective::Bcast | Collective::Scatterv => whole(Origin::Rank(self.root)),
            Collective::Reduce
            | Collective::Allreduce
            | Collective::ReduceScatter
            | Collective::Iallreduce => whole(Origin::SumOfAll),
            Collective::Pingpong => self.partner().map_or(Vec::new(), |partner| whole(Origin::Rank(partner))),
            Collective::Exchange => whole(Origin::Rank(self.neighbours().1)),
            Collective::Gatherv | Collective::Allgatherv => by_rank(&self.counts),
            Collective::Alltoall => by_rank(&vec![self.len; self.size()]),
            Collective::Alltoallv => by_rank(&self.received),
        }
    }
}
