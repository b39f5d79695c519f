//! Which type holds two numbers, and which of several signatures suits some arguments best.

use super::Scalar::{self, BF16, Bool, C64, C128, F16, F32, F64, I8, U8};

impl Scalar {
    /// The type that holds values of both, as in NumPy.
    pub fn promote(self, other: Scalar) -> Scalar {
        let float_for = |scalar: Scalar| match scalar.bits() {
            _ if scalar.is_float() => scalar,
            8 => F16,
            16 => F32,
            _ => F64,
        };
        match (self, other) {
            (a, b) if a == b => a,
            (Bool, other) | (other, Bool) => other,
            (a, b) if a.is_complex() || b.is_complex() => match a.real().promote(b.real()) {
                F64 => C128,
                _ => C64,
            },
            (BF16, I8 | U8) | (I8 | U8, BF16) => BF16,
            (BF16, F16) | (F16, BF16) => F32,
            (a, b) if a.is_float() || b.is_float() => std::cmp::max_by_key(float_for(a), float_for(b), |it| it.bits()),
            (a, b) if a.is_signed() == b.is_signed() => std::cmp::max_by_key(a, b, |it| it.bits()),
            (a, b) => {
                let (signed, unsigned) = if a.is_signed() { (a, b) } else { (b, a) };
                Scalar::integer(signed.bits().max(2 * unsigned.bits()), true).unwrap_or(F64)
            }
        }
    }
}

/// How much an implicit conversion may lose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conversion {
    Exact,
    /// To a wider type of the same family.
    Promote,
    Safe,
    Unsafe,
}

impl Conversion {
    pub fn of_number(from: Scalar, to: Scalar) -> Conversion {
        let family = |it: Scalar| (it.is_signed(), it.is_unsigned(), it.is_float(), it.is_complex());
        match from.promote(to) == to {
            _ if from == to => Conversion::Exact,
            true if family(from) == family(to) => Conversion::Promote,
            true => Conversion::Safe,
            false => Conversion::Unsafe,
        }
    }
}

/// What it takes to pass some arguments under a signature. Calls, launches and the command line each say what fits at
/// all, and take the cheapest signature that does; the first of equals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    lossy: u32,
    safe: u32,
    promoted: u32,
    widened_bits: u32,
}

impl Cost {
    pub fn add(&mut self, conversion: Conversion) {
        match conversion {
            Conversion::Exact => {}
            Conversion::Promote => self.promoted += 1,
            Conversion::Safe => self.safe += 1,
            Conversion::Unsafe => self.lossy += 1,
        }
    }

    pub fn add_number(&mut self, from: Scalar, to: Scalar) {
        let conversion = Conversion::of_number(from, to);
        self.add(conversion);
        if conversion == Conversion::Promote {
            self.widened_bits += to.bits() - from.bits();
        }
    }
}
