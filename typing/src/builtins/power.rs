//! `**`, `pow` and `math.pow`.

use keelback_dialects::Scalar::{self, Bool, F32, F64, I32, I64, U64};
use keelback_dialects::math;
use keelback_ir::{Result, Value};

use super::arithmetic::{note_widening, scalars};
use super::{Builtins, Call, Emitter, Val, types};

/// Up to here, a constant exponent becomes multiplications.
const LARGEST_UNROLLED: u64 = 0x10000;

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("operator.pow(a, b)", power);
    builtins.add("builtins.pow(base, exp, mod=None)", |em, call| {
        let result = |operands: &[Val]| em.builtin("operator.pow", operands);
        match &call[..] {
            [.., modulus] if modulus.is_none() => result(&call[..2]),
            _ => {
                let operands = call.iter().map(|operand| em.index(operand).map(Val::i64));
                em.library("numbers.modular_power", operands.collect::<Result<Vec<_>>>()?)
            }
        }
    });
    builtins.add("math.pow(x, y)", |em, call| {
        let (base, exponent) = scalars(em, call)?;
        let is_whole = |scalar: Scalar| scalar.is_integer() || scalar == Bool;
        let is_narrow = is_whole(exponent) && exponent.promote(I32) == I32;
        let ty = match types::arithmetic(base, exponent) {
            ty if ty.is_complex() => return Err(call.mismatch("real numbers")),
            _ if base.is_float() && base != F64 && is_narrow => F32,
            ty if ty.is_integer() => F64,
            ty => ty.promote(F32),
        };
        note_widening(em, call, ty);
        let (x, y) = (em.to(&call[0], ty)?, em.to(&call[1], ty)?);
        match is_whole(base) && is_whole(exponent) {
            true => em.library("numbers.power_of_integers", [Val::new(ty, [x]), Val::i64(em.index(&call[1])?)]),
            false => Ok(Val::new(ty, [real_power(em, x, y, ty)])),
        }
    });
}

fn power(em: &Emitter, call: &Call) -> Result<Val> {
    let (base, exponent) = scalars(em, call)?;
    let is_whole = exponent.is_integer() || exponent == Bool;
    let ty = match types::arithmetic(base, exponent) {
        _ if base.is_float() && base != F64 && is_whole => F32,
        ty if ty.bits() == 16 => F32,
        ty => ty,
    };
    note_widening(em, call, ty);
    let x = em.cast(&call[0], &ty.into())?;
    if !is_whole {
        let y = em.cast(&call[1], &ty.into())?;
        if ty.is_complex() {
            return em.cast(&em.library("cmath.power", [x, y])?, &ty.into());
        }
        return Ok(Val::new(ty, [real_power(em, x.value(), y.value(), ty)]));
    }
    let one = em.cast(&Val::int(1), &ty.into())?;
    match call[1].as_int() {
        Some(count) if count.unsigned_abs() <= LARGEST_UNROLLED && (count >= 0 || !ty.is_integer()) => {
            let product = multiply_out(em, x, count.unsigned_abs())?.unwrap_or(one.clone());
            if count < 0 { em.builtin("operator.truediv", [one, product]) } else { Ok(product) }
        }
        _ => {
            let count = em.cast(&call[1], &if exponent.is_unsigned() { U64 } else { I64 }.into())?;
            if em.options.debug && ty.is_integer() && exponent.is_signed() {
                let divides_by_zero = em.all([em.compare_zero("slt", count.value()), em.compare_zero("eq", x.value())]);
                em.raise_if(divides_by_zero, "ZeroDivisionError", "0 cannot be raised to a negative power");
            }
            let function = if ty.is_integer() { "numbers.integer_power" } else { "numbers.whole_power" };
            em.cast(&em.library(function, [x, count, one])?, &ty.into())
        }
    }
}

/// `base` multiplied `count` times, by squaring; `None` for no factors.
fn multiply_out(em: &Emitter, mut base: Val, mut count: u64) -> Result<Option<Val>> {
    let mut product: Option<Val> = None;
    while count != 0 {
        if count & 1 == 1 {
            product =
                Some(product.map_or(Ok(base.clone()), |product| em.builtin("operator.mul", [product, base.clone()]))?);
        }
        count >>= 1;
        if count != 0 {
            base = em.builtin("operator.mul", [base.clone(), base])?;
        }
    }
    Ok(product)
}

fn real_power(em: &Emitter, x: Value, y: Value, ty: Scalar) -> Value {
    if em.options.fastmath && ty == F32 {
        return em.float_op(&math::POWF, [x, y]);
    }
    // A GPU's `pow` may be an ulp short of a result that is a whole number, which `int` would then cut to one less.
    let power = em.float_op(&math::POWF, [x, y]);
    let is_whole = |value| em.compare("oeq", value, em.op(&math::TRUNC, [value]));
    let must_be_whole = em.all([is_whole(y), em.compare_zero("oge", y), is_whole(x)]);
    em.select(must_be_whole, em.op(&math::ROUNDEVEN, [power]), power)
}
