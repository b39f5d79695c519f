//! The ops of MLIR's `llvm` dialect that the lowerings emit. Any other is kept opaque.

use keelback_ir::AttrKind::{self, Any, Int, Str, Symbol, Unit};
use keelback_ir::text::{OpParser, Printer};
use keelback_ir::{Attr, AttrDef, Constraint, Op, Result, Results, Traits, Type, TypeDef};

/// A pointer into a numbered address space.
pub fn pointer_in(space: u32) -> Type {
    if space == 0 { crate::kern::POINTER } else { Type::parametric("!llvm.ptr", space) }
}

fn is_pointer(ty: Type) -> bool {
    match ty {
        Type::Plain(name) => *name == "!llvm.ptr",
        Type::Parametric(ty) => ty.name() == "!llvm.ptr",
        _ => false,
    }
}

/// `rawConstantIndices` of a `getelementptr` whose one index is an operand.
pub const ONE_DYNAMIC_INDEX: &str = "array<i32: -2147483648>";
/// `noWrapFlags` of a `getelementptr` that stays inside its allocation.
pub const IN_BOUNDS: i64 = 3;

const POINTER: Constraint = Constraint::new("a pointer", is_pointer);
const ANY: Constraint = Constraint::ANY;
const ONE: Results = Results::Given(ANY);
const SOME: Results = Results::Given(ANY.many());
const CAST: &str = "$arg attr-dict : type($arg) to type(results)";

const fn optional(name: &'static str, kind: AttrKind) -> AttrDef {
    AttrDef::new(name, kind).optional()
}

const ALIGNMENT: AttrDef = optional("alignment", Int);
const SCOPE: AttrDef = optional("syncscope", Str);
const ORDERING: AttrDef = AttrDef::new("ordering", Int);
const ELEMENT: AttrDef = AttrDef::new("elem_type", AttrKind::Type);
const TYPES: &[TypeDef] = &[TypeDef::plain("!llvm.ptr", "An address.")];
const ACCESS_ATTRS: &[AttrDef] = &[ALIGNMENT, ORDERING.optional(), SCOPE];
const ALLOCA_ATTRS: &[AttrDef] = &[ALIGNMENT, ELEMENT];
const GEP_ATTRS: &[AttrDef] = &[ELEMENT, optional("noWrapFlags", Int), AttrDef::new("rawConstantIndices", Any)];
const RMW_ATTRS: &[AttrDef] = &[AttrDef::new("bin_op", Int), ORDERING, SCOPE];
const CMPXCHG_ATTRS: &[AttrDef] =
    &[AttrDef::new("success_ordering", Int), AttrDef::new("failure_ordering", Int), SCOPE];
const FENCE_ATTRS: &[AttrDef] = &[ORDERING, SCOPE];
const POSITION: &[AttrDef] = &[AttrDef::new("position", Any)];
const VARIABLE: &[AttrDef] = &[AttrDef::new("varInfo", Any)];
const MEMSET_ATTRS: &[AttrDef] = &[AttrDef::new("isVolatile", Any)];
const ADDRESS_ATTRS: &[AttrDef] = &[AttrDef::new("global_name", Symbol)];
const ASM_ATTRS: &[AttrDef] =
    &[AttrDef::new("asm_string", Str), AttrDef::new("constraints", Str), AttrDef::new("has_side_effects", Unit)];
const INTRINSIC_ATTRS: &[AttrDef] = &[
    AttrDef::new("intrin", Str),
    optional("fastmathFlags", Any),
    AttrDef::new("op_bundle_sizes", Any),
    AttrDef::new("operandSegmentSizes", Any),
];
const GLOBAL_ATTRS: &[AttrDef] = &[
    AttrDef::new("sym_name", Str),
    AttrDef::new("global_type", AttrKind::Type),
    AttrDef::new("linkage", Any),
    AttrDef::new("constant", Unit),
    optional("value", Any),
    optional("addr_space", Int),
    ALIGNMENT,
];

