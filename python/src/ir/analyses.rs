//! The analyses of integers: ranges, affine forms, strides and divergence.
//!
//! An object of these classes only names its function. Each question goes to the analysis of the IR as it is then.

use keelback::passes::Analysis;
use keelback::passes::analysis::{Affine, Along, Atom, Divergence, Linear, Ranges, Stride, Strides, cost};
use keelback_ir::{Op, Traits};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::handle::{Handle, Id};
use super::holder::{Checked, View};
use super::{PyBlock, PyOp, PyValue};

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyRanges>()?;
    module.add_class::<PyRange>()?;
    module.add_class::<PyAffine>()?;
    module.add_class::<PyLinear>()?;
    module.add_class::<PyStrides>()?;
    module.add_class::<PyDivergence>()
}

/// The function that an analysis is of.
pub(super) struct Subject(pub(super) Handle<Op>);

/// A view in which only the parts of one function can be named.
pub(super) struct Scope<'v, 'a> {
    pub(super) view: &'v View<'a>,
    function: Op,
}

impl Subject {
    /// The function that `op` is, or lies in.
    pub(super) fn of(op: &PyOp) -> PyResult<Subject> {
        let function = op.0.read(|view, op| {
            view.enclosing_function(op).filter(|&function| view.entry_block(function).is_some()).map(|it| view.wrap(it))
        });
        Ok(Subject(function?.ok_or_else(|| PyValueError::new_err("this analysis is of a function with a body"))?.0))
    }

    pub(super) fn ask<A: Analysis, T>(&self, ask: impl FnOnce(&Scope, &A) -> Checked<T>) -> PyResult<T> {
        Ok(self.0.holder.analyse(&self.0, |view, analysis| ask(&Scope { view, function: self.0.id }, analysis))?)
    }
}

impl Scope<'_, '_> {
    pub(super) fn get<I: Id>(&self, handle: &Handle<I>) -> Checked<I> {
        let id = self.view.get(handle)?;
        match self.view.ancestors(id.op(self.view)).any(|op| op == self.function) {
            true => Ok(id),
            false => Err(format!("the {} lies outside the function that the analysis is of", I::NAME).into()),
        }
    }

    /// An op that lies in a block of the function.
    pub(super) fn get_inner(&self, op: &PyOp) -> Checked<Op> {
        let op = self.get(&op.0)?;
        if op == self.function { Err("this is asked of an op inside the function".into()) } else { Ok(op) }
    }

    pub(super) fn get_loop(&self, op: &PyOp) -> Checked<Op> {
        let op = self.get(&op.0)?;
        if self.view.has(op, Traits::LOOP) {
            Ok(op)
        } else {
            Err(format!("'{}' is no loop", self.view.def(op).name).into())
        }
    }

    fn get_integer(&self, value: &PyValue) -> Checked<keelback_ir::Value> {
        let value = self.get(&value.0)?;
        let ty = self.view.ty(value);
        if Ranges::tracks(ty) { Ok(value) } else { Err(format!("this is asked of an integer, not of {ty}").into()) }
    }
}

/// The integers from `least` to `most` that end in at least `zeros` zero bits.
#[pyclass(frozen, eq, hash, get_all, name = "Range", module = "keelback.ir")]
#[derive(PartialEq, Hash)]
struct PyRange {
    least: i128,
    most: i128,
    zeros: u32,
}

#[pymethods]
impl PyRange {
    /// The only number in it, if there is one.
    #[getter]
    fn exact(&self) -> Option<i128> {
        (self.least == self.most).then_some(self.least)
    }

    fn __repr__(&self) -> String {
        format!("Range(least={}, most={}, zeros={})", self.least, self.most, self.zeros)
    }
}

/// The bounds of each integer, read as signed.
#[pyclass(frozen, name = "Ranges", module = "keelback.ir")]
struct PyRanges(Subject);

#[pymethods]
impl PyRanges {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    /// What holds wherever the value is used, or what the branches on the way to an op have shown too.
    #[pyo3(signature = (value, at=None))]
    fn of(&self, value: PyValue, at: Option<PyOp>) -> PyResult<PyRange> {
        self.0.ask(|scope, ranges: &Ranges| {
            let (module, value) = (scope.view, scope.get_integer(&value)?);
            let range = match &at {
                Some(op) => ranges.at(module, value, module.block_of(scope.get_inner(op)?)),
                None => ranges.of(module, value),
            };
            Ok(PyRange { least: range.least.into(), most: range.most.into(), zeros: range.zeros })
        })
    }
}

/// A constant plus multiples of terms.
#[pyclass(frozen, eq, name = "Linear", module = "keelback.ir")]
#[derive(PartialEq)]
struct PyLinear {
    #[pyo3(get)]
    constant: i64,
    terms: Vec<(Result<PyValue, String>, i64)>,
    text: String,
}

impl PyLinear {
    fn new(view: &View, affine: &Affine, sum: &Linear) -> PyLinear {
        let term = |&(atom, factor): &(usize, i64)| match affine.atom(atom) {
            Atom::Value(value) => (Ok(view.wrap(value)), factor),
            _ => (Err(affine.text(view, &Linear::of_terms(&[(atom, 1)]))), factor),
        };
        PyLinear { constant: sum.constant, terms: sum.terms.iter().map(term).collect(), text: affine.text(view, sum) }
    }
}

