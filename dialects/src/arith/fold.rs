//! The folders of `arith`. None changes a result: what is undefined or poison is left alone.

use keelback_ir::{Attr, FloatKind, Folded, Module, Op, OpDef, Traits, Type, Value};

use super::{
    ADDI, ANDI, BITCAST, CMPI, EXTF, EXTSI, EXTUI, INDEX_CAST, INDEX_CASTUI, NEGF, ORI, SUBI, XORI, predicate,
};

fn short_name(module: &Module, op: Op) -> &'static str {
    &module.def(op).name["arith.".len()..]
}

fn constant(attr: impl Into<Attr>) -> Option<Folded> {
    Some(Folded::Constant(attr.into()))
}

/// An integer constant read as signed and as unsigned.
fn both_ways(module: &Module, value: Value) -> Option<(i64, u64)> {
    module.constant(value).and_then(|attr| attr.as_int().zip(attr.as_unsigned()))
}

/// An integer constant whose type has at most 64 bits, read as signed.
pub(super) fn small_int(module: &Module, value: Value) -> Option<i64> {
    module.constant_int(value).filter(|_| module.ty(value).bits() <= Some(64))
}

fn operands_of(module: &Module, value: Value, def: &OpDef) -> Option<[Value; 2]> {
    module.produced_by(value, def).map(|op| module.first_operands(op))
}

/// `y`, if `value` is `x def y` or `y def x`.
fn beside(module: &Module, value: Value, def: &OpDef, x: Value) -> Option<Value> {
    let [lhs, rhs] = operands_of(module, value, def)?;
    if lhs == x { Some(rhs) } else { (rhs == x).then_some(lhs) }
}

/// `x`, if `value` is `x` with every bit flipped.
pub(crate) fn complemented(module: &Module, value: Value) -> Option<Value> {
    operands_of(module, value, &XORI).filter(|&[_, mask]| module.constant_int(mask) == Some(-1)).map(|[x, _]| x)
}

/// The kind of integer extension that made `value`, and what it extended.
pub(super) fn extension(module: &Module, value: Value) -> Option<(&'static OpDef, Value)> {
    let op = module.producer(value).filter(|&op| module.is(op, &EXTSI) || module.is(op, &EXTUI))?;
    Some((module.def(op), module.operand(op, 0)))
}

/// What `op(outer, x)` is, where `outer` is itself computed from `x`.
fn cancelled(module: &Module, op: Op, outer: Value, x: Value) -> Option<Folded> {
    let def = module.def(op);
    let holds = |def| beside(module, outer, def, x).is_some();
    Some(Folded::Value(match short_name(module, op) {
        "addi" => operands_of(module, outer, &SUBI).filter(|&[_, subtrahend]| subtrahend == x)?[0],
        "subi" => beside(module, outer, &ADDI, x)?,
        "xori" => beside(module, outer, &XORI, x)?,
        "andi" | "ori" if complemented(module, outer) == Some(x) => {
            return constant(Attr::int(if def == &ORI { -1 } else { 0 }, module.ty(x)));
        }
        "andi" | "ori" | "maxsi" | "maxui" | "minsi" | "minui" if holds(def) => outer,
        "andi" if holds(&ORI) => x,
        "ori" if holds(&ANDI) => x,
        _ => return None,
    }))
}

