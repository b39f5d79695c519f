use keelback_analysis::cost::is_slow;
use keelback_analysis::{Alias, Facts, UnderlyingObject, element};
use keelback_dialects::scf;
use keelback_ir::{Block, Effect, Module, Op, Position, Result, Rewriter, Traits, Value};
use rustc_hash::FxHashSet;

use crate::transform::{is_innermost, is_kept_rolled, loops_inner_first};
use crate::{Context, Pass};

crate::pass! {
    /// Moves loads above the divisions, square roots and library calls before them in their block. Those hide branches,
    /// which ptxas moves no load across, so each load would otherwise be waited for by itself. In a batch of iterations, it
    /// moves them above branches too. It needs the launch facts.
    pub struct GatherLoads: "gather-loads" on Function {
        /// The most loads that go to one place, where each takes a register.
        most: usize = 16,
    }
}

/// How many ops may move with one load to work out its indices.
const MOST_HELPERS: usize = 16;

impl Pass for GatherLoads {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if Facts::read(ir, function).is_none() {
            return Ok(());
        }
        let alias = cx.analysis::<Alias>(ir, function);
        let batches =
            loops_inner_first(ir, function).into_iter().filter(|&op| is_kept_rolled(ir, op) && is_innermost(ir, op));
        let bodies = batches.map(|op| scf::body(ir, op));
        let blocks = ir.blocks(ir.regions(function)[0]).filter(|&block| ir.ops(block).all(|op| !ir.is_structured(op)));
        for block in blocks.chain(bodies).collect::<Vec<_>>() {
            let moved = self.gather(ir, &alias, block);
            cx.count("loads moved", moved);
        }
        Ok(())
    }
}

/// A slow op or a branch that loads are moved above.
struct Stop {
    op: Op,
    /// The ops that lie from it on.
    passed: FxHashSet<Op>,
    written: FxHashSet<UnderlyingObject>,
    loads: usize,
}

impl GatherLoads {
    fn gather(&self, ir: &mut Rewriter, alias: &Alias, block: Block) -> usize {
        let (mut current, mut moved): (Option<Stop>, usize) = (None, 0);
        for op in ir.ops(block).collect::<Vec<_>>() {
            let effects: Vec<Effect> = ir.effects(op).into_iter().chain(ir.effects_within(op)).collect();
            // Nothing can be waited for with an atomic whose result is not used.
            let waits = |it: &Effect| it.may_synchronize() && ir.results(it.op).iter().any(|&old| ir.is_used(old));
            if effects.iter().any(|it| element(ir, it.op).is_none() || waits(it)) {
                current = None;
                continue;
            }
            if current.is_none() && (is_slow(ir, op) || ir.is_structured(op)) {
                current = Some(Stop { op, passed: FxHashSet::default(), written: FxHashSet::default(), loads: 0 });
            }
            let Some(stop) = &mut current else { continue };
            stop.passed.insert(op);
            stop.written
                .extend(effects.iter().filter(|it| it.may_write()).map(|it| UnderlyingObject::of_effect(ir, it)));
            if let [read] = *effects
                && !read.may_write()
                && read.op == op
            {
                let (object, mut chain) = (UnderlyingObject::of_effect(ir, &read), vec![]);
                let is_free = !stop.written.iter().any(|&written| alias.objects_may_alias(written, object))
                    && ir.operands(op).iter().all(|&operand| collect_helpers(ir, stop, operand, 0, &mut chain));
                let hoist = |ir: &mut Rewriter| {
                    for op in chain.into_iter().chain([op]) {
                        stop.passed.remove(&op);
                        ir.move_op(op, Position::Before(stop.op));
                    }
                    stop.loads += 1;
                    Ok(())
                };
                moved += usize::from(is_free && ir.attempt("gather-load", op, hoist).is_ok());
                current.take_if(|stop| stop.loads >= self.most);
            }
        }
        moved
    }
}

/// Lists what must move for `value` to be known above the stop, and says whether all of that can.
fn collect_helpers(module: &Module, stop: &Stop, value: Value, depth: usize, chain: &mut Vec<Op>) -> bool {
    let Some(op) = module.producer(value).filter(|op| stop.passed.contains(op) && !chain.contains(op)) else {
        return true;
    };
    let can_move = module.has(op, Traits::PURE)
        && !is_slow(module, op)
        && depth + chain.len() < MOST_HELPERS
        && module.operands(op).iter().all(|&operand| collect_helpers(module, stop, operand, depth + 1, chain));
    chain.push(op);
    can_move
}
