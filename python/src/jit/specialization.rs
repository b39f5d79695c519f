//! A function compiled for one signature, and its code on each device.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use keelback::jit::{Generated, Role, Typed, Write};
use keelback::{Program, Stage};
use keelback_dialects::{FunctionOptions, Signature, Ty, kern};
use keelback_runtime::{Device, KernelAttributes, LaunchConfig, Stream, Target};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::variants::Chooser;
use super::{generate, typing};
use crate::array::DeviceArray;
use crate::errors::waiting;
use crate::ir::module::PyIrModule;
use crate::launch::PyCodeModule;
use crate::live::Live;
use crate::raised::Wording;
use crate::{config, device, link, types};

/// The values of a dispatcher's `overloads`.
#[pyclass(frozen, weakref, module = "keelback.cuda.dispatcher")]
pub(super) struct Specialization {
    pub(super) typed: Typed,
    is_kernel: bool,
    links: Py<PyList>,
    pub(super) links_are_cooperative: bool,
    exceptions: Py<PyDict>,
    codes: Py<PyList>,
    /// The device arrays that it names, which each launch passes after its arguments.
    pub(super) captured: Vec<Py<DeviceArray>>,
    /// By the device's ordinal. Code is generated when it is first needed.
    loaded: Box<[PyOnceLock<Loaded>]>,
    /// By the device's ordinal too. `None` for a kernel that has only its general code.
    choosers: Box<[PyOnceLock<Option<Chooser>>]>,
    /// How often generating it was saved by the disk cache, and how often not.
    cache_outcomes: [AtomicU32; 2],
    /// Whether the next launch is to be written as a bundle.
    pub(super) wants_bundle: AtomicBool,
}

pub(super) struct Loaded {
    pub(super) program: Program,
    /// What `forall` uses without dynamic shared memory; zero until it asks.
    best_block_size: AtomicU32,
    /// With `launch_bounds`, which only CUDA's code carries in itself.
    max_threads: u32,
}

impl Loaded {
    fn best_block_size(&self, py: Python<'_>, shared_bytes: u32) -> PyResult<u32> {
        let known = self.best_block_size.load(Relaxed);
        if shared_bytes == 0 && known > 0 {
            return Ok(known);
        }
        let in_all = self.shared_bytes(shared_bytes);
        let (_, size) = waiting(py, || self.program.kernel().best_block_size(in_all, self.max_threads))?;
        if shared_bytes == 0 {
            self.best_block_size.store(size, Relaxed);
        }
        Ok(size.max(1))
    }

    /// The dynamic shared memory of a launch for which the user asks for so much.
    fn shared_bytes(&self, asked: u32) -> u32 {
        let config = LaunchConfig::new([1; 3], [1; 3]).with_dynamic_shared_bytes(asked);
        self.program.configure(config).dynamic_shared_bytes
    }
}

impl Specialization {
    pub(super) fn new(
        function: &Bound<'_, PyAny>,
        keywords: &Bound<'_, PyDict>,
        signature: &Signature,
        is_kernel: bool,
    ) -> PyResult<Self> {
        let devices = device::devices(function.py())?;
        let kernel = if keelback_runtime::wants_checks() { Role::Checked } else { Role::Kernel };
        let role = if is_kernel { kernel } else { Role::Device("numba", None) };
        let (typed, reached) = typing::infer(function, keywords, signature, role, Some(devices[0].target().name()))?;
        dump(function, &typed, devices[0])?;
        Ok(Specialization {
            typed,
            is_kernel,
            links: reached.links.unbind(),
            links_are_cooperative: reached.cooperative,
            exceptions: reached.exceptions.unbind(),
            codes: reached.codes.unbind(),
            captured: reached.captured,
            loaded: devices.iter().map(|_| PyOnceLock::new()).collect(),
            choosers: devices.iter().map(|_| PyOnceLock::new()).collect(),
            cache_outcomes: Default::default(),
            wants_bundle: super::debug::bundle_folder().is_some().into(),
        })
    }

    /// The code that serves every launch on `device`. Threads that need it at once wait for the first.
    #[inline]
    pub(super) fn on<'s>(this: &'s Bound<'_, Self>, device: Device) -> PyResult<&'s Loaded> {
        this.get().loaded[device.info().ordinal].get_or_try_init(this.py(), || Self::load(this, device))
    }

