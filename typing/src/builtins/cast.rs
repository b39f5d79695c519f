//! Conversions between types.

use keelback_dialects::Scalar::{self, Bool, F32};
use keelback_dialects::{ArrayTy, Const, Fp8, Layout, Ty, arith, kern};
use keelback_ir::{Attr, Diagnostic, Result, Type, Value};

use super::{Emitter, Val, kind, refuse, types};

/// The alignment of constant arrays, which lets any of them be viewed as any type.
const CONSTANT_ALIGNMENT: u64 = 16;

impl Emitter<'_, '_> {
    /// Converts as storing, passing or returning a value does.
    pub fn cast(&self, val: &Val, to: &Ty) -> Result<Val> {
        let impossible = || Diagnostic::plain(format!("cannot convert {} to {to}", val.ty()));
        let retyped = |parts: &[Value]| Ok(Val::new(to.clone(), parts));
        match (val.ty(), to) {
            (from, _) if from == to => Ok(val.clone()),
            (Ty::Object(kind::UNDEFINED, _), _) => Ok(self.unset(val.members()[0].as_str().unwrap_or_default(), to)),
            (Ty::None, Ty::Optional(_)) => Ok(self.zero(to)),
            (from, Ty::Const(constant) | Ty::Folded(constant)) if from.as_const() == Some(constant) => retyped(&[]),
            (Ty::Optional(from), Ty::Optional(inner)) => {
                let value = self.cast(&Val::new((**from).clone(), &val.parts()[1..]), inner)?;
                retyped(&[&[val.value()], value.parts()].concat())
            }
            (_, Ty::Optional(inner)) => retyped(&[&[self.bool(true)], self.cast(val, inner)?.parts()].concat()),
            (Ty::Optional(_), _) => self.cast(&self.present(val), to),
            (Ty::Object(kind::LIST, _), Ty::Object(kind::LIST, _)) => {
                self.host.borrow_mut().lists().unify(to).and_then(|()| retyped(val.parts()))
            }
            (_, Ty::Object(kind::CHOICE, _)) => retyped(&[self.position_among(val, to).ok_or_else(impossible)?]),
            (_, Ty::Struct(..)) if let Some(fp8) = Fp8::of(to) => self.encode_fp8(val, fp8),
            (from, _) if let Some(fp8) = Fp8::of(from) => self.decode_fp8(val, fp8, to),
            (from, Ty::Object(kind::SHARED_ITERATOR, _)) if types::shared(from) != *from => {
                self.cast(&self.share(val), to)
            }
            (Ty::Object(kind::RANGE | kind::RANGE_ITERATOR, from), Ty::Object(_, members))
                if types::are_alike(val.ty(), to) && from[3] != members[3] =>
            {
                retyped(&val.members()[..3].iter().map(|bound| self.index(bound)).collect::<Result<Vec<_>>>()?)
            }
            (from, Ty::Tuple(items) | Ty::NamedTuple(_, items) | Ty::Object(_, items))
                if types::are_alike(from, to) =>
            {
                let members = val.members().into_iter().zip(&**items).map(|(member, to)| self.cast(&member, to));
                Ok(Val::gather(members.collect::<Result<Vec<_>>>()?, |_| to.clone()))
            }
            (_, Ty::Object(kind::TEXT, _)) if val.as_str().is_some() => retyped(self.characters(val)?.parts()),
            (Ty::Const(Const::Int(number)) | Ty::Folded(Const::Int(number)), Ty::Scalar(scalar))
                if scalar.is_integer() && val.scalar().is_some() =>
            {
                retyped(&[self.number(Attr::int(*number as i64, scalar.ir_type()))])
            }
            (Ty::Const(constant) | Ty::Folded(constant), _) => match constant {
                _ if constant.runtime_type().is_some() => self.cast(&self.at_run_time(val)?, to),
                Const::Int(_) => Err(too_large(constant)),
                Const::Builtin(path) if self.builtins.find(path, self.target).is_none() => Err(self.unknown(path)),
                _ => Err(impossible()),
            },
            (Ty::Array(from), Ty::Array(array)) if types::conversion(val.ty(), to).is_some() => {
                if from.ir_type() == array.ir_type() {
                    return retyped(val.parts());
                }
                Ok(self.view((**array).clone(), self.data(val), &self.shape(val), &self.strides(val)))
            }
            (Ty::Time(..), Ty::Time(..)) if types::conversion(val.ty(), to).is_some() => self.rescale(val, to),
            (Ty::Pointer(_), Ty::Pointer(_)) => retyped(val.parts()),
            (Ty::Pointer(_), Ty::Scalar(scalar)) if scalar.is_integer() => {
                self.cast(&Val::i64(self.convert(&kern::ADDRESS_CAST, val.value(), Type::I64)), to)
            }
            (_, Ty::Scalar(scalar)) => match (val.scalar().ok_or_else(impossible)?, val.parts()) {
                (from, parts) if *scalar == Bool => {
                    retyped(&[self.any(parts.iter().map(|&part| self.cast_real(part, from.real(), Bool)))])
                }
                (from, &[real]) if !scalar.is_complex() => retyped(&[self.cast_real(real, from, *scalar)]),
                (from, parts) if scalar.is_complex() => {
                    let mut parts: Vec<_> =
                        parts.iter().map(|&it| self.cast_real(it, from.real(), scalar.real())).collect();
                    parts.resize_with(2, || self.zero(&scalar.real().into()).value());
                    retyped(&parts)
                }
                _ => Err(impossible().with_note("take '.real', '.imag' or 'abs' of a complex number")),
            },
            _ => Err(impossible()),
        }
    }

