//! Atomic operations. OpenCL has them for integers of 32 and 64 bits; the rest are loops around compare-and-swap.

use keelback_dialects::{Scalar, kern};
use keelback_ir::{Op, Result, Type};

use super::Translator;
use super::memory::memory_type;
use super::scalar::{c_type, integer_type, rounded, widened};
use super::space::Space;
use crate::c::{Expr, Precedence};

#[derive(Clone, Copy)]
struct Update<'a> {
    /// One of [`kern::ATOMIC_KINDS`], or `cmpxchg`.
    kind: &'a str,
    ty: Type,
    is_unsigned: bool,
}

impl Update<'_> {
    fn bits(self) -> u32 {
        self.ty.bits().unwrap_or(32)
    }

    fn c_type(self) -> &'static str {
        c_type(self.ty).filter(|_| self.ty.is_float()).unwrap_or(integer_type(self.bits(), self.is_unsigned))
    }

    /// The name of OpenCL's own function.
    fn builtin(self) -> Option<String> {
        let name = match self.kind {
            _ if self.ty.is_float() || self.bits() < 32 => return None,
            "inc" | "dec" => return None,
            "exchange" => "xchg",
            kind => kind.trim_start_matches("nan"),
        };
        Some(format!("{}_{name}", if self.bits() == 64 { "atom" } else { "atomic" }))
    }

    /// What is stored, in terms of `old`, `value` and `expected`.
    fn next(self) -> String {
        let [old, value] = ["old", "value"].map(|name| match self.ty.is_float() {
            true => widened(Expr::atom(name), self.ty),
            false => Expr::atom(name),
        });
        let order = if self.kind.ends_with("max") { ">" } else { "<" };
        let symbol = match self.kind {
            "exchange" => return "value".to_owned(),
            "cmpxchg" => return "old == expected ? value : old".to_owned(),
            "inc" => return "old >= value ? 0 : old + 1".to_owned(),
            "dec" => return "old == 0 || old > value ? value : old - 1".to_owned(),
            "nanmax" | "nanmin" if self.ty.is_float() => {
                return format!("{value} {order} {old} || isnan({old}) ? value : old");
            }
            "max" | "min" | "nanmax" | "nanmin" => return format!("{value} {order} {old} ? value : old"),
            "add" => "+",
            "sub" => "-",
            "and" => "&",
            "or" => "|",
            _ => "^",
        };
        let old = if self.ty.is_int() { old.cast(integer_type(self.bits(), true)) } else { old };
        rounded(old.binary(symbol, &value), self.ty, self.ty).to_string()
    }

    fn body(self, space: Space) -> String {
        let (c, next, own) = (self.c_type(), self.next(), integer_type(self.bits(), true));
        if space == Space::Private {
            return format!("{c} old = *place;\n*place = {next};\nreturn old;");
        }
        let (word, swap) = if self.bits() == 64 { ("ulong", "atom_cmpxchg") } else { ("uint", "atomic_cmpxchg") };
        let pointer = format!("volatile {}", space.pointer_to(word));
        let (find, read, write) = if self.bits() < 32 {
            let bytes = space.pointer_to("char");
            let find = format!(
                "uint shift = 8 * ((size_t)place & 3);\n{pointer}word = ({pointer})(({bytes})place - shift / 8);"
            );
            (find, "before >> shift".to_owned(), format!("before ^ (uint)({own})(old ^ next) << shift"))
        } else {
            (format!("{pointer}word = ({pointer})place;"), format!("as_{c}(before)"), format!("as_{word}(next)"))
        };
        format!(
            "{find}\n{word} seen = *word, before;\n{c} old;\ndo {{\n    before = seen;\n    old = {read};\n    \
             {c} next = {next};\n    seen = {swap}(word, before, {write});\n}} while (seen != before);\nreturn old;"
        )
    }
}

impl Translator<'_> {
    pub(super) fn atomic(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let (operands, result, is_raw) = (module.operands(op), module.result(op), module.def(op).dialect() == "llvm");
        let array = (!is_raw).then(|| kern::array_of(module, op));
        if array.is_some_and(|array| !array.aligned) {
            return Err(self.refuse(op, "atomic operations on unaligned memory"));
        }
        let place = if is_raw { self.place(operands[0]) } else { self.element(op) };
        let values = &operands[1 + array.map_or(0, |array| array.rank)..];
        let update = Update {
            kind: module.str_attr(op, "kind").unwrap_or("cmpxchg"),
            ty: module.ty(values[0]),
            is_unsigned: array.and_then(|array| array.dtype.as_scalar()).is_some_and(Scalar::is_unsigned),
        };
        if update.bits() == 64 {
            self.need("cl_khr_int64_base_atomics", op, "a 64-bit atomic operation");
            if update.builtin().is_some() && !["add", "sub", "exchange", "cmpxchg"].contains(&update.kind) {
                self.need("cl_khr_int64_extended_atomics", op, &format!("a 64-bit atomic {}", update.kind));
            }
        }
        let operand = |&value| if update.ty.is_int() { self.int(value, update.is_unsigned) } else { self.get(value) };
        let values: Vec<Expr> = values.iter().map(operand).collect();
        let old = self.reach(op, &place, &memory_type(update.ty, true), |this, space, target| {
            let (c, pointer) = (update.c_type(), format!("volatile {}", space.pointer_to(update.c_type())));
            let function = update.builtin().filter(|_| space != Space::Private).unwrap_or_else(|| {
                let expected = if values.len() == 2 { format!("{c} expected, ") } else { String::new() };
                let number = if update.ty.is_float() { update.ty.to_string() } else { c.to_owned() };
                let name = format!("kb_atomic_{}_{number}_{}", update.kind, space.name());
                this.function(name, c, &format!("{pointer}place, {expected}{c} value"), &update.body(space))
            });
            let address = Expr::new(Precedence::Prefix, format!("&{target}")).cast(&pointer);
            Expr::call(&function, [&address].into_iter().chain(&values))
        })?;
        self.finish_reading(op)?;
        if !is_raw {
            return self.keep(result, &old, op, true);
        }
        let name = self.names.variable("old", update.c_type());
        self.push(crate::c::Statement::Assign { name: name.clone(), value: old.to_string(), effect: true });
        let old = Expr::atom(name);
        self.values.insert(result, vec![old.clone(), old.compare(["==", "!="], &values[0])]);
        Ok(())
    }
}
