//! PTX has no atomics on a thread's own memory, and none are needed there.

use keelback_dialects::{ArrayTy, arith, cf, func, kern};
use keelback_ir::{Module, Op, Rewriter, Type, Value};
use rustc_hash::FxHashSet;

use super::build::Build;

/// It also copies the address, so that LLVM cannot trace the atomic on the other path back to local memory.
const IS_LOCAL: &str = "{ .reg .pred own; isspacep.local own, $2; selp.u32 $0, 1, 0, own; mov.b64 $1, $2; }";

/// The arrays and addresses that may lie in a `kern.local`.
pub(super) fn may_be_local(module: &Module, root: Op) -> FxHashSet<Value> {
    let mut waiting: Vec<Value> = module.find_all(root, &kern::LOCAL).into_iter().map(|op| module.result(op)).collect();
    let mut found = FxHashSet::default();
    let is_place = |value| module.ty(value) == kern::POINTER || ArrayTy::of(module.ty(value)).is_some();
    while let Some(value) = waiting.pop() {
        if !is_place(value) || !found.insert(value) {
            continue;
        }
        for &used in module.uses(value) {
            waiting.extend(module.forwarded_to(used));
            waiting.extend(module.results(used.op));
            if module.is(used.op, &func::RETURN) {
                waiting.extend(module.find_all(root, &func::CALL).into_iter().flat_map(|call| module.results(call)));
            } else if let Some(callee) = module.str_attr(used.op, "callee").and_then(|it| module.symbol(used.op, it)) {
                waiting.extend(module.entry_block(callee).map(|entry| module.arguments(entry)[used.position as usize]));
            }
        }
    }
    found
}

/// Does what `op` does with a load and a store if `address` is local, and as `atomic` says if not. Gives the old value.
pub(super) fn by_space(
    ir: &mut Rewriter,
    op: Op,
    (address, values): (Value, &[Value]),
    atomic: impl FnOnce(&mut Rewriter, Value, &[Value]) -> Value,
) -> Value {
    let (kind, ty) = (ir.str_attr(op, "kind").unwrap_or("swap").to_owned(), ir.ty(values[0]));
    let dtype = &kern::array_of(ir, op).dtype;
    let is_unsigned = dtype.as_scalar().is_some_and(|scalar| scalar.is_unsigned());
    let body = |ir: &mut Rewriter, parameters: &[Value]| {
        let (common, own) = (ir.new_block(&[]), ir.new_block(&[]));
        let number = ir.cast(&kern::ADDRESS_CAST, parameters[0], Type::I64);
        let test = ir.build(&kern::PTX).attr("code", IS_LOCAL).attr("constraints", "=r,=l,l").operands([number]);
        let test = test.results([Type::I32, Type::I64]).values();
        let (is_local, address) = (ir.compare("ne", test[0], 0), ir.cast(&kern::ADDRESS_CAST, test[1], kern::POINTER));
        cf::cond_br(ir, is_local, (own, &[]), (common, &[]));

        let old = ir.at_end(own).load_field(address, 0, ty);
        let new = updated(ir, &kind, is_unsigned, old, &parameters[1..]);
        ir.store_field(new, address, 0);
        func::ret(ir, &[old]);

        let old = atomic(ir.at_end(common), address, &parameters[1..]);
        func::ret(ir, &[old]);
    };
    ir.call_helper(&format!("atomic_anywhere_{kind}_{dtype}"), &[&[address], values].concat(), &[ty], body)[0]
}

fn updated(ir: &mut Rewriter, kind: &str, is_unsigned: bool, old: Value, values: &[Value]) -> Value {
    let (value, is_float) = (values[0], ir.ty(old).is_float());
    let (replaces, new, otherwise) = match kind.trim_start_matches("nan") {
        "add" => return ir.create(if is_float { &arith::ADDF } else { &arith::ADDI }, [old, value]),
        "sub" => return ir.create(if is_float { &arith::SUBF } else { &arith::SUBI }, [old, value]),
        "and" => return ir.create(&arith::ANDI, [old, value]),
        "or" => return ir.create(&arith::ORI, [old, value]),
        "xor" => return ir.create(&arith::XORI, [old, value]),
        "exchange" => return value,
        "swap" => (arith::cmpi(ir, "eq", old, value), values[1], old),
        "inc" => (arith::cmpi(ir, "ult", old, value), ir.with_constant(&arith::ADDI, old, 1), ir.zero(ir.ty(old))),
        "dec" => {
            let less = ir.with_constant(&arith::SUBI, old, 1);
            (arith::cmpi(ir, "ult", less, value), less, value)
        }
        _ if is_float => (super::atomics::float_replaces(ir, kind, old, value), value, old),
        "max" => (arith::cmpi(ir, if is_unsigned { "ult" } else { "slt" }, old, value), value, old),
        _ => (arith::cmpi(ir, if is_unsigned { "ugt" } else { "sgt" }, old, value), value, old),
    };
    ir.create(&arith::SELECT, [replaces, new, otherwise])
}