pub(super) fn int_binary(module: &Module, op: Op) -> Option<Folded> {
    let ([lhs, rhs], name) = (module.first_operands(op), short_name(module, op));
    let ty = module.ty(lhs);
    let bits = ty.bits().filter(|bits| *bits <= 64)?;
    let (left, right) = (both_ways(module, lhs), both_ways(module, rhs));
    if let Some((left, right)) = left.zip(right) {
        return constant(Attr::int(evaluate(name, left, right, bits)?, ty));
    }
    if lhs == rhs {
        return match name {
            "subi" | "xori" => constant(Attr::int(0, ty)),
            "andi" | "ori" | "maxsi" | "maxui" | "minsi" | "minui" => Some(Folded::Value(lhs)),
            _ => None,
        };
    }
    let commutes = module.has(op, Traits::COMMUTATIVE);
    let simpler = cancelled(module, op, lhs, rhs).or_else(|| match name {
        _ if commutes => cancelled(module, op, rhs, lhs),
        "subi" => operands_of(module, rhs, &SUBI).filter(|&[x, _]| x == lhs).map(|[_, y]| Folded::Value(y)),
        "shli" | "shrsi" | "shrui" => (left?.0 == 0).then_some(Folded::Value(lhs)),
        _ => None,
    });
    if simpler.is_some() {
        return simpler;
    }
    let (unknown, (known, _)) = if let Some(left) = left.filter(|_| commutes) { (rhs, left) } else { (lhs, right?) };
    let (least, greatest) = (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits));
    match (name, known) {
        ("addi" | "subi" | "ori" | "xori" | "shli" | "shrsi" | "shrui" | "maxui", 0)
        | ("muli" | "divsi" | "divui" | "floordivsi" | "ceildivsi" | "ceildivui", 1)
        | ("andi" | "minui", -1) => Some(Folded::Value(unknown)),
        ("muli" | "andi" | "minui", 0) | ("remsi" | "remui", 1) => constant(Attr::int(0, ty)),
        ("ori" | "maxui", -1) => constant(Attr::int(-1, ty)),
        _ if (name, known) == ("maxsi", least) || (name, known) == ("minsi", greatest) => Some(Folded::Value(unknown)),
        _ if (name, known) == ("maxsi", greatest) || (name, known) == ("minsi", least) => {
            constant(Attr::int(known, ty))
        }
        _ => None,
    }
}

fn evaluate(name: &str, (a, ua): (i64, u64), (b, ub): (i64, u64), bits: u32) -> Option<i64> {
    let divides = b != 0 && (a != i64::MIN >> (64 - bits) || b != -1);
    let inexact = |down: bool| i64::from(a % b != 0 && ((a < 0) != (b < 0)) == down);
    let shift = (ub < bits.into()).then_some(ub);
    Some(match name {
        "addi" => a.wrapping_add(b),
        "subi" => a.wrapping_sub(b),
        "muli" => a.wrapping_mul(b),
        "divsi" if divides => a / b,
        "remsi" if divides => a % b,
        "floordivsi" if divides => a / b - inexact(true),
        "ceildivsi" if divides => a / b + inexact(false),
        "divui" => ua.checked_div(ub)? as i64,
        "remui" => ua.checked_rem(ub)? as i64,
        "ceildivui" if ub != 0 => ua.div_ceil(ub) as i64,
        "andi" => a & b,
        "ori" => a | b,
        "xori" => a ^ b,
        "shli" => a << shift?,
        "shrsi" => a >> shift?,
        "shrui" => (ua >> shift?) as i64,
        "maxsi" => a.max(b),
        "minsi" => a.min(b),
        "maxui" => ua.max(ub) as i64,
        "minui" => ua.min(ub) as i64,
        _ => return None,
    })
}

fn float_of(module: &Module, value: Value) -> Option<f64> {
    module.constant(value)?.as_float()
}

pub(super) fn float_binary(module: &Module, op: Op) -> Option<Folded> {
    let ([lhs, rhs], name) = (module.first_operands(op), short_name(module, op));
    let Type::Float(kind) = module.ty(lhs) else { return None };
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits();
    match (name, float_of(module, lhs), float_of(module, rhs)) {
        // An f64 has over twice the digits of the narrower types, so rounding twice does no harm.
        (_, Some(a), Some(b)) => {
            let (greater, lesser) = if a.total_cmp(&b).is_ge() { (a, b) } else { (b, a) };
            let result = match name {
                "addf" => a + b,
                "subf" => a - b,
                "mulf" => a * b,
                "divf" => a / b,
                "remf" => a % b,
                "maximumf" | "minimumf" if a.is_nan() || b.is_nan() => f64::NAN,
                _ if a.is_nan() || b.is_nan() => a.max(b),
                "maxnumf" | "maximumf" => greater,
                _ => lesser,
            };
            // The sign of a computed NaN depends on the host.
            constant(Attr::float(if result.is_nan() { f64::NAN } else { result }, kind))
        }
        ("mulf" | "divf", _, Some(1.0)) => Some(Folded::Value(lhs)),
        ("mulf", Some(1.0), _) => Some(Folded::Value(rhs)),
        ("addf", _, Some(zero)) if same(zero, -0.0) => Some(Folded::Value(lhs)),
        ("subf", _, Some(zero)) if same(zero, 0.0) => Some(Folded::Value(lhs)),
        ("maxnumf" | "minnumf" | "maximumf" | "minimumf", ..) if lhs == rhs => Some(Folded::Value(lhs)),
        ("maximumf", _, Some(f64::NEG_INFINITY)) | ("minimumf", _, Some(f64::INFINITY)) => Some(Folded::Value(lhs)),
        ("maxnumf" | "minnumf", _, Some(other)) if other.is_nan() => Some(Folded::Value(lhs)),
        _ => None,
    }
}

