//! Leaves out passes of LLVM's back end, for one compilation.
//!
//! LLVM's switches for them hold for the whole process. A context's `OptPassGate` does not; `pass_gate.cpp` makes one.

use std::ffi::c_void;
use std::sync::OnceLock;

use inkwell::context::Context;
use inkwell::llvm_sys::prelude::LLVMContextRef;

/// Passes by the names that `llc -opt-bisect-limit` prints. LLVM asks only about those that are optional.
pub(crate) struct SkippedPasses {
    names: &'static [&'static [&'static str]],
    gate: OnceLock<Gate>,
}

#[repr(transparent)]
#[derive(Clone, Copy)]
struct Gate(*mut c_void);

// SAFETY: a gate never changes and is never freed.
unsafe impl Send for Gate {}
// SAFETY: as above.
unsafe impl Sync for Gate {}

type Predicate = unsafe extern "C" fn(*const c_void, *const u8, usize) -> bool;

unsafe extern "C" {
    safe fn keelback_new_pass_gate(should_run: Predicate, state: *const c_void) -> Gate;
    fn keelback_set_pass_gate(context: LLVMContextRef, gate: Gate);
}

unsafe extern "C" fn should_run(skipped: *const c_void, name: *const u8, length: usize) -> bool {
    // SAFETY: LLVM passes the name of a live pass, and the gate a pointer to the static that made it.
    let (skipped, pass) = unsafe { (&*skipped.cast::<SkippedPasses>(), std::slice::from_raw_parts(name, length)) };
    !skipped.names.iter().copied().flatten().any(|name| name.as_bytes() == pass)
}

impl SkippedPasses {
    pub(crate) const fn new(groups: &'static [&'static [&'static str]]) -> SkippedPasses {
        SkippedPasses { names: groups, gate: OnceLock::new() }
    }

    /// Holds for all that the context compiles from now on.
    pub(crate) fn skip_in(&'static self, context: &Context) {
        let gate = *self.gate.get_or_init(|| keelback_new_pass_gate(should_run, std::ptr::from_ref(self).cast()));
        // SAFETY: the context is live, and the gate outlives it.
        unsafe { keelback_set_pass_gate(context.raw(), gate) };
    }
}
