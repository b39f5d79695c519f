//! Scalar promotion: keeping an element that a loop updates in a carried value.

use keelback_analysis::{Alias, Overlap, element};
use keelback_dialects::scf::EarlyExit;
use keelback_dialects::{kern, scf};
use keelback_ir::{Block, Declined, Effect, Match, Module, Op, Result, Rewriter, Value, decline};

use super::peel::peel_for;
use super::{SsaUpdater, attempt, counted, enter_only_to_run, function_of, wrap_in_if};
use crate::Context;

/// Beyond this, comparing each store with each access would take long, and the elements would not fit in registers.
const MOST_EFFECTS: usize = 128;

/// The loads and stores of the element that `store` writes, if the counted loop `op` can keep it in a value.
pub fn promotable_accesses(module: &Module, alias: &Alias, op: Op, store: Op) -> Result<Vec<Op>, Declined> {
    counted(module, op)?;
    let place = element(module, store).filter(|_| module.is(store, &kern::STORE)).ok_or("it is no store")?;
    if place.iter().any(|&value| module.is_defined_in(value, op)) {
        return Err("each iteration may store another element".into());
    }
    let (effects, ours) = (module.effects_within(op), module.effects(store)[0]);
    if effects.len() > MOST_EFFECTS || effects.iter().any(Effect::may_synchronize) {
        return Err("the loop does more than load and store a few elements".into());
    }
    let mut accesses = vec![];
    for effect in effects {
        match alias.overlap(module, &ours, &effect) {
            Overlap::No => {}
            Overlap::Must if [&kern::LOAD, &kern::STORE].contains(&module.def(effect.op)) => accesses.push(effect.op),
            _ => return Err("another access in the loop may reach it".into()),
        }
    }
    // Otherwise the element need not exist, or may be another thread's to write.
    let blocks = always_run(module, op);
    if !accesses.iter().any(|&it| module.is(it, &kern::STORE) && blocks.contains(&module.block_of(it))) {
        return Err("some iterations do not store it".into());
    }
    Ok(accesses)
}

/// Has a counted loop keep the elements that `stores` write in carried values: it loads each once before, and stores it
/// once after. If the loop may end before it reaches one of them, its first iteration is peeled.
pub fn promote(ir: &mut Rewriter, cx: &mut Context, op: Op, stores: &[Op]) -> Match {
    attempt(ir, "promote", op, |ir| {
        let (alias, mut elements) = (cx.analysis::<Alias>(ir, function_of(ir, op)?), Vec::<Vec<Op>>::new());
        for &store in stores {
            if !elements.iter().flatten().any(|&known| known == store) {
                elements.push(promotable_accesses(ir, &alias, op, store)?);
            }
        }
        if elements.is_empty() {
            return decline("no store is given");
        }
        let (exit, induction) = (scf::early_exit(ir, op), counted(ir, op)?);
        let at_once: Vec<Block> = always_run(ir, op).into_iter().take(2).collect();
        let is_stored_at_once = |&it: &Op| ir.is(it, &kern::STORE) && at_once.contains(&ir.block_of(it));
        if elements.iter().all(|accesses| accesses.iter().any(is_stored_at_once)) {
            enter_only_to_run(ir, op, &induction);
        } else {
            peel_for(ir, op)?;
        }
        if let Some(exit) = exit {
            let inits = scf::inits(ir, op).to_vec();
            let runs = exit.is_running(ir.at(op), inits[exit.position]);
            wrap_in_if(ir, op, runs, &inits);
        }
        elements.iter().for_each(|accesses| keep_in_value(ir, op, accesses));
        Ok(())
    })
}

/// The blocks that each iteration runs unless it ends the loop, from the outside in.
fn always_run(module: &Module, op: Op) -> Vec<Block> {
    let mut blocks = vec![scf::body(module, op)];
    let Some(exit) = scf::early_exit(module, op) else { return blocks };
    let mut state = scf::yielded(module, blocks[0])[exit.position];
    while let Some(branch) =
        module.produced_by(state, &scf::IF).filter(|&it| blocks.last() == Some(&module.block_of(it)))
    {
        let sides = sides(module, branch, state);
        let (block, next) = match sides.map(|(_, value)| may_run_on(module, &exit, value, 16)) {
            _ if branch == exit.guard => sides[0],
            // A later guard asks about a state that the iteration itself may have changed.
            _ if blocks.len() == 1 => break,
            [true, false] => sides[0],
            [false, true] => sides[1],
            _ => break,
        };
        blocks.push(block);
        state = next;
    }
    blocks
}

/// Each block of an `scf.if`, with what it yields for `result`.
fn sides(module: &Module, branch: Op, result: Value) -> [(Block, Value); 2] {
    let position = module.results(branch).iter().position(|&it| it == result).expect("it is a result");
    let block = |side| scf::block(module, branch, side).expect("an op with results has both");
    [0, 1].map(|side| (block(side), scf::yielded(module, block(side))[position]))
}

fn may_run_on(module: &Module, exit: &EarlyExit, state: Value, depth: u32) -> bool {
    match module.produced_by(state, &scf::IF).filter(|_| depth > 0) {
        Some(branch) => sides(module, branch, state).iter().any(|side| may_run_on(module, exit, side.1, depth - 1)),
        None => module.constant_int(state).is_none_or(|state| state == exit.running),
    }
}

fn keep_in_value(ir: &mut Rewriter, op: Op, accesses: &[Op]) {
    let (stores, loads): (Vec<Op>, Vec<Op>) = accesses.iter().partition(|&&it| ir.is(it, &kern::STORE));
    let (place, part) =
        (element(ir, stores[0]).expect("it is an access").to_vec(), ir.attr(stores[0], "part").cloned());
    let (ty, loc) = (ir.ty(ir.operand(stores[0], place.len())), ir.loc(stores[0]).clone());
    let load = ir.at(op).use_loc(loc.clone()).build(&kern::LOAD).operands(&place).optional_attr("part", part.clone());
    let (first, mut updater) = (load.result(ty).create(), SsaUpdater::new(ty));
    updater.define(ir, first, ir.result(first));
    stores.iter().for_each(|&store| updater.define(ir, store, ir.operand(store, place.len())));
    let values: Vec<Value> = loads.iter().map(|&load| updater.value_before(ir, load)).collect();
    let following = ir.next_op(op).expect("a terminator follows");
    let last = updater.value_before(ir, following);
    ir.after(op)
        .use_loc(loc)
        .build(&kern::STORE)
        .operands(&place)
        .operands([last])
        .optional_attr("part", part)
        .create();
    // A load may stand for an earlier one, so the later go first.
    loads.into_iter().zip(values).rev().for_each(|(load, value)| ir.at(load).replace_op(load, [value]));
    stores.into_iter().for_each(|store| ir.erase(store));
}
