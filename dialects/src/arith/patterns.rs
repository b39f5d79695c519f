//! The canonicalisation patterns of `arith`. None changes a result.
//!
//! The driver has already moved the constant of a commutative op to the right.

use keelback_ir::{Attr, Match, Module, Op, OpDef, Pattern, Rewriter, Type, Value, decline};

use super::fold::{comparison_of_bool, complemented, extension, small_int};
use super::{ADDI, ANDI, BITCAST, CMPF, CMPI, DIVF, EXTF, EXTSI, EXTUI, INDEX_CAST, MAXSI, MAXUI, MINSI, MINUI, MULF};
use super::{FLOAT_PREDICATES, INT_PREDICATES, MULI, NEGF, ORI, SELECT, SITOFP, SUBI, TRUNCF, TRUNCI, UITOFP, XORI};
use super::{cmpi, int, overflow, predicate};

pub(super) const PATTERNS: &[Pattern] = &[
    Pattern::new("join-offsets", &ADDI, join_offsets),
    Pattern::new("join-offsets", &SUBI, join_offsets),
    Pattern::new("add-negation", &ADDI, add_negation),
    Pattern::new("subtract-minuend", &SUBI, subtract_minuend),
    Pattern::new("join-constants", &MULI, join_constants),
    Pattern::new("join-constants", &ANDI, join_constants),
    Pattern::new("join-constants", &ORI, join_constants),
    Pattern::new("join-constants", &XORI, join_constants),
    Pattern::new("join-constants", &MAXSI, join_constants),
    Pattern::new("join-constants", &MAXUI, join_constants),
    Pattern::new("join-constants", &MINSI, join_constants),
    Pattern::new("join-constants", &MINUI, join_constants),
    Pattern::new("extend-after-logic", &ANDI, extend_after_logic),
    Pattern::new("extend-after-logic", &ORI, extend_after_logic),
    Pattern::new("extend-after-logic", &XORI, extend_after_logic),
    Pattern::new("invert-comparison", &XORI, invert_comparison),
    Pattern::new("constant-to-the-right", &CMPI, mirror_comparison),
    Pattern::new("compare-before-extending", &CMPI, compare_before_extending),
    Pattern::new("comparison-to-not", &CMPI, comparison_to_not),
    Pattern::new("select-on-not", &SELECT, select_on_not),
    Pattern::new("select-of-select", &SELECT, select_of_select),
    Pattern::new("select-to-extension", &SELECT, select_to_extension),
    Pattern::new("join-casts", &EXTSI, join_casts),
    Pattern::new("join-casts", &EXTUI, join_casts),
    Pattern::new("join-casts", &TRUNCI, join_casts),
    Pattern::new("join-casts", &INDEX_CAST, join_casts),
    Pattern::new("join-casts", &SITOFP, join_casts),
    Pattern::new("join-casts", &UITOFP, join_casts),
    Pattern::new("join-casts", &EXTF, join_casts),
    Pattern::new("join-casts", &TRUNCF, join_casts),
    Pattern::new("join-casts", &BITCAST, join_casts),
    Pattern::new("cancel-signs", &MULF, cancel_signs),
    Pattern::new("cancel-signs", &DIVF, cancel_signs),
];

/// `sign * variable + constant`, with the constant read as signed.
struct Offset {
    sign: i128,
    variable: Value,
    constant: i128,
}

fn offset(module: &Module, op: Op) -> Option<Offset> {
    let direction = if module.is(op, &ADDI) { 1 } else { module.is(op, &SUBI).then_some(-1)? };
    let [lhs, rhs] = module.first_operands(op);
    Some(match small_int(module, rhs) {
        Some(constant) => Offset { sign: 1, variable: lhs, constant: direction * i128::from(constant) },
        None => Offset { sign: direction, variable: rhs, constant: small_int(module, lhs)?.into() },
    })
}

