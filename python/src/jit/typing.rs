//! From a Python function to typed IR: the half of compiling that asks the interpreter questions.

use std::sync::LazyLock;

use keelback::codegen::cuda::{DebugInfo, LaunchBounds};
use keelback::{Compilation, Compiler, Options};
use keelback_dialects::{Signature, kern};
use keelback_ir::{Attr, Diagnostic, Module, Rewriter, Severity};
use keelback_runtime::JitOptions;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::callee::function_options;
use crate::errors;
use crate::live::Live;

pub(super) static COMPILER: LazyLock<Compiler> = LazyLock::new(Compiler::default);

const INFER_TYPES: &str = "infer-types";

/// What a function is compiled as.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Kernel,
    /// A kernel for a checked run.
    Checked,
    /// With its ABI, and the name to export it under if that is not its own.
    Device(&'a str, Option<&'a str>),
}

/// A function compiled as far as it needs Python, for one signature. The values of its globals are frozen in it.
pub(super) struct Typed {
    /// At stage `py`.
    pub(super) untyped: Module,
    /// Just past type inference.
    pub(super) module: Module,
    pub(super) options: Options,
    /// For the device's own compiler.
    pub(super) jit: JitOptions,
    /// Whether linked code is to be optimised together with it. `None` leaves that open.
    pub(super) lto: Option<bool>,
    /// With its result.
    pub(super) signature: Signature,
}

/// The Python objects that a typed function depends on.
pub(super) struct Reached<'py> {
    /// The items of its own `link=`, and of all that it calls.
    pub(super) links: Bound<'py, PyList>,
    /// The classes of the exceptions that it raises, by their names in the IR.
    pub(super) exceptions: Bound<'py, PyDict>,
    /// The code objects of itself and of the decorated functions that it calls.
    pub(super) codes: Bound<'py, PyList>,
    /// Whether linked code synchronizes the grid.
    pub(super) cooperative: bool,
}

/// The compiler's options for the keywords of `cuda.jit`, which have been checked.
fn options_of(keywords: &Bound<'_, PyDict>, target: &str) -> PyResult<(Options, JitOptions)> {
    let get = |name: &str| Ok::<_, PyErr>(keywords.get_item(name)?.filter(|value| !value.is_none()));
    let flag = |name: &str, default| get(name)?.map_or(Ok(default), |value| value.is_truthy());
    let (mut options, mut jit) = (Options::default(), JitOptions::default());
    (options.target, options.optimize) = (target.into(), flag("opt", true)?);
    let (debug, lineinfo) = (flag("debug", false)?, flag("lineinfo", false)?);
    jit.debug_info = debug && !options.optimize;
    jit.line_info = !jit.debug_info && (debug || lineinfo);
    if debug || lineinfo {
        options.cuda.debug_info = if debug { DebugInfo::Full } else { DebugInfo::Lines };
    }
    options.cuda.force_inline = flag("forceinline", false)?;
    jit.max_registers = get("max_registers")?.map(|count| count.extract()).transpose()?.filter(|count| *count > 0);
    options.cuda.max_registers = jit.max_registers;
    let bounds: Vec<u32> = get("launch_bounds")?.map(|bounds| bounds.extract()).transpose()?.unwrap_or_default();
    options.cuda.launch_bounds = LaunchBounds::from_arguments(&bounds);
    crate::link::search_python_path(keywords.py())?;
    Ok((options, jit))
}

/// The function at stage `py`, marked as the entry, with the resolver that knows its names.
pub(super) fn translate(
    function: &Bound<'_, PyAny>,
    keywords: &Bound<'_, PyDict>,
    signature: &Signature,
    role: Role,
) -> PyResult<(Module, Live)> {
    let (py, mut live, mut module) = (function.py(), Live::new(), Module::new(COMPILER.dialects().clone()));
    let mut rewriter = Rewriter::new(&mut module);
    let entry = live.translate(py, &mut rewriter, function, function_options(keywords)?);
    let entry = entry.map_err(|error| exception(py, &error, live.take_error()))?;
    rewriter.remove_attr(entry, "sym_visibility");
    rewriter.set_attr(entry, kern::SIGNATURE, signature.to_attr());
    match role {
        Role::Kernel => rewriter.set_attr(entry, kern::KERNEL, Attr::Unit),
        Role::Checked => {
            [kern::KERNEL, kern::CHECKED].into_iter().for_each(|name| rewriter.set_attr(entry, name, Attr::Unit))
        }
        Role::Device(abi, name) => {
            rewriter.set_attr(entry, kern::ABI, abi);
            name.inspect(|name| rewriter.set_attr(entry, "sym_name", *name));
        }
    }
    drop(rewriter);
    Ok((module, live))
}

