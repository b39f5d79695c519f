//! From the ops that are array expressions to loops.

use keelback_dialects::{ArrayTy, arith, cf, kern};
use keelback_ir::{Block, Diagnostic, Mapping, Match, Module, Op, Position, Result, Rewriter, Traits, Type, Value};

use crate::{Context, Pass};

crate::pass! {
    /// Replaces each `kern.element` by a copy of the region of its `kern.tabulate`, and erases the tabulations that nothing
    /// else reads. So an expression is computed by its consumer, and takes no memory.
    pub struct FuseArrays: "fuse-arrays" on Function;
}

impl Pass for FuseArrays {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let tables = ir.find_all(function, &kern::TABULATE);
        // An operand comes before its consumer, so each region is whole by the time that it is copied.
        for &table in &tables {
            let users: Vec<Op> = ir.users(ir.result(table)).filter(|&op| ir.is(op, &kern::ELEMENT_OF)).collect();
            for element in users.into_iter().filter(|&op| takes_blocks(ir, op)).collect::<Vec<_>>() {
                cx.count(
                    "elements fused",
                    ir.attempt("fuse-element", element, |ir| fuse(ir, table, element)).is_ok().into(),
                );
            }
        }
        for table in tables.into_iter().rev() {
            for dim in ir.users(ir.result(table)).filter(|&op| ir.is(op, &kern::DIM)).collect::<Vec<_>>() {
                let axis = ir.int_attr(dim, "axis").unwrap_or(0) as usize;
                ir.replace_op(dim, [ir.operand(table, axis)]);
            }
            erase_unused_views(ir, table);
            let users: Vec<Op> = ir.users(ir.result(table)).collect();
            if users.iter().all(|&op| ir.is(op, &kern::COUNT)) {
                users.into_iter().chain([table]).for_each(|op| ir.erase(op));
                cx.count("arrays fused away", 1);
            }
        }
        Ok(())
    }
}

/// Such as the transpose of an expression that has been fused.
fn erase_unused_views(ir: &mut Rewriter, op: Op) {
    for user in ir.users(ir.result(op)).collect::<Vec<_>>() {
        if !ir.is_erased(user) && ir.def(user).is_deterministic() && ir.results(user).len() == 1 {
            if ir.has(user, Traits::VIEW) {
                erase_unused_views(ir, user);
            }
            if ir.is_dead(user) {
                ir.erase(user);
            }
        }
    }
}

/// Whether the op's region may have several blocks.
fn takes_blocks(module: &Module, op: Op) -> bool {
    !module.is_structured(module.block_owner(module.block_of(op)))
}

fn fuse(ir: &mut Rewriter, table: Op, element: Op) -> Match {
    let (blocks, region) = (Vec::from_iter(ir.blocks_of(table)), ir.region_of(ir.block_of(element)));
    let (copies, index) =
        (ir.copy_blocks(&blocks, region, &mut Mapping::default()), ir.operands(element)[1..].to_vec());
    let gives = ir.types(ir.results(element));
    let parts = splice(ir, &copies, element, &index, &gives);
    ir.replace(element, parts)
}

/// Moves the blocks of an expression to just before an op, and returns what they give for these arguments.
fn splice(ir: &mut Rewriter, blocks: &[Block], before: Op, arguments: &[Value], gives: &[Type]) -> Vec<Value> {
    let ends = blocks.iter().filter_map(|&block| ir.last_op(block));
    let ends: Vec<Op> = ends.filter(|&end| ir.is(end, &kern::GIVE)).collect();
    if let (&[only], &[end]) = (blocks, &ends[..]) {
        ir.merge_block(only, Position::Before(before), arguments);
        let given = ir.operands(end).to_vec();
        ir.erase(end);
        return given;
    }
    let (head, tail) = (ir.block_of(before), ir.split_block(before));
    blocks.iter().rev().for_each(|&block| ir.move_block_after(block, head));
    ir.merge_block(blocks[0], Position::End(head), arguments);
    for end in ends {
        let given = ir.operands(end).to_vec();
        cf::br(ir.at(end), tail, &given);
        ir.erase(end);
    }
    gives.iter().map(|&ty| ir.add_argument(tail, ty)).collect()
}

crate::pass! {
    /// Turns `kern.tabulate`, `kern.assign` and `kern.reduce` into counted loops, of which `raise-loops` makes `scf.for`. A
    /// tabulation fills a `kern.allocate`, and a `kern.element` that is left loads from that.
    pub struct ExpandArrays: "expand-arrays" on Function;
}

