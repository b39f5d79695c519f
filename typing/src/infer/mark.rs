//! From `py.mark` to `kern.mark`.

use std::sync::Arc;

use keelback_dialects::{TupleClass, Ty, kern};
use keelback_ir::{Attr, Result};

use crate::builtins::{Emitter, Val, kind, types};

pub(super) fn write(em: &Emitter, val: &Val, attrs: &[(&'static str, Attr)]) -> Result<()> {
    let Some(shown) = shown(em, val)? else { return Ok(()) };
    let mut ir = em.ir();
    let builder = ir.build(&kern::MARK).operands(shown.parts()).attr("type", shown.ty().to_attr());
    attrs.iter().fold(builder, |builder, (name, attr)| builder.attr(name, attr.clone())).create();
    Ok(())
}

/// The value as data at run time. Functions, modules, types and iterators are none.
fn shown(em: &Emitter, val: &Val) -> Result<Option<Val>> {
    let (members, class) = match val.ty() {
        Ty::Tuple(_) => (val.members(), None),
        Ty::NamedTuple(class, _) => (val.members(), Some(class.clone())),
        Ty::Object(name @ (kind::RANGE | kind::SLICE), _) => {
            let class = TupleClass::new(*name, ["start", "stop", "step"].map(String::from).into());
            (val.members().into_iter().take(3).collect(), Some(Arc::new(class)))
        }
        ty => {
            let ty = types::general(ty);
            let is_data = ty == Ty::None || ty.part_count() > 0 && types::can_be_stated(&ty);
            return is_data.then(|| em.cast(val, &ty)).transpose();
        }
    };
    let members = members.iter().map(|member| Ok(shown(em, member)?.unwrap_or_else(Val::none)));
    let tuple = Val::tuple(members.collect::<Result<Vec<_>>>()?);
    Ok(Some(match (class, tuple.ty()) {
        (Some(class), Ty::Tuple(items)) => Val::new(Ty::NamedTuple(class, items.clone()), tuple.parts()),
        _ => tuple,
    }))
}
