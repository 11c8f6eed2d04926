//! The collectives, as sequences of steps over bytes.
//!
//! Which steps a call takes depends only on its signature and on what the ranks told each other
//! when they joined. An `input` of `None` means that the input is in `output`.

use std::ops::Range;

use crate::op::Fold;
use crate::protocol::layout::{BLOCK, INLINE, LINE, Memory};
use crate::protocol::{Broken, Endpoint, Fault, copy};
use crate::routes::{Node, Routes};

/// Up to this many near ranks each read all the others: one hop, in place of up and down a tree.
const MAX_EXCHANGING: usize = 8;
/// The bytes that a rank may read from the others before splitting an allreduce pays for its second hop.
const MAX_EXCHANGED: usize = 16 << 10;
/// Two ranks move the same bytes either way, and splitting saves them only arithmetic.
const MAX_EXCHANGED_BY_TWO: usize = 256 << 10;
/// Beyond this many ranks, the parts of a split chunk are too small to pay for their flags.
const MAX_SPLITTING: usize = 32;

/// Runs `body` on `0..len` in pieces of `chunk` bytes; at least once, so that an empty call is checked too.
#[inline(always)]
pub(crate) fn in_chunks(
    len: usize,
    chunk: impl FnOnce() -> usize,
    mut body: impl FnMut(Range<usize>) -> Result<(), Broken>,
) -> Result<(), Broken> {
    // This copy of `body` compiles to straight code that knows nothing of the ring.
    if len <= INLINE {
        return body(0..len);
    }
    let (mut start, chunk) = (0, chunk().min(BLOCK));
    while start < len {
        body(start..len.min(start + chunk))?;
        start += chunk;
    }
    Ok(())
}

/// The chunk for data that flows one way: there are several, so that the copies in and out overlap.
#[inline]
pub(crate) fn pipelined(len: usize) -> usize {
    (len / 8).next_power_of_two().clamp(16 << 10, 64 << 10)
}

/// The share of `0..len` that `rank` of `size` reduces, in whole cache lines.
pub(crate) fn share(len: usize, rank: usize, size: usize) -> Range<usize> {
    let each = len.div_ceil(size).next_multiple_of(LINE);
    len.min(rank * each)..len.min((rank + 1) * each)
}

#[inline]
fn is_direct(routes: &Routes, size: usize, limit: usize) -> bool {
    size <= 2 || (routes.flat && size <= limit)
}

/// Returns once every rank has called, and fails unless all gave the same `buffer` id.
pub(crate) fn barrier<M: Memory>(at: &mut Endpoint<M>, routes: &Routes, buffer: u64) -> Result<(), Broken> {
    let (rank, mut peers, token) = (at.rank, at.peers(), buffer.to_ne_bytes());
    let direct = is_direct(routes, at.size(), MAX_EXCHANGING);
    let step = at.step(token.len());
    let hear = |peer| match step.receive(peer)? == token {
        true => Ok(()),
        false => Err(step.raise(Fault::OtherBuffer { ranks: [rank, peer] })),
    };
    if direct {
        step.send(&token)?;
        return peers.try_for_each(hear);
    }
    let up = routes.reduce(0, 0);
    up.children.iter().copied().try_for_each(hear)?;
    if up.parent.is_some() {
        step.send(&token)?;
    }
    broadcast(at, routes.broadcast(0), &mut [])
}

pub(crate) fn broadcast<M: Memory>(at: &mut Endpoint<M>, node: &Node, data: &mut [u8]) -> Result<(), Broken> {
    let len = data.len();
    in_chunks(
        len,
        || pipelined(len),
        #[inline(always)]
        |chunk| {
            let (step, data) = (at.step(chunk.len()), &mut data[chunk]);
            let Some(parent) = node.parent else {
                step.originate(data)?;
                return Ok(());
            };
            let message = step.receive(parent)?;
            if !node.children.is_empty() {
                step.send(message)?;
            }
            copy(data, message);
            Ok(())
        },
    )
}

/// Writes `output` on the root only.
pub(crate) fn reduce<M: Memory>(
    at: &mut Endpoint<M>,
    node: &Node,
    input: Option<&[u8]>,
    output: &mut [u8],
    op: &dyn Fold,
) -> Result<(), Broken> {
    let len = input.unwrap_or(output).len();
    in_chunks(
        len,
        || pipelined(len),
        #[inline(always)]
        |chunk| {
            let step = at.step(chunk.len());
            let collect = |result: &mut [u8], mut own: Option<&[u8]>| {
                for &child in &node.children {
                    op.fold(result, own.take(), Some(step.receive(child)?));
                }
                own.inspect(|own| result.copy_from_slice(own));
                Ok(())
            };
            if node.parent.is_none() {
                collect(&mut output[chunk.clone()], input.map(|input| &input[chunk]))?;
                return Ok(());
            }
            let own = &input.unwrap_or(output)[chunk];
            if node.children.is_empty() {
                step.originate(own)?;
            } else {
                step.send_with(|message| collect(message, Some(own)))?;
            }
            Ok(())
        },
    )
}

