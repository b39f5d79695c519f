//! Guesses at what a kernel's variants will cost and gain, made before any is compiled.

use keelback_dialects::kern;
use keelback_ir::{Dominance, Module, Op, Traits};

use super::gather::is_slow;
use crate::analysis::{CallGraph, Loops};

/// What the loops of a typed module are like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopProfile {
    /// How deep they nest within one function.
    pub depth: usize,
    /// They read memory and do no slow arithmetic.
    pub is_mostly_loads: bool,
}

impl LoopProfile {
    pub fn of(module: &Module) -> LoopProfile {
        let (mut depth, mut repeated) = (0, vec![]);
        for function in module.functions(module.root()) {
            let loops = Loops::new(module, &Dominance::new(module, module.regions(function)[0]));
            depth = loops.inner_first().iter().map(|inner| inner.depth).fold(depth, usize::max);
            let outermost = loops.inner_first().iter().filter(|inner| inner.depth == 1);
            repeated.extend(outermost.flat_map(|outer| &outer.blocks).flat_map(|&block| module.ops(block)));
        }
        // What a loop calls is repeated too.
        let (mut callees, mut next): (Vec<Op>, usize) = (vec![], 0);
        while let Some(&op) = repeated.get(next) {
            next += 1;
            if let Some(callee) = CallGraph::callee(module, op).filter(|callee| !callees.contains(callee)) {
                callees.push(callee);
                repeated.extend(module.blocks(module.regions(callee)[0]).flat_map(|block| module.ops(block)));
            }
        }
        let has_loads = repeated.iter().any(|&op| module.is(op, &kern::LOAD));
        let has_slow_ops = repeated.iter().any(|&op| !module.has(op, Traits::CALL) && is_slow(module, op));
        LoopProfile { depth, is_mostly_loads: has_loads && !has_slow_ops }
    }
}
