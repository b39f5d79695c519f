//! Gives the driver's generator Python's settings, and Python its warnings and errors.

use keelback::codegen::cuda::Arch;
use keelback::jit::{Cache, Failure, Generated, Generator, Typed};
use keelback_runtime::cuda::Input;
use keelback_runtime::{Device, Target};
use pyo3::prelude::*;

use super::typing;
use crate::{config, errors};

pub(super) fn cache(py: Python<'_>) -> PyResult<Option<Cache>> {
    let parent: std::path::PathBuf = config::setting(py, "CACHE_DIR")?.extract()?;
    Ok(Cache::from_environment(Some(parent).filter(|parent| !parent.as_os_str().is_empty())))
}

/// A compute capability, perhaps with the suffix of an architecture whose code runs on no other: `(9, 0, "a")`.
#[derive(FromPyObject)]
pub(super) enum Capability {
    Plain(u32, u32),
    Suffixed(u32, u32, String),
}

pub(super) fn arch_for(py: Python<'_>, capability: Capability) -> PyResult<Arch> {
    let arch = match capability {
        Capability::Suffixed(major, minor, suffix) if !suffix.is_empty() => {
            format!("sm_{major}{minor}{suffix}").parse()
        }
        Capability::Plain(major, minor) | Capability::Suffixed(major, minor, _) => Arch::for_device(major, minor),
    };
    arch.map_err(|error| errors::exception(py, "CCSupportError", (error.to_string(),)))
}

/// The architecture that a kernel is compiled for on this device. Inline PTX and linked code may use all that the GPU
/// has. Other code gains nothing by that, so its PTX stays fit for later GPUs.
pub(super) fn arch_of(py: Python<'_>, device: Device, typed: &Typed, has_links: bool) -> PyResult<Arch> {
    let forced: Option<Capability> = config::setting(py, "FORCE_CUDA_CC")?.extract()?;
    let (major, minor) = device.info().compute_capability;
    let wants_all = forced.is_none() && (has_links || typed.has_inline_ptx());
    let specific = wants_all.then(|| Arch::specific_to(major, minor)).flatten();
    specific.map_or_else(|| arch_for(py, forced.unwrap_or(Capability::Plain(major, minor))), Ok)
}

pub(super) fn generator(py: Python<'_>, typed: &Typed, links: Vec<Input>, device: Device) -> PyResult<Generator> {
    let arch = (device.target() == Target::Cuda).then(|| arch_of(py, device, typed, !links.is_empty())).transpose()?;
    if !links.is_empty() {
        crate::link::search_python_path(py)?;
    }
    Ok(Generator::new(typed, links, device, arch, cache(py)?))
}

pub(super) fn exception(py: Python<'_>, failure: Failure) -> PyErr {
    match failure {
        Failure::Compiler(error) => typing::exception(py, &error, None),
        Failure::Runtime(error) => errors::from_runtime(py, error),
    }
}

pub(super) fn warn(py: Python<'_>, generated: &Generated) -> PyResult<()> {
    typing::warn(py, &generated.warnings)?;
    generated.nvrtc_warnings.iter().try_for_each(|warning| errors::warn(py, "NvrtcWarning", warning))
}
