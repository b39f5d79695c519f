//! What the ops on numbers mean, written from MLIR's descriptions of the ops and with no use of the folders.
//!
//! Integers are computed exactly and then wrapped. Floats are computed in their own Rust types.

use half::{bf16, f16};
use keelback_dialects::arith;
use keelback_ir::{Attr, FloatKind, Module, Op, Type};

/// `None` is poison, or a result that the op's description leaves open.
pub(crate) type Datum = Option<Attr>;

/// Whether `new` may stand where `old` did. All NaNs count as one.
pub(crate) fn refines(old: &Datum, new: &Datum) -> bool {
    let is_nan = |datum: &Datum| datum.as_ref().and_then(Attr::as_float).is_some_and(f64::is_nan);
    old.is_none() || old == new || is_nan(old) && is_nan(new)
}

pub(crate) fn evaluate(module: &Module, op: Op, operands: &[Datum]) -> Datum {
    let (name, ty) = (module.def(op).name.split_once('.')?.1, module.ty(module.result(op)));
    match (name, operands) {
        ("constant", _) => module.attr(op, "value").cloned(),
        ("select", [condition, then, otherwise]) => {
            if condition.as_ref()?.as_bool()? { then } else { otherwise }.clone()
        }
        ("cmpi" | "cmpf", [a, b]) => Some(compare(arith::predicate(module, op), a.as_ref()?, b.as_ref()?).into()),
        (_, [Some(a), Some(b)]) if ty.is_int() => {
            let exact = integer(name, a, b, ty.bits()?)?;
            let flags = module.attr(op, "overflowFlags").map(Attr::to_string).unwrap_or_default();
            let fits_unsigned = |it: &Attr| !(name == "addi" && unsigned(it) != unsigned(a) + unsigned(b));
            Some(wrap(exact, ty))
                .filter(|it| !flags.contains("nsw") || signed(it) == exact)
                .filter(|it| !flags.contains("nuw") || fits_unsigned(it))
        }
        (_, [Some(Attr::Float(a, kind)), Some(Attr::Float(b, _))]) => {
            Some(Attr::Float(float(name, *a, *b, *kind)?, *kind))
        }
        (_, [Some(a)]) => unary(name, a, ty),
        _ => None,
    }
}

pub(crate) fn signed(number: &Attr) -> i128 {
    number.as_int().unwrap().into()
}

pub(crate) fn unsigned(number: &Attr) -> i128 {
    signed(number).rem_euclid(1 << number.ty().unwrap().bits().unwrap())
}

pub(crate) fn wrap(exact: i128, ty: Type) -> Attr {
    Attr::int(exact as i64, ty)
}

fn integer(name: &str, a: &Attr, b: &Attr, bits: u32) -> Option<i128> {
    let (x, y) = if name.ends_with("ui") { (unsigned(a), unsigned(b)) } else { (signed(a), signed(b)) };
    if (name.contains("div") || name.contains("rem")) && (y == 0 || y == -1 && x == -1 << (bits - 1)) {
        return None;
    }
    let power = (unsigned(b) < bits.into()).then(|| 1 << unsigned(b));
    let floor = |x: i128, y: i128| (x * y.signum()).div_euclid(y.abs());
    Some(match name {
        "addi" => x + y,
        "subi" => x - y,
        "muli" => x * y,
        "divsi" | "divui" => x / y,
        "remsi" | "remui" => x % y,
        "floordivsi" => floor(x, y),
        "ceildivsi" | "ceildivui" => -floor(-x, y),
        "andi" => x & y,
        "ori" => x | y,
        "xori" => x ^ y,
        "shli" => x * power?,
        "shrsi" | "shrui" => floor(x, power?),
        "maxsi" | "maxui" => x.max(y),
        "minsi" | "minui" => x.min(y),
        _ => panic!("'{name}' has no meaning here"),
    })
}

fn float(name: &str, a: u64, b: u64, kind: FloatKind) -> Option<u64> {
    macro_rules! in_type {
        ($float:ty) => {{
            let (x, y) = (<$float>::from_bits(a as _), <$float>::from_bits(b as _));
            let result = match name {
                "addf" => x + y,
                "subf" => x - y,
                "mulf" => x * y,
                "divf" => x / y,
                "remf" => x % y,
                "maxnumf" | "minnumf" if x == y && a != b => return None,
                _ if x.is_nan() || y.is_nan() => {
                    if x.is_nan() == name.ends_with("numf") {
                        y
                    } else {
                        x
                    }
                }
                _ if (x > y || x == y && y.is_sign_negative()) == name.starts_with("max") => x,
                _ => y,
            };
            u64::from(result.to_bits())
        }};
    }
    Some(match kind {
        FloatKind::F16 => in_type!(f16),
        FloatKind::BF16 => in_type!(bf16),
        FloatKind::F32 => in_type!(f32),
        _ => in_type!(f64),
    })
}

