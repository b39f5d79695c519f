//! Copies between host and device arrays, and among device arrays.

use keelback_runtime::{Axis, Stream, StridedCopy, Waited};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyEllipsis;

use super::dtype::is_opaque_bfloat16;
use super::host::{self, numpy};
use super::layout::{show, tuple};
use super::{ArrayView, DeviceArray, Element, HostBuffer, Layout, Order, interface};
use crate::errors::waiting;
use crate::raised;
use crate::stream::{self, StreamArgument};

pub(super) const NOT_CONTIGUOUS: &str = "The array is not contiguous, so it cannot be copied as one range of memory. \
                                         Assign to it instead, as in `destination[...] = source`.";

/// A NumPy array, with where its elements are.
#[derive(Clone)]
pub(super) struct HostArray<'py> {
    pub(super) object: Bound<'py, PyAny>,
    pub(super) dtype: Bound<'py, PyAny>,
    pub(super) buffer: HostBuffer,
}

impl<'py> HostArray<'py> {
    /// `numpy.asarray(like, dtype)`. A record becomes an array of no dimensions on the same memory.
    pub(super) fn of(like: &Bound<'py, PyAny>, dtype: Option<&Py<PyAny>>) -> PyResult<Self> {
        let py = like.py();
        let object = match dtype.is_none() && like.get_type().is(host::ndarray_type(py)?) {
            true => like.clone(),
            false => numpy(py)?.call_method1(intern!(py, "asarray"), (like, dtype))?,
        };
        let dtype = object.getattr(intern!(py, "dtype"))?;
        Element::of(&dtype)?;
        Ok(Self { buffer: HostBuffer::of(&object)?, object, dtype })
    }

    fn empty(py: Python<'py>, like: &DeviceArray) -> PyResult<Self> {
        let order = if like.view.key.order == Order::F { "F" } else { "C" };
        let shape = tuple(py, &like.view.layout.shape)?;
        Self::of(&numpy(py)?.call_method1(intern!(py, "empty"), (shape, &like.dtype, order))?, None)
    }

    /// Itself when its elements fill one range of memory, else a copy in C order.
    pub(super) fn dense(self) -> PyResult<Self> {
        if self.buffer.layout.is_dense() { Ok(self) } else { Self::of(&self.object.call_method0("copy")?, None) }
    }

    /// Whether its bytes lie as those of `layout` do, so that one flat copy moves them.
    fn matches(&self, layout: &Layout) -> bool {
        layout.is_dense() && self.buffer.layout.squeezed() == layout.squeezed()
    }

    /// Waits for a copy when no stream was given; otherwise keeps the array alive while the copy may run.
    fn finish(&self, queue: &Stream, wait: bool) -> PyResult<()> {
        let py = self.object.py();
        if wait {
            return waiting(py, || queue.synchronize());
        }
        // NumPy's own memory is pageable, and the driver has finished with such memory when its call returns.
        match self.object.getattr(intern!(py, "base"))?.is_none() {
            true => Ok(()),
            false => stream::keep_alive(&self.object, queue),
        }
    }

    /// `to` must match this array.
    pub(super) fn upload(&self, to: &ArrayView, queue: &Stream, wait: bool) -> PyResult<()> {
        let (to, from, size) = (to.address, self.buffer.address, to.layout.span());
        // SAFETY: both sides span `size` bytes, and `finish` sees to the host's lifetime.
        waiting(self.object.py(), || unsafe { queue.upload(to, from as _, size) })?;
        self.finish(queue, wait)
    }

    /// `from` must match this array, which must be writable.
    fn download(&self, from: &ArrayView, queue: &Stream, wait: bool) -> PyResult<()> {
        let (to, from, size) = (self.buffer.address, from.address, from.layout.span());
        // SAFETY: both sides span `size` bytes, and `finish` sees to the host's lifetime.
        waiting(self.object.py(), || unsafe { queue.download(to as _, from, size) })?;
        self.finish(queue, wait)?;
        raised::check(self.object.py(), queue.device(), Waited::Stream(queue))
    }

    /// A device array with the same layout. This array must be dense.
    pub(super) fn allocate_twin(&self, stream: StreamArgument) -> PyResult<DeviceArray> {
        let mut layout = self.buffer.layout.clone();
        if layout.size() == 0 {
            // The buffer protocol makes up strides for an empty array.
            layout.strides = super::layout::dims_of(&self.object.getattr("strides")?, "strides")?;
        }
        DeviceArray::allocate(layout, &self.dtype, stream)
    }
}

