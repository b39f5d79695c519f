//! Integers and accesses as sums over induction variables, thread indices and other atoms.

mod address;
mod linear;

use std::cell::RefCell;
use std::rc::Rc;

pub use address::Address;
use indexmap::IndexMap;
use keelback_dialects::{arith, kern};
use keelback_ir::{Induction, Meaning, Module, Op, Range, Type, Value};
pub use linear::{Atom, Linear, Terms};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Coordinate, Quantity, Ranges, parameter_position};

/// A longer sum, or one of more ops in a row, is an atom. That keeps the work linear in the function's size.
const MOST_TERMS: usize = 10;
const MOST_DEPTH: u32 = 24;

/// The [`Linear`] form of each integer of a function. Forms are equal to their values modulo 2**64, and equal atoms have
/// one number, so `a[i + 1]` and `a[1 + i]` have one form.
pub struct Affine {
    ranges: Rc<Ranges>,
    bits: u32,
    known: RefCell<FxHashMap<Value, Linear>>,
    atoms: RefCell<IndexMap<Atom, Range, FxBuildHasher>>,
}

/// How many iterations a counted loop has, whether or not it ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TripCount {
    pub least: u64,
    pub most: u64,
}

impl TripCount {
    pub fn exact(self) -> Option<u64> {
        (self.least == self.most).then_some(self.least)
    }
}

impl Affine {
    pub fn new(ranges: Rc<Ranges>) -> Affine {
        Affine { ranges, bits: 64, known: RefCell::default(), atoms: RefCell::default() }
    }

    /// With forms that are equal to their values modulo 2**32, and so see through all casts of 32 bits or more.
    pub fn of_low_halves(ranges: Rc<Ranges>) -> Affine {
        Affine { bits: 32, ..Affine::new(ranges) }
    }

    pub fn ranges(&self) -> &Ranges {
        &self.ranges
    }

    pub fn of(&self, module: &Module, value: Value) -> Linear {
        self.within(module, value, MOST_DEPTH)
    }

    pub fn atom(&self, number: usize) -> Atom {
        self.atoms.borrow().get_index(number).expect("the number is an atom's").0.clone()
    }

    pub fn range_of_atom(&self, number: usize) -> Range {
        self.atoms.borrow()[number]
    }

    /// The bounds that the sum would have if it could not wrap around.
    pub fn bounds(&self, sum: &Linear) -> (i128, i128) {
        sum.terms.iter().fold((sum.constant.into(), sum.constant.into()), |(least, most), &(atom, factor)| {
            let (low, high) =
                self.range_of_atom(atom).unwrapped(Meaning::Multiply, Range::exact(factor)).unwrap_or_default();
            (i128::saturating_add(least, low), i128::saturating_add(most, high))
        })
    }

    /// How many zero bits the sum of these terms ends in, at least.
    pub fn zeros(&self, terms: &[(usize, i64)]) -> u32 {
        terms
            .iter()
            .map(|&(atom, times)| self.range_of_atom(atom).zeros + times.trailing_zeros())
            .fold(self.bits, u32::min)
    }

    /// `None` unless the op is a counted loop.
    pub fn trip_count(&self, module: &Module, op: Op) -> Option<TripCount> {
        let induction = module.induction(op)?;
        let [lower, upper, step] = induction.bounds().map(|bound| self.ranges.at(module, bound, module.block_of(op)));
        if induction.unsigned && !(lower.is_natural() && upper.is_natural() && step.is_natural()) {
            return Some(TripCount { least: 0, most: u64::MAX });
        }
        let (mut least, mut most) = upper.unwrapped(Meaning::Subtract, lower)?;
        let difference = self.of(module, induction.upper).plus(-1, &self.of(module, induction.lower)).modulo(self.bits);
        // The distance is that constant, unless it may also be one that is equal modulo the width.
        if let Some(distance) = difference.as_constant().map(i128::from)
            && distance - (1 << self.bits) < least
            && most < distance + (1 << self.bits)
        {
            (least, most) = (distance, distance);
        }
        let count = |distance: i128, step: i64| (distance.max(0) as u64).div_ceil(step.max(1) as u64);
        Some(TripCount { least: count(least, step.most), most: count(most, step.least) })
    }

    /// The sum as it might be written, such as `2 * %i + thread_idx.x + 1`.
    pub fn text(&self, module: &Module, sum: &Linear) -> String {
        let term = |&(atom, factor): &(usize, i64)| {
            let part = |terms: &Terms| match **terms {
                [(_, 1)] => self.text(module, &Linear::of_terms(terms)),
                _ => format!("({})", self.text(module, &Linear::of_terms(terms))),
            };
            let text = match self.atom(atom) {
                Atom::Value(value) => module.value_text(value),
                Atom::Coordinate(coordinate) => coordinate.to_string(),
                Atom::Extent(array, axis) => format!("{}.shape[{axis}]", module.value_text(array)),
                Atom::Stride(array, axis) => format!("{}.strides[{axis}]", module.value_text(array)),
                Atom::Product(a, b) => format!("{} * {}", part(&a), part(&b)),
                Atom::Wrap(index, _) => format!("wrap({})", self.text(module, &index)),
            };
            if factor == 1 { text } else { format!("{factor} * {text}") }
        };
        let constant = (sum.constant != 0 || sum.terms.is_empty()).then(|| sum.constant.to_string());
        sum.terms.iter().map(term).chain(constant).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
    }

