use keelback_analysis::{Alias, Facts, Quantity, Range, Ranges, cost, parameter_position};
use keelback_dialects::{arith, kern, scf};
use keelback_ir::{Module, Op, Result, Rewriter, Traits, Type};

use crate::transform::with_loop_ops;
use crate::{Context, Pass};

crate::pass! {
    /// Makes selects of a chain of `elif`, `and` or `or` that only chooses among cheap values. A warp would go through its
    /// branches, or the jump table that LLVM makes of them, one at a time. It runs only with launch facts.
    pub struct FlattenChains: "flatten-chains" on Function;
}

/// The most instructions, roughly, for each test.
const MOST_COST: u64 = 5;

impl Pass for FlattenChains {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if Facts::read(ir, function).is_none() {
            return Ok(());
        }
        with_loop_ops(ir, cx, function, |ir, cx| {
            let (mut waiting, mut chains) = (ir.ops(scf::body(ir, function)).collect::<Vec<Op>>(), vec![]);
            while let Some(op) = waiting.pop() {
                if is_chain(ir, op, &mut |load| can_load_ahead(ir, cx, op, load)) {
                    chains.push(op);
                } else {
                    waiting.extend(ir.blocks_of(op).flat_map(|block| ir.ops(block)));
                }
            }
            for op in chains {
                let flattened = ir.attempt("flatten-chain", op, |ir| {
                    flatten(ir, op);
                    Ok(())
                });
                cx.count("chains flattened", flattened.is_ok().into());
            }
            Ok(())
        })
    }
}

fn is_chain(module: &Module, op: Op, can_load: &mut dyn FnMut(Op) -> bool) -> bool {
    let (mut tests, mut loads) = (0, vec![]);
    if !only_chooses(module, op, &mut tests, &mut loads) {
        return false;
    }
    // Without its guard, a loop that has been left would go on counting.
    let exit = module.parent_op(op).and_then(|around| scf::early_exit(module, around));
    // LLVM sees to shorter chains of integers, but takes arithmetic on floats to be too dear to do in vain.
    let types = module.types(module.results(op));
    let fewest = if types == [Type::I1] && !loads.is_empty() || types.iter().all(|ty| ty.is_float()) { 2 } else { 3 };
    exit.is_none_or(|exit| exit.guard != op)
        && tests >= fewest
        && cost::size(module, op) <= MOST_COST * tests
        && loads.into_iter().all(can_load)
}

/// Also counts the branches and selects, and lists the loads.
fn only_chooses(module: &Module, op: Op, tests: &mut u64, loads: &mut Vec<Op>) -> bool {
    *tests += 1;
    let is_number = |&result| module.ty(result).bits().is_some();
    let is_harmless = |inner: Op| match module.regions(inner) {
        [] if module.is(inner, &kern::LOAD) => {
            loads.push(inner);
            true
        }
        [] => {
            *tests += u64::from(module.is(inner, &arith::SELECT));
            module.is(inner, &scf::YIELD) || module.has(inner, Traits::PURE)
        }
        _ => *tests < 64 && only_chooses(module, inner, tests, loads),
    };
    module.is(op, &scf::IF)
        && !module.results(op).is_empty()
        && module.results(op).iter().all(is_number)
        && module.blocks_of(op).flat_map(|block| module.ops(block)).all(is_harmless)
}

/// The element must exist and never be written. Where the thread has just read that array, it is likely to be in the cache.
fn can_load_ahead(module: &Module, cx: &mut Context, chain: Op, load: Op) -> bool {
    let (array, block) = (module.operand(load, 0), module.block_of(chain));
    let (Some(position), Some(function)) = (parameter_position(module, array), module.enclosing_function(chain)) else {
        return false;
    };
    let mut earlier = std::iter::successors(module.previous_op(chain), |&op| module.previous_op(op)).take(32);
    if !earlier.any(|op| module.is(op, &kern::LOAD) && module.operand(op, 0) == array) {
        return false;
    }
    let (ranges, alias) = (cx.analysis::<Ranges>(module, function), cx.analysis::<Alias>(module, function));
    let is_in_bounds = |(axis, &index): (usize, _)| {
        let extent = ranges.facts().range(Quantity::Extent(position, axis)).least;
        extent > 0
            && !module.is_defined_in(index, chain)
            && ranges.at(module, index, block).lies_in(Range::new(0, extent - 1))
    };
    kern::indices(module, load).iter().enumerate().all(is_in_bounds)
        && !module.effects_within(function).iter().any(|it| it.may_write() && alias.may_reach(module, it, array))
}

fn flatten(ir: &mut Rewriter, op: Op) {
    let mut sides = vec![];
    for block in ir.blocks_of(op).collect::<Vec<_>>() {
        let inner: Vec<Op> = ir.ops(block).filter(|&inner| ir.is(inner, &scf::IF)).collect();
        inner.into_iter().for_each(|inner| flatten(ir, inner));
        sides.push(scf::inline_before(ir, block, op, &[]));
    }
    let test = ir.operand(op, 0);
    let chosen: Vec<_> =
        sides[0].iter().zip(&sides[1]).map(|(&a, &b)| ir.at(op).create(&arith::SELECT, [test, a, b])).collect();
    ir.replace_op(op, chosen);
}
