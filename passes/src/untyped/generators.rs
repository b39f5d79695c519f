use keelback_dialects::{Const, FunctionInfo, cf, func, py};
use keelback_ir::{Diagnostic, Dominance, Module, Op, Result, Rewriter};
use rustc_hash::FxHashSet;

use super::MOST_GROWTH;
use super::closures::{InlineClosures, bind};
use super::for_loop::{ForLoop, name_sites};
use super::known::Known;
use crate::generic::inline_call;
use crate::{Context, Pass};

crate::pass! {
    /// Replaces `for x in generator(...)` by the generator's code, with a copy of the loop's body at each `yield`. It runs
    /// before `reconstruct-ssa`.
    pub struct InlineGenerators: "inline-generators" on Function {
        /// The number of ops that inlining may add to a function.
        limit: usize = MOST_GROWTH,
    }
}

impl Pass for InlineGenerators {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let mut growth = 0;
        while !generators_named_in(ir, function).is_empty() {
            let (known, dominance) = (Known::new(ir, function, cx), cx.analysis::<Dominance>(ir, function));
            // Inner loops go first, as a loop is no longer recognised once it has been copied.
            let ops: Vec<Op> = dominance.reverse_postorder().iter().flat_map(|&block| ir.ops(block)).collect();
            let Some((found, call, generator)) = ops.into_iter().rev().find_map(|op| find(ir, op, &known)) else {
                break;
            };
            let refuse = |ir: &Module, why: &str| {
                Err(Diagnostic::error(ir.loc(call), format!("'{}' {why}", func::name_of(ir, generator))))
            };
            if is_recursive(ir, generator) {
                return refuse(ir, "is a generator that calls itself, which is not supported");
            }
            let arguments = match bind(ir, call, &[], generator, &known) {
                Some(Ok(arguments)) => arguments,
                Some(Err(why)) => return refuse(ir, &why),
                None => return refuse(ir, "is a generator, so a tuple that is passed with '*' must be written out"),
            };
            InlineClosures::default().run(ir, generator, cx)?;
            name_sites(ir, generator, ir.walk(generator));
            let body = found.body(ir, &dominance);
            let body_size: usize = body.iter().map(|&block| ir.ops(block).count()).sum();
            growth += ir.walk(generator).len() + ir.find_all(generator, &py::YIELD).len() * body_size;
            if growth > self.limit {
                return refuse(ir, &format!("cannot be inlined within the limit of {} ops", self.limit));
            }

            let (done, passed) = found.open(ir);
            ir.use_loc(ir.loc(call).clone());
            let arguments: Vec<_> = arguments.into_iter().map(|argument| argument.make(ir)).collect();
            let direct = func::call(ir, generator, &arguments);
            cf::br(ir, done, &passed);
            for (_, op) in inline_call(ir, direct, generator) {
                if !ir.is_erased(op) && ir.is(op, &py::YIELD) {
                    let (item, before) = (ir.operand(op, 0), ir.block_of(op));
                    let after = ir.split_block(op);
                    ir.erase(op);
                    found.add_iteration(ir, &body, (before, after), |_| item);
                }
            }
            ir.erase_unreachable_blocks(ir.regions(function)[0]);
            found.clean_up(ir);
            cx.count("generators inlined", 1);
        }
        Ok(())
    }
}

/// The loop that `start` begins, if it runs over the call of a generator; that call; and the generator.
fn find(module: &Module, start: Op, known: &Known) -> Option<(ForLoop, Op, Op)> {
    let found = ForLoop::find(module, start)?;
    let call = module.produced_by(module.operand(start, 0), &py::CALL)?;
    let generator = generator_named_by(module, module.producer(known.source(module.operand(call, 0)))?)?;
    // A signature would convert the arguments.
    let is_plain =
        module.uses(module.result(call)).len() == 1 && FunctionInfo::read(module, generator).signatures.is_empty();
    is_plain.then_some((found, call, generator))
}

/// The function that `op` is the constant of, if it holds a `yield`.
pub(super) fn generator_named_by(module: &Module, op: Op) -> Option<Op> {
    let constant = module.is(op, &py::CONST).then(|| py::constant_of(module, module.result(op)))?;
    let Const::Function(name) = constant? else { return None };
    module.symbol(op, &name).filter(|&function| module.attr(function, py::GENERATOR).is_some())
}

fn generators_named_in(module: &Module, function: Op) -> Vec<Op> {
    module.find_all(function, &py::CONST).into_iter().filter_map(|op| generator_named_by(module, op)).collect()
}

fn is_recursive(module: &Module, generator: Op) -> bool {
    let (mut waiting, mut seen) = (vec![generator], FxHashSet::default());
    while let Some(next) = waiting.pop() {
        waiting.extend(generators_named_in(module, next).into_iter().filter(|&named| seen.insert(named)));
    }
    seen.contains(&generator)
}
