//! `cf.switch`: its cases, text and canonical forms.

use keelback_ir::text::{OpParser, Printer, Separated};
use keelback_ir::{Attr, Match, Module, Op, Result, Rewriter, Type, decline};

use super::{SWITCH, br, edge};

/// A `dense<...>` vector of the flag's type, or absent if there are no cases.
pub(super) const CASE_VALUES: &str = "case_values";

/// The value of each case of a verified `cf.switch`, read as signed. Case `n` goes to successor `n + 1`.
pub fn case_values(module: &Module, op: Op) -> Vec<i128> {
    read_cases(module, op).unwrap_or_default()
}

fn signed(value: i128, ty: Type) -> i128 {
    let unused = 128u32.saturating_sub(ty.bits().unwrap_or(128));
    value << unused >> unused
}

/// MLIR writes a list, one value for all, or for a long list its bytes in hexadecimal.
fn read_cases(module: &Module, op: Op) -> Option<Vec<i128>> {
    let (ty, count) = (module.ty(module.operand(op, 0)), module.successors(op).len() - 1);
    let Some(attr) = module.attr(op, CASE_VALUES) else { return (count == 0).then(Vec::new) };
    let text = attr.to_string();
    let inside = text.strip_prefix("dense<")?.strip_suffix(&format!("> : vector<{count}x{ty}>"))?.trim();
    let number = |item: &str| match item.trim() {
        "true" => Some(1),
        "false" => Some(0),
        item => item.strip_prefix("0x").map_or_else(|| item.parse(), |hex| i128::from_str_radix(hex, 16)).ok(),
    };
    let values = if let Some(hex) = inside.strip_prefix("\"0x") {
        let size = Some(ty.bits()?.div_ceil(8) as usize).filter(|&size| size <= 16 && ty != Type::I1)?;
        let byte = |digits: &[u8]| u8::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok();
        let bytes: Vec<u8> = hex.strip_suffix('"')?.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
        bytes.chunks(size).map(|bytes| bytes.iter().rfold(0, |value, &byte| value << 8 | i128::from(byte))).collect()
    } else if let Some(list) = inside.strip_prefix('[') {
        list.strip_suffix(']')?.split(',').map(number).collect::<Option<_>>()?
    } else {
        vec![number(inside)?; count]
    };
    (values.len() == count).then(|| values.into_iter().map(|value| signed(value, ty)).collect())
}

fn cases_attr(values: &[i128], ty: Type) -> Option<Attr> {
    let literal = |&value: &i128| if ty == Type::I1 { (value != 0).to_string() } else { value.to_string() };
    let (list, count) = (Separated(values.iter().map(literal)), values.len());
    (count > 0).then(|| Attr::opaque(format!("dense<[{list}]> : vector<{count}x{ty}>")))
}

pub(super) fn verify(module: &Module, op: Op) -> Result<(), String> {
    let (ty, count) = (module.ty(module.operand(op, 0)), module.successors(op).len() - 1);
    read_cases(module, op).map(drop).ok_or_else(|| format!("needs '{CASE_VALUES}' with {count} values of type '{ty}'"))
}

pub(super) fn parse(parser: &mut OpParser) -> Result<()> {
    let flag = parser.value()?;
    parser.add_operands(&[flag]);
    parser.expect(":")?;
    let ty = parser.ty()?;
    parser.state_type(flag, ty)?;
    [",", "[", "default", ":"].into_iter().try_for_each(|token| parser.expect(token))?;
    parser.successor()?;
    let mut values = vec![];
    while parser.eat(",") {
        let value = parser.integer()?;
        if ty.bits().is_some_and(|bits| bits < 127 && !(-1 << (bits - 1)..1 << bits).contains(&value)) {
            return Err(parser.op_error(&format!("has the case {value}, which does not fit type '{ty}'")));
        }
        values.push(signed(value, ty));
        parser.expect(":")?;
        parser.successor()?;
    }
    parser.expect("]")?;
    cases_attr(&values, ty).into_iter().for_each(|cases| parser.set_attr(CASE_VALUES, cases));
    parser.attr_dict()
}

pub(super) fn print(printer: &mut Printer, op: Op) {
    let module = printer.module();
    printer.write(" ");
    printer.value(module.operand(op, 0));
    printer.write(format_args!(" : {}, [", module.ty(module.operand(op, 0))));
    printer.new_line(1);
    printer.write("default: ");
    printer.successor(op, 0);
    for (position, value) in (1..).zip(case_values(module, op)) {
        printer.write(",");
        printer.new_line(1);
        printer.write(format_args!("{value}: "));
        printer.successor(op, position);
    }
    printer.new_line(0);
    printer.write("]");
    printer.attr_dict(op, " ", &[CASE_VALUES]);
}

pub(super) fn on_constant(ir: &mut Rewriter, op: Op) -> Match {
    let flag = ir.constant_int(ir.operand(op, 0)).ok_or("the flag is not a constant")?;
    let case = case_values(ir, op).into_iter().position(|value| value == flag.into());
    let (target, passed) = edge(ir, op, case.map_or(0, |case| case + 1));
    br(ir, target, &passed);
    ir.replace(op, [])
}

/// A case is needless if it does what the default does, or an earlier one has its value.
pub(super) fn drop_default_cases(ir: &mut Rewriter, op: Op) -> Match {
    let (flag, default, mut seen) = (ir.operand(op, 0), edge(ir, op, 0), std::collections::HashSet::new());
    let cases = case_values(ir, op).into_iter().zip((1..).map(|position| edge(ir, op, position)));
    let (values, edges): (Vec<_>, Vec<_>) =
        cases.filter(|(value, edge)| seen.insert(*value) && *edge != default).unzip();
    if values.is_empty() {
        br(ir, default.0, &default.1);
    } else if values.len() + 1 < ir.successors(op).len() {
        let cases = cases_attr(&values, ir.ty(flag));
        let builder = ir.build(&SWITCH).operands([flag]).attrs_of(op).optional_attr(CASE_VALUES, cases);
        let all = [default].into_iter().chain(edges);
        all.fold(builder, |builder, (target, passed)| builder.successor(target, &passed)).create();
    } else {
        return decline("each case differs from the default");
    }
    ir.replace(op, [])
}
