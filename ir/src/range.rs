//! What is known of one integer: its bounds, and a power of two that divides it.

use crate::{Meaning, Type};

/// The integers from `least` to `most` that end in at least `zeros` zero bits. All are read as signed, so `true` is -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Range {
    pub least: i64,
    pub most: i64,
    pub zeros: u32,
}

impl Range {
    pub const ANY: Range = Range { least: i64::MIN, most: i64::MAX, zeros: 0 };
    pub const I32: Range = Range { least: i32::MIN as i64, most: i32::MAX as i64, zeros: 0 };

    pub fn new(least: i64, most: i64) -> Range {
        Range { least, most, zeros: if least == most { least.trailing_zeros().min(63) } else { 0 } }
    }

    pub fn exact(value: i64) -> Range {
        Range::new(value, value)
    }

    /// The part of the range that is divisible by `2 ** zeros`.
    #[must_use]
    pub fn with_zeros(self, zeros: u32) -> Range {
        Range { zeros: self.zeros.max(zeros.min(63)), ..self }
    }

    #[inline]
    pub fn contains(self, value: i64) -> bool {
        self.least <= value && value <= self.most && value.trailing_zeros() >= self.zeros
    }

    pub fn as_exact(self) -> Option<i64> {
        (self.least == self.most).then_some(self.least)
    }

    /// The least range that holds both.
    #[must_use]
    pub fn join(self, other: Range) -> Range {
        Range {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            zeros: self.zeros.min(other.zeros),
        }
    }

    /// Every value of an integer type.
    pub fn of_type(ty: Type) -> Range {
        let unused = 64 - ty.bits().unwrap_or(64).clamp(1, 64);
        Range::new(i64::MIN >> unused, i64::MAX >> unused)
    }

    /// `None` if the bounds do not fit the type.
    pub fn fitting(least: i128, most: i128, ty: Type) -> Option<Range> {
        let range = Range::new(least.try_into().ok()?, most.try_into().ok()?);
        range.lies_in(Range::of_type(ty)).then_some(range)
    }

    /// Of an `i1`.
    pub fn truth(known: Option<bool>) -> Range {
        known.map_or(Range::new(-1, 0), |holds| Range::exact(-i64::from(holds)))
    }

    pub fn bounds(self) -> (i128, i128) {
        (self.least.into(), self.most.into())
    }

    pub fn lies_in(self, other: Range) -> bool {
        other.least <= self.least && self.most <= other.most && self.zeros >= other.zeros
    }

    /// Whether no value is negative.
    pub fn is_natural(self) -> bool {
        self.least >= 0
    }

    /// The part between two bounds. Where that is empty no thread comes, and any answer is right.
    pub fn clamp(self, least: i128, most: i128) -> Range {
        let mask = (1i128 << self.zeros) - 1;
        let (least, most) = ((least.max(self.least.into()) + mask) & !mask, most.min(self.most.into()) & !mask);
        if least > most { self } else { Range::new(least as i64, most as i64).with_zeros(self.zeros) }
    }

    /// The part that both hold.
    pub fn meet(self, other: Range) -> Range {
        self.with_zeros(other.zeros).clamp(other.least.into(), other.most.into())
    }

    /// The part of which `relation` can hold with some value of `other`.
    pub fn such_that(self, relation: Relation, other: Range) -> Range {
        let ((least, most), (low, high)) = (self.bounds(), other.bounds());
        match relation {
            Relation::Eq => self.meet(other),
            Relation::Ne if low == high => self.clamp(least + i128::from(least == low), most - i128::from(most == low)),
            Relation::Lt => self.clamp(least, high - 1),
            Relation::Le => self.clamp(least, high),
            Relation::Gt => self.clamp(low + 1, most),
            Relation::Ge => self.clamp(low, most),
            Relation::Ult if other.is_natural() => self.clamp(0, high - 1),
            Relation::Ule if other.is_natural() => self.clamp(0, high),
            Relation::Ugt if other.is_natural() && self.is_natural() => self.clamp(low + 1, most),
            Relation::Uge if other.is_natural() && self.is_natural() => self.clamp(low, most),
            _ => self,
        }
    }

    /// The bounds that a sum, difference, product or left shift would have if it could not wrap around.
    pub fn unwrapped(self, meaning: Meaning, other: Range) -> Option<(i128, i128)> {
        let ((a, b), (c, d)) = (self.bounds(), other.bounds());
        let corners = match meaning {
            Meaning::Add => return Some((a + c, b + d)),
            Meaning::Subtract => return Some((a - d, b - c)),
            Meaning::Multiply => [a * c, a * d, b * c, b * d],
            Meaning::ShiftLeft if 0 <= c && d < 63 => [a << c, a << d, b << c, b << d],
            _ => return None,
        };
        corners.into_iter().min().zip(corners.into_iter().max())
    }

    /// Whether `relation` holds of every pair of values, or of none.
    pub fn compare(self, relation: Relation, other: Range) -> Option<bool> {
        let always = |relation| match relation {
            Relation::Eq => self.as_exact().is_some() && self.as_exact() == other.as_exact(),
            Relation::Ne => self.most < other.least || self.least > other.most,
            Relation::Lt => self.most < other.least,
            Relation::Le => self.most <= other.least,
            Relation::Gt => self.least > other.most,
            Relation::Ge => self.least >= other.most,
            _ => false,
        };
        let relation = if self.is_natural() && other.is_natural() { relation.signed() } else { relation };
        always(relation).then_some(true).or(always(relation.negated()).then_some(false))
    }
}

/// `7`, `[0, 15]` or `[0, 16] by 4`.
impl std::fmt::Display for Range {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.as_exact(), self.zeros) {
            (Some(value), _) => write!(f, "{value}"),
            (_, 0) => write!(f, "[{}, {}]", self.least, self.most),
            (_, zeros) => write!(f, "[{}, {}] by {}", self.least, self.most, 1u64 << zeros),
        }
    }
}

/// The predicate of an `arith.cmpi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

impl Relation {
    /// By the number that the op's `predicate` attribute holds.
    pub fn numbered(number: i64) -> Relation {
        use Relation::*;
        [Eq, Ne, Lt, Le, Gt, Ge, Ult, Ule, Ugt, Uge][number as usize]
    }

    /// As `arith.cmpi` spells it.
    pub fn name(self) -> &'static str {
        ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"][self as usize]
    }

    pub fn negated(self) -> Relation {
        use Relation::*;
        [Ne, Eq, Ge, Gt, Le, Lt, Uge, Ugt, Ule, Ult][self as usize]
    }

    /// With its operands exchanged.
    pub fn mirrored(self) -> Relation {
        use Relation::*;
        [Eq, Ne, Gt, Ge, Lt, Le, Ugt, Uge, Ult, Ule][self as usize]
    }

    pub fn signed(self) -> Relation {
        use Relation::*;
        [Eq, Ne, Lt, Le, Gt, Ge, Lt, Le, Gt, Ge][self as usize]
    }
}
