//! Streams and events.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use keelback_runtime::{Device, Error, Event, Reports, Stream, Waited};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::errors::{OrRaise, waiting};
use crate::memory::c_void_p;
use crate::{device, raised};

pub(crate) const LEGACY_DEFAULT: usize = 1;
const PER_THREAD_DEFAULT: usize = 2;

/// What stream 0 stands for.
static DEFAULT_HANDLE: AtomicUsize = AtomicUsize::new(0);
static PENDING_CALLBACKS: AtomicUsize = AtomicUsize::new(0);
/// Objects whose memory queued work still uses, each with the event that ends that use.
static IN_USE: Mutex<VecDeque<(Event, Py<PyAny>)>> = Mutex::new(VecDeque::new());

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyStream>()?;
    module.add_class::<PyEvent>()?;
    module.add_function(wrap_pyfunction!(create_stream, module)?)?;
    module.add_function(wrap_pyfunction!(wrap_stream, module)?)
}

pub(crate) fn use_per_thread_default() {
    DEFAULT_HANDLE.store(PER_THREAD_DEFAULT, Relaxed);
}

/// Whether a stream may be waiting for the GIL, so that no driver call may be made while holding it.
#[inline]
pub(crate) fn has_pending_callbacks() -> bool {
    PENDING_CALLBACKS.load(Relaxed) > 0
}

/// Holds `object` until the work now on `stream` has finished.
pub(crate) fn keep_alive(object: &Bound<'_, PyAny>, stream: &Stream) -> PyResult<()> {
    let py = object.py();
    if !stream.device().is_asynchronous() || stream.is_capturing().or_raise(py)? {
        return Ok(());
    }
    release_finished(py);
    let event = waiting(py, || {
        let event = stream.device().create_event(false)?;
        event.record(stream).map(|()| event)
    })?;
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner).push_back((event, object.clone().unbind()));
    Ok(())
}

pub(crate) fn release_finished(_: Python<'_>) {
    let oldest_if_done = || {
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.pop_front_if(|(event, _)| event.is_done().unwrap_or(true))
    };
    // Each is dropped outside the lock, as that can run any Python code.
    while oldest_if_done().is_some() {}
}

/// A `stream=` argument: 0 or `None` for no stream, one of ours, or any object with `__cuda_stream__`.
#[derive(Default)]
pub(crate) struct StreamArgument(pub(crate) Option<Py<PyStream>>);

impl FromPyObject<'_, '_> for StreamArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Ok(stream) = object.cast::<PyStream>() {
            return Ok(Self(Some(stream.to_owned().unbind())));
        }
        if object.is_none() || object.extract::<usize>().is_ok_and(|handle| handle == 0) {
            return Ok(Self(None));
        }
        let Some(protocol) = object.getattr_opt(intern!(py, "__cuda_stream__"))? else {
            return Err(PyTypeError::new_err(format!(
                "a stream must be 0, a cuda.stream() or a cuda.external_stream(handle), not {}",
                object.repr()?
            )));
        };
        let (_version, handle): (u32, usize) =
            if protocol.is_callable() { protocol.call0()? } else { protocol }.extract()?;
        Ok(Self(Some(Py::new(py, wrap_stream(py, handle, true, Some(object.to_owned().unbind()))?)?)))
    }
}

impl StreamArgument {
    pub(crate) fn is_given(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn clone_ref(&self, py: Python<'_>) -> Self {
        Self(self.0.as_ref().map(|stream| stream.clone_ref(py)))
    }

    /// This stream if one was given, else `other`.
    pub(crate) fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_given() { self } else { other }
    }

    /// The handle of another library's stream, which need not run in order with the default stream.
    #[inline]
    pub(crate) fn external_handle(&self) -> Option<usize> {
        let stream = self.0.as_ref()?.get();
        Some(stream.stream.handle()).filter(|&handle| stream.external && handle > PER_THREAD_DEFAULT)
    }

    /// The stream, or 0, as users see it.
    pub(crate) fn to_object<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        let zero = || pyo3::types::PyInt::new(py, 0).into_any();
        self.0.as_ref().map_or_else(zero, |stream| stream.bind(py).clone().into_any())
    }

    /// The runtime's stream for work on `device`. It is valid while `self` lives.
    #[inline]
    pub(crate) fn on(&self, py: Python<'_>, device: Device) -> PyResult<Stream> {
        match &self.0 {
            Some(stream) => stream.get().on(py, device),
            None => borrow(py, device, DEFAULT_HANDLE.load(Relaxed)),
        }
    }
}

