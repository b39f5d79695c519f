//! Arrays in host memory.

use std::ops::Range;

use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use super::layout::{Dims, Layout, Order};

pub(super) fn numpy(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}

pub(super) fn ndarray_type(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "numpy", "ndarray")
}

/// Whether `object` is one element of a structured array.
pub(super) fn is_record(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    object.get_type().is_subclass(CLASS.import(object.py(), "numpy", "void")?)
}

/// Where an object with the buffer protocol keeps its elements. Valid while that object lives and is not resized.
#[derive(Clone)]
pub(crate) struct HostBuffer {
    pub(crate) address: u64,
    pub(crate) layout: Layout,
    pub(crate) readonly: bool,
}

impl HostBuffer {
    pub(crate) fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut view = ffi::Py_buffer::new();
        // No format is asked for, because NumPy has none for dates and for some records.
        // SAFETY: a filled view has `ndim` entries in each list that is not null, and is released once.
        unsafe {
            if ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut view, ffi::PyBUF_STRIDES) != 0 {
                return Err(PyErr::fetch(object.py()));
            }
            let list = |items: *mut isize| -> Option<Dims> {
                (!items.is_null()).then(|| (0..view.ndim as usize).map(|axis| *items.add(axis) as i64).collect())
            };
            let (shape, strides) = (list(view.shape).unwrap_or_default(), list(view.strides));
            let (address, itemsize, readonly) = (view.buf as u64, view.itemsize as i64, view.readonly != 0);
            ffi::PyBuffer_Release(&raw mut view);
            Ok(Self { address, layout: Layout::new(shape, strides, itemsize, Order::C)?, readonly })
        }
    }

    pub(crate) fn bytes(&self) -> Range<u64> {
        self.layout.bytes_from(self.address)
    }

    pub(crate) fn check_writable(&self) -> PyResult<()> {
        if self.readonly { Err(PyValueError::new_err("the destination on the host is read-only")) } else { Ok(()) }
    }
}
