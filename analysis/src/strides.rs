//! How far a value or an access moves from one thread to the next, or from one iteration to the next.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use keelback_dialects::{kern, ub};
use keelback_ir::{Definition, Meaning, Module, Op, Traits, Value};
use rustc_hash::FxHashMap;

use crate::{Affine, Atom, Coordinate, Linear, UnderlyingObject, element};

/// How many atoms deep a stride is worked out.
const MOST_DEPTH: u32 = 64;

/// What changes, while all else stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Along {
    /// The thread's index along an axis, by one. The lanes of a warp are neighbours along axis 0.
    Thread(usize),
    /// The iteration of this loop op, by one.
    Loop(Op),
}

/// By how much something grows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stride {
    Exact(i64),
    /// For most neighbours, or on average, as for an index that wraps around or is divided.
    About(f64),
    /// It depends on data, or on a size that is not known.
    Unknown,
}

use Stride::{About, Exact, Unknown};

impl Stride {
    pub fn estimate(self) -> Option<f64> {
        match self {
            Exact(stride) => Some(stride as f64),
            About(stride) => Some(stride),
            Unknown => None,
        }
    }

    /// Whether it is known, and no more than `limit` either way.
    pub fn is_within(self, limit: u64) -> bool {
        self.estimate().is_some_and(|stride| stride.abs() <= limit as f64)
    }

    fn plus(self, factor: i64, other: Stride) -> Stride {
        match (self, other) {
            (Exact(a), Exact(b)) => Exact(a.wrapping_add(factor.wrapping_mul(b))),
            _ => self.estimate().zip(other.estimate()).map_or(Unknown, |(a, b)| About(a + factor as f64 * b)),
        }
    }

    /// Of what is roughly `factor` times as steep.
    fn roughly(self, factor: f64) -> Stride {
        if self == Exact(0) { self } else { self.estimate().map_or(Unknown, |stride| About(stride * factor)) }
    }

    /// Of what may follow either.
    fn steeper(self, other: Stride) -> Stride {
        match self.estimate().zip(other.estimate()) {
            _ if self == Exact(0) && other == Exact(0) => self,
            Some((a, b)) => About(if a.abs() >= b.abs() { a } else { b }),
            None => Unknown,
        }
    }
}

impl std::fmt::Display for Stride {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Exact(stride) => write!(f, "{stride}"),
            About(stride) => write!(f, "about {stride}"),
            Unknown => f.write_str("unknown"),
        }
    }
}

/// The strides of a function's integers and accesses. Threads are compared in the same iteration of each loop.
pub struct Strides {
    affine: Rc<Affine>,
    known: RefCell<FxHashMap<(Value, Along), Stride>>,
    depth: Cell<u32>,
}

impl Strides {
    pub fn new(affine: Rc<Affine>) -> Strides {
        Strides { affine, known: RefCell::default(), depth: Cell::new(0) }
    }

    pub fn of(&self, module: &Module, value: Value, along: Along) -> Stride {
        self.of_sum(module, &self.affine.of(module, value), along)
    }

    /// Of the element that an op reaches, in bytes.
    pub fn of_access(&self, module: &Module, access: Op, along: Along) -> Stride {
        let Some(address) = self.affine.address(module, access) else { return Unknown };
        let is_fixed = UnderlyingObject::made_by(module, address.base) != UnderlyingObject::Unknown;
        let start = if is_fixed { Exact(0) } else { self.of_opaque(module, address.base, along) };
        start.plus(1, self.of_sum(module, &address.offset(), along))
    }

    /// Whether an access stays where it is, or moves to a neighbouring element.
    pub fn is_contiguous(&self, module: &Module, access: Op, along: Along) -> bool {
        element(module, access).is_some()
            && self.of_access(module, access, along).is_within(kern::array_of(module, access).item_size())
    }

    fn of_sum(&self, module: &Module, sum: &Linear, along: Along) -> Stride {
        sum.terms
            .iter()
            .fold(Exact(0), |stride, &(atom, factor)| stride.plus(factor, self.of_atom(module, atom, along)))
    }

