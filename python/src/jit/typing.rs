//! From a Python function to typed IR: the half of compiling that asks the interpreter questions.

use keelback::jit::{Role, Settings, Typed};
use keelback_dialects::Signature;
use keelback_ir::{Diagnostic, Module, Rewriter, Severity};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::callee::function_options;
use crate::array::DeviceArray;
use crate::errors;
use crate::live::Live;
use crate::passes::{self, BUILT_IN};

/// The Python objects that a typed function depends on.
pub(super) struct Reached<'py> {
    /// The items of its own `link=`, and of all that it calls.
    pub(super) links: Bound<'py, PyList>,
    /// The classes of the exceptions that it raises, by their names in the IR.
    pub(super) exceptions: Bound<'py, PyDict>,
    /// The code objects of itself and of the decorated functions that it calls.
    pub(super) codes: Bound<'py, PyList>,
    /// The device arrays that follow its own arguments.
    pub(super) captured: Vec<Py<DeviceArray>>,
    /// Whether linked code synchronizes the grid.
    pub(super) cooperative: bool,
}

/// The keywords of `cuda.jit` have been checked.
fn settings_of(keywords: &Bound<'_, PyDict>) -> PyResult<Settings> {
    let get = |name: &str| Ok::<_, PyErr>(keywords.get_item(name)?.filter(|value| !value.is_none()));
    let flag = |name: &str| get(name)?.map(|value| value.is_truthy()).transpose();
    Ok(Settings {
        optimize: flag("opt")?.unwrap_or(true),
        debug: flag("debug")?.unwrap_or(false),
        line_info: flag("lineinfo")?.unwrap_or(false),
        force_inline: flag("forceinline")?.unwrap_or(false),
        max_registers: get("max_registers")?.map_or(Ok(0), |count| count.extract())?,
        launch_bounds: get("launch_bounds")?.map_or(Ok(vec![]), |bounds| bounds.extract())?,
        lto: flag("lto")?,
        shared_memory_carveout: get("shared_memory_carveout")?.map(|percent| percent.extract()).transpose()?,
    })
}

fn own_passes<'py>(keywords: &Bound<'py, PyDict>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    keywords.get_item("passes")?.map_or(Ok(vec![]), |passes| passes.extract())
}

/// The function at stage `py`, marked as the entry, with the resolver that knows its names.
pub(super) fn translate(
    function: &Bound<'_, PyAny>,
    keywords: &Bound<'_, PyDict>,
    signature: &Signature,
    role: Role,
) -> PyResult<(Module, Live)> {
    let (py, mut live, mut module) = (function.py(), Live::new(), Module::new(BUILT_IN.dialects().clone()));
    let mut rewriter = Rewriter::new(&mut module);
    let entry = live.translate(py, &mut rewriter, function, function_options(keywords)?);
    let entry = entry.map_err(|error| exception(py, &error, live.take_error()))?;
    role.give(&mut rewriter, entry, signature);
    drop(rewriter);
    Ok((module, live))
}

/// The GIL is released, except while the resolver looks at Python objects. Without a `target`, it is CUDA code for others to launch.
pub(super) fn infer<'py>(
    function: &Bound<'py, PyAny>,
    keywords: &Bound<'py, PyDict>,
    signature: &Signature,
    role: Role,
    target: Option<&str>,
) -> PyResult<(Typed, Reached<'py>)> {
    let (py, settings) = (function.py(), settings_of(keywords)?);
    crate::link::search_python_path(py)?;
    if settings.is_for_debugger() {
        warn_without_source(function)?;
    }
    let compiler = passes::compiler_with(py, &own_passes(keywords)?)?;
    let (untyped, mut live) = translate(function, keywords, signature, role)?;
    live.is_launched = target.is_some();
    let inferred = py.detach(|| Typed::infer(&compiler, untyped, &mut live, settings, target.unwrap_or("cuda")));
    let (typed, warnings) = inferred.map_err(|error| exception(py, &error, live.take_error()))?;
    warn(py, &warnings)?;
    let reached = Reached::new(function, keywords, &live, &typed.captures())?;
    Ok((typed.linked(!reached.links.is_empty()), reached))
}

