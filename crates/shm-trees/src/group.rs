//! A group's calls on ordinary slices: their arguments are checked here, and their steps are elsewhere.

use std::fmt;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::background::{Background, Pending};
use crate::op::Kernel;
use crate::parts::Parts;
use crate::protocol::layout::Memory;
use crate::protocol::{Broken, Endpoint, Fault, Incoming, Kind, Mailbox, Outgoing, Signature};
use crate::routes::Routes;
use crate::segment::Segment;
use crate::tree::check_rank;
use crate::{Builder, Element, Error, Level, Location, Op, algorithms, join, redistribution};

/// One rank's handle on a group of processes or threads.
///
/// Every rank makes the same collective calls in the same order, with the same type, length, operation and
/// root. A call returns when this rank's part is done, which for the root of a broadcast or a
/// leaf of a reduction may be before the others have called. Dropping the handle leaves the group.
///
/// # Errors
///
/// Any collective can fail with:
/// - [`Error::Died`], [`Error::Left`], [`Error::Timeout`] or [`Error::Aborted`], naming another rank;
/// - [`Error::Mismatch`] if ranks made different calls. One rank at least gets it from that call,
///   and the rest no later than from their next barrier;
/// - [`Error::Invalid`] if its own arguments are wrong.
///
/// The output then holds unspecified numbers, and every later call on every rank fails too.
pub struct Group {
    pub(crate) endpoint: Endpoint<Segment>,
    routes: Routes,
    mailbox: Mailbox,
    /// Made by the first allreduce that is started.
    background: Option<Background>,
    /// What it was joined with, for its parts.
    pub(crate) settings: Builder,
    /// Where in the segment's file the next shared buffer goes.
    pub(crate) file_end: u64,
}

impl Group {
    pub(crate) fn new(endpoint: Endpoint<Segment>, routes: Routes, settings: Builder) -> Self {
        // SAFETY: the group owns the endpoint, and gives it no other mailbox.
        let mailbox = unsafe { Mailbox::new(endpoint.size()) };
        let file_end = 2 * Segment::bytes(endpoint.size()) as u64;
        Self { endpoint, routes, mailbox, background: None, settings, file_end }
    }

    /// Starts from the default settings, to change some before joining.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Joins the group `name` as `rank` of `size`, and waits for the other ranks.
    ///
    /// # Errors
    /// See [`Builder::join`].
    pub fn join(name: &str, rank: usize, size: usize) -> Result<Self, Error> {
        Self::builder().join(name, rank, size)
    }

    /// Joins the other processes that `hetsched launch`, `mpirun`, `torchrun` or `srun` started on this host.
    ///
    /// # Errors
    /// See [`Builder::join_from_env`].
    pub fn from_env() -> Result<Self, Error> {
        Self::builder().join_from_env()
    }

