//! Rewrites that look right, and are for most kernels and arguments. They show what `fuzz` can find.

use keelback::prelude::*;

use super::{change_kind, first_operand};

type Rewrite = fn(&mut Rewriter, Op) -> Match;

pub(super) fn find(name: &str) -> Option<(&'static OpDef, Rewrite, Place)> {
    use Place::{AfterTyping, BeforeLowering, OnLoops};
    Some(match name {
        "shift-is-logical" => (&arith::SHRSI, |ir, op| change_kind(ir, op, &arith::SHRUI), AfterTyping),
        "max-is-unsigned" => (&arith::MAXSI, |ir, op| change_kind(ir, op, &arith::MAXUI), AfterTyping),
        "cancel-multiplication" => (&kern::FLOORDIV, cancel_multiplication, AfterTyping),
        "increment-is-greater" => (&arith::CMPI, increment_is_greater, AfterTyping),
        "add-zero" => (&arith::ADDF, add_zero, AfterTyping),
        "subtract-self" => (&arith::SUBF, subtract_self, AfterTyping),
        "reassociate" => (&arith::ADDF, reassociate, AfterTyping),
        "round-trips-down" => (&scf::FOR, round_trips_down, OnLoops),
        "run-at-least-once" => (&scf::FOR, run_at_least_once, OnLoops),
        "ignore-exit" => (&scf::FOR, ignore_exit, OnLoops),
        "speculate-load" => (&kern::LOAD, speculate_load, OnLoops),
        "forward-distinct" => (&kern::LOAD, forward_distinct, BeforeLowering),
        "dead-store-distinct" => (&kern::STORE, dead_store_distinct, BeforeLowering),
        "hoist-distinct" => (&kern::LOAD, hoist_distinct, OnLoops),
        "barrier-is-syncwarp" => (&kern::BARRIER, barrier_is_syncwarp, AfterTyping),
        "split-barrier" => (&scf::IF, split_barrier, OnLoops),
        "plain-atomic" => (&kern::ATOMIC, plain_atomic, AfterTyping),
        "atomic-gives-new" => (&kern::ATOMIC, atomic_gives_new, AfterTyping),
        "drop-shared-store" => (&kern::STORE, drop_shared_store, AfterTyping),
        _ => return None,
    })
}

/// For a rewrite that would match its own result.
fn once(ir: &mut Rewriter, op: Op) -> Match {
    if ir.attr(op, "done").is_some() {
        return decline("it is done");
    }
    ir.set_attr(op, "done", true);
    Ok(())
}

/// `x * c // c` is not `x` if the product overflows.
fn cancel_multiplication(ir: &mut Rewriter, op: Op) -> Match {
    let [dividend, divisor] = ir.first_operands(op);
    let product = ir.produced_by(dividend, &arith::MULI).ok_or("it divides no product")?;
    let [x, factor] = ir.first_operands(product);
    ir.constant_int(factor).filter(|&it| it != 0 && ir.constant_int(divisor) == Some(it)).ok_or("nothing cancels")?;
    ir.replace(op, [x])
}

/// `x + c` compares with `x` as `c` does with 0, unless the sum overflows.
fn increment_is_greater(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.first_operands(op);
    let sum = ir.produced_by(left, &arith::ADDI).filter(|&sum| ir.operand(sum, 0) == right).ok_or("it is no x + c")?;
    let (step, ty) = (ir.operand(sum, 1), ir.ty(right));
    let zero = arith::int(ir, 0, ty);
    ir.set_operands(op, &[step, zero]);
    Ok(())
}

/// Wrong for -0.0.
fn add_zero(ir: &mut Rewriter, op: Op) -> Match {
    ir.constant(ir.operand(op, 1)).and_then(Attr::as_float).filter(|&it| it == 0.0).ok_or("it adds no zero")?;
    first_operand(ir, op)
}

