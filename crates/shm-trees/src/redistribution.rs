//! The collectives in which each rank has a part of its own, as steps over bytes.
//!
//! Parts go in rounds, each of which moves the same stretch of every part. The signature has the longest
//! part, so all ranks take the same steps; the messages' notes show that they agree on the others too.

use std::ops::Range;

use crate::algorithms::{in_chunks, pipelined};
use crate::op::Fold;
use crate::parts::{Parts, within};
use crate::protocol::layout::{ATTACHED, BLOCK, Memory};
use crate::protocol::{Broken, Endpoint, Fault, Offer, Step, copy};

/// Every element's size divides this.
const GRAIN: usize = 16;

/// Puts each rank's `input` into its part of `output`: on `root`, or with none on every rank.
#[inline]
pub(crate) fn gather<M: Memory>(
    at: &mut Endpoint<M>,
    input: &[u8],
    output: &mut [u8],
    parts: &Parts,
    root: Option<usize>,
) -> Result<(), Broken> {
    let rank = at.rank;
    if root.is_none() {
        let buffers = parts.longest.saturating_mul(at.size() + 1);
        if at.cache_share.favours_one_copy(parts.longest, buffers)
            && fetch_parts(at, None, |_| input, output, |from| parts.of(from), parts.digest)?
        {
            return Ok(());
        }
        at.expect_buffers(buffers);
    }
    let chunk = || if root.is_some() { pipelined(parts.longest) } else { BLOCK / 2 };
    in_chunks(parts.longest, chunk, |round| {
        let peers = at.peers();
        let step = at.step_with_note(round.len(), parts.digest);
        let own = &input[within(&round, input.len())];
        match root {
            Some(root) if root != rank => return step.originate(own),
            Some(_) => {}
            None => step.send(own)?,
        }
        copy(&mut output[parts.piece(rank, &round)], own);
        for peer in peers {
            let piece = parts.piece(peer, &round);
            copy(&mut output[piece.clone()], &step.receive(peer)?[..piece.len()]);
        }
        Ok(())
    })
}

/// A message that has a compartment of `width` bytes for each other rank.
#[derive(Clone, Copy)]
struct Compartments {
    size: usize,
    width: usize,
}

impl Compartments {
    /// The widest that fit in a message of `bytes` bytes.
    #[inline]
    fn widest(bytes: usize, size: usize) -> usize {
        bytes / (size - 1).max(1) / GRAIN * GRAIN
    }

    #[inline]
    fn bytes(self) -> usize {
        self.width * (self.size - 1)
    }

    /// The first `len` bytes of the one that `from` fills for `to`.
    #[inline]
    fn range(self, from: usize, to: usize, len: usize) -> Range<usize> {
        let position = if to > from { to - from - 1 } else { to + self.size - from - 1 };
        position * self.width..position * self.width + len
    }
}

/// One round in which ranks send each other their pieces.
struct Round<'a, M: Memory> {
    step: Step<'a, M>,
    rank: usize,
    compartments: Compartments,
    stretch: Range<usize>,
}

impl<'a, M: Memory> Round<'a, M> {
    #[inline(always)]
    fn begin(at: &'a mut Endpoint<M>, stretch: Range<usize>, note: u64) -> Self {
        let rank = at.rank;
        let compartments = Compartments { size: at.size(), width: stretch.len() };
        Self { step: at.step_with_note(compartments.bytes(), note), rank, compartments, stretch }
    }

