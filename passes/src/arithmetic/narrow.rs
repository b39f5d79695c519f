use keelback_analysis::{Facts, Range, Ranges, UnderlyingObject, element};
use keelback_dialects::arith::{low_half, without_wrapping};
use keelback_dialects::kern::{is_unsigned, plain_step};
use keelback_dialects::{arith, kern, math};
use keelback_ir::{Block, Definition, Meaning, Module, Op, OpDef, Result, Rewriter, Traits, Type, Use, Value, decline};
use rustc_hash::FxHashSet;

use crate::{Context, Pass};

crate::pass! {
    /// Computes in 32 bits each 64-bit integer that always fits them, or whose upper half nothing reads. An index into
    /// an array that the launch facts call small is such a value. It runs only with launch facts.
    pub struct NarrowIntegers: "narrow-integers" on Function;
}

impl Pass for NarrowIntegers {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if Facts::read(ir, function).is_none() {
            return Ok(());
        }
        narrow_distances(ir, function, cx);
        let (ranges, blocks) = (cx.analysis::<Ranges>(ir, function), ir.reverse_postorder(ir.regions(function)[0]));
        let plan = Plan::new(ir, &ranges, &blocks);
        let ops = blocks.iter().flat_map(|&block| ir.ops(block));
        let changes: Vec<(Op, bool)> = ops.filter_map(|op| Some((op, plan.narrows(op)?))).collect();
        let arguments = blocks.iter().flat_map(|&block| ir.arguments(block));
        let arguments: Vec<Value> = arguments.copied().filter(|argument| plan.narrow.contains(argument)).collect();
        for op in blocks.iter().flat_map(|&block| ir.ops(block)).filter(|&op| element(ir, op).is_some()) {
            if !plan.is_small(op) && kern::indices(ir, op).iter().any(|&index| !plan.fits(index)) {
                cx.remark(ir.loc(op), || {
                    "this index stays 64-bit, because the array may have over 2**30 elements".into()
                });
            }
        }
        // Each change relies on the others, so they are one step.
        _ = ir.attempt("narrow-integers", function, |ir| {
            if changes.is_empty() && arguments.is_empty() {
                return decline("no 64-bit integer is known to fit 32 bits");
            }
            arguments.iter().for_each(|&argument| narrow_argument(ir, argument));
            changes.iter().for_each(|&(op, exact)| narrow_op(ir, op, exact));
            arguments.iter().for_each(|&argument| narrow_edges(ir, argument));
            cx.count("ops narrowed", changes.len());
            Ok(())
        });
        Ok(())
    }
}

/// `abs(a - b)` of two 32-bit integers fits 32 bits as unsigned, though their difference does not.
fn narrow_distances(ir: &mut Rewriter, function: Op, cx: &mut Context) {
    let ranges = cx.analysis::<Ranges>(ir, function);
    let is_distance = |&op: &Op| {
        let fits = |op, position| ranges.operand(ir, op, position).lies_in(Range::I32);
        let difference = ir.produced_by(ir.operand(op, 0), &arith::SUBI).filter(|_| ir.ty(ir.result(op)) == Type::I64);
        difference.is_some_and(|difference| fits(difference, 0) && fits(difference, 1) && !fits(op, 0))
    };
    for op in ir.find_all(function, &math::ABSI).into_iter().filter(is_distance).collect::<Vec<_>>() {
        _ = ir.attempt("narrow-distance", op, |ir| {
            let difference = ir.producer(ir.operand(op, 0)).ok_or("it is no difference")?;
            let ends = ir.first_operands::<2>(difference).map(|end| low_half(ir, end));
            let ends = [&arith::MAXSI, &arith::MINSI].map(|def| ir.create(def, ends));
            let distance = ir.create(&arith::SUBI, ends);
            let wide = ir.build(&arith::EXTUI).operands([distance]).result(Type::I64).value();
            ir.replace(op, [wide])
        });
    }
}

struct Plan<'a> {
    module: &'a Module,
    ranges: &'a Ranges,
    /// The values whose lower half is made from the lower halves of their inputs, and is all that is needed.
    narrow: FxHashSet<Value>,
}