fn compare(predicate: &str, a: &Attr, b: &Attr) -> bool {
    let order = match a.as_float() {
        Some(x) => x.partial_cmp(&b.as_float().unwrap()),
        None if predicate.starts_with('u') => unsigned(a).partial_cmp(&unsigned(b)),
        None => signed(a).partial_cmp(&signed(b)),
    };
    let Some(order) = order else { return predicate.starts_with('u') || predicate == "true" };
    match &predicate[predicate.len() - 2..] {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        _ => predicate == "true" || predicate == "ord",
    }
}

/// Rounds `magnitude * 2^exponent` by cutting it to the format's digits, ties to even.
fn rounded(negative: bool, magnitude: u128, exponent: i32, kind: FloatKind) -> Attr {
    let (digits, least_exponent) = match kind {
        FloatKind::F16 => (11, -24),
        FloatKind::BF16 => (8, -133),
        FloatKind::F32 => (24, -149),
        _ => (53, -1074),
    };
    let cut = (128 - magnitude.leading_zeros() as i32 - digits).max(least_exponent - exponent).max(0);
    let (kept, rest) = (magnitude >> cut.min(100), magnitude % (1 << cut.min(100)));
    let up = 2 * rest + kept % 2 > 1 << cut.min(100);
    let value = (kept + u128::from(up)) as f64 * 2f64.powi(exponent + cut);
    Attr::float(if negative { -value } else { value }, kind)
}

fn unary(name: &str, a: &Attr, to: Type) -> Datum {
    let bits = to.bits()?;
    let Attr::Float(raw, _) = *a else {
        let is_set = |bit: &u32| unsigned(a) >> bit & 1 == 1;
        let read = if name.contains("ui") { unsigned(a) } else { signed(a) };
        return Some(match (name, to) {
            ("bitcast", Type::Float(kind)) => Attr::Float(unsigned(a) as u64, kind),
            (_, Type::Float(kind)) => rounded(read < 0, read.unsigned_abs(), 0, kind),
            ("absi", _) => wrap(read.abs(), to),
            ("ctpop", _) => wrap((0..bits).filter(is_set).count() as i128, to),
            ("cttz", _) => wrap((0..bits).take_while(|bit| !is_set(bit)).count() as i128, to),
            ("ctlz", _) => wrap((0..bits).rev().take_while(|bit| !is_set(bit)).count() as i128, to),
            _ => wrap(read, to),
        });
    };
    let x = a.as_float()?;
    Some(match (name, to) {
        ("bitcast", _) if x.is_nan() => return None,
        ("bitcast", Type::Float(kind)) => Attr::Float(raw, kind),
        ("bitcast", _) => wrap(raw.into(), to),
        ("fptosi", _) => Some(wrap(x as i128, to)).filter(|whole| signed(whole) == x as i128 && !x.is_nan())?,
        ("fptoui", _) => Some(wrap(x as i128, to)).filter(|whole| unsigned(whole) == x as i128 && !x.is_nan())?,
        ("truncf", Type::Float(kind)) if x.is_normal() => {
            let (fraction, exponent) = (x.to_bits() % (1 << 52), (x.to_bits() >> 52) as i32 % 2048);
            rounded(x < 0.0, (fraction + (1 << 52)).into(), exponent - 1075, kind)
        }
        ("sqrt", Type::Float(FloatKind::F32)) => Attr::Float((x as f32).sqrt().to_bits().into(), FloatKind::F32),
        (_, Type::Float(kind)) => Attr::float(real_function(name)(x), kind),
        _ => panic!("'{name}' has no meaning here"),
    })
}

fn real_function(name: &str) -> fn(f64) -> f64 {
    match name {
        "negf" => |x| -x,
        "absf" => f64::abs,
        "ceil" => f64::ceil,
        "floor" => f64::floor,
        "trunc" => f64::trunc,
        "round" => f64::round,
        "roundeven" => f64::round_ties_even,
        "sqrt" => f64::sqrt,
        "extf" | "truncf" => |x| x,
        _ => panic!("'{name}' has no meaning here"),
    }
}
