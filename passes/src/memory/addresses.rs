use keelback_analysis::cost::WIDEST;
use keelback_analysis::{Affine, Atom, Facts, Linear, Loops, Quantity, Terms, UnderlyingObject, element};
use keelback_dialects::arith::low_half;
use keelback_dialects::{Layout, arith, kern};
use keelback_ir::{Block, Declined, Dominance, Module, Op, Result, Rewriter, Type, Value};
use rustc_hash::FxHashMap;

use crate::generic::tidy;
use crate::{Context, Pass};

crate::pass! {
    /// Computes each element's address as a 32-bit offset from its allocation, plus a constant. Neighbouring accesses
    /// then share one address register, and those known to be aligned can merge into one wide access. It needs the
    /// launch facts, which say which arrays are small enough.
    pub struct NarrowAddresses: "narrow-addresses" on Module;
}

/// `base + unit * variable + constant`, in bytes.
struct Address {
    base: Value,
    variable: Linear,
    unit: u64,
    constant: i64,
    alignment: i64,
}

impl Pass for NarrowAddresses {
    fn run(&self, ir: &mut Rewriter, module: Op, cx: &mut Context) -> Result<()> {
        for function in ir.functions(module) {
            if ir.entry_block(function).is_none() || Facts::read(ir, function).is_none() {
                continue;
            }
            for global in ir.find_all(module, &kern::GLOBAL) {
                // Such a size needs no padding, so no more shared memory is used.
                if ir.int_attr(global, "size").is_some_and(|size| size % WIDEST == 0)
                    && ir.int_attr(global, "alignment") < Some(WIDEST)
                {
                    ir.set_attr(global, "alignment", WIDEST);
                }
            }
            let (affine, loops) =
                (Affine::of_low_halves(cx.analysis(ir, function)), cx.analysis::<Loops>(ir, function));
            let dominance = cx.analysis::<Dominance>(ir, function);
            let ops = dominance.reverse_postorder().iter().flat_map(|&block| ir.ops(block));
            let planned: Vec<_> =
                ops.filter(|&op| element(ir, op).is_some()).map(|op| (op, address(ir, &affine, op))).collect();
            let (made, element_types) = Default::default();
            let mut emitter = Emitter { affine: &affine, loops: &loops, dominance: &dominance, made, element_types };
            for (op, address) in planned {
                let narrowed =
                    ir.attempt("narrow-address", op, |ir| address.map(|address| emitter.redirect(ir, op, address)));
                cx.count("addresses narrowed", narrowed.is_ok().into());
            }
            tidy(ir, function, cx)?;
        }
        Ok(())
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// An access that is in bounds lies less than 2**31 units from the start of a small array, so its offset can be worked
/// out modulo 2**32, in any order.
fn address(module: &Module, affine: &Affine, access: Op) -> Result<Address, Declined> {
    let keelback_analysis::Address { base, parts, mut constant, .. } =
        affine.address(module, access).ok_or("a stride or an offset is too large")?;
    let (object, facts) = (UnderlyingObject::made_by(module, base), affine.ranges().facts());
    let base_alignment = match object {
        UnderlyingObject::Argument(position, _) => 1 << facts.range(Quantity::Address(position)).zeros.min(8),
        UnderlyingObject::Global(global) => module.int_attr(global, "alignment").unwrap_or(1),
        UnderlyingObject::DynamicShared => WIDEST,
        UnderlyingObject::Local(_) => return Err("a local array may become registers".into()),
        _ => return Err("it is not known which array this is".into()),
    };
    let unit = parts.iter().fold(0, |unit, part| greatest_common_divisor(unit, part.1));
    if unit == 0 || unit > Facts::SMALL as u64 || constant.abs() > Facts::SMALL / 4 || !object.is_small(facts, unit) {
        return Err("the array has no index, or may have over 2**30 elements".into());
    }
    let mut variable =
        parts.iter().fold(Linear::default(), |sum, (part, scale)| sum.plus((scale / unit) as i64, part)).modulo(32);
    if variable.constant.abs() <= Facts::SMALL / 2 {
        constant += std::mem::take(&mut variable.constant) * unit as i64;
    }
    let zeros = affine.zeros(&variable.terms).min(variable.constant.trailing_zeros()) + unit.trailing_zeros();
    let alignment = (1 << zeros.min(constant.trailing_zeros()).min(8)).min(base_alignment).min(WIDEST);
    Ok(Address { base, variable, unit, constant, alignment })
}

#[derive(PartialEq, Eq, Hash)]
enum Made {
    Atom(usize),
    Sum(Terms),
    Pointer(Value, Linear, u64),
}

struct Emitter<'a> {
    affine: &'a Affine,
    loops: &'a Loops,
    dominance: &'a Dominance,
    made: FxHashMap<Made, (Block, Value)>,
    /// For each array type, that of one of its elements as an array.
    element_types: FxHashMap<Type, Type>,
}

impl Emitter<'_> {
    fn once(&mut self, ir: &mut Rewriter, key: Made, make: impl FnOnce(&mut Self, &mut Rewriter) -> Value) -> Value {
        let here = ir.current_block();
        if let Some(&(_, value)) = self.made.get(&key).filter(|(block, _)| self.dominance.dominates(*block, here)) {
            return value;
        }
        let value = make(self, ir);
        self.made.insert(key, (here, value));
        value
    }

