//! Running several threads at once, one in each *lane* of the processor's vectors.
//!
//! `shape` finds how each value differs from lane to lane. `flow` turns branches into *masks*, which say which lanes are
//! active, and `ops` and `memory` widen what lies between them.

mod cost;
mod flow;
mod lanes;
mod memory;
mod ops;
mod shape;

use keelback_dialects::{arith, cf, func, kern, llvm};
use keelback_ir::{
    Diagnostic, Dominance, Mapping, Match, Module, Op, Position, Result, Rewriter, Traits, Type, Value, builtin,
    decline,
};
use rustc_hash::FxHashMap;

use self::lanes::Lanes;
use self::shape::{Guess, Shapes};
use super::loops::EACH_THREAD;
use crate::analysis::{Divergence, Loops};
use crate::lower::integers;
use crate::{Context, Pass};

/// Beyond these, vectors cost more time in LLVM than they are likely to save.
const MOST_OPS: usize = 4000;
const MOST_BLOCKS: usize = 300;

crate::pass! {
    /// Makes the loops of `schedule-threads` run several threads in each round, on vectors. A value that is the same for all
    /// of them stays a scalar, and so does an address that steps from one element to the next. Where threads take different
    /// ways, each way runs under a mask.
    pub struct VectorizeThreads: "vectorize-threads" on Module {
        /// How many threads run at once: 2, 4, 8, 16 or 32.
        lanes: u32 = 8,
    }
}

impl Pass for VectorizeThreads {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        if !(2..=32).contains(&self.lanes) || !self.lanes.is_power_of_two() {
            return Err(Diagnostic::plain("'vectorize-threads' needs 2, 4, 8, 16 or 32 lanes"));
        }
        for call in ir.find_all(root, &func::CALL) {
            let Some(stretch) = func::callee(ir, call).filter(|_| ir.attr(call, EACH_THREAD).is_some()) else {
                continue;
            };
            let mut place = stretch;
            let outcome = ir.attempt("vectorize-threads", call, |ir| match obstacle(ir, stretch) {
                Some((op, why)) => {
                    place = op;
                    decline(why)
                }
                None => vectorize(ir, call, stretch, Lanes(self.lanes)),
            });
            if let Err(why) = &outcome {
                cx.remark(ir.loc(place), || format!("threads run one by one here, not in vectors, as {why}"));
            }
            cx.count("loops vectorized", outcome.is_ok().into());
        }
        Ok(())
    }
}

fn obstacle(module: &Module, stretch: Op) -> Option<(Op, &'static str)> {
    let (ops, body) = (module.walk(stretch), module.regions(stretch)[0]);
    if ops.is_empty() {
        return Some((stretch, "the function has no body"));
    }
    if ops.len() > MOST_OPS || module.blocks(body).count() > MOST_BLOCKS {
        return Some((stretch, "the code is too long"));
    }
    let dominance = Dominance::new(module, body);
    let order: FxHashMap<_, _> = dominance.reverse_postorder().iter().copied().zip(0..).collect();
    let fits_a_lane = |&value: &Value| {
        matches!(module.ty(value), Type::Int(1 | 8 | 16 | 32 | 64) | Type::F32 | Type::F64 | kern::POINTER)
    };
    let hinders = |op: Op| {
        let (def, block) = (module.def(op), module.block_of(op));
        let enters_a_loop_midway = |to| order.get(to) <= order.get(&block) && !dominance.dominates(*to, block);
        Some(match () {
            _ if def == &kern::LOCAL => "each has a local array",
            _ if def == &kern::PRINT => "they print",
            _ if def == &llvm::CMPXCHG => "they compare and swap, or are checked",
            _ if def == &func::CALL && module.attr(func::callee(module, op)?, "always_inline").is_none() => {
                "they call a function"
            }
            _ if !module.results(op).iter().chain(module.all_operands(op)).all(fits_a_lane) => {
                "a type has no vector form"
            }
            _ if !def.registered || def.regions > 0 => "an op is unknown",
            _ if def.has(Traits::TERMINATOR) && ![&cf::BR, &cf::COND_BR, &func::RETURN].contains(&def) => {
                "a branch is unknown"
            }
            _ if module.successors(op).iter().any(enters_a_loop_midway) => "a loop has several entries",
            _ => return None,
        })
    };
    ops.into_iter().find_map(|op| Some((op, hinders(op)?)))
}

