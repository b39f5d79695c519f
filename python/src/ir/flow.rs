//! The analyses of control flow: dominance, loops, liveness, calls, and the dataflow solver.

use keelback::passes::analysis::{CallGraph, Dominance, Liveness, Loop, Loops, cost, dataflow};
use keelback_ir::{Block, Module, Op, Value};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::analyses::Subject;
use super::handle::{Handle, Id};
use super::holder::View;
use super::module::PyIrModule;
use super::{PyBlock, PyOp, PyValue};

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDominance>()?;
    module.add_class::<PyLoops>()?;
    module.add_class::<PyLoop>()?;
    module.add_class::<PyLiveness>()?;
    module.add_class::<PyCallGraph>()?;
    module.add_function(wrap_pyfunction!(solve_dataflow, module)?)
}

/// Which blocks lie on every path to which others.
#[pyclass(frozen, name = "Dominance", module = "keelback.ir")]
struct PyDominance(Subject);

#[pymethods]
impl PyDominance {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    fn dominates(&self, above: PyBlock, below: PyBlock) -> PyResult<bool> {
        self.0.ask(|scope, tree: &Dominance| Ok(tree.dominates(scope.get(&above.0)?, scope.get(&below.0)?)))
    }

    fn immediate_dominator(&self, block: PyBlock) -> PyResult<Option<PyBlock>> {
        self.0.ask(|scope, tree: &Dominance| {
            Ok(tree.immediate_dominator(scope.get(&block.0)?).map(|it| scope.view.wrap(it)))
        })
    }

    /// Whether `op` may use `value`.
    fn is_available(&self, value: PyValue, op: PyOp) -> PyResult<bool> {
        self.0.ask(|scope, tree: &Dominance| {
            Ok(tree.is_available(scope.view, scope.get(&value.0)?, scope.get_inner(&op)?))
        })
    }
}

/// A loop op, or a natural loop of blocks and branches, whose `op` is `None`.
#[pyclass(frozen, get_all, name = "Loop", module = "keelback.ir")]
struct PyLoop {
    op: Option<PyOp>,
    header: PyBlock,
    latches: Vec<PyBlock>,
    blocks: Vec<PyBlock>,
    /// 1 for an outermost loop.
    depth: usize,
}

impl PyLoop {
    fn new(view: &View, found: &Loop) -> PyLoop {
        let [latches, blocks] = [&found.latches, &found.blocks].map(|blocks| view.wrap_all::<Block>(blocks));
        PyLoop {
            op: found.op.map(|op| view.wrap(op)),
            header: view.wrap(found.header),
            latches,
            blocks,
            depth: found.depth,
        }
    }
}

#[pymethods]
impl PyLoop {
    fn __repr__(&self) -> String {
        format!("<Loop at depth {}, {} blocks>", self.depth, self.blocks.len())
    }
}

#[pyclass(frozen, name = "Loops", module = "keelback.ir")]
struct PyLoops(Subject);

#[pymethods]
impl PyLoops {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    /// Each loop, before those around it.
    fn inner_first(&self) -> PyResult<Vec<PyLoop>> {
        self.0
            .ask(|scope, loops: &Loops| Ok(loops.inner_first().iter().map(|it| PyLoop::new(scope.view, it)).collect()))
    }

    /// The loops that hold a block, from the inside out.
    fn around(&self, block: PyBlock) -> PyResult<Vec<PyLoop>> {
        self.0.ask(|scope, loops: &Loops| {
            Ok(loops.around(scope.get(&block.0)?).map(|it| PyLoop::new(scope.view, it)).collect())
        })
    }

    /// A guess at how often a thread runs a block.
    fn frequency(&self, block: PyBlock) -> PyResult<f64> {
        self.0.ask(|scope, loops: &Loops| Ok(cost::frequency(loops, scope.get(&block.0)?)))
    }
}

/// Which values may still be used.
#[pyclass(frozen, name = "Liveness", module = "keelback.ir")]
struct PyLiveness(Subject);

#[pymethods]
impl PyLiveness {
    #[new]
    fn new(function: PyOp) -> PyResult<Self> {
        Subject::of(&function).map(Self)
    }

    fn live_in(&self, block: PyBlock) -> PyResult<Vec<PyValue>> {
        self.0.ask(|scope, live: &Liveness| Ok(scope.view.wrap_all::<Value>(live.live_in(scope.get(&block.0)?))))
    }

    fn live_out(&self, block: PyBlock) -> PyResult<Vec<PyValue>> {
        self.0.ask(|scope, live: &Liveness| {
            Ok(scope.view.wrap_all::<Value>(live.live_out(scope.view, scope.get(&block.0)?)))
        })
    }

    fn live_after(&self, op: PyOp) -> PyResult<Vec<PyValue>> {
        self.0.ask(|scope, live: &Liveness| {
            Ok(scope.view.wrap_all::<Value>(live.live_after(scope.view, scope.get_inner(&op)?)))
        })
    }
}

