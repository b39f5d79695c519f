use keelback_analysis::{Dependences, Direction};
use keelback_dialects::scf;
use keelback_ir::{Declined, Effect, Mapping, Match, Module, Op, Result, Rewriter, Value, decline};

use super::unroll::split;
use super::{Lockstep, Unrolled, attempt, check_plain_effects, conflict, counted, function_of, loops_inner_first};
use crate::Context;

/// Unrolls a counted loop by `factor`, and runs the copies in step: each inner loop whose bounds they share becomes one
/// loop, and what they all load or compute is done once.
pub fn unroll_and_jam(ir: &mut Rewriter, cx: &mut Context, op: Op, factor: u64) -> Result<Unrolled, Declined> {
    attempt(ir, "unroll-and-jam", op, |ir| {
        let (induction, body) = (counted(ir, op)?, scf::body(ir, op));
        if !ir.results(op).is_empty() {
            return Err("each iteration needs a value from the one before".into());
        }
        let lockstep = Lockstep::new(ir, body, &[induction.variable], &[]);
        if loops_inner_first(ir, op).into_iter().all(|inner| !lockstep.runs_together(ir, inner)) {
            return Err("it holds no loop whose bounds are the same in each iteration".into());
        }
        check_plain_effects(ir, op)?;
        check_order(ir, &cx.analysis(ir, function_of(ir, op)?), op, factor)?;
        let fill = |ir: &mut Rewriter, _, variables: &[Value], _: &mut Vec<Value>| {
            let mut copies = vec![Mapping::default(); variables.len()];
            copies.iter_mut().zip(variables).for_each(|(copy, &variable)| copy.map_value(induction.variable, variable));
            lockstep.emit(ir, &mut copies);
            copies
        };
        split(ir, cx, op, (factor, None), fill)
    })
}

/// An access of a later iteration must not come to run before one that it conflicts with.
fn check_order(module: &Module, dependences: &Dependences, op: Op, factor: u64) -> Match {
    let (effects, depth) = (module.effects_within(op), module.loops_around(op).count() + 1);
    for (at, first) in effects.iter().enumerate() {
        for (other, second) in effects.iter().enumerate() {
            let pair: [&Effect; 2] = [first, second];
            let is_far = |distance: i64| distance.unsigned_abs() >= factor;
            if !dependences.may_conflict_in(module, op, pair, &[Direction::Less])
                || dependences.distance(module, op, pair).is_some_and(is_far)
            {
                continue;
            }
            let inner = Dependences::common_loops(module, first.op, second.op).len() - depth;
            let overtakes = |equal: usize| {
                let last = (equal < inner).then_some(Direction::Greater);
                let directions: Vec<_> =
                    [Direction::Less].into_iter().chain(vec![Direction::Equal; equal]).chain(last).collect();
                (equal < inner || other < at) && dependences.may_conflict_in(module, op, pair, &directions)
            };
            if (0..=inner).any(overtakes) {
                return decline(conflict(module, [*first, *second]));
            }
        }
    }
    Ok(())
}
