//! Modules: parsing, printing and running passes.

use std::sync::Arc;

use keelback::Options;
use keelback_dialects::{Target, kern};
use keelback_ir::text::ParseOptions;
use keelback_ir::{Diagnostic, Module, Op, Severity, Source, verify};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::PyOp;
use super::holder::Holder;
use crate::errors;
use crate::jit::typing;
use crate::live::Live;
use crate::passes::{self, BUILT_IN};

/// A `builtin.module` and all in it.
#[pyclass(frozen, name = "Module", module = "keelback.ir")]
pub(crate) struct PyIrModule(pub(super) Arc<Holder>);

fn invalid(py: Python<'_>, error: &Diagnostic) -> PyErr {
    errors::exception(py, "IRError", (error.to_string().trim_start_matches("error: "),))
}

/// Reads and verifies IR text of any stage up to `mlir`. `target` is what passes will work for.
#[pyfunction]
#[pyo3(signature = (text, *, target="cuda", allow_unregistered=false, name="<text>"))]
pub(super) fn parse(
    py: Python<'_>,
    text: String,
    target: &str,
    allow_unregistered: bool,
    name: &str,
) -> PyResult<PyIrModule> {
    let options = ParseOptions::default().allow_unregistered(allow_unregistered);
    let module = py.detach(|| keelback_ir::text::parse(&Source::new(name, text), BUILT_IN.dialects(), &options));
    PyIrModule::new(module.map_err(|error| invalid(py, &error))?, target)
}

impl PyIrModule {
    pub(crate) fn new(module: Module, target: &str) -> PyResult<PyIrModule> {
        Ok(PyIrModule(Holder::owning(module, Target::find(target).map_err(PyValueError::new_err)?)))
    }
}

#[pymethods]
impl PyIrModule {
    /// The `builtin.module` itself.
    #[getter]
    fn op(&self) -> PyResult<PyOp> {
        Ok(self.0.read(|view| Ok(view.wrap(view.root())))?)
    }

    /// The name of the target that passes work for.
    #[getter]
    fn target(&self) -> &'static str {
        self.0.target.name()
    }

    /// All functions, with those in a `gpu.module`.
    #[getter]
    fn functions(&self) -> PyResult<Vec<PyOp>> {
        Ok(self.0.read(|view| {
            let is_function = |&op: &Op| view.has(op, keelback_ir::Traits::FUNCTION);
            Ok(view.wrap_all::<Op>(view.walk(view.root()).into_iter().filter(is_function)))
        })?)
    }

    /// The function that has a signature: the kernel, before it is lowered.
    #[getter]
    fn entry(&self) -> PyResult<Option<PyOp>> {
        Ok(self.0.read(|view| Ok(kern::entry_function(view).map(|entry| view.wrap(entry))))?)
    }

    /// The function or global of this name.
    fn symbol(&self, name: &str) -> PyResult<Option<PyOp>> {
        Ok(self.0.read(|view| Ok(view.symbol(view.root(), name).map(|op| view.wrap(op))))?)
    }

    #[pyo3(signature = (*names, inner_first=false))]
    fn walk(&self, names: Vec<String>, inner_first: bool) -> PyResult<Vec<PyOp>> {
        super::op::walk(&self.op()?.0, &names, inner_first)
    }

    /// Runs passes in order: those made with `keelback.passes`, and names or pipelines as text. It returns their remarks.
    #[pyo3(signature = (*steps))]
    fn run(&self, py: Python<'_>, steps: Vec<Bound<'_, PyAny>>) -> PyResult<Vec<String>> {
        let (pipeline, mut options) = (passes::pipeline(&steps)?, Options::default());
        (options.target, options.verify_each, options.remarks) = (self.target().into(), true, true);
        let run = |module: Module| {
            if let Err(error) = verify(&module, module.root()) {
                return (
                    module,
                    Err(error.with_note("the module was invalid before these passes").with_category("internal")),
                );
            }
            let mut library = Live::new();
            let mut compilation =
                BUILT_IN.start(module, &options).expect("the target is built in").resolver(&mut library);
            let outcome = passes::on_module_of(&self.0, || compilation.run(&pipeline));
            let outcome = outcome.map(|()| compilation.take_diagnostics());
            (compilation.into_module(), outcome)
        };
        let diagnostics = py.detach(|| self.0.with_own(run))?.map_err(|error| typing::exception(py, &error, None))?;
        typing::warn(py, &diagnostics)?;
        let remarks = diagnostics.iter().filter(|each| each.severity() == Severity::Remark);
        Ok(remarks.map(|remark| format!("{}: {}", remark.loc(), remark.message())).collect())
    }

    /// Raises `IRError` if the module is invalid.
    fn verify(&self, py: Python<'_>) -> PyResult<()> {
        self.0.read(|view| Ok(verify(view, view.root())))?.map_err(|error| invalid(py, &error))
    }

    /// Another module, which shares no op with this one.
    fn copy(&self) -> PyResult<PyIrModule> {
        Ok(self.0.read(|view| Ok(PyIrModule(Holder::owning(Module::clone(view), self.0.target))))?)
    }

    #[pyo3(signature = (*, generic=false, locations=false))]
    fn to_text(&self, generic: bool, locations: bool) -> PyResult<String> {
        self.op()?.to_text(generic, locations)
    }

    fn __copy__(&self) -> PyResult<PyIrModule> {
        self.copy()
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> PyResult<PyIrModule> {
        self.copy()
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        other.cast::<Self>().is_ok_and(|other| Arc::ptr_eq(&self.0, &other.get().0))
    }

    fn __hash__(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn __str__(&self) -> PyResult<String> {
        self.to_text(false, false)
    }

    fn __repr__(&self) -> String {
        let text = self.0.read(|view| {
            let names =
                view.ops(view.body()).filter_map(|op| view.symbol_name(op)).take(5).map(|name| format!("@{name}, "));
            Ok(format!("{}{} ops", names.collect::<String>(), view.walk(view.root()).len()))
        });
        format!("<Module {}>", text.unwrap_or_else(|misuse| format!("({})", misuse.0)))
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        super::highlighted(py, self.__str__()?)
    }
}
