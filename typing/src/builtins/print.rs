//! `print`.

use keelback_dialects::Scalar::{Bool, F64, I64};
use keelback_dialects::{Const, Ty, kern};
use keelback_ir::{Result, Value};

use super::{Builtins, Emitter, Val, refuse};

/// CUDA's `printf` takes no more.
const MOST_VALUES: usize = 32;

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("builtins.print(*items, sep=None, end=None)", |em, call| {
        let setting = |val: &Val, default| match val.as_const() {
            Some(Const::None) => Ok(String::from(default)),
            Some(Const::Str(text)) => Ok(text.to_string()),
            _ => refuse("'sep' and 'end' of print must be constant strings"),
        };
        let mut line = Line { em, format: String::new(), values: vec![] };
        line.items(&call[0].members(), &setting(&call[1], " ")?)?;
        line.text(&setting(&call[2], "\n")?);
        line.flush();
        Ok(Val::none())
    });
}

struct Line<'l, 'e, 'm> {
    em: &'l Emitter<'e, 'm>,
    format: String,
    values: Vec<Value>,
}

impl Line<'_, '_, '_> {
    fn flush(&mut self) {
        let (format, values) = (std::mem::take(&mut self.format), std::mem::take(&mut self.values));
        self.em.ir().build(&kern::PRINT).attr("format", format).operands(values).create();
    }

    fn text(&mut self, text: &str) {
        self.format += &text.replace('%', "%%").replace('\0', "\\x00");
    }

    fn value(&mut self, conversion: &str, value: Value) {
        if self.values.len() == MOST_VALUES {
            self.flush();
        }
        self.format += conversion;
        self.values.push(value);
    }

    fn items(&mut self, items: &[Val], separator: &str) -> Result<()> {
        for (position, item) in items.iter().enumerate() {
            self.text(if position == 0 { "" } else { separator });
            self.item(item)?;
        }
        Ok(())
    }

    fn item(&mut self, item: &Val) -> Result<()> {
        let em = self.em;
        match (item.scalar(), item.ty()) {
            (Some(Bool), _) => {
                let words = em.global(12, 1, Some(b"False\0True\0\0"[..].into()));
                let start = em.select(em.truth(item)?, em.i64(6), em.i64(0));
                self.value("%s", em.op(&kern::OFFSET, [words, start]));
            }
            (Some(scalar), _) if scalar.is_integer() => {
                self.value(if scalar.is_signed() { "%lld" } else { "%llu" }, em.to(item, I64)?);
            }
            (Some(scalar), _) if scalar.is_float() => self.value("%f", em.to(item, F64)?),
            (Some(_), _) => {
                for (before, part) in [("(", "real"), (" + ", "imag")] {
                    self.text(before);
                    self.item(&em.attribute(item, part)?)?;
                }
                self.text("j)");
            }
            (_, Ty::None) => self.text("None"),
            (_, Ty::Optional(_)) => return refuse("print cannot show a value that may be None; test it first"),
            _ if let Some(text) = item.as_str() => self.text(text),
            (_, Ty::Tuple(items) | Ty::NamedTuple(_, items)) => {
                self.text("(");
                self.items(&item.members(), ", ")?;
                self.text(if items.len() == 1 { ",)" } else { ")" });
            }
            (_, ty) => return refuse(format!("print cannot show {ty}")),
        }
        Ok(())
    }
}
