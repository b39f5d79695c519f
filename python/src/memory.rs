//! Untyped memory: what arrays are made on, and what memory-manager plug-ins hand out.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use keelback_runtime::{Device, IpcHandle, Memory, MemoryKind, StridedCopy};
use pyo3::exceptions::{PyBufferError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyType};
use pyo3::{PyTraverseError, PyVisit, ffi, intern};

use crate::array::{DeviceArray, HostBuffer};
use crate::device::{self, PyDevice};
use crate::errors::waiting;
use crate::stream::{self, StreamArgument};

static USES_MANAGER: AtomicBool = AtomicBool::new(false);

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<MemoryPointer>()?;
    module.add_function(wrap_pyfunction!(use_memory_manager, module)?)?;
    module.add_function(wrap_pyfunction!(allocate_device, module)?)?;
    module.add_function(wrap_pyfunction!(allocate_host, module)?)?;
    module.add_function(wrap_pyfunction!(allocate_managed, module)?)?;
    module.add_function(wrap_pyfunction!(pin, module)?)?;
    module.add_function(wrap_pyfunction!(export_ipc, module)?)?;
    module.add_function(wrap_pyfunction!(open_ipc, module)?)?;
    module.add_function(wrap_pyfunction!(host_extents, module)?)?;
    module.add_function(wrap_pyfunction!(host_to_device, module)?)?;
    module.add_function(wrap_pyfunction!(device_to_host, module)?)?;
    module.add_function(wrap_pyfunction!(device_to_device, module)?)?;
    module.add_function(wrap_pyfunction!(device_memset, module)?)
}

pub(crate) fn c_void_p(py: Python<'_>, address: u64) -> PyResult<Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "keelback.cuda.cudadrv.drvapi", "Handle")?.call1((address,))
}

/// An address from an integer, a ctypes pointer, or a handle of NVIDIA's bindings.
pub(crate) fn address_of(pointer: &Bound<'_, PyAny>) -> PyResult<u64> {
    let value = pointer.getattr_opt(intern!(pointer.py(), "value"))?.unwrap_or_else(|| pointer.clone());
    if value.is_none() { Ok(0) } else { value.call_method0("__int__")?.extract() }
}

/// Sends the allocations of arrays through the context's memory manager from now on.
#[pyfunction]
pub(crate) fn use_memory_manager() {
    USES_MANAGER.store(true, Relaxed);
}

/// Memory for an array on the current device, from the pool or from a plug-in.
pub(crate) fn allocate_for_array(py: Python<'_>, device: Device, size: usize) -> PyResult<Bound<'_, MemoryPointer>> {
    if size == 0 || !USES_MANAGER.load(Relaxed) {
        return Bound::new(py, allocate_device(py, &PyDevice(device), size)?);
    }
    let context = py.import("keelback.cuda.cudadrv.devices")?.call_method0("get_context")?;
    let memory = MemoryPointer::of(&context.call_method1("memalloc", (size,))?)?;
    memory.get().check_holds(size)?;
    Ok(memory)
}

/// A range of memory that kernels can reach. `finalizer` is called when the last reference goes.
#[pyclass(frozen, subclass, weakref, module = "keelback.cuda.cudadrv.driver")]
pub(crate) struct MemoryPointer {
    pub(crate) device: Device,
    pub(crate) address: u64,
    #[pyo3(get)]
    pub(crate) size: usize,
    host_address: Option<usize>,
    memory: Mutex<Option<Memory>>,
    owner: Option<Py<PyAny>>,
    finalizer: Mutex<Option<Py<PyAny>>>,
}

fn take<T>(slot: &Mutex<Option<T>>) -> Option<T> {
    slot.lock().unwrap_or_else(PoisonError::into_inner).take()
}

impl From<Memory> for MemoryPointer {
    fn from(memory: Memory) -> Self {
        let mut pointer = Self::borrowed(memory.device(), memory.address(), memory.size(), None);
        pointer.host_address = memory.host_address();
        pointer.memory = Mutex::new(Some(memory));
        pointer
    }
}

impl MemoryPointer {
    pub(crate) fn borrowed(device: Device, address: u64, size: usize, owner: Option<Py<PyAny>>) -> Self {
        Self { device, address, size, host_address: None, memory: Mutex::new(None), owner, finalizer: Mutex::new(None) }
    }

    /// The memory of a pointer, an array, or any object with `device_ctypes_pointer` and `size`.
    pub(crate) fn of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let py = object.py();
        let object = object.getattr_opt(intern!(py, "gpu_data"))?.unwrap_or_else(|| object.clone());
        if let Ok(pointer) = object.cast::<Self>() {
            return Ok(pointer.clone());
        }
        let Some(pointer) = object.getattr_opt("device_ctypes_pointer")? else {
            return Err(pyo3::exceptions::PyTypeError::new_err(format!("{} is not device memory", object.get_type())));
        };
        let (address, size) = (address_of(&pointer)?, object.getattr("size")?.extract()?);
        Bound::new(py, Self::borrowed(device::current(py)?, address, size, Some(object.unbind())))
    }

    pub(crate) fn check_holds(&self, size: usize) -> PyResult<()> {
        check_fits(size, self.size, "device")
    }
}

