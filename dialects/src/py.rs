//! The `py` dialect: Python before types are known.

use keelback_ir::{AttrDef, AttrKind, Constraint, Module, Op, Results, Rewriter, Traits, Type, TypeDef, Value};

use crate::{Const, Signature, Ty};

pub const OBJECT: Type = Type::Plain(&"!py.object");
pub const CELL: Type = Type::Plain(&"!py.cell");

/// Marks a function that stands inside another, until `inline-closures` has run on that one. It lists the parameters
/// whose defaults are no constants, and are held by its last captures.
pub const INNER: &str = "py.inner";
/// Marks a function that holds a `yield`.
pub const GENERATOR: &str = "py.generator";
/// On a `py.call`: a name that its copies keep. They are one call of the source, and so declare one shared array.
pub const SITE: &str = "py.site";
/// The `category` of a `py.error` for a part of Python that kernels cannot use.
pub const UNSUPPORTED: &str = "unsupported";

/// The operators of [`BINOP`], by their names in Python's `operator` module. `a in b` is `contains b, a`.
const BINARY_OPERATORS: &[&str] = &[
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift", "and_", "or_", "xor", "lt",
    "le", "gt", "ge", "eq", "ne", "is_", "is_not", "contains",
];
const UNARY_OPERATORS: &[&str] = &["neg", "pos", "invert", "not_"];

const TYPES: &[TypeDef] = &[
    TypeDef::plain("!py.object", "A Python value whose type is not yet known."),
    TypeDef::plain("!py.cell", "A variable."),
    TypeDef::parametric(Ty::TYPE_NAME, "A Numba type, as a constant.", |text| {
        Ok(Type::parametric(Ty::TYPE_NAME, text.parse::<Ty>()?))
    }),
    TypeDef::parametric(Signature::TYPE_NAME, "A Numba signature, as an attribute.", |text| {
        Ok(Type::parametric(Signature::TYPE_NAME, text.parse::<Signature>()?))
    }),
];

const AN_OBJECT: Constraint = Constraint::new("!py.object", |ty| matches!(ty, OBJECT));
const A_CELL: Constraint = Constraint::new("!py.cell", |ty| matches!(ty, CELL));
const CAPTURE: Constraint = Constraint::new("!py.cell or !py.object", |ty| matches!(ty, CELL | OBJECT));
const GIVES_OBJECT: Results = Results::Fixed(&[OBJECT]);

const VALUE: &[AttrDef] = &[AttrDef::new("value", AttrKind::Terse)];
const NAME: &[AttrDef] = &[AttrDef::new("name", AttrKind::Str)];
const INDEX: &[AttrDef] = &[AttrDef::new("index", AttrKind::Terse)];
const MESSAGE: &[AttrDef] = &[AttrDef::new("message", AttrKind::Str)];
const BINARY: &[AttrDef] =
    &[AttrDef::new("operator", AttrKind::Word(BINARY_OPERATORS)), AttrDef::new("inplace", AttrKind::Unit)];
const STATIC_BINARY: &[AttrDef] =
    &[AttrDef::new("operator", AttrKind::Word(BINARY_OPERATORS)), AttrDef::new("value", AttrKind::Terse)];
const UNARY: &[AttrDef] = &[AttrDef::new("operator", AttrKind::Word(UNARY_OPERATORS))];
const PASSING: &[AttrDef] = &[AttrDef::new("passing", AttrKind::Array).optional()];
const UNPACKING: &[AttrDef] = &[AttrDef::new("star", AttrKind::Int).optional()];
const FUNCTION: &[AttrDef] = &[AttrDef::new("function", AttrKind::Symbol)];

