//! Sums of atoms with constant factors.

use keelback_ir::Value;
use smallvec::SmallVec;

use crate::Coordinate;

/// The numbers of atoms, in rising order, each with a factor that is not zero.
pub type Terms = SmallVec<[(usize, i64); 4]>;

/// A constant plus multiples of [atoms](Atom), in arithmetic that wraps around.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Linear {
    pub terms: Terms,
    pub constant: i64,
}

/// What a [`Linear`] cannot take apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// Such as an induction variable, a parameter or a loaded number.
    Value(Value),
    Coordinate(Coordinate),
    /// Of an array, along an axis.
    Extent(Value, usize),
    /// Of an array, along an axis, in bytes.
    Stride(Value, usize),
    Product(Terms, Terms),
    /// An index, plus an extent if it is negative.
    Wrap(Linear, Linear),
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { terms: Terms::new(), constant }
    }

    pub fn of_terms(terms: &[(usize, i64)]) -> Linear {
        Linear { terms: terms.into(), constant: 0 }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The factor of the atom with this number.
    pub fn factor(&self, atom: usize) -> i64 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    /// `self + factor * other`.
    #[must_use]
    pub fn plus(mut self, factor: i64, other: &Linear) -> Linear {
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for &(atom, times) in &other.terms {
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor.wrapping_mul(times)),
                Err(at) => self.terms.insert(at, (atom, factor.wrapping_mul(times))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// The same sum modulo `2 ** bits`, with each number as a signed one of that width.
    #[must_use]
    pub fn modulo(mut self, bits: u32) -> Linear {
        let cut = |number: i64| number << (64 - bits) >> (64 - bits);
        self.constant = cut(self.constant);
        self.terms.retain(|term| {
            term.1 = cut(term.1);
            term.1 != 0
        });
        self
    }
}
