//! The resolver for live functions, which finds what names mean by looking at Python's objects.
//!
//! A function is read from its bytecode, which is always there and never stale. Its source text is read only where the
//! bytecode will not do, and then only if compiling that text gives the same bytecode.

mod code;
mod values;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use keelback::frontend::{Code, Names, declare_external};
use keelback_dialects::{Const, FunctionInfo, FunctionOptions, ParameterKind, Query, Resolver, Signature, Ty, func};
use keelback_ir::{Diagnostic, Op, Result, Rewriter, Source};
use pyo3::exceptions::{PyBaseException, PyException, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PySlice, PyTuple, PyType};

pub(crate) use self::values::literal;
use crate::array::DeviceArray;
use crate::jit::{self, Callee, overloads};
use crate::types;

/// How deeply the tuples of a global may nest.
const MOST_LEVELS: usize = 32;
/// How many items they may have in all.
const MOST_ITEMS: usize = 1 << 20;

/// A function's address, and how it is compiled.
type FunctionKey = (usize, FunctionOptions, Vec<Signature>);

/// Resolves for one module. It takes the GIL when it needs it.
#[derive(Default)]
pub(crate) struct Live {
    library: keelback::frontend::Program,
    /// The symbol of each function in the module.
    declared: HashMap<FunctionKey, (Py<PyAny>, Arc<str>)>,
    /// The functions that have no body yet.
    pending: Vec<(Py<PyAny>, Code, Op)>,
    /// What each object that has been met came to, by its address. Holding the object keeps the address its own.
    constants: HashMap<usize, (Py<PyAny>, Const)>,
    /// The way back, for what may have attributes or overloads.
    originals: HashMap<Const, Py<PyAny>>,
    /// For [`overloads::implementation`].
    answers: Option<Py<PyDict>>,
    exceptions: Vec<(Arc<str>, Py<PyAny>)>,
    reached: Vec<Py<PyAny>>,
    /// By the number in each [`Const::Captured`].
    captured: Vec<Py<DeviceArray>>,
    /// Whether Keelback launches the code, and so can pass it the heap's counters.
    pub(crate) is_launched: bool,
    files: HashMap<String, Arc<Source>>,
    error: Option<PyErr>,
}

impl Live {
    pub(crate) fn new() -> Live {
        Live::default()
    }

    /// Adds `function` and all that it names to the module, at stage `py`.
    pub(crate) fn translate(
        &mut self,
        py: Python<'_>,
        rewriter: &mut Rewriter,
        function: &Bound<'_, PyAny>,
        options: FunctionOptions,
    ) -> Result<Op> {
        let entry = self.declare(rewriter, function, options, vec![], 0);
        self.finish(py, rewriter, entry)
    }

    /// What Python raised, if that is the cause of the last error.
    pub(crate) fn take_error(&mut self) -> Option<PyErr> {
        self.error.take()
    }

    /// The decorated and the external functions that were named.
    pub(crate) fn reached(&self) -> &[Py<PyAny>] {
        &self.reached
    }

    pub(crate) fn captured(&self) -> &[Py<DeviceArray>] {
        &self.captured
    }

