//! What each op of `arith` computes, in SMT-LIB. Poison and undefined behaviour are those of MLIR and LLVM.

use keelback_ir::{Attr, Formula, Module, Op, Term, Type};

use super::predicate;

fn has_flag(module: &Module, op: Op, attr: &str, wanted: &[&str]) -> bool {
    let Some(Attr::Opaque(text)) = module.attr(op, attr) else { return false };
    text.split(['<', ',', '>']).skip(1).any(|flag| wanted.contains(&flag.trim()))
}

/// Whether the op has this fast-math flag, by itself or as a part of `fast`.
pub fn has_fast_flag(module: &Module, op: Op, flag: &str) -> bool {
    has_flag(module, op, "fastmath", &[flag, "fast"])
}

/// Adds what `nnan`, `ninf` and `nsz` allow.
pub(crate) fn with_fast_flags(module: &Module, op: Op, operands: &[Term], ty: Type, mut formula: Formula) -> Formula {
    let result = ty.is_float().then(|| formula.value.clone());
    let floats = operands.iter().filter(|it| it.ty.is_float()).map(|it| &it.value).chain(&result);
    for (flag, test) in [("nnan", "fp.isNaN"), ("ninf", "fp.isInfinite")] {
        if has_fast_flag(module, op, flag) {
            formula.poison.extend(floats.clone().map(|float| format!("({test} {float})")));
        }
    }
    match result.filter(|_| has_fast_flag(module, op, "nsz")) {
        Some(result) => formula.or(format!("(ite (fp.isZero {result}) (fp.neg {result}) {result})")),
        None => formula,
    }
}

/// Adds the poison of `nsw` and `nuw`. `wraps` is told whether the numbers are signed.
fn with_overflow_flags(module: &Module, op: Op, mut formula: Formula, wraps: impl Fn(&str, bool) -> String) -> Formula {
    for (flag, is_signed) in [("nsw", true), ("nuw", false)] {
        if has_flag(module, op, "overflowFlags", &[flag]) {
            formula.poison.push(wraps(&formula.value, is_signed));
        }
    }
    formula
}

fn extended(term: &str, more: u32, is_signed: bool) -> String {
    format!("((_ {}_extend {more}) {term})", if is_signed { "sign" } else { "zero" })
}

/// Whether the signed quotient is too large for its type.
pub(crate) fn quotient_overflows(a: &Term, b: &Term) -> String {
    format!("(and (= {a} {}) (= {b} {}))", a.int(1 << (a.width() - 1)), b.int(-1))
}

/// The same as `signed`. A solver is slow to see for itself that signs make no difference to natural numbers.
pub(crate) fn or_unsigned(signed: &str, function: &str, a: &Term, b: &Term) -> String {
    format!("(ite (and (bvsge {a} {0}) (bvsge {b} {0})) ({function} {a} {b}) {signed})", a.int(0))
}

/// The signed quotient, rounded down or up.
pub(crate) fn rounded_quotient(a: &Term, b: &Term, down: bool) -> String {
    let (zero, step) = (a.int(0), a.int(if down { -1 } else { 1 }));
    let is_negative = format!("(xor (bvslt {a} {zero}) (bvslt {b} {zero}))");
    let is_off = format!("(and (distinct (bvsrem {a} {b}) {zero}) (= {is_negative} {down}))");
    let quotient = format!("(bvadd (bvsdiv {a} {b}) (ite {is_off} {step} {zero}))");
    if down { or_unsigned(&quotient, "bvudiv", a, b) } else { quotient }
}

