//! Arrays in NumPy's `.npy` files.

use std::path::Path;
use std::sync::Arc;

use keelback_dialects::{ArrayTy, Field, Layout, RecordTy, Scalar, TimeKind, TimeUnit, Ty};
use keelback_ir::{Diagnostic, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

/// All about a file but its elements.
pub(super) struct Npy {
    pub(super) ty: ArrayTy,
    pub(super) shape: Vec<u64>,
    dtype: DType,
    header: Vec<u8>,
}

impl Npy {
    /// Also gives the elements, in this machine's byte order.
    pub(super) fn read(path: &Path) -> Result<(Npy, Vec<u8>)> {
        let name = path.display();
        let mut bytes = std::fs::read(path).map_err(|why| Diagnostic::plain(format!("cannot read '{name}': {why}")))?;
        let broken = |why: String| Diagnostic::plain(format!("cannot use '{name}' as a .npy file: {why}"));
        let mut rest = &bytes[..];
        let parsed = NpyHeader::from_reader(&mut rest).map_err(|why| {
            let why = why.to_string();
            broken(match why.lines().next().unwrap_or_default() {
                _ if why.contains("type string") => "its dtype is unknown, or that of Python objects".to_owned(),
                _ if why.contains("fill whole buffer") => "its header is cut short".to_owned(),
                _ if why.contains("could not parse") => "its header is damaged".to_owned(),
                first => first.to_owned(),
            })
        })?;
        let (dtype, shape, found) = (parsed.dtype(), parsed.shape().to_vec(), rest.len());
        let element = type_of(&dtype).filter(|ty| !matches!(ty, Ty::Nested(..)) && shape.len() <= ArrayTy::MAX_RANK);
        let element = element.ok_or_else(|| broken(format!("kernels cannot use its dtype {}", dtype.descr())))?;
        let size =
            element.size().and_then(|size| shape.iter().try_fold(size, |size, &extent| size.checked_mul(extent)));
        let size = size.filter(|_| shape.iter().all(|&extent| i64::try_from(extent).is_ok()));
        let size = size.ok_or_else(|| broken(format!("its shape {shape:?} is impossible")))?;
        if size != found as u64 {
            return Err(broken(format!("its header promises {size} bytes of data, but it has {found}")));
        }
        let is_fortran = parsed.order() == Order::Fortran && shape.iter().filter(|&&extent| extent > 1).count() > 1;
        let ty = ArrayTy::new(element, shape.len(), if is_fortran { Layout::F } else { Layout::C });
        let header = bytes.drain(..bytes.len() - found).collect();
        swap_bytes(&dtype, &mut bytes);
        Ok((Npy { ty, shape, dtype, header }, bytes))
    }

    /// A file in C order. `None` if NumPy has no such dtype.
    pub(super) fn new(element: &Ty, shape: &[u64]) -> Option<Npy> {
        let (dtype, extents) = (dtype_of(element)?, String::from_iter(shape.iter().map(|it| format!("{it}, "))));
        let mut text = format!("{{'descr': {}, 'fortran_order': False, 'shape': ({extents})}}", dtype.descr());
        // Version 3 has 12 bytes before the text, which ends in a newline; the elements start at a multiple of 64.
        text += &" ".repeat(63 - (12 + text.len()) % 64);
        let length = u32::try_from(text.len() + 1).ok()?.to_le_bytes();
        let header = [&b"\x93NUMPY\x03\x00"[..], &length, text.as_bytes(), b"\n"].concat();
        Some(Npy { ty: ArrayTy::new(element.clone(), shape.len(), Layout::C), shape: shape.to_vec(), dtype, header })
    }

    /// A file like the one that was read, with these elements.
    pub(super) fn with_elements(&self, mut elements: Vec<u8>) -> Vec<u8> {
        swap_bytes(&self.dtype, &mut elements);
        elements.splice(..0, self.header.iter().copied());
        elements
    }
}

fn type_of(dtype: &DType) -> Option<Ty> {
    match dtype {
        DType::Plain(plain) => plain_type(plain),
        DType::Array(extent, item) => Some(match type_of(item)? {
            Ty::Nested(item, shape) => Ty::Nested(item, [&[*extent], &*shape].concat().into()),
            item => Ty::Nested(item.into(), [*extent].into()),
        }),
        DType::Record(members) => {
            let (mut fields, mut size) = (vec![], 0u64);
            for member in members {
                // Padding is a field without a name.
                if !member.name.is_empty() {
                    fields.push(Field::new(&member.name, size, type_of(&member.dtype)?));
                }
                size = size.checked_add(member.dtype.num_bytes()? as u64)?;
            }
            Some(Ty::Record(Arc::new(RecordTy::new(fields, size, false))))
        }
    }
}

fn dtype_of(ty: &Ty) -> Option<DType> {
    let plain = |code: String| code.parse().ok().map(DType::Plain);
    match ty {
        Ty::Scalar(Scalar::Bool) => plain("|b1".into()),
        Ty::Scalar(Scalar::BF16) => plain("|V2".into()),
        Ty::Scalar(scalar) => plain(format!("<{}{}", scalar.name().chars().next()?, ty.size()?)),
        Ty::Enum(class) => dtype_of(&class.value.into()),
        Ty::Time(kind, unit) => {
            plain(format!("<{}8[{}]", if *kind == TimeKind::Datetime { 'M' } else { 'm' }, unit.name()))
        }
        Ty::Chars { unicode, length } => plain(format!("{}{length}", if *unicode { "<U" } else { "|S" })),
        Ty::Nested(item, shape) => {
            Some(shape.iter().rfold(dtype_of(item)?, |item, &extent| DType::Array(extent, item.into())))
        }
        Ty::Record(record) => {
            let (mut fields, mut members, mut end) = (Vec::from_iter(&record.fields), vec![], 0);
            let padding = |size| Some(npyz::Field { name: String::new(), dtype: plain(format!("|V{size}"))? });
            fields.sort_by_key(|field| field.offset);
            for field in fields {
                members.extend(Some(field.offset.checked_sub(end)?).filter(|&gap| gap > 0).and_then(padding));
                members.push(npyz::Field { name: field.name.clone(), dtype: dtype_of(&field.ty)? });
                end = field.offset + field.ty.size()?;
            }
            members.extend(Some(record.size.checked_sub(end)?).filter(|&gap| gap > 0).and_then(padding));
            Some(DType::Record(members))
        }
        _ => None,
    }
}

fn plain_type(plain: &TypeStr) -> Option<Ty> {
    let (letter, size) = (plain.type_char(), plain.size_field());
    let time = |kind| Some(Ty::Time(kind, TimeUnit::named(plain.time_units()?.to_str())?));
    match letter {
        TypeChar::DateTime => time(TimeKind::Datetime),
        TypeChar::TimeDelta => time(TimeKind::Timedelta),
        TypeChar::ByteStr | TypeChar::UnicodeStr => {
            Some(Ty::Chars { unicode: letter == TypeChar::UnicodeStr, length: size })
        }
        _ => Scalar::named(&format!("{}{size}", letter.to_str())).map(Ty::from),
    }
}

/// Goes between the file's byte order and this machine's, in either direction.
fn swap_bytes(dtype: &DType, elements: &mut [u8]) {
    match dtype {
        DType::Plain(plain) if [Endianness::of_machine(), Endianness::Irrelevant].contains(&plain.endianness()) => {}
        DType::Plain(plain) => {
            let word = plain_type(plain).map_or(1, |ty| ty.alignment() as usize);
            elements.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        DType::Array(_, item) => swap_bytes(item, elements),
        DType::Record(members) => {
            for mut record in elements.chunks_exact_mut(dtype.num_bytes().unwrap_or(0).max(1)) {
                for member in members {
                    let field = record.split_off_mut(..member.dtype.num_bytes().unwrap_or(0));
                    swap_bytes(&member.dtype, field.unwrap_or_default());
                }
            }
        }
    }
}