    /// The fastest code that is right for one launch, and the lap if that is to be timed.
    #[inline]
    pub(super) fn for_launch<'s: 'q, 'q>(
        this: &'s Bound<'_, Self>,
        launch @ (_, _, queue): (&LaunchConfig, &[u64], &'q Stream),
    ) -> PyResult<(&'s Program, Option<keelback::jit::Lap<'q>>)> {
        let (py, own, device) = (this.py(), this.get(), queue.device());
        let make = || Chooser::new(py, &own.typed, device);
        if let Some(chooser) = own.choosers[device.info().ordinal].get_or_try_init(py, make)?
            && let Some(variant) = chooser.choose(py, launch, |generated| own.take_note(py, generated))?
        {
            let (variant, lap) = chooser.with_trial(variant, launch);
            return Ok((variant.program(), lap));
        }
        Ok((&Self::on(this, device)?.program, None))
    }

    /// The size of `forall`'s blocks.
    #[inline]
    pub(super) fn block_size(this: &Bound<'_, Self>, device: Device, tasks: i64, shared_bytes: u32) -> PyResult<u32> {
        let usual = this.get().typed.usual_block_size(device, tasks, shared_bytes);
        usual.map_or_else(|| Self::on(this, device)?.best_block_size(this.py(), shared_bytes), Ok)
    }

    fn take_note(&self, py: Python<'_>, generated: &Generated) -> PyResult<()> {
        self.cache_outcomes[usize::from(!generated.was_cached)].fetch_add(1, Relaxed);
        generate::warn(py, generated)
    }

    #[cold]
    fn load(this: &Bound<'_, Self>, device: Device) -> PyResult<Loaded> {
        let (py, Self { typed, links, is_kernel, .. }) = (this.py(), this.get());
        if !is_kernel {
            return Err(PyRuntimeError::new_err("Cannot compile a device function as a kernel"));
        }
        let inputs = links.bind(py).iter().map(|item| link::input(&item)).collect::<PyResult<_>>()?;
        let generator = generate::generator(py, typed, inputs, device)?;
        let generated = py
            .detach(|| generator.generate(typed.module.clone()))
            .map_err(|failure| generate::exception(py, failure))?;
        this.get().take_note(py, &generated)?;
        let program = waiting(py, || generator.load(&generated))?;
        if !links.bind(py).is_empty() {
            let module = PyCodeModule(program.kernel().module().clone());
            py.import("keelback.cuda.cudadrv.linkable_code")?.call_method1("set_up", (links, module, this))?;
        }
        let max_threads = typed.max_threads().min(program.kernel().attributes().max_threads_per_block);
        Ok(Loaded { program, best_block_size: AtomicU32::new(0), max_threads })
    }

    fn here<'s>(this: &'s Bound<'_, Self>) -> PyResult<&'s Loaded> {
        Self::on(this, device::current(this.py())?)
    }

    fn arch(&self, py: Python<'_>) -> PyResult<keelback::codegen::cuda::Arch> {
        generate::arch_of(py, device::current(py)?, &self.typed, !self.links.bind(py).is_empty())
    }

    fn attributes(this: &Bound<'_, Self>) -> PyResult<KernelAttributes> {
        Ok(Self::here(this)?.program.kernel().attributes())
    }

    pub(super) fn wording(&self, py: Python<'_>) -> Wording {
        let entry = kern::entry_function(&self.typed.module);
        let options = entry.map(|entry| FunctionOptions::read(&self.typed.module, entry)).unwrap_or_default();
        let as_numba = options.debug && !options.checked;
        Wording { classes: self.exceptions.clone_ref(py), codes: self.codes.clone_ref(py), as_numba }
    }
}

