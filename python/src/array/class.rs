//! The classes `DeviceNDArray` and `DeviceRecord`, and their common base.

use pyo3::exceptions::{PyKeyError, PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::dtype::as_dtype;
use super::layout::{Dims, dims_of, show, tuple};
use super::{ArrayView, Element, Layout, Order, dlpack, index, interface, transfer};
use crate::device;
use crate::memory::{self, MemoryPointer, c_void_p};
use crate::stream::StreamArgument;

/// An array or a record in device memory.
#[pyclass(frozen, subclass, weakref, dict, name = "DeviceNDArrayBase", module = "keelback.cuda.cudadrv.devicearray")]
pub(crate) struct DeviceArray {
    pub(crate) view: ArrayView,
    /// Equal to the view's element, but perhaps spelled otherwise, as `numpy.record` is.
    pub(super) dtype: Py<PyAny>,
    /// Keeps the memory alive. It must be an `Option`: Python 3.11 can run the collector while it gives a new array its
    /// `__dict__`, and the fields are then still zero.
    pub(super) owner: Option<Py<PyAny>>,
    /// Used when an operation names no stream.
    pub(super) stream: StreamArgument,
}

/// An array in device memory. `gpu_data` is memory to build it on; by default it gets its own.
#[pyclass(frozen, subclass, extends = DeviceArray, module = "keelback.cuda.cudadrv.devicearray")]
pub(crate) struct DeviceNDArray;

/// One record in device memory.
#[pyclass(frozen, subclass, extends = DeviceArray, module = "keelback.cuda.cudadrv.devicearray")]
pub(crate) struct DeviceRecord;

fn layout_of(
    shape: &Bound<'_, PyAny>,
    strides: Option<&Bound<'_, PyAny>>,
    dtype: &Bound<'_, PyAny>,
    order: &str,
) -> PyResult<Layout> {
    let strides = strides.map(|strides| dims_of(strides, "strides")).transpose()?;
    Layout::new(dims_of(shape, "shape")?, strides, Element::of(dtype)?.itemsize.into(), Order::parse(order)?)
}

/// Checks an array's description, and returns its shape, strides, dtype and size in bytes.
#[pyfunction]
pub(super) fn array_layout<'py>(
    shape: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    strides: Option<&Bound<'py, PyAny>>,
    order: &str,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, dtype) = (shape.py(), as_dtype(dtype)?);
    let layout = layout_of(shape, strides, &dtype, order)?;
    (tuple(py, &layout.shape)?, tuple(py, &layout.strides)?, dtype, layout.span()).into_pyobject(py)
}

/// An uninitialized array on the current device, as `numpy.empty` makes one on the host.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, strides=None, order="C", stream=StreamArgument(None)))]
pub(super) fn device_array<'py>(
    shape: &Bound<'py, PyAny>,
    dtype: Option<&Bound<'py, PyAny>>,
    strides: Option<&Bound<'py, PyAny>>,
    order: &str,
    stream: StreamArgument,
) -> PyResult<Bound<'py, DeviceArray>> {
    let dtype = as_dtype(dtype.unwrap_or(intern!(shape.py(), "float64")))?;
    DeviceArray::allocate(layout_of(shape, strides, &dtype, order)?, &dtype, stream)?.into_object(shape.py())
}

#[pymethods]
impl DeviceNDArray {
    #[new]
    #[pyo3(signature = (shape, strides, dtype, stream=StreamArgument(None), gpu_data=None))]
    fn new(
        shape: &Bound<'_, PyAny>,
        strides: Option<&Bound<'_, PyAny>>,
        dtype: &Bound<'_, PyAny>,
        stream: StreamArgument,
        gpu_data: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let dtype = as_dtype(dtype)?;
        let array = DeviceArray::build(layout_of(shape, strides, &dtype, "C")?, &dtype, stream, gpu_data)?;
        Ok(PyClassInitializer::from(array).add_subclass(Self))
    }
}

