//! What a running pass can say and ask for.

use std::sync::{Arc, PoisonError};

use keelback_ir::{Diagnostic, Loc, intern};
use pyo3::prelude::*;

use super::step::{Run, on_module_of};
use crate::errors;
use crate::ir::handle::Id;
use crate::ir::holder::{Checked, Editor};
use crate::ir::{PyLocation, PyOp, PyValue};
use crate::jit::typing;

/// The category of the error for a kernel that a pass refuses.
const REFUSED: &str = "CompilerError";

#[derive(FromPyObject)]
enum Located {
    Op(PyOp),
    Value(PyValue),
    Location(PyLocation),
}

impl Located {
    fn loc(&self, editor: &Editor) -> Checked<Loc> {
        Ok(match self {
            Located::Op(op) => editor.ir.loc(editor.get(&op.0)?).clone(),
            Located::Value(value) => editor.ir.loc(editor.get(&value.0)?.op(editor.ir)).clone(),
            Located::Location(location) => location.0.clone(),
        })
    }
}

/// A running pass's view of the compilation.
#[pyclass(frozen, name = "Context", module = "keelback.passes")]
pub(super) struct PyContext(pub(super) Arc<Run>);

impl PyContext {
    fn edit<T>(&self, change: impl FnOnce(&mut Editor) -> Checked<T>) -> PyResult<T> {
        Ok(self.0.holder.edit(self.0.number, change)?)
    }
}

#[pymethods]
impl PyContext {
    /// `cuda`, `cpu` or `opencl`.
    #[getter]
    fn target(&self) -> &'static str {
        self.0.holder.target.name()
    }

    /// Tells the kernel's author what the pass did or could not do, if remarks are asked for.
    fn remark(&self, at: Located, message: String) -> PyResult<()> {
        self.edit(|editor| at.loc(editor).map(|loc| editor.cx.remark(&loc, || message)))
    }

    fn warn(&self, at: Located, message: String) -> PyResult<()> {
        self.edit(|editor| at.loc(editor).map(|loc| editor.cx.warn(&loc, message)))
    }

    /// Ends the compilation with an error at the kernel's line. It raises, so it does not return.
    fn error(&self, py: Python<'_>, at: Located, message: &str) -> PyResult<()> {
        let error = Diagnostic::error(&self.edit(|editor| at.loc(editor))?, message).with_category(REFUSED);
        *self.0.rejection.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        Err(errors::exception(py, REFUSED, (message,)))
    }

    /// Adds to a statistic of the pass.
    #[pyo3(signature = (statistic, amount=1))]
    fn count(&self, statistic: &str, amount: usize) -> PyResult<()> {
        self.edit(|editor| {
            editor.cx.count(intern(statistic), amount);
            Ok(())
        })
    }

    /// Runs other passes, as `Module.run` takes them, on the function or module that this one runs on.
    #[pyo3(signature = (*steps))]
    fn run(&self, py: Python<'_>, steps: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        let pipeline = super::pipeline(&steps)?;
        let outcome = self.edit(|editor| {
            let anchor = editor.get_valid(&self.0.anchor)?;
            Ok(on_module_of(&self.0.holder, || editor.cx.run(editor.ir, anchor, &pipeline)))
        });
        outcome?.map_err(|error| typing::exception(py, &error, None))
    }
}