/// Which functions of a module call which.
#[pyclass(frozen, name = "CallGraph", module = "keelback.ir")]
struct PyCallGraph(Subject);

impl PyCallGraph {
    fn calls(&self, function: &PyOp, find: fn(&CallGraph, Op) -> Vec<(Op, Op)>) -> PyResult<Vec<(PyOp, PyOp)>> {
        self.0.ask(|scope, graph: &CallGraph| {
            let calls = find(graph, scope.get(&function.0)?).into_iter();
            Ok(calls.map(|(call, other)| (scope.view.wrap(call), scope.view.wrap(other))).collect())
        })
    }
}

#[pymethods]
impl PyCallGraph {
    #[new]
    fn new(module: &PyIrModule) -> PyResult<Self> {
        Ok(Self(Subject(module.0.read(|view| Ok(view.wrap(view.root())))?.0)))
    }

    /// All functions, each before its callers except within a cycle.
    fn bottom_up(&self) -> PyResult<Vec<PyOp>> {
        self.0.ask(|scope, graph: &CallGraph| Ok(scope.view.wrap_all::<Op>(graph.bottom_up())))
    }

    fn is_recursive(&self, function: PyOp) -> PyResult<bool> {
        self.0.ask(|scope, graph: &CallGraph| Ok(graph.is_recursive(scope.get(&function.0)?)))
    }

    /// Each call in the function, with its callee.
    fn calls_in(&self, function: PyOp) -> PyResult<Vec<(PyOp, PyOp)>> {
        self.calls(&function, CallGraph::calls_in)
    }

    /// Each call of the function, with its caller.
    fn calls_of(&self, function: PyOp) -> PyResult<Vec<(PyOp, PyOp)>> {
        self.calls(&function, CallGraph::calls_of)
    }
}

/// A lattice that is given as three functions of Python.
struct Lattice<'py> {
    function: Handle<Op>,
    unknown: Bound<'py, PyAny>,
    join: Bound<'py, PyAny>,
    transfer: Bound<'py, PyAny>,
    /// After the first, all facts are `None`, so that the solver ends.
    error: Option<PyErr>,
}

#[derive(Clone)]
struct Fact<'py>(Option<Bound<'py, PyAny>>);

impl PartialEq for Fact<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => ours.is(theirs) || ours.eq(theirs).unwrap_or(true),
            (ours, theirs) => ours.is_none() == theirs.is_none(),
        }
    }
}

impl<'py> Lattice<'py> {
    fn wrap<I: Id>(&self, id: I) -> I::Object {
        I::object(Handle { holder: self.function.holder.clone(), generation: self.function.generation, id })
    }

    fn call(&mut self, call: impl FnOnce(&Self) -> PyResult<Bound<'py, PyAny>>) -> Fact<'py> {
        let outcome = self.error.is_none().then(|| call(self));
        Fact(outcome.and_then(|outcome| outcome.map_err(|error| self.error = Some(error)).ok()))
    }
}

impl<'py> dataflow::Transfer for Lattice<'py> {
    type Fact = Fact<'py>;

    fn unknown(&mut self, _: &Module, value: Value) -> Fact<'py> {
        self.call(|it| it.unknown.call1((it.wrap(value),)))
    }

    fn join(&mut self, old: &Fact<'py>, new: &Fact<'py>) -> Fact<'py> {
        self.call(|it| it.join.call1((&old.0, &new.0)))
    }

    fn result(&mut self, _: &Module, _: Op, result: Value, operands: &[Fact<'py>]) -> Fact<'py> {
        self.call(|it| it.transfer.call1((it.wrap(result), Vec::from_iter(operands.iter().map(|fact| &fact.0)))))
    }
}

/// A fact for each value that a path reaches. `unknown(value)` gives that of a parameter, `transfer(result, facts)` that of
/// a result from those of its op's operands, and `join(old, new)` one that covers both. Joins must stop growing.
#[pyfunction]
fn solve_dataflow<'py>(
    function: PyOp,
    unknown: Bound<'py, PyAny>,
    transfer: Bound<'py, PyAny>,
    join: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let (subject, facts) = (Subject::of(&function)?, PyDict::new(unknown.py()));
    // Python reads the module while the solver runs, so the solver gets a copy, in which the ids are the same.
    let (module, function) = (subject.ask(|scope, _: &Dominance| Ok(Module::clone(scope.view)))?, subject.0.id);
    let mut lattice = Lattice { function: subject.0, unknown, join, transfer, error: None };
    let solution = dataflow::solve(&module, module.regions(function)[0], &mut lattice);
    lattice.error.take().map_or(Ok(()), Err)?;
    for op in std::iter::once(function).chain(module.walk(function)) {
        for &value in module.blocks_of(op).flat_map(|block| module.arguments(block)).chain(module.results(op)) {
            solution.fact(value).map_or(Ok(()), |fact| facts.set_item(lattice.wrap(value), &fact.0))?;
        }
    }
    Ok(facts)
}
