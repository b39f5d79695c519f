//! Values that take the place of erased ones, so that their users stay valid.

use keelback_dialects::{Const, arith, func, kern, py};
use keelback_ir::{Attr, Block, Module, Op, Rewriter, Type, Value};
use keelback_passes::analysis::referenced_symbols;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StandIn {
    /// An operand of the erased op, which keeps a chain of values whole.
    Operand,
    /// A parameter that the function has, or else a constant.
    Parameter,
    /// Zero or one.
    Constant(i64),
    NewParameter,
}

impl StandIn {
    /// A value of type `ty` that may be used wherever `op` or a result of it is.
    pub(super) fn find(self, ir: &mut Rewriter, op: Op, ty: Type) -> Option<Value> {
        let of_type = |values: &[Value]| values.iter().copied().find(|&value| ir.ty(value) == ty);
        if self == StandIn::Operand {
            return of_type(ir.operands(op));
        }
        let function = ir.enclosing_function(ir.parent_op(op)?);
        let entry = function.and_then(|function| ir.entry_block(function)).unwrap_or_else(|| ir.block_of(op));
        match self {
            StandIn::Constant(number) => constant(ir, entry, op, number, ty),
            StandIn::NewParameter => add_parameter(ir, function?, ty),
            _ => of_type(ir.arguments(entry)).or_else(|| constant(ir, entry, op, 0, ty)),
        }
    }
}

/// One of the constants that start `entry`, made if it is not among them.
fn constant(ir: &mut Rewriter, entry: Block, erased: Op, number: i64, ty: Type) -> Option<Value> {
    let (def, value) = match ty {
        Type::Float(kind) => (&arith::CONSTANT, Attr::float(number as f64, kind)),
        _ if ty.is_int() => (&arith::CONSTANT, Attr::int(number, ty)),
        py::OBJECT => (&py::CONST, Const::Int(number.into()).to_attr()),
        _ => return None,
    };
    let known = ir.ops(entry).take_while(|&op| ir.is(op, def)).find(|&op| ir.attr(op, "value") == Some(&value));
    match known {
        Some(known) => (known != erased).then(|| ir.result(known)),
        None => Some(ir.at(erased).at_start(entry).build(def).attr("value", value).result(ty).value()),
    }
}

fn add_parameter(ir: &mut Rewriter, function: Op, ty: Type) -> Option<Value> {
    let entry = ir.entry_block(function).filter(|_| ir.is(function, &func::FUNC))?;
    let parameter = ir.add_argument(entry, ty);
    retype(ir, function, &func::type_of(ir, function).results);
    Some(parameter)
}

/// Makes the function's type fit its entry block, and drops the attributes that describe the old one.
pub(super) fn retype(ir: &mut Rewriter, function: Op, results: &[Type]) {
    let inputs = ir.entry_block(function).map(|entry| ir.types(ir.arguments(entry))).unwrap_or_default();
    ir.set_attr(function, "function_type", Type::function(inputs, results));
    for name in ["arg_attrs", "res_attrs", kern::SIGNATURE] {
        ir.remove_attr(function, name);
    }
}

/// Each symbol that an op refers to, once for each mention.
pub(super) fn mentions(module: &Module) -> Vec<Op> {
    let ops = module.walk(module.root()).into_iter().chain([module.root()]);
    ops.flat_map(|op| referenced_symbols(module, op)).collect()
}
