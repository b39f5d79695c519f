//! The process's target, and each thread's device.

use std::cell::Cell;
use std::sync::OnceLock;

use keelback_runtime::cuda::{self, Gpu};
use keelback_runtime::opencl::{Accelerator, DeviceKind};
use keelback_runtime::{Choice, Device, Target, Waited, choose_target};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::{self, OrRaise, waiting};
use crate::{config, memory, raised, stream};

static DEVICES: OnceLock<&'static [Device]> = OnceLock::new();

thread_local! {
    static SELECTED: Cell<Option<Device>> = const { Cell::new(None) };
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    keelback_runtime::cpu::set_interrupt_check(errors::is_interrupted);
    module.add_class::<PyDevice>()?;
    module.add_function(wrap_pyfunction!(target_notice, module)?)?;
    module.add_function(wrap_pyfunction!(all_devices, module)?)?;
    module.add_function(wrap_pyfunction!(current_device, module)?)?;
    module.add_function(wrap_pyfunction!(selected_device, module)?)?;
    module.add_function(wrap_pyfunction!(deselect_device, module)?)?;
    module.add_function(wrap_pyfunction!(driver_version, module)?)?;
    module.add_function(wrap_pyfunction!(synchronize, module)?)
}

fn choose(py: Python<'_>) -> PyResult<Choice> {
    let simulating = config::is_set(py, "ENABLE_CUDASIM")?;
    let named_cpu = std::env::var("KEELBACK_TARGET").is_ok_and(|name| matches!(name.parse(), Ok(Target::Cpu)));
    if !simulating && !named_cpu && config::is_set(py, "DISABLE_CUDA")? {
        let message = "CUDA is disabled due to setting NUMBA_DISABLE_CUDA=1 in the environment";
        return Err(errors::exception(py, "CudaSupportError", (message,)));
    }
    waiting(py, || choose_target(simulating.then_some("cpu")))
}

/// The devices of the target, which the first call settles for the life of the process.
#[inline]
pub(crate) fn devices(py: Python<'_>) -> PyResult<&'static [Device]> {
    DEVICES.get().map_or_else(|| start(py), |devices| Ok(*devices))
}

/// The devices, or none if nothing has asked for them yet.
pub(crate) fn started() -> &'static [Device] {
    DEVICES.get().copied().unwrap_or_default()
}

#[cold]
fn start(py: Python<'_>) -> PyResult<&'static [Device]> {
    let choice = choose(py)?;
    let devices = choice.target.devices().or_raise(py)?;
    if config::is_set(py, "CUDA_PER_THREAD_DEFAULT_STREAM")? {
        stream::use_per_thread_default();
    }
    if config::setting(py, "CUDA_MEMORY_MANAGER")?.ne("default")? {
        memory::use_memory_manager();
    }
    if DEVICES.set(devices).is_ok()
        && let Some(notice) = choice.notice
    {
        let stderr = py.import("sys")?.getattr("stderr")?;
        // A program with no standard error still runs.
        _ = stderr.call_method1("write", (format!("keelback: {notice}\n"),));
    }
    Ok(devices)
}

/// The calling thread's device. With several GPUs it follows the driver, so other libraries can switch it too.
#[inline]
pub(crate) fn current(py: Python<'_>) -> PyResult<Device> {
    let devices = devices(py)?;
    let followed = if devices.len() > 1 && devices[0].target() == Target::Cuda { Gpu::current() } else { None };
    let device = followed.or(SELECTED.get()).unwrap_or(devices[0]);
    SELECTED.set(Some(device));
    Ok(device)
}

/// Why the CPU would stand in for a GPU, or `None` when there is a GPU or a target was chosen. Prints nothing.
#[pyfunction]
fn target_notice(py: Python<'_>) -> PyResult<Option<String>> {
    Ok(choose(py)?.notice)
}

#[pyfunction]
fn all_devices(py: Python<'_>) -> PyResult<Vec<PyDevice>> {
    Ok(devices(py)?.iter().copied().map(PyDevice).collect())
}

#[pyfunction]
fn current_device(py: Python<'_>) -> PyResult<PyDevice> {
    current(py).map(PyDevice)
}

/// The device that this thread last used or selected.
#[pyfunction]
fn selected_device() -> Option<PyDevice> {
    SELECTED.get().map(PyDevice)
}

#[pyfunction]
fn deselect_device() {
    if SELECTED.take().is_some_and(|device| device.info().ordinal > 0) {
        Gpu::clear_current();
    }
}

#[pyfunction]
fn driver_version(py: Python<'_>) -> PyResult<(u32, u32)> {
    waiting(py, cuda::driver_version)
}

/// Waits for all work on the current device.
#[pyfunction]
fn synchronize(py: Python<'_>) -> PyResult<()> {
    PyDevice(current(py)?).synchronize(py)
}

/// What `cudadrv.driver.Device` and `Context` are built on.
#[pyclass(frozen, name = "Device", module = "keelback._native")]
pub(crate) struct PyDevice(pub(crate) Device);

impl PyDevice {
    fn gpu(&self) -> Option<&'static Gpu> {
        Gpu::of(self.0).ok()
    }
}

