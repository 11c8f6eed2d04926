//! Reading the GPU's clock within a submission.

use wgpu::{
    BufferDescriptor, BufferUsages, CommandEncoder, ComputePassDescriptor, ComputePassTimestampWrites,
};

/// How many readings one submission can take.
const CAPACITY: u32 = 512;

/// The queries of one submission, and the buffers that bring their results home.
pub struct Clock {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    readable: wgpu::Buffer,
    taken: u32,
}

impl Clock {
    pub fn new(device: &wgpu::Device) -> Self {
        let buffer = |usage| {
            let size = u64::from(CAPACITY * wgpu::QUERY_SIZE);
            device.create_buffer(&BufferDescriptor {
                label: Some("timestamps"),
                size,
                usage,
                mapped_at_creation: false,
            })
        };
        let queries =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: CAPACITY };
        Self {
            queries: device.create_query_set(&queries),
            resolved: buffer(BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC),
            readable: buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST),
            taken: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.taken == CAPACITY
    }

    /// Takes a reading once the earlier commands have ended, and returns its number.
    pub fn take(&mut self, encoder: &mut CommandEncoder) -> usize {
        // Of all the places for a timestamp, the end of a pass is the one that every adapter has.
        let timestamp_writes = Some(ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(self.taken),
        });
        encoder.begin_compute_pass(&ComputePassDescriptor { label: None, timestamp_writes });
        self.taken += 1;
        self.taken as usize - 1
    }

    /// Sends the readings to the buffer that it returns, which must be mapped for [`read`](Self::read).
    pub fn resolve(&self, encoder: &mut CommandEncoder) -> wgpu::Buffer {
        encoder.resolve_query_set(&self.queries, 0..self.taken, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(
            &self.resolved,
            0,
            &self.readable,
            0,
            u64::from(self.taken * wgpu::QUERY_SIZE),
        );
        self.readable.clone()
    }

    /// The readings in ticks. The clock can then be used again.
    pub fn read(&mut self) -> Vec<u64> {
        let taken = std::mem::take(&mut self.taken) as usize;
        let ticks = self.readable.get_mapped_range(..).map(|bytes| {
            bytes.chunks_exact(size_of::<u64>()).take(taken).map(bytemuck::pod_read_unaligned).collect()
        });
        self.readable.unmap();
        ticks.unwrap_or_default()
    }
}
