//! Arrays: their elements, views, attributes and methods.

mod arrange;
mod assign;
mod formula;
mod gather;
mod index;
mod linalg;
mod make;
mod methods;
mod overlap;
mod reduce;
mod scatter;

pub(crate) use formula::Formulas;
pub(super) use formula::{element_scalar, result_type};
use keelback_dialects::{ArrayTy, Layout, Ty, arith, kern};
use keelback_ir::{Result, Type, Value};
pub(super) use reduce::sum_type;

use super::{Builtins, Emitter, Val, refuse};

pub(super) fn define(builtins: &mut Builtins) {
    [arrange::define, gather::define, linalg::define, make::define, methods::define, reduce::define]
        .into_iter()
        .for_each(|define| define(builtins));
}

/// The type of a value that is known to be an array.
fn array_type(array: &Val) -> &ArrayTy {
    array.as_array().expect("the value is an array")
}

impl Emitter<'_, '_> {
    /// Makes an array. `strides` matter only to layout A.
    pub(super) fn view(&self, ty: ArrayTy, data: Value, shape: &[Value], strides: &[Value]) -> Val {
        let strides = if ty.layout == Layout::A { strides } else { &[] };
        let array = self
            .ir()
            .build(&kern::VIEW)
            .operands([data])
            .operands(shape)
            .operands(strides)
            .result(ty.ir_type())
            .value();
        Val::new(ty, [array])
    }

    pub(super) fn data(&self, array: &Val) -> Value {
        self.op(&kern::DATA, array.parts())
    }

    /// [`Emitter::data`] as an integer.
    pub(super) fn address_of(&self, array: &Val) -> Value {
        self.convert(&kern::ADDRESS_CAST, self.data(array), Type::I64)
    }

    pub(super) fn extent(&self, array: &Val, axis: usize) -> Value {
        self.ir().build(&kern::DIM).operands(array.parts()).attr("axis", axis as i64).value()
    }

    pub(super) fn shape(&self, array: &Val) -> Vec<Value> {
        (0..array_type(array).rank).map(|axis| self.extent(array, axis)).collect()
    }

    /// A shape as users give it: an integer or a tuple of them.
    pub(super) fn extents(&self, shape: &Val) -> Result<Vec<Value>> {
        const NEGATIVE: &str = "negative dimensions are not allowed";
        let items = shape.items_or_self();
        if items.len() > ArrayTy::MAX_RANK {
            return refuse("the array would have too many dimensions");
        }
        if items.iter().filter_map(Val::as_int).any(|extent| extent < 0) {
            return refuse(NEGATIVE);
        }
        let extents = items.iter().map(|item| self.index(item)).collect::<Result<Vec<_>>>()?;
        for (_, &extent) in items.iter().zip(&extents).filter(|(item, _)| item.as_int().is_none()) {
            self.raise_if(self.compare_zero("slt", extent), "ValueError", NEGATIVE);
        }
        Ok(extents)
    }

    fn stride(&self, array: &Val, axis: usize) -> Value {
        self.ir().build(&kern::STRIDE).operands(array.parts()).attr("axis", axis as i64).value()
    }

    pub(super) fn strides(&self, array: &Val) -> Vec<Value> {
        (0..array_type(array).rank).map(|axis| self.stride(array, axis)).collect()
    }

    /// The indices along the `indexed` axes are the user's, and must be in bounds.
    pub(super) fn address(&self, array: &Val, indices: &[Value], indexed: impl IntoIterator<Item = usize>) -> Value {
        let indexed: Vec<i64> = indexed.into_iter().map(|axis| axis as i64).collect();
        let indexed = (!indexed.is_empty()).then(|| keelback_ir::Attr::array(indexed));
        let mut ir = self.ir();
        ir.build(&kern::ADDRESS)
            .operands(array.parts())
            .operands(indices)
            .optional_attr(kern::INDEXED_AXES, indexed)
            .value()
    }

