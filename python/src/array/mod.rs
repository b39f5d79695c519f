//! Device arrays, their exchange with other libraries, and arrays as kernel arguments.

mod arguments;
mod broadcast;
mod class;
mod cupy;
mod dlpack;
mod dtype;
mod host;
mod index;
mod interface;
mod layout;
mod opencl;
mod staging;
mod torch;
mod transfer;

use std::ops::Range;

use keelback_runtime::Device;
use pyo3::prelude::*;

pub(crate) use arguments::Arguments;
pub(crate) use class::DeviceArray;
pub(crate) use dtype::{Element, is_bfloat16};
pub(crate) use host::HostBuffer;
pub(crate) use layout::{Layout, Order};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("NOT_CONTIGUOUS", transfer::NOT_CONTIGUOUS)?;
    module.add_class::<DeviceArray>()?;
    module.add_class::<class::DeviceNDArray>()?;
    module.add_class::<class::DeviceRecord>()?;
    module.add_class::<arguments::ArgHint>()?;
    module.add_function(wrap_pyfunction!(broadcast::loop_views, module)?)?;
    module.add_function(wrap_pyfunction!(broadcast::may_overlap, module)?)?;
    module.add_function(wrap_pyfunction!(broadcast::apart_from, module)?)?;
    module.add_function(wrap_pyfunction!(staging::to_device_together, module)?)?;
    module.add_function(wrap_pyfunction!(arguments::hand_back, module)?)?;
    module.add_function(wrap_pyfunction!(dtype::bfloat16_dtype, module)?)?;
    opencl::register(module)?;
    module.add_function(wrap_pyfunction!(class::device_array, module)?)?;
    module.add_function(wrap_pyfunction!(class::array_layout, module)?)?;
    module.add_function(wrap_pyfunction!(transfer::to_device, module)?)?;
    module.add_function(wrap_pyfunction!(interface::from_cuda_array_interface, module)?)?;
    module.add_function(wrap_pyfunction!(interface::as_cuda_array, module)?)?;
    module.add_function(wrap_pyfunction!(dlpack::from_dlpack, module)?)
}

/// All that an array's type depends on, and whether a kernel may write it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ArrayKey {
    pub(crate) element: Element,
    pub(crate) rank: u8,
    pub(crate) order: Order,
    pub(crate) readonly: bool,
    /// Read-only too, but its type does not say so, as device functions whose signatures are silent must still take it.
    pub(crate) is_marked_readonly: bool,
    /// It is, or views, what `transpose` gave. Keelback writes none, but other libraries are not told, as some refuse to
    /// read what is read-only.
    pub(crate) is_transposed_copy: bool,
    /// One record, passed by address, and not an array of no dimensions.
    pub(crate) is_record: bool,
}

impl ArrayKey {
    pub(crate) fn is_readonly(self) -> bool {
        self.readonly || self.is_marked_readonly
    }

    /// Why it cannot be written, and what to do, if it cannot.
    pub(crate) fn write_refusal(self) -> Option<&'static str> {
        let copy = "`T` and `transpose` give a copy, so the write would not reach the original; swap the indices, or \
            take a copy to write to from keelback.cuda.kernels.transpose.transpose";
        let marked = "its owner marks it so, or it is a conjugated or negated view; write to a copy";
        if self.is_transposed_copy { Some(copy) } else { self.is_readonly().then_some(marked) }
    }
}

/// An array as a kernel sees it. It owns nothing.
#[derive(Debug, Clone)]
pub(crate) struct ArrayView {
    pub(crate) device: Device,
    /// Of the first element.
    pub(crate) address: u64,
    pub(crate) layout: Layout,
    pub(crate) key: ArrayKey,
}

impl ArrayView {
    fn new(device: Device, address: u64, layout: Layout, element: Element) -> Self {
        let (rank, order) = (layout.shape.len() as u8, layout.order());
        let key = ArrayKey {
            element,
            rank,
            order,
            readonly: false,
            is_marked_readonly: false,
            is_transposed_copy: false,
            is_record: false,
        };
        Self { device, address, layout, key }
    }

    fn bytes(&self) -> Range<u64> {
        self.layout.bytes_from(self.address)
    }

    /// Other elements of the same memory.
    fn part(&self, offset: i64, layout: Layout, element: Element) -> Self {
        let mut part = Self::new(self.device, self.address.wrapping_add_signed(offset), layout, element);
        (part.key.readonly, part.key.is_marked_readonly) = (self.key.readonly, self.key.is_marked_readonly);
        part.key.is_transposed_copy = self.key.is_transposed_copy;
        part
    }

    fn with_layout(&self, layout: Layout) -> Self {
        self.part(0, layout, self.key.element)
    }
}
