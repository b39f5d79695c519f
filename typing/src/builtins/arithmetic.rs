//! The arithmetic and bitwise operators, but for `**`.

use keelback_dialects::Scalar::{self, Bool, F32, F64, I64, U64};
use keelback_dialects::{Const, Ty, arith, kern, math};
use keelback_ir::{Diagnostic, Result, Value};

use super::{Builtins, Call, Emitter, Val, refuse, text, time, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("operator.*(a, b)", "add sub mul truediv floordiv mod", binary);
    builtins.add_each("operator.*(a, b)", "and_ or_ xor", bitwise);
    builtins.add_each("operator.*(a, b)", "lshift rshift", shift);
    builtins.add_each("operator.*(a)", "neg pos invert inv", unary);
    builtins.add("operator.matmul(a, b)", |em, call| match call.iter().any(|operand| operand.as_array().is_some()) {
        true => em.builtin("numpy.matmul", &call[..]),
        false => Err(unsupported(call)),
    });
    let in_place = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul";
    builtins.add_each("operator.i*(a, b)", in_place, |em, call| {
        let name = &call.name()[1..];
        let path = format!("operator.{name}{}", if matches!(name, "and" | "or") { "_" } else { "" });
        if call[0].as_array().is_some() && name == "matmul" {
            em.assign(&call[0], &em.builtin(&path, &call[..])?).map(|()| call[0].clone())
        } else if call[0].as_array().is_some() {
            em.update_in_place(&path, &call[0], &call[1])
        } else {
            em.builtin(&path, &call[..])
        }
    });
    builtins.add("builtins.divmod(a, b)", |em, call| {
        Ok(Val::tuple([em.builtin("operator.floordiv", &call[..])?, em.builtin("operator.mod", &call[..])?]))
    });
}

const SYMBOLS: &str = "add + sub - mul * truediv / floordiv // mod % pow ** matmul @ lshift << rshift >> and_ & or_ | \
    xor ^ lt < le <= gt > ge >= eq == ne != neg - pos + invert ~ inv ~";

/// The error for an operator on types that it does not take.
pub(super) fn unsupported(call: &Call) -> Diagnostic {
    let symbol = SYMBOLS.split(' ').skip_while(|word| *word != call.name()).nth(1).unwrap_or(call.name());
    Diagnostic::plain(match &call[..] {
        [a, b] => format!("unsupported operand types for {symbol}: {} and {}", a.ty(), b.ty()),
        _ => format!("unsupported operand type for {symbol}: {}", call[0].ty()),
    })
}

/// The number types of both operands.
pub(super) fn scalars(em: &Emitter, call: &Call) -> Result<(Scalar, Scalar)> {
    let scalar = |operand: &Val| match operand.as_const() {
        Some(Const::Int(_) | Const::Builtin(_)) if operand.scalar().is_none() => em.to(operand, I64).map(|_| I64),
        _ => operand.scalar().ok_or_else(|| unsupported(call)),
    };
    Ok((scalar(&call[0])?, scalar(&call[1])?))
}

/// Warns, if that is asked for, where a `float32` operand is worked on as `float64`.
pub(super) fn note_widening(em: &Emitter, operands: &[Val], result: Scalar) {
    let is_single = |operand: &&Val| operand.scalar().map(Scalar::real) == Some(F32);
    if em.options.warn_float64
        && result.real() == F64
        && operands.iter().any(|operand| is_single(&operand))
        && let Some(other) = operands.iter().find(|operand| !is_single(operand))
    {
        let message = format!("float32 arithmetic becomes float64 here, as the other operand is {}", other.ty());
        em.warn(message, "convert that operand with 'float32(...)' to stay in single precision");
    }
}

