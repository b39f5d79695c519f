//! One block's shared memory and private working memory, on the heap.

use std::alloc::{self, Layout};

use super::abi::BlockContext;
use super::{CpuLayout, ExecError};
use crate::cpu::SLACK_BYTES;

/// The strictest alignment that an array may ask for.
const ALIGNMENT: usize = 1024;

pub(super) struct Scratch {
    allocation: *mut u8,
    layout: Layout,
    pub shared: *mut u8,
    pub private: *mut u8,
}

impl Scratch {
    pub(super) fn new(kernel: &CpuLayout, block: &BlockContext) -> Result<Self, ExecError> {
        // A block may run past its arrays, and must then reach neither the threads' state nor the heap.
        let padded = |bytes: usize| if bytes == 0 { 0 } else { bytes.saturating_add(SLACK_BYTES) };
        let shared = padded(kernel.shared_bytes + block.dynamic_shared_bytes as usize).next_multiple_of(ALIGNMENT);
        let private = padded(kernel.thread_scratch_bytes.saturating_mul(block.threads()));
        let bytes = private.saturating_add(kernel.block_scratch_bytes + shared + ALIGNMENT);
        // Aligned by hand, because only a plainly aligned request gets pages that are zeroed on first touch.
        let layout = Layout::from_size_align(bytes, 1).map_err(|_| ExecError::OutOfMemory { bytes })?;
        // SAFETY: the size is not zero.
        let allocation = unsafe { alloc::alloc_zeroed(layout) };
        if allocation.is_null() {
            return Err(ExecError::OutOfMemory { bytes });
        }
        let start = allocation.wrapping_add(allocation.align_offset(ALIGNMENT));
        Ok(Self { allocation, layout, shared: start, private: start.wrapping_add(shared) })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.allocation, self.layout) }
    }
}