/// Copies between two arrays of one shape and element size.
fn copy(py: Python<'_>, to: &ArrayView, from: &ArrayView, stream: &StreamArgument) -> PyResult<()> {
    copy_on(py, to, from, &stream.on(py, to.device)?)
}

fn copy_on(py: Python<'_>, to: &ArrayView, from: &ArrayView, queue: &Stream) -> PyResult<()> {
    let axis = |((extent, to_stride), &from_stride)| Axis { extent: extent as u64, to_stride, from_stride };
    let axes = to.layout.axes().zip(&from.layout.strides).map(axis);
    let copy = StridedCopy::new(to.address, from.address, to.layout.itemsize as usize, axes);
    // SAFETY: each layout lies within its array, and dropped device memory outlives the work on it.
    waiting(py, || unsafe { queue.copy(&copy) })
}

/// A copy of `array` in C order.
pub(super) fn packed(py: Python<'_>, array: &DeviceArray, stream: &StreamArgument) -> PyResult<DeviceArray> {
    let result = packed_on(py, array, &stream.on(py, array.view.device)?)?;
    Ok(DeviceArray { stream: stream.clone_ref(py), ..result })
}

/// The same on the array's own device, whichever is current, with no stream of its own.
pub(super) fn packed_on(py: Python<'_>, array: &DeviceArray, queue: &Stream) -> PyResult<DeviceArray> {
    let layout = Layout::contiguous(array.view.layout.shape.clone(), array.view.layout.itemsize, Order::C);
    let result = DeviceArray::allocate_on(array.view.device, layout, array.dtype.bind(py), StreamArgument(None))?;
    copy_on(py, &result.view, &array.view, queue).map(|()| result)
}

/// The values of any device array, in a new NumPy array that is ready to use.
pub(super) fn read<'py>(py: Python<'py>, array: &DeviceArray, stream: &StreamArgument) -> PyResult<Bound<'py, PyAny>> {
    let (result, queue) = (HostArray::empty(py, array)?, stream.on(py, array.view.device)?);
    match array.view.key.order {
        Order::Strided => result.download(&packed(py, array, stream)?.view, &queue, true)?,
        _ => result.download(&array.view, &queue, true)?,
    }
    Ok(result.object)
}

fn check_compatible(array: &DeviceArray, dtype: &Bound<'_, PyAny>, layout: &Layout) -> PyResult<()> {
    if Element::of(dtype)? != array.view.key.element {
        return Err(PyTypeError::new_err(format!("incompatible dtype: {} vs. {dtype}", array.dtype)));
    }
    if layout.squeezed().shape != array.view.layout.squeezed().shape {
        let (ours, theirs) = (show(&array.view.layout.shape), show(&layout.shape));
        return Err(PyValueError::new_err(format!("incompatible shape: {ours} vs. {theirs}")));
    }
    Ok(())
}

pub(super) fn copy_to_host<'py>(
    py: Python<'py>,
    array: &DeviceArray,
    to: Option<&Bound<'py, PyAny>>,
    stream: &StreamArgument,
) -> PyResult<Bound<'py, PyAny>> {
    let Some(to) = to else { return read(py, array, stream) };
    if host::is_record(to)? {
        check_compatible(array, &to.getattr("dtype")?, &Layout::contiguous(Default::default(), 0, Order::C))?;
        let values = read(py, array, stream)?.call_method1("reshape", ((),))?;
        for name in array.dtype.bind(py).getattr("names")?.try_iter()? {
            name.and_then(|name| to.set_item(&name, values.get_item(&name)?))?;
        }
        return Ok(to.clone());
    }
    if !to.is_instance(host::ndarray_type(py)?)? {
        return Err(PyTypeError::new_err(format!("the destination must be a NumPy array, not {}", to.get_type())));
    }
    let host = HostArray::of(to, None)?;
    check_compatible(array, &host.dtype, &host.buffer.layout)?;
    host.buffer.check_writable()?;
    if host.matches(&array.view.layout) {
        host.download(&array.view, &stream.on(py, array.view.device)?, !stream.is_given())?;
    } else {
        let values = read(py, array, stream)?.call_method1("reshape", (tuple(py, &host.buffer.layout.shape)?,))?;
        host.object.set_item(PyEllipsis::get(py), values)?;
    }
    Ok(to.clone())
}