impl<'a> Plan<'a> {
    /// Takes every such value to be narrow, until one of its uses shows that it is not.
    fn new(module: &'a Module, ranges: &'a Ranges, blocks: &[Block]) -> Plan<'a> {
        let mut plan = Plan { module, ranges, narrow: FxHashSet::default() };
        let has_plain_edges = |block| module.incoming(block).iter().all(|(op, _)| module.def(*op).registered);
        let inner = blocks.iter().skip(1).filter(|&&block| has_plain_edges(block));
        let results = blocks.iter().flat_map(|&block| module.ops(block)).filter(|&op| plan.is_modular(op));
        let values =
            inner.flat_map(|&block| module.arguments(block)).copied().chain(results.map(|op| module.result(op)));
        let mut waiting: Vec<Value> = values.filter(|&value| module.ty(value) == Type::I64).collect();
        plan.narrow = waiting.iter().copied().collect();
        waiting.retain(|&value| !plan.fits(value) && !module.uses(value).iter().all(|&used| plan.reads_low_half(used)));
        while let Some(wide) = waiting.pop() {
            if !plan.narrow.remove(&wide) {
                continue;
            }
            let inputs = match module.definition(wide) {
                Definition::Result(op) => module.operands(op).to_vec(),
                Definition::Argument(_) => edges_to(module, wide).map(|(op, at)| module.operand(op, at)).collect(),
            };
            waiting.extend(inputs.into_iter().filter(|&input| !plan.fits(input)));
        }
        plan
    }

    fn fits(&self, value: Value) -> bool {
        self.ranges.of(self.module, value).lies_in(Range::I32)
    }

    fn is_short_shift(&self, op: Op) -> bool {
        self.ranges.operand(self.module, op, 1).lies_in(Range::new(0, 31))
    }

    fn is_modular(&self, op: Op) -> bool {
        use Meaning::*;
        let (module, known) = (self.module, |position| self.ranges.operand(self.module, op, position));
        match module.meaning(op) {
            Some(Add | Subtract | Multiply | And | Or | Xor | Select) => true,
            Some(ShiftLeft) => self.is_short_shift(op),
            _ => module.is(op, &kern::RANGE_NEXT) && plain_step(module, op, [0, 1, 2].map(known)).is_some(),
        }
    }

    fn is_small(&self, access: Op) -> bool {
        let item = kern::array_of(self.module, access).item_size();
        UnderlyingObject::accessed_by(self.module, access).is_small(self.ranges.facts(), item)
    }

    /// An index that is out of bounds has no meaning, so one into a small array fits 32 bits.
    fn is_small_index(&self, Use { op, position }: Use) -> bool {
        element(self.module, op).is_some()
            && (1..=kern::indices(self.module, op).len()).contains(&(position as usize))
            && self.is_small(op)
    }

    fn reads_low_half(&self, used: Use) -> bool {
        let (module, op) = (self.module, used.op);
        match module.meaning(op) {
            _ if module.has(op, Traits::TERMINATOR) => {
                module.forwarded_to(used).is_some_and(|to| self.narrow.contains(&to))
            }
            Some(Meaning::Truncate) => module.ty(module.result(op)).bits() <= Some(32),
            _ if module.is(op, &kern::WRAP) => {
                used.position == 0 && module.uses(module.result(op)).iter().all(|&it| self.is_small_index(it))
            }
            _ => self.is_small_index(used) || module.results(op).first().is_some_and(|it| self.narrow.contains(it)),
        }
    }

    /// Whether the op is to be done in 32 bits, and if so, whether it is known not to wrap around there.
    fn narrows(&self, op: Op) -> Option<bool> {
        let (module, meaning) = (self.module, self.module.meaning(op));
        let (&[result], Some(&last)) = (module.results(op), module.operands(op).last()) else { return None };
        if module.ty(last) != Type::I64 {
            return None;
        }
        let known = |position| self.ranges.operand(module, op, position);
        let all_in = |range| (0..module.operands(op).len()).all(|position| known(position).lies_in(range));
        let natural = Range::new(0, i32::MAX.into());
        let is = |defs: &[&OpDef]| defs.contains(&module.def(op));
        let narrows = match () {
            _ if self.narrow.contains(&result) => {
                let adds =
                    is(&[&kern::RANGE_NEXT]) || meaning.and_then(|it| known(0).unwrapped(it, known(1))).is_some();
                return Some(adds && self.fits(result) && all_in(Range::I32));
            }
            _ if is(&[&arith::CMPI, &arith::SITOFP, &arith::MINSI, &arith::MAXSI]) => all_in(Range::I32),
            _ if is(&[&arith::UITOFP, &arith::DIVUI, &arith::REMUI, &arith::MINUI, &arith::MAXUI]) => all_in(natural),
            _ if is(&[&arith::SHRSI]) => all_in(Range::I32) && self.is_short_shift(op),
            _ if is(&[&arith::SHRUI]) => all_in(natural) && self.is_short_shift(op),
            _ if is(&[&kern::FLOORDIV, &kern::MOD]) && is_unsigned(module, op) => all_in(natural),
            _ if is(&[&kern::FLOORDIV, &kern::MOD, &math::ABSI]) => {
                all_in(Range::I32) && known(0).least > i32::MIN.into()
            }
            _ => false,
        };
        narrows.then_some(false)
    }
}

