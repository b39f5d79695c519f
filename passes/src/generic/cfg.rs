//! Simplifying the control-flow graph. Each step is a named rewrite, which listeners can count or skip.

use keelback_dialects::cf;
use keelback_ir::{Attr, Block, Match, Module, Op, Position, Region, Rewriter, Value, decline};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dce::erase_dead_code;
use super::has_known_edges;

/// Erases unreachable blocks and needless block arguments, skips blocks that only branch, and joins straight runs.
///
/// One call may leave work for a second.
pub fn simplify_cfg(ir: &mut Rewriter, region: Region) {
    if ir.blocks(region).nth(1).is_none() {
        return;
    }
    ir.erase_unreachable_blocks(region);
    let order = ir.reverse_postorder(region);
    let sweep =
        |ir: &mut Rewriter, blocks: &mut dyn Iterator<Item = &Block>, name, step: fn(&mut Rewriter, Block) -> Match| {
            for &block in blocks {
                if let Some(anchor) = ir.last_op(block).filter(|_| has_known_edges(ir, block)) {
                    _ = ir.attempt(name, anchor, |ir| step(ir, block));
                }
            }
        };
    sweep(ir, &mut order.iter(), "redundant-block-arguments", drop_redundant_arguments);
    if order[1..].iter().any(|&block| !ir.arguments(block).is_empty()) {
        erase_dead_code(ir, region);
    }
    let mut seen = FxHashSet::default();
    let is_no_loop_header = |&&block: &&Block| {
        let entered_from_above = ir.predecessors(block).all(|from| seen.contains(&from));
        seen.insert(block) && entered_from_above
    };
    // A way past a loop's header could give the loop a second entry.
    let joins: Vec<Block> = order.iter().filter(is_no_loop_header).copied().collect();
    let revision = ir.revision();
    sweep(ir, &mut joins.iter(), "thread-branch", thread_branch);
    if ir.revision() != revision {
        ir.erase_unreachable_blocks(region);
    }
    // In these orders each op moves once, and each edge is redirected once.
    sweep(ir, &mut order.iter(), "merge-blocks", merge_into_predecessor);
    sweep(ir, &mut order.iter().rev(), "skip-forwarding-block", skip_forwarding_block);
}

/// Follows up at once on edges that a pattern has removed, so that a chain of branches, each of which decides the next,
/// folds in one sweep. It leaves blocks without terminators, which [`simplify_cfg`] erases as unreachable.
#[derive(Default)]
pub(super) struct Pruner {
    /// Each block's place in the reverse postorder.
    ranks: FxHashMap<Block, usize>,
    cut_off: FxHashSet<Block>,
}

impl Pruner {
    pub(super) fn add_region(&mut self, module: &Module, region: Region, reverse_postorder: &[Block]) {
        self.ranks.extend(reverse_postorder.iter().copied().zip(0..));
        // In an unreachable block an op may use itself, and patterns would chase it for ever.
        self.cut_off.extend(module.blocks(region).filter(|block| !self.ranks.contains_key(block)));
    }

    pub(super) fn has_cut_off(&self, block: Block) -> bool {
        self.cut_off.contains(&block)
    }

    pub(super) fn follow_lost_edges(&mut self, ir: &mut Rewriter, mut targets: Vec<Block>) {
        while let Some(block) = targets.pop() {
            let Some(last) = ir.terminator(block).filter(|_| !self.has_cut_off(block)) else { continue };
            // Along a back edge, an argument may receive a value that is computed from it.
            let is_earlier = |from| self.ranks.get(&from).is_some_and(|rank| Some(rank) < self.ranks.get(&block));
            if ir.predecessors(block).len() == 0 && ir.results(last).is_empty() {
                targets.extend(ir.successors(last));
                self.cut_off.insert(block);
                ir.erase(last);
            } else if ir.predecessors(block).len() == 1
                && ir.predecessors(block).all(is_earlier)
                && has_known_edges(ir, block)
            {
                _ = ir.attempt("redundant-block-arguments", last, |ir| drop_redundant_arguments(ir, block));
            }
        }
    }
}

/// Skips the block of `jump` if that is all it holds, and says whether it did.
pub(super) fn skip_if_forwarding(ir: &mut Rewriter, jump: Op) -> bool {
    let block = ir.block_of(jump);
    ir.previous_op(jump).is_none()
        && is_jump(ir, jump)
        && has_known_edges(ir, block)
        && ir.attempt("skip-forwarding-block", jump, |ir| skip_forwarding_block(ir, block)).is_ok()
}

fn is_jump(module: &Module, op: Op) -> bool {
    module.def(op).registered
        && module.successors(op).len() == 1
        && module.operands(op).is_empty()
        && module.attrs(op).len() == 0
        && module.regions(op).is_empty()
}