    /// Whether the induction variable equals its lower bound plus so many steps. A narrow, unsigned one may change sign.
    pub(crate) fn counts_exactly(&self, module: &Module, induction: &Induction) -> bool {
        !induction.unsigned
            || module.ty(induction.variable).bits() >= Some(self.bits)
            || self.ranges.of(module, induction.upper).is_natural()
    }

    pub(crate) fn intern(&self, atom: Atom, range: Range) -> Linear {
        let mut atoms = self.atoms.borrow_mut();
        let entry = atoms.entry(atom);
        let number = entry.index();
        // Each op that reads it has a range that holds where that op stands.
        entry.and_modify(|known| *known = known.join(range)).or_insert(range);
        Linear::of_terms(&[(number, 1)])
    }

    /// The constants are multiplied out, so that neighbouring indices share the product of the rest.
    fn product(&self, a: &Linear, b: &Linear) -> Linear {
        let rest = Linear::default().plus(a.constant, b).plus(b.constant, &Linear::of_terms(&a.terms));
        if a.terms.is_empty() || b.terms.is_empty() {
            return rest.modulo(self.bits);
        }
        let fitting = |(least, most)| Range::fitting(least, most, Type::I64);
        let [x, y] = [a, b].map(|sum| fitting(self.bounds(&Linear::of_terms(&sum.terms))));
        let range = x.zip(y).and_then(|(x, y)| fitting(x.unwrapped(Meaning::Multiply, y)?)).unwrap_or(Range::ANY);
        let (first, second) = if a.terms <= b.terms { (a, b) } else { (b, a) };
        let atom = Atom::Product(first.terms.clone(), second.terms.clone());
        rest.plus(1, &self.intern(atom, range.with_zeros(self.zeros(&a.terms) + self.zeros(&b.terms))))
            .modulo(self.bits)
    }

    fn within(&self, module: &Module, value: Value, depth: u32) -> Linear {
        if let Some(known) = self.known.borrow().get(&value) {
            return known.clone();
        }
        let range = self.ranges.of(module, value);
        let expanded =
            range.as_exact().map(Linear::constant).or_else(|| self.expand(module, value, depth.checked_sub(1)?));
        let sum = expanded.filter(|sum| sum.terms.len() <= MOST_TERMS).map(|sum| sum.modulo(self.bits));
        let sum = sum.unwrap_or_else(|| self.intern(Atom::Value(value), range));
        self.known.borrow_mut().insert(value, sum.clone());
        sum
    }

    fn expand(&self, module: &Module, value: Value, depth: u32) -> Option<Linear> {
        let op = module.producer(value)?;
        if let Some(coordinate) = Coordinate::of(module, op) {
            return Some(self.intern(Atom::Coordinate(coordinate), self.ranges.of_coordinate(coordinate)));
        }
        if module.is(op, &kern::DIM) {
            return Some(self.extent(module, module.operand(op, 0), module.int_attr(op, "axis")? as usize, depth));
        }
        let (of, known) = (|value| self.within(module, value, depth), |at| self.ranges.operand(module, op, at));
        let (ty, is_wide) = (module.ty(value), |value| module.ty(value).bits() >= Some(self.bits));
        match (module.meaning(op)?, module.operands(op)) {
            (_, &[from]) if module.ty(from).bits() < Some(32) || ty.bits() < Some(32) => None,
            (Meaning::SignExtend, &[from]) => Some(of(from)),
            (Meaning::ZeroExtend, &[from]) => (is_wide(from) || known(0).is_natural()).then(|| of(from)),
            (Meaning::Truncate, &[from]) => (is_wide(value) || known(0).lies_in(Range::of_type(ty))).then(|| of(from)),
            (meaning, &[a, b]) => {
                let (least, most) = known(0).unwrapped(meaning, known(1))?;
                if !is_wide(value) && !arith::never_wraps(module, op) && Range::fitting(least, most, ty).is_none() {
                    return None;
                }
                Some(match meaning {
                    Meaning::Add => of(a).plus(1, &of(b)),
                    Meaning::Subtract => of(a).plus(-1, &of(b)),
                    Meaning::Multiply => self.product(&of(a), &of(b)),
                    _ => Linear::default().plus(1 << known(1).as_exact()?, &of(a)),
                })
            }
            _ => None,
        }
    }

    fn promised(
        &self,
        module: &Module,
        array: Value,
        axis: usize,
        quantity: fn(usize, usize) -> Quantity,
        atom: fn(Value, usize) -> Atom,
    ) -> Linear {
        let range = self.ranges.facts().range(quantity(parameter_position(module, array).unwrap_or(usize::MAX), axis));
        range.as_exact().map_or_else(|| self.intern(atom(array, axis), range), Linear::constant)
    }

    fn extent(&self, module: &Module, array: Value, axis: usize, depth: u32) -> Linear {
        match module.produced_by(array, &kern::VIEW) {
            Some(view) => self.within(module, module.operand(view, 1 + axis), depth),
            None => self.promised(module, array, axis, Quantity::Extent, Atom::Extent),
        }
    }
}
