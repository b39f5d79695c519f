//! Upstream's `scf` dialect: loops and branches as ops with regions.
//!
//! An `scf.for` runs all its iterations. One that Python leaves with `break`, `return` or `raise` carries a value that
//! says whether it is still running, and its later iterations do nothing; see [`early_exit`].

mod exit;
mod simplify;
mod syntax;
mod verify;

pub use exit::{EarlyExit, early_exit};
use keelback_ir::{
    AttrDef, AttrKind, Block, Constraint, Induction, Module, Op, Position, RegionEdge, Results, Rewriter, Traits, Type,
    Value,
};
pub use simplify::constant_trip_count;
use smallvec::{SmallVec, smallvec};

const ANY: Constraint = Constraint::ANY;
const INT: Constraint = Constraint::INT;
const MANY: Results = Results::Given(ANY.many());
const UNSIGNED: &str = "unsignedCmp";
const FOR_ATTRS: &[AttrDef] = &[AttrDef::new(UNSIGNED, AttrKind::Unit)];

keelback_ir::dialect! {
    /// Structured control flow, as in MLIR.
    "scf" => |dialect| dialect.patterns(simplify::PATTERNS);
    /// Runs its body for `lower`, `lower + step` and so on, while that is below `upper`. The step is positive. Each
    /// iteration is given what the last one yielded, at first `inits`, and the results are what the last yields.
    FOR "for" (lower: INT, upper: INT, step: INT, inits: ANY.many()) => |op| op
        .attrs(FOR_ATTRS).results(MANY).regions(1).region_edges(for_edges).counts(for_induction).cost(2)
        .custom_syntax(syntax::parse_for, syntax::print_for).verifier(verify::for_loop).folder(simplify::fold_for);
    /// Runs its first region, and for as long as that ends in a true condition, the second and the first again.
    WHILE "while" (inits: ANY.many()) => |op| op
        .results(MANY).regions(2).region_edges(while_edges).is(Traits::LOOP).cost(0)
        .custom_syntax(syntax::parse_while, syntax::print_while).verifier(verify::while_loop);
    /// Runs its first region if the condition holds, and else the second, which may be empty.
    IF "if" (condition: Constraint::I1) => |op| op
        .results(MANY).regions(2).region_edges(if_edges).cost(0)
        .custom_syntax(syntax::parse_if, syntax::print_if).verifier(verify::branch).folder(simplify::fold_if);
    /// Ends a region, and hands values to the op around it.
    YIELD "yield" (values: ANY.many()) => |op| op
        .is(Traits::TERMINATOR).syntax("attr-dict {?$values : type($values)}").verifier(verify::yielding);
    /// Ends the first region of an `scf.while`. The values go to the second if the condition holds, and else are the results.
    CONDITION "condition" (condition: Constraint::I1, values: ANY.many()) => |op| op
        .is(Traits::TERMINATOR).custom_syntax(syntax::parse_condition, syntax::print_condition).verifier(verify::condition);
}

/// The block of the op's region at `position`. An `scf.if` may have no second.
pub fn block(module: &Module, op: Op, position: usize) -> Option<Block> {
    module.blocks(*module.regions(op).get(position)?).next()
}

/// The block of an `scf.for`, the first of an `scf.while`, or the one that an `scf.if` runs if its condition holds.
pub fn body(module: &Module, op: Op) -> Block {
    module.entry_block(op).expect("the op has a body")
}

/// The `scf.yield` or `scf.condition` that ends a block.
pub fn end(module: &Module, block: Block) -> Op {
    module.last_op(block).expect("a block has a terminator")
}

/// The operands of [`end`].
pub fn yielded(module: &Module, block: Block) -> &[Value] {
    module.operands(end(module, block))
}

/// What a loop starts its carried values with.
pub fn inits(module: &Module, op: Op) -> &[Value] {
    &module.operands(op)[if module.is(op, &FOR) { 3 } else { 0 }..]
}

