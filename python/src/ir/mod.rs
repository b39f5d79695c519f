//! `keelback.ir`: handles to the ops, blocks, regions and values of a module, and the analyses.

mod analyses;
pub(crate) mod attribute;
mod flow;
pub(crate) mod handle;
pub(crate) mod holder;
mod memory;
pub(crate) mod module;
mod op;
mod parts;

use pyo3::prelude::*;

pub(crate) use self::op::{PyLocation, PyOp, op_def};
pub(crate) use self::parts::{PyBlock, PyRegion, PyValue};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<module::PyIrModule>()?;
    module.add_function(wrap_pyfunction!(module::parse, module)?)?;
    module.add_class::<PyOp>()?;
    module.add_class::<PyValue>()?;
    module.add_class::<PyBlock>()?;
    module.add_class::<PyRegion>()?;
    module.add_class::<PyLocation>()?;
    module.add_class::<attribute::PyIrType>()?;
    module.add_class::<attribute::PyAttribute>()?;
    analyses::register(module)?;
    flow::register(module)?;
    memory::register(module)
}

/// IR text as a notebook shows it.
fn highlighted(py: Python<'_>, text: String) -> PyResult<String> {
    py.import("keelback._highlight")?.call_method1("to_html", (text,))?.extract()
}
