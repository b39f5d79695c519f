use keelback_analysis::{Alias, Facts, UnderlyingObject};
use keelback_dialects::kern;
use keelback_ir::{Attr, EffectKind, Module, Op, Result, Rewriter, Traits, Value};
use rustc_hash::FxHashSet;

use crate::places::is_place;
use crate::{Context, Pass};

crate::pass! {
    /// Marks the array arguments that nothing writes during the launch, and those that no other argument reaches. LLVM
    /// then loads through the read-only cache, and moves loads past stores. It needs the launch facts.
    pub struct MarkArrays: "mark-arrays" on Function;
}

impl Pass for MarkArrays {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let (Some(facts), Some(entry)) = (Facts::read(ir, function), ir.entry_block(function)) else { return Ok(()) };
        let ops = ir.walk(function);
        let takes_address = ir.arguments(entry).iter().any(|&argument| ir.ty(argument) == kern::POINTER);
        let hides = ops.iter().copied().find(|&op| hides_accesses(ir, op));
        if let Some(op) = hides.or(takes_address.then_some(function)) {
            cx.remark(ir.loc(op), || "no array counts as read-only, because any memory may change here".into());
            return Ok(());
        }
        let (alias, mut written) = (cx.analysis::<Alias>(ir, function), FxHashSet::default());
        for &op in &ops {
            let reached = ir.all_operands(op).iter().filter(|&&it| is_place(ir, it) && !only_reads(ir, op, it));
            written.extend(reached.map(|&value| UnderlyingObject::of(ir, value)));
        }
        // An array that a branch passes on counts as written, so writes to an unknown object are all accounted for.
        written.remove(&UnderlyingObject::Unknown);
        // LLVM takes no call to reach an array that is marked distinct, so it would keep its elements across a barrier.
        let cooperates = ops.iter().any(|&op| {
            ir.has(op, Traits::CONVERGENT)
                || ir.is(op, &kern::COMPARE_AND_SWAP)
                || ir.effects(op).iter().any(|it| it.kind == EffectKind::Atomic)
                    && ir.results(op).iter().any(|&it| ir.is_used(it))
        });
        let (mut distinct, mut unwritten) = (vec![], vec![]);
        for &argument in ir.arguments(entry) {
            let object @ UnderlyingObject::Argument(position, _) = UnderlyingObject::of(ir, argument) else { continue };
            if !written.iter().any(|&other| alias.objects_may_alias(other, object)) {
                unwritten.push(position as i64);
                distinct.push(position as i64);
            } else if !facts.apart.contains(&position) {
                let name = ir.name(argument).unwrap_or("an array");
                cx.remark(ir.loc(function), || {
                    format!("{name} may overlap another argument, so its accesses keep their order")
                });
            } else if !cooperates {
                distinct.push(position as i64);
            }
        }
        cx.count("read-only arrays", unwritten.len());
        _ = ir.attempt("mark-arrays", function, |ir| {
            ir.set_attr(function, "kern.distinct", Attr::array(distinct));
            ir.set_attr(function, "kern.unwritten", Attr::array(unwritten));
            Ok(())
        });
        Ok(())
    }
}

/// Whether the op may reach memory in a way that cannot be seen, or waits for what the host or another kernel writes.
fn hides_accesses(module: &Module, op: Op) -> bool {
    let def = module.def(op);
    let is_plain =
        module.effects(op).iter().all(|effect| effect.memory.is_some()) || def.dialect() == kern::DIALECT.name;
    !is_plain || [&kern::PTX, &kern::FENCE, &kern::SLEEP, &kern::ADDRESS_CAST].contains(&def)
}

/// Whether the op neither writes the memory of an operand nor passes it on out of sight.
fn only_reads(module: &Module, op: Op, memory: Value) -> bool {
    let is_written = module.effects(op).iter().any(|it| it.may_write() && it.memory.is_none_or(|it| it == memory));
    let passes_on = module.has(op, Traits::TERMINATOR) || module.results(op).iter().any(|&it| is_place(module, it));
    module.has(op, Traits::VIEW) && module.operand(op, 0) == memory || !is_written && !passes_on
}