keelback_ir::dialect! {
    /// Python before types are known. Most of its ops may fail to type or raise, so they count as having effects.
    "py" => |dialect| dialect.types(TYPES).attrs(crate::lang::CONSTANT_ATTRS).constant(&CONST);
    /// A literal, or the value of a global.
    CONST "const" () => |op| op
        .attrs(VALUE).results(GIVES_OBJECT).is(Traits::PURE.union(Traits::CONSTANT))
        .syntax("$value").verifier(|module, op| holds_constant(module, op, "value"));
    /// Declares a variable, which starts unset.
    VAR "var" () => |op| op.attrs(NAME).results(Results::Fixed(&[CELL])).is(Traits::ALLOCATES).syntax("$name");
    /// Reads a variable.
    LOAD "load" (cell: A_CELL) => |op| op.names_result("{0}").results(GIVES_OBJECT).is(Traits::READS).syntax("$cell");
    /// Writes a variable.
    STORE "store" (cell: A_CELL, value: AN_OBJECT) => |op| op.syntax("$cell = $value");
    /// Tells debuggers that a variable now holds this value. The attributes are those of `kern.mark`.
    MARK "mark" (value: AN_OBJECT) => |op| op.attrs(NAME).syntax("$name = $value");
    /// The value of an unset variable. Where it meets a set one, or with `integer`, it is a zero marked `kern.unset`. Any
    /// other use is an error.
    UNDEF "undef" () => |op| op.attrs(NAME).results(GIVES_OBJECT).is(Traits::PURE).syntax("$name");
    /// A fault in the program, reported unless type inference finds that it is never reached.
    ERROR "error" () => |op| op.attrs(MESSAGE).results(GIVES_OBJECT).syntax("$message");
    /// A binary operator or comparison; `inplace` marks an augmented assignment.
    BINOP "binop" (lhs: AN_OBJECT, rhs: AN_OBJECT) => |op| op
        .attrs(BINARY).results(GIVES_OBJECT).syntax("$inplace $operator $lhs, $rhs");
    /// A binary operator whose right operand is a constant.
    STATIC_BINOP "static_binop" (lhs: AN_OBJECT) => |op| op
        .attrs(STATIC_BINARY).results(GIVES_OBJECT)
        .syntax("$operator $lhs, $value").verifier(|module, op| holds_constant(module, op, "value"));
    /// A unary operator.
    UNARY_OP "unary" (operand: AN_OBJECT) => |op| op.attrs(UNARY).results(GIVES_OBJECT).syntax("$operator $operand");
    /// Whether a value is true, as a branch condition.
    TRUTH "truth" (value: AN_OBJECT) => |op| op.results(Results::Fixed(&[Type::I1])).syntax("$value");
    /// `object.name`
    GETATTR "getattr" (object: AN_OBJECT) => |op| op.names_result("{0}_{name}").attrs(NAME).results(GIVES_OBJECT).syntax("$object, $name");
    /// `object.name = value`
    SETATTR "setattr" (object: AN_OBJECT, value: AN_OBJECT) => |op| op.attrs(NAME).syntax("$object, $name = $value");
    /// `object[index]`
    GETITEM "getitem" (object: AN_OBJECT, index: AN_OBJECT) => |op| op.names_result("{0}_item").results(GIVES_OBJECT).syntax("$object[$index]");
    /// `object[index] = value`
    SETITEM "setitem" (object: AN_OBJECT, index: AN_OBJECT, value: AN_OBJECT) => |op| op.syntax("$object[$index] = $value");
    /// `object[index]` with a constant index.
    STATIC_GETITEM "static_getitem" (object: AN_OBJECT) => |op| op
        .attrs(INDEX).results(GIVES_OBJECT)
        .syntax("$object[$index]").verifier(|module, op| holds_constant(module, op, "index"));
    /// `object[index] = value` with a constant index.
    STATIC_SETITEM "static_setitem" (object: AN_OBJECT, value: AN_OBJECT) => |op| op
        .attrs(INDEX).syntax("$object[$index] = $value").verifier(|module, op| holds_constant(module, op, "index"));
    /// Builds a tuple.
    TUPLE "tuple" (items: AN_OBJECT.many()) => |op| op.results(GIVES_OBJECT).is(Traits::PURE).syntax("($items)");
    /// `start:stop:step`, with `None` for a part left out.
    SLICE "slice" (start: AN_OBJECT, stop: AN_OBJECT, step: AN_OBJECT) => |op| op
        .results(GIVES_OBJECT).is(Traits::PURE).syntax("$start, $stop, $step");
    /// Takes a sequence apart. The result at position `star` is a tuple of the items left over.
    UNPACK "unpack" (sequence: AN_OBJECT) => |op| op
        .attrs(UNPACKING).results(Results::Given(AN_OBJECT.many()))
        .syntax("$sequence {?star $star} attr-dict {?: type(results)}").verifier(verify_unpack);
    /// A call. `passing` has a string for each argument: empty, `*`, or its keyword. Without it all are positional.
    CALL "call" (callee: AN_OBJECT, arguments: AN_OBJECT.many()) => |op| op.names_result("{0}_result")
        .attrs(PASSING).results(GIVES_OBJECT).syntax("$callee($arguments) {?passing $passing}").verifier(verify_call);
    /// An inner function with what it captures: cells, and after `inline-closures` their values.
    CLOSURE "closure" (captures: CAPTURE.many()) => |op| op
        .attrs(FUNCTION).results(GIVES_OBJECT).is(Traits::PURE).syntax("$function($captures)");
    /// The state of a `for` loop before its first item. A state is a value, so a loop keeps it in a variable.
    ITER "iter" (iterable: AN_OBJECT) => |op| op.results(GIVES_OBJECT).syntax("$iterable");
    /// Whether a loop has an item left.
    HAS_NEXT "has_next" (state: AN_OBJECT) => |op| op.results(Results::Fixed(&[Type::I1])).is(Traits::PURE).syntax("$state");
    /// A loop's next item, and its state after that item.
    NEXT "next" (state: AN_OBJECT) => |op| op.results(Results::Fixed(&[OBJECT, OBJECT])).syntax("$state");
    /// Hands an item to the loop that runs over this generator.
    YIELD "yield" (item: AN_OBJECT) => |op| op.syntax("$item");
    /// A call of the builtin `print`.
    PRINT "print" (items: AN_OBJECT.many()) => |op| op.syntax("($items)");
    /// Raises an exception, whose class and arguments must turn out to be constants.
    RAISE "raise" (exception: AN_OBJECT) => |op| op.is(Traits::TERMINATOR).syntax("$exception");
    /// Raises a constant exception.
    STATIC_RAISE "static_raise" () => |op| op
        .attrs(VALUE).is(Traits::TERMINATOR).syntax("$value").verifier(|module, op| holds_constant(module, op, "value"));
}

