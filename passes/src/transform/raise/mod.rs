//! From blocks and branches to `scf.for`, `scf.while` and `scf.if`, without copying any code.
//!
//! As in Ramsey's "Beyond Relooper", a block with one way in is written on that edge, and any other after the code that
//! dominates it. A region cannot jump, so one that may go on to several places yields a number that says which, and
//! what follows it asks for that number.

mod counted;
mod emit;
mod tree;

use keelback_analysis::{Dominance, Loop, Loops};
use keelback_dialects::cf;
use keelback_ir::{Block, Match, Module, Op, Rewriter, Traits, Value, decline};
use rustc_hash::FxHashMap;

use crate::Context;

/// What a loop becomes.
#[derive(Clone, Copy)]
enum Form {
    /// An `scf.for`, which stands ready before the header. The header's branch goes on along its first edge, or leaves
    /// for `exhausted`. `item` stands for the header's argument at `counter`.
    Counted { op: Op, counter: usize, item: Value, exhausted: Block },
    /// An `scf.while` whose first region is the header, from which alone the loop is left.
    TestFirst { body: Block },
    /// An `scf.while` whose first region is the whole loop.
    TestLast,
}

/// Makes the function's body one block of structured ops. A loop that counts towards a bound becomes an `scf.for`, even
/// if it can be left early.
///
/// It declines a function with a cycle that has several ways in, which Python never makes, or with a branch that is
/// not `cf.br` or `cf.cond_br`.
pub fn raise_loops(ir: &mut Rewriter, cx: &mut Context, function: Op) -> Match {
    raise(ir, cx, function, false)
}

/// With `exits_inside`, the blocks that only lead out of a loop stay inside it.
pub(crate) fn raise(ir: &mut Rewriter, cx: &mut Context, function: Op, exits_inside: bool) -> Match {
    let region = ir.regions(function)[0];
    let (dominance, loops) = (cx.analysis::<Dominance>(ir, function), cx.analysis::<Loops>(ir, function));
    check(ir, &dominance)?;
    let natural: Vec<&Loop> = loops.inner_first().iter().filter(|it| it.op.is_none()).collect();
    let plans: Vec<_> = natural.iter().map(|shape| counted::recognise(ir, cx, function, &loops, shape)).collect();
    let tests_first: Vec<_> = natural.iter().map(|shape| edge_that_stays(ir, &loops, shape)).collect();
    ir.erase_unreachable_blocks(region);

    let mut forms = FxHashMap::default();
    let entries: Vec<Op> = natural.iter().map(|shape| add_preheader(ir, shape)).collect();
    // An outer loop's bounds may be computed in an inner one, and must leave both.
    for (at, shape) in natural.iter().enumerate().rev() {
        let form = match (&plans[at], tests_first[at]) {
            (Some(plan), _) => plan.prepare(ir, &loops, shape, entries[at]),
            (_, Some(edge)) => Form::TestFirst { body: split_edge(ir, last(ir, shape.header), edge) },
            _ => Form::TestLast,
        };
        forms.insert(shape.header, form);
    }
    let tree = tree::Tree::new(ir, region, &forms, exits_inside);
    tree.pass_values_explicitly(ir);
    emit::emit(ir, function, &tree, &forms);
    Ok(())
}

fn last(module: &Module, block: Block) -> Op {
    module.last_op(block).expect("a block has a terminator")
}

fn check(module: &Module, dominance: &Dominance) -> Match {
    let blocks = dominance.reverse_postorder();
    let ranks: FxHashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
    for &from in blocks {
        let def = module.def(last(module, from));
        if def != &cf::BR && def != &cf::COND_BR && !def.traits.intersects(Traits::RETURN | Traits::EXITS) {
            return decline(format!("a block ends in '{}'", def.name));
        }
        if module.block_successors(from).iter().any(|&to| ranks[&to] <= ranks[&from] && !dominance.dominates(to, from))
        {
            return decline("a cycle has several ways in");
        }
    }
    if module.next_block(blocks[0]).is_none() { decline("it is one block already") } else { Ok(()) }
}

/// The edge of the header's branch that stays in the loop, if the other is the loop's only exit.
fn edge_that_stays(module: &Module, loops: &Loops, shape: &Loop) -> Option<usize> {
    let [(from, to)] = *loops.exits(module, shape) else { return None };
    (from == shape.header).then(|| usize::from(module.block_successors(from)[0] == to))
}

/// Puts a block on an edge, and gives it.
fn split_edge(ir: &mut Rewriter, branch: Op, edge: usize) -> Block {
    let (to, passed) = (ir.successors(branch)[edge], ir.successor_arguments(branch, edge).to_vec());
    let block = ir.block_after(ir.block_of(branch), &[]);
    cf::br(ir.at(branch).at_end(block), to, &passed);
    ir.set_successor(branch, edge, block, &[]);
    block
}

/// Makes one new block the only way into the loop, and gives its jump.
fn add_preheader(ir: &mut Rewriter, shape: &Loop) -> Op {
    let mut edges = ir.incoming(shape.header);
    edges.retain(|&(branch, _)| !shape.latches.contains(&ir.block_of(branch)));
    if let [(branch, edge)] = *edges {
        let block = split_edge(ir, branch, edge);
        return last(ir, block);
    }
    let block = ir.block_after(ir.block_of(edges[0].0), &ir.types(ir.arguments(shape.header)));
    for &(branch, edge) in &edges {
        let passed = ir.successor_arguments(branch, edge).to_vec();
        ir.set_successor(branch, edge, block, &passed);
    }
    let passed = ir.arguments(block).to_vec();
    passed.iter().zip(ir.arguments(shape.header).to_vec()).for_each(|(&new, old)| super::copy_name(ir, new, old));
    cf::br(ir.at(edges[0].0).at_end(block), shape.header, &passed)
}
