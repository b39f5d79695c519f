//! Finding the loops that step one counter towards a bound, and giving each its `scf.for`.

use keelback_analysis::{Loop, Loops, Ranges};
use keelback_dialects::{arith, cf, kern, scf};
use keelback_ir::{Meaning, Module, Op, Range, Relation, Rewriter, Value};

use super::{Form, last, split_edge};
use crate::Context;
use crate::transform::{folded, is_invariant, move_before};

/// How a counter moves.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Up,
    UpUnsigned,
    /// The induction variable is the counter's distance from its start or, where that may overflow, its complement.
    Down {
        from_start: bool,
    },
    /// As the step's sign says. The induction variable is the unsigned distance from the start.
    Either,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Constant(i64),
    Variable(Value),
}

pub(super) struct Plan {
    /// Which edge of the header's branch stays in the loop.
    stays: usize,
    /// The part of that branch's condition that tests the counter.
    test: Value,
    counter: usize,
    stop: Value,
    /// Whether the counter may equal `stop`.
    inclusive: bool,
    step: Step,
    way: Way,
}

struct Search<'a> {
    module: &'a Module,
    loops: &'a Loops,
    shape: &'a Loop,
}

pub(super) fn recognise(module: &Module, cx: &mut Context, function: Op, loops: &Loops, shape: &Loop) -> Option<Plan> {
    let (search, branch) = (Search { module, loops, shape }, last(module, shape.header));
    let &[then, otherwise] = module.successors(branch) else { return None };
    let stays = usize::from(loops.contains(shape, otherwise));
    if loops.contains(shape, then) == (stays == 1) || shape.latches.contains(&shape.header) {
        return None;
    }
    // The header runs once more than the body, which the loop op does not repeat.
    let stays_inside = |&result: &Value| {
        let is_inner = |it: &keelback_ir::Use| {
            loops.contains(shape, module.block_of(it.op)) && (it.op != branch || it.position == 0)
        };
        search.is_invariant(result) || module.uses(result).iter().all(is_inner)
    };
    let only_computes = |op| module.def(op).is_deterministic() && module.results(op).iter().all(stays_inside);
    if !module.ops(shape.header).all(|op| op == branch || only_computes(op)) {
        return None;
    }
    let mut tests = vec![module.operand(branch, 0)];
    for _ in 0..8 {
        let test = tests.pop()?;
        if let Some(plan) = search.plan(&mut || cx.analysis::<Ranges>(module, function), test, stays) {
            return Some(plan);
        }
        let both = module.producer(test).filter(|&op| stays == 0 && module.meaning(op) == Some(Meaning::And));
        tests.extend(both.iter().flat_map(|&op| module.operands(op).iter().rev()));
    }
    None
}