/// If neither op overflows as signed, one op with the exact `constant` does not either.
fn joint_flags(module: &Module, ops: [Op; 2], constant: i128) -> Option<Attr> {
    let promises = |op| matches!(module.attr(op, "overflowFlags"), Some(Attr::Opaque(flags)) if flags.contains("nsw"));
    let kept = Attr::int(constant as i64, module.ty(module.result(ops[0]))).as_int()?;
    (ops.into_iter().all(promises) && i128::from(kept) == constant).then(|| overflow("nsw"))
}

/// `(x + a) + b` is `x + (a + b)`, and likewise with any of them subtracted.
fn join_offsets(ir: &mut Rewriter, op: Op) -> Match {
    let outer = offset(ir, op).ok_or("neither operand is a constant")?;
    let first = ir.producer(outer.variable).and_then(|first| Some((first, offset(ir, first)?)));
    let (first, inner) = first.ok_or("the other operand adds no constant")?;
    // Two constants that are subtracted stay so, as their sum is likelier than its negation to be shared.
    let subtracts = outer.sign > 0 && inner.sign > 0 && ir.is(op, &SUBI) && ir.is(first, &SUBI);
    let total = (outer.sign * inner.constant + outer.constant) * if subtracts { -1 } else { 1 };
    let flags = joint_flags(ir, [first, op], total);
    let total = int(ir, total as i64, ir.ty(inner.variable));
    let (def, operands) = match outer.sign == inner.sign {
        true => (if subtracts { &SUBI } else { &ADDI }, [inner.variable, total]),
        false => (&SUBI, [total, inner.variable]),
    };
    let joined = ir.build(def).operands(operands).optional_attr("overflowFlags", flags).value();
    ir.replace(op, [joined])
}

/// `x + y * -1` is `x - y`.
fn add_negation(ir: &mut Rewriter, op: Op) -> Match {
    let [lhs, rhs] = ir.first_operands(op);
    let negated = |value| {
        let [factor, sign] = ir.first_operands(ir.produced_by(value, &MULI)?);
        (small_int(ir, sign) == Some(-1)).then_some(factor)
    };
    let operands = negated(rhs).map(|rhs| [lhs, rhs]).or_else(|| Some([rhs, negated(lhs)?]));
    let difference = ir.create(&SUBI, operands.ok_or("neither operand is multiplied by -1")?);
    ir.replace(op, [difference])
}

/// `(x - y) - x` is `0 - y`.
fn subtract_minuend(ir: &mut Rewriter, op: Op) -> Match {
    let [lhs, rhs] = ir.first_operands(op);
    let first = ir.produced_by(lhs, &SUBI).filter(|&first| ir.operand(first, 0) == rhs);
    let subtrahend = ir.operand(first.ok_or("the operands share no minuend")?, 1);
    let zero = int(ir, 0, ir.ty(lhs));
    let negated = ir.create(&SUBI, [zero, subtrahend]);
    ir.replace(op, [negated])
}

/// `(x op a) op b` is `x op (a op b)`.
fn join_constants(ir: &mut Rewriter, op: Op) -> Match {
    let ([lhs, rhs], def) = (ir.first_operands(op), ir.def(op));
    let first = ir.produced_by(lhs, def).ok_or("the left operand comes from another kind of op")?;
    let [variable, earlier] = ir.first_operands(first);
    let (a, b) = small_int(ir, earlier).zip(small_int(ir, rhs)).ok_or("the right operands are not both constants")?;
    // Only a shorter chain of multiplications is worth a new constant on its own.
    if def != &MULI && ir.uses(lhs).len() > 1 {
        return decline("the first op has other users");
    }
    let flags = joint_flags(ir, [first, op], i128::from(a) * i128::from(b));
    let constant = ir.create(def, [earlier, rhs]);
    let joined = ir.build(def).operands([variable, constant]).optional_attr("overflowFlags", flags).value();
    ir.replace(op, [joined])
}

