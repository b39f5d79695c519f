//! Raises the classes of `keelback.errors`.

use std::cell::Cell;

use keelback_runtime::{Error, Target};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyNotImplementedError, PyValueError};
use pyo3::prelude::*;

/// The codes of `CUDA_ERROR_INVALID_VALUE` and `CUDA_ERROR_OUT_OF_MEMORY`, which every target reports.
const INVALID_VALUE: u32 = 1;
const OUT_OF_MEMORY: u32 = 2;

thread_local! {
    /// What a signal handler raised while this thread was running a kernel on the CPU.
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

fn instance<'py>(py: Python<'py>, class: &str, arguments: impl PyCallArgs<'py>) -> PyResult<Bound<'py, PyAny>> {
    py.import("keelback.errors")?.call_method1(class, arguments)
}

/// An exception of the class of that name in `keelback.errors`.
pub(crate) fn exception<'py>(py: Python<'py>, class: &str, arguments: impl PyCallArgs<'py>) -> PyErr {
    instance(py, class, arguments).map_or_else(|error| error, PyErr::from_value)
}

/// Gives a warning of the class of that name in `keelback.errors`, at the calling Python line.
pub(crate) fn warn(py: Python<'_>, class: &str, message: &str) -> PyResult<()> {
    py.import("warnings")?.call_method1("warn", (instance(py, class, (message,))?,)).map(drop)
}

/// Runs Python's signal handlers, and says whether one raised, as Ctrl-C's does.
pub(crate) fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|error| INTERRUPTION.set(Some(error))).is_some()
}

pub(crate) fn from_runtime(py: Python<'_>, error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::UnknownTarget(_) | Error::Unavailable { .. } | Error::Broken { .. } | Error::NoSuchDevice { .. } => {
            exception(py, "CudaSupportError", (text,))
        }
        Error::Unsupported { .. } => PyNotImplementedError::new_err(text),
        Error::InvalidArgument(_) => PyValueError::new_err(text),
        Error::OutOfMemory { .. } => {
            exception(py, "OutOfMemoryError", (OUT_OF_MEMORY, format!("{text} (CUDA_ERROR_OUT_OF_MEMORY)")))
        }
        Error::InvalidLaunch(_) => {
            exception(py, "LaunchError", (INVALID_VALUE, format!("{text} (CUDA_ERROR_INVALID_VALUE)")))
        }
        Error::Driver { code, .. } => exception(py, "CudaAPIError", (code, text)),
        Error::Link(_) => exception(py, "LinkerError", (text,)),
        Error::Nvrtc(_) => exception(py, "NvrtcCompilationError", (text,)),
        Error::MissingComponent { .. } => exception(py, "NvrtcSupportError", (text,)),
        Error::Kernel(_) => INTERRUPTION.take().unwrap_or_else(|| exception(py, "KernelRuntimeError", (text,))),
        Error::Forked(Target::Cuda) => {
            exception(py, "CudaDriverError", (format!("CUDA initialized before forking: {text}"),))
        }
        _ => exception(py, "CudaDriverError", (text,)),
    }
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for keelback_runtime::Result<T> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| from_runtime(py, error))
    }
}

/// Makes a runtime call that may wait, without the GIL.
pub(crate) fn waiting<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> keelback_runtime::Result<T> + Send,
) -> PyResult<T> {
    py.detach(call).or_raise(py)
}