/// Each branch that passes a value to the block argument, and that value's position among all its operands.
fn edges_to(module: &Module, argument: Value) -> impl Iterator<Item = (Op, usize)> {
    let block = module.defining_block(argument);
    let position = module.arguments(block).iter().position(|&it| it == argument).unwrap_or_default();
    module.incoming(block).into_iter().map(move |(op, edge)| {
        let earlier: usize = (0..edge).map(|edge| module.successor_arguments(op, edge).len()).sum();
        (op, module.operands(op).len() + earlier + position)
    })
}

fn widen(ir: &mut Rewriter, value: Value) -> Value {
    ir.build(&arith::EXTSI).operands([value]).result(Type::I64).value()
}

fn narrow_argument(ir: &mut Rewriter, argument: Value) {
    let (uses, block) = (ir.uses(argument).to_vec(), ir.defining_block(argument));
    ir.set_type(argument, Type::I32);
    let first = ir.ops(block).next().expect("a block has a terminator");
    let wide = widen(ir.at(first), argument);
    for used in uses {
        ir.set_operand(used.op, used.position as usize, wide);
    }
}

fn narrow_edges(ir: &mut Rewriter, argument: Value) {
    for (branch, position) in edges_to(ir, argument).collect::<Vec<_>>() {
        let passed = ir.operand(branch, position);
        let narrow = low_half(ir.at(branch), passed);
        ir.set_operand(branch, position, narrow);
    }
}

fn narrow_op(ir: &mut Rewriter, op: Op, exact: bool) {
    let (mut def, ty, mut operands) = (ir.def(op), ir.ty(ir.result(op)), ir.operands(op).to_vec());
    let unsigned = is_unsigned(ir, op) && def != &kern::RANGE_NEXT;
    if def == &kern::RANGE_NEXT {
        def = &arith::ADDI;
        operands.remove(1);
    }
    // An op of another dialect need not take 32 bits, so the one of `arith` with its meaning stands in.
    let modular = [
        &arith::ADDI,
        &arith::SUBI,
        &arith::MULI,
        &arith::ANDI,
        &arith::ORI,
        &arith::XORI,
        &arith::SHLI,
        &arith::SELECT,
    ];
    def = modular.into_iter().find(|other| other.meaning() == def.meaning()).unwrap_or(def);
    ir.at(op);
    for operand in &mut operands[usize::from(def == &arith::SELECT)..] {
        *operand = low_half(ir, *operand);
    }
    if ty != Type::I64 {
        return ir.set_operands(op, &operands);
    }
    let narrow = match *operands {
        [lhs, rhs] if exact => without_wrapping(ir, def, [lhs, rhs]),
        _ => ir.build(def).operands(operands).flag("unsigned", unsigned).value(),
    };
    if ir.name(ir.result(op)).is_some() {
        ir.inherit_name(narrow, ir.result(op));
    }
    let (old, wide) = (ir.result(op), widen(ir, narrow));
    ir.replace_all_uses(old, wide);
    ir.erase(op);
}
