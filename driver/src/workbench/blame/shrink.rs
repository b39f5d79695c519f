//! Makes the code of a trial short. It runs once, so compiling is nearly all of its cost, and that follows the number of ops.

use std::collections::hash_map::Entry;

use keelback_dialects::{arith, kern};
use keelback_ir::{Position, Rewriter};
use rustc_hash::FxHashMap;

/// Leaves each function one raise, without details. A run then says that something went wrong, but not what.
pub(super) fn merge_raises(ir: &mut Rewriter) {
    for function in ir.functions(ir.root()) {
        let mut raises = ir.find_all(function, &kern::RAISE);
        raises.retain(|&op| !ir.is_entry(ir.block_of(op)));
        let Some(&first) = raises.first() else { continue };
        let body = ir.regions(function)[0];
        let merged = ir.append_block(body, &[]);
        ir.at(first).at_end(merged).build(&kern::RAISE).attrs_of(first).flag("always", true).create();
        for raise in raises {
            for (branch, edge) in ir.incoming(ir.block_of(raise)) {
                ir.set_successor(branch, edge, merged, &[]);
            }
        }
        ir.erase_unreachable_blocks(body);
    }
}

/// Keeps one op for each constant. Unlike `canonicalize`, it does nothing else, and so may run on the reference.
pub(super) fn share_constants(ir: &mut Rewriter) {
    for function in ir.functions(ir.root()) {
        let Some(entry) = ir.entry_block(function) else { continue };
        let mut known = FxHashMap::default();
        for op in ir.find_all(function, &arith::CONSTANT) {
            let value = ir.result(op);
            match known.entry((ir.constant(value).cloned(), ir.ty(value))) {
                Entry::Occupied(same) => ir.replace_op(op, [*same.get()]),
                Entry::Vacant(place) => {
                    place.insert(value);
                    let start = ir.ops(entry).next().map_or(Position::End(entry), Position::Before);
                    ir.move_op(op, start);
                }
            }
        }
    }
}
