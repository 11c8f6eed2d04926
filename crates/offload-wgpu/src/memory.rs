//! Device memory, and the mapped buffers through which the host reaches it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use offload::{Direction, Fault};
use wgpu::{Buffer, BufferDescriptor, BufferUsages, BufferView, BufferViewMut};

use crate::checked::Device;

/// wgpu copies and binds whole words of this many bytes.
pub const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

/// An allocation on a GPU, which ends with a whole word.
#[derive(Debug)]
pub struct Block {
    /// It differs between all the blocks of a process.
    pub(crate) id: u64,
    pub(crate) buffer: Buffer,
    /// What was asked for.
    pub(crate) bytes: usize,
}

impl Block {
    pub(crate) fn new(device: &Device, bytes: usize) -> Result<Self, Fault> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let descriptor = BufferDescriptor {
            label: Some("handle"),
            size: bytes.max(1).next_multiple_of(WORD) as u64,
            usage: BufferUsages::STORAGE
                | BufferUsages::UNIFORM
                | BufferUsages::COPY_SRC
                | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        };
        let buffer = device.checked("allocate GPU memory", || device.wgpu.create_buffer(&descriptor))?;
        Ok(Self { id: NEXT_ID.fetch_add(1, Relaxed), buffer, bytes })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // Bind groups may still refer to it.
        self.buffer.destroy();
    }
}

#[derive(Debug)]
enum View {
    Up(#[expect(dead_code, reason = "it keeps the memory mapped")] BufferViewMut),
    Down(#[expect(dead_code, reason = "it keeps the memory mapped")] BufferView),
}

/// A buffer whose bytes lie within their words as they do in the block.
#[derive(Debug)]
pub struct Staging {
    view: Option<View>,
    pub(crate) buffer: Buffer,
    direction: Direction,
    /// Whether it is mapped, or will be once its copy has run.
    pub(crate) is_mapped: bool,
}

impl Staging {
    pub(crate) fn new(device: &Device, direction: Direction, bytes: usize) -> Result<Self, Fault> {
        let is_mapped = direction == Direction::Up;
        let descriptor = BufferDescriptor {
            label: Some("staging"),
            size: (bytes.next_multiple_of(WORD) + WORD) as u64,
            usage: match direction {
                Direction::Up => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
                Direction::Down => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            },
            mapped_at_creation: is_mapped,
        };
        let buffer =
            device.checked("allocate a staging buffer", || device.wgpu.create_buffer(&descriptor))?;
        Ok(Self { view: None, buffer, direction, is_mapped })
    }
}

impl offload::Staging for Staging {
    fn open(&mut self, offset: usize) -> Result<*mut u8, Fault> {
        let unmapped = |error| Fault::new("reach a staging buffer", error);
        let (first, view) = match self.direction {
            Direction::Up => {
                let mut view = self.buffer.get_mapped_range_mut(..).map_err(unmapped)?;
                (view.slice(..).as_raw_element_ptr().as_ptr(), View::Up(view))
            }
            Direction::Down => {
                let view = self.buffer.get_mapped_range(..).map_err(unmapped)?;
                (view.as_ptr().cast_mut(), View::Down(view))
            }
        };
        self.view = Some(view);
        Ok(first.wrapping_add(offset % WORD))
    }

    fn close(&mut self) {
        self.view = None;
    }
}