fn warn_without_source(function: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, file) = (function.py(), function.getattr("__code__")?.getattr("co_filename")?);
    if py.import("linecache")?.call_method1("getlines", (file, function.getattr("__globals__")?))?.is_truthy()? {
        return Ok(());
    }
    let message = format!("Could not find source for function {function}, so a debugger cannot show its lines");
    errors::warn(py, "NumbaDebugInfoWarning", &message)
}

/// A callee is inlined before most passes run, so it has no pipeline of its own.
fn warn_of_unused_passes(
    callee: &Bound<'_, PyAny>,
    its_keywords: &Bound<'_, PyDict>,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<()> {
    for pass in own_passes(its_keywords)? {
        if !own_passes(keywords)?.iter().any(|own| own.is(&pass)) {
            let (pass, callee) = (pass.getattr("name")?, callee.getattr("__name__")?);
            let message =
                format!("pass '{pass}' of '{callee}' does not run when a kernel calls it; give it to the kernel");
            errors::warn(its_keywords.py(), "NumbaWarning", &message)?;
        }
    }
    Ok(())
}

impl<'py> Reached<'py> {
    fn new(
        function: &Bound<'py, PyAny>,
        keywords: &Bound<'py, PyDict>,
        live: &Live,
        captures: &[usize],
    ) -> PyResult<Self> {
        let py = function.py();
        let (links, codes) = (PyList::empty(py), PyList::new(py, [function.getattr("__code__")?])?);
        let (mut lists, mut cooperative) = (vec![keywords.get_item("link")?], false);
        for callee in live.reached() {
            let callee = callee.bind(py);
            if let Some(options) = callee.getattr_opt("targetoptions")? {
                let options = options.cast::<PyDict>()?;
                lists.push(options.get_item("link")?);
                warn_of_unused_passes(callee, options, keywords)?;
                cooperative |= options.get_item("use_cooperative")?.map_or(Ok(false), |flag| flag.is_truthy())?;
            }
            if let Some(function) = callee.getattr_opt("py_func")? {
                codes.append(function.getattr("__code__")?)?;
            }
        }
        for list in lists.into_iter().flatten() {
            for item in list.extract::<Vec<Bound<'py, PyAny>>>()? {
                if !links.contains(&item)? {
                    links.append(item)?;
                }
            }
        }
        let captured = captures.iter().map(|&number| live.captured()[number].clone_ref(py)).collect();
        Ok(Reached { links, exceptions: live.exception_classes(py)?, codes, captured, cooperative })
    }
}

/// A compile error as a Python exception, with the underlined source. `cause` is what Python code raised, if any did.
pub(crate) fn exception(py: Python<'_>, error: &Diagnostic, cause: Option<PyErr>) -> PyErr {
    let (category, cause) = match passes::take_raised(error) {
        Some(raised) => (Some("PassError"), Some(raised)),
        None => (error.category(), cause),
    };
    if let Some(cause) = cause.as_ref().filter(|cause| !cause.is_instance_of::<PyException>(py)) {
        return cause.clone_ref(py);
    }
    let text = error.to_string();
    let text = text.strip_prefix("error: ").unwrap_or(&text);
    let raised = errors::exception(py, "from_diagnostic", (category, text, cause.as_ref().map(|it| it.value(py))));
    raised.set_cause(py, cause);
    raised
}

pub(crate) fn warn(py: Python<'_>, diagnostics: &[Diagnostic]) -> PyResult<()> {
    diagnostics.iter().filter(|each| each.severity() == Severity::Warning).try_for_each(|warning| {
        let text = warning.to_string();
        let class = warning.category().filter(|it| *it == "NumbaWarning").unwrap_or("NumbaPerformanceWarning");
        errors::warn(py, class, text.strip_prefix("warning: ").unwrap_or(&text))
    })
}