fn binary(em: &Emitter, call: &Call) -> Result<Val> {
    let (name, [a, b]) = (call.name(), [&call[0], &call[1]]);
    match (a.ty(), b.ty(), name) {
        (Ty::Tuple(_), Ty::Tuple(_), "add") => return Ok(Val::tuple([a.members(), b.members()].concat())),
        (Ty::Tuple(items), _, "mul")
            if let Some(count) = b.as_int().filter(|&it| it.saturating_mul(items.len() as i64) <= 1 << 16) =>
        {
            let repeated = em.share(a);
            return Ok(Val::tuple((0..if items.is_empty() { 0 } else { count }).flat_map(|_| repeated.members())));
        }
        (_, _, "add") if let Some(joined) = text::concatenate(a, b) => return Ok(joined),
        _ if call.iter().any(time::is_time) => return time::arithmetic(em, call),
        _ => {}
    }
    if let Some(exact) = beyond_64_bits(call) {
        return Ok(exact);
    }
    let (first, second) = scalars(em, call)?;
    let ty = match (types::arithmetic(first, second), name) {
        (ty, "truediv") if ty.is_integer() => F64,
        (ty, "floordiv" | "mod") if ty.is_complex() => return Err(unsupported(call)),
        (ty, "floordiv" | "mod") if ty.bits() == 16 => F32,
        (ty, _) => ty,
    };
    note_widening(em, call, ty);
    let (a, b) = (em.cast(a, &ty.into())?, em.cast(b, &ty.into())?);
    let is_approximate = em.options.fastmath && ty == F32 && name == "truediv";
    if em.options.debug && !is_approximate && matches!(name, "truediv" | "floordiv" | "mod") {
        let message = match name {
            "mod" if ty.is_integer() => "integer modulo by zero",
            "floordiv" if ty.is_integer() => "integer division by zero",
            "mod" => "modulo by zero",
            _ => "division by zero",
        };
        em.raise_if(em.not(em.truth(&b)?), "ZeroDivisionError", message);
    }
    if let (&[re, im], &[other_re, other_im]) = (a.parts(), b.parts()) {
        let parts = match name {
            "add" => [em.add(re, other_re), em.add(im, other_im)],
            "sub" => [em.sub(re, other_re), em.sub(im, other_im)],
            "mul" => {
                [em.sub(em.mul(re, other_re), em.mul(im, other_im)), em.add(em.mul(re, other_im), em.mul(im, other_re))]
            }
            _ => divide_complex(em, [re, im], [other_re, other_im]),
        };
        return Ok(Val::new(ty, parts));
    }
    let (a, b) = (a.value(), b.value());
    let value = match name {
        "add" => em.add(a, b),
        "sub" => em.sub(a, b),
        "mul" => em.mul(a, b),
        "truediv" => em.divide(a, b, ty),
        _ if ty.is_float() => divide_floats(em, name, a, b, ty),
        _ => {
            let def = if name == "mod" { &kern::MOD } else { &kern::FLOORDIV };
            em.ir().build(def).operands([a, b]).flag("unsigned", ty.is_unsigned()).value()
        }
    };
    Ok(Val::new(ty, [value]))
}

/// Python's own answer for integer literals of which one is too large to have a type, as in `(1 << 64) - 1`.
fn beyond_64_bits(call: &Call) -> Option<Val> {
    let (Some(Const::Int(a)), Some(Const::Int(b))) = (call[0].as_const(), call[1].as_const()) else { return None };
    let result = match call.name() {
        _ if call.iter().all(|operand| operand.scalar().is_some()) => None,
        "add" => a.checked_add(*b),
        "sub" => a.checked_sub(*b),
        "mul" => a.checked_mul(*b),
        _ => None,
    };
    Some(Val::new(Ty::Folded(Const::Int(result?)), []))
}

impl Emitter<'_, '_> {
    /// The quotient of two floats of type `ty`.
    pub(super) fn divide(&self, a: Value, b: Value, ty: Scalar) -> Value {
        let wide = if ty.bits() == 16 { F32 } else { ty };
        let quotient = self.float_op(&arith::DIVF, [self.cast_real(a, ty, wide), self.cast_real(b, ty, wide)]);
        self.cast_real(quotient, wide, ty)
    }
}

/// Smith's method, which scales by the divisor's larger half so that nothing overflows on the way.
fn divide_complex(em: &Emitter, [a, b]: [Value; 2], [c, d]: [Value; 2]) -> [Value; 2] {
    let real_leads = em.compare("oge", em.op(&math::ABSF, [c]), em.op(&math::ABSF, [d]));
    let ordered = |first, second| (em.select(real_leads, first, second), em.select(real_leads, second, first));
    let ((large, small), (lead, trail)) = (ordered(c, d), ordered(a, b));
    let ratio = em.float_op(&arith::DIVF, [small, large]);
    let scale = em.add(large, em.mul(small, ratio));
    let real = em.add(lead, em.mul(trail, ratio));
    let scaled = em.mul(lead, ratio);
    let imaginary = em.select(real_leads, em.sub(trail, scaled), em.sub(scaled, trail));
    [real, imaginary].map(|part| em.float_op(&arith::DIVF, [part, scale]))
}

