//! Upstream's `func` dialect.

use keelback_ir::text::{OpParser, Printer, Separated};
use keelback_ir::{Attr, AttrDef, AttrKind, Block, Constraint, FunctionType, Module, Op, Result, Results, Rewriter};
use keelback_ir::{Traits, Type, Value};

use crate::gpu;

const VISIBILITIES: &[&str] = &["private", "public", "nested"];
const FUNC_ATTRS: &[AttrDef] = &[
    AttrDef::new("sym_name", AttrKind::Str),
    AttrDef::new("function_type", AttrKind::Type),
    AttrDef::new("sym_visibility", AttrKind::Word(VISIBILITIES)).optional(),
    AttrDef::new("arg_attrs", AttrKind::Array).optional(),
    AttrDef::new("res_attrs", AttrKind::Array).optional(),
];
const CALL_ATTRS: &[AttrDef] = &[AttrDef::new("callee", AttrKind::Symbol)];

keelback_ir::dialect! {
    /// Functions and calls, as in MLIR.
    "func";
    /// A function, or without a body the declaration of one.
    FUNC "func" () => |op| op
        .attrs(FUNC_ATTRS).regions(1).is(Traits::ISOLATED.union(Traits::SYMBOL).union(Traits::FUNCTION))
        .custom_syntax(parse_func, print_func).verifier(verify_func);
    /// Returns from a function.
    RETURN "return" (values: Constraint::ANY.many()) => |op| op
        .is(Traits::TERMINATOR.union(Traits::RETURN))
        .syntax("attr-dict {?$values : type($values)}").verifier(verify_return);
    /// Calls a function by name.
    CALL "call" (arguments: Constraint::ANY.many()) => |op| op.names_result("{callee}")
        .attrs(CALL_ATTRS).results(Results::Given(Constraint::ANY.many())).is(Traits::CALL)
        .syntax("$callee($arguments) attr-dict : signature").verifier(verify_call);
}

/// Makes a private function without a body.
pub fn declare(rewriter: &mut Rewriter, name: &str, inputs: &[Type], results: &[Type]) -> Op {
    let builder = rewriter.build(&FUNC).attr("sym_name", name).attr("function_type", Type::function(inputs, results));
    builder.attr("sym_visibility", "private").create()
}

/// Gives a function its entry block, with an argument for each input.
pub fn add_entry_block(rewriter: &mut Rewriter, function: Op) -> Block {
    rewriter.append_block(rewriter.regions(function)[0], &type_of(rewriter, function).inputs)
}

pub fn call(rewriter: &mut Rewriter, function: Op, arguments: &[Value]) -> Op {
    let (callee, results) = (Attr::symbol(name_of(rewriter, function)), &type_of(rewriter, function).results);
    rewriter.build(&CALL).attr("callee", callee).operands(arguments).results(results).create()
}

pub fn ret(rewriter: &mut Rewriter, values: &[Value]) -> Op {
    rewriter.build(&RETURN).operands(values).create()
}

pub fn name_of(module: &Module, function: Op) -> &str {
    module.symbol_name(function).unwrap_or_default()
}

/// The type of a function that has passed the verifier.
pub fn type_of(module: &Module, function: Op) -> &'static FunctionType {
    stated_type(module, function).expect("a function has a type")
}

fn stated_type(module: &Module, function: Op) -> Option<&'static FunctionType> {
    module.attr(function, "function_type")?.as_type()?.as_function()
}

/// Whether nothing outside the module can refer to the symbol.
pub fn is_private(module: &Module, symbol: Op) -> bool {
    module.str_attr(symbol, "sym_visibility") == Some("private")
}

/// The function that a call names.
pub fn callee(module: &Module, call: Op) -> Option<Op> {
    module.symbol(call, module.str_attr(call, "callee")?)
}

/// Items up to a closing parenthesis, each with an optional dictionary that is gathered into the attribute `name`.
fn parse_decorated<T>(
    parser: &mut OpParser,
    name: &'static str,
    mut item: impl FnMut(&mut OpParser) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut items, mut dictionaries, none) = (vec![], vec![], Attr::dict([]));
    while !parser.eat(")") {
        if !items.is_empty() {
            parser.expect(",")?;
        }
        items.push(item(parser)?);
        dictionaries.push(if parser.peek("{") { parser.attr()? } else { none.clone() });
        parser.skip_loc()?;
    }
    if dictionaries.iter().any(|dictionary| *dictionary != none) {
        parser.set_attr(name, Attr::array(dictionaries));
    }
    Ok(items)
}