impl Typed {
    /// The GIL is released, except while the resolver looks at Python objects.
    pub(super) fn new<'py>(
        function: &Bound<'py, PyAny>,
        keywords: &Bound<'py, PyDict>,
        signature: &Signature,
        role: Role,
        target: &str,
    ) -> PyResult<(Typed, Reached<'py>)> {
        let py = function.py();
        let (options, jit) = options_of(keywords, target)?;
        if jit.debug_info {
            warn_without_source(function)?;
        }
        let (untyped, mut live) = translate(function, keywords, signature, role)?;
        let inferred = py.detach(|| {
            let mut compilation = COMPILER.start(untyped.clone(), &options)?.resolver(&mut live);
            compilation.advance_past(INFER_TYPES)?;
            Ok((compilation.take_diagnostics(), compilation.into_module()))
        });
        let (warnings, module) = inferred.map_err(|error| exception(py, &error, live.take_error()))?;
        warn(py, &warnings)?;
        let entry = kern::entry_function(&module).and_then(|entry| kern::signature(&module, entry));
        let signature = entry.expect("type inference keeps the entry").clone();
        let lto = keywords.get_item("lto")?.filter(|it| !it.is_none()).map(|it| it.is_truthy()).transpose()?;
        Ok((Typed { untyped, module, options, jit, lto, signature }, Reached::new(function, keywords, &live)?))
    }
}

fn warn_without_source(function: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, file) = (function.py(), function.getattr("__code__")?.getattr("co_filename")?);
    if py.import("linecache")?.call_method1("getlines", (file, function.getattr("__globals__")?))?.is_truthy()? {
        return Ok(());
    }
    let message = format!("Could not find source for function {function}, so a debugger cannot show its lines");
    errors::warn(py, "NumbaDebugInfoWarning", &message)
}

/// Goes on with a module that is just past type inference.
pub(super) fn resume(module: Module, options: &Options) -> keelback_ir::Result<Compilation<'_>> {
    let mut compilation = COMPILER.start(module, options)?;
    compilation.assume_past(INFER_TYPES)?;
    Ok(compilation)
}

impl<'py> Reached<'py> {
    fn new(function: &Bound<'py, PyAny>, keywords: &Bound<'py, PyDict>, live: &Live) -> PyResult<Self> {
        let py = function.py();
        let (links, codes) = (PyList::empty(py), PyList::new(py, [function.getattr("__code__")?])?);
        let (mut lists, mut cooperative) = (vec![keywords.get_item("link")?], false);
        for callee in live.reached() {
            let callee = callee.bind(py);
            if let Some(options) = callee.getattr_opt("targetoptions")? {
                let options = options.cast::<PyDict>()?;
                lists.push(options.get_item("link")?);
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
        Ok(Reached { links, exceptions: live.exception_classes(py)?, codes, cooperative })
    }
}

/// A compile error as a Python exception, with the underlined source. `cause` is what Python code raised, if any did.
pub(super) fn exception(py: Python<'_>, error: &Diagnostic, cause: Option<PyErr>) -> PyErr {
    if let Some(cause) = cause.as_ref().filter(|cause| !cause.is_instance_of::<PyException>(py)) {
        return cause.clone_ref(py);
    }
    let text = error.to_string();
    let text = text.strip_prefix("error: ").unwrap_or(&text);
    let raised =
        errors::exception(py, "from_diagnostic", (error.category(), text, cause.as_ref().map(|it| it.value(py))));
    raised.set_cause(py, cause);
    raised
}

pub(super) fn warn(py: Python<'_>, diagnostics: &[Diagnostic]) -> PyResult<()> {
    diagnostics.iter().filter(|each| each.severity() == Severity::Warning).try_for_each(|warning| {
        let text = warning.to_string();
        let class = warning.category().filter(|it| *it == "NumbaWarning").unwrap_or("NumbaPerformanceWarning");
        errors::warn(py, class, text.strip_prefix("warning: ").unwrap_or(&text))
    })
}