    /// The class of each exception that was named, by its name in the IR.
    pub(crate) fn exception_classes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let classes = PyDict::new(py);
        self.exceptions.iter().try_for_each(|(name, class)| classes.set_item(&**name, class))?;
        Ok(classes)
    }

    fn declare(
        &mut self,
        ir: &mut Rewriter,
        function: &Bound<'_, PyAny>,
        options: FunctionOptions,
        signatures: Vec<Signature>,
        depth: usize,
    ) -> PyResult<Op> {
        let py = function.py();
        let Some(object) = function.getattr_opt(intern!(py, "__code__"))? else {
            return Err(PyTypeError::new_err(format!("{function} is not a Python function")));
        };
        let code =
            code::read(&object, &self.file(function, object.getattr(intern!(py, "co_filename"))?.str()?.to_string())?)?;
        let mut info = FunctionInfo::default();
        (info.parameters, info.options, info.signatures) = (code.parameters(), options, signatures);
        let by_position: Option<Vec<Bound<'_, PyAny>>> = function.getattr(intern!(py, "__defaults__"))?.extract()?;
        let by_name: Option<Bound<'_, PyDict>> = function.getattr(intern!(py, "__kwdefaults__"))?.extract()?;
        let mut by_position = by_position.unwrap_or_default();
        for parameter in info.parameters.iter_mut().rev() {
            let default = match (parameter.kind, &by_name) {
                (ParameterKind::Positional, _) => by_position.pop(),
                (ParameterKind::KeywordOnly, Some(by_name)) => by_name.get_item(&parameter.name)?,
                _ => None,
            };
            // One that is of no use in a kernel does no harm unless it is taken.
            parameter.default = default.map(|default| {
                self.constant(ir, &default, &parameter.name, depth + 1)
                    .unwrap_or_else(|_| self.opaque(&default, &parameter.name))
            });
        }
        let (here, name) = (ir.current_loc().clone(), function.getattr(intern!(py, "__name__"))?.to_string());
        let op = info.declare(ir.use_loc(code.loc()), name.trim_matches(['<', '>']));
        ir.use_loc(here);
        self.pending.push((function.clone().unbind(), code, op));
        Ok(op)
    }

    /// A file on disk is read only if a message needs it. Other text, such as a notebook's cell, is taken now.
    fn file(&mut self, function: &Bound<'_, PyAny>, path: String) -> PyResult<Arc<Source>> {
        if let Some(known) = self.files.get(&path) {
            return Ok(known.clone());
        }
        let source = if Path::new(&path).is_file() {
            Source::named(&path)
        } else {
            let text = function.py().import("keelback._source")?.call_method1("shown_text", (function,))?.to_string();
            if text.is_empty() { Source::named(&path) } else { Source::new(&path, text) }
        };
        Ok(self.files.entry(path).or_insert(source).clone())
    }

    /// Gives every declared function its body, and turns what Python raised into a diagnostic.
    fn finish<T>(&mut self, py: Python<'_>, ir: &mut Rewriter, outcome: PyResult<T>) -> Result<T> {
        let (position, loc) = (ir.position(), ir.current_loc().clone());
        let prefers_text = std::env::var_os("KEELBACK_FRONTEND").is_some_and(|chosen| chosen == "source");
        let mut outcome = outcome;
        while let Some((function, code, op)) = self.pending.pop() {
            let function = function.bind(py);
            let mut text: Option<String> = None;
            if prefers_text || code.version.is_none() || code.is_rewritten() {
                let found = py
                    .import("keelback._source")
                    .and_then(|it| it.call_method1("matching_text", (function,))?.extract());
                outcome = outcome.and_then(|made| found.map(|found| text = found).and(Ok(made)));
            }
            let names = &mut Scope { live: self, function, free: &code.free };
            if !text.is_some_and(|text| code.translate_text(&text, ir, names, op)) {
                code.translate(ir, names, op);
            }
        }
        ir.use_loc(loc).set_position(position);
        self.error
            .take()
            .map_or(outcome, Err)
            .map_err(|error| Diagnostic::plain(self.error.insert(error).value(py).to_string()))
    }

    fn callee(&mut self, ir: &mut Rewriter, callee: Callee<'_>, depth: usize) -> PyResult<Const> {
        let symbol = match callee {
            Callee::Python { function, options, signatures } => {
                let key = (function.as_ptr().addr(), options, signatures.clone());
                if !self.declared.contains_key(&key) {
                    let op = self.declare(ir, &function, options, signatures, depth)?;
                    self.declared.insert(key.clone(), (function.unbind(), func::name_of(ir, op).into()));
                }
                self.declared[&key].1.clone()
            }
            Callee::External { name, signature, abi } => {
                let declared = declare_external(ir, &name, &signature, &abi);
                return declared.map_err(|error| PyTypeError::new_err(error.message().to_owned()));
            }
        };
        Ok(Const::Function(symbol))
    }

    /// `object` as a kernel sees it under `name`.
    fn constant(&mut self, ir: &mut Rewriter, object: &Bound<'_, PyAny>, name: &str, depth: usize) -> PyResult<Const> {
        if let Some((_, known)) = self.constants.get(&object.as_ptr().addr()) {
            return Ok(known.clone());
        }
        if depth > MOST_LEVELS {
            return Err(PyTypeError::new_err(format!("it nests more than {MOST_LEVELS} levels deep")));
        }
        let constant = self.convert(ir, object, name, depth)?;
        if !fits(&constant, &mut MOST_ITEMS.clone(), MOST_LEVELS) {
            return Err(PyTypeError::new_err(format!(
                "it passes the limits of {MOST_ITEMS} items and {MOST_LEVELS} levels"
            )));
        }
        self.constants.insert(object.as_ptr().addr(), (object.clone().unbind(), constant.clone()));
        if matches!(constant, Const::Builtin(_) | Const::Function(_) | Const::Type(_) | Const::TupleClass(_)) {
            self.originals.insert(constant.clone(), object.clone().unbind());
        }
        Ok(constant)
    }

    fn convert(&mut self, ir: &mut Rewriter, object: &Bound<'_, PyAny>, name: &str, depth: usize) -> PyResult<Const> {
        let mut all = |items: &Bound<'_, PyAny>| -> PyResult<Arc<[Const]>> {
            items.try_iter()?.map(|item| self.constant(ir, &item?, name, depth + 1)).collect()
        };
        if values::is_device_array(object) {
            self.capture(object)
        } else if let Some(data) = values::data(object)? {
            Ok(data)
        } else if object.is_instance_of::<PyTuple>() {
            let items = all(object)?;
            Ok(match types::tuple_class(&object.get_type()).filter(|class| class.fields.len() == items.len()) {
                Some(class) => Const::NamedTuple(class, items),
                None => Const::Tuple(items),
            })
        } else if object.is_instance_of::<PySlice>() {
            let parts = (object.getattr("start")?, object.getattr("stop")?, object.getattr("step")?)
                .into_pyobject(object.py())?;
            Ok(Const::Slice(all(&parts)?.try_into().expect("a slice has three parts")))
        } else if object.is_instance_of::<PyBaseException>() {
            let arguments = all(&object.getattr("args")?)?;
            Ok(Const::Exception(self.exception(&object.get_type())?, arguments))
        } else if let Ok(class) = object.cast::<PyType>()
            && class.is_subclass_of::<PyBaseException>()?
        {
            Ok(Const::Exception(self.exception(class)?, [].into()))
        } else if let Some(known) =
            values::class(object)?.map_or_else(|| values::builtin(object), |class| Ok(Some(class)))?
        {
            Ok(known)
        } else if object.is_instance_of::<PyList>()
            || object.is_instance_of::<PyDict>()
            || object.is_instance_of::<PySet>()
        {
            Err(PyTypeError::new_err(format!(
                "it is a {}; make it a tuple or a NumPy array",
                object.get_type().name()?
            )))
        } else if object.is_callable()
            && let Some(callee) = jit::callee(object)?
        {
            self.reached.push(object.clone().unbind());
            self.callee(ir, callee, depth)
        } else {
            Ok(self.opaque(object, name))
        }
    }

    /// Another library's array is viewed as one of ours, which keeps it alive.
    fn capture(&mut self, object: &Bound<'_, PyAny>) -> PyResult<Const> {
        let array = match object.cast::<DeviceArray>() {
            Ok(own) => own.clone(),
            Err(_) => object.py().import("keelback.cuda")?.call_method1("as_cuda_array", (object,))?.cast_into()?,
        };
        let ty = jit::type_of_array(&array)?;
        if ty.as_array().is_none() {
            return Err(PyTypeError::new_err("it is a record on the device; pass it as an argument"));
        }
        self.captured.push(array.unbind());
        Ok(Const::Captured(self.captured.len() - 1, Arc::new(ty)))
    }

    fn opaque(&mut self, object: &Bound<'_, PyAny>, name: &str) -> Const {
        let is_free = |label: &Const| self.originals.get(label).is_none_or(|known| known.is(object));
        let label = numbered(name).map(Const::Object).find(is_free).expect("some number is free");
        self.originals.insert(label.clone(), object.clone().unbind());
        label
    }

    fn exception(&mut self, class: &Bound<'_, PyType>) -> PyResult<Arc<str>> {
        let is_free = |name: &Arc<str>| self.exceptions.iter().all(|(taken, other)| taken != name || other.is(class));
        let name = numbered(&class.name()?.to_string()).find(is_free).expect("some number is free");
        self.exceptions.push((name.clone(), class.clone().into_any().unbind()));
        Ok(name)
    }

    /// The object behind a constant. A builtin that was reached through a module's name has not been looked at yet.
    fn original<'py>(&self, py: Python<'py>, constant: &Const) -> Option<Bound<'py, PyAny>> {
        if let Some(known) = self.originals.get(constant) {
            return Some(known.bind(py).clone());
        }
        let Const::Builtin(path) = constant else { return None };
        let (module, rest) = path.split_once('.')?;
        let module = py.import(if module == "cuda" { "keelback.cuda" } else { module }).ok()?.into_any();
        rest.split('.').try_fold(module, |object, name| object.getattr(name).ok())
    }

    fn attribute(&mut self, py: Python<'_>, ir: &mut Rewriter, object: &str, name: &str) -> PyResult<Option<Const>> {
        let Some(holder) = self.original(py, &Const::Object(object.into())) else { return Ok(None) };
        let own = py.import("keelback._classes")?.call_method1("attribute", (&holder, name))?;
        let found = if own.is_none() { holder.getattr_opt(name)? } else { Some(own) };
        found.map(|found| self.constant(ir, &found, name, 0)).transpose()
    }

    fn ask(&mut self, py: Python<'_>, ir: &mut Rewriter, query: Query) -> PyResult<Option<Const>> {
        if let Query::Method { receiver, name } | Query::Getter { receiver, name, .. } = query
            && let Ty::NamedTuple(class, _) | Ty::Const(Const::TupleClass(class)) = receiver
        {
            let asked = (&class.name, &class.fields, name, matches!(query, Query::Getter { .. }));
            let member = py.import("keelback._classes")?.call_method1("member", asked)?;
            if !member.is_none() {
                return self.constant(ir, &member, name, 0).map(Some);
            }
        }
        let callee = match query {
            Query::Attribute { object, name } => return self.attribute(py, ir, object, name),
            Query::Method { receiver, name } => {
                return Ok(overloads::method(py, receiver, name)?.map(|method| self.opaque(&method, name)));
            }
            Query::Overload { callee, arguments, keywords, target } if let Some(callee) = self.original(py, callee) => {
                let answers = self.answers.get_or_insert_with(|| PyDict::new(py).unbind());
                match overloads::implementation(&callee, arguments, keywords, target, answers)? {
                    None => jit::callee(&py.import("keelback._classes")?.call_method1("implementation", (callee,))?)?,
                    found => found,
                }
            }
            Query::HeapCounters if self.is_launched => {
                let counters =
                    py.import("keelback.cuda.memory_management.nrt")?.call_method0("_counters_to_compile_for")?;
                return (!counters.is_none()).then(|| self.capture(&counters)).transpose();
            }
            Query::Getter { receiver, name, target } => overloads::getter(py, receiver, name, target)?,
            _ => None,
        };
        callee.map(|callee| self.callee(ir, callee, 0)).transpose()
    }
}

