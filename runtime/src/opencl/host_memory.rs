//! Memory that the host and kernels use at once.
//!
//! OpenCL 1.2 promises no such thing: a driver may work on a copy of host memory, and a mapped buffer is the host's
//! alone. Drivers for CPUs have no cause to copy, but each is tried before it is relied on.

use std::ptr::{null, null_mut};

use cl3::command_queue as cl;
use cl3::memory::{self, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_USE_HOST_PTR};
use cl3::types::{CL_FALSE, cl_mem};

use super::api::Named;
use super::device::release_handle;
use super::queues::Queues;
use crate::Result;

/// Drivers for CPUs work on host memory in place only if it is aligned.
pub(super) const PAGE: usize = 4096;

/// Gives the host's address of the whole buffer.
///
/// # Safety
/// The buffer is live, and has `size` bytes.
pub(super) unsafe fn map(queues: &Queues, buffer: cl_mem, size: usize) -> Result<usize> {
    let (mut host, access) = (null_mut(), CL_MAP_READ | CL_MAP_WRITE);
    // SAFETY: the caller's promise.
    unsafe {
        let map = |q| cl::enqueue_map_buffer(q, buffer, CL_FALSE, access, 0, size, &mut host, 0, null());
        queues.submit(0, "clEnqueueMapBuffer", map)?.wait()?;
    }
    Ok(host as usize)
}

/// # Safety
/// [`map`] gave `host` for this buffer, and nothing uses it any more.
pub(super) unsafe fn unmap(queues: &Queues, buffer: cl_mem, host: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let unmap = |q| cl::enqueue_unmap_mem_object(q, buffer, host as _, 0, null());
        queues.submit(0, "clEnqueueUnmapMemObject", unmap).map(drop)
    }
}

/// Whether the device works on the host's very bytes, both in a buffer over host memory and in one that stays mapped.
pub(super) fn is_used_in_place(queues: &Queues) -> Result<bool> {
    // It is never freed, as the release of the buffer over it may be put off.
    let pages = vec![0u8; 2 * PAGE].leak().as_mut_ptr();
    // SAFETY: a whole page follows the first aligned address, and each buffer is released once.
    unsafe {
        let own = pages.add(pages.align_offset(PAGE));
        let create = |flags, host| memory::create_buffer(queues.context(), flags, PAGE, host).named("clCreateBuffer");
        let (over, mapped) = (create(CL_MEM_USE_HOST_PTR, own.cast())?, create(CL_MEM_ALLOC_HOST_PTR, null_mut())?);
        let host = map(queues, mapped, PAGE)?;
        let in_place = echoes(queues, over, own)? && echoes(queues, mapped, host as *mut u8)?;
        unmap(queues, mapped, host)?;
        release_handle(over as usize).and(release_handle(mapped as usize)).map(|()| in_place)
    }
}

/// Whether the host sees the device copy what the host wrote. The second round shows a copy that the first has made.
///
/// # Safety
/// The buffer and `host` each have two bytes or more.
unsafe fn echoes(queues: &Queues, buffer: cl_mem, host: *mut u8) -> Result<bool> {
    for value in [1, 2] {
        // SAFETY: the caller's promise; the host keeps off while the device copies.
        unsafe {
            host.write_volatile(value);
            let copy = |q| cl::enqueue_copy_buffer(q, buffer, buffer, 0, 1, 1, 0, null());
            queues.submit(0, "clEnqueueCopyBuffer", copy)?.wait()?;
            if host.add(1).read_volatile() != value {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