pub(super) fn int_binary(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let ([a, b], name) = (operands.first_chunk()?, &module.def(op).name["arith.".len()..]);
    let (zero, call) = (a.int(0), |function: &str| format!("({function} {a} {b})"));
    let exact_unless = |formula: Formula, is_inexact: String| match module.attr(op, "isExact") {
        Some(_) => formula.poison_if(is_inexact),
        None => formula,
    };
    let dividing = |value: String, is_signed: bool| {
        let formula = Formula::new(value).undefined_if(format!("(or {} (= {b} {zero}))", b.poison));
        let may_overflow = format!("(or {} (and {} (= {b} {})))", quotient_overflows(a, b), a.poison, b.int(-1));
        let remainder = call(if is_signed { "bvsrem" } else { "bvurem" });
        let formula = exact_unless(formula, format!("(distinct {remainder} {zero})"));
        if is_signed { formula.undefined_if(may_overflow) } else { formula }
    };
    Some(match name {
        "addi" | "subi" | "muli" => {
            let (function, more) = (format!("bv{}", &name[..3]), if name == "muli" { a.width() } else { 1 });
            with_overflow_flags(module, op, Formula::of_meaning(module, op, operands, ty)?, |result, is_signed| {
                let [a, b, result] = [&a.value, &b.value, result].map(|term| extended(term, more, is_signed));
                format!("(distinct ({function} {a} {b}) {result})")
            })
        }
        "shli" => {
            with_overflow_flags(module, op, Formula::of_meaning(module, op, operands, ty)?, |result, is_signed| {
                format!("(distinct ({} {result} {b}) {a})", if is_signed { "bvashr" } else { "bvlshr" })
            })
        }
        "shrsi" | "shrui" => {
            let result = call(if name == "shrsi" { "bvashr" } else { "bvlshr" });
            let too_far = format!("(bvugt {b} {})", b.int(i128::from(b.width()) - 1));
            exact_unless(Formula::new(&result).poison_if(too_far), format!("(distinct (bvshl {result} {b}) {a})"))
        }
        "divsi" => dividing(or_unsigned(&call("bvsdiv"), "bvudiv", a, b), true),
        "divui" => dividing(call("bvudiv"), false),
        "remsi" => dividing(or_unsigned(&call("bvsrem"), "bvurem", a, b), true),
        "remui" => dividing(call("bvurem"), false),
        "floordivsi" | "ceildivsi" => dividing(rounded_quotient(a, b, name == "floordivsi"), true),
        "ceildivui" => {
            let rest = format!("(ite (= {} {zero}) {zero} {})", call("bvurem"), a.int(1));
            dividing(format!("(bvadd {} {rest})", call("bvudiv")), false)
        }
        "maxui" => Formula::new(format!("(ite {} {a} {b})", call("bvuge"))),
        "minui" => Formula::new(format!("(ite {} {a} {b})", call("bvule"))),
        _ => Formula::of_meaning(module, op, operands, ty)?,
    })
}

/// A float's sign bit alone.
pub(crate) fn sign_bit(float: &Term) -> String {
    float.int(1 << (float.width() - 1))
}

pub(super) fn negf(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let a = operands.first()?;
    let mut formula = Formula::new(format!("(fp.neg {a})"));
    formula.bits = Some(format!("(bvxor {} {})", a.bits, sign_bit(a)));
    Some(with_fast_flags(module, op, operands, ty, formula))
}

pub(super) fn float_binary(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let ([a, b], name) = (operands.first_chunk()?, &module.def(op).name["arith.".len()..]);
    // A solver takes minutes to see that a product commutes, unless it is written alike.
    let (first, second) = if a.value <= b.value { (a, b) } else { (b, a) };
    let formula = match name {
        "addf" | "mulf" => Formula::new(format!("(fp.{} RNE {first} {second})", &name[..3])),
        "subf" | "divf" => Formula::new(format!("(fp.{} RNE {a} {b})", &name[..3])),
        "remf" => {
            // IEEE's remainder is that of the nearest quotient, and C's that of the one towards zero.
            let nearest = format!("(fp.rem (fp.abs {a}) (fp.abs {b}))");
            let size = format!("(ite (fp.isNegative {nearest}) (fp.add RNE {nearest} (fp.abs {b})) {nearest})");
            Formula::new(format!("(ite (fp.isNegative {a}) (fp.neg {size}) {size})"))
        }
        _ => {
            let (low, high) = if name.starts_with("max") { (b, a) } else { (a, b) };
            let is_less = format!("(or (fp.lt {a} {b}) (and (fp.isNegative {a}) (fp.isPositive {b})))");
            let ordered = format!("(ite {is_less} {low} {high})");
            if name.ends_with("numf") {
                let ignoring_nan = |value: &str| format!("(ite (fp.isNaN {a}) {b} (ite (fp.isNaN {b}) {a} {value}))");
                let either_zero = format!("(ite (fp.eq {a} {b}) (ite {is_less} {high} {low}) {ordered})");
                Formula::new(ignoring_nan(&ordered)).or(ignoring_nan(&either_zero))
            } else {
                Formula::new(format!("(ite (fp.isNaN {a}) {a} (ite (fp.isNaN {b}) {b} {ordered}))"))
            }
        }
    };
    Some(with_fast_flags(module, op, operands, ty, formula))
}

