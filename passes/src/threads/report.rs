use keelback_analysis::Coordinate;
use keelback_dialects::{func, kern, scf};
use keelback_ir::{Attr, Block, Module, Op, Result, Rewriter};

use super::hot_launch;
use crate::{Context, Pass};

crate::pass! {
    /// Splits each `kern.raise` of a hot kernel into a `kern.report` and a return. The report names its thread and ends
    /// none, so later passes may run that thread together with others.
    pub struct ReportRaises: "report-raises" on Module;
}

impl Pass for ReportRaises {
    fn run(&self, ir: &mut Rewriter, module: Op, cx: &mut Context) -> Result<()> {
        for function in ir.functions(module) {
            let raises = hot_launch(ir, function).map_or(vec![], |_| ir.find_all(function, &kern::RAISE));
            // A thread that fails a check is to be found where its author launched it.
            let can_split = |&op: &Op| ir.parent_op(op) == Some(function) && ir.attr(op, "always").is_none();
            let waits_for_raisers = !ir.find_all(function, &kern::GRID_BARRIER).is_empty();
            if raises.is_empty() || waits_for_raisers || !raises.iter().all(can_split) {
                continue;
            }
            let split = ir.attempt("report-raises", function, |ir| {
                let (name, body) = (ir.unique_symbol("reports"), ir.body());
                let global = ir.at_start(body).build(&kern::GLOBAL).attr("sym_name", &*name).attr("space", "global");
                global.attr("size", 0).attr("alignment", 1).create();
                raises.iter().for_each(|&op| split(ir.at(op), op, &name));
                Ok(())
            });
            cx.count("raises split", if split.is_ok() { raises.len() } else { 0 });
        }
        Ok(())
    }
}

fn split(ir: &mut Rewriter, raise: Op, global: &str) {
    let mut operands = vec![ir.build(&kern::ADDRESS_OF).attr("global", Attr::symbol(global)).value()];
    for kind in [Coordinate::Thread, Coordinate::Block] {
        operands.extend((0..3).map(|axis| kind(axis).read(ir)));
    }
    operands.extend(ir.operands(raise));
    ir.build(&kern::REPORT).operands(operands).attrs_of(raise).create();
    func::ret(ir, &[]);
    ir.erase(raise);
}

/// Whether a side of the `scf.if` reports an exception, and so is seldom taken.
pub(super) fn is_assertion(module: &Module, op: Op) -> bool {
    let reports = |side: Block| module.ops(side).any(|inner| module.is(inner, &kern::REPORT));
    module.is(op, &scf::IF) && module.blocks_of(op).any(reports)
}
