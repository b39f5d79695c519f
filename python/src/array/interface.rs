//! `__cuda_array_interface__`, version 3, both ways.

use keelback_runtime::cuda::Gpu;
use keelback_runtime::{Device, Target};
use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::layout::{dims_of, tuple};
use super::{ArrayView, DeviceArray, Element, Layout, Order, cupy, dlpack, dtype, host, opencl, torch};
use crate::errors::waiting;
use crate::stream::{self, LEGACY_DEFAULT, StreamArgument};
use crate::{config, device};

pub(super) fn export<'py>(py: Python<'py>, array: &DeviceArray) -> PyResult<Bound<'py, PyDict>> {
    let (view, dtype) = (&array.view, array.dtype.bind(py));
    waiting(py, || view.device.expect_foreign_streams())?;
    let queue = array.stream.on(py, view.device)?;
    // To name no stream promises that no work is left. The driver fails to answer while a graph is being recorded.
    let is_busy = || queue.is_capturing().is_ok_and(|it| !it) && queue.is_idle().is_ok_and(|it| !it);
    let is_named = array.stream.is_given() || view.device.target() == Target::Cuda && py.detach(is_busy);
    let description = PyDict::new(py);
    description.set_item("shape", tuple(py, &view.layout.shape)?)?;
    description
        .set_item("strides", (view.key.order != Order::C).then(|| tuple(py, &view.layout.strides)).transpose()?)?;
    description.set_item("data", (if view.layout.size() == 0 { 0 } else { view.address }, view.key.is_readonly()))?;
    description.set_item("typestr", dtype.getattr("str")?)?;
    if !dtype.getattr("names")?.is_none()
        && let Ok(fields) = dtype.getattr("descr")
    {
        description.set_item("descr", fields)?;
    }
    // The protocol forbids 0.
    description.set_item("stream", is_named.then(|| queue.handle().max(LEGACY_DEFAULT)))?;
    description.set_item("version", 3)?;
    Ok(description)
}

/// What a description of `owner` says: the array, and the stream that may still be working on it.
pub(super) fn parse(
    description: &Bound<'_, PyAny>,
    owner: Option<&Bound<'_, PyAny>>,
) -> PyResult<(ArrayView, Option<usize>)> {
    let py = description.py();
    let description = match description.cast::<PyDict>() {
        Ok(dict) => dict.clone(),
        Err(_) => py.get_type::<PyDict>().call1((description,))?.cast_into()?,
    };
    let optional = |key| Ok::<_, PyErr>(description.get_item(key)?.filter(|value| !value.is_none()));
    let required =
        |key| optional(key)?.ok_or_else(|| PyValueError::new_err(format!("__cuda_array_interface__ has no '{key}'")));
    if optional(intern!(py, "mask"))?.is_some() {
        return Err(PyNotImplementedError::new_err("Masked arrays are not supported"));
    }
    let typestr = required(intern!(py, "typestr"))?;
    let code = typestr.extract::<&str>()?;
    let is_structured = code.contains('V');
    let element = match is_structured.then(|| optional(intern!(py, "descr"))).transpose()?.flatten() {
        // The protocol has no name for this type. NumPy's own opaque bytes have no byte order.
        _ if code == "<V2" || code == "|V2" && owner.map_or(Ok(false), dtype::holds_bfloat16)? => {
            Element::of(&dtype::bfloat16_dtype(py)?)?
        }
        // This reads unnamed fields as padding.
        Some(fields) => Element::of(&py.import("numpy.lib.format")?.call_method1("descr_to_dtype", (fields,))?)?,
        None => Element::named(&typestr)?,
    };
    let strides = optional(intern!(py, "strides"))?.map(|strides| dims_of(&strides, "strides")).transpose()?;
    let shape = dims_of(&required(intern!(py, "shape"))?, "shape")?;
    let layout = Layout::new(shape, strides, element.itemsize.into(), Order::C)?;
    let data = required(intern!(py, "data"))?;
    let address = data.get_item(0)?.extract::<Option<u64>>()?.unwrap_or(0);
    if address == 0 && layout.nbytes() > 0 {
        return Err(PyValueError::new_err(
            "__cuda_array_interface__ gives a null address for an array that is not empty",
        ));
    }
    let stream = optional(intern!(py, "stream"))?.map(|stream| stream.extract()).transpose()?;
    let mut view = ArrayView::new(device_holding(py, address)?, address, layout, element);
    view.key.is_marked_readonly = data.get_item(1).and_then(|flag| flag.is_truthy()).unwrap_or(false);
    Ok((view, stream))
}

fn device_holding(py: Python<'_>, address: u64) -> PyResult<Device> {
    let current = device::current(py)?;
    match current.target() {
        Target::Cuda if device::devices(py)?.len() > 1 => Ok(Gpu::owning(address).unwrap_or(current)),
        Target::Cuda => Ok(current),
        _ if Gpu::owning(address).is_some() => Err(PyValueError::new_err(on_other_target(current))),
        _ => Ok(current),
    }
}

pub(super) fn on_other_target(current: Device) -> String {
    format!("the array is on another kind of device, but the target is {}", current.target())
}

