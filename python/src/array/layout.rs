//! Shapes and strides, with no memory behind them.

use std::ops::Range;

use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::{SmallVec, smallvec};

pub(crate) type Dims = SmallVec<[i64; 4]>;

/// NumPy's limit.
const MAX_RANK: usize = 64;

/// An array's layout as its type states it. An array that is both C and F is C.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    C,
    F,
    Strided,
}

impl Order {
    pub(crate) fn parse(letter: &str) -> PyResult<Order> {
        match letter {
            "C" => Ok(Order::C),
            "F" => Ok(Order::F),
            _ => Err(PyValueError::new_err(format!("the order must be 'C' or 'F', not '{letter}'"))),
        }
    }
}

/// An integer or a sequence of integers.
pub(crate) fn dims_of(object: &Bound<'_, PyAny>, what: &str) -> PyResult<Dims> {
    let integer = |item: &Bound<'_, PyAny>| {
        item.extract::<i64>().map_err(|error| match error.is_instance_of::<PyTypeError>(object.py()) {
            true => {
                PyTypeError::new_err(format!("{what} must be an integer or a sequence of integers, not {object:?}"))
            }
            false => error,
        })
    };
    match object.is_instance_of::<pyo3::types::PyInt>().then_some(()).map_or_else(|| object.try_iter().ok(), |()| None)
    {
        Some(items) => items.map(|item| integer(&item?)).collect(),
        None => Ok(smallvec![integer(object)?]),
    }
}

pub(crate) fn tuple<'py>(py: Python<'py>, dims: &[i64]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, dims)
}

/// As Python prints a tuple.
pub(crate) fn show(dims: &[i64]) -> String {
    let items: Vec<_> = dims.iter().map(i64::to_string).collect();
    format!("({}{})", items.join(", "), if dims.len() == 1 { "," } else { "" })
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) shape: Dims,
    /// In bytes.
    pub(crate) strides: Dims,
    pub(crate) itemsize: i64,
}

impl Layout {
    /// Checks what a user or another library gave, so that no later arithmetic on it can overflow.
    pub(crate) fn new(shape: Dims, strides: Option<Dims>, itemsize: i64, order: Order) -> PyResult<Self> {
        let refuse = |why: &str| Err(PyValueError::new_err(format!("invalid array of shape {}: {why}", show(&shape))));
        if shape.len() > MAX_RANK {
            return refuse("it has more than 64 dimensions");
        }
        if shape.iter().any(|&extent| extent < 0) {
            return refuse("negative dimensions are not allowed");
        }
        if shape.iter().try_fold(itemsize.max(1), |bytes, &extent| bytes.checked_mul(extent.max(1))).is_none() {
            return refuse("it is too big");
        }
        let Some(strides) = strides else { return Ok(Self::contiguous(shape, itemsize, order)) };
        if strides.len() != shape.len() {
            return refuse("strides must have one entry for each dimension");
        }
        let add_reach =
            |bytes: i64, (extent, stride): (&i64, &i64)| bytes.checked_add(extent.checked_mul(stride.checked_abs()?)?);
        if shape.iter().zip(&strides).try_fold(itemsize, add_reach).is_none() {
            return refuse("its strides are too big");
        }
        Ok(Self { shape, strides, itemsize })
    }

    pub(crate) fn contiguous(shape: Dims, itemsize: i64, order: Order) -> Self {
        let (mut strides, mut next): (Dims, _) = (smallvec![0; shape.len()], itemsize);
        for axis in fastest_first(shape.len(), order) {
            strides[axis] = next;
            next *= shape[axis].max(1);
        }
        Self { shape, strides, itemsize }
    }

    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub(crate) fn with_axes(&self, axes: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let (shape, strides) = axes.into_iter().unzip();
        Self { shape, strides, itemsize: self.itemsize }
    }

    pub(crate) fn size(&self) -> i64 {
        self.shape.iter().product()
    }

    pub(crate) fn nbytes(&self) -> usize {
        (self.size() * self.itemsize) as usize
    }

    /// The offsets of the lowest byte and of the one past the highest, from the first element.
    pub(crate) fn extents(&self) -> (i64, i64) {
        if self.size() == 0 {
            return (0, 0);
        }
        let reaches = self.axes().map(|(extent, stride)| (extent - 1) * stride);
        reaches.fold((0, self.itemsize), |(low, high), reach| (low + reach.min(0), high + reach.max(0)))
    }

    /// The same as addresses, given that of the first element.
    pub(crate) fn bytes_from(&self, address: u64) -> Range<u64> {
        let (low, high) = self.extents();
        address.wrapping_add_signed(low)..address.wrapping_add_signed(high)
    }

    /// False only if no two elements have a byte in common.
    pub(crate) fn may_overlap_itself(&self) -> bool {
        let mut axes: SmallVec<[_; 4]> = self.axes().filter(|&(extent, _)| extent > 1).collect();
        axes.sort_by_key(|(_, stride)| stride.abs());
        let widen =
            |span, &(extent, stride): &(i64, i64)| (stride.abs() >= span).then(|| span + (extent - 1) * stride.abs());
        self.size() > 0 && axes.iter().try_fold(self.itemsize, widen).is_none()
    }

    pub(crate) fn span(&self) -> usize {
        let (low, high) = self.extents();
        (high - low) as usize
    }

