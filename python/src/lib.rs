//! The extension `keelback._native`: a thin layer over the driver and the runtime.
//!
//! It holds what must be quick or must touch raw memory. It knows nothing of any one target: that is the runtime's
//! part. Every call that can wait for a device releases the GIL, because a stream callback may need it to finish.

mod array;
mod command;
mod config;
mod device;
mod errors;
mod glibc;
mod ir;
mod jit;
mod launch;
mod link;
mod live;
mod memory;
mod passes;
mod raised;
mod random;
mod stream;
mod types;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    array::register(module)?;
    command::register(module)?;
    device::register(module)?;
    // Their classes have short names, such as `Module` and `Context`, that others here have too.
    let (for_ir, for_passes) = (PyModule::new(module.py(), "_ir")?, PyModule::new(module.py(), "_passes")?);
    ir::register(&for_ir).and(module.add_submodule(&for_ir))?;
    passes::register(&for_passes).and(module.add_submodule(&for_passes))?;
    jit::register(module)?;
    launch::register(module)?;
    link::register(module)?;
    memory::register(module)?;
    raised::register(module)?;
    random::register(module)?;
    stream::register(module)?;
    types::register(module)
}