/// A device array on the memory that `desc` describes. `owner` is kept alive with it. With `sync`, this waits for the
/// stream that the description names.
#[pyfunction]
#[pyo3(signature = (desc, owner=None, sync=true))]
pub(super) fn from_cuda_array_interface<'py>(
    desc: &Bound<'py, PyAny>,
    owner: Option<&Bound<'py, PyAny>>,
    sync: bool,
) -> PyResult<Bound<'py, DeviceArray>> {
    let (py, (view, handle)) = (desc.py(), parse(desc, owner)?);
    if let Some(owner) = owner {
        torch::refuse_lazy(owner)?;
        if sync && handle.is_none() {
            wait_for_library(owner, view.device)?;
        }
    }
    let owner = owner.map_or_else(|| py.None(), |owner| owner.clone().unbind());
    let wrap = |handle| {
        let holder = cupy::stream_of(owner.bind(py))?.map_or_else(|| owner.clone_ref(py), Bound::unbind);
        Py::new(py, stream::wrap_stream(py, handle, true, Some(holder))?)
    };
    let stream = handle.map(wrap).transpose()?;
    if let Some(stream) = stream.as_ref().filter(|_| sync)
        && config::is_set(py, "CUDA_ARRAY_INTERFACE_SYNC")?
    {
        stream.call_method0(py, intern!(py, "synchronize"))?;
    }
    DeviceArray {
        dtype: view.key.element.dtype(py)?.unbind(),
        view,
        owner: Some(owner),
        stream: StreamArgument(stream),
    }
    .into_object(py)
}

/// Waits for the stream that an object's library is working on, if DLPack tells it. PyTorch's descriptions name none.
fn wait_for_library(object: &Bound<'_, PyAny>, device: Device) -> PyResult<()> {
    let py = object.py();
    let handle = dlpack::describe_quickly(object, None)?.and_then(|(_, handle)| handle);
    let Some(handle) = handle.filter(|&handle| handle > LEGACY_DEFAULT) else { return Ok(()) };
    if !config::is_set(py, "CUDA_ARRAY_INTERFACE_SYNC")? {
        return Ok(());
    }
    let theirs = stream::borrow(py, device, handle)?;
    waiting(py, || if theirs.is_capturing()? { Ok(()) } else { theirs.synchronize() })
}

/// A device array on the memory of `obj`, which has `__cuda_array_interface__`. Nothing is copied.
#[pyfunction]
#[pyo3(signature = (obj, sync=true))]
pub(super) fn as_cuda_array<'py>(obj: &Bound<'py, PyAny>, sync: bool) -> PyResult<Bound<'py, DeviceArray>> {
    let missing = || PyTypeError::new_err(format!("{} does not have __cuda_array_interface__", obj.get_type()));
    from_cuda_array_interface(&description_of(obj)?.ok_or_else(missing)?, Some(obj), sync)
}

/// The object's own description, or one that is made for it if it comes from `cuda.core`.
pub(super) fn description_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = object.py();
    let own = object.getattr_opt(intern!(py, "__cuda_array_interface__"))?;
    if own.is_some() || !object.get_type().module().is_ok_and(|it| it.to_string_lossy().starts_with("cuda.core.")) {
        return Ok(own);
    }
    let made = py.import("keelback.cuda.cudadrv._cuda_core")?.call_method1("describe", (object,))?;
    Ok((!made.is_none()).then_some(made))
}

/// `object` as a device array when it is in device memory, ours or another library's. For a lazy view it is a
/// read-only copy.
pub(super) fn device_side<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, DeviceArray>>> {
    if let Ok(array) = object.cast::<DeviceArray>() {
        return Ok(Some(array.clone()));
    }
    if object.get_type().is(host::ndarray_type(object.py())?) {
        return Ok(None);
    }
    if opencl::is_pyopencl_array(object)? {
        return opencl::from_pyopencl(object, StreamArgument(None)).map(Some);
    }
    if let Some(values) = torch::resolved(object)? {
        return device_side(&values)?.map(|array| array.get()._marked_readonly(object.py(), true)).transpose();
    }
    description_of(object)?.map(|description| from_cuda_array_interface(&description, Some(object), true)).transpose()
}

/// Makes later work on another library's stream wait for what is now on `stream`, which uses the memory of `object`.
/// `array` is what [`device_side`] made of that.
pub(super) fn hand_back(object: &Bound<'_, PyAny>, array: &DeviceArray, stream: &StreamArgument) -> PyResult<()> {
    let (py, device) = (object.py(), array.view.device);
    if object.is_instance_of::<DeviceArray>() {
        return Ok(());
    }
    let ours = stream.on(py, device)?;
    let theirs = match opencl::is_pyopencl_array(object)? {
        true => opencl::queue_of(object)?.map(|queue| stream::borrow(py, device, queue)),
        false if array.stream.is_given() => Some(array.stream.on(py, device)),
        false => return super::arguments::hand_back(py, vec![object.clone()], stream.clone_ref(py)),
    };
    match theirs.transpose()? {
        Some(theirs) if config::is_set(py, "CUDA_ARRAY_INTERFACE_SYNC")? => waiting(py, || theirs.wait_for(&ours)),
        _ => stream::keep_alive(object, &ours),
    }
}
