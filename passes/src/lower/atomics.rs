use keelback_dialects::{Target, arith, cf, func, kern, llvm};
use keelback_ir::{Op, Result, Rewriter, Type, Value};

use super::build::{Build, MONOTONIC, SEQUENTIAL, size_of};
use super::local_atomics::{by_space, may_be_local};
use crate::{Context, Pass};

/// The operations of `llvm.atomicrmw`, in the order of their numbers.
pub(super) const OPERATIONS: &[&str] = &[
    "exchange", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin", "fadd", "fsub", "fmax", "fmin",
    "inc", "dec",
];

crate::pass! {
    /// Makes LLVM's atomic operations of `kern.atomic` and `kern.compare_and_swap`, of which none remains. The minimum
    /// and maximum of floats become loops around a compare-and-swap. On CUDA, one that may be on a local array tests for
    /// that first.
    pub struct LowerAtomics: "lower-atomics" on Module;
}

impl Pass for LowerAtomics {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        // CUDA's atomics order nothing. On the CPU the strongest order costs no more, and spares users the fences.
        let ordering = if cx.target().inherits(Target::CPU) { SEQUENTIAL } else { MONOTONIC };
        let local = if cx.target().inherits(Target::CUDA) { may_be_local(ir, root) } else { Default::default() };
        for op in ir.walk(root) {
            if ir.is(op, &kern::ATOMIC) || ir.is(op, &kern::COMPARE_AND_SWAP) {
                let (place, values) = ir.operands(op).split_at(1 + kern::array_of(ir, op).rank);
                let (place, values) = (place.to_vec(), values.to_vec());
                let address = ir.at(op).build(&kern::ADDRESS).operands(&place).value();
                let atomic = |ir: &mut Rewriter, address, values: &[Value]| match *values {
                    [expected, new] => ir.compare_and_swap(address, expected, new, ordering).0,
                    _ => update(ir, op, address, values[0], ordering),
                };
                let old = match local.contains(&place[0]) {
                    true => by_space(ir, op, (address, &values), atomic),
                    false => atomic(ir, address, &values),
                };
                ir.replace_op(op, [old]);
            }
        }
        Ok(())
    }
}

fn update(ir: &mut Rewriter, op: Op, address: Value, value: Value, ordering: i64) -> Value {
    let kind = ir.str_attr(op, "kind").unwrap_or_default().to_owned();
    let is_unsigned = kern::array_of(ir, op).dtype.as_scalar().is_some_and(|scalar| scalar.is_unsigned());
    let (operation, value) = match (kind.trim_start_matches("nan"), ir.ty(value).is_float()) {
        ("max" | "min", true) => {
            let is_unused = ordering == MONOTONIC && !ir.is_used(ir.result(op));
            return float_extremum(ir, (&kind, is_unused), address, value, ordering);
        }
        ("add", true) => ("fadd", value),
        // GPUs have an instruction for adding only.
        ("sub", true) => ("fadd", ir.create(&arith::NEGF, [value])),
        ("max", false) if is_unsigned => ("umax", value),
        ("min", false) if is_unsigned => ("umin", value),
        (kind, _) => (kind, value),
    };
    read_modify_write(ir, operation, address, value, ordering)
}

pub(super) fn read_modify_write(ir: &mut Rewriter, operation: &str, address: Value, value: Value, order: i64) -> Value {
    let number = OPERATIONS.iter().position(|known| *known == operation).expect("LLVM has each kind of atomic");
    ir.build(&llvm::ATOMICRMW).operands([address, value]).attr("bin_op", number as i64).attr("ordering", order).value()
}

/// A load that is repeated each time that it is reached, and sees other threads' stores.
pub(super) fn atomic_load(ir: &mut Rewriter, address: Value, ty: Type) -> Value {
    ir.build(&llvm::LOAD)
        .operands([address])
        .result(ty)
        .attr("ordering", MONOTONIC)
        .attr("alignment", size_of(ty) as i64)
        .value()
}

/// Whether a minimum or maximum of that kind stores `value` over `old`.
pub(super) fn float_replaces(ir: &mut Rewriter, kind: &str, old: Value, value: Value) -> Value {
    let is_beyond = arith::cmpf(ir, if kind.ends_with("max") { "olt" } else { "ogt" }, old, value);
    if !kind.starts_with("nan") {
        return is_beyond;
    }
    let is_nan = arith::cmpf(ir, "uno", old, old);
    ir.create(&arith::ORI, [is_beyond, is_nan])
}

/// If the old value `is_unused`, the first look at it may come from the multiprocessor's cache. One that is out of date
/// only costs a swap that fails.
fn float_extremum(
    ir: &mut Rewriter,
    (kind, is_unused): (&str, bool),
    address: Value,
    value: Value,
    ordering: i64,
) -> Value {
    let ty = ir.ty(value);
    let bits_type = Type::Int(8 * size_of(ty) as u32);
    let body = |ir: &mut Rewriter, parameters: &[Value]| {
        let (address, value) = (parameters[0], parameters[1]);
        let (done, swap, test) = (ir.new_block(&[]), ir.new_block(&[]), ir.new_block(&[bits_type]));
        let first = atomic_load(ir, address, bits_type);
        ir.producer(first).filter(|_| is_unused).into_iter().for_each(|load| ir.set_attr(load, "syncscope", "block"));
        cf::br(ir, test, &[first]);

        let old_bits = ir.arguments(test)[0];
        let old = ir.at_end(test).number(old_bits, ty);
        let replaces = float_replaces(ir, kind, old, value);
        ir.branch(replaces, swap, done);

        let new_bits = ir.at_end(swap).bits(value, bits_type);
        let (seen, swapped) = ir.compare_and_swap(address, old_bits, new_bits, ordering);
        cf::cond_br(ir, swapped, (done, &[]), (test, &[seen]));
        func::ret(ir.at_end(done), &[old]);
    };
    ir.call_helper(
        &format!("{}_{kind}_{ty}", if is_unused { "reduce" } else { "atomic" }),
        &[address, value],
        &[ty],
        body,
    )[0]
}