/// What is known of the stretch, and what stands for its values in the new function.
struct Widening<'a> {
    lanes: Lanes,
    shapes: &'a Shapes,
    /// The first lane of each value that has a stride.
    scalars: Mapping,
    vectors: FxHashMap<Value, Value>,
    /// For each value whose stride is only likely, whether it holds this time.
    holds: FxHashMap<Value, Value>,
}

fn vectorize(ir: &mut Rewriter, call: Op, original: Op, lanes: Lanes) -> Match {
    let step = ir.next_op(call).filter(|&op| ir.is(op, &arith::ADDI) && ir.operand(op, 0) == ir.operand(call, 0));
    let step = step.ok_or("the call is not followed by the step of its loop")?;
    let stretch = ir.at(original).copy_op(original, &mut Mapping::default());
    let (body, entry) = (ir.regions(stretch)[0], ir.entry_block(stretch).expect("a stretch has a body"));
    ir.erase_unreachable_blocks(body);
    let dominance = Dominance::new(ir, body);
    let loops = Loops::new(ir, &dominance);
    let guesses = spell_out_indices(ir, stretch);
    hoist_constants(ir, stretch);
    mark_uses_after_loops(ir, &loops);
    let x = ir.arguments(entry)[0];
    let divergence = Divergence::from_sources(ir, body, &[x], &|_| true);
    let shapes = Shapes::new(ir, &dominance, &divergence, x, guesses);
    if !cost::pays(ir, stretch, &loops, &shapes, lanes) {
        ir.erase(stretch);
        return decline("they mostly read and write elements that lie apart");
    }
    ir.erase(original);

    let wide = ir.at(stretch).build(&func::FUNC).attrs_of(stretch).create();
    ir.continue_names(wide, stretch);
    let start = func::add_entry_block(ir, wide);
    let mut widening = Widening {
        lanes,
        shapes: &shapes,
        scalars: Mapping::default(),
        vectors: FxHashMap::default(),
        holds: FxHashMap::default(),
    };
    for (old, new) in ir.arguments(entry).to_vec().into_iter().zip(ir.arguments(start).to_vec()) {
        ir.inherit_name(new, old);
        widening.scalars.map_value(old, new);
    }
    let bounds = [x, ir.arguments(entry)[1]].map(|value| widening.vector(ir.at_end(start), value));
    let inside_the_block = lanes.compare(ir, "slt", bounds[0], bounds[1]);
    flow::widen(ir, &mut widening, &dominance, &loops, &divergence, inside_the_block);
    ir.erase_unreachable_blocks(ir.regions(wide)[0]);
    ir.erase(stretch);

    let count = arith::int(ir.at(step), lanes.0.into(), Type::I32);
    ir.set_operand(step, 1, count);
    ir.remove_attr(call, EACH_THREAD);
    Ok(())
}

/// Lowers the ops that usually hand their first operand on, and says so of their results.
fn spell_out_indices(ir: &mut Rewriter, stretch: Op) -> FxHashMap<Value, Guess> {
    let mut guesses = FxHashMap::default();
    for op in ir.walk(stretch) {
        let guess = if ir.is(op, &kern::WRAP) { Guess::NotNegative } else { Guess::SameStride };
        if ir.is(op, &kern::WRAP) || ir.is(op, &kern::RANGE_NEXT) {
            guesses.extend(integers::lower(ir, op).map(|select| (select, guess)));
        }
    }
    guesses
}

fn hoist_constants(ir: &mut Rewriter, stretch: Op) {
    let ops = ir.walk(stretch);
    let Some(&first) = ops.iter().find(|&&op| !ir.has(op, Traits::CONSTANT)) else { return };
    for op in ops {
        if ir.has(op, Traits::CONSTANT) {
            ir.move_op(op, Position::Before(first));
        }
    }
}

/// Puts a cast between each value of a loop and its users after the loop. It stands for the value of a lane's last round.
fn mark_uses_after_loops(ir: &mut Rewriter, loops: &Loops) {
    for around in loops.inner_first() {
        let own = around
            .blocks
            .iter()
            .filter(|&&block| loops.around(block).next().is_some_and(|it| it.header == around.header));
        let values =
            own.flat_map(|&block| ir.arguments(block).iter().chain(ir.ops(block).flat_map(|op| ir.results(op))));
        for value in values.copied().collect::<Vec<Value>>() {
            for used in ir.uses(value).to_vec() {
                if !loops.contains(around, ir.block_of(used.op)) {
                    let ty = ir.ty(value);
                    let last = ir.at(used.op).build(&builtin::CAST).operands([value]).result(ty).value();
                    ir.set_operand(used.op, used.position as usize, last);
                }
            }
        }
    }
}
