use keelback_analysis::{Affine, Dependences, Direction};
use keelback_dialects::scf;
use keelback_ir::{Match, Module, Op, Position, Rewriter, Value, decline};

use super::{attempt, check_plain_effects, conflict, copy_name, counted, function_of};
use crate::Context;

/// Moves the body of `second` to the end of that of `first`, and erases it. They are counted loops with equal bounds,
/// with nothing between them but ops that only compute.
pub fn fuse(ir: &mut Rewriter, cx: &mut Context, first: Op, second: Op) -> Match {
    attempt(ir, "fuse", first, |ir| {
        let between = check_neighbours(ir, first, second)?;
        check_order(ir, cx, first, second)?;
        between.into_iter().for_each(|op| ir.move_op(op, Position::Before(first)));
        let (body, end) = (scf::body(ir, first), scf::end(ir, scf::body(ir, first)));
        let (mut arguments, mut results) = (vec![ir.arguments(body)[0]], vec![]);
        for (init, old) in scf::inits(ir, second).to_vec().into_iter().zip(scf::carried(ir, second).to_vec()) {
            ir.append_operand(first, init);
            arguments.push(ir.add_argument(body, ir.ty(init)));
            copy_name(ir, arguments[arguments.len() - 1], old);
            results.push(ir.add_result(first, ir.ty(init)));
        }
        let next = scf::inline_before(ir, scf::body(ir, second), end, &arguments);
        next.into_iter().for_each(|value| ir.append_operand(end, value));
        ir.replace(second, results)
    })
}

/// The ops between the two, which can all go before `first`.
fn check_neighbours(module: &Module, first: Op, second: Op) -> Result<Vec<Op>, keelback_ir::Declined> {
    let following = std::iter::successors(module.next_op(first), |&op| module.next_op(op));
    let between: Vec<Op> = following.take_while(|&op| op != second && module.def(op).is_deterministic()).collect();
    if module.next_op(*between.last().unwrap_or(&first)) != Some(second) {
        return Err("the second loop does not directly follow the first".into());
    }
    let is_needed_early = |user| module.ancestors(user).any(|op| op == second || between.contains(&op));
    if module.results(first).iter().flat_map(|&result| module.users(result)).any(is_needed_early) {
        return Err("a result of the first loop is needed before the second ends".into());
    }
    Ok(between)
}

fn check_order(module: &Module, cx: &mut Context, first: Op, second: Op) -> Match {
    let (ours, theirs, function) = (counted(module, first)?, counted(module, second)?, function_of(module, first)?);
    let affine = cx.analysis::<Affine>(module, function);
    let is_equal =
        |(a, b): (Value, Value)| module.ty(a) == module.ty(b) && affine.of(module, a) == affine.of(module, b);
    if ours.unsigned != theirs.unsigned || !ours.bounds().into_iter().zip(theirs.bounds()).all(is_equal) {
        return decline("their bounds may differ");
    }
    for op in [first, second] {
        if scf::early_exit(module, op).is_some() {
            return decline("one of them may end early");
        }
        check_plain_effects(module, op)?;
    }
    let (dependences, later) = (cx.analysis::<Dependences>(module, function), module.effects_within(second));
    for earlier in module.effects_within(first) {
        let overtakes =
            |it: &&_| dependences.may_conflict_across(module, [first, second], [&earlier, it], Direction::Greater);
        if let Some(&found) = later.iter().find(overtakes) {
            return decline(conflict(module, [earlier, found]));
        }
    }
    Ok(())
}
