//! The operands of a ufunc as its kernel sees them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::layout::Dims;
use super::staging::intersect;
use super::{DeviceArray, Layout, Order, transfer};
use crate::stream::StreamArgument;

/// Views of the arrays that all start with the same loop axes, as few as their strides allow and at least one.
///
/// Each array comes with the number of its last axes that are not looped over. The others are broadcast to `shape`.
#[pyfunction]
pub(super) fn loop_views<'py>(
    py: Python<'py>,
    operands: Vec<(Bound<'py, DeviceArray>, usize)>,
    shape: Vec<i64>,
) -> PyResult<Vec<Bound<'py, DeviceArray>>> {
    let stretch = |(array, core_rank): &(Bound<'py, DeviceArray>, usize)| {
        let layout = &array.get().view.layout;
        let outer = layout.shape.len().checked_sub(*core_rank);
        let outer = outer.ok_or_else(|| PyValueError::new_err("an operand has too few dimensions"))?;
        let whole: Dims = shape.iter().chain(&layout.shape[outer..]).copied().collect();
        layout.broadcast_to(&Layout::new(whole, None, layout.itemsize, Order::C)?.shape)
    };
    let layouts = operands.iter().map(stretch).collect::<PyResult<Vec<_>>>()?;

    // Each loop is its extent, and the axis whose stride it has.
    let mut loops: Vec<(i64, usize)> = Vec::new();
    for (axis, &extent) in shape.iter().enumerate().filter(|&(_, &extent)| extent != 1) {
        match loops.last_mut() {
            Some((size, outer)) if layouts.iter().all(|each| each.strides[*outer] == each.strides[axis] * extent) => {
                (*size, *outer) = (*size * extent, axis);
            }
            _ => loops.push((extent, axis)),
        }
    }
    let view = |((array, _), layout): (&(Bound<'py, DeviceArray>, usize), &Layout)| {
        let looped = loops.iter().map(|&(extent, axis)| (extent, layout.strides[axis]));
        let once = loops.is_empty().then_some((1, 0));
        array.get().with_layout(py, layout.with_axes(looped.chain(once).chain(layout.axes().skip(shape.len()))))
    };
    operands.iter().zip(&layouts).map(view).collect()
}

/// Whether the bytes from each array's lowest element to its highest have any in common.
#[pyfunction]
pub(super) fn may_overlap(a: &DeviceArray, b: &DeviceArray) -> bool {
    intersect(&a.view.bytes(), &b.view.bytes())
}

/// The operand, or a copy of it if writing one element of `out` could change another of it. Without `elementwise`, an
/// element's own counterpart counts too.
#[pyfunction]
#[pyo3(signature = (out, operand, stream, elementwise=true))]
pub(super) fn apart_from<'py>(
    out: &DeviceArray,
    operand: &Bound<'py, DeviceArray>,
    stream: StreamArgument,
    elementwise: bool,
) -> PyResult<Bound<'py, DeviceArray>> {
    let (py, written, read) = (operand.py(), &out.view, &operand.get().view);
    let is_in_step =
        written.address == read.address && written.layout == read.layout && !read.layout.may_overlap_itself();
    if elementwise && is_in_step || !may_overlap(out, operand.get()) {
        return Ok(operand.clone());
    }
    transfer::packed(py, operand.get(), &stream)?.into_object(py)
}
