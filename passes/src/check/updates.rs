//! Finds lost updates in a kernel's arguments, which no comparison of results can: threads that all do `x[0] *= k` give
//! the same in any order, but not when they run at once.

use keelback_analysis::UnderlyingObject;
use keelback_dialects::{arith, check, func, kern};
use keelback_ir::{Definition, Op, Rewriter, Traits, Type};

use super::{as_bits, branch_off, combine, constant, describe, extents, positions, raise};

/// Makes the kernel raise [`check::RACE_EXCEPTION`] when a thread reads an element of an argument that another writes.
/// Where there are barriers or warp operations, only threads of different blocks count. A kernel that may order its
/// blocks, by a lock or otherwise, is left as it is. The checks serve one launch in a process.
pub fn report_races_in_arguments(ir: &mut Rewriter) {
    let (Some(kernel), ops) = (kern::entry_function(ir), ir.walk(ir.root())) else { return };
    let may_order = |&op: &Op| {
        [&kern::GRID_BARRIER, &kern::FENCE, &kern::COMPARE_AND_SWAP].contains(&ir.def(op))
            || ir.is(op, &kern::ATOMIC) && ir.str_attr(op, "kind") == Some("exchange")
    };
    let Some(entry) = ir.entry_block(kernel).filter(|_| !ops.iter().any(may_order)) else { return };
    let is_watched = |&op: &Op| {
        (ir.is(op, &kern::LOAD) || ir.is(op, &kern::STORE))
            && ir.definition(UnderlyingObject::base(ir, ir.operand(op, 0))) == Definition::Argument(entry)
    };
    let watched: Vec<Op> = ir.walk(kernel).into_iter().filter(is_watched).collect();
    let waits = ops.iter().any(|&op| ir.has(op, Traits::CONVERGENT));
    let body = ir.body();
    let touch = func::declare(ir.at(kernel).at_end(body), check::TOUCH, &[Type::I64; 3], &[Type::I64]);

    let mut party = constant(ir.at_start(entry), 0);
    for (index, size) in
        [("block_idx", "grid_dim"), ("thread_idx", "block_dim")].into_iter().take(2 - usize::from(waits))
    {
        for (index, size) in positions(ir, index).into_iter().zip(positions(ir, size)) {
            party = combine(ir, index, size, party);
        }
    }
    // The last first, so that splitting a block moves only the ops up to the next access.
    for op in watched.into_iter().rev() {
        let (array, indices, writes) = (ir.operand(op, 0), kern::indices(ir, op).to_vec(), ir.is(op, &kern::STORE));
        let element = ir.at(op).build(&kern::ADDRESS).operands([array]).operands(&indices).value();
        // The parts of a complex number are apart, and each has more bytes than there are parts.
        let (element, part) = (as_bits(ir, element), ir.int_attr(op, "part").unwrap_or(0) as u64);
        let part = constant(ir, part);
        let arguments = [ir.create(&arith::ADDI, [element, part]), party, constant(ir, writes.into())];
        let (call, no) = (func::call(ir, touch, &arguments), constant(ir, 0));
        let answer = ir.result(call);
        let is_race = arith::cmpi(ir, "ne", answer, no);
        branch_off(ir, op, is_race);
        let (details, (index, array)) = ([indices, extents(ir, op)].concat(), describe(ir, op));
        let [ours, theirs] = if writes { ["writes", "reads"] } else { ["reads", "writes"] };
        raise(
            ir,
            check::RACE_EXCEPTION,
            [format!("this thread {ours} what another {theirs} ({index} of {array})")],
            &details,
        );
    }
}