    fn redirect(
        &mut self,
        ir: &mut Rewriter,
        access: Op,
        Address { base, variable, unit, constant, alignment }: Address,
    ) {
        let start = self.once(ir, Made::Pointer(base, variable.clone(), unit), |this, ir| {
            let data = if ir.ty(base) == kern::POINTER { base } else { ir.create(&kern::DATA, [base]) };
            let (count, unit) = (this.linear(ir, &variable), arith::int(ir, unit as i64, Type::I64));
            let count = ir.build(&arith::EXTSI).operands([count]).result(Type::I64).value();
            let bytes = arith::without_wrapping(ir, &arith::MULI, [count, unit]);
            ir.create(&kern::OFFSET, [data, bytes])
        });
        let bytes = arith::int(ir, constant, Type::I64);
        let (pointer, array) = (ir.create(&kern::OFFSET, [start, bytes]), kern::array_of(ir, access));
        let element_type = || array.view(array.dtype.clone(), 0, Layout::C).ir_type();
        let element_type = *self.element_types.entry(ir.ty(ir.operand(access, 0))).or_insert_with(element_type);
        let mut operands = vec![ir.build(&kern::VIEW).operands([pointer]).result(element_type).value()];
        operands.extend(&ir.operands(access)[1 + array.rank..]);
        ir.set_operands(access, &operands);
        let is_plain = ir.is(access, &kern::LOAD) || ir.is(access, &kern::STORE);
        if is_plain && alignment as u64 > array.dtype.alignment() && ir.int_attr(access, "part").unwrap_or(0) == 0 {
            ir.set_attr(access, "alignment", alignment);
        }
    }

    fn linear(&mut self, ir: &mut Rewriter, sum: &Linear) -> Value {
        match (sum.terms.is_empty(), sum.constant) {
            (true, constant) => arith::int(ir, constant, Type::I32),
            (_, 0) => self.sum(ir, &sum.terms),
            (_, constant) => {
                let operands = [self.sum(ir, &sum.terms), arith::int(ir, constant, Type::I32)];
                ir.create(&arith::ADDI, operands)
            }
        }
    }

    /// How many loops lie around what the terms are made of.
    fn depth(&self, module: &Module, terms: &[(usize, i64)]) -> usize {
        let depth = |&(atom, _): &(usize, i64)| match self.affine.atom(atom) {
            Atom::Value(value) | Atom::Extent(value, _) | Atom::Stride(value, _) => {
                self.loops.around(module.defining_block(value)).count()
            }
            Atom::Product(a, b) | Atom::Wrap(Linear { terms: a, .. }, Linear { terms: b, .. }) => {
                self.depth(module, &a).max(self.depth(module, &b))
            }
            Atom::Coordinate(_) => 0,
        };
        terms.iter().map(depth).max().unwrap_or(0)
    }

    /// What changes most often is added last, so that the rest can leave the loops.
    fn sum(&mut self, ir: &mut Rewriter, terms: &Terms) -> Value {
        self.once(ir, Made::Sum(terms.clone()), |this, ir| {
            let last = (0..terms.len()).max_by_key(|&at| this.depth(ir, &terms[at..=at])).expect("there are terms");
            let mut rest = terms.clone();
            let (atom, times) = rest.remove(last);
            let rest = (!rest.is_empty()).then(|| this.sum(ir, &rest));
            let mut term = this.atom(ir, atom);
            if times != 1 {
                let times = arith::int(ir, times, Type::I32);
                term = ir.create(&arith::MULI, [term, times]);
            }
            rest.map_or(term, |rest| ir.create(&arith::ADDI, [rest, term]))
        })
    }

    fn atom(&mut self, ir: &mut Rewriter, number: usize) -> Value {
        let atom = &self.affine.atom(number);
        self.once(ir, Made::Atom(number), |this, ir| match atom {
            Atom::Value(value) => low_half(ir, *value),
            Atom::Coordinate(coordinate) => coordinate.read(ir),
            Atom::Extent(array, axis) | Atom::Stride(array, axis) => {
                let def = if matches!(atom, Atom::Extent(..)) { &kern::DIM } else { &kern::STRIDE };
                let size = ir.build(def).operands([*array]).attr("axis", *axis as i64).value();
                low_half(ir, size)
            }
            Atom::Product(a, b) => {
                let operands = [this.sum(ir, a), this.sum(ir, b)];
                ir.create(&arith::MULI, operands)
            }
            Atom::Wrap(index, extent) => {
                let (index, extent, zero) =
                    (this.linear(ir, index), this.linear(ir, extent), arith::int(ir, 0, Type::I32));
                let (negative, wrapped) =
                    (arith::cmpi(ir, "slt", index, zero), ir.create(&arith::ADDI, [index, extent]));
                ir.create(&arith::SELECT, [negative, wrapped, index])
            }
        })
    }
}
