//! Turns LLVM's and MLIR's fatal errors, which would end the process, into ordinary errors.
//!
//! The handler unwinds back to [`guard`] without running C++ destructors. What the failed call was working on may then
//! point into dead stack frames, so its owner must leak it: see [`LeakOnFatal`].

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::Error;

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static FATAL_ERRORS: Cell<u64> = const { Cell::new(0) };
}

struct Fatal(String);

unsafe extern "C" {
    fn LLVMInstallFatalErrorHandler(handler: extern "C-unwind" fn(*const c_char));
}

extern "C-unwind" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    if GUARDED.get() {
        panic::resume_unwind(Box::new(Fatal(reason)));
    }
    eprintln!("LLVM ERROR: {reason}");
}

/// Runs `call`, which should be one call of a function that is declared `extern "C-unwind"`.
pub(crate) fn guard<T>(call: impl FnOnce() -> T) -> Result<T, Error> {
    static INSTALL: Once = Once::new();
    // SAFETY: the handler lives as long as the process.
    INSTALL.call_once(|| unsafe { LLVMInstallFatalErrorHandler(on_fatal_error) });
    GUARDED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    GUARDED.set(false);
    result.map_err(|payload| match payload.downcast::<Fatal>() {
        Ok(fatal) => {
            FATAL_ERRORS.set(FATAL_ERRORS.get() + 1);
            Error::Llvm(fatal.0)
        }
        Err(payload) => panic::resume_unwind(payload),
    })
}

/// Owns a value that is never dropped if this thread meets a fatal error while it exists.
pub(crate) struct LeakOnFatal<T> {
    value: ManuallyDrop<T>,
    errors_before: u64,
}

impl<T> LeakOnFatal<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), errors_before: FATAL_ERRORS.get() }
    }

    fn is_sound(&self) -> bool {
        FATAL_ERRORS.get() == self.errors_before
    }

    pub(crate) fn into_sound(self) -> Option<T> {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is never dropped, so the value has one owner.
        this.is_sound().then(|| unsafe { ManuallyDrop::take(&mut this.value) })
    }
}

impl<T> Deref for LeakOnFatal<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for LeakOnFatal<T> {
    fn drop(&mut self) {
        if self.is_sound() {
            // SAFETY: this is the value's only drop.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