#[pymethods]
impl DeviceRecord {
    #[new]
    #[pyo3(signature = (dtype, stream=StreamArgument(None), gpu_data=None))]
    fn new(
        dtype: &Bound<'_, PyAny>,
        stream: StreamArgument,
        gpu_data: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let dtype = as_dtype(dtype)?;
        let layout = Layout::contiguous(Dims::new(), Element::of(&dtype)?.itemsize.into(), Order::C);
        let mut record = DeviceArray::build(layout, &dtype, stream, gpu_data)?;
        record.view.key.is_record = true;
        Ok(PyClassInitializer::from(record).add_subclass(Self))
    }
}

impl DeviceArray {
    pub(super) fn allocate(layout: Layout, dtype: &Bound<'_, PyAny>, stream: StreamArgument) -> PyResult<Self> {
        Self::allocate_on(device::current(dtype.py())?, layout, dtype, stream)
    }

    pub(super) fn allocate_on(
        device: keelback_runtime::Device,
        layout: Layout,
        dtype: &Bound<'_, PyAny>,
        stream: StreamArgument,
    ) -> PyResult<Self> {
        let (py, element) = (dtype.py(), Element::of(dtype)?);
        let memory = memory::allocate_for_array(py, device, layout.span())?;
        let address = memory.get().address.wrapping_add_signed(-layout.extents().0);
        let view = ArrayView::new(memory.get().device, address, layout, element);
        Ok(Self { view, dtype: dtype.clone().unbind(), owner: Some(memory.into_any().unbind()), stream })
    }

    fn build(
        layout: Layout,
        dtype: &Bound<'_, PyAny>,
        stream: StreamArgument,
        memory: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let Some(memory) = memory else { return Self::allocate(layout, dtype, stream) };
        let memory = MemoryPointer::of(memory)?;
        memory.get().check_holds(layout.extents().1 as usize)?;
        let view = ArrayView::new(memory.get().device, memory.get().address, layout, Element::of(dtype)?);
        Ok(Self { view, dtype: dtype.clone().unbind(), owner: Some(memory.into_any().unbind()), stream })
    }

    pub(super) fn into_object(self, py: Python<'_>) -> PyResult<Bound<'_, DeviceArray>> {
        match self.view.key.is_record {
            true => Ok(Bound::new(py, PyClassInitializer::from(self).add_subclass(DeviceRecord))?.into_super()),
            false => Ok(Bound::new(py, PyClassInitializer::from(self).add_subclass(DeviceNDArray))?.into_super()),
        }
    }

    fn owner(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        self.owner.as_ref().map(|owner| owner.clone_ref(py))
    }

    pub(crate) fn check_writable(&self) -> PyResult<()> {
        let refusal = self.view.key.write_refusal();
        refusal.map_or(Ok(()), |why| Err(PyValueError::new_err(format!("the device array is read-only: {why}"))))
    }

    /// Another array on the same memory.
    pub(super) fn sharing(&self, py: Python<'_>, view: ArrayView) -> Self {
        Self { view, dtype: self.dtype.clone_ref(py), owner: self.owner(py), stream: self.stream.clone_ref(py) }
    }

    pub(super) fn with_layout<'py>(&self, py: Python<'py>, layout: Layout) -> PyResult<Bound<'py, DeviceArray>> {
        self.sharing(py, self.view.with_layout(layout)).into_object(py)
    }

    fn on_stream(mut self, py: Python<'_>, stream: &StreamArgument) -> Self {
        self.stream = stream.or(&self.stream).clone_ref(py);
        self
    }

    /// The part that `key` names, and whether that is one element.
    fn select(&self, key: &Bound<'_, PyAny>) -> PyResult<(Self, bool)> {
        let py = key.py();
        if key.is_instance_of::<PyString>() {
            return self.field(key);
        }
        if self.view.key.is_record && key.extract::<isize>().is_ok() {
            return self.field(&self.dtype.getattr(py, "names")?.bind(py).get_item(key)?);
        }
        let selection = index::select(&self.view.layout, key)?;
        let view = self.view.part(selection.offset, selection.layout, self.view.key.element);
        Ok((self.sharing(py, view), selection.is_element))
    }

    fn field(&self, name: &Bound<'_, PyAny>) -> PyResult<(Self, bool)> {
        let py = name.py();
        let field = self.dtype.getattr(py, "fields")?.bind(py).get_item(name);
        let field = field.map_err(|_| PyKeyError::new_err(format!("{} has no field {name:?}", self.dtype)))?;
        let (whole, offset) = (field.get_item(0)?, field.get_item(1)?.extract()?);
        let dtype = whole.getattr("base")?;
        let inner = layout_of(&whole.getattr("shape")?, None, &dtype, "C")?;
        let view =
            self.view.part(offset, inner.with_axes(self.view.layout.axes().chain(inner.axes())), Element::of(&dtype)?);
        let is_element = self.view.key.is_record && view.key.rank == 0;
        Ok((Self { dtype: dtype.unbind(), ..self.sharing(py, view) }, is_element))
    }

    /// 'A' is F for an array that is only F-contiguous, else C.
    fn order_named(&self, letter: &str) -> PyResult<Order> {
        match letter {
            "A" => Ok(if self.view.key.order == Order::F { Order::F } else { Order::C }),
            _ => Order::parse(letter),
        }
    }
}

