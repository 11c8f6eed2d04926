//! Forming a group.

mod first_call;
mod rendezvous;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use topo::{CpuSet, LocalRank, Topology};

use self::rendezvous::Seat;
use crate::protocol::layout::{BLOCKS, MAX_RANKS, Memory};
use crate::protocol::{CacheShare, Fault, Kind, Signature};
use crate::routes::{Routes, TreeSettings};
use crate::tree::{check_rank, check_shape};
use crate::{Error, Group, Level, Location, Shape, algorithms, sys};

/// Settings for joining a [`Group`]. Levels and shapes must be the same on every rank.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    timeout: Duration,
    join_timeout: Duration,
    directory: PathBuf,
    location: Option<Location>,
    trees: TreeSettings,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            join_timeout: Duration::from_secs(60),
            directory: "/dev/shm".into(),
            location: None,
            trees: TreeSettings::default(),
        }
    }
}

impl Builder {
    /// How long a call waits for a rank that is alive but silent: 10 minutes by default, and for
    /// ever with [`Duration::MAX`]. The clock restarts whenever a message arrives.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long joining waits for the other ranks: 1 minute by default.
    pub fn join_timeout(self, join_timeout: Duration) -> Self {
        Self { join_timeout, ..self }
    }

    /// Where the ranks meet: `/dev/shm` by default. It should be on a `tmpfs`.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), ..self }
    }

    /// Says where this rank is. By default, that is where the joining thread is bound.
    pub fn location(self, location: Location) -> Self {
        Self { location: Some(location), ..self }
    }

    /// The levels by which trees group ranks, outermost first: only [`Level::Package`] by default.
    pub fn levels(mut self, levels: &[Level]) -> Self {
        self.trees.levels.clear();
        for level in levels {
            if !self.trees.levels.contains(level) {
                self.trees.levels.push(*level);
            }
        }
        self
    }

    /// The shape of broadcast trees: 64-ary by default.
    pub fn broadcast_shape(mut self, shape: Shape) -> Self {
        self.trees.broadcast = shape;
        self
    }

    /// The shape of reduce trees: by default 4-ary up to 2 KiB, and binary above.
    pub fn reduce_shape(mut self, shape: Shape) -> Self {
        (self.trees.short_reduce, self.trees.long_reduce) = (shape, shape);
        self
    }

    /// Joins the group `name` as `rank` of `size`, and waits for the other ranks.
    ///
    /// The name must be this job's alone among the user's jobs that are starting. It is free again
    /// as soon as this returns.
    ///
    /// # Errors
    /// - [`Error::Invalid`] unless `rank < size <= 1024`, the name has 1 to 200 bytes and the shapes are trees.
    /// - [`Error::Absent`] or [`Error::Died`] if a rank does not arrive in time, or dies meanwhile.
    /// - [`Error::Mismatch`] or [`Error::Duplicate`] if ranks differ in size or settings, or not in rank.
    /// - [`Error::NoSpace`], [`Error::Io`] or [`Error::Aborted`] if some rank cannot set up the memory.
    /// - [`Error::Unsupported`] outside Linux.
    pub fn join(&self, name: &str, rank: usize, size: usize) -> Result<Group, Error> {
        if !sys::SUPPORTED {
            return Err(Error::Unsupported);
        }
        if size > MAX_RANKS {
            return Err(Error::invalid(format!("a group has at most {MAX_RANKS} ranks, not {size}")));
        }
        check_rank("rank", rank, size)?;
        check_shape(self.trees.broadcast)?;
        check_shape(self.trees.short_reduce)?;
        self.form(name, Seat { rank, size, blocks: BLOCKS }, || Ok(()))
    }

    fn form(
        &self,
        name: &str,
        seat: Seat,
        entered: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Group, Error> {
        let path = rendezvous::path_of(&self.directory, name)?;
        let cpus = sys::thread_cpus();
        // Where the machine cannot be read, flat trees still give right answers.
        let machine = Topology::discover_installed().ok();
        let located = machine.as_ref().map(|machine| Location::of(machine, &cpus));
        let location = self.location.or(located).unwrap_or(Location::unbound());
        let share = machine.and_then(|machine| cache_share(&machine, &cpus, seat.size));
        let share = share.unwrap_or(CacheShare::LARGEST);

        let mut endpoint = rendezvous::meet(&path, seat, self.join_timeout, entered)?;
        endpoint.timeout = self.timeout;
        let locations = first_call::exchange_locations(&mut endpoint, &self.trees, location, &cpus, share)?;
        Ok(Group::new(endpoint, Routes::new(self.trees.clone(), locations, seat.rank), self.clone()))
    }

    /// Joins the other processes that the launcher started on this host: `hetsched launch`,
    /// `torchrun`, `srun`, `flux run`, or that of Open MPI, MPICH, MVAPICH or PALS. Without a
    /// launcher, the group has one rank.
    ///
    /// # Errors
    /// As for [`join`](Self::join); [`Error::Invalid`] also if the launcher's variables make no sense.
    pub fn join_from_env(&self) -> Result<Group, Error> {
        match LocalRank::from_env().map_err(|error| Error::invalid(error.to_string()))? {
            Some(place) => {
                let job = place
                    .job()
                    .map_err(|error| Error::invalid(format!("{error}; use `join` with a name")))?;
                self.join(&job, place.rank(), place.size())
            }
            // A group of one forms while its rank holds the join lock, so all can use the same name.
            None => self.join("alone", 0, 1),
        }
    }
}

