//! The size of the heap that `malloc` uses in kernels.

use cudarc::driver::sys::CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE as HEAP_SIZE;

use super::api::{call, fetch};
use crate::{Error, Result};

const VARIABLE: &str = "KEELBACK_HEAP_SIZE";
/// What the driver starts with, which is 40 bytes for each thread that a large GPU holds.
const DRIVERS_BYTES: usize = 8 << 20;
const USUAL_BYTES: usize = 256 << 20;

/// Enlarges the heap if the code names `malloc`, unless that has been done. The size is fixed once such code has run.
///
/// # Safety
///
/// A context is current.
pub(super) unsafe fn make_room_for(image: &[u8]) -> Result<()> {
    if !image.windows(6).any(|word| word == b"malloc") {
        return Ok(());
    }
    // SAFETY: a context is current.
    let present = unsafe { fetch!(cuCtxGetLimit(HEAP_SIZE)) }?;
    if present != DRIVERS_BYTES {
        return Ok(());
    }
    let Ok(asked) = std::env::var(VARIABLE) else {
        // SAFETY: a context is current. If the size is fixed already, kernels make do with it.
        _ = unsafe { call!(cuCtxSetLimit(HEAP_SIZE, USUAL_BYTES)) };
        return Ok(());
    };
    let wrong = |_| Error::InvalidLaunch(format!("{VARIABLE} must be a number of bytes, but is '{asked}'"));
    let bytes = asked.trim().parse().map_err(wrong)?;
    // SAFETY: a context is current.
    if bytes == present { Ok(()) } else { unsafe { call!(cuCtxSetLimit(HEAP_SIZE, bytes)) } }
}
