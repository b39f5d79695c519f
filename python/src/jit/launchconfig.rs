//! Shows a launch to `keelback.cuda.launchconfig`: each that may compile, and all of a kernel that is being watched.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::configured::Configured;
use super::dispatcher::{Dispatcher, Route};
use super::given::Given;

pub(super) fn module(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("keelback.cuda.launchconfig")
}

/// The dispatcher that serves this launch's shape, and its route for the arguments. The callbacks have run.
#[cold]
pub(super) fn route<'py>(
    configured: &Bound<'py, Configured>,
    args: &Bound<'py, PyTuple>,
    given: &Given<'py>,
) -> PyResult<(Bound<'py, Dispatcher>, Arc<Route>)> {
    let launch = module(args.py())?.call_method1("_Launch", (configured, args))?;
    let serving = || PyResult::Ok(launch.call_method0("dispatcher")?.cast_into::<Dispatcher>()?);
    let find = || loop {
        let dispatcher = serving()?;
        let route = Dispatcher::route(&dispatcher, given)?;
        // Compiling, here or on another thread, may have found that the code depends on the shape.
        if serving()?.is(&dispatcher) {
            launch.call_method1("call_back", (&route.specialization,))?;
            return Ok((dispatcher, route));
        }
    };
    let found = find();
    launch.call_method0("end").and(found)
}
