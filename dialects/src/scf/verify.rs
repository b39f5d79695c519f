//! What the ops of `scf` must satisfy.

use keelback_ir::text::Separated;
use keelback_ir::{Block, Module, Op, OpDef, Type};

use super::{CONDITION, WHILE, YIELD, body, inits, yielded};

/// The one block of a region, which ends in `terminator`.
fn only_block(module: &Module, op: Op, position: usize, terminator: &OpDef) -> Result<Block, String> {
    let mut blocks = module.blocks(module.regions(op)[position]);
    let block = blocks.next().filter(|_| blocks.next().is_none());
    let block = block.ok_or_else(|| format!("expects region #{position} to have one block"))?;
    let is_whole = |last| module.is(last, terminator) && module.operands(last).len() + 1 >= terminator.operands.len();
    match module.last_op(block) {
        Some(last) if is_whole(last) => Ok(block),
        _ => Err(format!("expects region #{position} to end with '{}'", terminator.name)),
    }
}

/// Along each edge, what is passed has the types of what receives it.
fn edges(module: &Module, op: Op) -> Result<(), String> {
    for edge in module.region_edges(op) {
        let (passed, inputs) = (module.types(edge.passed(module)), module.types(edge.inputs(module, op)));
        if passed != inputs {
            let from = if edge.from == op { "starts with" } else { "has a region that passes on" };
            let to = if edge.to.is_some() { "a region takes" } else { "its results are" };
            return Err(format!("{from} ({}), but {to} ({})", Separated(&passed), Separated(&inputs)));
        }
    }
    Ok(())
}

pub(super) fn for_loop(module: &Module, op: Op) -> Result<(), String> {
    let arguments = module.arguments(only_block(module, op, 0, &YIELD)?);
    if arguments.len() != inits(module, op).len() + 1 {
        return Err("expects its body to take the induction variable and each carried value".into());
    }
    if module.operands(op)[..3].iter().any(|&bound| module.ty(bound) != module.ty(arguments[0])) {
        return Err("expects its bounds, step and induction variable to have one type".into());
    }
    edges(module, op)
}

pub(super) fn while_loop(module: &Module, op: Op) -> Result<(), String> {
    only_block(module, op, 0, &CONDITION)?;
    only_block(module, op, 1, &YIELD)?;
    if module.ty(yielded(module, body(module, op))[0]) != Type::I1 {
        return Err("expects its condition to be an i1".into());
    }
    edges(module, op)
}

pub(super) fn branch(module: &Module, op: Op) -> Result<(), String> {
    only_block(module, op, 0, &YIELD)?;
    if module.blocks(module.regions(op)[1]).next().is_some() {
        only_block(module, op, 1, &YIELD)?;
    } else if !module.results(op).is_empty() {
        return Err("must have an else block if it has results".into());
    }
    edges(module, op)
}

pub(super) fn yielding(module: &Module, op: Op) -> Result<(), String> {
    let is_ours = |parent| module.def(parent).dialect() == "scf" || !module.def(parent).registered;
    module.parent_op(op).filter(|&parent| is_ours(parent)).map(drop).ok_or("expects a parent op of 'scf'".into())
}

pub(super) fn condition(module: &Module, op: Op) -> Result<(), String> {
    module
        .parent_op(op)
        .filter(|&parent| module.is(parent, &WHILE))
        .map(drop)
        .ok_or("expects parent op 'scf.while'".into())
}
