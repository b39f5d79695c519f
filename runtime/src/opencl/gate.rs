//! User events, which hold a queue back until the host lets it go on.
//!
//! OpenCL leaves it undefined to release anything but an event while a command waits for one, so such releases wait too.

use std::sync::Mutex;

use cl3::event::{CL_COMPLETE, create_user_event, set_user_event_status};
use cl3::types::{cl_context, cl_int};

use super::api::{Mark, Named, PROCESS, lock};
use crate::Result;

type Release = Box<dyn FnOnce() -> Result<(), cl_int> + Send>;

struct Gates {
    closed: usize,
    waiting: Vec<Release>,
}

static GATES: Mutex<Gates> = Mutex::new(Gates { closed: 0, waiting: Vec::new() });

/// Calls `release` now, or when the last gate opens.
pub(super) fn release(call: &'static str, release: impl FnOnce() -> Result<(), cl_int> + Send + 'static) -> Result<()> {
    PROCESS.check()?;
    let mut gates = lock(&GATES);
    if gates.closed == 0 {
        return release().named(call);
    }
    gates.waiting.push(Box::new(release));
    Ok(())
}

/// It opens when it is dropped.
pub(super) struct Gate(Mark);

impl Gate {
    pub(super) fn new(context: cl_context) -> Result<Gate> {
        // SAFETY: the event is new.
        let mark = unsafe { Mark::new(create_user_event(context).named("clCreateUserEvent")?) };
        lock(&GATES).closed += 1;
        Ok(Gate(mark))
    }

    pub(super) fn mark(&self) -> &Mark {
        &self.0
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        _ = set_user_event_status(self.0.raw(), CL_COMPLETE);
        let mut gates = lock(&GATES);
        gates.closed -= 1;
        if gates.closed == 0 {
            gates.waiting.drain(..).for_each(|release| _ = release());
        }
    }
}
