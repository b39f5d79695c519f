//! What PyTorch's tensors hold beyond what DLPack and `__cuda_array_interface__` say of them.
//!
//! `z.conj()` and `z.conj().imag` share the memory of `z`, and carry a flag that conjugates or negates each element.

use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;

use super::{dtype, host};

#[inline]
pub(super) fn is_tensor(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    object.get_type().hasattr(intern!(object.py(), "resolve_neg"))
}

/// Whether the values of a tensor differ from those in its memory.
#[inline]
pub(super) fn is_lazy(tensor: &Bound<'_, PyAny>, may_be_complex: bool) -> PyResult<bool> {
    let has = |flag| tensor.call_method0(flag)?.is_truthy();
    Ok(has(intern!(tensor.py(), "is_neg"))? || may_be_complex && has(intern!(tensor.py(), "is_conj"))?)
}

/// A copy that holds the values of a lazy tensor. `None` for all other objects.
pub(super) fn resolved<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let resolve = || object.call_method0("resolve_conj")?.call_method0("resolve_neg");
    (is_tensor(object)? && is_lazy(object, true)?).then(resolve).transpose()
}

/// For callers that promise to share the object's memory.
pub(super) fn refuse_lazy(object: &Bound<'_, PyAny>) -> PyResult<()> {
    if is_tensor(object)? && is_lazy(object, true)? {
        return Err(PyBufferError::new_err(
            "the tensor is a conjugated or negated view, whose memory holds other values; copy it with \
             resolve_conj().resolve_neg() or cuda.to_device",
        ));
    }
    Ok(())
}

/// A NumPy array on the memory of an object that DLPack places on the host.
pub(super) fn on_host<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let share = |object| host::numpy(py)?.call_method1("from_dlpack", (object,));
    if !is_tensor(object)? || !dtype::holds_bfloat16(object)? {
        return share(object.clone());
    }
    // NumPy does not import this type.
    let bits = object.call_method1("view", (py.import("torch")?.getattr("int16")?,))?;
    share(bits)?.call_method1("view", (dtype::bfloat16_dtype(py)?,))
}