    /// An element, by indices that are not negative. A record or a string is its address.
    pub(super) fn load(&self, array: &Val, indices: &[Value]) -> Result<Val> {
        let dtype = &array_type(array).dtype;
        if let Ty::Record(_) | Ty::Chars { .. } = dtype {
            return Ok(Val::new(dtype.clone(), [self.address(array, indices, 0..indices.len())]));
        }
        if let Ty::Struct(..) = dtype {
            return self.load_struct(array_type(array), self.address(array, indices, 0..indices.len()));
        }
        let count = plain_parts(dtype)?;
        let part = |part: usize| {
            let mut ir = self.ir();
            let load = ir.build(&kern::LOAD).operands(array.parts()).operands(indices);
            load.optional_attr("part", (count > 1).then_some(part as i64)).value()
        };
        Ok(Val::new(dtype.clone(), (0..count).map(part).collect::<Vec<_>>()))
    }

    pub(super) fn store(&self, array: &Val, indices: &[Value], value: &Val) -> Result<()> {
        let dtype = &writable(array)?.dtype;
        match dtype {
            Ty::Record(_) => {
                return self.store_record(self.address(array, indices, 0..indices.len()), dtype, &self.present(value));
            }
            Ty::Struct(..) => {
                return self.store_struct(array_type(array), self.address(array, indices, 0..indices.len()), value);
            }
            Ty::Chars { .. } => return self.store_text(&self.load(array, indices)?, value),
            _ => {}
        }
        let value = match value.as_array() {
            Some(ArrayTy { rank: 0, .. }) => self.cast(&self.load(value, &[])?, dtype)?,
            _ => self.cast(value, dtype)?,
        };
        let count = plain_parts(dtype)?;
        for (part, &value) in value.parts().iter().enumerate() {
            let mut ir = self.ir();
            let store = ir.build(&kern::STORE).operands(array.parts()).operands(indices).operands([value]);
            store.optional_attr("part", (count > 1).then_some(part as i64)).create();
        }
        Ok(())
    }

    /// The indices of the element at `position`, counting with the last index fastest.
    pub(super) fn unravel(&self, mut position: Value, shape: &[Value]) -> Vec<Value> {
        let mut indices = vec![position; shape.len()];
        for (axis, &extent) in shape.iter().enumerate().skip(1).rev() {
            // An empty array has no position, but the division must be defined wherever it is moved to.
            let extent = self.op(&arith::MAXUI, [extent, self.i64(1)]);
            indices[axis] = self.op(&arith::REMUI, [position, extent]);
            position = self.op(&arith::DIVUI, [position, extent]);
            indices[0] = position;
        }
        indices
    }

    /// An array and indices that address `array.flat[position]`.
    pub(super) fn locate_flat(&self, array: &Val, position: Value) -> (Val, Vec<Value>) {
        let (ty, shape) = (array_type(array), self.shape(array));
        if ty.layout == Layout::C && ty.rank > 1 {
            return (
                self.view(ty.view(ty.dtype.clone(), 1, Layout::C), self.data(array), &[self.product(&shape)], &[]),
                vec![position],
            );
        }
        (array.clone(), self.unravel(position, &shape))
    }

    pub(super) fn flat_element(&self, array: &Val, position: Value) -> Result<Val> {
        let (array, indices) = self.locate_flat(array, position);
        self.load(&array, &indices)
    }
}

pub(super) fn plain_parts(dtype: &Ty) -> Result<usize> {
    match dtype {
        Ty::Scalar(_) | Ty::Vector(..) | Ty::Time(..) | Ty::Enum(_) => Ok(dtype.part_count()),
        _ => refuse(format!("an array cannot hold {dtype}")),
    }
}

pub(super) fn writable(array: &Val) -> Result<&ArrayTy> {
    match array.as_array() {
        Some(ty) if !ty.readonly => Ok(ty),
        Some(_) => Err(keelback_ir::Diagnostic::plain("cannot modify a readonly array")
            .with_note("a global array is frozen into the kernel, and an argument may be marked read-only")),
        None => refuse(format!("expected an array, but this is {}", array.ty())),
    }
}
