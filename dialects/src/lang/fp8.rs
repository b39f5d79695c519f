//! The 8-bit floats. As in CUDA C, each is a struct whose one member, `__x`, holds the codes.

use std::sync::Arc;

use super::{Scalar, TupleClass, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fp8Format {
    E4M3,
    E5M2,
    /// A power of two without a sign, used as a scale.
    E8M0,
}

/// One, two or four 8-bit floats, such as `fp8_e4m3` or `fp8x4_e5m2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fp8 {
    pub format: Fp8Format,
    pub lanes: u8,
}

const FORMATS: [(&str, Fp8Format); 3] =
    [("e4m3", Fp8Format::E4M3), ("e5m2", Fp8Format::E5M2), ("e8m0", Fp8Format::E8M0)];
const WIDTHS: [(&str, u8); 3] = [("fp8", 1), ("fp8x2", 2), ("fp8x4", 4)];

impl Fp8 {
    pub(super) fn named(name: &str) -> Option<Fp8> {
        let (width, format) = name.split_once('_')?;
        let (_, lanes) = WIDTHS.into_iter().find(|(known, _)| *known == width)?;
        FORMATS.into_iter().find(|(known, _)| *known == format).map(|(_, format)| Fp8 { format, lanes })
    }

    pub fn of(ty: &Ty) -> Option<Fp8> {
        let Ty::Struct(class, _) = ty else { return None };
        Fp8::named(&class.name).filter(|it| it.ty() == *ty)
    }

    pub fn storage(self) -> Scalar {
        match self.lanes {
            1 => Scalar::U8,
            2 => Scalar::U16,
            _ => Scalar::U32,
        }
    }

    pub fn ty(self) -> Ty {
        let name = format!("{}_{}", WIDTHS[usize::from(self.lanes / 2)].0, FORMATS[self.format as usize].0);
        Ty::Struct(Arc::new(TupleClass::new(name, vec!["__x".into()])), [self.storage().into()].into())
    }
}