/// The last-level cache of these CPUs, divided among as many of the ranks as can run on it at once.
fn cache_share(machine: &Topology, cpus: &CpuSet, ranks: usize) -> Option<CacheShare> {
    let cpu = cpus.first()?;
    let caches = machine.caches().iter().filter(|cache| cache.cpus.contains(cpu));
    let last = caches.max_by_key(|cache| cache.level)?;
    let share = usize::try_from(last.bytes?).ok()? / ranks.min(last.cpus.len());
    Some(CacheShare(share).min(CacheShare::LARGEST))
}

/// Forms a group of the ranks of `whole` that give the same `part`.
pub(crate) fn split(whole: &mut Group, part: u64) -> Result<Group, Error> {
    let call = Signature::bare(Kind::Split);
    let own = [part, RandomState::new().hash_one(std::process::id())];
    let mut all = vec![[0_u64; 2]; whole.size()];
    whole.call(call, |at, _| algorithms::allgather(at, Some(cast_slice(&own)), cast_slice_mut(&mut all)))?;

    let members = Vec::from_iter((0..whole.size()).filter(|&rank| all[rank][0] == part));
    let [_, random] = all[members[0]];
    let rank = members.partition_point(|&member| member < whole.rank());
    let seat = Seat { rank, size: members.len(), blocks: whole.endpoint.memory.blocks() };
    let builder = whole.settings.clone().location(whole.locations()[whole.rank()]);
    // Waiting in the whole group, where every rank is known already, finds one that dies before it has entered.
    let entered = || whole.call(call, |at, routes| algorithms::barrier(at, routes, 0));
    builder.form(&format!("part.{random:016x}"), seat, entered).map_err(|error| {
        let fault = match error {
            // The error is the whole group's already.
            _ if whole.endpoint.check().is_err() => return whole.endpoint.memory.error(),
            Error::Died { rank } => Fault::Died { rank: members[rank] },
            Error::Left { rank } => Fault::Left { rank: members[rank] },
            Error::Aborted { rank } => Fault::Aborted { rank: members[rank] },
            Error::Timeout { rank, after } => {
                Fault::Timeout { rank: members[rank], millis: after.as_millis() as u64 }
            }
            _ => return whole.abort(error),
        };
        whole.endpoint.raise(fault);
        whole.endpoint.memory.error()
    })
}
