//! An SMT-LIB script under construction.

use std::fmt::Write;

use keelback_ir::{Attr, Formula, Range, Term, Type, Value};
use rustc_hash::FxHashMap;

pub(super) const FALSE: &str = "false";

/// The types that a query is asked in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    Full,
    /// An `i64` has so many bits, narrower integers fewer, and every float is an `f16`.
    Narrow(u32),
}

impl Width {
    pub(super) fn of(self, ty: Type) -> Type {
        let Width::Narrow(widest) = self else { return ty };
        match ty.bits().unwrap_or(64) {
            _ if ty.is_float() => Type::F16,
            64 => Type::Int(widest),
            bits => Type::Int(bits.min(widest - widest / 8 * (7 - bits.ilog2()))),
        }
    }

    /// The bits of the constant that plays the same part, if there is one.
    fn constant(self, attr: &Attr) -> Option<i128> {
        match *attr {
            Attr::Int(value, _) if self == Width::Full => Some(value.into()),
            Attr::Float(bits, _) if self == Width::Full => Some(bits.into()),
            Attr::Int(value, ty) => {
                let (wide, narrow) = (Range::of_type(ty), Range::of_type(self.of(ty)));
                let sign_bit = |ty: Type| ty.bits().map_or(0, |bits| i64::from(bits) - 1);
                let limits =
                    [(wide.least, narrow.least), (wide.most, narrow.most), (sign_bit(ty), sign_bit(self.of(ty)))];
                let limit = limits.into_iter().find(|limit| limit.0 == value).map(|limit| limit.1);
                limit.or(narrow.contains(value).then_some(value)).map(i128::from)
            }
            Attr::Float(bits, kind) => {
                let (value, half) = (kind.decode(bits), keelback_ir::FloatKind::F16);
                (value.is_nan() || half.decode(half.encode(value)) == value).then(|| half.encode(value).into())
            }
            _ => None,
        }
    }
}

/// A value that the solver may choose.
pub(super) struct Input {
    pub(super) value: Value,
    /// Whether only the module after the rewrite has it.
    pub(super) is_new: bool,
    pub(super) term: Term,
    pub(super) range: Option<Range>,
}

pub(super) struct Script {
    pub(super) width: Width,
    pub(super) text: String,
    pub(super) inputs: Vec<Input>,
    /// Equal expressions get one name, so that both sides of a rewrite share what they have in common.
    names: FxHashMap<String, String>,
    constants: usize,
}

/// `(or ...)`, which is left out where it is evident.
pub(super) fn any(conditions: impl IntoIterator<Item = String>) -> String {
    let mut open: Vec<String> = conditions.into_iter().filter(|it| it != FALSE).collect();
    open.dedup();
    if open.len() > 1 { format!("(or {})", open.join(" ")) } else { open.pop().unwrap_or_else(|| FALSE.to_owned()) }
}

pub(super) fn lies_in(term: &Term, range: Range) -> String {
    let all = Range::of_type(term.ty);
    let [least, most] = [range.least, range.most].map(|bound| term.int(bound.clamp(all.least, all.most).into()));
    let low_bits = term.int((1 << range.zeros.min(term.width())) - 1);
    format!("(and (bvsle {least} {term}) (bvsle {term} {most}) (= (bvand {term} {low_bits}) {}))", term.int(0))
}

impl Script {
    pub(super) fn new(width: Width) -> Script {
        Script { width, text: String::new(), inputs: vec![], names: FxHashMap::default(), constants: 0 }
    }

    pub(super) fn assert(&mut self, condition: impl std::fmt::Display) {
        _ = writeln!(self.text, "(assert {condition})");
    }

    pub(super) fn declare(&mut self, sort: &str) -> String {
        self.constants += 1;
        _ = writeln!(self.text, "(declare-const x{} {sort})", self.constants);
        format!("x{}", self.constants)
    }

    fn define(&mut self, sort: &str, expression: String) -> String {
        if !expression.starts_with('(') {
            return expression;
        }
        let fresh = format!("t{}", self.names.len());
        let name = self.names.entry(expression).or_insert_with_key(|expression| {
            _ = writeln!(self.text, "(define-fun {fresh} () {sort} {expression})");
            fresh
        });
        name.clone()
    }

    pub(super) fn constant(&mut self, attr: &Attr) -> Option<Term> {
        let ty = self.width.of(attr.ty()?);
        Some(Term::from_bits(Term::bit_vector(self.width.constant(attr)?, ty.bits()?), ty, FALSE.into()))
    }

    pub(super) fn input(&mut self, (value, is_new): (Value, bool), ty: Type, may_be_poison: bool) -> Term {
        let ty = self.width.of(ty);
        let bits = self.declare(&format!("(_ BitVec {})", ty.bits().unwrap_or(64)));
        let poison = if may_be_poison { self.declare("Bool") } else { FALSE.to_owned() };
        let term = Term::from_bits(bits, ty, poison);
        self.inputs.push(Input { value, is_new, term: term.clone(), range: None });
        term
    }

    /// The term for a formula's own value.
    pub(super) fn result(&mut self, formula: &Formula, operands: &[Term], ty: Type) -> Term {
        let (vector, (exponent, significand)) =
            (format!("(_ BitVec {})", ty.bits().unwrap_or(64)), Term::format_of(ty));
        let inherited = operands.iter().filter(|_| !formula.covers_operands).map(|operand| operand.poison.clone());
        let poison = self.define("Bool", any(inherited.chain(formula.poison.iter().cloned())));
        if !ty.is_float() {
            return Term::from_bits(self.define(&vector, formula.value.clone()), ty, poison);
        }
        let value = self.define(&format!("(_ FloatingPoint {exponent} {significand})"), formula.value.clone());
        let quiet_nan = Term::bit_vector(((1 << (exponent + 1)) - 1) << (significand - 2), exponent + significand);
        let usual = || format!("(ite (fp.isNaN {value}) {quiet_nan} (fp.to_ieee_bv {value}))");
        let mut term = Term::from_bits(self.define(&vector, formula.bits.clone().unwrap_or_else(usual)), ty, poison);
        term.value = value;
        term
    }

    pub(super) fn assume_range(&mut self, term: &Term, range: Range) {
        self.assert(any([term.poison.clone(), lies_in(term, range)]));
        if let Some(input) = self.inputs.iter_mut().find(|input| input.term == *term) {
            input.range = Some(input.range.map_or(range, |known| known.meet(range)));
        }
    }
}

/// A script that can be satisfied only by a counterexample.
pub(super) struct Query {
    pub(super) script: Script,
    /// The old result and the new, or for a range rule the result alone.
    pub(super) results: Vec<Term>,
    /// Whether the new ops are undefined.
    pub(super) undefined: String,
    /// Why a counterexample would not show the rewrite to be wrong.
    pub(super) doubt: Option<String>,
}
