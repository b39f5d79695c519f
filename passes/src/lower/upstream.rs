use keelback_dialects::{Const, arith, cf, kern, ub};
use keelback_ir::{Diagnostic, Op, Result, Rewriter, Traits, Type, Value};

use super::build::Build;
use crate::{Context, Pass};

crate::pass! {
    /// Spells out the ops of MLIR that no Python kernel has, in those that every target knows: `cf.switch` as branches,
    /// `cf.assert` as a `kern.raise`, `ub.poison` as zero, and `arith.index_castui` as other casts. It refuses
    /// arithmetic on vectors and tensors.
    pub struct ExpandUpstreamOps: "expand-upstream-ops" on Any;
}

impl Pass for ExpandUpstreamOps {
    fn run(&self, ir: &mut Rewriter, root: Op, _: &mut Context) -> Result<()> {
        // The last first, so that splitting a block moves only the ops up to the next assertion.
        for op in ir.walk(root).into_iter().rev() {
            let def = ir.def(op);
            if def.scalar_form().is_some() || def == &arith::CONSTANT && ir.ty(ir.result(op)).bits().is_none() {
                return Err(not_scalar(ir, op));
            } else if def == &cf::SWITCH {
                switch(ir.at(op), op)?;
            } else if def == &cf::ASSERT && ir.parent_op(op).is_some_and(|parent| ir.has(parent, Traits::FUNCTION)) {
                assert(ir, op);
            } else if def == &ub::POISON {
                let ty = ir.ty(ir.result(op));
                let zero = if ty == Type::Index { arith::int(ir.at(op), 0, ty) } else { ir.at(op).zero(ty) };
                ir.replace_op(op, [zero]);
            } else if def == &arith::INDEX_CASTUI {
                let cast = index_cast(ir.at(op), op);
                ir.replace_op(op, [cast]);
            }
        }
        Ok(())
    }
}

fn not_scalar(ir: &Rewriter, op: Op) -> Diagnostic {
    let types = ir.operands(op).iter().chain(ir.results(op)).map(|&value| ir.ty(value));
    let odd = types.filter(|ty| ty.bits().is_none()).map(|ty| ty.to_string()).next().unwrap_or_default();
    let message = format!("a kernel cannot have '{}' on {odd}", ir.def(op).name);
    Diagnostic::error(ir.loc(op), message).with_category("unsupported")
}

/// A chain of comparisons, which LLVM makes a jump table of where that pays.
fn switch(ir: &mut Rewriter, op: Op) -> Result<()> {
    let flag = ir.operand(op, 0);
    let edge = |ir: &Rewriter, at: usize| (ir.successors(op)[at], ir.successor_arguments(op, at).to_vec());
    for (position, value) in (1..).zip(cf::case_values(ir, op)) {
        let too_wide = |_| Diagnostic::error(ir.loc(op), "a case must fit 64 bits").with_category("unsupported");
        let value = i64::try_from(value).map_err(too_wide)?;
        let (matches, (target, passed)) = (ir.compare("eq", flag, value), edge(ir, position));
        let here = ir.current_block();
        let next = ir.block_after(here, &[]);
        cf::cond_br(ir, matches, (target, &passed), (next, &[]));
        ir.at_end(next);
    }
    let (default, passed) = edge(ir, 0);
    cf::br(ir, default, &passed);
    ir.erase(op);
    Ok(())
}

fn assert(ir: &mut Rewriter, op: Op) {
    let message = String::from_utf8_lossy(ir.attr(op, "msg").and_then(|text| text.as_bytes()).unwrap_or_default());
    let exception = Const::Exception("AssertionError".into(), [Const::Str(message.into())].into());
    let (head, condition) = (ir.block_of(op), ir.operand(op, 0));
    let rest = ir.split_block(op);
    let failed = ir.append_block(ir.region_of(head), &[]);
    cf::cond_br(ir.at(op).at_end(head), condition, (rest, &[]), (failed, &[]));
    ir.at_end(failed).build(&kern::RAISE).attr("exception", exception.to_attr()).create();
    ir.erase(op);
}

/// Goes through `i64`, which is as wide as `index` on every target.
fn index_cast(ir: &mut Rewriter, op: Op) -> Value {
    let mut value = ir.operand(op, 0);
    for to in [Type::I64, ir.ty(ir.result(op))] {
        let from = ir.ty(value);
        let def = match () {
            _ if from == Type::Index || to == Type::Index => &arith::INDEX_CAST,
            _ if from.bits() < to.bits() => &arith::EXTUI,
            _ => &arith::TRUNCI,
        };
        value = ir.cast(def, value, to);
    }
    value
}
