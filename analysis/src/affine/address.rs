//! Where an access lies: its subscripts, and its offset in bytes.

use keelback_dialects::{ArrayTy, Layout, arith, kern};
use keelback_ir::{Meaning, Module, Op, Traits, Value};

use super::{Affine, Atom, Linear, MOST_DEPTH};
use crate::{Quantity, element};

/// How many products deep a constant is looked for in a number of bytes.
const MOST_FACTORS: u32 = 6;

/// So many times a number of bytes, which is exact.
type Scaled = (Linear, u64);

/// The start of an element, as `base` plus `constant` plus each part.
#[non_exhaustive]
pub struct Address {
    /// The array or address that the access is a view of.
    pub base: Value,
    /// Each is a sum, and the bytes that one of its units stands for.
    pub parts: Vec<(Linear, u64)>,
    pub constant: i64,
}

impl Address {
    /// The bytes from the start of `base`.
    pub fn offset(&self) -> Linear {
        self.parts.iter().fold(Linear::constant(self.constant), |sum, (part, unit)| sum.plus(*unit as i64, part))
    }
}

impl Affine {
    /// The array that an op reaches one element of, and the index along each axis. An element of a row of a matrix is
    /// given as an element of the matrix.
    pub fn subscripts(&self, module: &Module, access: Op) -> Option<(Value, Vec<Linear>)> {
        let (&(mut array), indices) = element(module, access)?.split_first()?;
        let mut subscripts: Vec<Linear> = indices.iter().map(|&index| self.index(module, index)).collect();
        while let Some((whole, leading)) = self.as_row(module, array) {
            subscripts.splice(0..0, leading.iter().map(|&index| self.index(module, index)));
            array = whole;
        }
        Some((array, subscripts))
    }

    /// `whole[leading]`, if the array is that.
    fn as_row<'m>(&self, module: &'m Module, array: Value) -> Option<(Value, &'m [Value])> {
        let start = module.produced_by(module.operand(module.produced_by(array, &kern::VIEW)?, 0), &kern::ADDRESS)?;
        let (whole, ours, theirs) =
            (module.operand(start, 0), ArrayTy::of(module.ty(array))?, kern::array_of(module, start));
        let (leading, rest) = kern::indices(module, start).split_at(theirs.rank.checked_sub(ours.rank)?);
        let extent = |array, axis| self.extent(module, array, axis, MOST_DEPTH);
        let is_whole_axis = |(axis, &index)| {
            module.constant_int(index) == Some(0) && extent(array, axis) == extent(whole, leading.len() + axis)
        };
        let is_alike = ours.dtype == theirs.dtype && ours.layout == Layout::C && theirs.layout == Layout::C;
        (is_alike && rest.iter().enumerate().all(is_whole_axis)).then_some((whole, leading))
    }

    /// `None` unless the op reaches one element, through views that are understood.
    pub fn address(&self, module: &Module, access: Op) -> Option<Address> {
        let mut address = Address { base: element(module, access)?[0], parts: vec![], constant: 0 };
        let mut step = Some(access);
        while let Some(op) = step {
            address.base = module.operand(op, 0);
            if module.is(op, &kern::OFFSET) {
                match module.constant_int(module.operand(op, 1)).and_then(|bytes| i32::try_from(bytes).ok()) {
                    Some(bytes) => address.constant += i64::from(bytes),
                    None => address.parts.push(self.bytes(module, module.operand(op, 1), MOST_FACTORS)?),
                }
            } else if module.has(op, Traits::INDEXED) {
                for (axis, &index) in kern::indices(module, op).iter().enumerate() {
                    let (index, (stride, unit)) = (self.index(module, index), self.stride(module, address.base, axis)?);
                    address.parts.push((self.product(&index, &stride), unit));
                }
            } else if !module.is(op, &kern::VIEW) && !module.is(op, &kern::DATA) {
                return None;
            }
            step = module.producer(address.base).filter(|&op| module.has(op, Traits::VIEW));
        }
        Some(address)
    }

    /// Of an index that is in bounds, so that even its lower half tells its sign.
    fn index(&self, module: &Module, index: Value) -> Linear {
        let Some(wrap) = module.produced_by(index, &kern::WRAP) else { return self.of(module, index) };
        let [unwrapped, extent] = module.first_operands(wrap).map(|value| self.of(module, value));
        if self.ranges.operand(module, wrap, 0).is_natural() {
            return unwrapped;
        }
        self.intern(Atom::Wrap(unwrapped, extent), self.ranges.of(module, index))
    }

    fn stride(&self, module: &Module, array: Value, axis: usize) -> Option<Scaled> {
        let ty = ArrayTy::of(module.ty(array))?;
        let inner_axes = match (ty.layout, module.produced_by(array, &kern::VIEW)) {
            (Layout::C, _) => axis + 1..ty.rank,
            (Layout::F, _) => 0..axis,
            (Layout::A, Some(view)) => {
                return self.bytes(module, module.operand(view, 1 + ty.rank + axis), MOST_FACTORS);
            }
            (Layout::A, None) => return Some((self.promised(module, array, axis, Quantity::Stride, Atom::Stride), 1)),
        };
        let extents = inner_axes.map(|axis| self.extent(module, array, axis, MOST_DEPTH));
        Some((extents.fold(Linear::constant(1), |count, extent| self.product(&count, &extent)), ty.item_size()))
    }

    /// A number of bytes, with as great a constant taken out as is plain to see.
    fn bytes(&self, module: &Module, value: Value, depth: u32) -> Option<Scaled> {
        if let Some(constant) = module.constant_int(value) {
            return Some((Linear::constant(constant.signum()), constant.unsigned_abs()));
        }
        let is_exact = |op| arith::never_wraps(module, op) || module.ty(value).bits() == Some(64);
        match module.producer(value).filter(|_| depth > 0).map(|op| (op, module.meaning(op))) {
            Some((op, _)) if module.is(op, &kern::STRIDE) => {
                self.stride(module, module.operand(op, 0), module.int_attr(op, "axis")? as usize)
            }
            Some((op, Some(Meaning::SignExtend))) if module.ty(module.operand(op, 0)).bits() == Some(32) => {
                self.bytes(module, module.operand(op, 0), depth - 1)
            }
            Some((op, Some(Meaning::Multiply))) if is_exact(op) => {
                let [a, b] = module.first_operands(op);
                let ((a, a_unit), (b, b_unit)) = (self.bytes(module, a, depth - 1)?, self.bytes(module, b, depth - 1)?);
                Some((self.product(&a, &b), a_unit.checked_mul(b_unit)?))
            }
            _ => Some((self.of(module, value), 1)),
        }
    }
}
