//! CuPy's arrays by their attributes, which takes a fraction of the time that `__cuda_array_interface__` does.

use keelback_runtime::{Device, Target};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};

use super::layout::Dims;
use super::{ArrayView, Element, Layout, Order};
use crate::device;

/// `cupy.ndarray` and `cupy.cuda.get_current_stream`.
static CUPY: PyOnceLock<(Py<PyAny>, Py<PyAny>)> = PyOnceLock::new();

/// Shows this module the class of an array that has come the slow way.
pub(super) fn notice(class: &Bound<'_, PyType>) -> PyResult<()> {
    let py = class.py();
    if CUPY.get(py).is_none() && class.module()? == "cupy" && device::current(py)?.target() == Target::Cuda {
        let cupy = py.import("cupy")?;
        let current_stream = cupy.getattr("cuda")?.getattr("get_current_stream")?;
        _ = CUPY.set(py, (cupy.getattr("ndarray")?.unbind(), current_stream.unbind()));
    }
    Ok(())
}

/// The stream that one of CuPy's arrays names in its description. The array does not keep it alive.
pub(super) fn stream_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = object.py();
    notice(&object.get_type())?;
    let Some((class, current_stream)) = CUPY.get(py) else { return Ok(None) };
    object.is_instance(class.bind(py))?.then(|| current_stream.bind(py).call0()).transpose()
}

/// The array, and the stream that CuPy is working on unless that is `known` for its device. `None` for all but CuPy's
/// own class.
#[inline]
pub(super) fn describe(
    object: &Bound<'_, PyAny>,
    known: Option<Device>,
) -> PyResult<Option<(ArrayView, Option<usize>)>> {
    let py = object.py();
    let Some((_, current_stream)) = CUPY.get(py).filter(|(class, _)| object.get_type().is(class)) else {
        return Ok(None);
    };
    let dims = |name| -> PyResult<Dims> {
        object.getattr(name)?.cast::<PyTuple>()?.iter_borrowed().map(|item| item.extract()).collect()
    };
    let element = Element::of(&object.getattr(intern!(py, "dtype"))?)?;
    let (shape, strides) = (dims(intern!(py, "shape"))?, dims(intern!(py, "strides"))?);
    let layout = Layout::new(shape, Some(strides), element.itemsize.into(), Order::C)?;
    let address = object.getattr(intern!(py, "data"))?.getattr(intern!(py, "ptr"))?.extract()?;
    // The stream is of the current device, wherever the memory is.
    let (device, stream) =
        (device::current(py)?, || current_stream.bind(py).call0()?.getattr(intern!(py, "ptr"))?.extract());
    Ok(Some((ArrayView::new(device, address, layout, element), (known != Some(device)).then(stream).transpose()?)))
}