/// With no stream given, waits for the default one.
fn finish(py: Python<'_>, stream: &StreamArgument) -> PyResult<()> {
    if !stream.is_given() {
        Bound::new(py, stream::wrap_stream(py, 0, false, None)?)?.call_method0(intern!(py, "synchronize"))?;
    }
    Ok(())
}

pub(super) fn copy_to_device(array: &DeviceArray, from: &Bound<'_, PyAny>, stream: &StreamArgument) -> PyResult<()> {
    let (py, layout) = (from.py(), &array.view.layout);
    array.check_writable()?;
    if !layout.is_dense() {
        return Err(PyValueError::new_err(NOT_CONTIGUOUS));
    }
    let Some(source) = interface::device_side(from)? else {
        let host = HostArray::of(from, None)?;
        check_compatible(array, &host.dtype, &host.buffer.layout)?;
        if host.matches(layout) {
            return host.upload(&array.view, &stream.on(py, array.view.device)?, !stream.is_given());
        }
        return assign(array, &host.object.call_method1("reshape", (tuple(py, &layout.shape)?,))?, stream);
    };
    let source = source.get();
    if !source.view.layout.is_dense() {
        return Err(PyValueError::new_err(NOT_CONTIGUOUS));
    }
    check_compatible(array, source.dtype.bind(py), &source.view.layout)?;
    if layout.size() > 0 && source.view.layout.squeezed() != layout.squeezed() {
        let (ours, theirs) = (show(&layout.strides), show(&source.view.layout.strides));
        return Err(PyValueError::new_err(format!("incompatible strides: {ours} vs. {theirs}")));
    }
    copy(py, &array.view, &source.view.with_layout(layout.clone()), stream)?;
    interface::hand_back(from, source, stream)
}

/// `array[...] = value`.
pub(super) fn assign(array: &DeviceArray, value: &Bound<'_, PyAny>, stream: &StreamArgument) -> PyResult<()> {
    let (py, to) = (value.py(), &array.view);
    array.check_writable()?;
    let spread =
        |from: &ArrayView| copy(py, to, &from.with_layout(from.layout.broadcast_to(&to.layout.shape)?), stream);
    let host = match interface::device_side(value)? {
        Some(source) if source.get().view.key.element == to.key.element => {
            spread(&source.get().view)?;
            return interface::hand_back(value, source.get(), stream).and_then(|()| finish(py, stream));
        }
        // NumPy does the cast.
        Some(source) => read(py, source.get(), stream.or(&source.get().stream))?,
        None => value.clone(),
    };
    if is_opaque_bfloat16(array.dtype.bind(py))? && HostArray::of(&host, None)?.dtype.ne(&array.dtype)? {
        return Err(PyTypeError::new_err("converting to bfloat16 on the host needs the package ml_dtypes"));
    }
    let (host, queue) = (HostArray::of(&host, Some(&array.dtype))?.dense()?, stream.on(py, to.device)?);
    let broadcast = host.buffer.layout.broadcast_to(&to.layout.shape)?;
    if to.layout.is_dense() && broadcast.squeezed() == to.layout.squeezed() {
        host.upload(to, &queue, false)?;
    } else {
        let staged = host.allocate_twin(StreamArgument(None))?;
        host.upload(&staged.view, &queue, false)?;
        spread(&staged.view)?;
    }
    finish(py, stream)
}

/// Copies a NumPy array or record to the current device, or into the device array `to`. What is already on the
/// device is returned without a copy. With a stream, the copy may still be running.
#[pyfunction]
#[pyo3(signature = (obj, stream=StreamArgument(None), copy=true, to=None))]
pub(super) fn to_device<'py>(
    obj: &Bound<'py, PyAny>,
    stream: StreamArgument,
    copy: bool,
    to: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = obj.py();
    if let Some(to) = to {
        let not_on_device = || PyTypeError::new_err(format!("`to` must be a device array, not {}", to.get_type()));
        let target = interface::device_side(to)?.ok_or_else(not_on_device)?;
        if copy {
            target.get().copy_to_device(obj, stream.clone_ref(py))?;
            interface::hand_back(to, target.get(), stream.or(&target.get().stream))?;
        }
        return Ok(to.clone());
    }
    if let Some(array) = interface::device_side(obj)? {
        return Ok(array.into_any());
    }
    let host = HostArray::of(obj, None)?.dense()?;
    let mut array = host.allocate_twin(stream)?;
    array.view.key.is_record = host::is_record(obj)?;
    if copy {
        host.upload(&array.view, &array.stream.on(py, array.view.device)?, !array.stream.is_given())?;
    }
    Ok(array.into_object(py)?.into_any())
}
