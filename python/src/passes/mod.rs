//! `keelback.passes`: passes whose bodies are Python functions, and the compilers that hold them.

mod build;
mod context;
mod rewriter;
mod step;
mod transform;

use std::sync::{Arc, LazyLock};

use keelback::passes::{Pipeline, Step};
use keelback::{Compiler, CompilerBuilder, Place};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use self::step::Interpreted;
pub(crate) use self::step::{on_module_of, take_raised, traceback};

pub(crate) static BUILT_IN: LazyLock<Arc<Compiler>> = LazyLock::new(Arc::default);

/// The files whose passes join every kernel's pipeline.
pub(crate) const FILES_VARIABLE: &str = "KEELBACK_PASSES";

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<rewriter::PyRewriter>()?;
    module.add_class::<context::PyContext>()?;
    module.add_class::<transform::PyDeclined>()?;
    module.add_function(wrap_pyfunction!(check_pass, module)?)
}

/// Raises `ValueError` for a place or an op that there is not.
#[pyfunction]
fn check_pass(place: &str, roots: Vec<String>) -> PyResult<()> {
    if let Place::Before(name) | Place::After(name) = place.parse().map_err(PyValueError::new_err)?
        && !BUILT_IN.targets().iter().flat_map(|target| target.rows()).any(|row| row.step.name() == name)
    {
        let why = BUILT_IN
            .passes()
            .get(name)
            .map_or_else(|error| error.message().to_owned(), |_| format!("no pipeline runs '{name}'"));
        return Err(PyValueError::new_err(why));
    }
    roots.iter().try_for_each(|name| crate::ir::op_def(name).map(drop))
}

/// Each step is a `Pass`, or the text of a pipeline.
pub(crate) fn pipeline(steps: &[Bound<'_, PyAny>]) -> PyResult<Pipeline> {
    let mut pipeline = Pipeline::default();
    for step in steps {
        match step.cast::<PyString>() {
            Ok(text) => {
                let parsed = BUILT_IN.passes().parse(text.to_str()?, BUILT_IN.dialects());
                pipeline.append(parsed.map_err(|error| PyValueError::new_err(error.message().to_owned()))?);
            }
            Err(_) => pipeline.push(Interpreted::new(step)?),
        }
    }
    Ok(pipeline)
}

pub(crate) fn has_files() -> bool {
    std::env::var_os(FILES_VARIABLE).is_some_and(|files| !files.is_empty())
        && keelback_runtime::switch(FILES_VARIABLE) != Some(false)
}

/// Adds the passes of `KEELBACK_PASSES` and of `files`, and then a kernel's `own`, which run even without optimisation.
pub(crate) fn add_to(
    mut builder: CompilerBuilder,
    py: Python<'_>,
    files: Vec<std::path::PathBuf>,
    own: &[Bound<'_, PyAny>],
) -> PyResult<CompilerBuilder> {
    let variable = std::env::var_os(FILES_VARIABLE).filter(|_| has_files()).unwrap_or_default();
    let files = Vec::from_iter(std::env::split_paths(&variable).filter(|file| *file != *"").chain(files));
    let loaded: Vec<Bound<'_, PyAny>> = match files.is_empty() {
        true => vec![],
        false => {
            py.import("keelback.passes")?.call_method1("load", pyo3::types::PyTuple::new(py, files)?)?.extract()?
        }
    };
    let own_names = own.iter().map(|pass| pass.getattr("name")?.extract()).collect::<PyResult<Vec<String>>>()?;
    for (pass, is_own) in loaded.iter().map(|pass| (pass, false)).chain(own.iter().map(|pass| (pass, true))) {
        let step = Step::new(Interpreted::new(pass)?);
        let place: Place = pass.getattr("place")?.extract::<String>()?.parse().map_err(PyValueError::new_err)?;
        builder = match () {
            _ if !is_own && own_names.iter().any(|name| name == step.name()) => builder,
            _ if is_own || pass.getattr("required")?.is_truthy()? => builder.require(step, place),
            _ => builder.place(step, place),
        };
    }
    Ok(builder)
}

/// The compiler for a kernel with these passes of its own.
pub(crate) fn compiler_with(py: Python<'_>, own: &[Bound<'_, PyAny>]) -> PyResult<Arc<Compiler>> {
    if own.is_empty() && !has_files() {
        return Ok(BUILT_IN.clone());
    }
    let compiler = add_to(Compiler::builder(), py, vec![], own)?.build();
    compiler.map(Arc::new).map_err(|error| PyValueError::new_err(error.message().to_owned()))
}