/// The kind of extension that made both operands from one type, and what was extended.
fn extended_pair(module: &Module, op: Op) -> Option<(&'static OpDef, [Value; 2])> {
    let [lhs, rhs] = module.first_operands(op);
    let ((kind, lhs), (other_kind, rhs)) = (extension(module, lhs)?, extension(module, rhs)?);
    (kind == other_kind && module.ty(lhs) == module.ty(rhs)).then_some((kind, [lhs, rhs]))
}

/// `ext(x) & ext(y)` is `ext(x & y)`.
fn extend_after_logic(ir: &mut Rewriter, op: Op) -> Match {
    let (kind, narrow) = extended_pair(ir, op).ok_or("the operands are not extended alike")?;
    let (narrow, ty) = (ir.create(ir.def(op), narrow), ir.ty(ir.result(op)));
    let wide = ir.build(kind).operands([narrow]).result(ty).value();
    ir.replace(op, [wide])
}

/// `ext(x) == ext(y)` is `x == y`. Orderings stay wide, as that is where they bound an index.
fn compare_before_extending(ir: &mut Rewriter, op: Op) -> Match {
    if !matches!(predicate(ir, op), "eq" | "ne") {
        return decline("it is an ordering");
    }
    let (_, narrow) = extended_pair(ir, op).ok_or("the operands are not extended alike")?;
    ir.set_operands(op, &narrow);
    Ok(())
}

