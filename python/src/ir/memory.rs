//! The analyses of memory: effects, aliases and dependences.

use keelback::passes::analysis::{Alias, Dependences, Direction, UnderlyingObject};
use keelback_ir::{Effect, Op};
use pyo3::prelude::*;

use super::analyses::{Scope, Subject};
use super::holder::{Checked, View};
use super::{PyOp, PyValue};

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyEffect>()?;
    module.add_class::<PyAlias>()?;
    module.add_class::<PyDependences>()
}

/// What one op does to memory.
#[pyclass(frozen, eq, from_py_object, name = "Effect", module = "keelback.ir")]
#[derive(Clone, PartialEq)]
pub(crate) struct PyEffect {
    effect: Effect,
    #[pyo3(get)]
    op: PyOp,
    /// The array or address, if that is known.
    #[pyo3(get)]
    memory: Option<PyValue>,
}

impl PyEffect {
    pub(super) fn new(view: &View, effect: Effect) -> PyEffect {
        PyEffect { effect, op: view.wrap(effect.op), memory: effect.memory.map(|memory| view.wrap(memory)) }
    }
}

#[pymethods]
impl PyEffect {
    /// `read`, `write`, `atomic` or `unknown`.
    #[getter]
    fn kind(&self) -> String {
        format!("{:?}", self.effect.kind).to_lowercase()
    }

    #[getter]
    fn may_read(&self) -> bool {
        self.effect.may_read()
    }

    #[getter]
    fn may_write(&self) -> bool {
        self.effect.may_write()
    }

    fn __repr__(&self) -> String {
        self.op.0.repr("Effect", |view, op| {
            let memory =
                self.effect.memory.map(|memory| format!(" of {}", view.value_text(memory))).unwrap_or_default();
            format!("{}{memory} by {}", self.kind(), view.def(op).name)
        })
    }
}

/// An effect, or an op that has exactly one.
#[derive(FromPyObject)]
enum Access {
    Effect(PyEffect),
    Op(PyOp),
}

fn effect(scope: &Scope, access: &Access) -> Checked<Effect> {
    let op: Op = scope.get_inner(match access {
        Access::Effect(effect) => &effect.op,
        Access::Op(op) => op,
    })?;
    match (access, &scope.view.effects(op)[..]) {
        (Access::Effect(known), all) if all.contains(&known.effect) => Ok(known.effect),
        (Access::Effect(_), _) => Err("the op has changed, and no longer has this effect".into()),
        (Access::Op(_), [only]) => Ok(*only),
        (Access::Op(_), all) => Err(format!("'{}' has {} effects, not one", scope.view.def(op).name, all.len()).into()),
    }
}

/// Which memory may be which. Two array arguments are distinct only if the launch facts say so.
#[pyclass(frozen, name = "Alias", module = "keelback.ir")]
struct PyAlias(Subject);

#[pymethods]
impl PyAlias {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    /// Whether two arrays or addresses may lie in one allocation.
    fn may_alias(&self, first: PyValue, second: PyValue) -> PyResult<bool> {
        self.0.ask(|scope, alias: &Alias| Ok(alias.may_alias(scope.view, scope.get(&first.0)?, scope.get(&second.0)?)))
    }

    /// Whether two accesses reach the same bytes: `no`, `may` or `must`.
    fn overlap(&self, first: Access, second: Access) -> PyResult<String> {
        self.0.ask(|scope, alias: &Alias| {
            let overlap = alias.overlap(scope.view, &effect(scope, &first)?, &effect(scope, &second)?);
            Ok(format!("{overlap:?}").to_lowercase())
        })
    }

    /// What an array lies in: `argument`, `global`, `constant`, `shared`, `local` or `unknown`.
    fn underlying_object(&self, array: PyValue) -> PyResult<&'static str> {
        self.0.ask(|scope, _: &Alias| {
            Ok(match UnderlyingObject::of(scope.view, scope.get(&array.0)?) {
                object if object.is_shared(scope.view) => "shared",
                UnderlyingObject::Argument(..) => "argument",
                UnderlyingObject::Global(op) if scope.view.str_attr(op, "space") == Some("constant") => "constant",
                UnderlyingObject::Global(_) => "global",
                UnderlyingObject::Local(_) => "local",
                _ => "unknown",
            })
        })
    }

    /// The value that an array is a view of, at any depth.
    fn base(&self, array: PyValue) -> PyResult<PyValue> {
        self.0.ask(|scope, _: &Alias| Ok(scope.view.wrap(UnderlyingObject::base(scope.view, scope.get(&array.0)?))))
    }
}

/// One of `<`, `=`, `>` and `*` for each loop, from the outside in.
fn directions(text: &str) -> Checked<Vec<Direction>> {
    let known = [Direction::Less, Direction::Equal, Direction::Greater, Direction::Any];
    let direction = |sign: char| known.into_iter().find(|it| it.to_string().starts_with(sign));
    Ok(text.chars().map(direction).collect::<Option<_>>().ok_or("a direction is one of <, =, > and *")?)
}

/// Two accesses conflict if they may reach one byte and one of them writes it. Each answer errs towards a conflict.
#[pyclass(frozen, name = "Dependences", module = "keelback.ir")]
struct PyDependences(Subject);

#[pymethods]
impl PyDependences {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    /// Two effects that may conflict with these directions in the loop and those inside it. With `<`, `None` means
    /// that its iterations may run in any order.
    #[pyo3(signature = (r#loop, directions="<"))]
    fn find_conflict(&self, r#loop: PyOp, directions: &str) -> PyResult<Option<(PyEffect, PyEffect)>> {
        self.0.ask(|scope, dependences: &Dependences| {
            let found = dependences.find_conflict(scope.view, scope.get_loop(&r#loop)?, &self::directions(directions)?);
            Ok(found.map(|pair| pair.map(|effect| PyEffect::new(scope.view, effect)).into()))
        })
    }

    /// Whether they conflict in one thread, with these directions in the loops around both.
    #[pyo3(signature = (first, second, directions=""))]
    fn may_conflict(&self, first: Access, second: Access, directions: &str) -> PyResult<bool> {
        self.0.ask(|scope, dependences: &Dependences| {
            let (first, second) = (effect(scope, &first)?, effect(scope, &second)?);
            Ok(dependences.may_conflict(scope.view, &first, &second, &self::directions(directions)?))
        })
    }

    /// Each way in which they may conflict.
    fn directions(&self, first: Access, second: Access) -> PyResult<Vec<String>> {
        self.0.ask(|scope, dependences: &Dependences| {
            let found = dependences.directions(scope.view, &effect(scope, &first)?, &effect(scope, &second)?);
            Ok(found.iter().map(|way| way.iter().map(ToString::to_string).collect()).collect())
        })
    }

    /// How many iterations of the loop after `first` a conflicting `second` runs, if that is always the same.
    fn distance(&self, r#loop: PyOp, first: Access, second: Access) -> PyResult<Option<i64>> {
        self.0.ask(|scope, dependences: &Dependences| {
            let (op, first, second) = (scope.get_loop(&r#loop)?, effect(scope, &first)?, effect(scope, &second)?);
            if !Dependences::common_loops(scope.view, first.op, second.op).contains(&op) {
                return Err("both accesses must lie in the loop".into());
            }
            Ok(dependences.distance(scope.view, op, [&first, &second]))
        })
    }

    fn may_conflict_between_threads(&self, first: Access, second: Access) -> PyResult<bool> {
        self.0.ask(|scope, dependences: &Dependences| {
            Ok(dependences.may_conflict_between_threads(scope.view, &effect(scope, &first)?, &effect(scope, &second)?))
        })
    }
}
