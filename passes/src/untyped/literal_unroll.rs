use keelback_dialects::{Const, Ty, cf, py};
use keelback_ir::{Block, Diagnostic, Dominance, Module, Op, Result, Rewriter, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::MOST_GROWTH;
use super::for_loop::ForLoop;
use super::known::{Known, argument_types};
use crate::{Context, Pass};

const LITERAL_UNROLL: &str = "numba.literal_unroll";

crate::pass! {
    /// Copies the body of `for x in literal_unroll(t)` for each item, so that the items may differ in type. The tuple is
    /// a constant, is built in the function, or is an argument of the entry. It runs before `reconstruct-ssa`.
    pub struct LiteralUnroll: "literal-unroll" on Function {
        /// The number of ops that unrolling may add to a function.
        limit: usize = MOST_GROWTH,
    }
}

impl Pass for LiteralUnroll {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let is_marker =
            |op| matches!(py::constant_of(ir, ir.result(op)), Some(Const::Builtin(path)) if *path == *LITERAL_UNROLL);
        if !ir.find_all(function, &py::CONST).into_iter().any(is_marker) {
            return Ok(());
        }
        let (types, mut growth) = (argument_types(ir, function), 0usize);
        // Each round takes the innermost loops.
        loop {
            let (known, dominance) = (Known::new(ir, function, cx), cx.analysis::<Dominance>(ir, function));
            let ops = dominance.reverse_postorder().iter().flat_map(|&block| ir.ops(block));
            let loops: Vec<Loop> = ops.filter_map(|op| Loop::find(ir, op, &known, &types)).collect();
            let mut changed = FxHashSet::default();
            for found in loops.iter().rev() {
                let blocks = found.form.body(ir, &dominance);
                if blocks.iter().any(|block| changed.contains(block)) {
                    continue;
                }
                growth += found.length * blocks.iter().map(|&block| ir.ops(block).count()).sum::<usize>();
                if growth > self.limit {
                    let message = format!("unrolling this loop passes the limit of {} ops", self.limit);
                    return Err(Diagnostic::error(ir.loc(found.form.start), message));
                }
                changed.insert(found.form.header);
                found.unroll(ir, &blocks);
            }
            if changed.is_empty() {
                return Ok(());
            }
            cx.count("loops unrolled", changed.len());
            ir.erase_unreachable_blocks(ir.regions(function)[0]);
            loops.iter().for_each(|found| found.form.clean_up(ir));
        }
    }
}

struct Loop {
    form: ForLoop,
    tuple: Value,
    length: usize,
}

impl Loop {
    fn find(module: &Module, start: Op, known: &Known, types: &FxHashMap<Value, Ty>) -> Option<Loop> {
        let marked = module.is(start, &py::ITER).then(|| known.source(module.operand(start, 0)))?;
        let &[tuple] = known.call_of(module, module.producer(marked)?, LITERAL_UNROLL)? else { return None };
        let source = known.source(tuple);
        let length = match (module.produced_by(source, &py::TUPLE), py::constant_of(module, source)) {
            (Some(built), _) => module.operands(built).len(),
            (_, Some(Const::Tuple(items) | Const::NamedTuple(_, items))) => items.len(),
            _ => types.get(&source)?.items()?.len(),
        };
        Some(Loop { form: ForLoop::find(module, start)?, tuple, length })
    }

    fn unroll(&self, ir: &mut Rewriter, body: &[Block]) {
        let (done, passed) = self.form.open(ir);
        let mut entrance = ir.block_after(self.form.header, &[]);
        cf::br(ir.at_end(self.form.header), entrance, &[]);
        for position in 0..self.length as i64 {
            let exit = ir.block_after(entrance, &[]);
            self.form.add_iteration(ir, body, (entrance, exit), |ir| {
                ir.build(&py::STATIC_GETITEM).operands([self.tuple]).attr("index", position).value()
            });
            entrance = exit;
        }
        cf::br(ir.at_end(entrance), done, &passed);
    }
}