pub(super) fn cmpf(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let ([a, b], predicate) = (operands.first_chunk()?, predicate(module, op));
    let unordered = format!("(or (fp.isNaN {a}) (fp.isNaN {b}))");
    let holds = match predicate {
        "true" | "false" => predicate.to_owned(),
        "uno" => unordered,
        "ord" => format!("(not {unordered})"),
        _ => {
            let ordered = match predicate.get(1..)? {
                "ne" => format!("(or (fp.lt {a} {b}) (fp.gt {a} {b}))"),
                relation @ ("le" | "ge") => format!("(fp.{relation}q {a} {b})"),
                relation => format!("(fp.{relation} {a} {b})"),
            };
            if predicate.starts_with('u') { format!("(or {unordered} {ordered})") } else { ordered }
        }
    };
    Some(with_fast_flags(module, op, operands, ty, Formula::new(Term::flag(holds))))
}

/// A float rounded towards zero to an integer, and whether it lies below and above the integers of that width.
pub(crate) fn truncated(a: &Term, width: u32, is_signed: bool) -> [String; 3] {
    // An f64 holds each float and each power of two that matters here.
    let to_double = Term::to_float(Type::F64);
    let whole = format!("({to_double} RNE (fp.roundToIntegral RTZ {a}))");
    let bound = |number: f64| format!("({to_double} {})", Term::bit_vector(number.to_bits().into(), 64));
    let beyond = 2f64.powi((width - u32::from(is_signed)) as i32);
    [
        format!("((_ fp.to_{}bv {width}) RTZ {a})", if is_signed { "s" } else { "u" }),
        format!("(fp.lt {whole} {})", bound(if is_signed { -beyond } else { 0.0 })),
        format!("(fp.geq {whole} {})", bound(beyond)),
    ]
}

pub(super) fn cast(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let (a, width, name) = (operands.first()?, ty.bits()?, &module.def(op).name["arith.".len()..]);
    let formula = match name {
        "index_cast" | "index_castui" => Formula::new(a.resized(width, name == "index_cast")),
        "trunci" => with_overflow_flags(module, op, Formula::new(a.resized(width, false)), |result, is_signed| {
            format!("(distinct {} {a})", extended(result, a.width().saturating_sub(width), is_signed))
        }),
        "extf" | "truncf" | "sitofp" => {
            let mode =
                ["RNE", "RTN", "RTP", "RTZ", "RNA"].get(module.int_attr(op, "roundingmode").unwrap_or(0) as usize)?;
            Formula::new(format!("({} {mode} {a})", Term::to_float(ty)))
        }
        "uitofp" => Formula::new(format!("({} RNE {})", Term::to_float(ty), a.resized(a.width() + 1, false))),
        "fptosi" | "fptoui" => {
            let [value, is_below, is_above] = truncated(a, width, name == "fptosi");
            Formula::new(value).poison_if(format!("(or (fp.isNaN {a}) {is_below} {is_above})"))
        }
        "bitcast" if a.width() == width => Formula::from_bits(a.bits.clone(), ty),
        _ => Formula::of_meaning(module, op, operands, ty)?,
    };
    Some(with_fast_flags(module, op, operands, ty, formula))
}