keelback_ir::dialect! {
    /// Memory and the machine, as MLIR's `llvm` dialect has them.
    "llvm" => |dialect| dialect.types(TYPES).open();
    /// The address of a global.
    ADDRESSOF "mlir.addressof" () => |op| op.names_result("{global_name}").attrs(ADDRESS_ATTRS).results(Results::Given(POINTER)).is(Traits::PURE)
        .syntax("$global_name attr-dict : type(results)");
    /// The same address in another address space.
    ADDRSPACECAST "addrspacecast" (arg: POINTER) => |op| op.results(Results::Given(POINTER)).is(Traits::PURE).syntax(CAST);
    /// Room on the stack, until the function returns.
    ALLOCA "alloca" (count: Constraint::INT) => |op| op.attrs(ALLOCA_ATTRS).results(Results::Given(POINTER))
        .is(Traits::ALLOCATES).syntax("$count x $elem_type attr-dict : signature");
    /// Updates memory in one step, and gives the old value.
    ATOMICRMW "atomicrmw" (address: POINTER, value: ANY) => |op| op.attrs(RMW_ATTRS).results(Results::Like(1));
    /// Calls one of LLVM's intrinsics by name.
    CALL_INTRINSIC "call_intrinsic" (arguments: ANY.many()) => |op| op.attrs(INTRINSIC_ATTRS).results(SOME);
    /// Stores `new` if memory holds `expected`, and gives the old value and whether it did.
    CMPXCHG "cmpxchg" (address: POINTER, expected: ANY, new: ANY) => |op| op.attrs(CMPXCHG_ATTRS).results(ONE);
    /// Tells debuggers that the variable `varInfo` lives at this address.
    DECLARE "intr.dbg.declare" (address: POINTER) => |op| op.attrs(VARIABLE);
    /// One field of a struct.
    EXTRACTVALUE "extractvalue" (container: ANY) => |op| op.attrs(POSITION).results(ONE).is(Traits::PURE);
    /// Orders memory accesses.
    FENCE "fence" () => |op| op.attrs(FENCE_ATTRS);
    /// Its operand, or one arbitrary number in place of poison.
    FREEZE "freeze" (arg: ANY) => |op| op.results(Results::Like(0)).is(Traits::PURE).cost(0).syntax("$arg attr-dict : type($arg)");
    /// The address of an element.
    GEP "getelementptr" (base: ANY, indices: ANY.many()) => |op| op.names_result("{0}_address").attrs(GEP_ATTRS).results(ONE).is(Traits::PURE)
        .custom_syntax(parse_gep, print_gep);
    /// Memory that lives as long as the module.
    GLOBAL "mlir.global" () => |op| op.attrs(GLOBAL_ATTRS).regions(1).is(Traits::SYMBOL.union(Traits::ISOLATED));
    /// Assembly text.
    INLINE_ASM "inline_asm" (arguments: ANY.many()) => |op| op.attrs(ASM_ATTRS).results(SOME);
    /// An integer as an address.
    INTTOPTR "inttoptr" (arg: ANY) => |op| op.results(ONE).is(Traits::PURE).syntax(CAST);
    /// Reads memory.
    LOAD "load" (address: POINTER) => |op| op.names_result("{0}_item").attrs(ACCESS_ATTRS).results(ONE).reads(0)
        .syntax("$address attr-dict : type($address) -> type(results)");
    /// Fills memory with a byte.
    MEMSET "intr.memset" (address: POINTER, byte: Constraint::INT, length: Constraint::INT) => |op| op.attrs(MEMSET_ATTRS);
    /// An address as an integer.
    PTRTOINT "ptrtoint" (arg: ANY) => |op| op.results(ONE).is(Traits::PURE).syntax(CAST);
    /// Writes memory.
    STORE "store" (value: ANY, address: POINTER) => |op| op.attrs(ACCESS_ATTRS)
        .syntax("$value, $address attr-dict : type($value), type($address)");
    /// The value whose bits are all zero.
    ZERO "mlir.zero" () => |op| op.results(ONE).is(Traits::PURE).syntax("attr-dict : type(results)");
}

