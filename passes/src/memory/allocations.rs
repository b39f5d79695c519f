use keelback_analysis::{Ranges, UnderlyingObject};
use keelback_dialects::{ArrayTy, Const, Target, arith, cf, kern};
use keelback_ir::{Attr, Diagnostic, Module, Op, Result, Rewriter, Traits, Type, Value};
use rustc_hash::FxHashMap;

use crate::arithmetic::{FuseMultiplyAdd, simplify_ranges};
use crate::generic::{Sccp, tidy};
use crate::lower::{bytes_asked, users_loc};
use crate::places::{is_place, views};
use crate::{Context, Pass, Step};

/// A GPU sets local memory aside for every thread that it could hold, so a larger array is better off on the heap.
const MOST_LOCAL_BYTES: i64 = 16 << 10;
/// Where there is no heap, as much as a `cuda.local.array` may take.
const MOST_BYTES_WITHOUT_HEAP: i64 = 512 << 10;
/// What an expression's value of unknown size may take where there is no heap.
const ROOM_WITHOUT_HEAP: i64 = 1 << 10;
/// Zeros for so few bytes are dropped as dead stores, and leave no element undefined.
const MOST_CLEARED_BYTES: i64 = 256;
const ALIGNMENT: i64 = 16;

const OUT_OF_MEMORY: &str = "no memory is left for an array made here; \
    on a GPU, KEELBACK_HEAP_SIZE sets the size of the heap in bytes";

crate::pass! {
    /// Finds memory for each `kern.allocate`. One that nothing reads, as its expression was fused into its consumer, is
    /// dropped. One whose size is bounded, by constants or launch facts and also round loops, becomes a `kern.local`. The rest
    /// are left for `lower-heap`, and raise `MemoryError` if they fail.
    pub struct PlaceArrays: "place-arrays" on Function;
}

impl Pass for PlaceArrays {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if !ir.walk(function).into_iter().any(|op| [&kern::ALLOCATE, &kern::BROADCAST].contains(&ir.def(op))) {
            return Ok(());
        }
        for op in ir.find_all(function, &kern::IS_READ) {
            let answer = is_read(ir, UnderlyingObject::base(ir, ir.operand(op, 0)));
            cx.count("arrays fused away", usize::from(!answer));
            let answer = arith::constant(ir.at(op), answer.into());
            ir.replace_op(op, [answer]);
        }
        tidy(ir, function, cx)?;
        pass_extents(ir, function);
        propagate(ir, function, cx)?;
        // No rounding may depend on the launch facts, which are used next.
        cx.run(ir, function, &[Step::of::<FuseMultiplyAdd>()].into_iter().collect())?;
        simplify_ranges(ir, function, cx)?;
        propagate(ir, function, cx)?;

        let ranges = cx.analysis::<Ranges>(ir, function);
        let bound = |op| (op, most_bytes(ir, &ranges, op));
        for (op, bytes) in ir.find_all(function, &kern::ALLOCATE).into_iter().map(bound).collect::<Vec<_>>() {
            place(ir, op, bytes, cx)?;
        }
        if !ir.find_all(function, &kern::LOCAL).is_empty() {
            ir.set_attr(function, kern::MAKES_ARRAYS, Attr::Unit);
        }
        for op in ir.find_all(function, &kern::BROADCAST) {
            let ([a, b], one) = (ir.first_operands(op), arith::int(ir.at(op), 1, Type::I64));
            let repeats = arith::cmpi(ir, "eq", a, one);
            let extent = ir.create(&arith::SELECT, [repeats, b, a]);
            ir.replace_op(op, [extent]);
        }
        Ok(())
    }
}

fn propagate(ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
    tidy(ir, function, cx)?;
    cx.run(ir, function, &[Step::of::<Sccp>()].into_iter().collect())?;
    tidy(ir, function, cx)
}

fn is_read(module: &Module, address: Value) -> bool {
    let is_harmless = |op| match module.results(op) {
        &[view] if is_place(module, view) => module.has(op, Traits::VIEW),
        _ => [&kern::STORE, &kern::DIM, &kern::STRIDE, &kern::IS_READ].contains(&module.def(op)),
    };
    !views(module, address).iter().flat_map(|&view| module.users(view)).all(is_harmless)
}

