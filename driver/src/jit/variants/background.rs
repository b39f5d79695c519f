//! The threads that compile hot variants.

use std::sync::{Condvar, Mutex, PoisonError};

const STACK_BYTES: usize = 16 << 20;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        ENDED.notify_all();
    }
}

/// If no thread can be started, the work is dropped.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) {
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) += 1;
    let running = Running;
    _ = std::thread::Builder::new().name("keelback-hot".into()).stack_size(STACK_BYTES).spawn(move || {
        work();
        drop(running);
    });
}

/// Returns once no variant is being compiled. Call it before the process exits or forks, which LLVM cannot be busy for.
pub fn wait_for_hot_variants() {
    let running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    drop(ENDED.wait_while(running, |running| *running > 0));
}
