use keelback_analysis::{Facts, cost};
use keelback_dialects::{arith, scf};
use keelback_ir::{Module, Op, Result, Rewriter, Traits};

use crate::transform::with_loop_ops;
use crate::{Context, Pass};

crate::pass! {
    /// Makes selects of a chain of `if` and `elif` that only chooses among cheap values. LLVM would make a jump table of it,
    /// which a warp goes through one target at a time. It runs only with launch facts.
    pub struct FlattenChains: "flatten-chains" on Function;
}

const FEWEST_TESTS: usize = 3;
/// The most instructions, roughly, for each test.
const MOST_COST: u64 = 5;

impl Pass for FlattenChains {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if Facts::read(ir, function).is_none() {
            return Ok(());
        }
        with_loop_ops(ir, cx, function, |ir, cx| {
            let mut waiting: Vec<Op> = ir.ops(scf::body(ir, function)).collect();
            while let Some(op) = waiting.pop() {
                if !is_chain(ir, op) {
                    waiting.extend(ir.blocks_of(op).flat_map(|block| ir.ops(block)));
                    continue;
                }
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

fn is_chain(module: &Module, op: Op) -> bool {
    // Without its guard, a loop that has been left would go on counting.
    let is_guard =
        || module.parent_op(op).and_then(|around| scf::early_exit(module, around)).is_some_and(|it| it.guard == op);
    let mut tests = 0;
    only_chooses(module, op, &mut tests)
        && !is_guard()
        && tests >= FEWEST_TESTS
        && cost::size(module, op) <= MOST_COST * tests as u64
}

/// Also counts the branches.
fn only_chooses(module: &Module, op: Op, tests: &mut usize) -> bool {
    *tests += 1;
    let is_number = |&result| module.ty(result).bits().is_some();
    let mut is_harmless = |inner: Op| match module.regions(inner) {
        [] => module.is(inner, &scf::YIELD) || module.has(inner, Traits::PURE),
        _ => *tests < 64 && only_chooses(module, inner, tests),
    };
    module.is(op, &scf::IF)
        && !module.results(op).is_empty()
        && module.results(op).iter().all(is_number)
        && module.blocks_of(op).flat_map(|block| module.ops(block)).all(&mut is_harmless)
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