#[pymethods]
impl PyDevice {
    #[getter]
    fn target(&self) -> &'static str {
        self.0.target().name()
    }

    /// Whether it runs a block's threads one after another: the CPU target's does, and so do OpenCL's CPU devices.
    #[getter]
    fn is_cpu(&self) -> bool {
        self.0.target() == Target::Cpu
            || Accelerator::of(self.0).is_ok_and(|it| it.description().kind == DeviceKind::Cpu)
    }

    #[getter]
    fn ordinal(&self) -> usize {
        self.0.info().ordinal
    }

    #[getter]
    fn name(&self) -> &'static str {
        &self.0.info().name
    }

    #[getter]
    fn uuid<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.info().uuid)
    }

    #[getter]
    fn compute_capability(&self) -> (u32, u32) {
        self.0.info().compute_capability
    }

    /// A `CU_DEVICE_ATTRIBUTE_` by the rest of its name. Other targets answer for what has a meaning there.
    fn attribute(&self, py: Python<'_>, name: &str) -> PyResult<Option<i64>> {
        if let Some(gpu) = self.gpu() {
            return Ok(gpu.attribute(name).or_raise(py)?.map(i64::from));
        }
        let (info, limits) = (self.0.info(), self.0.info().limits);
        let axis = |prefix| ["X", "Y", "Z"].iter().position(|axis| name.strip_prefix(prefix) == Some(axis));
        let value = match name {
            "MULTIPROCESSOR_COUNT" => info.multiprocessors,
            "COMPUTE_CAPABILITY_MAJOR" => info.compute_capability.0,
            "COMPUTE_CAPABILITY_MINOR" => info.compute_capability.1,
            "MAX_THREADS_PER_BLOCK" => limits.threads_per_block,
            "MAX_THREADS_PER_MULTIPROCESSOR" => 2 * limits.threads_per_block,
            "MAX_SHARED_MEMORY_PER_BLOCK" => 48 * 1024,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN" | "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR" => {
                limits.shared_bytes_per_block
            }
            "TOTAL_CONSTANT_MEMORY" | "MAX_REGISTERS_PER_BLOCK" | "MAX_REGISTERS_PER_MULTIPROCESSOR" => 64 * 1024,
            "WARP_SIZE" => 32,
            "CAN_MAP_HOST_MEMORY" | "MANAGED_MEMORY" | "UNIFIED_ADDRESSING" | "COOPERATIVE_LAUNCH" | "INTEGRATED" => 1,
            "CONCURRENT_KERNELS" | "CONCURRENT_MANAGED_ACCESS" | "GPU_OVERLAP" | "ASYNC_ENGINE_COUNT" => 1,
            "PCI_BUS_ID" | "PCI_DEVICE_ID" | "PCI_DOMAIN_ID" | "KERNEL_EXEC_TIMEOUT" | "COMPUTE_MODE" => 0,
            "ECC_ENABLED" | "TCC_DRIVER" | "MULTI_GPU_BOARD" | "RESERVED_SHARED_MEMORY_PER_BLOCK" => 0,
            "MAX_BLOCKS_PER_MULTIPROCESSOR" => 32,
            "MAX_PITCH" => i32::MAX as u32,
            // Nominal figures, as programs divide by them to size their work.
            "CLOCK_RATE" | "MEMORY_CLOCK_RATE" => 1_000_000,
            "GLOBAL_MEMORY_BUS_WIDTH" => 64,
            "L2_CACHE_SIZE" => 1 << 20,
            "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO" => 2,
            "TEXTURE_ALIGNMENT" => 256,
            _ => match (axis("MAX_GRID_DIM_"), axis("MAX_BLOCK_DIM_")) {
                (Some(axis), _) => limits.grid[axis],
                (_, Some(axis)) => limits.block[axis],
                _ => return Ok(None),
            },
        };
        Ok(Some(value.into()))
    }

    /// Makes this the calling thread's device, and returns its `CUcontext` (zero on other targets).
    fn select(&self, py: Python<'_>) -> PyResult<usize> {
        let context = self.gpu().map(|gpu| waiting(py, || gpu.make_current().and_then(|()| gpu.context())));
        let context = context.transpose()?.unwrap_or(0);
        SELECTED.set(Some(self.0));
        Ok(context)
    }

    /// Free and total bytes. What the pool holds for reuse counts as free.
    fn memory_usage(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        let (usage, pool) = (waiting(py, || self.0.memory_usage())?, self.0.pool_statistics());
        Ok(((usage.free + pool.spare_bytes).min(usage.total), usage.total))
    }

    /// Spare bytes, queued bytes and queued items.
    fn pool_statistics(&self) -> (usize, usize, usize) {
        let pool = self.0.pool_statistics();
        (pool.spare_bytes, pool.queued_bytes, pool.queued_items)
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        waiting(py, || self.0.synchronize())?;
        stream::release_finished(py);
        raised::check(py, self.0, Waited::Device)
    }

    fn trim(&self, py: Python<'_>) -> PyResult<()> {
        self.synchronize(py)?;
        waiting(py, || self.0.trim())
    }

    fn defer_cleanup(&self) {
        self.0.defer_cleanup();
    }

    fn resume_cleanup(&self) {
        self.0.resume_cleanup();
    }

    fn can_access_peer(&self, py: Python<'_>, peer: &PyDevice) -> PyResult<bool> {
        self.gpu().zip(peer.gpu()).map_or(Ok(false), |(gpu, peer)| gpu.can_access_peer(peer).or_raise(py))
    }

    fn enable_peer_access(&self, py: Python<'_>, peer: &PyDevice) -> PyResult<()> {
        waiting(py, || Gpu::of(self.0)?.enable_peer_access(Gpu::of(peer.0)?))
    }

    fn set_profiling(&self, py: Python<'_>, on: bool) -> PyResult<()> {
        self.gpu().map_or(Ok(()), |gpu| waiting(py, || gpu.set_profiling(on)))
    }
}
