//! What an op computes, in SMT-LIB, for a solver to prove rewrites by.

use std::fmt;

use crate::{FloatKind, Meaning, Module, Op, OpDef, Relation, Type};

pub(super) type Define = fn(&Module, Op, &[Term], Type) -> Option<Formula>;

/// A number in SMT-LIB, which it displays as. An integer is a `BitVec`, even an `i1`, and a float a `FloatingPoint`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Term {
    /// It is narrower than the value's own where a proof at full width has timed out.
    pub ty: Type,
    pub value: String,
    /// As a `BitVec`, which for a float keeps the sign and payload of a NaN.
    pub bits: String,
    /// A `Bool`.
    pub poison: String,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.value)
    }
}

impl Term {
    /// The number of this type that has these bits.
    pub fn from_bits(bits: String, ty: Type, poison: String) -> Term {
        let value = if ty.is_float() { format!("({} {bits})", Term::to_float(ty)) } else { bits.clone() };
        Term { ty, value, bits, poison }
    }

    pub fn width(&self) -> u32 {
        self.ty.bits().unwrap_or(64)
    }

    /// A constant `BitVec` as wide as this term.
    pub fn int(&self, number: i128) -> String {
        Term::bit_vector(number, self.width())
    }

    /// A constant `BitVec`. The number wraps around.
    pub fn bit_vector(number: i128, width: u32) -> String {
        format!("(_ bv{} {width})", number as u128 & u128::MAX >> (128 - width.clamp(1, 128)))
    }

    /// The `i1` for a `Bool`.
    pub fn flag(condition: impl fmt::Display) -> String {
        format!("(ite {condition} #b1 #b0)")
    }

    /// Extended or cut to `width` bits.
    pub fn resized(&self, width: u32, is_signed: bool) -> String {
        match width.checked_sub(self.width()) {
            Some(more) => format!("((_ {}_extend {more}) {self})", if is_signed { "sign" } else { "zero" }),
            None => format!("((_ extract {} 0) {self})", width - 1),
        }
    }

    /// The bits of a float type's exponent and significand, as `(_ FloatingPoint e s)` takes them.
    pub fn format_of(ty: Type) -> (u32, u32) {
        match ty {
            Type::Float(FloatKind::F16) => (5, 11),
            Type::Float(FloatKind::BF16) => (8, 8),
            Type::Float(FloatKind::F32) => (8, 24),
            _ => (11, 53),
        }
    }

    /// The function that converts to a float type.
    pub fn to_float(ty: Type) -> String {
        let (exponent, significand) = Term::format_of(ty);
        format!("(_ to_fp {exponent} {significand})")
    }
}

/// An op's one result, in SMT-LIB. It is poison if any operand is, unless it [chooses](Formula::choice).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Formula {
    pub value: String,
    /// Of a float whose bits are defined even if it is NaN.
    pub bits: Option<String>,
    /// Other values that the op may give.
    pub alternatives: Vec<String>,
    /// The conditions of which each makes the result poison.
    pub poison: Vec<String>,
    /// The conditions of which each makes running the op undefined.
    pub undefined: Vec<String>,
    /// Whether `poison` covers the operands' too.
    pub covers_operands: bool,
}

impl Formula {
    pub fn new(value: impl Into<String>) -> Formula {
        Formula { value: value.into(), ..Formula::default() }
    }

    /// The number of type `ty` that has these bits.
    pub fn from_bits(bits: String, ty: Type) -> Formula {
        let Term { value, bits, .. } = Term::from_bits(bits, ty, String::new());
        Formula { bits: Some(bits), ..Formula::new(value) }
    }

    /// One of two terms, by an `i1`. The poison of the other does no harm.
    pub fn choice(condition: &Term, then: &Term, otherwise: &Term) -> Formula {
        let choose = |then: &str, otherwise: &str| format!("(ite (= {condition} #b1) {then} {otherwise})");
        Formula {
            bits: Some(choose(&then.bits, &otherwise.bits)),
            poison: vec![condition.poison.clone(), choose(&then.poison, &otherwise.poison)],
            covers_operands: true,
            ..Formula::new(choose(&then.value, &otherwise.value))
        }
    }

    #[must_use]
    pub fn or(mut self, alternative: impl Into<String>) -> Formula {
        self.alternatives.push(alternative.into());
        self
    }

    #[must_use]
    pub fn poison_if(mut self, condition: impl Into<String>) -> Formula {
        self.poison.push(condition.into());
        self
    }

    #[must_use]
    pub fn undefined_if(mut self, condition: impl Into<String>) -> Formula {
        self.undefined.push(condition.into());
        self
    }

    /// What the op's [`Meaning`] says, unless that leaves its sign or rounding open.
    pub fn of_meaning(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
        use Meaning::*;
        let call = |function: &str, a: &Term, b: &Term| Formula::new(format!("({function} {a} {b})"));
        Some(match (module.meaning(op)?, operands) {
            (Select, [condition, then, otherwise]) => Formula::choice(condition, then, otherwise),
            _ if !operands.iter().all(|operand| operand.ty.is_int()) => return None,
            (Add, [a, b]) => call("bvadd", a, b),
            (Subtract, [a, b]) => call("bvsub", a, b),
            (Multiply, [a, b]) => call("bvmul", a, b),
            (And, [a, b]) => call("bvand", a, b),
            (Or, [a, b]) => call("bvor", a, b),
            (Xor, [a, b]) => call("bvxor", a, b),
            (ShiftLeft, [a, b]) => {
                call("bvshl", a, b).poison_if(format!("(bvugt {b} {})", b.int(i128::from(b.width()) - 1)))
            }
            (Min, [a, b]) => Formula::new(format!("(ite (bvsle {a} {b}) {a} {b})")),
            (Max, [a, b]) => Formula::new(format!("(ite (bvsge {a} {b}) {a} {b})")),
            (Compare, [a, b]) => {
                let number = module.int_attr(op, "predicate").filter(|number| (0..10).contains(number))?;
                Formula::new(Term::flag(match Relation::numbered(number) {
                    Relation::Eq => format!("(= {a} {b})"),
                    Relation::Ne => format!("(distinct {a} {b})"),
                    ordering => format!("(bv{} {a} {b})", ordering.name()),
                }))
            }
            (meaning @ (SignExtend | ZeroExtend | Truncate), [a]) => {
                Formula::new(a.resized(ty.bits()?, meaning == SignExtend))
            }
            _ => return None,
        })
    }
}

impl OpDef {
    /// What its one result is, given its operands and the result's type, for `keelback prove`. It is asked only of an
    /// op whose operands and result are all numbers. The default is [`Formula::of_meaning`].
    pub const fn formula(mut self, define: Define) -> OpDef {
        self.interfaces.formula = Some(define);
        self
    }

    /// Whether it says what it computes, by a formula or a meaning.
    pub fn declares_formula(&self) -> bool {
        self.interfaces.formula.is_some() || self.interfaces.meaning.is_some()
    }
}

impl Module {
    /// What the op computes from these terms, if it says.
    pub fn formula(&self, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
        self.def(op).interfaces.formula.unwrap_or(Formula::of_meaning)(self, op, operands, ty)
    }
}