/// The bits of `noWrapFlags`, in the order in which they are written.
const WRAP_FLAGS: [(&str, i64); 3] = [("inbounds", IN_BOUNDS), ("nusw", 2), ("nuw", 4)];
/// Stands in `rawConstantIndices` for the next operand.
const DYNAMIC_INDEX: i64 = i32::MIN as i64;

fn parse_gep(parser: &mut OpParser) -> Result<()> {
    let mut flags = 0;
    while let Some((_, bits)) = WRAP_FLAGS.iter().find(|(word, _)| parser.eat(word)) {
        flags |= bits;
        parser.eat("|");
    }
    let (mut operands, mut indices) = (vec![parser.value()?], Vec::new());
    parser.expect("[")?;
    while indices.is_empty() || parser.eat(",") {
        if parser.peek("%") {
            operands.push(parser.value()?);
            indices.push(DYNAMIC_INDEX.to_string());
        } else {
            let index = parser.attr()?.as_int().ok_or_else(|| parser.op_error("needs integers as indices"))?;
            indices.push(index.to_string());
        }
    }
    parser.expect("]")?;
    parser.attr_dict()?;
    [":", "("].into_iter().try_for_each(|token| parser.expect(token))?;
    parser.types_of(&operands)?;
    [")", "->"].into_iter().try_for_each(|token| parser.expect(token))?;
    let result = parser.ty()?;
    parser.expect(",")?;
    let element = parser.ty()?;
    parser.add_operands(&operands);
    parser.add_result(result);
    parser.set_attr("elem_type", element);
    parser.set_attr("noWrapFlags", Attr::int(flags, Type::I32));
    parser.set_attr("rawConstantIndices", Attr::opaque(format!("array<i32: {}>", indices.join(", "))));
    Ok(())
}

fn print_gep(printer: &mut Printer, op: Op) {
    let module = printer.module();
    let (mut flags, mut separator) = (module.int_attr(op, "noWrapFlags").unwrap_or(0), " ");
    for (word, bits) in WRAP_FLAGS {
        if flags & bits == bits {
            printer.write(format_args!("{separator}{word}"));
            (flags, separator) = (flags & !bits, "|");
        }
    }
    printer.write(" ");
    printer.value(module.operand(op, 0));
    let raw = module.attr(op, "rawConstantIndices").map(Attr::to_string).unwrap_or_default();
    let mut operands = module.operands(op)[1..].iter();
    for (position, index) in raw.trim_start_matches("array<i32:").trim_end_matches('>').split(',').enumerate() {
        printer.write(if position == 0 { "[" } else { ", " });
        match (index.trim().parse() == Ok(DYNAMIC_INDEX)).then(|| operands.next()).flatten() {
            Some(&operand) => printer.value(operand),
            None => printer.write(index.trim()),
        }
    }
    printer.write("]");
    printer.attr_dict(op, " ", &["elem_type", "noWrapFlags", "rawConstantIndices"]);
    printer.write(" : (");
    printer.types_of(module.operands(op));
    printer.write(") -> ");
    printer.types_of(module.results(op));
    module.attr(op, "elem_type").into_iter().for_each(|element| printer.write(format_args!(", {element}")));
}

/// LLVM aborts on a `$` in inline assembly that names none of the `count` results and operands.
pub fn check_references(code: &str, count: usize) -> Result<(), String> {
    for after in code.replace("$$", "").split('$').skip(1) {
        let digits = after.split(|letter: char| !letter.is_ascii_digit()).next().unwrap_or_default();
        if !digits.parse::<usize>().is_ok_and(|number| number < count) {
            return Err(format!(
                "'${digits}' names none of the {count} results and operands; write '$$' for a dollar sign"
            ));
        }
    }
    Ok(())
}
