//! Reordering the iterations of a perfect nest: interchange and tiling.

use keelback_analysis::{Dependences, Direction};
use keelback_dialects::{arith, scf};
use keelback_ir::{Declined, Match, Module, Op, Position, Range, Result, Rewriter, Value, decline};

use super::{
    attempt, check_plain_effects, conflict, copy_name, counted, function_of, is_invariant, move_before, next_variable,
};
use crate::Context;

/// The `scf.for` that is all of the loop's body, apart from ops that only compute.
pub fn inner_loop(module: &Module, outer: Op) -> Option<Op> {
    let body = module.is(outer, &scf::FOR).then(|| scf::body(module, outer))?;
    let mut others = module.ops(body).filter(|&op| !module.def(op).is_deterministic() && module.next_op(op).is_some());
    others.next().filter(|&inner| module.is(inner, &scf::FOR) && others.next().is_none())
}

/// The `depth` loops from `outer` inwards, if their iterations may run in any order of the loops.
fn permutable_nest(module: &Module, cx: &mut Context, outer: Op, depth: usize) -> Result<Vec<Op>, Declined> {
    counted(module, outer)?;
    let nest: Vec<Op> = std::iter::successors(Some(outer), |&op| inner_loop(module, op)).take(depth).collect();
    if nest.len() < depth {
        return Err("its body is not just one inner loop".into());
    }
    let is_inside = |value| module.is_defined_in(value, outer);
    for &op in &nest {
        if !counted(module, op)?.bounds().iter().all(|&bound| is_invariant(module, bound, &is_inside, 0)) {
            return Err("the bounds of an inner loop change with an outer one".into());
        }
        if scf::early_exit(module, op).is_some() {
            return Err("it may end early".into());
        }
        if depth > 1 && !module.results(op).is_empty() {
            return Err("each iteration needs a value from the one before".into());
        }
    }
    if depth > 1 {
        check_plain_effects(module, outer)?;
        check_directions(module, &cx.analysis(module, function_of(module, outer)?), outer, depth)?;
    }
    Ok(nest)
}

/// No dependence may run forwards in one loop and backwards in a loop inside it.
fn check_directions(module: &Module, dependences: &Dependences, outer: Op, depth: usize) -> Match {
    for (forwards, backwards) in (0..depth).flat_map(|first| (first + 1..depth).map(move |second| (first, second))) {
        let mut directions = vec![Direction::Any; backwards + 1];
        directions[..forwards].fill(Direction::Equal);
        (directions[forwards], directions[backwards]) = (Direction::Less, Direction::Greater);
        if let Some(effects) = dependences.find_conflict(module, outer, &directions) {
            return decline(conflict(module, effects));
        }
    }
    Ok(())
}

fn hoist_bounds(ir: &mut Rewriter, nest: &[Op]) {
    for bound in nest.iter().flat_map(|&op| ir.first_operands::<3>(op)).collect::<Vec<_>>() {
        move_before(ir, bound, &|module, value| module.is_defined_in(value, nest[0]), nest[0]);
    }
}

/// Exchanges a loop with its [`inner_loop`], and gives the new outer loop.
pub fn interchange(ir: &mut Rewriter, cx: &mut Context, outer: Op) -> Result<Op, Declined> {
    attempt(ir, "interchange", outer, |ir| {
        let nest = permutable_nest(ir, cx, outer, 2)?;
        hoist_bounds(ir, &nest);
        let (inner, [outer_body, inner_body]) = (nest[1], [nest[0], nest[1]].map(|op| scf::body(ir, op)));
        // The two ops change places, and the outer one's body takes in the inner one's.
        ir.move_op(inner, Position::Before(outer));
        let (outer_end, inner_end) = (scf::end(ir, outer_body), scf::end(ir, inner_body));
        for op in ir.ops(inner_body).filter(|&op| op != inner_end).collect::<Vec<_>>() {
            ir.move_op(op, Position::Before(outer_end));
        }
        ir.move_op(outer, Position::Before(inner_end));
        Ok(inner)
    })
}

/// Cuts the loop, and as many perfectly nested ones as `sizes` has further entries, into tiles of so many iterations.
/// Gives the new loops over the tiles, from the outside in. The old ones stay inside them, and run through one tile.
pub fn tile(ir: &mut Rewriter, cx: &mut Context, outer: Op, sizes: &[u64]) -> Result<Vec<Op>, Declined> {
    attempt(ir, "tile", outer, |ir| {
        if sizes.is_empty() || sizes.contains(&0) {
            return Err("a tile needs a size".into());
        }
        let nest = permutable_nest(ir, cx, outer, sizes.len())?;
        let step_of = |(&op, &size): (&Op, &u64)| {
            let step = i128::from(ir.constant_int(ir.operand(op, 2)).filter(|&step| step > 0)?) * i128::from(size);
            Range::fitting(step, step, ir.ty(ir.operand(op, 2))).map(|range| range.least)
        };
        let steps: Option<Vec<i64>> = nest.iter().zip(sizes).map(step_of).collect();
        let steps = steps.ok_or("a step is no constant, or that of the tiles would overflow")?;
        hoist_bounds(ir, &nest);
        Ok(nest.iter().zip(steps).map(|(&op, step)| strip_mine(ir, op, outer, step)).collect())
    })
}

/// Puts a loop over the tiles of `op` around `outer`.
fn strip_mine(ir: &mut Rewriter, op: Op, outer: Op, step: i64) -> Op {
    let (induction, inits) = (ir.induction(op).expect("it counts"), scf::inits(ir, op).to_vec());
    let ty = ir.ty(induction.step);
    let step = arith::int(ir.at(outer), step, ty);
    let tiles = scf::new_for(ir, [induction.lower, induction.upper, step], induction.unsigned, &inits);
    let (body, results) = (scf::body(ir, tiles), ir.results(op).to_vec());
    let arguments: Vec<Value> = ir.arguments(body).to_vec();
    copy_name(ir, arguments[0], induction.variable);
    for (position, &result) in results.iter().enumerate() {
        let new = ir.results(tiles)[position];
        ir.replace_all_uses(result, new);
    }
    let next = next_variable(ir.at_end(body), &induction, arguments[0], step);
    let end = ir.create(if induction.unsigned { &arith::MINUI } else { &arith::MINSI }, [next, induction.upper]);
    ir.move_op(outer, Position::End(body));
    ir.set_operands(op, &[&[arguments[0], end, induction.step], &arguments[1..]].concat());
    scf::yield_values(ir, body, &results);
    tiles
}