    fn of_atom(&self, module: &Module, atom: usize, along: Along) -> Stride {
        let still = |is_still: bool| if is_still { Exact(0) } else { Unknown };
        match self.affine.atom(atom) {
            Atom::Coordinate(Coordinate::Thread(axis)) => Exact((along == Along::Thread(axis)).into()),
            Atom::Coordinate(_) => Exact(0),
            Atom::Value(value) => self.of_opaque(module, value, along),
            Atom::Extent(array, _) | Atom::Stride(array, _) => still(self.of_opaque(module, array, along) == Exact(0)),
            Atom::Product(a, b) => match [a, b].map(|terms| self.of_sum(module, &Linear::of_terms(&terms), along)) {
                [Exact(0), Exact(0)] => Exact(0),
                [a, b] if a.is_within(0) && b.is_within(0) => About(0.0),
                _ => Unknown,
            },
            Atom::Wrap(index, extent) => {
                self.of_sum(module, &index, along).steeper(self.of_sum(module, &extent, along))
            }
        }
    }

    fn of_opaque(&self, module: &Module, value: Value, along: Along) -> Stride {
        if matches!(along, Along::Loop(op) if !module.is_defined_in(value, op)) {
            return Exact(0);
        }
        if let Some(&known) = self.known.borrow().get(&(value, along)) {
            return known;
        }
        if self.depth.get() == MOST_DEPTH {
            return Unknown;
        }
        // This is what a value that comes round a loop finds of itself.
        self.known.borrow_mut().insert((value, along), About(0.0));
        self.depth.update(|depth| depth + 1);
        let stride = self.work_out(module, value, along);
        self.depth.update(|depth| depth - 1);
        self.known.borrow_mut().insert((value, along), stride);
        stride
    }

    fn work_out(&self, module: &Module, value: Value, along: Along) -> Stride {
        let of = |value| match module.ty(value).is_int() {
            true => self.of(module, value, along),
            false => self.of_opaque(module, value, along),
        };
        let exact = |value| self.affine.ranges().of(module, value).as_exact();
        if let Definition::Argument(block) = module.definition(value) {
            let owner = module.block_owner(block);
            match module.induction(owner).filter(|induction| induction.variable == value) {
                Some(induction) if !self.affine.counts_exactly(module, &induction) => {
                    let step = exact(induction.step).map_or(Unknown, |step| About(step as f64));
                    return if along == Along::Loop(owner) { step } else { of(induction.lower).steeper(About(0.0)) };
                }
                Some(induction) if along == Along::Loop(owner) => return exact(induction.step).map_or(Unknown, Exact),
                Some(induction) if of(induction.step) == Exact(0) => return of(induction.lower),
                Some(induction) => return of(induction.lower).steeper(About(0.0)),
                None if along == Along::Loop(owner) => return Unknown,
                None if module.is_entry(block) && module.attr(owner, kern::KERNEL).is_some() => return Exact(0),
                None => {}
            }
        }
        if let Some(sources) = module.sources(value) {
            let passed = sources.iter().map(|source| module.operand(source.op, source.position as usize));
            return passed.filter(|&passed| !ub::is_poison(module, passed)).map(of).fold(About(0.0), Stride::steeper);
        }
        let Some(op) = module.producer(value) else { return Unknown };
        let steepest = |operands: &[Value]| operands.iter().map(|&operand| of(operand)).fold(Exact(0), Stride::steeper);
        match (module.meaning(op), module.operands(op)) {
            _ if module.is(op, &kern::LANE_ID) => About((along == Along::Thread(0)).into()),
            (Some(meaning @ (Meaning::Divide | Meaning::ShiftRight)), &[a, b]) if of(b) == Exact(0) => {
                let size = |by: i64| if meaning == Meaning::Divide { by.max(1) as f64 } else { (by as f64).exp2() };
                of(a).roughly(exact(b).map_or(0.0, |by| size(by).recip()))
            }
            (Some(Meaning::Select), &[test, a, b]) => match steepest(&[a, b]) {
                Exact(0) if of(test) != Exact(0) => About(0.0),
                stride => stride,
            },
            // A float may be scaled by anything.
            (_, operands) if module.ty(value).is_float() && !steepest(operands).is_within(0) => Unknown,
            (_, operands) if module.def(op).is_deterministic() => steepest(operands),
            // What is read may have been written since, or be the thread's own.
            (_, operands) if module.has(op, Traits::READS) && steepest(operands).is_within(0) => About(0.0),
            _ => Unknown,
        }
    }
}
