use keelback_dialects::{func, kern};
use keelback_ir::{Diagnostic, Module, Op, Result, Rewriter};

use super::by_value::Family;
use super::pool::take_from_pool;
use crate::analysis::CallGraph;
use crate::generic::inline_call;
use crate::places::{Places, aliases, carried, return_of};
use crate::{Context, Pass};

/// Calls that multiply at each level would otherwise exhaust memory.
const MOST_INLINED_OPS: usize = 1_000_000;

crate::pass! {
    /// Gives a local array that outlives a call or an iteration of a loop memory that nothing else uses meanwhile. A function that
    /// returns its own is inlined. A small array that one variable holds at a time is handed on by value, and so can stay in
    /// registers; any other takes a free slot of a pool. A scratch array, which no later iteration uses, is left alone.
    pub struct SeparateLocals: "separate-locals" on Module;
}

impl Pass for SeparateLocals {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        if own_arrays(ir, root).is_empty() {
            return Ok(());
        }
        let graph = cx.analysis::<CallGraph>(ir, root);
        for &function in graph.bottom_up() {
            let returned = |local| return_of(ir, &aliases(ir, ir.result(local)));
            match own_arrays(ir, function).into_iter().find_map(returned) {
                Some(exit) => inline_everywhere(ir, &graph, function, exit)?,
                None => separate_iterations(ir, function, cx),
            }
        }
        Ok(())
    }
}

fn own_arrays(module: &Module, within: Op) -> Vec<Op> {
    let mut ops = module.walk(within);
    ops.retain(|&op| [&kern::LOCAL, &kern::ALLOCATE, &kern::LIST].contains(&module.def(op)));
    ops
}

/// Moves the local arrays of a function into the frames of its callers. `exit` returns one.
fn inline_everywhere(ir: &mut Rewriter, graph: &CallGraph, function: Op, exit: Op) -> Result<()> {
    let calls = graph.calls_of(function);
    let obstacle = match () {
        _ if graph.is_recursive(function) => Some("a recursive function"),
        _ if !func::is_private(ir, function) => Some("a function that is compiled by itself"),
        _ if calls.len() * ir.walk(function).len() > MOST_INLINED_OPS => Some("a function that is too large to inline"),
        _ => None,
    };
    if let Some(subject) = obstacle {
        let error = Diagnostic::error(ir.loc(exit), format!("{subject} cannot return a local array that it has made"));
        return Err(error.with_note("make the array in the caller and pass it in, or return a tuple"));
    }
    for (call, _) in calls {
        inline_call(ir, call, function);
    }
    ir.erase(function);
    Ok(())
}

fn separate_iterations(ir: &mut Rewriter, function: Op, cx: &mut Context) {
    let Some((liveness, locals)) = carried(ir, function, &kern::LOCAL) else { return };
    let (mut families, mut seen) = (vec![], Places::default());
    // The values of array expressions meet wherever paths join, and a choice among local arrays would keep them in memory.
    let takes_all = ir.attr(function, kern::MAKES_ARRAYS).is_some();
    for (local, _) in locals.into_iter().filter(|(_, holders)| takes_all || !holders.is_empty()) {
        if !seen.contains(&ir.result(local)) {
            families.extend(Family::of(ir, &liveness, local).inspect(|family| seen.extend(family.members())));
        }
    }
    cx.count("arrays handed on by value", families.len());
    families.into_iter().for_each(|family| family.pass_by_value(ir));
    let locals = carried(ir, function, &kern::LOCAL).into_iter().flat_map(|(_, carried)| carried);
    for (local, holders) in locals.filter(|(_, holders)| !holders.is_empty()) {
        cx.remark(ir.loc(local), || "this array cannot stay in registers, as an earlier one is still in use".into());
        cx.count("pools", 1);
        take_from_pool(ir, function, local, &holders);
    }
}
