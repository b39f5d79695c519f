//! Arithmetic.
//!
//! Integers are held as signed. Half-precision floats are held as their bits and computed as `float`, since most
//! devices have no `half` arithmetic; that rounds exactly as the narrow operation would.

use keelback_dialects::arith;
use keelback_ir::{Attr, FloatKind, Op, Result, Type, Value};

use super::Translator;
use crate::c::{Expr, Precedence};

pub(super) fn c_type(ty: Type) -> Option<&'static str> {
    Some(match ty {
        Type::I1 => "bool",
        Type::I8 => "char",
        Type::I16 => "short",
        Type::I32 => "int",
        Type::I64 | Type::Index => "long",
        Type::F16 | Type::BF16 => "ushort",
        Type::F32 => "float",
        Type::F64 => "double",
        _ => return None,
    })
}

pub(super) fn integer_type(bits: u32, is_unsigned: bool) -> &'static str {
    let names = [["char", "uchar"], ["short", "ushort"], ["int", "uint"], ["long", "ulong"]];
    names[bits.clamp(8, 64).ilog2() as usize - 3][usize::from(is_unsigned)]
}

fn bits(ty: Type) -> u32 {
    ty.bits().unwrap_or(64)
}

fn literal(text: String) -> Expr {
    Expr::new(if text.starts_with('-') { Precedence::Prefix } else { Precedence::Atom }, text)
}

fn constant(number: &Attr) -> Option<Expr> {
    Some(match *number {
        Attr::Int(value, Type::I1) => Expr::atom((value != 0).to_string()),
        Attr::Int(i64::MIN, _) => Expr::atom("LONG_MIN"),
        Attr::Int(value, Type::I32) if value == i32::MIN.into() => Expr::atom("INT_MIN"),
        Attr::Int(value, ty) if bits(ty) == 64 => literal(format!("{value}L")),
        Attr::Int(value, Type::I32) => literal(value.to_string()),
        Attr::Int(value, ty) => literal(value.to_string()).cast(c_type(ty)?),
        Attr::Float(bits, kind) => match (kind, kind.decode(bits)) {
            (FloatKind::F32, value) if value.is_finite() => literal(format!("{:?}f", value as f32)),
            (FloatKind::F64, value) if value.is_finite() => literal(format!("{value:?}")),
            (FloatKind::F32, _) => Expr::atom(format!("as_float({bits:#x}U)")),
            (FloatKind::F64, _) => Expr::atom(format!("as_double({bits:#x}UL)")),
            _ => Expr::atom(format!("{bits:#x}")).cast("ushort"),
        },
        _ => return None,
    })
}

/// An integer expression of any signedness, and of at least the width of `ty`, as a value of `ty`.
fn integer(expr: Expr, ty: Type, is_unsigned: bool) -> Expr {
    match bits(ty) {
        1 => expr.binary("&", &Expr::atom("1")),
        narrow @ (8 | 16) => expr.cast(integer_type(narrow, false)),
        _ => expr.unsigned(is_unsigned),
    }
}

/// A `float` or `double` expression, which is of type `from`, rounded to `to`.
pub(super) fn rounded(expr: Expr, from: Type, to: Type) -> Expr {
    match to {
        Type::F16 | Type::BF16 if from == Type::F64 => rounded(Expr::call("kb_round_to_odd", [expr]), Type::F32, to),
        Type::F16 | Type::BF16 => Expr::call(&format!("kb_to_{to}"), [expr]),
        Type::F64 if from != to => expr.cast("double"),
        Type::F32 if from == Type::F64 => expr.cast("float"),
        _ => expr,
    }
}

/// A float of any type as a `float` or `double`.
pub(super) fn widened(expr: Expr, ty: Type) -> Expr {
    if bits(ty) == 16 { Expr::call(&format!("kb_from_{ty}"), [expr]) } else { expr }
}

