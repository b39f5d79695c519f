//! Leaves out those passes of LLVM's back end that would repeat the work of Keelback's own.
//!
//! LLVM's switches for them hold for the whole process. A context's `OptPassGate` does not, but the C API lacks it, so
//! this file lays one out as the Itanium C++ ABI does.

use std::ffi::c_void;

use inkwell::context::Context;

use super::Tuning;

/// Addresses already are a shared offset plus a constant, and ptxas schedules instructions anew.
const REPEATED: [&str; 4] = ["slsr", "nary-reassociate", "separate-const-offset-from-gep", "machine-scheduler"];
/// Where every stride is a constant, ptxas does this itself.
const STRENGTH_REDUCTION: &str = "Loop Strength Reduction";

#[repr(C)]
struct StringRef(*const u8, usize);

#[repr(C)]
struct Methods {
    destructors: [extern "C" fn(&Gate); 2],
    should_run_pass: extern "C" fn(&Gate, StringRef, StringRef) -> bool,
    is_enabled: extern "C" fn(&Gate) -> bool,
}

#[repr(C)]
struct Gate(&'static Methods, Tuning);

extern "C" fn destroy(_: &Gate) {}

extern "C" fn should_run_pass(gate: &Gate, pass: StringRef, _function: StringRef) -> bool {
    // SAFETY: LLVM passes the name of a live pass.
    let pass = unsafe { std::slice::from_raw_parts(pass.0, pass.1) };
    let mut skipped = REPEATED.into_iter().chain((gate.1 == Tuning::ExactSizes).then_some(STRENGTH_REDUCTION));
    !skipped.any(|name| name.as_bytes() == pass)
}

extern "C" fn is_enabled(_: &Gate) -> bool {
    true
}

static METHODS: Methods = Methods { destructors: [destroy; 2], should_run_pass, is_enabled };

unsafe extern "C" {
    #[link_name = "_ZN4llvm11LLVMContext14setOptPassGateERNS_11OptPassGateE"]
    fn set_opt_pass_gate(context: *mut c_void, gate: &'static Gate);
}

/// Holds for all that the context compiles from now on. LLVM asks only about passes that are optional.
pub(super) fn skip_for(context: &Context, tuning: Tuning) {
    static GATES: [Gate; 2] = [Gate(&METHODS, Tuning::Ranges), Gate(&METHODS, Tuning::ExactSizes)];
    if let Some(gate) = GATES.iter().find(|gate| gate.1 == tuning) {
        // SAFETY: the context only borrows the gate, and never writes to it.
        unsafe { set_opt_pass_gate(context.raw().cast(), gate) };
    }
}
