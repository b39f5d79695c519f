//! Ops and their source locations.

use keelback::passes::analysis::{Facts, cost};
use keelback_dialects::{kern, scf};
use keelback_ir::text::{PrintOptions, print};
use keelback_ir::{Loc, Module, Op, OpDef, Traits, nearest_name};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::attribute::{self, PyAttribute};
use super::handle::Handle;
use super::holder::View;
use super::memory::PyEffect;
use super::module::PyIrModule;
use super::{PyBlock, PyRegion, PyValue};
use crate::passes::BUILT_IN;

/// The declaration of the op of this name. One of an unknown or open dialect needs none, unless it looks mistyped.
pub(crate) fn op_def(name: &str) -> PyResult<&'static OpDef> {
    let registry = BUILT_IN.dialects();
    if let Some(def) = registry.op(name) {
        return Ok(def);
    }
    let all = || registry.dialects().flat_map(|dialect| dialect.ops).map(|def| def.name);
    let Some((dialect, rest)) = name.split_once('.') else {
        let meant = all().find(|known| known.ends_with(&format!(".{name}"))).unwrap_or("arith.addi");
        return Err(PyValueError::new_err(format!("unknown op '{name}'; a name has its dialect, as in '{meant}'")));
    };
    let nearest = nearest_name(name, all());
    let is_mistyped = match registry.dialect(dialect) {
        Some(dialect) => !dialect.open,
        None => nearest.is_some_and(|nearest| nearest.ends_with(&format!(".{rest}"))),
    };
    let hint = nearest.map(|nearest| format!("; did you mean '{nearest}'?")).unwrap_or_default();
    if is_mistyped {
        Err(PyValueError::new_err(format!("unknown op '{name}'{hint}")))
    } else {
        Ok(OpDef::unregistered(name))
    }
}

/// The ops inside `op` that have one of the names, or all if there are none.
pub(super) fn walk(handle: &Handle<Op>, names: &[String], inner_first: bool) -> PyResult<Vec<PyOp>> {
    fn post_order(module: &Module, op: Op, found: &mut Vec<Op>) {
        for inner in module.blocks_of(op).flat_map(|block| module.ops(block)) {
            post_order(module, inner, found);
            found.push(inner);
        }
    }
    let found = handle.read(|view, op| {
        let mut ops = if inner_first { vec![] } else { view.walk(op) };
        if inner_first {
            post_order(view, op, &mut ops);
        }
        ops.retain(|&op| names.is_empty() || names.iter().any(|name| name == view.def(op).name));
        view.wrap_all::<Op>(ops)
    })?;
    names.iter().filter(|_| found.is_empty()).try_for_each(|name| op_def(name).map(drop))?;
    Ok(found)
}

/// An operation.
#[pyclass(frozen, eq, hash, from_py_object, name = "Op", module = "keelback.ir")]
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct PyOp(pub(crate) Handle<Op>);

impl PyOp {
    fn of_loop<T>(&self, look: impl FnOnce(&View, keelback_ir::Induction) -> T) -> PyResult<Option<T>> {
        self.0.read(|view, op| view.induction(op).map(|induction| look(view, induction)))
    }
}

