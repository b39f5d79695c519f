//! Launching a loaded kernel, and modules of ready-made CUDA code.

use keelback_runtime::{Code, JitOptions, Kernel, LaunchConfig, Module, Stream, Waited};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::{Arguments, HostBuffer};
use crate::device::PyDevice;
use crate::errors::{OrRaise, waiting};
use crate::memory::{MemoryPointer, c_void_p};
use crate::stream::{self, StreamArgument};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyCodeModule>()?;
    module.add_class::<Function>()
}

/// Launches, and releases the GIL unless the call only queues work that cannot be waiting for it.
///
/// # Safety
/// As for [`Kernel::launch`].
#[inline]
pub(crate) unsafe fn launch(
    py: Python<'_>,
    kernel: &Kernel,
    config: &LaunchConfig,
    queue: &Stream,
    slots: &[u64],
) -> PyResult<()> {
    // SAFETY: the caller's promise.
    let run = || unsafe { kernel.launch(config, queue, slots) };
    if queue.device().is_asynchronous() && !stream::has_pending_callbacks() {
        run().or_raise(py)
    } else {
        waiting(py, run)
    }
}

/// PTX or a cubin, loaded on a GPU.
#[pyclass(frozen, name = "Module", module = "keelback.cuda.cudadrv.driver")]
pub(crate) struct PyCodeModule(pub(crate) Module);

#[pymethods]
impl PyCodeModule {
    #[new]
    fn new(py: Python<'_>, device: &PyDevice, image: &[u8]) -> PyResult<Self> {
        waiting(py, || device.0.load(Code::Cuda(image), &JitOptions::default())).map(Self)
    }

    #[getter]
    fn handle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.0.handle() as u64)
    }

    #[getter]
    fn info_log(&self) -> &str {
        self.0.log()
    }

    fn get_function(&self, py: Python<'_>, name: &str) -> PyResult<Function> {
        waiting(py, || self.0.kernel(name)).map(Function)
    }

    /// A global variable's memory, and its size in bytes.
    fn get_global_symbol(&self, py: Python<'_>, name: &str) -> PyResult<(MemoryPointer, usize)> {
        waiting(py, || self.0.global(name))
            .map(|memory| (memory.size(), memory))
            .map(|(size, memory)| (memory.into(), size))
    }
}

/// A kernel of a `Module`.
#[pyclass(frozen, module = "keelback.cuda.cudadrv.driver")]
struct Function(Kernel);

#[pymethods]
impl Function {
    #[getter]
    fn handle<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        c_void_p(py, self.0.handle() as u64)
    }

    fn active_blocks_per_multiprocessor(&self, py: Python<'_>, block_size: u32, shared_bytes: u32) -> PyResult<u32> {
        waiting(py, || self.0.active_blocks_per_multiprocessor(block_size, shared_bytes))
    }

    fn best_block_size(&self, py: Python<'_>, shared_bytes: u32, limit: u32) -> PyResult<(u32, u32)> {
        waiting(py, || self.0.best_block_size(shared_bytes, limit))
    }

    /// Launches with one argument for each of the kernel's parameters: an array of any kind, which is passed as its
    /// address, or a NumPy or ctypes scalar. As in C, nothing checks them against the kernel.
    #[pyo3(signature = (grid, block, *args, stream=StreamArgument(None), sharedmem=0))]
    fn launch(
        &self,
        grid: Vec<i64>,
        block: Vec<i64>,
        args: &Bound<'_, PyTuple>,
        stream: StreamArgument,
        sharedmem: u32,
    ) -> PyResult<()> {
        let py = args.py();
        let config = LaunchConfig::from_sizes(&grid, &block).or_raise(py)?.with_dynamic_shared_bytes(sharedmem);
        let mut arguments = Arguments::new(py, self.0.module().device(), &stream)?;
        let (mut slots, mut guests) = (vec![], vec![]);
        for object in args {
            let slot = arguments.array(&object)?.map_or_else(|| scalar(&object), |view| Ok(view.address))?;
            guests.resize(arguments.guest_count(), slots.len());
            slots.push(slot);
        }
        for (slot, view) in guests.into_iter().zip(arguments.place_guests(&[])?) {
            slots[slot] = view.map_or(slots[slot], |view| view.address);
        }
        crate::raised::check(py, arguments.queue().device(), Waited::NotYet(arguments.queue()))?;
        // SAFETY: the caller vouches for the arguments, as the documentation above says.
        unsafe { launch(py, &self.0, &config, arguments.queue(), &slots) }?;
        arguments.finish(|_| true)
    }
}

fn scalar(object: &Bound<'_, PyAny>) -> PyResult<u64> {
    let buffer =
        HostBuffer::of(object).ok().filter(|buffer| buffer.layout.shape.is_empty() && buffer.layout.itemsize <= 8);
    let wrong =
        || PyTypeError::new_err(format!("{object:?} is not an array, or a NumPy or ctypes scalar of up to 8 bytes"));
    let (buffer, mut bytes) = (buffer.ok_or_else(wrong)?, [0; 8]);
    // SAFETY: the buffer holds one item of at most 8 bytes.
    unsafe { bytes.as_mut_ptr().copy_from(buffer.address as *const u8, buffer.layout.itemsize as usize) };
    Ok(u64::from_le_bytes(bytes))
}