impl Search<'_> {
    fn is_invariant(&self, value: Value) -> bool {
        is_invariant(self.module, value, &|value| self.loops.contains(self.shape, self.module.defining_block(value)), 0)
    }

    /// Of an invariant value, before the loop. One that is computed inside may have a smaller range there.
    fn range_before(&self, ranges: &Ranges, value: Value) -> Range {
        let (module, all) = (self.module, Range::of_type(self.module.ty(value)));
        let takes_integers = |&op: &Op| module.operands(op).iter().any(|&it| module.ty(it).is_int());
        let is_in_body =
            |&op: &Op| module.block_of(op) != self.shape.header && self.loops.contains(self.shape, module.block_of(op));
        let Some(op) = module.producer(value).filter(takes_integers).filter(is_in_body) else {
            return ranges.at(module, value, self.shape.header);
        };
        let range = |&it: &Value| Ranges::tracks(module.ty(it)).then(|| self.range_before(ranges, it));
        let operands: Option<Vec<Range>> = module.operands(op).iter().map(range).collect();
        operands.and_then(|operands| module.result_range(op, &operands)).filter(|it| it.lies_in(all)).unwrap_or(all)
    }

    /// `test` as `counter relation stop`.
    fn comparison(&self, test: Value, holds: bool) -> Option<(Value, Relation, Value)> {
        let op = self.module.produced_by(test, &arith::CMPI)?;
        let relation =
            if holds { arith::relation(self.module, op) } else { arith::relation(self.module, op).negated() };
        match self.module.first_operands(op) {
            [counter, stop] if self.is_invariant(stop) => Some((counter, relation, stop)),
            [stop, counter] if self.is_invariant(stop) => Some((counter, relation.mirrored(), stop)),
            _ => None,
        }
    }

    /// The step that each way back adds to the header's argument at `position`, and the ops that add it.
    fn step(&self, position: usize) -> Option<(Step, Vec<Op>)> {
        let (module, header) = (self.module, self.shape.header);
        let back_edges =
            module.incoming(header).into_iter().filter(|(op, _)| self.shape.latches.contains(&module.block_of(*op)));
        let ops: Vec<Op> = back_edges
            .map(|(op, edge)| module.producer(module.successor_arguments(op, edge)[position]))
            .collect::<Option<_>>()?;
        let counter = module.arguments(header)[position];
        let step_of = |&op: &Op| {
            let step = match (module.meaning(op), module.operands(op)) {
                (Some(Meaning::Add), &[from, step] | &[step, from]) if from == counter => step,
                (Some(Meaning::Subtract), &[from, step]) if from == counter => {
                    return module.constant_int(step)?.checked_neg().map(Step::Constant);
                }
                (_, &[from, _, step]) if from == counter && module.is(op, &kern::RANGE_NEXT) => step,
                _ => return None,
            };
            self.is_invariant(step).then(|| module.constant_int(step).map_or(Step::Variable(step), Step::Constant))
        };
        let step = step_of(&ops[0]).filter(|&first| ops.iter().all(|op| step_of(op) == Some(first)))?;
        Some((step, ops))
    }

    fn plan(&self, ranges: &mut dyn FnMut() -> std::rc::Rc<Ranges>, test: Value, stays: usize) -> Option<Plan> {
        let (module, header) = (self.module, self.shape.header);
        let by_sign =
            module.produced_by(test, &arith::SELECT).filter(|_| stays == 0).map(|op| module.first_operands::<3>(op));
        let (counter, relation, stop) = self.comparison(by_sign.map_or(test, |[_, rising, _]| rising), stays == 0)?;
        let position = module.arguments(header).iter().position(|&it| it == counter)?;
        let ((step, steps), ty) = (self.step(position)?, module.ty(counter));
        let is_unsigned = matches!(relation, Relation::Ult);
        let ends_at_stop = |&op: &Op| {
            module.is(op, &kern::RANGE_NEXT)
                && module.operand(op, 1) == stop
                && kern::is_unsigned(module, op) == is_unsigned
        };
        let inclusive = matches!(relation, Relation::Le | Relation::Ge);
        let plan = |way| Plan { stays, test, counter: position, stop, inclusive, step, way };
        if let Some([sign, _, falling]) = by_sign {
            let sign =
                module.produced_by(sign, &arith::CMPI).filter(|&op| arith::relation(module, op) == Relation::Gt)?;
            let is_range = relation == Relation::Lt
                && self.comparison(falling, true) == Some((counter, Relation::Gt, stop))
                && (Step::Variable(module.operand(sign, 0)), module.constant_int(module.operand(sign, 1)))
                    == (step, Some(0));
            return (is_range && steps.iter().all(ends_at_stop)).then(|| plan(Way::Either));
        }
        let mut known =
            |value| module.constant_int(value).map_or_else(|| self.range_before(&ranges(), value), Range::exact);
        let by = match step {
            Step::Constant(step) => Range::exact(step),
            Step::Variable(step) => known(step),
        };
        let is_exact = |op: &Op| ends_at_stop(op) || !is_unsigned && arith::never_wraps(module, *op);
        let stops = !inclusive && (matches!(step, Step::Constant(1 | -1)) || steps.iter().all(is_exact));
        let mut fits = || {
            let (least, most) = known(stop).unwrapped(Meaning::Add, by)?;
            Range::fitting(least, most, ty).filter(|_| !is_unsigned || known(stop).is_natural())
        };
        if !Ranges::tracks(ty) || !stops && fits().is_none() {
            return None;
        }
        let way = match relation {
            Relation::Lt | Relation::Le if by.least > 0 => Way::Up,
            Relation::Ult if by.least > 0 || steps.iter().all(ends_at_stop) => Way::UpUnsigned,
            Relation::Gt | Relation::Ge if by.most < 0 && by.least > Range::of_type(ty).least => {
                let entries = module
                    .incoming(header)
                    .into_iter()
                    .filter(|(op, _)| !self.shape.latches.contains(&module.block_of(*op)));
                let start = entries
                    .map(|(op, edge)| known(module.successor_arguments(op, edge)[position]))
                    .reduce(Range::join)?;
                let (least, most) = start.unwrapped(Meaning::Subtract, known(stop))?;
                Way::Down { from_start: Range::fitting(least, most + i128::from(inclusive), ty).is_some() }
            }
            _ => return None,
        };
        Some(plan(way))
    }
}

