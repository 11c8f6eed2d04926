//! The heat example's solver, on the group and on MPI.

#[path = "../../../crates/shm-trees/examples/heat/plate.rs"]
mod plate;

use std::convert::Infallible;
use std::time::Instant;

use anyhow::{Result, ensure};
use shm_trees::Group;

use self::plate::{Neighbours, Patch};
use crate::case::Times;
use crate::mpi::Mpi;

/// The cells that one timed solution updates.
const WORK: usize = 8 << 20;

impl Neighbours for &Mpi {
    type Error = Infallible;

    fn exchange(
        &mut self,
        edge: &[f64],
        to: Option<usize>,
        halo: &mut [f64],
        from: Option<usize>,
    ) -> Result<(), Infallible> {
        Mpi::exchange(self, edge, to, halo, from);
        Ok(())
    }

    fn greatest(&mut self, value: f64) -> Result<f64, Infallible> {
        Ok(self.max(value))
    }
}

/// Microseconds a step, on a plate of `side` rows and a few more columns.
pub fn compare(group: &mut Group, mut mpi: &Mpi, side: usize, rounds: usize) -> Result<Times> {
    let steps = (WORK / side / side).max(4);
    let mut times = Times::default();
    for round in 0..rounds {
        let mut patches = [(); 2].map(|()| Patch::new([side, side + 2], group.rank(), group.size()));
        for who in [round % 2, 1 - round % 2] {
            mpi.barrier();
            let start = Instant::now();
            if who == 0 {
                patches[who].solve(group, steps)?;
            } else {
                patches[who].solve(&mut mpi, steps)?;
            }
            let micros = mpi.max(start.elapsed().as_secs_f64()) * 1e6 / steps as f64;
            if who == 0 { &mut times.ours } else { &mut times.theirs }.push(micros);
        }
        ensure!(patches[0].cells() == patches[1].cells(), "the solvers differ on a plate of {side}");
    }
    Ok(times)
}
