use keelback_dialects::{arith, cf, kern};
use keelback_ir::{Declined, Mapping, Module, Op, Result, Rewriter, Traits, Type, Value};

use super::counted::{Counted, Step, branch_of, entry_jump, innermost, is_kept_rolled, keep_rolled};
use super::gather::is_slow;
use super::memory::{Root, is_access};
use super::range::{Range, Relation};
use super::ranges::Ranges;
use super::transfer::unwrapped;
use super::unroll::{chain_copies, decide, redirect};
use super::{Facts, tidy, weight};
use crate::analysis::{Loop, Loops};
use crate::{Context, Pass};

crate::pass! {
    /// Runs several turns of an inner loop at once, so that their loads are in flight together or become one wide
    /// load. Indices that only grow are tested for wraparound once, before the loop. It needs the launch facts.
    pub struct BatchIterations: "batch-iterations" on Function {
        /// The most instructions, roughly, that one batch may come to.
        budget: u64 = 256,
    }
}

/// The most loads from device memory that a batch of over four turns may have in flight.
const MOST_LOADS: u64 = 24;

/// How one loop is to be batched.
struct Batch<'l> {
    counted: Counted<'l>,
    /// How many turns a batch has, in each of the loops that go in front of the original.
    sizes: Vec<u64>,
    /// The counter's least value, if it counts up.
    floor: Option<i64>,
    /// The wraps whose index never falls from one turn to the next.
    wraps: Vec<Op>,
    /// How many turns the batches leave, if that is known.
    left_over: Option<u64>,
}

/// What is known of how often a loop runs.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Exact,
    /// Its bound and step are constants.
    Near,
    /// Its bound comes from the launch of a hot kernel.
    Given,
    /// Its bound comes from the data of a hot kernel.
    Read,
    Unknown,
}

impl Pass for BatchIterations {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let loops = cx.analysis::<Loops>(ir, function);
        if loops.inner_first().is_empty() || Facts::read(ir, function).is_none() {
            return Ok(());
        }
        let (ranges, revision) = (cx.analysis::<Ranges>(ir, function), ir.revision());
        let plan = |shape| (shape, Counted::new(ir, shape).and_then(|counted| self.plan(ir, &ranges, counted)));
        for (shape, batch) in innermost(&loops).map(plan).collect::<Vec<_>>() {
            let branch = branch_of(ir, shape.header);
            match ir.attempt("batch-iterations", branch, |ir| batch.map(|batch| batch.apply(ir))) {
                Ok(()) => cx.count("loops batched", 1),
                Err(why) => {
                    cx.remark(ir.loc(branch), || format!("this loop runs one turn at a time, because {why}"));
                    if ranges.facts().hot.is_none() && gains_little_by_unrolling(ir, shape) {
                        shape.latches.iter().for_each(|&latch| keep_rolled(ir, branch_of(ir, latch)));
                    }
                }
            }
        }
        if ir.revision() == revision { Ok(()) } else { tidy(ir, function, cx) }
    }
}

/// A launch waits for the variant that is not hot, and ptxas would spend most of that time unrolling such a loop.
fn gains_little_by_unrolling(module: &Module, shape: &Loop) -> bool {
    let ops = || shape.blocks.iter().flat_map(|&block| module.ops(block));
    let is_local = |op| is_access(module, op) && matches!(Root::accessed_by(module, op), Root::Local(_));
    ops()
        .filter(|&op| module.results(op).iter().any(|&it| module.ty(it).is_float()))
        .map(|op| weight(module, op))
        .sum::<u64>()
        >= 6
        && !ops().any(|op| module.has(op, Traits::CONVERGENT) || is_local(op))
}