pub(super) fn negf(module: &Module, op: Op) -> Option<Folded> {
    let operand = module.operand(op, 0);
    match module.constant(operand) {
        Some(Attr::Float(bits, kind)) => constant(Attr::Float(bits ^ 1 << (kind.bits() - 1), *kind)),
        _ => Some(Folded::Value(module.operand(module.produced_by(operand, &NEGF)?, 0))),
    }
}

fn holds(relation: &str, ordering: std::cmp::Ordering) -> bool {
    match relation {
        "eq" => ordering.is_eq(),
        "ne" => ordering.is_ne(),
        "lt" => ordering.is_lt(),
        "le" => ordering.is_le(),
        "gt" => ordering.is_gt(),
        _ => ordering.is_ge(),
    }
}

/// Whether the comparison holds between constants of one type.
fn compares(predicate: &str, (a, ua): (i64, u64), (b, ub): (i64, u64)) -> bool {
    let ordering = if predicate.starts_with('u') { ua.cmp(&ub) } else { a.cmp(&b) };
    holds(predicate.trim_start_matches(['s', 'u']), ordering)
}

/// For a comparison of a boolean, extended or not, with a constant: the boolean, and the outcome if it is false and true.
pub(super) fn comparison_of_bool(module: &Module, op: Op) -> Option<(Value, [bool; 2])> {
    let [lhs, rhs] = module.first_operands(op);
    let (known, (kind, flag)) = (both_ways(module, rhs)?, extension(module, lhs).unwrap_or((&EXTSI, lhs)));
    let one =
        Some(Attr::int(if kind == &EXTSI { -1 } else { 1 }, module.ty(lhs))).filter(|_| module.ty(flag) == Type::I1)?;
    let cases = [(0, 0), one.as_int().zip(one.as_unsigned())?];
    Some((flag, cases.map(|case| compares(predicate(module, op), case, known))))
}

pub(super) fn cmpi(module: &Module, op: Op) -> Option<Folded> {
    let ([lhs, rhs], predicate) = (module.first_operands(op), predicate(module, op));
    if lhs == rhs {
        return constant(compares(predicate, (0, 0), (0, 0)));
    }
    let known = both_ways(module, rhs)?;
    if let Some(left) = both_ways(module, lhs) {
        return constant(compares(predicate, left, known));
    }
    let outcomes = match comparison_of_bool(module, op) {
        Some((flag, [false, true])) => return Some(Folded::Value(flag)),
        Some((_, outcomes)) => outcomes,
        None if matches!(predicate, "eq" | "ne") => return None,
        // An ordering that the least and the greatest number agree on holds for all.
        None => {
            let unused = 64u32.checked_sub(module.ty(lhs).bits()?)?;
            [(i64::MIN >> unused, 0), (i64::MAX >> unused, u64::MAX >> unused)]
                .map(|end| compares(predicate, end, known))
        }
    };
    (outcomes[0] == outcomes[1]).then(|| Folded::Constant(outcomes[0].into()))
}