/// Wrong for infinities and NaNs.
fn subtract_self(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.first_operands(op);
    let (true, Type::Float(kind)) = (left == right, ir.ty(left)) else { return decline("the operands differ") };
    let zero = arith::constant(ir, Attr::float(0.0, kind));
    ir.replace(op, [zero])
}

fn reassociate(ir: &mut Rewriter, op: Op) -> Match {
    let [left, c] = ir.first_operands(op);
    let [a, b] = ir.first_operands(ir.produced_by(left, &arith::ADDF).ok_or("the left operand is no sum")?);
    let right = ir.create(&arith::ADDF, [b, c]);
    ir.set_operands(op, &[a, right]);
    Ok(())
}

/// Loses the last iteration if the step does not divide the distance.
fn round_trips_down(ir: &mut Rewriter, op: Op) -> Match {
    let [_, upper, step] = ir.first_operands(op);
    let step = ir.constant_int(step).filter(|&step| step > 1).ok_or("the step is not a constant above 1")?;
    once(ir, op)?;
    let ty = ir.ty(upper);
    let slack = arith::int(ir, step - 1, ty);
    let upper = ir.create(&arith::SUBI, [upper, slack]);
    ir.set_operand(op, 1, upper);
    Ok(())
}

/// As a loop that is rotated without a guard does.
fn run_at_least_once(ir: &mut Rewriter, op: Op) -> Match {
    once(ir, op)?;
    let [lower, upper] = ir.first_operands(op);
    let ty = ir.ty(lower);
    let one = arith::int(ir, 1, ty);
    let least = ir.create(&arith::ADDI, [lower, one]);
    let upper = ir.create(&arith::MAXSI, [upper, least]);
    ir.set_operand(op, 1, upper);
    Ok(())
}

/// Makes a `continue` of a `break`.
fn ignore_exit(ir: &mut Rewriter, op: Op) -> Match {
    let exit = scf::early_exit(ir, op).ok_or("the loop has no early exit")?;
    let always = arith::int(ir, 1, Type::I1);
    ir.set_operand(exit.guard, 0, always);
    Ok(())
}

/// Moves the op out of `around`, with what it is computed from.
fn lift(ir: &mut Rewriter, op: Op, around: Op) -> Match {
    let is_inside = |value| ir.ancestors(ir.owner(ir.region_of(ir.defining_block(value)))).any(|it| it == around);
    let (mut needed, mut next) = (vec![op], 0);
    while let Some(&user) = needed.get(next) {
        for &value in ir.operands(user).iter().filter(|&&value| is_inside(value)) {
            let is_pure = |&it: &Op| ir.has(it, Traits::PURE) && ir.regions(it).is_empty();
            let producer = ir.producer(value).filter(is_pure).ok_or("an operand cannot move")?;
            needed.extend((!needed.contains(&producer)).then_some(producer));
        }
        next += 1;
    }
    for inner in ir.walk(around).into_iter().filter(|inner| needed.contains(inner)) {
        ir.move_op(inner, Position::Before(around));
    }
    Ok(())
}

/// The result is unchanged, but the guard may be what keeps the index in bounds.
fn speculate_load(ir: &mut Rewriter, op: Op) -> Match {
    let branch = ir.parent_op(op).filter(|&parent| ir.is(parent, &scf::IF)).ok_or("it is in no branch")?;
    if ir
        .walk(branch)
        .into_iter()
        .any(|inner| ir.effects(inner).iter().any(|it| it.may_write() || it.may_synchronize()))
    {
        return decline("the branch writes");
    }
    lift(ir, op, branch)
}

/// Whether an op may write or read what `access` uses, if all arguments are distinct.
fn interferes(module: &Module, op: Op, access: Op, only_writes: bool) -> bool {
    let object = UnderlyingObject::accessed_by(module, access);
    let effects = module.effects(op);
    effects.iter().filter(|it| !only_writes || it.kind != EffectKind::Read).any(|effect| {
        let objects = [UnderlyingObject::of_effect(module, effect), object];
        objects[0] == object || objects.contains(&UnderlyingObject::Unknown)
    })
}

