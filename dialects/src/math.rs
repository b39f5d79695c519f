//! Upstream's `math` dialect.
//!
//! Only exact operations fold: the others must give what the target's library gives.

use keelback_ir::{Attr, Constraint, Folded, Formula, Module, Op, OpDef, Range, Results, Term, Traits, Type};

use crate::arith::formula::{sign_bit, with_fast_flags};
use crate::arith::{self, on_floats};

const FLOAT: Constraint = Constraint::FLOAT;
const INT: Constraint = Constraint::INT;
/// About as many instructions as libdevice's `exp` or `sin` has.
pub(crate) const LIBRARY_CALL: u32 = 30;

const fn unary(op: OpDef) -> OpDef {
    on_floats(op, "$operand $fastmath attr-dict : type(results)").cost(LIBRARY_CALL)
}

const fn exact(op: OpDef) -> OpDef {
    unary(op).folder(fold_exact).formula(float_formula).cost(1)
}

const fn binary(op: OpDef) -> OpDef {
    on_floats(op, "$lhs, $rhs $fastmath attr-dict : type(results)").cost(LIBRARY_CALL)
}

const fn on_bits(op: OpDef) -> OpDef {
    op.results(Results::Like(0))
        .is(arith::PURE.union(Traits::SAME_TYPE))
        .syntax("$operand attr-dict : type(results)")
        .folder(fold_bits)
        .formula(bits_formula)
        .range(range_of_bits)
}

const fn test(op: OpDef) -> OpDef {
    let op = op.attrs(arith::FLOAT_ATTRS).results(Results::Fixed(&[Type::I1])).is(arith::PURE);
    op.syntax("$operand $fastmath attr-dict : type($operand)").formula(float_formula)
}

keelback_ir::dialect! {
    /// Mathematical functions, as in MLIR.
    "math" => |dialect| dialect.constant(&arith::CONSTANT);
    /// The magnitude of a float.
    ABSF "absf" (operand: FLOAT) => |op| exact(op);
    /// Rounds up.
    CEIL "ceil" (operand: FLOAT) => |op| exact(op);
    /// Rounds down.
    FLOOR "floor" (operand: FLOAT) => |op| exact(op);
    /// Rounds towards zero.
    TRUNC "trunc" (operand: FLOAT) => |op| exact(op);
    /// Rounds to the nearest whole number, halves away from zero.
    ROUND "round" (operand: FLOAT) => |op| exact(op);
    /// Rounds to the nearest whole number, halves to even.
    ROUNDEVEN "roundeven" (operand: FLOAT) => |op| exact(op);
    /// The square root.
    SQRT "sqrt" (operand: FLOAT) => |op| exact(op).cost(10);
    /// One over the square root.
    RSQRT "rsqrt" (operand: FLOAT) => |op| unary(op);
    /// The cube root.
    CBRT "cbrt" (operand: FLOAT) => |op| unary(op);
    /// e to a power.
    EXP "exp" (operand: FLOAT) => |op| unary(op);
    /// 2 to a power.
    EXP2 "exp2" (operand: FLOAT) => |op| unary(op);
    /// e to a power, less one.
    EXPM1 "expm1" (operand: FLOAT) => |op| unary(op);
    /// The natural logarithm.
    LOG "log" (operand: FLOAT) => |op| unary(op);
    /// The logarithm to base 2.
    LOG2 "log2" (operand: FLOAT) => |op| unary(op);
    /// The logarithm to base 10.
    LOG10 "log10" (operand: FLOAT) => |op| unary(op);
    /// The natural logarithm of one plus the operand.
    LOG1P "log1p" (operand: FLOAT) => |op| unary(op);
    /// The sine.
    SIN "sin" (operand: FLOAT) => |op| unary(op);
    /// The cosine.
    COS "cos" (operand: FLOAT) => |op| unary(op);
    /// The tangent.
    TAN "tan" (operand: FLOAT) => |op| unary(op);
    /// The inverse sine.
    ASIN "asin" (operand: FLOAT) => |op| unary(op);
    /// The inverse cosine.
    ACOS "acos" (operand: FLOAT) => |op| unary(op);
    /// The inverse tangent.
    ATAN "atan" (operand: FLOAT) => |op| unary(op);
    /// The hyperbolic sine.
    SINH "sinh" (operand: FLOAT) => |op| unary(op);
    /// The hyperbolic cosine.
    COSH "cosh" (operand: FLOAT) => |op| unary(op);
    /// The hyperbolic tangent.
    TANH "tanh" (operand: FLOAT) => |op| unary(op);
    /// The inverse hyperbolic sine.
    ASINH "asinh" (operand: FLOAT) => |op| unary(op);
    /// The inverse hyperbolic cosine.
    ACOSH "acosh" (operand: FLOAT) => |op| unary(op);
    /// The inverse hyperbolic tangent.
    ATANH "atanh" (operand: FLOAT) => |op| unary(op);
    /// The error function.
    ERF "erf" (operand: FLOAT) => |op| unary(op);
    /// One less the error function.
    ERFC "erfc" (operand: FLOAT) => |op| unary(op);
    /// The angle of the point (rhs, lhs).
    ATAN2 "atan2" (lhs: FLOAT, rhs: FLOAT) => |op| binary(op);
    /// A float to a float power.
    POWF "powf" (lhs: FLOAT, rhs: FLOAT) => |op| binary(op);
    /// The magnitude of one float with the sign of another.
    COPYSIGN "copysign" (lhs: FLOAT, rhs: FLOAT) => |op| binary(op).cost(1).formula(float_formula);
    /// The magnitude of a signed integer; the least one stays as it is.
    ABSI "absi" (operand: INT) => |op| on_bits(op);
    /// The number of leading zero bits.
    CTLZ "ctlz" (operand: INT) => |op| on_bits(op);
    /// The number of trailing zero bits.
    CTTZ "cttz" (operand: INT) => |op| on_bits(op);
    /// The number of one bits.
    CTPOP "ctpop" (operand: INT) => |op| on_bits(op);
    /// Whether a float is NaN.
    ISNAN "isnan" (operand: FLOAT) => |op| test(op);
    /// Whether a float is infinite.
    ISINF "isinf" (operand: FLOAT) => |op| test(op);
    /// Whether a float is neither infinite nor NaN.
    ISFINITE "isfinite" (operand: FLOAT) => |op| test(op);
    /// `a * b + c`, rounded once.
    FMA "fma" (a: FLOAT, b: FLOAT, c: FLOAT) => |op| on_floats(op, "$a, $b, $c $fastmath attr-dict : type(results)")
        .formula(float_formula);
}

