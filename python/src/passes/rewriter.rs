//! The one way for Python to change a module.

use std::sync::Arc;

use keelback::passes::{Context, transform};
use keelback_dialects::{Const, arith, py, scf};
use keelback_ir::{Block, Declined, Mapping, Op, Position, Rewriter, Traits, Type, Value, intern};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::build::{Operands, Request, check_nesting, insertion_block, types_of};
use super::step::{Run, match_of};
use super::transform::{Made, Outcome};
use crate::ir::attribute::{self, type_of};
use crate::ir::holder::{Checked, Editor};
use crate::ir::{PyBlock, PyOp, PyRegion, PyValue};

#[derive(IntoPyObject)]
enum Created {
    Value(PyValue),
    Op(PyOp),
}

/// Changes the IR for as long as its pass runs.
#[pyclass(frozen, name = "Rewriter", module = "keelback.passes")]
pub(super) struct PyRewriter(pub(super) Arc<Run>);

impl PyRewriter {
    fn edit<T>(&self, change: impl FnOnce(&mut Editor) -> Checked<T>) -> PyResult<T> {
        Ok(self.0.holder.edit(self.0.number, change)?)
    }

    /// Changes an op that can be taken out of its block.
    fn with_inner<T>(&self, op: &PyOp, change: impl FnOnce(&mut Editor, Op) -> Checked<T>) -> PyResult<T> {
        self.edit(|editor| {
            let op = editor.get(&op.0)?;
            let holds_anchor = editor.ir.ancestors(editor.get(&self.0.anchor)?).any(|outer| outer == op);
            match holds_anchor {
                true => Err("a pass cannot erase or move what it runs on".into()),
                false => change(editor, op),
            }
        })
    }

    fn place<'py>(
        this: Bound<'py, Self>,
        choose: impl FnOnce(&mut Editor) -> Checked<()>,
    ) -> PyResult<Bound<'py, Self>> {
        this.get().edit(choose).map(|()| this)
    }

    fn transform<T: Made>(
        &self,
        ops: &[&PyOp],
        wanted: Traits,
        apply: impl FnOnce(&mut Rewriter, &mut Context, &[Op]) -> Result<T, Declined>,
    ) -> PyResult<Outcome> {
        self.edit(|editor| {
            let ops = ops.iter().map(|op| editor.get_valid(&op.0)).collect::<Checked<Vec<_>>>()?;
            if !editor.ir.has(ops[0], wanted) || editor.ir.entry_block(ops[0]).is_none() {
                return Ok(
                    Declined::from(if wanted == Traits::LOOP { "it is no loop" } else { "it is no function" }).into()
                );
            }
            Ok(apply(editor.ir, editor.cx, &ops).map_or_else(Outcome::from, |made| made.outcome(&editor.view())))
        })
    }
}

fn in_block(editor: &Editor, op: &PyOp) -> Checked<Op> {
    let op = editor.get(&op.0)?;
    if op == editor.ir.root() { Err("the module lies in no block".into()) } else { Ok(op) }
}

/// Edits that cannot fail once their handles are known.
macro_rules! done {
    ($($edit:tt)*) => {{
        $($edit)*;
        Ok(())
    }};
}

