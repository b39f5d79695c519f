//! Catching a pass's panic, with the place in the code that raised it.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use keelback_ir::Diagnostic;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(super) struct Panic {
    /// What was thrown, if it is an error for the pass's author.
    pub(super) error: Option<Diagnostic>,
    pub(super) message: String,
    /// With a backtrace if `RUST_BACKTRACE` asks for one.
    pub(super) place: Option<String>,
}

/// Runs `work`. A panic in it prints nothing; panics anywhere else are handled as before.
pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| match info.location().filter(|_| CATCHING.get()) {
            Some(place) => {
                let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
                PLACE.set(Some(trace.map_or_else(|| place.to_string(), |trace| format!("{place}\n{trace}"))));
            }
            None => usual(info),
        }));
    });
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Panic {
            error: payload.downcast_ref().cloned(),
            message: text.unwrap_or("no message").to_owned(),
            place: PLACE.take(),
        }
    })
}
