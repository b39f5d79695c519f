//! Values of users' own types.

use keelback_dialects::{ArrayTy, FunctionInfo, Layout, Parameter, ParameterKind, TupleClass, Ty, kern};
use keelback_ir::{Result, Value};

use super::call::{Keywords, bind};
use super::{Emitter, Val, refuse};

/// The arguments of a call of a namedtuple class or a struct's type, one for each field.
pub(super) fn bind_fields(class: &TupleClass, positional: Vec<Val>, keywords: Keywords) -> Result<Vec<Val>> {
    let mut info = FunctionInfo::default();
    info.parameters.extend(class.fields.iter().map(|it| Parameter::new(it, ParameterKind::Positional, None)));
    bind(&info, &class.name, positional, keywords)
}

/// The path of a namedtuple's `_replace`, which has no definition, as its keywords are the fields.
pub(super) const REPLACE: &str = "tuple._replace";

pub(super) fn replace(positional: &[Val], keywords: Keywords) -> Result<Val> {
    let (Some(Ty::NamedTuple(class, _)), [original]) = (positional.first().map(Val::ty), positional) else {
        return refuse("_replace takes only keywords");
    };
    let kept = class.fields.iter().map(String::as_str).zip(original.members());
    let mut fields: Keywords = kept.filter(|(field, _)| keywords.iter().all(|(given, _)| given != field)).collect();
    fields.extend(keywords);
    Ok(Val::gather(bind_fields(class, vec![], fields)?, |items| Ty::NamedTuple(class.clone(), items)))
}

impl Emitter<'_, '_> {
    /// Each member of an element of an array of structs, as an array without axes.
    fn member_views(&self, array: &ArrayTy, address: Value) -> Vec<Val> {
        let (Ty::Struct(_, members), Some(offsets)) = (&array.dtype, array.dtype.member_offsets()) else {
            unreachable!("an array's struct has a size")
        };
        let view = |(member, offset): (&Ty, u64)| {
            let data = self.op(&kern::OFFSET, [address, self.i64(offset as i64)]);
            self.view(array.view(member.clone(), 0, Layout::C), data, &[], &[])
        };
        members.iter().zip(offsets).map(view).collect()
    }

    pub(super) fn load_struct(&self, array: &ArrayTy, address: Value) -> Result<Val> {
        let views = self.member_views(array, address);
        let members = views.iter().map(|view| self.load(view, &[])).collect::<Result<Vec<_>>>()?;
        Ok(Val::gather(members, |_| array.dtype.clone()))
    }

    pub(super) fn store_struct(&self, array: &ArrayTy, address: Value, value: &Val) -> Result<()> {
        let members = self.cast(value, &array.dtype)?.members();
        self.member_views(array, address).iter().zip(&members).try_for_each(|(view, it)| self.store(view, &[], it))
    }
}
