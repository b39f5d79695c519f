//! Leaves out those passes of LLVM's back end that would repeat the work of Keelback's own.
//!
//! LLVM's switches for them hold for the whole process. A context's `OptPassGate` does not; `skipped_passes.cpp` makes one.

use std::ffi::c_void;
use std::sync::LazyLock;

use inkwell::context::Context;
use inkwell::llvm_sys::prelude::LLVMContextRef;

use super::Tuning;

/// Addresses already are a shared offset plus a constant, and ptxas schedules instructions anew.
const REPEATED: [&str; 4] = ["slsr", "nary-reassociate", "separate-const-offset-from-gep", "machine-scheduler"];
/// Where every stride is a constant, ptxas does this itself.
const STRENGTH_REDUCTION: &str = "Loop Strength Reduction";

#[repr(transparent)]
#[derive(Clone, Copy)]
struct Gate(*mut c_void);

// SAFETY: a gate never changes and is never freed.
unsafe impl Send for Gate {}
// SAFETY: as above.
unsafe impl Sync for Gate {}

unsafe extern "C" {
    safe fn keelback_new_pass_gate(should_run: unsafe extern "C" fn(*const u8, usize) -> bool) -> Gate;
    fn keelback_set_pass_gate(context: LLVMContextRef, gate: Gate);
}

unsafe extern "C" fn should_run<const EXACT_SIZES: bool>(name: *const u8, length: usize) -> bool {
    // SAFETY: LLVM passes the name of a live pass.
    let pass = unsafe { std::slice::from_raw_parts(name, length) };
    !REPEATED.into_iter().chain(EXACT_SIZES.then_some(STRENGTH_REDUCTION)).any(|name| name.as_bytes() == pass)
}

/// Holds for all that the context compiles from now on. LLVM asks only about passes that are optional.
pub(super) fn skip_for(context: &Context, tuning: Tuning) {
    static FOR_RANGES: LazyLock<Gate> = LazyLock::new(|| keelback_new_pass_gate(should_run::<false>));
    static FOR_EXACT_SIZES: LazyLock<Gate> = LazyLock::new(|| keelback_new_pass_gate(should_run::<true>));
    let gate = match tuning {
        Tuning::None => return,
        Tuning::Ranges => *FOR_RANGES,
        Tuning::ExactSizes => *FOR_EXACT_SIZES,
    };
    // SAFETY: the context is live, and the gate outlives it.
    unsafe { keelback_set_pass_gate(context.raw(), gate) };
}