impl Pass for ExpandArrays {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        for op in ir.walk(function) {
            if ir.is(op, &kern::ELEMENT_OF) {
                load(ir, op);
            } else if [&kern::TABULATE, &kern::ASSIGN, &kern::REDUCE].contains(&ir.def(op)) {
                if !takes_blocks(ir, op) {
                    return Err(Diagnostic::error(ir.loc(op), "'lower-loops' must run before this op can be expanded"));
                }
                cx.count("expressions expanded", 1);
                if ir.is(op, &kern::REDUCE) { expand_reduction(ir, op) } else { expand_stores(ir, op) }
            }
        }
        Ok(())
    }
}

/// The `part` attribute of each part of an array's elements.
fn parts_of(array: &ArrayTy) -> impl Iterator<Item = Option<i64>> + use<> {
    let count = array.dtype.part_count() as i64;
    (0..count).map(move |part| (count > 1).then_some(part))
}

fn load(ir: &mut Rewriter, element: Op) {
    let (place, parts) = (ir.operands(element).to_vec(), parts_of(kern::array_of(ir, element)));
    let load = |part| ir.at(element).build(&kern::LOAD).operands(&place).optional_attr("part", part).value();
    let loaded: Vec<Value> = parts.map(load).collect();
    ir.replace_op(element, loaded);
}

/// Puts a loop over the indices below `extent` before an op. Gives its header, and the first of the ops that end an iteration.
fn counted_loop(ir: &mut Rewriter, before: Op, extent: Value, inits: &[Value]) -> (Block, Op) {
    let (head, exit) = (ir.block_of(before), ir.split_block(before));
    let (body, header) =
        (ir.block_after(head, &[]), ir.block_after(head, &[vec![Type::I64], ir.types(inits)].concat()));
    let (index, zero) = (ir.arguments(header)[0], arith::int(ir.at(before).at_end(head), 0, Type::I64));
    cf::br(ir, header, &[&[zero], inits].concat());
    let more = arith::cmpi(ir.at_end(header), "slt", index, extent);
    cf::cond_br(ir, more, (body, &[]), (exit, &[]));
    let one = arith::int(ir.at_end(body), 1, Type::I64);
    let next = ir.create(&kern::RANGE_NEXT, [index, extent, one]);
    cf::br(ir, header, &[next]);
    (header, ir.producer(one).expect("an op has made the constant"))
}

fn expand_reduction(ir: &mut Rewriter, op: Op) {
    let (operands, blocks) = (ir.operands(op).to_vec(), Vec::from_iter(ir.blocks_of(op)));
    let (header, latch) = counted_loop(ir, op, operands[0], &operands[1..]);
    let (carried, gives) = (ir.arguments(header).to_vec(), ir.types(&operands[1..]));
    let given = splice(ir, &blocks, latch, &carried, &gives);
    let branch = ir.last_op(ir.block_of(latch)).expect("the loop goes back to its header");
    given.into_iter().for_each(|value| ir.append_successor_argument(branch, 0, value));
    ir.replace_op(op, &carried[1..]);
}

fn expand_stores(ir: &mut Rewriter, op: Op) {
    let (is_new, operands) = (ir.is(op, &kern::TABULATE), ir.operands(op).to_vec());
    let ty = ir.ty(if is_new { ir.result(op) } else { operands[0] });
    ir.at(op);
    let array_type = ArrayTy::of(ty).expect("the op is on an array");
    let (array, shape) = if is_new {
        let data =
            ir.build(&kern::ALLOCATE).operands(&operands).attr("item_size", array_type.item_size() as i64).value();
        (ir.build(&kern::VIEW).operands([data]).operands(&operands).result(ty).value(), operands)
    } else {
        let extent = |axis| ir.build(&kern::DIM).operands(&operands).attr("axis", axis).value();
        (operands[0], (0..array_type.rank as i64).map(extent).collect())
    };
    let (mut index, mut inside, blocks) = (vec![], op, Vec::from_iter(ir.blocks_of(op)));
    for extent in shape {
        let (header, latch) = counted_loop(ir, inside, extent, &[]);
        index.push(ir.arguments(header)[0]);
        inside = latch;
    }
    for (value, part) in
        splice(ir, &blocks, inside, &index, &array_type.dtype.parts()).into_iter().zip(parts_of(array_type))
    {
        let store = ir.at(inside).build(&kern::STORE).operands([array]).operands(&index).operands([value]);
        store.optional_attr("part", part).create();
    }
    ir.replace_op(op, Vec::from_iter(is_new.then_some(array)));
}
