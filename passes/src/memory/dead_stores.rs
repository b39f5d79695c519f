use keelback_analysis::dataflow::dense;
use keelback_analysis::{Alias, Overlap, element};
use keelback_dialects::kern;
use keelback_ir::{Block, Effect, Module, Op, Result, Rewriter, Value};

use crate::{Context, Pass};

crate::pass! {
    /// Erases a store whose element every path from it stores again, before anything reads that array, waits for another
    /// thread or raises.
    pub struct RemoveDeadStores: "remove-dead-stores" on Function;
}

/// How many stores are kept track of, the nearest ones, so that the work is linear in the function's size.
const MOST_KNOWN: usize = 32;

impl Pass for RemoveDeadStores {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if ir.find_all(function, &kern::STORE).len() < 2 {
            return Ok(());
        }
        let (transfer, mut dead) = (Overwritten { alias: &cx.analysis(ir, function) }, vec![]);
        dense::solve(ir, ir.regions(function)[0], &transfer).for_each(ir, &transfer, |op, later| {
            dead.extend((ir.is(op, &kern::STORE) && transfer.covers(ir, later, &ir.effects(op)[0])).then_some(op));
        });
        for op in dead {
            cx.count("stores erased", ir.attempt("remove-dead-store", op, |ir| ir.replace(op, [])).is_ok().into());
        }
        Ok(())
    }
}

/// The stores that are sure to come before their memory is read.
struct Overwritten<'a> {
    alias: &'a Alias,
}

impl Overwritten<'_> {
    fn covers(&self, module: &Module, later: &[Effect], store: &Effect) -> bool {
        later
            .iter()
            .any(|other| other.memory == store.memory && self.alias.overlap(module, store, other) == Overlap::Must)
    }
}

/// Before these values are defined, they stand for those of an earlier iteration.
fn forget_places_of(module: &Module, defined: &[Value], state: &mut Vec<Effect>) {
    state.retain(|store| !element(module, store.op).unwrap_or_default().iter().any(|value| defined.contains(value)));
}

impl dense::Transfer for Overwritten<'_> {
    type State = Vec<Effect>;

    const BACKWARD: bool = true;

    fn boundary(&self) -> Self::State {
        vec![]
    }

    fn join(&self, module: &Module, state: &mut Self::State, other: &Self::State) {
        state.retain(|store| self.covers(module, other, store));
    }

    fn apply(&self, module: &Module, op: Op, state: &mut Self::State) {
        forget_places_of(module, module.results(op), state);
        for effect in module.effects(op) {
            // A read of another element counts too, as the lanes of a warp may pass values on without a barrier.
            let is_read = |store: &Effect| store.memory.is_none_or(|it| self.alias.may_reach(module, &effect, it));
            state.retain(|store| !(effect.may_synchronize() || effect.may_read() && is_read(store)));
            if module.is(op, &kern::STORE) && !self.covers(module, state, &effect) {
                state.push(effect);
            }
        }
        state.drain(..state.len().saturating_sub(MOST_KNOWN));
    }

    fn apply_arguments(&self, module: &Module, block: Block, state: &mut Self::State) {
        forget_places_of(module, module.arguments(block), state);
    }
}
