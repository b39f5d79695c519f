//! External code for `link=`: paths and `LinkableCode` objects.

use std::path::PathBuf;

use keelback::codegen::cuda::{Component, Toolkit};
use keelback_runtime::cuda::{self, Input, InputKind, Linked, SourceOptions};
use keelback_runtime::{Device, JitOptions};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::errors::{self, waiting};
use crate::{config, device};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(link_code, module)?)?;
    module.add_function(wrap_pyfunction!(compile_cuda_source, module)?)?;
    module.add_function(wrap_pyfunction!(find_nvdisasm, module)?)?;
    module.add_function(wrap_pyfunction!(nvrtc_version, module)?)
}

/// Has NVIDIA's wheels found wherever Python would import them from.
pub(crate) fn search_python_path(py: Python<'_>) -> PyResult<()> {
    for entry in py.import("sys")?.getattr("path")?.try_iter()? {
        entry?.extract::<PathBuf>().into_iter().for_each(cuda::add_package_folder);
    }
    Ok(())
}

fn configured_include_folders(py: Python<'_>) -> PyResult<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for name in ["CUDA_NVRTC_EXTRA_SEARCH_PATHS", "CUDA_INCLUDE_PATH"] {
        let paths = config::setting(py, name)?.extract::<Option<String>>()?.unwrap_or_default();
        folders.extend(std::env::split_paths(&paths).filter(|folder| folder.is_dir()));
    }
    Ok(folders)
}

fn folder_of(file: &str) -> Option<PathBuf> {
    std::path::Path::new(file).parent().filter(|folder| folder.is_dir()).map(PathBuf::from)
}

fn bytes_of(data: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    match data.cast::<PyString>() {
        Ok(text) => Ok(text.to_str()?.into()),
        Err(_) => Ok(data.py().get_type::<PyBytes>().call1((data,))?.cast::<PyBytes>()?.as_bytes().to_vec()),
    }
}

/// Reads one item of `link=`.
pub(crate) fn input(item: &Bound<'_, PyAny>) -> PyResult<Input> {
    let py = item.py();
    let code = py.import("keelback.cuda.cudadrv.linkable_code")?.call_method1("as_linkable", (item,))?;
    let kind = code.getattr("kind")?;
    let kind = InputKind::from_extension(kind.extract()?);
    let kind = kind.ok_or_else(|| PyRuntimeError::new_err(format!("cannot tell what kind of code {item:?} holds")))?;
    let mut input = Input::new(kind, code.getattr("name")?.extract::<String>()?, bytes_of(&code.getattr("data")?)?);
    if kind == InputKind::Source {
        input.include_folders.extend(folder_of(&input.name));
        input.include_folders.extend(configured_include_folders(py)?);
    }
    Ok(input)
}

/// Links without the GIL, and passes NVRTC's warnings on.
pub(crate) fn link(py: Python<'_>, device: Device, inputs: &[Input], options: &JitOptions) -> PyResult<Linked> {
    search_python_path(py)?;
    let linked = waiting(py, || cuda::link(device, inputs, options))?;
    linked.warnings.iter().try_for_each(|warning| errors::warn(py, "NvrtcWarning", warning))?;
    Ok(linked)
}

/// Links paths and `LinkableCode` objects into a cubin for the current device.
#[pyfunction]
#[pyo3(signature = (items, max_registers=None))]
fn link_code(py: Python<'_>, items: Vec<Bound<'_, PyAny>>, max_registers: Option<u32>) -> PyResult<Vec<u8>> {
    let mut options = JitOptions::default();
    options.max_registers = max_registers;
    Ok(link(py, device::current(py)?, &items.iter().map(input).collect::<PyResult<Vec<_>>>()?, &options)?.cubin)
}

/// CUDA C to PTX or LTO-IR, with NVRTC's warnings.
#[pyfunction]
fn compile_cuda_source(
    source: &Bound<'_, PyAny>,
    name: &str,
    cc: (u32, u32),
    arch_suffix: Option<char>,
    ltoir: bool,
    flags: Vec<String>,
) -> PyResult<(Vec<u8>, String)> {
    let (py, source, mut options) = (source.py(), bytes_of(source)?, SourceOptions::new(cc));
    search_python_path(py)?;
    (options.ltoir, options.include_folders) = (ltoir, configured_include_folders(py)?);
    options.include_folders.splice(0..0, folder_of(name));
    options.flags = flags;
    options.arch_suffix = arch_suffix;
    waiting(py, || cuda::compile_source(&source, name, &options)).map(|compiled| (compiled.code, compiled.log))
}

#[pyfunction]
fn nvrtc_version(py: Python<'_>) -> PyResult<(u32, u32)> {
    search_python_path(py)?;
    waiting(py, cuda::nvrtc_version)
}

#[pyfunction]
fn find_nvdisasm(py: Python<'_>) -> PyResult<PathBuf> {
    search_python_path(py)?;
    Toolkit::default().find(Component::Nvdisasm).map_err(|missing| PyRuntimeError::new_err(missing.to_string()))
}