fn partner(pairs: &[[&'static str; 2]], name: &'static str) -> &'static str {
    pairs.iter().find(|pair| pair.contains(&name)).map_or(name, |pair| pair[usize::from(pair[0] == name)])
}

/// `not (x < y)` is `x >= y`, where for floats the one holds for NaN and the other does not.
fn invert_comparison(ir: &mut Rewriter, op: Op) -> Match {
    const INT: &[[&str; 2]] = &[["eq", "ne"], ["slt", "sge"], ["sle", "sgt"], ["ult", "uge"], ["ule", "ugt"]];
    #[rustfmt::skip]
    const FLOAT: &[[&str; 2]] = &[
        ["false", "true"], ["oeq", "une"], ["one", "ueq"], ["ord", "uno"],
        ["ogt", "ule"], ["oge", "ult"], ["olt", "uge"], ["ole", "ugt"],
    ];
    let inner = complemented(ir, ir.result(op)).and_then(|value| ir.producer(value));
    let inner = inner.filter(|&inner| ir.is(inner, &CMPI) || ir.is(inner, &CMPF)).ok_or("it negates no comparison")?;
    let (pairs, names) = if ir.is(inner, &CMPI) { (INT, INT_PREDICATES) } else { (FLOAT, FLOAT_PREDICATES) };
    let inverse = partner(pairs, predicate(ir, inner));
    let position = names.iter().position(|name| *name == inverse).ok_or("the predicate is unknown")? as i64;
    let (def, operands) = (ir.def(inner), ir.first_operands::<2>(inner));
    let inverted = ir.build(def).operands(operands).attrs_of(inner).attr("predicate", position).value();
    ir.replace(op, [inverted])
}

/// `c < x` is `x > c`.
fn mirror_comparison(ir: &mut Rewriter, op: Op) -> Match {
    const MIRRORED: &[[&str; 2]] = &[["slt", "sgt"], ["sle", "sge"], ["ult", "ugt"], ["ule", "uge"]];
    let [lhs, rhs] = ir.first_operands(op);
    if ir.constant(lhs).is_none() || ir.constant(rhs).is_some() {
        return decline("no constant stands to the left of a variable");
    }
    let mirrored = cmpi(ir, partner(MIRRORED, predicate(ir, op)), rhs, lhs);
    ir.replace(op, [mirrored])
}

fn not(ir: &mut Rewriter, value: Value) -> Value {
    let all = int(ir, -1, Type::I1);
    ir.create(&XORI, [value, all])
}

/// `ext(flag) == 0` is `not flag`.
fn comparison_to_not(ir: &mut Rewriter, op: Op) -> Match {
    let Some((flag, [true, false])) = comparison_of_bool(ir, op) else {
        return decline("it does not test that a boolean is false");
    };
    let negated = not(ir, flag);
    ir.replace(op, [negated])
}

/// `x if not c else y` is `y if c else x`.
fn select_on_not(ir: &mut Rewriter, op: Op) -> Match {
    let [condition, then, otherwise] = ir.first_operands(op);
    let condition = complemented(ir, condition).ok_or("the condition is no negation")?;
    ir.set_operands(op, &[condition, otherwise, then]);
    Ok(())
}

/// `(x if c else y) if c else z` is `x if c else z`.
fn select_of_select(ir: &mut Rewriter, op: Op) -> Match {
    let inner = |side| {
        let inner = ir.produced_by(ir.operand(op, side), &SELECT)?;
        (ir.operand(inner, 0) == ir.operand(op, 0)).then(|| (side, ir.operand(inner, side)))
    };
    let (side, chosen) = inner(1).or(inner(2)).ok_or("neither choice depends on the same condition")?;
    ir.set_operand(op, side, chosen);
    Ok(())
}

/// `1 if c else 0` is `ext(c)`.
fn select_to_extension(ir: &mut Rewriter, op: Op) -> Match {
    let [condition, then, otherwise] = ir.first_operands(op);
    let (number, ty) = (|value| ir.constant(value).and_then(Attr::as_unsigned), ir.ty(then));
    let flag = match (number(then), number(otherwise)) {
        _ if ty == Type::Index => return decline("an index cannot be extended to"),
        (Some(1), Some(0)) => condition,
        (Some(0), Some(1)) => not(ir, condition),
        _ => return decline("the choices are not 0 and 1"),
    };
    let result = if ty == Type::I1 { flag } else { ir.build(&EXTUI).operands([flag]).result(ty).value() };
    ir.replace(op, [result])
}

/// Two casts are one if the first loses nothing that the second would keep.
fn join_casts(ir: &mut Rewriter, op: Op) -> Match {
    let first = ir
        .producer(ir.operand(op, 0))
        .filter(|&first| ir.operands(first).len() == 1 && ir.def(first).scalar_form().is_none());
    let first = first.ok_or("the operand is no cast")?;
    let (source, to) = (ir.operand(first, 0), ir.ty(ir.result(op)));
    let (earlier, later) = (ir.def(first), ir.def(op));
    let order = ir.ty(source).bits().cmp(&to.bits());
    let def = match (earlier.name, later.name) {
        _ if ir.ty(source) == to => return decline("the casts may cancel, which is for the folder"),
        ("arith.extsi", "arith.extsi") | ("arith.extui", "arith.extsi" | "arith.extui") => earlier,
        ("arith.extsi" | "arith.extui", "arith.trunci") | ("arith.extf", "arith.truncf") if order.is_lt() => earlier,
        ("arith.extsi" | "arith.extui" | "arith.trunci", "arith.trunci") => later,
        ("arith.extf", "arith.truncf") if order.is_gt() => later,
        ("arith.extsi", "arith.sitofp" | "arith.index_cast") => later,
        ("arith.extui", "arith.sitofp" | "arith.uitofp") => &UITOFP,
        ("arith.extf", "arith.extf") | ("arith.bitcast", "arith.bitcast") => later,
        _ => return decline("the casts do not make one"),
    };
    // Flags on a float cast still hold, and the rounding mode must. Those on an integer cast may not.
    let keeps_attrs = def == later && (def == &EXTF || def == &TRUNCF);
    let builder = ir.build(def).operands([source]).result(to);
    let joined = if keeps_attrs { builder.attrs_of(op) } else { builder }.value();
    ir.replace(op, [joined])
}

/// `-x * -y` is `x * y`.
fn cancel_signs(ir: &mut Rewriter, op: Op) -> Match {
    let [lhs, rhs] = ir.first_operands(op).map(|value| ir.produced_by(value, &NEGF).map(|op| ir.operand(op, 0)));
    let (lhs, rhs) = lhs.zip(rhs).ok_or("the operands are not both negated")?;
    ir.set_operands(op, &[lhs, rhs]);
    Ok(())
}