#[pymethods]
impl PyOp {
    #[getter]
    fn name(&self) -> PyResult<&'static str> {
        self.0.read(|view, op| view.def(op).name)
    }

    /// The name of a function or a global.
    #[getter]
    fn symbol(&self) -> PyResult<Option<String>> {
        self.0.read(|view, op| view.symbol_name(op).map(str::to_owned))
    }

    #[getter]
    fn is_erased(&self) -> PyResult<bool> {
        Ok(self.0.holder.read(|view| Ok(view.get(&self.0).is_err()))?)
    }

    /// Without those that it passes to its successors.
    #[getter]
    fn operands(&self) -> PyResult<Vec<PyValue>> {
        self.0.read(|view, op| view.wrap_all::<keelback_ir::Value>(view.operands(op)))
    }

    #[getter]
    fn results(&self) -> PyResult<Vec<PyValue>> {
        self.0.read(|view, op| view.wrap_all::<keelback_ir::Value>(view.results(op)))
    }

    /// The only result.
    #[getter]
    fn result(&self) -> PyResult<PyValue> {
        let only = self.0.read(|view, op| match view.results(op) {
            [only] => Ok(view.wrap(*only)),
            all => Err(format!("'{}' has {} results, not one", view.def(op).name, all.len())),
        });
        only?.map_err(PyValueError::new_err)
    }

    /// A read-only mapping, with Python's own values where it has them.
    #[getter]
    fn attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let dict = PyDict::new(py);
        for (name, attr) in self.0.read(|view, op| attribute::readable(view, op))? {
            dict.set_item(name, attribute::to_python(py, &attr)?)?;
        }
        py.import("types")?.call_method1("MappingProxyType", (dict,))
    }

    /// One attribute exactly as it is, with its type.
    fn attribute(&self, name: &str) -> PyResult<Option<PyAttribute>> {
        self.0.read(|view, op| view.attr(op, name).cloned().map(PyAttribute))
    }

    /// Such as `pure`, `commutative`, `terminator` and `loop`.
    #[getter]
    fn traits(&self) -> PyResult<std::collections::HashSet<String>> {
        self.0.read(|view, op| view.def(op).traits.iter_names().map(|(name, _)| name.to_lowercase()).collect())
    }

    #[getter]
    fn location(&self) -> PyResult<PyLocation> {
        self.0.read(|view, op| PyLocation(view.loc(op).clone()))
    }

    #[getter]
    fn regions(&self) -> PyResult<Vec<PyRegion>> {
        self.0.read(|view, op| view.wrap_all::<keelback_ir::Region>(view.regions(op)))
    }

    /// The first block of its first region.
    #[getter]
    fn body(&self) -> PyResult<Option<PyBlock>> {
        self.0.read(|view, op| view.entry_block(op).map(|block| view.wrap(block)))
    }

    /// The blocks of all its regions.
    #[getter]
    fn blocks(&self) -> PyResult<Vec<PyBlock>> {
        self.0.read(|view, op| view.wrap_all::<keelback_ir::Block>(view.blocks_of(op)))
    }

    /// Those of its body: a function's parameters, or a loop's induction variable and carried values.
    #[getter]
    fn arguments(&self) -> PyResult<Vec<PyValue>> {
        self.0.read(|view, op| {
            view.wrap_all::<keelback_ir::Value>(view.entry_block(op).map_or(&[][..], |body| view.arguments(body)))
        })
    }

    #[getter]
    fn successors(&self) -> PyResult<Vec<PyBlock>> {
        self.0.read(|view, op| view.wrap_all::<keelback_ir::Block>(view.successors(op)))
    }

    /// For each successor, the values that it is passed.
    #[getter]
    fn successor_arguments(&self) -> PyResult<Vec<Vec<PyValue>>> {
        self.0.read(|view, op| {
            (0..view.successors(op).len())
                .map(|at| view.wrap_all::<keelback_ir::Value>(view.successor_arguments(op, at)))
                .collect()
        })
    }

    /// The block that holds it.
    #[getter]
    fn block(&self) -> PyResult<Option<PyBlock>> {
        self.0.read(|view, op| (op != view.root()).then(|| view.wrap(view.block_of(op))))
    }

    #[getter]
    fn parent(&self) -> PyResult<Option<PyOp>> {
        self.0.read(|view, op| view.parent_op(op).map(|parent| view.wrap(parent)))
    }

    /// The function that it is, or lies in.
    #[getter]
    fn function(&self) -> PyResult<Option<PyOp>> {
        self.0.read(|view, op| view.enclosing_function(op).map(|function| view.wrap(function)))
    }

    #[getter]
    fn module(&self) -> PyResult<PyIrModule> {
        self.0.read(|_, _| PyIrModule(self.0.holder.clone()))
    }

    #[getter]
    fn next(&self) -> PyResult<Option<PyOp>> {
        self.0.read(|view, op| view.next_op(op).map(|next| view.wrap(next)))
    }

    #[getter]
    fn previous(&self) -> PyResult<Option<PyOp>> {
        self.0.read(|view, op| view.previous_op(op).map(|previous| view.wrap(previous)))
    }

    /// The ops inside it, at any depth, that have one of these names. It is a list, so the IR may change meanwhile.
    #[pyo3(signature = (*names, inner_first=false))]
    fn walk(&self, names: Vec<String>, inner_first: bool) -> PyResult<Vec<PyOp>> {
        walk(&self.0, &names, inner_first)
    }

    /// Whether it is a function that is launched.
    #[getter]
    fn is_kernel(&self) -> PyResult<bool> {
        self.0.read(|view, op| view.attr(op, kern::KERNEL).is_some())
    }

    /// The launch facts that a kernel is being compiled for, as text.
    #[getter]
    fn facts(&self) -> PyResult<Option<String>> {
        self.0.read(|view, op| Facts::read(view, op).map(|facts| facts.to_string()))
    }

    #[getter]
    fn induction_variable(&self) -> PyResult<Option<PyValue>> {
        self.of_loop(|view, induction| view.wrap(induction.variable))
    }

    /// A counted loop's lower bound, upper bound and step.
    #[getter]
    fn bounds(&self) -> PyResult<Option<(PyValue, PyValue, PyValue)>> {
        self.of_loop(|view, induction| induction.bounds().map(|bound| view.wrap(bound)).into())
    }

    /// Whether it is a counted loop with a `break`, `return` or `raise`.
    #[getter]
    fn exits_early(&self) -> PyResult<bool> {
        self.0.read(|view, op| scf::early_exit(view, op).is_some())
    }

    /// Whether it is a loop that holds no other.
    #[getter]
    fn is_innermost(&self) -> PyResult<bool> {
        self.0.read(|view, op| view.has(op, Traits::LOOP) && keelback::passes::transform::is_innermost(view, op))
    }

    /// The counted loop that is all of this one's body.
    #[getter]
    fn inner_loop(&self) -> PyResult<Option<PyOp>> {
        self.of_loop(|_, _| ())?.map_or(Ok(None), |()| {
            self.0.read(|view, op| keelback::passes::transform::inner_loop(view, op).map(|inner| view.wrap(inner)))
        })
    }

    /// The loop ops around it, from the inside out.
    #[getter]
    fn loops_around(&self) -> PyResult<Vec<PyOp>> {
        self.0.read(|view, op| view.wrap_all::<Op>(view.loops_around(op)))
    }

    /// What it and all inside it do to memory.
    #[getter]
    fn effects(&self) -> PyResult<Vec<PyEffect>> {
        self.0.read(|view, op| {
            let all = if view.regions(op).is_empty() { view.effects(op).to_vec() } else { view.effects_within(op) };
            all.into_iter().map(|effect| PyEffect::new(view, effect)).collect()
        })
    }

    /// Roughly how many machine instructions it and all inside it become.
    #[getter]
    fn cost(&self) -> PyResult<u64> {
        self.0.read(|view, op| cost::size(view, op))
    }

    #[pyo3(signature = (*, generic=false, locations=false))]
    pub(super) fn to_text(&self, generic: bool, locations: bool) -> PyResult<String> {
        self.0.read(|view, op| print(view, op, PrintOptions::default().generic(generic).locations(locations)))
    }

    fn __str__(&self) -> PyResult<String> {
        Ok(self.to_text(false, false)?.trim_end().to_owned())
    }

    fn __repr__(&self) -> String {
        self.0.repr("Op", |view, op| {
            let text = print(view, op, PrintOptions::default());
            let first = text.lines().next().unwrap_or_default();
            if first.ends_with('{') { format!("{first} ... }}") } else { first.to_owned() }
        })
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        super::highlighted(py, self.__str__()?)
    }
}

/// Where an op came from. Lines and columns count from 1, and are `None` if that is not known.
#[pyclass(frozen, eq, from_py_object, name = "Location", module = "keelback.ir")]
#[derive(Clone, PartialEq)]
pub(crate) struct PyLocation(pub(crate) Loc);

#[pymethods]
impl PyLocation {
    #[getter]
    fn file(&self) -> Option<&str> {
        self.0.source().map(|source| source.name())
    }

    #[getter]
    fn line(&self) -> Option<u32> {
        self.0.span().map(|span| span.line)
    }

    #[getter]
    fn column(&self) -> Option<u32> {
        self.0.span().map(|span| span.column)
    }

    /// The call that the op was inlined at.
    #[getter]
    fn caller(&self) -> Option<PyLocation> {
        self.0.caller().cloned().map(PyLocation)
    }

    fn __hash__(&self) -> u64 {
        self.0.span().map_or(0, |span| u64::from(span.line) << 16 ^ u64::from(span.column))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Location {}>", self.0)
    }
}
