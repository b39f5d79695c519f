//! The range of every integer in a function, from the launch facts, the branches that lead to it, and loops' bounds.

use std::rc::Rc;

use keelback_dialects::arith::relation;
use keelback_dialects::{cf, kern, ub};
use keelback_ir::{Block, Dominance, Induction, Meaning, Module, Op, Range, Relation, Traits, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Coordinate, Facts, Loop, Loops, Quantity, parameter_position};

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

/// A way into a block, or out of a structured op.
struct Edge<'m> {
    from: Op,
    /// `None` if it is not known what the edge passes.
    passed: Option<&'m [Value]>,
    conditions: Conditions,
}

/// The bounds of each integer of a function, and a power of two that divides it. Ops say what they do to ranges with
/// [`OpDef::range`](keelback_ir::OpDef::range).
pub struct Ranges {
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

/// What holds if `test` has this value.
fn implied(module: &Module, guard: Option<(Value, bool)>, depth: u32) -> Conditions {
    let mut found = Conditions::new();
    guard.inspect(|&(test, holds)| add_implied(module, test, holds, depth, &mut found));
    found
}

fn add_implied(module: &Module, test: Value, holds: bool, depth: u32, found: &mut Conditions) {
    let Some(op) = module.producer(test).filter(|_| depth > 0 && found.len() < MOST_CONDITIONS) else { return };
    match (module.meaning(op), module.operands(op)) {
        (Some(Meaning::Compare), &[left, right]) if Ranges::tracks(module.ty(left)) => {
            let relation = if holds { relation(module, op) } else { relation(module, op).negated() };
            add_both_ways(module, Condition { left, relation, right }, found);
        }
        (Some(meaning @ (Meaning::And | Meaning::Or)), &[a, b]) if holds == (meaning == Meaning::And) => {
            add_implied(module, a, holds, depth - 1, found);
            add_implied(module, b, holds, depth - 1, found);
        }
        (Some(Meaning::Xor), &[a, b]) if module.constant_int(b) == Some(-1) => {
            add_implied(module, a, !holds, depth - 1, found)
        }
        _ => {}
    }
}

fn add_both_ways(module: &Module, condition: Condition, found: &mut Conditions) {
    let mirrored = Condition { left: condition.right, relation: condition.relation.mirrored(), right: condition.left };
    found.extend([condition, mirrored].into_iter().filter(|it| module.constant(it.left).is_none()));
}

fn branch_edge(module: &Module, (from, edge): (Op, usize)) -> Edge<'_> {
    let guard = module.is(from, &cf::COND_BR).then(|| (module.operand(from, 0), edge == 0));
    let passed = module.def(from).registered.then(|| module.successor_arguments(from, edge));
    Edge { from, passed, conditions: implied(module, guard, 8) }
}

impl Ranges {
    pub fn new(module: &Module, function: Op, dominance: Rc<Dominance>, loops: &Loops) -> Ranges {
        let facts = Facts::read(module, function).unwrap_or_default();
        let (defined, conditions, widened) = Default::default();
        let order = dominance.reverse_postorder().iter().copied().zip(0..).collect();
        let mut ranges = Ranges { facts, dominance: dominance.clone(), order, defined, conditions, widened };
        for &block in dominance.reverse_postorder() {
            if module.predecessors(block).len() == 1 {
                ranges.assume(block, branch_edge(module, module.incoming(block)[0]).conditions);
            }
            ranges.assume_inside(module, block);
        }
        ranges.sweep(module, loops, None, true);
        ranges
    }

