//! Counted loops that end early.

use keelback_ir::{Module, Op, Rewriter, Type, Value};
use rustc_hash::FxHashMap;

use super::{FOR, IF, block, body, carried, yielded};
use crate::arith;

/// How an `scf.for` ends early: once one carried value is no longer `running`, the iterations left do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EarlyExit {
    /// That value's place among those carried.
    pub position: usize,
    pub running: i64,
    /// The first `scf.if` of the body that asks whether the loop is running.
    pub guard: Op,
}

impl EarlyExit {
    /// Makes the test of whether the loop is running if that carried value is `state`.
    pub fn is_running(&self, ir: &mut Rewriter, state: Value) -> Value {
        if ir.ty(state) == Type::I1 && self.running != 0 {
            return state;
        }
        let running = arith::int(ir, self.running, ir.ty(state));
        arith::cmpi(ir, "eq", state, running)
    }
}

/// The value that an `scf.if` asks about, and what it equals in the first region.
fn asked(module: &Module, op: Op) -> (Value, i64) {
    let condition = module.operand(op, 0);
    let test = module.produced_by(condition, &arith::CMPI).filter(|&test| arith::predicate(module, test) == "eq");
    let compared = test.and_then(|test| Some((module.operand(test, 0), module.constant_int(module.operand(test, 1))?)));
    compared.unwrap_or((condition, -1))
}

/// `None` if the op is no `scf.for`, or each of its iterations may do something.
pub fn early_exit(module: &Module, op: Op) -> Option<EarlyExit> {
    let body = module.is(op, &FOR).then(|| body(module, op))?;
    let (carried, mut found) = (carried(module, op), None);
    // What each result is in an iteration after the exit.
    let mut idle: FxHashMap<Value, Value> = FxHashMap::default();
    let resolve = |idle: &FxHashMap<Value, Value>, value| idle.get(&value).copied().unwrap_or(value);
    let does_nothing = |inner| module.def(inner).is_removable() || module.next_op(inner).is_none();
    for inner in module.ops(body).filter(|&inner| !does_nothing(inner)) {
        let (state, running) = module.is(inner, &IF).then(|| asked(module, inner))?;
        let position = carried.iter().position(|&value| value == resolve(&idle, state))?;
        let exit = *found.get_or_insert(EarlyExit { position, running, guard: inner });
        if (exit.position, exit.running) != (position, running) {
            return None;
        }
        if let Some(otherwise) = block(module, inner, 1) {
            module.ops(otherwise).all(does_nothing).then_some(())?;
            for (&result, &value) in module.results(inner).iter().zip(yielded(module, otherwise)) {
                idle.insert(result, resolve(&idle, value));
            }
        }
    }
    let (next, position) = (yielded(module, body), found?.position);
    let is_unseen = |at: usize| at != position && !module.is_used(module.results(op)[at]);
    found.filter(|_| (0..carried.len()).all(|at| resolve(&idle, next[at]) == carried[at] || is_unseen(at)))
}
