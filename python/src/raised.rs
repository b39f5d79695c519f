//! What kernels raise, on its way to the program: at a wait, at a later launch, or else when the process exits.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use keelback::passes::lower::LaunchInfo;
use keelback::{KernelError, Program};
use keelback_dialects::Const;
use keelback_runtime::{Device, Report, Reports, Stream, Waited, Watch};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::device;
use crate::errors::{OrRaise, waiting};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Registered this early, it runs after the program's own handlers, which may launch kernels.
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(report_at_exit, module)?,)).map(drop)
}

/// What it takes to make an exception of a kernel's report, which may outlive the kernel.
pub(crate) struct Wording {
    /// The program's own exception classes, by their names in the IR.
    pub(crate) classes: Py<PyDict>,
    /// The code objects of the kernel and of the functions that it calls.
    pub(crate) codes: Py<PyList>,
    /// Whether the place is given in Numba's words.
    pub(crate) as_numba: bool,
}

struct Origin(LaunchInfo, Wording);

/// The error record for a launch of `program`, if it can raise.
#[inline]
pub(crate) fn watch(
    py: Python<'_>,
    program: &Program,
    queue: &Stream,
    wording: impl FnOnce(Python<'_>) -> Wording + Send,
) -> PyResult<Option<Watch>> {
    let Some(size) = program.info().error_record_bytes() else { return Ok(None) };
    let origin = || Arc::new(Origin(program.info().clone(), Python::attach(wording))) as _;
    let watch = || Reports::of(queue.device()).watch(queue, program.id(), size, origin).map(Some);
    if crate::stream::has_pending_callbacks() { waiting(py, watch) } else { watch().or_raise(py) }
}

/// Raises what a kernel has raised, if that concerns what was waited for.
#[inline]
pub(crate) fn check(py: Python<'_>, device: Device, waited: Waited) -> PyResult<()> {
    if Reports::of(device).may_have_any(waited) { raise_oldest(py, device, waited) } else { Ok(()) }
}

#[cold]
fn raise_oldest(py: Python<'_>, device: Device, waited: Waited) -> PyResult<()> {
    let reports = waiting(py, || Reports::of(device).take(waited))?;
    let mut exceptions = reports.iter().map(|report| exception(py, report));
    let Some(first) = exceptions.next().transpose()? else { return Ok(()) };
    for later in exceptions {
        first.call_method1("add_note", (format!("A later launch raised {}", later?.repr()?),))?;
    }
    Err(PyErr::from_value(first))
}

/// Of the class that the thread raised, with its place before the message.
fn exception<'py>(py: Python<'py>, report: &Report) -> PyResult<Bound<'py, PyAny>> {
    let Origin(info, wording) = report.origin.downcast_ref().expect("`watch` made the origin");
    let Some(error) = KernelError::from_record(&report.bytes, info) else {
        let message = format!("a write out of bounds has reached the error record of kernel '{}'", info.kernel);
        return Err(crate::errors::exception(py, "KernelRuntimeError", (message,)));
    };
    let class = wording.classes.bind(py).get_item(&error.class)?;
    let home = if error.class == "LinAlgError" { "numpy.linalg" } else { "builtins" };
    let class = class.map_or_else(|| py.import(home)?.getattr(&error.class), Ok)?;
    let arguments = error.arguments.iter().map(|each| to_python(py, each)).collect::<PyResult<Vec<_>>>()?;
    let place = error.loc.source().zip(error.loc.span()).map(|(source, span)| (source.name(), span.line));
    let details = (class, arguments, &wording.codes, place, error.thread, error.block, wording.as_numba);
    py.import("keelback.errors")?.call_method1("from_kernel", details)
}

fn to_python<'py>(py: Python<'py>, constant: &Const) -> PyResult<Bound<'py, PyAny>> {
    match constant {
        Const::None => py.None().into_bound_py_any(py),
        Const::Bool(truth) => truth.into_bound_py_any(py),
        Const::Float(bits) => f64::from_bits(*bits).into_bound_py_any(py),
        Const::Str(text) => text.into_bound_py_any(py),
        Const::Tuple(items) => {
            PyTuple::new(py, items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?)
                .map(Bound::into_any)
        }
        _ if let Some(value) = constant.as_int() => value.into_bound_py_any(py),
        _ => constant.to_string().into_bound_py_any(py),
    }
}

/// Waits for the kernels that can raise, and prints what nobody has been told.
#[pyfunction]
fn report_at_exit(py: Python<'_>) -> PyResult<()> {
    for &device in device::started().iter().filter(|&&device| Reports::of(device).are_expected()) {
        // A kernel may have reported before another one faulted.
        _ = py.detach(|| device.synchronize());
        while let Ok(reports) = py.detach(|| Reports::of(device).take(Waited::Device))
            && !reports.is_empty()
        {
            // SAFETY: the extension is never unloaded.
            unsafe { on_exit(fail, std::ptr::null_mut()) };
            for report in &reports {
                let exception = exception(py, report).map_or_else(|error| error, PyErr::from_value);
                py.import("keelback.errors")?.call_method1("print_unawaited", (exception,))?;
            }
        }
    }
    Ok(())
}

// SAFETY: the signatures are glibc's.
unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// Python's exit handlers cannot change the status, so this runs once the interpreter has shut down.
extern "C" fn fail(status: c_int, _: *mut c_void) {
    if status == 0 {
        // SAFETY: null stands for all streams.
        unsafe { fflush(std::ptr::null_mut()) };
        _exit(1);
    }
}