/// Python's `//` or `%`, from the exact remainder.
fn divide_floats(em: &Emitter, name: &str, a: Value, b: Value, ty: Scalar) -> Value {
    let (zero, one) = (em.like(a, 0.0), em.like(a, 1.0));
    let remainder = em.libdevice_real("fmod", ty, &[a, b])[0];
    let signs_differ = em.compare("ne", em.compare_zero("olt", b), em.compare_zero("olt", remainder));
    let is_exact = em.compare_zero("oeq", remainder);
    let overshoots = em.all([em.not(is_exact), signs_differ]);
    if name == "mod" {
        let adjusted = em.select(overshoots, em.op(&arith::ADDF, [remainder, b]), remainder);
        return em.select(is_exact, em.op(&math::COPYSIGN, [zero, b]), adjusted);
    }
    let near = em.op(&arith::DIVF, [em.op(&arith::SUBF, [a, remainder]), b]);
    let near = em.op(&arith::SUBF, [near, em.select(overshoots, one, zero)]);
    let below = em.op(&math::FLOOR, [near]);
    let rounds_up = em.compare("ogt", em.op(&arith::SUBF, [near, below]), em.like(a, 0.5));
    let whole = em.select(rounds_up, em.op(&arith::ADDF, [below, one]), below);
    let plain = em.op(&arith::DIVF, [a, b]);
    let whole = em.select(em.compare_zero("oeq", near), em.op(&math::COPYSIGN, [zero, plain]), whole);
    em.select(em.compare_zero("oeq", b), plain, whole)
}

fn integers(em: &Emitter, call: &Call) -> Result<(Scalar, Scalar)> {
    let (a, b) = scalars(em, call)?;
    if types::arithmetic(a, b).is_integer() { Ok((a, b)) } else { Err(unsupported(call)) }
}

fn bitwise(em: &Emitter, call: &Call) -> Result<Val> {
    let ty = match integers(em, call)? {
        (Bool, Bool) => Bool,
        (a, b) => types::arithmetic(a, b),
    };
    let def = match call.name() {
        "and_" => &arith::ANDI,
        "or_" => &arith::ORI,
        _ => &arith::XORI,
    };
    Ok(Val::new(ty, [em.op(def, [em.to(&call[0], ty)?, em.to(&call[1], ty)?])]))
}

fn shift(em: &Emitter, call: &Call) -> Result<Val> {
    let ty = if integers(em, call)?.0.is_unsigned() { U64 } else { I64 };
    if call[1].as_int().is_some_and(|amount| amount < 0) {
        return refuse("negative shift count");
    }
    let (value, amount) = (em.to(&call[0], ty)?, em.to(&call[1], I64)?);
    let def = match (call.name(), ty) {
        ("lshift", _) => &arith::SHLI,
        (_, U64) => &arith::SHRUI,
        _ => &arith::SHRSI,
    };
    // Shifting by 64 or more moves every bit out, as in Python and PTX. In LLVM it is undefined.
    let shifted = match call[1].as_int() {
        Some(..64) => em.op(def, [value, amount]),
        _ if *def == arith::SHRSI => em.op(def, [value, em.op(&arith::MINUI, [amount, em.i64(63)])]),
        Some(_) => em.i64(0),
        None => em.select(em.compare("ult", amount, em.i64(64)), em.op(def, [value, amount]), em.i64(0)),
    };
    Ok(Val::new(ty, [shifted]))
}

fn unary(em: &Emitter, call: &Call) -> Result<Val> {
    if time::is_time(&call[0]) {
        return time::arithmetic(em, call);
    }
    // The literal for the least integer is the negation of one that only fits unsigned.
    if let (Some(&Const::Int(number)), "neg") = (call[0].as_const(), call.name())
        && let Some(negated) = number.checked_neg()
    {
        return Ok(Val::new(Ty::Folded(Const::Int(negated)), []));
    }
    let scalar = call[0].scalar().ok_or_else(|| unsupported(call))?;
    let (operand, wide) = (em.cast(&call[0], &scalar.into())?, types::arithmetic(scalar, scalar));
    let result = match (call.name(), scalar) {
        ("pos", _) => operand,
        ("neg", Bool) => Val::i64(em.sub(em.i64(0), em.to(&operand, I64)?)),
        ("neg", _) if scalar.is_integer() => Val::new(scalar, [em.sub(em.like(operand.value(), 0.0), operand.value())]),
        ("neg", _) => Val::new(scalar, Vec::from_iter(operand.parts().iter().map(|&it| em.op(&arith::NEGF, [it])))),
        (_, Bool) => return Ok(Val::bool(em.not(operand.value()))),
        _ if scalar.is_integer() => {
            Val::new(scalar, [em.op(&arith::XORI, [operand.value(), em.like(operand.value(), -1.0)])])
        }
        _ => return Err(unsupported(call)),
    };
    em.cast(&result, &wide.into())
}