/// `name`, then `name_1` and so on.
fn numbered(name: &str) -> impl Iterator<Item = Arc<str>> {
    [name.into()].into_iter().chain((1u64..).map(move |number| format!("{name}_{number}").into()))
}

/// Tuples may share their items, so one that is small in memory can be vast once written out.
fn fits(constant: &Const, items_left: &mut usize, levels_left: usize) -> bool {
    let (Const::Tuple(items) | Const::NamedTuple(_, items)) = constant else { return true };
    let Some((left, levels)) = items_left.checked_sub(items.len()).zip(levels_left.checked_sub(1)) else {
        return false;
    };
    *items_left = left;
    items.iter().all(|item| fits(item, items_left, levels))
}

impl Resolver for Live {
    fn answer(&mut self, rewriter: &mut Rewriter, query: Query) -> Result<Option<Const>> {
        if let Query::Library { .. } = query {
            return self.library.answer(rewriter, query);
        }
        Python::attach(|py| {
            self.error = None;
            let answer = self.ask(py, rewriter, query);
            self.finish(py, rewriter, answer)
        })
    }
}

/// The names that one function sees.
struct Scope<'s, 'py> {
    live: &'s mut Live,
    function: &'s Bound<'py, PyAny>,
    free: &'s [String],
}

impl Scope<'_, '_> {
    /// An ordinary exception only matters if the kernel gets to the name. Ctrl-C and its kin end the compilation.
    fn report(
        &mut self,
        name: &str,
        found: PyResult<Option<Const>>,
        missing: impl FnOnce() -> String,
    ) -> Result<Const> {
        let py = self.function.py();
        let found = found.map_err(|error| {
            let diagnostic = Diagnostic::plain(format!("kernels cannot use '{name}': {}", error.value(py)));
            if !error.is_instance_of::<PyException>(py) {
                self.live.error = Some(error);
            }
            diagnostic
        });
        found?.ok_or_else(|| Diagnostic::plain(missing()))
    }
}

