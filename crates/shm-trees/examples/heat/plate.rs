//! One rank's rectangle of a plate whose top edge is hot, and whose other edges are cold.

use std::ops::Range;

use shm_trees::{Group, Max};

/// The share of the difference to each neighbouring cell that flows in one step.
const DIFFUSION: f64 = 0.2;
const HOT: f64 = 100.0;
/// The plate is steady when no cell changes by more than this.
const STEADY: f64 = 1e-9;

/// All that the solver asks of other ranks.
pub trait Neighbours {
    type Error;
    fn exchange(
        &mut self,
        edge: &[f64],
        to: Option<usize>,
        halo: &mut [f64],
        from: Option<usize>,
    ) -> Result<(), Self::Error>;
    fn greatest(&mut self, value: f64) -> Result<f64, Self::Error>;
}

impl Neighbours for Group {
    type Error = shm_trees::Error;

    fn exchange(
        &mut self,
        edge: &[f64],
        to: Option<usize>,
        halo: &mut [f64],
        from: Option<usize>,
    ) -> Result<(), Self::Error> {
        Group::exchange(self, edge, to, halo, from)
    }

    fn greatest(&mut self, value: f64) -> Result<f64, Self::Error> {
        let mut value = [value];
        self.allreduce_in_place(&mut value, Max)?;
        Ok(value[0])
    }
}

/// The rows and the columns that a rank has of a plate.
pub fn rectangle([rows, columns]: [usize; 2], rank: usize, ranks: usize) -> [Range<usize>; 2] {
    let across = ranks_across(ranks);
    let share = |len: usize, index: usize, count: usize| index * len / count..(index + 1) * len / count;
    [share(rows, rank / across, ranks / across), share(columns, rank % across, across)]
}

/// The ranks form a grid that is as near to a square as their number allows.
fn ranks_across(ranks: usize) -> usize {
    (1..=ranks.isqrt()).rfind(|&across| ranks.is_multiple_of(across)).unwrap_or(1)
}

pub struct Patch {
    rows: usize,
    columns: usize,
    /// By rows, with a *halo* one cell wide all round: the neighbours' cells, or the plate's edge.
    now: Vec<f64>,
    next: Vec<f64>,
    above: Option<usize>,
    below: Option<usize>,
    left: Option<usize>,
    right: Option<usize>,
}

impl Patch {
    pub fn new(plate: [usize; 2], rank: usize, ranks: usize) -> Self {
        let [rows, columns] = rectangle(plate, rank, ranks).map(|range| range.len());
        let across = ranks_across(ranks);
        let above = rank.checked_sub(across);
        let mut now = vec![0.0; (rows + 2) * (columns + 2)];
        if above.is_none() {
            now[..columns + 2].fill(HOT);
        }
        Self {
            rows,
            columns,
            next: now.clone(),
            now,
            above,
            below: (rank + across < ranks).then_some(rank + across),
            left: (!rank.is_multiple_of(across)).then(|| rank - 1),
            right: (!(rank + 1).is_multiple_of(across)).then_some(rank + 1),
        }
    }

    /// Its own cells, by rows.
    pub fn cells(&self) -> Vec<f64> {
        let rows = self.now.chunks(self.columns + 2).skip(1).take(self.rows);
        rows.flat_map(|row| &row[1..=self.columns]).copied().collect()
    }

    /// Takes so many steps, or fewer if the whole plate is steady.
    pub fn solve<N: Neighbours>(&mut self, neighbours: &mut N, steps: usize) -> Result<(), N::Error> {
        for _ in 0..steps {
            self.exchange_rows(neighbours)?;
            self.shift_column(neighbours, (1, self.left), (self.columns + 1, self.right))?;
            self.shift_column(neighbours, (self.columns, self.right), (0, self.left))?;
            let change = self.step();
            if neighbours.greatest(change)? < STEADY {
                break;
            }
        }
        Ok(())
    }

    fn exchange_rows<N: Neighbours>(&mut self, neighbours: &mut N) -> Result<(), N::Error> {
        let width = self.columns + 2;
        let (top_halo, rest) = self.now.split_at_mut(width);
        let (own, bottom_halo) = rest.split_at_mut(self.rows * width);
        neighbours.exchange(&own[..width], self.above, bottom_halo, self.below)?;
        neighbours.exchange(&own[own.len() - width..], self.below, top_halo, self.above)
    }

    /// Sends one column to a neighbour, and fills another from the opposite one.
    fn shift_column<N: Neighbours>(
        &mut self,
        neighbours: &mut N,
        (sent, to): (usize, Option<usize>),
        (filled, from): (usize, Option<usize>),
    ) -> Result<(), N::Error> {
        if to.is_none() && from.is_none() {
            return Ok(());
        }
        let width = self.columns + 2;
        let column = |cells: &[f64], index: usize| Vec::from_iter(cells.chunks(width).map(|row| row[index]));
        let mut halo = column(&self.now, filled);
        neighbours.exchange(&column(&self.now, sent), to, &mut halo, from)?;
        for (row, value) in self.now.chunks_mut(width).zip(halo) {
            row[filled] = value;
        }
        Ok(())
    }

    /// Gives the most that a cell has changed.
    fn step(&mut self) -> f64 {
        let width = self.columns + 2;
        let mut change = 0.0_f64;
        for row in 1..=self.rows {
            let [above, here, below] = [row - 1, row, row + 1].map(|row| &self.now[row * width..][..width]);
            let next = &mut self.next[row * width..][..width];
            for column in 1..width - 1 {
                let around = above[column] + below[column] + here[column - 1] + here[column + 1];
                let flow = DIFFUSION * (around - 4.0 * here[column]);
                next[column] = here[column] + flow;
                change = change.max(flow.abs());
            }
        }
        std::mem::swap(&mut self.now, &mut self.next);
        change
    }
}
