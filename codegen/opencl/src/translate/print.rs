//! `printf`, which in OpenCL C takes `%ld` for 64 bits, and only literals for `%s`.

use keelback_dialects::{arith, kern};
use keelback_ir::{Attr, Op, Result, Value};

use super::Translator;
use super::space::global_of;
use crate::c::{Expr, string_literal};

/// The most calls of `printf` that one call becomes, to choose among. Beyond it, a line is printed in parts.
const MOST_ALTERNATIVES: usize = 16;

#[derive(Clone)]
enum Argument {
    Plain(Expr),
    /// One of two texts, by a condition. `c ? "a" : "b"` is no literal, so each gets a call of its own.
    Choice(Expr, Box<[Argument; 2]>),
}

impl Argument {
    fn alternatives(&self) -> usize {
        match self {
            Argument::Plain(_) => 1,
            Argument::Choice(_, sides) => sides.iter().map(Argument::alternatives).sum(),
        }
    }
}

fn printf_call(arguments: &[Argument]) -> Expr {
    let mut plain = vec![];
    for (position, argument) in arguments.iter().enumerate() {
        match argument {
            Argument::Plain(expr) => plain.push(expr),
            Argument::Choice(condition, sides) => {
                let with = |side| printf_call(&[&arguments[..position], side, &arguments[position + 1..]].concat());
                return condition.choose(&with(&sides[..1]), &with(&sides[1..]));
            }
        }
    }
    Expr::call("printf", plain)
}

impl Translator<'_> {
    /// The text that lies `offset` bytes after a constant address, or a choice among such texts.
    fn literal_text(&mut self, address: Value, offset: usize) -> Option<Argument> {
        let module = self.module;
        // A select has already used its condition, so that may no longer be safe to work out again.
        let choose = |this: &mut Self, condition: Value, then: Expr, sides| {
            let condition = Some(this.values[&condition][0].clone()).filter(Expr::is_variable);
            Argument::Choice(condition.unwrap_or_else(|| this.get(address).binary("==", &then)), Box::new(sides))
        };
        if let Some(choice) = module.produced_by(address, &arith::SELECT) {
            let [condition, then, otherwise] = module.first_operands(choice);
            let (sides, then) =
                ([self.literal_text(then, offset)?, self.literal_text(otherwise, offset)?], self.get(then));
            return Some(choose(self, condition, then, sides));
        }
        if let Some(step) = module.produced_by(address, &kern::OFFSET) {
            let [base, distance] = module.first_operands(step);
            let mut text_at = |distance| {
                self.literal_text(base, offset.checked_add(usize::try_from(module.constant_int(distance)?).ok()?)?)
            };
            let Some(choice) = module.produced_by(distance, &arith::SELECT) else { return text_at(distance) };
            let [condition, then, otherwise] = module.first_operands(choice);
            let (sides, then) = ([text_at(then)?, text_at(otherwise)?], self.get(base).binary("+", &self.get(then)));
            return Some(choose(self, condition, then, sides));
        }
        let global = global_of(module, module.produced_by(address, &kern::ADDRESS_OF)?)?;
        let bytes = module.attr(global, "bytes").and_then(Attr::as_bytes)?.get(offset..)?;
        Some(Argument::Plain(Expr::atom(string_literal(bytes.split(|&byte| byte == 0).next()?))))
    }

    fn printf(&mut self, op: Op, format: &mut Vec<u8>, arguments: &mut Vec<Argument>) -> Result<()> {
        arguments.insert(0, Argument::Plain(Expr::atom(string_literal(&std::mem::take(format)))));
        self.act(op, printf_call(&std::mem::take(arguments)))
    }

    pub(super) fn print(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        self.finish_reading(op)?;
        let mut rest = module.attr(op, "format").and_then(Attr::as_bytes).unwrap_or_default();
        let (mut format, mut arguments, mut operands) = (vec![], vec![], module.operands(op).iter().copied());
        while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
            let length = rest[start + 1..].iter().position(|byte| b"%diuxXfFeEgGs".contains(byte));
            let end = start + 2 + length.ok_or_else(|| self.refuse(op, "this format"))?;
            let directive = String::from_utf8_lossy(&rest[start..end]).replace("ll", "l");
            format.extend(&rest[..start]);
            rest = &rest[end..];
            if directive != "%%" {
                let operand = operands.next().ok_or_else(|| self.refuse(op, "this format"))?;
                let known = match directive.chars().last() {
                    Some('s') => self.literal_text(operand, 0),
                    Some(kind @ ('d' | 'i' | 'u' | 'x' | 'X')) if module.ty(operand).bits() >= Some(32) => {
                        Some(Argument::Plain(self.int(operand, !"di".contains(kind))))
                    }
                    _ => Some(Argument::Plain(self.get(operand))),
                };
                let Some(argument) = known else {
                    self.printf(op, &mut format, &mut arguments)?;
                    self.print_characters(op, operand)?;
                    continue;
                };
                if arguments.iter().chain([&argument]).map(Argument::alternatives).product::<usize>()
                    > MOST_ALTERNATIVES
                {
                    self.printf(op, &mut format, &mut arguments)?;
                }
                arguments.push(argument);
            }
            format.extend(directive.bytes());
        }
        format.extend(rest);
        self.printf(op, &mut format, &mut arguments)
    }

    fn print_characters(&mut self, op: Op, address: Value) -> Result<()> {
        let space =
            self.spaces.only(address).ok_or_else(|| self.refuse(op, "printing text from several kinds of memory"))?;
        let (name, parameter) = (format!("kb_print_{}", space.name()), format!("{}text", space.pointer_to("char")));
        let function = self.function(name, "void", &parameter, "while (*text) printf(\"%c\", *text++);");
        let text = self.get(address);
        self.act(op, Expr::call(&function, [text]))
    }
}
