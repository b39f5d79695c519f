use keelback_analysis::{Alias, Overlap};
use keelback_ir::{Declined, Effect, Module, Op, Position, Result, Rewriter, Traits};

use super::{counted, enter_only_to_run, function_of};
use crate::Context;

/// Beyond so many effects, comparing each read with each would take long.
const MOST_EFFECTS: usize = 256;

/// Moves what each iteration computes alike to before the loop, and counts the ops moved.
///
/// An op that is [`Traits::PURE`] moves from anywhere in the loop. One that is [`Traits::PARTIAL`], or only reads what
/// the loop does not write, moves if each iteration runs it; a counted loop is then entered only if it has one.
pub fn hoist(ir: &mut Rewriter, cx: &mut Context, op: Op) -> Result<usize, Declined> {
    hoist_where(ir, cx, op, |_, _| true)
}

/// As [`hoist`], for the ops that `wanted` accepts.
pub fn hoist_where(
    ir: &mut Rewriter,
    cx: &mut Context,
    op: Op,
    wanted: impl Fn(&Module, Op) -> bool,
) -> Result<usize, Declined> {
    let (function, first) = (function_of(ir, op)?, ir.entry_block(op).filter(|_| ir.has(op, Traits::LOOP)));
    let (first, effects) = (first.ok_or("it is no loop")?, ir.effects_within(op));
    let is_plain = effects.len() <= MOST_EFFECTS && !effects.iter().any(Effect::may_synchronize);
    let (mut alias, mut moved, mut may_not_run) = (None, 0, ir.induction(op).is_some());
    // The ops that may run anywhere go first, so that they end up outside the loop's guard.
    for needs_guard in [false, true] {
        for inner in ir.walk(op) {
            let def = ir.def(inner);
            let is_in_view = || ir.ancestors(inner).skip(1).take_while(|&it| it != op).all(|it| ir.is_structured(it));
            if !def.is_removable()
                || def.traits.intersects(Traits::ALLOCATES | Traits::CONVERGENT | Traits::TERMINATOR)
                || !ir.regions(inner).is_empty()
                || ir.operands(inner).iter().any(|&operand| ir.is_defined_in(operand, op))
                || !is_in_view()
                || !wanted(ir, inner)
            {
                continue;
            }
            let mut is_unchanged = |read: Effect| {
                let alias = alias.get_or_insert_with(|| cx.analysis::<Alias>(ir, function));
                effects.iter().all(|other| !other.may_write() || alias.overlap(ir, &read, other) == Overlap::No)
            };
            let always_runs =
                needs_guard && is_plain && ir.block_of(inner) == first && (!may_not_run || counted(ir, op).is_ok());
            if !(def.has(Traits::PURE) || always_runs && ir.effects(inner).into_iter().all(&mut is_unchanged)) {
                continue;
            }
            let outcome = ir.attempt("hoist", inner, |ir| {
                if !def.has(Traits::PURE) && std::mem::take(&mut may_not_run) {
                    let induction = counted(ir, op)?;
                    enter_only_to_run(ir, op, &induction);
                }
                ir.move_op(inner, Position::Before(op));
                Ok(())
            });
            moved += usize::from(outcome.is_ok());
        }
    }
    if moved == 0 { Err("nothing in it is the same in each iteration".into()) } else { Ok(moved) }
}