    /// Whether values of the type have ranges.
    pub fn tracks(ty: Type) -> bool {
        matches!(ty, Type::Int(1..=64))
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// What holds wherever the value is used.
    pub fn of(&self, module: &Module, value: Value) -> Range {
        let known = self.defined.get(&value).copied().or_else(|| module.constant_int(value).map(Range::exact));
        known.unwrap_or_else(|| Range::of_type(module.ty(value)))
    }

    /// What holds inside `block`.
    pub fn at(&self, module: &Module, value: Value, block: Block) -> Range {
        self.refined(module, value, block, LOOK_BACK)
    }

    /// What holds for one of the op's operands.
    pub fn operand(&self, module: &Module, op: Op, position: usize) -> Range {
        self.at(module, module.operand(op, position), module.block_of(op))
    }

    /// The range of a thread's or block's index, or of the size of the block or grid.
    pub fn of_coordinate(&self, coordinate: Coordinate) -> Range {
        let below = |size: Range| Range::new(0, size.most - 1);
        match coordinate {
            Coordinate::Thread(axis) => below(self.facts.range(Quantity::Block(axis))),
            Coordinate::Block(axis) => below(self.facts.range(Quantity::Grid(axis))),
            Coordinate::BlockSize(axis) => self.facts.range(Quantity::Block(axis)),
            Coordinate::GridSize(axis) => self.facts.range(Quantity::Grid(axis)),
        }
    }

    /// The least that `a - b` can be in `block`, if a branch or a loop has compared the two.
    pub fn least_difference(&self, module: &Module, a: Value, b: Value, block: Block) -> Option<i128> {
        let ((a_base, a_plus), (b_base, b_plus)) = (self.split_constant(module, a), self.split_constant(module, b));
        let about = |value, plus: i128| self.holding(value, block).map(move |condition| (condition, plus));
        let bounds = about(a, 0).chain(about(a_base, a_plus)).filter_map(|(condition, plus)| {
            let (right, right_plus) = self.split_constant(module, condition.right);
            let gap = [Relation::Ge, Relation::Gt].iter().position(|relation| *relation == condition.relation)?;
            (right == b_base).then_some(gap as i128 + plus + right_plus - b_plus)
        });
        bounds.max()
    }

    fn assume(&mut self, block: Block, conditions: Conditions) {
        for condition in conditions {
            let known = self.conditions.entry(condition.left).or_default();
            known.extend((known.len() < MOST_CONDITIONS).then_some((block, condition)));
        }
    }

    /// Notes what holds in the regions of the block's structured ops.
    fn assume_inside(&mut self, module: &Module, block: Block) {
        for op in module.ops(block).filter(|&op| module.is_structured(op)) {
            let edges = module.region_edges(op);
            for inner in module.blocks_of(op) {
                let mut entries = edges.iter().filter(|edge| edge.to == Some(inner));
                let only = entries.next().filter(|_| entries.next().is_none());
                let mut conditions = implied(module, only.and_then(|edge| edge.guard), 8);
                if let Some(Induction { variable: left, lower, upper, unsigned: false, .. }) = module.induction(op) {
                    add_both_ways(module, Condition { left, relation: Relation::Lt, right: upper }, &mut conditions);
                    conditions.push(Condition { left, relation: Relation::Ge, right: lower });
                }
                self.assume(inner, conditions);
                self.assume_inside(module, inner);
            }
        }
    }

    fn holding(&self, value: Value, block: Block) -> impl Iterator<Item = Condition> {
        let known = self.conditions.get(&value).filter(|_| self.dominance.is_reachable(block)).into_iter().flatten();
        known.filter(move |(from, _)| self.dominance.dominates(*from, block)).map(|(_, condition)| *condition)
    }

    fn refined(&self, module: &Module, value: Value, block: Block, depth: u32) -> Range {
        let mut range = self.of(module, value);
        if range.as_exact().is_some() || module.defining_block(value) == block {
            return range;
        }
        if let Some(op) = module.producer(value).filter(|&op| depth > 0 && is_worth_another_look(module, op)) {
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
    fn split_constant(&self, module: &Module, value: Value) -> (Value, i128) {
        let split = || {
            let op = module.producer(value)?;
            let sign = [Meaning::Subtract, Meaning::Add].iter().position(|&it| Some(it) == module.meaning(op))?;
            let [base, constant] = module.first_operands(op);
            let constant = i128::from(module.constant_int(constant)?) * (2 * sign as i128 - 1);
            let (least, most) = self.refined(module, base, module.block_of(op), 0).bounds();
            Range::fitting(least + constant, most + constant, module.ty(value)).map(|_| (base, constant))
        };
        split().unwrap_or((value, 0))
    }

    fn evaluate(&self, module: &Module, op: Op, block: Block, depth: u32) -> Range {
        let (all, operands) = (Range::of_type(module.ty(module.result(op))), module.operands(op));
        if let (Some(Meaning::Select), &[test, then, otherwise]) = (module.meaning(op), operands) {
            let side = |value, holds| self.under(module, value, block, &implied(module, Some((test, holds)), 4));
            return match self.at(module, test, block).as_exact() {
                Some(0) => side(otherwise, false),
                Some(_) => side(then, true),
                None => side(then, true).join(side(otherwise, false)),
            };
        }
        if let Some(range) = self.of_launch(module, op) {
            return range;
        }
        let is_untracked = |&operand: &Value| module.ty(operand).is_int() && !Ranges::tracks(module.ty(operand));
        if operands.iter().any(is_untracked) || !module.def(op).declares_range() {
            return all;
        }
        let range_of =
            |&it: &Value| if module.ty(it).is_int() { self.refined(module, it, block, depth) } else { Range::ANY };
        let known: SmallVec<[Range; 3]> = operands.iter().map(range_of).collect();
        let range = module.result_range(op, &known).filter(|range| range.lies_in(all)).unwrap_or(all);
        if module.meaning(op) == Some(Meaning::Subtract)
            && let Some(least) = self.least_difference(module, operands[0], operands[1], block)
            && known[0].bounds().1 - known[1].bounds().0 <= all.bounds().1
            && least >= all.bounds().0
        {
            return range.clamp(least, known[0].bounds().1 - known[1].bounds().0);
        }
        range
    }

    fn of_launch(&self, module: &Module, op: Op) -> Option<Range> {
        let measure = match () {
            _ if module.is(op, &kern::DIM) => Quantity::Extent,
            _ if module.is(op, &kern::STRIDE) => Quantity::Stride,
            _ => return Coordinate::of(module, op).map(|coordinate| self.of_coordinate(coordinate)),
        };
        let argument = parameter_position(module, module.operand(op, 0)).unwrap_or(usize::MAX);
        Some(self.facts.range(measure(argument, module.int_attr(op, "axis")? as usize)))
    }

    /// Visits the blocks of a natural loop, or of the function. Only the `last` sweep must be as tight as it can be.
    fn sweep(&mut self, module: &Module, loops: &Loops, within: Option<&Loop>, last: bool) {
        let (dominance, header) = (self.dominance.clone(), within.map(|within| within.header));
        for &block in within.map_or(dominance.reverse_postorder(), |within| &within.blocks) {
            match loops.around(block).next() {
                _ if !self.order.contains_key(&block) => {}
                Some(inner) if Some(inner.header) != header => {
                    if inner.header == block && loops.parent(inner).map(|parent| parent.header) == header {
                        let edges = self.edges_into(module, block);
                        let (again, first): (Vec<_>, _) =
                            edges.into_iter().partition(|edge| inner.latches.contains(&module.block_of(edge.from)));
                        let sweep = |this: &mut Ranges, last| this.sweep(module, loops, Some(inner), last);
                        self.solve(module, module.arguments(block), [&first, &again], last, &sweep);
                    }
                }
                _ => {
                    // In a cycle with several ways in, what comes round has not been worked out yet.
                    let is_settled =
                        || module.predecessors(block).all(|from| self.order.get(&from) < self.order.get(&block));
                    if Some(block) != header && !module.arguments(block).is_empty() && is_settled() {
                        let received = self.received(module, module.arguments(block), &self.edges_into(module, block));
                        self.defined.extend(received);
                    }
                    self.visit(module, block, last);
                }
            }
        }
    }

    fn edges_into<'m>(&self, module: &'m Module, block: Block) -> Vec<Edge<'m>> {
        let reached =
            module.incoming(block).into_iter().filter(|&(op, _)| self.dominance.is_reachable(module.block_of(op)));
        reached.map(|edge| branch_edge(module, edge)).collect()
    }

    fn visit(&mut self, module: &Module, block: Block, last: bool) {
        for op in module.ops(block) {
            if module.is_structured(op) {
                self.visit_structured(module, op, last);
            } else if module.results(op).first().is_some_and(|&result| Ranges::tracks(module.ty(result))) {
                self.defined.insert(module.result(op), self.evaluate(module, op, block, LOOK_BACK));
            }
        }
    }

    fn visit_structured(&mut self, module: &Module, op: Op, last: bool) {
        let region_edges = module.region_edges(op);
        let into = |to: Option<Block>| {
            let edges = region_edges.iter().filter(|edge| edge.to == to);
            let inputs = edges.clone().next().map_or(&[][..], |edge| edge.inputs(module, op));
            let edge = |edge: &keelback_ir::RegionEdge| Edge {
                from: edge.from,
                passed: Some(edge.passed(module)),
                conditions: implied(module, edge.guard, 8),
            };
            (inputs, edges.filter(|_| !inputs.is_empty()).map(edge).collect::<Vec<Edge>>())
        };
        if let Some(induction) = module.induction(op).filter(|it| Ranges::tracks(module.ty(it.variable))) {
            self.defined.insert(induction.variable, self.of_induction(module, op, induction));
        }
        let header = module.entry_block(op).filter(|_| module.has(op, Traits::LOOP));
        let sweep = |this: &mut Ranges, last| {
            for block in module.blocks_of(op) {
                if Some(block) != header {
                    let (inputs, edges) = into(Some(block));
                    this.defined.extend(this.received(module, inputs, &edges));
                }
                this.visit(module, block, last);
            }
        };
        if header.is_some() {
            let (inputs, edges) = into(header);
            let (first, again): (Vec<_>, _) = edges.into_iter().partition(|edge| edge.from == op);
            self.solve(module, inputs, [&first, &again], last, &sweep);
        } else {
            sweep(self, last);
        }
        let (results, edges) = into(None);
        self.defined.extend(self.received(module, results, &edges));
    }

    fn of_induction(&self, module: &Module, op: Op, induction: Induction) -> Range {
        let [lower, upper, step] = induction.bounds().map(|bound| self.at(module, bound, module.block_of(op)));
        let all = Range::of_type(module.ty(induction.variable)).with_zeros(lower.zeros.min(step.zeros));
        match induction.unsigned {
            true if !upper.is_natural() => all,
            true => all.clamp(lower.least.max(0).into(), upper.bounds().1 - 1),
            false => all.clamp(lower.least.into(), upper.bounds().1 - 1),
        }
    }

    /// What the integers among `inputs` receive along the edges. Poison may be any value, so it adds none.
    fn received(&self, module: &Module, inputs: &[Value], edges: &[Edge]) -> Vec<(Value, Range)> {
        let range = |(position, &input): (usize, &Value)| {
            let all = Range::of_type(module.ty(input));
            let passed = |edge: &Edge| match edge.passed.and_then(|passed| passed.get(position)) {
                Some(&value) if ub::is_poison(module, value) => None,
                Some(&value) => Some(self.under(module, value, module.block_of(edge.from), &edge.conditions)),
                None => Some(all),
            };
            let promised = parameter_position(module, input).map(|at| all.meet(self.facts.range(Quantity::Value(at))));
            (input, edges.iter().filter_map(passed).reduce(Range::join).or(promised).unwrap_or(all))
        };
        inputs.iter().enumerate().filter(|(_, input)| Ranges::tracks(module.ty(**input))).map(range).collect()
    }

    /// Guesses that a loop's arguments keep their first bounds, drops each bound that the body breaks, and then takes
    /// the bounds that the body gives back.
    fn solve(
        &mut self,
        module: &Module,
        arguments: &[Value],
        [entries, back_edges]: [&[Edge]; 2],
        last: bool,
        sweep: &dyn Fn(&mut Ranges, bool),
    ) {
        let first = self.received(module, arguments, entries);
        if first.is_empty() {
            return sweep(self, last);
        }
        for round in 1.. {
            for &(argument, first) in &first {
                let all = Range::of_type(module.ty(argument));
                let (down, up, zeros) = *self.widened.entry(argument).or_insert((false, false, 63));
                let (least, most) = (if down { all } else { first }.least, if up { all } else { first }.most);
                let guess = Range::new(least, most).with_zeros(first.zeros.min(zeros));
                self.defined.insert(argument, if round > MOST_ROUNDS { all } else { guess });
            }
            sweep(self, false);
            let again = self.received(module, arguments, back_edges);
            if round > MOST_ROUNDS || again.iter().all(|(argument, range)| range.lies_in(self.defined[argument])) {
                if last {
                    let both =
                        first.iter().zip(again).map(|((_, first), (argument, again))| (argument, first.join(again)));
                    self.defined.extend(both);
                    sweep(self, true);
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

/// Whether looking at the op's operands again, where more is known of them, may tell more.
fn is_worth_another_look(module: &Module, op: Op) -> bool {
    use Meaning::*;
    matches!(module.meaning(op), Some(Add | Subtract | Multiply | SignExtend | ZeroExtend | Truncate))
        || module.is(op, &kern::WRAP)
}