impl BatchIterations {
    fn plan<'l>(&self, module: &Module, ranges: &Ranges, counted: Counted<'l>) -> Result<Batch<'l>, Declined> {
        let (header, any) = (counted.shape.header, |test: &dyn Fn(Op) -> bool| counted.ops(module).any(test));
        if any(&|op| module.has(op, Traits::CONVERGENT)) {
            return Err("it waits for other threads".into());
        }
        if !any(&|op| module.is(op, &kern::LOAD)) || is_kept_rolled(module, counted.shape) {
            return Err("it loads nothing, or is the rest of a longer loop".into());
        }
        if counted.reaches_local_array(module) {
            return Err("it uses a local array, for which LLVM may unroll it whole".into());
        }
        let is_hot = ranges.facts().hot.is_some();
        if !is_hot && any(&|op| is_slow(module, op)) {
            return Err("copies of its divisions or library calls would delay the first launch".into());
        }
        let start = ranges.at(module, counted.start(module).ok_or("it has several starts")?, header);
        let stop = ranges.at(module, counted.stop, header);
        let step = match counted.step {
            Step::Constant(step) => Range::exact(step),
            Step::Variable(step) => ranges.at(module, step, header),
        };
        let rises = match counted.relation {
            Relation::Lt | Relation::Le if step.is_natural() => true,
            Relation::Gt | Relation::Ge if step.as_exact().is_some_and(|step| step < 0) => false,
            _ => return Err("its step may lead away from its bound".into()),
        };
        let distance = if rises { stop.bounds().1 - start.bounds().0 } else { start.bounds().1 - stop.bounds().0 };
        let trips = counted.trips(module, ranges);
        let most_trips = trips.map_or(distance / step.bounds().0.abs().max(1) + 1, i128::from);
        let length = match () {
            _ if trips.is_some() => Length::Exact,
            _ if stop.as_exact().is_some() && step.as_exact().is_some() => Length::Near,
            _ if is_hot && stop.lies_in(Range::new(-Facts::SMALL, Facts::SMALL)) && step.as_exact().is_some() => {
                Length::Given
            }
            _ if is_hot && step.as_exact().is_some() => Length::Read,
            _ => Length::Unknown,
        };
        let turns = self
            .turns(module, &counted, most_trips, length)
            .ok_or("its body is too large, or its turns are too few")?;
        let ((least, most), reach) = (step.bounds(), i128::from(turns));
        let (low, high) = (
            start.join(stop).bounds().0 - reach * most.abs(),
            start.join(stop).bounds().1 + reach * least.abs().max(most),
        );
        // A constant step upwards can do without a bound on `stop`; see `Batch::apply`.
        let is_safe = Range::fitting(low, high, Type::I64).is_some()
            || rises && step.as_exact().is_some_and(|step| step < 1 << 32);
        if !is_safe || module.ty(counted.counter) != Type::I64 {
            return Err("its counter may overflow".into());
        }
        // One that starts below zero, as in `x[k - 1]`, would fail the test and so keep every turn out of the batches.
        let is_rising_wrap = |&op: &Op| {
            module.is(op, &kern::WRAP)
                && never_falls(module, ranges, &counted, module.operand(op, 0), 6)
                && first_range(module, ranges, (&counted, start), module.operand(op, 0)).most >= 0
        };
        let wraps = counted.ops(module).filter(|_| rises).filter(is_rising_wrap).collect::<Vec<_>>();
        let left_over = trips.filter(|_| wraps.is_empty()).map(|trips| trips % turns);
        // Each turn that runs alone waits for memory as long as a whole batch does.
        let has_pairs = left_over.is_none() && (turns > 4 || turns == 4 && length == Length::Near);
        let has_fours = turns == 16 && length == Length::Read;
        let sizes = [turns].into_iter().chain(has_fours.then_some(4)).chain(has_pairs.then_some(2)).collect();
        Ok(Batch { sizes, floor: rises.then_some(start.least), wraps, left_over, counted })
    }

    fn turns(&self, module: &Module, counted: &Counted, most_trips: i128, length: Length) -> Option<u64> {
        let size: u64 = counted.ops(module).map(|op| weight(module, op)).sum();
        let is_far = |op| module.is(op, &kern::LOAD) && !Root::accessed_by(module, op).is_shared(module);
        let far_loads = counted.ops(module).filter(|&op| is_far(op)).count() as u64;
        let most = match length {
            Length::Exact => 16,
            Length::Near => 8,
            Length::Given if size <= 8 => 8,
            Length::Read if size <= 8 && far_loads == 1 => 16,
            _ => 4,
        };
        let is_long = |turns: u64| turns * far_loads <= MOST_LOADS && most_trips >= 4 * i128::from(turns);
        let fits = |&turns: &u64| turns <= most && turns * size <= self.budget && (turns <= 4 || is_long(turns));
        [16, 8, 4, 2].into_iter().filter(fits).find(|&turns| most_trips >= turns.into())
    }
}

fn never_falls(module: &Module, ranges: &Ranges, counted: &Counted, value: Value, depth: u32) -> bool {
    if value == counted.counter || counted.is_invariant(module, value) {
        return true;
    }
    let Some(op) = module.producer(value).filter(|_| depth > 0) else { return false };
    let &[a, b] = module.operands(op) else { return false };
    let (name, known) = (module.def(op).name, |value| ranges.at(module, value, counted.shape.header));
    let rises = |value| never_falls(module, ranges, counted, value, depth - 1);
    let is_factor = |value| counted.is_invariant(module, value) && known(value).is_natural();
    let keeps_order = match name {
        "arith.addi" => rises(a) && rises(b),
        "arith.subi" => rises(a) && counted.is_invariant(module, b),
        "arith.muli" => rises(a) && is_factor(b) || is_factor(a) && rises(b),
        _ => false,
    };
    let bounds =
        || unwrapped(name, known(a), known(b)).and_then(|(least, most)| Range::fitting(least, most, Type::I64));
    keeps_order && module.block_of(op) != counted.shape.header && bounds().is_some()
}

/// Where a value that [`never_falls`] lies in the first turn, if the counter then lies in `start`.
fn first_range(module: &Module, ranges: &Ranges, first @ (counted, start): (&Counted, Range), value: Value) -> Range {
    let Some(op) = module.producer(value).filter(|_| !counted.is_invariant(module, value)) else {
        return if value == counted.counter { start } else { ranges.at(module, value, counted.shape.header) };
    };
    let [a, b] = module.first_operands::<2>(op).map(|operand| first_range(module, ranges, first, operand));
    unwrapped(module.def(op).name, a, b)
        .and_then(|(least, most)| Range::fitting(least, most, Type::I64))
        .unwrap_or(Range::ANY)
}