#[pymethods]
impl PyLinear {
    /// The factor of each term: a value, or text such as `thread_idx.x` for what is none.
    #[getter]
    fn terms<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let terms = PyDict::new(py);
        self.terms.iter().try_for_each(|(term, factor)| match term {
            Ok(value) => terms.set_item(value.clone(), factor),
            Err(text) => terms.set_item(text, factor),
        })?;
        Ok(terms)
    }

    fn __str__(&self) -> &str {
        &self.text
    }

    fn __repr__(&self) -> String {
        format!("<Linear {}>", self.text)
    }
}

/// Integers, subscripts and addresses as sums, and the trip counts of loops.
#[pyclass(frozen, name = "Affine", module = "keelback.ir")]
struct PyAffine(Subject);

#[pymethods]
impl PyAffine {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    fn of(&self, value: PyValue) -> PyResult<PyLinear> {
        self.0.ask(|scope, affine: &Affine| {
            Ok(PyLinear::new(scope.view, affine, &affine.of(scope.view, scope.get_integer(&value)?)))
        })
    }

    /// The array that an op reaches one element of, and the index along each axis.
    fn subscripts(&self, access: PyOp) -> PyResult<Option<(PyValue, Vec<PyLinear>)>> {
        self.0.ask(|scope, affine: &Affine| {
            let linear = |sum| PyLinear::new(scope.view, affine, &sum);
            let found = affine.subscripts(scope.view, scope.get(&access.0)?);
            Ok(found.map(|(array, sums)| (scope.view.wrap(array), sums.into_iter().map(linear).collect())))
        })
    }

    /// The array or address that an access is a view of, and the element's distance from it in bytes.
    fn address(&self, access: PyOp) -> PyResult<Option<(PyValue, PyLinear)>> {
        self.0.ask(|scope, affine: &Affine| {
            let found = affine.address(scope.view, scope.get(&access.0)?);
            Ok(found.map(|it| (scope.view.wrap(it.base), PyLinear::new(scope.view, affine, &it.offset()))))
        })
    }

    /// How many iterations a counted loop has.
    fn trip_count(&self, r#loop: PyOp) -> PyResult<Option<PyRange>> {
        self.0.ask(|scope, affine: &Affine| {
            let count = affine.trip_count(scope.view, scope.get_loop(&r#loop)?);
            Ok(count.map(|count| PyRange { least: count.least.into(), most: count.most.into(), zeros: 0 }))
        })
    }
}

#[derive(FromPyObject)]
enum Step {
    Loop(PyOp),
    Axis(String),
}

/// By how much integers and accesses move from one thread or iteration to the next.
///
/// A stride is an `int` if it is exact, a `float` if it holds on average, and `None` if it is unknown.
#[pyclass(frozen, name = "Strides", module = "keelback.ir")]
struct PyStrides(Subject);

fn along(scope: &Scope, step: &Step) -> Checked<Along> {
    match step {
        Step::Loop(op) => scope.get_loop(op).map(Along::Loop),
        Step::Axis(axis) => {
            let position = keelback::passes::analysis::AXES.iter().position(|known| known == axis);
            Ok(Along::Thread(position.ok_or("a stride is along a loop, or the threads' 'x', 'y' or 'z'")?))
        }
    }
}

fn stride_object(py: Python<'_>, stride: Stride) -> PyResult<Py<PyAny>> {
    match stride {
        Stride::Exact(stride) => stride.into_py_any(py),
        other => other.estimate().into_py_any(py),
    }
}

#[pymethods]
impl PyStrides {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    #[pyo3(signature = (value, along=Step::Axis("x".into())))]
    fn of(&self, py: Python<'_>, value: PyValue, along: Step) -> PyResult<Py<PyAny>> {
        let ask = |scope: &Scope, strides: &Strides| {
            Ok(strides.of(scope.view, scope.get_integer(&value)?, self::along(scope, &along)?))
        };
        stride_object(py, self.0.ask(ask)?)
    }

    /// Of the element that an op reaches, in bytes.
    #[pyo3(signature = (access, along=Step::Axis("x".into())))]
    fn of_access(&self, py: Python<'_>, access: PyOp, along: Step) -> PyResult<Py<PyAny>> {
        let ask = |scope: &Scope, strides: &Strides| {
            Ok(strides.of_access(scope.view, scope.get_inner(&access)?, self::along(scope, &along)?))
        };
        stride_object(py, self.0.ask(ask)?)
    }

    /// Roughly how many passes through the memory pipeline one warp's access takes, in a block of this shape.
    #[pyo3(signature = (access, block=[32, 1, 1]))]
    fn transactions(&self, access: PyOp, block: [u16; 3]) -> PyResult<f64> {
        self.0.ask(|scope, strides: &Strides| {
            let (module, op) = (scope.view, scope.get_inner(&access)?);
            let is_shared = keelback::passes::analysis::UnderlyingObject::accessed_by(module, op).is_shared(module);
            let strides = [0, 1, 2].map(|axis| strides.of_access(module, op, Along::Thread(axis)));
            Ok(cost::transactions(strides, block.map(|size| size.max(1).into()), is_shared))
        })
    }
}

/// What may differ between the threads of a block.
#[pyclass(frozen, name = "Divergence", module = "keelback.ir")]
struct PyDivergence(Subject);

#[pymethods]
impl PyDivergence {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    fn is_uniform(&self, value: PyValue) -> PyResult<bool> {
        self.0.ask(|scope, divergence: &Divergence| Ok(divergence.is_uniform(scope.get(&value.0)?)))
    }

    /// Whether, each time, either all threads run the block or none does.
    fn is_reached_together(&self, block: PyBlock) -> PyResult<bool> {
        self.0.ask(|scope, divergence: &Divergence| Ok(divergence.is_reached_together(scope.get(&block.0)?)))
    }
}