/// A stream by a handle that a user or another library vouches for.
#[inline]
pub(crate) fn borrow(py: Python<'_>, device: Device, handle: usize) -> PyResult<Stream> {
    // SAFETY: the special handles are always valid, and the owner of any other outlives the call that uses it.
    unsafe { device.borrow_stream(handle) }.or_raise(py)
}

/// A queue of work that runs in order.
#[pyclass(frozen, weakref, name = "Stream", module = "keelback.cuda.cudadrv.driver")]
pub(crate) struct PyStream {
    stream: Stream,
    /// Whether another library owns it.
    #[pyo3(get)]
    external: bool,
    _owner: Option<Py<PyAny>>,
}

/// Makes a stream on the current device.
#[pyfunction]
fn create_stream(py: Python<'_>) -> PyResult<PyStream> {
    let device = device::current(py)?;
    Ok(PyStream { stream: waiting(py, || device.create_stream())?, external: false, _owner: None })
}

#[pyfunction]
#[pyo3(signature = (handle, external, owner=None))]
pub(crate) fn wrap_stream(
    py: Python<'_>,
    handle: usize,
    external: bool,
    owner: Option<Py<PyAny>>,
) -> PyResult<PyStream> {
    // SAFETY: each use borrows the handle anew, in `PyStream::on`.
    let stream = unsafe { device::current(py)?.name_stream(handle) };
    Ok(PyStream { stream, external, _owner: owner })
}

impl PyStream {
    #[inline]
    fn on(&self, py: Python<'_>, device: Device) -> PyResult<Stream> {
        match self.stream.handle() {
            0 if !self.external => borrow(py, device, DEFAULT_HANDLE.load(Relaxed)),
            handle @ 0..=PER_THREAD_DEFAULT => borrow(py, device, handle),
            handle => borrow(py, self.stream.device(), handle),
        }
    }

    fn here(&self, py: Python<'_>) -> PyResult<Stream> {
        self.on(py, device::current(py)?)
    }
}

/// Makes the interpreter wait for callbacks before it exits, as they cannot run afterwards.
fn finish_callbacks_at_exit(py: Python<'_>) -> PyResult<()> {
    #[pyfunction]
    fn finish_callbacks(py: Python<'_>) -> PyResult<()> {
        for device in device::devices(py)?.iter().take_while(|_| has_pending_callbacks()) {
            _ = py.detach(|| device.synchronize());
        }
        Ok(())
    }
    static REGISTERED: PyOnceLock<()> = PyOnceLock::new();
    let register =
        || py.import("atexit")?.call_method1("register", (wrap_pyfunction!(finish_callbacks, py)?,)).map(drop);
    REGISTERED.get_or_try_init(py, register).copied()
}

/// Counts as pending from when a callback is queued until it has run or been dropped.
struct PendingCallback;

impl PendingCallback {
    fn new() -> Self {
        PENDING_CALLBACKS.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for PendingCallback {
    fn drop(&mut self) {
        PENDING_CALLBACKS.fetch_sub(1, Relaxed);
    }
}

#[pymethods]
impl PyStream {
    /// The `CUstream`, as a `ctypes.c_void_p`.
    #[getter]
    fn handle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.stream.handle() as u64)
    }