fn check_fits(size: usize, room: usize, side: &str) -> PyResult<()> {
    if size <= room {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("{size} bytes do not fit in {side} memory of {room} bytes")))
}

impl Drop for MemoryPointer {
    fn drop(&mut self) {
        if let Some(finalizer) = take(&self.finalizer) {
            Python::try_attach(|py| {
                // This can run while an exception is on its way up.
                let pending = PyErr::take(py);
                if let Err(error) = finalizer.call0(py) {
                    error.write_unraisable(py, Some(finalizer.bind(py)));
                }
                pending.into_iter().for_each(|error| error.restore(py));
            });
        }
        if take(&self.memory).map(drop).is_some() && self.device.has_excess_memory() {
            // A failure here comes back at the next call that can raise.
            Python::try_attach(|py| _ = py.detach(|| self.device.synchronize()));
        }
    }
}

#[pymethods]
impl MemoryPointer {
    #[new]
    #[classmethod]
    #[pyo3(signature = (context, pointer, size, owner=None, finalizer=None))]
    fn new(
        class: &Bound<'_, PyType>,
        context: &Bound<'_, PyAny>,
        pointer: &Bound<'_, PyAny>,
        size: usize,
        owner: Option<Py<PyAny>>,
        finalizer: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let device = match context.getattr_opt("native")? {
            Some(native) => native.cast::<PyDevice>()?.get().0,
            None => device::current(context.py())?,
        };
        let mut memory = Self::borrowed(device, address_of(pointer)?, size, owner);
        memory.finalizer = Mutex::new(finalizer);
        memory.host_address = class.hasattr("_on_host")?.then_some(memory.address as usize);
        Ok(memory)
    }

    #[classattr]
    fn __cuda_memory__() -> bool {
        true
    }

    #[getter]
    fn device_pointer_value(&self) -> u64 {
        self.address
    }

