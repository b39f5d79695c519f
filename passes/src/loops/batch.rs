use keelback_analysis::{Affine, Facts, Range, Ranges, UnderlyingObject, cost};
use keelback_dialects::{arith, kern, scf};
use keelback_ir::{Declined, EffectKind, Induction, Match, Meaning, Module, Op, Result, Rewriter, Traits, Type, Value};

use super::reaches_local_array;
use crate::arithmetic::simplify_ranges;
use crate::generic::tidy;
use crate::transform::{
    is_innermost, is_kept_rolled, keep_rolled, loops_inner_first, unroll, unroll_fully, unroll_if, with_loop_ops,
};
use crate::{Context, Pass};

crate::pass! {
    /// Runs several iterations of an inner loop at once, so that their loads are in flight together or become one wide
    /// load. Indices that only grow are tested for wraparound once, before the loop. It needs the launch facts.
    pub struct BatchIterations: "batch-iterations" on Function {
        /// The most instructions, roughly, that one batch may come to.
        budget: u64 = 256,
    }
}

/// The most loads from device memory that a batch of over four iterations may have in flight.
const MOST_LOADS: u64 = 24;

/// How one loop is to be batched.
struct Batch {
    /// How many iterations a batch has, in each of the loops that go in front of the original.
    sizes: Vec<u64>,
    /// The wraps whose index never falls from one iteration to the next.
    wraps: Vec<Op>,
    /// Whether it is known how many iterations the batches leave.
    knows_rest: bool,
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
        let Some(facts) = Facts::read(ir, function) else { return Ok(()) };
        with_loop_ops(ir, cx, function, |ir, cx| {
            let (mut plans, mut batched) = (vec![], 0);
            for op in loops_inner_first(ir, function).into_iter().filter(|&op| is_innermost(ir, op)) {
                plans.push((op, self.plan(ir, &cx.analysis(ir, function), op)));
            }
            for (op, batch) in plans {
                match batch.and_then(|batch| batch.apply(ir, cx, op)) {
                    Ok(()) => batched += 1,
                    Err(why) => {
                        cx.remark(ir.loc(op), || format!("this loop runs one iteration at a time, because {why}"));
                        if facts.hot.is_none() && gains_little_by_unrolling(ir, op) {
                            keep_rolled(ir, op);
                        }
                    }
                }
            }
            cx.count("loops batched", batched);
            if batched > 0 {
                tidy(ir, function, cx)?;
                simplify_ranges(ir, function, cx)?;
            }
            Ok(())
        })
    }
}

/// A launch waits for the variant that is not hot, and ptxas would spend most of that time unrolling such a loop.
fn gains_little_by_unrolling(module: &Module, op: Op) -> bool {
    let ops = module.walk(op);
    let on_floats = ops.iter().filter(|&&op| module.results(op).iter().any(|&result| module.ty(result).is_float()));
    on_floats.map(|&op| module.cost(op)).sum::<u64>() >= 6
        && !ops.iter().any(|&op| module.has(op, Traits::CONVERGENT))
        && !reaches_local_array(module, op)
}

impl BatchIterations {
    fn plan(&self, module: &Module, affine: &Affine, op: Op) -> Result<Batch, Declined> {
        let (induction, count) =
            module.induction(op).zip(affine.trip_count(module, op)).ok_or("it counts towards no bound")?;
        let (ranges, ops) = (affine.ranges(), module.walk(op));
        if ops.iter().any(|&op| module.has(op, Traits::CONVERGENT)) {
            return Err("it waits for other threads".into());
        }
        let is_hot = ranges.facts().hot.is_some();
        let counts = |&op: &Op| module.has(op, Traits::READS) || is_hot && module.is(op, &kern::STORE);
        if !ops.iter().any(counts) || is_kept_rolled(module, op) {
            return Err("it loads nothing, or is the rest of a longer loop".into());
        }
        if reaches_local_array(module, op) {
            return Err("it uses a local array, for which LLVM may unroll it whole".into());
        }
        if !is_hot && ops.iter().any(|&op| cost::is_slow(module, op)) {
            return Err("copies of its divisions or library calls would delay the first launch".into());
        }
        let [lower, upper, step] = [0, 1, 2].map(|position| ranges.operand(module, op, position));
        let length = match () {
            _ if count.exact().is_some() => Length::Exact,
            _ if step.as_exact().is_none() => Length::Unknown,
            _ if upper.as_exact().is_some() => Length::Near,
            _ if is_hot && upper.lies_in(Range::new(-Facts::SMALL, Facts::SMALL)) => Length::Given,
            _ if is_hot => Length::Read,
            _ => Length::Unknown,
        };
        let size =
            self.size(module, op, count.most, length).ok_or("its body is too large, or its iterations are too few")?;
        // One that starts below zero, as in `x[k - 1]`, would fail the test and so keep every iteration out of the batches.
        let rising = Rising { module, ranges, op, induction };
        let is_rising_wrap = |&wrap: &Op| {
            module.is(wrap, &kern::WRAP)
                && rising.never_falls(module.operand(wrap, 0), 6)
                && rising.first_range(module.operand(wrap, 0), lower).most >= 0
        };
        let wraps: Vec<Op> = ops.into_iter().filter(is_rising_wrap).collect();
        let knows_rest = length == Length::Exact && wraps.is_empty();
        // Each iteration that runs alone waits for memory as long as a whole batch does.
        let has_pairs = !knows_rest && (size > 4 || size == 4 && length == Length::Near);
        let has_fours = size == 16 && length == Length::Read;
        let sizes = [size].into_iter().chain(has_fours.then_some(4)).chain(has_pairs.then_some(2)).collect();
        Ok(Batch { sizes, wraps, knows_rest })
    }