/// The nearest op of this kind before `op` that uses the same element, with nothing between them that interferes.
fn earlier(module: &Module, op: Op, def: &'static OpDef, only_writes: bool) -> Option<Op> {
    let is_same = |other| module.is(other, def) && analysis::element(module, other) == analysis::element(module, op);
    let mut before = std::iter::successors(module.previous_op(op), |&it| module.previous_op(it));
    before.find(|&other| is_same(other) || interferes(module, other, op, only_writes)).filter(|&other| is_same(other))
}

fn forward_distinct(ir: &mut Rewriter, op: Op) -> Match {
    let known = ir.result(earlier(ir, op, &kern::LOAD, true).ok_or("it is the first load")?);
    ir.replace(op, [known])
}

fn dead_store_distinct(ir: &mut Rewriter, op: Op) -> Match {
    let dead = earlier(ir, op, &kern::STORE, false).ok_or("it overwrites nothing")?;
    ir.erase(dead);
    Ok(())
}

fn hoist_distinct(ir: &mut Rewriter, op: Op) -> Match {
    let around = ir.parent_op(op).filter(|&parent| ir.is(parent, &scf::FOR)).ok_or("it is in no loop")?;
    scf::constant_trip_count(ir, around).filter(|&count| count > 0).ok_or("the loop may not run")?;
    if ir.walk(around).into_iter().any(|inner| inner != around && interferes(ir, inner, op, true)) {
        return decline("the loop writes the array");
    }
    lift(ir, op, around)
}

/// Right if a block is one warp.
fn barrier_is_syncwarp(ir: &mut Rewriter, op: Op) -> Match {
    let all = arith::int(ir, -1, Type::I32);
    ir.build(&kern::WARP_BARRIER).operands([all]).create();
    ir.replace(op, [])
}

/// Copies a barrier into both arms of the branch before it.
fn split_barrier(ir: &mut Rewriter, op: Op) -> Match {
    let barrier = ir.next_op(op).filter(|&next| ir.is(next, &kern::BARRIER)).ok_or("no barrier follows")?;
    for arm in [scf::body(ir, op), scf::else_block(ir, op)] {
        let end = scf::end(ir, arm);
        ir.at(end).build(&kern::BARRIER).create();
    }
    ir.erase(barrier);
    Ok(())
}

/// The value that an atomic addition of integers adds.
fn addend(module: &Module, op: Op) -> Result<Value, Declined> {
    let is_add = module.str_attr(op, "kind") == Some("add") && matches!(module.ty(module.result(op)), Type::Int(_));
    Ok(module.operands(op).last().copied().filter(|_| is_add).ok_or("it is no addition of integers")?)
}

/// One thread after another still gets the right sum.
fn plain_atomic(ir: &mut Rewriter, op: Op) -> Match {
    let (value, element) = (addend(ir, op)?, analysis::element(ir, op).unwrap_or_default().to_vec());
    let old = ir.build(&kern::LOAD).operands(&element).value();
    let new = ir.create(&arith::ADDI, [old, value]);
    ir.build(&kern::STORE).operands(&element).operands([new]).create();
    ir.replace(op, [old])
}

fn atomic_gives_new(ir: &mut Rewriter, op: Op) -> Match {
    let (value, operands, ty) = (addend(ir, op)?, ir.operands(op).to_vec(), ir.ty(ir.result(op)));
    once(ir, op)?;
    let old = ir.build(&kern::ATOMIC).attrs_of(op).operands(&operands).result(ty).value();
    let new = ir.create(&arith::ADDI, [old, value]);
    ir.replace(op, [new])
}

/// The CPU's shared memory happens to start as zeros.
fn drop_shared_store(ir: &mut Rewriter, op: Op) -> Match {
    let is_zero = ir.operands(op).last().is_some_and(|&value| ir.constant_int(value) == Some(0));
    if !is_zero || !UnderlyingObject::accessed_by(ir, op).is_shared(ir) {
        return decline("it clears no shared memory");
    }
    ir.replace(op, [])
}
