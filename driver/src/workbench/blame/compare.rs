//! Compares the arrays of two runs, value by value.

use keelback_dialects::{Scalar, Ty};
use keelback_ir::text::Separated;
use keelback_ir::{FloatKind, Type};

use super::case::ROUNDING;
use crate::program::{Argument, ArrayArgument};
use crate::workbench::launch::{Leaf, leaves};

const MOST_EXAMPLES: usize = 5;

/// A real number inside an element.
pub(super) struct Field {
    /// What follows the element in Python, such as `.real`.
    path: String,
    pub(super) offset: usize,
    pub(super) scalar: Scalar,
}

pub(super) fn fields(ty: &Ty) -> Vec<Field> {
    let within = |ty: &Ty, path: String, offset: u64| {
        let inner = fields(ty).into_iter();
        inner.map(move |it| Field { path: format!("{path}{}", it.path), offset: it.offset + offset as usize, ..it })
    };
    let row = |item: Ty, names: &mut dyn Iterator<Item = String>| {
        let size = item.size().unwrap_or(0);
        (0..).zip(names).flat_map(|(at, name)| within(&item, name, at * size)).collect()
    };
    let numbered = |count: u64| (0..count).map(|at| format!("[{at}]"));
    match ty {
        Ty::Scalar(scalar) if scalar.is_complex() => {
            row(scalar.real().into(), &mut [".real", ".imag"].into_iter().map(Into::into))
        }
        Ty::Scalar(scalar) => vec![Field { path: String::new(), offset: 0, scalar: *scalar }],
        Ty::Time(..) => fields(&Ty::I64),
        Ty::Enum(class) => fields(&class.value.into()),
        Ty::Vector(scalar, count) => row((*scalar).into(), &mut numbered((*count).into())),
        Ty::Nested(item, shape) => row((**item).clone(), &mut numbered(shape.iter().product())),
        Ty::Record(record) => {
            record.fields.iter().flat_map(|it| within(&it.ty, format!(".{}", it.name), it.offset)).collect()
        }
        _ => row(Scalar::U8.into(), &mut numbered(ty.size().unwrap_or(0))),
    }
}

/// An array or record that the kernel may write.
pub(super) struct Output {
    pub(super) name: String,
    /// Among the launch's arguments.
    pub(super) position: usize,
    /// Of its elements.
    pub(super) ty: Ty,
    pub(super) view: ArrayArgument,
    pub(super) is_array: bool,
    fields: Vec<Field>,
}

pub(super) fn outputs(types: &[Ty], names: &[String], arguments: &[Argument]) -> Vec<Output> {
    let named = types.iter().zip(names).flat_map(|(ty, name)| {
        let leaves = leaves(ty).into_iter().enumerate();
        leaves.map(move |(at, leaf)| (leaf, if ty.items().is_some() { format!("{name}[{at}]") } else { name.clone() }))
    });
    let output = |((leaf, name), (position, argument)): ((Leaf, String), (usize, &Argument))| match (leaf, argument) {
        (Leaf::Array(ty), Argument::Array(view)) if view.item_size == ty.item_size() => Some(Output {
            name,
            position,
            ty: ty.dtype.clone(),
            view: view.clone(),
            is_array: true,
            fields: fields(&ty.dtype),
        }),
        (Leaf::Address(ty), &Argument::Address(buffer)) => {
            let view = ArrayArgument::contiguous(buffer, ty.size()?, &[], false);
            Some(Output { name, position, view, is_array: false, fields: fields(&ty), ty })
        }
        _ => None,
    };
    named.zip(arguments.iter().enumerate()).filter_map(output).collect()
}

pub(super) struct Difference {
    pub(super) count: usize,
    pub(super) total: usize,
    pub(super) examples: Vec<String>,
    pub(super) is_rounding: bool,
}

impl Output {
    /// Calls `visit` with the indices and the bits of each value in both buffers.
    fn each_value(&self, buffers: [&[u8]; 2], mut visit: impl FnMut(&[u64], &Field, [u64; 2])) {
        let ArrayArgument { offset, shape, strides, .. } = &self.view;
        let mut index = vec![0; shape.len()];
        for _ in 0..shape.iter().product::<u64>() {
            let start =
                offset.wrapping_add_signed(index.iter().zip(strides).map(|(&at, stride)| at as i64 * stride).sum());
            for field in &self.fields {
                let bytes = |buffer: &[u8]| {
                    let bytes =
                        buffer.iter().skip(start as usize + field.offset).take(field.scalar.bits() as usize / 8);
                    bytes.rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
                };
                visit(&index, field, buffers.map(bytes));
            }
            for (at, extent) in index.iter_mut().zip(shape).rev() {
                *at = (*at + 1) % extent;
                if *at != 0 {
                    break;
                }
            }
        }
    }

    /// All NaNs are alike. `tolerance` is relative to the largest value, as a sum's error is to its terms.
    pub(super) fn compare(&self, before: &[Vec<u8>], now: &[Vec<u8>], tolerance: f64) -> Option<Difference> {
        let buffers = [before, now].map(|buffers| &buffers[self.view.buffer][..]);
        if buffers[0] == buffers[1] {
            return None;
        }
        let mut scale = 0f64;
        self.each_value(buffers, |_, field, [before, _]| {
            scale = float(field.scalar, before).filter(|it| it.is_finite()).map_or(scale, |it| it.abs().max(scale));
        });
        let mut difference = Difference { count: 0, total: 0, examples: vec![], is_rounding: true };
        self.each_value(buffers, |index, field, bits| {
            difference.total += 1;
            let within = |tolerance: f64| match bits.map(|bits| float(field.scalar, bits)) {
                [Some(before), Some(now)] => {
                    let is_near =
                        tolerance > 0.0 && (before - now).abs() <= tolerance.max(coarseness(field.scalar)) * scale;
                    is_near || before.is_nan() && now.is_nan()
                }
                _ => false,
            };
            if bits[0] == bits[1] || within(tolerance) {
                return;
            }
            difference.count += 1;
            difference.is_rounding &= within(ROUNDING);
            if difference.examples.len() < MOST_EXAMPLES {
                let [before, now] = bits.map(|bits| spell(field.scalar, bits));
                let index = if self.is_array { format!("[{}]", Separated(index)) } else { String::new() };
                difference.examples.push(format!("{}{index}{} is {now}, and was {before}", self.name, field.path));
            }
        });
        (difference.count > 0).then_some(difference)
    }
}

fn float(scalar: Scalar, bits: u64) -> Option<f64> {
    if let Type::Float(kind) = scalar.ir_type() { Some(kind.decode(bits)) } else { None }
}

/// The least tolerance that means anything in a half-precision type.
fn coarseness(scalar: Scalar) -> f64 {
    if scalar.bits() == 16 { 2e-2 } else { 0.0 }
}

fn spell(scalar: Scalar, bits: u64) -> String {
    let unused = 64 - scalar.bits();
    match scalar.ir_type() {
        Type::Float(FloatKind::F64) => format!("{:?}", f64::from_bits(bits)),
        Type::Float(kind) => format!("{:?}", kind.decode(bits) as f32),
        _ if scalar.is_signed() => ((bits << unused) as i64 >> unused).to_string(),
        _ => bits.to_string(),
    }
}
