//! The range of every integer in a function, from the launch facts, the branches that lead to it, and loops' bounds.

use keelback_dialects::{arith, cf, kern};
use keelback_ir::{Block, Definition, Dominance, Module, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

use super::range::{Range, Relation};
use super::transfer::{self, relation};
use super::{Facts, Position, Quantity, entry_argument};
use crate::analysis::{Loop, Loops};
use crate::{Analysis, Context};

/// The most branch conditions that are kept for one value, so that long chains of tests take linear time.
const MOST_CONDITIONS: usize = 24;
/// How many ops back from a use the conditions that hold there are applied.
const LOOK_BACK: u32 = 2;
/// How often a loop is swept before its arguments are given up on.
const MOST_ROUNDS: usize = 5;

/// `left relation right`.
#[derive(Clone, Copy)]
struct Condition {
    left: Value,
    relation: Relation,
    right: Value,
}

type Conditions = SmallVec<[Condition; 4]>;

pub(super) struct Ranges {
    facts: Facts,
    dominance: Rc<Dominance>,
    /// Each block's place in reverse postorder.
    order: FxHashMap<Block, usize>,
    defined: FxHashMap<Value, Range>,
    /// By their left sides, each with the block from which on it holds.
    conditions: FxHashMap<Value, SmallVec<[(Block, Condition); 2]>>,
    /// For a loop's argument: which of its bounds the loop is known to move, and how many zeros it keeps.
    widened: FxHashMap<Value, (bool, bool, u32)>,
}

impl Analysis for Ranges {
    fn compute(module: &Module, function: Op, cx: &mut Context) -> Ranges {
        let (dominance, loops) = (cx.analysis::<Dominance>(module, function), cx.analysis::<Loops>(module, function));
        let facts = Facts::read(module, function).unwrap_or_default();
        let (defined, conditions, widened) = Default::default();
        let order = dominance.reverse_postorder().iter().copied().zip(0..).collect();
        let mut ranges = Ranges { facts, dominance: dominance.clone(), order, defined, conditions, widened };
        for &block in dominance.reverse_postorder() {
            if let (1, Some(from)) = (module.predecessors(block).len(), module.predecessors(block).next()) {
                let edge = usize::from(module.block_successors(from)[0] != block);
                for condition in module.last_op(from).map(|branch| along(module, branch, edge)).unwrap_or_default() {
                    let known = ranges.conditions.entry(condition.left).or_default();
                    known.extend((known.len() < MOST_CONDITIONS).then_some((block, condition)));
                }
            }
        }
        ranges.sweep(module, &loops, None, true);
        ranges
    }
}

/// What holds on one edge of a branch.
fn along(module: &Module, branch: Op, edge: usize) -> Conditions {
    let mut found = Conditions::new();
    if module.is(branch, &cf::COND_BR) {
        implied(module, module.operand(branch, 0), edge == 0, 8, &mut found);
    }
    found
}

fn implied(module: &Module, test: Value, holds: bool, depth: u32, found: &mut Conditions) {
    let Some(op) = module.producer(test).filter(|_| depth > 0 && found.len() < MOST_CONDITIONS) else { return };
    match (module.def(op).name, module.operands(op)) {
        ("arith.cmpi", &[left, right]) => {
            let relation = if holds { relation(module, op) } else { relation(module, op).negated() };
            let both = [(left, relation, right), (right, relation.mirrored(), left)];
            let variables = both.into_iter().filter(|(left, ..)| module.constant(*left).is_none());
            found.extend(variables.map(|(left, relation, right)| Condition { left, relation, right }));
        }
        (name @ ("arith.andi" | "arith.ori"), &[a, b]) if holds == (name == "arith.andi") => {
            implied(module, a, holds, depth - 1, found);
            implied(module, b, holds, depth - 1, found);
        }
        ("arith.xori", &[a, b]) if module.constant_int(b) == Some(-1) => implied(module, a, !holds, depth - 1, found),
        _ => {}
    }
}

pub(super) fn is_tracked(ty: Type) -> bool {
    matches!(ty, Type::Int(1..=64))
}

impl Ranges {
    pub(super) fn facts(&self) -> &Facts {
        &self.facts
    }

    /// What holds wherever the value is used.
    pub(super) fn of(&self, module: &Module, value: Value) -> Range {
        self.defined.get(&value).copied().unwrap_or_else(|| Range::of_type(module.ty(value)))
    }

    /// What holds inside `block`.
    pub(super) fn at(&self, module: &Module, value: Value, block: Block) -> Range {
        self.refined(module, value, block, LOOK_BACK)
    }

    /// What holds for one of the op's operands.
    pub(super) fn operand(&self, module: &Module, op: Op, position: usize) -> Range {
        self.at(module, module.operand(op, position), module.block_of(op))
    }

    fn holding(&self, value: Value, block: Block) -> impl Iterator<Item = Condition> {
        let known = self.conditions.get(&value).into_iter().flatten();
        known.filter(move |(from, _)| self.dominance.dominates(*from, block)).map(|(_, condition)| *condition)
    }

    fn refined(&self, module: &Module, value: Value, block: Block, depth: u32) -> Range {
        let mut range = self.of(module, value);
        if range.as_exact().is_some() || module.defining_block(value) == block {
            return range;
        }
        if let Some(op) = module.producer(value).filter(|&op| depth > 0 && transfer::is_arithmetic(module, op)) {
            range = range.meet(self.evaluate(module, op, block, depth - 1));
        }
        self.holding(value, block).fold(range, |range, Condition { relation, right, .. }| {
            let other = if depth == LOOK_BACK { self.refined(module, right, block, 0) } else { self.of(module, right) };
            range.such_that(relation, other)
        })
    }

    fn under(&self, module: &Module, value: Value, block: Block, conditions: &Conditions) -> Range {
        let about = conditions.iter().filter(|condition| condition.left == value);
        about.fold(self.at(module, value, block), |range, condition| {
            range.such_that(condition.relation, self.at(module, condition.right, block))
        })
    }

    /// `value` as another value plus a constant, where that sum does not wrap around.
    pub(super) fn split_constant(&self, module: &Module, value: Value) -> (Value, i128) {
        let split = || {
            let op = module.producer(value).filter(|&op| module.is(op, &arith::ADDI) || module.is(op, &arith::SUBI))?;
            let [base, constant] = module.first_operands(op);
            let constant =
                i128::from(module.constant_int(constant)?) * if module.is(op, &arith::ADDI) { 1 } else { -1 };
            let (least, most) = self.refined(module, base, module.block_of(op), 0).bounds();
            Range::fitting(least + constant, most + constant, module.ty(value)).map(|_| (base, constant))
        };
        split().unwrap_or((value, 0))
    }

    /// The least that `a - b` can be in `block`, if a branch has compared the two.
    pub(super) fn least_difference(&self, module: &Module, a: Value, b: Value, block: Block) -> Option<i128> {
        let ((a_base, a_plus), (b_base, b_plus)) = (self.split_constant(module, a), self.split_constant(module, b));
        let about = |value, plus: i128| self.holding(value, block).map(move |condition| (condition, plus));
        let bounds = about(a, 0).chain(about(a_base, a_plus)).filter_map(|(condition, plus)| {
            let (right, right_plus) = self.split_constant(module, condition.right);
            let gap = [Relation::Ge, Relation::Gt].iter().position(|relation| *relation == condition.relation)?;
            (right == b_base).then_some(gap as i128 + plus + right_plus - b_plus)
        });
        bounds.max()
    }

    fn evaluate(&self, module: &Module, op: Op, block: Block, depth: u32) -> Range {
        let all = Range::of_type(module.ty(module.result(op)));
        if module.is(op, &arith::SELECT) {
            let [test, then, otherwise] = module.first_operands(op);
            let side = |value, holds| {
                let mut conditions = Conditions::new();
                implied(module, test, holds, 4, &mut conditions);
                self.under(module, value, block, &conditions)
            };
            return match self.at(module, test, block).as_exact() {
                Some(0) => side(otherwise, false),
                Some(_) => side(then, true),
                None => side(then, true).join(side(otherwise, false)),
            };
        }
        let operands = module.operands(op);
        if operands.is_empty() || !operands.iter().all(|&operand| is_tracked(module.ty(operand))) {
            return self.of_launch(module, op).or_else(|| transfer::result(module, op, &[])).unwrap_or(all);
        }
        let known: SmallVec<[Range; 3]> = operands.iter().map(|&it| self.refined(module, it, block, depth)).collect();
        let range = transfer::result(module, op, &known).unwrap_or(all);
        if module.is(op, &arith::SUBI)
            && let Some(least) = self.least_difference(module, operands[0], operands[1], block)
            && known[0].bounds().1 - known[1].bounds().0 <= all.bounds().1
            && least >= all.bounds().0
        {
            return range.clamp(least, known[0].bounds().1 - known[1].bounds().0);
        }
        range
    }

    fn of_launch(&self, module: &Module, op: Op) -> Option<Range> {
        if let Some(position) = Position::of(module, op) {
            let below = |size: Range| Range::new(0, size.most - 1);
            return Some(match position {
                Position::Thread(axis) => below(self.facts.range(Quantity::Block(axis))),
                Position::Block(axis) => below(self.facts.range(Quantity::Grid(axis))),
                Position::BlockSize(axis) => self.facts.range(Quantity::Block(axis)),
                Position::GridSize(axis) => self.facts.range(Quantity::Grid(axis)),
            });
        }
        let measure = match () {
            _ if module.is(op, &kern::DIM) => Quantity::Extent,
            _ if module.is(op, &kern::STRIDE) => Quantity::Stride,
            _ => return None,
        };
        let argument = entry_argument(module, module.operand(op, 0)).unwrap_or(usize::MAX);
        Some(self.facts.range(measure(argument, module.int_attr(op, "axis")? as usize)))
    }

    /// Visits the blocks of a loop, or of the function. Only the `last` sweep must be as tight as it can be.
    fn sweep(&mut self, module: &Module, loops: &Loops, within: Option<&Loop>, last: bool) {
        let (dominance, header) = (self.dominance.clone(), within.map(|within| within.header));
        for &block in within.map_or(dominance.reverse_postorder(), |within| &within.blocks) {
            match loops.around(block).next() {
                Some(inner) if Some(inner.header) != header => {
                    if inner.header == block && loops.parent(inner).map(|parent| parent.header) == header {
                        self.solve(module, loops, inner, last);
                    }
                }
                _ => self.visit(module, block, Some(block) != header),
            }
        }
    }

    fn visit(&mut self, module: &Module, block: Block, with_arguments: bool) {
        if with_arguments && !module.arguments(block).is_empty() {
            let ranges = self.received(module, block, |_| true);
            // In a cycle with several ways in, what comes round has not been worked out yet.
            let is_settled = module.predecessors(block).all(|from| self.order.get(&from) < self.order.get(&block));
            self.defined.extend(ranges.into_iter().filter(|_| is_settled));
        }
        for op in module.ops(block) {
            if let &[result] = module.results(op)
                && is_tracked(module.ty(result))
            {
                self.defined.insert(result, self.evaluate(module, op, block, LOOK_BACK));
            }
        }
    }

    /// What the block's integer arguments receive from the predecessors that `from` accepts.
    fn received(&self, module: &Module, block: Block, from: impl Fn(Block) -> bool) -> Vec<(Value, Range)> {
        let is_wanted =
            |&(op, _): &(Op, usize)| self.dominance.is_reachable(module.block_of(op)) && from(module.block_of(op));
        let edges: Vec<_> = module
            .incoming(block)
            .into_iter()
            .filter(is_wanted)
            .map(|(op, edge)| (op, edge, along(module, op, edge)))
            .collect();
        let arguments = module.arguments(block).iter().enumerate().filter(|(_, it)| is_tracked(module.ty(**it)));
        let range = |(position, &argument): (usize, &Value)| {
            let all = Range::of_type(module.ty(argument));
            let passed =
                edges.iter().map(|(op, edge, conditions)| match module.successor_arguments(*op, *edge).get(position) {
                    Some(&value) if module.def(*op).registered => {
                        self.under(module, value, module.block_of(*op), conditions)
                    }
                    _ => all,
                });
            let promised = match module.definition(argument) {
                Definition::Argument(block) if module.is_entry(block) => {
                    all.meet(self.facts.range(Quantity::Value(position)))
                }
                _ => all,
            };
            (argument, passed.reduce(Range::join).unwrap_or(promised))
        };
        arguments.map(range).collect()
    }

    /// Guesses that the header's arguments keep their first bounds, drops each bound that the body breaks, and then
    /// takes the bounds that the body gives back.
    fn solve(&mut self, module: &Module, loops: &Loops, inner: &Loop, last: bool) {
        let first = self.received(module, inner.header, |from| !inner.latches.contains(&from));
        for round in 1.. {
            for &(argument, first) in &first {
                let all = Range::of_type(module.ty(argument));
                let (down, up, zeros) = *self.widened.entry(argument).or_insert((false, false, 63));
                let (least, most) = (if down { all } else { first }.least, if up { all } else { first }.most);
                let guess = Range::new(least, most).with_zeros(first.zeros.min(zeros));
                self.defined.insert(argument, if round > MOST_ROUNDS { all } else { guess });
            }
            self.sweep(module, loops, Some(inner), false);
            let again = self.received(module, inner.header, |from| inner.latches.contains(&from));
            if round > MOST_ROUNDS || again.iter().all(|(argument, range)| range.lies_in(self.defined[argument])) {
                if last {
                    let both =
                        first.iter().zip(again).map(|((_, first), (argument, again))| (argument, first.join(again)));
                    self.defined.extend(both);
                    self.sweep(module, loops, Some(inner), true);
                }
                return;
            }
            for (argument, again) in again {
                let (guess, (down, up, zeros)) = (self.defined[&argument], self.widened[&argument]);
                // A value that loses zeros at one round and again at a later one will lose them all.
                let zeros = if round > 2 && again.zeros < guess.zeros { 0 } else { zeros.min(again.zeros) };
                self.widened
                    .insert(argument, (down || again.least < guess.least, up || again.most > guess.most, zeros));
            }
        }
    }
}