/// An argument is redundant if it only ever receives one value, or always the same as an earlier argument.
fn drop_redundant_arguments(ir: &mut Rewriter, block: Block) -> Match {
    if ir.arguments(block).is_empty() {
        return decline("the block has no arguments");
    }
    let (edges, arguments) = (ir.incoming(block), ir.arguments(block).to_vec());
    let mut earlier: FxHashMap<Vec<Value>, Value> = FxHashMap::default();
    let mut kept = vec![];
    for (position, &argument) in arguments.iter().enumerate() {
        let received: Vec<Value> = edges.iter().map(|&(op, edge)| ir.successor_arguments(op, edge)[position]).collect();
        let mut others = received.iter().copied().filter(|&value| value != argument);
        let only = others.next().filter(|&first| others.all(|value| value == first));
        let equal = only.unwrap_or_else(|| *earlier.entry(received).or_insert(argument));
        ir.replace_all_uses(argument, equal);
        kept.push(equal == argument);
    }
    if !kept.contains(&false) {
        return decline("each argument receives several values");
    }
    ir.retain_arguments(block, |position| kept[position]);
    Ok(())
}

fn merge_into_predecessor(ir: &mut Rewriter, block: Block) -> Match {
    let only = ir.predecessors(block).next().filter(|&from| from != block && ir.predecessors(block).len() == 1);
    let predecessor = only.ok_or("the block has several predecessors")?;
    let jump = ir.last_op(predecessor).filter(|&op| is_jump(ir, op)).ok_or("its predecessor may go elsewhere")?;
    let passed = ir.successor_arguments(jump, 0).to_vec();
    ir.erase(jump);
    ir.merge_block(block, Position::End(predecessor), &passed);
    Ok(())
}

fn skip_forwarding_block(ir: &mut Rewriter, block: Block) -> Match {
    let jump = ir.ops(block).next().filter(|&op| is_jump(ir, op)).ok_or("the block does more than jump")?;
    if ir.successors(jump)[0] == block {
        return decline("the block jumps to itself");
    }
    if !only_terminator_uses_arguments(ir, block) {
        return decline("later blocks use its arguments");
    }
    for incoming in ir.incoming(block) {
        bypass(ir, incoming, (jump, 0));
    }
    ir.erase_block(block);
    Ok(())
}

/// An edge that passes a constant to a block that only branches on it can go straight to where that leads.
fn thread_branch(ir: &mut Rewriter, block: Block) -> Match {
    let branch = ir.ops(block).next().filter(|&op| ir.is(op, &cf::COND_BR)).ok_or("the block does more than branch")?;
    let position = ir.arguments(block).iter().position(|&argument| argument == ir.operand(branch, 0));
    let position = position.ok_or("the condition is no argument of the block")?;
    if !only_terminator_uses_arguments(ir, block) {
        return decline("later blocks use its arguments");
    }
    let revision = ir.revision();
    for (from, edge) in ir.incoming(block) {
        if let Some(holds) = ir.constant(ir.successor_arguments(from, edge)[position]).and_then(Attr::as_bool) {
            bypass(ir, (from, edge), (branch, usize::from(!holds)));
        }
    }
    if ir.predecessors(block).len() == 0 {
        ir.erase_block(block);
    }
    if ir.revision() == revision { decline("no edge passes a constant condition") } else { Ok(()) }
}

fn only_terminator_uses_arguments(module: &Module, block: Block) -> bool {
    module
        .arguments(block)
        .iter()
        .flat_map(|&argument| module.users(argument))
        .all(|user| Some(user) == module.last_op(block))
}

/// Makes an edge into a block lead where an edge out of it does.
fn bypass(ir: &mut Rewriter, (from, edge): (Op, usize), (onward, onward_edge): (Op, usize)) {
    let arguments = ir.arguments(ir.block_of(onward)).iter().copied();
    let received: FxHashMap<Value, Value> = arguments.zip(ir.successor_arguments(from, edge).iter().copied()).collect();
    let forward = |value: &Value| *received.get(value).unwrap_or(value);
    let passed: Vec<Value> = ir.successor_arguments(onward, onward_edge).iter().map(forward).collect();
    ir.set_successor(from, edge, ir.successors(onward)[onward_edge], &passed);
}

/// Leads an edge through a block of its own, and gives that block's branch.
pub(crate) fn detour(ir: &mut Rewriter, branch: Op, edge: usize) -> Op {
    let (to, passed) = (ir.successors(branch)[edge], ir.successor_arguments(branch, edge).to_vec());
    let block = ir.block_after(ir.block_of(branch), &[]);
    ir.set_successor(branch, edge, block, &[]);
    cf::br(ir.at(branch).at_end(block), to, &passed)
}
