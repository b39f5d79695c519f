//! One question of dependence, put as constraints on the integers that two accesses see.

use keelback_dialects::{ArrayTy, kern};
use keelback_ir::{Definition, Module, Op, Traits, Value};
use rustc_hash::FxHashMap;

use super::system::{Sum, System};
use crate::{Affine, Alias, Atom, Coordinate, Linear, Terms, UnderlyingObject, parameter_position};

/// How many ops back a value is followed to see that all threads have the same.
const MOST_DEPTH: u32 = 12;
/// No two iterations, and no two values of an induction variable, lie further apart.
pub(super) const FARTHEST: i128 = 1 << 64;

/// What the two runs of the accesses have in common.
pub(super) enum Common<'a> {
    /// They are in one thread, and in the same iteration of each of these loops.
    Iterations(&'a [Op]),
    /// They are in one launch.
    Launch,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Unknown {
    Atom(usize),
    /// The number of the iteration of this loop.
    Iteration(Op),
}

pub(super) struct Question<'a> {
    module: &'a Module,
    affine: &'a Affine,
    common: Common<'a>,
    pub(super) system: System,
    /// What each stands for in the first access and in the second.
    meanings: FxHashMap<(Unknown, usize), Sum>,
}

impl<'a> Question<'a> {
    pub(super) fn new(module: &'a Module, affine: &'a Affine, common: Common<'a>) -> Question<'a> {
        Question { module, affine, common, system: System::default(), meanings: FxHashMap::default() }
    }

    /// Whether both accesses see the same number in the value.
    fn is_common(&self, value: Value, depth: u32) -> bool {
        let module = self.module;
        let defined_in = module.block_owner(module.defining_block(value));
        match (&self.common, module.producer(value)) {
            (Common::Iterations(same), _) => {
                module.ancestors(defined_in).all(|op| !module.has(op, Traits::LOOP) || same.contains(&op))
            }
            (Common::Launch, None) => {
                parameter_position(module, value).is_some() && module.attr(defined_in, kern::KERNEL).is_some()
            }
            (Common::Launch, Some(op)) => match Coordinate::of(module, op) {
                Some(coordinate) => matches!(coordinate, Coordinate::BlockSize(_) | Coordinate::GridSize(_)),
                None if module.operands(op).is_empty() => {
                    module.has(op, Traits::CONSTANT)
                        || module.is(op, &kern::ADDRESS_OF)
                        || module.is(op, &kern::DYNAMIC_SHARED)
                }
                None => {
                    let is_common = |&operand: &Value| self.is_common(operand, depth - 1);
                    depth > 0 && module.def(op).is_deterministic() && module.operands(op).iter().all(is_common)
                }
            },
        }
    }

    fn is_common_atom(&self, atom: usize) -> bool {
        let all = |terms: &Terms| terms.iter().all(|term| self.is_common_atom(term.0));
        match self.affine.atom(atom) {
            Atom::Value(value) | Atom::Extent(value, _) | Atom::Stride(value, _) => self.is_common(value, MOST_DEPTH),
            Atom::Coordinate(Coordinate::Thread(_) | Coordinate::Block(_)) => !matches!(self.common, Common::Launch),
            Atom::Coordinate(_) => true,
            Atom::Product(a, b) | Atom::Wrap(Linear { terms: a, .. }, Linear { terms: b, .. }) => all(&a) && all(&b),
        }
    }

    /// The counted loop whose induction variable the atom is.
    fn loop_of(&self, atom: usize) -> Option<Op> {
        let Atom::Value(value) = self.affine.atom(atom) else { return None };
        let Definition::Argument(block) = self.module.definition(value) else { return None };
        Some(self.module.block_owner(block))
            .filter(|&op| self.module.induction(op).is_some_and(|it| it.variable == value))
    }

    fn constant_step(&self, op: Op) -> Option<i64> {
        let induction = self.module.induction(op).filter(|it| self.affine.counts_exactly(self.module, it))?;
        self.affine.ranges().of(self.module, induction.step).as_exact().filter(|&step| step > 0)
    }

    fn unknown(&mut self, unknown: Unknown, side: usize) -> Sum {
        if let Some(known) = self.meanings.get(&(unknown, side)) {
            return known.clone();
        }
        let sum = Sum::variable(self.system.add_variable(self.bounds(unknown)));
        self.meanings.insert((unknown, side), sum.clone());
        sum
    }

    fn bounds(&self, unknown: Unknown) -> (i128, i128) {
        match unknown {
            Unknown::Atom(atom) => self.affine.range_of_atom(atom).bounds(),
            Unknown::Iteration(op) => {
                (0, self.affine.trip_count(self.module, op).map_or(u64::MAX, |it| it.most) as i128 - 1)
            }
        }
    }

    /// The sum as one of the two accesses sees it. An induction variable is its lower bound plus so many steps.
    fn seen(&mut self, sum: &Linear, side: usize) -> Sum {
        sum.terms.iter().fold(Sum { constant: sum.constant.into(), ..Sum::default() }, |seen, &(atom, factor)| {
            let side = if self.is_common_atom(atom) { 0 } else { side };
            let counted = self.loop_of(atom).and_then(|op| Some((op, self.constant_step(op)?)));
            let term = match counted {
                Some((op, step)) => {
                    let lower = self.affine.of(self.module, self.module.induction(op).expect("it counts").lower);
                    self.seen(&lower, side).plus(step, &self.unknown(Unknown::Iteration(op), side))
                }
                None => self.unknown(Unknown::Atom(atom), side),
            };
            seen.plus(factor, &term)
        })
    }

    /// Makes the second unknown the first plus a new variable within `apart`, and gives that variable.
    fn pair(&mut self, [first, second]: [Unknown; 2], apart: (i128, i128)) -> usize {
        let ((least, most), (low, high)) = (self.bounds(first), self.bounds(second));
        let distance = self.system.add_variable((apart.0.max(low - most), apart.1.min(high - least)));
        let sum = self.unknown(first, 0).plus(1, &Sum::variable(distance));
        self.system.require(sum.clone(), low, high);
        self.meanings.insert((second, 1), sum);
        distance
    }

    /// Has the second access run in an iteration of `loops[1]` that is within `apart` of the first's in `loops[0]`.
    /// Gives the variable for that distance, if it can be counted.
    pub(super) fn pair_loops(&mut self, loops: [Op; 2], apart: (i128, i128)) -> Option<usize> {
        if loops.iter().all(|&op| self.constant_step(op).is_some()) {
            return Some(self.pair(loops.map(Unknown::Iteration), apart));
        }
        // With any common start and step, later iterations have greater induction variables.
        let [ours, theirs] = [self.module.induction(loops[0])?, self.module.induction(loops[1])?];
        let is_alike = |(a, b): (Value, Value)| a == b && self.is_common(a, MOST_DEPTH);
        let atom = |variable| match *self.affine.of(self.module, variable).terms {
            [(atom, 1)] => Some(Unknown::Atom(atom)),
            _ => None,
        };
        if is_alike((ours.lower, theirs.lower))
            && is_alike((ours.step, theirs.step))
            && !ours.unsigned
            && !theirs.unsigned
        {
            let apart = (if apart.0 < 0 { -FARTHEST } else { apart.0 }, if apart.1 > 0 { FARTHEST } else { apart.1 });
            self.pair([atom(ours.variable)?, atom(theirs.variable)?], apart);
        }
        None
    }

    /// Has the second access run in a thread or block whose index is within `apart` of the first's.
    pub(super) fn pair_coordinates(&mut self, coordinate: Coordinate, apart: (i128, i128)) {
        let atom = self.affine.intern(Atom::Coordinate(coordinate), self.affine.ranges().of_coordinate(coordinate));
        self.pair([Unknown::Atom(atom.terms[0].0); 2], apart);
    }

    /// Requires that the two accesses, which lie in one allocation, share a byte, as far as that can be said.
    pub(super) fn require_overlap(&mut self, alias: &Alias, accesses: [Op; 2]) -> Option<()> {
        let (module, affine) = (self.module, self.affine);
        let ((array, ours), (other, theirs)) =
            (affine.subscripts(module, accesses[0])?, affine.subscripts(module, accesses[1])?);
        if array == other && self.is_common(array, MOST_DEPTH) && alias.has_distinct_elements(module, array) {
            ours.iter().zip(&theirs).for_each(|(a, b)| self.require_equal(a, b));
            return Some(());
        }
        let (ours, theirs) = (affine.address(module, accesses[0])?, affine.address(module, accesses[1])?);
        let [object, other] = [ours.base, theirs.base].map(|base| UnderlyingObject::made_by(module, base));
        let is_fixed = match object {
            UnderlyingObject::Global(_) | UnderlyingObject::DynamicShared => object == other,
            _ => ours.base == theirs.base && self.is_common(ours.base, MOST_DEPTH),
        };
        let [size, other_size] =
            accesses.map(|op| ArrayTy::of(module.ty(module.operand(op, 0))).map(ArrayTy::item_size));
        let (size, other_size) = size.zip(other_size).filter(|_| is_fixed)?;
        let difference = self.seen(&ours.offset(), 0).plus(-1, &self.seen(&theirs.offset(), 1));
        self.system.require(difference, 1 - i128::from(size), i128::from(other_size) - 1);
        Some(())
    }

    fn require_equal(&mut self, first: &Linear, second: &Linear) {
        match (self.delinearized(first), self.delinearized(second)) {
            (Some([row, size, column]), Some([other_row, other_size, other_column])) if size == other_size => {
                self.require_equal(&row, &other_row);
                self.require_equal(&column, &other_column);
            }
            _ => {
                let difference = self.seen(first, 0).plus(-1, &self.seen(second, 1));
                self.system.require(difference, 0, 0);
            }
        }
    }

    /// The sum as `row * size + column`, where both accesses see one size, the column lies below it, and nothing wraps.
    fn delinearized(&self, sum: &Linear) -> Option<[Linear; 3]> {
        let (least, most) = self.affine.bounds(sum);
        let split = |&(product, factor): &(usize, i64)| {
            let Atom::Product(a, b) = self.affine.atom(product) else { return None };
            let range = self.affine.range_of_atom(product);
            if factor != 1 || range.least == i64::MIN || least < i64::MIN.into() || most > i64::MAX.into() {
                return None;
            }
            [[&a, &b], [&b, &a]].into_iter().find_map(|[row, size]| {
                let &[(size_atom, 1)] = &size[..] else { return None };
                let (rows, size) = (sum.factor(size_atom), Linear::of_terms(size));
                let column = sum.clone().plus(-1, &Linear::of_terms(&[(product, 1)])).plus(rows.checked_neg()?, &size);
                let row = Linear::of_terms(row).plus(1, &Linear::constant(rows));
                (self.is_common_atom(size_atom) && self.lies_below(&column, &size)).then_some([row, size, column])
            })
        };
        sum.terms.iter().find_map(split)
    }

    /// Whether `0 <= column < size`.
    fn lies_below(&self, column: &Linear, size: &Linear) -> bool {
        let (&[(atom, 1)], 0) = (&column.terms[..], column.constant) else { return false };
        let limit = match (self.affine.atom(atom), self.loop_of(atom).and_then(|op| self.module.induction(op))) {
            (_, Some(induction)) if !induction.unsigned => self.affine.of(self.module, induction.upper),
            (Atom::Coordinate(Coordinate::Thread(axis)), _) => {
                let size = Coordinate::BlockSize(axis);
                self.affine.intern(Atom::Coordinate(size), self.affine.ranges().of_coordinate(size))
            }
            _ => return false,
        };
        limit == *size && self.affine.range_of_atom(atom).is_natural()
    }
}