/// Prints the stages that Numba's `DUMP_` settings ask for.
fn dump(function: &Bound<'_, PyAny>, typed: &Typed, device: Device) -> PyResult<()> {
    const STAGES: [(&[&str], Stage); 5] = [
        (&["DUMP_IR", "DUMP_CFG"], Stage::Py),
        (&["DUMP_SSA"], Stage::Ssa),
        (&["ANNOTATE"], Stage::Typed),
        (&["DUMP_LLVM", "DUMP_OPTIMIZED"], Stage::Llvm),
        (&["DUMP_ASSEMBLY"], Stage::Ptx),
    ];
    let py = function.py();
    for (settings, stage) in STAGES {
        if settings.iter().map(|name| config::is_set(py, name)).collect::<PyResult<Vec<_>>>()?.contains(&true) {
            let code = emit(py, typed, stage, "cuda", generate::arch_of(py, device, typed, false)?)?;
            let text =
                format!("// ----- {} {}, at stage {stage}\n{code}", function.getattr("__name__")?, typed.signature);
            py.import("builtins")?.call_method1("print", (text,))?;
        }
    }
    Ok(())
}

/// The code at a stage from `typed` on, for any target: text, or bytes for a cubin or LTO-IR.
pub(super) fn emit<'py>(
    py: Python<'py>,
    typed: &Typed,
    stage: Stage,
    target: &str,
    arch: keelback::codegen::cuda::Arch,
) -> PyResult<Bound<'py, PyAny>> {
    let code = py.detach(|| typed.emit(stage, &typed.options_for(target, arch), &mut Live::new()));
    let code = code.map_err(|error| typing::exception(py, &error, None))?;
    if stage.is_text() {
        String::from_utf8_lossy(&code).into_bound_py_any(py)
    } else {
        Ok(PyBytes::new(py, &code).into_any())
    }
}

pub(super) fn signature_object<'py>(py: Python<'py>, signature: &Signature) -> PyResult<Bound<'py, PyAny>> {
    let result = signature.result.as_ref().map(|result| types::to_object(py, result)).transpose()?;
    let mut parts = vec![result.into_bound_py_any(py)?];
    parts.extend(types::to_objects(py, &signature.arguments)?);
    py.import("keelback._types")?.call_method1("signature", PyTuple::new(py, parts)?)
}