/// The values that a loop carries, as an iteration receives them.
pub fn carried(module: &Module, op: Op) -> &[Value] {
    &module.arguments(body(module, op))[usize::from(module.is(op, &FOR))..]
}

/// Makes an `scf.for` whose body has its arguments, and as yet no ops and no [`yield_values`].
pub fn new_for(ir: &mut Rewriter, bounds: [Value; 3], unsigned: bool, inits: &[Value]) -> Op {
    let types = ir.types(inits);
    let op = ir.build(&FOR).operands(bounds).operands(inits).results(&types).flag(UNSIGNED, unsigned).create();
    ir.append_block(ir.regions(op)[0], &[&[ir.ty(bounds[0])], &types[..]].concat());
    op
}

/// Makes an `scf.if`, and its two blocks with as yet no ops and no [`yield_values`].
pub fn new_if(ir: &mut Rewriter, condition: Value, results: &[Type]) -> (Op, [Block; 2]) {
    let op = ir.build(&IF).operands([condition]).results(results).create();
    (op, [0, 1].map(|side| ir.append_block(ir.regions(op)[side], &[])))
}

/// Ends a block with an `scf.yield`.
pub fn yield_values(ir: &mut Rewriter, block: Block, values: &[Value]) -> Op {
    ir.at_end(block).build(&YIELD).operands(values).create()
}

/// The second block of an `scf.if`, which is made if there is none.
pub fn else_block(ir: &mut Rewriter, op: Op) -> Block {
    block(ir, op, 1).unwrap_or_else(|| {
        let (position, block) = (ir.position(), ir.append_block(ir.regions(op)[1], &[]));
        yield_values(ir, block, &[]);
        ir.set_position(position);
        block
    })
}

/// Whether the block ends the thread, so that its ops can stand nowhere but at the end of a region.
pub fn exits(module: &Module, block: Block) -> bool {
    module.previous_op(end(module, block)).is_some_and(|last| module.has(last, Traits::EXITS))
}

/// Moves a block's ops before `op`, with `arguments` for its own, and gives the operands of its terminator.
pub fn inline_before(ir: &mut Rewriter, block: Block, op: Op, arguments: &[Value]) -> Vec<Value> {
    let last = end(ir, block);
    ir.merge_block(block, Position::Before(op), arguments);
    let values = ir.operands(last).to_vec();
    ir.erase(last);
    values
}

fn for_induction(module: &Module, op: Op) -> Induction {
    Induction::new(
        module.arguments(body(module, op))[0],
        module.first_operands(op),
        module.attr(op, UNSIGNED).is_some(),
    )
}

fn for_edges(module: &Module, op: Op) -> SmallVec<[RegionEdge; 4]> {
    let body = body(module, op);
    let both_ways = |from| [RegionEdge::new(from, (Some(body), 1)), RegionEdge::new(from, (None, 0))];
    [(op, 3), (end(module, body), 0)].into_iter().flat_map(both_ways).collect()
}

fn while_edges(module: &Module, op: Op) -> SmallVec<[RegionEdge; 4]> {
    let (before, after) = (body(module, op), block(module, op, 1).expect("the loop has a second region"));
    let (test, condition) = (end(module, before), yielded(module, before)[0]);
    smallvec![
        RegionEdge::new((op, 0), (Some(before), 0)),
        RegionEdge::new((test, 1), (Some(after), 0)).guarded(condition, true),
        RegionEdge::new((test, 1), (None, 0)).guarded(condition, false),
        RegionEdge::new((end(module, after), 0), (Some(before), 0)),
    ]
}

fn if_edges(module: &Module, op: Op) -> SmallVec<[RegionEdge; 4]> {
    let enter = |side| RegionEdge::new((op, 1), (block(module, op, side), 0)).guarded(module.operand(op, 0), side == 0);
    let leave = |block| RegionEdge::new((end(module, block), 0), (None, 0));
    [0, 1].map(enter).into_iter().chain(module.blocks_of(op).map(leave)).collect()
}
