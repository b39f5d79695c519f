use keelback_analysis::dataflow::dense;
use keelback_analysis::{Alias, Dominance, Overlap};
use keelback_dialects::kern;
use keelback_ir::{Effect, EffectKind, Module, Op, Result, Rewriter, Value};

use crate::{Context, Pass};

crate::pass! {
    /// Replaces a load by the value that every path to it has stored there or loaded from there, through branches and past
    /// loops. A barrier, an atomic or an op with unknown effects ends what is known.
    pub struct ForwardLoads: "forward-loads" on Function;
}

/// How many values are kept track of, the latest ones. Each takes a register, and time at every store.
const MOST_KNOWN: usize = 32;

impl Pass for ForwardLoads {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let (transfer, mut found) = (Known { alias: &cx.analysis(ir, function) }, vec![]);
        dense::solve(ir, ir.regions(function)[0], &transfer).for_each(ir, &transfer, |op, known| {
            found.extend(only_read(ir, op).and_then(|read| transfer.find(ir, known, &read)).map(|value| (op, value)));
        });
        // A loop's first region has always run, but its values end with it.
        found.retain(|&(op, value)| {
            cx.analysis::<Dominance>(ir, function).dominates(ir.defining_block(value), ir.block_of(op))
        });
        // A load may stand for an earlier one, so the later go first.
        for (op, value) in found.into_iter().rev() {
            cx.count("loads forwarded", ir.attempt("forward-load", op, |ir| ir.replace(op, [value])).is_ok().into());
        }
        Ok(())
    }
}

/// What an op reads, if it does no more than give one value for that.
fn only_read(module: &Module, op: Op) -> Option<Effect> {
    let [read] = *module.effects(op) else { return None };
    let is_plain =
        module.results(op).len() == 1 && module.regions(op).is_empty() && module.attr(op, "ordering").is_none();
    (is_plain && read.kind == EffectKind::Read && read.memory.is_some()).then_some(read)
}

/// The accesses whose memory is known to hold a value.
struct Known<'a> {
    alias: &'a Alias,
}

impl Known<'_> {
    fn is_same_place(&self, module: &Module, first: &Effect, second: &Effect) -> bool {
        let (a, b, is_ours) = (first.op, second.op, |op| [&kern::LOAD, &kern::STORE].contains(&module.def(op)));
        if is_ours(a) && is_ours(b) {
            return first.memory == second.memory && self.alias.overlap(module, first, second) == Overlap::Must;
        }
        module.def(a) == module.def(b)
            && module.operands(a) == module.operands(b)
            && module.attrs(a).eq(module.attrs(b))
            && module.ty(module.result(a)) == module.ty(module.result(b))
    }

    fn find(&self, module: &Module, known: &[(Effect, Value)], read: &Effect) -> Option<Value> {
        known.iter().find(|(access, _)| self.is_same_place(module, access, read)).map(|&(_, value)| value)
    }
}

impl dense::Transfer for Known<'_> {
    type State = Vec<(Effect, Value)>;

    fn boundary(&self) -> Self::State {
        vec![]
    }

    fn join(&self, module: &Module, state: &mut Self::State, other: &Self::State) {
        state.retain(|(ours, value)| {
            other.iter().any(|(theirs, it)| it == value && self.is_same_place(module, ours, theirs))
        });
    }

    fn apply(&self, module: &Module, op: Op, state: &mut Self::State) {
        for write in module.effects(op).into_iter().filter(Effect::may_write) {
            state.retain(|(access, _)| {
                !write.may_synchronize() && self.alias.overlap(module, access, &write) == Overlap::No
            });
            state.extend(
                module.operands(op).last().filter(|_| module.is(op, &kern::STORE)).map(|&value| (write, value)),
            );
        }
        if let Some(read) = only_read(module, op).filter(|read| self.find(module, state, read).is_none()) {
            state.push((read, module.result(op)));
        }
        state.drain(..state.len().saturating_sub(MOST_KNOWN));
    }
}