pub(crate) fn parse_func(parser: &mut OpParser) -> Result<()> {
    if let Some(visibility) = VISIBILITIES.iter().find(|word| parser.eat(word)) {
        parser.set_attr("sym_visibility", *visibility);
    }
    let name = parser.symbol()?;
    parser.set_attr("sym_name", name);
    parser.expect("(")?;
    let (mut arguments, named) = (vec![], parser.peek("%"));
    let inputs = parse_decorated(parser, "arg_attrs", |parser| {
        if named { Ok(arguments.push_mut(parser.argument()?).ty()) } else { parser.ty() }
    })?;
    let results = match parser.eat("->") {
        true if parser.eat("(") => parse_decorated(parser, "res_attrs", |parser| parser.ty())?,
        true => vec![parser.ty()?],
        false => vec![],
    };
    parser.set_attr("function_type", Type::function(inputs, results));
    if parser.eat("kernel") {
        parser.set_attr(gpu::KERNEL, Attr::Unit);
    }
    if parser.eat("attributes") {
        parser.attr_dict()?;
    }
    if parser.peek("{") && !parser.peek("{-#") {
        return parser.region(arguments);
    }
    parser.add_empty_region();
    Ok(())
}

pub(crate) fn print_func(printer: &mut Printer, op: Op) {
    let module = printer.module();
    let (ty, entry) = (type_of(module, op), module.entry_block(op));
    let dictionary = |name, position: usize| {
        module.attr(op, name)?.as_array()?.get(position).filter(|dictionary| **dictionary != Attr::dict([]))
    };
    let decorate = |printer: &mut Printer, name, position: usize| {
        if let Some(dictionary) = dictionary(name, position) {
            printer.write(format_args!(" {dictionary}"));
        }
    };
    if let Some(visibility) = module.str_attr(op, "sym_visibility") {
        printer.write(format_args!(" {visibility}"));
    }
    printer.write(format_args!(" {}(", Attr::symbol(name_of(module, op))));
    for (position, input) in ty.inputs.iter().enumerate() {
        printer.write(if position == 0 { "" } else { ", " });
        match entry {
            Some(entry) => printer.argument(module.arguments(entry)[position]),
            None => printer.write(input),
        }
        decorate(printer, "arg_attrs", position);
    }
    printer.write(")");
    match ty.results[..] {
        [] => {}
        [only] if only.as_function().is_none() && dictionary("res_attrs", 0).is_none() => {
            printer.write(format_args!(" -> {only}"))
        }
        _ => {
            for (position, result) in ty.results.iter().enumerate() {
                printer.write(format_args!("{}{result}", if position == 0 { " -> (" } else { ", " }));
                decorate(printer, "res_attrs", position);
            }
            printer.write(")");
        }
    }
    if module.attr(op, gpu::KERNEL).is_some() {
        printer.write(" kernel");
    }
    let mut shown = vec!["sym_name", "function_type", "sym_visibility", "arg_attrs", "res_attrs", gpu::KERNEL];
    // MLIR counts these from the syntax of a `gpu.func`, and refuses to be told again.
    shown.extend(module.is(op, &gpu::FUNC).then_some("workgroup_attributions"));
    printer.attr_dict(op, " attributes ", &shown);
    if entry.is_some() {
        printer.write(" ");
        printer.region(module.regions(op)[0], false);
    }
}

fn same_types(module: &Module, values: &[Value], expected: &[Type], what: &str, whose: &str) -> Result<(), String> {
    if values.iter().map(|&value| module.ty(value)).eq(expected.iter().copied()) {
        return Ok(());
    }
    Err(format!("has {what} ({}), but {whose} ({})", Separated(module.types(values)), Separated(expected)))
}

pub(crate) fn verify_func(module: &Module, op: Op) -> Result<(), String> {
    let ty = stated_type(module, op).ok_or("attribute 'function_type' must be a function type")?;
    for (name, count) in [("arg_attrs", ty.inputs.len()), ("res_attrs", ty.results.len())] {
        let fits = |all: &[Attr]| all.len() == count && all.iter().all(|each| matches!(each, Attr::Dict(_)));
        if !module.attr(op, name).and_then(Attr::as_array).is_none_or(fits) {
            return Err(format!("attribute '{name}' must hold {count} dictionaries"));
        }
    }
    match module.entry_block(op) {
        Some(entry) => {
            same_types(module, module.arguments(entry), &ty.inputs, "entry block arguments", "its type has inputs")
        }
        None if module.str_attr(op, "sym_visibility").is_some_and(|visibility| visibility != "public") => Ok(()),
        None => Err("symbol declaration cannot have public visibility".into()),
    }
}

fn verify_return(module: &Module, op: Op) -> Result<(), String> {
    let function = module.parent_op(op).filter(|&parent| module.is(parent, &FUNC));
    let ty = function.and_then(|function| stated_type(module, function)).ok_or("expects parent op 'func.func'")?;
    same_types(module, module.operands(op), &ty.results, "operands", "the enclosing function returns")
}

fn verify_call(module: &Module, op: Op) -> Result<(), String> {
    let name = module.str_attr(op, "callee").unwrap_or_default();
    let ty = callee(module, op).and_then(|function| stated_type(module, function));
    // An op that is not declared may be a table of symbols, in which we cannot look.
    if ty.is_none() && module.ancestors(op).any(|outer| !module.def(outer).registered) {
        return Ok(());
    }
    let ty = ty.ok_or_else(|| format!("'{name}' does not reference a valid function"))?;
    same_types(module, module.operands(op), &ty.inputs, "operands", "the callee takes")?;
    same_types(module, module.results(op), &ty.results, "results", "the callee returns")
}
