//! The folders and canonical forms of `scf`. Results and carried values that nothing needs go with the dead code.
//!
//! No `scf.if` becomes a select here: those that choose where control goes next must stay for `lower-loops` to see.

use keelback_ir::{Attr, Folded, Match, Module, Op, Pattern, Rewriter, Type, Use, Value, decline};

use super::{FOR, IF, WHILE, block, body, carried, exits, inits, inline_before, yielded};
use crate::{arith, ub};

pub(super) const PATTERNS: &[Pattern] = &[
    Pattern::new("if-on-constant", &IF, if_on_constant),
    Pattern::new("if-on-not", &IF, if_on_not),
    Pattern::new("if-same-result", &IF, if_same_result),
    Pattern::new("if-known-condition", &IF, if_known_condition),
    Pattern::new("if-empty-else", &IF, if_empty_else),
    Pattern::new("for-few-iterations", &FOR, for_few_iterations),
    Pattern::new("for-invariant-value", &FOR, for_invariant_value),
    Pattern::new("while-on-false", &WHILE, while_on_false),
    Pattern::new("while-invariant-value", &WHILE, while_invariant_value),
];

/// The value from outside that an `scf.if` gives at `position` whichever way it goes.
fn same_result(module: &Module, op: Op, position: usize) -> Option<Value> {
    let [then, otherwise] = [body(module, op), block(module, op, 1)?].map(|block| yielded(module, block)[position]);
    let only = match () {
        _ if then == otherwise || ub::is_poison(module, otherwise) => then,
        _ if ub::is_poison(module, then) => otherwise,
        _ => return None,
    };
    (!module.is_defined_in(only, op)).then_some(only)
}

pub(super) fn fold_if(module: &Module, op: Op) -> Option<Folded> {
    let only_yields = module.results(op).len() == 1 && module.blocks_of(op).all(|block| module.ops(block).count() == 1);
    only_yields.then(|| same_result(module, op, 0))?.map(Folded::Value)
}

/// How often an `scf.for` runs, if its bounds are constants or equal.
pub fn constant_trip_count(module: &Module, op: Op) -> Option<u128> {
    let induction = module.induction(op)?;
    if induction.lower == induction.upper {
        return Some(0);
    }
    let number = |value| match module.constant(value)? {
        attr if induction.unsigned => attr.as_unsigned().map(i128::from),
        attr => attr.as_int().map(i128::from),
    };
    let distance = number(induction.upper)? - number(induction.lower)?;
    if distance <= 0 {
        return Some(0);
    }
    number(induction.step).filter(|&step| step > 0).map(|step| (distance as u128).div_ceil(step as u128))
}

pub(super) fn fold_for(module: &Module, op: Op) -> Option<Folded> {
    (module.results(op).len() == 1 && constant_trip_count(module, op) == Some(0))
        .then(|| Folded::Value(inits(module, op)[0]))
}

fn if_on_constant(ir: &mut Rewriter, op: Op) -> Match {
    let holds = ir.constant(ir.operand(op, 0)).and_then(Attr::as_bool).ok_or("the condition is not a constant")?;
    let taken = block(ir, op, usize::from(!holds));
    if taken.is_some_and(|taken| exits(ir, taken)) {
        return decline("it ends the thread");
    }
    let values = taken.map(|taken| inline_before(ir, taken, op, &[]));
    ir.replace(op, values.unwrap_or_default())
}

fn if_on_not(ir: &mut Rewriter, op: Op) -> Match {
    let condition = arith::complemented(ir, ir.operand(op, 0)).ok_or("the condition is no negation")?;
    if block(ir, op, 1).is_none() || ir.attrs(op).len() > 0 {
        return decline("it has no second region, or attributes that may speak of their order");
    }
    let types = ir.types(ir.results(op));
    let swapped = ir.build(&IF).operands([condition]).results(types).create();
    (0..2).for_each(|side| ir.move_blocks(ir.regions(op)[1 - side], ir.regions(swapped)[side]));
    let results = ir.results(swapped).to_vec();
    ir.replace(op, results)
}