#[inline]
pub(crate) fn allreduce<M: Memory>(
    at: &mut Endpoint<M>,
    routes: &Routes,
    input: Option<&[u8]>,
    output: &mut [u8],
    op: &impl Fold,
) -> Result<(), Broken> {
    let (size, len) = (at.size(), output.len());
    let is_short =
        len.saturating_mul(size - 1) <= if size == 2 { MAX_EXCHANGED_BY_TWO } else { MAX_EXCHANGED };
    if size == 1 {
        input.inspect(|input| output.copy_from_slice(input));
        Ok(())
    } else if is_direct(routes, size, MAX_EXCHANGING) && is_short {
        exchange(at, input, output, op)
    } else if is_direct(routes, size, MAX_SPLITTING) && !is_short {
        split(at, input, output, op)
    } else {
        reduce(at, routes.reduce(0, len), input, output, op)?;
        broadcast(at, routes.broadcast(0), output)
    }
}

/// Every rank folds all the inputs, in the order of ranks so that all get the same bits.
fn exchange<M: Memory>(
    at: &mut Endpoint<M>,
    input: Option<&[u8]>,
    output: &mut [u8],
    op: &impl Fold,
) -> Result<(), Broken> {
    let (rank, size) = (at.rank, at.size());
    let len = output.len();
    in_chunks(
        len,
        || BLOCK,
        #[inline(always)]
        |chunk| {
            let step = at.step(chunk.len());
            let (own, result) = (input.map(|input| &input[chunk.clone()]), &mut output[chunk]);
            step.send(own.unwrap_or(result))?;
            // The first fold overwrites an input that is in place; later ones find it in the outbox.
            let operand = |from: usize| match from == rank && (own.is_some() || from < 2) {
                true => Ok(own),
                false => step.receive(from).map(Some),
            };
            op.fold(result, operand(0)?, operand(1)?);
            for from in 2..size {
                op.fold(result, None, operand(from)?);
            }
            Ok(())
        },
    )
}

/// Each rank folds one share of every chunk, and copies the other shares from their owners.
fn split<M: Memory>(
    at: &mut Endpoint<M>,
    input: Option<&[u8]>,
    output: &mut [u8],
    op: &dyn Fold,
) -> Result<(), Broken> {
    let (rank, size) = (at.rank, at.size());
    for start in (0..output.len()).step_by(BLOCK) {
        let chunk = start..output.len().min(start + BLOCK);
        let (len, peers) = (chunk.len(), at.peers());
        let (input, result) = (input.map(|input| &input[chunk.clone()]), &mut output[chunk]);
        let mine = share(len, rank, size);

        let step = at.step(len);
        step.send_with(|message| {
            let input = input.unwrap_or(result);
            step.copy(&mut message[..mine.start], &input[..mine.start]);
            step.copy(&mut message[mine.end..], &input[mine.end..]);
            Ok(())
        })?;
        let mut own = input.map(|input| &input[mine.clone()]);
        for peer in peers.clone() {
            op.fold(&mut result[mine.clone()], own.take(), Some(&step.receive(peer)?[mine.clone()]));
        }

        let step = at.step(share(len, 0, size).len());
        step.send(&result[mine])?;
        for peer in peers {
            let theirs = share(len, peer, size);
            result[theirs.clone()].copy_from_slice(&step.receive(peer)?[..theirs.len()]);
        }
    }
    Ok(())
}

/// `output` has one equal part for each rank.
pub(crate) fn allgather<M: Memory>(
    at: &mut Endpoint<M>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<(), Broken> {
    let (rank, len) = (at.rank, output.len() / at.size());
    in_chunks(
        len,
        || BLOCK / 2,
        #[inline(always)]
        |chunk| {
            let peers = at.peers();
            let step = at.step(chunk.len());
            let part = |rank: usize| rank * len + chunk.start..rank * len + chunk.end;
            let own = input.map(|input| &input[chunk.clone()]);
            step.send(own.unwrap_or(&output[part(rank)]))?;
            own.inspect(|own| output[part(rank)].copy_from_slice(own));
            for peer in peers {
                output[part(peer)].copy_from_slice(step.receive(peer)?);
            }
            Ok(())
        },
    )
}
