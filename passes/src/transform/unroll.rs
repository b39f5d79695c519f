//! Unrolling: whole, or by a factor with the loop itself left to run the rest.

use keelback_analysis::{Affine, Divergence, Facts, Ranges};
use keelback_dialects::{arith, scf};
use keelback_ir::{Declined, Induction, Mapping, Match, Module, Op, Range, Result, Rewriter, Traits, Value, decline};

use super::{advanced, attempt, copy_iteration, copy_name, counted, folded, function_of, next_variable};
use crate::Context;

/// The most ops that the copies of one loop may come to, so that a mistaken factor fails quickly.
const MOST_OPS: u64 = 1 << 20;

/// The loops that [`unroll`] leaves.
#[non_exhaustive]
pub struct Unrolled {
    /// Each of its iterations holds several of the original's.
    pub main: Op,
    /// For each of those, what stands for the original's values.
    pub copies: Vec<Mapping>,
    /// The original loop, which goes on where `main` stops. `None` if nothing is left for it.
    pub rest: Option<Op>,
}

/// Replaces a counted loop whose trip count is known by so many copies of its body.
pub fn unroll_fully(ir: &mut Rewriter, cx: &mut Context, op: Op) -> Match {
    attempt(ir, "unroll-fully", op, |ir| {
        let (induction, mut carried) = (counted(ir, op)?, scf::inits(ir, op).to_vec());
        let count = trip_count(ir, cx, op).ok_or("its trip count is not known")?;
        check_size(ir, op, count)?;
        let variables: Vec<Value> = (0..count).map(|at| advanced(ir, induction.lower, at, induction.step)).collect();
        for variable in variables {
            carried = copy_iteration(ir, op, variable, &carried).0;
        }
        ir.replace(op, carried)
    })
}

/// Puts before a counted loop another that runs `factor` of its iterations at a time, for as long as so many are left.
pub fn unroll(ir: &mut Rewriter, cx: &mut Context, op: Op, factor: u64) -> Result<Unrolled, Declined> {
    attempt(ir, "unroll", op, |ir| split(ir, cx, op, (factor, None), in_sequence))
}

/// As [`unroll`], but the main loop runs only if `condition`, which is known before the loop, holds. The caller may
/// then rely on that in the copies.
pub fn unroll_if(
    ir: &mut Rewriter,
    cx: &mut Context,
    op: Op,
    factor: u64,
    condition: Value,
) -> Result<Unrolled, Declined> {
    attempt(ir, "unroll", op, |ir| split(ir, cx, op, (factor, Some(condition)), in_sequence))
}

fn in_sequence(ir: &mut Rewriter, op: Op, variables: &[Value], carried: &mut Vec<Value>) -> Vec<Mapping> {
    let copy = |&variable: &Value| {
        let (next, mapping) = copy_iteration(ir, op, variable, carried);
        *carried = next;
        mapping
    };
    variables.iter().map(copy).collect()
}

fn trip_count(module: &Module, cx: &mut Context, op: Op) -> Option<u64> {
    match scf::constant_trip_count(module, op) {
        Some(count) => count.try_into().ok(),
        None => cx.analysis::<Affine>(module, module.enclosing_function(op)?).trip_count(module, op)?.exact(),
    }
}

fn check_size(module: &Module, op: Op, copies: u64) -> Match {
    let is_small = copies.saturating_mul(module.walk(op).len() as u64) <= MOST_OPS;
    if is_small { Ok(()) } else { decline(format!("its copies would come to over {MOST_OPS} ops")) }
}

/// Fills one iteration of the main loop, given the original's induction variables there and the values carried.
type Fill<'a> = &'a dyn Fn(&mut Rewriter, Op, &[Value], &mut Vec<Value>) -> Vec<Mapping>;

fn check_split(module: &Module, cx: &mut Context, op: Op, induction: &Induction, factor: u64) -> Match {
    if factor < 2 || induction.unsigned {
        return decline(if factor < 2 { "the factor is below 2" } else { "it counts as unsigned" });
    }
    check_size(module, op, factor)?;
    let may_wait = |&inner: &Op| module.has(inner, Traits::CONVERGENT) || module.has(inner, Traits::CALL);
    if module.walk(op).iter().any(may_wait) {
        let divergence = cx.analysis::<Divergence>(module, function_of(module, op)?);
        if !induction.bounds().iter().all(|&bound| divergence.is_uniform(bound)) {
            return decline("threads may wait for each other in it, and would then be in different copies");
        }
    }
    // With a constant step the bound is kept from wrapping around; with another it must be known not to.
    let (step, upper) = match module.constant_int(induction.step) {
        Some(step) => (step, 0),
        None => {
            let ranges = cx.analysis::<Ranges>(module, function_of(module, op)?);
            (ranges.operand(module, op, 2).most, ranges.operand(module, op, 1).least)
        }
    };
    let reach = i128::from(step) * i128::from(factor);
    let fits = step > 0 && Range::fitting(i128::from(upper.min(0)) - reach, reach, module.ty(induction.step)).is_some();
    if fits { Ok(()) } else { decline("its counter may overflow") }
}