#[pymethods]
impl PyRewriter {
    /// New ops go before `op`, and get its location.
    fn before<'py>(this: Bound<'py, Self>, op: PyOp) -> PyResult<Bound<'py, Self>> {
        Self::place(this, |editor| in_block(editor, &op).map(|op| _ = editor.ir.at(op)))
    }

    /// New ops go after `op`, and get its location.
    fn after<'py>(this: Bound<'py, Self>, op: PyOp) -> PyResult<Bound<'py, Self>> {
        Self::place(this, |editor| in_block(editor, &op).map(|op| _ = editor.ir.after(op)))
    }

    fn at_start<'py>(this: Bound<'py, Self>, block: PyBlock) -> PyResult<Bound<'py, Self>> {
        Self::place(this, |editor| editor.get(&block.0).map(|block| _ = editor.ir.at_start(block)))
    }

    fn at_end<'py>(this: Bound<'py, Self>, block: PyBlock) -> PyResult<Bound<'py, Self>> {
        Self::place(this, |editor| editor.get(&block.0).map(|block| _ = editor.ir.at_end(block)))
    }

    /// Makes an op, and gives its result; or the op, unless it has exactly one.
    #[pyo3(signature = (name, /, *operands, **keywords))]
    fn create(
        &self,
        name: &str,
        operands: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Created> {
        let request = Request::read(name, operands, keywords)?;
        self.edit(|editor| {
            let (op, view) = (request.create(editor)?, editor.view());
            Ok(if let [only] = view.results(op) {
                Created::Value(view.wrap(*only))
            } else {
                Created::Op(view.wrap(op))
            })
        })
    }

    /// A number, by default an `i1`, `i64` or `f64`. With the type of an untyped value, it is a `py.const`.
    #[pyo3(signature = (value, r#type=None))]
    fn constant(&self, value: &Bound<'_, PyAny>, r#type: Option<&Bound<'_, PyAny>>) -> PyResult<PyValue> {
        let constant: Result<_, Const> = match r#type.map(type_of).transpose()? {
            Some(py::OBJECT) => Err(attribute::constant_from_python(value)?),
            Some(ty) => Ok(attribute::number(value, ty)?),
            None => Ok(attribute::from_python(value, 0)?),
        };
        self.edit(|editor| {
            insertion_block(editor)?;
            let made = match constant {
                Ok(number) if number.ty().is_none() => return Err(format!("{number} is no number").into()),
                Ok(number) => arith::constant(editor.ir, number),
                Err(constant) => py::constant(editor.ir, &constant),
            };
            Ok(editor.view().wrap(made))
        })
    }

    /// Makes an `scf.for` with an empty body, which the caller ends with an `scf.yield`.
    #[pyo3(signature = (lower, upper, step, inits=vec![]))]
    fn create_for(&self, lower: PyValue, upper: PyValue, step: PyValue, inits: Vec<PyValue>) -> PyResult<PyOp> {
        self.edit(|editor| {
            check_nesting(editor.ir, None, insertion_block(editor)?)?;
            let bounds = [editor.get(&lower.0)?, editor.get(&upper.0)?, editor.get(&step.0)?];
            let inits = editor.view().get_all::<Value>(&inits)?;
            let op = scf::new_for(editor.ir, bounds, false, &inits);
            Ok(editor.view().wrap(op))
        })
    }

    /// Makes an `scf.if` with two empty blocks, which the caller ends with an `scf.yield` each.
    #[pyo3(signature = (condition, types=None))]
    fn create_if(&self, condition: PyValue, types: Option<&Bound<'_, PyAny>>) -> PyResult<PyOp> {
        let types = types.map_or(Ok(vec![]), types_of)?;
        self.edit(|editor| {
            check_nesting(editor.ir, None, insertion_block(editor)?)?;
            let condition = editor.get(&condition.0)?;
            let (op, _) = scf::new_if(editor.ir, condition, &types);
            Ok(editor.view().wrap(op))
        })
    }

    /// Inserts a copy of an op, in which the values of `mapping` stand for its keys.
    #[pyo3(signature = (op, mapping=None))]
    fn copy(&self, op: PyOp, mapping: Option<&Bound<'_, PyDict>>) -> PyResult<PyOp> {
        let pairs: Vec<(PyValue, PyValue)> = mapping.map_or(Ok(vec![]), |mapping| mapping.items().extract())?;
        self.edit(|editor| {
            let (op, mut mapping) = (editor.get(&op.0)?, Mapping::default());
            check_nesting(editor.ir, Some(op), insertion_block(editor)?)?;
            for (old, new) in &pairs {
                mapping.map_value(editor.get(&old.0)?, editor.get(&new.0)?);
            }
            let copy = editor.ir.copy_op(op, &mut mapping);
            Ok(editor.view().wrap(copy))
        })
    }

    /// Moves the uses of the op's results to the values, and erases it.
    #[pyo3(signature = (op, *values))]
    fn replace(&self, op: PyOp, values: &Bound<'_, PyTuple>) -> PyResult<()> {
        let values = Operands::read(values)?;
        self.with_inner(&op, |editor, op| {
            let (values, wanted) = (values.get(editor)?, editor.ir.results(op).len());
            if values.len() != wanted {
                let name = editor.ir.def(op).name;
                return Err(format!("'{name}' has {wanted} results, but is replaced by {} values", values.len()).into());
            }
            done!(editor.ir.replace_op(op, values))
        })
    }

    /// Leaves the uses in the op `except_in` as they are.
    #[pyo3(signature = (old, new, except_in=None))]
    fn replace_all_uses(&self, old: PyValue, new: PyValue, except_in: Option<PyOp>) -> PyResult<()> {
        self.edit(|editor| {
            let (old, new) = (editor.get(&old.0)?, editor.get(&new.0)?);
            let Some(spared) = except_in.map(|op| editor.get(&op.0)).transpose()? else {
                return done!(editor.ir.replace_all_uses(old, new));
            };
            for used in editor.ir.uses(old).to_vec().into_iter().filter(|used| used.op != spared) {
                editor.ir.set_operand(used.op, used.position as usize, new);
            }
            Ok(())
        })
    }

    /// Erases an op and all inside it. The verifier reports any use of its results that is left.
    fn erase(&self, op: PyOp) -> PyResult<()> {
        self.with_inner(&op, |editor, op| done!(editor.ir.erase(op)))
    }

    /// Moves an op to where new ops go.
    fn r#move(&self, op: PyOp) -> PyResult<()> {
        self.with_inner(&op, |editor, op| {
            check_nesting(editor.ir, Some(op), insertion_block(editor)?)?;
            let position: Position = editor.ir.position();
            done!(editor.ir.move_op(op, position))
        })
    }

    fn set_operand(&self, op: PyOp, position: usize, value: PyValue) -> PyResult<()> {
        self.edit(|editor| {
            let (op, value) = (editor.get(&op.0)?, editor.get(&value.0)?);
            if position >= editor.ir.all_operands(op).len() {
                return Err(format!("'{}' has no operand {position}", editor.ir.def(op).name).into());
            }
            done!(editor.ir.set_operand(op, position, value))
        })
    }

    /// `None` removes it.
    fn set_attribute(&self, op: PyOp, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let def = self.edit(|editor| Ok(editor.ir.def(editor.get(&op.0)?)))?;
        let attr = attribute::declared(def, name, value)?;
        self.edit(|editor| {
            let op = editor.get(&op.0)?;
            match attr {
                Some(attr) if editor.ir.attr(op, name) == Some(&attr) => Ok(()),
                Some(attr) => done!(editor.ir.set_attr(op, intern(name), attr)),
                None => done!(editor.ir.remove_attr(op, name)),
            }
        })
    }

    fn set_name(&self, value: PyValue, name: &str) -> PyResult<()> {
        self.edit(|editor| editor.get(&value.0).map(|value| editor.ir.set_name(value, name)))
    }

    /// Adds a block, with arguments of these types, at the end of a region.
    #[pyo3(signature = (region, types=None))]
    fn append_block(&self, region: PyRegion, types: Option<&Bound<'_, PyAny>>) -> PyResult<PyBlock> {
        let types: Vec<Type> = types.map_or(Ok(vec![]), types_of)?;
        self.edit(|editor| {
            let region = editor.get(&region.0)?;
            editor.ir.ancestors(editor.ir.owner(region)).nth(1).ok_or("a module has one block")?;
            check_nesting(editor.ir, None, editor.ir.block_of(editor.ir.owner(region)))?;
            let block: Block = editor.ir.append_block(region, &types);
            Ok(editor.view().wrap(block))
        })
    }

    /// Moves an op and those after it into a new block, and leaves the old one without a terminator.
    fn split_block(&self, first: PyOp) -> PyResult<PyBlock> {
        self.with_inner(&first, |editor, first| {
            let block = editor.ir.split_block(first);
            Ok(editor.view().wrap(block))
        })
    }

    fn add_argument(&self, block: PyBlock, r#type: &Bound<'_, PyAny>) -> PyResult<PyValue> {
        let ty = type_of(r#type)?;
        self.edit(|editor| {
            let block = editor.get(&block.0)?;
            let argument = editor.ir.add_argument(block, ty);
            Ok(editor.view().wrap(argument))
        })
    }

    /// Calls `rewrite()` as one named change at `op`, which `--explain` shows and `blame` can switch off.
    fn attempt(&self, name: &str, op: PyOp, rewrite: &Bound<'_, PyAny>) -> PyResult<Outcome> {
        self.edit(|editor| {
            let (op, mut raised) = (in_block(editor, &op)?, None);
            let outcome = editor.ir.attempt(name, op, |ir| {
                let revision = ir.revision();
                let returned = self.0.holder.lend(ir, editor.cx, self.0.number, || rewrite.call0());
                let outcome = returned.and_then(|returned| match_of(&returned, ir.revision() != revision));
                outcome.unwrap_or_else(|error| Err(raised.insert(error).to_string().into()))
            });
            Ok(raised.map_or(Ok(outcome.map_or_else(Outcome::from, |()| Outcome::Done(true))), Err))
        })?
    }

    /// Gives the loop that runs `factor` iterations at a time, and the one for those that are left, if any can be.
    fn unroll(&self, r#loop: PyOp, factor: u64) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, cx, ops| transform::unroll(ir, cx, ops[0], factor))
    }

    fn unroll_fully(&self, r#loop: PyOp) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, cx, ops| transform::unroll_fully(ir, cx, ops[0]))
    }

    /// As `unroll`, but the copies run in step, and share their inner loops and loads.
    fn unroll_and_jam(&self, r#loop: PyOp, factor: u64) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, cx, ops| transform::unroll_and_jam(ir, cx, ops[0], factor))
    }

    /// Puts a copy of the first iteration before the loop.
    fn peel(&self, r#loop: PyOp) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, _, ops| transform::peel(ir, ops[0]))
    }

    /// Exchanges a loop with its `inner_loop`, and gives the new outer one.
    fn interchange(&self, r#loop: PyOp) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, cx, ops| transform::interchange(ir, cx, ops[0]))
    }

    /// Cuts a nest into tiles, and gives the loops over the tiles.
    fn tile(&self, r#loop: PyOp, sizes: Vec<u64>) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, cx, ops| transform::tile(ir, cx, ops[0], &sizes))
    }

    /// Moves the body of `second` to the end of that of `first`.
    fn fuse(&self, first: PyOp, second: PyOp) -> PyResult<Outcome> {
        self.transform(&[&first, &second], Traits::LOOP, |ir, cx, ops| transform::fuse(ir, cx, ops[0], ops[1]))
    }

    /// Moves what each iteration computes alike to before the loop, and counts the ops moved.
    fn hoist(&self, r#loop: PyOp) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, cx, ops| transform::hoist(ir, cx, ops[0]))
    }

    /// Keeps the elements that `stores` write in values that the loop carries.
    fn promote(&self, r#loop: PyOp, stores: Vec<PyOp>) -> PyResult<Outcome> {
        let ops = Vec::from_iter([&r#loop].into_iter().chain(&stores));
        self.transform(&ops, Traits::LOOP, |ir, cx, ops| transform::promote(ir, cx, ops[0], &ops[1..]))
    }

    /// Tells later passes, LLVM and ptxas not to unroll the loop.
    fn keep_rolled(&self, r#loop: PyOp) -> PyResult<Outcome> {
        self.transform(&[&r#loop], Traits::LOOP, |ir, _, ops| done!(transform::keep_rolled(ir, ops[0])))
    }

    /// Turns a function's blocks and branches into `scf` ops.
    fn raise_loops(&self, function: PyOp) -> PyResult<Outcome> {
        self.transform(&[&function], Traits::FUNCTION, |ir, cx, ops| transform::raise_loops(ir, cx, ops[0]))
    }

    fn lower_loops(&self, function: PyOp) -> PyResult<Outcome> {
        self.transform(&[&function], Traits::FUNCTION, |ir, cx, ops| {
            transform::lower_loops(ir, cx, ops[0]).then_some(()).ok_or("it has no structured op".into())
        })
    }
}