fn fold_exact(module: &Module, op: Op) -> Option<Folded> {
    let Attr::Float(bits, kind) = *module.constant(module.operand(op, 0))? else { return None };
    let function = match module.def(op).name {
        "math.absf" => f64::abs,
        "math.ceil" => f64::ceil,
        "math.floor" => f64::floor,
        "math.trunc" => f64::trunc,
        "math.round" => f64::round,
        "math.roundeven" => f64::round_ties_even,
        _ => f64::sqrt,
    };
    Some(function(kind.decode(bits)))
        .filter(|result| !result.is_nan())
        .map(|result| Folded::Constant(Attr::float(result, kind)))
}

fn fold_bits(module: &Module, op: Op) -> Option<Folded> {
    let attr = module.constant(module.operand(op, 0))?;
    let (ty, bits) = (attr.ty().filter(|ty| ty.bits() <= Some(64))?, attr.as_unsigned()?);
    let result = match module.def(op).name {
        "math.absi" => attr.as_int()?.wrapping_abs(),
        "math.ctlz" => (bits.leading_zeros() + ty.bits()? - 64).into(),
        "math.cttz" => bits.trailing_zeros().min(ty.bits()?).into(),
        _ => bits.count_ones().into(),
    };
    Some(Folded::Constant(Attr::int(result, ty)))
}

fn range_of_bits(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let ((least, most), ty) = (operands.first()?.bounds(), module.ty(module.result(op)));
    Range::fitting(0, if module.is(op, &ABSI) { least.abs().max(most.abs()) } else { ty.bits()?.into() }, ty)
}

fn float_formula(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let a = operands.first()?;
    let whole = |mode| Formula::new(format!("(fp.roundToIntegral {mode} {a})"));
    let magnitude = || format!("(bvand {} (bvnot {}))", a.bits, sign_bit(a));
    let formula = match (&module.def(op).name["math.".len()..], &operands[1..]) {
        ("absf", _) => Formula::from_bits(magnitude(), ty),
        ("copysign", [b]) => {
            Formula::from_bits(format!("(bvor {} (bvand {} {}))", magnitude(), b.bits, sign_bit(b)), ty)
        }
        ("ceil", _) => whole("RTP"),
        ("floor", _) => whole("RTN"),
        ("trunc", _) => whole("RTZ"),
        ("round", _) => whole("RNA"),
        ("roundeven", _) => whole("RNE"),
        ("sqrt", _) => Formula::new(format!("(fp.sqrt RNE {a})")),
        ("isnan", _) => Formula::new(Term::flag(format_args!("(fp.isNaN {a})"))),
        ("isinf", _) => Formula::new(Term::flag(format_args!("(fp.isInfinite {a})"))),
        ("isfinite", _) => Formula::new(Term::flag(format_args!("(not (or (fp.isNaN {a}) (fp.isInfinite {a})))"))),
        ("fma", [b, c]) => Formula::new(format!("(fp.fma RNE {a} {b} {c})")),
        _ => return None,
    };
    Some(with_fast_flags(module, op, operands, ty, formula))
}

fn bits_formula(module: &Module, op: Op, operands: &[Term], _: Type) -> Option<Formula> {
    let a = operands.first()?;
    let (width, is_set) = (a.width(), |at: u32| format!("(= ((_ extract {at} {at}) {a}) #b1)"));
    let zeros_before_one = |position: &dyn Fn(u32) -> u32| {
        let outer = |inner, count| format!("(ite {} {} {inner})", is_set(position(count)), a.int(count.into()));
        (0..width).rev().fold(a.int(width.into()), outer)
    };
    Some(Formula::new(match module.def(op).name {
        "math.absi" => format!("(ite (bvslt {a} {}) (bvneg {a}) {a})", a.int(0)),
        "math.ctlz" => zeros_before_one(&|count| width - 1 - count),
        "math.cttz" => zeros_before_one(&|count| count),
        _ => {
            (0..width).fold(a.int(0), |sum, at| format!("(bvadd {sum} (ite {} {} {}))", is_set(at), a.int(1), a.int(0)))
        }
    }))
}
