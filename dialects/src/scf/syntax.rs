//! The text of `scf`'s ops.

use keelback_ir::text::{Argument, OpParser, Printer, Separated};
use keelback_ir::{Attr, Op, Result, Type, Value};

use super::{UNSIGNED, YIELD, block, body, carried, inits};

/// `%a = %first, %b = %second)`
fn parse_assignments(parser: &mut OpParser) -> Result<(Vec<Argument>, Vec<Value>)> {
    let (mut arguments, mut values) = (vec![], vec![]);
    while !parser.eat(")") {
        if !values.is_empty() {
            parser.expect(",")?;
        }
        arguments.push(parser.untyped_argument()?);
        parser.expect("=")?;
        values.push(parser.value()?);
    }
    Ok((arguments, values))
}

fn give_types(parser: &mut OpParser, arguments: &mut [Argument], values: &[Value], types: &[Type]) -> Result<()> {
    if types.len() != values.len() {
        return Err(parser.op_error(&format!("carries {} values, but has {} types", values.len(), types.len())));
    }
    arguments.iter_mut().zip(types).for_each(|(argument, &ty)| argument.set_type(ty));
    values.iter().zip(types).try_for_each(|(&value, &ty)| parser.state_type(value, ty))
}

fn print_assignments(printer: &mut Printer, op: Op) {
    let module = printer.module();
    for (position, (&argument, &init)) in carried(module, op).iter().zip(inits(module, op)).enumerate() {
        printer.write(if position == 0 { "(" } else { ", " });
        printer.value(argument);
        printer.write(" = ");
        printer.value(init);
    }
    printer.write(")");
}

/// `-> (types)`, if that comes next.
fn parse_results(parser: &mut OpParser) -> Result<Vec<Type>> {
    let types = if parser.eat("->") { parser.result_types()? } else { vec![] };
    parser.set_results(&types);
    Ok(types)
}

fn print_results(printer: &mut Printer, op: Op) {
    let types = printer.module().types(printer.module().results(op));
    if !types.is_empty() {
        printer.write(format_args!(" -> ({})", Separated(&types)));
    }
}

pub(super) fn parse_for(parser: &mut OpParser) -> Result<()> {
    if parser.eat("unsigned") {
        parser.set_attr(UNSIGNED, Attr::Unit);
    }
    let mut variable = parser.untyped_argument()?;
    let mut bounds = vec![];
    for word in ["=", "to", "step"] {
        parser.expect(word)?;
        bounds.push(parser.value()?);
    }
    let (mut carried, mut inits) = (vec![], vec![]);
    if parser.eat("iter_args") {
        parser.expect("(")?;
        (carried, inits) = parse_assignments(parser)?;
    }
    parser.add_operands(&[&bounds[..], &inits].concat());
    let types = parse_results(parser)?;
    give_types(parser, &mut carried, &inits, &types)?;
    let ty = if parser.eat(":") { parser.ty()? } else { Type::Index };
    variable.set_type(ty);
    bounds.iter().try_for_each(|&bound| parser.state_type(bound, ty))?;
    parser.region_ending_in([variable].into_iter().chain(carried).collect(), &YIELD)?;
    parser.attr_dict()
}

pub(super) fn print_for(printer: &mut Printer, op: Op) {
    let module = printer.module();
    let variable = module.arguments(body(module, op))[0];
    printer.write(if module.attr(op, UNSIGNED).is_some() { " unsigned " } else { " " });
    printer.value(variable);
    for (word, &bound) in [" = ", " to ", " step "].into_iter().zip(module.operands(op)) {
        printer.write(word);
        printer.value(bound);
    }
    if !module.results(op).is_empty() {
        printer.write(" iter_args");
        print_assignments(printer, op);
        print_results(printer, op);
    }
    if module.ty(variable) != Type::Index {
        printer.write(format_args!(" : {}", module.ty(variable)));
    }
    printer.write(" ");
    printer.region_without_bare_end(module.regions(op)[0]);
    printer.attr_dict(op, " ", &[UNSIGNED]);
}

pub(super) fn parse_while(parser: &mut OpParser) -> Result<()> {
    let (mut carried, inits) = if parser.eat("(") { parse_assignments(parser)? } else { (vec![], vec![]) };
    parser.add_operands(&inits);
    parser.expect(":")?;
    let ty = parser.ty()?.as_function().ok_or_else(|| parser.op_error("expects a function type"))?;
    give_types(parser, &mut carried, &inits, &ty.inputs)?;
    parser.set_results(&ty.results);
    parser.region(carried)?;
    parser.expect("do")?;
    parser.region(vec![])?;
    if parser.eat("attributes") { parser.attr_dict() } else { Ok(()) }
}

pub(super) fn print_while(printer: &mut Printer, op: Op) {
    let module = printer.module();
    if !module.operands(op).is_empty() {
        printer.write(" ");
        print_assignments(printer, op);
    }
    let ty = Type::function(module.types(module.operands(op)), module.types(module.results(op)));
    printer.write(format_args!(" : {ty} "));
    printer.region(module.regions(op)[0], false);
    printer.write(" do ");
    printer.region(module.regions(op)[1], true);
    printer.attr_dict(op, " attributes ", &[]);
}

pub(super) fn parse_if(parser: &mut OpParser) -> Result<()> {
    let condition = parser.value()?;
    parser.add_operands(&[condition]);
    parser.state_type(condition, Type::I1)?;
    parse_results(parser)?;
    parser.region_ending_in(vec![], &YIELD)?;
    if parser.eat("else") {
        parser.region_ending_in(vec![], &YIELD)?;
    } else {
        parser.add_empty_region();
    }
    parser.attr_dict()
}

pub(super) fn print_if(printer: &mut Printer, op: Op) {
    let module = printer.module();
    printer.write(" ");
    printer.value(module.operand(op, 0));
    print_results(printer, op);
    printer.write(" ");
    printer.region_without_bare_end(module.regions(op)[0]);
    if block(module, op, 1).is_some() {
        printer.write(" else ");
        printer.region_without_bare_end(module.regions(op)[1]);
    }
    printer.attr_dict(op, " ", &[]);
}

pub(super) fn parse_condition(parser: &mut OpParser) -> Result<()> {
    parser.expect("(")?;
    let condition = parser.value()?;
    parser.state_type(condition, Type::I1)?;
    parser.expect(")")?;
    parser.attr_dict()?;
    let values = parser.values()?;
    parser.add_operands(&[&[condition], &values[..]].concat());
    parser.set_results(&[]);
    if !values.is_empty() {
        parser.expect(":")?;
        parser.types_of(&values)?;
    }
    Ok(())
}

pub(super) fn print_condition(printer: &mut Printer, op: Op) {
    let (&condition, values) = printer.module().operands(op).split_first().expect("it has a condition");
    printer.write("(");
    printer.value(condition);
    printer.write(")");
    printer.attr_dict(op, " ", &[]);
    if !values.is_empty() {
        printer.write(" ");
        printer.values(values);
        printer.write(" : ");
        printer.types_of(values);
    }
}
