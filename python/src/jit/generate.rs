//! From typed IR to code that a device can load: the half of compiling that needs no Python, and that the cache saves.

use std::sync::RwLock;

use keelback::codegen::cuda::Arch;
use keelback::{Artifact, Cache, CacheKey, Compilation, Options, Stage};
use keelback_dialects::kern;
use keelback_ir::{Attr, Diagnostic, Module, Rewriter};
use keelback_runtime::cuda::{self, Input, InputKind};
use keelback_runtime::{Device, JitOptions, Target};
use pyo3::prelude::*;

use super::typing::{self, Typed};
use crate::{config, errors};

/// Read-locked while a launch waits for code. The driver compiles one module at a time, so other work lets it go first.
pub(super) static URGENT: RwLock<()> = RwLock::new(());

/// All that is needed beside a module to make its code for one device.
#[derive(Clone)]
pub(super) struct Generator {
    pub(super) device: Device,
    options: Options,
    jit: JitOptions,
    links: Vec<Input>,
    lto: Option<bool>,
    cache: Option<Cache>,
    /// Whether no launch is waiting for what it makes.
    pub(super) can_wait: bool,
}

pub(super) struct Generated {
    pub(super) artifact: Artifact,
    pub(super) was_cached: bool,
    warnings: Vec<Diagnostic>,
    nvrtc_warnings: Vec<String>,
}

pub(super) enum Failure {
    Compiler(Diagnostic),
    Runtime(keelback_runtime::Error),
}

impl Failure {
    pub(super) fn raise(self, py: Python<'_>) -> PyErr {
        match self {
            Failure::Compiler(error) => typing::exception(py, &error, None),
            Failure::Runtime(error) => errors::from_runtime(py, error),
        }
    }
}

pub(super) fn cache(py: Python<'_>) -> PyResult<Option<Cache>> {
    let parent: std::path::PathBuf = config::setting(py, "CACHE_DIR")?.extract()?;
    Ok(Cache::from_environment(Some(parent).filter(|parent| !parent.as_os_str().is_empty())))
}

pub(super) fn arch_for(py: Python<'_>, (major, minor): (u32, u32)) -> PyResult<Arch> {
    Arch::for_device(major, minor).map_err(|error| errors::exception(py, "CCSupportError", (error.to_string(),)))
}

/// The architecture that kernels are compiled for on this device.
pub(super) fn arch_of(py: Python<'_>, device: Device) -> PyResult<Arch> {
    let forced: Option<(u32, u32)> = config::setting(py, "FORCE_CUDA_CC")?.extract()?;
    arch_for(py, forced.unwrap_or(device.info().compute_capability))
}

/// Whether a kernel is to be linked as LTO-IR. By default one for a debugger is not, as it would lose its variables.
pub(super) fn wants_lto(asked: Option<bool>, links: &[Input], jit: &JitOptions) -> bool {
    let can_gain = links.iter().any(|input| matches!(input.kind, InputKind::Source | InputKind::LtoIr));
    !links.is_empty() && asked.unwrap_or(can_gain && !jit.debug_info)
}

impl Generator {
    pub(super) fn new(py: Python<'_>, typed: &Typed, links: Vec<Input>, device: Device) -> PyResult<Generator> {
        let mut options = typed.options.clone();
        if device.target() == Target::Cuda {
            options.cuda.arch = arch_of(py, device)?;
        }
        if !links.is_empty() {
            crate::link::search_python_path(py)?;
        }
        Ok(Generator {
            device,
            options,
            jit: typed.jit.clone(),
            links,
            lto: typed.lto,
            cache: cache(py)?,
            can_wait: false,
        })
    }