    /// This rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.endpoint.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.endpoint.size()
    }

    /// Where each rank was when it joined. The group's trees are built from these.
    pub fn locations(&self) -> &[Location] {
        &self.routes.locations
    }

    /// Waits until every rank has called this.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors).
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.call(Signature::BARRIER, |at, routes| algorithms::barrier(at, routes, 0))
    }

    /// Copies the `data` of `root` into every other rank's.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors).
    pub fn broadcast<T: Element>(&mut self, data: &mut [T], root: usize) -> Result<(), Error> {
        let call = self.rooted::<T>(Kind::Broadcast, data.len(), root)?;
        self.call(call, |at, routes| algorithms::broadcast(at, routes.broadcast(root), cast_slice_mut(data)))
    }

    /// Combines all ranks' `input`, element by element, into the `output` of `root`. The other
    /// ranks' `output` is not used, and may be empty.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). On the root, the two lengths must be equal.
    pub fn reduce<T: Element, O: Op<T>>(
        &mut self,
        input: &[T],
        output: &mut [T],
        op: O,
        root: usize,
    ) -> Result<(), Error> {
        if self.rank() == root {
            self.check_output(output.len(), input.len())?;
        }
        self.reduce_from(Some(input), output, op, root)
    }

    /// Like [`reduce`](Self::reduce), but the result replaces the root's `data`. The others keep theirs.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors).
    pub fn reduce_in_place<T: Element, O: Op<T>>(
        &mut self,
        data: &mut [T],
        op: O,
        root: usize,
    ) -> Result<(), Error> {
        self.reduce_from(None, data, op, root)
    }

    /// Combines all ranks' `input`, element by element, into every rank's `output`. All get the same bits.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The two lengths must be equal.
    pub fn allreduce<T: Element, O: Op<T>>(
        &mut self,
        input: &[T],
        output: &mut [T],
        op: O,
    ) -> Result<(), Error> {
        self.check_output(output.len(), input.len())?;
        self.allreduce_from(Some(input), output, op)
    }

    /// Like [`allreduce`](Self::allreduce), but the result replaces `data`.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors).
    pub fn allreduce_in_place<T: Element, O: Op<T>>(&mut self, data: &mut [T], op: O) -> Result<(), Error> {
        self.allreduce_from(None, data, op)
    }

    /// Puts all ranks' `input` into every rank's `output`, in the order of ranks.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). `output` must be [`size`](Self::size) times as long as `input`.
    pub fn allgather<T: Element>(&mut self, input: &[T], output: &mut [T]) -> Result<(), Error> {
        self.check_output(output.len(), input.len().saturating_mul(self.size()))?;
        let call = self.signature::<T>(Kind::Allgather, input.len())?;
        self.call(call, |at, _| algorithms::allgather(at, Some(cast_slice(input)), cast_slice_mut(output)))
    }

    /// Like [`allgather`](Self::allgather), with this rank's input already in its part of `data`.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The length must be a multiple of [`size`](Self::size).
    pub fn allgather_in_place<T: Element>(&mut self, data: &mut [T]) -> Result<(), Error> {
        let call = self.signature::<T>(Kind::Allgather, self.even_share(data.len())?)?;
        self.call(call, |at, _| algorithms::allgather(at, None, cast_slice_mut(data)))
    }

    /// Counts that divide `len` elements as evenly as can be. The first ranks have one more.
    ///
    /// ```
    /// # if cfg!(not(target_os = "linux")) { return Ok(()); }
    /// let mut group = shm_trees::Group::from_env()?;
    /// let counts = group.counts(1000); // [334, 333, 333] with three ranks
    /// let mine = vec![1.0_f64; counts[group.rank()]];
    /// let mut all = vec![0.0; 1000];
    /// group.allgather_uneven(&mine, &mut all, &counts)?;
    /// assert_eq!(all, [1.0; 1000]);
    /// # Ok::<(), shm_trees::Error>(())
    /// ```
    pub fn counts(&self, len: usize) -> Vec<usize> {
        let size = self.size();
        (0..size).map(|rank| len / size + usize::from(rank < len % size)).collect()
    }

    /// Like [`allgather`](Self::allgather), where rank r has `counts[r]` elements.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). Every rank passes the same `counts`, and slices that fit them.
    pub fn allgather_uneven<T: Element>(
        &mut self,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
    ) -> Result<(), Error> {
        let parts = self.parts(counts, "input", input)?;
        self.check_total(counts, "output", output.len())?;
        let call = self.signature::<T>(Kind::AllgatherUneven, parts.longest / size_of::<T>())?;
        self.call(call, |at, _| {
            redistribution::gather(at, cast_slice(input), cast_slice_mut(output), &parts, None)
        })
    }

    /// Like [`allgather_uneven`](Self::allgather_uneven), but only `root` gets the result. The other ranks'
    /// `output` is not used, and may be empty.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). Every rank passes the same `counts`, and slices that fit them.
    pub fn gather<T: Element>(
        &mut self,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
        root: usize,
    ) -> Result<(), Error> {
        let parts = self.parts(counts, "input", input)?;
        if self.rank() == root {
            self.check_total(counts, "output", output.len())?;
        }
        let call = self.rooted::<T>(Kind::Gather, parts.longest / size_of::<T>(), root)?;
        self.call(call, |at, _| {
            redistribution::gather(at, cast_slice(input), cast_slice_mut(output), &parts, Some(root))
        })
    }

    /// Divides the `input` of `root`: rank r gets the next `counts[r]` elements. The other ranks' `input` is
    /// not used, and may be empty.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). Every rank passes the same `counts`, and slices that fit them.
    pub fn scatter<T: Element>(
        &mut self,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
        root: usize,
    ) -> Result<(), Error> {
        let parts = self.parts(counts, "output", output)?;
        if self.rank() == root {
            self.check_total(counts, "input", input.len())?;
        }
        let call = self.rooted::<T>(Kind::Scatter, parts.longest / size_of::<T>(), root)?;
        self.call(call, |at, _| {
            redistribution::scatter(at, cast_slice(input), cast_slice_mut(output), &parts, root)
        })
    }

    /// Combines all ranks' `input`, element by element, and divides the result as [`scatter`](Self::scatter) does.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). Every rank passes the same `counts`, and slices that fit them.
    pub fn reduce_scatter<T: Element, O: Op<T>>(
        &mut self,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
        op: O,
    ) -> Result<(), Error> {
        let parts = self.parts(counts, "output", output)?;
        self.check_total(counts, "input", input.len())?;
        let call = self.signature::<T>(Kind::ReduceScatter, parts.longest / size_of::<T>())?.op::<T, O>();
        self.call(call, |at, _| {
            redistribution::reduce_scatter(
                at,
                cast_slice(input),
                cast_slice_mut(output),
                &parts,
                &Kernel::new(op),
            )
        })
    }

    /// Both slices have an equal part for each rank. Part r of `input` goes to rank r, and part r of `output`
    /// comes from it.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The two lengths must be equal, and a multiple of [`size`](Self::size).
    pub fn alltoall<T: Element>(&mut self, input: &[T], output: &mut [T]) -> Result<(), Error> {
        self.check_output(output.len(), input.len())?;
        let each = self.even_share(input.len())?;
        let parts = Parts::even(each * size_of::<T>());
        let call = self.signature::<T>(Kind::Alltoall, each)?;
        self.call(call, |at, _| {
            redistribution::alltoall(
                at,
                (cast_slice(input), &parts),
                (cast_slice_mut(output), &parts),
                0..parts.longest,
            )
        })
    }

    /// Like [`alltoall`](Self::alltoall), where `sent[r]` elements go to rank r, and `received[r]` come from it.
    /// An `alltoall` of `sent` gives `received`.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). The slices must fit the counts.
    pub fn alltoall_uneven<T: Element>(
        &mut self,
        input: &[T],
        sent: &[usize],
        output: &mut [T],
        received: &[usize],
    ) -> Result<(), Error> {
        let sent_parts = self.checked_parts::<T>(sent)?;
        let received_parts = self.checked_parts::<T>(received)?;
        self.check_total(sent, "input", input.len())?;
        self.check_total(received, "output", output.len())?;
        let rank = self.rank();
        if sent[rank] != received[rank] {
            let reason =
                format!("rank {rank} sends itself {} elements, but expects {}", sent[rank], received[rank]);
            return Err(self.abort(Error::invalid(reason)));
        }
        self.call(Signature::new::<T>(Kind::AlltoallUneven, 0), |at, _| {
            redistribution::alltoall_uneven(
                at,
                (cast_slice(input), &sent_parts),
                (cast_slice_mut(output), &received_parts),
            )
        })
    }

    /// Sends `data` to one rank, which must [`receive`](Self::receive) it. Messages from one rank to another
    /// arrive in order, whatever collectives come between.
    ///
    /// This may wait until the other receives. So where two ranks send to each other, use
    /// [`exchange`](Self::exchange).
    ///
    /// # Errors
    /// Those of [any collective](Self#errors), with [`Error::Mismatch`] also if ranks wait for each other.
    pub fn send<T: Element>(&mut self, data: &[T], to: usize) -> Result<(), Error> {
        self.exchange(data, to, &mut [], None)
    }

    /// Waits for the next message from one rank, which must have the type and length of `data`.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub fn receive<T: Element>(&mut self, data: &mut [T], from: usize) -> Result<(), Error> {
        self.exchange(&[], None, data, from)
    }

    /// Sends `input` and receives `output` at once, so ranks in a pair, a line or a ring cannot block each other.
    /// Either rank may be this one, or `None` for nobody, as at the edge of a grid.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub fn exchange<T: Element>(
        &mut self,
        input: &[T],
        to: impl Into<Option<usize>>,
        output: &mut [T],
        from: impl Into<Option<usize>>,
    ) -> Result<(), Error> {
        let mut call = Signature::default();
        let mut outgoing = None;
        let mut incoming = None;
        if let Some(to) = to.into() {
            call = self.addressed::<T>(Kind::Send, input.len(), "receiver", to)?;
            outgoing = Some(Outgoing { to, signature: call, rest: cast_slice(input) });
        }
        if let Some(from) = from.into() {
            call = self.addressed::<T>(Kind::Receive, output.len(), "sender", from)?;
            let signature = Signature::new::<T>(Kind::Send, output.len()).root(self.rank());
            incoming = Some(Incoming { from, signature, rest: cast_slice_mut(output) });
        }
        let Self { endpoint, mailbox, .. } = self;
        endpoint
            .call(call, |at| mailbox.exchange(at, outgoing, incoming))
            .map_err(|Broken| endpoint.memory.error())
    }

    /// Starts an [`allreduce_in_place`](Self::allreduce_in_place) of `data`, and returns without waiting for any
    /// rank. A thread carries it on, and [`wait`](Self::wait) gives `data` back with the same bits as that call.
    ///
    /// Every rank starts the same ones in the same order. Any number may be pending, with any calls between.
    /// A rank that drops its group before one has ended has left that call, which fails it for the others.
    ///
    /// ```
    /// # if cfg!(not(target_os = "linux")) { return Ok(()); }
    /// let mut group = shm_trees::Group::from_env()?;
    /// let last_layer = group.start_allreduce(vec![1.0_f32; 1000], shm_trees::Sum)?;
    /// // Meanwhile, the gradient of the layer before it is computed.
    /// assert_eq!(group.wait(last_layer)?[0], group.size() as f32);
    /// # Ok::<(), shm_trees::Error>(())
    /// ```
    ///
    /// # Errors
    /// The group is broken; or, the first time, [`Error::NoSpace`] or [`Error::Io`].
    pub fn start_allreduce<T: Element, O: Op<T> + Send + 'static>(
        &mut self,
        data: Vec<T>,
        op: O,
    ) -> Result<Pending<T>, Error> {
        let call = self.signature::<T>(Kind::StartAllreduce, data.len())?.op::<T, O>();
        self.endpoint.check().map_err(|Broken| self.endpoint.memory.error())?;
        let background = match &self.background {
            Some(background) => background,
            None => {
                // SAFETY: what this returns is kept, so it is not called again.
                let opened = unsafe { Background::open(&self.endpoint, &self.routes) };
                let opened = opened.map_err(|error| self.abort(error))?;
                self.background.insert(opened)
            }
        };
        let pending = background.start(call, data, op);
        self.endpoint.memory.control(self.rank()).announce_start(pending.number);
        Ok(pending)
    }

    /// Waits for an allreduce that was [started](Self::start_allreduce), and gives its result.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors). It must have been started in this group.
    pub fn wait<T: Element>(&mut self, pending: Pending<T>) -> Result<Vec<T>, Error> {
        let Some(background) = self.background.as_ref().filter(|it| it.has_started(&pending)) else {
            return Err(
                self.abort(Error::invalid("the allreduce was started in another group, or by another rank"))
            );
        };
        let result = self.endpoint.call(Signature::bare(Kind::Wait), |at| {
            // Here a rank that has gone, or waits for this one, is noticed. Once all have started, none can hold it up.
            at.wait_for_starts(pending.number)?;
            background.finish(pending, !at.is_crowded()).map_err(|fault| at.raise(fault))
        });
        result.map_err(|Broken| self.endpoint.memory.error())
    }

    /// Divides the group: the ranks that give the same `part` form a new one, in their present order. This
    /// group stays as it is, and either may outlive the other.
    ///
    /// # Errors
    /// Those of [any collective](Self#errors), and [`Error::NoSpace`] or [`Error::Io`].
    pub fn split(&mut self, part: usize) -> Result<Self, Error> {
        join::split(self, part as u64)
    }

    /// Like [`split`](Self::split), with a group for each package, NUMA node or cache. Ranks that are not bound
    /// within one form a group of their own.
    ///
    /// # Errors
    /// As for [`split`](Self::split).
    pub fn split_by(&mut self, level: Level) -> Result<Self, Error> {
        let id = self.locations()[self.rank()].id(level);
        join::split(self, id.map_or(u64::MAX, u64::from))
    }

    #[inline]
    fn reduce_from<T: Element, O: Op<T>>(
        &mut self,
        input: Option<&[T]>,
        output: &mut [T],
        op: O,
        root: usize,
    ) -> Result<(), Error> {
        let own = input.unwrap_or(output);
        let (len, bytes) = (own.len(), size_of_val(own));
        let call = self.rooted::<T>(Kind::Reduce, len, root)?.op::<T, O>();
        self.call(call, |at, routes| {
            let node = routes.reduce(root, bytes);
            algorithms::reduce(at, node, input.map(cast_slice), cast_slice_mut(output), &Kernel::new(op))
        })
    }

    #[inline]
    fn allreduce_from<T: Element, O: Op<T>>(
        &mut self,
        input: Option<&[T]>,
        output: &mut [T],
        op: O,
    ) -> Result<(), Error> {
        let call = self.signature::<T>(Kind::Allreduce, output.len())?.op::<T, O>();
        self.call(call, |at, routes| {
            algorithms::allreduce(at, routes, input.map(cast_slice), cast_slice_mut(output), &Kernel::new(op))
        })
    }

    #[inline]
    pub(crate) fn call(
        &mut self,
        call: Signature,
        steps: impl FnOnce(&mut Endpoint<Segment>, &Routes) -> Result<(), Broken>,
    ) -> Result<(), Error> {
        let Self { endpoint, routes, .. } = self;
        endpoint.call(call, |at| steps(at, routes)).map_err(|Broken| endpoint.memory.error())
    }

    #[inline]
    pub(crate) fn signature<T: Element>(&self, kind: Kind, len: usize) -> Result<Signature, Error> {
        if len as u64 > Signature::MAX_LEN {
            let reason = format!("a call takes at most {} elements, not {len}", Signature::MAX_LEN);
            return Err(self.abort(Error::invalid(reason)));
        }
        Ok(Signature::new::<T>(kind, len))
    }

    #[inline]
    pub(crate) fn rooted<T: Element>(&self, kind: Kind, len: usize, root: usize) -> Result<Signature, Error> {
        self.addressed::<T>(kind, len, "root", root)
    }

    #[inline]
    fn addressed<T: Element>(
        &self,
        kind: Kind,
        len: usize,
        role: &str,
        rank: usize,
    ) -> Result<Signature, Error> {
        check_rank(role, rank, self.size()).map_err(|error| self.abort(error))?;
        Ok(self.signature::<T>(kind, len)?.root(rank))
    }

    #[inline]
    fn even_share(&self, len: usize) -> Result<usize, Error> {
        let size = self.size();
        if !len.is_multiple_of(size) {
            return Err(
                self.abort(Error::invalid(format!("{len} elements do not divide among {size} ranks")))
            );
        }
        Ok(len / size)
    }

    /// The parts that `counts` describes, of which `own` must be this rank's.
    #[inline]
    fn parts<T: Element>(&self, counts: &[usize], name: &str, own: &[T]) -> Result<Parts, Error> {
        let parts = self.checked_parts::<T>(counts)?;
        let rank = self.rank();
        if own.len() != counts[rank] {
            let reason = format!(
                "the {name} has {} elements, but the count of rank {rank} is {}",
                own.len(),
                counts[rank]
            );
            return Err(self.abort(Error::invalid(reason)));
        }
        Ok(parts)
    }

    #[inline]
    fn checked_parts<T: Element>(&self, counts: &[usize]) -> Result<Parts, Error> {
        if counts.len() != self.size() {
            let reason = format!("there are {} counts for {} ranks", counts.len(), self.size());
            return Err(self.abort(Error::invalid(reason)));
        }
        Parts::uneven(counts, size_of::<T>())
            .ok_or_else(|| self.abort(Error::invalid("the counts add up to more than a slice can hold")))
    }

    /// The counts must have been [checked](Self::checked_parts).
    #[inline]
    fn check_total(&self, counts: &[usize], name: &str, len: usize) -> Result<(), Error> {
        let total: usize = counts.iter().sum();
        if len != total {
            let reason = format!("the {name} has {len} elements, but the counts add up to {total}");
            return Err(self.abort(Error::invalid(reason)));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_output(&self, len: usize, needed: usize) -> Result<(), Error> {
        if len == needed {
            return Ok(());
        }
        Err(self.abort(Error::invalid(format!("the output has {len} elements, but the result has {needed}"))))
    }

    /// Breaks the group: the others are in this call, and would take this rank's next one for it.
    #[cold]
    pub(crate) fn abort(&self, error: Error) -> Error {
        self.endpoint.raise(Fault::caused_by(&error, self.rank()));
        error
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.endpoint.memory.backing.is_inherited() {
            // A forked child has no helper thread to wait for.
            std::mem::forget(self.background.take());
        } else {
            self.background = None;
            self.endpoint.leave();
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
