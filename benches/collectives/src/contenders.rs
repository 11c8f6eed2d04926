//! The libraries under test, behind one interface.

use anyhow::{Result, bail};
use shm_trees::{Group, SharedBuffer, Sum};

use crate::call::Call;
use crate::case::Collective;
use crate::mpi::{Counts, Mpi};

pub trait Contender {
    fn input(&mut self) -> &mut [f32];
    /// Where the call leaves its result.
    fn result(&mut self, call: &Call) -> &[f32];
    fn call(&mut self, group: &mut Group, call: &Call) -> Result<()>;
    fn barrier(&mut self, group: &mut Group) -> Result<()> {
        Ok(group.barrier()?)
    }
}

/// Floats that start on a page, as in a shared buffer.
pub struct Aligned {
    store: Vec<f32>,
    start: usize,
    len: usize,
}

impl Aligned {
    pub fn new(len: usize) -> Self {
        let store = vec![0.0_f32; len + 1024];
        Self { start: store.as_ptr().align_offset(4096), store, len }
    }

    /// A whole vector, wherever it starts.
    fn whole(len: usize) -> Self {
        Self { store: vec![0.0; len], start: 0, len }
    }

    fn get(&mut self) -> &mut [f32] {
        &mut self.store[self.start..][..self.len]
    }
}

/// Separate input and output, passed to an MPI or else to the group.
pub struct Slices<'a> {
    input: Aligned,
    output: Aligned,
    mpi: Option<(&'a Mpi, Counts)>,
}

impl<'a> Slices<'a> {
    pub fn new(call: &Call, mpi: Option<&'a Mpi>) -> Self {
        let is_given_away = call.collective == Collective::Iallreduce;
        let input = if is_given_away { Aligned::whole(call.len) } else { Aligned::new(call.input_len()) };
        Self { input, output: Aligned::new(call.output_len()), mpi: mpi.map(|mpi| (mpi, Counts::of(call))) }
    }
}

impl Contender for Slices<'_> {
    fn input(&mut self) -> &mut [f32] {
        self.input.get()
    }

    fn result(&mut self, call: &Call) -> &[f32] {
        if call.is_in_place() { self.input.get() } else { self.output.get() }
    }

    fn call(&mut self, group: &mut Group, call: &Call) -> Result<()> {
        let input = self.input.get();
        let output = self.output.get();
        if let Some((mpi, counts)) = &self.mpi {
            // SAFETY: `new` made the slices and the counts for a call of these lengths.
            unsafe { mpi.call(call, counts, input, output) };
            return Ok(());
        }
        match call.collective {
            Collective::Barrier => group.barrier()?,
            Collective::Bcast => group.broadcast(input, call.root)?,
            Collective::Reduce => group.reduce(input, output, Sum, call.root)?,
            Collective::Allreduce => group.allreduce(input, output, Sum)?,
            Collective::Pingpong => match call.partner() {
                Some(partner) if partner > call.rank => {
                    group.send(input, partner)?;
                    group.receive(output, partner)?;
                }
                Some(partner) => {
                    group.receive(output, partner)?;
                    group.send(input, partner)?;
                }
                None => {}
            },
            Collective::Exchange => {
                let (to, from) = call.neighbours();
                group.exchange(input, to, output, from)?;
            }
            Collective::Gatherv => group.gather(input, output, &call.counts, call.root)?,
            Collective::Scatterv => group.scatter(input, output, &call.counts, call.root)?,
            Collective::Allgatherv => group.allgather_uneven(input, output, &call.counts)?,
            Collective::ReduceScatter => group.reduce_scatter(input, output, &call.counts, Sum)?,
            Collective::Alltoall => group.alltoall(input, output)?,
            Collective::Alltoallv => group.alltoall_uneven(input, &call.counts, output, &call.received)?,
            Collective::Iallreduce => {
                let pending = group.start_allreduce(std::mem::take(&mut self.input.store), Sum)?;
                self.input.store = group.wait(pending)?;
            }
        }
        Ok(())
    }

    fn barrier(&mut self, group: &mut Group) -> Result<()> {
        match &self.mpi {
            Some((mpi, _)) => mpi.barrier(),
            None => group.barrier()?,
        }
        Ok(())
    }
}

pub enum InPlace {
    Private(Aligned),
    Shared(SharedBuffer<f32>),
}

impl Contender for InPlace {
    fn input(&mut self) -> &mut [f32] {
        match self {
            Self::Private(data) => data.get(),
            Self::Shared(data) => data,
        }
    }

    fn result(&mut self, _: &Call) -> &[f32] {
        self.input()
    }

    fn call(&mut self, group: &mut Group, call: &Call) -> Result<()> {
        Ok(match (self, call.collective) {
            (Self::Private(data), Collective::Bcast) => group.broadcast(data.get(), call.root),
            (Self::Private(data), Collective::Reduce) => group.reduce_in_place(data.get(), Sum, call.root),
            (Self::Private(data), Collective::Allreduce) => group.allreduce_in_place(data.get(), Sum),
            (Self::Shared(data), Collective::Bcast) => group.broadcast_shared(data, call.root),
            (Self::Shared(data), Collective::Reduce) => group.reduce_shared(data, Sum, call.root),
            (Self::Shared(data), Collective::Allreduce) => group.allreduce_shared(data, Sum),
            (_, other) => bail!("{other:?} has no form for shared buffers"),
        }?)
    }
}
