//! Makes parameters of the device arrays that functions name. A launch passes them like any other array, so no address
//! gets into the code, and the facts on overlap cover them.

use keelback_dialects::{ArrayTy, Ty, func, kern};
use keelback_ir::{Attr, Op, Rewriter, Type, Value};
use rustc_hash::FxHashMap;

pub(super) fn pass_as_arguments(ir: &mut Rewriter, table: Op) {
    let mut parameters = FxHashMap::default();
    for op in ir.find_all(table, &kern::CAPTURED) {
        let array = (ir.int_attr(op, "number").unwrap_or_default(), ir.ty(ir.result(op)));
        let parameter = parameter_for(ir, table, op, array, &mut parameters);
        ir.replace_op(op, [parameter]);
    }
}

/// The parameter by which the function around `user` gets the array. A new one is passed by all of its callers.
fn parameter_for(
    ir: &mut Rewriter,
    table: Op,
    user: Op,
    array @ (number, ty): (i64, Type),
    known: &mut FxHashMap<(Op, i64), Value>,
) -> Value {
    let function = ir.enclosing_function(user).expect("the op is in a function");
    if let Some(&parameter) = known.get(&(function, number)) {
        return parameter;
    }
    let entry = ir.entry_block(function).expect("the function holds the op");
    let parameter = ir.add_argument(entry, ty);
    known.insert((function, number), parameter);
    let widened = Type::function(ir.types(ir.arguments(entry)), func::type_of(ir, function).results.clone());
    ir.set_attr(function, "function_type", widened);
    if let Some(mut signature) = kern::signature(ir, function).cloned() {
        signature.arguments.extend(ArrayTy::of(ty).cloned().map(Ty::from));
        ir.set_attr(function, kern::SIGNATURE, signature.to_attr());
        let earlier = ir.attr(function, kern::CAPTURES).and_then(Attr::as_array).unwrap_or_default();
        let numbers = Attr::array([earlier, &[number.into()]].concat());
        ir.set_attr(function, kern::CAPTURES, numbers);
    }
    for call in ir.find_all(table, &func::CALL) {
        if func::callee(ir, call) == Some(function) {
            let passed = parameter_for(ir, table, call, array, known);
            ir.append_operand(call, passed);
        }
    }
    parameter
}