/// Makes the main loop, and has `op` go on from where that stops.
pub(super) fn split(
    ir: &mut Rewriter,
    cx: &mut Context,
    op: Op,
    (factor, condition): (u64, Option<Value>),
    fill: impl Fn(&mut Rewriter, Op, &[Value], &mut Vec<Value>) -> Vec<Mapping>,
) -> Result<Unrolled, Declined> {
    let induction = counted(ir, op)?;
    check_split(ir, cx, op, &induction, factor)?;
    // Where one bound alone is a constant, the count is seldom known, and asking would analyse the function again.
    let is_worth_asking = ir.constant(induction.lower).is_some() == ir.constant(induction.upper).is_some();
    let count = (condition.is_none() && is_worth_asking).then(|| trip_count(ir, cx, op)).flatten();
    if count.is_some_and(|count| count < factor) {
        return Err("it has fewer iterations than the factor".into());
    }
    let (step, condition) = match count {
        Some(_) => (induction.step, condition),
        None => short_step(ir, cx, op, factor, condition)?,
    };
    let upper = match count {
        Some(count) if count % factor == 0 => induction.upper,
        Some(count) => advanced(ir, induction.lower, count - count % factor, step),
        None => limit(ir, &induction, step, factor, condition),
    };
    let (main, copies) = main_loop(ir, op, (factor, upper, step), count.is_none(), &fill);
    let mut results = ir.results(main).to_vec();
    if count.is_some_and(|count| count % factor == 0) {
        ir.replace_op(op, results);
        return Ok(Unrolled { main, copies, rest: None });
    }
    let lower = if count.is_none() { results.pop().expect("it carries where it stops") } else { upper };
    ir.set_operands(op, &[&[lower, induction.upper, induction.step], &results[..]].concat());
    Ok(Unrolled { main, copies, rest: Some(op) })
}

/// The step of the main loop's copies, and the condition under which it runs. Steps so long that its counter would
/// outgrow 32 bits, where the original's does not, are left to the original, which then has few iterations.
fn short_step(
    ir: &mut Rewriter,
    cx: &mut Context,
    op: Op,
    factor: u64,
    condition: Option<Value>,
) -> Result<(Value, Option<Value>), Declined> {
    let (step, longest) = (ir.operand(op, 2), Facts::SMALL / factor as i64 - 1);
    if ir.constant(step).is_some() {
        return Ok((step, condition));
    }
    let ranges = cx.analysis::<Ranges>(ir, function_of(ir, op)?);
    if ranges.operand(ir, op, 1).most > Facts::SMALL || ranges.operand(ir, op, 2).most <= longest {
        return Ok((step, condition));
    }
    let longest = arith::int(ir, longest, ir.ty(step));
    let (short, is_short) = (ir.create(&arith::MINSI, [step, longest]), arith::cmpi(ir, "sle", step, longest));
    Ok((short, Some(condition.map_or(is_short, |condition| ir.create(&arith::ANDI, [condition, is_short])))))
}

/// The bound below which `factor` more iterations are left.
fn limit(ir: &mut Rewriter, induction: &Induction, step: Value, factor: u64, condition: Option<Value>) -> Value {
    let (ty, mut limit) = (ir.ty(step), induction.upper);
    let later = arith::int(ir, factor as i64 - 1, ty);
    let span = folded(ir, &arith::MULI, [step, later]);
    if let Some(span) = ir.constant_int(span) {
        let least = arith::int(ir, Range::of_type(ty).least + span, ty);
        limit = folded(ir, &arith::MAXSI, [limit, least]);
    }
    limit = folded(ir, &arith::SUBI, [limit, span]);
    if ir.constant(limit).is_none() {
        // This changes no answer, and lets the comparison fit as few bits as the counter does.
        limit = folded(ir, &arith::MAXSI, [limit, induction.lower]);
    }
    condition.map_or(limit, |condition| ir.create(&arith::SELECT, [condition, limit, induction.lower]))
}

/// With `tells_end`, its last result is the induction variable of the first iteration that it has not run.
fn main_loop(
    ir: &mut Rewriter,
    op: Op,
    (factor, upper, each): (u64, Value, Value),
    tells_end: bool,
    fill: Fill,
) -> (Op, Vec<Mapping>) {
    let (induction, exit) = (ir.induction(op).expect("it counts"), scf::early_exit(ir, op));
    let times = arith::int(ir, factor as i64, ir.ty(induction.step));
    let step = folded(ir, &arith::MULI, [each, times]);
    let inits: Vec<Value> = scf::inits(ir, op).iter().copied().chain(tells_end.then_some(induction.lower)).collect();
    let main = scf::new_for(ir, [induction.lower, upper, step], false, &inits);
    let (mut block, arguments) = (scf::body(ir, main), ir.arguments(scf::body(ir, main)).to_vec());
    for (&new, old) in arguments.iter().zip(ir.arguments(scf::body(ir, op)).to_vec()) {
        copy_name(ir, new, old);
    }
    if let Some(exit) = exit {
        let (runs, types) = (exit.is_running(ir.at_end(block), arguments[1 + exit.position]), ir.types(&inits));
        let (guard, [then, otherwise]) = scf::new_if(ir, runs, &types);
        let results = ir.results(guard).to_vec();
        scf::yield_values(ir, block, &results);
        scf::yield_values(ir, otherwise, &arguments[1..]);
        block = then;
    }
    ir.at_end(block);
    let variables: Vec<Value> = (0..factor).map(|at| advanced(ir, arguments[0], at, each)).collect();
    // The last copy lies below the upper bound, so one more step of 1 cannot overflow.
    let end = tells_end.then(|| match ir.constant_int(induction.step) {
        Some(1) => arith::without_wrapping(ir, &arith::ADDI, [arguments[0], step]),
        _ => next_variable(ir, &induction, arguments[0], step),
    });
    let mut carried = arguments[1..][..ir.results(op).len()].to_vec();
    let copies = fill(ir, op, &variables, &mut carried);
    carried.extend(end);
    scf::yield_values(ir, block, &carried);
    ir.at(op);
    (main, copies)
}
