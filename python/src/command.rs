//! The `keelback` command, for the console script.

use std::ffi::OsString;

use keelback::Compiler;
use keelback_ir::Diagnostic;
use pyo3::prelude::*;

use crate::passes;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(random_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}

/// Runs the command line, whose first word is the program's name, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    crate::link::search_python_path(py)?;
    let load = |builder, files| {
        Python::attach(|py| {
            let unloaded = |error| Diagnostic::plain("cannot load the passes").with_note(passes::traceback(py, &error));
            passes::add_to(builder, py, files, &[]).map_err(unloaded)
        })
    };
    Ok(py.detach(|| Compiler::builder().run_command_loading(arguments, load)))
}

/// A parameter's name, dtype and shape, and whether the kernel only reads it.
type Parameter = (&'static str, &'static str, Vec<u64>, bool);

/// The portable random kernel of a seed: its source, its parameters, and the numbers of blocks and of threads in each.
#[pyfunction]
fn random_kernel(seed: u64, inexact: bool) -> (String, Vec<Parameter>, u32, u32) {
    let kernel = keelback::workbench::RandomKernel::portable(seed, inexact);
    let parameters = kernel.parameters.into_iter().map(|it| (it.name, it.dtype, it.shape, it.is_input));
    (kernel.source, parameters.collect(), kernel.grid[0], kernel.block[0])
}