    /// A value as a real number of that type.
    pub(super) fn to(&self, val: &Val, scalar: Scalar) -> Result<Value> {
        self.cast(val, &scalar.into()).map(|val| val.value())
    }

    /// An integer as an `i64`.
    pub(super) fn index(&self, val: &Val) -> Result<Value> {
        match val.scalar() {
            Some(scalar) if scalar.is_integer() || scalar == Bool => self.to(val, Scalar::I64),
            _ if matches!(val.ty(), Ty::Optional(_)) => self.index(&self.present(val)),
            _ => refuse(format!("expected an integer, but this is {}", val.ty())),
        }
    }

    /// Any real number as an `i64`. Numba lets floats pass for slice bounds, lanes and the indices of atomics.
    pub(super) fn truncated(&self, val: &Val) -> Result<Value> {
        if val.scalar().is_some_and(Scalar::is_float) { self.to(val, Scalar::I64) } else { self.index(val) }
    }

    pub(super) fn cast_real(&self, value: Value, from: Scalar, to: Scalar) -> Value {
        let (ty, bits) = (to.ir_type(), self.type_of(value).bits().unwrap_or(0));
        match (from.is_float(), to.is_float()) {
            _ if self.type_of(value) == ty => value,
            (is_float, _) if to == Bool => self.compare_zero(if is_float { "une" } else { "ne" }, value),
            (false, false) if bits > to.bits() => self.convert(&arith::TRUNCI, value, ty),
            (false, false) => self.convert(if from.is_signed() { &arith::EXTSI } else { &arith::EXTUI }, value, ty),
            (false, true) => self.convert(if from.is_signed() { &arith::SITOFP } else { &arith::UITOFP }, value, ty),
            (true, true) if bits == to.bits() => self.cast_real(self.cast_real(value, from, F32), F32, to),
            (true, true) => self.convert(if bits < to.bits() { &arith::EXTF } else { &arith::TRUNCF }, value, ty),
            (true, false) if bits == 16 => self.cast_real(self.cast_real(value, from, F32), F32, to),
            (true, false) => {
                let wide = Type::Int(to.bits().max(16));
                let whole = self
                    .ir()
                    .build(&kern::TO_INT)
                    .operands([value])
                    .flag("unsigned", to.is_unsigned())
                    .result(wide)
                    .value();
                if wide == ty { whole } else { self.convert(&arith::TRUNCI, whole, ty) }
            }
        }
    }