impl Translator<'_> {
    /// An integer operand, with exactly the C type of that signedness.
    pub(super) fn int(&mut self, value: Value, is_unsigned: bool) -> Expr {
        let (expr, width) = (self.get(value), bits(self.module.ty(value)));
        match (width, self.module.constant(value).and_then(Attr::as_unsigned)) {
            (1, _) if is_unsigned => expr.cast("uchar"),
            (1, _) => expr.cast("char").prefixed("-").cast("char"),
            _ if expr.is_unsigned == is_unsigned => expr,
            (32, Some(number)) => Expr::atom(format!("{number}U")).unsigned(true),
            (64, Some(number)) => Expr::atom(format!("{number}UL")).unsigned(true),
            _ => expr.cast(integer_type(width, is_unsigned)),
        }
    }

    fn float(&mut self, value: Value) -> Expr {
        widened(self.get(value), self.module.ty(value))
    }

    /// An operand as it may stand beside another of its type.
    fn plain(&mut self, value: Value) -> Expr {
        let ty = self.module.ty(value);
        if ty.is_int() && bits(ty) >= 32 { self.int(value, false) } else { self.get(value) }
    }

    /// `None` if the op is not arithmetic.
    pub(super) fn scalar_op(&mut self, op: Op) -> Result<Option<Expr>> {
        let module = self.module;
        let (&[result], operands) = (module.results(op), module.operands(op)) else { return Ok(None) };
        operands.iter().chain([&result]).try_for_each(|&value| self.c_type(value, op).map(drop))?;
        let (ty, name) = (module.ty(result), module.def(op).name);
        let short = name.strip_prefix("arith.").or(name.strip_prefix("math.")).unwrap_or(name);
        Ok(match (short, operands) {
            ("constant", _) => module.attr(op, "value").and_then(constant),
            ("select", &[condition, then, otherwise]) => {
                let [then, otherwise] = [then, otherwise].map(|side| {
                    let expr = self.plain(side);
                    self.convert_pointer(&expr, side, result)
                });
                let chosen = self.get(condition).choose(&then, &otherwise);
                // C has promoted both sides, and a built-in function would no longer know which width is meant.
                Some(if matches!(ty, Type::I8 | Type::I16) { integer(chosen, ty, false) } else { chosen })
            }
            ("cmpi", &[left, right]) => Some(self.compare_integers(arith::predicate(module, op), left, right)),
            ("cmpf", &[left, right]) => Some(self.compare_floats(arith::predicate(module, op), left, right)),
            ("kern.to_int", &[value]) => Some(self.saturate(value, ty, module.attr(op, "unsigned").is_some())),
            (_, &[value]) if module.ty(value) != ty => self.convert(short, value, ty),
            (_, [_, ..]) if ty.is_int() => self.integer_op(op, short, ty),
            (_, [_, ..]) if ty.is_float() => self.float_op(op, short, ty),
            _ => None,
        })
    }

    fn integer_op(&mut self, op: Op, name: &str, ty: Type) -> Option<Expr> {
        let operands = self.module.operands(op);
        let (left, right) = (operands[0], operands[operands.len() - 1]);
        let symbol = match name.trim_end_matches("si").trim_end_matches("ui") {
            _ if name == "absi" => name,
            "addi" => "+",
            "subi" => "-",
            "muli" => "*",
            "div" => "/",
            "rem" => "%",
            "shli" => "<<",
            "shr" => ">>",
            "andi" => "&",
            "ori" => "|",
            "xori" => "^",
            other => other,
        };
        let is_unsigned = name.ends_with("ui");
        Some(match symbol {
            "^" if ty == Type::I1 && self.module.constant_int(right).is_some_and(|it| it != 0) => self.get(left).not(),
            "&" | "|" | "^" if ty == Type::I1 => self.get(left).binary(symbol, &self.get(right)),
            "+" | "-" | "*" | "&" | "|" | "^" => {
                let flags = self.module.attr(op, "overflowFlags").map(Attr::to_string).unwrap_or_default();
                let wraps = "+-*".contains(symbol) && bits(ty) >= 32 && !flags.contains("nsw");
                let right = self.get(right);
                let left = if wraps && !right.is_unsigned { self.int(left, true) } else { self.get(left) };
                integer(left.binary(symbol, &right), ty, left.is_unsigned || right.is_unsigned)
            }
            "<<" => integer(self.int(left, true).binary(symbol, &self.get(right)), ty, true),
            ">>" => integer(self.int(left, is_unsigned).binary(symbol, &self.get(right)), ty, is_unsigned),
            "/" | "%" => {
                integer(self.int(left, is_unsigned).binary(symbol, &self.int(right, is_unsigned)), ty, is_unsigned)
            }
            "max" | "min" => {
                integer(Expr::call(symbol, [left, right].map(|side| self.int(side, is_unsigned))), ty, is_unsigned)
            }
            "floordiv" | "ceildiv" => {
                let (c, sign) =
                    (integer_type(bits(ty), is_unsigned), if symbol == "ceildiv" { ["+", "=="] } else { ["-", "!="] });
                let [step, signs] = sign;
                let body = format!("return a / b {step} (a % b != 0 && (a < 0) {signs} (b < 0));");
                let function = self.function(format!("kb_{symbol}_{c}"), c, &format!("{c} a, {c} b"), &body);
                integer(Expr::call(&function, [left, right].map(|side| self.int(side, is_unsigned))), ty, is_unsigned)
            }
            "absi" => integer(Expr::call("abs", [self.int(left, false)]), ty, true),
            "ctpop" => integer(Expr::call("popcount", [self.int(left, true)]), ty, true),
            "ctlz" if ty != Type::I1 => integer(Expr::call("clz", [self.int(left, true)]), ty, true),
            "cttz" if ty != Type::I1 => {
                let c = integer_type(bits(ty), true);
                let body = format!("return popcount(({c})(~x & (x - 1)));");
                let function = self.function(format!("kb_trailing_zeros_{c}"), c, &format!("{c} x"), &body);
                integer(Expr::call(&function, [self.get(left)]), ty, true)
            }
            _ => return None,
        })
    }

    fn compare_integers(&mut self, predicate: &str, left: Value, right: Value) -> Expr {
        let symbols = match &predicate[predicate.len() - 2..] {
            "eq" => return self.get(left).compare(["==", "!="], &self.get(right)),
            "ne" => return self.get(left).compare(["!=", "=="], &self.get(right)),
            "lt" => ["<", ">="],
            "le" => ["<=", ">"],
            "gt" => [">", "<="],
            _ => [">=", "<"],
        };
        let is_unsigned = predicate.starts_with('u');
        self.int(left, is_unsigned).compare(symbols, &self.int(right, is_unsigned))
    }

    fn compare_floats(&mut self, predicate: &str, left: Value, right: Value) -> Expr {
        let (left, right) = (self.float(left), self.float(right));
        let test = |symbol| left.binary(symbol, &right);
        match predicate {
            "oeq" => left.compare(["==", "!="], &right),
            "une" => left.compare(["!=", "=="], &right),
            "ogt" => test(">"),
            "oge" => test(">="),
            "olt" => test("<"),
            "ole" => test("<="),
            "ugt" => test("<=").not(),
            "uge" => test("<").not(),
            "ult" => test(">=").not(),
            "ule" => test(">").not(),
            "one" => Expr::call("islessgreater", [left, right]),
            "ueq" => Expr::call("islessgreater", [left, right]).not(),
            "ord" => Expr::call("isordered", [left, right]),
            "uno" => Expr::call("isunordered", [left, right]),
            constant => Expr::atom(constant),
        }
    }

    fn convert(&mut self, name: &str, value: Value, to: Type) -> Option<Expr> {
        let (from, c) = (self.module.ty(value), c_type(to)?);
        Some(match name {
            "extui" if from == Type::I1 => self.get(value).cast(c),
            "extsi" | "extui" => self.int(value, name == "extui").relabel(c),
            "index_cast" => self.int(value, false).cast(c),
            "trunci" if to == Type::I1 => self.get(value).binary("&", &Expr::atom("1")).cast("int"),
            "trunci" => self.get(value).cast(c),
            "extf" | "truncf" => rounded(self.float(value), from, to),
            // Only bfloat16 has the range to tell a wide integer from its nearest float.
            "sitofp" | "uitofp" if to == Type::BF16 && bits(from) > 16 => {
                self.need("cl_khr_fp64", self.module.users(value).next()?, "converting a wide integer to bfloat16");
                rounded(self.int(value, name == "uitofp").cast("double"), Type::F64, to)
            }
            "sitofp" | "uitofp" if bits(to) == 16 => {
                rounded(self.int(value, name == "uitofp").cast("float"), Type::F32, to)
            }
            "sitofp" | "uitofp" => self.int(value, name == "uitofp").cast(c),
            "fptosi" | "fptoui" => {
                integer(self.float(value).cast(integer_type(bits(to), name == "fptoui")), to, name == "fptoui")
            }
            "bitcast" if bits(to) == 16 => self.get(value).cast(c),
            "bitcast" => Expr::call(&format!("as_{c}"), [self.get(value)]),
            "isnan" | "isinf" | "isfinite" => Expr::call(name, [self.float(value)]),
            _ => return None,
        })
    }

    /// Rounds towards zero, to the nearest integer that `to` has. NaN gives 0.
    fn saturate(&mut self, value: Value, to: Type, is_unsigned: bool) -> Expr {
        let from = if self.module.ty(value) == Type::F64 { "double" } else { "float" };
        let function = self.saturating_conversion(from, bits(to), is_unsigned);
        integer(Expr::call(&function, [self.float(value)]), to, is_unsigned)
    }

    /// Drivers' own `convert_T_sat` are wrong for NaN and at the ends of the range.
    pub(super) fn saturating_conversion(&mut self, from: &str, width: u32, is_unsigned: bool) -> String {
        let (c, limit) = (integer_type(width, is_unsigned), width - u32::from(!is_unsigned));
        let upper = c.to_uppercase().replace("SHORT", "SHRT");
        let (low, least) =
            if is_unsigned { ("0".into(), "0".into()) } else { (format!("-0x1p{limit}f"), format!("{upper}_MIN")) };
        let body = format!("return x >= 0x1p{limit}f ? {upper}_MAX : x > {low} ? ({c})x : isnan(x) ? 0 : {least};");
        self.function(format!("kb_{from}_to_{c}"), c, &format!("{from} x"), &body)
    }

    fn float_op(&mut self, op: Op, name: &str, ty: Type) -> Option<Expr> {
        let operands: Vec<Expr> = self.module.operands(op).iter().map(|&operand| self.float(operand)).collect();
        let flags = self.module.attr(op, "fastmath").map(Attr::to_string).unwrap_or_default();
        let flags = flags.split_once('<').unwrap_or_default().1;
        self.contracts &= name != "mulf" || flags.contains("contract") || flags.contains("fast");
        let c = if ty == Type::F64 { "double" } else { "float" };
        let exact = match name {
            "addf" => operands[0].binary("+", &operands[1]),
            "subf" => operands[0].binary("-", &operands[1]),
            "mulf" => operands[0].binary("*", &operands[1]),
            "divf" => operands[0].binary("/", &operands[1]),
            "negf" => operands[0].prefixed("-"),
            // OpenCL's `fmin` and `fmax` give either of two zeros.
            "maximumf" | "minimumf" | "maxnumf" | "minnumf" => {
                let (order, first_wins) =
                    if name.starts_with("max") { (">", "signbit(b)") } else { ("<", "signbit(a)") };
                let nan = if name.ends_with("numf") { "b" } else { "a" };
                let body = format!("return isnan({nan}) || a {order} b || (a == b && {first_wins}) ? a : b;");
                let helper = format!("kb_{}_{c}", name.trim_end_matches('f'));
                Expr::call(&self.function(helper, c, &format!("{c} a, {c} b"), &body), operands)
            }
            "fma" if bits(ty) == 16 => {
                self.need("cl_khr_fp64", op, "a half-precision fma");
                return Some(rounded(Expr::call("fma", operands.iter().map(|it| it.cast("double"))), Type::F64, ty));
            }
            "remf" => Expr::call("fmod", operands),
            "absf" => Expr::call("fabs", operands),
            "roundeven" => Expr::call("rint", operands),
            "powf" => Expr::call("pow", operands),
            // The rest of the math dialect has OpenCL's names.
            _ if self.module.def(op).dialect() == "math" && self.module.def(op).registered => {
                Expr::call(name, operands)
            }
            _ => return None,
        };
        Some(rounded(exact, ty, ty))
    }
}
