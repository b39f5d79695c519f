//! Transformations of loops, as functions for a pass to call. The pass decides, and the function checks that the change
//! is legal: it either makes it, or changes nothing and says why.
//!
//! They work on the loop ops of stage `loops`. Each counts as one named rewrite, which `--explain` shows and `blame`
//! can switch off.

mod fuse;
mod hoist;
mod jam;
mod lockstep;
mod lower;
mod nest;
mod peel;
mod promote;
mod raise;
mod ssa;
mod unroll;

pub use fuse::fuse;
pub use hoist::{hoist, hoist_where};
pub use jam::unroll_and_jam;
use keelback_dialects::{arith, kern, scf};
use keelback_ir::{Attr, Declined, Induction, Mapping, Module, Op, Result, Rewriter, Traits, Type, Value};
pub use lockstep::Lockstep;
pub use lower::{last_step_may_wrap, lower_loops};
pub use nest::{inner_loop, interchange, tile};
pub use peel::peel;
pub use promote::{promotable_accesses, promote};
pub(crate) use raise::raise;
pub use raise::raise_loops;
pub use ssa::SsaUpdater;
pub use unroll::{Unrolled, unroll, unroll_fully, unroll_if};

use crate::Context;

const ANNOTATION: &str = "loop_annotation";
/// How many ops back a value is followed to see that a loop does not change it.
const MOST_INVARIANT_DEPTH: u32 = 8;

/// Runs `work` with the function's loops and branches as structured ops, and leaves the function in the form that it
/// had. It skips `work` for a function that cannot be raised.
pub fn with_loop_ops(
    ir: &mut Rewriter,
    cx: &mut Context,
    function: Op,
    work: impl FnOnce(&mut Rewriter, &mut Context) -> Result<()>,
) -> Result<()> {
    if ir.blocks(ir.regions(function)[0]).nth(1).is_none() {
        return work(ir, cx);
    }
    if raise_loops(ir, cx, function).is_ok() {
        crate::generic::tidy(ir, function, cx)?;
        work(ir, cx)?;
        lower_loops(ir, cx, function);
    }
    Ok(())
}

/// The loop ops inside `op`, each before those around it.
pub fn loops_inner_first(module: &Module, op: Op) -> Vec<Op> {
    let mut found = vec![];
    for inner in module.blocks_of(op).flat_map(|block| module.ops(block)).filter(|&it| module.is_structured(it)) {
        found.extend(loops_inner_first(module, inner));
        found.extend(module.has(inner, Traits::LOOP).then_some(inner));
    }
    found
}

/// Whether the op holds no loop.
pub fn is_innermost(module: &Module, op: Op) -> bool {
    !module.walk(op).into_iter().any(|inner| module.has(inner, Traits::LOOP))
}

/// Tells LLVM, ptxas and later passes not to unroll the loop.
pub fn keep_rolled(ir: &mut Rewriter, op: Op) {
    ir.set_attr(op, ANNOTATION, Attr::opaque("#llvm.loop_annotation<unroll = <disable = true>>"));
}

/// Undoes [`keep_rolled`].
pub fn allow_unrolling(ir: &mut Rewriter, op: Op) {
    ir.remove_attr(op, ANNOTATION);
}

/// Of a loop op, or of the branch that closes a loop of blocks.
pub fn is_kept_rolled(module: &Module, op: Op) -> bool {
    module.attr(op, ANNOTATION).is_some()
}

/// [`Rewriter::attempt`] for a rewrite that gives something.
fn attempt<T>(
    ir: &mut Rewriter,
    name: &str,
    op: Op,
    rewrite: impl FnOnce(&mut Rewriter) -> Result<T, Declined>,
) -> Result<T, Declined> {
    let mut made = None;
    ir.attempt(name, op, |ir| rewrite(ir).map(|it| made = Some(it)))?;
    Ok(made.expect("the rewrite has run"))
}

fn counted(module: &Module, op: Op) -> Result<Induction, Declined> {
    let induction = module.induction(op).filter(|_| module.is(op, &scf::FOR)).ok_or("it is no counted loop")?;
    if scf::exits(module, scf::body(module, op)) {
        Err("its first iteration ends the thread".into())
    } else {
        Ok(induction)
    }
}

fn function_of(module: &Module, op: Op) -> Result<Op, Declined> {
    Ok(module.enclosing_function(op).ok_or("it lies in no function")?)
}

/// Inserts a copy of one iteration of an `scf.for`. Gives what that yields, and what stands for the body's values.
fn copy_iteration(ir: &mut Rewriter, op: Op, variable: Value, carried: &[Value]) -> (Vec<Value>, Mapping) {
    let (body, mut mapping) = (scf::body(ir, op), Mapping::default());
    mapping.map_values(ir.arguments(body), &[&[variable], carried].concat());
    for inner in ir.ops(body).filter(|&inner| ir.next_op(inner).is_some()).collect::<Vec<_>>() {
        ir.copy_op(inner, &mut mapping);
    }
    (mapping.values(scf::yielded(ir, body)).to_vec(), mapping)
}