/// Replaces the uses of each first value by the second, and declines if there are none.
fn forward(ir: &mut Rewriter, pairs: Vec<(Value, Value)>, otherwise: &'static str) -> Match {
    let revision = ir.revision();
    for (old, new) in pairs {
        if ir.is_used(old) {
            ir.replace_all_uses(old, new);
        }
    }
    if ir.revision() == revision { decline(otherwise) } else { Ok(()) }
}

fn if_same_result(ir: &mut Rewriter, op: Op) -> Match {
    let same = |(position, &result)| Some((result, same_result(ir, op, position)?));
    let pairs = ir.results(op).iter().enumerate().filter_map(same).collect();
    forward(ir, pairs, "no result that is used is the same on both sides")
}

fn if_known_condition(ir: &mut Rewriter, op: Op) -> Match {
    let (condition, revision) = (ir.operand(op, 0), ir.revision());
    let side = |used: &Use| Some((*used, ir.ancestors(used.op).find(|&inner| ir.parent_op(inner) == Some(op))?));
    for (used, inner) in ir.uses(condition).iter().filter_map(side).collect::<Vec<_>>() {
        let known = arith::int(ir, (ir.block_of(inner) == body(ir, op)).into(), Type::I1);
        ir.set_operand(used.op, used.position as usize, known);
    }
    if ir.revision() == revision { decline("nothing inside uses the condition") } else { Ok(()) }
}

fn if_empty_else(ir: &mut Rewriter, op: Op) -> Match {
    let empty = block(ir, op, 1).filter(|&block| ir.results(op).is_empty() && ir.ops(block).nth(1).is_none());
    ir.erase_block(empty.ok_or("it has no second region that does nothing")?);
    Ok(())
}

fn for_few_iterations(ir: &mut Rewriter, op: Op) -> Match {
    let inits = inits(ir, op).to_vec();
    let values = match constant_trip_count(ir, op) {
        Some(0) => inits,
        Some(1) if !exits(ir, body(ir, op)) => {
            inline_before(ir, body(ir, op), op, &[&[ir.operand(op, 0)], &inits[..]].concat())
        }
        _ => return decline("it may run more than once"),
    };
    ir.replace(op, values)
}

fn for_invariant_value(ir: &mut Rewriter, op: Op) -> Match {
    let (inits, carried, next) = (inits(ir, op), carried(ir, op), yielded(ir, body(ir, op)));
    let unchanged = (0..inits.len()).filter(|&at| next[at] == carried[at] || next[at] == inits[at]);
    let pairs = unchanged.flat_map(|at| [(carried[at], inits[at]), (ir.results(op)[at], inits[at])]).collect();
    forward(ir, pairs, "each carried value that is used may change")
}

fn while_on_false(ir: &mut Rewriter, op: Op) -> Match {
    if ir.constant_int(yielded(ir, body(ir, op))[0]) != Some(0) || exits(ir, body(ir, op)) {
        return decline("the condition may hold, or it ends the thread");
    }
    let inits = inits(ir, op).to_vec();
    let values = inline_before(ir, body(ir, op), op, &inits);
    ir.replace(op, &values[1..])
}

fn while_invariant_value(ir: &mut Rewriter, op: Op) -> Match {
    let after = block(ir, op, 1).ok_or("it has no second region")?;
    let (passed, received) = (&yielded(ir, body(ir, op))[1..], ir.arguments(after));
    let outer = (0..passed.len()).filter(|&at| !ir.is_defined_in(passed[at], op));
    let mut pairs: Vec<_> =
        outer.flat_map(|at| [(received[at], passed[at]), (ir.results(op)[at], passed[at])]).collect();
    for ((&argument, &init), &next) in carried(ir, op).iter().zip(inits(ir, op)).zip(yielded(ir, after)) {
        let comes_back = received.iter().zip(passed).any(|(&again, &value)| again == next && value == argument);
        pairs.extend((next == init || comes_back).then_some((argument, init)));
    }
    forward(ir, pairs, "each carried value that is used may change")
}