#[pymethods]
impl Specialization {
    #[getter]
    fn signature<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        signature_object(py, &self.typed.stated_signature())
    }

    #[getter]
    fn argument_types<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        types::to_objects(py, &self.typed.stated_signature().arguments)
    }

    /// For each argument that is an array, the most that the function does to it: `store`, `atomic`, `unknown` or `None`.
    #[getter]
    fn _writes(&self) -> Vec<Option<&'static str>> {
        let write = |position: &mut usize, ty: &Ty| {
            let first = std::mem::replace(position, *position + ty.part_count());
            Some(ty.as_array().and_then(|_| Write::through(&self.typed.module, first).name()))
        };
        self.typed.stated_signature().arguments.iter().scan(0, write).collect()
    }

    /// How often the disk cache had the code, and how often it did not.
    #[getter]
    fn cache_outcomes(&self) -> [u32; 2] {
        self.cache_outcomes.each_ref().map(|count| count.load(Relaxed))
    }

    /// What has been compiled for the facts of launches on the current device, the hot variants first.
    #[getter]
    fn variants<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let chooser = self.choosers[device::current(py)?.info().ordinal].get(py);
        chooser.and_then(Option::as_ref).map_or(Ok(vec![]), |chooser| chooser.describe(py))
    }

    /// The code at `stage`. `ptx`, `nvvm` and `ltoir` are always CUDA's, and so is any stage if `cuda` is set.
    #[pyo3(signature = (stage, cuda=false, cc=None))]
    fn inspect_ir<'py>(
        &self,
        py: Python<'py>,
        stage: &str,
        cuda: bool,
        cc: Option<generate::Capability>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let target =
            if cuda || matches!(stage, "ptx" | "nvvm" | "ltoir") { "cuda" } else { &self.typed.options.target };
        let arch = cc.map_or_else(|| self.arch(py), |cc| generate::arch_for(py, cc))?;
        emit(py, &self.typed, stage.parse().map_err(PyValueError::new_err)?, target, arch)
    }

    /// A copy of the general code at a stage up to `mlir`, for its own target unless another is named.
    #[pyo3(signature = (stage, target=None))]
    fn module(&self, py: Python<'_>, stage: &str, target: Option<&str>) -> PyResult<PyIrModule> {
        let stage: Stage = stage.parse().map_err(PyValueError::new_err)?;
        if stage > Stage::Mlir {
            return Err(PyValueError::new_err(format!("stage '{stage}' is no module; `inspect_ir` gives its text")));
        }
        let options = super::debug::options_for(py, &self.typed, target.unwrap_or(&self.typed.options.target))?;
        let module = py.detach(|| self.typed.module_at(stage, &options, &mut Live::new()));
        PyIrModule::new(module.map_err(|error| typing::exception(py, &error, None))?, &options.target)
    }

    fn inspect_llvm<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.inspect_ir(py, "llvm", true, None)
    }

    #[pyo3(signature = (cc=None))]
    fn inspect_asm<'py>(&self, py: Python<'py>, cc: Option<generate::Capability>) -> PyResult<Bound<'py, PyAny>> {
        self.inspect_ir(py, "ptx", true, cc)
    }

    /// The PTX once nvJitLink has optimised it together with the CUDA C and LTO-IR that are linked.
    fn inspect_lto_ptx(&self, py: Python<'_>) -> PyResult<String> {
        let links = self.links.bind(py).iter().map(|item| link::input(&item)).collect::<PyResult<Vec<_>>>()?;
        let arch = self.arch(py)?;
        link::search_python_path(py)?;
        py.detach(|| self.typed.lto_ptx(links, arch)).map_err(|failure| generate::exception(py, failure))
    }

    /// Loads the code on the current device now, and not at its first launch.
    fn bind(this: &Bound<'_, Self>) -> PyResult<()> {
        Self::here(this).map(drop)
    }

    /// The kernel's name in its PTX.
    #[getter]
    fn entry_name(this: &Bound<'_, Self>) -> PyResult<String> {
        let loaded = &Self::here(this)?.program.info().entry;
        if device::current(this.py())?.target() == Target::Cuda {
            return Ok(loaded.clone());
        }
        let ptx = this.get().inspect_asm(this.py(), None)?.to_string();
        let named = ptx.lines().find_map(|line| Some(line.strip_prefix(".visible .entry ")?.split_once('(')?.0));
        Ok(named.unwrap_or(loaded).into())
    }

    /// Whether the kernel uses its grid's group. Only synchronizing it limits the size of a launch.
    #[getter]
    fn cooperative(&self) -> bool {
        self.links_are_cooperative || self.typed.uses_grid_group()
    }

    #[getter]
    fn regs_per_thread(this: &Bound<'_, Self>) -> PyResult<u32> {
        Ok(Self::attributes(this)?.registers_per_thread)
    }

    #[getter]
    fn const_mem_size(this: &Bound<'_, Self>) -> PyResult<u32> {
        Ok(Self::attributes(this)?.constant_bytes)
    }

    #[getter]
    fn shared_mem_per_block(this: &Bound<'_, Self>) -> PyResult<u32> {
        Ok(Self::attributes(this)?.static_shared_bytes + Self::here(this)?.shared_bytes(0))
    }

    #[getter]
    fn local_mem_per_thread(this: &Bound<'_, Self>) -> PyResult<u32> {
        Ok(Self::attributes(this)?.local_bytes_per_thread)
    }

    #[getter]
    fn max_threads_per_block(this: &Bound<'_, Self>) -> PyResult<u32> {
        Ok(Self::here(this)?.max_threads)
    }

    /// The most blocks that a launch may have if the kernel synchronizes its grid.
    #[pyo3(signature = (blockdim, dynsmemsize=0))]
    fn max_cooperative_grid_blocks(
        this: &Bound<'_, Self>,
        blockdim: &Bound<'_, PyAny>,
        dynsmemsize: u32,
    ) -> PyResult<u32> {
        let threads = super::configured::sizes(blockdim, "blockdim")?.into_iter().fold(1, i64::saturating_mul);
        let (loaded, threads) = (Self::here(this)?, u32::try_from(threads)?);
        waiting(this.py(), || loaded.program.kernel().max_cooperative_blocks(threads, loaded.shared_bytes(dynsmemsize)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.captured.iter().try_for_each(|array| visit.call(array))?;
        visit.call(&self.links)?;
        visit.call(&self.exceptions)
    }
}
