//! Values of users' own types.

use keelback_dialects::{ArrayTy, FunctionInfo, Layout, Parameter, ParameterKind, TupleClass, Ty, kern};
use keelback_ir::{Result, Value};

use super::call::{Keywords, bind};
use super::{Emitter, Val};

/// The arguments of a call of a namedtuple class or a struct's type, one for each field.
pub(super) fn bind_fields(class: &TupleClass, positional: Vec<Val>, keywords: Keywords) -> Result<Vec<Val>> {
    let mut info = FunctionInfo::default();
    info.parameters.extend(class.fields.iter().map(|it| Parameter::new(it, ParameterKind::Positional, None)));
    bind(&info, &class.name, positional, keywords)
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