/// Makes a `py.const`.
pub fn constant(rewriter: &mut Rewriter, value: &Const) -> Value {
    rewriter.build(&CONST).attr("value", value.to_attr()).value()
}

/// Makes a `py.var`.
pub fn variable(rewriter: &mut Rewriter, name: &str) -> Value {
    let cell = rewriter.build(&VAR).attr("name", name).value();
    rewriter.set_name(cell, &format!("{name}.var"));
    cell
}

pub fn store(rewriter: &mut Rewriter, cell: Value, value: Value) -> Op {
    rewriter.build(&STORE).operands([cell, value]).create()
}

/// Makes a `py.error`.
pub fn error(rewriter: &mut Rewriter, message: &str, category: Option<&str>) -> Value {
    rewriter.build(&ERROR).attr("message", message).optional_attr("category", category).value()
}

/// The constant that `value` is, if a `py.const` makes it.
pub fn constant_of(module: &Module, value: Value) -> Option<Const> {
    constant_attr(module, module.produced_by(value, &CONST)?, "value")
}

/// The constant in an attribute of `op`.
pub fn constant_attr(module: &Module, op: Op, name: &str) -> Option<Const> {
    Const::from_attr(module.attr(op, name)?)
}

/// How each argument of a `py.call` is passed: `""`, `"*"` or its keyword.
pub fn passing(module: &Module, call: Op) -> impl Iterator<Item = &str> {
    let listed = module.attr(call, "passing").and_then(|attr| attr.as_array()).unwrap_or_default();
    (0..module.operands(call).len() - 1).map(|position| listed.get(position).and_then(|how| how.as_str()).unwrap_or(""))
}

fn holds_constant(module: &Module, op: Op, name: &str) -> Result<(), String> {
    constant_attr(module, op, name).map(drop).ok_or_else(|| format!("attribute '{name}' is not a Python constant"))
}

fn verify_call(module: &Module, op: Op) -> Result<(), String> {
    let Some(listed) = module.attr(op, "passing").and_then(|attr| attr.as_array()) else { return Ok(()) };
    let fits = listed.len() + 1 == module.operands(op).len() && listed.iter().all(|how| how.as_str().is_some());
    if fits { Ok(()) } else { Err("needs one string in 'passing' for each argument".into()) }
}

fn verify_unpack(module: &Module, op: Op) -> Result<(), String> {
    let fits = module.int_attr(op, "star").is_none_or(|star| (0..module.results(op).len() as i64).contains(&star));
    if fits { Ok(()) } else { Err("has no result at position 'star'".into()) }
}