pub(super) fn cmpf(module: &Module, op: Op) -> Option<Folded> {
    let ([lhs, rhs], predicate) = (module.first_operands(op), predicate(module, op));
    let ordering = || match (float_of(module, lhs), float_of(module, rhs)) {
        (Some(nan), _) | (_, Some(nan)) if nan.is_nan() => Some(None),
        (a, b) => Some(a?.partial_cmp(&b?)),
    };
    constant(match predicate {
        "true" | "false" => predicate == "true",
        "ord" | "uno" => ordering()?.is_some() == (predicate == "ord"),
        _ => ordering()?.map_or(predicate.starts_with('u'), |ordering| holds(&predicate[1..], ordering)),
    })
}

pub(super) fn select(module: &Module, op: Op) -> Option<Folded> {
    let [condition, then, otherwise] = module.first_operands(op);
    let truth = |value| module.constant(value).and_then(Attr::as_bool);
    Some(Folded::Value(match (truth(condition), truth(then), truth(otherwise)) {
        _ if then == otherwise => then,
        (Some(true), ..) => then,
        (Some(false), ..) => otherwise,
        (_, Some(true), Some(false)) => condition,
        // Where two integers are equal, either will do.
        _ => match predicate(module, module.produced_by(condition, &CMPI)?) {
            _ if beside(module, condition, &CMPI, then) != Some(otherwise) => return None,
            "eq" => otherwise,
            "ne" => then,
            _ => return None,
        },
    }))
}

pub(super) fn cast(module: &Module, op: Op) -> Option<Folded> {
    let (value, to, name) = (module.operand(op, 0), module.ty(module.result(op)), short_name(module, op));
    let Some(attr) = module.constant(value) else {
        let inner = module.producer(value)?;
        let undoes = match name {
            "trunci" => module.is(inner, &EXTSI) || module.is(inner, &EXTUI),
            "truncf" => module.is(inner, &EXTF),
            "bitcast" => module.is(inner, &BITCAST),
            "index_cast" | "index_castui" => {
                (module.is(inner, &INDEX_CAST) || module.is(inner, &INDEX_CASTUI))
                    && module.ty(value).bits() >= to.bits()
            }
            _ => false,
        };
        return undoes.then(|| module.operand(inner, 0)).filter(|&source| module.ty(source) == to).map(Folded::Value);
    };
    let bits = to.bits().filter(|bits| *bits <= 64)?;
    constant(match (name, attr, to) {
        ("truncf", ..) if module.int_attr(op, "roundingmode").is_some_and(|mode| mode != 0) => return None,
        ("extsi" | "trunci" | "index_cast", ..) => Attr::int(attr.as_int()?, to),
        ("extui" | "index_castui", ..) => Attr::int(attr.as_unsigned()? as i64, to),
        ("extf" | "truncf", _, Type::Float(kind)) => Attr::float(attr.as_float()?, kind),
        ("sitofp", _, Type::Float(kind)) => int_to_float(attr.as_int()?.into(), kind)?,
        ("uitofp", _, Type::Float(kind)) => int_to_float(attr.as_unsigned()?.into(), kind)?,
        ("fptosi" | "fptoui", ..) => {
            let whole = attr.as_float().filter(|value| value.is_finite())? as i128;
            let range = if name == "fptosi" { -1 << (bits - 1)..1 << (bits - 1) } else { 0..1 << bits };
            range.contains(&whole).then(|| Attr::int(whole as i64, to))?
        }
        ("bitcast", Attr::Float(raw, _), Type::Float(kind)) => Attr::Float(*raw, kind),
        ("bitcast", Attr::Float(raw, _), _) => Attr::int(*raw as i64, to),
        ("bitcast", _, Type::Float(kind)) => Attr::Float(attr.as_unsigned()?, kind),
        ("bitcast", ..) => attr.clone(),
        _ => return None,
    })
}

/// `None` where going through `f64` would round twice.
fn int_to_float(value: i128, kind: FloatKind) -> Option<Attr> {
    match kind {
        FloatKind::F32 => Some(Attr::float((value as f32).into(), kind)),
        FloatKind::F64 => Some(Attr::float(value as f64, kind)),
        _ => (value as f64 as i128 == value).then(|| Attr::float(value as f64, kind)),
    }
}
