//! Values, blocks and regions.

use keelback_dialects::py;
use keelback_ir::text::Separated;
use keelback_ir::{Block, Op, Region, Value};
use pyo3::prelude::*;

use super::attribute::{self, PyIrType};
use super::handle::{Handle, Id};
use super::{PyLocation, PyOp};

/// An op's result or a block's argument.
#[pyclass(frozen, eq, hash, from_py_object, name = "Value", module = "keelback.ir")]
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct PyValue(pub(crate) Handle<Value>);

#[pymethods]
impl PyValue {
    #[getter]
    fn r#type(&self) -> PyResult<PyIrType> {
        self.0.read(|view, value| PyIrType(view.ty(value)))
    }

    /// That of the variable that it stands for, if there is one.
    #[getter]
    fn name(&self) -> PyResult<Option<String>> {
        self.0.read(|view, value| view.name(value).map(str::to_owned))
    }

    /// What it equals, or `None` if it is no constant. Integers are read as signed.
    #[getter]
    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.0.read(|view, value| (py::constant_of(view, value), view.constant(value).cloned()))? {
            (Some(constant), _) => attribute::constant_to_python(py, &constant).map(Some),
            (None, attr) => attr.map(|attr| attribute::to_python(py, &attr)).transpose(),
        }
    }

    /// The op whose result it is; `None` for a block's argument.
    #[getter]
    fn producer(&self) -> PyResult<Option<PyOp>> {
        self.0.read(|view, value| view.producer(value).map(|op| view.wrap(op)))
    }

    /// The block that defines it.
    #[getter]
    fn block(&self) -> PyResult<PyBlock> {
        self.0.read(|view, value| view.wrap(view.defining_block(value)))
    }

    /// An op for each use, in no particular order.
    #[getter]
    fn users(&self) -> PyResult<Vec<PyOp>> {
        self.0.read(|view, value| view.wrap_all::<Op>(view.users(value)))
    }

    /// Each as an op, and the position among its operands.
    #[getter]
    fn uses(&self) -> PyResult<Vec<(PyOp, u32)>> {
        self.0.read(|view, value| view.uses(value).iter().map(|used| (view.wrap(used.op), used.position)).collect())
    }

    #[getter]
    pub(crate) fn location(&self) -> PyResult<PyLocation> {
        self.0.read(|view, value| PyLocation(view.loc(value.op(view)).clone()))
    }

    /// Whether it is defined inside `op`, such as a loop.
    fn is_defined_in(&self, op: PyOp) -> PyResult<bool> {
        Ok(self.0.holder.read(|view| Ok(view.is_defined_in(view.get(&self.0)?, view.get(&op.0)?)))?)
    }

    fn __str__(&self) -> PyResult<String> {
        self.0.read(|view, value| view.value_text(value))
    }

    fn __repr__(&self) -> String {
        self.0.repr("Value", |view, value| format!("{}: {}", view.value_text(value), view.ty(value)))
    }
}

/// A list of ops that ends in a terminator.
#[pyclass(frozen, eq, hash, from_py_object, name = "Block", module = "keelback.ir")]
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct PyBlock(pub(crate) Handle<Block>);

#[pymethods]
impl PyBlock {
    #[getter]
    fn ops(&self) -> PyResult<Vec<PyOp>> {
        self.0.read(|view, block| view.wrap_all::<Op>(view.ops(block)))
    }

    #[getter]
    fn arguments(&self) -> PyResult<Vec<PyValue>> {
        self.0.read(|view, block| view.wrap_all::<Value>(view.arguments(block)))
    }

    #[getter]
    fn terminator(&self) -> PyResult<Option<PyOp>> {
        self.0.read(|view, block| view.terminator(block).map(|op| view.wrap(op)))
    }

    #[getter]
    fn successors(&self) -> PyResult<Vec<PyBlock>> {
        self.0.read(|view, block| view.wrap_all::<Block>(view.block_successors(block)))
    }

    #[getter]
    fn predecessors(&self) -> PyResult<Vec<PyBlock>> {
        self.0.read(|view, block| view.wrap_all::<Block>(view.predecessors(block)))
    }

    #[getter]
    fn region(&self) -> PyResult<PyRegion> {
        self.0.read(|view, block| view.wrap(view.region_of(block)))
    }

    /// The op that holds it.
    #[getter]
    fn parent(&self) -> PyResult<PyOp> {
        self.0.read(|view, block| view.wrap(view.block_owner(block)))
    }

    fn __repr__(&self) -> String {
        self.0.repr("Block", |view, block| {
            let arguments = Separated(view.arguments(block).iter().map(|&value| view.value_text(value)));
            format!("({arguments}) of {}, {} ops", view.def(view.block_owner(block)).name, view.ops(block).count())
        })
    }
}

/// A list of blocks inside an op. The first is its entry.
#[pyclass(frozen, eq, hash, from_py_object, name = "Region", module = "keelback.ir")]
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct PyRegion(pub(crate) Handle<Region>);

#[pymethods]
impl PyRegion {
    #[getter]
    fn blocks(&self) -> PyResult<Vec<PyBlock>> {
        self.0.read(|view, region| view.wrap_all::<Block>(view.blocks(region)))
    }

    /// The op that holds it.
    #[getter]
    fn parent(&self) -> PyResult<PyOp> {
        self.0.read(|view, region| view.wrap(view.owner(region)))
    }

    fn __repr__(&self) -> String {
        self.0.repr("Region", |view, region| {
            format!("of {}, {} blocks", view.def(view.owner(region)).name, view.blocks(region).count())
        })
    }
}
