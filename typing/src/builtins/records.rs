//! The fields of records, and of arrays of records.

use keelback_dialects::check::MAY_BE_PADDING;
use keelback_dialects::{ArrayTy, Field, Layout, RecordTy, Scalar, Ty, kern};
use keelback_ir::{Attr, Diagnostic, Result, Value};

use super::{Emitter, Val, refuse};

impl Emitter<'_, '_> {
    /// A field of a record, or the view of that field in an array of them.
    pub(super) fn field(&self, object: &Val, name: &str) -> Result<Option<Val>> {
        let Some(view) = self.field_view(object, name)? else { return Ok(None) };
        let is_scalar = object.as_array().is_none() && view.as_array().is_some_and(|view| view.rank == 0);
        Ok(Some(if is_scalar { self.load(&view, &[])? } else { view }))
    }

    pub(super) fn set_field(&self, record: &Val, name: &str, value: &Val) -> Result<Val> {
        let view = self.field_view(record, name)?.ok_or_else(|| no_field(record.ty(), name))?;
        self.assign(&view, value).map(|()| Val::none())
    }

    /// The field that `record[index]` means.
    pub(super) fn field_name(&self, record: &Val, index: &Val) -> Result<String> {
        let fields = if let Ty::Record(record) = record.ty() { &record.fields[..] } else { &[] };
        let found = match (index.as_str(), index.as_int()) {
            (Some(name), _) => {
                fields.iter().find(|field| field.name == name).ok_or_else(|| no_field(record.ty(), name))?
            }
            (_, Some(position)) => {
                let position = if position < 0 { position + fields.len() as i64 } else { position };
                fields.get(position as usize).ok_or_else(|| no_field(record.ty(), &position.to_string()))?
            }
            _ => return refuse(format!("a record is indexed by a constant name or position, not by {}", index.ty())),
        };
        Ok(found.name.clone())
    }

    fn field_view(&self, object: &Val, name: &str) -> Result<Option<Val>> {
        let readonly = object.as_const().is_some();
        let object = &self.at_run_time(object)?;
        let (outer, record) = match object.ty() {
            Ty::Record(record) => (ArrayTy::new(object.ty().clone(), 0, Layout::C).readonly(readonly), record),
            Ty::Array(array) if let Ty::Record(record) = &array.dtype => ((**array).clone(), record),
            _ => return Ok(None),
        };
        let Some(field) = record.fields.iter().find(|field| field.name == name) else { return Ok(None) };
        let (dtype, inner) =
            if let Ty::Nested(item, shape) = &field.ty { (&**item, &shape[..]) } else { (&field.ty, &[][..]) };
        let (data, mut shape, mut strides) = match object.as_array() {
            Some(_) => (self.data(object), self.shape(object), self.strides(object)),
            None => (object.value(), vec![], vec![]),
        };
        for (axis, &extent) in inner.iter().enumerate() {
            shape.push(self.i64(extent as i64));
            strides.push(self.i64((inner[axis + 1..].iter().product::<u64>() * dtype.size().unwrap_or(0)) as i64));
        }
        let ty = outer.view(dtype.clone(), shape.len(), if outer.rank == 0 { Layout::C } else { Layout::A });
        let data = self.op(&kern::OFFSET, [data, self.i64(field.offset as i64)]);
        Ok(Some(self.view(ty.aligned(outer.aligned && is_aligned(record, field)), data, &shape, &strides)))
    }

    /// Writes a record, or a tuple with an item for each field, to the record at `address`.
    pub(super) fn store_record(&self, address: Value, ty: &Ty, value: &Val) -> Result<()> {
        let (Ty::Record(record), target) = (ty, Val::new(ty.clone(), [address])) else { return Ok(()) };
        let value = &self.at_run_time(value)?;
        let items = match value.ty() {
            own if own == ty => return self.copy_bytes(address, value.value(), record.size, ty),
            Ty::Record(other) => {
                let fields = other.fields.iter().filter_map(|field| self.field(value, &field.name).transpose());
                fields.collect::<Result<_>>()?
            }
            _ => value.items_or_self(),
        };
        if items.len() != record.fields.len() {
            return refuse(format!("cannot store {} in a record of {} fields", value.ty(), record.fields.len()));
        }
        record
            .fields
            .iter()
            .zip(&items)
            .try_for_each(|(field, item)| self.set_field(&target, &field.name, item).map(drop))
    }

    fn copy_bytes(&self, to: Value, from: Value, size: u64, ty: &Ty) -> Result<()> {
        let word = Scalar::integer(8 << ty.alignment().trailing_zeros().min(size.trailing_zeros()).min(3), false)
            .unwrap_or(Scalar::U8);
        let count = [self.i64((size * 8 / u64::from(word.bits())) as i64)];
        let [to, from] = [to, from].map(|data| self.view(ArrayTy::new(word.into(), 1, Layout::C), data, &count, &[]));
        self.for_each_index(&count, |index| {
            let word = self.load(&from, index)?;
            let load = self.ir().producer(word.value()).filter(|_| has_padding(ty));
            load.into_iter().for_each(|load| self.ir().set_attr(load, MAY_BE_PADDING, Attr::Unit));
            self.store(&to, index, &word)
        })
    }
}

fn has_padding(ty: &Ty) -> bool {
    match ty {
        Ty::Record(record) => {
            record.fields.iter().filter_map(|field| field.ty.size()).sum::<u64>() < record.size
                || record.fields.iter().any(|field| has_padding(&field.ty))
        }
        Ty::Nested(item, _) => has_padding(item),
        _ => false,
    }
}

/// Whether the field lies at a multiple of its own alignment in every record of an array.
fn is_aligned(record: &RecordTy, field: &Field) -> bool {
    let alignment = field.ty.alignment();
    alignment == 1 || record.aligned && field.offset.is_multiple_of(alignment) && record.size.is_multiple_of(alignment)
}

pub(super) fn no_field(record: &Ty, name: &str) -> Diagnostic {
    Diagnostic::plain(format!("Field '{name}' was not found in {record}"))
}