impl Plan {
    /// Makes the `scf.for` before `entry`, the jump into the loop, and leaves the header's branch as [`Form`] says.
    pub(super) fn prepare(&self, ir: &mut Rewriter, loops: &Loops, shape: &Loop, entry: Op) -> Form {
        let (header, branch) = (shape.header, last(ir, shape.header));
        let is_inside = |module: &Module, value| loops.contains(shape, module.defining_block(value));
        let computed = ir.ops(header).flat_map(|op| ir.results(op)).copied();
        let mut invariants: Vec<Value> =
            computed.filter(|&it| is_invariant(ir, it, &|it| is_inside(ir, it), 0)).collect();
        invariants.extend(if let Step::Variable(step) = self.step { Some(step) } else { None });
        invariants.into_iter().for_each(|value| move_before(ir, value, &is_inside, entry));

        let (old, start) = (ir.arguments(header)[self.counter], ir.successor_arguments(entry, 0)[self.counter]);
        let (op, item) = self.make_loop(ir.at(branch).set_position(keelback_ir::Position::Before(entry)), start);
        ir.inherit_name(item, old);

        // The old branch stays behind the new one if the counter's test is only a part of its condition.
        let leaves = 1 - self.stays;
        let (exit, passed) = (ir.successors(branch)[leaves], ir.successor_arguments(branch, leaves).to_vec());
        let exhausted = ir.block_after(header, &[]);
        cf::br(ir.at(branch).at_end(exhausted), exit, &passed);
        let is_whole = ir.operand(branch, 0) == self.test;
        let body = if is_whole { split_edge(ir, branch, self.stays) } else { ir.split_block(branch) };
        cf::cond_br(ir.at_end(header), self.test, (body, &[]), (exhausted, &[]));
        if is_whole {
            ir.erase(branch);
        }
        Form::Counted { op, counter: self.counter, item, exhausted }
    }

    /// Gives the loop, and the counter's value in its body.
    fn make_loop(&self, ir: &mut Rewriter, start: Value) -> (Op, Value) {
        let ty = ir.ty(start);
        let [zero, one, minus_one] = [0, 1, -1].map(|number| arith::int(ir, number, ty));
        let step = match self.step {
            Step::Constant(step) => arith::int(ir, step, ty),
            Step::Variable(step) => step,
        };
        let (mut bounds, base) = match self.way {
            Way::Up | Way::UpUnsigned => ([start, self.stop, step], start),
            Way::Down { from_start } => {
                let base = if from_start { start } else { minus_one };
                (
                    [[base, start], [base, self.stop], [zero, step]].map(|operands| folded(ir, &arith::SUBI, operands)),
                    base,
                )
            }
            Way::Either => {
                let (rises, below) = (arith::cmpi(ir, "sgt", step, zero), arith::cmpi(ir, "slt", start, self.stop));
                let sign = ir.create(&arith::SELECT, [rises, one, minus_one]);
                let (difference, runs) =
                    (ir.create(&arith::SUBI, [self.stop, start]), arith::cmpi(ir, "eq", rises, below));
                let [distance, size] = [difference, step].map(|value| ir.create(&arith::MULI, [value, sign]));
                ([zero, ir.create(&arith::SELECT, [runs, distance, zero]), size], sign)
            }
        };
        if self.inclusive {
            bounds[1] = folded(ir, &arith::ADDI, [bounds[1], one]);
        }
        let op = scf::new_for(ir, bounds, matches!(self.way, Way::UpUnsigned | Way::Either), &[]);
        let (body, variable) = (scf::body(ir, op), ir.arguments(scf::body(ir, op))[0]);
        let item = match self.way {
            Way::Up | Way::UpUnsigned => variable,
            Way::Down { .. } => ir.at_end(body).create(&arith::SUBI, [base, variable]),
            Way::Either => {
                let moved = ir.at_end(body).create(&arith::MULI, [variable, base]);
                ir.create(&arith::ADDI, [start, moved])
            }
        };
        (op, item)
    }
}
