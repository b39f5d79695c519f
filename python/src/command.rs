//! The `keelback` command, for the console script.

use std::ffi::OsString;

use keelback::Argument;
use keelback::Compiler;
use keelback::workbench::RandomKernel;
use keelback_ir::Diagnostic;
use pyo3::prelude::*;

use crate::passes;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(random_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(random_nest, module)?)?;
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
    let kernel = RandomKernel::portable(seed, inexact);
    let parameters = kernel.parameters.into_iter().map(|it| (it.name, it.dtype, it.shape, it.is_input));
    (kernel.source, parameters.collect(), kernel.grid[0], kernel.block[0])
}

/// An array's dtype, the number of its buffer, its offset in that, its shape and its strides.
type View = (&'static str, usize, u64, Vec<u64>, Vec<i64>);
/// The buffers of a launch, and the arrays in them.
type Arrays = (Vec<Vec<u8>>, Vec<View>);

/// The random loop nest of a seed: its source, its grid and block, and the arguments of two launches.
#[pyfunction]
fn random_nest(seed: u64) -> (String, [u32; 3], [u32; 3], [Arrays; 2]) {
    let kernel = RandomKernel::nest(seed);
    let launches = kernel.launches(seed).map(|launch| {
        let views = kernel.parameters.iter().zip(launch.arguments()).filter_map(|(parameter, argument)| {
            let Argument::Array(it) = argument else { return None };
            Some((parameter.dtype, it.buffer, it.offset, it.shape.clone(), it.strides.clone()))
        });
        (launch.buffers().to_vec(), views.collect())
    });
    (kernel.source, kernel.grid, kernel.block, launches)
}