    /// Sends every other rank its piece of `input`.
    #[inline(always)]
    fn send(&self, input: &[u8], parts: &Parts) -> Result<(), Broken> {
        self.step.send_with(|message| {
            for peer in (0..self.compartments.size).filter(|&peer| peer != self.rank) {
                let piece = &input[parts.piece(peer, &self.stretch)];
                self.step.copy(&mut message[self.compartments.range(self.rank, peer, piece.len())], piece);
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn receive(&self, peer: usize, len: usize) -> Result<&[u8], Broken> {
        Ok(&self.step.receive(peer)?[self.compartments.range(peer, self.rank, len)])
    }
}

/// Has each rank fetch its whole part from `root`, or with none from every other. Tells whether all could.
#[cold]
fn fetch_parts<'a, M: Memory>(
    at: &mut Endpoint<M>,
    root: Option<usize>,
    part_for: impl Fn(usize) -> &'a [u8],
    output: &mut [u8],
    place_of: impl Fn(usize) -> Range<usize>,
    note: u64,
) -> Result<bool, Broken> {
    if at.has_refusal {
        return Ok(false);
    }
    let rank = at.rank;
    let peers = at.peers();
    let sends = |rank: usize| root.is_none_or(|root| root == rank);
    let compartments = Compartments { size: at.size(), width: size_of::<Offer>() };
    let range = |from, to| compartments.range(from, to, compartments.width);
    let offers = sends(rank).then(|| Vec::from_iter(peers.clone().flat_map(|peer| at.offer(part_for(peer)))));
    let step = at.step_with_note(compartments.bytes(), note);
    if let Some(offers) = offers {
        step.send(bytemuck::cast_slice(&offers))?;
        output[place_of(rank)].copy_from_slice(part_for(rank));
    }
    let mut has_all = true;
    for peer in peers.clone().filter(|&peer| sends(peer)) {
        let offer = &step.receive(peer)?[range(peer, rank)];
        has_all = has_all && step.fetch(offer, &mut output[place_of(peer)])?;
    }

    // This is each rank's answer, so no part is taken back while it is being read.
    let step = at.step(1);
    step.send(&[u8::from(has_all)])?;
    for peer in peers {
        has_all &= step.receive(peer)? == [1];
    }
    at.has_refusal = !has_all;
    Ok(has_all)
}

/// Gives each rank its part of the root's `input`.
#[inline]
pub(crate) fn scatter<M: Memory>(
    at: &mut Endpoint<M>,
    input: &[u8],
    output: &mut [u8],
    parts: &Parts,
    root: usize,
) -> Result<(), Broken> {
    let size = at.size();
    let buffers = parts.longest.saturating_mul(size + 1);
    let whole = 0..output.len();
    if at.cache_share.favours_one_copy(parts.longest, buffers)
        && fetch_parts(at, Some(root), |to| &input[parts.of(to)], output, |_| whole.clone(), parts.digest)?
    {
        return Ok(());
    }
    at.expect_buffers(buffers);
    let chunk = || pipelined(parts.longest).min(Compartments::widest(BLOCK, size));
    in_chunks(parts.longest, chunk, |stretch| {
        let own = within(&stretch, output.len());
        let round = Round::begin(at, stretch, parts.digest);
        if round.rank == root {
            round.step.claim_call()?;
            round.send(input, parts)?;
            copy(&mut output[own], &input[parts.piece(root, &round.stretch)]);
        } else {
            copy(&mut output[own.clone()], round.receive(root, own.len())?);
        }
        Ok(())
    })
}

/// Gives each rank its part of all inputs, combined. It folds them in an order that its rank fixes.
#[inline]
pub(crate) fn reduce_scatter<M: Memory>(
    at: &mut Endpoint<M>,
    input: &[u8],
    output: &mut [u8],
    parts: &Parts,
    op: &impl Fold,
) -> Result<(), Broken> {
    let size = at.size();
    in_chunks(
        parts.longest,
        || Compartments::widest(BLOCK / 2, size),
        |stretch| {
            let peers = at.peers();
            let result = within(&stretch, output.len());
            let round = Round::begin(at, stretch, parts.digest);
            round.send(input, parts)?;
            let mut own = Some(&input[parts.piece(round.rank, &round.stretch)]);
            for peer in peers {
                op.fold(&mut output[result.clone()], own.take(), Some(round.receive(peer, result.len())?));
            }
            if let Some(alone) = own {
                output[result].copy_from_slice(alone);
            }
            Ok(())
        },
    )
}

/// Part r of each rank's `input` goes to rank r. What lies before `stretch` in each has been moved.
#[inline]
pub(crate) fn alltoall<M: Memory>(
    at: &mut Endpoint<M>,
    (input, sent): (&[u8], &Parts),
    (output, received): (&mut [u8], &Parts),
    stretch: Range<usize>,
) -> Result<(), Broken> {
    let size = at.size();
    let buffers = stretch.end.saturating_mul(2 * size);
    if at.cache_share.favours_one_copy(stretch.end, buffers)
        && fetch_parts(at, None, |to| &input[sent.of(to)], output, |from| received.of(from), 0)?
    {
        return Ok(());
    }
    at.expect_buffers(buffers);
    in_chunks(
        stretch.len(),
        || Compartments::widest(BLOCK / 2, size),
        |chunk| {
            let peers = at.peers();
            let round = Round::begin(at, stretch.start + chunk.start..stretch.start + chunk.end, 0);
            round.send(input, sent)?;
            let own = &input[sent.piece(round.rank, &round.stretch)];
            copy(&mut output[received.piece(round.rank, &round.stretch)], own);
            for peer in peers {
                let piece = received.piece(peer, &round.stretch);
                copy(&mut output[piece.clone()], round.receive(peer, piece.len())?);
            }
            Ok(())
        },
    )
}

/// The same where a rank knows only its own parts. So a first step tells each rank how long its part is, and
/// the sender's longest. It also carries the start of the part, which for a short one is all.
pub(crate) fn alltoall_uneven<M: Memory>(
    at: &mut Endpoint<M>,
    (input, sent): (&[u8], &Parts),
    (output, received): (&mut [u8], &Parts),
) -> Result<(), Broken> {
    const HEADER: usize = size_of::<[u64; 2]>();
    let rank = at.rank;
    let peers = at.peers();
    let width = Compartments::widest(ATTACHED, at.size()).max(HEADER);
    let compartments = Compartments { size: at.size(), width };
    let first = 0..width - HEADER;

    let step = at.step(compartments.bytes());
    step.send_with(|message| {
        for peer in peers.clone() {
            let piece = &input[sent.piece(peer, &first)];
            let compartment = &mut message[compartments.range(rank, peer, HEADER + piece.len())];
            let header = [sent.of(peer).len() as u64, sent.longest as u64];
            compartment[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
            copy(&mut compartment[HEADER..], piece);
        }
        Ok(())
    })?;
    copy(&mut output[received.piece(rank, &first)], &input[sent.piece(rank, &first)]);
    let mut longest = sent.longest;
    for peer in peers {
        let piece = received.piece(peer, &first);
        let compartment = &step.receive(peer)?[compartments.range(peer, rank, HEADER + piece.len())];
        let [bytes, their_longest]: [u64; 2] = bytemuck::pod_read_unaligned(&compartment[..HEADER]);
        if bytes != received.of(peer).len() as u64 {
            return Err(step.raise(Fault::OtherCounts { ranks: [peer, rank] }));
        }
        longest = longest.max(their_longest as usize);
        copy(&mut output[piece], &compartment[HEADER..]);
    }
    if longest <= first.end {
        return Ok(());
    }
    alltoall(at, (input, sent), (output, received), first.end..longest)
}
