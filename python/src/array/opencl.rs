//! What `keelback.opencl` is built on: the devices, their handles, and arrays on other libraries' buffers.

use keelback_runtime::opencl::{Accelerator, describe_all};
use keelback_runtime::{Device, Target};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::dtype::as_dtype;
use super::layout::dims_of;
use super::{ArrayView, DeviceArray, Element, Layout, Order};
use crate::device;
use crate::errors::{OrRaise, waiting};
use crate::memory::MemoryPointer;
use crate::stream::{self, StreamArgument};

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(opencl_devices, module)?)?;
    module.add_function(wrap_pyfunction!(opencl_context, module)?)?;
    module.add_function(wrap_pyfunction!(opencl_queue, module)?)?;
    module.add_function(wrap_pyfunction!(opencl_export, module)?)?;
    module.add_function(wrap_pyfunction!(from_pyopencl, module)?)
}

fn accelerator(device: Device) -> PyResult<&'static Accelerator> {
    let elsewhere =
        |_| PyValueError::new_err(format!("this needs KEELBACK_TARGET=opencl; the target is {}", device.target()));
    Accelerator::of(device).map_err(elsewhere)
}

/// The fields of each `keelback.opencl.Device`.
#[pyfunction]
fn opencl_devices(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let fields = waiting(py, describe_all)?.iter().map(|device| {
        let texts = [("platform", &*device.platform), ("name", &device.name), ("kind", device.kind.name())];
        let fields = texts.into_py_dict(py)?;
        fields.set_item("number", device.number)?;
        fields.set_item("version", &device.version)?;
        fields.set_item("driver_version", &device.driver_version)?;
        fields.set_item("compute_units", device.compute_units)?;
        fields.set_item("memory_bytes", device.memory_bytes)?;
        fields.set_item("largest_buffer_bytes", device.largest_buffer_bytes)?;
        fields.set_item("shared_bytes_per_block", device.shared_bytes_per_block)?;
        fields.set_item("constant_bytes", device.constant_bytes)?;
        fields.set_item("threads_per_block", device.threads_per_block)?;
        fields.set_item("extensions", &device.extensions)?;
        fields.set_item("unusable", &device.unusable)?;
        device.features().into_iter().try_for_each(|(name, present)| fields.set_item(name, present)).map(|()| fields)
    });
    fields.collect()
}

/// The current device's `cl_context`, which becomes `shared` if it has none yet.
#[pyfunction]
#[pyo3(signature = (shared=None))]
fn opencl_context(py: Python<'_>, shared: Option<&Bound<'_, PyAny>>) -> PyResult<usize> {
    let accelerator = accelerator(device::current(py)?)?;
    if let Some(handle) = shared.map(|context| handle_of(context, "Context")).transpose()? {
        // SAFETY: the PyOpenCL object holds the context.
        waiting(py, || unsafe { accelerator.share_context(handle) })?;
    }
    waiting(py, || accelerator.context())
}

#[pyfunction]
fn opencl_queue(py: Python<'_>, stream: StreamArgument) -> PyResult<usize> {
    let queue = stream.on(py, device::current(py)?)?;
    let accelerator = accelerator(queue.device())?;
    waiting(py, || accelerator.queue(queue.handle()))
}

/// The `cl_mem` and byte offset of an array. The default queue's later work runs after the array's.
#[pyfunction]
fn opencl_export(py: Python<'_>, array: &DeviceArray) -> PyResult<(usize, usize)> {
    let (device, ours) = (array.view.device, array.stream.on(py, array.view.device)?);
    accelerator(device)?;
    waiting(py, || device.default_stream().wait_for(&ours))?;
    export(py, &array.view)
}

pub(super) fn export(py: Python<'_>, view: &ArrayView) -> PyResult<(usize, usize)> {
    accelerator(view.device)?.export(if view.layout.size() == 0 { 0 } else { view.address }).or_raise(py)
}

