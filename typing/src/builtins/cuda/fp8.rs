//! `cuda.fp8`: the 8-bit floats, alone and packed in twos and fours. They convert, and have no arithmetic.

use std::sync::Arc;

use keelback_dialects::Scalar::{self, BF16, Bool, F32, F64, I16, U8, U16, U32};
use keelback_dialects::{Fp8, Fp8Format, TupleClass, Ty, arith};
use keelback_ir::{Result, Value};

use crate::builtins::{Builtins, Call, Emitter, Val, refuse, types};

/// The values of CUDA's `cudaRoundMode` that a scale can be made with.
const ROUND_TO_ZERO: i64 = 1;
const ROUND_UP: i64 = 2;

pub(super) fn define(builtins: &mut Builtins) {
    let to_floats = "float_to_fp8 double_to_fp8 bfloat16raw_to_fp8 float2_to_fp8x2 double2_to_fp8x2";
    builtins.add_each("cuda.fp8.cvt_*(x, saturate, fp8_interpretation)", to_floats, |em, call| {
        convert(em, call, "fp8.encode", em.compare_zero("ne", em.index(&call[2])?))
    });
    let to_scales = "float_to_e8m0 double_to_e8m0 bfloat16raw_to_e8m0 float2_to_e8m0x2 double2_to_e8m0x2";
    builtins.add_each("cuda.fp8.cvt_*(x, saturate, rounding)", to_scales, |em, call| {
        let rounding = em.index(&call[2])?;
        let [down, up] = [ROUND_TO_ZERO, ROUND_UP].map(|mode| em.compare("eq", rounding, em.i64(mode)));
        em.raise_if(em.not(em.any([down, up])), "ValueError", "e8m0 rounds by cudaRoundZero or cudaRoundPosInf");
        convert(em, call, "fp8.encode_scale", up)
    });
    builtins.add("cuda.fp8.cvt_e8m0_to_bf16raw(x)", |em, call| {
        let single = em.library("fp8.decode_scale", [em.cast(&call[0], &U8.into())?])?;
        let bits = em.builtin("operator.rshift", [em.reinterpret(single.value(), U32), Val::int(16)])?;
        let is_nan = em.test("ne", &single, &single)?;
        Ok(Val::new(raw_bfloat16(), [em.select(is_nan, em.to(&Val::int(0x7FFF), U16)?, em.to(&bits, U16)?)]))
    });
}

fn raw_bfloat16() -> Ty {
    Ty::Struct(Arc::new(TupleClass::new("bfloat16_raw", vec!["x".into()])), [U16.into()].into())
}

/// One of CUDA's `cvt_` functions, which give bare codes.
fn convert(em: &Emitter, call: &Call, encoder: &str, choice: Value) -> Result<Val> {
    let source = match call.name().trim_start_matches("cvt_") {
        name if name.starts_with("float") => F32,
        name if name.starts_with("double") => F64,
        _ => BF16,
    };
    let (lanes, storage) = if call.name().ends_with("x2") { (2, U16) } else { (1, U8) };
    let numbers = match *call[0].ty() == raw_bfloat16() {
        true => lanes_of(&em.reinterpret(call[0].value(), BF16), lanes)?,
        false => lanes_of(&call[0], lanes)?,
    };
    let saturate = Val::bool(em.compare_zero("ne", em.index(&call[1])?));
    let encode = |number| {
        let wide = em.cast(&em.cast(number, &source.into())?, &F64.into())?;
        em.library(encoder, [wide, saturate.clone(), Val::bool(choice)])
    };
    Ok(Val::new(storage, [pack(em, &numbers.iter().map(encode).collect::<Result<Vec<_>>>()?, storage)?]))
}

fn lanes_of(val: &Val, count: u8) -> Result<Vec<Val>> {
    match val.ty() {
        Ty::Vector(scalar, lanes) if *lanes == count => {
            Ok(val.parts().iter().map(|&it| Val::new(*scalar, [it])).collect())
        }
        _ if count == 1 => Ok(vec![val.clone()]),
        ty => refuse(format!("expected a vector such as float32x{count}, but this is {ty}")),
    }
}

/// The first lane is the lowest byte.
fn pack(em: &Emitter, codes: &[Val], storage: Scalar) -> Result<Value> {
    (0..).zip(codes).try_fold(em.to(&Val::int(0), storage)?, |packed, (lane, code)| {
        let placed = em.op(&arith::SHLI, [em.to(code, storage)?, em.to(&Val::int(8 * lane), storage)?]);
        Ok(em.op(&arith::ORI, [packed, placed]))
    })
}

impl Emitter<'_, '_> {
    /// As CUDA's constructors do it: numbers beyond the range become the largest, and scales round up.
    pub(crate) fn encode_fp8(&self, val: &Val, to: Fp8) -> Result<Val> {
        let encode = |number: &Val| {
            let is_long = matches!(types::general(number.ty()), Ty::Scalar(it) if it.is_integer() && it.bits() == 64);
            let wide = match is_long && to.format == Fp8Format::E8M0 {
                true => self.library("fp8.exact_enough", [self.at_run_time(number)?])?,
                false => self.cast(number, &F64.into())?,
            };
            let (encoder, choice) = match to.format {
                Fp8Format::E8M0 => ("fp8.encode_scale", true),
                format => ("fp8.encode", format == Fp8Format::E5M2),
            };
            self.library(encoder, [wide, Val::bool(self.bool(true)), Val::bool(self.bool(choice))])
        };
        let codes = lanes_of(val, to.lanes)?.iter().map(encode).collect::<Result<Vec<_>>>()?;
        Ok(Val::new(to.ty(), [pack(self, &codes, to.storage())?]))
    }

    /// To a real number, or to a vector with as many lanes.
    pub(crate) fn decode_fp8(&self, val: &Val, from: Fp8, to: &Ty) -> Result<Val> {
        let scalar = match *to {
            Ty::Scalar(scalar) if from.lanes == 1 && !scalar.is_complex() => scalar,
            Ty::Vector(scalar, lanes) if from.lanes == lanes => scalar,
            _ => return refuse(format!("cannot convert {} to {to}", val.ty())),
        };
        let decode = |lane: u8| {
            let shift = self.to(&Val::int(8 * i64::from(lane)), from.storage())?;
            let code = Val::new(U8, [self.cast_real(self.op(&arith::SHRUI, [val.value(), shift]), from.storage(), U8)]);
            let single = match from.format {
                Fp8Format::E8M0 => self.library("fp8.decode_scale", [code]),
                format => self.library("fp8.decode", [code, Val::bool(self.bool(format == Fp8Format::E5M2))]),
            };
            self.clamped(&single?, scalar)
        };
        Ok(Val::new(to.clone(), (0..from.lanes).map(decode).collect::<Result<Vec<_>>>()?))
    }

    /// A conversion to a wider integer saturates by itself, but one to a byte wraps.
    fn clamped(&self, single: &Val, to: Scalar) -> Result<Value> {
        if to.bits() > 8 || to == Bool {
            return self.to(single, to);
        }
        let (least, most) = if to.is_signed() { (-128, 127) } else { (0, 255) };
        let raised = self.builtin("builtins.max", [self.cast(single, &I16.into())?, Val::int(least)])?;
        self.to(&self.builtin("builtins.min", [raised, Val::int(most)])?, to)
    }
}