/// Passes the extents of each array that is a block's argument beside it, where the analyses of integers see them.
fn pass_extents(ir: &mut Rewriter, function: Op) {
    let mut extents: FxHashMap<(Value, i64), Value> = FxHashMap::default();
    for block in ir.blocks(ir.regions(function)[0]).skip(1).collect::<Vec<_>>() {
        for (position, array) in ir.arguments(block).to_vec().into_iter().enumerate() {
            for axis in 0..ArrayTy::of(ir.ty(array)).map_or(0, |ty| ty.rank as i64) {
                for (branch, edge) in ir.incoming(block) {
                    let passed = ir.successor_arguments(branch, edge)[position];
                    let extent = ir.at(branch).build(&kern::DIM).operands([passed]).attr("axis", axis).value();
                    ir.append_successor_argument(branch, edge, extent);
                }
                extents.insert((array, axis), ir.add_argument(block, Type::I64));
            }
        }
    }
    for op in ir.find_all(function, &kern::DIM) {
        if let Some(&extent) = ir.int_attr(op, "axis").and_then(|axis| extents.get(&(ir.operand(op, 0), axis))) {
            ir.replace_op(op, [extent]);
        }
    }
}

fn most_bytes(module: &Module, ranges: &Ranges, op: Op) -> i64 {
    let extents = (0..module.operands(op).len()).map(|axis| ranges.operand(module, op, axis).most.max(0));
    extents.fold(module.int_attr(op, "item_size").unwrap_or(1), i64::saturating_mul)
}

fn place(ir: &mut Rewriter, op: Op, most_bytes: i64, cx: &mut Context) -> Result<()> {
    let (has_heap, is_explicit) = (!cx.target().inherits(Target::OPENCL), ir.attr(op, "explicit").is_some());
    if most_bytes <= if is_explicit && !has_heap { MOST_BYTES_WITHOUT_HEAP } else { MOST_LOCAL_BYTES } {
        cx.count("local arrays", 1);
        make_local(ir, op, most_bytes.max(1));
    } else if has_heap {
        let address = ir.result(op);
        let number = ir.at(op).after(op).build(&kern::ADDRESS_CAST).operands([address]).result(Type::I64).value();
        let zero = arith::int(ir, 0, Type::I64);
        let has_failed = arith::cmpi(ir, "eq", number, zero);
        raise_if(ir, has_failed, OUT_OF_MEMORY);
    } else if is_explicit {
        let error = Diagnostic::error(users_loc(ir.loc(op)), "this array needs a heap, which OpenCL does not have");
        return Err(error.with_note("give it a constant size, or a bound as in 'min(n, 64)'"));
    } else {
        let (bytes, room) = (bytes_asked(ir.at(op), op), arith::int(ir, ROOM_WITHOUT_HEAP, Type::I64));
        let is_too_large = arith::cmpi(ir, "ugt", bytes, room);
        let message = format!("OpenCL has no heap, so an array of unknown size may take {ROOM_WITHOUT_HEAP} bytes");
        raise_if(ir, is_too_large, &message);
        make_local(ir, op, ROOM_WITHOUT_HEAP);
    }
    Ok(())
}

fn make_local(ir: &mut Rewriter, op: Op, bytes: i64) {
    let local = ir.at(op).build(&kern::LOCAL).attr("size", bytes).attr("alignment", ALIGNMENT);
    let address = local.flag("uninitialized", bytes > MOST_CLEARED_BYTES).value();
    ir.replace_op(op, [address]);
}

/// Raises `MemoryError` just after the op that has made `condition`.
fn raise_if(ir: &mut Rewriter, condition: Value, message: &str) {
    let test = ir.producer(condition).expect("an op has made the condition");
    let (head, next) = (ir.block_of(test), ir.next_op(test).expect("a block ends with a terminator"));
    let rest = ir.split_block(next);
    let failure = ir.block_after(head, &[]);
    cf::cond_br(ir.at(test).at_end(head), condition, (failure, &[]), (rest, &[]));
    let exception = Const::Exception("MemoryError".into(), [Const::Str(message.into())].into());
    ir.at_end(failure).build(&kern::RAISE).attr("exception", exception.to_attr()).create();
}
