//! An op that Python asks for, read from the arguments of `create`.

use keelback_dialects::{arith, py};
use keelback_ir::text::MAX_NESTING;
use keelback_ir::{Attr, Block, Module, Op, OpDef, Position, Results, Type, Value, intern};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::ir::attribute::{self, type_of};
use crate::ir::holder::{Checked, Editor};
use crate::ir::{PyBlock, PyOp, PyValue, op_def};

/// Values, and ops that stand for their results, alone or in lists.
pub(super) struct Operands(Vec<Result<PyValue, PyOp>>);

impl Operands {
    pub(super) fn read<'py>(objects: impl IntoIterator<Item = Bound<'py, PyAny>>) -> PyResult<Operands> {
        let one = |object: &Bound<'py, PyAny>| match (object.cast::<PyValue>(), object.cast::<PyOp>()) {
            (Ok(value), _) => Ok(Ok(value.get().clone())),
            (_, Ok(op)) => Ok(Err(op.get().clone())),
            _ => Err(PyTypeError::new_err(format!(
                "{object:?} is no value of the IR; rewriter.constant(number, type) makes one of a number"
            ))),
        };
        let mut all = vec![];
        for object in objects {
            match object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
                true => object.try_iter()?.try_for_each(|item| one(&item?).map(|it| all.push(it)))?,
                false => all.push(one(&object)?),
            }
        }
        Ok(Operands(all))
    }

    pub(super) fn get(&self, editor: &Editor) -> Checked<Vec<Value>> {
        let mut values = Vec::with_capacity(self.0.len());
        for operand in &self.0 {
            match operand {
                Ok(value) => values.push(editor.get(&value.0)?),
                Err(op) => values.extend(editor.ir.results(editor.get(&op.0)?)),
            }
        }
        Ok(values)
    }
}

/// One type, or a list of them.
pub(super) fn types_of(object: &Bound<'_, PyAny>) -> PyResult<Vec<Type>> {
    match object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        true => object.try_iter()?.map(|item| type_of(&item?)).collect(),
        false => Ok(vec![type_of(object)?]),
    }
}

pub(super) struct Request {
    def: &'static OpDef,
    operands: Operands,
    results: Option<Vec<Type>>,
    attrs: Vec<(&'static str, Attr)>,
    like: Option<PyOp>,
    successors: Vec<(PyBlock, Vec<PyValue>)>,
}

impl Request {
    pub(super) fn read(
        name: &str,
        operands: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Request> {
        let (def, operands) = (op_def(name)?, Operands::read(operands)?);
        let mut request = Request { def, operands, results: None, attrs: vec![], like: None, successors: vec![] };
        let mut attrs = vec![];
        for (keyword, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
            match &*keyword.extract::<String>()? {
                "type" => request.results = Some(types_of(&value)?),
                "like" => request.like = Some(value.extract()?),
                "successors" => request.successors = value.extract()?,
                "attributes" => {
                    let items = value.call_method0("items")?.try_iter()?;
                    attrs.extend(
                        items.map(|item| item?.extract()).collect::<PyResult<Vec<(String, Bound<'_, PyAny>)>>>()?,
                    );
                }
                name => attrs.push((name.to_owned(), value)),
            }
        }
        for (name, value) in attrs {
            let attr = match (&*name, request.results.as_deref()) {
                ("value", _) if def == &py::CONST => Some(attribute::constant_from_python(&value)?.to_attr()),
                ("value", Some(&[ty])) if def == &arith::CONSTANT => Some(attribute::number(&value, ty)?),
                _ => attribute::declared(def, &name, &value)?,
            };
            request.attrs.extend(attr.map(|attr| (intern(&name), attr)));
        }
        if def == &arith::CONSTANT && request.results.is_none() {
            request.results = request.attrs.iter().find_map(|(_, attr)| Some(vec![attr.ty()?]));
        }
        if request.results.is_none()
            && def.registered
            && matches!(def.results, Results::Given(result) if !result.variadic)
        {
            return Err(PyTypeError::new_err(format!("'{name}' needs its result's type, as type=")));
        }
        Ok(request)
    }

    pub(super) fn create(self, editor: &mut Editor) -> Checked<Op> {
        insertion_block(editor)?;
        let operands = self.operands.get(editor)?;
        let like = self.like.as_ref().map(|op| editor.get(&op.0)).transpose()?;
        let edge = |(block, passed): &(PyBlock, Vec<PyValue>)| {
            Ok((editor.get(&block.0)?, editor.view().get_all::<Value>(passed)?))
        };
        let edges = self.successors.iter().map(edge).collect::<Checked<Vec<_>>>()?;
        let mut builder = editor.ir.build(self.def).operands(operands);
        builder = like.into_iter().fold(builder, |builder, op| builder.attrs_of(op));
        builder = self.results.into_iter().fold(builder, |builder, types| builder.results(types));
        builder = self.attrs.into_iter().fold(builder, |builder, (name, attr)| builder.attr(name, attr));
        Ok(edges.iter().fold(builder, |builder, (block, passed)| builder.successor(*block, passed)).create())
    }
}

/// The block that new ops go into.
pub(super) fn insertion_block(editor: &Editor) -> Checked<Block> {
    let is_erased = match editor.ir.position() {
        Position::Before(op) => editor.ir.is_erased(op) || op == editor.ir.root(),
        Position::End(block) => editor.ir.is_block_erased(block),
    };
    if is_erased {
        return Err("the place for new ops has been erased; choose another with `before` or `at_end`".into());
    }
    Ok(editor.ir.current_block())
}

/// Regions must stay a tree, and one that recursion can walk. `op` is to go into `block`.
pub(super) fn check_nesting(module: &Module, op: Option<Op>, block: Block) -> Checked<()> {
    let around = Vec::from_iter(module.ancestors(module.block_owner(block)));
    if op.is_some_and(|op| around.contains(&op)) {
        return Err("an op cannot go inside itself".into());
    }
    let below =
        |op| module.walk(op).into_iter().map(|inner| module.ancestors(inner).take_while(|&it| it != op).count()).max();
    match around.len() + op.and_then(below).unwrap_or(0) < MAX_NESTING {
        true => Ok(()),
        false => Err(format!("regions nest at most {MAX_NESTING} levels deep").into()),
    }
}