impl Names for Scope<'_, '_> {
    fn global(&mut self, ir: &mut Rewriter, name: &str) -> Result<Const> {
        let (function, py) = (self.function, self.function.py());
        let tables = [intern!(py, "__globals__"), intern!(py, "__builtins__")];
        let object = tables.into_iter().find_map(|table| function.getattr(table).ok()?.get_item(name).ok());
        let found = object.map(|object| self.live.constant(ir, &object, name, 0)).transpose();
        self.report(name, found, || format!("name '{name}' is not defined"))
    }

    fn enclosing(&mut self, ir: &mut Rewriter, name: &str) -> Option<Result<Const>> {
        let (position, py) = (self.free.iter().position(|free| free == name)?, self.function.py());
        let cell = self.function.getattr(intern!(py, "__closure__")).and_then(|cells| cells.get_item(position));
        let object = cell.and_then(|cell| cell.getattr(intern!(py, "cell_contents"))).ok();
        let found = object.map(|object| self.live.constant(ir, &object, name, 0)).transpose();
        Some(
            self.report(name, found, || format!("name '{name}' is not defined: the enclosing function has not set it")),
        )
    }

    fn original(&mut self, path: &str) -> Option<Const> {
        path.strip_prefix("numpy.")?;
        let object = self.live.original(self.function.py(), &Const::Builtin(path.into()))?;
        values::builtin(&object).ok()?.or_else(|| values::literal(&object).ok()?)
    }

    fn attribute(&mut self, ir: &mut Rewriter, object: &str, name: &str) -> Result<Const> {
        let found = self.live.attribute(self.function.py(), ir, object, name);
        self.report(name, found, || format!("'{object}' has no attribute '{name}'"))
    }
}