/// An array in another library's buffer, and what keeps the buffer.
///
/// # Safety
/// `buffer` is zero or a live `cl_mem`.
pub(super) unsafe fn view_of_buffer(
    py: Python<'_>,
    (buffer, offset): (usize, u64),
    layout: Layout,
    element: Element,
) -> PyResult<(ArrayView, Py<PyAny>)> {
    let device = device::current(py)?;
    let accelerator = accelerator(device)?;
    if layout.size() == 0 {
        return Ok((ArrayView::new(device, 0, layout, element), py.None()));
    }
    // SAFETY: the caller's promise. The driver refuses a null handle.
    let (memory, readonly) = waiting(py, || unsafe { accelerator.import(buffer) })?;
    let (low, high) = layout.extents();
    if offset.checked_add_signed(low).is_none() || offset.saturating_add_signed(high) > memory.size() as u64 {
        return Err(PyValueError::new_err(format!("the array does not fit in its buffer of {} bytes", memory.size())));
    }
    let mut view = ArrayView::new(device, memory.address() + offset, layout, element);
    view.key.readonly = readonly;
    Ok((view, Py::new(py, MemoryPointer::from(memory))?.into_any()))
}

/// The handle inside a PyOpenCL object of that class.
fn handle_of(object: &Bound<'_, PyAny>, class: &str) -> PyResult<usize> {
    if !object.is_instance(&object.py().import("pyopencl")?.getattr(class)?)? {
        return Err(PyTypeError::new_err(format!("expected a pyopencl.{class}, not {}", object.get_type())));
    }
    Ok(object.getattr(intern!(object.py(), "int_ptr"))?.extract::<isize>()? as usize)
}

/// Whether the object is a PyOpenCL array. This never imports PyOpenCL.
pub(super) fn is_pyopencl_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    let modules = object.py().import(intern!(object.py(), "sys"))?.getattr(intern!(object.py(), "modules"))?;
    let Ok(module) = modules.get_item(intern!(object.py(), "pyopencl.array")) else { return Ok(false) };
    object.is_instance(&module.getattr(intern!(object.py(), "Array"))?)
}

/// The `cl_command_queue` that a PyOpenCL array's work goes to, if it has one.
pub(super) fn queue_of(array: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
    let queue = array.getattr(intern!(array.py(), "queue"))?;
    (!queue.is_none()).then(|| handle_of(&queue, "CommandQueue")).transpose()
}

/// A device array on the memory of a PyOpenCL array, ready for work on `stream`. Nothing is copied.
#[pyfunction]
#[pyo3(signature = (array, stream=StreamArgument(None)))]
pub(super) fn from_pyopencl<'py>(
    array: &Bound<'py, PyAny>,
    stream: StreamArgument,
) -> PyResult<Bound<'py, DeviceArray>> {
    let py = array.py();
    if !is_pyopencl_array(array)? {
        return Err(PyTypeError::new_err(format!("expected a pyopencl.array.Array, not {}", array.get_type())));
    }
    opencl_context(py, Some(&array.getattr("context")?))?;
    let (dtype, data) = (as_dtype(&array.getattr("dtype")?)?, array.getattr("base_data")?);
    let (element, strides) = (Element::of(&dtype)?, dims_of(&array.getattr("strides")?, "strides")?);
    let layout =
        Layout::new(dims_of(&array.getattr("shape")?, "shape")?, Some(strides), element.itemsize.into(), Order::C)?;
    let buffer = if data.is_none() { 0 } else { handle_of(&data, "MemoryObjectHolder")? };
    // SAFETY: `data` holds the buffer.
    let (view, memory) = unsafe { view_of_buffer(py, (buffer, array.getattr("offset")?.extract()?), layout, element) }?;
    let (ours, theirs) = (stream.on(py, view.device)?, queue_of(array)?);
    // Its events may be of any queue.
    array.call_method0("finish")?;
    if let Some(theirs) = theirs.map(|handle| stream::borrow(py, view.device, handle)).transpose()? {
        waiting(py, || ours.wait_for(&theirs))?;
    }
    // A pool of PyOpenCL's reuses the buffer once `data` goes.
    let owner = Some((memory, data).into_pyobject(py)?.into_any().unbind());
    DeviceArray { view, dtype: dtype.unbind(), owner, stream }.into_object(py)
}

pub(super) fn is_opencl(device: Device) -> bool {
    device.target() == Target::OpenCl
}
