//! Values as code outside sees them: a row of *slots*, each a number or an address.

use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{ArrayTy, Layout, Scalar, Ty, arith};
use keelback_ir::{Rewriter, Type, Value};

use crate::lower::build::{Build, size_of};

/// Before an array's address come two unused pointers, its count of items and their size.
const ARRAY_HEADER: [Type; 4] = [POINTER, POINTER, Type::I64, Type::I64];

/// What some slots hold. A number is the position of one of the value's [parts](Ty::parts).
enum Item {
    Number(usize, Scalar),
    Address(usize),
    Array(usize, ArrayTy),
    /// `None` is a null pointer.
    Nothing,
}

struct Slot {
    ty: Type,
    /// Where it lies if the values are kept in a C struct.
    offset: u64,
    extension: Option<&'static str>,
}

/// How a list of values is spread over slots.
#[derive(Default)]
pub(super) struct Shape {
    items: Vec<Item>,
    slots: Vec<Slot>,
    parts: usize,
    end: u64,
}

fn slot_type(scalar: Scalar) -> Type {
    if matches!(scalar, Scalar::F32 | Scalar::F64) { scalar.ir_type() } else { Type::Int(scalar.bits()) }
}

fn alignment(ty: &Ty) -> u64 {
    match ty {
        Ty::Tuple(items) | Ty::NamedTuple(_, items) | Ty::Struct(_, items) | Ty::Object(_, items) => {
            items.iter().map(alignment).max().unwrap_or(1)
        }
        Ty::Optional(inner) => alignment(inner),
        Ty::Scalar(_) | Ty::Vector(..) | Ty::Enum(_) => ty.alignment(),
        Ty::Const(_) | Ty::Folded(_) => 1,
        _ => 8,
    }
}

impl Shape {
    pub(super) fn new<'a>(types: impl IntoIterator<Item = &'a Ty>) -> Shape {
        let mut shape = Shape::default();
        types.into_iter().for_each(|ty| shape.add(ty));
        shape
    }

    fn add(&mut self, ty: &Ty) {
        self.end = self.end.next_multiple_of(alignment(ty));
        match ty {
            Ty::None => self.push(Item::Nothing, &[POINTER], None),
            Ty::Tuple(items) | Ty::NamedTuple(_, items) | Ty::Struct(_, items) | Ty::Object(_, items) => {
                items.iter().for_each(|it| self.add(it))
            }
            // We keep the flag before the value, and Numba after it.
            Ty::Optional(inner) => {
                let flag = self.next_part();
                self.add(inner);
                self.push(Item::Number(flag, Scalar::Bool), &[Type::I8], Some("llvm.zeroext"));
            }
            _ => ty.visit_parts(&mut |leaf| {
                let part = self.next_part();
                match leaf {
                    Ty::Scalar(scalar) => {
                        let extension = if scalar.is_signed() { "llvm.signext" } else { "llvm.zeroext" };
                        self.push(
                            Item::Number(part, *scalar),
                            &[slot_type(*scalar)],
                            (scalar.bits() < 32).then_some(extension),
                        );
                    }
                    Ty::Array(array) => {
                        let types = [&ARRAY_HEADER[..], &[POINTER], &vec![Type::I64; 2 * array.rank]].concat();
                        self.push(Item::Array(part, (**array).clone()), &types, None);
                    }
                    _ => self.push(Item::Address(part), &[POINTER], None),
                }
            }),
        }
        self.end = self.end.next_multiple_of(alignment(ty));
    }

    fn next_part(&mut self) -> usize {
        self.parts += 1;
        self.parts - 1
    }

    fn push(&mut self, item: Item, types: &[Type], extension: Option<&'static str>) {
        self.items.push(item);
        for &ty in types {
            self.slots.push(Slot { ty, offset: self.end, extension });
            self.end += size_of(ty);
        }
    }

    pub(super) fn types(&self) -> Vec<Type> {
        self.slots.iter().map(|slot| slot.ty).collect()
    }

    /// For each slot, the attribute that says how it is widened to a register.
    pub(super) fn extensions(&self) -> Vec<Vec<&'static str>> {
        self.slots.iter().map(|slot| slot.extension.into_iter().collect()).collect()
    }

    pub(super) fn size(&self) -> u64 {
        self.end
    }

    /// From parts to slots.
    pub(super) fn pack(&self, ir: &mut Rewriter, parts: &[Value]) -> Vec<Value> {
        let mut slots = vec![];
        for item in &self.items {
            match *item {
                Item::Number(part, scalar) if slot_type(scalar).is_int() => {
                    slots.push(ir.bits(parts[part], slot_type(scalar)))
                }
                Item::Number(part, _) | Item::Address(part) => slots.push(parts[part]),
                Item::Nothing => slots.push(ir.zero(POINTER)),
                Item::Array(part, ref array) => {
                    let mut measure =
                        |def, axis: usize| ir.build(def).operands([parts[part]]).attr("axis", axis as i64).value();
                    let extents: Vec<Value> = (0..array.rank).map(|axis| measure(&kern::DIM, axis)).collect();
                    let strides: Vec<Value> = (0..array.rank).map(|axis| measure(&kern::STRIDE, axis)).collect();
                    let (null, one) = (ir.zero(POINTER), ir.i64(1));
                    let count = extents.iter().fold(one, |count, &extent| ir.create(&arith::MULI, [count, extent]));
                    slots.extend([
                        null,
                        null,
                        count,
                        ir.i64(array.item_size() as i64),
                        ir.create(&kern::DATA, [parts[part]]),
                    ]);
                    slots.extend(extents.into_iter().chain(strides));
                }
            }
        }
        slots
    }

    /// From slots to parts.
    pub(super) fn unpack(&self, ir: &mut Rewriter, mut slots: &[Value]) -> Vec<Value> {
        let mut parts = vec![None; self.parts];
        for item in &self.items {
            let count = if let Item::Array(_, array) = item { ARRAY_HEADER.len() + 1 + 2 * array.rank } else { 1 };
            let own = slots.split_off(..count).expect("there is a value for each slot");
            match *item {
                Item::Number(part, Scalar::Bool) => parts[part] = Some(ir.compare("ne", own[0], 0)),
                Item::Number(part, scalar) => parts[part] = Some(ir.cast(&arith::BITCAST, own[0], scalar.ir_type())),
                Item::Address(part) => parts[part] = Some(own[0]),
                Item::Nothing => {}
                Item::Array(part, ref array) => {
                    let unused = if array.layout == Layout::A { 0 } else { array.rank };
                    let operands = &own[ARRAY_HEADER.len()..count - unused];
                    parts[part] = Some(ir.build(&kern::VIEW).operands(operands).result(array.ir_type()).value());
                }
            }
        }
        parts.into_iter().flatten().collect()
    }

    pub(super) fn store(&self, ir: &mut Rewriter, values: &[Value], address: Value) {
        self.slots.iter().zip(values).for_each(|(slot, &value)| ir.store_field(value, address, slot.offset));
    }

    pub(super) fn load(&self, ir: &mut Rewriter, address: Value) -> Vec<Value> {
        self.slots.iter().map(|slot| ir.load_field(address, slot.offset, slot.ty)).collect()
    }
}
