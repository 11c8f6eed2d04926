//! A random program of calls, made on the group and on MPI, whose results must be the same.

use anyhow::{Result, ensure};
use fastrand::Rng;
use shm_trees::Group;

use crate::call::Call;
use crate::case::Collective;
use crate::contenders::{Contender, Slices};
use crate::mpi::Mpi;

pub fn check(group: &mut Group, mpi: &Mpi, calls: usize) -> Result<()> {
    let rank = group.rank();
    let size = group.size();
    // Every rank draws the same calls, and numbers of its own.
    let mut program = Rng::with_seed(size as u64);
    let mut numbers = Rng::with_seed(1000 + rank as u64);
    for index in 0..calls {
        let collective = Collective::SIZED[program.usize(..Collective::SIZED.len())];
        let longest = 1 << program.u32(..19);
        let counts =
            Vec::from_iter((0..size * size).map(|_| program.usize(..=longest) * program.usize(..4).min(1)));
        let call = Call::new(collective, (rank, size), program.usize(..=longest), |from, to| {
            counts[from * size + to]
        });
        let call = Call { root: program.usize(..size), ..call };

        let mut ours = Slices::new(&call, None);
        let mut theirs = Slices::new(&call, Some(mpi));
        // Whole numbers, whose sums are exact in any order.
        ours.input().fill_with(|| numbers.i16(..).into());
        theirs.input().copy_from_slice(ours.input());
        ours.call(group, &call)?;
        theirs.call(group, &call)?;
        // An MPI sends only while it is being called.
        mpi.barrier();
        for (stretch, _) in call.result() {
            let is_same = ours.result(&call)[stretch.clone()] == theirs.result(&call)[stretch];
            ensure!(is_same, "call {index} differs from MPI's: {call:?}");
        }
    }
    Ok(())
}