    #[getter]
    fn device_ctypes_pointer<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.address)
    }

    #[getter]
    fn device_pointer<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.address)
    }

    #[getter]
    fn handle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.address)
    }

    #[getter]
    fn host_pointer<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.host_address.map(|address| c_void_p(py, address as u64)).transpose()
    }

    /// What keeps the memory alive: for a view, the pointer that it was cut from.
    #[getter]
    fn owner(this: &Bound<'_, Self>) -> Py<PyAny> {
        this.get().owner.as_ref().map_or_else(|| this.clone().into_any().unbind(), |owner| owner.clone_ref(this.py()))
    }

    fn own(this: Py<Self>) -> Py<Self> {
        this
    }

    /// The bytes from `start` to `stop`, sharing this memory.
    #[pyo3(signature = (start, stop=None))]
    fn view(this: &Bound<'_, Self>, start: usize, stop: Option<usize>) -> PyResult<Self> {
        let whole = this.get();
        let stop = stop.unwrap_or(whole.size);
        whole.check_holds(stop)?;
        let size = stop.checked_sub(start).ok_or_else(|| PyRuntimeError::new_err("size cannot be negative"))?;
        let root = whole.owner.as_ref().filter(|owner| owner.bind(this.py()).is_instance_of::<Self>());
        let owner = root.map_or_else(|| this.clone().into_any().unbind(), |root| root.clone_ref(this.py()));
        let mut view = Self::borrowed(whole.device, whole.address + start as u64, size, Some(owner));
        view.host_address = whole.host_address.map(|address| address + start);
        Ok(view)
    }

    #[pyo3(signature = (byte, count=None, stream=StreamArgument(None)))]
    fn memset(this: &Bound<'_, Self>, byte: u8, count: Option<usize>, stream: StreamArgument) -> PyResult<()> {
        device_memset(this, byte, count.unwrap_or(this.get().size), stream)
    }

    /// Waits for the device and releases the memory now. Nothing made on it may be used afterwards.
    fn free(&self, py: Python<'_>) -> PyResult<()> {
        if let Some(finalizer) = take(&self.finalizer) {
            finalizer.call0(py)?;
        }
        take(&self.memory).map_or(Ok(()), |memory| waiting(py, || memory.release()))
    }

    unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let memory = this.get();
        let empty = (memory.size == 0).then_some(std::ptr::dangling::<u128>() as usize);
        let address = memory.host_address.or(empty);
        let address = address.ok_or_else(|| PyBufferError::new_err("the host cannot reach device memory"))?;
        // SAFETY: `view` comes from Python, and the buffer holds a reference to the memory's owner.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), address as _, memory.size as isize, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.owner)
    }

    fn __repr__(&self) -> String {
        format!("<MemoryPointer: {} bytes at {:#x} on {:?}>", self.size, self.address, self.device)
    }
}

fn allocate(py: Python<'_>, device: &PyDevice, kind: MemoryKind, size: usize) -> PyResult<MemoryPointer> {
    waiting(py, || device.0.allocate(kind, size)).map(MemoryPointer::from)
}

#[pyfunction]
fn allocate_device(py: Python<'_>, device: &PyDevice, size: usize) -> PyResult<MemoryPointer> {
    allocate(py, device, MemoryKind::Device, size)
}

#[pyfunction]
fn allocate_host(py: Python<'_>, device: &PyDevice, size: usize, portable: bool, wc: bool) -> PyResult<MemoryPointer> {
    allocate(py, device, MemoryKind::Host { portable, write_combined: wc }, size)
}

#[pyfunction]
fn allocate_managed(py: Python<'_>, device: &PyDevice, size: usize, attach_global: bool) -> PyResult<MemoryPointer> {
    allocate(py, device, MemoryKind::Managed { attach_global }, size)
}

/// Page-locks and maps the host memory of `owner`.
#[pyfunction]
fn pin(device: &PyDevice, owner: Py<PyAny>, pointer: &Bound<'_, PyAny>, size: usize) -> PyResult<MemoryPointer> {
    let (py, address) = (pointer.py(), address_of(pointer)? as usize);
    if size == 0 {
        return allocate_device(py, device, 0);
    }
    let held = Box::new(owner.clone_ref(py));
    // SAFETY: the caller names a range that `owner` keeps valid.
    let mut memory = MemoryPointer::from(waiting(py, || unsafe { device.0.register(address, size, held) })?);
    // Arrays on this memory can outlive the registration.
    memory.owner = Some(owner);
    Ok(memory)
}

/// The handle of the allocation that holds `memory`, and the offset of `memory` in it.
#[pyfunction]
fn export_ipc<'py>(memory: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyBytes>, usize)> {
    let (py, memory) = (memory.py(), MemoryPointer::of(memory)?);
    let MemoryPointer { device, address, .. } = *memory.get();
    // The other process cannot wait for this one's streams.
    let (handle, offset) = waiting(py, || device.synchronize().and_then(|()| device.export_ipc(address)))?;
    Ok((PyBytes::new(py, &handle.0), offset))
}

#[pyfunction]
fn open_ipc(py: Python<'_>, device: &PyDevice, handle: &[u8]) -> PyResult<MemoryPointer> {
    let wrong_size = |_| PyValueError::new_err(format!("an IPC handle has 64 bytes, not {}", handle.len()));
    let handle = IpcHandle(handle.try_into().map_err(wrong_size)?);
    waiting(py, || device.0.open_ipc(&handle)).map(MemoryPointer::from)
}