#[pymethods]
impl DeviceArray {
    #[classattr]
    fn __cuda_memory__() -> bool {
        true
    }

    #[classattr]
    fn __cuda_ndarray__() -> bool {
        true
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        tuple(py, &self.view.layout.shape)
    }

    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        tuple(py, &self.view.layout.strides)
    }

    #[getter]
    fn dtype(&self) -> &Py<PyAny> {
        &self.dtype
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.view.layout.shape.len()
    }

    #[getter]
    fn size(&self) -> i64 {
        self.view.layout.size()
    }

    #[getter]
    fn itemsize(&self) -> i64 {
        self.view.layout.itemsize
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.view.layout.nbytes()
    }

    /// The bytes from its lowest element to its highest, gaps included.
    #[getter]
    fn alloc_size(&self) -> usize {
        self.view.layout.span()
    }

    #[getter]
    fn flags<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        [("C_CONTIGUOUS", self.is_c_contiguous()), ("F_CONTIGUOUS", self.is_f_contiguous())].into_py_dict(py)
    }

    #[getter]
    fn stream<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        self.stream.to_object(py)
    }

    /// Its memory, from its first element on.
    #[getter]
    fn gpu_data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, MemoryPointer>> {
        let (address, size) = (self.view.address, self.view.layout.extents().1 as usize);
        match self.owner.as_ref().and_then(|owner| owner.bind(py).cast::<MemoryPointer>().ok()) {
            Some(whole) if (whole.get().address, whole.get().size) == (address, size) => Ok(whole.clone()),
            _ => Bound::new(py, MemoryPointer::borrowed(self.view.device, address, size, self.owner(py))),
        }
    }

    #[getter]
    fn device_ctypes_pointer<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.view.address)
    }

    /// Lets `numba.typeof` type it.
    #[getter]
    fn _numba_type_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("keelback.cuda.cudadrv.devicearray")?.call_method1("numba_type", (this,))
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        interface::export(py, self)
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        this: &Bound<'py, Self>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        dlpack::export(this, stream, max_version, dl_device, copy)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_of(self.view.device)
    }

    fn is_c_contiguous(&self) -> bool {
        self.view.layout.is_contiguous(Order::C)
    }

    fn is_f_contiguous(&self) -> bool {
        self.view.layout.is_contiguous(Order::F)
    }

    /// Copies to `ary`, or to a new NumPy array, and returns that. With a stream, the copy may still be running.
    #[pyo3(signature = (ary=None, stream=StreamArgument(None)))]
    fn copy_to_host<'py>(
        &self,
        py: Python<'py>,
        ary: Option<&Bound<'py, PyAny>>,
        stream: StreamArgument,
    ) -> PyResult<Bound<'py, PyAny>> {
        if self.view.layout.strides.iter().any(|&stride| stride < 0) {
            let strides = show(&self.view.layout.strides);
            let message = format!("D->H copy not implemented for negative strides {strides}; use numpy.asarray");
            return Err(PyNotImplementedError::new_err(message));
        }
        transfer::copy_to_host(py, self, ary, stream.or(&self.stream))
    }

    /// Copies `ary`, a host or device array of the same shape and dtype, into this one.
    #[pyo3(signature = (ary, stream=StreamArgument(None)))]
    pub(super) fn copy_to_device(&self, ary: &Bound<'_, PyAny>, stream: StreamArgument) -> PyResult<()> {
        transfer::copy_to_device(self, ary, stream.or(&self.stream))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<&Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err(
                "`copy=False` is not supported: a device array must be copied to the host",
            ));
        }
        super::host::numpy(py)?.call_method1("asarray", (transfer::read(py, self, &self.stream)?, dtype))
    }

    #[getter]
    fn _is_readonly(&self) -> bool {
        self.view.key.write_refusal().is_some()
    }

    /// The same array, which nothing may write if `marked`.
    pub(super) fn _marked_readonly<'py>(&self, py: Python<'py>, marked: bool) -> PyResult<Bound<'py, Self>> {
        let mut array = self.sharing(py, self.view.clone());
        array.view.key.is_marked_readonly |= marked;
        array.into_object(py)
    }

    /// The same array, with `stream` as its stream.
    #[pyo3(signature = (stream=StreamArgument(None)))]
    fn bind<'py>(&self, py: Python<'py>, stream: StreamArgument) -> PyResult<Bound<'py, Self>> {
        Self { stream, ..self.sharing(py, self.view.clone()) }.into_object(py)
    }

    #[pyo3(signature = (*newshape, order="C"))]
    fn reshape<'py>(&self, newshape: &Bound<'py, PyTuple>, order: &str) -> PyResult<Bound<'py, Self>> {
        let shape = if newshape.len() == 1 { newshape.get_item(0)? } else { newshape.clone().into_any() };
        self.with_layout(newshape.py(), self.view.layout.reshaped(dims_of(&shape, "shape")?, self.order_named(order)?)?)
    }

    /// A flat view of a contiguous array.
    #[pyo3(signature = (order="C", stream=StreamArgument(None)))]
    fn ravel<'py>(&self, py: Python<'py>, order: &str, stream: StreamArgument) -> PyResult<Bound<'py, Self>> {
        let (layout, order) = (&self.view.layout, self.order_named(order)?);
        if !layout.is_contiguous(order) {
            return Err(PyNotImplementedError::new_err("ravel of an array that is not contiguous in that order"));
        }
        let flat = self.view.with_layout(layout.with_axes([(layout.size(), layout.itemsize)]));
        self.sharing(py, flat).on_stream(py, &stream).into_object(py)
    }

    #[pyo3(signature = (axis=None, stream=StreamArgument(None)))]
    fn squeeze<'py>(
        &self,
        py: Python<'py>,
        axis: Option<&Bound<'py, PyAny>>,
        stream: StreamArgument,
    ) -> PyResult<Bound<'py, Self>> {
        let (layout, rank) = (&self.view.layout, self.ndim() as i64);
        let squeezed = match axis.map(|axis| dims_of(axis, "axis")).transpose()? {
            None => layout.squeezed(),
            Some(axes) => {
                let axes: Dims = axes.iter().map(|&axis| if axis < 0 { axis + rank } else { axis }).collect();
                if axes.iter().any(|&axis| layout.shape.get(axis as usize) != Some(&1)) {
                    return Err(PyValueError::new_err(
                        "cannot select an axis to squeeze out which has size not equal to one",
                    ));
                }
                layout.with_axes(layout.axes().zip(0..).filter(|(_, axis)| !axes.contains(axis)).map(|(kept, _)| kept))
            }
        };
        self.sharing(py, self.view.with_layout(squeezed)).on_stream(py, &stream).into_object(py)
    }

    /// The same memory as elements of another dtype.
    fn view<'py>(&self, dtype: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let (py, dtype) = (dtype.py(), as_dtype(dtype)?);
        let element = Element::of(&dtype)?;
        let view = self.view.part(0, self.view.layout.reinterpreted(element.itemsize.into())?, element);
        Self { dtype: dtype.unbind(), ..self.sharing(py, view) }.into_object(py)
    }

    /// A transposed copy of a matrix, in C order. It is read-only, as a write would not reach this array.
    #[pyo3(signature = (axes=None))]
    fn transpose<'py>(this: &Bound<'py, Self>, axes: Option<&Bound<'py, PyAny>>) -> PyResult<Bound<'py, Self>> {
        let (py, array) = (this.py(), this.get());
        let axes = axes.map(|axes| dims_of(axes, "axes")).transpose()?;
        if axes.as_ref().is_some_and(|axes| axes.iter().copied().eq(0..array.ndim() as i64)) {
            return Ok(this.clone());
        }
        if array.ndim() != 2 {
            return Err(PyNotImplementedError::new_err("transposing a non-2D DeviceNDArray isn't supported"));
        }
        if let Some(axes) = axes.filter(|axes| axes[..] != [1, 0]) {
            return Err(PyValueError::new_err(format!("invalid axes list {}", show(&axes))));
        }
        let flipped = array.view.with_layout(array.view.layout.with_axes(array.view.layout.axes().rev()));
        let mut copy = transfer::packed(py, &array.sharing(py, flipped), &array.stream)?;
        copy.view.key.is_transposed_copy = true;
        copy.into_object(py)
    }

    #[getter(T)]
    fn transposed<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::transpose(this, None)
    }

    /// Views of `section` elements each, along a vector. The last may be shorter.
    #[pyo3(signature = (section, stream=StreamArgument(None)))]
    fn split<'py>(&self, py: Python<'py>, section: i64, stream: StreamArgument) -> PyResult<Bound<'py, PyAny>> {
        let layout = &self.view.layout;
        let (&[size], &[stride], 1..) = (&layout.shape[..], &layout.strides[..], section) else {
            return Err(PyValueError::new_err("split needs a 1-D array and a positive section size"));
        };
        let part = |start: i64| {
            let part = layout.with_axes([(section.min(size - start), stride)]);
            self.sharing(py, self.view.part(start * stride, part, self.view.key.element))
                .on_stream(py, &stream)
                .into_object(py)
        };
        let parts: Vec<_> = (0..size).step_by(section as usize).map(part).collect::<PyResult<_>>()?;
        Ok(parts.into_pyobject(py)?.try_iter()?.into_any())
    }

    /// A handle that pickles, and that another process opens with `with`.
    fn get_ipc_handle<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("keelback.cuda.cudadrv.ipc")?.call_method1("share_array", (this,))
    }

    #[pyo3(signature = (item, stream=StreamArgument(None)))]
    fn getitem<'py>(&self, item: &Bound<'py, PyAny>, stream: StreamArgument) -> PyResult<Bound<'py, PyAny>> {
        let (py, (part, is_element)) = (item.py(), self.select(item)?);
        let mut part = part.on_stream(py, &stream);
        if is_element && part.dtype.getattr(py, intern!(py, "names"))?.is_none(py) {
            return transfer::read(py, &part, &part.stream)?.get_item(());
        }
        part.view.key.is_record = is_element;
        Ok(part.into_object(py)?.into_any())
    }

    /// Assigns with NumPy's broadcasting and casting. With no stream, it waits for the assignment.
    #[pyo3(signature = (key, value, stream=StreamArgument(None)))]
    fn setitem(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>, stream: StreamArgument) -> PyResult<()> {
        transfer::assign(&self.select(key)?.0, value, stream.or(&self.stream))
    }

    fn __getitem__<'py>(&self, item: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.getitem(item, StreamArgument(None))
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.setitem(key, value, StreamArgument(None))
    }

    fn __len__(&self) -> PyResult<usize> {
        let extent = self.view.layout.shape.first().ok_or_else(|| PyTypeError::new_err("len() of unsized object"))?;
        Ok(*extent as usize)
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        if self.size() > 1 {
            return Err(PyValueError::new_err("The truth value of an array with more than one element is ambiguous"));
        }
        transfer::read(py, self, &self.stream)?.is_truthy()
    }

    /// Pickles by value, to the current device of whoever loads it.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyAny>,))> {
        let values = transfer::read(py, self, &self.stream)?;
        let values = if self.view.key.is_record { values.get_item(())? } else { values };
        Ok((py.import("keelback._native")?.getattr("to_device")?, (values,)))
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let (name, Self { view, dtype, .. }) = (this.get_type().name()?, this.get());
        Ok(format!("<{name} of shape {} and dtype {dtype} on {:?}>", show(&view.layout.shape), view.device))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.owner)
    }
}