    /// How many iterations a batch is to have.
    fn size(&self, module: &Module, op: Op, most_trips: u64, length: Length) -> Option<u64> {
        let (size, mut reads) = (cost::size(module, op), module.effects_within(op));
        reads.retain(|it| it.kind == EffectKind::Read && !UnderlyingObject::of_effect(module, it).is_shared(module));
        let most = match length {
            // The loads behind an early exit wait for its test, so more copies would only save some counting.
            _ if scf::early_exit(module, op).is_some() => 4,
            Length::Exact => 16,
            Length::Near => 8,
            Length::Given if size <= 8 => 8,
            Length::Read if size <= 8 && reads.len() == 1 => 16,
            _ => 4,
        };
        let is_long = |copies: u64| copies * reads.len() as u64 <= MOST_LOADS && most_trips >= 4 * copies;
        let fits = |&copies: &u64| copies <= most && copies * size <= self.budget && (copies <= 4 || is_long(copies));
        [16, 8, 4, 2].into_iter().filter(fits).find(|&copies| most_trips >= copies)
    }
}

/// Finds the values of a counted loop that grow with its induction variable.
struct Rising<'a> {
    module: &'a Module,
    ranges: &'a Ranges,
    op: Op,
    induction: Induction,
}

impl Rising<'_> {
    fn known(&self, value: Value) -> Range {
        self.ranges.at(self.module, value, scf::body(self.module, self.op))
    }

    fn unwrapped(&self, op: Op, [a, b]: [Range; 2]) -> Option<Range> {
        let (least, most) = a.unwrapped(self.module.meaning(op)?, b)?;
        Range::fitting(least, most, Type::I64)
    }

    fn never_falls(&self, value: Value, depth: u32) -> bool {
        let (module, is_invariant) = (self.module, |value| !self.module.is_defined_in(value, self.op));
        if value == self.induction.variable || is_invariant(value) {
            return true;
        }
        let Some(op) = module.producer(value).filter(|_| depth > 0) else { return false };
        let &[a, b] = module.operands(op) else { return false };
        let rises = |value| self.never_falls(value, depth - 1);
        let is_factor = |value| is_invariant(value) && self.known(value).is_natural();
        let keeps_order = match module.meaning(op) {
            Some(Meaning::Add) => rises(a) && rises(b),
            Some(Meaning::Subtract) => rises(a) && is_invariant(b),
            Some(Meaning::Multiply) => rises(a) && is_factor(b) || is_factor(a) && rises(b),
            _ => false,
        };
        keeps_order && self.unwrapped(op, [a, b].map(|it| self.known(it))).is_some()
    }

    /// Where a value that [never falls](Rising::never_falls) lies if the induction variable lies in `lower`.
    fn first_range(&self, value: Value, lower: Range) -> Range {
        let Some(op) = self.module.producer(value).filter(|_| self.module.is_defined_in(value, self.op)) else {
            return if value == self.induction.variable { lower } else { self.known(value) };
        };
        self.unwrapped(op, self.module.first_operands(op).map(|it| self.first_range(it, lower))).unwrap_or(Range::ANY)
    }
}

/// Makes what a value that [never falls](Rising::never_falls) is in the loop's first iteration.
fn first_value(ir: &mut Rewriter, op: Op, value: Value) -> Value {
    match ir.producer(value) {
        _ if !ir.is_defined_in(value, op) => value,
        Some(producer) => {
            let operands = ir.first_operands::<2>(producer).map(|operand| first_value(ir, op, operand));
            ir.create(ir.def(producer), operands)
        }
        None => ir.operand(op, 0),
    }
}

impl Batch {
    fn apply(&self, ir: &mut Rewriter, cx: &mut Context, op: Op) -> Match {
        ir.at(op);
        let is_natural = |ir: &mut Rewriter, wrap| {
            let (index, zero) = (first_value(ir, op, ir.operand(wrap, 0)), arith::int(ir, 0, Type::I64));
            arith::cmpi(ir, "sge", index, zero)
        };
        let tests: Vec<Value> = self.wraps.iter().map(|&wrap| is_natural(ir, wrap)).collect();
        let all_natural = tests.into_iter().reduce(|a, b| ir.create(&arith::ANDI, [a, b]));
        for (number, &size) in self.sizes.iter().enumerate() {
            let unrolled = match all_natural {
                Some(condition) => unroll_if(ir, cx, op, size, condition),
                None => unroll(ir, cx, op, size),
            };
            let unrolled = match unrolled {
                Err(_) if number > 0 => break,
                outcome => outcome?,
            };
            keep_rolled(ir, unrolled.main);
            for (copy, &wrap) in unrolled.copies.iter().flat_map(|copy| self.wraps.iter().map(move |wrap| (copy, wrap)))
            {
                let (wrapped, index) = (copy.value(ir.result(wrap)), copy.value(ir.operand(wrap, 0)));
                ir.replace_all_uses(wrapped, index);
            }
            if unrolled.rest.is_none() {
                return Ok(());
            }
        }
        if !self.knows_rest || unroll_fully(ir, cx, op).is_err() {
            keep_rolled(ir, op);
        }
        Ok(())
    }
}
