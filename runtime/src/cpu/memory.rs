//! Memory that survives a kernel which runs a little past an array.
//!
//! Each block has slack on both sides, as a GPU's allocations have in effect. Beyond that lie pages that fault, for an
//! overrun by rows of a matrix.

use std::alloc::{self, Layout};
use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Limits;

/// The widest number for each thread of the largest block.
pub(crate) const SLACK_BYTES: usize = 16 * Limits::CUDA.threads_per_block as usize;
/// As CUDA aligns its allocations.
const ALIGNMENT: usize = 256;
const PAGE_BYTES: usize = 4096;
/// A guard has room for a row for each thread of a block, up to this; and always for one row.
const USUAL_GUARD_BYTES: usize = 16 << 20;
/// Each takes up to three of the 65,530 mappings that Linux allows a process. Further blocks have slack alone.
const MOST_GUARDED: usize = 8192;

#[derive(Default)]
pub(super) struct Heap {
    /// The bytes of each guard, by the address of its block.
    guards: Mutex<HashMap<usize, usize>>,
}

fn with_slack(size: usize) -> usize {
    size.next_multiple_of(PAGE_BYTES) + 2 * SLACK_BYTES
}

fn unguarded(size: usize) -> Option<Layout> {
    Layout::from_size_align(with_slack(size), ALIGNMENT).ok()
}

/// The start of `size` usable bytes between two guards, which take only addresses.
fn map(size: usize, guard: usize) -> Option<usize> {
    let (whole, flags) = (size + 2 * guard, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the calls touch only the new mapping.
    unsafe {
        let start = libc::mmap(null_mut(), whole, libc::PROT_NONE, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        if libc::mprotect(start.byte_add(guard), size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            libc::munmap(start, whole);
            return None;
        }
        Some(start as usize + guard)
    }
}

fn are_addresses_rationed() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the place is live.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) != 0 || limit.rlim_cur != libc::RLIM_INFINITY }
}

impl Heap {
    fn guards(&self) -> MutexGuard<'_, HashMap<usize, usize>> {
        self.guards.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `size` is at most that of the machine's memory.
    pub(super) fn allocate(&self, size: usize) -> Option<usize> {
        let rows = (size * Limits::CUDA.threads_per_block as usize).min(USUAL_GUARD_BYTES).max(size);
        let guard = if are_addresses_rationed() { SLACK_BYTES } else { rows.next_multiple_of(PAGE_BYTES) };
        let may_guard = self.guards().len() < MOST_GUARDED;
        if may_guard && let Some(start) = map(with_slack(size), guard) {
            self.guards().insert(start + SLACK_BYTES, guard);
            return Some(start + SLACK_BYTES);
        }
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(unguarded(size)?) };
        (!start.is_null()).then(|| start as usize + SLACK_BYTES)
    }

    /// # Safety
    /// [`Heap::allocate`] gave the address for that size, and nothing uses it any more.
    pub(super) unsafe fn release(&self, address: usize, size: usize) {
        let (start, guard) = (address - SLACK_BYTES, self.guards().remove(&address));
        // SAFETY: the caller's promise.
        unsafe {
            match guard {
                Some(guard) => _ = libc::munmap((start - guard) as _, with_slack(size) + 2 * guard),
                None => alloc::dealloc(start as _, unguarded(size).expect("it was allocated so")),
            }
        }
    }
}
