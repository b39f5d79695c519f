//! A pool with one slot more than there are places that may hold an earlier array, so that one is always free.

use keelback_dialects::{ArrayTy, Layout, Ty, arith, cf, kern};
use keelback_ir::{Op, Rewriter, Type, Value};

const WORD_BYTES: i64 = 8;

/// Replaces a `kern.local` by the first slot that none of the `holders` points into.
pub(super) fn take_from_pool(ir: &mut Rewriter, function: Op, local: Op, holders: &[Value]) {
    let [size, alignment] = ["size", "alignment"].map(|name| ir.int_attr(local, name).unwrap_or(1));
    let alignment = alignment.max(WORD_BYTES);
    let slot_bytes = (size as u64).next_multiple_of(alignment as u64) as i64;
    let (last, entry) = (holders.len() as i64, ir.entry_block(function).expect("the function holds the op"));
    let pool = ir.at(local).at_start(entry).build(&kern::LOCAL);
    let pool = pool.attr("size", slot_bytes * (last + 1)).attr("alignment", alignment).value();

    let start = address(ir.at(local), pool);
    let offset_of = |&holder: &Value| {
        let held = address(ir, holder);
        ir.create(&arith::SUBI, [held, start])
    };
    let held: Vec<Value> = holders.iter().map(offset_of).collect();
    let [width, mut chosen] = [slot_bytes, slot_bytes * last].map(|bytes| arith::int(ir, bytes, Type::I64));
    for slot in (0..last).rev() {
        let offset = arith::int(ir, slot * slot_bytes, Type::I64);
        let mut is_free = arith::int(ir, 1, Type::I1);
        for &held in &held {
            let within = ir.create(&arith::SUBI, [held, offset]);
            let is_outside = arith::cmpi(ir, "uge", within, width);
            is_free = ir.create(&arith::ANDI, [is_free, is_outside]);
        }
        chosen = ir.create(&arith::SELECT, [is_free, offset, chosen]);
    }
    let slot = ir.create(&kern::OFFSET, [pool, chosen]);
    clear_before(ir, local, slot, slot_bytes / WORD_BYTES);
    ir.replace_op(local, [slot]);
}

fn address(ir: &mut Rewriter, place: Value) -> Value {
    let pointer = if ir.ty(place) == kern::POINTER { place } else { ir.create(&kern::DATA, [place]) };
    ir.build(&kern::ADDRESS_CAST).operands([pointer]).result(Type::I64).value()
}

fn clear_before(ir: &mut Rewriter, op: Op, slot: Value, words: i64) {
    let [zero, one, count] = [0, 1, words].map(|number| arith::int(ir, number, Type::I64));
    let ty = ArrayTy::new(Ty::I64, 1, Layout::C).ir_type();
    let array = ir.build(&kern::VIEW).operands([slot, count]).result(ty).value();
    let (head, rest) = (ir.block_of(op), ir.split_block(op));
    let (body, header) = (ir.block_after(head, &[]), ir.block_after(head, &[Type::I64]));
    cf::br(ir.at_end(head), header, &[zero]);

    let index = ir.arguments(header)[0];
    let more = arith::cmpi(ir.at_end(header), "slt", index, count);
    cf::cond_br(ir, more, (body, &[]), (rest, &[]));

    ir.at_end(body).build(&kern::STORE).operands([array, index, zero]).create();
    let next = ir.create(&kern::RANGE_NEXT, [index, count, one]);
    cf::br(ir, header, &[next]);
}
