//! Upstream's `arith` dialect. Its folders, patterns and interfaces are for scalars.

mod fold;
pub(crate) mod formula;
mod patterns;
mod range;

pub(crate) use fold::complemented;
pub use formula::has_fast_flag;
use keelback_ir::text::{OpParser, Printer};
use keelback_ir::{
    Attr, AttrDef, AttrKind, Constraint, Meaning, Module, Op, OpDef, Result, Results, Rewriter, Traits, Type, Value,
};

pub use range::{never_wraps, relation};
pub(crate) use range::{quotient, remainder};

pub const INT_PREDICATES: &[&str] = &["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
pub const FLOAT_PREDICATES: &[&str] = &[
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
];

const FAST_FLAGS: &[&str] = &["none", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast"];
const FASTMATH: AttrDef = AttrDef::new("fastmath", AttrKind::Flags("#arith.fastmath", FAST_FLAGS));
pub(crate) const FLOAT_ATTRS: &[AttrDef] = &[FASTMATH];
const OVERFLOW_ATTRS: &[AttrDef] =
    &[AttrDef::new("overflowFlags", AttrKind::Flags("#arith.overflow", &["none", "nsw", "nuw"]))];
const CMPI_ATTRS: &[AttrDef] = &[AttrDef::new("predicate", AttrKind::Enum(INT_PREDICATES))];
const CMPF_ATTRS: &[AttrDef] = &[AttrDef::new("predicate", AttrKind::Enum(FLOAT_PREDICATES)), FASTMATH];
const EXACT_ATTRS: &[AttrDef] = &[AttrDef::new("isExact", AttrKind::Keyword("exact"))];
const ROUNDING_MODES: &[&str] = &["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"];
const TRUNCF_ATTRS: &[AttrDef] = &[AttrDef::new("roundingmode", AttrKind::Enum32(ROUNDING_MODES)).optional(), FASTMATH];
const CONSTANT_ATTRS: &[AttrDef] = &[AttrDef::new("value", AttrKind::Any)];

const INT: Constraint = Constraint::INT;
const FLOAT: Constraint = Constraint::FLOAT;
const NUMBER: Constraint = Constraint::new("an integer or a float", |ty| ty.bits().is_some());
const ELEMENTWISE: Traits = Traits::ELEMENTWISE;
/// What a comparison, a cast or a function of numbers is.
pub(crate) const PURE: Traits = Traits::PURE.union(ELEMENTWISE);
const COMMUTATIVE: Traits = Traits::COMMUTATIVE;

const fn int_binary(op: OpDef, effect: Traits) -> OpDef {
    op.results(Results::Like(0))
        .is(Traits::SAME_TYPE.union(ELEMENTWISE).union(effect))
        .syntax("$lhs, $rhs attr-dict : type(results)")
        .folder(fold::int_binary)
        .formula(formula::int_binary)
}

const fn total(op: OpDef) -> OpDef {
    int_binary(op, Traits::PURE)
}

const fn dividing(op: OpDef) -> OpDef {
    int_binary(op, Traits::PARTIAL).cost(10)
}

const fn bitwise(op: OpDef, meaning: Meaning) -> OpDef {
    total(op).is(COMMUTATIVE).means(meaning).range(range::bitwise)
}

const fn extreme(op: OpDef) -> OpDef {
    total(op).is(COMMUTATIVE).range(range::extreme)
}

const fn int_cast(op: OpDef, meaning: Meaning) -> OpDef {
    cast(op, INT).means(meaning).range(range::cast).cost(0)
}

const fn wrapping(op: OpDef, meaning: Meaning) -> OpDef {
    total(op)
        .means(meaning)
        .range(range::wrapping)
        .attrs(OVERFLOW_ATTRS)
        .syntax("$lhs, $rhs $overflowFlags attr-dict : type(results)")
}

const fn exact(op: OpDef) -> OpDef {
    op.attrs(EXACT_ATTRS).syntax("$lhs, $rhs $isExact attr-dict : type(results)")
}

pub(crate) const fn on_floats(op: OpDef, syntax: &'static str) -> OpDef {
    op.attrs(FLOAT_ATTRS).results(Results::Like(0)).is(PURE.union(Traits::SAME_TYPE)).syntax(syntax)
}

const fn float_binary(op: OpDef) -> OpDef {
    on_floats(op, "$lhs, $rhs $fastmath attr-dict : type(results)")
        .folder(fold::float_binary)
        .formula(formula::float_binary)
}

const fn cast(op: OpDef, to: Constraint) -> OpDef {
    op.results(Results::Given(to))
        .is(PURE)
        .syntax("$value attr-dict : type($value) to type(results)")
        .folder(fold::cast)
        .formula(formula::cast)
        .verifier(verify_cast)
}

keelback_ir::dialect! {
    /// Arithmetic on signless integers and floats, as in MLIR.
    "arith" => |dialect| dialect.constant(&CONSTANT).patterns(patterns::PATTERNS);
    /// An integer or float. Any other constant, such as a `dense<...>`, is kept as its text.
    CONSTANT "constant" () => |op| op.range(range::constant)
        .attrs(CONSTANT_ATTRS).results(Results::Given(Constraint::ANY)).is(Traits::PURE.union(Traits::CONSTANT))
        .custom_syntax(parse_constant, print_constant).verifier(verify_constant);
    /// Integer addition.
    ADDI "addi" (lhs: INT, rhs: INT) => |op| wrapping(op, Meaning::Add).is(COMMUTATIVE);
    /// Integer subtraction.
    SUBI "subi" (lhs: INT, rhs: INT) => |op| wrapping(op, Meaning::Subtract);
    /// Integer multiplication.
    MULI "muli" (lhs: INT, rhs: INT) => |op| wrapping(op, Meaning::Multiply).is(COMMUTATIVE);
    /// Signed division, rounding towards zero.
    DIVSI "divsi" (lhs: INT, rhs: INT) => |op| exact(dividing(op)).means(Meaning::Divide).range(range::divide);
    /// Unsigned division.
    DIVUI "divui" (lhs: INT, rhs: INT) => |op| exact(dividing(op)).means(Meaning::Divide).range(range::divide);
    /// Signed division, rounding down.
    FLOORDIVSI "floordivsi" (lhs: INT, rhs: INT) => |op| dividing(op);
    /// Signed division, rounding up.
    CEILDIVSI "ceildivsi" (lhs: INT, rhs: INT) => |op| dividing(op);
    /// Unsigned division, rounding up.
    CEILDIVUI "ceildivui" (lhs: INT, rhs: INT) => |op| dividing(op);
    /// Signed remainder, with the sign of the dividend.
    REMSI "remsi" (lhs: INT, rhs: INT) => |op| dividing(op).means(Meaning::Remainder).range(range::modulo);
    /// Unsigned remainder.
    REMUI "remui" (lhs: INT, rhs: INT) => |op| dividing(op).means(Meaning::Remainder).range(range::modulo);
    /// Bitwise and.
    ANDI "andi" (lhs: INT, rhs: INT) => |op| bitwise(op, Meaning::And);
    /// Bitwise or.
    ORI "ori" (lhs: INT, rhs: INT) => |op| bitwise(op, Meaning::Or);
    /// Bitwise exclusive or.
    XORI "xori" (lhs: INT, rhs: INT) => |op| bitwise(op, Meaning::Xor);
    /// Shift left. A shift by the width or more is poison.
    SHLI "shli" (lhs: INT, rhs: INT) => |op| wrapping(op, Meaning::ShiftLeft);
    /// Shift right, copying the sign.
    SHRSI "shrsi" (lhs: INT, rhs: INT) => |op| exact(total(op)).means(Meaning::ShiftRight).range(range::shift_right);
    /// Shift right, bringing in zeros.
    SHRUI "shrui" (lhs: INT, rhs: INT) => |op| exact(total(op)).means(Meaning::ShiftRight).range(range::shift_right);
    /// Signed maximum.
    MAXSI "maxsi" (lhs: INT, rhs: INT) => |op| extreme(op).means(Meaning::Max);
    /// Unsigned maximum.
    MAXUI "maxui" (lhs: INT, rhs: INT) => |op| extreme(op);
    /// Signed minimum.
    MINSI "minsi" (lhs: INT, rhs: INT) => |op| extreme(op).means(Meaning::Min);
    /// Unsigned minimum.
    MINUI "minui" (lhs: INT, rhs: INT) => |op| extreme(op);
    /// Float addition.
    ADDF "addf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).is(COMMUTATIVE);
    /// Float subtraction.
    SUBF "subf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op);
    /// Float multiplication.
    MULF "mulf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).is(COMMUTATIVE);
    /// Float division.
    DIVF "divf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).cost(10);
    /// Float remainder, as C's `fmod`.
    REMF "remf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).cost(30);
    /// The greater operand; a NaN is ignored.
    MAXNUMF "maxnumf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).is(COMMUTATIVE);
    /// The lesser operand; a NaN is ignored.
    MINNUMF "minnumf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).is(COMMUTATIVE);
    /// The greater operand; a NaN wins.
    MAXIMUMF "maximumf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).is(COMMUTATIVE);
    /// The lesser operand; a NaN wins.
    MINIMUMF "minimumf" (lhs: FLOAT, rhs: FLOAT) => |op| float_binary(op).is(COMMUTATIVE);
    /// Float negation.
    NEGF "negf" (operand: FLOAT) => |op| on_floats(op, "$operand $fastmath attr-dict : type(results)").folder(fold::negf).formula(formula::negf);
    /// Compares integers.
    CMPI "cmpi" (lhs: INT, rhs: INT) => |op| op.means(Meaning::Compare).range(range::compare)
        .attrs(CMPI_ATTRS).results(Results::Fixed(&[Type::I1])).is(PURE)
        .syntax("$predicate, $lhs, $rhs attr-dict : type($lhs)").folder(fold::cmpi).verifier(verify_comparison);
    /// Compares floats. A predicate with `o` is false if either is NaN, and one with `u` is true.
    CMPF "cmpf" (lhs: FLOAT, rhs: FLOAT) => |op| op
        .attrs(CMPF_ATTRS).results(Results::Fixed(&[Type::I1])).is(PURE)
        .syntax("$predicate, $lhs, $rhs $fastmath attr-dict : type($lhs)").folder(fold::cmpf).formula(formula::cmpf).verifier(verify_comparison);
    /// One of two values.
    SELECT "select" (condition: Constraint::I1, then: Constraint::ANY, otherwise: Constraint::ANY) => |op| op.means(Meaning::Select)
        .results(Results::Like(1)).is(PURE)
        .syntax("$condition, $then, $otherwise attr-dict : type(results)").custom_syntax(parse_select, print_select)
        .folder(fold::select).verifier(verify_comparison);
    /// Widens an integer, copying the sign.
    EXTSI "extsi" (value: INT) => |op| int_cast(op, Meaning::SignExtend);
    /// Widens an integer with zeros.
    EXTUI "extui" (value: INT) => |op| int_cast(op, Meaning::ZeroExtend);
    /// Keeps an integer's low bits.
    TRUNCI "trunci" (value: INT) => |op| int_cast(op, Meaning::Truncate)
        .attrs(OVERFLOW_ATTRS).syntax("$value $overflowFlags attr-dict : type($value) to type(results)");
    /// Converts between `index` and a signed integer.
    INDEX_CAST "index_cast" (value: INT) => |op| cast(op, INT);
    /// Converts between `index` and an unsigned integer.
    INDEX_CASTUI "index_castui" (value: INT) => |op| cast(op, INT);
    /// Widens a float.
    EXTF "extf" (value: FLOAT) => |op| cast(op, FLOAT)
        .attrs(FLOAT_ATTRS).syntax("$value $fastmath attr-dict : type($value) to type(results)");
    /// Rounds a float to a narrower type.
    TRUNCF "truncf" (value: FLOAT) => |op| cast(op, FLOAT)
        .attrs(TRUNCF_ATTRS).syntax("$value $roundingmode $fastmath attr-dict : type($value) to type(results)");
    /// Converts a signed integer to a float.
    SITOFP "sitofp" (value: INT) => |op| cast(op, FLOAT);
    /// Converts an unsigned integer to a float.
    UITOFP "uitofp" (value: INT) => |op| cast(op, FLOAT);
    /// Converts a float to a signed integer. Out of range it is poison.
    FPTOSI "fptosi" (value: FLOAT) => |op| cast(op, INT);
    /// Converts a float to an unsigned integer. Out of range it is poison.
    FPTOUI "fptoui" (value: FLOAT) => |op| cast(op, INT);
    /// Reads the same bits as another type.
    BITCAST "bitcast" (value: NUMBER) => |op| cast(op, NUMBER);
}

/// Makes an `arith.constant` of a number.
pub fn constant(rewriter: &mut Rewriter, number: Attr) -> Value {
    let ty = number.ty().expect("a number has a type");
    rewriter.build(&CONSTANT).attr("value", number).result(ty).value()
}

pub fn int(rewriter: &mut Rewriter, value: i64, ty: Type) -> Value {
    constant(rewriter, Attr::int(value, ty))
}

/// Makes a sum, difference, product or left shift that is known not to wrap around as a signed number.
pub fn without_wrapping(rewriter: &mut Rewriter, def: &'static OpDef, operands: [Value; 2]) -> Value {
    rewriter.build(def).operands(operands).attr("overflowFlags", overflow("nsw")).value()
}

/// The lower 32 bits of an integer that has at least so many.
pub fn low_half(ir: &mut Rewriter, value: Value) -> Value {
    let widening = ir.producer(value).filter(|&op| ir.is(op, &EXTSI) || ir.is(op, &EXTUI));
    let narrower =
        widening.map(|op| (ir.def(op), ir.operand(op, 0))).filter(|(_, from)| ir.ty(*from).bits() <= Some(32));
    match (ir.constant_int(value), narrower.unwrap_or((&TRUNCI, value))) {
        _ if ir.ty(value) == Type::I32 => value,
        (Some(constant), _) => int(ir, constant, Type::I32),
        (_, (_, from)) if ir.ty(from) == Type::I32 => from,
        (_, (cast, from)) => ir.build(cast).operands([from]).result(Type::I32).value(),
    }
}

/// Makes an `arith.cmpi`; `predicate` is one of [`INT_PREDICATES`].
pub fn cmpi(rewriter: &mut Rewriter, predicate: &str, lhs: Value, rhs: Value) -> Value {
    compare(rewriter, &CMPI, INT_PREDICATES, predicate, [lhs, rhs])
}

/// Makes an `arith.cmpf`; `predicate` is one of [`FLOAT_PREDICATES`].
pub fn cmpf(rewriter: &mut Rewriter, predicate: &str, lhs: Value, rhs: Value) -> Value {
    compare(rewriter, &CMPF, FLOAT_PREDICATES, predicate, [lhs, rhs])
}

fn compare(
    rewriter: &mut Rewriter,
    def: &'static OpDef,
    names: &[&str],
    predicate: &str,
    operands: [Value; 2],
) -> Value {
    let position = names.iter().position(|name| *name == predicate);
    let position = position.unwrap_or_else(|| panic!("'{}' has no predicate '{predicate}'", def.name));
    rewriter.build(def).attr("predicate", position as i64).operands(operands).value()
}

/// The name of a comparison's predicate.
pub fn predicate(module: &Module, comparison: Op) -> &'static str {
    let names = if module.is(comparison, &CMPI) { INT_PREDICATES } else { FLOAT_PREDICATES };
    module
        .int_attr(comparison, "predicate")
        .and_then(|position| names.get(position as usize))
        .copied()
        .unwrap_or_default()
}

/// The `fastmath` attribute with these comma-separated flags.
pub fn fastmath(flags: &str) -> Attr {
    Attr::opaque(format!("#arith.fastmath<{flags}>"))
}

/// The `overflowFlags` attribute with these comma-separated flags.
pub fn overflow(flags: &str) -> Attr {
    Attr::opaque(format!("#arith.overflow<{flags}>"))
}

fn parse_constant(parser: &mut OpParser) -> Result<()> {
    parser.attr_dict()?;
    let (value, ty) = parser.typed_attr()?;
    parser.add_result(ty.ok_or_else(|| parser.op_error("needs a value that has a type"))?);
    parser.set_attr("value", value);
    Ok(())
}

fn print_constant(printer: &mut Printer, op: Op) {
    printer.attr_dict(op, " ", &["value"]);
    if let Some(value) = printer.module().attr(op, "value") {
        printer.write(format_args!(" {value}"));
    }
}

/// The condition's type may stand before the result's.
fn parse_select(parser: &mut OpParser) -> Result<()> {
    let operands = parser.values()?;
    parser.add_operands(&operands);
    parser.attr_dict()?;
    parser.expect(":")?;
    let first = parser.ty()?;
    let (condition, ty) = if parser.eat(",") { (first, parser.ty()?) } else { (Type::I1, first) };
    parser.add_result(ty);
    operands.iter().zip([condition, ty, ty]).try_for_each(|(&value, ty)| parser.state_type(value, ty))
}

fn print_select(printer: &mut Printer, op: Op) {
    let module = printer.module();
    printer.write(" ");
    printer.values(module.operands(op));
    printer.attr_dict(op, " ", &[]);
    printer.write(" : ");
    if module.ty(module.operand(op, 0)) != Type::I1 {
        printer.write(format_args!("{}, ", module.ty(module.operand(op, 0))));
    }
    printer.types_of(module.results(op));
}

fn verify_constant(module: &Module, op: Op) -> Result<(), String> {
    let ty = module.ty(module.result(op));
    match module.attr(op, "value") {
        Some(Attr::Opaque(text)) if text.ends_with(&format!(" : {ty}")) => Ok(()),
        Some(number) if number.ty() == Some(ty) => Ok(()),
        _ => Err(format!("needs a 'value' of type '{ty}'")),
    }
}

/// The last two operands have one type.
fn verify_comparison(module: &Module, op: Op) -> Result<(), String> {
    match *module.operands(op) {
        [.., lhs, rhs] if module.ty(lhs) != module.ty(rhs) => {
            Err(format!("requires operands of one type, but has '{}' and '{}'", module.ty(lhs), module.ty(rhs)))
        }
        _ => Ok(()),
    }
}

fn verify_cast(module: &Module, op: Op) -> Result<(), String> {
    let (from, to) = (module.ty(module.operand(op, 0)).element(), module.ty(module.result(op)).element());
    let indices = usize::from(from == Type::Index) + usize::from(to == Type::Index);
    let allowed = match module.def(op).name {
        "arith.index_cast" | "arith.index_castui" => indices == 1,
        _ if indices > 0 => false,
        _ if from.bits().is_none() || to.bits().is_none() => true,
        "arith.extsi" | "arith.extui" | "arith.extf" => from.bits() < to.bits(),
        "arith.trunci" | "arith.truncf" => from.bits() > to.bits(),
        "arith.bitcast" => from.bits() == to.bits(),
        _ => true,
    };
    if allowed { Ok(()) } else { Err(format!("operand type '{from}' and result type '{to}' are cast incompatible")) }
}