    /// By NumPy's rule: axes of one element do not count, and an empty array is contiguous.
    pub(crate) fn is_contiguous(&self, order: Order) -> bool {
        let mut axes = fastest_first(self.shape.len(), order).filter(|&axis| self.shape[axis] != 1);
        let step = |next, axis: usize| (self.strides[axis] == next).then(|| next * self.shape[axis]);
        self.size() == 0 || axes.try_fold(self.itemsize, step).is_some()
    }

    pub(crate) fn order(&self) -> Order {
        [Order::C, Order::F].into_iter().find(|&order| self.is_contiguous(order)).unwrap_or(Order::Strided)
    }

    /// Without the axes along which it is broadcast.
    pub(crate) fn core(&self) -> Self {
        self.with_axes(self.axes().map(|(extent, stride)| (if stride == 0 { extent.min(1) } else { extent }, stride)))
    }

    /// Whether its elements fill one range of memory, in C or F order, perhaps broadcast.
    pub(crate) fn is_dense(&self) -> bool {
        self.order() != Order::Strided || self.core().order() != Order::Strided
    }

    pub(crate) fn squeezed(&self) -> Self {
        self.with_axes(self.axes().filter(|&(extent, _)| extent != 1))
    }

    /// The same elements in another shape, in which one size may be -1. Never a copy.
    pub(crate) fn reshaped(&self, mut shape: Dims, order: Order) -> PyResult<Self> {
        let mismatch = format!("cannot reshape an array of size {} into shape {}", self.size(), show(&shape));
        if shape.iter().filter(|&&extent| extent < 0).count() > 1 {
            return Err(PyValueError::new_err("can only specify one unknown dimension"));
        }
        let known =
            shape.iter().filter(|&&extent| extent >= 0).try_fold(1i64, |size, &extent| size.checked_mul(extent));
        if let Some(unknown) = shape.iter_mut().find(|extent| **extent < 0) {
            let inferred = known.and_then(|known| self.size().checked_div(known));
            *unknown = inferred.ok_or_else(|| PyValueError::new_err(mismatch.clone()))?;
        }
        let mut result = Self::new(shape, None, self.itemsize, order)?;
        if result.size() != self.size() {
            return Err(PyValueError::new_err(mismatch));
        }
        if self.is_contiguous(order) {
            return Ok(result);
        }
        // Each new axis takes its elements from a run of old axes that step evenly through memory.
        let old = self.squeezed();
        let mut old_axes = fastest_first(old.shape.len(), order).map(|axis| (old.shape[axis], old.strides[axis]));
        let (mut left, mut stride) = (1, self.itemsize);
        for axis in fastest_first(result.shape.len(), order) {
            while left % result.shape[axis] != 0 {
                (left, stride) = match old_axes.next() {
                    Some(next) if left == 1 => next,
                    Some((extent, next)) if next == stride * left => (left * extent, stride),
                    _ => return Err(PyNotImplementedError::new_err("this reshape would require a copy")),
                };
            }
            result.strides[axis] = stride;
            (left, stride) = (left / result.shape[axis], stride * result.shape[axis]);
        }
        Ok(result)
    }

    /// The same bytes as elements of another size.
    pub(crate) fn reinterpreted(&self, itemsize: i64) -> PyResult<Self> {
        let mut result = Self { itemsize, ..self.clone() };
        if itemsize == self.itemsize {
            return Ok(result);
        }
        let last = self.axes().next_back().filter(|&(extent, stride)| stride == self.itemsize || extent <= 1);
        let Some((extent, _)) = last else {
            let message = "To change to a dtype of a different size, the last axis must be contiguous";
            return Err(PyValueError::new_err(message));
        };
        if (extent * self.itemsize).checked_rem(itemsize) != Some(0) {
            return Err(PyValueError::new_err(
                "When changing to a larger dtype, its size must be a divisor of the total size in bytes of the last \
                 axis of the array.",
            ));
        }
        let axis = self.shape.len() - 1;
        (result.shape[axis], result.strides[axis]) = (extent * self.itemsize / itemsize, itemsize);
        Ok(result)
    }

    /// Stretched to `shape` by NumPy's rule for the right side of an assignment.
    pub(crate) fn broadcast_to(&self, shape: &[i64]) -> PyResult<Self> {
        let (rank, target_rank) = (self.shape.len(), shape.len());
        let surplus = rank.saturating_sub(target_rank);
        if self.shape[..surplus].iter().any(|&extent| extent != 1) {
            return Err(PyValueError::new_err(format!("Can't assign {rank}-D array to {target_rank}-D self")));
        }
        let padded = std::iter::repeat_n((1, 0), target_rank.saturating_sub(rank)).chain(self.axes().skip(surplus));
        let stretch = |(axis, ((extent, stride), &wanted))| match extent {
            _ if extent == wanted => Ok((extent, stride)),
            1 => Ok((wanted, 0)),
            _ => Err(PyValueError::new_err(format!(
                "Can't copy sequence with size {extent} to array axis {axis} with dimension {wanted}"
            ))),
        };
        let axes: SmallVec<[_; 4]> = padded.zip(shape).enumerate().map(stretch).collect::<PyResult<_>>()?;
        Ok(self.with_axes(axes))
    }
}

fn fastest_first(rank: usize, order: Order) -> impl Iterator<Item = usize> {
    (0..rank).map(move |step| if order == Order::F { step } else { rank - 1 - step })
}