    /// Waits for all work on the stream.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        let stream = self.here(py)?;
        waiting(py, || stream.synchronize())?;
        release_finished(py);
        raised::check(py, stream.device(), Waited::Stream(&stream))
    }

    /// Whether all work on the stream has finished.
    fn query(&self, py: Python<'_>) -> PyResult<bool> {
        let is_idle = self.here(py)?.is_idle().or_raise(py)?;
        if is_idle { self.raise_reported(py).map(|()| true) } else { Ok(false) }
    }

    /// For the end of a wait that Python code has made.
    #[pyo3(name = "_raise_reported")]
    fn raise_reported(&self, py: Python<'_>) -> PyResult<()> {
        let stream = self.here(py)?;
        raised::check(py, stream.device(), Waited::Stream(&stream))
    }

    /// Calls `callback(stream, status, arg)` after the work now on the stream. The status is 0, or an error code.
    /// On a GPU the callback runs on the driver's thread, and must not use the device.
    #[pyo3(signature = (callback, arg=None))]
    fn add_callback(this: &Bound<'_, Self>, callback: Py<PyAny>, arg: Option<Py<PyAny>>) -> PyResult<()> {
        let py = this.py();
        if !callback.bind(py).is_callable() {
            return Err(PyTypeError::new_err("the callback must be callable"));
        }
        finish_callbacks_at_exit(py)?;
        let (stream, this, pending) = (this.get().here(py)?, this.clone().unbind(), PendingCallback::new());
        let run = move |outcome| {
            let status = match outcome {
                Ok(()) => 0,
                Err(Error::Driver { code, .. }) => code,
                Err(_) => u32::MAX,
            };
            Python::try_attach(move |py| {
                if let Err(error) = callback.call1(py, (this, status, arg)) {
                    error.write_unraisable(py, Some(callback.bind(py)));
                }
            });
            drop(pending);
        };
        // The pool's one wait for the device must not come later, when it could be made with the GIL held.
        waiting(py, || stream.device().expect_foreign_streams().and_then(|()| stream.add_callback(run)))
    }

    /// An asyncio future that gives this stream once the work now on it has finished.
    fn async_done<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("keelback.cuda.cudadrv.streams")?.call_method1("completion", (this,))
    }

    /// A context manager that waits for the stream on leaving.
    fn auto_synchronize<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("keelback.cuda.cudadrv.streams")?.call_method1("synchronizing", (this,))
    }

    fn __cuda_stream__(&self) -> (u32, usize) {
        (0, self.stream.handle())
    }

    fn __int__(&self) -> usize {
        self.stream.handle()
    }

    fn __repr__(&self) -> String {
        let what = match self.stream.handle() {
            handle if self.external => format!("External CUDA stream {handle}"),
            0 => "Default CUDA stream".to_owned(),
            LEGACY_DEFAULT => "Legacy default CUDA stream".to_owned(),
            PER_THREAD_DEFAULT => "Per-thread default CUDA stream".to_owned(),
            handle => format!("CUDA stream {handle}"),
        };
        format!("<{what} on {:?}>", self.stream.device())
    }
}

/// A mark in a stream, to wait for or to time.
#[pyclass(frozen, weakref, name = "Event", module = "keelback.cuda.cudadrv.driver")]
struct PyEvent {
    event: Event,
    /// The handle of the stream that it was last recorded on.
    stream: AtomicUsize,
}

const NOT_RECORDED: usize = usize::MAX;

impl PyEvent {
    fn stream(&self) -> Option<usize> {
        Some(self.stream.load(Relaxed)).filter(|&handle| handle != NOT_RECORDED)
    }

    fn raise_reported(&self, py: Python<'_>) -> PyResult<()> {
        self.stream().map_or(Ok(()), |stream| raised::check(py, self.event.device(), Waited::Event(stream)))
    }
}

#[pymethods]
impl PyEvent {
    #[new]
    #[pyo3(signature = (timing=true))]
    fn new(py: Python<'_>, timing: bool) -> PyResult<Self> {
        let device = device::current(py)?;
        waiting(py, || device.create_event(timing)).map(|event| Self { event, stream: NOT_RECORDED.into() })
    }

    /// The `CUevent`, as a `ctypes.c_void_p`.
    #[getter]
    fn handle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.event.handle() as u64)
    }

    #[pyo3(signature = (stream=StreamArgument(None)))]
    fn record(&self, py: Python<'_>, stream: StreamArgument) -> PyResult<()> {
        let queue = stream.on(py, self.event.device())?;
        self.stream.store(queue.handle(), Relaxed);
        waiting(py, || self.event.record(&queue))
    }

    /// Whether the work before the latest `record` has finished.
    fn query(&self, py: Python<'_>) -> PyResult<bool> {
        if self.event.is_done().or_raise(py)? { self.raise_reported(py).map(|()| true) } else { Ok(false) }
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        waiting(py, || self.event.synchronize())?;
        self.raise_reported(py)
    }

    /// Makes later work on `stream` wait for this event.
    #[pyo3(signature = (stream=StreamArgument(None)))]
    fn wait(&self, py: Python<'_>, stream: StreamArgument) -> PyResult<()> {
        let queue = stream.on(py, device::current(py)?)?;
        if let Some(earlier) = self.stream().filter(|_| queue.device() == self.event.device()) {
            Reports::of(queue.device()).follow(&queue, earlier);
        }
        waiting(py, || queue.wait_for_event(&self.event))
    }

    /// Milliseconds from this event to `evtend`.
    fn elapsed_time(&self, py: Python<'_>, evtend: &PyEvent) -> PyResult<f32> {
        self.event.elapsed_milliseconds(&evtend.event).or_raise(py)
    }
}
