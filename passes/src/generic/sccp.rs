use keelback_dialects::{arith, cf};
use keelback_ir::{Attr, Folded, Module, Op, Region, Result, Rewriter, Traits, Value};

use super::regions_within;
use crate::analysis::dataflow::{Transfer, solve};
use crate::{Context, Pass};

crate::pass! {
    /// Replaces each number that is constant along all paths that can be taken. Unlike folding, it sees through loops
    /// and through branches that depend on such numbers. `canonicalize` then removes the paths.
    pub struct Sccp: "sccp" on Any;
}

impl Pass for Sccp {
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
        for region in regions_within(ir, op) {
            cx.count("values replaced", propagate(ir, region));
        }
        Ok(())
    }
}

fn propagate(ir: &mut Rewriter, region: Region) -> usize {
    let solution = solve(ir, region, &mut Constants { scratch: Module::new(ir.registry().clone()) });
    let mut replaced = 0;
    let inner =
        ir.walk(ir.owner(region)).into_iter().filter(|&op| ir.is_structured(op)).flat_map(|op| ir.blocks_of(op));
    for block in ir.blocks(region).chain(inner).collect::<Vec<_>>() {
        let ops: Vec<Op> = ir.ops(block).collect();
        let arguments =
            ops.first().into_iter().flat_map(|&first| ir.arguments(block).iter().map(move |&value| (first, value)));
        let results = ops.iter().flat_map(|&op| ir.results(op).iter().map(move |&value| (op, value)));
        for (anchor, value) in arguments.chain(results).collect::<Vec<_>>() {
            let Some(Some(number)) = solution.fact(value).filter(|_| ir.constant(value).is_none() && ir.is_used(value))
            else {
                continue;
            };
            let outcome = ir.attempt("sccp", anchor, |ir| {
                let constant = arith::constant(ir, number.clone());
                ir.inherit_name(constant, value);
                ir.replace_all_uses(value, constant);
                if ir.producer(value).is_some() && ir.is_dead(anchor) {
                    ir.erase(anchor);
                }
                Ok(())
            });
            replaced += usize::from(outcome.is_ok());
        }
    }
    replaced
}

/// A fact is the number that a value equals, if there is just one.
struct Constants {
    /// Folders read real operands, so each op is folded as a copy in here.
    scratch: Module,
}

impl Transfer for Constants {
    type Fact = Option<Attr>;

    fn unknown(&mut self, _: &Module, _: Value) -> Option<Attr> {
        None
    }

    fn join(&mut self, old: &Option<Attr>, new: &Option<Attr>) -> Option<Attr> {
        old.clone().filter(|_| old == new)
    }

    fn result(&mut self, module: &Module, op: Op, result: Value, operands: &[Option<Attr>]) -> Option<Attr> {
        let is_number = |attr: &Attr| attr.ty() == Some(module.ty(result));
        if module.has(op, Traits::CONSTANT) {
            return module.constant(result).cloned().filter(is_number);
        }
        if !module.def(op).is_deterministic() || module.results(op).len() > 1 || operands.iter().all(Option::is_none) {
            return None;
        }
        let mut scratch = Rewriter::new(&mut self.scratch);
        let stand_in = |(fact, &operand): (&Option<Attr>, &Value)| match fact {
            Some(number) => arith::constant(&mut scratch, number.clone()),
            None => scratch.build(&keelback_ir::builtin::CAST).result(module.ty(operand)).value(),
        };
        let operands: Vec<Value> = operands.iter().zip(module.operands(op)).map(stand_in).collect();
        let builder = scratch.build(module.def(op)).operands(operands).result(module.ty(result));
        let copy = module.attrs(op).fold(builder, |builder, (name, value)| builder.attr(name, value.clone())).create();
        match scratch.folded(copy)? {
            Folded::Constant(attr) => Some(attr),
            Folded::Value(value) => scratch.constant(value).cloned(),
            _ => None,
        }
        .filter(is_number)
    }

    fn may_be(&mut self, fact: &Option<Attr>, value: bool) -> bool {
        fact.as_ref().is_none_or(|condition| condition.as_bool() == Some(value))
    }

    fn may_take(&mut self, module: &Module, branch: Op, edge: usize, operands: &[Option<Attr>]) -> bool {
        match operands {
            [Some(condition)] if module.is(branch, &cf::COND_BR) => condition.as_bool() == Some(edge == 0),
            _ => true,
        }
    }
}
