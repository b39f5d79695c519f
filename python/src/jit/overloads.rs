//! Puts the compiler's questions to `keelback._overloads`.

use keelback_dialects::{Target, Ty};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::callee::{Callee, function_options};
use crate::types;

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Types>()?;
    module.add_function(wrap_pyfunction!(target_lineage, module)?)
}

/// Types that become Python objects only if a chooser needs them.
#[pyclass(frozen, module = "keelback._native")]
struct Types(Vec<Ty>);

#[pymethods]
impl Types {
    fn objects<'py>(&self, py: Python<'py>, literal: bool) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
        let write = if literal { types::to_literal_object } else { types::to_object };
        pyo3::types::PyTuple::new(py, self.0.iter().map(|ty| write(py, ty)).collect::<PyResult<Vec<_>>>()?)
    }
}

#[pyfunction]
fn target_lineage(name: &str) -> PyResult<Vec<&'static str>> {
    Ok(Target::find(name).map_err(PyValueError::new_err)?.ancestry().map(Target::name).collect())
}

/// `None` while the program cannot have registered anything.
fn registry(py: Python<'_>) -> PyResult<Option<Bound<'_, PyModule>>> {
    let modules = py.import("sys")?.getattr("modules")?;
    let is_in_use = modules.contains("keelback._overloads")? || modules.contains("numba.core.typing.templates")?;
    is_in_use.then(|| py.import("keelback._overloads")).transpose()
}

fn chosen(answer: Bound<'_, PyAny>) -> PyResult<Option<Callee<'_>>> {
    if answer.is_none() {
        return Ok(None);
    }
    let (function, options, signature): (_, Bound<'_, PyDict>, Option<Bound<'_, PyAny>>) = answer.extract()?;
    let signatures = signature.iter().map(types::signature_of).collect::<PyResult<_>>()?;
    Ok(Some(Callee::Python { function, options: function_options(&options)?, signatures }))
}

/// A user's implementation of `callee`. The last `keywords.len()` arguments have those names. `answers` keeps
/// what choosers have said, so that calls which differ only in constants that do not matter share one function.
pub(crate) fn implementation<'py>(
    callee: &Bound<'py, PyAny>,
    arguments: &[Ty],
    keywords: &[&str],
    target: &Target,
    answers: &Py<PyDict>,
) -> PyResult<Option<Callee<'py>>> {
    let Some(registry) = registry(callee.py())? else { return Ok(None) };
    chosen(
        registry.call_method1("implementation", (callee, Types(arguments.into()), keywords, target.name(), answers))?,
    )
}

/// The callee to give [`implementation`] for a user's method, with the receiver as its first argument.
pub(crate) fn method<'py>(py: Python<'py>, receiver: &Ty, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(registry) = registry(py)? else { return Ok(None) };
    Ok(Some(registry.call_method1("method", (name, Types(vec![receiver.clone()])))?).filter(|found| !found.is_none()))
}

/// A user's implementation of an attribute.
pub(crate) fn getter<'py>(
    py: Python<'py>,
    receiver: &Ty,
    name: &str,
    target: &Target,
) -> PyResult<Option<Callee<'py>>> {
    let Some(registry) = registry(py)? else { return Ok(None) };
    chosen(registry.call_method1("getter", (name, Types(vec![receiver.clone()]), target.name()))?)
}
