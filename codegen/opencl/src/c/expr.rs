//! Expressions, with no more parentheses than a reader wants.

use std::fmt::{self, Write};

use super::Condition;

/// How tightly an expression holds together, loosest first. Bitwise and logical operators share a level, so that
/// mixtures of them are always spelled out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Choice,
    Bits,
    Comparison,
    Sum,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone)]
pub(crate) struct Expr {
    text: String,
    precedence: Precedence,
    /// Variables are signed, but wrapping arithmetic is done on unsigned values, where C defines it.
    pub(crate) is_unsigned: bool,
    /// A plainer way to say `!` of it.
    opposite: Option<String>,
    /// What it is without a cast that changes no bit, and that a further cast makes needless.
    bare: Option<String>,
}

impl Expr {
    pub(crate) fn new(precedence: Precedence, text: impl Into<String>) -> Expr {
        Expr { text: text.into(), precedence, is_unsigned: false, opposite: None, bare: None }
    }

    pub(crate) fn atom(text: impl Into<String>) -> Expr {
        Expr::new(Precedence::Atom, text)
    }

    pub(crate) fn call(function: &str, arguments: impl IntoIterator<Item: fmt::Display>) -> Expr {
        let arguments: Vec<String> = arguments.into_iter().map(|argument| argument.to_string()).collect();
        Expr::atom(format!("{function}({})", arguments.join(", ")))
    }

    /// The text, in parentheses if it is looser than `least`.
    pub(crate) fn within(&self, least: Precedence) -> String {
        if self.precedence >= least { self.text.clone() } else { format!("({})", self.text) }
    }

    pub(crate) fn is_variable(&self) -> bool {
        super::words(&self.text).next() == Some(&self.text)
    }

    pub(crate) fn width(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn unsigned(self, is_unsigned: bool) -> Expr {
        Expr { is_unsigned, ..self }
    }

    fn bare(&self) -> String {
        self.bare.clone().unwrap_or_else(|| self.within(Precedence::Prefix))
    }

    /// A cast that keeps the value, as from one pointer type to another.
    pub(crate) fn relabel(&self, ty: &str) -> Expr {
        Expr { bare: Some(self.bare()), ..self.cast(ty) }
    }

    pub(crate) fn cast(&self, ty: &str) -> Expr {
        let text = format!("({ty}){}", self.bare());
        Expr::new(Precedence::Prefix, text).unsigned(ty == "uint" || ty == "ulong")
    }

    pub(crate) fn prefixed(&self, operator: &str) -> Expr {
        // Two signs in a row would be another operator.
        let least = if self.text.starts_with(operator) { Precedence::Atom } else { Precedence::Prefix };
        Expr::new(Precedence::Prefix, format!("{operator}{}", self.within(least)))
    }

    pub(crate) fn binary(&self, operator: &str, right: &Expr) -> Expr {
        use Precedence::{Bits, Comparison, Prefix, Product, Sum};
        let (precedence, left_least, right_least) = match operator {
            "*" | "/" | "%" => (Product, Product, Prefix),
            "+" | "-" => (Sum, Sum, Product),
            "&&" | "||" => (Bits, Comparison, Comparison),
            "&" | "|" | "^" | "<<" | ">>" => (Bits, Prefix, Prefix),
            _ => (Comparison, Sum, Sum),
        };
        Expr::new(precedence, format!("{} {operator} {}", self.within(left_least), right.within(right_least)))
    }

    /// A comparison that is false exactly when the one with `opposite` is true.
    pub(crate) fn compare(&self, [operator, opposite]: [&str; 2], right: &Expr) -> Expr {
        Expr { opposite: Some(self.binary(opposite, right).text), ..self.binary(operator, right) }
    }

    pub(crate) fn not(&self) -> Expr {
        let negated = match &self.opposite {
            Some(opposite) => Expr::new(Precedence::Bits, opposite),
            None => self.prefixed("!"),
        };
        Expr { opposite: Some(self.text.clone()).filter(|_| self.precedence >= Precedence::Bits), ..negated }
    }

    pub(crate) fn choose(&self, then: &Expr, otherwise: &Expr) -> Expr {
        let [test, then, otherwise] = [self, then, otherwise].map(|part| part.within(Precedence::Comparison));
        Expr::new(Precedence::Choice, format!("{test} ? {then} : {otherwise}"))
    }

    pub(crate) fn index(&self, index: &Expr) -> Expr {
        Expr::atom(format!("{}[{index}]", self.within(Precedence::Atom)))
    }

    pub(crate) fn condition(&self) -> Condition {
        Condition { holds: self.text.clone(), fails: self.not().text }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub(crate) fn string_literal(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'\n' => text.push_str("\\n"),
            // Two question marks may start a trigraph.
            b'"' | b'\\' | b'?' => text.extend(['\\', byte as char]),
            b' '..=b'~' => text.push(byte as char),
            _ => _ = write!(text, "\\{byte:03o}"),
        }
    }
    text + "\""
}
