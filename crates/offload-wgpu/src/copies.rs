//! Copies of any bytes between staging buffers and blocks, where wgpu copies only whole words.

use std::ops::Range;

use offload::{Direction, Fault};
use wgpu::{BufferDescriptor, BufferUsages, MapMode};

use crate::batch::Batches;
use crate::binding::Binding;
use crate::kernels::Kernels;
use crate::memory::{Block, Staging, WORD};

const MERGE: &str = "
struct Edge { value: u32, mask: u32, index: u32 }
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@group(0) @binding(1) var<storage> edge: Edge;
@compute @workgroup_size(1) fn merge() {
    words[edge.index] = (words[edge.index] & ~edge.mask) | (edge.value & edge.mask);
}";

pub fn copy(
    batches: &mut Batches,
    kernels: &mut Kernels,
    direction: Direction,
    staging: &mut Staging,
    block: &Block,
    bytes: Range<usize>,
) -> Result<(), Fault> {
    if std::mem::replace(&mut staging.is_mapped, true) {
        batches.device.checked("release a staging buffer", || staging.buffer.unmap())?;
    }
    let staging = &staging.buffer;
    // Where the staging buffer's first byte belongs.
    let base = bytes.start / WORD * WORD;
    if direction == Direction::Down {
        let length = bytes.end.next_multiple_of(WORD) - base;
        batches.encoder().copy_buffer_to_buffer(&block.buffer, base as u64, staging, 0, length as u64);
        batches.map_afterwards(staging, MapMode::Read);
        return Ok(());
    }

    let whole = bytes.start.next_multiple_of(WORD)..bytes.end / WORD * WORD;
    if !whole.is_empty() {
        let from = (whole.start - base) as u64;
        batches.encoder().copy_buffer_to_buffer(
            staging,
            from,
            &block.buffer,
            whole.start as u64,
            whole.len() as u64,
        );
    }
    let last = (bytes.end - 1) / WORD * WORD;
    for word in (base..=last).step_by((last - base).max(1)).filter(|word| !whole.contains(word)) {
        // The word's other bytes may belong to another segment.
        let mask = std::array::from_fn(|byte| if bytes.contains(&(word + byte)) { u8::MAX } else { 0 });
        merge(batches, kernels, staging, word - base, block, word, u32::from_le_bytes(mask))?;
    }
    batches.map_afterwards(staging, MapMode::Write);
    Ok(())
}

/// Copies the bits of one word that are in the mask.
fn merge(
    batches: &mut Batches,
    kernels: &mut Kernels,
    staging: &wgpu::Buffer,
    from: usize,
    block: &Block,
    to: usize,
    mask: u32,
) -> Result<(), Fault> {
    const ACTION: &str = "copy data to the GPU";
    let device = batches.device.clone();
    let window = to - to % kernels.alignment();
    let fields = [0, mask, ((to - window) / WORD) as u32];
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
    let descriptor =
        BufferDescriptor { label: None, size: size_of_val(&fields) as u64, usage, mapped_at_creation: false };
    let edge = device.checked(ACTION, || {
        let edge = device.wgpu.create_buffer(&descriptor);
        device.queue.write_buffer(&edge, 0, bytemuck::cast_slice(&fields));
        edge
    })?;
    batches.encoder().copy_buffer_to_buffer(staging, from as u64, &edge, 0, WORD as u64);
    let bindings = [Binding::of(block, window..to + WORD, true), Binding::from(&edge)];
    kernels.dispatch(batches, MERGE, "merge", [1; 3], &bindings).map_err(|why| Fault::new(ACTION, why))
}