/// The lowest address of a host buffer, and the one past its highest.
#[pyfunction]
fn host_extents(object: &Bound<'_, PyAny>) -> PyResult<(u64, u64)> {
    let bytes = HostBuffer::of(object)?.bytes();
    Ok((bytes.start, bytes.end))
}

/// Runs `work` on the stream with the address of `memory`. With no stream given, it also waits for the work.
fn submit(
    memory: &Bound<'_, PyAny>,
    size: usize,
    host: Option<&Bound<'_, PyAny>>,
    stream: &StreamArgument,
    work: impl FnOnce(&keelback_runtime::Stream, u64) -> keelback_runtime::Result<()> + Send,
) -> PyResult<()> {
    let (py, memory) = (memory.py(), MemoryPointer::of(memory)?);
    memory.get().check_holds(size)?;
    let (queue, address, wait) = (stream.on(py, memory.get().device)?, memory.get().address, !stream.is_given());
    waiting(py, || work(&queue, address).and_then(|()| if wait { queue.synchronize() } else { Ok(()) }))?;
    host.filter(|_| !wait).map_or(Ok(()), |host| stream::keep_alive(host, &queue))
}

fn check_writable(memory: &Bound<'_, PyAny>) -> PyResult<()> {
    memory.cast::<DeviceArray>().map_or(Ok(()), |array| array.get().check_writable())
}

fn host_range(object: &Bound<'_, PyAny>, size: usize) -> PyResult<u64> {
    let (low, high) = host_extents(object)?;
    check_fits(size, (high - low) as usize, "host").map(|()| low)
}

#[pyfunction]
#[pyo3(signature = (dst, src, size, stream=StreamArgument(None)))]
fn host_to_device(dst: &Bound<'_, PyAny>, src: &Bound<'_, PyAny>, size: usize, stream: StreamArgument) -> PyResult<()> {
    check_writable(dst)?;
    let from = host_range(src, size)?;
    // SAFETY: both ranges were checked, and `submit` keeps the host's alive.
    submit(dst, size, Some(src), &stream, |queue, to| unsafe { queue.upload(to, from as _, size) })
}

#[pyfunction]
#[pyo3(signature = (dst, src, size, stream=StreamArgument(None)))]
fn device_to_host(dst: &Bound<'_, PyAny>, src: &Bound<'_, PyAny>, size: usize, stream: StreamArgument) -> PyResult<()> {
    HostBuffer::of(dst)?.check_writable()?;
    let to = host_range(dst, size)?;
    // SAFETY: both ranges were checked, and `submit` keeps the host's alive.
    submit(src, size, Some(dst), &stream, |queue, from| unsafe { queue.download(to as _, from, size) })?;
    let (py, device) = (src.py(), MemoryPointer::of(src)?.get().device);
    crate::raised::check(py, device, keelback_runtime::Waited::Stream(&stream.on(py, device)?))
}

#[pyfunction]
#[pyo3(signature = (dst, src, size, stream=StreamArgument(None)))]
fn device_to_device(
    dst: &Bound<'_, PyAny>,
    src: &Bound<'_, PyAny>,
    size: usize,
    stream: StreamArgument,
) -> PyResult<()> {
    check_writable(dst)?;
    let source = MemoryPointer::of(src)?;
    source.get().check_holds(size)?;
    let from = source.get().address;
    // SAFETY: both ranges were checked, and dropped device memory outlives the work on it.
    submit(dst, size, None, &stream, |queue, to| unsafe { queue.copy(&StridedCopy::contiguous(to, from, size)) })
}

#[pyfunction]
#[pyo3(signature = (dst, val, size, stream=StreamArgument(None)))]
fn device_memset(dst: &Bound<'_, PyAny>, val: u8, size: usize, stream: StreamArgument) -> PyResult<()> {
    check_writable(dst)?;
    // SAFETY: the range is checked, and dropped device memory outlives the work on it.
    submit(dst, size, None, &stream, |queue, to| unsafe { queue.fill(to, val, size) })
}