    /// The same value, with IR values for all of its constants that can have them.
    pub(super) fn at_run_time(&self, val: &Val) -> Result<Val> {
        let (Ty::Const(constant) | Ty::Folded(constant)) = val.ty() else {
            return self.cast(val, &types::general(val.ty()));
        };
        let Some(ty) = constant.runtime_type() else {
            return if let Const::Int(_) = constant { Err(too_large(constant)) } else { Ok(val.clone()) };
        };
        let float = |bits: &u64| Attr::from(f64::from_bits(*bits));
        let parts = match constant {
            Const::Bool(value) => vec![Attr::from(*value)],
            Const::Int(value) => vec![Attr::from(*value as i64)],
            Const::Float(bits) => vec![float(bits)],
            Const::Complex(real, imaginary) => vec![float(real), float(imaginary)],
            Const::Typed(_, parts) => parts.to_vec(),
            Const::Captured(number, _) => {
                let mut ir = self.ir();
                let array = ir.build(&kern::CAPTURED).attr("number", *number as i64).results(ty.parts()).values();
                return Ok(Val::new(ty, array));
            }
            Const::Array(array) => {
                let data = self.global(array.bytes.len() as u64, CONSTANT_ALIGNMENT, Some(array.bytes.clone()));
                let shape: Vec<_> = array.shape.iter().map(|&extent| self.i64(extent as i64)).collect();
                return Ok(if array.is_record {
                    Val::new(ty, [data])
                } else {
                    self.view(array.ty(), data, &shape, &[])
                });
            }
            _ => return Ok(val.clone()),
        };
        Ok(Val::new(ty, parts.into_iter().map(|part| self.number(part)).collect::<Vec<_>>()))
    }

    /// The value of an optional; raises if it is `None`. Anything else is given back.
    pub(super) fn present(&self, val: &Val) -> Val {
        let Ty::Optional(inner) = val.ty() else { return val.clone() };
        self.raise_if(self.not(val.value()), "TypeError", &format!("expected {inner}, got None"));
        Val::new((**inner).clone(), &val.parts()[1..])
    }

    /// What an unset variable reads as. `check-unset` follows it from here.
    fn unset(&self, name: &str, ty: &Ty) -> Val {
        let (zero, mut ir) = (self.zero(ty), self.ir());
        let ops: Vec<_> = zero.parts().iter().filter_map(|&part| ir.producer(part)).collect();
        ops.into_iter().for_each(|op| ir.set_attr(op, kern::UNSET, name));
        zero
    }

    pub(super) fn zero(&self, ty: &Ty) -> Val {
        let null = || self.convert(&kern::ADDRESS_CAST, self.i64(0), kern::POINTER);
        let zero = |part: Type| match (part, ArrayTy::of(part)) {
            (_, Some(array)) => {
                let zeros = vec![self.i64(0); array.rank];
                self.view(array.clone(), null(), &zeros, if array.layout == Layout::A { &zeros } else { &[] }).value()
            }
            (Type::Float(kind), _) => self.number(Attr::float(0.0, kind)),
            (Type::Int(_), _) => self.number(Attr::int(0, part)),
            _ => null(),
        };
        Val::new(ty.clone(), ty.parts().into_iter().map(zero).collect::<Vec<_>>())
    }

    /// A number of the same width with the same bits.
    pub(super) fn reinterpret(&self, value: Value, to: Scalar) -> Val {
        let ty = to.ir_type();
        Val::new(to, [if self.type_of(value) == ty { value } else { self.convert(&arith::BITCAST, value, ty) }])
    }
}

fn too_large(number: &Const) -> Diagnostic {
    Diagnostic::plain(format!("the integer {number} does not fit in 64 bits"))
}