    /// Our own launches pass each its error record, so that a report tells which stream it belongs to.
    fn resume(&self, mut module: Module) -> keelback_ir::Result<Compilation<'_>> {
        let kernel = kern::entry_function(&module).expect("type inference keeps the entry");
        Rewriter::new(&mut module).set_attr(kernel, kern::TAKES_ERROR_RECORD, Attr::Unit);
        typing::resume(module, &self.options)
    }

    fn key_of(&self, compilation: &Compilation<'_>) -> CacheKey {
        let driver = (self.device.target() == Target::Cuda).then(|| cuda::driver_version().ok());
        compilation.cache_key().with((self.device.info().compute_capability, driver, &self.jit, self.links.is_empty()))
    }

    /// `None` if there is no cache.
    pub(super) fn is_cached(&self, module: Module) -> Option<bool> {
        let cache = self.cache.as_ref()?;
        Some(cache.get(self.key_of(&self.resume(module).ok()?)).is_some())
    }

    /// `module` is just past type inference. Call this without the GIL, on any thread.
    pub(super) fn generate(&self, module: Module) -> Result<Generated, Failure> {
        let mut compilation = self.resume(module).map_err(Failure::Compiler)?;
        let entry = self.cache.as_ref().map(|cache| (cache, self.key_of(&compilation)));
        let cached = entry.and_then(|(cache, key)| cache.get(key));
        let was_cached = cached.is_some();
        let artifact = cached.map_or_else(|| compilation.artifact(), Ok).map_err(Failure::Compiler)?;
        let warnings = compilation.take_diagnostics();
        let mut generated = Generated { artifact, was_cached, warnings, nvrtc_warnings: vec![] };
        if let Some((cache, key)) = entry.filter(|_| !was_cached) {
            // The driver takes longer over PTX than all that comes before, so its work is kept too. Linked code is
            // not, as nothing tells when one of its headers changes.
            if self.device.target() == Target::Cuda && self.links.is_empty() {
                self.link(&mut generated)?;
            }
            // A cache that is full or read-only only costs time.
            _ = cache.put(key, &generated.artifact);
        }
        if !self.links.is_empty() && !self.link_as_lto_ir(&mut compilation, &mut generated)? {
            self.link(&mut generated)?;
        }
        Ok(generated)
    }

    /// Lets nvJitLink inline the linked code, and says whether it did. Unless that was asked for, PTX serves wherever
    /// NVIDIA's libraries are missing or do not fit each other.
    fn link_as_lto_ir(&self, compilation: &mut Compilation, generated: &mut Generated) -> Result<bool, Failure> {
        if self.device.target() != Target::Cuda || !wants_lto(self.lto, &self.links, &self.jit) {
            return Ok(false);
        }
        let code = compilation.emit(Stage::LtoIr).map_err(Failure::Compiler);
        match code.and_then(|code| self.link_with(InputKind::LtoIr, code, generated)) {
            Err(_) if self.lto.is_none() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub(super) fn link(&self, generated: &mut Generated) -> Result<(), Failure> {
        self.link_with(InputKind::Ptx, generated.artifact.code().to_vec(), generated)
    }

    fn link_with(&self, kind: InputKind, code: Vec<u8>, generated: &mut Generated) -> Result<(), Failure> {
        if self.can_wait {
            drop(URGENT.write());
        }
        let own = Input::new(kind, &generated.artifact.info().entry, code);
        let inputs = [&[own], &self.links[..]].concat();
        let linked = cuda::link(self.device, &inputs, &self.jit).map_err(Failure::Runtime)?;
        (generated.artifact, generated.nvrtc_warnings) = (generated.artifact.with_code(linked.cubin), linked.warnings);
        Ok(())
    }
}

impl From<keelback_runtime::Error> for Failure {
    fn from(error: keelback_runtime::Error) -> Failure {
        Failure::Runtime(error)
    }
}

impl Generated {
    pub(super) fn warn(&self, py: Python<'_>) -> PyResult<()> {
        typing::warn(py, &self.warnings)?;
        self.nvrtc_warnings.iter().try_for_each(|warning| errors::warn(py, "NvrtcWarning", warning))
    }
}