impl Batch<'_> {
    fn apply(&self, ir: &mut Rewriter) {
        let (counted, header) = (&self.counted, self.counted.shape.header);
        let jump = entry_jump(ir, counted.shape);
        let (first, mut at_start) = (ir.successor_arguments(jump, 0).to_vec(), Mapping::default());
        at_start.map_value(counted.counter, first[counted.position]);
        let mut all_natural = arith::constant(ir.at(jump), true.into());
        for &wrap in &self.wraps {
            let (index, zero) = (self.first_value(ir, ir.operand(wrap, 0), &mut at_start), int(ir, 0));
            let natural = arith::cmpi(ir, "sge", index, zero);
            all_natural = ir.create(&arith::ANDI, [all_natural, natural]);
        }
        let step = match counted.step {
            Step::Constant(step) => int(ir, step),
            Step::Variable(step) => step,
        };
        let limits: Vec<Value> = self.sizes.iter().map(|&turns| self.limit(ir, step, turns)).collect();
        let mut onwards = (cf::cond_br(ir, all_natural, (header, &first), (header, &first)), 0);
        ir.erase(jump);
        for (&turns, limit) in self.sizes.iter().zip(limits) {
            onwards = self.add_loop(ir, onwards, turns, limit);
        }
        for &latch in &counted.shape.latches {
            keep_rolled(ir, branch_of(ir, latch));
        }
        if let Some(left) = self.left_over {
            chain_copies(ir, counted, vec![onwards], left, &[]);
            decide(ir, header, 1 - counted.stays);
        }
    }

    /// The bound that the counter passes if so many more turns will pass the loop's own test.
    fn limit(&self, ir: &mut Rewriter, step: Value, turns: u64) -> Value {
        let (counted, later_turns) = (&self.counted, int(ir, turns as i64 - 1));
        let (span, mut limit) = (ir.create(&arith::MULI, [step, later_turns]), counted.stop);
        if let (Step::Constant(step), Some(_)) = (counted.step, self.floor) {
            let least = int(ir, i64::MIN + step * (turns as i64 - 1));
            limit = ir.create(&arith::MAXSI, [limit, least]);
        }
        limit = ir.create(&arith::SUBI, [limit, span]);
        // This changes no answer, and lets the comparison fit as few bits as the counter does.
        let floor = self.floor.and_then(|floor| floor.checked_sub((counted.relation == Relation::Le).into()));
        floor.map(|floor| int(ir, floor)).map_or(limit, |floor| ir.create(&arith::MAXSI, [limit, floor]))
    }

    /// Puts a loop of batches on an edge that goes to the header, and returns the edge that leaves it.
    fn add_loop(&self, ir: &mut Rewriter, edge: (Op, usize), turns: u64, limit: Value) -> (Op, usize) {
        let (counted, header) = (&self.counted, self.counted.shape.header);
        let (before, types) = (ir.block_of(edge.0), ir.types(ir.arguments(header)));
        let batch = ir.block_after(before, &types);
        redirect(ir, &[edge], batch);
        let (carried, counter) = (ir.arguments(batch).to_vec(), ir.arguments(batch)[counted.position]);
        let passes = arith::cmpi(ir.at(edge.0).at_end(batch), counted.relation.name(), counter, limit);
        let branch = cf::cond_br(ir, passes, (header, &carried), (header, &carried));
        let (back_edges, last_counter) = chain_copies(ir, counted, vec![(branch, 0)], turns, &self.wraps);
        for (back, edge) in back_edges {
            let mut passed = ir.successor_arguments(back, edge).to_vec();
            // Written so that the range analysis sees what the counter is a multiple of, and where it ends.
            match counted.step {
                Step::Constant(step) => {
                    let stride = int(ir.at(back), step * turns as i64);
                    passed[counted.position] = ir.create(&arith::ADDI, [counter, stride]);
                }
                Step::Variable(step) if counted.relation == Relation::Lt => {
                    passed[counted.position] =
                        ir.at(back).create(&kern::RANGE_NEXT, [last_counter, counted.stop, step]);
                }
                Step::Variable(_) => {}
            }
            ir.set_successor(back, edge, batch, &passed);
            keep_rolled(ir, back);
        }
        (branch, 1)
    }

    /// What a value that [`never_falls`] is in the first turn.
    fn first_value(&self, ir: &mut Rewriter, value: Value, at_start: &mut Mapping) -> Value {
        let Some(op) = ir.producer(value).filter(|_| !self.counted.is_invariant(ir, value)) else {
            return at_start.value(value);
        };
        let operands = ir.first_operands::<2>(op).map(|operand| self.first_value(ir, operand, at_start));
        ir.create(ir.def(op), operands)
    }
}

fn int(ir: &mut Rewriter, value: i64) -> Value {
    arith::int(ir, value, Type::I64)
}