/// Makes an op of two operands, or what it folds to.
fn folded(ir: &mut Rewriter, def: &'static keelback_ir::OpDef, operands: [Value; 2]) -> Value {
    let value = ir.create(def, operands);
    let op = ir.producer(value).expect("it was just made");
    let simpler = match ir.folded(op) {
        Some(keelback_ir::Folded::Value(value)) => value,
        Some(keelback_ir::Folded::Constant(number)) => arith::constant(ir, number),
        _ => return value,
    };
    ir.erase(op);
    simpler
}

/// `start + count * step`, which may wrap around on the way to a value that does not.
fn advanced(ir: &mut Rewriter, start: Value, count: u64, step: Value) -> Value {
    let count = arith::int(ir, count as i64, ir.ty(start));
    let distance = folded(ir, &arith::MULI, [step, count]);
    folded(ir, &arith::ADDI, [start, distance])
}

/// `variable + step`, or the loop's upper bound if that would wrap around. `variable` lies below that bound.
fn next_variable(ir: &mut Rewriter, induction: &Induction, variable: Value, step: Value) -> Value {
    if ir.constant_int(step) == Some(1) {
        return folded(ir, &arith::ADDI, [variable, step]);
    }
    if ir.ty(variable) == Type::I64 {
        let operands = [variable, induction.upper, step];
        return ir.build(&kern::RANGE_NEXT).operands(operands).flag("unsigned", induction.unsigned).value();
    }
    let (left, sum) = (ir.create(&arith::SUBI, [induction.upper, variable]), ir.create(&arith::ADDI, [variable, step]));
    let is_before = arith::cmpi(ir, "ult", step, left);
    ir.create(&arith::SELECT, [is_before, sum, induction.upper])
}

/// Makes the test of whether a counted loop has an iteration with this induction variable.
fn is_below_upper(ir: &mut Rewriter, induction: &Induction, variable: Value) -> Value {
    arith::cmpi(ir, if induction.unsigned { "ult" } else { "slt" }, variable, induction.upper)
}

/// Has `build` give the results of `op` in a region that runs only if `condition` holds. Otherwise they are `instead`.
fn wrap_in_if(ir: &mut Rewriter, op: Op, condition: Value, instead: &[Value]) {
    let (old, types) = (ir.results(op).to_vec(), ir.types(ir.results(op)));
    let (guard, [then, otherwise]) = scf::new_if(ir.at(op), condition, &types);
    for (position, &result) in old.iter().enumerate() {
        let new = ir.results(guard)[position];
        copy_name(ir, new, result);
        ir.replace_all_uses(result, new);
    }
    ir.move_op(op, keelback_ir::Position::End(then));
    scf::yield_values(ir, then, &old);
    scf::yield_values(ir, otherwise, instead);
    ir.at(op);
}

/// Puts an `scf.for` where it has at least one iteration, so that what stands just before it runs only then.
fn enter_only_to_run(ir: &mut Rewriter, op: Op, induction: &Induction) {
    if scf::constant_trip_count(ir, op).is_none_or(|count| count == 0) {
        let (runs, inits) = (is_below_upper(ir.at(op), induction, induction.lower), scf::inits(ir, op).to_vec());
        wrap_in_if(ir, op, runs, &inits);
    }
    ir.at(op);
}

fn copy_name(ir: &mut Rewriter, new: Value, old: Value) {
    if let Some(name) = ir.name(old).map(str::to_owned) {
        ir.set_name(new, &name);
    }
}

/// Whether the value is defined outside `op`, or computed from such values by ops that may run anywhere.
fn is_invariant(module: &Module, value: Value, is_inside: &dyn Fn(Value) -> bool, depth: u32) -> bool {
    let can_move = |op| module.has(op, Traits::PURE) && module.regions(op).is_empty() && depth < MOST_INVARIANT_DEPTH;
    let operands_are = |op| module.operands(op).iter().all(|&it| is_invariant(module, it, is_inside, depth + 1));
    !is_inside(value) || module.producer(value).is_some_and(|op| can_move(op) && operands_are(op))
}

/// Moves the ops that compute a value that [`is_invariant`] to before `anchor`.
fn move_before(ir: &mut Rewriter, value: Value, is_inside: &dyn Fn(&Module, Value) -> bool, anchor: Op) {
    if let Some(op) = ir.producer(value).filter(|_| is_inside(ir, value)) {
        ir.operands(op).to_vec().into_iter().for_each(|operand| move_before(ir, operand, is_inside, anchor));
        ir.move_op(op, keelback_ir::Position::Before(anchor));
    }
}

/// Declines if the loop does anything but read and write memory, so that no analysis can tell what order it needs.
fn check_plain_effects(module: &Module, op: Op) -> Result<(), Declined> {
    match module.effects_within(op).into_iter().find(|effect| effect.may_synchronize()) {
        Some(effect) => Err(format!("the order of its '{}' ops may matter", module.def(effect.op).name).into()),
        None => Ok(()),
    }
}

/// Why two accesses must keep their order.
fn conflict(module: &Module, [first, second]: [keelback_ir::Effect; 2]) -> Declined {
    let describe = |effect: keelback_ir::Effect| {
        let line = module.loc(effect.op).span().map(|span| format!(" at line {}", span.line)).unwrap_or_default();
        format!("the {}{line}", if effect.may_write() { "write" } else { "read" })
    };
    format!("{} and {} may reach the same memory, and would change their order", describe(first), describe(second))
        .into()
}
