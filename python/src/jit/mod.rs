//! `cuda.jit`: from a Python function and its arguments to a launch.

mod callee;
mod configured;
mod convert;
mod debug;
mod dispatcher;
mod generate;
mod given;
mod launchconfig;
pub(crate) mod overloads;
mod specialization;
pub(crate) mod typing;
mod variants;
mod writes;

use std::path::PathBuf;

pub(crate) use callee::{Callee, callee};
use keelback::jit::Role;
use keelback_dialects::{Ty, libdevice};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub(crate) use self::given::type_of_array;
use crate::types;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<dispatcher::Dispatcher>()?;
    module.add_class::<configured::Configured>()?;
    module.add_class::<specialization::Specialization>()?;
    module.add_function(wrap_pyfunction!(compile_for_cuda, module)?)?;
    module.add_function(wrap_pyfunction!(cache_folder, module)?)?;
    module.add_function(wrap_pyfunction!(libdevice_names, module)?)?;
    module.add_function(wrap_pyfunction!(start_outside_compiler, module)?)?;
    debug::register(module)?;
    module.add_function(wrap_pyfunction!(variants::wait_for_hot_variants, module)?)?;
    overloads::register(module)
}

#[pyfunction]
fn start_outside_compiler() {
    keelback::jit::start_outside_compiler();
}

/// The code at `stage`, the result type, and what must be linked in. With no `abi`, the function is a kernel. No device is used.
#[pyfunction]
fn compile_for_cuda<'py>(
    function: &Bound<'py, PyAny>,
    signature: &Bound<'py, PyAny>,
    keywords: &Bound<'py, PyDict>,
    cc: generate::Capability,
    abi: Option<&str>,
    name: Option<&str>,
    stage: &str,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, role) = (function.py(), abi.map_or(Role::Kernel, |abi| Role::Device(abi, name)));
    let (typed, reached) = typing::infer(function, keywords, &types::signature_of(signature)?, role, None)?;
    if !typed.captures().is_empty() {
        let message = "code that others launch cannot capture a device array; pass it as an argument";
        return Err(crate::errors::exception(py, "TypingError", (message,)));
    }
    let result = typed.signature.result.as_ref().unwrap_or(&Ty::None);
    let stage = stage.parse().map_err(PyValueError::new_err)?;
    let code = specialization::emit(py, &typed, stage, "cuda", generate::arch_for(py, cc)?)?;
    (code, types::to_object(py, result)?, reached.links).into_pyobject(py)
}

#[pyfunction]
fn cache_folder(py: Python<'_>) -> PyResult<Option<PathBuf>> {
    Ok(generate::cache(py)?.map(|cache| cache.folder().into()))
}

#[pyfunction]
fn libdevice_names() -> Vec<&'static str> {
    libdevice::FUNCTIONS.iter().map(|function| function.name).collect()
}
