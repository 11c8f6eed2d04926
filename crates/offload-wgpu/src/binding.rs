//! A range of a buffer, as a shader is given it.

use std::ops::Range;

use wgpu::{BindingResource, Buffer, BufferBinding, BufferSize};

use crate::memory::{Block, WORD};

/// A handle in device memory, for the length of one call of a body. `Binding::from(&buffer)` is all of a buffer of your own.
///
/// It is a whole number of 4-byte words. Any bytes after the handle's last hold anything.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    buffer: &'a Buffer,
    offset: u64,
    size: u64,
    /// `None` for a user's buffer.
    pub(crate) block: Option<u64>,
    pub(crate) is_written: bool,
}

impl<'a> Binding<'a> {
    pub(crate) fn of(block: &'a Block, bytes: Range<usize>, is_written: bool) -> Self {
        let size = bytes.len().next_multiple_of(WORD) as u64;
        Self { buffer: &block.buffer, offset: bytes.start as u64, size, block: Some(block.id), is_written }
    }

    /// The buffer that holds it, and may hold others. It can be bound as storage or uniform, and copied from and to.
    pub fn buffer(&self) -> &'a Buffer {
        self.buffer
    }

    /// Its first byte in the buffer, which is aligned for binding.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// An entry for a bind group of your own. wgpu cannot bind an empty handle, so that shows as one word.
    pub fn resource(&self) -> BindingResource<'a> {
        BindingResource::Buffer(BufferBinding {
            buffer: self.buffer,
            offset: self.offset,
            size: BufferSize::new(self.size),
        })
    }
}

impl<'a> From<&'a Buffer> for Binding<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        Self { buffer, offset: 0, size: buffer.size(), block: None, is_written: true }
    }
}
